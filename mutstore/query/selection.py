"""Which samples a question is about, and what counts as carrying an allele."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from mutstore.errors import UsageError
from mutstore.formats.dates import parse_date
from mutstore.genome.dates import FIRST_YEAR, LAST_YEAR, UNDATED, Precision, SampleDate
from mutstore.options import PERIODS, SELECTION, QueryOptions

if TYPE_CHECKING:
    from mutstore.query.language.syntax_tree import Node

_LONGEST_PERIOD = {"day": 1, "week": 7, "month": 31, "year": 366}


@dataclass(frozen=True)
class Selection:
    first: date | None = None
    last: date | None = None
    min_fraction: float = SELECTION["min_fraction"].default
    include_mixed: bool = False
    min_depth: int | None = None  # as it was given; without it the fraction decides
    where: "str | Node | None" = None
    one_per: str | None = None
    index: bool = True  # else range slices answer, or an index made for the one question
    as_of: int | None = None

    @classmethod
    def from_options(cls, options: QueryOptions) -> "Selection":
        """Each option but the two dates becomes the field of its name."""
        if unknown := options.keys() - SELECTION.keys():
            raise TypeError(f"no question takes the keyword '{min(unknown)}'")
        fields: dict[str, Any] = dict(options)
        date_from, date_to = fields.pop("date_from", None), fields.pop("date_to", None)
        first = None if date_from is None else date_span("date_from", date_from).first
        last = None if date_to is None else date_span("date_to", date_to).last
        if isinstance(where := fields.get("where"), str) and not where.strip():
            raise UsageError("`where=` is empty. Leave it out to take every sample")
        return cls(first, last, **fields)

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise UsageError(f'`date_from="{self.first}"` is after `date_to="{self.last}"`')
        if not 0 < self.min_fraction <= 1:
            raise UsageError("`min_fraction=` must be above 0 and at most 1, such as 0.05 for 5%")

    def period_of(self, collected: SampleDate, by: str | None = None) -> str | None:
        """The period that wholly holds the date, if the window does too."""
        if collected.precision is Precision.NONE:
            return None if self.first or self.last or by else "all"
        if (self.first and collected.first < self.first) or (self.last and collected.last > self.last):
            return None
        period = period_name(collected.first, by)
        return period if period == period_name(collected.last, by) else None

    def may_hold(self, collected: SampleDate) -> bool:
        """Whether the sample could have been collected in the window."""
        if collected.precision is Precision.NONE:
            return True
        return (not self.first or collected.last >= self.first) and (not self.last or collected.first <= self.last)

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


def selection_notes(version: int, counted: int, undated: int, vague: int, assumed_read: int = 0) -> list[str]:
    """What every answer says about its samples."""
    causes = [f"{undated:,} undated"] * bool(undated) + [f"{vague:,} not dated precisely enough"] * bool(vague)
    why = f" ({', '.join(causes)})" if causes else ""
    notes = [f"Version {version}: {samples(counted)}; {undated + vague:,} left out for their dates{why}."]
    if assumed_read:
        notes.append(f"Coverage is assumed for {samples(assumed_read)}, whose input did not say where it was unread.")
    return notes


def samples(count: int) -> str:
    return f"{count:,} sample{'' if count == 1 else 's'}"
