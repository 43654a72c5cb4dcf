"""Reads metadata values, which are text as a sheet had them, as numbers or dates, and puts samples in their order."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from mutstore.errors import UsageError, some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.query.field_types import date_readings, is_no_value, number_readings

# A hyphen is a minus sign only where it does not join words, as it does in P1-4.
_NUMBER_IN_TEXT = re.compile(r"((?:(?<!\w)-)?[0-9]+(?:\.[0-9]+)?)")


def order_by_field(name: str, fields: Collection[str]) -> str:
    alike = [name] if name in fields else sorted(field for field in fields if column_key(field) == column_key(name))
    if len(alike) != 1:
        known = f"They have {some_of(alike or sorted(fields), 15)}"
        raise UsageError(f'`order_by="{name}"`: these samples have no field of that name. {known}')
    return alike[0]


def value_ranks(field: str, values: Sequence[str | None]) -> tuple[dict[str, int], str]:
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
    return _ranked(given, list(map(natural_key, given))), "text"


def natural_key(text: str) -> list[Any]:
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
