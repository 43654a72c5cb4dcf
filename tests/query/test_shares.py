"""`shares`, and the denominator of a metadata term, against counts by hand and a published study."""

import csv
import math
import random
import re
from collections import Counter
from datetime import date, timedelta

import pytest

from mutstore.errors import UsageError
from mutstore.query.field_types import FieldValues
from tests.builders import mutated, new_store, parsed, run, substitution, write_fasta, write_sheet
from tests.needs import real_data

MONDAY = date(2021, 3, 1)
GROWTH = {"B.1": 0, "B.1.1.7": 0.4, "P.1": 0.15}
NO_VALUE = ("", "Unassigned", "NA", "None")


def load(folder, samples):
    """Each sample is a dict of its metadata. All carry the substitution at 100."""
    store, sequence = new_store(folder / "shares.db", folder), mutated(100)
    rows = [[f"s{number}", *sample.values()] for number, sample in enumerate(samples)]
    sheet = write_sheet(folder / "sheet.tsv", rows, ("sample", *samples[0]))
    fasta = write_fasta(folder / "rows.fasta", {row[0]: sequence for row in rows})
    store.load(fasta, metadata=sheet, aligned=True, workers=1)
    return store


def of_lineages(folder, counts):
    return load(folder, [{"date": MONDAY, "lineage": name} for name, count in counts.items() for _ in range(count)])


def counts_in(table):
    return {row["value"]: row["count"] for row in table}


@pytest.fixture(scope="module")
def samples():
    chance, samples = random.Random(1), []
    for number in range(2000):
        day = chance.randrange(140)
        (lineage,) = chance.choices(list(GROWTH), [math.exp(rate * (day / 7 - 14)) for rate in GROWTH.values()])
        if day > 132 and chance.random() < 0.1:
            lineage = "young.1"
        elif chance.random() < 0.1:
            lineage = chance.choice([*NO_VALUE, f"rare.{number}"])
        when = str(MONDAY + timedelta(day))[: {0: 0, 1: 7}.get(number % 50, 10)]
        samples.append({"date": when, "lineage": lineage, "lab": chance.choice(["P", "Q", ""])})
    return samples


@pytest.fixture(scope="module")
def store(samples, tmp_path_factory):
    with load(tmp_path_factory.mktemp("shares"), samples) as store:
        yield store


def test_counts_are_those_of_the_sheet_and_of_frequency(store, samples):
    table = store.shares("lineage", by="month", group_by="lab")
    cells = Counter((s["date"][:7], s["lab"] or None, s["lineage"]) for s in samples if s["date"])
    for row in table:
        here = Counter({name: n for (*cell, name), n in cells.items() if cell == [row["period"], row["lab"]]})
        pool = sum(n for name, n in here.items() if name.startswith("rare"))
        assert row["count"] == (pool if row["pooled"] else here[row["value"]])
        assert (row["covered"], row["total"]) == (here.total() - sum(map(here.__getitem__, NO_VALUE)), here.total())
    shared = ["period", "lab", "count", "covered", "total", "frequency", "ci_low", "ci_high"]
    frequencies = store.frequency("lineage=P.1", by="month", group_by="lab")
    assert [[r[c] for c in shared] for r in table if r["value"] == "P.1"] == [
        [r[c] for c in shared] for r in frequencies
    ]


def test_rare_values_fold_but_a_young_one_stays(store):
    counts = counts_in(store.shares("lineage"))
    assert set(counts) == {*GROWTH, "young.1", "other"}
    assert counts["young.1"] < 0.01 * sum(counts.values())
    assert "other" not in counts_in(store.shares("lineage", min_frequency=0, top=1000))
    few = counts_in(store.shares("lineage", top=1, relative_to="young.1"))
    assert len(few) == 3 and "young.1" in few and sum(few.values()) == sum(counts.values())


def test_growth_is_the_planted_one_whatever_the_periods(store):
    by_period = [
        {row["value"]: row for row in store.shares("lineage", by=by, relative_to="B.1", generation_time=3.5).growth}
        for by in (None, "day", "year")
    ]
    for name in ("B.1.1.7", "P.1"):
        row = by_period[0][name]
        assert row["growth_low"] < GROWTH[name] < row["growth_high"] < row["growth_low"] + 0.15
        assert row["advantage"] == pytest.approx(math.exp(row["growth"] / 2) - 1)
        assert [rows[name]["growth"] for rows in by_period] == pytest.approx([row["growth"]] * 3)
    assert (by_period[0]["B.1"]["growth"], by_period[0]["B.1"]["growth_note"]) == (None, "reference")
    assert by_period[0]["young.1"]["growth"] is None


def test_each_group_has_its_own_fit(store):
    grouped = store.shares("lineage", by="week", group_by="lab", relative_to="B.1")
    for lab, where in [("Q", "lab=Q"), (None, "IsNull(lab)")]:
        (alone,) = (r["growth"] for r in store.shares("lineage", where=where, relative_to="B.1") if r["value"] == "P.1")
        (growth,) = {r["growth"] for r in grouped if (r["value"], r["lab"]) == ("P.1", lab)}
        assert growth == pytest.approx(alone, abs=0.01)


def test_a_lone_lineage_is_measured_against_the_rest(store):
    table = store.shares("lineage", lineages="B.1.1.7")
    assert table.reference == "other" and next(iter(table))["growth"] > 0.2


def test_weeks_and_no_samples(store, tmp_path):
    assert len({row["period"] for row in store.shares("lineage", by="week", weeks=4)}) == 4
    for nobody in ({"date_from": "2030", "where": "lab=R"}, {"where": "IsNull(lineage)"}):
        for how in ({}, {"by": "week", "group_by": "lab", "level": 2}):
            assert not store.shares("lineage", **nobody, **how, plot=tmp_path / "blank.svg")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 0}, "1 or more"),
        ({"top": 0}, "1 or more"),
        ({"weeks": 0}, "1 or more"),
        ({"level": 2, "lineages": "B"}, "not both"),
        ({"lineages": "*"}, "empty name"),
        ({"min_frequency": 5}, "between 0 and 1"),
        ({"generation_time": math.nan}, "in days"),
        ({"relative_to": "Unassigned"}, "none of these samples counts under that. There are B.1"),
    ],
)
def test_mistakes(store, options, message):
    with pytest.raises(UsageError, match=message):
        store.shares("lineage", **options)


def test_rolling_up_follows_aliases_and_stops_at_recombinants(tmp_path):
    counts = {"B.1": 1, "BA.1.1": 2, "BA.2": 4, "JN.1": 8, "B.1.1.529.2.86.1.1.4": 16, "XBB.1.5": 32, "Unassigned": 3}
    (tmp_path / "key.json").write_text(
        '{"B": "", "BA": "B.1.1.529", "JN": "B.1.1.529.2.86.1", "XBB": ["BA.2.10", "BA.2.75"]}'
    )
    with of_lineages(tmp_path, counts) as store:
        store.add_lineages(tmp_path / "key.json")
        assert counts_in(store.shares("lineage", level=1)) == {"XBB": 32, "B": 31}
        at_five = counts_in(store.shares("lineage", level=5, min_frequency=0))
        assert at_five == {"XBB.1.5": 32, "BA.2": 28, "BA.1": 2, "B.1": 1}
        listed = store.shares("lineage", lineages=["BA.2", "JN.1*", "BA.5"], relative_to="B.1.1.529.2")
        assert counts_in(listed) == {"JN.1": 24, "BA.2": 4, "BA.5": 0, "other": 35}
        assert listed.reference == "BA.2" and "No sample counts under BA.5." in listed.notes
        assert counts_in(store.shares("lineage", level=1, as_of=1)) == {"XBB": 32, "B": 17, "JN": 8, "BA": 6}


def test_a_real_other_is_not_the_pool(tmp_path):
    with of_lineages(tmp_path, {"other": 30, "A": 20, "B": 1, "C": 1}):
        rows = parsed(run("--store", str(tmp_path / "shares.db"), "shares", "lineage", cwd=tmp_path).stdout)
    assert [(row["value"], row["count"], row["pooled"], row["growth"]) for row in rows] == [
        ("other", "30", "false", ""),
        ("A", "20", "false", ""),
        ("other (pooled)", "2", "true", ""),
    ]


@pytest.mark.parametrize(
    ("name", "real", "unknown"),
    [
        ("country", ["KE", "ZA", "NA"], ["N/A", "unknown"]),
        ("country", ["Kenya", "Peru"], ["NA", "?", "not provided"]),
        ("segment", ["HA", "PB2", "NA"], []),
        ("treatment", ["none", "AZT"], ["-"]),
        ("serogroup", ["B", "W", "X"], ["unclassified"]),
        ("Nextclade_pango", ["XA", "XB"], ["None", "NA", "Unassigned"]),
        ("type", ["B.1", "P.1"], ["None"]),
        ("age", ["0", "7"], ["NA", "none"]),
    ],
)
def test_which_words_are_no_value(name, real, unknown):
    field = FieldValues(name, ["", *real, *unknown])
    assert field.unknowns.tolist() == [True, *[False] * len(real), *[True] * len(unknown)]


def test_a_frequency_does_not_cover_a_sample_with_no_value(tmp_path):
    lineages = ["P.1", "P.1", "P.1.2", "P.1.2", "B.1", "B.1", "", "Unassigned"]
    ages, dates = ["5", "20", "30", "40", "90+", "", "50", "NA"], ["2021", *["2021-05-01"] * 6, ""]
    samples = [
        dict(zip(("date", "lineage", "age"), row, strict=True)) for row in zip(dates, lineages, ages, strict=True)
    ]
    expected = {
        "lineage=P.1*": (4, 6),
        "!lineage=P.1*": (2, 6),
        "lineage!=P.1*": (2, 6),
        "lineage.regex='^P'": (4, 6),
        f"lineage=P.1* | {substitution(100)}": (6, 6),
        "lineage=P.1* | IsNull(lineage)": (5, 8),
        "lineage=P.1* | IsNull(age)": (5, 6),
        "IsNull(lineage)": (1, 8),
        "lineage=Unassigned | lineage=B.1": (3, 7),
        "lineage!=Unassigned": (6, 7),
        "age>=18": (4, 5),
        "age>=18 & lineage=P.1*": (3, 4),
        "date>=2021-03": (6, 6),
    }
    with load(tmp_path, samples) as store:
        table = store.frequency(list(expected))
        assert {row["mutation"]: (row["count"], row["covered"]) for row in table} == expected
        assert {row["total"] for row in table} == {8}
        assert "A query on lineage does not cover the 2 samples with no value there." in table.notes
        assert len(store.samples(where="!lineage=P.1*")) == 4


@pytest.mark.long
@pytest.mark.parametrize(
    ("file", "whole"),
    [("viollier", "Switzerland (Viollier)"), ("risch", "Switzerland (Risch)"), ("geneva", "Geneva (HUG)")],
)
def test_alpha_in_switzerland_grows_as_published(file, whole, tmp_path):
    """Chen et al. 2021. Their a is the growth a day, and f_d the advantage in a generation of 4.8 days."""
    folder = real_data("growth-swiss-alpha")
    published = {row["Region"]: row for row in csv.DictReader((folder / "expected/growth-rates.g4.8.csv").open())}
    samples = [
        {"date": row["date"], "region": row["region"], "lineage": "B.1.1.7" if number < int(row["b117"]) else "wild"}
        for row in csv.DictReader((folder / f"{file}.csv").open())
        for number in range(int(row["sequenced"]))
    ]
    with load(tmp_path, samples) as store:
        asked = {"relative_to": "wild", "generation_time": 4.8, "by": "week"}
        fits = {whole: next(row for row in store.shares("lineage", **asked) if row["value"] == "B.1.1.7")}
        if file == "viollier":
            regions = store.shares("lineage", group_by="region", **asked)
            fits |= {row["region"]: row for row in regions if row["value"] == "B.1.1.7"}
            assert len(fits) == 8
    for region, row in fits.items():
        for column, ours in [("$a$", row["growth"] / 7), ("$f_d$", row["advantage"])]:
            _, low, high = map(float, re.findall(r"[\d.]+", published[region][column]))
            assert low <= round(ours, 2) <= high, (region, column)


def test_a_users_own_column_points_to_the_derived_field(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path) as store:
        sheet = write_sheet(tmp_path / "a.tsv", [("a", "PASS"), ("b", "")], ("sample", "qc_status"))
        store.load(write_fasta(tmp_path / "a.fasta", dict.fromkeys("ab", mutated(100))), metadata=sheet)
        assert (
            "qc_status is your own column. The derived field is mutstore_qc_status." in store.shares("qc_status").notes
        )
        assert [(row["value"], row["count"]) for row in store.shares("mutstore_qc_status")] == [("good", 2)]
