"""SAM, BAM and CRAM as mutstore writes them, judged by samtools."""

import gzip
import hashlib
import random
import re
import zlib
from itertools import groupby
from pathlib import Path

import pytest

from mutstore.reads.bam._bgzf import deflate, inflate
from tests.builders import run, write_fasta
from tests.needs import real_data
from tests.reads.building import operations, simulated_reads, write_bam
from tests.reads.tools.converting import GENOME, HEADER, bam_of, convert, header_seen, samtools, seen, simulated_lines


@pytest.fixture(scope="module")
def bam(tmp_path_factory):
    return bam_of(tmp_path_factory.mktemp("reads") / "in.bam", simulated_lines(1, 600))


def decoded(cram, fasta):
    return seen(cram, "-T", fasta, "--input-fmt-option", "decode_md=0")


def as_cram_holds(source):
    reads = seen(source)
    for read in reads:
        read[1] = str(int(read[1]) | bool(int(read[1]) & 0x20))
        if int(read[1]) & 4:
            read[4:6] = "0", "*"
        steps = groupby(operations(re.sub("[=X]", "M", read[5])), key=lambda step: step[1])
        read[5] = "".join(f"{sum(n for n, _ in run)}{kind}" for kind, run in steps) or "*"
    return reads


@pytest.mark.parametrize("size", [0, 1, 0xFF00, 0xFF01, 200_000])
def test_blocks_hold_bytes_that_do_not_compress(size):
    content = random.Random(size).randbytes(size)
    blocks = deflate(content, 3)
    assert gzip.decompress(blocks) == inflate(blocks).tobytes() == content


@pytest.mark.parametrize("name", ["out.bam", "OUT.SAM", pytest.param("out.sam.gz", marks=pytest.mark.long)])
def test_header_and_records_are_kept(bam, tmp_path, name):
    output = convert(bam, tmp_path / name, "--split-size", 1, "--workers", 2)
    assert samtools("view", "--no-PG", "-h", output) == samtools("view", "--no-PG", "-h", bam)
    assert output.read_bytes().startswith(b"@HD" if name == "OUT.SAM" else b"\x1f\x8b")


def test_sorting_is_stable_and_can_be_indexed(bam, tmp_path):
    output = convert(bam, tmp_path / "out", "--format", "BAM", "--sort", "--split-size", "20K")
    assert seen(output) == sorted(seen(bam), key=lambda read: ([*GENOME, "*"].index(read[2]), int(read[3])))
    assert "SO:coordinate" in header_seen(output)
    samtools("index", output)


def test_bam_is_nearly_as_small_as_at_the_usual_level(tmp_path):
    output = convert(real_data("human-1000g-chr17/mpileup.1.bam"), tmp_path / "out.bam")
    content = gzip.decompress(output.read_bytes())
    usual = sum(len(zlib.compress(content[at : at + 0xFF00])) for at in range(0, len(content), 0xFF00))
    assert output.stat().st_size < 1.15 * usual


def test_cram_keeps_records_and_names_its_reference(tmp_path):
    lengths = {"c": 3000, "unused": 50}
    source = write_bam(tmp_path / "in.bam", lengths, simulated_reads(1, GENOME["one"], 100), sort=False)
    fasta = write_fasta(tmp_path / "genome.fa", {"c": GENOME["one"].lower()})
    output = convert(source, tmp_path / "out.cram", "--reference", fasta)
    assert not list(tmp_path.glob("*.fai"))
    checksum = hashlib.md5(GENOME["one"].encode()).hexdigest()
    assert f"@SQ\tSN:c\tLN:3000\tM5:{checksum}\tUR:{fasta}\n@SQ\tSN:unused\tLN:50\n" in header_seen(output)
    assert decoded(output, fasta) == as_cram_holds(source)


@pytest.mark.long
@pytest.mark.parametrize(
    ("contigs", "cause"),
    [
        ({"one": GENOME["one"]}, "has no contig two"),
        (GENOME | {"two": "ACGT"}, "contig two has 2,000 bases in the header and 4 in the reference"),
    ],
)
def test_cram_needs_the_bases_under_its_reads(bam, tmp_path, contigs, cause):
    fasta = write_fasta(tmp_path / "genome.fa", contigs)
    assert cause in convert(bam, tmp_path / "out.cram", "--reference", fasta, status=1)
    assert not (tmp_path / "out.cram").exists()


@pytest.mark.long
def test_cram_never_follows_the_headers_own_path(tmp_path):
    elsewhere = write_fasta(tmp_path / "elsewhere.fa", GENOME)
    header = HEADER.replace("LN:2000", f"LN:2000\tUR:{elsewhere}")
    source = bam_of(tmp_path / "in.bam", ["r\t0\tone\t1\t9\t4M\t*\t0\t0\tACGT\tIIII\tMD:Z:4\tNM:i:0"], header)
    fasta = write_fasta(tmp_path / "genome.fa", {"one": GENOME["one"]})
    output = convert(source, tmp_path / "out.cram", "--reference", fasta)
    assert "@SQ\tSN:two\tLN:2000\n" in header_seen(output)
    assert not (tmp_path / "elsewhere.fa.fai").exists()
    assert seen(convert(output, tmp_path / "back.bam", "--reference", fasta)) == seen(source)


@pytest.mark.long
@pytest.mark.parametrize(
    ("reads", "reference"),
    [
        ("human-1000g-chr17/mpileup.1.bam", "mpileup.ref.fa"),
        ("sars2-illumina-amplicon/example.trimmed.unsorted.bam", "NC_045512.2.fas"),
    ],
)
def test_real_reads_come_back_from_cram(tmp_path, reads, reference):
    source, fasta = real_data(reads), tmp_path / "genome.fa"
    fasta.write_bytes(source.with_name(reference).read_bytes())
    converted, expected = convert(source, tmp_path / "ours.cram", "--reference", fasta), as_cram_holds(source)
    assert decoded(converted, fasta) == expected
    assert seen(convert(converted, tmp_path / "back.bam", "--reference", fasta)) == seen(converted, "-T", fasta)


@pytest.mark.parametrize("is_embedded", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_cram_is_read_as_by_samtools(tmp_path, is_embedded):
    bases = GENOME["one"][100:110] + "N" + GENOME["one"][111:120]
    source = bam_of(tmp_path / "in.bam", [f"r\t0\tone\t101\t9\t20M\t*\t0\t0\t{bases}\t*"])
    fasta, cram = write_fasta(tmp_path / "genome.fa", GENOME), tmp_path / "in.cram"
    samtools("view", "-T", fasta, "-O", f"cram,embed_ref={int(is_embedded)}", "-o", cram, source)
    [read] = seen(convert(cram, tmp_path / "out.bam", *([] if is_embedded else ["--reference", fasta])))
    assert read[9:] == [bases, "*", f"MD:Z:10{GENOME['one'][110]}9", "NM:i:1"]
    assert [read] == seen(cram, "-T", fasta)


@pytest.mark.long
@pytest.mark.parametrize("layout", ["embed_ref=1", "embed_ref=1,version=2.1", "embed_ref=1,version=3.1"])
def test_a_cram_that_holds_its_reference_warns_of_another(tmp_path, layout):
    source = bam_of(tmp_path / "in.bam", [f"r\t0\tone\t101\t9\t20M\t*\t0\t0\t{GENOME['one'][100:120]}\t*"])
    right, cram = write_fasta(tmp_path / "right.fa", GENOME), tmp_path / "in.cram"
    wrong = write_fasta(tmp_path / "wrong.fa", {name: bases[::-1] for name, bases in GENOME.items()})
    samtools("view", "-T", right, "-O", f"cram,{layout}", "-o", cram, source)
    assert "gives contig one another MD5 checksum" in run("count-reads", cram, "--reference", wrong).stderr
    assert not run("count-reads", cram, "--reference", right).stderr


@pytest.mark.long
def test_a_stale_checksum_in_a_real_header_brings_no_warning():
    cram = real_data("human-1000g-chr17/mpileup.1.cram")
    done = run("count-reads", cram, "--reference", cram.with_name("mpileup.ref.fa"))
    assert (done.stdout, done.stderr) == ("569\n", "")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("out.txt", [], "cannot tell which format"),
        ("out.bam", ["--format", "sam"], "is named as bam"),
        ("out.cram", [], "without --reference"),
        ("absent/out.bam", [], "there is no folder"),
        ("in.bam", [], "would change the input"),
    ],
)
def test_outputs_that_are_refused(bam, name, options, cause):
    before = {path: path.read_bytes() for path in bam.parent.iterdir()}
    assert cause in convert(bam, bam.parent / name, *options, status=2)
    assert {path: path.read_bytes() for path in bam.parent.iterdir()} == before


@pytest.mark.parametrize("name", ["out.bam", pytest.param("out.sam", marks=pytest.mark.long), "out.adam"])
def test_a_failed_run_leaves_nothing(bam, tmp_path, name):
    content = bytearray(bam.read_bytes())
    content[-100] ^= 0xFF
    (tmp_path / "bad.bam").write_bytes(content)
    assert "bad.bam" in convert(tmp_path / "bad.bam", tmp_path / name, "--split-size", 1, status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.bam"]


@pytest.mark.long
@pytest.mark.parametrize("form", ["bam", "sam", "cram"])
def test_a_full_disk_is_named(bam, tmp_path, form):
    options = ["--format", form, "--reference", write_fasta(tmp_path / "genome.fa", GENOME)]
    assert "No space left" in convert(bam, Path("/dev/full"), *options, status=1)


@pytest.mark.long
def test_several_inputs_of_different_formats_are_merged(bam, tmp_path):
    other = bam_of(tmp_path / "other.bam", simulated_lines(3, 200))
    first, second = convert(bam, tmp_path / "a.adam", "--sort"), convert(other, tmp_path / "b.sam", "--sort")
    expected = sorted(seen(bam) + seen(other), key=lambda read: ([*GENOME, "*"].index(read[2]), int(read[3])))
    assert seen(convert(first, tmp_path / "out.bam", second, "--split-size", "30K")) == expected


@pytest.mark.long
def test_the_split_size_does_not_change_a_cram(bam, tmp_path):
    options = ["--reference", write_fasta(tmp_path / "genome.fa", GENOME)]
    whole = convert(bam, tmp_path / "whole.cram", *options, "--workers", 1)
    cut = convert(bam, tmp_path / "cut.cram", *options, "--workers", 2, "--split-size", 1)
    assert decoded(whole, options[1]) == decoded(cut, options[1]) == as_cram_holds(bam)
