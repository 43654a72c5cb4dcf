"""Brings a store of an earlier format to today's, before its first write."""

from pathlib import Path

from mutstore.engine.progress import Progress
from mutstore.errors import DamagedStoreError
from mutstore.schema import FORMAT_VERSION
from mutstore.store.protocol import Store
from mutstore.store.settings import StoreSettings
from mutstore.store.snapshot import Snapshot


def upgrade_format(store: Store, settings: StoreSettings, progress: Progress) -> None:
    """An embedded store is checked first, since its new checksums would vouch for any damage that it has."""
    found = int(store.read_settings("store").get("format_version", FORMAT_VERSION))
    if found < FORMAT_VERSION and isinstance(store.address, Path) and not store.read_log()[0].in_switchover:
        from mutstore.store.audit.tables import audit_tables

        progress.say(f"Checking {store.address}, to bring it to format {FORMAT_VERSION}.")
        with audit_tables(Snapshot(store, settings, progress=progress)) as audit:
            if faults := audit.findings.faults:
                raise DamagedStoreError(store.address, f"{faults[0].fault} in {faults[0].place}")
    store.upgrade()
