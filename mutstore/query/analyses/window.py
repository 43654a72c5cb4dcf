"""The stretch of time over which `rising` and `shares` measure growth."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.genome.dates import FIRST_YEAR, UNDATED
from mutstore.query.cohort import Cohort
from mutstore.query.periods import DistinctDates
from mutstore.query.selection import Selection

_MANY_PADDED = 0.1  # three times the share that falls on a month's first day by chance


def day_of(number: float) -> date:
    return UNDATED.first + timedelta(round(number))


def latest_weeks(everyone: Cohort, selection: Selection, weeks: int) -> Selection:
    """The selection, cut to this many weeks up to the latest of these samples."""
    if weeks < 1:
        raise UsageError("`weeks=` must be 1 or more")
    calendar = everyone.index.ledger.calendar
    dated = everyone.date_numbers[~calendar.undated[everyone.date_numbers]]
    if not len(dated):
        return selection
    # By first days, or one sample dated only to this year would push the window past the data.
    start = max(int(calendar.first_days[dated].max()) - 7 * weeks + 1, (FIRST_YEAR - 1970) * 365)
    return replace(selection, first=max(day_of(start), selection.first or date.min))


def padded_dates(calendar: DistinctDates, date_numbers: NDArray[np.intp], period: str) -> str:
    """A sentence if too many samples fall on the first day of a month or year: archives write an unknown day as 01."""
    opens = [each.first.day == 1 and (period == "month" or each.first.month == 1) for each in calendar.dates]
    share = np.array(opens)[date_numbers].mean()
    span = calendar.last_days[date_numbers].max() - calendar.first_days[date_numbers].min()
    if share > _MANY_PADDED and span > (62 if period == "month" else 731):
        return f"{share:.0%} of samples are dated to a {period}'s first day."
    return ""
