"""From an address to the back end that serves it."""

from functools import cache
from pathlib import Path
from typing import Any

from mutstore.store.address import Address
from mutstore.store.protocol import Store


def connect(address: Address) -> Store:
    # Imported late: the Cassandra driver alone takes longer to import than most commands take to run.
    if isinstance(address, Path):
        from mutstore.store.embedded.store import EmbeddedStore

        return EmbeddedStore(address)
    from mutstore.store.cassandra.store import CassandraStore

    return CassandraStore(address)


@cache
def _connect_once(address: Address) -> Store:
    return connect(address)


class PickledAsAddress:
    """A store sent to a worker opens there once, however many tasks carry it."""

    address: Address

    def __reduce__(self) -> tuple[Any, ...]:
        return _connect_once, (self.address,)
