"""BGZF, the series of small gzip blocks that a BAM file is. Faults are raised as `Damage`."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mutstore.formats.bgzf_writer import END_BLOCK
from mutstore.reads.bam._bgzf import Damage as Damage
from mutstore.reads.bam._bgzf import block_size, walk
from mutstore.reads.bam._bgzf import inflate as inflate

Bytes = NDArray[np.uint8]
# From one virtual offset up to another. A virtual offset is a block's place in the file, shifted left by 16 bits, plus
# a place in that block's content.
OffsetRange = tuple[int, int]

BLOCK_HEADER_SIZE = 18
_END_MARKER = END_BLOCK[10:]  # the bytes before these may vary


class FileSlice(NamedTuple):
    """Where some whole blocks lie in a file. It is small to send, and the worker that inflates it opens the file."""

    path: Path
    offset: int
    size: int
    within: slice = slice(None)  # the part of the inflated blocks that belongs to this slice

    def inflated(self) -> Bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return inflate(file.read(self.size))[self.within]


class StreamSlice(NamedTuple):
    """Whole blocks taken from a pipe."""

    blocks: bytes

    def inflated(self) -> Bytes:
        return inflate(self.blocks)


class CompressedSlice(Protocol):
    """A piece of a file that a worker can turn into uncompressed bytes."""

    def inflated(self) -> Bytes: ...


def is_bgzf(head: bytes) -> bool:
    return head[:4] == END_BLOCK[:4] and head[10:16] == END_BLOCK[10:16]


def check_end_marker(path: Path) -> None:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_END_MARKER), 0))
        if file.read() != _END_MARKER:
            raise Damage("it lacks the end-of-file block")


def next_block(stream: BinaryIO) -> bytes:
    """The next compressed block, or nothing at the end of the stream."""
    header = stream.read(BLOCK_HEADER_SIZE)
    return header and header + stream.read(block_size(header) - BLOCK_HEADER_SIZE)


def content_size(block: bytes) -> int:
    """The size of a block once it is inflated."""
    return int.from_bytes(block[-4:], "little")


def compressed_size(offsets: OffsetRange) -> int:
    begin, end = offsets
    return (end >> 16) - (begin >> 16)


def file_slices(path: Path, begin: int, end: int, slice_size: int) -> Iterator[FileSlice]:
    """Cuts what lies between two virtual offsets each time the blocks hold `slice_size` bytes, inflating nothing."""
    offset, skipped = divmod(begin, 1 << 16)
    end_block, end_within_block = divmod(end, 1 << 16)
    with path.open("rb", buffering=0) as file:
        while offset << 16 < end:
            last_block, stop, size_before_last = walk(file.fileno(), offset, end_block, slice_size)
            content_end = size_before_last + end_within_block if last_block == end_block else None
            yield FileSlice(path, offset, stop - offset, slice(skipped, content_end))
            offset = stop
            skipped = 0


def stream_slices(stream: BinaryIO, slice_size: int) -> Iterator[StreamSlice]:
    blocks = []
    size = 0
    while block := next_block(stream):
        blocks.append(block)
        size += content_size(block)
        if size >= slice_size:
            yield StreamSlice(b"".join(blocks))
            blocks = []
            size = 0
    if blocks:
        yield StreamSlice(b"".join(blocks))
