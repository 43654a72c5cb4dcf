"""A list of mutations as rows of text, from a sheet or from JSON."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mutstore.errors import InputError
from mutstore.formats.sheets.sheet import column_key, first_sheet
from mutstore.resistance.readers.checks import MOST_MUTATIONS, TOO_MANY

_STRING_OR_BRACE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[{}\n]')
_MOST_KEYS = 200
_SHAPES = "a catalogue in JSON is a list of objects, or an object that has such a list for each drug or class"


class ListTable(NamedTuple):
    path: Path
    header_line: int | None
    columns: list[str]  # as written, so two may be alike
    rows: list[tuple[int, list[str]]]  # the line and the cells
    notes: list[str]


def sheet_table(path: Path) -> ListTable:
    sheet = first_sheet(path, lambda sheet: any(map(_may_name_mutations, sheet.keys)))
    rows = [(line, cells) for line, cells, _ in islice(sheet.rows(), MOST_MUTATIONS + 1)]
    if len(rows) > MOST_MUTATIONS:
        raise InputError(path, TOO_MANY, rows[-1][0])
    columns = [
        name if column_key(name) == key else written
        for name, key, written in zip(sheet.columns, sheet.keys, sheet.header, strict=False)
    ]
    return ListTable(path, sheet.header_line, columns, rows, [f"{path}: {note}" for note in sheet.notes])


def _may_name_mutations(key: str) -> bool:
    """Tells the list from a worksheet of instructions, whose heading is a sentence."""
    return len(key) < 30 and bool(re.search("mutation|substitution|variant|change|^(position|pos|codon)$", key))


class _Record(dict[str, Any]):
    line: int


def json_table(path: Path, text: str) -> ListTable:
    """Each object is a row, and its keys are the columns."""
    records = _records(path, _decoded(path, text))
    if len(records) > MOST_MUTATIONS:
        raise InputError(path, TOO_MANY, records[MOST_MUTATIONS].line)
    columns = list(dict.fromkeys(key for record in records for key in record))
    if len(columns) > _MOST_KEYS:
        raise InputError(path, f"the objects may have at most {_MOST_KEYS} different keys")
    rows = [(record.line, [_cell(path, record, key) for key in columns]) for record in records]
    return ListTable(path, None, columns, rows, [])


def _decoded(path: Path, text: str) -> Any:
    lines = _lines_of_objects(text)

    def record(pairs: list[tuple[str, Any]]) -> _Record:
        made = _Record(pairs)
        made.line = next(lines)
        if len(made) < len(pairs):
            raise InputError(path, "the object has one key twice", made.line)
        return made

    try:
        return json.loads(text, object_pairs_hook=record, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise InputError(path, f"the JSON is damaged: {error.msg}", error.lineno) from error
    except RecursionError:
        raise InputError(path, f"the JSON nests too deeply: {_SHAPES}") from None


def _lines_of_objects(text: str) -> Iterator[int]:
    """The line on which each object opens, in the order that they close, which is when the decoder makes them."""
    line, opened = 1, []
    for mark in _STRING_OR_BRACE.finditer(text):
        if mark[0] == "\n":
            line += 1
        elif mark[0] == "{":
            opened.append(line)
        elif mark[0] == "}":
            yield opened.pop()


def _records(path: Path, document: Any) -> list[_Record]:
    groups = document if isinstance(document, dict) else {"": document}
    records = []
    for name, group in groups.items():
        if not (isinstance(group, list) and all(isinstance(each, _Record) for each in group)):
            raise InputError(path, f"{_SHAPES}. '{name[:40]}' is not one" if name else _SHAPES)
        for record in group:
            if name and not {"drug", "drugs", "drugclass", "class"} & {*map(column_key, record)}:
                record["drug"] = name
        records += group
    if not records:
        raise InputError(path, "the JSON lists no mutations")
    return records


def _cell(path: Path, record: _Record, key: str) -> str:
    value = record.get(key)
    parts = [
        "" if part is None else "..." if isinstance(part, list | dict) else str(part).strip()
        for part in (value if isinstance(value, list) else [value])
    ]
    if len(parts) < 2 or not re.match("mutation|substitution|variant", column_key(key)):
        return ", ".join(parts)
    if "strain" not in record:  # in WHO's tables of influenza, a list is what one virus had
        cause = f"the list in '{key}' may be a combination or alternatives. Write one text, joined by + or by commas"
        raise InputError(path, cause, record.line)
    return " + ".join(parts)
