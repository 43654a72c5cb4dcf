"""A table that is read as a stream of Arrow batches, and the part of it that one scan needs.

An SQL engine passes a scan's WHERE clause as an Arrow expression. `ScanRequest` works out from it which samples and
regions can hold a matching row, so that a table reads no more than those.
"""

from bisect import bisect_left
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from mutstore.formats.table import arrow_schema
from mutstore.genome.notation import Region
from mutstore.reads.depth.runs import END

FEW_CONTIGS = 32  # up to this many get a region each; with more, finding the regions costs too much

Batches = Generator[pa.RecordBatch, None, None]


@dataclass(frozen=True)
class ScanRequest:
    """What one scan must deliver. Extra rows are dropped afterwards, so in doubt a table may read more."""

    schema: pa.Schema
    columns: list[str]
    condition: ds.Expression | None

    def among(self, column: str, values: Sequence[str]) -> list[str]:
        """Those of the values that a matching row may have in this column."""
        if self.condition is None or column not in self.columns:
            return list(values)
        return [values[index] for index in self._possible([ds.field(column) == value for value in values])]

    def allows_null(self, *columns: str) -> bool:
        """Whether a row that is null in all of these columns may match."""
        fact = ds.scalar(True)
        for column in columns:
            fact &= ds.field(column).is_null()
        return bool(self._possible([fact]))

    def regions(self, names: Sequence[str], contig: str, start: str, end: str) -> list[Region] | None:
        """For each contig that may have a matching row, a region that all such rows touch. None means everything.

        `names` are the contigs. The other arguments name the table's columns.
        """
        contigs = self.among(contig, names)
        if len(contigs) > FEW_CONTIGS:
            span = self._span(ds.scalar(True), start, end)
            regions = [Region(name, *span) for name in contigs]
        else:
            regions = [Region(name, *self._span(ds.field(contig) == name, start, end)) for name in contigs]
        return None if regions == [Region(name, 1, END) for name in names] else regions

    def _span(self, fact: ds.Expression, start: str, end: str) -> tuple[int, int]:
        """The first and last position that matching rows can touch, found by binary search."""

        # The bounds are inclusive because Arrow does not know that no integer lies between n and n + 1.
        def any_before(position: int) -> bool:
            return bool(self._possible([fact & (ds.field(start) <= position - 1) & (ds.field(end) <= position - 1)]))

        def none_after(position: int) -> bool:
            return not self._possible([fact & (ds.field(start) >= position + 1) & (ds.field(end) >= position + 1)])

        first = 1 if any_before(2) else bisect_left(range(END), True, 2, key=any_before) - 1
        last = bisect_left(range(END), True, 1, key=none_after) if none_after(END - 1) else END
        return min(first, last), max(first, last)

    def _possible(self, facts: list[ds.Expression]) -> list[int]:
        """The indexes of the facts that do not contradict the condition.

        Arrow does such reasoning only to prune the partitions of a dataset. So each fact poses as the partition of a
        file, and the files that survive are the answer. No file is opened.
        """
        paths = [str(number) for number in range(len(facts))]
        posed = ds.FileSystemDataset.from_paths(paths, self.schema, ds.IpcFileFormat(), LocalFileSystem(), facts)
        return sorted(int(fragment.path) for fragment in posed.get_fragments(self.condition))


@dataclass(frozen=True)
class TableSource:
    """A table's columns, and a function that streams at least the rows that a request needs."""

    columns: Mapping[str, type]
    batches: Callable[[ScanRequest], Batches]

    def scan(self, shown: Sequence[str], condition: ds.Expression | None) -> Batches:
        """Exactly these columns, of the rows that meet the condition."""
        schema = arrow_schema(self.columns)
        needed = [
            name for name in schema.names if name in shown or (condition is not None and _uses(condition, schema, name))
        ]
        for batch in self.batches(ScanRequest(schema, needed, condition)):
            kept = pa.table(batch) if condition is None else pa.table(batch).filter(condition)
            yield from kept.select(shown).to_batches()


def touching(region: Region, contig: str, start: str, end: str) -> ds.Expression:
    """The condition that a row overlaps the region. The other arguments name the table's columns."""
    return (ds.field(contig) == region.contig) & (ds.field(start) <= region.stop) & (ds.field(end) >= region.start)


def _uses(condition: ds.Expression, schema: pa.Schema, name: str) -> bool:
    """Whether the condition mentions this column. Arrow cannot list them, so it is tried without the column."""
    try:
        schema.empty_table().drop_columns(name).filter(condition)
    except pa.ArrowInvalid:
        return True
    return False
