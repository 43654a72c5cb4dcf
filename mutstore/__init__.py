"""A store of DNA mutations over time. These names are the whole public interface; the docs describe them."""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow every start of the command line
if TYPE_CHECKING:
    from mutstore.api.database import Database, init, open
    from mutstore.api.reads import Reads, coverage, open_reads
    from mutstore.api.upkeep import copy
    from mutstore.errors import InputError, MutstoreError, StoreError, UsageError
    from mutstore.formats.chart import Chart
    from mutstore.formats.table import Table
    from mutstore.loaders.report import LoadError, LoadReport
    from mutstore.reads.tools.read import Read
    from mutstore.reads.tools.walk import ReadWalker
    from mutstore.sql_tables.duckdb_session import sql

__all__ = [
    "Chart", "Database", "InputError", "LoadError", "LoadReport", "MutstoreError", "Read", "ReadWalker", "Reads",
    "StoreError", "Table", "UsageError", "copy", "coverage", "init", "open", "open_reads", "sql",
]  # fmt: skip

# Each name is imported when it is first used, since the command line imports this file too.
_HOMES = {
    "errors": ("InputError", "MutstoreError", "StoreError", "UsageError"),
    "formats.chart": ("Chart",),
    "formats.table": ("Table",),
    "loaders.report": ("LoadError", "LoadReport"),
    "api.database": ("Database", "init", "open"),
    "api.reads": ("Reads", "coverage", "open_reads"),
    "sql_tables.duckdb_session": ("sql",),
    "api.upkeep": ("copy",),
    "reads.tools.read": ("Read",),
    "reads.tools.walk": ("ReadWalker",),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"mutstore.{home}"), name)
    raise AttributeError(f"module 'mutstore' has no attribute {name!r}")
