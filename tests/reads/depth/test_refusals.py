"""Bad input gives an error that names the file, and leaves no output."""

import os
import random
import shutil
from pathlib import Path

import pysam
import pytest

from tests.needs import real_data
from tests.reads.building import Read, random_bases, write_bam, write_cram, write_sam
from tests.reads.depth.judges import LENGTHS, indexed_copy, ours, samtools_depth, simulated_bam

OUTPUTS = [["-o", "a.bed.gz"], ["-o", "a.parquet"], ["--preset", "mosdepth", "--by", 10, "-o", "a"]]


@pytest.fixture
def refused(tmp_path, monkeypatch):
    (folder := tmp_path / "out").mkdir()
    monkeypatch.chdir(folder)

    def check(path, cause, *words):
        for output in OUTPUTS:
            message = ours(*output, "--split-size", 1, *words, path, status=1)
            assert f"{path}: " in message
            assert cause in message
            assert list(folder.iterdir()) == []

    return check


@pytest.fixture
def bam(tmp_path):
    return simulated_bam(tmp_path / "a.bam", 0, tidy=True)


def test_a_truncated_or_damaged_file(bam, tmp_path, refused):
    content, broken = bam.read_bytes(), tmp_path / "broken.bam"
    late = len(content) * 9 // 10
    for damaged in (content[:late], content[:-28], content[:late] + bytes(9) + content[late + 9 :]):
        broken.write_bytes(damaged)
        refused(broken, "truncated or damaged")


def test_unsorted_reads(tmp_path, refused):
    refused(real_data("sars2-illumina-amplicon/example.trimmed.unsorted.bam"), "not sorted")
    reads = [Read(position, "1M", "A", contig=contig) for contig, position in [("b", 5), ("a", 9)]]
    both = write_bam(tmp_path / "both.bam", {"a": 20, "b": 20}, reads, sort=False)
    refused(both, "a:9 follows b:5")
    with pysam.AlignmentFile(both) as file, pysam.AlignmentFile(tmp_path / "apart.bam", "wb", template=file) as copy:
        for read in file:
            copy.write(read)
            copy.flush()
    refused(tmp_path / "apart.bam", "a:9 follows b:5")


@pytest.mark.parametrize("kind", ["bai", "csi"])
def test_an_index_of_another_file_is_refused_and_a_merely_older_one_is_not(tmp_path, refused, kind):
    seed = int(kind == "csi")
    bam, index = simulated_bam(tmp_path / "a.bam", seed), tmp_path / f"a.bam.{kind}"
    os.utime(index, (0, 0))
    assert ours("-r", "c:16300-16400", bam) == samtools_depth("-r", "c:16300-16400", bam)
    own = index.read_bytes()
    for fragments in (0, 119, 121):  # the last two share all but a few reads with this file
        shutil.copy(f"{simulated_bam(tmp_path / 'other.bam', seed, fragments)}.{kind}", index)
        refused(bam, f"its index {index.name}")
    for damaged in (b"", random.Random(1).randbytes(500)):
        index.write_bytes(damaged)
        refused(bam, f"its index {index.name}")
    index.write_bytes(own[: len(own) // 2])
    assert index.name in ours(bam, status=1)


def test_a_cram_needs_its_own_reference_and_index(bam, tmp_path, refused):
    sequences = {name: random_bases(length) for name, length in LENGTHS.items()}
    cram = write_cram(tmp_path / "a.cram", bam, sequences)
    refused(cram, "--reference")
    (tmp_path / "wrong.fa").write_text("".join(f">{name}\n{bases[::-1]}\n" for name, bases in sequences.items()))
    refused(cram, "another sequence", "--reference", tmp_path / "wrong.fa")
    (tmp_path / "renamed.fa").write_text("".join(f">chr{name}\n{bases}\n" for name, bases in sequences.items()))
    refused(cram, "has no contig HLA-A*01:01", "--reference", tmp_path / "renamed.fa")
    assert not list(tmp_path.glob("wrong.fa.*"))
    other = write_cram(tmp_path / "other.cram", bam, sequences, "--output-fmt-option", "seqs_per_slice=9")
    pysam.index(str(other), f"{cram}.crai")
    refused(cram, "its index a.cram.crai", "--reference", tmp_path / "a.fa")


def test_a_cram_that_holds_its_own_bases_needs_no_reference(bam, tmp_path):
    sequences = {name: random_bases(length) for name, length in LENGTHS.items()}
    for option in ("no_ref=1", "embed_ref=1"):
        cram = write_cram(tmp_path / "a.cram", bam, sequences, "--output-fmt-option", option)
        assert ours(cram) == samtools_depth(bam)


def test_files_and_targets_that_do_not_belong_together(bam, tmp_path):
    other = indexed_copy(write_bam(tmp_path / "b.bam", {"c": 9}, []), tmp_path / "other.bam")
    assert "other.bam: its contigs differ" in ours(bam, other, status=1)
    (tmp_path / "a.bed").write_text("chrc\t1\t5\n")
    assert "a.bed: it names chrc" in ours("-b", tmp_path / "a.bed", bam, status=1)
    (tmp_path / "empty.bed").write_text("\n")
    assert "no interval" in ours("-b", tmp_path / "empty.bed", bam, status=1)
    assert "absent.bam" in ours(tmp_path / "absent.bam", status=1)
    assert "a.bed" in ours(tmp_path / "a.bed", status=1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-r chr9:1-5", "chr9 is not a contig"),
        ("-r chrLAST", "There are last, empty"),
        ("-r c:9-5", "ends before"),
        ("-r c:x", "cannot read the region"),
        ("-o a.parquet.gz", "compressed already"),
        ("--window 0", "--window must"),
        ("--type windows", "go together"),
        ("-G DUPE", "cannot read the flags"),
        ("--format orc", "-o"),
        ("--by 5", "needs --preset mosdepth"),
        ("--split-size 0", "from 1 byte"),
        ("--preset mosdepth", "-o PREFIX"),
        ("--preset mosdepth -o a -q 5", "-q does not go with"),
        ("--preset mosdepth -o a --thresholds 1", "need --by"),
        ("--preset mosdepth -o a --by 9 --thresholds 1,-2", "cannot read --thresholds 1,-2"),
        ("--preset mosdepth -o a --fast-mode --fragment-mode", "not both"),
        ("--preset mosdepth -o a --min-frag-len 9 --max-frag-len 8", "is below"),
        ("--preset mosdepth -o a --quantize 1:x", "--quantize"),
        ("--preset mosdepth -o a --read-groups z", "no read group z"),
        ("--preset mosdepth -o a --chrom z", "not a contig"),
    ],
)
def test_bad_usage(bam, refused, words, message):
    assert message in ours(*words.split(), bam, status=2)
    assert os.listdir() == []


def test_an_index_with_the_right_offsets_but_other_positions_or_a_flipped_bit(tmp_path):
    def written(name, first):
        reads = [Read(first + 9000 * number, "5M", "AAAAA", name=f"{number:03d}") for number in range(30)]
        sam = write_sam(tmp_path / f"{name}.sam", {"c": 10**6}, reads)
        pysam.view("--no-PG", "-u", "-o", str(tmp_path / name), str(sam), catch_stdout=False)
        pysam.index(str(tmp_path / name))
        return tmp_path / name

    bam, index = written("a.bam", 1), tmp_path / "a.bam.bai"
    (tmp_path / "a.csi").touch()  # of some other file
    assert ours("-r", "c:9001-9001", bam) == "c\t9001\t1\n"
    own = bytearray(index.read_bytes())
    own[-8 - 8 * 9 + 3] ^= 1  # in the ninth last entry of the linear index
    for content in (own, Path(f"{written('b.bam', 500_000)}.bai").read_bytes()):
        index.write_bytes(content)
        assert "its index a.bam.bai" in ours("-r", "c:200000-300000", bam, status=1)
