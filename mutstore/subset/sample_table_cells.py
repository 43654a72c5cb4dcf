"""The values in the cells of a sample table, and the type of each column."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from mutstore.query.field_types import number_readings

_NO_NUMBER = frozenset(["na", "n/a", "#n/a", "nan", "null", "none", "#div/0!", "#value!", "#num!", "#ref!"])
_NUMBER = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,4})?")
_ITEM = re.compile(r"""\s*+(?:("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')\s*+|([^,"'\[\]][^,"\[\]]*+))(?:,\s*+|\Z)""")


class CellValue(NamedTuple):
    text: str
    number: Decimal | None = None  # exact, so that long codes stay apart
    may_be_missing: bool = False

    @property
    def is_text(self) -> bool:
        return self.number is None and not self.may_be_missing


Cell = tuple[CellValue, ...]


class SampleTableColumn:
    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self.values = list(dict.fromkeys(value for cell in cells for value in cell))
        has_numbers = any(value.number is not None for value in self.values)
        self.first_text = next((value.text for value in self.values if value.is_text), None)
        self.is_numeric = has_numbers and self.first_text is None
        self.is_mixed = has_numbers and self.first_text is not None

    @cached_property
    def has_only_numerals(self) -> bool:
        """Whether it has text, and all of it is numbers such as 21,5 or 1 200. Quotes keep "4" in a list text."""
        return self.first_text is not None and all(
            number_readings(value.text) != [None, None] and not (value.is_text and _NUMBER.fullmatch(value.text))
            for value in self.values
            if not value.may_be_missing
        )

    def as_numbers(self) -> "SampleTableColumn":
        """Numerals as `--where` reads them. Raises ValueError if the column does not show which number one is."""
        readings = {value: number_readings(value.text) for value in self.values if not value.may_be_missing}
        marks = [mark for mark in (0, 1) if all(own[mark] is not None for own in readings.values())] or [0, 1]
        read = {}
        for value, own in readings.items():
            number, *others = sorted({Decimal(f"{own[mark]:.15g}") for mark in marks if own[mark] is not None})
            if others:
                raise ValueError(f"{value.text} could be {number} or {others[0]}. Write numbers like 1500 or 1.5")
            read[value] = CellValue(value.text, number)
        return SampleTableColumn([tuple(read.get(value, value) for value in cell) for cell in self.cells])


def text_cell(text: str) -> Cell:
    return (CellValue(text),) if text else ()


def parse_cell(text: str) -> Cell:
    """Raises ValueError for a bad list."""
    if not text.startswith("["):
        return (_bare(text),) if text else ()
    malformed = ValueError(f'{text[:80]} is a malformed list. Write it like [3, 7] or ["ward A", "icu"]')
    if not text.endswith("]"):
        raise malformed
    inside, place, values = text[1:-1].strip(), 0, []
    while place < len(inside):
        item = _ITEM.match(inside, place)
        if not item or (item[2] and _lacks_commas(item[2])):
            raise malformed
        values.append(CellValue(_unquoted(item[1])) if item[1] else _bare(item[2].strip()))
        place = item.end()
    if any(value.is_text for value in values) and any(value.number is not None for value in values):
        raise ValueError(f"the list {text[:80]} mixes numbers and strings. Put quotes around the numbers")
    return tuple(value for value in values if value.text)


def _bare(text: str) -> CellValue:
    number = text.replace("\N{MINUS SIGN}", "-")
    return CellValue(text, Decimal(number) if _NUMBER.fullmatch(number) else None, text.lower() in _NO_NUMBER)


def _unquoted(item: str) -> str:
    if "\\" in item:
        with suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(item)).strip()
    return item[1:-1].strip()


def _lacks_commas(item: str) -> bool:
    words = item.replace(";", " ").split()
    return len(words) > 1 and all(map(_NUMBER.fullmatch, words))
