"""The Store protocol in one SQLite file."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore import schema
from mutstore.errors import StoreError, is_disk_full
from mutstore.genome.dates import Precision, SampleDate
from mutstore.store.address import Address
from mutstore.store.connect import PickledAsAddress
from mutstore.store.lease import LeaseLostError
from mutstore.store.protocol import Change, Head, Listed, RowGroup, Shelf, Slice, SlicedTable, Swap, Version
from mutstore.store.records import ChunkKey, SampleId, SampleRecord, chunks_of

_APPLICATION_ID = int.from_bytes(b"muts")
_BUSY_SECONDS = 600


class EmbeddedStore(PickledAsAddress):
    def __init__(self, path: Path) -> None:
        self.address: Address = path
        self._uri = f"{path.as_uri()}?mode=rw"  # never creates the file
        self._connections: dict[int, sqlite3.Connection] = {}
        if not path.is_file():
            raise StoreError(f"there is no store at {path}. Create one with: mutstore init --reference FASTA")
        if self._select("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            self.close()
            raise StoreError(f"{path} is not a mutstore store")

    @staticmethod
    def create(path: Path) -> "EmbeddedStore":
        with _reporting(path), closing(sqlite3.connect(path)) as connection:
            setup = [f"PRAGMA application_id = {_APPLICATION_ID}", "PRAGMA journal_mode = WAL"]
            connection.executescript(";".join([*setup, "BEGIN", *schema.statements(".sql"), "COMMIT"]))
        return EmbeddedStore(path)

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def read_settings(self, section: str) -> dict[str, str]:
        return dict(self._select("SELECT name, value FROM settings WHERE section = ?", section))

    def write_settings(self, section: str, values: Mapping[str, str]) -> None:
        self._insert(None, "settings", [(section, name, value) for name, value in values.items()])

    def read_log(self, first: int = 1) -> tuple[Head, list[Version]]:
        rows = self._select("SELECT * FROM head LEFT JOIN versions ON version >= ? ORDER BY version", first)
        versions = [Version(r[4], r[5], datetime.fromisoformat(r[6]), *r[7:]) for r in rows if r[4] is not None]
        return Head(*rows[0][:4]), versions

    def swap_head(self, old: Head, new: Head, *versions: Version) -> bool:
        with self.transaction(None, durable=bool(versions)) as connection:
            update = "UPDATE head SET turn = ?, holder = ?, last_ticket = ?, pending_ticket = ? WHERE turn = ?"
            swapped = connection.execute(update, (*new, old.turn)).rowcount == 1
            for version in versions if swapped else ():
                row = (*version[:2], version.committed.isoformat(), *version[3:])
                connection.execute(f"REPLACE INTO versions VALUES ({','.join('?' * len(row))})", row)
            if swapped and versions:
                connection.execute(f"PRAGMA user_version = {versions[-1].number:d}")  # `newest` in 001_core.cql
        return swapped

    def write_changes(self, ticket: int, changes: Sequence[Change], of: int | None = None) -> None:
        of = of or ticket
        rows = [
            (of, c.name, str(c.date), *c.id, c.previous_ticket, *(c.previous_id or (None, None)), c.withdrawn)
            for c in changes
        ]
        self._insert(ticket, "changes", rows)

    def read_changes(self, ticket: int) -> Iterator[Change]:
        return (change_of(*row[1:]) for row in self._select("SELECT * FROM changes WHERE ticket = ?", ticket))

    def write_records(self, ticket: int, records: Sequence[SampleRecord]) -> None:
        rows = [(r.name, r.ticket, str(r.date), json.dumps(r.metadata, sort_keys=True), *r.encoded()) for r in records]
        self._insert(ticket, "samples", rows)

    def read_records(self, names: Sequence[str]) -> Iterator[SampleRecord]:
        for start in range(0, len(names), 500):
            some = names[start : start + 500]
            query = f"SELECT * FROM samples WHERE name IN ({','.join('?' * len(some))})"
            yield from starmap(record_of, self._select(query, *some))

    def write_chunks(self, ticket: int | None, chunks: Iterable[tuple[ChunkKey, bytes]]) -> None:
        for key, data in chunks:  # one at a time, so that a large sample never keeps other writers waiting
            self._insert(ticket, "chunks", [(*key, data)])

    def read_chunks(self, keys: Sequence[ChunkKey]) -> list[bytes | None]:
        query = "SELECT data FROM chunks WHERE owner = ? AND ticket = ? AND number = ?"
        return [rows[0][0] if (rows := self._select(query, *key)) else None for key in keys]

    def delete_chunks(self, keys: Sequence[ChunkKey]) -> None:
        with self.transaction(None) as connection:
            connection.executemany(_DELETE_CHUNK, keys)

    def read_entries(self, register: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        query = "SELECT name, value FROM registers WHERE register = ?"
        if keys is None:
            return dict(self._select(query, register))
        return dict(row for key in keys for row in self._select(f"{query} AND name = ?", register, key))

    def swap_entries(self, register: str, swaps: Mapping[str, Swap]) -> bool:
        with self.transaction(None, durable=True) as connection:
            found = self.read_entries(register, list(swaps))
            if any(found.get(key) != swap.old for key, swap in swaps.items()):
                return all(found.get(key) == swap.new for key, swap in swaps.items())
            for key, swap in swaps.items():
                if swap.new is None:
                    connection.execute("DELETE FROM registers WHERE register = ? AND name = ?", (register, key))
                else:
                    connection.execute("REPLACE INTO registers VALUES (?, ?, ?)", (register, key, swap.new))
        return True

    def discard(self, ticket: int, unfinished: int, names: Sequence[str], chunks: Sequence[ChunkKey]) -> None:
        with self.transaction(ticket) as connection:
            connection.executemany(_DELETE_CHUNK, chunks)
            for table in ("samples", "changes"):
                connection.executemany(
                    f"DELETE FROM {table} WHERE name = ? AND ticket = ?", [(n, unfinished) for n in names]
                )

    def erase(self, ticket: int, records: Sequence[SampleRecord]) -> None:
        revisions = [(record.name, record.ticket) for record in records]
        with self.transaction(ticket) as connection:
            connection.executemany(_DELETE_CHUNK, chunks_of(records))
            for table in ("changes", "samples"):
                connection.executemany(f"DELETE FROM {table} WHERE name = ? AND ticket = ?", revisions)

    def scrub(self) -> None:
        # Earlier writes left copies of rows in free space, which secure_delete would not reach now.
        self._select("VACUUM")
        self.empty_log()

    def empty_log(self) -> None:
        """Moves all writes into the file itself. Closing tries that too, but says nothing if it fails."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while self._select("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:  # it does not wait for another checkpoint
            if time.monotonic() > deadline:
                raise StoreError(f"another program keeps reading {self.address}, so its log cannot be emptied")
            time.sleep(0.05)

    def write_shelves(self, ticket: int, shelves: Iterable[Shelf]) -> None:
        self._insert(ticket, "periods", list(shelves))

    def read_shelves(self) -> list[Shelf]:
        return [Shelf(year, Precision(precision)) for year, precision in self._select("SELECT * FROM periods")]

    def write_rows(self, ticket: int, table: SlicedTable, groups: Sequence[RowGroup], of: int | None = None) -> None:
        self._insert(
            ticket, "slices", [(_partition(table, g), *_day_span(g), of or ticket, g.rows.tobytes()) for g in groups]
        )

    def delete_rows(self, ticket: int, table: SlicedTable, groups: Sequence[RowGroup]) -> None:
        with self.transaction(ticket) as connection:
            for group in groups:
                found = connection.execute(_BLOCKS, (_partition(table, group), *_day_span(group))).fetchall()
                for rowid, _, packed in found:
                    rows = np.frombuffer(packed, table.row)
                    kept = rows[~np.isin(rows["tag"], group.rows["tag"])]
                    if not len(kept):
                        connection.execute("DELETE FROM slices WHERE rowid = ?", (rowid,))
                    elif len(kept) < len(rows):
                        connection.execute("UPDATE slices SET packed = ? WHERE rowid = ?", (kept.tobytes(), rowid))

    def read_rows(
        self, table: SlicedTable, slices: Sequence[Slice], touching: tuple[int, int] | None = None
    ) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        for wanted in slices:
            blocks = self._select(_BLOCKS, _partition(table, wanted), wanted.first_day, wanted.last_day)
            rows = np.frombuffer(b"".join(packed for _, _, packed in blocks), table.row)
            sizes = [len(packed) // table.row.itemsize for _, _, packed in blocks]
            tickets = np.repeat(np.array([ticket for _, ticket, _ in blocks], np.int64), sizes)
            inside = (rows["day"] >= wanted.first_day) & (rows["day"] <= wanted.last_day)
            if touching:
                inside &= (rows["stop"] >= touching[0]) & (rows["start"] <= touching[1])
            chosen = np.flatnonzero(inside)
            # A repeated write leaves its rows twice; the latest ticket stands, as in Cassandra.
            identity = [rows[column][chosen] for column in ("tag", *table.clustering)]
            order = np.lexsort([tickets[chosen], *identity])
            superseded = np.logical_and.reduce([column[order][:-1] == column[order][1:] for column in identity])
            chosen = np.delete(chosen[order], np.flatnonzero(superseded))
            yield rows[chosen], tickets[chosen]

    def write_listing(self, ticket: int, listed: Sequence[Listed]) -> None:
        self._insert(ticket, "mutations_by_region", listed, "IGNORE")

    def delete_listing(self, ticket: int, listed: Sequence[Listed]) -> None:
        delete = "DELETE FROM mutations_by_region WHERE contig = ? AND bin = ? AND position = ? AND mutation = ?"
        with self.transaction(ticket) as connection:
            connection.executemany(delete, [row[:4] for row in listed])

    def read_listing(self, contig: str, bin: int, start: int, stop: int) -> list[Listed]:
        query = "SELECT * FROM mutations_by_region WHERE contig = ? AND bin = ? AND position <= ? AND stop >= ?"
        return [Listed(*row) for row in self._select(query, contig, bin, stop, start)]

    def stream(self, query: str, *values: object) -> Iterator[Any]:
        """On a connection of its own, so that the store's other reads meanwhile see what is newer."""
        with self._connection(), closing(sqlite3.connect(self._uri, _BUSY_SECONDS, uri=True)) as own:
            yield from own.execute(query, values)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """This thread's connection."""
        with _reporting(self.address):
            thread = threading.get_ident()
            if thread not in self._connections:
                connection = sqlite3.connect(
                    self._uri, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
                )
                self._connections[thread] = connection
                connection.executescript("PRAGMA cache_size = -16000")
            yield self._connections[thread]

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(query, values).fetchall()

    @contextmanager
    def transaction(self, ticket: int | None, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """A durable one flushes the log, and with it every earlier write."""
        with self._connection() as connection, connection:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")
            if ticket is not None and connection.execute("SELECT last_ticket FROM head").fetchone()[0] > ticket:
                raise LeaseLostError
            yield connection

    def _insert(
        self, ticket: int | None, table: str, rows: Sequence[Sequence[object]], conflict: str = "REPLACE"
    ) -> None:
        if rows:
            with self.transaction(ticket) as connection:
                connection.executemany(
                    f"INSERT OR {conflict} INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows
                )


_DELETE_CHUNK = "DELETE FROM chunks WHERE owner = ? AND ticket = ? AND number = ?"
_BLOCKS = "SELECT rowid, ticket, packed FROM slices WHERE partition = ? AND last_day >= ? AND first_day <= ?"


@contextmanager
def _reporting(store: Address) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if is_disk_full(error):
            raise StoreError(f"the disk is full for {store}. Make room, then run the same command again") from error
        raise StoreError(f"the store {store} cannot be used: {error}") from error


def change_of(name: str, date: str, day: int, tag: int, previous: int | None, *rest: int) -> Change:
    *previous_id, withdrawn = rest
    replaced = SampleId(*previous_id) if previous else None
    return Change(name, SampleDate.from_iso(date), SampleId(day, tag), previous, replaced, bool(withdrawn))


def record_of(name: str, ticket: int, date: str, metadata: str, *encoded: Any) -> SampleRecord:
    return SampleRecord.decoded(name, ticket, date, json.loads(metadata), *encoded)


def _partition(table: SlicedTable, place: RowGroup | Slice) -> str:
    return "\t".join([table.name, *map(str, place.key), str(place.shelf.year), place.shelf.precision])


def _day_span(group: RowGroup) -> tuple[int, int]:
    days = group.rows["day"]
    return int(days[0]), int(days[-1])
