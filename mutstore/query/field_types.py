"""Reads metadata values as numbers or dates."""

import re
import unicodedata
from enum import StrEnum

from mutstore.formats.dates import UnorderedDate, date_parser, is_missing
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


class FieldType(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    BOOLEAN = "boolean"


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
        found = date_parser(None)(text) if len(text) <= _LONGEST_READ else UNDATED
    except ValueError:
        found = UNDATED
    dates = [
        found.readings.get(order) if isinstance(found, UnorderedDate) else found for order in ("dmy", "mdy", "ymd")
    ]
    return [None if date == UNDATED else date for date in dates]
