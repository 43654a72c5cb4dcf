"""Erases samples from every version. store/erasing.py does the deleting, once the version here has hidden them."""

from collections.abc import Sequence
from pathlib import Path

from mutstore.errors import MutstoreError, some_of
from mutstore.query.index.index import cache_folder, forget_index
from mutstore.query.samples import no_sample_named
from mutstore.query.selection import samples
from mutstore.store.records import SampleRecord
from mutstore.store.redaction import Redaction
from mutstore.store.snapshot import Snapshot, in_groups
from mutstore.store.writing import begin


def preview(snapshot: Snapshot, names: Sequence[str]) -> list[str]:
    history = _history(snapshot, names, snapshot)
    if not history:
        return [f"This finishes the purge of version {snapshot.version}."]
    found = list(dict.fromkeys(record.name for record in history))
    first = snapshot.version_of(history[0]).number
    return [f"This erases {samples(len(found))} ({some_of(found, 20)}) from every version, from {first} on, for good."]


def purge(snapshot: Snapshot, names: Sequence[str], reason: str) -> list[str]:
    """Returns the notes."""
    _history(snapshot, names, snapshot)
    # Before as well as after, so that a crash in between leaves no index of the old history.
    forget_index(snapshot)
    try:
        with begin(snapshot.store, snapshot.settings, snapshot.progress) as write:
            base = write.handle.base
            history = _history(base, names, snapshot)
            latest = {record.name: record for record in history}
            notes = [f"Finished the purge of version {snapshot.version}."] * snapshot.purge_is_unfinished
            if absent := [name for name in names if name not in latest]:
                notes.append(f"In no version now: {some_of(absent)}.")
            if latest:
                for some in in_groups(list(latest.values())):
                    write.handle.list_for_purge(some)
                redaction = Redaction(base, history)
                version = write.commit(
                    "purge", purged=len(latest), reason=redaction.of(reason), rewritten=redaction.rewritten()
                )
                notes.append(f"Purged as version {version}: {samples(len(latest))}, from every version.")
    finally:
        forget_index(snapshot)
    return notes + _beyond_reach(snapshot)


def _history(snapshot: Snapshot, names: Sequence[str], at_start: Snapshot) -> list[SampleRecord]:
    """Names must be whole: a first word could mean another sample once this one is gone."""
    history = snapshot.history([name for name in names if name])
    known = {record.name for record in history}
    # An interrupted purge may have erased the very names that it is run again with.
    if (unknown := [name for name in names if name not in known]) and not at_start.purge_is_unfinished:
        raise MutstoreError(f"nothing was purged: {no_sample_named(snapshot, unknown[0])}")
    return history


def _beyond_reach(snapshot: Snapshot) -> list[str]:
    places = [
        "backups and copies of the store, and exports, charts and reports made from it",
        "the input files and sheets: loading them again would add the samples as new ones",
        "the metadata and source file names of other samples, if they mention these",
        "the cached index of each other machine or user, until its next use with this store",
    ]
    if isinstance(snapshot.store.address, Path):
        places.append("disk blocks that the file system has freed, and its snapshots")
    else:
        places.append(
            "on each Cassandra node: snapshots, hints, the commit log, and SSTables until they are compacted. "
            "The markers of deletion hold the names until a compaction after gc_grace_seconds (10 days by default)"
        )
    if (folder := cache_folder(snapshot.settings.store_id)).exists():
        places.append(f"{folder}, which could not be removed or is in use. Delete it")
    return ["A purge cannot reach:", *(f"- {place}" for place in places)]
