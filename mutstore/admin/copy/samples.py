"""Writes a source's versions into a target under their own tickets, where nobody sees them before the commit.

Records and chunks are checked as they pass, so a backup never takes in damage. Sliced rows are derived anew.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from mutstore.admin.copy.checkpoints import StagingCheckpoint, write_staging
from mutstore.errors import DamagedStoreError
from mutstore.store.derived_rows import derive_rows
from mutstore.store.pieces import piece_is_sound, read_piece
from mutstore.store.protocol import UNDECODABLE, SampleChange, Store, Version, YearPartition
from mutstore.store.records import ChunkKey, SampleRecord, chunk_keys_of
from mutstore.store.snapshot import Snapshot, in_record_batches

_CHUNKS_BETWEEN_CHECKPOINTS = 500


def _checked_changes(source: Snapshot, version: Version) -> list[SampleChange]:
    """The version's changes, which must be as many as the log says."""
    try:
        changes = source.changes(version)
    except UNDECODABLE:
        changes = None
    if changes is None or len(changes) != version.size:
        raise DamagedStoreError(
            source.store.address, f"version {version.number} does not list the samples that it counts"
        )
    return changes


def purged_revisions(source: Snapshot, target: Store) -> list[SampleChange]:
    """For each sample that the target has and the source has purged, a change that names its last purged revision."""
    purged: dict[str, SampleChange] = {}
    for version in source.log:
        in_target = [] if version.purged else list(target.read_changes(version.ticket))
        if in_target:
            in_source = {change.name for change in _checked_changes(source, version)}
            for name, date, id, *_ in in_target:
                if name not in in_source:
                    purged[name] = SampleChange(name, date, id, version.ticket, id, withdrawn=True)
    return list(purged.values())


class SampleCopy:
    """Copies the samples of the versions up to `source`'s. `target_tickets` are those that the target has committed."""

    def __init__(self, source: Snapshot, target: Store, ticket: int, target_tickets: set[int]) -> None:
        self._source = source
        self._target = target
        self._ticket = ticket
        self._target_tickets = target_tickets
        self._source_tickets = {version.ticket for version in source.versions}
        self.records = 0  # how many have been written

    def run(self, staging: StagingCheckpoint) -> None:
        """Resumes at the checkpoint, and moves it on after each batch."""
        versions = self._source.versions[staging.version - 1 :]
        done = 0
        total = sum(version.size for version in versions)
        with self._source.progress.task("Copying samples") as advance:
            for version in versions:
                # In order of date, so that a batch's rows fall into few partitions.
                changes = sorted(_checked_changes(self._source, version), key=_copy_order)
                if staging.day is not None:
                    changes = [change for change in changes if _copy_order(change) > (staging.day, staging.name)]
                for batch in self._batches(version, changes):
                    self.write_batch(version, batch)
                    day, name = _copy_order(batch[-1][0])
                    write_staging(self._target, staging._replace(version=version.number, day=day, name=name))
                    done += len(batch)
                    advance(done / total)
                staging = staging._replace(day=None)

    def _batches(
        self, version: Version, changes: Sequence[SampleChange]
    ) -> Iterator[list[tuple[SampleChange, SampleRecord, bool]]]:
        """Each change with its record, and whether the record needs sliced rows in the target."""
        for group in in_record_batches(changes):
            names = [change.name for change in group]
            try:
                in_source = revisions_by_name(self._source.store.read_records(names), self._source_tickets)
            except UNDECODABLE as error:
                raise DamagedStoreError(
                    self._source.store.address, f"version {version.number} has a bad record"
                ) from error
            in_target = revisions_by_name(
                self._target.read_records(names) if self._target_tickets else (), self._target_tickets
            )
            batch, chunk_count = [], 0
            for change in group:
                since = [record for record in in_source[change.name] if record.ticket >= version.ticket]
                before = [record for record in in_source[change.name] if record.ticket < version.ticket]
                if not (
                    since and since[0].ticket == version.ticket and _change_matches_record(change, since[0], before)
                ):
                    raise DamagedStoreError(
                        self._source.store.address, f"the record of {change.name} is lost or changed"
                    )
                record = since[0]
                is_current = all(later.id == record.id and not later.withdrawn for later in since)
                # Rows that the target already shows are not written again: the uncommitted ticket would hide them.
                is_shown = any(shown.id == record.id and not shown.withdrawn for shown in in_target[change.name][-1:])
                batch.append((change, record, is_current and not is_shown))
                chunk_count += len(chunk_keys_of([record]))
                if chunk_count >= _CHUNKS_BETWEEN_CHECKPOINTS:
                    yield batch
                    batch, chunk_count = [], 0
            if batch:
                yield batch

    def write_batch(self, version: Version, batch: list[tuple[SampleChange, SampleRecord, bool]]) -> None:
        """Writes the tables in the same order as `WriteHandle.stage`, so that a crash can be cleared up in the same
        way.
        """
        source, target, ticket = self._source, self._target, self._ticket
        records = [record for _, record, _ in batch]
        for record in records:
            if not record.passes_checksum:
                raise DamagedStoreError(source.store.address, f"the record of {record.name} fails its checksum")
        target.write_changes(ticket, [change for change, _, _ in batch], version.ticket)
        target.write_records(ticket, records)
        target.write_chunks(ticket, (chunk for record in records for chunk in self._chunks(record)))
        target.write_year_partitions(ticket, {YearPartition.of(record.date) for record in records})
        for writes_rows in (True, False):
            with_new_id = [
                record
                for change, record, needs_rows in batch
                if change.id != change.previous_id and needs_rows == writes_rows
            ]
            for table, groups, listed in derive_rows(source.store, source.settings, with_new_id):
                target.write_listing(ticket, listed)  # the listing serves earlier versions too
                if writes_rows:
                    target.write_rows(ticket, table, groups, version.ticket)
        self.records += len(records)

    def _chunks(self, record: SampleRecord) -> Iterator[tuple[ChunkKey, bytes]]:
        """The chunks that this revision wrote, each piece checked against its digest."""
        for stored in record.pieces:
            if stored.chunks and stored.ticket == record.ticket:
                piece = read_piece(self._source.store, record, stored)
                if not piece_is_sound(self._source.reference, piece):
                    raise DamagedStoreError(self._source.store.address, f"a chunk of {record.name} fails its checksum")
                yield from record.chunks(stored, piece.data)


def _copy_order(change: SampleChange) -> tuple[int, str]:
    return change.id.day, change.name


def _change_matches_record(change: SampleChange, record: SampleRecord, before: list[SampleRecord]) -> bool:
    """Whether a change agrees with the sample's records. A wrong one would make the copy write or delete wrong rows."""
    replaced = (before[-1].ticket, before[-1].id) if before and not before[-1].withdrawn else (None, None)
    return (
        (change.previous_ticket, change.previous_id) == replaced
        and change.withdrawn == record.withdrawn
        and change.date == record.date
        and change.id == (change.previous_id if record.withdrawn else record.id)
    )


def revisions_by_name(records: Iterable[SampleRecord], tickets: set[int]) -> defaultdict[str, list[SampleRecord]]:
    """Each sample's records that have one of these tickets, oldest first."""
    revisions = defaultdict(list)
    for record in sorted(records, key=attrgetter("ticket")):
        if record.ticket in tickets:
            revisions[record.name].append(record)
    return revisions
