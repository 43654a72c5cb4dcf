"""Audits each sample's history: its records against their checksums, and then `changes` and the log against them.

It leaves two working tables for the audit of the sliced rows:

- `sound`: the undamaged revisions, from which rows can be derived. `is_live` marks each sample's current one.
- `excused`: the ids whose rows cannot be judged, because their sample is damaged or is being deleted.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from mutstore.store.audit.findings import RESTORE, AuditFindings
from mutstore.store.audit.working_tables import WorkingTables
from mutstore.store.pieces import MissingChunkError, piece_is_sound, read_piece
from mutstore.store.protocol import SampleChange, TableScanner, YearPartition
from mutstore.store.records import ChunkKey, SampleRecord, StoredPiece
from mutstore.store.snapshot import Snapshot

_COUNTS = ("added", "replaced", "withdrawn")
_UNREADABLE = "unreadable record"
_RESTORE_OR_PURGE = f"{RESTORE}, or purge the sample and load it again"


class _RecordSummary(NamedTuple):
    """What the audit keeps of a record."""

    own_change: SampleChange | None  # its name, date and id; None if it cannot be decoded
    fault: str = ""


class HistoryAudit:
    def __init__(
        self, snapshot: Snapshot, scanner: TableScanner, working: WorkingTables, findings: AuditFindings
    ) -> None:
        self._snapshot = snapshot
        self._head = snapshot.head
        self._scanner = scanner
        self._working = working
        self._findings = findings
        self._version_of_ticket = {version.ticket: version.number for version in snapshot.log if not version.purged}
        self._being_purged = snapshot.being_purged
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.year_partitions: set[YearPartition] = set()
        self.adds_up = True  # if the log's counts do not, a revision is lost and the right rows are unknown
        self.is_sound = True  # no record is damaged
        working.create("history", "name, ticket, is_record", "seen")
        working.create("sound", "is_live, day, tag", "name, ticket")
        working.create("excused", "tag")
        working.create("right_changes", "ticket, name", "change")
        working.create("stray_revisions", "ticket, name")
        working.create("stray_chunks", "owner, ticket, number")

    def check(self) -> None:
        """Sorts all changes and records by sample on disk, and checks one sample at a time."""
        working = self._working
        working.insert(
            "history", ((name, ticket, False, pickle.dumps(change)) for ticket, name, change in self._scanner.changes())
        )
        working.insert("history", self._checked_records())
        for name, rows in groupby(working.run("SELECT * FROM history ORDER BY 1, 2, 3"), itemgetter(0)):
            self._check_sample(name, rows)
        for version in self._snapshot.log:
            for kind in _COUNTS:
                counted = self._counts[version.ticket][kind]
                logged = getattr(version, kind)
                if counted != logged:
                    self.adds_up = self.is_sound = False
                    example = f"the log has {logged} {kind}, and the records {counted}"
                    self._findings.add(f"version {version.number}", "wrong count", example, RESTORE)
        self._findings.add_leftovers("samples", working.count("stray_revisions"))

    def check_chunk(self, key: ChunkKey) -> None:
        """Notes a sample's chunk as a leftover if it belongs to no committed revision."""
        name = key.owner.removeprefix("sample:")
        query = "SELECT 1 FROM history WHERE name = ? AND ticket = ?"
        if key.ticket not in self._version_of_ticket or not self._working.run(query, (name, key.ticket)).fetchone():
            self._working.insert("stray_chunks", [key])
            self._findings.add_leftovers("chunks")

    def write_right_rows(self, ticket: int) -> None:
        for batch in self._working.batches("SELECT ticket, change FROM right_changes ORDER BY 1"):
            for original_ticket, rows in groupby(batch, itemgetter(0)):
                self._snapshot.store.write_changes(
                    ticket, [pickle.loads(change) for _, change in rows], original_ticket
                )

    def drop_wrong_rows(self, ticket: int) -> None:
        """Deletes the wrong rows of `changes`, and the chunks and records that no version has."""
        store, working = self._snapshot.store, self._working
        for batch in working.batches("SELECT ticket, name FROM right_changes ORDER BY 1"):
            for original_ticket, rows in groupby(batch, itemgetter(0)):  # a rewrite alone would not empty a column
                self._scanner.drop_changes(ticket, original_ticket, [name for _, name in rows])
        for batch in working.batches("SELECT * FROM stray_chunks"):
            store.discard(ticket, 0, [], list(map(ChunkKey._make, batch)))
        unsettled = self._head.pending_ticket  # spared, since the next write finds its rows from its changes
        for batch in working.batches("SELECT * FROM stray_revisions WHERE ticket != ? ORDER BY 1", unsettled):
            for original_ticket, rows in groupby(batch, itemgetter(0)):
                store.discard(ticket, original_ticket, [name for _, name in rows], [])

    def _checked_records(self) -> Iterator[tuple[str, int, bool, bytes]]:
        """A row of the working table `history` for each stored record, with the first fault found in it."""
        store = self._snapshot.store
        total = sum(version.size for version in self._snapshot.log)
        verdicts: dict[StoredPiece, str] = {}  # of one sample, whose revisions share most of their pieces
        last_name = None

        def fault_of(record: SampleRecord, piece: StoredPiece) -> str:
            if piece not in verdicts:
                try:
                    sound = piece_is_sound(self._snapshot.reference, read_piece(store, record, piece))
                    verdicts[piece] = "" if sound else f"damaged {piece.layer}"
                except MissingChunkError:
                    verdicts[piece] = "missing chunk"
            return verdicts[piece]

        with self._snapshot.progress.task("Checking records") as advance:
            for done, (ticket, name, record) in enumerate(self._scanner.records(), 1):
                if name != last_name:
                    verdicts, last_name = {}, name
                summary = _RecordSummary(None, _UNREADABLE)
                if record:
                    is_visible = ticket in self._version_of_ticket and name not in self._being_purged
                    faults = (fault_of(record, piece) for piece in record.pieces if is_visible)
                    fault = next(filter(None, faults), "" if record.passes_checksum else "wrong record")
                    summary = _RecordSummary(
                        SampleChange(name, record.date, record.id, withdrawn=record.withdrawn), fault
                    )
                yield name, ticket, True, pickle.dumps(summary)
                advance(min(done / max(total, 1), 1))

    def _check_sample(self, name: str, rows: Iterable[tuple[str, int, bool, bytes]]) -> None:
        """Walks through one sample's revisions, oldest first, and compares each with its row of `changes`."""
        changes: dict[int, SampleChange | None] = {}
        records: dict[int, _RecordSummary] = {}
        for _, ticket, is_record, value in rows:
            if is_record:
                records[ticket] = pickle.loads(value)
            else:
                changes[ticket] = pickle.loads(value)
        everything = [*changes.values(), *(summary.own_change for summary in records.values())]
        if name in self._being_purged or any(summary.own_change is None for summary in records.values()):
            self._excuse(everything)  # one record that cannot be decoded keeps all of that name from being read
        if name in self._being_purged:
            return
        tickets = sorted(changes.keys() | records.keys())
        if strays := [(ticket, name) for ticket in tickets if ticket not in self._version_of_ticket]:
            self._working.insert("stray_revisions", strays)
        for ticket, _ in strays:
            if (
                ticket in records and not records[ticket].own_change
            ):  # no mere leftover: it keeps the sample from being read
                self.is_sound = False
                self._findings.add("samples", "unreadable row", f"{name}, in no version")
        previous: tuple[int, SampleChange] | None = None  # the ticket and change of the revision in force
        sound = []
        for ticket in (ticket for ticket in tickets if ticket in self._version_of_ticket):
            stored = changes.get(ticket)
            summary = records.get(ticket, _RecordSummary(None, "missing record"))
            expected = _expected_change(summary.own_change, previous)
            fault = summary.fault or ("" if expected else "wrong record")
            if fault:
                self.is_sound = False
                self._findings.add(
                    f"sample {name}", fault, f"version {self._version_of_ticket[ticket]}", _RESTORE_OR_PURGE
                )
                self._excuse([stored, summary.own_change, previous and previous[1]])
            elif expected and expected != stored:
                example = f"{name} in version {self._version_of_ticket[ticket]}"
                self._findings.add("changes", "wrong row" if ticket in changes else "missing row", example)
                self._working.insert("right_changes", [(ticket, name, pickle.dumps(expected))])
            change = (stored if fault else expected) or summary.own_change
            if not change:
                continue
            if change.withdrawn:
                self._counts[ticket]["withdrawn"] += 1
            else:
                self._counts[ticket]["replaced" if previous else "added"] += 1
            if ticket == self._head.pending_ticket and previous and change.retired_id:
                self._excuse([previous[1]])  # the pending write may or may not have deleted these rows yet
            previous = None if change.withdrawn else (ticket, change)
            if previous and not fault:
                sound.append(previous)
                self.year_partitions.add(YearPartition.of(change.date))
        if all(summary.own_change for summary in records.values()):
            self._working.insert(
                "sound",
                [
                    ((revision_ticket, revision) == previous, *revision.id, name, revision_ticket)
                    for revision_ticket, revision in sound
                ],
            )

    def _excuse(self, changes: Iterable[SampleChange | None]) -> None:
        self._working.insert("excused", [(change.id.tag,) for change in changes if change])


def _expected_change(own_change: SampleChange | None, previous: tuple[int, SampleChange] | None) -> SampleChange | None:
    """What `changes` should say of a record, given the revision before it. None if that cannot be told."""
    if not own_change:
        return None
    if not previous:
        return None if own_change.withdrawn else own_change
    previous_ticket, previous_change = previous
    # A withdrawal names the id that it takes out, not that of its own empty record.
    change = previous_change._replace(withdrawn=True) if own_change.withdrawn else own_change
    return change._replace(previous_ticket=previous_ticket, previous_id=previous_change.id)
