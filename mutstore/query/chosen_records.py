"""The samples of a selection, one pass over their records, and what the answer must say about them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mutstore.engine.progress import Progress
from mutstore.errors import some_of
from mutstore.query.cohort import Named, named_samples
from mutstore.query.samples import find_sample
from mutstore.query.selection import Selection
from mutstore.query.threshold import Inputs, threshold_notes, threshold_of
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot


def chosen_among(snapshot: Snapshot, selection: Selection, names: Sequence[str], by: str | None = None) -> Named:
    """Of the named samples, or with no names of all. Its notes say why any that was named is left out."""
    among = [find_sample(snapshot, name) for name in names] or None
    chosen = matching = named_samples(snapshot, selection, by, among)
    if among is None:
        return chosen
    if selection.one_per is not None:
        matching = named_samples(snapshot, replace(selection, one_per=None), by, among)
    dated = {record.name for record in among if selection.period_of(record.date, by)}
    lost = {
        "not placed in the dates or periods asked for": {record.name for record in among} - dated,
        "left out by `where=`": dated - set(matching.names),
        "left out by `one_per=`": set(matching.names) - set(chosen.names),
    }
    notes = [f"Named, but {why}: {some_of(sorted(own))}." for why, own in lost.items() if own]
    return chosen._replace(selection_notes=[*chosen.selection_notes, *notes])


def chosen_records(
    snapshot: Snapshot,
    chosen: Named,
    selection: Selection,
    notes: list[str],
    progress: Progress,
    task: str,
    *,
    any_fraction: bool = False,
) -> Iterator[SampleRecord]:
    """Refuses a fraction below what was stored, unless any will do. Adds to `notes` after the last record."""
    assumed, inputs = 0, Inputs()
    with progress.task(task) as advance:
        for number, record in enumerate(snapshot.records(chosen.names), 1):
            if not any_fraction:
                selection.check_stored_fraction(record.min_fraction)
            assumed, inputs = assumed + record.assumed_read, inputs.adding(record)
            yield record
            advance(number / len(chosen.names))
    notes += chosen.notes(assumed, threshold_notes(threshold_of(snapshot, selection), inputs))
