"""The data source, which serves any table that can be cut into tasks.

It takes no filters from Spark. Spark 4 keeps the partitions of a filtered scan for every other scan of the same view,
and those then lack rows. A scan is narrowed by options instead.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from itertools import chain, count
from typing import ClassVar, Protocol

import numpy as np
import pyarrow as pa
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from mutstore.errors import StoreError, UsageError, some_of
from mutstore.formats.table import arrow_schema
from mutstore.genome.notation import Region, parse_region
from mutstore.query.analyses.samples import sample_columns
from mutstore.query.sample_lookup import no_sample_named
from mutstore.reads.bam.alignment_file import AlignmentFile, file_splits
from mutstore.reads.bam.columns import READ_COLUMNS
from mutstore.reads.bam.splitting import FileSplit
from mutstore.scratch import working_folder
from mutstore.sql_tables.reads_table import ReadsTable, region_named
from mutstore.sql_tables.scan import Batches, touching
from mutstore.sql_tables.store_tables import STREAM_COLUMNS, StoreTables
from mutstore.store.address import Address
from mutstore.store.connect import connect
from mutstore.store.settings import read_settings
from mutstore.store.snapshot import PurgedMeanwhileError, Snapshot

FORMAT = "mutstore"

Task = Callable[[Sequence[str]], Batches]  # it pickles, and gives its rows with these columns

_OPTIONS = ("path", "sample", "region", "columns")


class SparkTable(Protocol):
    @property
    def columns(self) -> Mapping[str, type]: ...

    def tasks(self, sample: str | None, region: str | None) -> list[Task]: ...


def data_source(known: Mapping[str, SparkTable]) -> type[DataSource]:
    """Spark takes a class and only text as options, so the tables travel in the class."""

    class Registered(_Source):
        tables = known

    return Registered


class _Source(DataSource):
    tables: ClassVar[Mapping[str, SparkTable]]

    @classmethod
    def name(cls) -> str:
        return FORMAT

    def schema(self) -> StructType:
        columns = self._table().columns
        listed = self.options["columns"].split(",") if "columns" in self.options else columns
        return from_arrow_schema(arrow_schema({name: columns[name] for name in self._spelled(list(listed))}))

    def reader(self, schema: StructType) -> DataSourceReader:
        tasks = self._table().tasks(self.options.get("sample"), self.options.get("region"))
        return _Reader(tasks, self._spelled(schema.names))

    def _table(self) -> SparkTable:
        if unknown := [option for option in self.options if option not in _OPTIONS]:
            raise UsageError(f"there is no option {unknown[0]}. There are {', '.join(_OPTIONS[1:])}")
        if (name := self.options.get("path", "").lower()) not in self.tables:
            raise UsageError(f"no table is named '{name}'. There are: {', '.join(self.tables)}")
        return self.tables[name]

    def _spelled(self, names: list[str]) -> list[str]:
        known = {column.lower(): column for column in self._table().columns}
        if unknown := [name for name in names if name.strip().lower() not in known]:
            raise UsageError(f"the table has no column '{unknown[0]}'. It has {some_of(list(known.values()), 20)}")
        return [known[name.strip().lower()] for name in names]


class _Reader(DataSourceReader):
    def __init__(self, tasks: list[Task], columns: list[str]) -> None:
        self._tasks, self._columns = tasks, columns

    def __getstate__(self) -> dict[str, object]:
        return {"_columns": self._columns}  # the reader goes to every executor, which needs only its own task

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(task) for task in self._tasks]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        if partition.value:  # Spark makes up a partition where there is none
            yield from partition.value(self._columns)


# JOINED: A table of reads, with a task for each portion of each file.


class SparkReadsTable:
    columns = READ_COLUMNS

    def __init__(self, table: ReadsTable, partition_bytes: int) -> None:
        self._table, self._partition_bytes = table, partition_bytes

    def tasks(self, sample: str | None, region: str | None) -> list[Task]:
        return [task for own in (self._table.files if sample is None else [sample]) for task in self._of(own, region)]

    def _of(self, sample: str, text: str | None) -> list[Task]:
        path, alone = self._table.file_of(sample), copy(self._table)
        alone.files, region, spans = {sample: path}, None, None
        if text is not None:
            with working_folder() as scratch:
                contigs = AlignmentFile.at(path, scratch).header.contigs
            region = region_named(contigs, text)
            spans = {[name for name, _ in contigs].index(region.contig): np.array([region[1:]])}
        portions = file_splits(path, self._partition_bytes, spans)
        return [partial(_read_rows, alone, sample, portion, region) for portion in portions]


def _read_rows(
    table: ReadsTable, sample: str, portion: FileSplit | None, region: Region | None, columns: Sequence[str]
) -> Batches:
    condition = touching(region, "contigName", "start", "end") if region else None
    return table.source_of(sample, portion).scan(columns, condition)


# JOINED: The tables of one version of a store, with a task for each group of samples.


_BASES_IN_TASK = 1 << 28  # of the reference, times the samples
_SAMPLES_IN_TASK = 50_000


class StoreVersion:
    """It pickles, and opens the same version wherever and whenever it is asked to, or fails."""

    def __init__(self, address: Address, as_of: int | None) -> None:
        with closing(connect(address)) as store:
            snapshot = Snapshot(store, read_settings(store), as_of)
            records = snapshot.records(sorted(snapshot.latest_changes()))
            self.fields = sorted({field for record in records for field in record.metadata})
        self.number, self._address = snapshot.version, address
        self._marks, self._last_purge = self._marks_in(snapshot), snapshot.last_purge

    @contextmanager
    def opened(self) -> Iterator[Snapshot]:
        with closing(connect(self._address)) as store:
            newest = Snapshot(store, read_settings(store))
            if self._marks_in(newest) != self._marks:
                raise self._overtaken("was replaced")
            try:
                if newest.last_purge != self._last_purge:
                    raise PurgedMeanwhileError
                yield newest.at(self.number)
            except PurgedMeanwhileError:
                raise self._overtaken("had samples purged") from None

    def _marks_in(self, snapshot: Snapshot) -> list[str]:
        return [version.mark for version in snapshot.log[self.number - 1 : self.number]]

    def _overtaken(self, how: str) -> StoreError:
        return StoreError(f"{self._address} {how} after it was registered. Call mutstore.spark.register again")


class SparkStoreTable:
    def __init__(self, version: StoreVersion, name: str, cores: int) -> None:
        self._version, self._name, self._cores = version, name, cores
        self._own = sample_columns(version.fields) if name == "samples" else STREAM_COLUMNS[name]
        self._names = _told_apart(list(self._own))
        self.columns = {name: self._own[own] for name, own in self._names.items()}

    def tasks(self, sample: str | None, region: str | None) -> list[Task]:
        if region is not None and self._name == "samples":
            raise UsageError("the table samples takes no region")
        if not self._version.number:
            return []
        with self._version.opened() as snapshot:
            if sample is not None and not snapshot.find([sample] * bool(sample)):
                raise no_sample_named(snapshot, sample)
            names = sorted(snapshot.latest_changes()) if sample is None else [sample]
            span = None if region is None else parse_region(snapshot.reference, region)
            bases = 1 if self._name == "samples" else snapshot.reference.total_length + 1
        size = max(min(-(-len(names) // self._cores), _BASES_IN_TASK // bases, _SAMPLES_IN_TASK), 1)
        return [partial(self._rows, names[first : first + size], span) for first in range(0, len(names), size)]

    def _rows(self, names: Sequence[str], region: Region | None, columns: Sequence[str]) -> Batches:
        start = "position" if self._name == "mutations" else "start"
        condition = touching(region, "contig", start, "end") if region else None
        with self._version.opened() as snapshot:
            tables = StoreTables(snapshot, names)
            source = tables.samples_with(self._version.fields) if self._name == "samples" else tables.source(self._name)
            for batch in source.scan([self._names[column] for column in columns], condition):
                yield batch.rename_columns(list(columns))


def _told_apart(columns: list[str]) -> dict[str, str]:
    """Each under a name that differs from the others in more than letter case, as in DuckDB."""
    named: dict[str, str] = {}
    taken: set[str] = set()
    for column in columns:
        name = next(n for n in chain([column], (f"{column}_{n}" for n in count(1))) if n.lower() not in taken)
        named[name] = column
        taken.add(name.lower())
    return named
