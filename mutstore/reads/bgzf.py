"""BGZF, the series of small gzip blocks that a BAM file is. Faults are raised as `Damage`."""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import deflate
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# Gzip's magic number and flags; the extra field "BC"; the block's size less one.
_HEADER = struct.Struct("<4s6x6sH")
_MAGIC, _EXTRA = b"\x1f\x8b\x08\x04", b"\x06\x00BC\x02\x00"
_SMALLEST_BLOCK, _LARGEST_CONTENT = 28, 1 << 16
_END_MARKER = _HEADER.pack(_MAGIC, _EXTRA, _SMALLEST_BLOCK - 1)[10:] + b"\x03" + bytes(9)


class Damage(Exception):
    """Bytes that cannot be what a file was written with. Whoever knows the file's name turns it into an InputError."""


class FileSlice(NamedTuple):
    """Whole blocks of a file. It is small to send, and whoever inflates it opens the file anew."""

    path: Path
    offset: int
    size: int
    wanted: slice = slice(None)  # of the content

    def inflated(self) -> Bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return inflate(file.read(self.size))[self.wanted]


class StreamSlice(NamedTuple):
    """Whole blocks taken from a pipe."""

    blocks: bytes

    def inflated(self) -> Bytes:
        return inflate(self.blocks)


Slice = FileSlice | StreamSlice


def is_bgzf(head: bytes) -> bool:
    return head.startswith(_MAGIC) and head[10:16] == _EXTRA


def check_end_marker(path: Path) -> None:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_END_MARKER), 0))
        if file.read() != _END_MARKER:
            raise Damage("it lacks the end-of-file block")


def next_block(stream: BinaryIO) -> bytes:
    """Empty at the end of the stream."""
    header = stream.read(_HEADER.size)
    return header and header + stream.read(_block_size(header) - _HEADER.size)


def file_slices(path: Path, begin: int, end: int, content_size: int) -> Iterator[FileSlice]:
    """Cuts what lies between two virtual offsets each time the blocks hold `content_size` bytes, inflating nothing."""
    (offset, skipped), (last_block, last_bytes) = divmod(begin, 1 << 16), divmod(end, 1 << 16)
    with path.open("rb", buffering=0) as file:
        header, stop, content = os.pread(file.fileno(), _HEADER.size, offset), offset, 0
        while header and stop << 16 < end:
            kept = content + last_bytes if stop == last_block else None
            stop += _block_size(header)
            joint = os.pread(file.fileno(), 4 + _HEADER.size, stop - 4)
            header = joint[4:]
            content += int.from_bytes(joint[:4], "little")
            if max(content, stop - offset) >= content_size or not header or stop << 16 >= end:
                yield FileSlice(path, offset, stop - offset, slice(skipped, kept))
                offset, skipped, content = stop, 0, 0


def stream_slices(stream: BinaryIO, content_size: int) -> Iterator[StreamSlice]:
    blocks, content = [], 0
    while block := next_block(stream):
        blocks.append(block)
        content += int.from_bytes(block[-4:], "little")
        if content >= content_size:
            yield StreamSlice(b"".join(blocks))
            blocks, content = [], 0
    if blocks:
        yield StreamSlice(b"".join(blocks))


def inflate(blocks: bytes) -> Bytes:
    """The content of whole blocks. libdeflate works without the GIL, and checks each block's length and CRC."""
    view, at, parts = memoryview(blocks), 0, []
    while at < len(blocks):
        stop = at + _block_size(blocks[at : at + _HEADER.size])
        size = int.from_bytes(blocks[stop - 4 : stop], "little")
        if stop > len(blocks) or size > _LARGEST_CONTENT:
            raise Damage("a compressed block is cut short")
        parts.append((view[at:stop], size))
        at = stop
    content = np.empty(sum(size for _, size in parts), np.uint8)
    target, at = content.data, 0
    try:
        for block, size in parts:
            # `deflate` takes a block's word for it that it is empty.
            target[at : at + size] = deflate.gzip_decompress(block) if size else zlib.decompress(block, 31)
            at += size
    except (deflate.DeflateError, zlib.error, ValueError) as error:
        raise Damage("a compressed block fails its checksum") from error
    return content


def _block_size(header: bytes) -> int:
    size = int.from_bytes(header[16:18], "little") + 1
    if len(header) < _HEADER.size or not is_bgzf(header) or size < _SMALLEST_BLOCK:
        raise Damage("a compressed block does not begin where the last one ends")
    return size
