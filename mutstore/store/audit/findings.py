"""Collects what an audit finds: faults, each with its remedy, and harmless leftovers."""

from collections import Counter
from typing import NamedTuple

REPAIR = "mutstore verify --repair"
RESTORE = "cannot be mended: restore the store from a backup"

_MOST_ROWS = 1000


class StoreFault(NamedTuple):
    """A row of `mutstore verify`'s report: one kind of fault in one table, sample or file."""

    place: str
    fault: str
    cases: int
    example: str
    remedy: str


class AuditFindings:
    """A fault can change or prevent an answer. A leftover of an unfinished write only takes room, or shows in plain
    CQL.
    """

    def __init__(self) -> None:
        self._faults: dict[tuple[str, str], StoreFault] = {}
        self.leftovers: Counter[str] = Counter()
        self.notes: list[str] = []

    @property
    def faults(self) -> list[StoreFault]:
        return sorted(self._faults.values())

    def add(self, place: str, fault: str, example: str, remedy: str = REPAIR, cases: int = 1) -> None:
        """Counts a fault. Once the report is long, new faults that repair cannot mend are pooled under "elsewhere"."""
        if len(self._faults) >= _MOST_ROWS and remedy != REPAIR and (place, fault) not in self._faults:
            place, example = "elsewhere", f"{place}: {example}"
        known = self._faults.get((place, fault), StoreFault(place, fault, 0, example, remedy))
        self._faults[place, fault] = known._replace(cases=known.cases + cases)

    def add_leftovers(self, place: str, cases: int = 1) -> None:
        if cases:
            self.leftovers[place] += cases
