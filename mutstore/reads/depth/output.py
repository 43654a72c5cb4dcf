"""Sends rows of depth to a table or a file, with the formatting done by the workers."""

import io
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mutstore.engine.parts import held
from mutstore.engine.pool import Engine
from mutstore.errors import UsageError
from mutstore.formats.table import ColumnarTable, arrow_schema
from mutstore.formats.table_output import COLUMNAR_FORMATS, SEPARATORS, cell_text, format_of, write_table
from mutstore.formats.tracks import EncodedRows, TrackEncoding, TrackFile, TrackRows, track_file
from mutstore.reads.depth.cluster.kept_rows import Encode, Kept, Piece
from mutstore.reads.depth.shapes import Task

if TYPE_CHECKING:
    import pyarrow

FORMATS = ("tsv", "csv", "bed", "json", *COLUMNAR_FORMATS)

Work = Task | Piece


def chosen_format(form: str | None, path: Path | None) -> str:
    form = form or format_of(path, FORMATS) or "tsv"
    if form not in FORMATS:
        raise UsageError(f"`format=` must be one of {', '.join(FORMATS)}")
    return form


def encoder(columns: Mapping[str, type], form: str | None, path: Path | None) -> Encode:
    """How a cluster's task keeps its rows for `write_rows` or, with no format, for `batches_of`."""
    return TrackEncoding.of(path, form).encoded if form and form in SEPARATORS else partial(_as_arrow, columns)


def _as_arrow(columns: Mapping[str, type], rows: TrackRows) -> EncodedRows:
    from pyarrow import ipc

    batch, options = rows.arrow(arrow_schema(columns)), ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with ipc.new_stream(data := io.BytesIO(), batch.schema, options=options) as stream:
        stream.write(batch)
    return EncodedRows(data.getvalue(), [])


def batches_of(columns: Mapping[str, type], tasks: Iterable[Work], engine: Engine) -> Iterator["pyarrow.RecordBatch"]:
    for batches in engine.map(partial(_batches, arrow_schema(columns)), tasks, releases_gil=True):
        yield from (batch for batch in batches if len(batch))


def _batches(schema: "pyarrow.Schema", work: Work) -> Iterable["pyarrow.RecordBatch"]:
    return _kept_batches(work) if isinstance(work, Kept) else [_rows(work).arrow(schema)]


def _kept_batches(kept: Kept) -> Iterator["pyarrow.RecordBatch"]:
    import pyarrow as pa

    kept.part.append_to(data := io.BytesIO())
    streams = pa.BufferReader(data.getbuffer())
    while streams.tell() < kept.part.size:
        yield from pa.ipc.open_stream(streams)


def write_rows(
    columns: Mapping[str, type], tasks: Iterable[Work], form: str, path: Path | None, header: list[str], engine: Engine
) -> None:
    """`header` is the first line's cells in a text format; it may be empty."""
    if form not in SEPARATORS:
        write_table(ColumnarTable(columns, lambda: batches_of(columns, tasks, engine)), form, path)
        return
    with track_file(path, form) as file:
        if header:
            file.write_header(SEPARATORS[form].join(cell_text(cell, form) for cell in header) + "\n")
        write_tasks(((file, task) for task in tasks), engine)


def write_tasks(tasks: Iterable[tuple[TrackFile, Work]], engine: Engine) -> None:
    """The engine is one of this machine."""
    for file, kept in engine.map(_encoded, tasks, releases_gil=True):
        file.append(kept.part.append_to, kept.extents)


def _encoded(given: tuple[TrackFile, Work]) -> tuple[TrackFile, Kept]:
    file, work = given
    if isinstance(work, Kept):
        return file, work
    data, extents = file.encoding.encoded(_rows(work))
    return file, Kept(held(data), extents)


def _rows(work: Task | TrackRows) -> TrackRows:
    return work if isinstance(work, TrackRows) else work()
