"""Takes values of the expected type out of a data set's JSON. Any other is a ValueError that names the key."""

import math
from typing import Any


def object_at(parent: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The object under these nested keys, which is empty if it is absent."""
    for key in keys:
        value = parent.get(key)
        if value is not None and not isinstance(value, dict):
            raise ValueError(f"{key} must be an object")
        parent = value or {}
    return parent


def objects_at(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    values = parent.get(key) or []
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise ValueError(f"{key} must be a list of objects")
    return values


def text_at(parent: dict[str, Any], key: str) -> str:
    value = parent.get(key)
    if isinstance(value, dict | list):
        raise ValueError(f"{key} must be text")
    return "" if value is None else str(value)


def number_at(parent: dict[str, Any], key: str, default: float | None = None, least: float = 0) -> float:
    value = parent.get(key)
    if value is None:
        value = default
    # The upper limit keeps out infinity, and fits every position and count in 32 bits.
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value < 2**31 - 1:
        raise ValueError(f"{key} must be a number" + (f" of at least {least:g}" if math.isfinite(least) else ""))
    return value
