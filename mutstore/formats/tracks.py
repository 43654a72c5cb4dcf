"""Writes tracks: rows of numbers along contigs, such as depths, as BED, TSV or CSV.

Rows are held as columns, so that millions can be written in a second. Workers format and compress them with a
`TrackEncoding`, and one thread puts the bytes in order in a `TrackFile`.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from mutstore.formats import _lines
from mutstore.formats.bgzf_writer import END_BLOCK, BedIndex, bgzf_compress, compress_lines
from mutstore.formats.output_files import atomic_file
from mutstore.formats.table_output import SEPARATORS, cell_text

if TYPE_CHECKING:
    import pyarrow


class LabelColumn(NamedTuple):
    """A column of text, as each row's index into `texts`. A text with separators in it makes several cells."""

    texts: Sequence[str]
    chosen: NDArray[np.int64]


class TrackRows(NamedTuple):
    """Consecutive rows on one contig."""

    contig: str
    starts: NDArray[np.int64]  # 0-based
    stops: NDArray[np.int64]
    values: Sequence[NDArray[Any] | LabelColumn]
    single_bases: bool = False  # outside BED, such rows have one position rather than a start and an end

    def _columns(self, zero_based: bool) -> list[NDArray[Any] | LabelColumn]:
        if zero_based:
            return [self.starts, self.stops, *self.values]
        if self.single_bases:
            return [self.stops, *self.values]
        return [self.starts + 1, self.stops, *self.values]

    def text(self, form: str, float_format: str = ".10g") -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """The lines, and the byte at which each ends."""
        columns = self._columns(zero_based=form == "bed")
        numbers = np.empty((len(columns), len(self.stops)), np.int64)
        labels: list[list[bytes] | None] = []
        for row, column in zip(numbers, columns, strict=True):
            if not isinstance(column, LabelColumn) and column.dtype.kind == "f":
                distinct, chosen = np.unique(column, return_inverse=True)
                column = LabelColumn([format(value, float_format) for value in distinct.tolist()], chosen)
            labels.append([text.encode() for text in column.texts] if isinstance(column, LabelColumn) else None)
            row[:] = column.chosen if isinstance(column, LabelColumn) else column
        return _lines.lines(cell_text(self.contig, form).encode(), numbers, labels, ord(SEPARATORS[form]))

    def arrow(self, schema: "pyarrow.Schema") -> "pyarrow.RecordBatch":
        import pyarrow as pa

        columns = [
            pa.array(column.texts).take(column.chosen) if isinstance(column, LabelColumn) else pa.array(column)
            for column in self._columns(zero_based=False)
        ]
        return pa.record_batch([pa.repeat(self.contig, len(self.stops)), *columns], names=schema.names).cast(schema)


class BlockExtent(NamedTuple):
    """What an index needs to know of a compressed block."""

    contig: str
    start: int
    stop: int
    size: int


class EncodedRows(NamedTuple):
    data: bytes
    extents: list[BlockExtent]


class TrackEncoding(NamedTuple):
    """Turns rows into the bytes of a file. It holds no file itself, so it can be sent to a worker."""

    form: str
    float_format: str
    bgzip: bool
    indexed: bool

    @staticmethod
    def of(path: Path | None, form: str, float_format: str = ".10g", indexed: bool = False) -> "TrackEncoding":
        bgzip = path is not None and path.suffix.lower() in (".gz", ".bgz")
        return TrackEncoding(form, float_format, bgzip, indexed)

    def encoded(self, rows: TrackRows) -> EncodedRows:
        text, line_ends = rows.text(self.form, self.float_format)
        if not self.bgzip:
            return EncodedRows(cast(bytes, text.data), [])  # a view, which spares a copy
        blocks = compress_lines(text, line_ends, rows.starts, rows.stops)
        extents = [BlockExtent(rows.contig, start, stop, len(data)) for data, start, stop in blocks if self.indexed]
        return EncodedRows(b"".join([block.data for block in blocks]), extents)


@dataclass
class TrackFile:
    """An open output. It counts its bytes, since the index needs the offset of each block."""

    encoding: TrackEncoding
    _stream: BinaryIO
    _index: BedIndex | None
    _offset: int = 0

    def write_header(self, line: str) -> None:
        self._offset += self._stream.write(bgzf_compress(line.encode()) if self.encoding.bgzip else line.encode())

    def append(self, write: Callable[[BinaryIO], None], extents: Iterable[BlockExtent]) -> None:
        """Calls `write` to add rows that are already in this file's encoding. `extents` describe their blocks."""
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
        index_draft = stack.enter_context(atomic_file(Path(f"{path}.csi"))) if index else None
        stream = sys.stdout.buffer
        if path:
            draft = stack.enter_context(atomic_file(path))
            has_other_compression = path.suffix in (".bz2", ".xz", ".zst")
            stream = stack.enter_context(xopen(draft, "wb", threads=0) if has_other_compression else draft.open("wb"))
        yield TrackFile(encoding, stream, index)
        stream.write(END_BLOCK if encoding.bgzip else b"")
        stream.flush()
        if index and index_draft:
            index_draft.write_bytes(index.to_bytes())
