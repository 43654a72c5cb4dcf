"""Makes the views and functions of a session."""

import os
from collections.abc import Mapping
from functools import reduce
from pathlib import Path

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
from mutstore.sql_tables.store_tables import STORE_TABLES
from mutstore.store.config import choose_store

_FILES_APART = 100  # Spark plans each one's scan by itself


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
    files = {name.lower(): _declared(paths, reference) for name, paths in (reads or {}).items()}
    if len(files) < len(reads or {}):
        raise UsageError("two tables of reads have names that differ only in letter case, which SQL ignores")
    address, cores = choose_store(store, project), session.sparkContext.defaultParallelism
    is_named = store or project or as_of is not None or os.environ.get("MUTSTORE_STORE")
    version = StoreVersion(address, as_of) if is_named or not isinstance(address, Path) or address.exists() else None
    if not files and not version:
        raise UsageError("there is nothing to register. Give reads={NAME: FILES}, a store, or both")

    tables: dict[str, SparkTable] = {name: SparkStoreTable(version, name, cores) for name in STORE_TABLES if version}
    tables |= {name: SparkReadsTable(own, partition_bytes) for name, own in files.items()}
    session.dataSource.register(data_source(tables))
    for name in tables:
        view = _by_file(session, name, files[name]) if name in files else session.read.format(FORMAT).load(name)
        view.createOrReplaceTempView("`{}`".format(name.replace("`", "``")))
    register_coverage(session, files, partition_bytes, cores)
    return version.number if version else None


def _declared(paths: Files, reference: FilePath | None) -> ReadsTable:
    """An executor has another working folder, and one core for a task."""
    fasta = Path(reference).expanduser().absolute() if reference else None
    table = ReadsTable(paths, fasta, workers=1)
    if not table.files:
        raise UsageError("a table of reads needs at least one file")
    table.files = {sample: path.absolute() for sample, path in table.files.items()}
    return table


def _by_file(session: SparkSession, name: str, table: ReadsTable) -> DataFrame:
    """Each file's `sample` is a constant, so Spark itself drops the files that a condition rules out."""
    if len(table.files) > _FILES_APART:
        return session.read.format(FORMAT).load(name)
    apart = (session.read.format(FORMAT).load(name, sample=own).withColumn("sample", lit(own)) for own in table.files)
    return reduce(lambda these, those: these.union(those), apart)
