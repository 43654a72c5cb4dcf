"""SQL over alignment files, a store and any file that DuckDB reads."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import duckdb

from mutstore.api.reads import FilePath, Files
from mutstore.errors import UsageError, some_of
from mutstore.formats.table import ColumnarTable, Table
from mutstore.sql_tables import text
from mutstore.sql_tables.connection import connected, interruptible
from mutstore.sql_tables.coverage import CALL_PREFIX, SETTINGS, coverage_source
from mutstore.sql_tables.mistakes import check_export, explained
from mutstore.sql_tables.reads import ReadsTable
from mutstore.sql_tables.results import columns_of, narrowed
from mutstore.sql_tables.scan import Scans
from mutstore.sql_tables.store import STORE_TABLES, StoreTables
from mutstore.store.config import choose_store
from mutstore.store.connect import connect
from mutstore.store.settings import read_settings
from mutstore.store.snapshot import Snapshot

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
    statements, rest = text.split_statements(script)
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
        self._scans, self._lent = Scans(), list[str]()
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
            if export := text.export_in(statement):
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
        if declared := text.declaration_in(statement):
            if declared.replace or declared.name.lower() not in self._reads:
                self._declare(declared.name, declared.path, declared.reference)
            elif not declared.if_absent:
                raise UsageError(f"the table {declared.name} is declared already. Use CREATE OR REPLACE TABLE")
            return True
        dropped = (text.dropped_in(statement) or "").lower()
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
        statement = text.with_decimal_numbers(statement)
        if setting := _SETTING.match(statement):
            if setting[2].lower() not in SETTINGS:
                raise UsageError(f"there is no setting {setting[2]}. There are {', '.join(SETTINGS)}")
            return f"{setting[1]} VARIABLE {setting[2].lower()}{statement[setting.end() :]}"
        if _LISTING.match(statement):
            for name in self._offered() - self._own_tables():
                self._lend(name)
        return text.with_end_quoted(statement)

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
            raise explained(error) from error
