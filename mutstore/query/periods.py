"""JOINED."""

from datetime import date, timedelta

from mutstore.errors import UsageError
from mutstore.genome.dates import Precision, SampleDate
from mutstore.options import PERIODS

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
