"""Checking a store, and copying one."""

from mutstore.api.open_store import FilePath, OpenStore
from mutstore.engine.progress import SILENT
from mutstore.formats.table import Table
from mutstore.store.address import parse_address


class Upkeep(OpenStore):
    def verify(self, repair: bool = False) -> Table:
        """A row for each kind and place of fault. With `repair`, those that remain after mending."""
        from mutstore.api import verify

        return (verify.repair if repair else verify.verify)(self._store, self._progress)


def copy(source: FilePath, target: FilePath, *, replication: int | None = None) -> list[str]:
    """Copies a store with its history, or brings an earlier copy up to date. Returns the notes."""
    from mutstore.api.copying import copy_store

    return copy_store(parse_address(source), parse_address(target), replication, SILENT)
