"""The VCF and BED records that overlap a read, for walkers.

The records are first put into an SQLite R-tree on disk, so a file may be of any size and in any order.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from mutstore.errors import InputError, some_of
from mutstore.formats.bed import read_bed
from mutstore.formats.input_files import open_bytes, open_text
from mutstore.reads.tools.stage import ToolRun

_LAST_POSITION = (1 << 31) - 1
_TILE = 128  # a look-up is widened to multiples of this, so that neighbouring reads can share its result
_SPANS_REMEMBERED = 16
_END = re.compile(r"(?:^|;)END=(\d{1,15})(?:;|$)")
_VCF_START = re.compile(rb"(\xef\xbb\xbf)?\s*(##fileformat=VCF|(##.*\n)*#CHROM\tPOS\tID\tREF)", re.IGNORECASE)

# A feature is a box: `first` to `last` along the contig, and `low` to `high` across contigs. Contig n spans 2n to
# 2n + 1 and not just n, because the tree balances its boxes by their area, which must not be zero.
_CREATE = "CREATE VIRTUAL TABLE features USING rtree_i32(id, low, high, first, last, +start, +end, +source, +fields)"
_INSERT = "INSERT INTO features VALUES (NULL, 2 * ?1, 2 * ?1 + 1, min(?2, ?3), max(?2, ?3), ?2, ?3, ?4, ?5)"
_SELECT = """SELECT start, end, source, fields FROM features
WHERE low <= 2 * ?1 AND high > 2 * ?1 AND first <= ?3 AND last >= ?2 ORDER BY start, id"""


class Feature(NamedTuple):
    """Its start and end are 1-based and inclusive, whatever the file's are."""

    contig: str
    start: int
    end: int
    source: str  # the file, as it was named
    fields: tuple[str, ...]  # every column of the record


class FeatureIndex(NamedTuple):
    """The R-tree's file and what is needed to read it. It is small, and is pickled for each worker."""

    path: Path
    sources: list[str]
    contigs: Sequence[str]

    @classmethod
    def of(cls, run: ToolRun, paths: Sequence[Path], contigs: Sequence[str]) -> Self:
        index_path = run.folder() / "features.db"
        numbers = {name: number for number, name in enumerate(contigs)}
        with closing(sqlite3.connect(index_path)) as database, database:
            database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {_CREATE}")
            for source, path in enumerate(paths):
                database.executemany(_INSERT, _index_rows(path, source, numbers, run.notes))
        return cls(index_path, [str(path) for path in paths], contigs)

    @contextmanager
    def opened(self) -> Iterator[Callable[[str, int, int], list[Feature]]]:
        """Yields a function that gives the features which overlap a contig, start and end."""
        numbers = {name: number for number, name in enumerate(self.contigs)}

        @lru_cache(_SPANS_REMEMBERED)
        def near(contig: str, start: int, end: int) -> list[Feature]:
            rows = database.execute(_SELECT, (numbers[contig], start, end))
            return [
                Feature(contig, first, last, self.sources[source], tuple(text.split("\t")))
                for first, last, source, text in rows
            ]

        def under(contig: str, start: int, end: int) -> list[Feature]:
            candidates = near(contig, start - start % _TILE, end - end % _TILE + _TILE)
            return [feature for feature in candidates if feature.start <= end and feature.end >= start]

        with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?immutable=1", uri=True)) as database:
            yield under


def _index_rows(path: Path, source: int, numbers: dict[str, int], notes: list[str]) -> Iterator[tuple[object, ...]]:
    unknown: dict[str, None] = {}
    is_used = False
    for start, end, fields in _read_records(path):
        if fields[0] in numbers:
            is_used = True
            yield numbers[fields[0]], min(start, _LAST_POSITION), min(end, _LAST_POSITION), source, "\t".join(fields)
        else:
            unknown[fields[0]] = None
    if unknown and not is_used:
        raise InputError(
            path, f"it names {some_of(list(unknown))}, but the reads' contigs are {some_of(list(numbers))}"
        )
    if unknown:
        notes.append(
            f"{path}: left out the records on {some_of(list(unknown))}, which the reads' header does not list."
        )


def _read_records(path: Path) -> Iterator[tuple[int, int, list[str]]]:
    """The 1-based start, the end and the columns of each record. The file's content tells VCF from BED."""
    with open_bytes(path) as file:
        head = file.stream.read(1 << 20)
    if head.startswith(b"BCF\2"):
        raise InputError(path, "features are read from VCF or BED, and this is BCF. Convert it with bcftools view")
    if _VCF_START.match(head):
        return _vcf_records(path)
    rows = read_bed(path)
    return ((row.start + 1, row.end, [row.contig, str(row.start), str(row.end), *row.extra]) for row in rows)


def _vcf_records(path: Path) -> Iterator[tuple[int, int, list[str]]]:
    with open_text(path) as lines:
        for number, line in enumerate(lines, 1):
            if line.startswith("#") or not line.strip():
                continue
            fields = line.rstrip("\r\n").split("\t")
            if len(fields) < 8 or not re.fullmatch("[0-9]{1,15}", fields[1]):
                raise InputError(path, "a VCF record has eight columns with tabs between, and a number as POS", number)
            start = int(fields[1])
            stated_end = _END.search(fields[7])
            yield start, max(start + len(fields[3]) - 1, int(stated_end[1]) if stated_end else 0), fields
