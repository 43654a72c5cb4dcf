"""Selects the samples that `revise` and `withdraw` act on, by name, by query or both."""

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
    """The samples that are named and match `where`, each with its date, and notes on named ones that are left out.

    With neither names nor a query, it selects every sample. Controls are selected like samples.
    """
    if not names and not where:
        return {name: change.date for name, change in snapshot.latest_changes().items()}, []
    records = latest_records(snapshot, names)
    notes = []
    if withdrawn := [record.name for record in records if record.withdrawn]:
        if withdrawn_is_error:
            find_sample(snapshot, withdrawn[0])  # raises, saying when it was withdrawn
        notes.append(f"Already withdrawn: {some_of(withdrawn)}.")
    dates = {record.name: record.date for record in records if not record.withdrawn}
    if not where:
        return dates, notes
    cohort = Cohort(snapshot, Selection(where=where, controls=None), among=dates if names else None)
    matching = dict(zip(cohort.names(), cohort.dates(), strict=True))
    if unmatched := [name for name in dates if name not in matching]:
        notes.append(f"Named, but left as they are since `where=` does not match them: {some_of(unmatched)}.")
    return matching, notes + cohort.selection_notes
