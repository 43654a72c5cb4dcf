"""The cells of a table of coverage, as text, a workbook, or the JSON, Parquet or ORC of `mutstore coverage`."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mutstore.errors import InputError
from mutstore.formats.bed import BED_DIRECTIVE
from mutstore.formats.input_files import open_bytes
from mutstore.formats.lists import numbered_lines
from mutstore.formats.sheets.delimited import NumberedCells, split_records

if TYPE_CHECKING:
    import pyarrow

SPACES = " "  # as a separator, any run of them
PARQUET, ORC, JSON = "parquet", "orc", "json"

_HEAD_ROWS, _HEAD_CHARACTERS = 500, 1 << 20
_SIGNATURES = {PARQUET: rb"PAR1", ORC: rb"ORC[^ -~\t]", JSON: rb'\s*\[?\s*\{\s*"contig"'}
_OBJECT = re.compile(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*")*\}')


class TableHead(NamedTuple):
    """A file's first rows. They begin with any title and comments."""

    form: str  # the separator, or one of the formats with named columns
    rows: list[NumberedCells]
    is_whole: bool


def head_of(path: Path) -> TableHead:
    with open_bytes(path) as file:
        start = file.stream.read(64)
    form = next((form for form, signature in _SIGNATURES.items() if re.match(signature, start)), "")
    if form:
        rows = list(islice(rows_of(path, form), _HEAD_ROWS))
        return TableHead(form, rows, len(rows) < _HEAD_ROWS)
    lines, size, is_whole = [], 0, True
    with closing(numbered_lines(path)) as numbered:  # type: ignore[type-var]
        for number, line in numbered:
            lines.append((number, line))
            if len(lines) == _HEAD_ROWS or (size := size + len(line)) > _HEAD_CHARACTERS:
                is_whole = False
                break
    plain = [line for _, line in lines if line.strip() and not BED_DIRECTIVE.match(line)]
    # Commas come after semicolons, which are used where numbers have decimal commas.
    form = next((mark for mark in "\t;," if 2 * sum(mark in line.strip() for line in plain) >= len(plain)), SPACES)
    return TableHead(form, list(_split(iter(lines), form)), is_whole)


def rows_of(path: Path, form: str) -> Iterator[NumberedCells]:
    """One at a time, which is slow, but takes whatever a person may have typed."""
    if form == JSON:
        objects = (json.loads(found) for text in _json_lines(path) for found in _OBJECT.findall(text))
        return _under_their_names(objects)
    if form in (PARQUET, ORC):
        batches = columnar_batches(path, form)
        slices = (batch.slice(at, _HEAD_ROWS) for batch in batches for at in range(0, len(batch), _HEAD_ROWS))
        return _under_their_names(row for rows in slices for row in rows.to_pylist())
    return _split(numbered_lines(path), form)


def _json_lines(path: Path) -> Iterator[str]:
    """Joined so that each ends with an object."""
    text = ""
    for _, line in numbered_lines(path):
        text += line
        if line.rstrip(" ,]\r\n").endswith("}"):
            yield text
            text = ""


def _under_their_names(objects: Iterator[dict[str, object]]) -> Iterator[NumberedCells]:
    for first in islice(objects, 1):
        yield 1, list(first)
        yield from enumerate(([str(row.get(name, "")) for name in first] for row in chain([first], objects)), 2)


def _split(lines: Iterator[tuple[int, str]], separator: str) -> Iterator[NumberedCells]:
    for number, line in lines:
        if separator == SPACES:
            cells = [cell.strip('"') for cell in line.split()]
        else:
            cells = next(split_records([line], separator), (0, []))[1] if '"' in line else line.split(separator)
            cells = [cell.strip() for cell in cells]
        if any(cells):
            yield number, cells


def columnar_batches(path: Path, form: str) -> Iterator["pyarrow.RecordBatch"]:
    import pyarrow as pa
    from pyarrow import orc, parquet

    try:
        with path.open("rb") as file:
            if form == PARQUET:
                yield from parquet.ParquetFile(file).iter_batches()
            else:
                stripes = orc.ORCFile(file)
                yield from map(stripes.read_stripe, range(stripes.nstripes))
    except (pa.ArrowException, OSError) as error:
        raise InputError(path, f"the file is truncated or damaged ({error}). Copy or download it again") from error
