"""Sends rows of depth to a table or a file, with the formatting done by the workers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mutstore.depth.shapes import Task
from mutstore.engine.pool import Engine
from mutstore.errors import UsageError
from mutstore.formats.output import COLUMNAR_FORMATS, SEPARATORS, cell_text, format_of, write_table
from mutstore.formats.table import ColumnarTable, arrow_schema
from mutstore.formats.track_files import TrackFile, track_file

if TYPE_CHECKING:
    import pyarrow

FORMATS = ("tsv", "csv", "bed", "json", *COLUMNAR_FORMATS)


def chosen_format(form: str | None, path: Path | None) -> str:
    form = form or format_of(path, FORMATS) or "tsv"
    if form not in FORMATS:
        raise UsageError(f"--format must be one of {', '.join(FORMATS)}")
    return form


def batches_of(columns: Mapping[str, type], tasks: Iterable[Task], engine: Engine) -> Iterator["pyarrow.RecordBatch"]:
    schema = arrow_schema(columns)
    return (batch for batch in engine.map(lambda task: task().arrow(schema), tasks, releases_gil=True) if len(batch))


def write_rows(
    columns: Mapping[str, type], tasks: Iterable[Task], form: str, path: Path | None, header: list[str], engine: Engine
) -> None:
    """`header` is the first line's cells in a text format; it may be empty."""
    if form not in SEPARATORS:
        write_table(ColumnarTable(columns, lambda: batches_of(columns, tasks, engine)), form, path)
        return
    with track_file(path, form) as file:
        if header:
            file.write_header(SEPARATORS[form].join(cell_text(cell, form) for cell in header) + "\n")
        write_tasks(((file, task) for task in tasks), engine)


def write_tasks(tasks: Iterable[tuple[TrackFile, Task]], engine: Engine) -> None:
    for write in engine.map(_encoded, tasks, releases_gil=True):
        write()


def _encoded(work: tuple[TrackFile, Task]) -> Callable[[], object]:
    file, task = work
    return file.encoded(task())
