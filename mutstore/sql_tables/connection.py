"""DuckDB as mutstore sets it up."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import psutil

from mutstore.api.reads import FilePath
from mutstore.engine.memory import memory_cap
from mutstore.engine.pool import usable_cores
from mutstore.errors import InputError
from mutstore.scratch import working_folder
from mutstore.sql_tables.coverage import MACROS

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
