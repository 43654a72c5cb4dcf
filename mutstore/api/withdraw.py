"""Takes samples out of the store from a new version on. Earlier versions keep them."""

from collections.abc import Sequence

from mutstore.errors import some_of
from mutstore.genome.dates import SampleDate
from mutstore.query.cohort import Cohort
from mutstore.query.samples import find_sample, latest_records
from mutstore.query.selection import Selection, samples
from mutstore.store.snapshot import Snapshot, in_groups
from mutstore.store.writing import Write

_LONGEST_QUERY_IN_SUMMARY = 200


def withdraw(write: Write, names: Sequence[str], where: str | None, reason: str) -> list[str]:
    """Returns the notes."""
    base = write.handle.base
    dates, notes = chosen_dates(base, names, where)
    if not dates:
        return [*notes, f"No sample to withdraw; the store stays at version {base.version}."]
    chosen = sorted(dates)
    with base.progress.task("Withdrawing") as advance:
        groups = list(in_groups(chosen))
        for done, some in enumerate(groups, 1):
            write.handle.withdraw(list(base.records(some)))
            advance(done / len(groups))
    # Whole or not at all: a purge would not find a name that was cut in two.
    query = f" where {where}" if where and len(where) <= _LONGEST_QUERY_IN_SUMMARY else ""
    version = write.commit(f"withdraw{query}", withdrawn=len(chosen), reason=reason)
    return [*notes, f"Withdrawn as version {version}: {samples(len(chosen))} ({some_of(chosen)})."]


def chosen_dates(
    snapshot: Snapshot, names: Sequence[str], where: str | None, withdrawn_is_error: bool = False
) -> tuple[dict[str, SampleDate], list[str]]:
    """The samples that are named and match, each with its date, and notes on the named ones that are left out."""
    if not names and not where:
        return {name: change.date for name, change in snapshot.roster().items()}, []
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
        notes.append(f"Named, but left as they are since --where does not match them: {some_of(others)}.")
    return matching, notes + cohort.selection_notes
