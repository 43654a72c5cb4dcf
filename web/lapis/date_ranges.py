"""Counts in date ranges that the asker chooses, on any field of dates."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.protein_notation import Subject
from mutstore.query.cohort import Cohort
from mutstore.query.counting import counts_of
from mutstore.query.evidence import carriage_of
from mutstore.query.language.changes import meaning_of
from mutstore.query.language.fields import field_of
from mutstore.query.language.nodes import Change, Node
from mutstore.query.language.queries import matches
from mutstore.query.selection import Selection
from mutstore.store.snapshot import Snapshot
from mutstore.web.lapis.typed_fields import day_spans


class RangeCohort(Cohort):
    """A sample is in the first range that holds all of its date. A last cell, never reported, takes the rest."""

    def __init__(
        self,
        snapshot: Snapshot,
        selection: Selection,
        among: Iterable[str] | None,
        field: str,
        ranges: Sequence[tuple[date, date]],
    ) -> None:
        super().__init__(snapshot, selection, among=among)
        dates = field_of(self, field)
        firsts, lasts = day_spans(dates)
        numbers = np.full(len(firsts), len(ranges))
        for number, (first, last) in reversed(list(enumerate(ranges))):
            numbers[(firsts >= first.toordinal()) & (lasts <= last.toordinal())] = number
        self.cell_numbers = numbers[dates.codes(self)]
        self.cells = [(str(number),) for number in range(len(ranges) + 1)]

    def range_totals(self) -> NDArray[np.int32]:
        return self.totals[:-1]

    def matching(self, query: Node) -> NDArray[np.intp]:
        return self._in_ranges(matches(self, query))

    def counted(self, changes: Sequence[Change]) -> NDArray[np.int32]:
        """Count and covered, each by change and range. For a term such as 3N, covered is that of its site."""
        meanings = [meaning_of(self.snapshot, change) for change in changes]
        plain = {row: meaning for row, meaning in enumerate(meanings) if isinstance(meaning, Subject)}
        out = np.zeros((2, len(changes), len(self.cells) - 1), np.int32)
        out[:, list(plain)] = np.array(counts_of(self, list(plain.values()))[:2])[:, :, :-1]
        for row, meaning in enumerate(meanings):
            if not isinstance(meaning, Subject):
                out[:, row] = self.matching(changes[row]), self._in_ranges(carriage_of(self, meaning.site).covered)
        return out

    def _in_ranges(self, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(self.cell_numbers[chosen], minlength=len(self.cells))[:-1]
