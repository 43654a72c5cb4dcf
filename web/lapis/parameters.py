"""Reads a LAPIS request's parameters, whether they came in the URL, a form or JSON, and orders and pages its rows."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from flask import request
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.web.lapis.typed_fields import TypedColumn

MOST_VALUES = 2_000

_LONGEST_SHOWN = 60


class RequestParameters:
    """Reading a parameter removes it from `unread`, so what remains at the end is a filter or a mistake."""

    def __init__(self, values: Any, what: str = "the body", from_url: bool = False) -> None:
        if not isinstance(values, Mapping):
            raise UsageError(f"{what} must be a JSON object")
        if len(values) > MOST_VALUES:
            raise UsageError(f"{what} may have at most {MOST_VALUES:,} keys")
        self.unread = dict(values)
        self._from_url = from_url

    @staticmethod
    def of_request() -> "RequestParameters":
        if request.method != "POST":
            return RequestParameters(request.args.to_dict(flat=False), "the URL", from_url=True)
        if request.args:
            raise UsageError("a POST takes its parameters in the body. Move those of the URL there")
        body = request.get_data().strip()
        # curl -d labels JSON as a form.
        if request.mimetype == "application/x-www-form-urlencoded" and not body.startswith(b"{"):
            return RequestParameters(request.form.to_dict(flat=False), from_url=True)
        try:
            values = json.loads(body or b"{}")
            json.dumps(values, ensure_ascii=False, allow_nan=False).encode()  # refuses NaN and half a surrogate pair
        except (ValueError, RecursionError) as error:
            raise UsageError(f"the body is not valid JSON: {str(error)[:200]}") from None
        return RequestParameters(values)

    def items(self, key: str) -> list[Any]:
        """The parameter's values as a list, whether it has none, one or several."""
        value = self.unread.pop(key, None)
        if value is None:
            return []
        items = value if isinstance(value, list) else [value]
        if len(items) > MOST_VALUES:
            raise UsageError(f"{shortened(key)} may have at most {MOST_VALUES:,} values, and has {len(items):,}")
        return items

    def names(self, key: str) -> list[str]:
        """The texts of a JSON array, or of a list with commas."""
        is_array = isinstance(self.unread.get(key), list) and not self._from_url
        texts = [text_of(key, item) for item in self.items(key)]
        self.unread[key] = texts if is_array else [name for text in texts for name in text.split(",")]
        return [name.strip() for name in self.items(key) if name.strip()]  # `items` checks how many there are

    def text(self, key: str) -> str:
        """The parameter's one value. Empty if it is absent."""
        items = self.items(key)
        if len(items) > 1:
            raise UsageError(f"{shortened(key)} takes one value, and has {len(items)}")
        return text_of(key, items[0]) if items else ""

    def choice(self, key: str, choices: Collection[str]) -> str:
        """One of `choices`, in lower case. Empty if the parameter is absent."""
        text = self.text(key)
        if text and text.lower() not in choices:
            raise UsageError(f"{shortened(key)} is '{shortened(text)}', and must be one of {', '.join(choices)}")
        return text.lower()

    def whole_number(self, key: str) -> int | None:
        text = self.text(key)
        if text and not (text.isascii() and text.isdigit() and len(text) < 19):
            raise UsageError(f"{key} is '{shortened(text)}', and must be a whole number from 0, of at most 18 digits")
        return int(text) if text else None

    def proportion(self, key: str, default: float) -> float:
        text = self.text(key)
        try:
            if 0 <= (number := float(text or default)) <= 1:
                return number
        except ValueError:
            pass
        raise UsageError(f"{key} is '{shortened(text)}', and must be a number from 0 to 1")

    def check_all_read(self, valid: str) -> None:
        for key in self.unread:
            raise UsageError(f"'{shortened(key)}' is not a valid key here. Valid keys are {valid}")


def text_of(key: str, item: Any) -> str:
    if isinstance(item, list | dict):
        raise UsageError(f"{shortened(key)} takes text, numbers or truths, not nested JSON")
    return item if isinstance(item, str) else "" if item is None else json.dumps(item)


def shortened(text: str) -> str:
    """The user's text, cut to a length that suits a message."""
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


MOST_ORDER_FIELDS = 20

_RANDOM = re.compile(r"random(?:\((-?[0-9]{1,19})\))?")


class Ordering:
    """The parameters orderBy, offset and limit."""

    def __init__(self, parameters: RequestParameters) -> None:
        self._offset = parameters.whole_number("offset") or 0
        self._limit = parameters.whole_number("limit")
        self._keys = [key for item in parameters.items("orderBy") for key in _keys(item)]
        if len(self._keys) > MOST_ORDER_FIELDS:
            raise UsageError(f"orderBy may have at most {MOST_ORDER_FIELDS} fields")

    def page(self, rows: NDArray[np.intp], column: Callable[[str], TypedColumn]) -> NDArray[np.intp]:
        """The row numbers to send, in order. Ties keep the order of `rows`. `column` finds a column by its name."""
        keys = []
        for name, descending in self._keys:
            if random := _RANDOM.fullmatch(name):
                seed = int(random[1]) % 2**63 if random[1] else None
                keys.append(np.random.default_rng(seed).permutation(len(rows)))
            else:
                keys.append(column(name).ranks()[rows] * (-1 if descending else 1))
        return (rows[np.lexsort(keys[::-1])] if keys else rows)[self._offset :][: self._limit]


def _keys(item: Any) -> list[tuple[str, bool]]:
    """The field names in one item of orderBy, and whether each descends."""
    match item:
        case str():
            return [(name.strip(), False) for name in item.split(",") if name.strip()]
        case {"random": bool(is_random), **rest} if not rest:
            return [("random", False)] if is_random else []
        case {"random": int(seed), **rest} if not rest:
            return [(f"random({seed % 2**63})", False)]
        case {"field": str(name), **rest} if rest in ({}, {"type": "ascending"}, {"type": "descending"}):
            return [(name, rest.get("type") == "descending")]
    raise UsageError('orderBy takes names, {"field": NAME, "type": "ascending" or "descending"}, or {"random": SEED}')
