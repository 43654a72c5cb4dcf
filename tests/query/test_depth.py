"""Stored depth against samtools, and the counts of samples read against `frequency`."""

import json
import random
from itertools import groupby
from statistics import median_low

import numpy as np
import pysam
import pytest

import mutstore
from mutstore.errors import MutstoreError, UsageError
from mutstore.genome.notation import Region
from mutstore.genome.reference import REGION_SIZE as BORDER
from mutstore.query.analyses.depth import depth_blocks
from tests.builders import GENOME, mutated, new_store, parsed, random_bases, run, write_fasta, write_sheet
from tests.needs import real_data
from tests.reads.building import read_of, write_bam

LONG = random_bases(2 * BORDER + 500)
CONTIGS = {"c": LONG, "d": GENOME}
FIRST, LAST = BORDER - 250, BORDER + 250
ACROSS = f"c:{FIRST}-{LAST}"


def samtools_depth(bam, region):
    return [int(line.split()[2]) for line in pysam.depth("-aa", "-J", "-q13", "-r", region, str(bam)).splitlines()]


def blocks_of(values, first):
    for value, run_of in groupby(enumerate(values, first), key=lambda pair: pair[1]):
        positions = [position for position, _ in run_of]
        yield positions[0], positions[-1], value


def windows_of(values, first, size):
    for _, window in groupby(enumerate(values, first), key=lambda pair: (pair[0] - 1) // size):
        positions, own = zip(*window, strict=True)
        yield positions[0], positions[-1], own


@pytest.fixture(scope="module")
def bordering(new_address, tmp_path_factory):
    """Simulated samples around the storage borders, and each one's depth across the first by samtools."""
    folder, rng, depths = tmp_path_factory.mktemp("depth"), random.Random(1), {}
    cigars = ["60M", "30M4D30M", "20M30N20M"]
    samples = {
        "a": [read_of(LONG, BORDER + rng.randint(-200, 120), rng.choice(cigars)) for _ in range(60)],
        "b,2": [read_of(LONG, BORDER - 99, "300M")] * 3 + [read_of(LONG, BORDER - 20, "10M40D10M")] * 4,
        "c": [read_of(LONG, BORDER - 49, "50M")] * 2 + [read_of(LONG, 2 * BORDER - 9, "20M")],
    }
    lengths = {name: len(bases) for name, bases in CONTIGS.items()}
    for name, reads in samples.items():
        pysam.index(str(bam := write_bam(folder / f"{name}.bam", lengths, reads)))
        depths[name] = samtools_depth(bam, ACROSS)
    with new_store(new_address(), folder, CONTIGS, min_depth=2) as store:
        store.load(folder.glob("*.bam"), raw_counts=True, workers=1)
        yield store, depths


@pytest.mark.long_on_cassandra
def test_every_type_equals_samtools_across_a_border(bordering):
    store, depths = bordering
    assert list(store.depth(ACROSS, type="bases").rows()) == [
        ("c", position, name, depth) for name in depths for position, depth in enumerate(depths[name], FIRST)
    ]
    assert list(store.depth(ACROSS, type="blocks").rows()) == [
        ("c", start, end, name, depth) for name in depths for start, end, depth in blocks_of(depths[name], FIRST)
    ]
    for window in (1, 7, 100, None):
        assert list(store.depth(ACROSS, window=window, thresholds=[7, 3]).rows()) == [
            ("c", start, end, name, np.mean(own), median_low(own), *(np.mean(np.array(own) >= d) for d in (3, 7)))
            for name in depths
            for start, end, own in windows_of(depths[name], FIRST, window or len(LONG))
        ]


def test_a_contig_without_reads_has_depth_zero(bordering):
    assert list(bordering[0].depth("d", samples="a").rows()) == [("d", 1, 3000, "a", 0, 0, 0)]


def test_blocks_that_touch_a_region_come_whole(bordering):
    store, depths = bordering
    every = [(name, "c", *block) for name in depths for block in blocks_of(depths[name], FIRST) if block[2]]
    every.append(("c", "c", 2 * BORDER - 9, 2 * BORDER + 10, 1))
    assert list(depth_blocks(store._snapshot(), ["a", "b,2", "c"]).rows()) == every
    for start, stop in [(BORDER, BORDER), (BORDER + 1, BORDER + 1), (1, BORDER - 30), (2 * BORDER + 3, 1 << 40)]:
        found = depth_blocks(store._snapshot(), ["b,2", "c"], Region("c", start, stop))
        assert list(found.rows()) == [row for row in every if row[0] != "a" and row[2] <= stop and row[3] >= start]


def test_only_the_chunks_of_the_region_are_read(bordering, monkeypatch):
    store, asked = bordering[0], []
    read_chunks = type(store._store).read_chunks
    monkeypatch.setattr(type(store._store), "read_chunks", lambda *call: asked.extend(call[1]) or read_chunks(*call))
    list(store.depth(f"c:{BORDER - 5}-{BORDER}", samples="c", type="blocks"))
    assert len(asked) == 1


def test_frequency_at_the_stores_own_threshold_reads_no_record(bordering, monkeypatch):
    store = bordering[0]
    monkeypatch.setattr(type(store._store), "read_records", None)
    assert [row["covered"] for row in store.frequency(f"c:{BORDER}.", min_depth=2)] == [3]


@pytest.mark.parametrize("min_depth", [None, 4, 7])
@pytest.mark.long_on_cassandra
def test_samples_read_across_a_border(bordering, min_depth):
    store, depths = bordering
    covered = (np.array(list(depths.values())) >= (min_depth or 2)).sum(axis=0).tolist()
    assert list(store.depth(ACROSS, by="all", type="blocks", min_depth=min_depth).rows()) == [
        ("c", start, end, "all", count, 3, count / 3) for start, end, count in blocks_of(covered, FIRST)
    ]
    table = store.frequency([f"c:{position}." for position in range(FIRST, LAST + 1, 10)], min_depth=min_depth)
    assert [row["covered"] for row in table] == covered[::10]


@pytest.mark.long_on_cassandra
def test_real_nanopore_reads_equal_samtools(new_address, tmp_path):
    folder = real_data("sars2-nanopore-amplicon")
    bam = tmp_path / "sorted.bam"
    pysam.sort("-o", str(bam), str(folder / "sars-cov-2_v5.3.2.bam"))
    pysam.index(str(bam))
    with mutstore.init(new_address(), reference=folder / "MN908947.3.fasta") as store:
        store.load(bam, raw_counts=True, workers=1)
        assert [row["depth"] for row in store.depth("MN908947.3", type="bases")] == samtools_depth(bam, "MN908947.3")


@pytest.fixture(scope="module")
def mixed_kinds(new_address, tmp_path_factory):
    """Simulated consensus samples that lose 1001-1200 in March, and one sample of reads."""
    folder, address, rng = tmp_path_factory.mktemp("kinds"), new_address(), random.Random(2)
    dates = {f"s{n}": rng.choice(["2021-01-04", "2021-02-11", "2021-03-09", "2021-03", "2021", ""]) for n in range(40)}
    genomes = {}
    for name, day in dates.items():
        letters = {rng.randint(990, 1030): rng.choice("NR-") for _ in range(4)}
        genomes[name] = mutated(letters=letters | dict.fromkeys(range(1001, 1201) if "-03" in day else (), "N"))
    bam = write_bam(folder / "p,1.bam", {"virus": 3000}, [read_of(GENOME, 1001, "10M", contig="virus")] * 12)
    sheet = write_sheet(folder / "dates.tsv", dates.items())
    with new_store(address, folder) as store:
        store.load(write_fasta(folder / "genomes.fasta", genomes), metadata=sheet, aligned=True, workers=1)
        store.load(bam, date="2021-02-01", workers=1)
        yield store, address


@pytest.mark.parametrize("by", ["all", "week", "month", "year"])
@pytest.mark.parametrize("options", [{}, {"date_from": "2021-02", "min_depth": 13}])
@pytest.mark.long_on_cassandra
def test_samples_read_equal_the_covered_of_frequency(mixed_kinds, by, options):
    store, expected = mixed_kinds[0], {}
    wanted = store.frequency([f"{at}." for at in range(995, 1021)], by=None if by == "all" else by, **options)
    for row in wanted:
        expected.setdefault((row["period"], row["total"]), []).append(row["covered"])
    table = store.depth("995-1020", by=by, **options)
    assert table.notes == wanted.notes
    assert list(table.rows()) == [
        ("virus", at, period, count, total, count / total)
        for (period, total), counts in expected.items()
        for at, count in enumerate(counts, 995)
    ]
    assert [row[1:6] for row in store.depth("995-1020", by=by, window=8, **options).rows()] == [
        (start, end, period, np.mean(own), total)
        for (period, total), counts in expected.items()
        for start, end, own in windows_of(counts, 995, 8)
    ]


@pytest.mark.long
def test_the_command_line(mixed_kinds, tmp_path):
    def depth(*words):
        return run("depth", *words, "--store", mixed_kinds[1])

    done = depth("1001-1040", "--thresholds", "10,100", "--plot", tmp_path / "depth.svg")
    assert done.stdout == "contig\tstart\tend\tsample\tmean\tmedian\tshare_10x\tshare_100x\n" + (
        "virus\t1001\t1040\tp,1\t3\t0\t0.25\t0\n"
    )
    assert "Left out 40 samples with no stored depth" in done.stderr
    assert "p,1" in (tmp_path / "depth.svg").read_text()
    done = depth("1100", "--by", "month", "--from", "2021-03", "--plot", tmp_path / "read.svg")
    assert [(row["period"], row["covered"]) for row in parsed(done.stdout)] == [("2021-03", "0")]
    assert "2021-03 (n = " in (tmp_path / "read.svg").read_text()


def test_formats(mixed_kinds, tmp_path):
    table = mixed_kinds[0].depth("1010", type="bases")
    for name in ("d.bed", "d.csv", "d.json"):
        table.write(None, tmp_path / name)
    assert (tmp_path / "d.bed").read_text() == "#chrom\tstart\tend\tsample\tdepth\nvirus\t1009\t1010\tp,1\t12\n"
    assert (tmp_path / "d.csv").read_text() == 'contig,position,sample,depth\nvirus,1010,"p,1",12\n'
    assert json.loads((tmp_path / "d.json").read_text()) == list(table)


@pytest.mark.parametrize("options", [{"date_from": "2022"}, {"by": "month", "date_to": "2020"}])
def test_a_named_sample_outside_the_dates_is_noted(mixed_kinds, options):
    table = mixed_kinds[0].depth("1-9", samples="p,1", **options)
    assert (list(table), table.notes[-1]) == ([], "Named, but not placed in the dates or periods asked for: p,1.")


def test_nobody_chosen_gives_no_rows(mixed_kinds):
    assert list(mixed_kinds[0].depth("1-9", samples="s1")) == []
    assert list(mixed_kinds[0].depth("1-9", by="day", date_from="2030")) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_depth": 9}, "below the store's own, 10"),
        ({"type": "bases", "thresholds": [1]}, "`thresholds=` applies"),
        ({"thresholds": [-1]}, "`thresholds=` takes"),
        ({"type": "windows"}, "go together"),
        ({"by": "decade"}, "`by=` must be"),
        ({"samples": ["p1"]}, "Did you mean p,1"),
    ],
)
def test_refusals(mixed_kinds, options, message):
    with pytest.raises(MutstoreError if "samples" in options else UsageError, match=message):
        mixed_kinds[0].depth("1-9", **options)
