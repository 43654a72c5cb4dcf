"""Frequencies from range slices and from the index, against brute force on a simulated cohort."""

import random
import re
from datetime import date

import pytest

from mutstore.query.analyses.statistics import proportion
from tests.builders import GENOME, new_store, write_fasta, write_sheet
from tests.query import brute_force
from tests.query.paths import by_both, counts_by_both
from tests.query.simulated import simulated_date

# Around the edge of a bin (1024), with a repeat for deletions to slide in.
REFERENCE = GENOME[:1009] + "GCATATATATATCG" + GENOME[1023:]
SITES = [1, 2, 1009, 1012, 1015, 1024, 1025, 1030, 2999, 3000]
GAPS = [(1012, 1013), (1014, 1015), (1018, 1019), (1022, 1027), (900, 1100), (2040, 2050)]


def simulated_row(chance):
    row = list(REFERENCE)
    for position in chance.sample(SITES, 3):
        row[position - 1] = chance.choice("ACGTACGTNRYKB")
    if chance.random() < 0.5:
        start, stop = chance.choice(GAPS)
        row[start - 2 : stop + 1] = REFERENCE[start - 2] + "-" * (stop - start + 1) + REFERENCE[stop]
    elif chance.random() < 0.5:
        start = chance.randrange(850, 1100)
        stop = start + chance.choice([0, 5, 100, 1200])
        row[start : stop + 1] = "N" * (stop - start + 1)
    head, tail = chance.choice([0, 0, 1, 40]), chance.choice([0, 0, 1, 40])
    return "-" * head + "".join(row[head : len(row) - tail]) + "N" * tail


@pytest.fixture(scope="module")
def cohort(new_address, tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("cohort"), random.Random(5)
    rows = {f"s{number}": simulated_row(chance) for number in range(300)}
    dates = {name: simulated_date(chance) for name in rows}
    with new_store(new_address(), folder, {"virus": REFERENCE}) as store:
        for names in (list(rows)[:100], list(rows)[100:]):
            fasta = write_fasta(folder / "rows.fasta", {name: rows[name] for name in names})
            store.load(fasta, metadata=write_sheet(folder / "dates.tsv", dates.items()), aligned=True, strict=True)
        yield store, {name: brute_force.cleaned(row) for name, row in rows.items()}, dates


def simulated_window(chance):
    days = [None, None, date(1970, 1, 1), date(2020, 12, 31), date(2021, 1, 1), date(2021, 2, 28), date(2021, 3, 2)]
    first, last = chance.choices(days, k=2)
    return (last, first) if first and last and first > last else (first, last)


def test_any_question_equals_brute_force(cohort):
    store, rows, dates = cohort
    chance = random.Random(6)
    for _ in range(150):
        position, (start, stop) = chance.choice(SITES), chance.choice(GAPS[:1] + GAPS[3:])
        own = REFERENCE[position - 1]
        base = chance.choice("ACGT".replace(own, ""))
        text, judge = chance.choice(
            [
                (f"{own}{position}{base}", brute_force.has_letter(position, base)),
                (f"{position}-MUT-{base}", brute_force.has_letter(position, base)),
                ("1025-", brute_force.has_letter(1025, "-")),
                ("1025", brute_force.has_letter(1025, "ACGT-".replace(REFERENCE[1024], ""))),
                ("1030.", brute_force.has_letter(1030, REFERENCE[1029])),
                (f"del_{start}-{stop}", brute_force.has_deletion(REFERENCE, *leftmost(start, stop))),
            ]
        )
        by, (first, last) = chance.choice([None, "day", "week", "month", "year"]), simulated_window(chance)
        mixed = chance.random() < 0.3
        found = counts_by_both(store, text, by=by, date_from=first, date_to=last, include_mixed=mixed)
        assert found == brute_force.tally(rows, dates, judge, by, first, last, mixed), (text, by, first, last, mixed)


def leftmost(start, stop):
    while REFERENCE[start - 2] == REFERENCE[stop - 1]:
        start, stop = start - 1, stop - 1
    return start, stop


@pytest.mark.parametrize("include_mixed", [False, True])
@pytest.mark.parametrize("window", [{}, {"date_from": "2021", "date_to": "2021-02"}])
def test_the_list_of_mutations_agrees_with_each_ones_frequency(cohort, include_mixed, window):
    store = cohort[0]
    listed = list(store.mutations(min_frequency=0, include_mixed=include_mixed, **window))
    asked = by_both(store, [row["key"] for row in listed], include_mixed=include_mixed, **window)
    columns = ["mutation", "count", "covered", "frequency"]
    assert [[row[c] for c in columns] for row in listed] == [[row[c] for c in columns] for row in asked]
    assert len(listed) > 25
    common = store.mutations(region="1026-1030", min_frequency=0.03, include_mixed=include_mixed, **window)
    spans = {row["mutation"]: [int(n) for n in re.findall(r"\d+", row["mutation"])] for row in listed}
    inside = [row for row in listed if spans[row["mutation"]][0] <= 1030 and spans[row["mutation"]][-1] >= 1026]
    assert list(common) == [row for row in inside if row["frequency"] >= 0.03] != []


def test_every_placement_of_a_deletion_gives_one_answer(cohort):
    answers = [list(by_both(cohort[0], f"del_{start}-{stop}")) for start, stop in GAPS[:3]]
    assert answers[0] == answers[1] == answers[2]
    assert answers[0][0]["mutation"] == "del_1012-1013"


def test_answers_say_who_was_left_out_for_their_dates(cohort):
    store, _, dates = cohort
    undated = list(dates.values()).count("")
    vague = sum(text in ("2021", "2021-02") for text in dates.values())
    inside = sum("2021-02-25" <= text <= "2021-02-28" and len(text) == 10 for text in dates.values())
    window = {"date_from": "2021-02-25", "date_to": "2021-02"}
    note = (
        f"Version 2: {inside} samples; {undated + vague} left out for their dates "
        f"({undated} undated, {vague} not dated precisely enough)."
    )
    for table in (
        by_both(store, "5", **window),
        store.mutations(**window),
        store.samples(**window),
        store.export(**window),
    ):
        assert table.notes[0] == note


def test_nobody_covered_is_no_data(cohort):
    (row,) = by_both(cohort[0], "5", date_from="1990", date_to="1990")
    assert (row["total"], row["frequency"], row["ci_low"], row["ci_high"]) == (0, None, None, None)


@pytest.mark.parametrize(
    ("count", "covered", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (15, 148, 0.0624, 0.1605), (0, 20, 0, 0.1611), (1, 29, 0.0061, 0.1718)],
)
def test_wilson_intervals_equal_newcombes_worked_examples(count, covered, low, high):
    assert proportion(count, covered) == pytest.approx((count / covered, low, high), abs=5e-5)
