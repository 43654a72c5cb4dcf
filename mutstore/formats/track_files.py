"""Writes rows along contigs as text. Workers format and compress them; one thread only puts the bytes in order."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from xopen import xopen

from mutstore.formats.bgzf_writer import END_BLOCK, BedIndex, blocks_of, compressed
from mutstore.formats.finished import finished_file
from mutstore.formats.track_rows import TrackRows


class Extent(NamedTuple):
    """What an index needs to know of a compressed block."""

    contig: str
    start: int
    stop: int
    size: int


class Encoded(NamedTuple):
    data: bytes
    extents: list[Extent]


class TrackEncoding(NamedTuple):
    """It does the work, anywhere."""

    form: str
    float_format: str
    bgzip: bool
    indexed: bool

    @staticmethod
    def of(path: Path | None, form: str, float_format: str = ".10g", indexed: bool = False) -> "TrackEncoding":
        return TrackEncoding(form, float_format, path is not None and path.suffix.lower() in (".gz", ".bgz"), indexed)

    def encoded(self, rows: TrackRows) -> Encoded:
        text, line_ends = rows.text(self.form, self.float_format)
        if not self.bgzip:
            return Encoded(cast(bytes, text.data), [])  # a view, which spares a copy
        blocks = blocks_of(text, line_ends, rows.starts, rows.stops)
        extents = [Extent(rows.contig, start, stop, len(data)) for data, start, stop in blocks if self.indexed]
        return Encoded(b"".join([block.data for block in blocks]), extents)


@dataclass
class TrackFile:
    encoding: TrackEncoding
    _stream: BinaryIO
    _index: BedIndex | None
    _offset: int = 0

    def write_header(self, line: str) -> None:
        self._offset += self._stream.write(compressed(line.encode()) if self.encoding.bgzip else line.encode())

    def append(self, write: Callable[[BinaryIO], None], extents: Iterable[Extent]) -> None:
        """`write` gives rows in this file's encoding."""
        write(self._stream)
        if self._index:
            for contig, start, stop, size in extents:
                self._index.add(contig, start, stop, self._offset, size)
                self._offset += size


@contextmanager
def track_file(
    path: Path | None, form: str, *, float_format: str = ".10g", indexed: bool = False
) -> Iterator[TrackFile]:
    """Standard output, or a file that appears once it is whole. A name that ends in .gz is bgzipped."""
    encoding = TrackEncoding.of(path, form, float_format, indexed)
    index = BedIndex() if indexed else None
    with ExitStack() as stack:
        index_draft = stack.enter_context(finished_file(Path(f"{path}.csi"))) if index else None
        stream = sys.stdout.buffer
        if path:
            draft = stack.enter_context(finished_file(path))
            other = path.suffix in (".bz2", ".xz", ".zst")
            stream = stack.enter_context(xopen(draft, "wb", threads=0) if other else draft.open("wb"))
        yield TrackFile(encoding, stream, index)
        stream.write(END_BLOCK if encoding.bgzip else b"")
        stream.flush()
        if index and index_draft:
            index_draft.write_bytes(index.to_bytes())
