"""mutstore's SQL tables in your own SparkSession. docs/spark.md describes them, and sql_tables/ has the code."""

from collections.abc import Mapping
from functools import reduce
from importlib.util import find_spec
from pathlib import Path

if not find_spec("pyspark"):
    raise ModuleNotFoundError("mutstore.spark needs Spark. In mutstore's clone, run: pip install '.[spark]'")

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import lit

from mutstore.api.arguments import FilePath, Files
from mutstore.errors import UsageError
from mutstore.sql_tables.reads_table import ReadsTable
from mutstore.sql_tables.spark_coverage import register_coverage
from mutstore.sql_tables.spark_tables import (
    FORMAT,
    SparkReadsTable,
    SparkStoreTable,
    SparkTable,
    StoreVersion,
    data_source,
)
from mutstore.sql_tables.store_tables import STORE_TABLES, store_is_named, store_may_exist
from mutstore.store.config import choose_store

__all__ = ["register"]

_MAX_SEPARATE_SCANS = 100  # Spark plans each scan by itself, which is slow for many


def register(
    session: SparkSession,
    *,
    reads: Mapping[str, Files] | None = None,
    reference: FilePath | None = None,
    store: FilePath | None = None,
    project: str | None = None,
    as_of: int | None = None,
    partition_bytes: int = 64 << 20,
) -> int | None:
    """Adds a view for each table of `mutstore sql`, and coverage(). Returns the store's version, if there is one."""
    if not isinstance(partition_bytes, int) or partition_bytes < 1:
        raise UsageError("partition_bytes must be a whole number of bytes, at least 1")
    if not isinstance(reads, Mapping | None):
        raise UsageError("give each table of reads a name, as in reads={'reads': 'run/*.bam'}")
    files = {name.lower(): _reads_table(paths, reference) for name, paths in (reads or {}).items()}
    if len(files) < len(reads or {}):
        raise UsageError("two tables of reads have names that differ only in letter case, which SQL ignores")
    address = choose_store(store, project)
    has_store = store_is_named(store, project, as_of) or store_may_exist(address)
    version = StoreVersion(address, as_of) if has_store else None
    if not files and not version:
        raise UsageError("there is nothing to register. Give reads={NAME: FILES}, a store, or both")

    cores = session.sparkContext.defaultParallelism
    tables: dict[str, SparkTable] = {name: SparkStoreTable(version, name, cores) for name in STORE_TABLES if version}
    tables |= {name: SparkReadsTable(table, partition_bytes) for name, table in files.items()}
    session.dataSource.register(data_source(tables))
    for name in tables:
        view = _union_of_files(session, name, files[name]) if name in files else session.read.format(FORMAT).load(name)
        view.createOrReplaceTempView("`{}`".format(name.replace("`", "``")))
    register_coverage(session, files, partition_bytes, cores)
    return version.number if version else None


def _reads_table(paths: Files, reference: FilePath | None) -> ReadsTable:
    """Its paths are absolute and it uses one core, since a Spark task has another working folder and one core."""
    fasta = Path(reference).expanduser().absolute() if reference else None
    table = ReadsTable(paths, fasta, workers=1)
    if not table.files:
        raise UsageError("a table of reads needs at least one file")
    table.files = {sample: path.absolute() for sample, path in table.files.items()}
    return table


def _union_of_files(session: SparkSession, name: str, table: ReadsTable) -> DataFrame:
    """A scan for each file, whose `sample` is a constant. Spark then skips the files that a condition rules out."""
    if len(table.files) > _MAX_SEPARATE_SCANS:
        return session.read.format(FORMAT).load(name)
    scans = (
        session.read.format(FORMAT).load(name, sample=sample).withColumn("sample", lit(sample))
        for sample in table.files
    )
    return reduce(lambda union, scan: union.union(scan), scans)
