"""Holds what the loaders found on disk until every file has been read.

A sample's id is a hash of all its calls, which may come from several files, and a damaged file must stop a load
before anything is written. Spooling gives both, in memory that does not grow with the load.
"""

import pickle
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from mutstore.genome.dates import SampleDate
from mutstore.genome.pieces import Layer, Piece
from mutstore.loaders.contract import Found

# Rows are grouped by key across a batch, so larger batches make fewer requests, at the price of memory.
_SAMPLES_IN_BATCH, _BYTES_IN_BATCH = 2500, 16 << 20

_TABLES = """
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    CREATE TABLE found (name TEXT, file INTEGER, place TEXT, date TEXT, size INTEGER, header BLOB, pieces BLOB);
    CREATE INDEX found_by_name ON found (name, file, place);
    CREATE TABLE described (name TEXT PRIMARY KEY, date TEXT, metadata BLOB) WITHOUT ROWID;
"""


class Record(NamedTuple):
    """All that was found under one name at one place in one file."""

    file: int
    found: Found  # without its pieces
    pieces: Iterable[Piece]


class Spooled(NamedTuple):
    name: str
    records: list[Record]
    date: SampleDate | None  # from the sheet; None if that has no such row or no dates
    metadata: Mapping[str, str] | None


class Spool:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = sqlite3.connect(path)
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def add(self, file: int, found: Found) -> None:
        pieces = pickle.dumps([(piece.layer.value, *piece[1:]) for piece in found.pieces])
        header = pickle.dumps((found.min_fraction, found.assumed_read, found.metadata))
        row = (found.name, file, found.place, str(found.date), len(pieces), header, pieces)
        self._db.execute("INSERT INTO found VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def drop(self, name: str, file: int, place: str) -> None:
        self._db.execute("DELETE FROM found WHERE name = ? AND file = ? AND place = ?", (name, file, place))

    def names(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT DISTINCT name FROM found")]

    def names_by_file(self, files: Collection[int]) -> dict[int, list[str]]:
        """For those of the files that have any."""
        names: dict[int, list[str]] = {}
        for name, file in self._db.execute("SELECT DISTINCT name, file FROM found") if files else ():
            if file in files:
                names.setdefault(file, []).append(name)
        return dict(sorted(names.items()))

    def places(self, name: str) -> list[tuple[int, str]]:
        return self._db.execute("SELECT DISTINCT file, place FROM found WHERE name = ?", (name,)).fetchall()

    def describe(self, name: str, date: SampleDate | None, metadata: Mapping[str, str]) -> None:
        self._db.execute("INSERT INTO described VALUES (?, ?, ?)", (name, date and str(date), pickle.dumps(metadata)))

    def batches(self) -> Iterator[list[str]]:
        """Names in order of date, so that a batch's rows fall into few partitions."""
        self._db.commit()
        sizes = self._db.execute(
            "SELECT name, sum(size) FROM found LEFT JOIN described USING (name) "
            "GROUP BY name ORDER BY max(described.date), max(found.date), name"
        )
        batch: list[str] = []
        held = 0
        for name, size in sizes:
            if batch and (len(batch) == _SAMPLES_IN_BATCH or held + size > _BYTES_IN_BATCH):
                yield batch
                batch, held = [], 0
            batch.append(name)
            held += size
        if batch:
            yield batch


def read_batch(path: Path, names: list[str]) -> Iterator[Spooled]:
    """For any process, once `Spool.batches` has begun."""
    with closing(_reader(path)) as db:
        for name in names:
            rows = db.execute(
                "SELECT file, place, date, header, size, rowid FROM found WHERE name = ? ORDER BY file, place", (name,)
            ).fetchall()
            records = []
            for (file, place), group in groupby(rows, key=lambda row: row[:2]):
                own = list(group)
                floors, assumed, metadata = zip(*(pickle.loads(row[3]) for row in own), strict=True)
                found = Found(name, place, [], max(floors), any(assumed), SampleDate.from_iso(own[0][2]), metadata[0])
                rowids = [row[5] for row in own]
                small = sum(row[4] for row in own) <= _BYTES_IN_BATCH
                records.append(Record(file, found, list(_pieces(db, rowids)) if small else _OnDisk(path, rowids)))
            described = db.execute("SELECT date, metadata FROM described WHERE name = ?", (name,)).fetchone()
            if described:
                dated = None if described[0] is None else SampleDate.from_iso(described[0])
                yield Spooled(name, records, dated, pickle.loads(described[1]))
            else:
                yield Spooled(name, records, None, None)


@dataclass(frozen=True)
class _OnDisk:
    path: Path
    rowids: list[int]

    def __iter__(self) -> Iterator[Piece]:
        with closing(_reader(self.path)) as db:
            yield from _pieces(db, self.rowids)


def _reader(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)


def _pieces(db: sqlite3.Connection, rowids: list[int]) -> Iterator[Piece]:
    for rowid in rowids:
        (packed,) = db.execute("SELECT pieces FROM found WHERE rowid = ?", (rowid,)).fetchone()
        yield from (Piece(Layer(layer), *rest) for layer, *rest in pickle.loads(packed))
