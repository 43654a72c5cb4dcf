"""The preset's files against those of mosdepth itself."""

import random
import re
import shutil
import subprocess

import pysam
import pytest

from mutstore.formats import bgzf_writer
from tests.needs import program, real_data
from tests.reads.building import Read, pair, write_bam
from tests.reads.depth.judges import LENGTHS, files_of, mosdepth, ours, simulated_bam
from tests.reads.depth.test_samtools import SLICINGS, SORTED_FILES, same


def preset(prefix, bam, *words):
    ours("--preset", "mosdepth", "-o", prefix, *words, bam)
    return files_of(prefix)


def assert_as_mosdepth(folder, bam, words, slicing=()):
    folder.mkdir()
    found, expected = preset(folder / "ours", bam, *words, *slicing), mosdepth(folder / "theirs", bam, *words)
    assert found.keys() == expected.keys()
    # mosdepth starts the least depth from 0 in its totals, and in its first contig's regions.
    for files in (found, expected):
        summary = files[".mosdepth.summary.txt"]
        for name in (*re.findall(r"(?m)^\S+_region", summary)[:1], "total", "total_region"):
            summary = re.sub(rf"(?m)^({re.escape(name)}(\t\S+){{3}})\t\d+", r"\1", summary)
        files[".mosdepth.summary.txt"] = summary
    for name in expected:
        assert same(found[name], expected[name]), (name, words)


def without_nested_mates(source, target):
    """Unpairs mates of one CIGAR operation each where one ends inside the other: mosdepth subtracts too much."""
    with pysam.AlignmentFile(source) as file:
        reads, firsts = list(file), {}
        for read in (read for read in reads if read.is_proper_pair and not read.flag & 0x804):
            first = firsts.setdefault(read.query_name, read)
            if len(first.cigar) == len(read.cigar) == 1 and read.reference_end < first.reference_end:
                first.is_proper_pair = read.is_proper_pair = False
        with pysam.AlignmentFile(target, "wb", template=file) as copy:
            for read in reads:
                copy.write(read)
    pysam.index(str(target))
    return target


@pytest.mark.parametrize("name", [name for name in SORTED_FILES if name.endswith("bam")])
@pytest.mark.long_after(2)
def test_real_files(tmp_path, name):
    bam = shutil.copy(real_data(name), tmp_path / "a.bam")
    pysam.index(str(bam))
    if name.endswith("test_hcc1395.bam"):  # the only one that has such mates
        bam = without_nested_mates(bam, tmp_path / "b.bam")
    with pysam.AlignmentFile(bam) as file:
        first = next(file)
        length = file.get_reference_length(first.reference_name)
    start = first.reference_start
    rows = [(start + 50, start + 250, "late"), (start, start + 1000, "long"), (start + 7, start + 15, "short")]
    (tmp_path / "a.bed").write_text("".join(f"{first.reference_name}\t{a}\t{b}\t{label}\n" for a, b, label in rows))
    chrom = ["--chrom", first.reference_name]
    assert_as_mosdepth(tmp_path / "bed", bam, [*chrom, "--by", tmp_path / "a.bed", "--thresholds", "20,1"], SLICINGS[1])
    if length < 10**5:
        assert_as_mosdepth(tmp_path / "windows", bam, [*chrom, "--by", 33, "--use-median"])


@pytest.mark.parametrize("seed", range(6))
def test_simulated_reads_under_any_options(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    bam = without_nested_mates(simulated_bam(tmp_path / "all.bam", seed, 400, tidy=True), tmp_path / "a.bam")
    for trial in range(10):
        starts = [(contig, chance.choice([0, 110, 16_300, 32_700]) % (LENGTHS[contig] - 20)) for contig in LENGTHS] * 2
        rows = [
            f"{contig}\t{start + number}\t{min(start + number + chance.choice([8, 40, 200]), LENGTHS[contig])}"
            + chance.choice(["", f"\ttarget {number}"])
            for number, (contig, start) in enumerate(starts)
        ]
        (tmp_path / "a.bed").write_text("#comment\ntrack name=x\n" + "\n".join(chance.sample(rows, 5)) + "\n")
        by = ["--by", chance.choice([tmp_path / "a.bed", tmp_path / "a.bed", 8, 200, 1000])]
        choices = [
            ["--fast-mode"], ["--mapq", 30], ["--flag", 4], ["--include-flag", 64], ["--read-groups", "b"],
            ["--chrom", "c"], ["--no-per-base"], ["--quantize", chance.choice(["0:1:4:", "5", ":2:9", "3:7:"])],
        ]  # fmt: skip
        if chance.random() < 0.8:
            choices += [["--thresholds", "4,1,2"], ["--use-median"]]
        words = [word for choice in chance.sample(choices, chance.randint(0, 4)) for word in choice]
        monkeypatch.setenv("MOSDEPTH_PRECISION", chance.choice("225"))
        monkeypatch.setenv(*chance.choice([("MOSDEPTH_Q1", "LOW"), ("MOSDEPTH_Q0", "NONE")]))
        assert_as_mosdepth(tmp_path / str(trial), bam, words + by * (len(choices) > 8), chance.choice(SLICINGS))


@pytest.mark.parametrize(("words", "expected"), [([], "once"), (["--fast-mode"], "twice")])
def test_mosdepths_own_case(tmp_path, words, expected):
    found = preset(tmp_path / "a", real_data("depth-cases/mosdepth/ovl.bam"), "--chrom", "MT", *words)
    assert (
        found[".per-base.bed.gz"]
        == real_data(f"depth-cases/mosdepth/expected/ovl.MT.overlap-{expected}.bed").read_text()
    )


def runs_of(text):
    return [tuple(map(int, line.split("\t")[1:])) for line in text.splitlines()]


def test_a_mate_inside_the_other_takes_away_only_the_overlap(tmp_path):
    bam = write_bam(tmp_path / "a.bam", {"c": 40}, pair("p", Read(1, "30M", "A" * 30), Read(11, "5M", "A" * 5)))
    assert runs_of(preset(tmp_path / "ours", bam)[".per-base.bed.gz"]) == [(0, 30, 1), (30, 40, 0)]
    pysam.index(str(bam))
    assert runs_of(mosdepth(tmp_path / "theirs", bam)[".per-base.bed.gz"]) == [(0, 15, 1), (15, 40, 0)]


def test_where_mosdepth_miscounts_regions_the_preset_does_not(tmp_path):
    bam = write_bam(tmp_path / "a.bam", {"c": 40, "empty": 9}, [Read(1, "30M", "A" * 30)])
    (tmp_path / "a.bed").write_text("c\t5\t15\nempty\t2\t9\n")
    found = preset(tmp_path / "ours", bam, "--by", tmp_path / "a.bed", "--thresholds", "0,1")
    assert "c_region\t10\t10\t1.00\t1\t1\n" in found[".mosdepth.summary.txt"]
    assert found[".thresholds.bed.gz"].endswith("empty\t2\t9\tunknown\t7\t0\n")


def test_a_change_of_bin_at_the_last_base_is_written(tmp_path):
    bam = write_bam(tmp_path / "a.bam", {"c": 31}, [Read(1, "30M", "A" * 30)])
    pysam.index(str(bam))
    assert preset(tmp_path / "ours", bam, "--quantize", 1)[".quantized.bed.gz"] == "c\t0\t30\t1:inf\nc\t30\t31\t0:1\n"
    assert mosdepth(tmp_path / "theirs", bam, "--quantize", 1)[".quantized.bed.gz"] == "c\t0\t31\t1:inf\n"


@pytest.mark.parametrize("slicing", SLICINGS)
def test_fragments_and_their_lengths_equal_a_plain_count(tmp_path, slicing):
    bam = simulated_bam(tmp_path / "a.bam", 2, 300, tidy=True)
    expected = [0] * LENGTHS["c"]
    with pysam.AlignmentFile(bam) as file:
        for read in file.fetch("c"):
            if read.flag & (1796 | 0x882) == 2 and 33 <= abs(read.template_length) <= 70:
                left = min(read.reference_start, read.next_reference_start)
                for position in range(left, left + abs(read.template_length)):
                    expected[position] += 1
    words = ["--fragment-mode", "--min-frag-len", 33, "--max-frag-len", 70, "--chrom", "c", *slicing]
    runs = runs_of(preset(tmp_path / "ours", bam, *words)[".per-base.bed.gz"])
    assert [depth for start, stop, depth in runs for _ in range(start, stop)] == expected
    assert max(expected) > 5


def test_tabix_finds_every_region_through_the_index(tmp_path, monkeypatch):
    monkeypatch.setattr(bgzf_writer, "_CONTENT_BYTES", 300)
    files = preset(tmp_path / "ours", simulated_bam(tmp_path / "a.bam", 1, 300), "--by", 900, "--thresholds", 1)
    chance = random.Random(1)
    for name in (".per-base.bed.gz", ".thresholds.bed.gz"):
        rows = [line.split("\t") for line in files[name].splitlines() if line[0] != "#"]
        for contig in chance.choices(["c", "c", "c", "last", "empty"], k=25):
            start = chance.choice([0, 16_380, 32_760, chance.randrange(70_000)]) % LENGTHS[contig]
            stop = start + chance.choice([1, 50, 20_000])
            found = subprocess.check_output(
                [program("tabix"), tmp_path / f"ours{name}", f"{contig}:{start + 1}-{stop}"], text=True
            )
            expected = [row for row in rows if row[0] == contig and int(row[1]) < stop and int(row[2]) > start]
            assert [line.split("\t") for line in found.splitlines()] == expected
