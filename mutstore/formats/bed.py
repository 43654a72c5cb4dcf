"""Reads BED files. Their coordinates are 0-based and half-open, and stay so here."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.lists import numbered_lines
from mutstore.formats.sheets.delimited import split_records, without_thousands_marks

BED_DIRECTIVE = re.compile(r"#|(track|browser)(\s|$)")
_POSITION = re.compile(r"(\S+)\t([1-9][^\t]*)")
_SEPARATORS = ("\t", None, ",", ";")  # None is any run of spaces
_COORDINATE = re.compile(r"\d{1,15}(\.0)?|\d(\.\d{1,5})?e\+(0[5-9]|10)")  # pandas writes 100.0, and R 1e+05
# Two numbers in a row, or one in the second or third column: a faulty interval, not a title.
_BROKEN_INTERVAL = re.compile(r".*[\s,;]-?\d[\d.,]*[\s,;]+-?\d|([^\t]*\t){1,2}-?\d|([^,;]*[,;]){1,2}-?\d")


class BedRow(NamedTuple):
    contig: str
    start: int
    end: int
    extra: list[str]  # name, score, strand and whatever follows
    line: int


def read_bed(path: Path, *, positions: bool = False) -> Iterator[BedRow]:
    """The intervals. Comments, blank rows, and a title or column names above the first are passed over.

    With `positions`, a line may also be a contig and a 1-based position, as samtools allows.
    """
    first_title_line = None
    begun = False
    for number, line in numbered_lines(path):
        if not line.strip(" \t,;\r\n") or BED_DIRECTIVE.match(line):
            continue
        try:
            fields = _position_fields(line) if positions else _fields(line)
        except ValueError as error:
            raise InputError(path, str(error), number) from error
        if fields is None and not begun and not _BROKEN_INTERVAL.match(line):
            first_title_line = first_title_line or number
            continue
        lacks_contig = not fields[0] if fields else line[0] in "\t,;"
        if lacks_contig:
            raise InputError(path, "the first column is empty. Name the contig on every row", number)
        if fields is None:
            excerpt = " ".join(line.split())[:60]
            cause = f"expected a contig, then a start and an end that are whole numbers from 0, but found '{excerpt}'"
            raise InputError(path, cause, number)
        row = BedRow(fields[0], int(float(fields[1])), int(float(fields[2])), fields[3:], number)
        if row.end < row.start:
            raise InputError(path, f"the interval ends at {row.end}, before its start at {row.start}", number)
        begun = True
        yield row
    if first_title_line and not begun:
        raise InputError(path, "no line has a contig, a start and an end. Is this a BED file?", first_title_line)


def _fields(line: str) -> list[str] | None:
    """The line's fields, under the first separator that gives a start and an end. None if none does."""
    # A line with tabs between its columns is cut nowhere else, or an empty cell would shift the rest along.
    for separator in _SEPARATORS[:1] if line.strip().count("\t") >= 2 else _SEPARATORS:
        if separator == "," and ',"' in line.replace(" ", ""):  # a quoted cell may hold commas
            fields = [field for _, cells in split_records([line], separator) for field in cells]
        else:
            fields = [field.strip().strip('"') for field in line.split(separator)]
        if len(fields) >= 3 and (start := plain_coordinate(fields[1])) and (end := plain_coordinate(fields[2])):
            fields[1:3] = start, end
            return fields
    return None


def plain_coordinate(field: str) -> str:
    """The field without thousands marks, if it is a coordinate. Otherwise empty."""
    if _COORDINATE.fullmatch(field):
        return field
    field = without_thousands_marks(field)
    return field if _COORDINATE.fullmatch(field) else ""


def _position_fields(line: str) -> list[str] | None:
    """As `_fields`, but a contig and one position make an interval too."""
    fields = _fields(line)
    single = _POSITION.fullmatch(line.strip())
    position = plain_coordinate(single[2]) if single else ""
    if not (single and position):
        return fields
    if fields:
        raise ValueError(f"'{single[2]}' may be one position or an interval. Use plain digits, and tabs between them")
    return [single[1], str(int(float(position)) - 1), position]
