"""The Scans protocol on the embedded store."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.store.embedded.file import StoreFile
from mutstore.store.embedded.store import change_of, keep_rows, record_of
from mutstore.store.protocol import Change, Listed, SlicedTable
from mutstore.store.records import ChunkKey, SampleRecord
from mutstore.store.scans import RowKey, Scanned, decoded_or_none

_ROWS_AT_ONCE, _BLOCKS_AT_ONCE = 100_000, 10_000


class EmbeddedScans:
    shows_names = has_timestamps = False

    def __init__(self, file: StoreFile) -> None:
        self._file = file

    def newest_version(self) -> int:
        return int(next(self._file.stream("PRAGMA user_version"))[0])

    def file_faults(self) -> list[str]:
        return [text for (text,) in self._file.stream("PRAGMA integrity_check") if text != "ok"]

    def sections(self) -> list[str]:
        return [section for (section,) in self._file.stream("SELECT DISTINCT section FROM settings")]

    def changes(self) -> Iterator[tuple[int, str, Change | None]]:
        for ticket, *row in self._file.stream("SELECT * FROM changes"):
            yield ticket, row[0], decoded_or_none(change_of, *row)

    def records(self) -> Iterator[tuple[int, str, SampleRecord | None]]:
        for row in self._file.stream("SELECT * FROM samples ORDER BY name"):
            yield row[1], row[0], decoded_or_none(record_of, *row)

    def chunk_keys(self) -> Iterator[ChunkKey]:
        return map(ChunkKey._make, self._file.stream("SELECT owner, ticket, number FROM chunks"))

    def listing(self) -> Iterator[Listed]:
        return map(Listed._make, self._file.stream("SELECT * FROM mutations_by_region"))

    def shelves(self) -> list[tuple[int, str]]:
        return list(self._file.stream("SELECT year, precision FROM periods"))

    def rows(self, table: SlicedTable) -> Iterator[Scanned]:
        """A block that readers could not use comes as one row of no sample, under no ticket."""
        query = f"SELECT partition, ticket, {_BLOCK} FROM slices WHERE partition > ? AND partition < ?"
        blocks: list[tuple[str, int, NDArray[Any]]] = []
        held = 0
        for partition, ticket, *block in self._file.stream(query, f"{table.name}\t", f"{table.name}\n"):
            rows = _usable_rows(table, *block)
            if rows is None or not isinstance(ticket, int):
                ticket, rows = 0, np.zeros(1, table.row)
            blocks.append((partition[len(table.name) + 1 :], ticket, rows))
            held += len(rows)
            if held >= _ROWS_AT_ONCE or len(blocks) >= _BLOCKS_AT_ONCE:
                yield _joined(table, blocks)
                blocks, held = [], 0
        if blocks:
            yield _joined(table, blocks)

    def drop_changes(self, ticket: int, of: int, names: Sequence[str]) -> None:
        with self._file.transaction(ticket) as connection:
            connection.executemany("DELETE FROM changes WHERE ticket = ? AND name = ?", [(of, name) for name in names])

    def drop_shelves(self, ticket: int, shelves: Iterable[tuple[int, str]]) -> None:
        with self._file.transaction(ticket) as connection:
            connection.executemany("DELETE FROM periods WHERE year = ? AND precision = ?", shelves)

    def drop_rows(self, ticket: int, table: SlicedTable, keys: Sequence[RowKey]) -> None:
        with self._file.transaction(ticket) as connection:
            for partition, own in groupby(keys, attrgetter("partition")):
                ids = {(key.day, key.tag) for key in own}
                query = "SELECT rowid FROM slices WHERE partition = ?"
                for (rowid,) in connection.execute(query, (f"{table.name}\t{partition}",)).fetchall():
                    query = f"SELECT ticket, {_BLOCK} FROM slices WHERE rowid = ?"
                    written, *block = connection.execute(query, (rowid,)).fetchone()
                    rows = _usable_rows(table, *block)
                    if rows is None or not isinstance(written, int):
                        rows = np.empty(0, table.row)
                    kept = rows[np.array([id not in ids for id in rows[["day", "tag"]].tolist()], bool)]
                    keep_rows(connection, rowid, rows, kept)


_BLOCK = "first_day, last_day, packed"


def _usable_rows(table: SlicedTable, first_day: object, last_day: object, packed: object) -> NDArray[Any] | None:
    if not (isinstance(packed, bytes) and isinstance(first_day, int) and isinstance(last_day, int)):
        return None
    if not packed or len(packed) % table.row.itemsize:
        return None
    rows = np.frombuffer(packed, table.row)
    days = rows["day"].tolist()
    return rows if first_day <= min(days) and max(days) <= last_day else None


def _joined(table: SlicedTable, blocks: list[tuple[str, int, NDArray[Any]]]) -> Scanned:
    partitions, tickets, own = zip(*blocks, strict=True)
    sizes, rows = list(map(len, own)), np.frombuffer(b"".join([rows.tobytes() for rows in own]), table.row)
    return Scanned(
        partitions, sizes, rows, np.repeat(np.array(tickets, np.int64), sizes), np.zeros(len(rows), np.int64)
    )
