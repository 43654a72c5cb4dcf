"""The data source, which serves any table that can be cut into tasks.

It takes no filters from Spark. Spark 4 keeps the partitions of a filtered scan for every other scan of the same view,
and those then lack rows. A scan is narrowed by options instead.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar, Protocol

import pyarrow as pa
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from mutstore.errors import UsageError, some_of
from mutstore.formats.table import arrow_schema
from mutstore.sql_tables.scan import Batches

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
