"""Makes a date of its year, month and day, and moves it to the UTC day that its time and zone give."""

import re
from datetime import date, timedelta

from mutstore.genome.dates import UNDATED, Precision, SampleDate

FIRST_TWO_DIGIT_YEAR = 1950

_TIME = re.compile(
    r"(?:(?:t|,? +|_|(?<=\d{4}):)(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)? *(?P<half>[ap]m)?"
    r"|t(?P<basic_hour>\d\d)(?P<basic_minute>\d\d)(?:\d\d)?)"
    r" *(?:z|utc|gmt)? *(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc)?$"
)
_LONE_ZONE = re.compile(r"(?<=\d{4}-\d\d-\d\d) ?(z|utc|gmt|[-+]\d\d:\d\d)$")


def holding(first: date, last: date) -> SampleDate:
    """The day, month or year that holds both days, if any does."""
    if first.year != last.year:
        return UNDATED
    month = first.month if first.month == last.month else None
    return SampleDate.of(first.year, month, first.day if first == last else None)


def date_of(year: str, month: str = "", day: str = "") -> SampleDate:
    """A field that is empty, zero or masked is unknown, and so is every finer one."""
    if not year.isdecimal() or year == "0000":
        return UNDATED
    fields = [int(field) or None if field.isdecimal() else None for field in (month, day)]
    return SampleDate.of(full_year(int(year)) if len(year) == 2 else int(year), *fields)


def existing(text: str, *fields: int) -> SampleDate:
    try:
        return SampleDate.of(*fields)
    except ValueError as error:
        raise ValueError(f"'{text}' is not a date that exists ({error})") from None


def full_year(two_digits: int) -> int:
    return FIRST_TWO_DIGIT_YEAR + (two_digits - FIRST_TWO_DIGIT_YEAR) % 100


def without_time(plain: str) -> tuple[str, int]:
    """The text before a time of day, and the days by which its zone puts the UTC date later."""
    plain = _LONE_ZONE.sub("", plain)
    if not (time := _TIME.search(plain)):
        return plain, 0
    hour, minute = int(time["hour"] or time["basic_hour"]), int(time["minute"] or time["basic_minute"])
    if hour > 24 or minute > 59:
        return plain, 0
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] == "pm")
    offset = (60 * int(time["hours"] or 0) + int(time["minutes"] or 0)) * (-1 if time["sign"] == "-" else 1)
    return plain[: time.start()], (60 * hour + minute - offset) // (24 * 60)


def shifted(found: SampleDate, days: int) -> SampleDate:
    if not days or found.precision is not Precision.DAY:
        return found
    day = found.first + timedelta(days)
    return SampleDate.of(day.year, day.month, day.day)
