"""Genes such as aac(6')-Ib, wherever a mutation is written. The genomes are simulated."""

import json
from contextlib import closing
from urllib.parse import quote, urlencode
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from mutstore.web.app import create_app
from mutstore.web.connection import connection_of
from mutstore.web.pages.filter_bar import split_query
from tests.builders import counts, mutated, new_store, write_fasta
from tests.formats.test_annotation import coding, row
from tests.web.serving import serving

NAMES = ["aac(6')-Ib", "aph(3')-Ia", "aph(3'')-Ia", "PA-X", "NS1", "NS1'", "erm(37)", "P/V"]
GENOME = "".join("ATGAAA" + coding(40, seed)[6:] for seed in range(len(NAMES)))
CARRIERS = {name: number + 1 for number, name in enumerate(NAMES)}  # of K2E, among nine samples


def filled(address, folder):
    rows = (row(120 * n + 1, 120 * n + 120, f"Name={name}") for n, name in enumerate(NAMES))
    (folder / "genes.gff3").write_text("".join(rows))
    store = new_store(address, folder, {"virus": GENOME}, annotation=folder / "genes.gff3")
    genomes = {f"s{n}": mutated(*range(120 * n + 4, len(GENOME), 120), genome=GENOME) for n in range(9)}
    store.load(write_fasta(folder / "genomes.fasta", genomes), date="2024-01-05", workers=1)
    return store


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("punctuated")
    filled(folder / "store.db", folder).close()
    return str(folder / "store.db")


def carriers(store, mutation, **options):
    ((count, *_),) = counts(store, mutation, **options).values()
    return count


@pytest.mark.long_on_cassandra
def test_the_names_work_in_questions_and_catalogues(new_address, tmp_path):
    with filled(new_address(), tmp_path) as store:
        assert {row["mutation"] for row in store.mutations(amino_acids=True)} == {f"{name}:K2E" for name in NAMES}
        for name, expected in CARRIERS.items():
            change = f"{name}:K2E"
            for query in (
                change,
                f'"{change}"',
                f"maybe({change})",
                f"[1-of:{change}]",
                f"not(!{change}|ins_{name}:5:E)",
            ):
                assert (carriers(store, query), len([*store.samples(where=query)])) == (expected, expected), query
        assert carriers(store, "erm(37):K2E & !NS1':K2E & sample!='s0' and not'aac(6'')-Ib:K2E'") == 1
        assert [carriers(store, f"{name}:K2E") for name in ("erm_37", "NS1\u2019", "APH(3\u2033)-IA")] == [7, 6, 3]
        (tmp_path / "list.csv").write_text("drug,mutation\n" + "".join(f"d{CARRIERS[n]},{n}:K2E\n" for n in NAMES))
        store.add_catalog(tmp_path / "list.csv")
        resistant = {row["drug"]: row["resistant"] for row in store.resistance()}
        assert {count: resistant[f"d{count}"] for count in CARRIERS.values()} == {n: n for n in CARRIERS.values()}


@pytest.mark.long
def test_the_names_work_in_cql(new_keyspace, tmp_path):
    address = new_keyspace()
    app = create_app(address)
    with filled(address, tmp_path) as store, closing(connection_of(app)):
        for name, expected in CARRIERS.items():
            statement = app.test_client().get("/api/frequency", query_string={"mutation": f"{name}:K2E"}).json["cql"][0]
            assert [row[0] for row in store.cql(statement).rows()] == [expected]


def test_the_filter_bar_splits_a_query_between_its_terms():
    parts = ["NS1':K2E", "(aac(6')-Ib:K2E | site='a & b')", "erm(37):K2E"]
    assert split_query(" & ".join(parts)) == parts


@pytest.mark.long
def test_the_names_work_in_the_explorer(address, browser_context):
    with serving(address) as url, browser_context.new_page() as page:
        page.goto(f"{url}/frequency")
        page.locator("#ask-typed").press_sequentially("aac(6')-Ib:K2")
        page.get_by_role("option", name="aac(6')-Ib:K2E").click()
        page.locator("#ask-typed").press("Enter")
        expect(page.locator("main")).to_contain_text("aac(6')-Ib:K2E")
        page.get_by_role("link", name="1: list the samples of aac(6')-Ib:K2E").click()
        expect(page.get_by_role("link", name="s0", exact=True)).to_be_visible()
        for name, expected in CARRIERS.items():
            with urlopen(f"{url}/api/frequency?" + urlencode({"mutation": f"{name}:K2E", "where": "P/V:K2E"})) as reply:
                assert [(row["count"], row["total"]) for row in json.load(reply)["rows"]] == [(expected, 8)]
            with urlopen(f"{url}/lapis/sample/alignedAminoAcidSequences/{quote(name)}") as reply:
                assert reply.read().count(b"\nME") == expected
