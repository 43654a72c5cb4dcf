"""Catalogues and lineage files are part of a store's versions, on both back ends."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

import mutstore
from mutstore import StoreError, UsageError
from mutstore.query.sources.index import index
from mutstore.resistance.catalog import Catalog
from mutstore.store.catalogs import find_catalogs, read_catalog_document, write_catalog
from mutstore.web.app import create_app
from tests.builders import write_fasta, write_sheet
from tests.query.editions import add_catalog, add_tree, filled_store, resistant, under
from tests.query.test_resistance import annotated, genome
from tests.store.formats.frozen import restore
from tests.store.histories import BreakError, breaking, by_hand
from tests.store.inside import backend_of, snapshot_of


@pytest.fixture
def address(new_address):
    return new_address()


@pytest.fixture
def store(address, tmp_path):
    with filled_store(address, tmp_path) as opened:
        yield opened


def test_each_change_is_a_version_that_answers_under_its_own_rules(store, tmp_path):
    add_catalog(store, tmp_path, "2021.tsv", A="pol:K20N")
    add_tree(store, tmp_path, "old.tsv", X="B")
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    add_tree(store, tmp_path, "new.tsv", X="C")
    store.remove_catalog("WHO")
    store.remove_lineages()
    assert [(row["what"], row["samples"]) for row in store.versions()][1:] == [
        ("catalog add who from 2021.tsv", 4),
        ("lineages add old.tsv for every field", 4),
        ("catalog replace who from 2023.tsv", 4),
        ("lineages replace new.tsv for every field", 4),
        ("catalog remove who", 4),
        ("lineages remove new.tsv for every field", 4),
    ]
    assert [resistant(store, as_of=at) for at in (2, 3, 4, 5)] == [{"k", "both"}] * 2 + [{"t", "both"}] * 2
    for at in (1, 6, None):
        with pytest.raises(UsageError, match="no catalogue"):
            store.resistance(as_of=at)
    with_x = [at for at in range(1, 8) if "t" in under(store, "B", as_of=at)]
    assert with_x == [3, 4]
    listed = [[(row["file"], row["version"]) for row in store.catalogs(as_of=at)] for at in (1, 3, 5, None)]
    assert listed == [[], [("2021.tsv", 2)], [("2023.tsv", 4)], []]
    assert [(row["file"], row["version"]) for row in store.lineages(as_of=4)] == [("old.tsv", 3)]
    assert [row["mutation"] for row in store.catalogs("who", as_of=2)] == ["pol:K20N"]
    assert list(store.verify()) == []


def test_the_same_content_or_a_refusal_makes_no_version(store, tmp_path):
    add_catalog(store, tmp_path, "a.tsv", A="pol:K20N")
    add_tree(store, tmp_path, "tree.tsv", X="B")
    add_catalog(store, tmp_path, "renamed.tsv", A="pol:K20N")
    add_catalog(store, tmp_path, "a.tsv", replace=False, A="pol:K20N")
    assert "stays at version 3" in add_tree(store, tmp_path, "renamed.tsv", X="B")[0]
    with pytest.raises(UsageError, match="another catalogue"):
        add_catalog(store, tmp_path, "b.tsv", replace=False, A="pol:T40A")
    with pytest.raises(UsageError, match="no catalogue is named"):
        store.remove_catalog("other")
    with pytest.raises(UsageError, match="no lineage file"):
        store.remove_lineages(field="clade")
    assert (store.info()["version"], resistant(store)) == (3, {"k", "both"})


def test_a_document_of_megabytes_comes_back_whole(store):
    document = {"ranges": [-math.inf, math.inf], "rules": random.Random(1).randbytes(1_500_000).hex()}
    backend = backend_of(store)
    assert [write_catalog(backend, "large", "large.txt", document, False) for _ in range(2)] == [True, False]
    assert read_catalog_document(backend, *find_catalogs(snapshot_of(store))) == document


@pytest.mark.parametrize("change", ["replace", "remove", "lineages"])
@pytest.mark.long_on_cassandra
def test_a_crash_after_any_write_leaves_the_old_or_the_new_edition(store, tmp_path, change):
    add_catalog(store, tmp_path, "2021.tsv", A="pol:K20N")
    write = {
        "replace": lambda: add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A"),
        "remove": lambda: store.remove_catalog("who"),
        "lineages": lambda: add_tree(store, tmp_path, "tree.tsv", X="B"),
    }[change]

    def state():
        return [row["file"] for row in store.catalogs()], under(store, "B")

    old = state()
    for step in itertools.count():
        with suppress(BreakError), breaking(type(backend_of(store)), step):
            write()
        if store.info()["version"] == 3:
            break
        assert state() == old
    assert step > 3
    new = state()
    assert new != old
    store.revise("k", date="2020", workers=1)
    assert (state(), resistant(store, as_of=2), list(store.verify())) == (new, {"k", "both"}, [])


def test_what_a_crashed_write_left_counts_in_no_later_version(store, address, tmp_path):
    for step in range(5):  # up to, but without, the commit
        with pytest.raises(BreakError), breaking(type(backend_of(store)), step):
            add_catalog(store, tmp_path, "lost.tsv", A="pol:K20N")
    assert backend_of(store).read_settings("editions")
    store.revise("k", date="2020", workers=1)
    mutstore.copy(address, backup := tmp_path / "backup.db")
    with mutstore.open(backup) as copied:
        assert list(store.catalogs()) == list(copied.catalogs()) == []
        add_catalog(copied, tmp_path, "kept.tsv", A="pol:T40A")
    mutstore.copy(backup, address)
    assert resistant(store) == {"t", "both"}


@pytest.mark.long_on_cassandra
def test_writers_side_by_side_lose_nothing_and_only_one_gets_a_name(store, address, tmp_path):
    def write(number):
        (folder := tmp_path / str(number)).mkdir()
        with mutstore.open(address) as own:
            add_catalog(own, folder, "own.tsv", name=f"own{number}", A="pol:K20N")
            own.load(write_fasta(folder / "new.fasta", {f"new{number}": genome()}), workers=1)
            with suppress(UsageError):
                add_catalog(own, folder, f"{number}.tsv", replace=False, **{f"drug{number}": "pol:T40A"})
                return f"{number}.tsv"

    with ThreadPoolExecutor(3) as pool:
        (winner,) = filter(None, pool.map(write, range(3)))
    files = {row["catalog"]: row["file"] for row in store.catalogs()}
    assert files == {"own0": "own.tsv", "own1": "own.tsv", "own2": "own.tsv", "who": winner}
    assert (store.info()["version"], len(store.samples())) == (8, 7)


def test_a_purge_and_a_copy_keep_every_edition(store, address, tmp_path):
    add_catalog(store, tmp_path, "both.tsv", A="pol:K20N")
    mutstore.copy(address, backup := tmp_path / "backup.db")
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    store.load(write_fasta(tmp_path / "new.fasta", {"catalog": genome()}), workers=1)
    store.purge("both", "catalog")  # names that the versions' texts have too
    mutstore.copy(address, backup)
    with mutstore.open(backup) as copied:
        for each in (store, copied):
            assert [resistant(each, as_of=at) for at in (2, 3, None)] == [{"k"}, {"t"}, {"t"}]
        copied.remove_catalog("who")
    with pytest.raises(StoreError, match=r"its version 6 \(catalog remove who\)"):
        mutstore.copy(address, backup)


@pytest.mark.parametrize("damage", ["DELETE FROM settings", "UPDATE settings SET value = 'x'"])
def test_a_lost_row_is_an_error_and_never_the_earlier_edition(store, address, tmp_path, damage):
    add_catalog(store, tmp_path, "2021.tsv", A="pol:K20N")
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    mutstore.copy(address, backup := tmp_path / "backup.db")
    by_hand(address, f"{damage} WHERE section = 'editions' AND name = '{snapshot_of(store).log[-1].mark}'")
    for question in (store.resistance, lambda: mutstore.copy(address, backup)):
        with pytest.raises(StoreError, match="lost what version 3 did"):
            question()
    assert {row["fault"] for row in store.verify()} == {"unreadable row"}
    assert resistant(store, as_of=2) == {"k", "both"}
    mutstore.copy(backup, address)
    assert (resistant(store), list(store.verify())) == ({"t", "both"}, [])


def test_verify_finds_a_damaged_edition_and_adding_it_again_mends_it(store, address, tmp_path):
    add_catalog(store, tmp_path, "2021.tsv", A="pol:K20N")
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    for at in (2, 3):
        (catalog,) = find_catalogs(snapshot_of(store).at(at))
        by_hand(address, f"DELETE FROM settings WHERE section = 'catalog:{catalog.digest}'")
    assert {row["fault"] for row in store.verify()} == {"damaged", "damaged earlier edition"}
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    assert ([row["fault"] for row in store.verify()], store.info()["version"]) == (["damaged earlier edition"], 3)


def test_what_format_1_held_counts_for_all_its_versions(address, tmp_path):
    restore(1, address)

    def answers(store, at):
        return list(store.resistance(as_of=at)), under(store, "B", as_of=at)

    with mutstore.open(address) as store:
        (catalog,), (tree,) = store.catalogs(as_of=1), store.lineages(as_of=1)
        assert (catalog["version"], tree["version"]) == (None, None)
        assert not any(row["sample"] is None for row in store.diff(1, 8))
        earlier = [answers(store, at) for at in range(1, 9)]
        other = write_sheet(tmp_path / "other.tsv", [("new", "pol:2W")], ("drug", "mutation"))
        store.add_catalog(other, name=catalog["catalog"], replace=True)
        store.remove_lineages()
        assert ({row["drug"] for row in store.resistance()}, list(store.lineages())) == ({"new"}, [])
        changes = {row["change"] for row in store.diff(8, 10)}
        assert changes == {"catalog replaced", "drug added", "drug removed", "reinterpreted", "lineages removed"}
    mutstore.copy(address, tmp_path / "backup.db")
    for each in (address, tmp_path / "backup.db"):
        with mutstore.open(each) as store:
            assert [answers(store, at) for at in range(1, 9)] == earlier
            assert list(store.verify()) == []


def test_a_catalogue_of_format_1_is_recognised_in_todays_form(address):
    def upgraded(document):
        return Catalog.decoded(document).encoded()

    restore(1, address)
    with mutstore.open(address) as store:
        backend, (old,) = backend_of(store), find_catalogs(snapshot_of(store))
        same = upgraded(read_catalog_document(backend, old))
        assert not write_catalog(backend, old.name, old.file, same, False, upgraded=upgraded)
        assert store.info()["version"] == 8


def test_a_new_edition_leaves_the_index_as_it_is(store, address, tmp_path, monkeypatch):
    add_catalog(store, tmp_path, "2021.tsv", A="pol:K20N")
    assert (resistant(store), under(store, "B")) == ({"k", "both"}, {"k"})
    monkeypatch.delattr(index, "TileBuilder")
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    add_tree(store, tmp_path, "tree.tsv", X="B")
    with mutstore.open(address) as fresh:
        assert (resistant(fresh), under(fresh, "B")) == ({"t", "both"}, {"k", "t"})
    monkeypatch.delattr(index, "Shard")  # an open store keeps even what it holds in memory
    assert (resistant(store), under(store, "B")) == ({"t", "both"}, {"k", "t"})


def test_a_store_may_begin_with_its_rules(address, tmp_path):
    with annotated(address, tmp_path) as store:
        add_catalog(store, tmp_path, "2021.tsv", A="pol:K20N")
        add_tree(store, tmp_path, "tree.tsv", X="B")
        assert (store.info()["samples"], resistant(store), len(store.diff(1, 2))) == (0, set(), 1)
        store.load(write_fasta(tmp_path / "new.fasta", {"new": genome({20: "AAC"})}), workers=1)
        add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
        assert (resistant(store, as_of=3), list(store.verify())) == ({"new"}, [])
        assert [row["change"] for row in store.diff(1, 4) if row["sample"]] == ["reinterpreted", "added"]
    app = create_app(address)
    with closing(app.extensions["mutstore"]):
        for page in ("/", "/resistance", "/samples", "/versions", "/api/resistance", "/api/mutations"):
            assert app.test_client().get(f"{page}?as_of=1").status_code == 200, page


def test_a_running_server_follows_new_editions(store, address, tmp_path):
    app = create_app(address)
    with closing(app.extensions["mutstore"]):
        get = app.test_client().get

        def lapis():
            reply = get("/lapis/sample/aggregated?lineage=B*").json
            return reply["data"][0]["count"], reply["info"]["dataVersion"]

        count, data_version = lapis()
        add_tree(store, tmp_path, "tree.tsv", X="B")
        assert (count, lapis()[0]) == (1, 2)
        assert lapis()[1] > data_version
        assert [get(f"/api/samples?where=lineage=B*&as_of={at}").json["total"] for at in (1, 2)] == [1, 2]
        add_catalog(store, tmp_path, "2021.tsv", A="pol:K20N")
        assert [get(f"/api/catalogs?as_of={at}").json["total"] for at in (2, 3)] == [0, 1]
        assert "Version 2 had no catalogue" in get("/resistance?as_of=2").text
