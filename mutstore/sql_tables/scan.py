"""Tables that DuckDB reads as streams, and what a statement's conditions say about the part worth reading."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from mutstore.formats.table import arrow_schema
from mutstore.genome.notation import Region
from mutstore.reads.depth.runs import END

FEW_CONTIGS = 32  # up to this many are worth looking at one by one

Batches = Generator[pa.RecordBatch, None, None]


@dataclass(frozen=True)
class ScanRequest:
    """What one scan must deliver. Any more columns or rows are dropped afterwards, so in doubt it may read more."""

    schema: pa.Schema
    columns: list[str]
    condition: ds.Expression | None

    def among(self, column: str, values: Sequence[str]) -> list[str]:
        """The values that a wanted row may have."""
        if self.condition is None or column not in self.columns:
            return list(values)
        return [values[index] for index in self._possible([ds.field(column) == value for value in values])]

    def allows_null(self, *columns: str) -> bool:
        fact = ds.scalar(True)
        for column in columns:
            fact &= ds.field(column).is_null()
        return bool(self._possible([fact]))

    def regions(self, names: Sequence[str], contig: str, start: str, end: str) -> list[Region] | None:
        """For each contig that may have a wanted row, a stretch that all these touch. None stands for everything."""
        contigs = self.among(contig, names)
        if len(contigs) > FEW_CONTIGS:
            span = self._span(ds.scalar(True), start, end)
            found = [Region(name, *span) for name in contigs]
        else:
            found = [Region(name, *self._span(ds.field(contig) == name, start, end)) for name in contigs]
        return None if found == [Region(name, 1, END) for name in names] else found

    def _span(self, fact: ds.Expression, start: str, end: str) -> tuple[int, int]:
        # The bounds are inclusive because Arrow does not know that no integer lies between n and n + 1.
        def any_before(position: int) -> bool:
            return bool(self._possible([fact & (ds.field(start) <= position - 1) & (ds.field(end) <= position - 1)]))

        def none_after(position: int) -> bool:
            return not self._possible([fact & (ds.field(start) >= position + 1) & (ds.field(end) >= position + 1)])

        first = 1 if any_before(2) else bisect_left(range(END), True, 2, key=any_before) - 1
        last = bisect_left(range(END), True, 1, key=none_after) if none_after(END - 1) else END
        return min(first, last), max(first, last)

    def _possible(self, facts: list[ds.Expression]) -> list[int]:
        """The numbers of the facts that do not contradict the condition.

        Arrow reasons thus only about the partitions of a data set, so each fact poses as one. No file is opened.
        """
        paths = [str(number) for number in range(len(facts))]
        posed = ds.FileSystemDataset.from_paths(paths, self.schema, ds.IpcFileFormat(), LocalFileSystem(), facts)
        return sorted(int(fragment.path) for fragment in posed.get_fragments(self.condition))


@dataclass(frozen=True)
class TableSource:
    columns: Mapping[str, type]
    batches: Callable[[ScanRequest], Batches]

    def scan(self, shown: Sequence[str], condition: ds.Expression | None) -> Batches:
        """Exactly these columns, of the rows that meet the condition."""
        schema = arrow_schema(self.columns)
        needed = [n for n in schema.names if n in shown or (condition is not None and _uses(condition, schema, n))]
        for batch in self.batches(ScanRequest(schema, needed, condition)):
            kept = pa.table(batch) if condition is None else pa.table(batch).filter(condition)
            yield from kept.select(shown).to_batches()


def touching(region: Region, contig: str, start: str, end: str) -> ds.Expression:
    return (ds.field(contig) == region.contig) & (ds.field(start) <= region.stop) & (ds.field(end) >= region.start)


class StatementScans:
    """The scans of one statement, which DuckDB's threads pull and may leave unfinished."""

    def __init__(self) -> None:
        self.fault: Exception | None = None  # DuckDB passes on only its text
        self._begun: list[tuple[Batches, threading.Lock]] = []

    def table(self, source: TableSource) -> ds.Dataset:
        return _Dataset(source, self)

    def pulled(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        self._begun.append((batches, lock := threading.Lock()))
        while True:
            try:
                with lock:
                    batch = next(batches, None)
            except Exception as error:
                self.fault = self.fault or error
                raise
            if batch is None:
                return
            yield batch

    def close(self) -> None:
        while self._begun:
            batches, lock = self._begun.pop()
            with lock:
                batches.close()
        self.fault = None


class _Dataset(ds.Dataset):  # type: ignore[misc]
    """DuckDB asks a data set for a new scanner at each scan, and leaves it to apply the columns and the filter."""

    def __init__(self, source: TableSource, scans: StatementScans) -> None:
        self._source, self._scans = source, scans

    @property
    def schema(self) -> pa.Schema:
        return arrow_schema(self._source.columns)

    def scanner(self, columns: list[str] | None = None, filter: ds.Expression | None = None) -> SimpleNamespace:
        schema = self.schema
        shown = columns or schema.names
        result = pa.schema([schema.field(name) for name in shown])

        def to_reader() -> pa.RecordBatchReader:
            return pa.RecordBatchReader.from_batches(result, self._scans.pulled(self._source.scan(shown, filter)))

        return SimpleNamespace(to_reader=to_reader)


def _uses(condition: ds.Expression, schema: pa.Schema, name: str) -> bool:
    try:
        schema.empty_table().drop_columns(name).filter(condition)
    except pa.ArrowInvalid:
        return True
    return False
