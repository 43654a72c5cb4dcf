"""Looks into the middle of a BAM file without an index."""

from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mutstore.formats.bgzf_writer import END_BLOCK
from mutstore.reads.bam import _records, bgzf
from mutstore.reads.bam.batch import Batch
from mutstore.reads.bam.bgzf import Damage
from mutstore.reads.bam.header import read_header

_LARGEST_BLOCK = 1 << 16
_MOST_BLOCKS = 256  # in which to find a whole record


class Probe(NamedTuple):
    batch: Batch  # never empty
    size: int  # of its blocks, in the file
    offsets: list[int]  # of each block, in the file
    starts: list[int]  # and in the batch's data

    def address(self, number: int) -> int:
        """The virtual offset of one of the records."""
        at = int(self.batch.records["offset"][number])
        block = bisect_right(self.starts, at) - 1
        return self.offsets[block] << 16 | at - self.starts[block]


def first_record(path: Path) -> int:
    """Its virtual offset."""
    with path.open("rb") as file:
        left_over, end = len(read_header(file)[1]), file.tell()
        file.seek(0)
        while file.tell() < end:
            offset, block = file.tell(), bgzf.next_block(file)
    return offset << 16 | int.from_bytes(block[-4:], "little") - left_over if left_over else end << 16


def records_near(path: Path, offset: int, contigs: int, least_blocks: int = 1) -> Probe | None:
    """A guess at the first records in the blocks from a byte on."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            if (offset := _next_block(path, offset, file.read(2 * _LARGEST_BLOCK))) < 0:
                return None
            file.seek(offset)
            offsets: list[int] = []
            contents: list[bgzf.Bytes] = []
            while len(offsets) < _MOST_BLOCKS:
                for _ in range(len(offsets) or least_blocks):
                    offsets.append(file.tell())
                    contents.append(bgzf.inflate(bgzf.next_block(file)))
                data = np.concatenate(contents)
                if (first := _records.guess_first_record(data, contigs)) < len(data):
                    starts = list(accumulate(map(len, contents), initial=0))
                    return Probe(Batch.parse(data, contigs, first)[0], file.tell() - offset, offsets, starts)
    except Damage:
        pass  # whoever reads the file in order reports it
    return None


def _next_block(path: Path, offset: int, content: bytes) -> int:
    """Bytes that only look like a block lie inside a true one, so what follows them soon stops looking like blocks."""
    at = content.find(END_BLOCK[:4])
    while at >= 0:
        end = min(offset + at + _LARGEST_BLOCK, path.stat().st_size)
        try:
            next(bgzf.file_slices(path, offset + at << 16, end << 16, 1 << 40))
        except Damage:
            at = content.find(END_BLOCK[:4], at + 1)
        else:
            return offset + at
    return -1
