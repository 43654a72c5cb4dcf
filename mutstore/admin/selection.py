"""The samples that `revise` and `withdraw` act on."""

from collections.abc import Sequence

from mutstore.errors import some_of
from mutstore.genome.dates import SampleDate
from mutstore.query.cohort import Cohort
from mutstore.query.sample_lookup import find_sample, latest_records
from mutstore.query.selection import Selection
from mutstore.store.snapshot import Snapshot


def select_samples(
    snapshot: Snapshot, names: Sequence[str], where: str | None, withdrawn_is_error: bool = False
) -> tuple[dict[str, SampleDate], list[str]]:
    """The samples that are named and match, each with its date, and notes on the named ones that are left out."""
    if not names and not where:
        return {name: change.date for name, change in snapshot.latest_changes().items()}, []
    records, notes = latest_records(snapshot, names), []
    if gone := [record.name for record in records if record.withdrawn]:
        if withdrawn_is_error:
            find_sample(snapshot, gone[0])
        notes.append(f"Already withdrawn: {some_of(gone)}.")
    dates = {record.name: record.date for record in records if not record.withdrawn}
    if not where:
        return dates, notes
    cohort = Cohort(snapshot, Selection(where=where), among=dates if names else None)
    matching = dict(zip(cohort.names(), cohort.dates(), strict=True))
    if others := [name for name in dates if name not in matching]:
        notes.append(f"Named, but left as they are since `where=` does not match them: {some_of(others)}.")
    return matching, notes + cohort.selection_notes
