"""Finds stored files by name, hides them and brings them back."""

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

# JOINED: Frees the space of files that can no longer be listed.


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
    sweep_blobs(store)


def find_files(store: Store, names: Sequence[str]) -> list[FileVersion]:
    """Each is NAME, for the newest version, or NAME:VERSION."""
    wanted = list(map(split_version, _some(names)))
    listed = listed_versions(store, list(dict.fromkeys(name for name, _ in wanted)))
    _require(store, [name for name, _ in wanted if name not in listed])
    found = []
    for name, number in wanted:
        versions = {version.version: version for version in listed[name]}
        if number is not None and number not in versions:
            raise MutstoreError(f"{name} has no version {number}. It has {some_of(list(map(str, versions)), 20)}")
        found.append(listed[name][-1] if number is None else versions[number])
    return found


def restorable_files(store: Store) -> dict[str, list[FileVersion]]:
    removed = listed_versions(store, removed=True)
    entries = read_files(store, list(removed))
    return {name: removed[name] for name, entry in entries.items() if not is_past_restoring(entry)}


def remove_files(store: Store, names: Sequence[str], dry_run: bool) -> list[FileVersion]:
    """If one name is unknown, none is removed."""
    files = find_files(store, _whole(names))

    def hide(_: str, entry: FileEntry) -> None:
        entry.removed = entry.removed or now()

    if not dry_run:
        change_files(store, [file.name for file in files], hide)
    return files


def restore_files(store: Store, names: Sequence[str]) -> list[FileVersion]:
    names = _whole(names)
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


def _some(names: Sequence[str]) -> list[str]:
    if not names:
        raise UsageError("name at least one file. List them with: mutstore files ls")
    return list(dict.fromkeys(names))


def _whole(names: Sequence[str]) -> list[str]:
    if versioned := [name for name in names if split_version(name)[1] is not None]:
        raise UsageError(
            f"a file is removed and restored with all its versions, so give no number: {some_of(versioned)}"
        )
    return _some(names)


def _require(store: Store, unknown: list[str]) -> None:
    if unknown:
        removed = sorted(restorable_files(store).keys() & set(unknown))
        hint = f" Bring back {some_of(removed)} with: mutstore files restore." if removed else ""
        raise MutstoreError(f"no stored file is named {some_of(unknown, 20)}.{hint} List them with: mutstore files ls")
