"""Takes samples out of the store from a new version on. Earlier versions keep them."""

from collections.abc import Sequence

from mutstore.api.chosen import chosen_dates
from mutstore.errors import some_of
from mutstore.loaders.batches import tracked
from mutstore.query.selection import samples
from mutstore.store.snapshot import in_groups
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
        for some in tracked(groups, len(groups), advance):
            write.handle.withdraw(list(base.records(some)))
    # Whole or not at all: a purge would not find a name that was cut in two.
    query = f" where {where}" if where and len(where) <= _LONGEST_QUERY_IN_SUMMARY else ""
    version = write.commit(f"withdraw{query}", withdrawn=len(chosen), reason=reason)
    return [*notes, f"Withdrawn as version {version}: {samples(len(chosen))} ({some_of(chosen)})."]
