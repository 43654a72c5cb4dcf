"""What one field's values mean. All of a version's samples decide it, so that no filter changes a field's type."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from math import nan
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mutstore.query.field_types import FieldType, date_readings, is_no_value, number_readings
from mutstore.query.ordering import natural_key
from mutstore.query.sources.index.index import QueryIndex
from mutstore.query.sources.indexed_samples import IndexedSamples

_VALUES_TRIED = 500  # to tell a field's type
_FIELDS_KEPT = 32
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
# A leading zero, more digits than a float holds, or a lineage such as 4.1.2.
_IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}|[0-9]+(\.[0-9]{1,2}){2,}")


def _number_spans(text: str) -> Sequence[float]:
    point, comma = (nan if number is None else number for number in number_readings(text))
    return point, point, comma, comma


def _date_spans(text: str) -> Sequence[float]:
    spans = ((date.first.toordinal(), date.last.toordinal()) if date else (nan, nan) for date in date_readings(text))
    return [day for span in spans for day in span]


def _truth_spans(text: str) -> Sequence[float]:
    return [_TRUTHS.get(text.lower(), nan)] * 2


_SPANS: dict[FieldType, Callable[[str], Sequence[float]]] = {
    FieldType.NUMBER: _number_spans,
    FieldType.DATE: _date_spans,
    FieldType.BOOLEAN: _truth_spans,
}


def spans_of(values: Sequence[str], kind: FieldType) -> NDArray[np.float64]:
    """The least and the most that each value can mean, by end, convention and value. NaN where it does not fit."""
    flat = np.fromiter((end for value in values for end in _SPANS[kind](value)), np.float64)
    return np.ascontiguousarray(flat.reshape(len(values), -1, 2).T)


class MetadataField:
    """`values` are those that some sample of the version has, after "" for none. A code is a place among them."""

    def __init__(self, name: str, everyone: IndexedSamples) -> None:
        codes, values = everyone.column(name)
        used = np.bincount(codes, minlength=len(values)) > 0
        used[0] = True
        self.name = name
        self.values = values if used.all() else [values[code] for code in np.flatnonzero(used).tolist()]
        self._of_entries = np.zeros(len(everyone.index.ledger), np.min_scalar_type(len(values)))
        self._of_entries[everyone.entries] = codes if used.all() else (np.cumsum(used) - 1)[codes]
        self._spans: dict[FieldType, NDArray[np.float64]] = {}

    def codes(self, samples: IndexedSamples) -> NDArray[Any]:
        return self._of_entries if len(samples) == len(self._of_entries) else self._of_entries.take(samples.entries)

    @cached_property
    def type(self) -> FieldType:
        """That of most of its distinct values."""
        if self.name in ("sample", "date"):
            return FieldType.DATE if self.name == "date" else FieldType.TEXT
        tried = [value for value in self.values[:: len(self.values) // _VALUES_TRIED + 1] if not is_no_value(value)]
        if not tried:
            return FieldType.TEXT
        if all(value.lower() in _TRUTHS for value in tried):
            return FieldType.BOOLEAN
        numbers, dates = (_fits(spans_of(tried, kind)).sum() for kind in (FieldType.NUMBER, FieldType.DATE))
        if 2 * dates > len(tried) and (dates > numbers or min(map(len, tried)) == len("20210315")):
            return FieldType.DATE
        if 2 * numbers > len(tried) and not any(map(_IDENTIFIER.fullmatch, self.values)):
            return FieldType.NUMBER
        return FieldType.TEXT

    @cached_property
    def placeholders(self) -> NDArray[np.bool_]:
        """The values that are empty, or a word such as NA."""
        return np.fromiter(map(is_no_value, self.values), bool, len(self.values))

    @cached_property
    def nulls(self) -> NDArray[np.bool_]:
        """In text, NA may be Namibia."""
        return np.arange(len(self.values)) == 0 if self.type is FieldType.TEXT else self.placeholders

    def spans(self, kind: FieldType) -> NDArray[np.float64]:
        """`spans_of` its values, under the conventions that fit all of them if any does."""
        if kind not in self._spans:
            spans = spans_of(self.values, kind)
            fit_all = (~np.isnan(spans[0]) == _fits(spans)).all(axis=1)
            self._spans[kind] = spans[:, fit_all] if fit_all.any() else spans
        return self._spans[kind]

    @cached_property
    def has_commas(self) -> bool:
        return any("," in value for value in self.values)

    def spelled_like(self, value: str) -> list[int]:
        """The codes of the values that differ from it at most in letter case."""
        return self._by_folded.get(value.casefold(), [])

    def signs_against(self, value: str) -> NDArray[np.int8]:
        """-1, 0 or 1 for each value that is before, level with or after it, where day 2 precedes day 10."""
        keys, ranks = self._in_order
        key = natural_key(value)
        return (ranks >= bisect_right(keys, key)).astype(np.int8) - (ranks < bisect_left(keys, key))

    @cached_property
    def _by_folded(self) -> dict[str, list[int]]:
        codes = defaultdict(list)
        for code, value in enumerate(self.values):
            codes[value.casefold()].append(code)
        return codes

    @cached_property
    def _in_order(self) -> tuple[list[Any], NDArray[np.intp]]:
        keys = list(map(natural_key, self.values))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return [keys[code] for code in order], np.argsort(order)


_kept: WeakKeyDictionary[QueryIndex, dict[tuple[int, str], MetadataField]] = WeakKeyDictionary()


def field_of(samples: IndexedSamples, name: str) -> MetadataField:
    snapshot, index, name = samples.snapshot, samples.index, samples.field_named(name)
    kept = _kept.setdefault(index, {})
    if not (field := kept.get((snapshot.version, name))):
        if len(kept) >= _FIELDS_KEPT:
            kept.clear()
        everyone = IndexedSamples(snapshot, samples.rule, index, index.ledger.held_at(snapshot.version))
        field = kept[snapshot.version, name] = MetadataField(name, everyone)
    return field


def field_types(samples: IndexedSamples) -> dict[str, FieldType]:
    return {name: field_of(samples, name).type for name in samples.fields}


def _fits(spans: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(spans[0]).all(axis=0))
