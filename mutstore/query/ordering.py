"""Puts the values of a metadata field in order, for `order_by=`.

Values are read as in field_types.py, with these differences:
- Every value needs a rank, so the field is sorted as numbers or dates only if one convention reads all of its values.
  Otherwise it is sorted as text. A majority is not enough.
- Numbers are tried before dates, and digits such as 007 are a number.
- A word such as NA is missing even in a field of text.
- If two conventions give different orders, that is an error.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from mutstore.errors import UsageError, some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.query.field_types import FieldType, FieldValues, is_no_value

# A hyphen is a minus sign only where it does not join words, as it does in P1-4.
_NUMBER_IN_TEXT = re.compile(r"((?:(?<!\w)-)?[0-9]+(?:\.[0-9]+)?)")


def order_by_field(name: str, fields: Collection[str]) -> str:
    """The field that `order_by=` names, whatever its letter case and punctuation."""
    alike = [name] if name in fields else sorted(field for field in fields if column_key(field) == column_key(name))
    if len(alike) != 1:
        known = f"They have {some_of(alike or sorted(fields), 15)}"
        raise UsageError(f'`order_by="{name}"`: these samples have no field of that name. {known}')
    return alike[0]


def value_ranks(field: str, values: Sequence[str | None]) -> tuple[dict[str, int], str]:
    """The rank of each value that is not missing, and whether they were sorted as numbers, dates or text."""
    distinct = sorted({value for value in values if value and not is_no_value(value)})
    if not distinct:
        return {}, "numbers"
    column = FieldValues(field, distinct)
    for kind in (FieldType.NUMBER, FieldType.DATE):
        orders = [_ranks_by(distinct, keys) for keys in column.complete_readings(kind)]
        if any(order != orders[0] for order in orders):
            doubtful = [value for value in distinct if len({order[value] for order in orders}) > 1]
            raise UsageError(
                f'`order_by="{field}"`: the {kind}s {some_of(doubtful, 3)} can be read in two orders. '
                "Write them like 1500, 1.5 or 2021-03-15, and load the sheet again"
            )
        if orders:
            return orders[0], f"{kind}s"
    return _ranks_by(distinct, list(map(natural_key, distinct))), "text"


def natural_key(text: str) -> list[Any]:
    """A sort key for text, under which day 2 precedes day 10."""
    pieces = _NUMBER_IN_TEXT.split(text.casefold())
    return [float(piece) if index % 2 else piece.strip() for index, piece in enumerate(pieces)]


def _ranks_by(values: Sequence[str], keys: Sequence[Any]) -> dict[str, int]:
    """Values with equal keys, such as 18 and 18.0, share a rank."""
    ranks: dict[str, int] = {}
    rank = 0
    previous_key = None
    for index, (key, value) in enumerate(sorted(zip(keys, values, strict=True))):
        if key != previous_key:
            rank = index
        ranks[value] = rank
        previous_key = key
    return ranks
