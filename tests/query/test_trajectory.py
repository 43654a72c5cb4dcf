"""Trajectories of simulated samples: cells against `frequency`, depths against the reads, order, limits and chart."""

import random
from collections import Counter

import pytest

import mutstore
from mutstore.charts import trajectory as trajectory_chart
from mutstore.query.analyses import trajectory
from mutstore.query.ordering import value_ranks
from tests.builders import mutated, new_store, other_base, parsed, run, substitution, write_fasta, write_sheet
from tests.loaders.vcf_builder import write_vcf
from tests.query.test_proteins import GENES, GENOME, write_gff
from tests.reads.building import read_of, write_sam

pytestmark = pytest.mark.long_on_cassandra

SITES = [*range(334, 346), *range(1500, 1506)]


def annotated_store(address, folder):
    return new_store(address, folder, {"virus": GENOME}, annotation=write_gff(folder / "genes.gff3", GENES))


def reads(start, stop, count, **options):
    return [read_of(GENOME, start, f"{stop - start + 1}M", contig="virus", **options)] * count


@pytest.fixture(scope="module")
def mixed_kinds(new_address, tmp_path_factory):
    """Consensus genomes, reads and a VCF, each on a day of its own."""
    folder, chance, address = tmp_path_factory.mktemp("trajectory"), random.Random(2), new_address()
    letters = [{p: chance.choice("ACGTACGTNRY-") for p in chance.sample(SITES, 3)} for _ in range(24)]
    letters += [dict.fromkeys(range(337, 340), "-"), dict.fromkeys(range(338, 344), "-"), dict.fromkeys(SITES, "N")]
    genomes = {f"g{number}": mutated(genome=GENOME, letters=own) for number, own in enumerate(letters)}
    changed = {338: other_base(338, GENOME)}
    inserting = [read_of(GENOME, 300, "43M3I58M", inserted="CCC", contig="virus")] * 5
    piles = {
        "minor": reads(300, 400, 30) + reads(300, 400, 10, changes=changed),
        "plain": reads(300, 400, 12) + reads(300, 337, 7) + inserting,
        "thin": reads(300, 400, 4, changes=changed),
    }
    files = [write_sam(folder / f"{name}.sam", {"virus": len(GENOME)}, own) for name, own in piles.items()]
    third = next(base for base in "ACGT" if base not in (GENOME[337], changed[338]))
    files.append(write_vcf(folder / "called.vcf", [f"virus 338 {GENOME[337]} {third} PASS AF=0.6;DP=15"], ()))
    days = {name: f"2021-03-{day:02d}" for day, name in enumerate([*piles, "called", *genomes], 1)}
    with annotated_store(address, folder) as store:
        sheet = write_sheet(folder / "days.tsv", days.items())
        store.load(write_fasta(folder / "genomes.fasta", genomes), metadata=sheet, aligned=True, workers=1)
        store.load(files, metadata=sheet, workers=1, assume_covered=True)
        yield store, address


@pytest.mark.parametrize("min_depth", [None, 20])
def test_cells_add_up_to_frequencies(mixed_kinds, min_depth):
    store, _ = mixed_kinds
    states = ["338", "338.", "338-", "1502.", "pol:103", "pol:103.", "RT:3", "env:220."]
    rows = list(store.trajectory(states, min_depth=min_depth))
    for amino_acids in (False, True):
        found = list(store.trajectory(amino_acids=amino_acids, include_mixed=True, min_depth=min_depth))
        listed = store.mutations(amino_acids=amino_acids, min_frequency=0, include_mixed=True, min_depth=min_depth)
        assert list(dict.fromkeys(row["mutation"] for row in found)) == [row["mutation"] for row in listed]
        rows += found
    cells = {(row["mutation"], row["date"]): row for row in rows}
    assert len(Counter(row["status"] for row in rows)) == 4
    for row in store.frequency({name for name, _ in cells}, by="day", min_depth=min_depth):
        cell = cells[row["mutation"], row["period"]]
        carries = (cell["fraction"] or 0) >= 0.5
        mixed = cell["status"] in ("present", "ambiguous") and not carries
        assert (carries, cell["fraction"] is not None, mixed) == (row["count"], row["covered"], row["mixed"]), cell


def test_explain_counts_the_codons_of_reads(mixed_kinds):
    (codon,) = mixed_kinds[0].explain("RT:3", date_to="2021-03-03", min_fraction=0.2, min_depth=10)["codons"]
    assert codon["samples"] == {"read": 2, "ambiguous": 0, "unread": 1}
    assert [(seen["nucleotides"], seen["count"]) for seen in codon["seen"]] == [
        ([], 2),
        ([substitution(338, GENOME)], 1),
    ]


def measured(table):
    return {row["sample"]: (row["fraction"], row["depth"], row["status"]) for row in table}


def test_absent_and_unread_have_the_stored_depth(mixed_kinds):
    store, _ = mixed_kinds
    assert measured(store.trajectory(substitution(338, GENOME), date_to="2021-03-04")) == {
        "minor": (0.25, 40, "present"),
        "plain": (0, 17, "absent"),
        "thin": (None, 4, "unread"),
        "called": (0, 15, "absent"),
    }
    # Codon 103 is 337-339, and the depth falls from 24 to 17 inside it.
    names = ["pol:102-", "pol:103-", "RT:3-", "del_336-338", "env:7-"]
    assert [row["depth"] for row in store.trajectory(names, samples="plain")] == [24, 17, 17, 17, 0]
    assert measured(store.trajectory("del_700-702", samples=["g0", "called"])) == dict.fromkeys(
        ["called", "g0"], (0, None, "absent")
    )


def test_a_gene_a_region_and_a_fraction_narrow_the_mutations(mixed_kinds):
    store, _ = mixed_kinds
    for asked in [{"gene": "RT"}, {"gene": "env"}, {"region": "338-340"}, {"min_fraction": 0.3}]:
        for amino_acids in (False, True):
            as_stored = {} if "min_fraction" in asked else {"min_fraction": 0.03, "min_depth": 10}
            listed = store.mutations(**as_stored, **asked, amino_acids=amino_acids, min_frequency=0)
            found = store.trajectory(**asked, amino_acids=amino_acids)
            assert found.mutations == [row["mutation"] for row in listed] != []
    assert "No mutation occurs" in store.trajectory(region="1-20").notes[-1]
    assert list(store.trajectory("338", date_from="2022", order_by="day")) == []


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["-3", "0", "2", "10.5", "1e2"], "numbers"),
        (["(7)", "\N{MINUS SIGN}2", "\N{FULLWIDTH DIGIT ONE}", "3"], "numbers"),
        (["0,25", "0,5", "2", "10"], "numbers"),
        (["9", "1,200.5", "10,000"], "numbers"),
        (["28/01/2021", "03/02/2021", "01/03/2021"], "dates"),
        (["30 Dec 2020", "2021-01-02", "1 Feb 2021"], "dates"),
        (["Day -7", "day 0", "Day 2", "day 2.5", "day 10"], "text"),
        (["P1-2", "P1-10", "P2-1"], "text"),
    ],
)
def test_values_sort_by_what_they_mean(values, kind):
    assert value_ranks("field", [*reversed(values), "NA", None]) == ({v: n for n, v in enumerate(values)}, kind)


@pytest.mark.parametrize("values", [["2", "1,500"], ["01/02/2021", "02/01/2021"]])
def test_values_with_two_orders_are_refused(values):
    with pytest.raises(mutstore.UsageError, match="two orders"):
        value_ranks("field", values)


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("visits")
    rows = [("v10", "", "2", "a"), ("v2", "", "10", "b"), ("v3", "2021", "", "c"), ("v4", "2020-05-01", "2.0", "d")]
    genomes = {"v10": mutated(338, genome=GENOME), "v2": mutated(700, genome=GENOME, letters={338: "N"})}
    genomes |= {"v3": mutated(700, genome=GENOME, letters={338: "RY"[GENOME[337] in "CT"]}), "v4": GENOME}
    with annotated_store(folder / "store.db", folder) as store:
        sheet = write_sheet(folder / "visits.tsv", rows, ("sample", "date", "Week No", "depth"))
        store.load(write_fasta(folder / "genomes.fasta", genomes), metadata=sheet, aligned=True, workers=1)
        yield store, folder


def test_order_of_samples(visits):
    store, _ = visits
    by_date, by_week = store.trajectory("338"), store.trajectory("338", order_by="week_no")
    assert [row["sample"] for row in by_date] == ["v4", "v3", "v2", "v10"]
    assert "having no date: 2 samples" in by_date.notes[-1]
    assert [(row["sample"], row["Week No"]) for row in by_week] == [
        ("v4", "2.0"),
        ("v10", "2"),
        ("v2", "10"),
        ("v3", None),
    ]
    assert "having no Week No: 1 sample" in by_week.notes[-1]
    assert [row["metadata_depth"] for row in store.trajectory("338", order_by="depth")] == list("abcd")


@pytest.mark.parametrize(
    ("mutations", "asked", "message"),
    [
        ((), {"order_by": "weak"}, "They have Week No, date"),
        ((), {"samples": "v11"}, "Did you mean"),
        ((), {"gene": "Rt2"}, "Did you mean RT"),
        ((), {"min_fraction": 0}, "above 0"),
        ((), {"plot": "map.gif"}, "ends in one of"),
        (("338",), {"gene": "RT"}, "only one of"),
        (("338",), {"amino_acids": True}, "mutstore explain 338"),
    ],
)
def test_refusals(visits, mutations, asked, message):
    with pytest.raises(mutstore.MutstoreError, match=message):
        visits[0].trajectory(mutations, **asked)


def test_limits_are_stated(visits, monkeypatch):
    store, folder = visits
    monkeypatch.setattr(trajectory_chart, "MOST_MUTATIONS_DRAWN", 1)
    monkeypatch.setattr(trajectory_chart, "MOST_SAMPLES_DRAWN", 3)
    table = store.trajectory("100", "700", plot=folder / "map.svg")
    assert len(list(table)) == 8
    assert "1 of 2 mutations" in table.notes[-2]
    assert "last 3 of 4 samples" in (folder / "map.svg").read_text()
    drawn = trajectory_chart.trajectory_chart(table).to_dict()["datasets"]["cells"]
    assert [(cell["mutation"], cell["fraction"]) for cell in drawn] == [("700", 1), ("700", 1), ("700", 0)]
    monkeypatch.setattr(trajectory, "MOST_ROWS", 7)
    with pytest.raises(mutstore.UsageError, match="over 7 rows"):
        store.trajectory()
    monkeypatch.setattr(trajectory, "MOST_SAMPLES", 3)
    with pytest.raises(mutstore.UsageError, match="up to 3 samples"):
        store.trajectory()


def test_the_command_tells_unread_from_zero_in_table_and_picture(visits):
    _, folder = visits
    words = ["trajectory", substitution(338, GENOME), "--plot", folder / "one.svg", "--store", folder / "store.db"]
    rows = [(row["fraction"], row["status"]) for row in parsed(run(*words).stdout)]
    assert [(text and float(text), status) for text, status in rows] == [
        (0, "absent"),
        ("", "ambiguous"),
        ("", "unread"),
        (1, "present"),
    ]
    cells = [tag for tag in (folder / "one.svg").read_text().split("<") if 'aria-roledescription="rect mark"' in tag]
    assert len({tag.partition(' fill="')[2].partition('"')[0] for tag in cells}) == len(cells) == 4
