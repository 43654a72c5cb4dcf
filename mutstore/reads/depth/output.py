"""Sends rows of depth to a table or a file, with the formatting done by the workers."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.output_parts import OutputPart, PartSaver, part_in_memory
from mutstore.engine.pool import Engine
from mutstore.errors import UsageError
from mutstore.formats.table import ColumnarTable, arrow_schema
from mutstore.formats.table_output import COLUMNAR_FORMATS, SEPARATORS, cell_text, format_of, write_table
from mutstore.formats.tracks import (
    BlockExtent,
    EncodedRows,
    LabelColumn,
    TrackEncoding,
    TrackFile,
    TrackRows,
    track_file,
)
from mutstore.reads.depth.shapes import RowsTask

if TYPE_CHECKING:
    import pyarrow


# JOINED: Rows that a worker has encoded, and the joining of those that a seam between two tasks cut apart.


RowEncoder = Callable[[TrackRows], EncodedRows]

_PART_SIZE = 16 << 20


class SavedRows(NamedTuple):
    part: OutputPart
    extents: list[BlockExtent]


RowsPiece = SavedRows | TrackRows  # the latter is a single row, which may go on in another task


class RowSaver:
    """A task's rows for one output. If they are runs, the first and the last are left as they are."""

    def __init__(self, encode: RowEncoder, keep: PartSaver, are_runs: bool) -> None:
        self._encode, self._keep, self._are_runs = encode, keep, are_runs
        self._pieces: list[RowsPiece] = []
        self._encoded: list[EncodedRows] = []
        self._size = 0
        self._latest: TrackRows | None = None

    def add(self, rows: TrackRows) -> None:
        if self._are_runs and not self._pieces and len(rows.stops):
            self._pieces.append(_some(rows, slice(1)))
            rows = _some(rows, slice(1, None))
        if len(rows.stops):
            self._pack(self._latest)
            self._latest = rows

    def pieces(self) -> list[RowsPiece]:
        last = []
        if self._are_runs and self._latest:
            self._latest, last = _some(self._latest, slice(-1)), [_some(self._latest, slice(-1, None))]
        self._pack(self._latest)
        self._flush()
        return [*self._pieces, *last]

    def _pack(self, rows: TrackRows | None) -> None:
        if rows and len(rows.stops):
            self._encoded.append(self._encode(rows))
            self._size += len(self._encoded[-1].data)
        if self._size >= _PART_SIZE:
            self._flush()

    def _flush(self) -> None:
        if self._encoded:
            part = self._keep(b"".join(own.data for own in self._encoded))
            self._pieces.append(SavedRows(part, [extent for own in self._encoded for extent in own.extents]))
            self._encoded, self._size = [], 0


class RowJoiner:
    """The pieces of one output, in order. Two runs are one if they touch and have the same values."""

    def __init__(self) -> None:
        self._open: TrackRows | None = None

    def add(self, pieces: Iterable[RowsPiece]) -> Iterator[RowsPiece]:
        for piece in pieces:
            if isinstance(piece, SavedRows):
                yield from self.finish()
                yield piece
            elif self._open and _facts(self._open, self._open.stops) == _facts(piece, piece.starts):
                self._open = self._open._replace(stops=piece.stops)
            else:
                yield from self.finish()
                self._open = piece

    def finish(self) -> list[RowsPiece]:
        row, self._open = self._open, None
        return [row] if row else []


def _facts(row: TrackRows, edge: NDArray[np.int64]) -> list[Any]:
    return [row.contig, edge[0], *((own.chosen if isinstance(own, LabelColumn) else own)[0] for own in row.values)]


def _some(rows: TrackRows, chosen: slice) -> TrackRows:
    values = [
        own._replace(chosen=own.chosen[chosen]) if isinstance(own, LabelColumn) else own[chosen] for own in rows.values
    ]
    return rows._replace(starts=rows.starts[chosen], stops=rows.stops[chosen], values=values)


FORMATS = ("tsv", "csv", "bed", "json", *COLUMNAR_FORMATS)

RowsWork = RowsTask | RowsPiece


def chosen_format(form: str | None, path: Path | None) -> str:
    form = form or format_of(path, FORMATS) or "tsv"
    if form not in FORMATS:
        raise UsageError(f"`format=` must be one of {', '.join(FORMATS)}")
    return form


def row_encoder(columns: Mapping[str, type], form: str | None, path: Path | None) -> RowEncoder:
    """How a cluster's task keeps its rows for `write_rows` or, with no format, for `batches_of`."""
    return TrackEncoding.of(path, form).encoded if form and form in SEPARATORS else partial(_as_arrow, columns)


def _as_arrow(columns: Mapping[str, type], rows: TrackRows) -> EncodedRows:
    from pyarrow import ipc

    batch, options = rows.arrow(arrow_schema(columns)), ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with ipc.new_stream(data := io.BytesIO(), batch.schema, options=options) as stream:
        stream.write(batch)
    return EncodedRows(data.getvalue(), [])


def batches_of(
    columns: Mapping[str, type], tasks: Iterable[RowsWork], engine: Engine
) -> Iterator["pyarrow.RecordBatch"]:
    for batches in engine.map(partial(_batches, arrow_schema(columns)), tasks, releases_gil=True):
        yield from (batch for batch in batches if len(batch))


def _batches(schema: "pyarrow.Schema", work: RowsWork) -> Iterable["pyarrow.RecordBatch"]:
    return _kept_batches(work) if isinstance(work, SavedRows) else [_rows(work).arrow(schema)]


def _kept_batches(kept: SavedRows) -> Iterator["pyarrow.RecordBatch"]:
    import pyarrow as pa

    kept.part.append_to(data := io.BytesIO())
    streams = pa.BufferReader(data.getbuffer())
    while streams.tell() < kept.part.size:
        yield from pa.ipc.open_stream(streams)


def write_rows(
    columns: Mapping[str, type],
    tasks: Iterable[RowsWork],
    form: str,
    path: Path | None,
    header: list[str],
    engine: Engine,
) -> None:
    """`header` is the first line's cells in a text format; it may be empty."""
    if form not in SEPARATORS:
        write_table(ColumnarTable(columns, lambda: batches_of(columns, tasks, engine)), form, path)
        return
    with track_file(path, form) as file:
        if header:
            file.write_header(SEPARATORS[form].join(cell_text(cell, form) for cell in header) + "\n")
        write_tasks(((file, task) for task in tasks), engine)


def write_tasks(tasks: Iterable[tuple[TrackFile, RowsWork]], engine: Engine) -> None:
    """The engine is one of this machine."""
    for file, kept in engine.map(_encoded, tasks, releases_gil=True):
        file.append(kept.part.append_to, kept.extents)


def _encoded(given: tuple[TrackFile, RowsWork]) -> tuple[TrackFile, SavedRows]:
    file, work = given
    if isinstance(work, SavedRows):
        return file, work
    data, extents = file.encoding.encoded(_rows(work))
    return file, SavedRows(part_in_memory(data), extents)


def _rows(work: RowsTask | TrackRows) -> TrackRows:
    return work if isinstance(work, TrackRows) else work()
