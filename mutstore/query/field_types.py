"""The rule for the type of a metadata field, and for what its values mean.

A store keeps metadata as the text that the sample sheet had. Such text can often be read under several *conventions*:
1,500 with a decimal point or a decimal comma, and 03/04/05 with the day, the month or the year first. A column is read
under the conventions that fit all of its values, so one value such as 20,5 or 25/04/2021 settles the others.

`FieldValues` holds the rule, and `where=` follows it exactly. Three users differ from it, and each lists how:
`order_by=` in query/ordering.py, the sample tables of subsets in subset/sample_table_cells.py, and LAPIS in
web/lapis/typed_fields.py.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import compress
from math import isnan, nan

import numpy as np
from numpy.typing import NDArray

from mutstore.formats.dates import UnorderedDate, date_parser, is_missing
from mutstore.genome.dates import UNDATED, SampleDate

_VALUES_TRIED = 500  # at most, to tell a field's type
_LONGEST_DATE = 100  # characters

# By decimal mark: what a number looks like, and the separators of thousands that it may hold.
_NUMBERS = {
    point: re.compile(
        rf"[-+]?(?=[{point}]?[0-9])(?:[1-9][0-9]{{0,2}}(?:[{grouping}'\s][0-9]{{3}})+|[0-9]*)"
        rf"(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?"
    )
    for point, grouping in (".,", ",.")
}
_SEPARATORS = {".": re.compile(r"[,'\s]"), ",": re.compile(r"[.'\s]")}
_BOOLEANS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
# Digits that name something: a leading zero, more digits than a float holds, or a lineage such as 4.1.2.
_IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}|[0-9]+(\.[0-9]{1,2}){2,}")

# What pangolin and other typing tools write for a sample that they could not place.
_NOT_ASSIGNED = {"unassigned", "not assigned", "unclassified", "unclassifiable", "undetermined"}
_NAMES = {"X", "Nan", "Nat"}  # as a date each is missing, but as text a sex, a serogroup or a place
_CODE = re.compile(r"[A-Z]{2}[0-9]?")
_DOTTED = re.compile(r"[A-Za-z0-9]+(\.[0-9]+)+")
OF_LINEAGES = re.compile(r"lineage|clade|pango", re.IGNORECASE)


class FieldType(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    BOOLEAN = "boolean"


class FieldValues:
    """The distinct values of one field, and what they mean together. Each array has an element for each value."""

    def __init__(self, name: str, values: Sequence[str]) -> None:
        self.name = name
        self.values = values
        self._spans: dict[FieldType, NDArray[np.float64]] = {}

    @cached_property
    def type(self) -> FieldType:
        """The type that most of the values have."""
        if self.name == "sample":
            return FieldType.TEXT
        if self.name == "date":
            return FieldType.DATE
        step = len(self.values) // _VALUES_TRIED + 1
        tried = [value for value in self.values[::step] if not is_no_value(value)]
        if not tried:
            return FieldType.TEXT
        if all(value.lower() in _BOOLEANS for value in tried):
            return FieldType.BOOLEAN
        numbers = _is_readable(spans_of(tried, FieldType.NUMBER)).sum()
        dates = _is_readable(spans_of(tried, FieldType.DATE)).sum()
        # 2021 and 20210315 are both numbers and dates. Years are taken for numbers, and eight digits for dates.
        if 2 * dates > len(tried) and (dates > numbers or min(map(len, tried)) == len("20210315")):
            return FieldType.DATE
        if 2 * numbers > len(tried) and not any(map(_IDENTIFIER.fullmatch, self.values)):
            return FieldType.NUMBER
        return FieldType.TEXT

    @cached_property
    def placeholders(self) -> NDArray[np.bool_]:
        """Which values are empty, or a word such as NA."""
        return np.fromiter(map(is_no_value, self.values), bool, len(self.values))

    @cached_property
    def nulls(self) -> NDArray[np.bool_]:
        """Which values count as missing. In a field of text only the empty one does, since NA may be Namibia."""
        if self.type is not FieldType.TEXT:
            return self.placeholders
        nulls = np.zeros(len(self.values), bool)
        if "" in self.values:
            nulls[self.values.index("")] = True
        return nulls

    @cached_property
    def unknowns(self) -> NDArray[np.bool_]:
        """Which values stay out of a denominator: the `nulls`, and in a field of text the words that can mean no more.

        NA is real among other codes of two capitals, as Namibia or a flu segment. None is real but for a lineage,
        as a treatment.
        """
        if self.name == "sample":
            return self.nulls
        words: NDArray[np.bool_] = self.placeholders | [value.lower() in _NOT_ASSIGNED for value in self.values]
        if self.type is not FieldType.TEXT or not any(compress(self.values, words.tolist())):
            return words
        real = list(compress(self.values, (~words).tolist()))
        has_codes = 2 * sum(map(bool, map(_CODE.fullmatch, real))) > len(real)
        has_lineages = OF_LINEAGES.search(self.name) or 2 * sum(map(bool, map(_DOTTED.fullmatch, real))) > len(real)
        for code in np.flatnonzero(words).tolist():
            value = self.values[code]
            if value.lower() == "none":
                words[code] = bool(has_lineages)
            elif value in _NAMES or (has_codes and _CODE.fullmatch(value) and not OF_LINEAGES.search(self.name)):
                words[code] = False
        return words

    @cached_property
    def point_is_decimal(self) -> bool:
        """Whether 1.500 is one and a half. It could be 1500 only if some value has a comma."""
        return not any("," in value for value in self.values)

    def spans(self, kind: FieldType) -> NDArray[np.float64]:
        """As `spans_of`, but only under the conventions that read every readable value. If none does, all stay."""
        if kind not in self._spans:
            spans = spans_of(self.values, kind)
            fits_all = (~np.isnan(spans[0]) == _is_readable(spans)).all(axis=1)
            self._spans[kind] = spans[:, fits_all] if fits_all.any() else spans
        return self._spans[kind]

    def readings(self, kind: FieldType) -> list[list[float]]:
        """For each value, what it means under each convention of `spans`, or NaN. A date is its first day."""
        readings: list[list[float]] = self.spans(kind)[0].T.tolist()
        return readings

    def complete_readings(self, kind: FieldType) -> list[list[float]]:
        """For each convention that reads every value without exception, what the values mean under it."""
        if not _is_readable(spans_of(self.values[:1], kind)).all():  # spares reading a whole column of text
            return []
        return [lows.tolist() for lows in self.spans(kind)[0] if not np.isnan(lows).any()]


def is_no_value(text: str) -> bool:
    """Whether a value is empty, or a word such as NA or unknown. A number such as 0 never is."""
    return not text.isdigit() and is_missing(text)


def number_readings(text: str) -> list[float | None]:
    """What the text means with a decimal point, and with a decimal comma. None where it is no number."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if text.startswith("(") and text.endswith(")"):  # a spreadsheet's way to write a negative number
        text = f"-{text[1:-1]}"
    return [
        float(_SEPARATORS[point].sub("", text).replace(point, ".")) if pattern.fullmatch(text) else None
        for point, pattern in _NUMBERS.items()
    ]


def date_readings(text: str) -> list[SampleDate | None]:
    """What the text means with the day, the month and the year first. None where it is no date."""
    try:
        parsed = date_parser(None)(text) if len(text) <= _LONGEST_DATE else UNDATED
    except ValueError:
        parsed = UNDATED
    if isinstance(parsed, UnorderedDate):
        dates = [parsed.readings.get(order) for order in ("dmy", "mdy", "ymd")]
    else:
        dates = [parsed] * 3
    return [None if date == UNDATED else date for date in dates]


def spans_of(values: Sequence[str], kind: FieldType) -> NDArray[np.float64]:
    """The least and the most that each value can mean, or NaN where it is not of this type.

    The axes are the end (least, most), the convention and the value. Only dates have two different ends: 2021-03
    spans the ordinals of March's days. True is 1 and false is 0.
    """
    flat = np.fromiter((end for value in values for end in _SPANS[kind](value)), np.float64)
    return np.ascontiguousarray(flat.reshape(len(values), -1, 2).T)


def query_span(value: str, kind: FieldType) -> tuple[float, float] | None:
    """The span of a value that a user typed in a query, or None unless it has exactly one meaning."""
    spans = spans_of([value.strip()], kind)[..., 0].T
    if kind is FieldType.NUMBER and "," not in value:
        spans = spans[:1]  # so a point is a decimal point
    meanings = {(low, high) for low, high in spans.tolist() if not isnan(low)}
    return meanings.pop() if len(meanings) == 1 else None


def _is_readable(spans: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each value, whether any convention reads it."""
    return np.asarray(~np.isnan(spans[0]).all(axis=0))


def _number_spans(text: str) -> Sequence[float]:
    ends: list[float] = []
    for number in number_readings(text):
        ends += (nan, nan) if number is None else (number, number)
    return ends


def _date_spans(text: str) -> Sequence[float]:
    ends: list[float] = []
    for date in date_readings(text):
        ends += (date.first.toordinal(), date.last.toordinal()) if date else (nan, nan)
    return ends


def _boolean_spans(text: str) -> Sequence[float]:
    return [_BOOLEANS.get(text.lower(), nan)] * 2


_SPANS: dict[FieldType, Callable[[str], Sequence[float]]] = {
    FieldType.NUMBER: _number_spans,
    FieldType.DATE: _date_spans,
    FieldType.BOOLEAN: _boolean_spans,
}
