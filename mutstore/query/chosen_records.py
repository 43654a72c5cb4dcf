"""One pass over the records of a selection, and what its answer must say about them."""

from collections.abc import Iterator

from mutstore.engine.progress import Progress
from mutstore.query.cohort import Named
from mutstore.query.min_depth import has_call_depths_only, min_depth_notes
from mutstore.query.selection import ROUNDING, Selection
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

ANY_FRACTION = ROUNDING  # as a selection's `min_fraction`: whatever was stored


def chosen_records(
    snapshot: Snapshot, chosen: Named, selection: Selection, notes: list[str], progress: Progress, task: str
) -> Iterator[SampleRecord]:
    """Refuses a fraction below what was stored. Adds to `notes` after the last record."""
    assumed, unmeasured = 0, 0
    with progress.task(task) as advance:
        for number, record in enumerate(snapshot.records(chosen.names), 1):
            if selection.min_fraction != ANY_FRACTION:
                selection.check_stored_fraction(record.min_fraction)
            assumed, unmeasured = assumed + record.assumed_read, unmeasured + has_call_depths_only(record)
            yield record
            advance(number / len(chosen.names))
    notes += chosen.notes(assumed) + min_depth_notes(selection.min_depth, unmeasured)
