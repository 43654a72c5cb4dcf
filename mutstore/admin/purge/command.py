"""Erases samples from every version and every stored file.

The files are cleared first, so a purge that has committed has none left to serve. store/erasing.py deletes the rest,
once the version here has hidden it.
"""

from collections.abc import Sequence
from contextlib import closing, suppress

from mutstore.admin.purge.files import FilePurge, preview_files
from mutstore.admin.purge.redaction import LogRedaction
from mutstore.admin.purge.survey import FileSurvey
from mutstore.admin.verify.command import repair
from mutstore.errors import MutstoreError, some_of
from mutstore.genome.pieces import Layer
from mutstore.query.notes import n_samples
from mutstore.query.sample_lookup import no_sample_named
from mutstore.query.sources.index.index import cache_folder, forget_index
from mutstore.scratch import clear_abandoned, remaining_folders
from mutstore.store.pieces import MissingChunkError, read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.registers import PURGING, put_entries
from mutstore.store.settings import piece_is_sound
from mutstore.store.snapshot import Snapshot, in_record_batches
from mutstore.store.writing import StoreWrite, begin_write


class _PurgePlan:
    """The samples that were asked for, and those of a purge that broke off before it committed."""

    def __init__(self, snapshot: Snapshot, asked: Sequence[str], at_start: Snapshot) -> None:
        begun = [] if snapshot.purge_is_unfinished else list(snapshot.store.read_entries(PURGING))
        names = list(dict.fromkeys([*filter(str.strip, asked), *begun]))
        self.history = snapshot.history(names, checked=False)
        self.survey = FileSurvey(snapshot, names)
        self.steps = self.survey.look()
        known = {record.name for record in self.history} | self.survey.found | set(begun)
        self.names = [name for name in names if name in known]
        self.absent = [name for name in asked if name not in known]
        # Names must be whole: a first word could mean another sample once this one is gone. But an interrupted purge
        # may have erased the very names that it is run again with.
        if self.absent and not at_start.purge_is_unfinished:
            raise MutstoreError(f"nothing was purged: {no_sample_named(snapshot, self.absent[0])}")
        if self.absent:
            self.survey = FileSurvey(snapshot, self.names)
            self.steps = self.survey.look() if self.names else []


def preview(snapshot: Snapshot, names: Sequence[str]) -> list[str]:
    wanted = _PurgePlan(snapshot, names, snapshot)
    if not wanted.names:
        return [f"This finishes the purge of version {snapshot.version}."]
    whom = f"{n_samples(len(wanted.names))} ({some_of(wanted.names, 20)})"
    where = (
        f"every version, from {snapshot.version_of(wanted.history[0]).number} on," if wanted.history else "the store"
    )
    return [f"This erases {whom} from {where} for good.", *preview_files(wanted.survey, wanted.steps)]


def purge(snapshot: Snapshot, names: Sequence[str], reason: str) -> list[str]:
    """Returns the notes."""
    if not {record.name for record in snapshot.history(list(filter(None, names)), checked=False)}.issuperset(names):
        _PurgePlan(snapshot, names, snapshot)  # refuses an unknown name without waiting for the lease
    # Before as well as after, so that a crash in between leaves no index of the old history.
    forget_index(snapshot)
    try:
        with begin_write(snapshot.store, snapshot.settings, snapshot.progress) as write:
            wanted = _PurgePlan(write.handle.base, names, snapshot)
            notes = [f"Finished the purge of version {snapshot.version}."] * snapshot.purge_is_unfinished
            if wanted.absent:
                notes.append(f"In no version now: {some_of(wanted.absent)}.")
            is_damaged = not all(_gives_its_rows(snapshot, record) for record in wanted.history)
            if wanted.names:
                notes += _commit(write, wanted, reason)
    finally:
        forget_index(snapshot)
    if is_damaged:
        remaining = list(repair(snapshot.store, snapshot.progress, None, reseal=False))
        snapshot.store.scrub()
        notes.append("A damaged record does not lead to all its rows, so the whole store was repaired.")
        if remaining:
            notes.append("Other faults remain, and may keep some of those rows in place. See: mutstore verify")
    clear_abandoned()
    return notes + _beyond_reach(snapshot)


def _gives_its_rows(snapshot: Snapshot, record: SampleRecord) -> bool:
    pieces = (piece for piece in record.pieces if piece.layer in (Layer.CALLS, Layer.PROTEINS))
    with suppress(MissingChunkError):
        read = (read_piece(snapshot.store, record, piece) for piece in pieces)
        return record.passes_checksum and all(piece_is_sound(snapshot.reference, piece) for piece in read)
    return False


def _commit(write: StoreWrite, wanted: _PurgePlan, reason: str) -> list[str]:
    base, count = write.handle.base, len(wanted.names)
    put_entries(base.store, PURGING, dict.fromkeys(wanted.names, "begun"))
    with closing(FilePurge(wanted.survey, base.progress)) as files:
        files.run()
        for some in in_record_batches(list({record.name: record for record in wanted.history}.values())):
            write.handle.list_for_purge(some)
        redaction = LogRedaction(base, wanted.names, wanted.history)
        version = write.commit("purge", purged=count, reason=redaction.of(reason), rewritten=redaction.rewritten())
        files.run()  # a job submitted until now could still choose the samples
        return [f"Purged as version {version}: {n_samples(count)}, from every version.", *files.notes()]


def _beyond_reach(snapshot: Snapshot) -> list[str]:
    places = [
        "backups and copies of the store, and exports, charts and reports made from it",
        "the input files and sheets: loading them again would add the samples as new ones",
        "the metadata and source file names of other samples, if they mention these",
        "the cached index of each other machine or user, until its next use with this store",
    ]
    places.append("disk blocks that the file system has freed, and its snapshots")
    if why := getattr(snapshot.store, "why_not_scrubbed", ""):
        places.append(f"Cassandra's files: {why}")
    if (folder := cache_folder(snapshot.settings.store_id)).exists():
        places.append(f"{folder}, which could not be removed or is in use. Delete it")
    if folders := remaining_folders():
        places.append(
            f"the working folders of runs that go on, or are on another host: {some_of(list(map(str, folders)))}"
        )
    return ["A purge cannot reach:", *(f"- {place}" for place in places)]
