"""`compare` and `rising` on a simulated outbreak with things planted in it."""

import math
import random
from datetime import date, timedelta

import pytest
from scipy import stats

from mutstore.errors import UsageError
from tests.builders import mutated, new_store, parsed, run, substitution, write_fasta, write_sheet

SWEEP, PASSENGER, FALLING, STEADY, DROPOUT, ONE_LAB, FADING_SITE, SUDDEN, PEAKED = range(300, 3000, 300)
MONDAY = date(2021, 3, 1)
COLUMNS = ("sample", "date", "lab", "patient")


def simulated_sample(number, chance):
    day, lab = chance.randrange(84), chance.choice("PQRS")

    def grows(rate, middle):
        return 1 / (1 + math.exp(-rate * (day / 7 - middle)))

    rates = {SWEEP: grows(0.8, 7), FALLING: grows(-0.4, 4), STEADY: 0.3, DROPOUT: 0.6, FADING_SITE: grows(0.3, 6)}
    rates |= {ONE_LAB: grows(0.6, 7) * (lab == "P"), SUDDEN: 0.1 * (day >= 77), PEAKED: grows(1, 5) / (1 + (day > 62))}
    sites = {site for site, rate in rates.items() if chance.random() < rate}
    unread = {site for site in (DROPOUT, FADING_SITE) if chance.random() < day / 100}
    if SWEEP in sites and chance.random() < 0.95:
        sites.add(PASSENGER)
    when = str(MONDAY + timedelta(day))[: {0: 0, 1: 4, 2: 7}.get(number % 100, 10)]
    return {"sample": f"s{number}", "date": when, "lab": lab, "patient": number // 2, "sites": sites, "unread": unread}


def load(store, folder, samples):
    rows = {s["sample"]: mutated(*s["sites"], letters=dict.fromkeys(s["unread"], "N")) for s in samples}
    sheet = write_sheet(folder / "sheet.tsv", [[s[column] for column in COLUMNS] for s in samples], COLUMNS)
    store.load(write_fasta(folder / "rows.fasta", rows), metadata=sheet, aligned=True, strict=True, workers=1)


@pytest.fixture(scope="module")
def samples():
    chance = random.Random(1)
    return [simulated_sample(number, chance) for number in range(1500)]


@pytest.fixture(scope="module")
def store(samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trends")
    with new_store(folder / "trends.db", folder) as store:
        load(store, folder, samples)
        yield store


def by_site(table):
    return {int(row["mutation"][1:-1]): row for row in table}


def assert_sides(table, *sides):
    rows = by_site(table)
    assert SWEEP in rows
    for site, row in rows.items():
        cells = []
        for letter, side in zip("ab", sides, strict=True):
            read = [site in sample["sites"] for sample in side if site not in sample["unread"]]
            assert (row[f"count_{letter}"], row[f"covered_{letter}"]) == (sum(read), len(read))
            cells.append([sum(read), len(read) - sum(read)])
        assert row["p_value"] == pytest.approx(stats.fisher_exact(cells).pvalue)
        assert row["difference"] == pytest.approx(row["frequency_a"] - row["frequency_b"])
    p_values = [row["p_value"] for row in table]
    assert p_values == sorted(p_values)
    assert [row["p_adjusted"] for row in table] == pytest.approx(stats.false_discovery_control(p_values))


def test_a_selection_against_another_or_the_rest(store, samples):
    p, q, rest = ([s for s in samples if s["lab"] in labs] for labs in ("P", "Q", "QRS"))
    assert_sides(store.compare("lab=P", "lab=Q"), p, q)
    assert_sides(store.compare("lab=P", index=False), p, rest)
    assert_sides(store.compare(b="lab=P"), rest, p)
    assert next(iter(store.compare("lab=P")))["mutation"] == substitution(ONE_LAB)


def test_the_rest_of_a_period_has_no_sample_that_might_lie_in_it(store, samples):
    late = [s for s in samples if s["date"] >= "2021-04-15"]
    early = [s for s in samples if "2021-03" <= s["date"] < "2021-04-15" and s["date"] != "2021-04"]
    table = store.compare(a_from="2021-04-15")
    assert_sides(table, late, early)
    assert f"for either side: {len(samples) - len(late) - len(early)} samples." in " ".join(table.notes)
    assert_sides(store.compare("date>=2021-04-15", "date<2021-04-15"), late, early)
    assert "is false for 15 samples with no value" in " ".join(store.compare("date>=2021-04-15").notes)


def test_no_sample_counts_on_both_sides(store, samples):
    p, may = ({s["sample"] for s in samples if s[f].startswith(v)} for f, v in [("lab", "P"), ("date", "2021-05")])
    table = store.compare("lab=P", b_from="2021-05", b_to="2021-05")
    assert_sides(table, *([s for s in samples if s["sample"] in side] for side in (p - may, may - p)))
    assert f"Left out of both sides, as matching both: {len(p & may)} samples." in table.notes
    nested = store.compare("lab=P", "lab=P", a_from="2021-05", a_to="2021-05")
    assert_sides(nested, *([s for s in samples if s["sample"] in side] for side in (p & may, p - may)))
    assert "All of A lies within B, so B is taken without A." in nested.notes


def test_one_per_keeps_the_earliest_on_each_side(store, samples):
    latest_first = sorted((s for s in samples if s["date"][5:]), key=lambda s: (s["date"], s["sample"]), reverse=True)
    sides = [{s["patient"]: s for s in latest_first if (s["lab"] == "P") == own}.values() for own in (True, False)]
    assert_sides(store.compare("lab=P", one_per="patient", date_from="2021-03"), *sides)


def test_a_dropout_is_no_change(store):
    row = by_site(store.compare(a_from="2021-05", b_to="2021-03"))[DROPOUT]
    assert row["count_a"] < row["count_b"] / 3
    assert (row["p_value"] > 0.05, row["warning"]) == (True, "coverage differs")
    assert DROPOUT not in by_site(store.rising(falling=True))


def test_a_sweep_comes_first_with_its_passenger(store):
    rows = by_site(store.rising())
    assert set(list(rows)[:2]) == {SWEEP, PASSENGER}
    assert {site for site, row in rows.items() if row["group"] == 1} == {SWEEP, PASSENGER}
    assert rows[SWEEP]["ci_low"] < 0.8 < rows[SWEEP]["ci_high"]
    assert set(rows) == {SWEEP, PASSENGER, ONE_LAB, FADING_SITE, SUDDEN, PEAKED}
    falling = by_site(store.rising(falling=True))
    assert set(falling) == {*rows, FALLING}
    assert falling[FALLING]["ci_low"] < -0.4 < falling[FALLING]["ci_high"]


def test_warnings_name_what_was_planted(store):
    warnings = {site: row["warning"] for site, row in by_site(store.rising(check_field="LAB")).items()}
    assert warnings[SWEEP] is warnings[PASSENGER] is None
    assert warnings[ONE_LAB].startswith("lab=P has 100% of carriers but 2")
    assert warnings[FADING_SITE].startswith("coverage is changing")
    assert warnings[SUDDEN] == "seen only in 2021-W20"
    assert warnings[PEAKED].startswith("past its peak")
    assert by_site(store.rising(check_field="lab", where="lab=P"))[ONE_LAB]["warning"] is None


def test_weeks_count_back_from_the_data_and_vague_dates_are_told(store):
    table = store.rising(weeks=8)
    assert list(table) == list(store.rising(date_from="2021-03-29"))
    assert "From 2021-03-29 to 2021-05-23, by week." in table.notes
    assert "From 2021-04-26 to 2021-05-09, by day." in store.rising(weeks=2, date_to="2021-05-09").notes
    for first, start in (("2021", "2021-04-26"), ("2021-04-29", "2021-04-29")):
        notes = store.rising(weeks=2, date_from=first, date_to="2021-05-09").notes
        assert f"From {start} to 2021-05-09, by day." in notes
    notes = store.rising().notes
    assert "45 left out for their dates (15 undated, 30 not dated precisely enough)" in notes[0]
    assert '`by="month"` would keep 15 samples more.' in notes


def test_dates_by_month_on_either_store(new_address, samples, tmp_path):
    with new_store(new_address(), tmp_path) as store:
        assert list(store.rising(weeks=4)) == []
        load(store, tmp_path, [sample | {"date": sample["date"][:7]} for sample in samples[:300]])
        table = store.rising()
        assert "From 2021-03-01 to 2021-05-31, by month." in table.notes
        assert by_site(table)[SWEEP]["ci_low"] > 0.2
        assert "Nothing was tested" in store.rising(by="week").notes[-1]
        assert by_site(store.compare(a_from="2021-05"))[SWEEP]["p_adjusted"] < 1e-9


@pytest.mark.parametrize(("every", "is_told"), [(8, True), (40, False)])
def test_dates_padded_to_a_first_day_are_told(samples, tmp_path, every, is_told):
    days = [f"2021-{3 + n % 3:02}-{15 if n % every else 1:02}" for n in range(120)]
    with new_store(tmp_path / "padded.db", tmp_path) as store:
        load(store, tmp_path, [sample | {"date": day} for sample, day in zip(samples, days, strict=False)])
        told = '12% of samples are dated to a month\'s first day. If that stands for unknown, use `by="month"`.'
        assert (told in store.rising(by="week").notes) == is_told


def test_a_list_of_mutations_tells_its_threshold(store):
    assert store.mutations().notes[-1] == "Listed: mutations at 5% or more. See `min_frequency=`."
    assert "at 0.1% or more in some group" in store.mutations(min_frequency=0.001, group_by="lab").notes[-1]
    assert not any("Listed" in note for note in store.mutations(min_frequency=0).notes)


def test_shuffled_dates_show_nothing(samples, tmp_path):
    dates = random.Random(2).sample([sample["date"] for sample in samples], 600)
    with new_store(tmp_path / "shuffled.db", tmp_path) as store:
        load(store, tmp_path, [sample | {"date": day} for sample, day in zip(samples, dates, strict=False)])
        assert list(store.rising(falling=True)) == []
        assert len(list(store.rising(falling=True, fdr=1))) >= 8


def test_a_site_unread_on_one_side_is_listed_untested(tmp_path):
    shared = {"date": "2021", "patient": 1, "sites": {SWEEP, STEADY}}
    own = [{"sample": f"s{n}", "lab": "PQ"[n % 2], "unread": {SWEEP} if n % 2 else set()} for n in range(8)]
    with new_store(tmp_path / "unread.db", tmp_path) as store:
        load(store, tmp_path, [shared | sample for sample in own])
        fixed, unread = store.compare("lab=P")
    assert (fixed["p_adjusted"], fixed["odds_ratio"]) == (1, None)
    assert (unread["frequency_b"], unread["p_adjusted"], unread["warning"]) == (None, None, "unread on one side")


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        ("compare", {}, "say what to compare"),
        ("compare", {"a": " "}, "`a=` is empty"),
        ("compare", {"a": "lab=P", "b": "lab=P"}, "the same samples"),
        ("compare", {"a": "lab=P", "where": "lab=P"}, r"side B \(the rest\) has no samples"),
        ("compare", {"b_from": "2022", "b_to": "2021"}, '`b_from="2022-01-01"` is after `b_to='),
        ("compare", {"a": "lab=p"}, "has no samples. No sample has lab=p"),
        ("compare", {"a_to": "soon"}, "`a_to='soon'`"),
        ("rising", {"weeks": 0}, "`weeks=` must"),
        ("rising", {"fdr": 5}, "`fdr=` must"),
        ("rising", {"min_count": 0}, "`min_count=` must"),
        ("rising", {"check_field": "labs"}, "Did you mean lab"),
        ("rising", {"amino_acids": True}, "no annotation"),
    ],
)
def test_bad_usage_names_its_cause(store, question, options, message):
    with pytest.raises(UsageError, match=message):
        getattr(store, question)(**options)


@pytest.mark.parametrize("words", [["rising", "--check-field", "lab"], ["compare", "--a", "lab=P"]])
@pytest.mark.long_after(1)
def test_the_commands_print_and_draw(store, words, tmp_path):
    done = run("--store", store._store.address, *words, "--region", "1700-1900", "--plot", tmp_path / "chart.svg")
    assert done.stdout.startswith("mutation\t")
    assert [row["mutation"] for row in parsed(done.stdout)] == [substitution(ONE_LAB)]
    assert f">{substitution(ONE_LAB)}<" in (tmp_path / "chart.svg").read_text()


def test_an_empty_answer_is_drawn_as_such(store, tmp_path):
    store.rising(region="1-9", plot=tmp_path / "rising.svg")
    store.compare("lab=P", region="1-9", plot=tmp_path / "compare.svg")
    assert "No mutation is clearly rising." in (tmp_path / "rising.svg").read_text()
    assert "No mutation could be tested." in (tmp_path / "compare.svg").read_text()


def test_amino_acids_have_the_numbers_of_their_base_change(samples, tmp_path):
    codons = (SWEEP - 3, "ATG"), (SWEEP, "AAT"), (SWEEP + 3, "TAA")
    letters = {start + at: base for start, codon in codons for at, base in enumerate(codon)}
    genome, genes = mutated(letters=letters), tmp_path / "genes.gff3"
    genes.write_text(f"##gff-version 3\nvirus\t.\tCDS\t{SWEEP - 3}\t{SWEEP + 5}\t.\t+\t0\tID=F;Name=F\n")
    rows = {s["sample"]: mutated(*s["sites"] & {SWEEP}, genome=genome) for s in samples[:200]}
    sheet = write_sheet(tmp_path / "sheet.tsv", [(s["sample"], s["date"]) for s in samples[:200]])
    with new_store(tmp_path / "genes.db", tmp_path, {"virus": genome}, annotation=genes) as store:
        store.load(write_fasta(tmp_path / "rows.fasta", rows), metadata=sheet, aligned=True, workers=1)
        for ask, options in [(store.rising, {}), (store.compare, {"a_from": "2021-05"})]:
            (base,) = ask(**options)
            assert list(ask(amino_acids=True, gene="F", **options)) == [base | {"mutation": "F:N2D"}]
