"""The values in the cells of a subset's sample table, and the type of each column.

The tables follow DivBase, so they differ from the rule for metadata in query/field_types.py:
- A cell may be a list, such as [3, 7]. A quoted item of a list is always text.
- A column is numeric or text. There are no dates and no booleans.
- It is numeric only if every value is a plain number, or one of `_NO_NUMBER`. A majority is not enough.
- Plain numbers are compared exactly, and digits such as 007 are a number.
- Numbers such as 21,5 or 1,200 make a column text. If a filter compares it with numbers all the same, it is read by
  the rule for metadata, and a value that could be two numbers is an error.
"""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from math import isnan
from typing import NamedTuple

from mutstore.query.field_types import FieldType, FieldValues, number_readings

_NO_NUMBER = frozenset(["na", "n/a", "#n/a", "nan", "null", "none", "#div/0!", "#value!", "#num!", "#ref!"])
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,4})?")
# A quoted item (group 1) or a bare one (group 2), with the comma after it.
_LIST_ITEM = re.compile(r"""\s*+(?:("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')\s*+|([^,"'\[\]][^,"\[\]]*+))(?:,\s*+|\Z)""")


class CellValue(NamedTuple):
    text: str
    number: Decimal | None = None  # exact, so that long codes stay apart
    may_be_missing: bool = False  # a word such as NA, which is no value if the column is numeric

    @property
    def is_text(self) -> bool:
        return self.number is None and not self.may_be_missing


Cell = tuple[CellValue, ...]


class SampleTableColumn:
    """`values` are the distinct ones of all its cells. A column that is not numeric is compared as text."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self.values = list(dict.fromkeys(value for cell in cells for value in cell))
        has_numbers = any(value.number is not None for value in self.values)
        self.first_text = next((value.text for value in self.values if value.is_text), None)
        self.is_numeric = has_numbers and self.first_text is None
        self.is_mixed = has_numbers and self.first_text is not None

    @cached_property
    def has_only_numerals(self) -> bool:
        """Whether it is text only because of numbers such as 21,5 or 1 200. A quoted "4" in a list is true text."""
        return self.first_text is not None and all(
            number_readings(value.text) != [None, None] and not (value.is_text and _PLAIN_NUMBER.fullmatch(value.text))
            for value in self.values
            if not value.may_be_missing
        )

    def as_numbers(self) -> "SampleTableColumn":
        """A column that `has_only_numerals`, read as metadata is. Raises ValueError if a value could be two numbers."""
        numerals = [value for value in self.values if not value.may_be_missing]
        column = FieldValues("", [value.text for value in numerals])
        converted = {}
        for value, readings in zip(numerals, column.readings(FieldType.NUMBER), strict=True):
            number, *others = sorted({Decimal(f"{reading:.15g}") for reading in readings if not isnan(reading)})
            if others:
                raise ValueError(f"{value.text} could be {number} or {others[0]}. Write numbers like 1500 or 1.5")
            converted[value] = CellValue(value.text, number)
        return SampleTableColumn([tuple(converted.get(value, value) for value in cell) for cell in self.cells])


def text_cell(text: str) -> Cell:
    """A cell that is text whatever it looks like, such as a sample's id."""
    return (CellValue(text),) if text else ()


def parse_cell(text: str) -> Cell:
    """The values of a cell: none, one, or those of a list. Raises ValueError for a malformed list."""
    if not text.startswith("["):
        return (_unquoted_value(text),) if text else ()
    malformed = ValueError(f'{text[:80]} is a malformed list. Write it like [3, 7] or ["ward A", "icu"]')
    if not text.endswith("]"):
        raise malformed
    inside = text[1:-1].strip()
    values = []
    place = 0
    while place < len(inside):
        item = _LIST_ITEM.match(inside, place)
        if not item or (item[2] and _lacks_commas(item[2])):
            raise malformed
        values.append(CellValue(_without_quotes(item[1])) if item[1] else _unquoted_value(item[2].strip()))
        place = item.end()
    if any(value.is_text for value in values) and any(value.number is not None for value in values):
        raise ValueError(f"the list {text[:80]} mixes numbers and strings. Put quotes around the numbers")
    return tuple(value for value in values if value.text)


def _unquoted_value(text: str) -> CellValue:
    number = text.replace("\N{MINUS SIGN}", "-")
    return CellValue(text, Decimal(number) if _PLAIN_NUMBER.fullmatch(number) else None, text.lower() in _NO_NUMBER)


def _without_quotes(item: str) -> str:
    if "\\" in item:
        with suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(item)).strip()
    return item[1:-1].strip()


def _lacks_commas(item: str) -> bool:
    """Whether an item is several numbers, as in [3 7] or [3;7]."""
    words = item.replace(";", " ").split()
    return len(words) > 1 and all(map(_PLAIN_NUMBER.fullmatch, words))
