"""`diff` across new editions of catalogues and lineage files."""

import json
from contextlib import closing

import pytest

from mutstore import UsageError
from mutstore.web.api import questions
from mutstore.web.app import create_app
from tests.builders import parsed, run, write_fasta
from tests.query.editions import K20N, T40A, add_catalog, add_tree, filled_store
from tests.query.test_resistance import genome

COLUMNS = ["sample", "change", "what", "before", "after", "version", "reason"]


@pytest.fixture
def store(tmp_path):
    """Version 2 has the first edition."""
    with filled_store(tmp_path / "mutstore.db", tmp_path) as opened:
        add_catalog(opened, tmp_path, "2021.tsv", A="pol:K20N")
        yield opened


def moves(table):
    rows = [row for row in table if row["change"] == "reinterpreted"]
    return {(row["sample"], row["drug"]): (row["before"], row["after"]) for row in rows}


def test_a_new_edition_shows_the_samples_that_it_moves(store, tmp_path):
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    table = store.diff(2, 3)
    assert list(table.columns)[:7] == COLUMNS
    assert [(*row[:6], row[7], *row[-2:]) for row in table.rows()] == [
        (None, "catalog replaced", "who", "2021.tsv", "2023.tsv", 3, "who", None, None),
        ("k", "reinterpreted", "status", "resistant", "wild type", 3, "who", "pol:K20N", None),
        ("t", "reinterpreted", "status", "wild type", "resistant", 3, "who", None, "pol:T40A"),
    ]
    assert "who was replaced, which moves 2 of 4 samples" in table.notes[1]
    assert moves(store.diff(2, 3, where="lineage=X")) == {("t", "A"): ("wild type", "resistant")}
    assert list(store.diff(2, 3, date_from="2030").rows()) == list(table.rows())[:1]
    printed = parsed(run("diff", 2, 3, cwd=tmp_path).stdout)
    assert moves(printed) == moves(table)


def test_an_edition_that_came_back_is_no_change(store, tmp_path):
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    add_catalog(store, tmp_path, "again.tsv", A="pol:K20N")
    add_catalog(store, tmp_path, "brief.tsv", name="brief", A="pol:K20N")
    store.remove_catalog("brief")
    assert (list(store.diff(2, 6).columns), list(store.diff(2, 6))) == (COLUMNS, [])
    assert store.diff(2, 6, catalog="who").notes == ["The catalogue who is the same in versions 2 and 6."]


def test_a_move_is_the_doing_of_the_rules_and_never_of_new_calls(store, tmp_path):
    genomes = {"neither": genome(K20N), "late": genome({60: "GCT"})}
    store.load(write_fasta(tmp_path / "new.fasta", genomes), replace=True, workers=1)
    store.withdraw("t", reason="a control")
    add_catalog(store, tmp_path, "2023.tsv", A="pol:K20N pol:T40A pol:D60A")
    table = store.diff(2, 5)
    assert moves(table) == {("late", "A"): ("wild type", "resistant")}
    assert {("late", "added"), ("neither", "revised"), ("t", "withdrawn")} < {row[:2] for row in table.rows()}
    assert {row["change"] for row in store.diff(2, 5, catalog="WHO")} == {"catalog replaced", "reinterpreted"}


def test_a_newly_listed_site_may_be_unread_or_mixed(store, tmp_path):
    genomes = {"gap": genome({40: "NNN"}), "mixture": genome({40: "RCC"})}
    store.load(write_fasta(tmp_path / "new.fasta", genomes), workers=1)
    add_catalog(store, tmp_path, "2023.tsv", A="pol:K20N pol:T40A")
    rows = {row["sample"]: row for row in store.diff(3, 4)}
    assert (rows["gap"]["after"], rows["mixture"]["after"]) == ("unread", "mixed")
    assert rows["mixture"]["mutations_after"].startswith("pol:T40A")


def test_a_drug_or_catalogue_that_only_one_version_has(store, tmp_path):
    add_catalog(store, tmp_path, "2023.tsv", a="pol:K20N", B="pol:T40A")
    add_catalog(store, tmp_path, "2025.tsv", B="pol:T40A")
    store.remove_catalog("who")
    assert moves(store.diff(1, 2)) == {("k", "A"): (None, "resistant"), ("both", "A"): (None, "resistant")}
    assert moves(store.diff(2, 3)) == {("t", "B"): (None, "resistant"), ("both", "B"): (None, "resistant")}
    assert moves(store.diff(3, 4)) == {("k", "a"): ("resistant", None), ("both", "a"): ("resistant", None)}
    assert moves(store.diff(4, 5, catalog="who")) == {(name, "B"): ("resistant", None) for name in ("t", "both")}
    assert [(row["change"], row["drug"]) for row in store.diff(2, 4) if not row["sample"]] == [
        ("catalog replaced", None),
        ("drug added", "B"),
        ("drug removed", "A"),
    ]


def add_algorithm(store, folder, scores, levels=("Susceptible", "Low", "High")):
    defined = "".join(
        f"<LEVEL_DEFINITION><ORDER>{number}</ORDER><ORIGINAL>{name}</ORIGINAL><SIR>{sir}</SIR></LEVEL_DEFINITION>"
        for number, name, sir in zip((1, 2, 3), levels, "SIR", strict=True)
    )
    (folder / "scores.xml").write_text(
        "<ALGORITHM><ALGNAME>Ours</ALGNAME><DEFINITIONS>"
        f"<GENE_DEFINITION><NAME>pol</NAME><DRUGCLASSLIST>all</DRUGCLASSLIST></GENE_DEFINITION>{defined}"
        "<DRUGCLASS><NAME>all</NAME><DRUGLIST>A</DRUGLIST></DRUGCLASS>"
        "<GLOBALRANGE>(-INF TO 9 => 1, 10 TO 59 => 2, 60 TO INF => 3)</GLOBALRANGE></DEFINITIONS>"
        f"<DRUG><NAME>A</NAME><RULE><CONDITION>SCORE FROM ({scores})</CONDITION>"
        "<ACTIONS><SCORERANGE><USE_GLOBALRANGE/></SCORERANGE></ACTIONS></RULE></DRUG></ALGORITHM>"
    )
    store.add_catalog(folder / "scores.xml", replace=True)


def test_new_scores_move_a_sample_only_to_another_level(store, tmp_path):
    add_algorithm(store, tmp_path, "20N => 30, 40A => 5")
    add_algorithm(store, tmp_path, "20N => 50, 40A => 10")
    assert [(row[0], *row[2:5], *row[9:13]) for row in store.diff(3, 4).rows()][1:] == [
        ("both", "level", "Low", "High", 2, 3, 35, 60),
        ("t", "status", "wild type", "resistant", 1, 2, 5, 10),
    ]
    add_algorithm(store, tmp_path, "20N => 50, 40A => 10", levels=("Fine", "Fair", "Poor"))
    other_levels = store.diff(3, 5)
    assert moves(other_levels).keys() == {("t", "A")}
    assert "only statuses are compared" in other_levels.notes[2]


def test_editions_under_different_names(store, tmp_path):
    add_catalog(store, tmp_path, "2023.tsv", name="who-2023", A="pol:T40A")
    store.remove_catalog("who")
    assert "old_catalog=" in " ".join(store.diff(2, 4).notes)
    expected = {("k", "A"): ("resistant", "wild type"), ("t", "A"): ("wild type", "resistant")}
    assert moves(store.diff(2, 4, catalog="who-2023", old_catalog="who")) == expected
    printed = run("diff", 3, 3, "--catalog", "who-2023", "--old-catalog", "who", cwd=tmp_path).stdout
    assert moves(parsed(printed)) == expected


@pytest.mark.parametrize(
    ("mutations", "options", "message"),
    [
        ((), {"catalog": "other"}, "no catalogue is named 'other'. The store has who"),
        ((), {"catalog": "who", "old_catalog": "who"}, "Version 1 has none"),
        ((), {"old_catalog": "who"}, "needs"),
        (("pol:K20N",), {"catalog": "who"}, "not both"),
    ],
)
def test_refusals(store, mutations, options, message):
    with pytest.raises(UsageError, match=message):
        store.diff(1, 2, *mutations, **options)


def test_an_edition_that_cannot_be_applied_is_said_so_beside_the_rest(store, tmp_path):
    (tmp_path / "short.gff3").write_text("##gff-version 3\nvirus\t.\tCDS\t1\t30\t.\t+\t0\tName=pol\n")
    store.annotate(tmp_path / "short.gff3", workers=1)
    add_catalog(store, tmp_path, "2023.tsv", A="pol:M1V")
    table = store.diff(2, 4)
    assert {row["change"] for row in table} == {"catalog replaced", "revised"}
    assert "could not be compared" in table.notes[1]
    with pytest.raises(UsageError, match="no longer fits"):
        store.diff(2, 4, catalog="who")


def test_a_new_lineage_file(store, tmp_path):
    add_tree(store, tmp_path, "old.tsv", X="B", Y="B", Z="B")
    (tmp_path / "new.json").write_text(
        json.dumps({"X": {"parents": ["C"], "aliases": ["ex"]}, "Y": {"parents": ["B"]}})
    )
    store.add_lineages(tmp_path / "new.json")
    assert [row[:6] for row in store.diff(2, 3).rows()] == [(None, "lineages added", None, None, "old.tsv", 3)]
    assert [row[:5] for row in store.diff(3, 4, where="lineage=B*").rows()] == [
        (None, "lineages replaced", None, "old.tsv", "new.json"),
        (None, "lineage changed", "alias ex", None, "X"),
        (None, "lineage changed", "parents of X", "B", "C"),
        (None, "lineage changed", "parents of Z", "B", None),
        ("t", "reinterpreted", "selected", "true", "false"),
    ]
    (moved,) = store.diff(3, 4, "pol:T40A", where="lineage=B*")
    assert (moved["sample"], moved["before"], moved["after"]) == ("t", "carrier", "absent")


def test_the_server_answers_and_bounds_its_work(store, tmp_path, monkeypatch):
    store.load(write_fasta(tmp_path / "new.fasta", {"late": genome(T40A)}), workers=1)
    add_catalog(store, tmp_path, "2023.tsv", A="pol:T40A")
    app = create_app(str(tmp_path / "mutstore.db"))
    with closing(app.extensions["mutstore"]):
        get = app.test_client().get
        assert get("/api/diff?v1=3&v2=4").json["rows"] == list(store.diff(3, 4))
        assert "What changed from version 3 to 4" in get("/versions").text
        monkeypatch.setattr(questions, "MOST_JUDGED", 4)
        assert "5 are chosen" in get("/api/diff?v1=3&v2=4").json["error"]["message"]
        assert moves(get("/api/diff?v1=3&v2=4&where=sample=late").json["rows"]).keys() == {("late", "A")}
        assert get("/api/diff?v1=2&v2=3").status_code == 200
