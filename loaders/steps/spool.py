"""Holds what the loaders found on disk until every file has been read.

A sample's id is a hash of all its calls, which may come from several files, and a damaged file must stop a load
before anything is written. Spooling gives both, in memory that does not grow with the load. The pieces lie in the
parts that workers wrote. This is the index of them by name, which one process writes and any may read.
"""

import pickle
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from mutstore.genome.dates import SampleDate
from mutstore.genome.pieces import Layer, PackedPiece
from mutstore.loaders.contract import ParsedSample, SpoolEntry

# JOINED: The files of the spool. Whoever reads an input writes what it finds to one, and hands on only the path.


_ENTRIES_AT_ONCE, _LISTING_IN_MEMORY = 1000, 1 << 20


@dataclass(frozen=True)
class SpoolPart:
    """The pieces, and after them a listing of all that was given, with a `SpoolEntry` in the place of each `ParsedSample`."""

    path: Path
    listing: int  # where it starts

    def __iter__(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            file.seek(self.listing)
            while entries := pickle.load(file):
                yield from entries


def park(folder: Path, findings: Iterable[object]) -> SpoolPart:
    """Each call has a file of its own, so a task that runs twice or is cut short leaves one that nobody reads."""
    with (
        tempfile.NamedTemporaryFile(dir=folder, prefix="", delete=False) as file,
        tempfile.SpooledTemporaryFile(_LISTING_IN_MEMORY, dir=str(folder)) as listing,
    ):
        path = Path(file.name)
        name = path.name
        entries = (_written(file.file, name, own) if isinstance(own, ParsedSample) else own for own in findings)
        while some := list(islice(entries, _ENTRIES_AT_ONCE)):
            pickle.dump(some, listing)
        pickle.dump([], listing)
        start = file.tell()
        listing.seek(0)
        shutil.copyfileobj(listing, file)
    return SpoolPart(path, start)


def _written(file: Any, part: str, found: ParsedSample) -> SpoolEntry:
    offset = file.tell()
    pickle.dump((found.min_fraction, found.assumed_read, found.metadata), file)
    size = file.write(pickle.dumps([(piece.layer.value, *piece[1:]) for piece in found.pieces]))
    contig = found.pieces[0].contig if found.pieces else ""
    return SpoolEntry(found.name, found.place, str(found.date), part, offset, size, contig, found.label)


class Unparked(NamedTuple):
    min_fraction: float
    assumed_read: bool
    metadata: Mapping[str, str]
    pieces: list[PackedPiece]


def unpark(path: str, offset: int, *, with_pieces: bool = True) -> Unparked:
    with open(path, "rb") as file:
        file.seek(offset)
        floor, assumed_read, metadata = pickle.load(file)
        return Unparked(floor, assumed_read, metadata, _pieces(file) if with_pieces else [])


def _pieces(file: BinaryIO) -> list[PackedPiece]:
    return [PackedPiece(Layer(layer), *rest) for layer, *rest in pickle.load(file)]


# Rows are grouped by key across a batch, so larger batches make fewer requests, at the price of memory.
_SAMPLES_IN_BATCH, _BYTES_IN_BATCH = 2500, 16 << 20

_INDEX = "index.sqlite"
_TABLES = """
    CREATE TABLE found (
        file INTEGER, name TEXT, place TEXT, date TEXT, part TEXT, start INTEGER, size INTEGER, contig TEXT, label TEXT
    );
    CREATE INDEX found_by_name ON found (name, file, place);
    CREATE TABLE described (name TEXT PRIMARY KEY, date TEXT, metadata BLOB) WITHOUT ROWID;
    CREATE TABLE ordered (rank INTEGER PRIMARY KEY, name TEXT, size INTEGER);
"""


class SpooledRecord(NamedTuple):
    """All that was found under one name at one place in one file."""

    file: int
    found: ParsedSample  # without its pieces
    pieces: Iterable[PackedPiece]


class SpooledSample(NamedTuple):
    name: str
    records: list[SpooledRecord]
    date: SampleDate | None  # from the sheet; None if that has no such row or no dates
    metadata: Mapping[str, str] | None


class Described(NamedTuple):
    """A sample's row of the sheet, as the index holds it."""

    name: str
    date: str | None
    metadata: bytes

    @staticmethod
    def of(name: str, date: SampleDate | None, metadata: Mapping[str, str]) -> "Described":
        return Described(name, None if date is None else str(date), pickle.dumps(metadata))


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        self._db = self._writer()
        self._db.executescript(_TABLES)

    def _writer(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.folder / _INDEX)
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
        return db

    def close(self) -> None:
        self._db.close()

    def publish(self) -> None:
        """Lets others read the index. A shared file system shows them a file as it was when it was last closed."""
        self._db.commit()
        self._db.close()
        self._db = self._writer()

    def add(self, file: int, parked: SpoolEntry) -> None:
        self._db.execute("INSERT INTO found VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (file, *parked))

    def drop(self, name: str, file: int, place: str) -> None:
        self._db.execute("DELETE FROM found WHERE name = ? AND file = ? AND place = ?", (name, file, place))

    def records(self) -> Iterator[tuple[int, str, str, str, str]]:
        """The file, place, a contig, name and label of each, in order of name."""
        return self._db.execute("SELECT file, place, contig, name, label FROM found GROUP BY name, file, place")

    def rename(self, changes: Iterable[tuple[str, str, str, int, str]]) -> None:
        """Each is a new name, another id for a sheet to match, and the record's name, file and place."""
        change = "UPDATE found SET name = ?1, label = CASE WHEN label IN ('', ?1) THEN ?2 ELSE label END"
        self._db.executemany(f"{change} WHERE name = ?3 AND file = ?4 AND place = ?5", changes)

    def pieces(self, name: str) -> Iterable[PackedPiece]:
        rows = self._db.execute("SELECT part, start FROM found WHERE name = ?", (name,))
        return _OnDisk([(f"{self.folder}/{part}", start) for part, start in rows])

    def has_only_lone_segments(self) -> bool:
        """True if a file has records on several contigs, and yet no sample has."""
        query = "SELECT 1 FROM found GROUP BY {} HAVING min(contig) != max(contig) AND min(contig) != '' LIMIT 1"
        return not self._db.execute(query.format("name")).fetchall() and bool(
            self._db.execute(query.format("file")).fetchall()
        )

    def is_empty(self) -> bool:
        return not self._db.execute("SELECT 1 FROM found LIMIT 1").fetchall()

    def names_by_file(self, files: Collection[int]) -> dict[int, list[str]]:
        """For those of the files that have any."""
        names: dict[int, list[str]] = {}
        for name, file in self._db.execute("SELECT DISTINCT name, file FROM found ORDER BY name") if files else ():
            if file in files:
                names.setdefault(file, []).append(name)
        return dict(sorted(names.items()))

    def places(self, name: str) -> list[tuple[int, str]]:
        query = "SELECT DISTINCT file, place FROM found WHERE name = ? ORDER BY file, place"
        return self._db.execute(query, (name,)).fetchall()

    def describe(self, rows: Iterable[Described]) -> None:
        self._db.executemany("INSERT INTO described VALUES (?, ?, ?)", rows)

    def batches(self) -> list[range]:
        """Ranks of samples in order of date, so that a batch's rows fall into few partitions. Call it last."""
        self._db.execute(
            "INSERT INTO ordered (name, size) SELECT name, sum(size) FROM found LEFT JOIN described USING (name) "
            "GROUP BY name ORDER BY max(described.date), max(found.date), name"
        )
        self.publish()
        batches: list[range] = []
        held = 0
        for rank, size in self._db.execute("SELECT rank, size FROM ordered ORDER BY rank"):
            if not batches or len(batches[-1]) == _SAMPLES_IN_BATCH or held + size > _BYTES_IN_BATCH:
                batches.append(range(rank, rank))
                held = 0
            batches[-1] = range(batches[-1].start, rank + 1)
            held += size
        return batches


def read_names(folder: Path) -> list[str]:
    """For any process, after `Spool.publish`."""
    with closing(_reader(folder)) as db:
        return [name for (name,) in db.execute("SELECT DISTINCT name FROM found ORDER BY name")]


def read_labels(folder: Path) -> dict[str, list[str]]:
    """By sample, what its files call it besides. For any process, after `Spool.publish`."""
    labels: dict[str, list[str]] = {}
    with closing(_reader(folder)) as db:
        for name, label in db.execute("SELECT DISTINCT name, label FROM found WHERE label NOT IN ('', name)"):
            labels.setdefault(name, []).append(label)
    return labels


def read_batch(folder: Path, batch: range) -> Iterator[SpooledSample]:
    """For any process, after `Spool.batches`."""
    ranked = (
        "SELECT name, date, metadata FROM ordered LEFT JOIN described USING (name) "
        "WHERE rank >= ? AND rank < ? ORDER BY rank"
    )
    found = "SELECT file, place, date, part, start, size FROM found WHERE name = ? ORDER BY file, place, rowid"
    with closing(_reader(folder)) as db:
        for name, date, metadata in db.execute(ranked, (batch.start, batch.stop)):
            places = groupby(db.execute(found, (name,)), key=lambda row: row[:2])
            records = [_record(folder, name, list(rows)) for _, rows in places]
            dated = None if date is None else SampleDate.from_iso(date)
            yield SpooledSample(name, records, dated, metadata and pickle.loads(metadata))


def _record(folder: Path, name: str, rows: list[tuple[int, str, str, str, int, int]]) -> SpooledRecord:
    file, place, date = rows[0][:3]
    places = [(f"{folder}/{part}", start) for *_, part, start, _ in rows]
    is_small = sum(row[-1] for row in rows) <= _BYTES_IN_BATCH
    floors, assumed, metadata, pieces = zip(*(unpark(*own, with_pieces=is_small) for own in places), strict=True)
    found = ParsedSample(name, place, [], max(floors), any(assumed), SampleDate.from_iso(date), metadata[0])
    return SpooledRecord(file, found, [piece for some in pieces for piece in some] if is_small else _OnDisk(places))


@dataclass(frozen=True)
class _OnDisk:
    places: list[tuple[str, int]]

    def __iter__(self) -> Iterator[PackedPiece]:
        return (piece for place in self.places for piece in unpark(*place).pieces)


def _reader(folder: Path) -> sqlite3.Connection:
    # An immutable file is read without locks, which shared file systems do not all honour.
    return sqlite3.connect(f"{(folder / _INDEX).as_uri()}?immutable=1", uri=True)
