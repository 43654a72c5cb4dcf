"""Makes one store equal to another, history included, or brings an earlier copy up to date.

Versions keep their tickets and marks, and are all committed by one write. So a target that was whole answers as it did
until then. docs/architecture.md has the steps.
"""

import json
import uuid
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from mutstore.admin.copy.checkpoints import (
    StagingCheckpoint,
    forget_staging,
    read_note,
    read_set,
    read_staging,
    write_note,
    write_set,
    write_staging,
)
from mutstore.admin.copy.samples import SampleCopy, purged_revisions
from mutstore.admin.copy.switchover import finish_switchover, settled_lease
from mutstore.admin.copy.unversioned import (
    ChangedMeanwhileError,
    UnversionedData,
    copy_blobs,
    copy_documents,
    copy_entries,
)
from mutstore.admin.create import new_embedded_store, refuse_replication
from mutstore.engine.progress import Progress
from mutstore.errors import DamagedStoreError, StoreError, some_of
from mutstore.query.sources.index.index import epoch_folder
from mutstore.schema import FORMAT_VERSION
from mutstore.store.address import Address
from mutstore.store.connect import connect
from mutstore.store.lease import Lease
from mutstore.store.protocol import Store, Version
from mutstore.store.settings import (
    annotation_chunks,
    annotation_digests,
    damaged_annotations,
    read_settings,
    reference_is_sound,
    region_key,
)
from mutstore.store.snapshot import PurgedMeanwhileError, Snapshot

_TRIES = 20
_VERSIONS_AT_ONCE = 1000  # in one commit to a target that does not answer yet


@dataclass
class CopyOutcome:
    version_before: int = 0
    records: int = 0
    blobs: int = 0
    damaged: list[str] = field(default_factory=list)  # files and catalogues that the source could not give


def claim_target(source: Store, target: Store) -> None:
    """Marks empty tables as an unfinished copy of the source, and refuses a store of another origin."""
    theirs, ours = source.read_settings("store"), target.read_settings("store")
    origin = theirs.get("origin", theirs["store_id"])
    if not ours:
        target.write_settings("store", {"origin": origin})
    elif ours.get("store_id") == theirs["store_id"]:
        raise StoreError(f"{target.address} is the source itself, or was made by copying its file. Name another target")
    elif ours.get("origin", ours.get("store_id")) != origin:
        raise StoreError(f"{target.address} is another store, and was left as it is. Name a target that does not exist")


class StoreCopy:
    def __init__(self, source: Store, target: Store, progress: Progress) -> None:
        claim_target(source, target)
        self._source, self._target, self._progress = source, target, progress
        self._settings = read_settings(source)
        self._is_whole = "format_version" in target.read_settings("store")
        if self._is_whole:
            read_settings(target)  # refuses a newer format
        self._outcome = CopyOutcome(len(target.read_log()[1]) if self._is_whole else 0)

    def run(self) -> CopyOutcome:
        target = self._target
        if not reference_is_sound(self._source, self._settings.reference):
            raise DamagedStoreError(self._source.address, "its reference fails its checksum")
        self._refuse_other_history(Snapshot(self._source, self._settings))  # before the lease, which is a write
        with settled_lease(target, self._settings, self._progress) as lease:
            self._copy_foundations(lease)
            for tries_left in reversed(range(_TRIES)):
                try:
                    self._catch_up(lease)
                    break
                except (PurgedMeanwhileError, ChangedMeanwhileError):
                    if not tries_left:
                        raise
            if not self._is_whole:
                target.write_settings("store", {"format_version": str(FORMAT_VERSION)})
        return self._outcome

    def _copy_foundations(self, lease: Lease) -> None:
        """The copy gets an id of its own, which keeps the two stores' cached indexes apart."""
        source, target, reference = self._source, self._target, self._settings.reference
        if "store_id" in target.read_settings("store"):
            return
        keys = (region_key(contig, region) for contig in reference.lengths for region in reference.regions(contig))
        target.write_chunks(lease.next_ticket(), ((key, source.read_chunks([key])[0] or b"") for key in keys))
        own = {"store_id": uuid.uuid4().hex}
        contigs = {name: json.loads(row) for name, row in source.read_settings("contigs").items()}
        target.write_settings("contigs", {name: json.dumps(contigs[name] | own) for name in reference.lengths})
        values = source.read_settings("store")
        target.write_settings("store", {key: values[key] for key in values.keys() - {"format_version", "store_id"}})
        target.write_settings("store", own)

    def _catch_up(self, lease: Lease) -> None:
        source, theirs = self._one_moment()
        self._refuse_other_history(source)
        target, ours = self._target, UnversionedData.of(self._target)
        doings = self._vetted_doings(source, theirs, ours)
        try:
            written, lost = copy_blobs(source, target, theirs, ours)
            self._outcome.blobs += written
            self._outcome.damaged = sorted({*lost.values(), *copy_documents(source.store, target)})
            self._copy_annotations(source, lease)
            while not self._is_whole and (last := len(target.read_log()[1]) + _VERSIONS_AT_ONCE) < source.version:
                self._commit(source.at(last), lease, self._stage(source.at(last), lease))
            staging = self._stage(source, lease)
        except StoreError:
            source.check_not_purged()
            raise
        source.check_not_purged()
        write_set(target, "doings", doings | theirs.doings(source.log).keys())
        copy_entries(target, theirs, ours, lost)  # a load's files count only once it is committed
        self._commit(source, lease, staging)
        write_set(target, "doings", theirs.doings(source.log))

    def _one_moment(self) -> tuple[Snapshot, UnversionedData]:
        """A version, and the files and jobs as they were while it was the newest."""
        source = Snapshot(self._source, self._settings, progress=self._progress)
        extras = UnversionedData.of(self._source)
        if self._source.read_log(source.version + 1)[1]:
            raise ChangedMeanwhileError(f"{self._source.address} gains versions faster than its files can be listed")
        return source, extras.at_rest(source)

    def _refuse_other_history(self, source: Snapshot) -> None:
        target, marks = self._target, [version.mark for version in source.log]
        log = target.read_log()[1]
        if own := [version for at, version in enumerate(log) if marks[at : at + 1] != [version.mark]]:
            raise self._diverged(f"its version {own[0].number} ({own[0].summary})")
        staging = read_staging(target, len(log))
        if staging and marks[staging.last - 1 : staging.last] != [staging.mark]:
            way_out = f"run: mutstore verify --repair --store {target.address}" if self._is_whole else "delete it"
            raise StoreError(f"{target.address} holds part of a copy of another history. Finish that, or {way_out}")

    def _vetted_doings(self, source: Snapshot, theirs: UnversionedData, ours: UnversionedData) -> set[str]:
        """The target's, each of which the source must have, or have had."""
        doings = ours.doings(self._target.read_log()[1])
        known = {*theirs.doings(source.log), *read_set(self._source, "doings")}
        if not self._is_whole or read_note(self._target, "source") == self._settings.store_id:
            known.update(read_set(self._target, "doings"))
        if own := sorted({what for digest, what in doings.items() if digest not in known}):
            raise self._diverged(f"its {some_of(own)}")
        write_set(self._target, "doings", doings)
        write_note(self._target, "source", self._settings.store_id)
        return set(doings)

    def _diverged(self, what: str) -> StoreError:
        return StoreError(
            f"{self._target.address} has changes that {self._source.address} lacks, and was left as it is: {what}. "
            "Copy to a new target, or check that the source comes first"
        )

    def _copy_annotations(self, source: Snapshot, lease: Lease) -> None:
        for digest in list(damaged_annotations(self._target, annotation_digests(self._settings, source.log))):
            if any(damaged_annotations(self._source, [digest])):
                raise DamagedStoreError(self._source.address, "an annotation fails its checksum")
            self._target.write_chunks(lease.head.last_ticket, annotation_chunks(self._source, digest))

    def _stage(self, source: Snapshot, lease: Lease) -> StagingCheckpoint | None:
        """None if the target has all of these versions."""
        target, log = self._target, self._target.read_log()[1]
        if len(log) == source.version:
            return None
        last, earlier = source.versions[-1], read_staging(target, len(log))
        # Above all that it writes, so that the target's own writes never take a ticket that is in use.
        ticket = max(lease.head.last_ticket, last.ticket) + 1
        is_exact = not log and (not earlier or (earlier.is_exact and earlier.mark == last.mark))
        staging = StagingCheckpoint(
            len(log), last.number, last.mark, is_exact, [lease.head.last_ticket, ticket], len(log) + 1
        )
        if earlier and lease.head.last_ticket in earlier.tickets:
            staging = staging._replace(version=earlier.version, day=earlier.day, name=earlier.name)
        write_staging(target, staging)
        lease.change(last_ticket=ticket)
        if (log or earlier) and any(version.purged for version in source.log[len(log) :]):
            target.write_changes(ticket, purged_revisions(source, target), -len(log) - 1)
        samples = SampleCopy(source, target, ticket, {version.ticket for version in log})
        try:
            samples.run(staging)
        finally:
            self._outcome.records += samples.records
        return staging

    def _commit(self, source: Snapshot, lease: Lease, staging: StagingCheckpoint | None) -> None:
        target, log = self._target, self._target.read_log()[1]
        if staging:
            versions: list[Version] = [v for at, v in enumerate(source.versions) if log[at : at + 1] != [v]]
            added, list_ticket = source.versions[len(log) :], -len(log) - 1
            takes_out = not staging.is_exact and any(version.retires_rows for version in added)
            is_switching = takes_out or any(target.read_changes(list_ticket))
            lease.change(*versions, pending_ticket=list_ticket if is_switching else 0)
            if is_switching:
                finish_switchover(target, self._settings, lease, self._progress)
        forget_staging(target)


# JOINED: Opens the two ends of a copy, creating the target if there is none.


def copy_store(source: Address, target: Address, replication: int | None, progress: Progress) -> list[str]:
    with closing(connect(source)) as original:
        Snapshot(original, read_settings(original))  # so that a source that cannot be read leaves nothing behind
        with closing(_opened(original, target, replication, progress)) as store:
            outcome = StoreCopy(original, store, progress).run()
            snapshot = Snapshot(store, read_settings(store))
            epoch_folder(snapshot)  # erases an index from before a purge, whichever run brought that
    if outcome.damaged:
        raise StoreError(
            f"{target} has version {snapshot.version} but not all of {some_of(outcome.damaged)}: damaged in {source}. "
            f"Run: mutstore verify --store {source}"
        )
    added = snapshot.version - outcome.version_before
    work = f"Versions added: {added:,}. Sample records written: {outcome.records:,}. Blobs written: {outcome.blobs:,}."
    return [work, f"{target} is a whole copy of {source} at version {snapshot.version}."]


def _opened(source: Store, target: Address, replication: int | None, progress: Progress) -> Store:
    if not isinstance(target, Path):
        from mutstore.store.cassandra.keyspace import create_keyspace

        return create_keyspace(target, replication, progress)
    refuse_replication(replication)
    if not target.exists():
        with new_embedded_store(target) as draft:
            claim_target(source, draft)
    elif not target.is_file():
        raise StoreError(f"{target} is not a file. Name the copy itself, such as {target / 'backup.db'}")
    return connect(target)
