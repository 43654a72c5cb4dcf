"""Metadata as numbers, truths and whole dates, for clients that expect a field to have a type."""

from collections.abc import Iterable, Sequence
from datetime import date
from math import isfinite
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.query.field_types import FieldType
from mutstore.query.language.fields import MetadataField, field_of
from mutstore.query.periods import period_name
from mutstore.query.sources.indexed_samples import IndexedSamples

TypedValue = str | int | float | bool | None

VIEWS = ("isoWeek", "text")

_LARGEST_WHOLE = 2**53


class TypedColumn(NamedTuple):
    """A column: each row's code, and the value that each code stands for."""

    codes: NDArray[Any]
    values: Sequence[TypedValue]

    @staticmethod
    def of(values: Iterable[TypedValue]) -> "TypedColumn":
        """Equal values share a code."""
        codes: dict[TypedValue, int] = {}
        return TypedColumn(np.array([codes.setdefault(value, len(codes)) for value in values], np.intp), list(codes))

    def at(self, rows: NDArray[Any]) -> "TypedColumn":
        return TypedColumn(self.codes[rows], self.values)

    def listed(self) -> list[TypedValue]:
        return [self.values[code] for code in self.codes.tolist()]

    def ranks(self) -> NDArray[np.intp]:
        """Of each row. None is first, then come numbers, then text."""
        keys = [(value is not None, isinstance(value, str), value) for value in self.values]
        return np.asarray(np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[self.codes], np.intp)


_kept: WeakKeyDictionary[MetadataField, dict[str, TypedColumn]] = WeakKeyDictionary()


def typed_column(samples: IndexedSamples, name: str, view: str = "") -> TypedColumn:
    """The view `text` is each value as it is stored, and `isoWeek` is a date's week."""
    field = field_of(samples, name)
    return _typed(field, view).at(field.codes(samples))


def type_name(samples: IndexedSamples, name: str) -> str:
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
    kept = _kept.setdefault(field, {})
    if view not in kept:
        kept[view] = TypedColumn.of(_values(field, view))
    return kept[view]


def _values(field: MetadataField, view: str) -> list[TypedValue]:
    if view == "text" or (not view and field.type is FieldType.TEXT):
        return [value or None for value in field.values]
    if view or field.type is FieldType.DATE:
        # A client would take 2021-03 for the first of March, so only what is exact is given.
        spans = day_spans(field).T.tolist()
        return [_period(first, last, "week" if view else "day") for first, last in spans]
    readings = field.spans(field.type)[0].T.tolist()
    return [
        None if null else _quantity(field, text, own)
        for text, null, own in zip(field.values, field.nulls.tolist(), readings, strict=True)
    ]


def _period(first: float, last: float, by: str) -> str | None:
    names = {period_name(date.fromordinal(int(day)), by) for day in (first, last) if isfinite(day)}
    return names.pop() if len(names) == 1 else None


def _quantity(field: MetadataField, text: str, readings: list[float]) -> TypedValue:
    """As comparisons read it. What has no one reading, such as 90+, stays text."""
    numbers = [number for number in readings if isfinite(number)]
    if not numbers or (field.has_commas and len(set(numbers)) > 1):
        return text
    if field.type is FieldType.BOOLEAN:
        return bool(numbers[0])
    return int(numbers[0]) if numbers[0].is_integer() and abs(numbers[0]) < _LARGEST_WHOLE else numbers[0]
