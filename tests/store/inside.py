"""What lies under an open store, for tests of the storage layer that the Python API cannot reach."""

from mutstore.store.settings import read_settings
from mutstore.store.snapshot import Snapshot


def backend_of(store):
    """The very back end that the store uses, so that patching it affects the store's own reads and writes."""
    return store._store


def settings_of(store):
    return read_settings(backend_of(store))


def snapshot_of(store):
    """The newest version."""
    return Snapshot(backend_of(store), settings_of(store))
