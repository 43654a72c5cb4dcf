"""Copies what lies outside versions: settings, stored files and jobs."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from mutstore.admin.copy.checkpoints import read_blobs_in_transit, write_blobs_in_transit
from mutstore.errors import DamagedStoreError, StoreError
from mutstore.files.versions import FileEntry
from mutstore.genome.pieces import digest_of
from mutstore.jobs import queue
from mutstore.jobs.queue import FAILURE, QUEUING, JobEntry, JobQueue
from mutstore.store.blobs import Blob, DamagedBlobError, copy_blob, delete_blob
from mutstore.store.catalogs import find_catalogs
from mutstore.store.documents import document_rows
from mutstore.store.lineages import lineage_files
from mutstore.store.protocol import Store, Version
from mutstore.store.registers import (
    FILES_REGISTER,
    OWNERS,
    PURGING,
    TASKS_REGISTER,
    put_entries,
    swap_in_batches,
    swaps_to,
)
from mutstore.store.snapshot import Snapshot

_OWN_SECTIONS = ("store", "contigs")  # they hold the store's id

Entries = dict[str, str]


class ChangedMeanwhileError(StoreError):
    pass


class UnversionedData(NamedTuple):
    settings: dict[str, Entries]  # not the documents, which never change and have a digest in their section's name
    registers: dict[str, Entries]

    @staticmethod
    def of(store: Store) -> "UnversionedData":
        """Jobs come before files, so that the results of each closed job are among them."""
        sections = [name for name in store.scanner.sections() if name not in _OWN_SECTIONS and ":" not in name]
        registers = {name: store.read_entries(name) for name in (TASKS_REGISTER, FILES_REGISTER, OWNERS, PURGING)}
        return UnversionedData({section: store.read_settings(section) for section in sections}, registers)

    def at_rest(self, snapshot: Snapshot) -> "UnversionedData":
        """Without what the source's own processes were in the middle of."""
        committed, entries = {0, *(version.ticket for version in snapshot.log)}, {}
        for name, entry in self._files().items():
            if versions := [version for version in entry.versions if version.ticket in committed]:
                entries[name] = FileEntry(versions, entry.removed).encoded() or ""
        jobs = queue.encode_register(self._queue(), map(_at_rest, self._tasks()))
        begun = {} if snapshot.purge_is_unfinished else self.registers[PURGING]
        return UnversionedData(
            self.settings, self.registers | {FILES_REGISTER: entries, TASKS_REGISTER: jobs, PURGING: begun}
        )

    def blobs(self) -> dict[Blob, str]:
        """Each with what to call it."""
        named = {blob: name for name, e in self._files().items() for version in e.versions for blob in version.blobs}
        return named | {
            task.plan: f"the plan of job {task.id}" for task in self._tasks() if task.plan and not task.has_ended
        }

    def loose_blobs(self) -> Iterator[Blob]:
        yield from (loose.blob for entry in self._files().values() for loose in entry.loose)
        yield from (task.plan for task in self._tasks() if task.plan)

    def doings(self, log: list[Version]) -> dict[str, str]:
        """What people did, by a digest of each. What workers and the passing of time do is left out."""
        done = [(f"{name} settings", key, value) for name, own in self.settings.items() for key, value in own.items()]
        done += [(f"job {task.id}", task.created, task.user) for task in self._tasks()]
        committed = {0, *(version.ticket for version in log)}
        for name, entry in self._files().items():
            uploads = (v for v in entry.versions if v.ticket in committed and not v.is_result)
            done += [(f"file {name}", v.added, v.content.id) for v in uploads]
            done += [(f"removal of {name}", entry.removed, "")] * bool(entry.removed)
        return {digest_of(json.dumps(deed).encode()): deed[0] for deed in done}

    def _files(self) -> dict[str, FileEntry]:
        return {name: FileEntry.decoded(value) for name, value in self.registers[FILES_REGISTER].items()}

    def _queue(self) -> JobQueue:
        return queue.decode_register(self.registers[TASKS_REGISTER])[0]

    def _tasks(self) -> list[JobEntry]:
        return queue.decode_register(self.registers[TASKS_REGISTER])[1]


def _at_rest(task: JobEntry) -> JobEntry:
    """A job that was running, or whose result was not yet listed, waits again."""
    if task.is_closed:
        return task
    if task.state == FAILURE:
        return task._replace(outputs=())
    if task.state == QUEUING and task.holder:
        error = "the store was copied while this job was being submitted. Submit it again"
        return task._replace(state=FAILURE, holder="", ended=task.created, error=error)
    return task.requeued()


def copy_blobs(
    source: Snapshot, target: Store, theirs: UnversionedData, ours: UnversionedData
) -> tuple[int, dict[Blob, str]]:
    """Returns how many were written, and those that the source could not give.

    Each is noted before it is written or let go of, so a break loses track of none.
    """
    wanted, unsure = theirs.blobs(), read_blobs_in_transit(target)
    whole = ours.blobs().keys() - unsure
    _refuse_lost_entries(source.store, {blob: name for blob, name in ours.blobs().items() if blob not in wanted})
    write_blobs_in_transit(target, unsure | (wanted.keys() ^ whole) | (set(ours.loose_blobs()) - whole))
    missing, written, lost = [blob for blob in wanted if blob not in whole], 0, {}
    with source.progress.task("Copying files") as advance:
        for done, blob in enumerate(missing, 1):
            try:
                written += copy_blob(source.store, target, blob)
            except DamagedBlobError:
                lost[blob] = wanted[blob]
            advance(done / len(missing))
    if lost and lost.keys() - UnversionedData.of(source.store).blobs().keys():
        raise ChangedMeanwhileError(f"files of {source.store.address} were deleted while they were being copied")
    return written, lost


def _refuse_lost_entries(source: Store, going: dict[Blob, str]) -> None:
    """A deletion takes the bytes before the entry. So bytes with no entry mean damage, which a backup must outlive."""
    if going:
        known, extras = read_blobs_in_transit(source), UnversionedData.of(source)
        known |= {*extras.blobs(), *extras.loose_blobs(), *read_blobs_in_transit(source)}
        for blob in sorted(going.keys() - known):
            if source.read_chunks([blob.key(0)]) != [None]:
                raise DamagedStoreError(source.address, f"it has lost the entry of {going[blob]}")


def copy_documents(source: Store, target: Store) -> list[str]:
    """Returns what to call those that are in use, and whole at neither end."""
    # Listed first, since a document is written before what names it.
    used = [(f"catalog:{own.digest}", f"the catalogue {own.name}") for own in find_catalogs(source)]
    used += [(f"lineages:{own.digest}", f"the lineages for {own.scope}") for own in lineage_files(source).values()]
    for section in (name for name in source.scanner.sections() if ":" in name):
        _write_changed(target, section, document_rows(source, section), target.read_settings(section))
    return [name for section, name in used if not document_rows(target, section)]


def copy_entries(target: Store, theirs: UnversionedData, ours: UnversionedData, lost: dict[Blob, str]) -> None:
    """Once the blobs and documents are there."""
    for section, values in theirs.settings.items():
        _write_changed(target, section, values, ours.settings.get(section, {}))
    for register in (OWNERS, PURGING):
        put_entries(target, register, dict.fromkeys(ours.registers[register]) | theirs.registers[register])
    for register in (FILES_REGISTER, TASKS_REGISTER):
        old, new = ours.registers[register], theirs.registers[register]
        # The queue's key comes first, so that no id is free while a job has it.
        swaps = swaps_to(old, {key: new.get(key) for key in sorted(old | new, reverse=True)})
        if not swap_in_batches(target, register, swaps):
            raise ChangedMeanwhileError(f"the files or jobs of {target.address} changed during the copy")
    for blob in read_blobs_in_transit(target) - theirs.blobs().keys():
        delete_blob(target, blob)
    write_blobs_in_transit(target, lost)


def _write_changed(target: Store, section: str, values: Entries, held: Entries) -> None:
    if changed := {key: value for key, value in values.items() if held.get(key) != value}:
        target.write_settings(section, changed)
