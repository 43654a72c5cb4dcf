"""Every record is seen once and in order, wherever the slices are cut."""

import gzip
import pickle
from array import array
from functools import partial

import pysam
import pytest

from mutstore.engine.pool import Engine
from mutstore.genome.reference import Reference
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.pileup.pileup import PileupRules, count_batch
from tests.reads.building import random_bases, simulated_reads, write_bam, write_blocks

GENOME = random_bases(300)
REFERENCE = Reference.from_sequences({"c": GENOME})


class ProcessEngine(Engine):
    def map(self, function, items, *, releases_gil=False):
        return super().map(function, items)


def mapped(function, path, engine, slice_size=1):
    with engine, AlignmentFile.at(path, path.parent).prepared(REFERENCE).open(slice_size=slice_size) as alignments:
        return list(alignments.map(function, engine))


@pytest.fixture
def path(tmp_path):
    return write_bam(tmp_path / "a.bam", {"c": 300}, simulated_reads(1, GENOME, 40))


def test_the_table_agrees_with_htslib(path):
    (records,) = [batch.records for batch in mapped(lambda batch: batch, path, Engine(1)) if len(batch.records)]
    columns = ["start", "flag", "mapping_quality", "bases", "mate_start", "template_length"]
    with pysam.AlignmentFile(path) as file:
        reads = list(file)
    assert records[columns].tolist() == [
        (r.reference_start, r.flag, r.mapping_quality, r.query_length, r.next_reference_start, r.template_length)
        for r in reads
    ]
    assert all(read.reference_end in (None, stop) for read, stop in zip(reads, records["stop"], strict=True))


@pytest.mark.parametrize("block_size", [53, 500, 4000])
def test_records_inside_a_tag_do_not_mislead_the_guess(path, tmp_path, block_size):
    decoys = b"".join(mapped(ReadBatch.to_bytes, path, Engine(1)))[:3000]
    with pysam.AlignmentFile(path) as reads, pysam.AlignmentFile(tmp_path / "b.bam", "wb", template=reads) as copy:
        for read in reads:
            read.set_tag("XX", array("B", decoys))
            copy.write(read)
    content = gzip.decompress((tmp_path / "b.bam").read_bytes())
    seen = b"".join(mapped(ReadBatch.to_bytes, write_blocks(tmp_path / "c.bam", content, block_size), Engine(2)))
    assert seen == content[content.index(b"c\0") + 6 :]


def test_slices_can_be_counted_in_other_processes(path, tmp_path):
    small = write_blocks(tmp_path / "b.bam", gzip.decompress(path.read_bytes()), 2000)
    function = partial(count_batch, PileupRules(REFERENCE, ("c",)))

    def shown(tallies):
        return [([counts.size for _, counts, _ in t.counts], t.unmatched, t.places) for t in tallies]

    expected = shown(pickle.loads(pickle.dumps(mapped(function, small, Engine(1)))))
    assert len(expected) > 3
    assert shown(mapped(function, small, ProcessEngine(2))) == expected
