"""The SQLite file under an embedded store: a connection for each thread, transactions, and errors in plain words."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from mutstore import schema
from mutstore.errors import StoreError, is_disk_full
from mutstore.store.lease import LeaseLostError

_APPLICATION_ID = int.from_bytes(b"muts")
_BUSY_SECONDS = 600


def create_file(path: Path) -> None:
    with _reporting(path), closing(sqlite3.connect(path)) as connection:
        setup = [f"PRAGMA application_id = {_APPLICATION_ID}", "PRAGMA journal_mode = WAL"]
        connection.executescript(";".join([*setup, "BEGIN", *schema.statements(".sql"), "COMMIT"]))


class StoreFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._uri = f"{path.as_uri()}?mode=rw"  # never creates the file
        self._connections: dict[int, sqlite3.Connection] = {}
        if not path.is_file():
            raise StoreError(f"there is no store at {path}. Create one with: mutstore init --reference FASTA")
        if self.select("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            self.close()
            raise StoreError(f"{path} is not a mutstore store")

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def empty_log(self) -> None:
        """Moves all writes into the file itself. Closing tries that too, but says nothing if it fails."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while self.select("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:  # it does not wait for another checkpoint
            if time.monotonic() > deadline:
                raise StoreError(f"another program keeps reading {self.path}, so its log cannot be emptied")
            time.sleep(0.05)

    def stream(self, query: str, *values: object) -> Iterator[Any]:
        """On a connection of its own, so that the store's other reads meanwhile see what is newer."""
        with self._connection(), closing(sqlite3.connect(self._uri, timeout=_BUSY_SECONDS, uri=True)) as own:
            yield from own.execute(query, values)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """This thread's connection."""
        with _reporting(self.path):
            thread = threading.get_ident()
            if thread not in self._connections:
                connection = sqlite3.connect(
                    self._uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
                )
                self._connections[thread] = connection
                connection.executescript("PRAGMA cache_size = -16000")
            yield self._connections[thread]

    def select(self, query: str, *values: object) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(query, values).fetchall()

    @contextmanager
    def transaction(self, ticket: int | None, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """A durable one flushes the log, and with it every earlier write."""
        with self._connection() as connection, connection:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")
            if ticket is not None and connection.execute("SELECT last_ticket FROM head").fetchone()[0] > ticket:
                raise LeaseLostError
            yield connection

    def insert(
        self, ticket: int | None, table: str, rows: Sequence[Sequence[object]], conflict: str = "REPLACE"
    ) -> None:
        if rows:
            with self.transaction(ticket) as connection:
                connection.executemany(
                    f"INSERT OR {conflict} INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows
                )


@contextmanager
def _reporting(store: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if is_disk_full(error):
            raise StoreError(f"the disk is full for {store}. Make room, then run the same command again") from error
        raise StoreError(f"the store {store} cannot be used: {error}") from error
