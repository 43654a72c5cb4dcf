"""A store of DNA mutations over time. These names are the whole public interface; docs/queries.md describes them."""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow every start of the command line
if TYPE_CHECKING:
    from mutstore.api.coverage import coverage
    from mutstore.api.database import Database, init, open
    from mutstore.api.sql import sql
    from mutstore.errors import InputError, MutstoreError, StoreError, UsageError
    from mutstore.formats.table import Table
    from mutstore.loaders.report import LoadError, LoadReport

__all__ = [
    "Database", "InputError", "LoadError", "LoadReport", "MutstoreError", "StoreError", "Table", "UsageError",
    "coverage", "init", "open", "sql",
]  # fmt: skip

_HOMES = ("errors", "formats.table", "loaders.report", "api.database", "api.coverage", "api.sql")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'mutstore' has no attribute {name!r}")
    modules = (import_module(f"mutstore.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
