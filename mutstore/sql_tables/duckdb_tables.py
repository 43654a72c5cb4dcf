"""Presents our tables, and the table function coverage(), to DuckDB as Arrow datasets."""

import json
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.dataset as ds

from mutstore.formats.table import arrow_schema
from mutstore.sql_tables.coverage_table import (
    COVERAGE_COLUMNS,
    COVERAGE_SETTINGS,
    coverage_for_call,
    coverage_rows,
    queries_for_scan,
)
from mutstore.sql_tables.reads_table import ReadsTable
from mutstore.sql_tables.scan import Batches, ScanRequest, TableSource

CALL_PREFIX = "mutstore_coverage_"

# DuckDB takes no table functions from Python. So a macro asks for a table whose name holds the call, and that table
# is made when it is found missing.
_VARIABLES = ", ".join(f"getvariable('{name}')::VARCHAR" for name in COVERAGE_SETTINGS)
COVERAGE_MACROS = [
    f"""CREATE TEMP MACRO {name}("table", sample, type := 'blocks', "window" := NULL) AS TABLE
    FROM query_table('{CALL_PREFIX}' || hex(json_array(
        "table"::VARCHAR, sample::VARCHAR, type::VARCHAR, "window"::VARCHAR, {_VARIABLES}
    )::VARCHAR))"""
    for name in ("coverage", "bdg_coverage")
]


class StatementScans:
    """The scans of one statement, which DuckDB's threads pull and may leave unfinished."""

    def __init__(self) -> None:
        self.fault: Exception | None = None  # the first error in a scan; DuckDB itself passes on only its text
        self._started: list[tuple[Batches, threading.Lock]] = []

    def table(self, source: TableSource) -> ds.Dataset:
        return _StreamedDataset(source, self)

    def tracked(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """The same batches. An error is remembered, and `close` can end the stream while a thread is reading it."""
        lock = threading.Lock()
        self._started.append((batches, lock))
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
        while self._started:
            batches, lock = self._started.pop()
            with lock:
                batches.close()
        self.fault = None


class _StreamedDataset(ds.Dataset):  # type: ignore[misc]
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
            return pa.RecordBatchReader.from_batches(result, self._scans.tracked(self._source.scan(shown, filter)))

        return SimpleNamespace(to_reader=to_reader)


def coverage_source(call: str, reads_named: Callable[[str], ReadsTable]) -> TableSource:
    """`call` is the name of the table that a macro asked for."""
    table, *arguments = json.loads(bytes.fromhex(call[len(CALL_PREFIX) :]))
    whole = coverage_for_call(reads_named(table or ""), *arguments)

    def batches(request: ScanRequest) -> Batches:
        for part in queries_for_scan(whole, request):
            yield from coverage_rows(part)

    depth_type = float if whole.window else int
    return TableSource(dict(zip(COVERAGE_COLUMNS, [str, int, int, depth_type], strict=True)), batches)
