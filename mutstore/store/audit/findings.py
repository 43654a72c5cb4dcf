"""What a check of a store has found."""

from collections import Counter
from typing import NamedTuple

REPAIR = "mutstore verify --repair"
RESTORE = "cannot be mended: restore the store from a backup"

_MOST_ROWS = 1000


class StoreFault(NamedTuple):
    place: str
    fault: str
    cases: int
    example: str
    remedy: str


class AuditFindings:
    """A fault can change or prevent an answer. A leftover only takes room, or shows in plain CQL."""

    def __init__(self) -> None:
        self._faults: dict[tuple[str, str], StoreFault] = {}
        self.leftovers: Counter[str] = Counter()
        self.notes: list[str] = []

    @property
    def faults(self) -> list[StoreFault]:
        return sorted(self._faults.values())

    def add(self, place: str, fault: str, example: str, remedy: str = REPAIR, cases: int = 1) -> None:
        if len(self._faults) >= _MOST_ROWS and remedy != REPAIR and (place, fault) not in self._faults:
            place, example = "elsewhere", f"{place}: {example}"
        known = self._faults.get((place, fault), StoreFault(place, fault, 0, example, remedy))
        self._faults[place, fault] = known._replace(cases=known.cases + cases)

    def leave(self, place: str, cases: int = 1) -> None:
        if cases:
            self.leftovers[place] += cases
