"""Changes to an embedded store's file as a whole. Each happens all at once, and in place."""

import os
import random
import time
from contextlib import closing, suppress
from pathlib import Path

import apsw

from mutstore.errors import StoreError
from mutstore.schema import FORMAT_VERSION
from mutstore.scratch import working_folder
from mutstore.store.embedded.blocks import HAS_CHECKSUMS, checksum_of
from mutstore.store.embedded.sqlite import connect, create_file, read_header

_SECONDS_FOR_OTHERS = 5


def drop_log(path: Path) -> None:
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


def rebuild(path: Path) -> None:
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
