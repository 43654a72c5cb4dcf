"""Metadata as JSON values, for LAPIS clients, which expect each field to have a type.

A field's type and values are those of query/field_types.py, with these differences:
- A field of numbers is `int` or `float`, by its values. Text is called `string`.
- A date is given only if it names one day, since a client would take 2021-03 for the first of March.
- In a field of numbers, a value with no single reading, such as 90+, is given as text.
"""

from collections.abc import Iterable, Sequence
from datetime import date
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.query.field_types import FieldType
from mutstore.query.language.fields import MetadataField, field_of
from mutstore.query.periods import period_name
from mutstore.query.sources.indexed_samples import IndexedSamples

TypedValue = str | int | float | bool | None

VIEWS = ("isoWeek", "text")

_LARGEST_EXACT_INTEGER = 2**53


class TypedColumn(NamedTuple):
    """A column: each row's code, and the value that each code stands for."""

    codes: NDArray[Any]
    values: Sequence[TypedValue]

    @staticmethod
    def of(values: Iterable[TypedValue]) -> "TypedColumn":
        """The column of these values. Equal values share a code."""
        codes: dict[TypedValue, int] = {}
        return TypedColumn(np.array([codes.setdefault(value, len(codes)) for value in values], np.intp), list(codes))

    def at(self, rows: NDArray[Any]) -> "TypedColumn":
        return TypedColumn(self.codes[rows], self.values)

    def listed(self) -> list[TypedValue]:
        return [self.values[code] for code in self.codes.tolist()]

    def ranks(self) -> NDArray[np.intp]:
        """The rank of each row's value. None is first, then come numbers, then text."""
        keys = [(value is not None, isinstance(value, str), value) for value in self.values]
        return np.asarray(np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[self.codes], np.intp)


def typed_column(samples: IndexedSamples, name: str, view: str = "") -> TypedColumn:
    """A field's value for each sample. The view `text` is the value as stored, and `isoWeek` is a date's week."""
    field = field_of(samples, name)
    return _typed(field, view).at(field.codes(samples))


def type_name(samples: IndexedSamples, name: str) -> str:
    if own := samples.assessed_name(name):  # which is known without assessing any sample
        return {int: "int", float: "float"}.get(samples.assessed_kinds[own], "string")
    field = field_of(samples, name)
    if field.type is FieldType.NUMBER:
        return "float" if any(isinstance(value, float) for value in _typed(field, "").values) else "int"
    return "string" if field.type is FieldType.TEXT else field.type.value


def distinct_rows(columns: Sequence[TypedColumn], rows: int) -> tuple[list[TypedColumn], list[int]]:
    """The distinct rows, in order, and how often each occurs. With no columns there is always one."""
    if not columns:
        return [], [rows]
    groups = np.zeros(rows, np.intp)
    for column in columns:
        _, groups = np.unique(groups * len(column.values) + column.ranks(), return_inverse=True)
    counts = np.bincount(groups)
    examples = np.empty(len(counts), np.intp)
    examples[groups] = np.arange(rows)
    return [column.at(examples) for column in columns], counts.tolist()


def day_spans(field: MetadataField) -> NDArray[np.float64]:
    """The ordinals of the first and last day that each value can mean, or NaN."""
    if field.type is not FieldType.DATE:
        raise UsageError(f"{field.name} does not hold dates")
    firsts, lasts = field.spans(FieldType.DATE)
    return np.array([np.fmin.reduce(firsts), np.fmax.reduce(lasts)])


def _typed(field: MetadataField, view: str) -> TypedColumn:
    """A row for each of the field's distinct values."""
    if view not in field.views:
        field.views[view] = TypedColumn.of(_values(field, view))
    column: TypedColumn = field.views[view]
    return column


def _values(field: MetadataField, view: str) -> list[TypedValue]:
    if view == "text" or (not view and field.type is FieldType.TEXT):
        return [value or None for value in field.values]
    if view or field.type is FieldType.DATE:
        period = "week" if view else "day"
        return [_period(first, last, period) for first, last in day_spans(field).T.tolist()]
    return [
        None if is_null else _number_or_boolean(field, text, readings)
        for text, is_null, readings in zip(field.values, field.nulls.tolist(), field.readings(field.type), strict=True)
    ]


def _period(first: float, last: float, by: str) -> str | None:
    """The day or week that holds the whole span, or None."""
    names = {period_name(date.fromordinal(int(day)), by) for day in (first, last) if isfinite(day)}
    return names.pop() if len(names) == 1 else None


def _number_or_boolean(field: MetadataField, text: str, readings: list[float]) -> TypedValue:
    """The value as `where=` reads it, or its text if it has no single reading."""
    numbers = [number for number in readings if isfinite(number)]
    if not numbers or (not field.point_is_decimal and len(set(numbers)) > 1):
        return text
    if field.type is FieldType.BOOLEAN:
        return bool(numbers[0])
    return int(numbers[0]) if numbers[0].is_integer() and abs(numbers[0]) < _LARGEST_EXACT_INTEGER else numbers[0]
