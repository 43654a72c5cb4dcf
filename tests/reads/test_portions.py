"""The portions of a BAM hold each record once, wherever its blocks end."""

import gzip
import random

import pysam
import pytest

from mutstore.engine.pool import Engine
from mutstore.reads.bam import splitting
from mutstore.reads.bam.alignment_file import AlignmentFile, file_splits
from tests.reads.building import Read, write_bam, write_blocks


@pytest.mark.parametrize("block_size", [70, 333, 5000])
def test_portions_hold_each_record_once(tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(splitting, "_BLOCKS_FOLLOWED", [32 if block_size < 999 else 2])
    sizes = random.Random(block_size).choices([1, 30, 400], k=300)
    reads = [Read(position, f"{size}M", "A" * size) for position, size in enumerate(sizes, 1)]
    bam = write_bam(tmp_path / "a.bam", {"c": 999}, reads)
    bam = write_blocks(tmp_path / "cut.bam", gzip.decompress(bam.read_bytes()), block_size)
    several, found = file_splits(bam, bam.stat().st_size // 9), []
    for portion in several:
        with AlignmentFile.at(bam, tmp_path).restricted_to(portion).open() as alignments:
            for starts in alignments.map(lambda batch: batch.records["start"].tolist(), Engine(1)):
                found += starts
    with pysam.AlignmentFile(bam) as judge:
        assert found == [read.reference_start for read in judge]
    assert len(several) > 4
