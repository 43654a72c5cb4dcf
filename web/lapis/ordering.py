"""orderBy, offset and limit."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.web.lapis.parameters import Parameters
from mutstore.web.lapis.typed_fields import Typed

MOST_ORDER_FIELDS = 20

_RANDOM = re.compile(r"random(?:\((-?[0-9]{1,19})\))?")


class Ordering:
    def __init__(self, parameters: Parameters) -> None:
        self._offset, self._limit = parameters.whole("offset") or 0, parameters.whole("limit")
        self._keys = [key for item in parameters.items("orderBy") for key in _keys(item)]
        if len(self._keys) > MOST_ORDER_FIELDS:
            raise UsageError(f"orderBy may have at most {MOST_ORDER_FIELDS} fields")

    def page(self, rows: NDArray[np.intp], column: Callable[[str], Typed]) -> NDArray[np.intp]:
        """`rows` are in their usual order, which ties keep."""
        keys = []
        for name, descending in self._keys:
            if random := _RANDOM.fullmatch(name):
                seed = int(random[1]) % 2**63 if random[1] else None
                keys.append(np.random.default_rng(seed).permutation(len(rows)))
            else:
                keys.append(column(name).ranks()[rows] * (-1 if descending else 1))
        return (rows[np.lexsort(keys[::-1])] if keys else rows)[self._offset :][: self._limit]


def _keys(item: Any) -> list[tuple[str, bool]]:
    """Names, and whether each descends."""
    match item:
        case str():
            return [(name.strip(), False) for name in item.split(",") if name.strip()]
        case {"random": bool(wanted), **rest} if not rest:
            return [("random", False)] * wanted
        case {"random": int(seed), **rest} if not rest:
            return [(f"random({seed % 2**63})", False)]
        case {"field": str(name), **rest} if rest in ({}, {"type": "ascending"}, {"type": "descending"}):
            return [(name, rest.get("type") == "descending")]
    raise UsageError('orderBy takes names, {"field": NAME, "type": "ascending" or "descending"}, or {"random": SEED}')
