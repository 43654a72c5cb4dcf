"""Sends rows of depth to a table or a file. Workers do the formatting, and the caller only appends the bytes.

On a cluster each task encodes its own rows (`RowSaver`). A run of equal depth may cross the border between two tasks,
so a task leaves its first and last run unencoded, and the driver joins those (`RowJoiner`).
"""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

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

FORMATS = ("tsv", "csv", "bed", "json", *COLUMNAR_FORMATS)

_PART_SIZE = 16 << 20


class SavedRows(NamedTuple):
    """Rows that a worker has encoded."""

    part: OutputPart
    extents: list[BlockExtent]  # for the file's index


RowsPiece = SavedRows | TrackRows  # the latter is a single row, which may go on in another task
RowsWork = RowsTask | RowsPiece  # rows that are still to be computed, or that a cluster's task has made
RowEncoder = Callable[[TrackRows], EncodedRows]


def chosen_format(form: str | None, path: Path | None) -> str:
    form = form or format_of(path, FORMATS) or "tsv"
    if form not in FORMATS:
        raise UsageError(f"`format=` must be one of {', '.join(FORMATS)}")
    return form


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
    """Appends each task's rows to its file. The engine must be local, since open files cannot be sent."""
    for file, saved in engine.map(_encode, tasks, releases_gil=True):
        file.append(saved.part.append_to, saved.extents)


def _encode(task: tuple[TrackFile, RowsWork]) -> tuple[TrackFile, SavedRows]:
    file, work = task
    if isinstance(work, SavedRows):
        return file, work
    data, extents = file.encoding.encoded(_computed(work))
    return file, SavedRows(part_in_memory(data), extents)


def _computed(work: RowsTask | TrackRows) -> TrackRows:
    return work if isinstance(work, TrackRows) else work()


def batches_of(
    columns: Mapping[str, type], tasks: Iterable[RowsWork], engine: Engine
) -> Iterator["pyarrow.RecordBatch"]:
    """The rows as Arrow batches, none of them empty."""
    for batches in engine.map(partial(_arrow_batches, arrow_schema(columns)), tasks, releases_gil=True):
        yield from (batch for batch in batches if len(batch))


def _arrow_batches(schema: "pyarrow.Schema", work: RowsWork) -> Iterable["pyarrow.RecordBatch"]:
    return _read_saved_batches(work) if isinstance(work, SavedRows) else [_computed(work).arrow(schema)]


def _read_saved_batches(saved: SavedRows) -> Iterator["pyarrow.RecordBatch"]:
    import pyarrow as pa

    data = io.BytesIO()
    saved.part.append_to(data)
    streams = pa.BufferReader(data.getbuffer())
    while streams.tell() < saved.part.size:
        yield from pa.ipc.open_stream(streams)


# On a cluster


def row_encoder(columns: Mapping[str, type], form: str | None, path: Path | None) -> RowEncoder:
    """How a task encodes its rows: as the text that `write_rows` appends, or else as Arrow for `batches_of`."""
    if form and form in SEPARATORS:
        return TrackEncoding.of(path, form).encoded
    return partial(_as_arrow_stream, columns)


def _as_arrow_stream(columns: Mapping[str, type], rows: TrackRows) -> EncodedRows:
    from pyarrow import ipc

    batch = rows.arrow(arrow_schema(columns))
    data = io.BytesIO()
    options = ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with ipc.new_stream(data, batch.schema, options=options) as stream:
        stream.write(batch)
    return EncodedRows(data.getvalue(), [])


class RowSaver:
    """Encodes a task's rows for one output. If the rows `are_runs`, the first and the last are left unencoded."""

    def __init__(self, encode: RowEncoder, save_part: PartSaver, are_runs: bool) -> None:
        self._encode = encode
        self._save_part = save_part
        self._are_runs = are_runs
        self._pieces: list[RowsPiece] = []
        self._unsaved: list[EncodedRows] = []
        self._unsaved_size = 0
        self._latest: TrackRows | None = None  # held back, in case it has the last row

    def add(self, rows: TrackRows) -> None:
        if self._are_runs and not self._pieces and len(rows.stops):
            self._pieces.append(_sliced(rows, slice(1)))
            rows = _sliced(rows, slice(1, None))
        if len(rows.stops):
            self._encode_latest()
            self._latest = rows

    def finish(self) -> list[RowsPiece]:
        last_row = []
        if self._are_runs and self._latest:
            last_row.append(_sliced(self._latest, slice(-1, None)))
            self._latest = _sliced(self._latest, slice(-1))
        self._encode_latest()
        self._save()
        return [*self._pieces, *last_row]

    def _encode_latest(self) -> None:
        if self._latest and len(self._latest.stops):
            self._unsaved.append(self._encode(self._latest))
            self._unsaved_size += len(self._unsaved[-1].data)
        if self._unsaved_size >= _PART_SIZE:
            self._save()

    def _save(self) -> None:
        if self._unsaved:
            part = self._save_part(b"".join(encoded.data for encoded in self._unsaved))
            self._pieces.append(SavedRows(part, [extent for encoded in self._unsaved for extent in encoded.extents]))
            self._unsaved = []
            self._unsaved_size = 0


class RowJoiner:
    """Takes the pieces of one output in order, and makes one row of two that touch and have the same values."""

    def __init__(self) -> None:
        self._open_row: TrackRows | None = None

    def add(self, pieces: Iterable[RowsPiece]) -> Iterator[RowsPiece]:
        for piece in pieces:
            if isinstance(piece, SavedRows):
                yield from self.finish()
                yield piece
            elif self._open_row and _continues(self._open_row, piece):
                self._open_row = self._open_row._replace(stops=piece.stops)
            else:
                yield from self.finish()
                self._open_row = piece

    def finish(self) -> list[RowsPiece]:
        row = self._open_row
        self._open_row = None
        return [row] if row else []


def _continues(row: TrackRows, next_row: TrackRows) -> bool:
    touches = row.contig == next_row.contig and row.stops[0] == next_row.starts[0]
    return bool(touches and _first_values(row) == _first_values(next_row))


def _first_values(rows: TrackRows) -> list[Any]:
    return [column.chosen[0] if isinstance(column, LabelColumn) else column[0] for column in rows.values]


def _sliced(rows: TrackRows, chosen: slice) -> TrackRows:
    values = [
        column._replace(chosen=column.chosen[chosen]) if isinstance(column, LabelColumn) else column[chosen]
        for column in rows.values
    ]
    return rows._replace(starts=rows.starts[chosen], stops=rows.stops[chosen], values=values)
