"""SQL over alignment files, a store and any file that DuckDB reads."""

import os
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
from mutstore.sql_tables.coverage_table import CALL_PREFIX, COVERAGE_SETTINGS, MACROS, coverage_source
from mutstore.sql_tables.duckdb_statements import CopyTarget
from mutstore.sql_tables.reads_table import ReadsTable
from mutstore.sql_tables.scan import StatementScans
from mutstore.sql_tables.store_tables import STORE_TABLES, StoreTables
from mutstore.store.config import choose_store
from mutstore.store.connect import connect
from mutstore.store.settings import read_settings
from mutstore.store.snapshot import Snapshot

# JOINED: DuckDB as mutstore sets it up.


_LEAST_MEMORY = 64 << 20


@contextmanager
def connected(database: FilePath | None, workers: int | None) -> Iterator[duckdb.DuckDBPyConnection]:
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
            for macro in MACROS:
                connection.execute(macro)
            yield connection


@contextmanager
def interruptible(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Ctrl-C fails the statement inside DuckDB, which then stops its threads and removes what it was writing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = threading.Event()

    def interrupt(*_: object) -> None:
        pressed.set()
        connection.interrupt()

    usual = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed.is_set():
            raise KeyboardInterrupt


# JOINED: Statements that DuckDB would run with a misleading result, or refuse in words that do not help.


BED_HINT = (
    r"BED is 0-based, so write COPY (SELECT contigName, start - 1, end FROM ...) TO 'FILE' (DELIMITER '\t', HEADER 0)"
)

_MISTAKES = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_NOT_CSV = {"tsv": r"Add (DELIMITER '\t')", "orc": "For ORC, end with a SELECT and use -o", "bed": BED_HINT}
_HINTS = {
    "Macro coverage()": "Write coverage('TABLE', 'SAMPLE'), then any type and window size",
    "Macro bdg_coverage()": "Write bdg_coverage('TABLE', 'SAMPLE'), then any type and window size",
    'Table function "query_table"': "coverage() takes constants, not columns. Join several calls with UNION ALL",
    'from expression "coverage"': "Give the call an alias, as in SELECT c.start FROM coverage(...) c",
    "capable of reading the file": "For BAM, CRAM or SAM, declare a table with `reads=FILES`",
}


def check_export(export: CopyTarget, inputs: Iterable[Path]) -> None:
    path = Path(export.path).expanduser()
    if path.is_file():
        check_may_replace(path, inputs)
    form = format_of(path, tuple(_NOT_CSV))
    if form and not export.has_format and path.suffix.lower() != ".txt":
        raise UsageError(f"COPY would write CSV into {path}. {_NOT_CSV[form]}")


def explain_error(error: Exception) -> MutstoreError:
    if isinstance(error, duckdb.OutOfMemoryException):
        return MutstoreError(out_of_memory_message())
    message = " ".join(" ".join(str(error).split("\n\n")[0].splitlines()[:3]).split())
    hints = [hint for words, hint in _HINTS.items() if words in message]
    return (UsageError if isinstance(error, _MISTAKES) else MutstoreError)("\n".join([message, *hints]))


# JOINED: Narrows DuckDB's many types to the four that a Table holds.


_SQL_TYPES = {int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", str: "VARCHAR"}
_KINDS: dict[str, type] = {"boolean": bool, "float": float, "double": float, "decimal": float}
_KINDS |= dict.fromkeys(
    ["tinyint", "smallint", "integer", "bigint", "hugeint", "utinyint", "usmallint", "uinteger", "ubigint"], int
)


def columns_of(relation: duckdb.DuckDBPyRelation) -> dict[str, type]:
    """A name that is taken gets an underscore."""
    columns: dict[str, type] = {}
    for name, kind in zip(relation.columns, relation.types, strict=True):
        while name in columns:
            name += "_"
        columns[name] = _KINDS.get(kind.id, str)
    return columns


def narrowed(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """With the types of `columns_of`, but not its names."""
    return relation.project(", ".join(f"#{n}::{_cast_of(kind.id)} AS c{n}" for n, kind in enumerate(relation.types, 1)))


def _cast_of(kind: str) -> str:
    """A 32-bit 0.1 goes by way of text, or it would come out as 0.10000000149."""
    return "VARCHAR::DOUBLE" if kind == "float" else _SQL_TYPES[_KINDS.get(kind, str)]


_MISSING = re.compile(r'Table with name "?(.+?)"? does not exist')
_SETTING = re.compile(r"(set|reset)\s+(?:variable\s+)?(coverage_\w+)", re.IGNORECASE)
_LISTING = re.compile(r"(show|describe)(\s+all)?\s+tables", re.IGNORECASE)
_RECEIPTS = (["Count"], ["Success"])  # the columns of a statement that asks for no rows
_ROWS_IN_BATCH = 100_000


def sql(script: str, **options: Any) -> Table:
    """Runs the statements and gives the last one's rows, held in memory. docs/sql.md lists the options."""
    with Session(**options) as session:
        table, held = Table({}, []), []
        for statement in statements_of(script):
            table = session.run(statement)
            held = table.to_arrow().to_batches()
        return ColumnarTable(table.columns, lambda: held, table.notes, table.version)


def statements_of(script: str) -> list[str]:
    statements, rest = duckdb_statements.split_statements(script)
    if not statements and not rest:
        raise UsageError("no statement was given")
    return statements + [rest.strip()] * bool(rest)


class Session:
    """Use it in a `with` block. Our tables are lent to DuckDB for one statement, when it finds their names missing.

    So nothing is opened that is not asked for, and the user's own tables are never hidden.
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
        self._reference, self._workers, self._address = reference, workers, choose_store(store, project)
        self._reads: dict[str, ReadsTable] = {}
        self._scans, self._lent = StatementScans(), list[str]()
        with ExitStack() as self._stack:
            if store or project or as_of is not None or os.environ.get("MUTSTORE_STORE"):
                self._snapshot  # noqa: B018  (a store or version that was named must be there)
            with self._reporting():
                self._duckdb = self._stack.enter_context(connected(database, workers))
            self._stack.callback(self._take_back)
            for name, paths in (reads or {}).items():
                self._declare(name, paths, None)
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def inputs(self) -> list[Path]:
        return [path for table in self._reads.values() for path in (*table.files.values(), table.reference) if path]

    def run(self, statement: str) -> Table:
        """The rows can be read once, before the next statement. A statement that gives none has no columns."""
        self._take_back()
        with self._reporting():
            if export := duckdb_statements.export_in(statement):
                check_export(export, self.inputs())
            relation = None if self._handled(statement) else self._bound(statement := self._translated(statement))
            version = self._snapshot.version if set(self._lent) & set(STORE_TABLES) else None
            notes = [] if version is None else [f"Version {version} of the store."]
            if relation is None:
                return Table({}, [], notes, version)
            if relation.columns in _RECEIPTS and self._duckdb.extract_statements(statement)[-1].type.name != "SELECT":
                with interruptible(self._duckdb):
                    notes += [f"Rows affected: {n:,}." for (n,) in relation.fetchall() if relation.columns == ["Count"]]
                return Table({}, [], notes, version)
            columns = columns_of(relation)
            with interruptible(self._duckdb):
                reader = narrowed(relation).to_arrow_reader(_ROWS_IN_BATCH)

        def batches() -> Iterator[Any]:
            while True:
                with self._reporting(), interruptible(self._duckdb):
                    batch = next(reader, None)
                if batch is None:
                    return
                yield batch.rename_columns(list(columns))

        return ColumnarTable(columns, batches, notes, version)

    def _handled(self, statement: str) -> bool:
        """Declares or drops a table of reads, if that is what the statement does."""
        if declared := duckdb_statements.declaration_in(statement):
            if declared.replace or declared.name.lower() not in self._reads:
                self._declare(declared.name, declared.path, declared.reference)
            elif not declared.if_absent:
                raise UsageError(f"the table {declared.name} is declared already. Use CREATE OR REPLACE TABLE")
            return True
        dropped = (duckdb_statements.dropped_in(statement) or "").lower()
        return dropped in self._reads and dropped not in self._own_tables() and bool(self._reads.pop(dropped))

    def _declare(self, name: str, patterns: Files, reference: FilePath | None) -> None:
        if name.lower() in self._own_tables():
            raise UsageError(f"the database has a table named {name}. Drop it, or give the reads another name")
        self._reads[name.lower()] = ReadsTable(patterns, reference or self._reference, self._workers)

    def _own_tables(self) -> set[str]:
        return {name.lower() for (name,) in self._duckdb.execute("SHOW TABLES").fetchall()}

    def _offered(self) -> set[str]:
        has_store = not isinstance(self._address, Path) or self._address.exists()
        return {*self._reads, *(STORE_TABLES if has_store else ())}

    def _translated(self, statement: str) -> str:
        statement = duckdb_statements.with_decimal_numbers(statement)
        if setting := _SETTING.match(statement):
            if setting[2].lower() not in COVERAGE_SETTINGS:
                raise UsageError(f"there is no setting {setting[2]}. There are {', '.join(COVERAGE_SETTINGS)}")
            return f"{setting[1]} VARIABLE {setting[2].lower()}{statement[setting.end() :]}"
        if _LISTING.match(statement):
            for name in self._offered() - self._own_tables():
                self._lend(name)
        return duckdb_statements.with_end_quoted(statement)

    def _bound(self, statement: str) -> duckdb.DuckDBPyRelation | None:
        """Names are looked up before anything is run, so a statement that lacks one is safe to repeat."""
        while True:
            try:
                with interruptible(self._duckdb):
                    return self._duckdb.sql(statement)
            except duckdb.CatalogException as error:
                missing = _MISSING.search(str(error))
                if not missing or missing[1].lower() in self._lent:
                    raise
                if not self._lend(missing[1].lower()):  # DuckDB's own suggestion knows nothing of our tables
                    names = sorted(self._offered() | (self._own_tables() - set(self._lent)))
                    hint = f"There are: {some_of(names)}" if names else "Declare reads with `reads={NAME: FILES}`"
                    raise UsageError(f"the table {missing[1]} does not exist. {hint}") from error

    def _lend(self, name: str) -> bool:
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
            hint = (
                f"There are: {some_of(list(self._reads))}" if self._reads else "Declare one with `reads={NAME: FILES}`"
            )
            raise UsageError(f"no table of reads is named '{name}'. {hint}")
        if name.lower() in self._own_tables() - set(self._lent):
            raise UsageError(f"coverage() reads files, and would ignore your own table {name}. Give that another name")
        return self._reads[name.lower()]

    @cached_property
    def _snapshot(self) -> Snapshot:
        store = connect(self._address)
        self._stack.callback(store.close)
        return Snapshot(store, read_settings(store), self._as_of)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:  # a stream's errors arrive as OSError
            if self._scans.fault:
                raise self._scans.fault from None
            raise explain_error(error) from error
