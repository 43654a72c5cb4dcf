"""Changes a store all at once: begin, stage from any number of processes, commit.

docs/architecture.md explains why a crash at any point leaves the previous version.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import StoreError
from mutstore.genome.annotation import Annotation
from mutstore.genome.pieces import Layer, PackedPiece
from mutstore.genome.sample import ChainedPieces, Sample
from mutstore.genome.translation import protein_pieces
from mutstore.store.derived_rows import delete_remaining_rows, delete_rows_of, derive_rows
from mutstore.store.erasing import erase_purged_samples
from mutstore.store.lease import Lease, LeaseLostError
from mutstore.store.pieces import MissingChunkError, read_piece
from mutstore.store.protocol import SampleChange, Store, Version, YearPartition
from mutstore.store.records import ChunkKey, SampleRecord, StoredPiece, place_pieces
from mutstore.store.settings import StoreSettings, read_annotation, write_annotation
from mutstore.store.snapshot import Snapshot, in_record_batches, refuse_during_switchover
from mutstore.store.upgrade import upgrade_format


class SampleRevision(NamedTuple):
    """A sample to store, the record that it replaces, and the pieces of that record that it keeps."""

    sample: Sample
    previous: SampleRecord | None = None
    kept: Sequence[StoredPiece] = ()


@dataclass(frozen=True)
class WriteHandle:
    """A write in progress. It pickles, so that workers can stage their own samples."""

    base: Snapshot  # the version that the write builds on; it cannot move while the lease is held
    ticket: int
    annotation: str  # the digest of the one that the new version will have

    def stage(self, revisions: Sequence[SampleRevision]) -> None:
        """Writes samples that no reader sees until the commit. Each step makes the next one's rows findable.

        It may be called again with the same samples, also side by side or after the write has ended.
        """
        store, ticket = self.base.store, self.ticket
        self._check_open()
        order = {contig: index for index, contig in enumerate(self.base.reference.lengths)}
        changes, records, chunked = [], [], []
        annotation = read_annotation(store, self.base.settings, self.annotation)
        for revision in revisions:
            sample, previous, kept = _with_proteins(store, annotation, revision)
            places = place_pieces(sample.pieces, ticket)
            pieces = sorted([*kept, *places], key=lambda piece: (order[piece.contig], piece.region, piece.layer))
            record = SampleRecord(
                sample.name, ticket, sample.date, sample.metadata, sample.sources, tuple(pieces), self.annotation
            )
            records.append(record)
            replaced = (previous.ticket, previous.id) if previous else (None, None)
            changes.append(SampleChange(record.name, record.date, record.id, *replaced))
            if any(place.chunks for place in places):
                chunked.append((record, places, sample))
        store.write_changes(ticket, changes)
        store.write_records(ticket, records)
        store.write_chunks(ticket, (chunk for large in chunked for chunk in _chunks(*large)))
        # Past this check, whoever deletes these samples finds all that their rows derive from. Its deletes then win
        # over the writes below, however late those come.
        self._check_open(changes, records)
        store.write_year_partitions(ticket, {YearPartition.of(record.date) for record in records})
        moved = [record for record, change in zip(records, changes, strict=True) if change.id != change.previous_id]
        try:
            for table, groups, listed in derive_rows(store, self.base.settings, moved):
                store.write_listing(ticket, listed)
                store.write_rows(ticket, table, groups)
        except MissingChunkError:
            self._check_open()
            raise

    def withdraw(self, records: Sequence[SampleRecord]) -> None:
        changes = list(map(_leaving, records))
        marks = [replace(record, ticket=self.ticket, metadata={}, pieces=(), withdrawn=True) for record in records]
        self.base.store.write_changes(self.ticket, changes)
        self.base.store.write_records(self.ticket, marks)
        self._check_open(changes, marks)

    def list_for_purge(self, latest: Sequence[SampleRecord]) -> None:
        """Nothing is erased before the commit."""
        changes = list(map(_leaving, latest))
        self.base.store.write_changes(self.ticket, changes)
        self._check_open(changes)

    def _check_open(self, changes: Sequence[SampleChange] = (), records: Sequence[SampleRecord] = ()) -> None:
        """Raises if the write has ended. If it ended with no commit, first takes back what was just written."""
        head, versions = self.base.store.read_log(max(self.base.version, 1))
        if any(version.ticket == self.ticket for version in versions):
            raise StoreError("this task is no longer needed: another attempt at it has been committed")
        if head.last_ticket != self.ticket:
            # It may have been written after the successor cleared up. A delete wins over a write under the same
            # ticket, and loses to the successor's own rows.
            if changes:
                _remove(self.base.store, self.base.settings, self.ticket, self.ticket, changes, records)
            raise LeaseLostError


class StoreWrite:
    def __init__(self, lease: Lease, base: Snapshot) -> None:
        self._lease = lease
        self.handle = WriteHandle(base, lease.next_ticket(pending=True), base.annotation.digest)
        self.committed: Version | None = None

    def use_annotation(self, annotation: Annotation) -> None:
        """Every sample must then be staged, so that its residues are derived anew."""
        write_annotation(self.handle.base.store, self.handle.ticket, annotation)
        self.handle = replace(self.handle, annotation=annotation.digest)

    def commit(
        self,
        summary: str,
        added: int = 0,
        replaced: int = 0,
        *,
        withdrawn: int = 0,
        purged: int = 0,
        reason: str = "",
        rewritten: Sequence[Version] = (),
    ) -> int:
        """Makes all that was staged visible, by one conditional write. Returns the new version's number."""
        base, ticket, annotation = self.handle.base, self.handle.ticket, self.handle.annotation
        now, mark = datetime.now(UTC).replace(microsecond=0), secrets.token_hex(8)
        version = Version(base.version + 1, ticket, now, summary, added, replaced, annotation, mark, withdrawn, purged)
        try:
            self._lease.change(*rewritten, version._replace(reason=reason))
        except LeaseLostError:
            # A try whose answer was lost may have been applied before the lease passed on.
            if all(other.mark != mark for other in base.store.read_log(version.number)[1]):
                raise
        except StoreError as error:
            raise StoreError(f"version {version.number} may or may not have been committed: {error}") from error
        self.committed = version
        return version.number


@contextmanager
def begin_write(store: Store, settings: StoreSettings, progress: Progress = SILENT) -> Iterator[StoreWrite]:
    """Waits for other writers and clears what the last one left. A block that does not commit changes nothing."""
    upgrade_format(store, settings, progress)
    lease = Lease(store, progress)
    try:
        settle_pending_write(store, settings, lease, progress)
        write = StoreWrite(lease, Snapshot(store, settings, progress=progress))
        yield write
        # Not after an exception: the user is waiting for the message, and the next write clears up as well.
        try:
            settle_pending_write(store, settings, lease, progress)
        except StoreError as error:
            if write.committed and write.committed.purged:
                cause = "another write took over" if isinstance(error, LeaseLostError) else error
                raise StoreError(f"the samples are hidden but not yet erased: {cause}. Run the purge again") from error
            progress.say(f"Outdated rows stay in the CQL tables until the next load: {error}")
    finally:
        lease.release()


def _leaving(record: SampleRecord) -> SampleChange:
    return SampleChange(record.name, record.date, record.id, record.ticket, record.id, withdrawn=True)


def _with_proteins(store: Store, annotation: Annotation, revision: SampleRevision) -> SampleRevision:
    """Translates the new contigs, and the kept ones too if they were translated under another annotation."""
    sample, previous, kept = revision
    older: Iterable[PackedPiece] = ()
    if previous and previous.annotation != annotation.digest:
        kept = [piece for piece in kept if piece.layer is not Layer.PROTEINS]
        older = (read_piece(store, previous, piece) for piece in kept if piece.layer in (Layer.CALLS, Layer.CODONS))
    min_fraction = max(source.min_fraction for source in sample.sources)
    proteins = list(protein_pieces(annotation, chain(sample.pieces, older), min_fraction))
    return SampleRevision(replace(sample, pieces=ChainedPieces([proteins, sample.pieces])), previous, kept)


def _chunks(record: SampleRecord, places: list[StoredPiece], sample: Sample) -> Iterator[tuple[ChunkKey, bytes]]:
    for place, piece in zip(places, sample.pieces, strict=True):
        yield from record.chunks(place, piece.data)


def settle_pending_write(store: Store, settings: StoreSettings, lease: Lease, progress: Progress) -> None:
    """Deletes the rows that a committed write took out, or all that an uncommitted one wrote."""
    refuse_during_switchover(store, lease.head)
    pending = lease.head.pending_ticket
    if not pending:
        return
    committed = next((version for version in store.read_log()[1] if version.ticket == pending), None)
    if committed and not committed.retires_rows:
        lease.change(pending_ticket=0)
        return
    # The ticket comes first: a task that is still staging has then either listed its samples, or will see it is late.
    ticket = lease.next_ticket()
    if committed and committed.purged:
        snapshot = Snapshot(store, settings, progress=progress)
        records = chain.from_iterable(map(store.read_records, in_record_batches(list(snapshot.being_purged))))
        if store.scanner.has_timestamps and not all(record.passes_checksum for record in records):
            lease.outrank_edits()
            ticket = lease.next_ticket()
        erase_purged_samples(snapshot, ticket)
    elif changes := [change for change in store.read_changes(pending) if change.retired_id or not committed]:
        changes.sort(key=lambda change: (committed and change.previous_id) or change.id)
        with progress.task("Clearing replaced rows" if committed else "Clearing an unfinished write") as advance:
            groups = list(in_record_batches(changes))
            for done, some in enumerate(groups, 1):
                if committed:
                    delete_rows_of(store, settings, ticket, _records(store, {c.name: c.previous_ticket for c in some}))
                else:
                    _remove(store, settings, ticket, pending, some, _records(store, {c.name: pending for c in some}))
                advance(done / len(groups))
    lease.change(pending_ticket=0)


def _remove(
    store: Store,
    settings: StoreSettings,
    ticket: int,
    unfinished: int,
    changes: Sequence[SampleChange],
    records: Sequence[SampleRecord],
) -> None:
    shared = {change.name for change in changes if change.id == change.previous_id}  # those rows are the live ones
    delete_remaining_rows(store, settings, ticket, [record for record in records if record.name not in shared])
    chunks = [key for r in records for piece in r.pieces if piece.ticket == unfinished for key in r.chunk_keys(piece)]
    store.discard(ticket, unfinished, [change.name for change in changes], chunks)


def _records(store: Store, tickets: dict[str, int | None]) -> list[SampleRecord]:
    return [record for record in store.read_records(list(tickets)) if record.ticket == tickets[record.name]]
