"""Reads JSON of any depth. Python's own reader recurses, and gives up on a tree that is 500 nodes deep."""

import json
import re
from typing import Any

_NEXT = re.compile(r"[ \t\r\n]*(.?)", re.DOTALL)
_CLOSING: dict[type, str] = {dict: "}", list: "]"}


def parsed(text: str) -> Any:
    """As `json.loads`, and with its errors."""
    try:
        return json.loads(text)
    except RecursionError:
        return _parsed_in_a_loop(text)


def _parsed_in_a_loop(text: str) -> Any:
    scalar = json.JSONDecoder().raw_decode
    at = 0

    def peek() -> str:
        nonlocal at
        found = _NEXT.match(text, at)
        assert found
        at = found.start(1)
        return found[1]

    def take(mark: str) -> None:
        nonlocal at
        if peek() != mark:
            raise json.JSONDecodeError(f"Expecting '{mark}'", text, at)
        at += 1

    top: list[Any] = []
    inside: list[Any] = [top]
    while True:
        container, key = inside[-1], None
        if isinstance(container, dict):
            if peek() != '"':
                raise json.JSONDecodeError("Expecting property name enclosed in double quotes", text, at)
            key, at = scalar(text, at)
            take(":")
        value: Any
        if opens := (mark := peek()) in ("{", "["):
            value, at = {} if mark == "{" else [], at + 1
            inside.append(value)
        else:
            value, at = scalar(text, at)
        if key is None:
            container.append(value)
        else:
            container[key] = value
        if opens and peek() != _CLOSING[type(value)]:
            continue
        while len(inside) > 1 and peek() == _CLOSING[type(inside[-1])]:
            inside.pop()
            at += 1
        if len(inside) > 1:
            take(",")
        elif peek():
            raise json.JSONDecodeError("Extra data", text, at)
        else:
            return top[0]
