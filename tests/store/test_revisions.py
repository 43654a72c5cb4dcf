"""revise, withdraw, diff, versions and a sample's history, as a user meets them."""

import json

import pytest

import mutstore
from tests.builders import counts, mutated, new_store, parsed, run, substitution, write_fasta, write_sheet

GENOMES = {"a first": mutated(100), "b": mutated(100), "c": mutated(), "d": mutated(letters={100: "N"})}
ROWS = [("a", "2021-01-05", "Kenya"), ("b", "2021-01-06", "Peru"), ("c", "2021-02-01", "Peru"), ("d", "2021-02", "")]


@pytest.fixture
def store(tmp_path):
    with new_store(tmp_path / "a.db", tmp_path) as store:
        load(store, tmp_path)
        yield store


def load(store, folder, **options):
    sheet = write_sheet(folder / "sheet.tsv", ROWS, ["sample", "date", "Country"])
    return store.load(write_fasta(folder / "genomes.fasta", GENOMES), metadata=sheet, aligned=True, **options)


def test_options_revise_and_no_change_makes_no_version(store):
    for _ in range(2):
        store.revise("a", set={"country": "Chad", "age": 7}, date="5 March 2021", reason="form misread")
    store.revise(where="country=Peru", unset=["COUNTRY", "date"])
    assert [row["what"] for row in store.versions()][1:] == ["revise Country, age, date", "revise Country, date"]
    assert store.show("a")["metadata"] == {"Country": "Chad", "age": "7"}
    assert counts(store, substitution(100), by="month", index=False) == {
        "2021-02": (0, 0, 1, 0),
        "2021-03": (1, 1, 1, 0),
    }
    event = store.show("a")["history"][-1]
    assert (event["version"], event["change"], event["reason"]) == (2, "revised", "form misread")
    assert event["details"].startswith("date: 2021-01-05 -> 2021-03-05; metadata.Country: Kenya -> Chad")


def test_a_sheet_revises_and_its_empty_cells_change_nothing(store, tmp_path):
    sheet = tmp_path / "fix.csv"
    sheet.write_text("Corrections\n\nID;Collection date;country\nb;25/03/2021;\nc;;Chile\nnobody;;x\n")
    notes = " ".join(store.revise(metadata=sheet))
    assert "left stored values as they were: Country in 1, date in 1" in notes
    assert "match no chosen sample: 1 (nobody)" in notes
    assert [tuple(row)[:5] for row in store.diff(1, 2).rows()] == [
        ("b", "revised", "date", "2021-01-06", "2021-03-25"),
        ("c", "revised", "metadata.Country", "Peru", "Chile"),
    ]
    with pytest.raises(mutstore.InputError, match=r"nothing was revised.*line 3"):
        store.revise(metadata=write_sheet(sheet, [("b", "2020"), ("c", "2021-02-30")]))
    assert store.info()["version"] == 2


def test_the_list_of_samples_can_be_edited_and_given_back(store, tmp_path):
    store.revise("b", set={"source": "sewage"})
    sheet = tmp_path / "samples.csv"
    run("--store", tmp_path / "a.db", "samples", "-o", sheet)
    assert "stays at version 2" in store.revise(metadata=sheet)[-1]
    sheet.write_text(sheet.read_text().replace("sewage", "river"))
    store.revise(metadata=sheet)
    assert store.show("b")["metadata"] == {"Country": "Peru", "source": "river"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store: store.revise(set={"x": "1"}), "name at least one sample"),
        (lambda store: store.revise("b"), "say what to change"),
        (lambda store: store.revise("b", set={"Sample": "e"}), "other than sample"),
        (lambda store: store.revise("b", set={"x": "1"}, unset="X"), "more than once"),
        (lambda store: store.revise("b", date="03/04/2021"), '`date="03/04/2021"`'),
        (lambda store: store.revise("b", date=""), "`date="),
        (lambda store: store.revise("b", set={"x": "y" * 300_000}), "metadata has over"),
        (lambda store: store.revise("b", set={"x": "\udce9"}), "UTF-8"),
        (lambda store: store.withdraw("b", reason="\udce9"), "UTF-8"),
        (lambda store: store.withdraw([], where="country=Peru", reason="x"), "name at least one sample"),
        (lambda store: store.withdraw(where=" ", reason="x"), "`where=` is empty"),
        (lambda store: store.withdraw("b", reason=" "), "`reason=` is empty"),
        (lambda store: store.withdraw("b", "nobody", reason="x"), "no sample is named 'nobody'"),
        (lambda store: store.purge("a"), "Did you mean a first"),
        (lambda store: store.diff(1, 2), "there is no version 2"),
        (lambda store: store.diff(1, 1, by="month"), "Name one"),
    ],
)
def test_a_mistake_changes_nothing(store, call, message):
    with pytest.raises(mutstore.MutstoreError, match=message):
        call(store)
    assert store.info()["version"] == 1


def test_a_withdrawn_sample_comes_back_only_when_asked_for(store, tmp_path):
    assert "does not match them: a first" in store.withdraw("a", "b", where="country=Peru", reason="mixed up")[0]
    assert store.withdraw("b", reason="again")[0] == "Already withdrawn: b."
    assert store.show("b")["withdrawn"].items() >= {"version": 2, "reason": "mixed up"}.items()
    with pytest.raises(mutstore.MutstoreError, match=r"b was withdrawn in version 2 .*mixed up"):
        store.revise("b", date="2020")
    report = load(store, tmp_path)
    assert (report.version, report.unchanged) == (2, 3)
    assert [(r.sample, r.reason) for r in report.rejected] == [
        ("b", "withdrawn in version 2 (mixed up). Use `replace=True` to bring it back")
    ]
    report = load(store, tmp_path, replace=True)
    assert (report.added, report.brought_back) == (1, ["b"])
    assert "brought back: 1 (b)" in report.notes[-1]
    assert [event["change"] for event in store.show("b")["history"]] == ["added", "withdrawn", "added"]
    assert list(store.diff(1, 3)) == []


def test_diff_names_the_samples_that_moved_a_figure(store, tmp_path):
    store.revise("a", date="2021-02-09")
    store.withdraw("c", reason="poor")
    store.revise("b", set={"age": "3"})
    store.load(write_fasta(tmp_path / "d.fasta", {"d": mutated(100)}), aligned=True, replace=True)
    table = store.diff(1, 5, substitution(100), by="month")
    shown = ["period", "sample", "change", "before", "after", "count_before", "covered_before", "frequency_after"]
    assert [[row[column] for column in shown] for row in table] == [
        ["2021-01", "a first", "revised", "carrier", "absent", 2, 2, 1],
        ["2021-02", "a first", "revised", "absent", "carrier", 0, 1, 1],
        ["2021-02", "c", "withdrawn", "non-carrier", "absent", 0, 1, 1],
        ["2021-02", "d", "revised", "unread", "carrier", 0, 1, 1],
    ]
    assert "2 of 3 covered in version 1 and 3 of 3 covered in version 5; 3 samples" in table.notes[0]
    assert [row["sample"] for row in store.diff(1, 5, where="country=Peru")] == ["b", "c"]
    assert [tuple(row)[2:5] for row in store.diff(4, 5).rows()] == [
        ("mutations", None, substitution(100)),
        ("unread", "100-100", None),
        ("sequence", None, None),
    ]
    # a itself is as it was, and counts once b, the earlier of the two, is gone.
    store.revise("a", "b", set={"patient": "p"})
    store.withdraw("b", reason="poor")
    moved = store.diff(6, 7, substitution(100), one_per="patient")
    assert [(row["sample"], row["change"], row["after"]) for row in moved] == [
        ("a first", "unchanged", "carrier"),
        ("b", "withdrawn", "absent"),
    ]


def test_the_commands(store, tmp_path):
    def command(*words, **options):
        return run("--store", tmp_path / "a.db", *words, **options)

    assert "version 2" in command("revise", "b", "--set", "note=x=y", "--unset", "country").stderr
    assert "version 3" in command("withdraw", "--where", "country=Peru", "--reason", "poor").stderr
    rows = parsed(command("versions").stdout)
    assert next(iter(rows[0])) == "version"
    assert [(row["withdrawn"], row["samples"], row["reason"]) for row in rows][1:] == [
        ("0", "4", ""),
        ("1", "3", "poor"),
    ]
    assert [row["after"] for row in parsed(command("diff", 1, 3).stdout)] == ["", "x=y", ""]
    assert {"field": "withdrawn.reason", "value": "poor"} in parsed(command("show", "c").stdout)
    assert len(json.loads(command("show", "b", "--format", "json").stdout)["history"]) == 2


@pytest.mark.long
def test_more_samples_than_one_batch(tmp_path):
    columns = ["seqName", "alignmentStart", "alignmentEnd", "substitutions", "deletions", "insertions", "missing"]
    names = [f"s{number}" for number in range(2200)]
    table = write_sheet(tmp_path / "many.tsv", [(n, 1, 2900, substitution(100), "", "", "") for n in names], columns)
    with new_store(tmp_path / "a.db", tmp_path) as store:
        store.load(table, date="2021", workers=1)
        store.revise(metadata=write_sheet(tmp_path / "dates.tsv", [(name, "2022") for name in names[1:]]), workers=2)
        store.withdraw(names[1000:2100], reason="poor")
        store.purge(names[500:1600])
        assert [row["samples"] for row in store.versions()] == [1100, 1100, 600, 600]
        for index in (False, True):
            assert counts(store, substitution(100), by="year", index=index) == {
                "2021": (1, 1, 1, 0),
                "2022": (599, 599, 599, 0),
            }
