"""On real influenza, whose contigs and genes are both HA and NA, each name in an answer can be asked for."""

import json
import re

import pytest

import mutstore
from mutstore.errors import UsageError
from tests.builders import parsed, run, write_fasta
from tests.loading import read_sequences
from tests.web.real_stores import flu_store

pytestmark = pytest.mark.long

NAME = re.compile(r"(?:nt:|aa:)?(?:ins_[HN]A:\d+:[A-Z*]+|[HN]A:[\w*.>=-]+)")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("flu")


@pytest.fixture(scope="module")
def store(folder):
    with mutstore.open(flu_store(folder, every=40)) as opened:
        yield opened


def check_names(store, answer, prefix=""):
    names = sorted(set(NAME.findall(json.dumps(answer))))
    assert any(name.startswith(prefix) for name in names)
    assert all(re.match(r"nt:|aa:|\w+:[cp]\.", name) for name in names)  # HGVS states its level itself
    assert next(iter(store.frequency(names)))


@pytest.mark.parametrize("level", [[], ["--amino-acids"]])
def test_a_listed_name_gives_the_listed_count(store, folder, level):
    listed = parsed(run("mutations", *level, "--store", folder / "flu.db", "--format", "tsv").stdout)
    asked = store.frequency([row["mutation"] for row in listed])
    assert {row["mutation"]: str(row["count"]) for row in asked} == {row["mutation"]: row["count"] for row in listed}
    assert len(listed) > 100


def test_the_names_in_other_answers(store):
    sample = next(iter(store.samples()))["sample"]
    check_names(store, store.show(sample), "nt:")
    check_names(store, store.explain("NA:I241V"), "nt:")
    check_names(store, store.explain("nt:NA:729"), "aa:")
    check_names(store, list(store.compare(a_from="2018")), "nt:")
    check_names(store, list(store.trajectory([], samples=[sample])), "nt:")


def test_the_names_in_an_export_and_in_sql(store, folder):
    check_names(store, [row["mutation"] for row in store.export()], "nt:")
    check_names(store, list(mutstore.sql("SELECT DISTINCT mutation FROM mutations", store=folder / "flu.db")), "nt:")


def test_the_names_in_a_history(store, folder):
    sample, bases = next(iter(read_sequences(folder / "HA.fasta").items()))
    changed = write_fasta(folder / "changed.fasta", {sample: bases[:300] + "ACGT"[bases[300] in "Aa"] + bases[301:]})
    store.load(changed, replace=True, workers=1)
    check_names(store, [row for row in store.diff(1, 2) if row["what"] == "mutations"], "nt:")


def test_a_catalogue_takes_and_gives_such_names(store, folder):
    (folder / "list.csv").write_text("drug,mutation\noseltamivir,aa:NA:H275Y\nother,NA:241V\n")
    store.add_catalog(folder / "list.csv")
    assert [row["mutation"] for row in store.catalogs("list")] == ["aa:NA:H275Y", "aa:NA:241V"]


def test_a_letter_that_may_be_an_uncertain_base_needs_more(store):
    assert [row["mutation"] for row in store.frequency("NA:H275Y")] == ["aa:NA:H275Y"]
    assert list(store.samples(where="NA:I241V")) == list(store.samples(where="aa:NA:241V"))
    with pytest.raises(UsageError, match="Write nt:NA:275N or aa:NA:275N"):
        store.samples(where="!NA:275N")
