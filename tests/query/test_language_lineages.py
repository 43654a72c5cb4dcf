"""Lineages with their descendants, by dotted names and by each kind of file."""

import json

import pytest

import mutstore
from mutstore.formats.lineages import read_lineages
from mutstore.query.cohort import Cohort
from mutstore.query.language.lineage_tree import lineage_definition
from mutstore.query.selection import Selection
from tests.builders import GENOME, new_store, parsed, run, write_fasta, write_sheet
from tests.store.inside import snapshot_of

NAMES = ["BA.2", "BA.2.86", "JN.1", "JN.1.4", "JN.10", "KP.2", "B.1.1.529.2.86.1.1", "XBB.1", "EG.5", "ZZ.1"]
PANGO = {
    "B": "",
    "BA": "B.1.1.529",
    "JN": "B.1.1.529.2.86.1",
    "KP": "JN.1.11.1",
    "XBB": ["BA.2.10*", "BA.2.75"],
    "EG": "XBB.1.9.2",
}
FILES = {
    "alias_key.json": json.dumps(PANGO, indent="\t"),
    "lineages.yaml": """
BA.2: {parents: null}
JN.1:
  parents: [BA.2.86]
  aliases: [B.1.1.529.2.86.1.1]
JN.10: {parents: [BA.2.86]}
KP.2: {parents: [B.1.1.529.2.86.1.1]}
XBB: {parents: [BA.2.10, BA.2.75]}
EG.5:
  parents:
    - XBB.1.9
""",
    "parents.csv": """Our lineages

Lineage;Parent;Alias
BA.2;NA;
JN.1;BA.2.86;B.1.1.529.2.86.1.1
JN.10;BA.2.86;
KP.2;JN.1.11;
XBB;BA.2.10;
XBB;BA.2.75;
EG.5;XBB.1.9;
""",
}
JN1 = {"JN.1", "JN.1.4", "KP.2", "B.1.1.529.2.86.1.1"}


def loaded(address, folder):
    store = new_store(address, folder)
    sheet = write_sheet(folder / "sheet.tsv", [(n, n, n) for n in NAMES], ["sample", "lineage", "other"])
    fasta = write_fasta(folder / "s.fasta", dict.fromkeys(NAMES, GENOME))
    store.load(fasta, metadata=sheet, id_column="sample", aligned=True, workers=1)
    return store


def under(store, query):
    return {row["sample"] for row in store.samples(where=query)}


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_every_kind_of_file_gives_the_same_descendants(new_address, tmp_path):
    with loaded(new_address(), tmp_path) as store:
        assert under(store, "lineage=JN.1*") == {"JN.1", "JN.1.4"}
        for name, text in FILES.items():
            store.add_lineages(written(tmp_path, name, text), field="Lineage")
            assert under(store, "lineage=JN.1*") == under(store, "lineage=B.1.1.529.2.86.1.1*") == JN1
            assert under(store, "lineage=BA.2*") == JN1 | {"BA.2", "BA.2.86", "JN.10"}
            assert under(store, "lineage=XBB*") == {"XBB.1", "EG.5"}
            assert under(store, "other=JN.1*") == {"JN.1", "JN.1.4"}
            assert store.samples(where="lineage=BA.2*").notes[1:] == [
                "lineage=BA.2* does not follow recombinants, as in 2 samples (EG.5, XBB.1).",
                "lineage=BA.2* goes by dotted names alone for 1 sample that the lineage file lacks (ZZ.1).",
            ]
            definition = lineage_definition(Cohort(snapshot_of(store), Selection()), "lineage")
            assert definition["JN.1"]["aliases"] == ["B.1.1.529.2.86.1.1"]
            assert definition["JN.1.4"]["parents"] == ["JN.1"]
            assert definition["XBB"]["parents"] == ["BA.2.10", "BA.2.75"]
            assert {parent for entry in definition.values() for parent in entry["parents"]} <= definition.keys()
        assert [(row["field"], row["file"]) for row in store.lineages()] == [("lineage", "parents.csv")]
        store.remove_lineages(field="lineage")
        assert under(store, "lineage=JN.1*") == {"JN.1", "JN.1.4"}


def test_the_commands(tmp_path):
    with loaded(tmp_path / "mutstore.db", tmp_path) as store:
        added = run("lineages", "add", written(tmp_path, "key.json", json.dumps(PANGO)), cwd=tmp_path)
        assert "2 lineages and 4 aliases for every field" in added.stderr
        assert under(store, "other=JN.1*") == JN1
        assert parsed(run("lineages", "list", cwd=tmp_path).stdout)[0]["file"] == "key.json"
        assert "It has one for every field" in run("lineages", "remove", "--field", "x", status=2, cwd=tmp_path).stderr
        assert "Did you mean lineage" in " ".join(store.add_lineages(tmp_path / "key.json", field="linage"))
        store.load(write_fasta(tmp_path / "new.fasta", {"new": GENOME}), aligned=True, workers=1)
        assert "version 1 had no lineage file" in " ".join(store.samples(where="lineage=JN.1*", as_of=1).notes)


def test_names_that_look_like_numbers_stay_text(tmp_path):
    lineages, _ = read_lineages(written(tmp_path, "tb.yaml", "4.10: {parents: [04]}\nNO:\n"))
    assert lineages.parents == {"4.10": ["04"], "NO": []}


def test_names_that_are_nearly_one_are_pointed_out(tmp_path):
    _, notes = read_lineages(written(tmp_path, "a.csv", "lineage,parent\nXBB,A\nEG,xbb\n"))
    assert notes == ["Names must match exactly, so XBB and xbb count as two lineages."]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "lineage,parent\nA,B\nB,A\n", "descend from themselves"),
        ("a.csv", "lineage,parent\nA,A.1\n", "descend from themselves"),
        ("a.csv", "lineage,parent\nA,B\n,C\n", "line 3: a lineage's name"),
        ("a.csv", "lineage,colour\nA,B\n", "needs the columns lineage and parent"),
        ("a.csv", "lineage,parent\n", "names no lineage"),
        ("a.json", '{"A": "B.1", "B": "A.1"}', "descend from themselves"),
        ("a.json", '{"A": "B.1",\n"A": "B.2"}', "A is listed twice"),
        ("a.json", '{"A": "B.1",\n', "line 2: this is not JSON"),
        ("a.json", '{"A.1": "B"}', "has a dot"),
        ("a.json", "[" * 100_000, "expected either"),
        ("a.yaml", "A: {parents: [B}\n", "line 1: this is not YAML"),
        ("a.yaml", "- name: A\n", "expected either"),
        ("a.yaml", "A: {children: [B]}\n", "A has children"),
        ("a.yaml", "A: {parents: [[B]]}\n", "must be text"),
        ("a.yaml", "A: {aliases: [C]}\nB: {aliases: [C]}\n", "alias of both A and B"),
        ("a.yaml", "A: {aliases: [B]}\nB:\n", "both a lineage and an alias"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused(tmp_path, name, text, message):
    with pytest.raises(mutstore.InputError, match=message):
        read_lineages(written(tmp_path, name, text))
