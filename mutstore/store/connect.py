"""From an address to the back end that serves it."""

from pathlib import Path

from mutstore.store.address import Address
from mutstore.store.protocol import Store


def connect(address: Address) -> Store:
    # Imported late: the Cassandra driver alone takes longer to import than most commands take to run.
    if isinstance(address, Path):
        from mutstore.store.embedded.store import EmbeddedStore

        return EmbeddedStore(address)
    from mutstore.store.cassandra.store import CassandraStore

    return CassandraStore(address)
