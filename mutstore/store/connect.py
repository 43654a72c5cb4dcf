"""Opens the back end that an address names."""

from pathlib import Path

from mutstore.store.address import Address
from mutstore.store.protocol import Store


def connect(address: Address) -> Store:
    # Only the back end in use is imported. The Cassandra driver takes longer to import than most commands take to run.
    if isinstance(address, Path):
        from mutstore.store.embedded.store import EmbeddedStore

        return EmbeddedStore(address)
    from mutstore.store.cassandra.store import CassandraStore

    return CassandraStore(address)
