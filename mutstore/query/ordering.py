"""Reads metadata values, which are text as a sheet had them, as numbers or dates, and puts samples in their order."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from mutstore.errors import UsageError, some_of
from mutstore.formats.date_spellings import Unordered, is_missing, speller
from mutstore.formats.sheet import column_key
from mutstore.genome.dates import UNDATED, SampleDate

_LONGEST_READ = 100  # characters
_NUMBERS = {
    point: re.compile(
        rf"[-+]?(?=[{point}]?[0-9])(?:[1-9][0-9]{{0,2}}(?:[{grouping}'\s][0-9]{{3}})+|[0-9]*)"
        rf"(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?"
    )
    for point, grouping in (".,", ",.")
}
_SEPARATORS = {".": re.compile(r"[,'\s]"), ",": re.compile(r"[.'\s]")}

# A hyphen is a minus sign only where it does not join words, as it does in P1-4.
_NUMBER_IN_TEXT = re.compile(r"((?:(?<!\w)-)?[0-9]+(?:\.[0-9]+)?)")


def find_field(name: str, fields: Collection[str]) -> str:
    alike = [name] if name in fields else sorted(field for field in fields if column_key(field) == column_key(name))
    if len(alike) != 1:
        known = f"They have {some_of(alike or sorted(fields), 15)}"
        raise UsageError(f'`order_by="{name}"`: these samples have no field of that name. {known}')
    return alike[0]


def ranks(field: str, values: Sequence[str | None]) -> tuple[dict[str, int], str]:
    """The rank of each value that is not a word for a missing one, and what the values were taken for."""
    given = sorted({value for value in values if value and not is_no_value(value)})
    if not given:
        return {}, "numbers"
    for kind, readings in (("numbers", number_readings), ("dates", _first_days)):
        orders = [_ranked(given, keys) for keys in zip(*map(readings, given), strict=True) if None not in keys]
        if any(order != orders[0] for order in orders):
            doubtful = [value for value in given if len({order[value] for order in orders}) > 1]
            raise UsageError(
                f'`order_by="{field}"`: the {kind} {some_of(doubtful, 3)} can be read in two orders. '
                "Write them like 1500, 1.5 or 2021-03-15, and load the sheet again"
            )
        if orders:
            return orders[0], kind
    return _ranked(given, list(map(natural, given))), "text"


def is_no_value(text: str) -> bool:
    return not text.isdigit() and is_missing(text)


def number_readings(text: str) -> list[float | None]:
    """What it means with a decimal point, and with a decimal comma."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    return [
        float(_SEPARATORS[point].sub("", text).replace(point, ".")) if pattern.fullmatch(text) else None
        for point, pattern in _NUMBERS.items()
    ]


def date_readings(text: str) -> list[SampleDate | None]:
    """What it means with the day, the month and the year first."""
    try:
        found = speller(None)(text) if len(text) <= _LONGEST_READ else UNDATED
    except ValueError:
        found = UNDATED
    dates = [found.readings.get(order) if isinstance(found, Unordered) else found for order in ("dmy", "mdy", "ymd")]
    return [None if date == UNDATED else date for date in dates]


def natural(text: str) -> list[Any]:
    """A key under which day 2 precedes day 10."""
    pieces = _NUMBER_IN_TEXT.split(text.casefold())
    return [float(piece) if index % 2 else piece.strip() for index, piece in enumerate(pieces)]


def _ranked(values: Sequence[str], keys: Sequence[Any]) -> dict[str, int]:
    """Values that mean the same have one rank."""
    keyed = sorted(zip(keys, values, strict=True))
    found: dict[str, int] = {}
    for index, (key, value) in enumerate(keyed):
        found[value] = found[keyed[index - 1][1]] if index and key == keyed[index - 1][0] else index
    return found


def _first_days(text: str) -> list[Any]:
    return [date and date.first for date in date_readings(text)]
