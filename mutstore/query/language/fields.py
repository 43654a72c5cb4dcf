"""A metadata field of one version of a store: its distinct values, and which of them each sample has.

A field is built from all of the version's samples, so that no filter can change its type.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.query.field_types import FieldType, FieldValues, spans_of
from mutstore.query.ordering import natural_key
from mutstore.query.sources.assessment import grounds_of
from mutstore.query.sources.indexed_samples import IndexedSamples

_MAX_CACHED_FIELDS = 32


class MetadataField(FieldValues):
    """`values` begins with "", which stands for no value. A value's *code* is its index there."""

    def __init__(self, name: str, everyone: IndexedSamples) -> None:
        codes, values = everyone.column(name)
        is_used = np.bincount(codes, minlength=len(values)) > 0
        is_used[0] = True
        self._code_of_entry = np.zeros(len(everyone.index.ledger), np.min_scalar_type(len(values)))
        if not is_used.all():  # the index also lists the values that only other versions have
            values = [values[code] for code in np.flatnonzero(is_used).tolist()]
            codes = (np.cumsum(is_used) - 1)[codes]
        self._code_of_entry[everyone.entries] = codes
        super().__init__(name, values)
        self.assessed_name = everyone.assessed_name(name)
        if self.assessed_name:  # so no guess is needed: clade 1 is no number, and 1.250 is not a thousand
            self.type = FieldType.TEXT if everyone.assessed_kinds[self.assessed_name] is str else FieldType.NUMBER
            self._spans[FieldType.NUMBER] = spans_of(values, FieldType.NUMBER)[:, :1]
        self.views: dict[str, Any] = {}  # what callers derive from the values, kept for as long as the field is

    def codes(self, samples: IndexedSamples) -> NDArray[Any]:
        """The code of each sample's value."""
        if len(samples) == len(self._code_of_entry):
            return self._code_of_entry
        return self._code_of_entry.take(samples.entries)

    def spelled_like(self, value: str) -> list[int]:
        """The codes of the values that equal `value` if letter case is ignored."""
        return self._codes_by_casefold.get(value.casefold(), [])

    def signs_against(self, value: str) -> NDArray[np.int8]:
        """-1, 0 or 1 for each value that sorts before, with or after `value`. Day 2 precedes day 10."""
        keys, ranks = self._natural_order
        key = natural_key(value)
        return (ranks >= bisect_right(keys, key)).astype(np.int8) - (ranks < bisect_left(keys, key))

    @cached_property
    def _codes_by_casefold(self) -> dict[str, list[int]]:
        codes = defaultdict(list)
        for code, value in enumerate(self.values):
            codes[value.casefold()].append(code)
        return codes

    @cached_property
    def _natural_order(self) -> tuple[list[Any], NDArray[np.intp]]:
        """The sorted keys of the values, and each value's rank among them."""
        keys = list(map(natural_key, self.values))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return [keys[code] for code in order], np.argsort(order)


def field_of(samples: IndexedSamples, name: str) -> MetadataField:
    """The field of this name, in any letter case. It is built once for each version, and kept with the index."""
    snapshot, index = samples.snapshot, samples.index
    name = samples.field_named(name)
    controls = False if samples.selection.controls is False else None  # a control's "n/a" must not change a type
    cached: dict[tuple[object, ...], MetadataField] = index.memo.setdefault("metadata fields", {})
    key = snapshot.version, name, controls, samples.assessed_name(name) and grounds_of(snapshot)
    if not (field := cached.get(key)):
        if len(cached) >= _MAX_CACHED_FIELDS:
            cached.clear()
        everyone = IndexedSamples(snapshot, samples.selection, index, index.ledger.held_at(snapshot.version, controls))
        field = cached[key] = MetadataField(name, everyone)
    return field
