"""Runs SQL in DuckDB over alignment files, a store and any file that DuckDB reads by itself.

`Session` runs the statements. The functions after it set DuckDB up, reword its errors, and convert its results.
"""

import re
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import duckdb
import psutil

from mutstore.api.arguments import FilePath, Files
from mutstore.engine.memory import memory_cap, out_of_memory_message
from mutstore.engine.pool import usable_cores
from mutstore.errors import InputError, MutstoreError, UsageError, some_of
from mutstore.formats.output_files import check_may_replace
from mutstore.formats.table import ColumnarTable, Table
from mutstore.formats.table_output import format_of
from mutstore.scratch import working_folder
from mutstore.sql_tables import duckdb_statements
from mutstore.sql_tables.coverage_table import COVERAGE_SETTINGS
from mutstore.sql_tables.duckdb_statements import CopyTarget
from mutstore.sql_tables.duckdb_tables import CALL_PREFIX, COVERAGE_MACROS, StatementScans, coverage_source
from mutstore.sql_tables.reads_table import ReadsTable
from mutstore.sql_tables.store_tables import STORE_TABLES, StoreTables, store_is_named, store_may_exist
from mutstore.store.config import choose_store
from mutstore.store.connect import connect
from mutstore.store.settings import read_settings
from mutstore.store.snapshot import Snapshot

_LEAST_MEMORY = 64 << 20


BED_HINT = (
    r"BED is 0-based, so write COPY (SELECT contigName, start - 1, end FROM ...) TO 'FILE' (DELIMITER '\t', HEADER 0)"
)

_USER_ERRORS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_NOT_CSV = {"tsv": r"Add (DELIMITER '\t')", "orc": "For ORC, end with a SELECT and use -o", "bed": BED_HINT}
# What to add to an error of DuckDB's that has these words.
_HINTS = {
    "Macro coverage()": "Write coverage('TABLE', 'SAMPLE'), then any type and window size",
    "Macro bdg_coverage()": "Write bdg_coverage('TABLE', 'SAMPLE'), then any type and window size",
    'Table function "query_table"': "coverage() takes constants, not columns. Join several calls with UNION ALL",
    'from expression "coverage"': "Give the call an alias, as in SELECT c.start FROM coverage(...) c",
    "capable of reading the file": "For BAM, CRAM or SAM, declare a table with `reads=FILES`",
}


# A Table has only four types, so DuckDB's many are narrowed to them. Any that is not listed becomes text.
_SQL_TYPES = {int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", str: "VARCHAR"}
_PYTHON_TYPES: dict[str, type] = {"boolean": bool, "float": float, "double": float, "decimal": float}
_PYTHON_TYPES |= dict.fromkeys(
    ["tinyint", "smallint", "integer", "bigint", "hugeint", "utinyint", "usmallint", "uinteger", "ubigint"], int
)


_MISSING_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')
_SETTING = re.compile(r"(set|reset)\s+(?:variable\s+)?(coverage_\w+)", re.IGNORECASE)
_SHOW_TABLES = re.compile(r"(show|describe)(\s+all)?\s+tables", re.IGNORECASE)
_STATUS_COLUMNS = (["Count"], ["Success"])  # the columns of a statement that asks for no rows
_ROWS_IN_BATCH = 100_000


def sql(script: str, **options: Any) -> Table:
    """Runs the statements and gives the last one's rows, held in memory. docs/sql.md lists the options."""
    with Session(**options) as session:
        table = Table({}, [])
        batches = []
        for statement in statements_of(script):
            table = session.run(statement)
            batches = table.to_arrow().to_batches()
        return ColumnarTable(table.columns, lambda: batches, table.notes, table.version)


def statements_of(script: str) -> list[str]:
    statements, rest = duckdb_statements.split_statements(script)
    if not statements and not rest:
        raise UsageError("no statement was given")
    return [*statements, rest.strip()] if rest else statements


class Session:
    """A DuckDB connection that also knows mutstore's tables. Use it in a `with` block.

    Our tables are not registered up front. When DuckDB reports a name as missing, that table is lent to it for the one
    statement. So nothing is opened unless it is asked for, and a user's own table of the same name always wins.
    """

    def __init__(
        self,
        *,
        reads: Mapping[str, Files] | None = None,
        reference: FilePath | None = None,
        database: FilePath | None = None,
        store: FilePath | None = None,
        project: str | None = None,
        as_of: int | None = None,
        workers: int | None = None,
    ) -> None:
        self._as_of = as_of
        self._reference = reference
        self._workers = workers
        self._address = choose_store(store, project)
        self._reads: dict[str, ReadsTable] = {}
        self._scans = StatementScans()
        self._lent: list[str] = []  # the tables that DuckDB has for the current statement
        with ExitStack() as self._stack:
            if store_is_named(store, project, as_of):
                self._snapshot  # noqa: B018  (a store or version that was named must be there)
            with self._explaining_errors():
                self._duckdb = self._stack.enter_context(_connect_duckdb(database, workers))
            self._stack.callback(self._take_back)
            for name, paths in (reads or {}).items():
                self._declare(name, paths, None)
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def inputs(self) -> list[Path]:
        """The files that the tables of reads use, which no output may replace."""
        return [path for table in self._reads.values() for path in (*table.files.values(), table.reference) if path]

    def run(self, statement: str) -> Table:
        """The rows can be read once, before the next statement. A statement that gives none has no columns."""
        self._take_back()
        with self._explaining_errors():
            if export := duckdb_statements.export_in(statement):
                _check_copy_target(export, self.inputs())
            if self._declare_or_drop_reads(statement):
                return Table({}, [])
            statement = self._for_duckdb(statement)
            relation = self._bind(statement)
            version = self._snapshot.version if set(self._lent) & set(STORE_TABLES) else None
            notes = [] if version is None else [f"Version {version} of the store."]
            if relation is None:
                return Table({}, [], notes, version)
            if (
                relation.columns in _STATUS_COLUMNS
                and self._duckdb.extract_statements(statement)[-1].type.name != "SELECT"
            ):
                with _interruptible(self._duckdb):
                    notes += [f"Rows affected: {n:,}." for (n,) in relation.fetchall() if relation.columns == ["Count"]]
                return Table({}, [], notes, version)
            columns = _table_columns(relation)
            with _interruptible(self._duckdb):
                reader = _cast_for_table(relation).to_arrow_reader(_ROWS_IN_BATCH)

        def batches() -> Iterator[Any]:
            while True:
                with self._explaining_errors(), _interruptible(self._duckdb):
                    batch = next(reader, None)
                if batch is None:
                    return
                yield batch.rename_columns(list(columns))

        return ColumnarTable(columns, batches, notes, version)

    def _declare_or_drop_reads(self, statement: str) -> bool:
        """Declares or drops a table of reads, if that is what the statement does."""
        if declared := duckdb_statements.declaration_in(statement):
            if declared.replace or declared.name.lower() not in self._reads:
                self._declare(declared.name, declared.path, declared.reference)
            elif not declared.if_absent:
                raise UsageError(f"the table {declared.name} is declared already. Use CREATE OR REPLACE TABLE")
            return True
        dropped = (duckdb_statements.dropped_in(statement) or "").lower()
        if dropped in self._reads and dropped not in self._database_tables():
            del self._reads[dropped]
            return True
        return False

    def _declare(self, name: str, patterns: Files, reference: FilePath | None) -> None:
        if name.lower() in self._database_tables():
            raise UsageError(f"the database has a table named {name}. Drop it, or give the reads another name")
        self._reads[name.lower()] = ReadsTable(patterns, reference or self._reference, self._workers)

    def _database_tables(self) -> set[str]:
        return {name.lower() for (name,) in self._duckdb.execute("SHOW TABLES").fetchall()}

    def _offered_tables(self) -> set[str]:
        return {*self._reads, *(STORE_TABLES if store_may_exist(self._address) else ())}

    def _for_duckdb(self, statement: str) -> str:
        statement = duckdb_statements.with_decimal_numbers(statement)
        if setting := _SETTING.match(statement):
            if setting[2].lower() not in COVERAGE_SETTINGS:
                raise UsageError(f"there is no setting {setting[2]}. There are {', '.join(COVERAGE_SETTINGS)}")
            return f"{setting[1]} VARIABLE {setting[2].lower()}{statement[setting.end() :]}"
        if _SHOW_TABLES.match(statement):
            for name in self._offered_tables() - self._database_tables():
                self._lend(name)
        return duckdb_statements.with_end_quoted(statement)

    def _bind(self, statement: str) -> duckdb.DuckDBPyRelation | None:
        """Prepares the statement, lending each table it lacks. DuckDB resolves names first, so retrying is safe."""
        while True:
            try:
                with _interruptible(self._duckdb):
                    return self._duckdb.sql(statement)
            except duckdb.CatalogException as error:
                missing = _MISSING_TABLE.search(str(error))
                if not missing or missing[1].lower() in self._lent:
                    raise
                if not self._lend(missing[1].lower()):  # DuckDB's own suggestion knows nothing of our tables
                    names = sorted(self._offered_tables() | (self._database_tables() - set(self._lent)))
                    hint = f"There are: {some_of(names)}" if names else "Declare reads with `reads={NAME: FILES}`"
                    raise UsageError(f"the table {missing[1]} does not exist. {hint}") from error

    def _lend(self, name: str) -> bool:
        """Registers one of our tables with DuckDB. False if we have none of that name."""
        if name in self._reads:
            table = self._scans.table(self._reads[name].source())
        elif name.startswith(CALL_PREFIX):
            table = self._scans.table(coverage_source(name, self._reads_named))
        elif name in STORE_TABLES:
            stored = StoreTables(self._snapshot)
            table = stored.samples().to_arrow() if name == "samples" else self._scans.table(stored.source(name))
        else:
            return False
        self._duckdb.register(name, table)
        self._lent.append(name)
        return True

    def _take_back(self) -> None:
        while self._lent:
            with suppress(duckdb.Error):  # in a failed transaction, whose ROLLBACK removes the table
                self._duckdb.unregister(self._lent.pop())
        self._scans.close()

    def _reads_named(self, name: str) -> ReadsTable:
        if name.lower() not in self._reads:
            names = list(self._reads)
            hint = f"There are: {some_of(names)}" if names else "Declare one with `reads={NAME: FILES}`"
            raise UsageError(f"no table of reads is named '{name}'. {hint}")
        if name.lower() in self._database_tables() - set(self._lent):
            raise UsageError(f"coverage() reads files, and would ignore your own table {name}. Give that another name")
        return self._reads[name.lower()]

    @cached_property
    def _snapshot(self) -> Snapshot:
        store = connect(self._address)
        self._stack.callback(store.close)
        return Snapshot(store, read_settings(store), self._as_of)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:  # a stream's errors arrive as OSError
            if self._scans.fault:
                raise self._scans.fault from None
            raise _explain_error(error) from error


@contextmanager
def _connect_duckdb(database: FilePath | None, workers: int | None) -> Iterator[duckdb.DuckDBPyConnection]:
    path = Path(database).expanduser().absolute() if database else None
    if path and path.is_file():
        with path.open("rb") as file:
            if file.read(12)[8:] != b"DUCK":  # DuckDB would open a CSV file too, and keep nothing in it
                raise InputError(path, "this is not a DuckDB database. Name a new file; a store goes after `store=`")
    with working_folder() as scratch:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(scratch),
            "threads": workers or usable_cores(),
        }
        if cap := memory_cap():  # DuckDB goes by the machine's memory, and would pass the cap before it spills to disk
            spare = min(cap - psutil.Process().memory_info().vms, psutil.virtual_memory().total)
            config["memory_limit"] = f"{max(spare // 3, _LEAST_MEMORY)}B"
        with duckdb.connect(f"duckdb:{path}" if path else ":memory:", config=config) as connection:
            connection.execute("SET enable_progress_bar = false")  # it would be drawn among the rows
            connection.execute("SET default_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'")
            for macro in COVERAGE_MACROS:
                connection.execute(macro)
            yield connection


@contextmanager
def _interruptible(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Ctrl-C fails the statement inside DuckDB, which then stops its threads and removes what it was writing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = threading.Event()

    def interrupt(*_: object) -> None:
        pressed.set()
        connection.interrupt()

    previous_handler = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if pressed.is_set():
            raise KeyboardInterrupt


def _check_copy_target(export: CopyTarget, inputs: Iterable[Path]) -> None:
    """Refuses a COPY that would replace an input, or write CSV into a file that is named as another format."""
    path = Path(export.path).expanduser()
    if path.is_file():
        check_may_replace(path, inputs)
    form = format_of(path, tuple(_NOT_CSV))
    if form and not export.has_format and path.suffix.lower() != ".txt":
        raise UsageError(f"COPY would write CSV into {path}. {_NOT_CSV[form]}")


def _explain_error(error: Exception) -> MutstoreError:
    if isinstance(error, duckdb.OutOfMemoryException):
        return MutstoreError(out_of_memory_message())
    first_lines = str(error).split("\n\n")[0].splitlines()[:3]
    message = " ".join(" ".join(first_lines).split())
    hints = [hint for words, hint in _HINTS.items() if words in message]
    return (UsageError if isinstance(error, _USER_ERRORS) else MutstoreError)("\n".join([message, *hints]))


def _table_columns(relation: duckdb.DuckDBPyRelation) -> dict[str, type]:
    """The result's columns as a `Table` has them. A repeated name gets an underscore."""
    columns: dict[str, type] = {}
    for name, kind in zip(relation.columns, relation.types, strict=True):
        while name in columns:
            name += "_"
        columns[name] = _PYTHON_TYPES.get(kind.id, str)
    return columns


def _cast_for_table(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """The result with the types of `_table_columns`. Its columns are only numbered, since names may repeat."""
    return relation.project(", ".join(f"#{n}::{_cast_of(kind.id)} AS c{n}" for n, kind in enumerate(relation.types, 1)))


def _cast_of(kind: str) -> str:
    """A 32-bit 0.1 goes by way of text, or it would come out as 0.10000000149."""
    return "VARCHAR::DOUBLE" if kind == "float" else _SQL_TYPES[_PYTHON_TYPES.get(kind, str)]
