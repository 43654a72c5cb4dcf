"""Puts samples in order of a metadata field, whose values are text as a sheet had them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from mutstore.errors import UsageError, some_of
from mutstore.formats.date_spellings import Unordered, is_missing, speller
from mutstore.formats.sheet import column_key
from mutstore.genome.dates import UNDATED

Reading = Callable[[str], Any]  # raises ValueError for a value that it does not fit

# A hyphen is a minus sign only where it does not join words, as it does in P1-4.
_NUMBER_IN_TEXT = re.compile(r"((?:(?<!\w)-)?[0-9]+(?:\.[0-9]+)?)")


def find_field(name: str, fields: Collection[str]) -> str:
    alike = [name] if name in fields else sorted(field for field in fields if column_key(field) == column_key(name))
    if len(alike) != 1:
        known = f"They have {some_of(alike or sorted(fields), 15)}"
        raise UsageError(f"--order-by {name}: these samples have no field of that name. {known}")
    return alike[0]


def ranks(field: str, values: Sequence[str | None]) -> tuple[dict[str, int], str]:
    """The rank of each value that is not a word for a missing one, and what the values were taken for."""
    given = sorted({value for value in values if value and (value.isdigit() or not is_missing(value))})
    numbers = [partial(_number, ".", ","), partial(_number, ",", ".")]
    dates = [partial(_day, order) for order in ("dmy", "mdy", "ymd")]
    for kind, readings in (("numbers", numbers), ("dates", dates)):
        orders = []
        for reading in readings:
            with suppress(ValueError):
                orders.append(_ranked(given, reading))
        if any(order != orders[0] for order in orders):
            doubtful = [value for value in given if len({order[value] for order in orders}) > 1]
            raise UsageError(
                f"--order-by {field}: the {kind} {some_of(doubtful, 3)} can be read in two orders. "
                "Write them like 1500, 1.5 or 2021-03-15, and load the sheet again"
            )
        if orders:
            return orders[0], kind
    return _ranked(given, natural), "text"


def natural(text: str) -> list[Any]:
    """A key under which day 2 precedes day 10."""
    pieces = _NUMBER_IN_TEXT.split(text.casefold())
    return [float(piece) if index % 2 else piece.strip() for index, piece in enumerate(pieces)]


def _ranked(values: Sequence[str], reading: Reading) -> dict[str, int]:
    """Values that mean the same have one rank."""
    keyed = sorted((reading(value), value) for value in values)
    found: dict[str, int] = {}
    for index, (key, value) in enumerate(keyed):
        found[value] = found[keyed[index - 1][1]] if index and key == keyed[index - 1][0] else index
    return found


def _number(point: str, grouping: str, text: str) -> float:
    text = re.sub(r"^\((.+)\)$", r"-\1", unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-"))
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{grouping}'\s][0-9]{{3}})+|[0-9]*)"
    if not re.fullmatch(rf"[-+]?{whole}(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?", text):
        raise ValueError(text)
    return float(re.sub(rf"[{grouping}'\s]", "", text).replace(point, "."))


def _day(order: str, text: str) -> Any:
    found = speller(None)(text)
    found = found.readings.get(order, UNDATED) if isinstance(found, Unordered) else found
    if found == UNDATED:
        raise ValueError(text)
    return found.first
