"""Days, weeks, months and years: their names, and which of them a sample's date lies in."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.genome.dates import Precision, SampleDate
from mutstore.options import PERIODS
from mutstore.store.records import day_number

_LONGEST_PERIOD = {"day": 1, "week": 7, "month": 31, "year": 366}


def check_period(by: str | None) -> None:
    if by is not None and by not in PERIODS:
        raise UsageError(f"`by=` must be one of {', '.join(PERIODS)}")


def period_name(day: date, by: str | None) -> str:
    if by is None:
        return "all"
    if by == "week":
        year, week, _ = day.isocalendar()
        return f"{year}-W{week:02d}"
    return str(SampleDate(day, Precision(by)))


def period_start(period: str) -> date:
    return date.fromisoformat(f"{period}-1") if "W" in period else SampleDate.from_iso(period).first


def next_period(period: str, by: str) -> str:
    return period_name(period_start(period) + timedelta(_LONGEST_PERIOD[by]), by)


class Periods(NamedTuple):
    names: list[str]  # in order
    numbers: NDArray[np.intp]  # for each date, its place in `names`; -1 if no one period holds all of it


class DistinctDates:
    """The different dates that some samples have. They are few, so questions about dates are settled once for each."""

    def __init__(self, dates: Sequence[SampleDate]) -> None:
        self.dates = dates
        self.first_days = np.array([day_number(each.first) for each in dates], np.int64)
        self.last_days = np.array([day_number(each.last) for each in dates], np.int64)
        self.undated = np.array([each.precision is Precision.NONE for each in dates], bool)
        self._periods = {"": Periods(["all"], np.zeros(len(dates), np.intp))}

    def __len__(self) -> int:
        return len(self.dates)

    def periods(self, by: str | None) -> Periods:
        by = by or ""
        if by not in self._periods:
            of_dates = [_period_holding(each, by) for each in self.dates]
            names = sorted(set(filter(None, of_dates)))
            numbers = {name: number for number, name in enumerate(names)}
            self._periods[by] = Periods(names, np.array([numbers.get(name, -1) for name in of_dates], np.intp))
        return self._periods[by]

    @cached_property
    def years(self) -> dict[Precision, list[int]]:
        """The years in which there are dates of each precision."""
        years = defaultdict(set)
        for first, precision in self.dates:
            years[precision].add(first.year)
        return {precision: sorted(in_use) for precision, in_use in years.items()}


def _period_holding(collected: SampleDate, by: str) -> str:
    """Empty if the date is unknown, or could lie in either of two periods."""
    if collected.precision is Precision.NONE:
        return ""
    period = period_name(collected.first, by)
    return period if period == period_name(collected.last, by) else ""
