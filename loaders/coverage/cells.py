"""Splits a coverage table into rows of text cells, whether it is text, a workbook, JSON, Parquet or ORC.

The last three are what `mutstore coverage` writes. A table's `form` is one of those, or else its separator.
"""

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

SPACES = " "  # as a separator, it stands for any run of white space
PARQUET, ORC, JSON = "parquet", "orc", "json"

_HEAD_ROWS, _HEAD_CHARACTERS = 500, 1 << 20
_SIGNATURES = {PARQUET: rb"PAR1", ORC: rb"ORC[^ -~\t]", JSON: rb'\s*\[?\s*\{\s*"contig"'}
_JSON_OBJECT = re.compile(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*")*\}')


class TableHead(NamedTuple):
    """A file's first rows, including any title and comments."""

    form: str
    rows: list[NumberedCells]
    is_whole: bool  # the file has no further rows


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
    data_lines = [line for _, line in lines if line.strip() and not BED_DIRECTIVE.match(line)]
    # Commas come after semicolons, which are used where numbers have decimal commas.
    form = next(
        (
            separator
            for separator in "\t;,"
            if 2 * sum(separator in line.strip() for line in data_lines) >= len(data_lines)
        ),
        SPACES,
    )
    return TableHead(form, list(_split_lines(iter(lines), form)), is_whole)


def rows_of(path: Path, form: str) -> Iterator[NumberedCells]:
    """Every row, one at a time. This is slow, but takes whatever a person may have typed."""
    if form == JSON:
        objects = (json.loads(json_object) for text in _json_lines(path) for json_object in _JSON_OBJECT.findall(text))
        return _header_and_values(objects)
    if form in (PARQUET, ORC):
        batches = columnar_batches(path, form)
        slices = (batch.slice(offset, _HEAD_ROWS) for batch in batches for offset in range(0, len(batch), _HEAD_ROWS))
        return _header_and_values(row for rows in slices for row in rows.to_pylist())
    return _split_lines(numbered_lines(path), form)


def _json_lines(path: Path) -> Iterator[str]:
    """The file's lines, joined so that each text ends with a whole object."""
    text = ""
    for _, line in numbered_lines(path):
        text += line
        if line.rstrip(" ,]\r\n").endswith("}"):
            yield text
            text = ""


def _header_and_values(objects: Iterator[dict[str, object]]) -> Iterator[NumberedCells]:
    """Turn objects into a table: the keys of the first as line 1, and then each object's values."""
    for first in islice(objects, 1):
        yield 1, list(first)
        yield from enumerate(([str(row.get(name, "")) for name in first] for row in chain([first], objects)), 2)


def _split_lines(lines: Iterator[tuple[int, str]], separator: str) -> Iterator[NumberedCells]:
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
