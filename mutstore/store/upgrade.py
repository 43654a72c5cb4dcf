"""Brings a store of an earlier format to today's, before its first write."""

from pathlib import Path

from mutstore.engine.progress import Progress
from mutstore.errors import DamagedStoreError
from mutstore.schema import FORMAT_VERSION
from mutstore.store.protocol import Store
from mutstore.store.settings import StoreSettings
from mutstore.store.snapshot import Snapshot


def upgrade_format(store: Store, settings: StoreSettings, progress: Progress) -> None:
    """An embedded store is audited first, since its new checksums would hide any damage that it already has."""
    format_version = int(store.read_settings("store").get("format_version", FORMAT_VERSION))
    if format_version < FORMAT_VERSION and isinstance(store.address, Path) and not store.read_log()[0].in_switchover:
        from mutstore.store.audit.tables import audit_tables  # a store needs this once, so writes do not pay for it

        progress.say(f"Checking {store.address}, to bring it to format {FORMAT_VERSION}.")
        with audit_tables(Snapshot(store, settings, progress=progress)) as audit:
            if faults := audit.findings.faults:
                raise DamagedStoreError(store.address, f"{faults[0].fault} in {faults[0].place}")
    store.upgrade()
