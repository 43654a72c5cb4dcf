"""The window and the periods over which growth is measured."""

from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.genome.dates import FIRST_YEAR, UNDATED
from mutstore.options import PERIODS
from mutstore.query.cohort import Cohort
from mutstore.query.selection import Selection, samples
from mutstore.store.snapshot import Snapshot

FEWEST_PERIODS = 3

_MOST_PERIODS = 300
_FEWEST_WEEKS = 6
_MOST_LOST = 0.2
_MANY_PADDED = 0.1  # three times the share that falls on a month's first day by chance


class Timeline(NamedTuple):
    cohort: Cohort  # with a cell for each period
    by: str
    days: NDArray[np.float64]  # the mean collection day of each period's samples
    notes: list[str]

    @property
    def weeks(self) -> NDArray[np.float64]:
        """Since the last period."""
        return np.asarray((self.days - self.days[-1:]) / 7)

    def quarters(self) -> NDArray[np.intp]:
        """The first period of each of up to four stretches with about as many samples."""
        totals = self.cohort.totals
        return np.unique((4 * np.cumsum(totals) - 2 * totals) // totals.sum(), return_index=True)[1]


def day_of(number: float) -> date:
    return UNDATED.first + timedelta(round(number))


def timeline_of(snapshot: Snapshot, selection: Selection, by: str | None, weeks: int | None) -> Timeline:
    if weeks is not None and weeks < 1:
        raise UsageError("`weeks=` must be 1 or more")
    everyone = Cohort(snapshot, replace(selection, one_per=None))
    ledger = everyone.index.ledger
    of_dates = np.bincount(everyone.date_numbers, minlength=len(ledger.dates)) * ~ledger.undated
    if weeks is not None and of_dates.any():
        # By first days, or one sample dated only to this year would push the window past the data.
        start = max(int(ledger.first_days[of_dates > 0].max()) - 7 * weeks + 1, (FIRST_YEAR - 1970) * 365)
        first = max(day_of(start), selection.first or date.min)
        selection, of_dates = replace(selection, first=first), of_dates * (ledger.first_days >= start)
    by = by or _fitting_period(everyone, of_dates)
    cohort = Cohort(snapshot, selection, by)
    middles = ((ledger.first_days + ledger.last_days) / 2)[cohort.date_numbers]
    days = np.bincount(cohort.cell_numbers, middles, len(cohort.cells)) / cohort.totals
    return Timeline(cohort, by, days, cohort.notes + _date_notes(cohort, by, of_dates))


def _fitting_period(everyone: Cohort, of_dates: NDArray[np.int64]) -> str:
    """The shortest that keeps most samples and is not needlessly fine; failing that, whichever keeps most."""
    ledger, kept = everyone.index.ledger, {}
    spanned = ledger.first_days[of_dates > 0]
    brief = len(spanned) and np.ptp(spanned) < 7 * (_FEWEST_WEEKS - 1)
    for by in PERIODS if brief else PERIODS[1:]:
        numbers = ledger.periods(by).numbers
        held = (numbers >= 0) & (of_dates > 0)
        periods = len(np.unique(numbers[held]))
        if periods >= FEWEST_PERIODS:
            kept[by] = of_dates[held].sum()
            if periods <= _MOST_PERIODS and kept[by] >= (1 - _MOST_LOST) * of_dates.sum():
                return by
    return max(kept, key=kept.__getitem__, default="day")


def _date_notes(cohort: Cohort, by: str, of_dates: NDArray[np.int64]) -> list[str]:
    if not len(cohort):
        return []
    ledger = cohort.index.ledger
    first, last = ledger.first_days[cohort.date_numbers].min(), ledger.last_days[cohort.date_numbers].max()
    notes = [f"From {day_of(first)} to {day_of(last)}, by {by}."]
    for longer in ("month", "year") if by in ("day", "week") else ("year",) if by == "month" else ():
        if more := int(of_dates[(ledger.periods(longer).numbers >= 0) & (ledger.periods(by).numbers < 0)].sum()):
            notes.append(f'`by="{longer}"` would keep {samples(more)} more.')
        # Archives often write an unknown day or month as 01.
        opens = [own.first.day == 1 and (longer == "month" or own.first.month == 1) for own in ledger.dates]
        padded = np.count_nonzero(np.array(opens)[cohort.date_numbers])
        if padded > _MANY_PADDED * len(cohort) and last - first > (62 if longer == "month" else 731):
            share = f"{padded / len(cohort):.0%} of samples"
            notes.append(
                f'{share} are dated to a {longer}\'s first day. If that stands for unknown, use `by="{longer}"`.'
            )
    return notes
