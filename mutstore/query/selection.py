"""A question's options, checked: which samples it is about, and what counts as carrying an allele.

cohort.py applies a `Selection` to the index, and chosen_samples.py turns one into a list of names.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.formats.dates import parse_date
from mutstore.genome.dates import FIRST_YEAR, LAST_YEAR, UNDATED, SampleDate
from mutstore.options import SELECTION, QueryOptions
from mutstore.query.classify import CarrierRule
from mutstore.query.notes import LeftOut
from mutstore.query.periods import DistinctDates
from mutstore.store.records import day_number

if TYPE_CHECKING:
    from mutstore.query.language.syntax_tree import Node

# The fields that do not look at a sample's metadata or mutations. Any other does, which only the index can answer.
_NO_FILTERS = {"first", "last", "min_fraction", "include_mixed", "min_depth", "index", "as_of", "controls"}


class DatePlacement(NamedTuple):
    """Where a question counts the samples of each distinct date."""

    periods: list[str]
    numbers: NDArray[np.intp]  # the place in `periods`; -1 unless the window and one period hold all of the date
    may_be_inside: NDArray[np.bool_]  # the window
    undated: NDArray[np.bool_]

    def left_out(self, samples_of_each_date: NDArray[np.intp]) -> LeftOut:
        unplaced = samples_of_each_date * (self.may_be_inside & (self.numbers < 0))
        return LeftOut(int(unplaced[self.undated].sum()), int(unplaced[~self.undated].sum()))


@dataclass(frozen=True)
class Selection:
    first: date | None = None
    last: date | None = None
    min_fraction: float = SELECTION["min_fraction"].default
    include_mixed: bool = False
    min_depth: int | None = None  # as it was given; without it the fraction decides
    where: str | Node | None = None
    one_per: str | None = None
    index: bool = True  # else range slices answer, or an index made for the one question
    as_of: int | None = None
    controls: bool | None = False  # False takes the samples, True the controls instead, and None both

    @classmethod
    def from_options(cls, options: QueryOptions) -> Selection:
        """Each option but the two dates becomes the field of its name."""
        if unknown := options.keys() - SELECTION.keys():
            raise TypeError(f"no question takes the keyword '{min(unknown)}'")
        values: dict[str, Any] = dict(options)
        date_from, date_to = values.pop("date_from", None), values.pop("date_to", None)
        first = None if date_from is None else date_span("date_from", date_from).first
        last = None if date_to is None else date_span("date_to", date_to).last
        if isinstance(where := values.get("where"), str) and not where.strip():
            raise UsageError("`where=` is empty. Leave it out to take every sample")
        return cls(first, last, **values)

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise UsageError(f'`date_from="{self.first}"` is after `date_to="{self.last}"`')
        if not 0 < self.min_fraction <= 1:
            raise UsageError("`min_fraction=` must be above 0 and at most 1, such as 0.05 for 5%")

    @property
    def carrier_rule(self) -> CarrierRule:
        return CarrierRule(self.min_fraction, self.include_mixed)

    @property
    def has_filter(self) -> bool:
        """Whether it chooses samples by more than their dates."""
        return any(getattr(self, each.name) != each.default for each in fields(self) if each.name not in _NO_FILTERS)

    @property
    def takes_every_sample(self) -> bool:
        return not (self.first or self.last or self.has_filter)

    def place(self, dates: DistinctDates, by: str | None = None) -> DatePlacement:
        """A sample counts only if every day on which it could have been collected would count it the same."""
        periods, numbers = dates.periods(by)
        if not self.first and not self.last:
            return DatePlacement(periods, numbers, np.ones(len(dates), bool), dates.undated)
        first = day_number(self.first) if self.first else -np.inf
        last = day_number(self.last) if self.last else np.inf
        is_inside = (dates.first_days >= first) & (dates.last_days <= last) & ~dates.undated
        may_be_inside = (dates.last_days >= first) & (dates.first_days <= last) | dates.undated
        return DatePlacement(periods, np.where(is_inside, numbers, -1), may_be_inside, dates.undated)

    def check_stored_fraction(self, lowest_stored: float) -> None:
        if self.min_fraction < lowest_stored:
            raise UsageError(
                f"`min_fraction={self.min_fraction:g}` is below {lowest_stored:g}, the lowest that was stored for some "
                "of these samples. Raise it, or load them again with `replace=True` and a lower `min_fraction=`"
            )


def date_span(keyword: str, day: str | date) -> SampleDate:
    with suppress(ValueError):
        if (span := parse_date(str(day))) != UNDATED:
            return span
    raise UsageError(
        f"`{keyword}='{day}'` is not clearly a date. Write it like 2021-03-15, 2021-03 or 2021, "
        f"in a year from {FIRST_YEAR} to {LAST_YEAR}"
    )
