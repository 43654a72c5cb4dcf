"""Reads BED files. Their coordinates are 0-based and half-open, and stay so here."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.files import open_text

_DIRECTIVE = re.compile(r"#|(track|browser)(\s|$)")
_SEPARATORS = ("\t", None, ",", ";")  # None is any run of spaces


class BedRow(NamedTuple):
    contig: str
    start: int
    end: int
    extra: list[str]  # name, score, strand and whatever follows
    line: int


def read_bed(path: Path) -> Iterator[BedRow]:
    """Comments, blank rows, and a title or column names above the first interval are passed over."""
    first_stray, begun = None, False
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            if not line.strip(" \t,;\r\n") or _DIRECTIVE.match(line):
                continue
            fields = _fields(line)
            if fields is None and not begun and not re.search(r"[\s,;]-?\d[\d.,]*[\s,;]+-?\d", line):
                first_stray = first_stray or number
                continue
            if fields is None:
                raise InputError(path, "expected a contig, a start and an end, both whole numbers from 0", number)
            row = BedRow(fields[0], int(fields[1]), int(fields[2]), fields[3:], number)
            if row.end < row.start:
                raise InputError(path, f"the interval ends at {row.end}, before its start at {row.start}", number)
            begun = True
            yield row
    if first_stray and not begun:
        raise InputError(path, "no line has a contig, a start and an end. Is this a BED file?", first_stray)


def _fields(line: str) -> list[str] | None:
    for separator in _SEPARATORS:
        fields = [field.strip().strip('"') for field in line.split(separator)]
        if len(fields) >= 3 and fields[1].isdecimal() and fields[2].isdecimal():
            return fields
    return None
