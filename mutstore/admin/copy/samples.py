"""Writes a source's versions into a target under their own tickets, where nobody sees them before the commit.

Records and chunks are checked as they pass, so a backup never takes in damage. Sliced rows are derived anew.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from mutstore.admin.copy.checkpoints import StagingCheckpoint, write_staging
from mutstore.errors import DamagedStoreError
from mutstore.store.derived_rows import derive_rows
from mutstore.store.pieces import read_piece
from mutstore.store.protocol import UNDECODABLE, SampleChange, Store, Version, YearPartition
from mutstore.store.records import ChunkKey, SampleRecord, chunk_keys_of
from mutstore.store.settings import piece_is_sound
from mutstore.store.snapshot import Snapshot, in_record_batches

_CHUNKS_BETWEEN_NOTES = 500


def counted_changes(source: Snapshot, version: Version) -> list[SampleChange]:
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
    """For each sample that the target has and the source has purged, the last revision to go."""
    gone: dict[str, SampleChange] = {}
    for version in source.log:
        if not version.purged and (held := list(target.read_changes(version.ticket))):
            kept = {change.name for change in counted_changes(source, version)}
            gone |= {c.name: SampleChange(*c[:3], version.ticket, c.id, True) for c in held if c.name not in kept}
    return list(gone.values())


class SampleCopy:
    """`source` is at the last version to copy, and `held` are the tickets that the target has committed."""

    def __init__(self, source: Snapshot, target: Store, ticket: int, held: set[int]) -> None:
        self._source, self._target, self._ticket, self._held = source, target, ticket, held
        self._committed = {version.ticket for version in source.versions}
        self.records = 0

    def run(self, staging: StagingCheckpoint) -> None:
        versions = self._source.versions[staging.version - 1 :]
        done, total = 0, sum(version.size for version in versions)
        with self._source.progress.task("Copying samples") as advance:
            for version in versions:
                # In order of date, so that a batch's rows fall into few partitions.
                changes = sorted(counted_changes(self._source, version), key=_place)
                if staging.day is not None:
                    changes = [change for change in changes if _place(change) > (staging.day, staging.name)]
                for batch in self._batches(version, changes):
                    self._write(version, batch)
                    day, name = _place(batch[-1][0])
                    write_staging(self._target, staging._replace(version=version.number, day=day, name=name))
                    advance((done := done + len(batch)) / total)
                staging = staging._replace(day=None)

    def _batches(
        self, version: Version, changes: Sequence[SampleChange]
    ) -> Iterator[list[tuple[SampleChange, SampleRecord, bool]]]:
        """With each record, whether it is the one whose rows the target is to have."""
        for some in in_record_batches(changes):
            names = [change.name for change in some]
            try:
                theirs = revisions_by_name(self._source.store.read_records(names), self._committed)
            except UNDECODABLE as error:
                raise DamagedStoreError(
                    self._source.store.address, f"version {version.number} has a bad record"
                ) from error
            ours = revisions_by_name(self._target.read_records(names) if self._held else (), self._held)
            batch, chunks = [], 0
            for change in some:
                since = [record for record in theirs[change.name] if record.ticket >= version.ticket]
                before = [record for record in theirs[change.name] if record.ticket < version.ticket]
                if not since or (record := since[0]).ticket != version.ticket or not _agree(change, record, before):
                    raise DamagedStoreError(
                        self._source.store.address, f"the record of {change.name} is lost or changed"
                    )
                stays = all(later.id == record.id and not later.withdrawn for later in since)
                # Rows that the target shows already would be hidden by a ticket that it has not committed.
                is_shown = any(r.id == record.id and not r.withdrawn for r in ours[change.name][-1:])
                batch.append((change, record, stays and not is_shown))
                if (chunks := chunks + len(chunk_keys_of([record]))) >= _CHUNKS_BETWEEN_NOTES:
                    yield batch
                    batch, chunks = [], 0
            if batch:
                yield batch

    def _write(self, version: Version, batch: list[tuple[SampleChange, SampleRecord, bool]]) -> None:
        """In the order of any write, so that each step's rows can be found from the last's."""
        source, target, ticket = self._source, self._target, self._ticket
        records = [record for _, record, _ in batch]
        for record in records:
            if not record.passes_checksum:
                raise DamagedStoreError(source.store.address, f"the record of {record.name} fails its checksum")
        target.write_changes(ticket, [change for change, _, _ in batch], version.ticket)
        target.write_records(ticket, records)
        target.write_chunks(ticket, (chunk for record in records for chunk in self._chunks(record)))
        target.write_year_partitions(ticket, {YearPartition.of(record.date) for record in records})
        for wanted in (True, False):
            moved = [r for change, r, has_rows in batch if change.id != change.previous_id and has_rows == wanted]
            for table, groups, listed in derive_rows(source.store, source.settings, moved):
                target.write_listing(ticket, listed)  # it serves every version
                if wanted:
                    target.write_rows(ticket, table, groups, version.ticket)
        self.records += len(records)

    def _chunks(self, record: SampleRecord) -> Iterator[tuple[ChunkKey, bytes]]:
        for stored in record.pieces:
            if stored.chunks and stored.ticket == record.ticket:
                piece = read_piece(self._source.store, record, stored)
                if not piece_is_sound(self._source.reference, piece):
                    raise DamagedStoreError(self._source.store.address, f"a chunk of {record.name} fails its checksum")
                yield from record.chunks(stored, piece.data)


def _place(change: SampleChange) -> tuple[int, str]:
    return change.id.day, change.name


def _agree(change: SampleChange, record: SampleRecord, before: list[SampleRecord]) -> bool:
    """Which rows are written and deleted follows from what the change says it replaces."""
    replaced = (before[-1].ticket, before[-1].id) if before and not before[-1].withdrawn else (None, None)
    return (
        (change.previous_ticket, change.previous_id) == replaced
        and change.withdrawn == record.withdrawn
        and change.date == record.date
        and change.id == (change.previous_id if record.withdrawn else record.id)
    )


def revisions_by_name(records: Iterable[SampleRecord], tickets: set[int]) -> defaultdict[str, list[SampleRecord]]:
    revisions = defaultdict(list)
    for record in sorted(records, key=attrgetter("ticket")):
        if record.ticket in tickets:
            revisions[record.name].append(record)
    return revisions
