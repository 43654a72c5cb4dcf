"""A request's parameters, whether they came in the URL, a form or JSON."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from flask import request

from mutstore.errors import UsageError

MOST_VALUES = 2_000

_LONGEST_SHOWN = 60


class Parameters:
    """Reading a parameter takes it out, so that what is left at the end is a filter or a mistake."""

    def __init__(self, given: Any, what: str = "the body", from_url: bool = False) -> None:
        if not isinstance(given, Mapping):
            raise UsageError(f"{what} must be a JSON object")
        if len(given) > MOST_VALUES:
            raise UsageError(f"{what} may have at most {MOST_VALUES:,} keys")
        self.left, self._from_url = dict(given), from_url

    @staticmethod
    def of_request() -> "Parameters":
        if request.method != "POST":
            return Parameters(request.args.to_dict(flat=False), "the URL", from_url=True)
        if request.args:
            raise UsageError("a POST takes its parameters in the body. Move those of the URL there")
        body = request.get_data().strip()
        # curl -d labels JSON as a form.
        if request.mimetype == "application/x-www-form-urlencoded" and not body.startswith(b"{"):
            return Parameters(request.form.to_dict(flat=False), from_url=True)
        try:
            given = json.loads(body or b"{}")
            json.dumps(given, ensure_ascii=False, allow_nan=False).encode()  # refuses NaN and half a surrogate pair
        except (ValueError, RecursionError) as error:
            raise UsageError(f"the body is not valid JSON: {str(error)[:200]}") from None
        return Parameters(given)

    def items(self, key: str) -> list[Any]:
        given = self.left.pop(key, None)
        items = given if isinstance(given, list) else [] if given is None else [given]
        if len(items) > MOST_VALUES:
            raise UsageError(f"{shown(key)} may have at most {MOST_VALUES:,} values, and has {len(items):,}")
        return items

    def names(self, key: str) -> list[str]:
        """A JSON array, or a list with commas."""
        is_array = isinstance(self.left.get(key), list) and not self._from_url
        texts = [text_of(key, item) for item in self.items(key)]
        self.left[key] = texts if is_array else [name for text in texts for name in text.split(",")]
        return [name.strip() for name in self.items(key) if name.strip()]

    def text(self, key: str) -> str:
        """Empty if it is absent."""
        items = self.items(key)
        if len(items) > 1:
            raise UsageError(f"{shown(key)} takes one value, and has {len(items)}")
        return text_of(key, items[0]) if items else ""

    def choice(self, key: str, choices: Collection[str]) -> str:
        """In lower case, or empty."""
        text = self.text(key)
        if text and text.lower() not in choices:
            raise UsageError(f"{shown(key)} is '{shown(text)}', and must be one of {', '.join(choices)}")
        return text.lower()

    def whole(self, key: str) -> int | None:
        text = self.text(key)
        if text and not (text.isascii() and text.isdigit() and len(text) < 19):
            raise UsageError(f"{key} is '{shown(text)}', and must be a whole number from 0, of at most 18 digits")
        return int(text) if text else None

    def proportion(self, key: str, default: float) -> float:
        text = self.text(key)
        try:
            if 0 <= (number := float(text or default)) <= 1:
                return number
        except ValueError:
            pass
        raise UsageError(f"{key} is '{shown(text)}', and must be a number from 0 to 1")

    def check_all_read(self, valid: str) -> None:
        for key in self.left:
            raise UsageError(f"'{shown(key)}' is not a valid key here. Valid keys are {valid}")


def text_of(key: str, item: Any) -> str:
    if isinstance(item, list | dict):
        raise UsageError(f"{shown(key)} takes text, numbers or truths, not nested JSON")
    return item if isinstance(item, str) else "" if item is None else json.dumps(item)


def shown(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."
