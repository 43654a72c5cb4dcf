"""The samples that a question is about, each in its period and group."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mutstore.query.notes import n_samples, selection_notes
from mutstore.query.periods import check_period
from mutstore.query.selection import Selection
from mutstore.query.sources.index.index import index_of
from mutstore.query.sources.index.ledger import Ledger, Periods
from mutstore.query.sources.index.shard import EntryCells
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.store.records import day_number
from mutstore.store.snapshot import Snapshot


class Cohort(IndexedSamples):
    """A cell is a period, with a value of each field that is grouped by. Only those that have samples exist.

    Cells are in order of period, then of values. With neither periods nor groups there is always the one cell.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        selection: Selection,
        by: str | None = None,
        group_by: Sequence[str] = (),
        among: Iterable[str] | None = None,
    ) -> None:
        check_period(by)
        index = index_of(snapshot, selection.index)
        ledger = index.ledger
        periods, may_hold = _periods_in_window(ledger, selection, by)
        chosen = IndexedSamples(snapshot, selection, index, ledger.held_at(snapshot.version))
        if not may_hold.all():
            chosen = chosen.narrowed(may_hold[chosen.date_numbers])
        if among is not None:
            chosen = chosen.narrowed(np.fromiter(map(set(among).__contains__, chosen.names()), bool))
        self.selection_notes: list[str] = []
        self._where_notes: list[str] = []
        if selection.where:
            from mutstore.query.language.queries import matches, names_mutation

            matching = matches(chosen, selection.where, self.selection_notes)
            if (notes := chosen.threshold_notes()) and names_mutation(selection.where):
                self._where_notes = [f"In `where=`: {note}" for note in notes]
            chosen = chosen.narrowed(matching)
        of_dates = np.bincount(chosen.date_numbers, minlength=len(ledger.dates))
        left_out = of_dates * (periods.numbers < 0)
        self._undated, self._vague = int(left_out[ledger.undated].sum()), int(left_out[~ledger.undated].sum())
        if left_out.any():
            chosen = chosen.narrowed((periods.numbers >= 0)[chosen.date_numbers])
        if selection.one_per is not None:
            chosen, notes = _one_per(chosen, selection.one_per, periods, by)
            self.selection_notes += notes
        notes = self.selection_notes
        super().__init__(snapshot, selection, index, chosen.entries)
        self.selection_notes = notes

        # A period that has samples keeps at least one under --one-per.
        used = np.bincount(periods.numbers + 1, of_dates, len(periods.names) + 1)[1:] > 0
        self.periods = [name for name, kept in zip(periods.names, used.tolist(), strict=True) if kept or not by]
        self.period_numbers: NDArray[np.intp] = np.append(np.cumsum(used) - 1, 0)[periods.numbers][chosen.date_numbers]
        self.group_fields = list(dict.fromkeys(map(self.field_named, group_by)))
        self.cell_numbers = self.period_numbers
        self.cells: list[tuple[str, ...]] = [(period,) for period in self.periods]
        for field in self.group_fields:
            self._divide_cells(field)

    @cached_property
    def totals(self) -> NDArray[np.int32]:
        if len(self.cells) == 1:
            return np.array([len(self)], np.int32)
        return np.bincount(self.cell_numbers, minlength=len(self.cells)).astype(np.int32)

    @cached_property
    def in_cells(self) -> EntryCells:
        return EntryCells(self.spread(self.cell_numbers), self.totals)

    @cached_property
    def as_one(self) -> EntryCells:
        return EntryCells(self.spread(np.zeros(len(self), np.int32)), np.array([len(self)], np.int32))

    @property
    def notes(self) -> list[str]:
        assumed_read = np.count_nonzero(self.loaded("assumed_read"))
        notes = selection_notes(self.snapshot.version, len(self), self._undated, self._vague, int(assumed_read))
        if isinstance(where := self.selection.where, str):  # a chart or report travels without its command
            notes[0] += f" Chosen by: {textwrap.shorten(where, 120, placeholder=' ...')}"
        return notes + self.selection_notes + self.threshold_notes()

    def _divide_cells(self, field: str) -> None:
        codes, values = self.column(field)
        present = np.flatnonzero(np.bincount(codes)).tolist()
        present.sort(key=lambda code: (not code, values[code]))
        ranks = np.zeros(len(values), np.intp)
        ranks[present] = range(len(present))
        pairs, self.cell_numbers = np.unique(self.cell_numbers * len(present) + ranks[codes], return_inverse=True)
        self.cells = [(*self.cells[n // len(present)], values[present[n % len(present)]]) for n in pairs.tolist()]


def _periods_in_window(ledger: Ledger, selection: Selection, by: str | None) -> tuple[Periods, NDArray[np.bool_]]:
    """`Selection.period_of` and `may_hold` for each distinct date at once."""
    periods = ledger.periods(by) if by else Periods(["all"], np.zeros(len(ledger.dates), np.intp))
    if not selection.first and not selection.last:
        return periods, np.ones(len(ledger.dates), bool)
    first = day_number(selection.first) if selection.first else -np.inf
    last = day_number(selection.last) if selection.last else np.inf
    inside = (ledger.first_days >= first) & (ledger.last_days <= last) & ~ledger.undated
    may_hold = (ledger.last_days >= first) & (ledger.first_days <= last) | ledger.undated
    return Periods(periods.names, np.where(inside, periods.numbers, -1)), may_hold


def _one_per(chosen: IndexedSamples, field: str, periods: Periods, by: str | None) -> tuple[IndexedSamples, list[str]]:
    """The earliest sample of each value in each period. Those without a value all stay."""
    codes, values = chosen.column(field)
    order = chosen.in_order()
    _, firsts = np.unique((periods.numbers[chosen.date_numbers] * len(values) + codes)[order], return_index=True)
    kept = codes == 0
    without = int(kept.sum())
    kept[order[firsts]] = True
    field = chosen.field_named(field)
    note = f"Only the earliest sample of each {field} counts{f' in each {by}' * bool(by)}: {(~kept).sum():,} left out."
    return chosen.narrowed(kept), [note + f" The {n_samples(without)} with no {field} all count." * bool(without)]
