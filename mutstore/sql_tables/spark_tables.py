"""A Spark data source for the tables of reads and of a store. Each table is cut into tasks that executors can run.

The source takes no filters from Spark. Spark 4 reuses the partitions of a filtered scan for every other scan of the
same view, which would then lack rows. A scan is narrowed by the options `sample` and `region` instead.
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
from mutstore.query.analyses.samples import assessed_columns, sample_columns
from mutstore.query.sample_lookup import no_sample_named
from mutstore.query.sources.assessment import assessor_of, shown_names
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
_BASES_IN_TASK = 1 << 28  # the reference's length times the samples
_SAMPLES_IN_TASK = 50_000


class SparkTable(Protocol):
    @property
    def columns(self) -> Mapping[str, type]: ...

    def tasks(self, sample: str | None, region: str | None) -> list[Task]: ...


def data_source(known: Mapping[str, SparkTable]) -> type[DataSource]:
    """Spark takes a class and only text as options, so the tables travel in the class."""

    class Registered(_TablesDataSource):
        tables = known

    return Registered


class _TablesDataSource(DataSource):
    tables: ClassVar[Mapping[str, SparkTable]]

    @classmethod
    def name(cls) -> str:
        return FORMAT

    def schema(self) -> StructType:
        columns = self._table().columns
        listed = self.options["columns"].split(",") if "columns" in self.options else columns
        return from_arrow_schema(arrow_schema({name: columns[name] for name in self._column_names(list(listed))}))

    def reader(self, schema: StructType) -> DataSourceReader:
        tasks = self._table().tasks(self.options.get("sample"), self.options.get("region"))
        return _TaskReader(tasks, self._column_names(schema.names))

    def _table(self) -> SparkTable:
        if unknown := [option for option in self.options if option not in _OPTIONS]:
            raise UsageError(f"there is no option {unknown[0]}. There are {', '.join(_OPTIONS[1:])}")
        if (name := self.options.get("path", "").lower()) not in self.tables:
            raise UsageError(f"no table is named '{name}'. There are: {', '.join(self.tables)}")
        return self.tables[name]

    def _column_names(self, names: list[str]) -> list[str]:
        """These columns as the table spells them, since SQL ignores letter case."""
        known = {column.lower(): column for column in self._table().columns}
        if unknown := [name for name in names if name.strip().lower() not in known]:
            raise UsageError(f"the table has no column '{unknown[0]}'. It has {some_of(list(known.values()), 20)}")
        return [known[name.strip().lower()] for name in names]


class _TaskReader(DataSourceReader):
    def __init__(self, tasks: list[Task], columns: list[str]) -> None:
        self._tasks = tasks
        self._columns = columns

    def __getstate__(self) -> dict[str, object]:
        return {"_columns": self._columns}  # the reader goes to every executor, which needs only its own task

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(task) for task in self._tasks]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        if partition.value:  # Spark makes up a partition where there is none
            yield from partition.value(self._columns)


class SparkReadsTable:
    """A table of reads, with a task for each split of each file."""

    columns = READ_COLUMNS

    def __init__(self, table: ReadsTable, partition_bytes: int) -> None:
        self._table = table
        self._partition_bytes = partition_bytes

    def tasks(self, sample: str | None, region: str | None) -> list[Task]:
        samples = list(self._table.files) if sample is None else [sample]
        return [task for name in samples for task in self._tasks_of_file(name, region)]

    def _tasks_of_file(self, sample: str, region_text: str | None) -> list[Task]:
        path = self._table.file_of(sample)
        one_file = copy(self._table)  # so that a task does not carry the paths of all the other files
        one_file.files = {sample: path}
        region = spans = None
        if region_text is not None:
            with working_folder() as scratch:
                contigs = AlignmentFile.at(path, scratch).header.contigs
            region = region_named(contigs, region_text)
            spans = {[name for name, _ in contigs].index(region.contig): np.array([region[1:]])}
        splits = file_splits(path, self._partition_bytes, spans)
        return [partial(_read_rows, one_file, sample, split, region) for split in splits]


def _read_rows(
    table: ReadsTable, sample: str, split: FileSplit | None, region: Region | None, columns: Sequence[str]
) -> Batches:
    condition = touching(region, "contigName", "start", "end") if region else None
    return table.source_of(sample, split).scan(columns, condition)


class StoreVersion:
    """A pointer to one version of a store that can be sent to executors. It opens that very version, or fails."""

    def __init__(self, address: Address, as_of: int | None) -> None:
        with closing(connect(address)) as store:
            snapshot = Snapshot(store, read_settings(store), as_of)
            records = snapshot.records(sorted(snapshot.latest_changes()))
            held = {(field, bool(record.control)) for record in records for field in record.metadata}
            self.fields = sorted(field for field, is_of_control in held if not is_of_control)
            names = shown_names(assessor_of(snapshot).fields, (field for field, _ in held))
            self.assessed = assessed_columns(snapshot, names)
        self.number = snapshot.version
        self._address = address
        self._marks = self._marks_in(snapshot)
        self._last_purge = snapshot.last_purge

    @contextmanager
    def opened(self) -> Iterator[Snapshot]:
        with closing(connect(self._address)) as store:
            newest = Snapshot(store, read_settings(store))
            if self._marks_in(newest) != self._marks:
                raise self._changed_error("was replaced")
            try:
                if newest.last_purge != self._last_purge:
                    raise PurgedMeanwhileError
                yield newest.at(self.number)
            except PurgedMeanwhileError:
                raise self._changed_error("had samples purged") from None

    def _marks_in(self, snapshot: Snapshot) -> list[str]:
        """The version's mark, which tells it from the same number in a store that was made anew or restored."""
        return [version.mark for version in snapshot.log[self.number - 1 : self.number]]

    def _changed_error(self, how: str) -> StoreError:
        return StoreError(f"{self._address} {how} after it was registered. Call mutstore.spark.register again")


class SparkStoreTable:
    """One of a store's tables, with a task for each group of samples."""

    def __init__(self, version: StoreVersion, name: str, cores: int) -> None:
        self._version = version
        self._name = name
        self._cores = cores
        self._types = sample_columns(version.fields, version.assessed) if name == "samples" else STREAM_COLUMNS[name]
        self._original_names = _case_distinct_names(list(self._types))
        self.columns = {name: self._types[original] for name, original in self._original_names.items()}

    def tasks(self, sample: str | None, region: str | None) -> list[Task]:
        if region is not None and self._name == "samples":
            raise UsageError("the table samples takes no region")
        if not self._version.number:
            return []
        with self._version.opened() as snapshot:
            if sample is not None and not (sample and snapshot.find([sample])):
                raise no_sample_named(snapshot, sample)
            names = sorted(snapshot.counted()) if sample is None else [sample]
            span = None if region is None else parse_region(snapshot.reference, region)
            bases = 1 if self._name == "samples" else snapshot.reference.total_length + 1
        samples_per_core = -(-len(names) // self._cores)
        size = max(min(samples_per_core, _BASES_IN_TASK // bases, _SAMPLES_IN_TASK), 1)
        return [partial(self._rows, names[first : first + size], span) for first in range(0, len(names), size)]

    def _rows(self, names: Sequence[str], region: Region | None, columns: Sequence[str]) -> Batches:
        start = "position" if self._name == "mutations" else "start"
        condition = touching(region, "contig", start, "end") if region else None
        with self._version.opened() as snapshot:
            tables = StoreTables(snapshot, names)
            if self._name == "samples":
                source = tables.samples_with(self._version.fields, self._version.assessed)
            else:
                source = tables.source(self._name)
            for batch in source.scan([self._original_names[column] for column in columns], condition):
                yield batch.rename_columns(list(columns))


def _case_distinct_names(columns: list[str]) -> dict[str, str]:
    """Maps a name for Spark to each column. Names that differ only in letter case get a suffix, as in DuckDB."""
    named: dict[str, str] = {}
    taken: set[str] = set()
    for column in columns:
        candidates = chain([column], (f"{column}_{number}" for number in count(1)))
        name = next(candidate for candidate in candidates if candidate.lower() not in taken)
        named[name] = column
        taken.add(name.lower())
    return named
