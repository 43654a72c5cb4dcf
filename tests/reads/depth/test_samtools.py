"""Per-base output is byte for byte that of samtools depth."""

import csv
import random
import shutil

import pysam
import pytest

from mutstore.reads.bam import index
from tests.needs import real_data
from tests.reads.building import Read, pair, random_bases, write_bam, write_cram
from tests.reads.depth.judges import LENGTHS, indexed_copy, ours, samtools_depth, simulated_bam

SLICINGS = [["--workers", 1], ["--workers", 2, "--split-size", 1], ["--workers", 3, "--split-size", "200K"]]

SORTED_FILES = [
    "depth-cases/mosdepth/nanopore.bam",
    "depth-cases/mosdepth/overlapping-pairs.bam",
    "depth-cases/mosdepth/ovl.bam",
    "hiv1-reads/align.bam",
    "human-duplicates/CEUTrio.HiSeq.WGS.b37.NA12878.20.first.8000.bam",
    "human-rnaseq/test_hcc1395.2.bam",
    "human-rnaseq/test_hcc1395.bam",
    "sars2-nanopore-amplicon/sars-cov-2_v5.3.2.bam",
    *(f"human-1000g-chr17/mpileup.{number}.{kind}" for number in "123" for kind in ("bam", "cram")),
]


def same(found, expected):
    """Without pytest's comparison of two long texts, which takes minutes."""
    pairs = zip([*found.splitlines(), None], [*expected.splitlines(), None], strict=False)
    assert next((pair for pair in pairs if pair[0] != pair[1]), None) is None
    return found == expected


@pytest.mark.parametrize("kind", ["sam", "bam"])
@pytest.mark.long_after(1)
def test_samtools_own_cases(tmp_path, monkeypatch, kind):
    folder = real_data("depth-cases/samtools")
    with (folder / "cases.tsv").open() as sheet:
        cases = list(csv.reader(sheet, delimiter="\t"))[1:]
    for path in folder.glob("*.*"):
        as_bam = path.suffix == ".sam" and kind == "bam"
        indexed_copy(path, tmp_path / path.name) if as_bam else shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    assert len(cases) == 40
    for words, expected in cases:
        for slicing in SLICINGS[: 2 if kind == "bam" else 1]:
            assert ours(*words.split(), *slicing) == (folder / expected).read_text(), words


def test_every_real_file_is_listed_here():
    found = {str(path.relative_to(real_data())) for kind in ("bam", "cram") for path in real_data().rglob(f"*.{kind}")}
    assert {name for name in found if "unsorted" not in name} == set(SORTED_FILES)


@pytest.mark.parametrize("name", SORTED_FILES)
def test_real_files(tmp_path, name):
    reference = []
    if name.endswith("cram"):  # a copy, since samtools writes an index beside it
        reference = ["--reference", shutil.copy(real_data("human-1000g-chr17/mpileup.ref.fa"), tmp_path)]
    expected = samtools_depth(*reference, real_data(name))
    for slicing in SLICINGS:
        assert same(ours(*reference, *slicing, real_data(name)), expected)
    filters = ["-s", "-J", "-q", 20, "-Q", 5, "-l", 40, *reference, real_data(name)]
    assert same(ours(*SLICINGS[1], *filters), samtools_depth(*filters))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.long_after(4)
def test_simulated_reads_under_any_options(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(index, "_GAP_WORTH_SKIPPING", 0)
    chance = random.Random(seed)
    files = [
        simulated_bam(tmp_path / f"{n}.bam", 3 * seed + n, chance.choice([4, 150]), all_bases=seed > 2)
        for n in range(seed % 3 + 1)
    ]
    for _ in range(12):
        targets = [
            (contig, chance.choice([0, 100, 16_350, 32_750, 50_020]) % LENGTHS[contig]) for contig in LENGTHS
        ] * 2
        rows = [
            f"{contig}\t{start + chance.randrange(9)}\t{start + chance.randint(9, 400)}\n" for contig, start in targets
        ]
        (tmp_path / "targets.bed").write_text("".join(chance.sample(rows, 4)))
        choices = [
            [chance.choice(["-a", "-aa"])], ["-J"], ["-s"], ["-s"], ["-H"], ["-b", tmp_path / "targets.bed"],
            ["-r", chance.choice(["c:16400-32800", "c:50000", "HLA-A*01:01", "HLA-A*01:01:390-500", "empty:3-9"])],
            ["-q", chance.choice([3, 21])], ["-Q", 30], ["-l", 20], ["-g", "DUP,secondary"], ["-G", "0x10"],
            ["--incl-flags", 2050], ["--require-flags", "PAIRED,READ1"], ["-d", 5],
        ]  # fmt: skip
        words = [word for choice in chance.sample(choices, chance.randint(0, 5)) for word in choice]
        if "-q" in words and seed <= 2:
            continue  # for a read without bases, samtools then takes whatever bytes follow for its qualities
        assert same(ours(*words, *chance.choice(SLICINGS), *files), samtools_depth(*words, *files)), words


def test_a_region_of_a_cram_needs_no_index(tmp_path):
    sequences = {name: random_bases(length) for name, length in LENGTHS.items()}
    bam = simulated_bam(tmp_path / "a.bam", 1, tidy=True)
    for packing in (0, 1):
        options = ["--output-fmt-option", "seqs_per_slice=9", "--output-fmt-option", f"multi_seq_per_slice={packing}"]
        cram = write_cram(tmp_path / f"{packing}.cram", bam, sequences, *options)
        for region in ("c:16330-32720", "HLA-A*01:01:130", "last"):
            found = ours("-s", "-q", 10, "-a", "-r", region, "--reference", cram.with_suffix(".fa"), cram)
            assert same(found, samtools_depth("-s", "-q", 10, "-a", "-r", region, bam))
        pysam.index(str(cram))
        assert same(ours("--reference", cram.with_suffix(".fa"), cram), samtools_depth(bam))


def test_depth_has_no_cap_and_mates_meet_across_any_number_of_slices(tmp_path):
    mates = Read(5, "10M", "A" * 10), Read(11, "10M", "A" * 10)
    bam = write_bam(tmp_path / "deep.bam", {"c": 30}, [read for n in range(70_000) for read in pair(f"p{n}", *mates)])
    blocks = ["--type", "blocks", "--split-size", 1, bam]
    assert ours(*blocks) == "c\t5\t10\t70000\nc\t11\t14\t140000\nc\t15\t20\t70000\n"
    assert ours("-s", *blocks) == "c\t5\t20\t70000\n"


def test_a_read_without_bases_passes_any_base_quality(tmp_path):
    bam = write_bam(tmp_path / "a.bam", {"c": 30}, [Read(1, "9M2D9M", "*")])
    assert ours("-q", 30, "-J", "--type", "blocks", bam) == "c\t1\t20\t1\n"


def test_regions_and_positions_as_samtools_reads_them(tmp_path):
    bam = simulated_bam(tmp_path / "a.bam", 0)
    for region in (
        "c:0-10",
        "c:-10",
        "c:",
        "c:50k",
        "c:1e1-2e1",
        "c:16,300-16.4K",
        "{HLA-A*01:01}:6-80",
        "{c}",
        "c:5-",
    ):
        assert same(ours("-r", region, bam), samtools_depth("-r", region, bam)), region
    (tmp_path / "list.txt").write_text("c\t30\nc\t16350\n")
    assert ours("-b", tmp_path / "list.txt", bam) == samtools_depth("-b", tmp_path / "list.txt", bam) != ""
