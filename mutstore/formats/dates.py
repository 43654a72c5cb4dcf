"""Reads one date as people spell it, whole or partial.

The order of day and month is never guessed, and today's date plays no part. `parse_date` reads a date typed in an
option. `date_parser` reads those of a sheet, where the rest of the column may settle the order.
"""

import calendar
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import partial

from mutstore.genome.dates import UNDATED, Precision, SampleDate

FIRST_TWO_DIGIT_YEAR = 1950

_TIME = re.compile(
    r"(?:(?:t|,? +|_|(?<=\d{4}):)(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)? *(?P<half>[ap]m)?"
    r"|t(?P<basic_hour>\d\d)(?P<basic_minute>\d\d)(?:\d\d)?)"
    r" *(?:z|utc|gmt)? *(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc)?$"
)
_LONE_ZONE = re.compile(r"(?<=\d{4}-\d\d-\d\d) ?(z|utc|gmt|[-+]\d\d:\d\d)$")

_ORDERS = {"dmy": "%d{0}%m{0}{1}", "mdy": "%m{0}%d{0}{1}", "ymd": "{1}{0}%m{0}%d"}
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}

_MISSING = re.compile(
    r"[-\u2013\u2014?._/ x]*|0+|#?n[./]?[ad]\.?|na[nt]|<na>|null|none"
    r"|unk|unknown|undated|restricted[ _]access|missing(:.*)?"
    r"|not[ _](applicable|available|collected|provided|known|recorded)( \[.*\])?"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_TIME_BEFORE_YEAR = re.compile(r"^([a-z]+ \d\d?)( \d\d:.*)( \d{4})$")  # as Java and `date` write it
_EAST_ASIAN = re.compile(r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월](?: ?(\d\d?) ?[日일])?")
_DASH = re.compile("[\u2010-\u2015\u2212]")
# A month or a day, which may be masked as xx or ??.
_PART = r"(\d\d?|xx?|\?\??)"
_YEAR_FIRST = re.compile(rf"(\d{{4}}|\d{{0,3}}[x?]{{1,4}})(?:([-/._ ]) ?{_PART}(?:\2 ?{_PART}\.?)?)?")
_YEAR_LAST = re.compile(rf"{_PART}([-/._ ]) ?{_PART}\2 ?(\d{{4}}|\d\d)\.?")
_NUMBER = re.compile(r"\d+([.,]\d+)?")


class AmbiguousDateError(ValueError):
    """A text that could be more than one date. Only the user can say which."""


class UnorderedDate:
    """A date such as 03/04/2021, whose spelling does not say which number is the day."""

    def __init__(self, text: str, first: str, separator: str, second: str, third: str) -> None:
        self.text = text
        self.shape = (separator, "%Y" if len(third) == 4 else "%y")  # dates of one shape are taken to share an order
        fields = {"dmy": (third, second, first), "mdy": (third, first, second)}
        if len(third) == len(first) == 2:
            fields["ymd"] = (first, second, third)
        self.readings: dict[str, SampleDate] = {}  # by order, where that gives a date that exists
        for order, (year, month, day) in fields.items():
            try:
                self.readings[order] = _date_of(year, month, day)
            except ValueError:
                continue
        if not self.readings:
            raise ValueError(f"'{text}' is not a date that exists")

    def the_only_reading(self, orders: frozenset[str] = frozenset(_ORDERS)) -> SampleDate:
        """The date, if these orders of day, month and year all give the same one."""
        readings = {order: parsed for order, parsed in self.readings.items() if order in orders}
        if len(set(readings.values())) > 1:
            dates = " or ".join(dict.fromkeys(str(parsed) or "no date" for parsed in readings.values()))
            raise AmbiguousDateError(f"'{self.text}' could be {dates}. {self.hint(list(readings))}")
        return next(iter(readings.values()))

    def hint(self, orders: list[str]) -> str:
        formats = " or ".join(f"'{_ORDERS[order].format(*self.shape)}'" for order in orders)
        return f"Say which with `date_format=` {formats}, or write dates as YYYY-MM-DD"


def parse_date(text: str, date_format: str | None = None) -> SampleDate:
    """One date typed in an option. Raises ValueError with the cause."""
    parsed = date_parser(date_format)(text)
    if isinstance(parsed, UnorderedDate):
        parsed = parsed.the_only_reading()
    if parsed == UNDATED:
        raise ValueError(f"'{text}' does not name a day, a month or a year. Write it as YYYY-MM-DD, YYYY-MM or YYYY")
    return parsed


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or holds one of the usual words for a date that is not known."""
    return bool(_MISSING.fullmatch(text.lower()))


def date_parser(date_format: str | None) -> Callable[[str], SampleDate | UnorderedDate]:
    """The function that reads dates in this format, or in any known spelling if there is none.

    Raises ValueError for a format that cannot be used.
    """
    if not date_format:
        return _parse_any_spelling
    if convert := _NUMERIC_FORMATS.get(date_format.lower()):
        return partial(_from_number, convert)
    codes = set(re.findall("%(.?)", date_format))
    has_month = bool(codes & {*"mbB"})
    if not codes & {*"Yy"} or codes - {*"YymbBdjaAHIMSfpzZ%"} or ("d" in codes and not has_month):
        raise ValueError(
            f"`date_format='{date_format}'` is not a format of dates. "
            f"Give strptime codes, such as '%d/%m/%Y', or one of {', '.join(_NUMERIC_FORMATS)}"
        )
    if len(codes - {"%"}) < len(re.findall("%[^%]", date_format.replace("%%", ""))):
        raise ValueError(f"`date_format='{date_format}'` has a code twice")
    if codes & {*"dj"}:
        return partial(_from_format, date_format, 3)
    return partial(_from_format, date_format, 2 if has_month else 1)


def _from_format(date_format: str, fields: int, text: str) -> SampleDate:
    """Reads a date by strptime codes. `fields` is how many of year, month and day the format has."""
    text = " ".join(text.split())
    untimed, shift = _without_time(text.lower())
    for spelling, days in ((text, 0), (untimed, shift)):
        try:
            moment = datetime.strptime(spelling, date_format)
        except ValueError:
            continue
        if spelling.isdecimal() and moment.strftime(date_format) != spelling:
            continue  # strptime would read 202111 as 2021-1-1
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
        year = _full_year(moment.year % 100) if "%y" in date_format else moment.year
        return _shifted_by_days(_existing_date(text, *(year, moment.month, moment.day)[:fields]), days)
    # Partial dates and a workbook's date cells are spelled their own way, whatever the rest of the column does.
    try:
        parsed = _parse_any_spelling(text)
    except ValueError:
        parsed = None
    contradicts_iso = re.match("%Y.?%d", date_format)
    if not isinstance(parsed, SampleDate) or (contradicts_iso and parsed.precision is Precision.DAY):
        raise ValueError(f"'{text}' is not a date in the format '{date_format}'")
    return parsed


def _from_number(convert: Callable[[float], date], text: str) -> SampleDate | UnorderedDate:
    text = text.strip()
    if not _NUMBER.fullmatch(text) or (text.isdecimal() and len(text) in (4, 8)) or is_missing(text):
        return _parse_any_spelling(text)
    try:
        day = convert(float(text.replace(",", ".")))
    except (ValueError, OverflowError):
        raise ValueError(f"'{text}' is not a date in the format given by `date_format=`") from None
    return _existing_date(text, day.year, day.month, day.day)


def _serial_day(day_zero: date, serial: float) -> date:
    if serial < 10_000:
        raise ValueError("more likely a year or a count than a day before 1927")
    return day_zero + timedelta(int(serial))


def _day_of_decimal_year(number: float) -> date:
    year = int(number)
    return date(year, 1, 1) + timedelta(int((number - year) * (365 + calendar.isleap(year)) + 1e-6))


_NUMERIC_FORMATS: dict[str, Callable[[float], date]] = {
    "excel": partial(_serial_day, date(1899, 12, 30)),
    "excel-1904": partial(_serial_day, date(1904, 1, 1)),
    "decimal-year": _day_of_decimal_year,
}


def _parse_any_spelling(text: str) -> SampleDate | UnorderedDate:
    text = " ".join(text.split())
    if is_missing(text):
        return UNDATED
    plain, shift = _without_time(_plain(text))
    if re.fullmatch(r"\d\d\d\d(19|20)\d\d", plain):
        return UnorderedDate(text, plain[:2], "", plain[2:4], plain[4:])
    if match := _YEAR_LAST.fullmatch(plain):
        unordered = UnorderedDate(text, *match.groups())
        unordered.readings = {order: _shifted_by_days(parsed, shift) for order, parsed in unordered.readings.items()}
        return unordered
    try:
        parsed = _parse_ordered(text, plain) or _parse_range(text, plain)
    except AmbiguousDateError:
        raise
    except ValueError as error:
        raise ValueError(f"'{text}' is not a date that exists ({error})") from None
    if parsed is None:
        raise ValueError(f"'{text}' is not a date in a known spelling. Write it as YYYY-MM-DD, or give `date_format=`")
    return _shifted_by_days(parsed, shift)


def _plain(text: str) -> str:
    """The text in lower case, with plain hyphens, no weekday, and any time of day last."""
    if not text.isascii():
        text = _EAST_ASIAN.sub(lambda match: "-".join(filter(None, match.groups())), _DASH.sub("-", text))
    return _TIME_BEFORE_YEAR.sub(r"\1\3\2", _WEEKDAY.sub("", text.lower()))


def _parse_ordered(text: str, plain: str) -> SampleDate | None:
    """Reads a spelling that itself says which number is the year, the month and the day. None for any other."""
    if match := re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d))?(?:\.0)?", plain):  # ".0" is left by data frames
        return _date_of(*match.groups(""))
    if _NUMBER.fullmatch(plain) and not re.fullmatch(r"\d\d?\.\d{4}", plain):
        _refuse_number(text, len(re.split("[.,]", plain)[0]))
        return None
    if match := _YEAR_FIRST.fullmatch(plain):
        year, _, month, day = match.groups("")
        return _date_of(year, month, day)
    if match := re.fullmatch(rf"{_PART}[-/._ ](\d{{4}})", plain):
        return _date_of(match[2], match[1])
    if match := re.fullmatch(r"(\d{4})-?w(\d\d)", plain):
        monday = date.fromisocalendar(int(match[1]), int(match[2]), 1)
        return _period_containing(monday, monday + timedelta(6))
    return _with_month_name(text, plain)


def _refuse_number(text: str, whole_digits: int) -> None:
    """Raises for a bare number that may well be a date, saying which format would read it."""
    if whole_digits == 4:
        what, option = "a decimal year, which names no exact day", "decimal-year for the day that it falls on"
    elif whole_digits == 5:
        what, option = "a spreadsheet's serial number", "excel (or excel-1904)"
    elif whole_digits == 6:
        what, option = "a month or a day", "'%Y%m', '%y%m%d' or '%d%m%y'"
    else:
        return
    raise AmbiguousDateError(f"'{text}' could be {what}. Give `date_format=` {option}, or write dates as YYYY-MM-DD")


def _with_month_name(text: str, plain: str) -> SampleDate | None:
    words = re.findall(r"\d+|[^\W\d_]+|[^-/.,_ ]", re.sub(r"(?<=\d)(st|nd|rd|th)\b( of)?", "", plain))
    months = [str(_MONTHS[word]) for word in words if word in _MONTHS]
    numbers = [word for word in words if word not in _MONTHS]
    if len(months) != 1 or not all(number.isdecimal() or number == "xx" for number in numbers):
        return None
    match [len(number) for number in numbers]:
        case [4] | [4, 1 | 2]:
            return _date_of(numbers[0], months[0], *numbers[1:])
        case [1 | 2, 4 | 2]:
            return _date_of(numbers[1], months[0], numbers[0])
        case [2]:
            raise AmbiguousDateError(
                f"the number in '{text}' could be a year or a day. Give `date_format=`, such as '%b-%y'"
            )
    return None


def _parse_range(text: str, plain: str) -> SampleDate | None:
    """Reads a range such as 2021-03-01/2021-03-15 as the month or year that contains it. None for any other text."""
    ends = re.split(r"/| to | - |(?<=^\d{4})-(?=\d{4}$)", plain.strip("[]"))
    if len(ends) != 2 or not all(re.search(r"\d{4}", end) for end in ends):
        return None
    first, last = (_parse_ordered(text, _without_time(end.strip())[0]) for end in ends)
    if first is None or last is None:
        return None
    if UNDATED in (first, last):
        return UNDATED
    if last.last < first.first:
        raise ValueError("the range ends before it begins")
    return _period_containing(first.first, last.last)


def _period_containing(first: date, last: date) -> SampleDate:
    """The day, month or year that contains both days. Undated if they are in different years."""
    if first.year != last.year:
        return UNDATED
    month = first.month if first.month == last.month else None
    return SampleDate.of(first.year, month, first.day if first == last else None)


def _date_of(year: str, month: str = "", day: str = "") -> SampleDate:
    """A field that is empty, zero or masked is unknown, and so is every finer one."""
    if not year.isdecimal() or year == "0000":
        return UNDATED
    fields = [int(field) or None if field.isdecimal() else None for field in (month, day)]
    return SampleDate.of(_full_year(int(year)) if len(year) == 2 else int(year), *fields)


def _existing_date(text: str, *fields: int) -> SampleDate:
    try:
        return SampleDate.of(*fields)
    except ValueError as error:
        raise ValueError(f"'{text}' is not a date that exists ({error})") from None


def _full_year(two_digits: int) -> int:
    """A year of two digits lies between 1950 and 2049."""
    return FIRST_TWO_DIGIT_YEAR + (two_digits - FIRST_TWO_DIGIT_YEAR) % 100


def _without_time(plain: str) -> tuple[str, int]:
    """The text before a time of day, and the days by which its zone puts the UTC date later."""
    plain = _LONE_ZONE.sub("", plain)
    if not (time := _TIME.search(plain)):
        return plain, 0
    hour, minute = int(time["hour"] or time["basic_hour"]), int(time["minute"] or time["basic_minute"])
    if hour > 24 or minute > 59:
        return plain, 0
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "pm" else 0)
    offset = (60 * int(time["hours"] or 0) + int(time["minutes"] or 0)) * (-1 if time["sign"] == "-" else 1)
    return plain[: time.start()], (60 * hour + minute - offset) // (24 * 60)


def _shifted_by_days(parsed: SampleDate, days: int) -> SampleDate:
    """Moves a whole date to its UTC day. A partial one stays as it is."""
    if not days or parsed.precision is not Precision.DAY:
        return parsed
    day = parsed.first + timedelta(days)
    return SampleDate.of(day.year, day.month, day.day)
