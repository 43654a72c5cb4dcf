"""Checks the records against their digests, and the records, `changes` and the log's counts against each other.

It leaves two working tables for the check of the rows: `sound`, the revisions that rows can be derived from, and
`excused`, the ids of which nothing can be said.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from mutstore.store.audit.findings import RESTORE, AuditFindings
from mutstore.store.audit.working_tables import WorkingTables
from mutstore.store.pieces import MissingChunkError, read_piece
from mutstore.store.protocol import SampleChange, TableScanner, YearPartition
from mutstore.store.records import ChunkKey, SampleRecord, StoredPiece
from mutstore.store.settings import piece_is_sound
from mutstore.store.snapshot import Snapshot

_COUNTS = ("added", "replaced", "withdrawn")
_UNREADABLE = "unreadable record"
_RESTORE_OR_PURGE = f"{RESTORE}, or purge the sample and load it again"


class _Seen(NamedTuple):
    """A record, in short."""

    own: SampleChange | None  # what it says of itself, if it can be decoded
    fault: str = ""


class HistoryAudit:
    def __init__(
        self, snapshot: Snapshot, scans: TableScanner, scratch: WorkingTables, findings: AuditFindings
    ) -> None:
        self._snapshot, self._head, self._scans, self._scratch = snapshot, snapshot.head, scans, scratch
        self._findings = findings
        self._numbers = {version.ticket: version.number for version in snapshot.log if not version.purged}
        self._hidden = snapshot.being_purged
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.year_partitions: set[YearPartition] = set()
        self.adds_up = True  # else some revision is gone without a trace, and nobody knows which rows are right
        self.is_sound = True
        scratch.table("history", "name, ticket, is_record", "seen")
        scratch.table("sound", "is_live, day, tag", "name, ticket")
        scratch.table("excused", "tag")
        scratch.table("right_changes", "ticket, name", "change")
        scratch.table("stray_revisions", "ticket, name")
        scratch.table("stray_chunks", "owner, ticket, number")

    def check(self) -> None:
        scratch = self._scratch
        scratch.put("history", ((n, t, False, pickle.dumps(change)) for t, n, change in self._scans.changes()))
        scratch.put("history", self._records())
        for name, rows in groupby(scratch.run("SELECT * FROM history ORDER BY 1, 2, 3"), itemgetter(0)):
            self._check_sample(name, rows)
        for version in self._snapshot.log:
            for what in _COUNTS:
                if (found := self._counts[version.ticket][what]) != (logged := getattr(version, what)):
                    self.adds_up = self.is_sound = False
                    example = f"the log has {logged} {what}, and the records {found}"
                    self._findings.add(f"version {version.number}", "wrong count", example, RESTORE)
        self._findings.leave("samples", scratch.count("stray_revisions"))

    def check_chunk(self, key: ChunkKey) -> None:
        """Whether a record leads to it. That those which it needs are there is checked with each record."""
        name, query = key.owner.removeprefix("sample:"), "SELECT 1 FROM history WHERE name = ? AND ticket = ?"
        if key.ticket not in self._numbers or not self._scratch.run(query, (name, key.ticket)).fetchone():
            self._scratch.put("stray_chunks", [key])
            self._findings.leave("chunks")

    def mend_writing(self, ticket: int) -> None:
        for some in self._scratch.groups("SELECT ticket, change FROM right_changes ORDER BY 1"):
            for of, rows in groupby(some, itemgetter(0)):
                self._snapshot.store.write_changes(ticket, [pickle.loads(change) for _, change in rows], of)

    def mend_dropping(self, ticket: int) -> None:
        store, scratch = self._snapshot.store, self._scratch
        for some in scratch.groups("SELECT ticket, name FROM right_changes ORDER BY 1"):
            for of, rows in groupby(some, itemgetter(0)):  # a column that should be empty is never written
                self._scans.drop_changes(ticket, of, [name for _, name in rows])
        for some in scratch.groups("SELECT * FROM stray_chunks"):
            store.discard(ticket, 0, [], list(map(ChunkKey._make, some)))
        unsettled = self._head.pending_ticket  # its changes are how its rows are found
        for some in scratch.groups("SELECT * FROM stray_revisions WHERE ticket != ? ORDER BY 1", unsettled):
            for of, rows in groupby(some, itemgetter(0)):
                store.discard(ticket, of, [name for _, name in rows], [])

    def _records(self) -> Iterator[tuple[str, int, bool, bytes]]:
        store, total = self._snapshot.store, sum(v.size for v in self._snapshot.log)
        verdicts: dict[StoredPiece, str] = {}  # of one sample, whose revisions share most of their pieces
        last = None

        def fault_of(record: SampleRecord, piece: StoredPiece) -> str:
            if piece not in verdicts:
                try:
                    sound = piece_is_sound(self._snapshot.reference, read_piece(store, record, piece))
                    verdicts[piece] = "" if sound else f"damaged {piece.layer}"
                except MissingChunkError:
                    verdicts[piece] = "missing chunk"
            return verdicts[piece]

        with self._snapshot.progress.task("Checking records") as advance:
            for done, (ticket, name, record) in enumerate(self._scans.records(), 1):
                if name != last:
                    verdicts, last = {}, name
                seen = _Seen(None, _UNREADABLE)
                if record:
                    counts = ticket in self._numbers and name not in self._hidden
                    faults = (fault_of(record, piece) for piece in record.pieces if counts)
                    fault = next(filter(None, faults), "" if record.passes_checksum else "wrong record")
                    seen = _Seen(SampleChange(name, record.date, record.id, withdrawn=record.withdrawn), fault)
                yield name, ticket, True, pickle.dumps(seen)
                advance(min(done / max(total, 1), 1))

    def _check_sample(self, name: str, rows: Iterable[tuple[str, int, bool, bytes]]) -> None:
        changes: dict[int, SampleChange | None] = {}
        records: dict[int, _Seen] = {}
        for _, ticket, is_record, value in rows:
            (records if is_record else changes)[ticket] = pickle.loads(value)
        everything = [*changes.values(), *(seen.own for seen in records.values())]
        if name in self._hidden or any(seen.own is None for seen in records.values()):
            self._excuse(everything)  # one record that cannot be decoded keeps all of that name from being read
        if name in self._hidden:
            return
        tickets = sorted(changes.keys() | records.keys())
        if strays := [(ticket, name) for ticket in tickets if ticket not in self._numbers]:
            self._scratch.put("stray_revisions", strays)
        for ticket, _ in strays:
            if ticket in records and not records[ticket].own:  # no mere leftover: it keeps the sample from being read
                self.is_sound = False
                self._findings.add("samples", "unreadable row", f"{name}, in no version")
        held: tuple[int, SampleChange] | None = None
        sound = []
        for ticket in (ticket for ticket in tickets if ticket in self._numbers):
            stored, seen = changes.get(ticket), records.get(ticket, _Seen(None, "missing record"))
            right = _right_change(seen.own, held)
            if fault := seen.fault or ("" if right else "wrong record"):
                self.is_sound = False
                self._findings.add(f"sample {name}", fault, f"version {self._numbers[ticket]}", _RESTORE_OR_PURGE)
                self._excuse([stored, seen.own, held and held[1]])
            elif right and right != stored:
                example = f"{name} in version {self._numbers[ticket]}"
                self._findings.add("changes", "wrong row" if ticket in changes else "missing row", example)
                self._scratch.put("right_changes", [(ticket, name, pickle.dumps(right))])
            if not (change := (stored if fault else right) or seen.own):
                continue
            self._counts[ticket]["withdrawn" if change.withdrawn else "replaced" if held else "added"] += 1
            if ticket == self._head.pending_ticket and held and change.retired_id:
                self._excuse([held[1]])
            held = None if change.withdrawn else (ticket, change)
            if held and not fault:
                sound.append(held)
                self.year_partitions.add(YearPartition.of(change.date))
        if all(seen.own for seen in records.values()):
            self._scratch.put("sound", [((t, c) == held, *c.id, name, t) for t, c in sound])

    def _excuse(self, changes: Iterable[SampleChange | None]) -> None:
        self._scratch.put("excused", [(change.id.tag,) for change in changes if change])


def _right_change(own: SampleChange | None, held: tuple[int, SampleChange] | None) -> SampleChange | None:
    """What `changes` should say of a record, given the revision before it. None if that cannot be told."""
    if not own:
        return None
    if own.withdrawn:
        return held and held[1]._replace(previous_ticket=held[0], previous_id=held[1].id, withdrawn=True)
    return own._replace(previous_ticket=held[0], previous_id=held[1].id) if held else own
