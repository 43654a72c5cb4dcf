"""Finds stored files by name, removes and restores them, and frees the space of those that are past restoring.

Removing a file only hides it. Its bytes stay for `RESTORABLE`, and for as long as an unfinished job needs them.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta

from mutstore.errors import MutstoreError, UsageError, some_of
from mutstore.files.names import split_version
from mutstore.files.versions import (
    FileEntry,
    FileVersion,
    age,
    change_files,
    listed_versions,
    now,
    read_files,
    sweep_blobs,
)
from mutstore.store.protocol import Store

RESTORABLE = timedelta(days=30)


def find_files(store: Store, names: Sequence[str]) -> list[FileVersion]:
    """Each name is NAME, for the newest version, or NAME:VERSION."""
    requests = [split_version(name) for name in _distinct_names(names)]
    listed = listed_versions(store, list(dict.fromkeys(name for name, _ in requests)))
    if unknown := [name for name, _ in requests if name not in listed]:
        removed = sorted(restorable_files(store).keys() & set(unknown))
        hint = f" Bring back {some_of(removed)} with: mutstore files restore." if removed else ""
        raise MutstoreError(f"no stored file is named {some_of(unknown, 20)}.{hint} List them with: mutstore files ls")
    files = []
    for name, number in requests:
        versions = {version.version: version for version in listed[name]}
        if number is not None and number not in versions:
            raise MutstoreError(f"{name} has no version {number}. It has {some_of(list(map(str, versions)), 20)}")
        files.append(listed[name][-1] if number is None else versions[number])
    return files


def remove_files(store: Store, names: Sequence[str], dry_run: bool) -> list[FileVersion]:
    """If one name is unknown, none is removed."""
    files = find_files(store, _names_without_versions(names))

    def hide(_: str, entry: FileEntry) -> None:
        entry.removed = entry.removed or now()

    if not dry_run:
        change_files(store, [file.name for file in files], hide)
    return files


def restorable_files(store: Store) -> dict[str, list[FileVersion]]:
    removed = listed_versions(store, removed=True)
    entries = read_files(store, list(removed))
    return {name: removed[name] for name, entry in entries.items() if not is_past_restoring(entry)}


def restore_files(store: Store, names: Sequence[str]) -> list[FileVersion]:
    names = _names_without_versions(names)
    known = restorable_files(store).keys() | listed_versions(store, names).keys()
    if unknown := [name for name in names if name not in known]:
        raise MutstoreError(
            f"no file named {some_of(unknown, 20)} was removed in the last {RESTORABLE.days} days. "
            "List those that were with: `db.files(removed=True)`"
        )

    def show(_: str, entry: FileEntry) -> None:
        entry.removed = ""

    change_files(store, names, show)
    return find_files(store, names)


def is_past_restoring(entry: FileEntry) -> bool:
    return bool(entry.removed) and age(entry.removed) > RESTORABLE


def delete_expired_files(store: Store, blobs_in_use: Collection[str]) -> None:
    """Deletes the files that are past restoring, and the versions whose load failed, unless a job still needs them."""
    entries = read_files(store)
    head, log = store.read_log()
    running_load = head.pending_ticket if head.holder else 0
    live_tickets = {0, running_load} | {version.ticket for version in log}

    def load_failed(version: FileVersion) -> bool:
        return version.ticket <= head.last_ticket and version.ticket not in live_tickets

    def expired(entry: FileEntry) -> list[FileVersion]:
        versions = entry.versions if is_past_restoring(entry) else filter(load_failed, entry.versions)
        return [version for version in versions if not any(blob.id in blobs_in_use for blob in version.blobs)]

    names = [name for name, entry in entries.items() if expired(entry)]
    change_files(store, names, lambda _, entry: entry.drop(expired(entry)))
    sweep_blobs(store)


def _distinct_names(names: Sequence[str]) -> list[str]:
    if not names:
        raise UsageError("name at least one file. List them with: mutstore files ls")
    return list(dict.fromkeys(names))


def _names_without_versions(names: Sequence[str]) -> list[str]:
    if versioned := [name for name in names if split_version(name)[1] is not None]:
        raise UsageError(
            f"a file is removed and restored with all its versions, so give no number: {some_of(versioned)}"
        )
    return _distinct_names(names)
