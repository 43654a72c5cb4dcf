"""Public data, judged by samtools and by a brute-force count."""

import re
from collections import Counter

import numpy as np
import pysam
import pytest

from mutstore.errors import InputError
from mutstore.reads.pileup.primers import read_primers
from tests.loading import read_reference
from tests.needs import real_data
from tests.reads.building import digests, load
from tests.reads.naive import naive_count

ILLUMINA = "sars2-illumina-amplicon/example.trimmed.unsorted.bam", "sars2-illumina-amplicon/NC_045512.2.fas"
NANOPORE = "sars2-nanopore-amplicon/sars-cov-2_v5.3.2.bam", "sars2-nanopore-amplicon/MN908947.3.fasta"
HIV = "hiv1-reads/align.bam", "hiv1-reads/hxb2_pol.fas"
HUMAN = (
    "human-duplicates/CEUTrio.HiSeq.WGS.b37.NA12878.20.first.8000.bam",
    "human-duplicates/human_g1k_v37.20.subset.fasta",
)


def opened(files):
    reference = read_reference(real_data(files[1]))
    return real_data(files[0]), reference, next(iter(reference.lengths))


def rewritten(source, target, keep=lambda read: True, flag_mask=0xFFF):
    with pysam.AlignmentFile(source) as reads, pysam.AlignmentFile(target, "wbu", template=reads) as copy:
        for read in filter(keep, reads):
            read.flag &= flag_mask
            copy.write(read)
    return target


def piled_up(path, min_quality):
    """(position, letter) -> count, with * for a deletion."""
    ordered = path.with_name("sorted.bam")
    pysam.sort("-u", "-o", str(ordered), str(path))
    plain = ["--no-output-ins", "--no-output-del"] * 2 + ["--no-output-ends"]
    counts = Counter()
    for line in pysam.mpileup("-A", "-B", "-x", "-d0", f"-Q{min_quality}", *plain, str(ordered)).splitlines():
        _, position, _, depth, letters, _ = line.split("\t")
        for letter in "ACGT*" if int(depth) else "":
            counts[int(position), letter] = letters.upper().count(letter)
    return +counts


@pytest.mark.parametrize(
    ("files", "min_quality"), [(NANOPORE, 0), (NANOPORE, 13), (ILLUMINA, 0), (HIV, 13), (HUMAN, 13)]
)
@pytest.mark.long_after(2)
def test_base_counts_equal_mpileup(tmp_path, files, min_quality):
    source, reference, contig = opened(files)
    path = rewritten(source, tmp_path / "single.bam", flag_mask=0xF14)
    sample = load(path, reference, min_base_quality=min_quality, min_fraction=0).only
    genome, counts = reference.fetch(contig), piled_up(path, min_quality)
    depth = np.zeros(len(genome), int)
    for (position, _), count in counts.items():
        depth[position - 1] += count
    assert np.array_equal(sample.depth(), depth)
    assert {key: call for key, call in sample.calls().items() if "MUT" in key} == {
        f"{position}-MUT-{letter}": (count / depth[position - 1], depth[position - 1])
        for (position, letter), count in counts.items()
        if letter not in ("*", genome[position - 1])
    }


@pytest.mark.parametrize(
    ("files", "start", "stop"), [(ILLUMINA, 21500, 23000), (NANOPORE, 21000, 23500), (HUMAN, 0, 9000)]
)
@pytest.mark.long_after(1)
def test_mates_and_indels_equal_the_naive_count(tmp_path, files, start, stop):
    source, reference, contig = opened(files)
    path = rewritten(source, tmp_path / "some.bam", lambda read: start <= read.reference_start < stop)
    sample = load(path, reference, 100_000, min_fraction=0).only
    depth, calls = naive_count(path, reference, contig, min_fraction=0)
    assert np.array_equal(sample.depth(), depth)
    assert sample.calls() == calls
    assert any("DEL" in key for key in calls)


def test_the_unsorted_bam_equals_its_cram_and_its_sorted_copy(tmp_path):
    path, reference, _ = opened(ILLUMINA)
    options = {"primers": path.with_name("example.primer.bed"), "sample": "s", "workers": 2}
    expected = digests(load(path, reference, **options))
    pysam.sort("-u", "-o", str(tmp_path / "sorted.bam"), str(path))
    assert digests(load(tmp_path / "sorted.bam", reference, 300_000, **options)) == expected
    assert digests(load(path.with_suffix(".cram"), reference, **options)) == expected


@pytest.mark.parametrize(
    ("bed", "fasta", "left", "right"),
    [
        ("sars2-illumina-amplicon/example.primer.bed", ILLUMINA[1], r"F$", r"R$"),
        ("sars2-nanopore-amplicon/v5.3.2.primer.bed", NANOPORE[1], "LEFT", "RIGHT"),
        ("fastq-sars2/artic-v3.scheme.bed", NANOPORE[1], "LEFT", "RIGHT"),
    ],
)
def test_published_primer_schemes_are_read_whole(bed, fasta, left, right):
    (primers,) = read_primers(real_data(bed), read_reference(real_data(fasta))).values()
    rows = [line.split() for line in real_data(bed).read_text().splitlines()]
    for side, pattern in zip(primers, (left, right), strict=True):
        expected = {p for row in rows if re.search(pattern, row[3]) for p in range(int(row[1]), int(row[2]))}
        assert {p for start, stop in side for p in range(start, stop)} == expected


def test_primers_take_depth_from_nanopore_reads_only_where_they_lie():
    path, reference, contig = opened(NANOPORE)
    bed = path.with_name("v5.3.2.primer.bed")
    whole, masked = load(path, reference).only.depth(), load(path, reference, primers=bed).only.depth()
    near_primer = np.zeros(len(whole), bool)
    for start, stop in np.concatenate(read_primers(bed, reference)[contig]):
        near_primer[start - 12 : stop + 12] = True
    assert np.array_equal(whole[~near_primer], masked[~near_primer])
    assert whole[47:78].all()
    assert not masked[47:78].any()


def test_the_cram_of_a_reference_slice_loads_and_the_bam_of_the_whole_chromosome_is_refused():
    folder = real_data("human-1000g-chr17")
    reference = read_reference(folder / "mpileup.ref.fa")
    assert list(load(folder / "mpileup.1.cram", reference).samples) == ["HG00100"]
    with pytest.raises(InputError, match="contig 17 has 81,195,210 bases here, but 4,200 in the reference"):
        load(folder / "mpileup.1.bam", reference)
