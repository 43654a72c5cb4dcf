"""Generated reads against a brute-force count, however the file is cut, ordered and encoded."""

import gzip
import random

import numpy as np
import pytest

from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.reads.pileup import pileup
from tests.reads.building import (
    digests,
    load,
    random_bases,
    repetitive_bases,
    simulated_reads,
    write_bam,
    write_blocks,
    write_cram,
)
from tests.reads.naive import naive_count


def assert_as_naive(path, reference, slice_size, **options):
    sample = load(path, reference, slice_size, **options).only
    depth, calls = naive_count(path, reference, "c", **options)
    assert np.array_equal(sample.depth(), depth)
    assert sample.calls() == calls
    assert {key.split("-")[1] for key in calls} >= {"DEL", "INS"}


def in_small_blocks(path, block_size):
    return write_blocks(path.with_name("small.bam"), gzip.decompress(path.read_bytes()), block_size)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.long_after(8)
def test_generated_reads_equal_the_naive_count(tmp_path, seed):
    rng = random.Random(seed)
    genome = repetitive_bases(200, seed) + "NNR" + repetitive_bases(200, -seed)
    reference = Reference.from_sequences({"c": genome})
    path = write_bam(tmp_path / "a.bam", reference.lengths, simulated_reads(seed, genome, 300), sort=seed % 4 > 0)
    assert_as_naive(
        in_small_blocks(path, rng.choice([700, 5000])),
        reference,
        rng.choice([1, 10_000, 10**7]),
        min_base_quality=rng.choice([0, 13, 30]),
        min_mapping_quality=rng.choice([0, 20]),
        min_fraction=rng.choice([0, 0.03, 0.1]),
        min_depth=rng.choice([1, 10]),
    )


@pytest.fixture(scope="module")
def long_genome():
    return random_bases(REGION_SIZE - 150) + "A" * 7 + repetitive_bases(140, 5) + "C" * 8 + repetitive_bases(300, 6)


@pytest.mark.parametrize("seed", range(4))
def test_reads_across_a_region_border_equal_the_naive_count(tmp_path, long_genome, seed):
    reference = Reference.from_sequences({"c": long_genome})
    reads = simulated_reads(seed, long_genome, 150, REGION_SIZE - 100, REGION_SIZE + 60)
    path = write_bam(tmp_path / "a.bam", reference.lengths, reads, sort=seed > 0)
    assert_as_naive(in_small_blocks(path, 900), reference, 2000, min_fraction=0, min_depth=5)


@pytest.fixture(scope="module")
def two_contigs(tmp_path_factory):
    sequences = {"c": repetitive_bases(400, 1), "empty": "ACGT", "d": repetitive_bases(300, 2)}
    reads = [
        read._replace(contig=contig, group=f"g{len(read.name) % 2}", bases=read.bases.replace("=", "A"))
        for contig in "cd"
        for read in simulated_reads(3, sequences[contig], 250)
    ]
    reference, groups = Reference.from_sequences(sequences), {"g0": "first", "g1": "second"}
    folder = tmp_path_factory.mktemp("reads")
    write_bam(folder / "unsorted.bam", reference.lengths, reads, groups, sort=False)
    path = write_bam(folder / "a.bam", reference.lengths, reads, groups)
    expected = digests(load(path, reference))
    assert [len(pieces) for pieces in expected.values()] == [6, 6]
    return path, reference, sequences, expected


@pytest.mark.parametrize("workers", [1, 2, 5])
@pytest.mark.parametrize(("block_size", "slice_size"), [(97, 1), (97, 5000), (3001, 1), (60_000, 10**7)])
@pytest.mark.long_after(4)
def test_output_is_the_same_for_any_workers_and_slices(two_contigs, workers, block_size, slice_size):
    path, reference, _, expected = two_contigs
    assert digests(load(in_small_blocks(path, block_size), reference, slice_size, workers=workers)) == expected


def test_sam_cram_and_unsorted_files_equal_the_bam(two_contigs, capfd):
    path, reference, sequences, expected = two_contigs
    zipped = path.with_name("a.sam.gz")
    zipped.write_bytes(gzip.compress(path.with_suffix(".sam").read_bytes().replace(b"\n", b"\r\n")))
    cram = write_cram(path.with_name("a.cram"), path, sequences)
    capfd.readouterr()
    for other in [path.with_suffix(".sam"), zipped, cram, path.with_name("unsorted.bam")]:
        assert digests(load(other, reference, 20_000, workers=2)) == expected
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.bam", "unsorted.bam"])
def test_spilling_mates_and_compacting_counts_change_nothing(two_contigs, monkeypatch, name):
    path, reference, _, expected = two_contigs
    monkeypatch.setattr(pileup, "_HELD_IN_MEMORY", 1500)
    monkeypatch.setattr(pileup, "_WORTH_COMPACTING", 20)
    assert digests(load(in_small_blocks(path.with_name(name), 1000), reference, 1)) == expected
