"""The register of stored files: one entry for each name, which lists the file's versions.

A file's bytes are a blob. The entry names a blob as unlisted before its first chunk is written, and again before its
chunks are deleted. So a crash never leaves a half-written file in a listing, and `sweep_blobs` can find what it left.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import StoreError
from mutstore.store.blobs import Blob, blob_is_intact, delete_blob, write_blob
from mutstore.store.lease import has_died, new_holder
from mutstore.store.protocol import EntrySwap, Store
from mutstore.store.registers import FILES_REGISTER

_NAMES_AT_ONCE = 100
_LONGEST_UPLOAD = timedelta(days=2)


class FileVersion(NamedTuple):
    name: str
    version: int
    added: str  # in ISO 8601, UTC
    content: Blob
    dimensions: Blob | None = None  # the index of a source VCF (see vcf_index.py). Other files have none
    is_result: bool = False
    ticket: int = 0  # of the load that brought the file, which is hidden until that load commits. 0 for an upload

    @property
    def blobs(self) -> list[Blob]:
        return [self.content, self.dimensions] if self.dimensions else [self.content]

    @staticmethod
    def from_json(row: Sequence[object]) -> "FileVersion":
        return FileVersion(*(Blob(*cell) if isinstance(cell, list) else cell for cell in row))  # type: ignore[arg-type]


class UnlistedBlob(NamedTuple):
    """A blob that belongs to no version, because it is still being written or is about to be deleted."""

    blob: Blob
    writer: str = ""  # the process that is writing it. Empty if it is to be deleted
    since: str = ""

    @property
    def is_abandoned(self) -> bool:
        return not self.writer or has_died(self.writer) or age(self.since) > _LONGEST_UPLOAD


@dataclass
class FileEntry:
    """All that is recorded under one name. The fields' names are the keys of the stored JSON."""

    versions: list[FileVersion] = field(default_factory=list)  # oldest first
    removed: str = ""  # when the user removed the file. Empty if it is listed
    loose: list[UnlistedBlob] = field(default_factory=list)

    @property
    def next_version(self) -> int:
        return max((version.version for version in self.versions), default=0) + 1

    def is_writing(self, blob: Blob) -> bool:
        """Whether the blob is unlisted and has not been marked for deletion."""
        return any(unlisted.blob == blob and unlisted.writer for unlisted in self.loose)

    def drop(self, versions: Sequence[FileVersion]) -> None:
        """Unlists these versions. The next `sweep_blobs` deletes their bytes, unless another version shares them."""
        blobs_before = {blob for version in self.versions for blob in version.blobs}
        self.versions = [version for version in self.versions if version not in versions]
        unused = blobs_before.difference(*(version.blobs for version in self.versions))
        self.loose += map(UnlistedBlob, sorted(unused))

    def adopt(self, version: FileVersion) -> None:
        """Lists a version that `write_unlisted` wrote. It replaces any version with the same number."""
        if not all(map(self.is_writing, version.blobs)):
            raise StoreError(f"the upload of {version.name} stalled and was cleared away. Run it again")
        self.loose = [unlisted for unlisted in self.loose if unlisted.blob not in version.blobs]
        self.drop([other for other in self.versions if other.version == version.version])
        self.versions = sorted([*self.versions, version])

    def encoded(self) -> str | None:
        """None if nothing is left, so that the entry is deleted."""
        return json.dumps(vars(self)) if self.versions or self.loose else None

    @staticmethod
    def decoded(value: str | None) -> "FileEntry":
        if value is None:
            return FileEntry()
        fields = json.loads(value)
        loose = [UnlistedBlob(Blob(*blob), *rest) for blob, *rest in fields["loose"]]
        return FileEntry(list(map(FileVersion.from_json, fields["versions"])), fields["removed"], loose)


class NewFile(NamedTuple):
    """A local file that is ready to be stored as it is."""

    name: str
    content: Path
    dimensions: Path | None = None  # its index, if it is a source VCF
    is_result: bool = False
    change: str = ""  # what was done to the user's file, in words for a note


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def age(timestamp: str) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(timestamp)


def read_files(store: Store, names: Sequence[str] | None = None) -> dict[str, FileEntry]:
    """The entries as they are stored, including what is removed, unlisted or not yet committed."""
    entries = store.read_entries(FILES_REGISTER, names)
    return {name: FileEntry.decoded(value) for name, value in sorted(entries.items())}


def committed_tickets(store: Store) -> set[int]:
    """The values of `FileVersion.ticket` with which a version counts."""
    _, log = store.read_log()
    return {0} | {version.ticket for version in log}


def listed_versions(
    store: Store, names: Sequence[str] | None = None, *, removed: bool = False
) -> dict[str, list[FileVersion]]:
    """The versions that users see, by name, oldest first. With `removed`, those of the removed files instead."""
    committed = committed_tickets(store)
    listed = {}
    for name, entry in read_files(store, names).items():
        versions = [version for version in entry.versions if version.ticket in committed]
        if versions and bool(entry.removed) == removed:
            listed[name] = versions
    return listed


def change_files(store: Store, names: Sequence[str], change: Callable[[str, FileEntry], None]) -> None:
    """Has `change` edit each entry in place, and stores the result. It is called again if another writer came first."""
    for start in range(0, len(names), _NAMES_AT_ONCE):
        while not _try_change(store, names[start : start + _NAMES_AT_ONCE], change):
            pass


def _try_change(store: Store, names: Sequence[str], change: Callable[[str, FileEntry], None]) -> bool:
    stored = store.read_entries(FILES_REGISTER, names)
    swaps = {}
    for name in names:
        old_value = stored.get(name)
        entry = FileEntry.decoded(old_value)
        change(name, entry)
        new_value = entry.encoded()
        if new_value != old_value:
            swaps[name] = EntrySwap(old_value, new_value)
    return store.swap_entries(FILES_REGISTER, swaps)


def write_unlisted(store: Store, files: Sequence[NewFile]) -> list[FileVersion]:
    """Writes the bytes of files with different names. The versions that it returns are not yet listed or numbered."""
    versions = {}
    for file in files:
        index = Blob.for_file(file.dimensions) if file.dimensions else None
        versions[file.name] = FileVersion(file.name, 0, now(), Blob.for_file(file.content), index, file.is_result)
    writer = new_holder()

    def announce(name: str, entry: FileEntry) -> None:
        announced = [unlisted.blob for unlisted in entry.loose]
        entry.loose += [UnlistedBlob(blob, writer, now()) for blob in versions[name].blobs if blob not in announced]

    change_files(store, list(versions), announce)
    for file in files:
        for blob, path in zip(versions[file.name].blobs, filter(None, [file.content, file.dimensions]), strict=True):
            write_blob(store, blob, path)
    return list(versions.values())


def publish_versions(store: Store, written: Sequence[FileVersion]) -> list[FileVersion]:
    """Lists what `write_unlisted` wrote, each as the newest version of its name. Returns them with their numbers."""
    versions = {version.name: version for version in written}

    def add(name: str, entry: FileEntry) -> None:
        if versions[name] in entry.versions:  # an earlier try did land, and another writer came after it
            return
        versions[name] = versions[name]._replace(version=entry.next_version)
        entry.adopt(versions[name])
        entry.removed = ""

    change_files(store, list(versions), add)
    return list(versions.values())


def republish_unchanged(store: Store, files: Sequence[NewFile]) -> dict[str, FileVersion]:
    """Gives a new version, which shares the stored bytes, to each file that equals the newest version of its name."""
    listed = listed_versions(store, [file.name for file in files])
    unchanged = {
        file.name: listed[file.name][-1]
        for file in files
        if file.name in listed and _is_stored_as(store, file, listed[file.name][-1])
    }
    republished: dict[str, FileVersion] = {}

    def add(name: str, entry: FileEntry) -> None:
        republished.pop(name, None)  # from a try that another writer beat
        if unchanged[name] in entry.versions:
            republished[name] = unchanged[name]._replace(version=entry.next_version, added=now(), ticket=0)
            entry.versions.append(republished[name])
            entry.removed = ""

    change_files(store, list(unchanged), add)
    return republished


def _is_stored_as(store: Store, file: NewFile, version: FileVersion) -> bool:
    """The stored chunks are checked too, since uploading again is how a user mends a damaged file."""
    if version.content.size != file.content.stat().st_size:
        return False
    digests = [Blob.for_file(path).sha256 for path in (file.content, file.dimensions) if path]
    if digests != [blob.sha256 for blob in version.blobs]:
        return False
    return all(blob_is_intact(store, blob) for blob in version.blobs)


def replace_index(store: Store, file: FileVersion, index: Path) -> None:
    """The index goes in a new blob, since in Cassandra a chunk that was once deleted cannot be written again."""
    new_index = write_unlisted(store, [NewFile(file.name, index)])[0].content

    def replace(_: str, entry: FileEntry) -> None:
        outdated = [version for version in entry.versions if version.dimensions == file.dimensions]
        if outdated and entry.is_writing(new_index):
            entry.loose = [unlisted for unlisted in entry.loose if unlisted.blob != new_index]
            mended = [version._replace(dimensions=new_index) for version in outdated]
            entry.versions = sorted([*entry.versions, *mended])
            entry.drop(outdated)

    change_files(store, [file.name], replace)
    sweep_blobs(store, [file.name])


def sweep_blobs(store: Store, names: Sequence[str] | None = None) -> None:
    """Deletes the bytes of dropped versions and of uploads that broke off."""
    to_delete: dict[str, list[UnlistedBlob]] = {}

    def mark(name: str, entry: FileEntry) -> None:
        entry.loose = [UnlistedBlob(unlisted.blob) if unlisted.is_abandoned else unlisted for unlisted in entry.loose]
        to_delete[name] = [unlisted for unlisted in entry.loose if not unlisted.writer]

    def forget(name: str, entry: FileEntry) -> None:
        entry.loose = [unlisted for unlisted in entry.loose if unlisted not in to_delete[name]]

    change_files(store, [name for name, entry in read_files(store, names).items() if entry.loose], mark)
    for blobs in to_delete.values():
        for unlisted in blobs:
            delete_blob(store, unlisted.blob)
    change_files(store, list(to_delete), forget)
