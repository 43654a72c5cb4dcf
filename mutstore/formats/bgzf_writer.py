"""Writes BGZF, the blocked gzip of htslib, and a CSI index for a BED file in it.

The blocks are independent, so workers can compress their own parts of a file, which pysam's writer does not allow.
"""

from __future__ import annotations

import io
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from isal import isal_zlib

if TYPE_CHECKING:  # each subset job imports this afresh, and numpy is slow to load
    import numpy as np
    from numpy.typing import NDArray

_CONTENT_BYTES = 65_280  # of text in one block, as in htslib
_HEAD = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
END_BLOCK = _HEAD + b"\x1b\0\x03" + bytes(9)

_MIN_SHIFT = 14  # the smallest bins have 2 ** 14 bases
_LEVELS = 6  # each has bins 8 times as large, which reaches 2 ** 32
_BED_LAYOUT = (0x10000, 1, 2, 3, ord("#"), 0)  # 0-based; the columns of contig, start and end; comments; lines to skip


class BgzfBlock(NamedTuple):
    """Whole lines, compressed."""

    data: bytes
    start: int  # of the first line's interval
    stop: int  # the furthest of any line


def bgzf_compress(text: bytes | memoryview) -> bytes:
    """The text as BGZF blocks. ISA-L's level 1 packs it as well as zlib's, several times faster and without the GIL."""
    blocks = []
    for at in range(0, len(text), _CONTENT_BYTES):
        content = text[at : at + _CONTENT_BYTES]
        member = isal_zlib.compress(content, 1, 31)  # gzip's header is 10 bytes, where BGZF's is 18
        blocks += [_HEAD, struct.pack("<H", len(member) + 7), member[10:]]
    return b"".join(blocks)


class _Compressing(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, text: Any) -> int:
        self._file.write(bgzf_compress(text))
        return len(text)


@contextmanager
def bgzipped(file: BinaryIO) -> Iterator[BinaryIO]:
    """A stream that compresses into `file`. The end marker is written only on success, so a cut file shows as such."""
    with io.BufferedWriter(_Compressing(file), 16 * _CONTENT_BYTES) as stream:
        yield stream
    file.write(END_BLOCK)


def compress_lines(
    text: NDArray[np.uint8], line_ends: NDArray[np.int64], starts: NDArray[np.int64], stops: NDArray[np.int64]
) -> list[BgzfBlock]:
    """Blocks that each hold whole lines. `starts` and `stops` are the lines' intervals."""
    blocks = []
    line = 0
    at = 0
    while line < len(line_ends):
        following = max(int(line_ends.searchsorted(at + _CONTENT_BYTES, "right")), line + 1)
        end = int(line_ends[following - 1])
        blocks.append(BgzfBlock(bgzf_compress(text[at:end].data), int(starts[line]), int(stops[line:following].max())))
        line, at = following, end
    return blocks


class BedIndex:
    """A CSI index that files each block under the smallest bin that holds all its lines."""

    def __init__(self) -> None:
        self._chunks: defaultdict[str, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))

    def add(self, contig: str, start: int, stop: int, offset: int, size: int) -> None:
        """Files a block of `size` bytes at this `offset` of the file. Bins are numbered as in the CSI specification."""
        last = max(stop - 1, start)
        levels_up = min(-(-((start ^ last) >> _MIN_SHIFT).bit_length() // 3), _LEVELS)
        bin_number = ((1 << 3 * (_LEVELS - levels_up)) - 1) // 7 + (start >> _MIN_SHIFT + 3 * levels_up)
        self._chunks[contig][bin_number] += (offset << 16, offset + size << 16)

    def to_bytes(self) -> bytes:
        names = b"".join(name.encode() + b"\0" for name in self._chunks)
        layout = struct.pack("<7i", *_BED_LAYOUT, len(names)) + names
        parts = [
            b"CSI\1",
            struct.pack("<3i", _MIN_SHIFT, _LEVELS, len(layout)),
            layout,
            struct.pack("<i", len(self._chunks)),
        ]
        for bins in self._chunks.values():
            parts.append(struct.pack("<i", len(bins)))
            for number, offsets in sorted(bins.items()):
                parts.append(struct.pack(f"<IQi{len(offsets)}Q", number, 0, len(offsets) // 2, *offsets))
        return bgzf_compress(b"".join(parts)) + END_BLOCK
