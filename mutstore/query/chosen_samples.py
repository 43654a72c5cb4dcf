"""A selection as a list of names, for the questions that read each sample's record."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mutstore.engine.progress import Progress
from mutstore.errors import some_of
from mutstore.genome.dates import UNDATED
from mutstore.query.cohort import Cohort
from mutstore.query.notes import LeftOut, selection_notes
from mutstore.query.periods import DistinctDates
from mutstore.query.sample_lookup import find_sample
from mutstore.query.selection import Selection
from mutstore.query.threshold import InputCounts, threshold_notes, threshold_of
from mutstore.store.protocol import SampleChange
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot


class SelectedNames(NamedTuple):
    """Samples in order of date and name, the undated last."""

    names: list[str]
    periods: list[str]  # of each
    version: int
    left_out: LeftOut
    selection_notes: Sequence[str] = ()
    where_notes: Sequence[str] = ()  # on the depth at which `where=` judged their mutations

    def notes(self, assumed_read: int = 0, of_threshold: Sequence[str] = ()) -> list[str]:
        notes = selection_notes(self.version, len(self.names), self.left_out, assumed_read)
        return [*notes, *self.selection_notes, *(of_threshold or self.where_notes)]


def select_names(
    snapshot: Snapshot, selection: Selection, by: str | None = None, among: Iterable[SampleRecord] | None = None
) -> SelectedNames:
    """The log of versions has every sample's date, so a choice by dates alone needs no index."""
    if selection.has_filter:
        cohort = Cohort(snapshot, selection, by, among=None if among is None else [record.name for record in among])
        order, names = cohort.in_order().tolist(), cohort.names()
        return SelectedNames(
            [names[member] for member in order],
            [cohort.periods[number] for number in cohort.period_numbers[order].tolist()],
            snapshot.version,
            cohort.left_out,
            cohort.selection_notes,
            cohort.where_notes,
        )
    candidates: Iterable[SampleChange | SampleRecord] = snapshot.latest_changes().values() if among is None else among
    wanted = selection.controls
    date_of = {sample.name: sample.date for sample in candidates if wanted in (None, bool(sample.id.control))}
    numbers = {collected: number for number, collected in enumerate(set(date_of.values()))}
    date_numbers = np.fromiter(map(numbers.__getitem__, date_of.values()), np.intp, len(date_of))
    placement = selection.place(DistinctDates(list(numbers)), by)
    rows = sorted(
        (collected == UNDATED, collected.first, name, placement.periods[period])
        for (name, collected), period in zip(date_of.items(), placement.numbers[date_numbers].tolist(), strict=True)
        if period >= 0
    )
    left_out = placement.left_out(np.bincount(date_numbers, minlength=len(numbers)))
    return SelectedNames([row[2] for row in rows], [row[3] for row in rows], snapshot.version, left_out)


def select_among(
    snapshot: Snapshot, selection: Selection, names: Sequence[str], by: str | None = None, counts: bool = False
) -> SelectedNames:
    """Chooses among the named samples, or among all if none is named. The notes say why a named one is left out.

    A named control is chosen, unless the answer `counts` it together with samples.
    """
    if not names:
        return select_names(snapshot, selection, by)
    records = [find_sample(snapshot, name) for name in names]
    counts &= not all(record.control for record in records)
    uncounted = {record.name for record in records if counts and record.control}
    records = [record for record in records if record.name not in uncounted]
    selection = replace(selection, controls=None)
    chosen = matching = select_names(snapshot, selection, by, records)
    if selection.one_per is not None:
        matching = select_names(snapshot, replace(selection, one_per=None), by, records)
    dated = set(select_names(snapshot, Selection(selection.first, selection.last, controls=None), by, records).names)
    lost_by_reason = {
        "controls, which are never counted": uncounted,
        "not placed in the dates or periods asked for": {record.name for record in records} - dated,
        "left out by `where=`": dated - set(matching.names),
        "left out by `one_per=`": set(matching.names) - set(chosen.names),
    }
    notes = [f"Named, but {reason}: {some_of(sorted(lost))}." for reason, lost in lost_by_reason.items() if lost]
    return chosen._replace(selection_notes=[*chosen.selection_notes, *notes])


def selected_records(
    snapshot: Snapshot,
    chosen: SelectedNames,
    selection: Selection,
    notes: list[str],
    progress: Progress,
    task: str,
    *,
    any_fraction: bool = False,
) -> Iterator[SampleRecord]:
    """Refuses a fraction below what was stored, unless any will do. Adds to `notes` after the last record."""
    assumed_read = 0
    inputs = InputCounts()
    with progress.task(task) as advance:
        for number, record in enumerate(snapshot.records(chosen.names), 1):
            if not any_fraction:
                selection.check_stored_fraction(record.min_fraction)
            assumed_read += record.assumed_read
            inputs = inputs.adding(record)
            yield record
            advance(number / len(chosen.names))
    notes += chosen.notes(assumed_read, threshold_notes(threshold_of(snapshot, selection), inputs))
