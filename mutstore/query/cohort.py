"""The samples in a window of dates: from range slices, or by name from the roster."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.dates import UNDATED, Precision, SampleDate
from mutstore.query.selection import Selection, selection_notes
from mutstore.store.protocol import SAMPLES_BY_DATE, Change, PartitionKey, Shelf, Slice, SlicedTable
from mutstore.store.records import SampleRecord, day_number
from mutstore.store.snapshot import Snapshot


class Cohort:
    """Samples in order of their id's tag. Every array of a question has one element for each."""

    def __init__(self, snapshot: Snapshot, selection: Selection, by: str | None) -> None:
        self.snapshot, self.selection = snapshot, selection
        self._slices: list[Slice] = []
        candidates = [wanted for shelf in snapshot.store.read_shelves() if (wanted := _slice(shelf, selection))]
        members, names = [np.empty(0, SAMPLES_BY_DATE.row)], [np.empty(0, "U10")]
        undated = vague = 0
        for wanted, rows in zip(candidates, snapshot.dated(candidates), strict=True):
            precision = wanted.shelf.precision
            days, day_of_row = np.unique(rows["day"], return_inverse=True)
            dates = [SampleDate(UNDATED.first + timedelta(day), precision) for day in days.tolist()]
            periods = np.array([selection.period_of(collected, by) or "" for collected in dates], "U10")[day_of_row]
            placed = periods != ""
            undated += int((~placed).sum()) * (precision is Precision.NONE)
            vague += int((~placed).sum()) * (precision is not Precision.NONE)
            if placed.any():
                self._slices.append(wanted)
                members.append(rows[placed])
                names.append(periods[placed])
        rows = np.concatenate(members)
        order = np.argsort(rows["tag"])
        self.rows = rows[order]
        periods, self.period_numbers = np.unique(np.concatenate(names)[order], return_inverse=True)
        self.periods: list[str] = periods.tolist() or ([] if by else ["all"])
        self.notes = selection_notes(snapshot.version, len(rows), undated, vague, int(rows["assumed_read"].sum()))
        selection.check_stored_fraction(float(rows["min_fraction"].max(initial=0)))

    def __len__(self) -> int:
        return len(self.rows)

    def read(
        self, table: SlicedTable, keys: Sequence[PartitionKey], touching: tuple[int, int] | None = None
    ) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """The members' rows in the partitions with these keys, after the index of the member that each belongs to."""
        slices = [wanted._replace(key=key) for key in keys for wanted in self._slices]
        found = [rows for rows, _ in self.snapshot.store.read_rows(table, slices, touching)]
        rows = np.concatenate([np.empty(0, table.row), *found])
        tags = np.ascontiguousarray(self.rows["tag"])
        members = np.minimum(tags.searchsorted(rows["tag"]), len(tags) - 1)
        belongs = tags[members] == rows["tag"]
        return members[belongs], rows[belongs]

    def records(self) -> Iterator[SampleRecord]:
        """The members' records, in their order."""
        names = {change.id.tag: name for name, change in self.snapshot.roster().items()}
        return self.snapshot.records([names[tag] for tag in self.rows["tag"].tolist()])

    def by_period(self, chosen: NDArray[np.bool_]) -> list[int]:
        counts: list[int] = np.bincount(self.period_numbers[chosen], minlength=len(self.periods)).tolist()
        return counts


def _slice(shelf: Shelf, selection: Selection) -> Slice | None:
    """The part of a shelf whose samples may have been collected in the window."""
    if shelf.precision is Precision.NONE:
        return Slice((), shelf, day_number(UNDATED.first), day_number(UNDATED.first))
    first = max(date(shelf.year, 1, 1), selection.first or date.min)
    last = min(date(shelf.year, 12, 31), selection.last or date.max)
    if first > last:
        return None
    # A month or a year is filed under its first day, which may precede the window that it reaches into.
    first = SampleDate.from_iso(str(SampleDate(first, shelf.precision))).first
    return Slice((), shelf, day_number(first), day_number(last))


class Named(NamedTuple):
    """Samples in order of date and name, the undated last."""

    names: list[str]
    periods: list[str]  # of each
    version: int
    undated: int
    vague: int

    def notes(self, assumed_read: int = 0) -> list[str]:
        return selection_notes(self.version, len(self.names), self.undated, self.vague, assumed_read)


def named_samples(
    snapshot: Snapshot, selection: Selection, by: str | None = None, among: Iterable[SampleRecord] | None = None
) -> Named:
    chosen, undated, vague = [], 0, 0
    candidates: Iterable[Change | SampleRecord] = snapshot.roster().values() if among is None else among
    for name, collected in {sample.name: sample.date for sample in candidates}.items():
        if period := selection.period_of(collected, by):
            chosen.append((collected == UNDATED, collected.first, name, period))
        elif collected == UNDATED:
            undated += 1
        elif selection.may_hold(collected):
            vague += 1
    chosen.sort()
    return Named([row[2] for row in chosen], [row[3] for row in chosen], snapshot.version, undated, vague)
