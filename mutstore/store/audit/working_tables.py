"""Temporary SQLite tables on disk, so that auditing a large store needs no more memory than auditing a small one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

import apsw

from mutstore.errors import MutstoreError

_ROWS_AT_ONCE = 1000


class WorkingTables:
    """A temporary database. `run` executes any SQL in it."""

    def __init__(self, connection: apsw.Connection) -> None:
        self.run: Callable[..., Any] = connection.execute
        self._connection = connection
        self._markers: dict[str, str] = {}

    def create(self, name: str, key: str, others: str = "") -> None:
        """`key` and `others` are lists of columns, separated by commas."""
        columns = f"{key}, {others}" if others else key
        self.run(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({key})) WITHOUT ROWID")
        self._markers[name] = ",".join("?" for _ in columns.split(","))

    def insert(self, table: str, rows: Iterable[Sequence[Any]], on_conflict: str = "NOTHING") -> None:
        """By default, a row whose key exists is dropped."""
        insert = f"INSERT INTO {table} VALUES ({self._markers[table]}) ON CONFLICT DO {on_conflict}"
        self._connection.executemany(insert, rows)

    def count(self, table: str) -> int:
        return int(self.run(f"SELECT count(*) FROM {table}").get)

    def batches(self, query: str, *values: Any) -> Iterator[list[Any]]:
        """The rows of a query, a bounded number at a time."""
        cursor = self.run(query, values)
        while rows := list(islice(cursor, _ROWS_AT_ONCE)):
            yield rows


@contextmanager
def open_working_tables() -> Iterator[WorkingTables]:
    """SQLite keeps a database with no name under TMPDIR, in a file that not even a crash leaves behind."""
    try:
        with closing(apsw.Connection("")) as connection:
            connection.execute("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000; BEGIN").fetchall()
            yield WorkingTables(connection)
    except (apsw.FullError, apsw.IOError, apsw.CantOpenError) as error:
        raise MutstoreError(f"cannot use a working file ({error}). Set TMPDIR to a folder with more room") from error
