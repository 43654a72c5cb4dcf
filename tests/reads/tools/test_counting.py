"""count-reads, intervals and the well-formed filter, judged by samtools and by plain loops over pysam's reads."""

import gzip
import random
import struct

import pysam
import pytest

import mutstore
from tests.needs import real_data
from tests.reads.building import Read, write_bam, write_blocks, write_cram, write_sam
from tests.reads.tools.untidy import (
    SEQUENCES,
    by_htslib,
    command,
    is_well_formed,
    listed,
    samtools,
    untidy_bam,
    write_fasta,
)


@pytest.fixture(scope="module")
def bam(tmp_path_factory):
    return untidy_bam(tmp_path_factory.mktemp("counting") / "a.bam")


@pytest.mark.parametrize("options", [["--workers", 1], ["--workers", 2, "--split-size", 1]])
def test_every_record_counts(bam, tmp_path, options):
    done = command("count-reads", bam, "-o", tmp_path / "n.txt", *options)
    assert done.stdout == (tmp_path / "n.txt").read_text() == samtools("view", "-c", bam)


@pytest.mark.parametrize(
    "name", ["human-1000g-chr17/mpileup.1.bam", pytest.param("human-rnaseq/test_hcc1395.bam", marks=pytest.mark.long)]
)
def test_real_reads(name):
    every = by_htslib(path := real_data(name))
    kept = sum(map(is_well_formed, every))
    assert command("count-reads", path).stdout == f"{len(every)}\n"
    done = command("count-reads", path, "--wellformed", "--split-size", "100K")
    assert done.stdout == f"{kept}\n"
    assert f"removed {len(every) - kept:,} of {len(every):,} reads" in done.stderr


def test_each_rule_of_the_well_formed_filter(tmp_path):
    good = Read(10, "4M", "ACGT", "good", group="g")
    kept = [good, good._replace(position=100), good._replace(flag=4, position=500), good._replace(flag=4, cigar="*")]
    faults = [{"group": ""}, {"bases": "*"}, {"qualities": "*"}, {"cigar": "2M5N2M"}, {"position": 101}]
    reads = kept + [good._replace(name="bad", **fault) for fault in faults]
    path = write_bam(tmp_path / "a.bam", {"c": 100}, reads, {"g": "s"})
    changes = [{"cigar": ""}, {"contig": None}, {"start": None}]  # htslib would take these for unmapped
    faulty = mutstore.open_reads(path, workers=1).map(
        lambda read: (
            [read] if read.is_unmapped else [read, *(read.replace(name="bad", **change) for change in changes)]
        ),
        reorders=True,
    )
    assert [read.name for read in faulty.filter(well_formed=True)] == ["good"] * len(kept)


@pytest.mark.parametrize("seed", range(2))
def test_a_read_in_several_intervals_is_taken_once(tmp_path, seed):
    rng, path = random.Random(seed), untidy_bam(tmp_path / "a.bam", seed)
    spans = [(rng.choice("cd"), start, start + rng.choice([0, 1, 30])) for start in rng.sample(range(1, 300), 5)]
    regions = [f"{contig}:{start}-{stop}" for contig, start, stop in spans]
    (bed := tmp_path / "a.bed").write_text("".join(f"{contig}\t{start - 1}\t{stop}\n" for contig, start, stop in spans))
    samtools("view", "-b", "-L", bed, "-o", tmp_path / "expected.bam", path)
    expected = listed(by_htslib(tmp_path / "expected.bam"))
    assert 0 < len(expected) < len(by_htslib(path))
    assert listed(mutstore.open_reads(path, intervals=bed, split_size=1)) == expected
    samtools("index", path)
    assert listed(mutstore.open_reads(path, intervals=regions, split_size=1)) == expected
    assert command("count-reads", path, "-L", bed, "-L", regions[0]).stdout == samtools("view", "-cM", path, *regions)


@pytest.mark.parametrize("split_size", [1, 5000, "16M"])
@pytest.mark.parametrize("number", [1, 3, 77])
def test_a_malformed_record_is_named_by_its_number(bam, tmp_path, split_size, number):
    content = bytearray(gzip.decompress(bam.read_bytes()))
    at = content.index(b"d\0") + 6
    for _ in range(number - 1):
        at += 4 + struct.unpack_from("<i", content, at)[0]
    content[at + 36 + content[at + 12]] |= 15
    broken = write_blocks(tmp_path / "broken.bam", bytes(content), 700)
    done = command("count-reads", bam, broken, "--split-size", split_size, "-o", tmp_path / "n.txt")
    assert (done.exit_code, done.stdout, (tmp_path / "n.txt").exists()) == (1, "", False)
    assert f"broken.bam: the file is truncated or damaged (record {number}: a CIGAR has an unknown" in done.stderr


def test_a_file_that_ends_inside_a_record(bam, tmp_path):
    short = write_blocks(tmp_path / "a.bam", gzip.decompress(bam.read_bytes())[:-3], 700)
    assert f"record {len(by_htslib(bam))}: it ends inside a record" in command("count-reads", short).stderr


@pytest.mark.long
def test_a_malformed_line_of_sam_is_named(tmp_path):
    path = write_sam(tmp_path / "a.sam", {"c": 9}, [Read(1, "1M", "A"), Read(2, "2M", "A")])
    assert (
        "CIGAR and query sequence are of different length; Parse error at line 4" in command("count-reads", path).stderr
    )


@pytest.mark.long
def test_adam_beside_bam(bam, tmp_path):
    mutstore.open_reads(bam).write(adam := tmp_path / "a.adam")
    for options in ([], ["-L", "d:50-60"], ["--wellformed"]):
        once = int(command("count-reads", bam, *options).stdout)
        assert command("count-reads", adam, bam, *options).stdout == f"{2 * once}\n"
    names = [(read.name, read.start) for read in mutstore.open_reads(bam, adam, split_size=2000)]
    assert sorted(names, key=str) == sorted([(read.name, read.start) for read in mutstore.open_reads(bam)] * 2, key=str)
    assert "not ADAM Parquet" in command("count-reads", bam.parent).stderr


def test_refusals(bam, tmp_path):
    (bed := tmp_path / "a.bed").write_text("c\t1\t5\n")
    for words, cause in [
        ([bam, bam], "is named twice"),
        (["-"], "this is a pipe"),
        ([tmp_path / "absent.bam"], "no such file"),
        ([bam, "-L", "chrc"], "chrc is not a contig. There are c, d"),
        ([bam, "-L", tmp_path / "absent.bed"], "absent.bed: no such file"),
        ([bam, "-L", bed, "-o", bed], "is also an input"),
        ([bam, "-o", bam], "is also an input"),
    ]:
        done = command("count-reads", *words)
        assert done.exit_code and cause in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("mixed", [0, 1])
def test_a_cram_gives_its_own_bases_or_is_refused(bam, tmp_path, mixed):
    option = ["--output-fmt-option", f"multi_seq_per_slice={mixed}"]
    cram = write_cram(tmp_path / "a.cram", bam, SEQUENCES, *option)
    fasta, expected = write_fasta(tmp_path / "right.fa"), [read.query_sequence or "" for read in by_htslib(cram)]
    assert [read.sequence for read in mutstore.open_reads(cram, reference=fasta, split_size=1)] == expected
    assert (
        mutstore.open_reads(cram, reference=fasta, intervals="d").count()
        == mutstore.open_reads(bam, intervals="d").count()
    )
    assert (
        command("count-reads", bam.with_suffix(".sam"), cram, "--reference", fasta).stdout == f"{2 * len(expected)}\n"
    )
    other = write_fasta(tmp_path / "other.fa", SEQUENCES | {"d": SEQUENCES["d"][::-1]})
    part = write_fasta(tmp_path / "part.fa", {"c": SEQUENCES["c"]})
    for reference, cause in [(None, "without its reference"), (other, "another sequence"), (part, "has no contig d")]:
        with pytest.raises(mutstore.InputError, match=cause):
            list(mutstore.open_reads(cram, reference=reference))
    alone = tmp_path / "alone.cram"
    pysam.view("-C", *option, "--output-fmt-option", "no_ref=1", "-o", str(alone), str(bam), catch_stdout=False)
    assert [read.sequence for read in mutstore.open_reads(alone)] == expected
