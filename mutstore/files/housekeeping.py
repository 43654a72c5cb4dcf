"""Frees the space of files that can no longer be listed."""

from collections.abc import Collection
from datetime import timedelta

from mutstore.files.versions import FileEntry, FileVersion, age, change_files, read_files, sweep
from mutstore.store.protocol import Store

RESTORABLE = timedelta(days=30)


def is_past_restoring(entry: FileEntry) -> bool:
    return bool(entry.removed) and age(entry.removed) > RESTORABLE


def forget_removed(store: Store, pinned: Collection[str]) -> None:
    """Drops files removed too long ago and versions whose load failed, unless they hold a blob with a pinned id."""
    entries = read_files(store)
    head, log = store.read_log()
    may_count = {0, head.pending_ticket if head.holder else 0} | {version.ticket for version in log}

    def spent(entry: FileEntry) -> list[FileVersion]:
        is_expired = is_past_restoring(entry)
        return [
            version
            for version in entry.versions
            if is_expired or (version.ticket <= head.last_ticket and version.ticket not in may_count)
            if not any(blob.id in pinned for blob in version.blobs)
        ]

    change_files(store, [name for name, entry in entries.items() if spent(entry)], lambda _, e: e.drop(spent(e)))
    sweep(store)
