"""The SQLite file under an embedded store: a connection for each thread, and transactions.

It has a rollback journal, not a write-ahead log. So it needs nothing but file locks, which hold between the hosts of a
network file system, and a reader writes nothing. In return a commit waits for readers, so no read may last long.
"""

import os
import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import psutil

from mutstore.errors import DamagedStoreError, ReadOnlyStoreError, StoreError
from mutstore.schema import FORMAT_VERSION
from mutstore.scratch import working_folder
from mutstore.store.embedded.rows import HAS_CHECKSUMS, checksum_of
from mutstore.store.embedded.sqlite import connect, create_file, plain_errors, read_header
from mutstore.store.lease import LeaseLostError

# JOINED: Tells the network file systems on which one host does not see another's locks.


ONE_HOST = "MUTSTORE_ONE_HOST"

_LOCAL_LOCK_OPTIONS = {"nolock", "local_lock=all", "local_lock=posix", "localflock", "noflock", "nobrl"}
# BeeGFS shares locks only under a setting that its mount options do not show.
_LOCAL_LOCK_TYPES = {"beegfs", "fuse.sshfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone"}


def why_locks_are_local(path: Path) -> str | None:
    """None where locks bind every host, or where the user vouches that there is only one."""
    if os.environ.get(ONE_HOST):
        return None
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    if not mounts:
        return None
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))  # a later mount hides an earlier one
    if options := _LOCAL_LOCK_OPTIONS.intersection(mount.opts.split(",")):
        return f"{mount.mountpoint} is mounted with {min(options)}"
    return f"{mount.mountpoint} is {mount.fstype}" if mount.fstype in _LOCAL_LOCK_TYPES else None


# JOINED: Changes to an embedded store's file as a whole. Each happens all at once, and in place.


_SECONDS_FOR_OTHERS = 5


def drop_write_ahead_log(path: Path) -> None:
    """Turns format 1's write-ahead log into a rollback journal, which every release can use.

    The log's index lies in shared memory, which two hosts do not share. With an exclusive lock SQLite does without it.
    """
    log, index = (Path(f"{path.resolve()}{suffix}") for suffix in ("-wal", "-shm"))
    with suppress(OSError):  # reading a read-only store left it read-only too
        log.chmod(path.stat().st_mode)
    deadline = time.monotonic() + _SECONDS_FOR_OTHERS
    while read_header(path).has_log:
        with closing(connect(path)) as connection, suppress(apsw.BusyError):
            connection.set_busy_handler(None)  # two that wait for each other's locks would never get them
            connection.execute("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = DELETE").fetchall()
            with suppress(OSError):
                os.unlink(index)
        if read_header(path).has_log:
            if time.monotonic() > deadline:
                raise StoreError(f"{path} is open in an earlier mutstore or another program. Stop that, and try again")
            time.sleep(random.uniform(0.01, 0.1))


def rebuild_file(path: Path) -> None:
    """Writes every row again in today's format, with new page checksums. The old ones are not looked at."""
    with closing(connect(path)) as store, working_folder(path.resolve().parent) as folder:
        store.execute("PRAGMA checksum_verification = OFF").fetchall()
        store.execute("BEGIN EXCLUSIVE; PRAGMA main.locking_mode = EXCLUSIVE; COMMIT").fetchall()
        create_file(draft := folder / "rebuilt")
        store.create_scalar_function("checksum_of", checksum_of, 5)  # type: ignore[arg-type]
        store.execute("ATTACH ? AS draft; PRAGMA draft.journal_mode = OFF", (str(draft),)).fetchall()
        with store:
            for (table,) in store.execute("SELECT name FROM draft.sqlite_schema WHERE type = 'table'").fetchall():
                columns = "*"
                if table == "slices" and not store.execute(HAS_CHECKSUMS).fetchall():
                    columns = "*, checksum_of(partition, first_day, last_day, ticket, packed)"
                store.execute(f"DELETE FROM draft.{table}")
                store.execute(f"INSERT INTO draft.{table} SELECT {columns} FROM main.{table}")
            store.execute(f"PRAGMA draft.user_version = {store.pragma('user_version'):d}")
            store.execute(
                "UPDATE draft.settings SET value = ? WHERE (section, name, value) = ('store', 'format_version', '1')",
                (str(FORMAT_VERSION),),
            )
        store.execute("DETACH draft")
        # Not by renaming: other processes have the file open, and it keeps its owner and permissions.
        with closing(connect(draft)) as rebuilt, store.backup("main", rebuilt, "main") as backup:
            backup.step()


_ROWS_IN_PAGE = 1000


class _Opened(NamedTuple):
    connection: apsw.Connection
    stamp: object  # what the file was like, if no lock keeps it from changing during a read; else None


class StoreFile:
    def __init__(self, path: Path, checks_pages: bool = True) -> None:
        self.path, self._checks_pages = path, checks_pages
        self._opened: dict[int, _Opened] = {}
        if not path.is_file():
            raise StoreError(f"there is no store at {path}. Create one with: `mutstore.init(reference=FASTA)`")
        if not os.access(path, os.R_OK):
            raise StoreError(f"{path} is not yours to read. Its owner can share it with a group")
        with plain_errors(path):
            if not read_header(path).is_store:
                raise StoreError(f"{path} is not a mutstore store")
        self._local_locks = why_locks_are_local(path)

    def close(self) -> None:
        while self._opened:
            self._opened.popitem()[1].connection.close()

    def select(self, query: str, *values: Any) -> list[Any]:
        with plain_errors(self.path):
            while True:
                connection, stamp = self._this_threads()
                try:
                    rows = connection.execute(query, values).fetchall()
                    if not self._has_changed(stamp):
                        return rows
                except apsw.Error:
                    if not self._has_changed(stamp):
                        raise
                self._opened.pop(threading.get_ident()).connection.close()

    def scan(self, columns: str, table: str, key: str, between: tuple[str, str] | None = None) -> Iterator[Any]:
        """The rows in the order of a unique key, a page at a time, so that writers get their turns.

        `between` bounds the key's first column.
        """
        first, *others = key.split(", ")
        query = f"SELECT {key}, {columns} FROM {table} WHERE {{}} ORDER BY {key} LIMIT {_ROWS_IN_PAGE}"
        width, (above, below) = len(others) + 1, (f"{first} > ?", f"{first} < ?") if between else ("1", "1")
        rows = self.select(query.format(f"{above} AND {below}"), *between or ())
        following = query.format(f"({key}) > ({','.join('?' * width)}) AND {below}")
        while rows:
            yield from (row[width:] for row in rows)
            rows = self.select(following, *rows[-1][:width], *(between or ())[1:])

    @contextmanager
    def transaction(self, ticket: int | None, durable: bool = False) -> Iterator[apsw.Connection]:
        """After a power cut the last one may be undone as a whole, unless it is durable."""
        self._check_locks()
        with plain_errors(self.path):
            connection = self._this_threads().connection
            connection.execute(f"PRAGMA synchronous = {'EXTRA' if durable else 'FULL'}")
            try:
                connection.execute("BEGIN IMMEDIATE")
                if ticket is not None and connection.execute("SELECT last_ticket FROM head").get > ticket:
                    raise LeaseLostError
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    def insert(self, ticket: int | None, table: str, rows: Sequence[Sequence[Any]], conflict: str = "REPLACE") -> None:
        if rows:
            with self.transaction(ticket) as connection:
                connection.executemany(
                    f"INSERT OR {conflict} INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows
                )

    @property
    def has_checksums(self) -> bool:
        with plain_errors(self.path):
            return read_header(self.path).has_checksums

    def rebuild(self) -> None:
        self._check_locks()
        with self.transaction(None) as connection:  # refuses a read-only store before any work is done
            connection.execute("UPDATE head SET turn = turn")
        with plain_errors(self.path):
            rebuild_file(self.path)

    def _check_locks(self) -> None:
        if self._local_locks:
            raise ReadOnlyStoreError(
                f"{self.path} can only be read here: {self._local_locks}, so two hosts could write at once and destroy "
                f"it. Move it to another disk or to Cassandra or, if no other host ever opens it, set {ONE_HOST}=1"
            )

    def _this_threads(self) -> _Opened:
        thread = threading.get_ident()
        if thread not in self._opened:
            self._opened[thread] = self._open()
        return self._opened[thread]

    def _open(self) -> _Opened:
        real, stamp = self.path.resolve(), self._stamp()
        may_write = not self._local_locks and os.access(real, os.W_OK) and os.access(real.parent, os.W_OK)
        if may_write and read_header(real).has_log:
            drop_write_ahead_log(real)
        if not read_header(real).has_log:
            opened = _Opened(connect(real, "mode=ro"), stamp) if self._local_locks else _Opened(connect(real), None)
        elif (log := Path(f"{real}-wal")).exists() and log.stat().st_size:
            # Exclusive use of a file system without locks: SQLite then reads the log and makes no file for its index.
            opened = _Opened(connect(real, "mode=ro&vfs=unix-none"), stamp)
            opened.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            opened.connection.pragma("locking_mode", "EXCLUSIVE")
        else:
            opened = _Opened(connect(real, "mode=ro&immutable=1"), stamp)
        try:
            self._set_up(opened.connection)
        except BaseException:
            opened.connection.close()
            raise
        return opened

    def _set_up(self, connection: apsw.Connection) -> None:
        if not self._checks_pages:
            connection.pragma("checksum_verification", "OFF")
        connection.pragma("cache_size", -16000)
        with connection:  # no writer is half-way while this reads
            # One bit of the header switches the checksums off, and SQLite checks no page that it reads in part.
            if connection.execute(HAS_CHECKSUMS).fetchall() and not self.has_checksums:
                raise DamagedStoreError(self.path, "its header says that it has no checksums")
            if self.path.stat().st_size % connection.pragma("page_size"):
                raise DamagedStoreError(self.path, "the file is cut short")

    def _has_changed(self, stamp: object) -> bool:
        return stamp is not None and stamp != self._stamp()

    def _stamp(self) -> object:
        statuses = []
        for suffix in ("", "-wal", "-journal"):
            with suppress(FileNotFoundError):  # another writer's journal can go at any moment
                statuses.append(Path(f"{self.path.resolve()}{suffix}").stat())
        return [(status.st_mtime_ns, status.st_size) for status in statuses]


# JOINED: Finds the parts of an embedded store's file whose pages fail their checksums.


# `verify` checks every row of these against the records or a checksum of its own, whatever their pages say.
AUDITED_TABLES = ("changes", "chunks", "mutations_by_region", "periods", "samples", "slices")
_OTHER_TABLES = ("head", "registers", "settings", "versions")


def damaged_parts(file: StoreFile) -> list[str]:
    """Tables, or "header" for what lies outside them."""
    if not file.has_checksums or _passes(file, "PRAGMA quick_check"):
        return []
    if not _passes(file, "PRAGMA quick_check(sqlite_schema)"):
        return ["header"]
    return [
        table for table in (*AUDITED_TABLES, *_OTHER_TABLES) if not _passes(file, f"PRAGMA quick_check({table})")
    ] or ["header"]


def _passes(file: StoreFile, check: str) -> bool:
    with suppress(DamagedStoreError):
        return file.select(check) == [("ok",)]
    return False
