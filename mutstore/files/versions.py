"""The stored files: one entry for each name, which lists its versions.

A blob is entered as loose before its first chunk is written, and again before it is deleted. So a crash leaves nothing
that is listed in part, and nothing that `sweep` cannot find.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    dimensions: Blob | None = None  # only a source VCF has them
    is_result: bool = False
    ticket: int = 0  # of the load that brought it, if any: it counts only once that is committed

    @property
    def blobs(self) -> list[Blob]:
        return [self.content, *([self.dimensions] if self.dimensions else [])]

    @staticmethod
    def from_json(row: Sequence[object]) -> "FileVersion":
        return FileVersion(*(Blob(*cell) if isinstance(cell, list) else cell for cell in row))  # type: ignore[arg-type]


class UnlistedBlob(NamedTuple):
    blob: Blob
    writer: str = ""  # none if it is to be deleted
    since: str = ""

    @property
    def is_abandoned(self) -> bool:
        return not self.writer or has_died(self.writer) or age(self.since) > _LONGEST_UPLOAD


@dataclass
class FileEntry:
    versions: list[FileVersion] = field(default_factory=list)  # oldest first
    removed: str = ""  # when
    loose: list[UnlistedBlob] = field(default_factory=list)

    def drop(self, versions: Sequence[FileVersion]) -> None:
        """The next `sweep` deletes their bytes, unless another version shares them."""
        before = {blob for version in self.versions for blob in version.blobs}
        self.versions = [version for version in self.versions if version not in versions]
        self.loose += map(UnlistedBlob, sorted(before.difference(*(version.blobs for version in self.versions))))

    def adopt(self, version: FileVersion) -> None:
        """Lists a version that `write_loose` wrote, in the place of one with its number."""
        if {loose.blob for loose in self.loose if loose.writer} >= set(version.blobs):
            self.loose = [loose for loose in self.loose if loose.blob not in version.blobs]
            self.drop([other for other in self.versions if other.version == version.version])
            self.versions = sorted([*self.versions, version])
        else:
            raise StoreError(f"the upload of {version.name} stalled and was cleared away. Run it again")

    def encoded(self) -> str | None:
        return json.dumps(vars(self)) if self.versions or self.loose else None

    @staticmethod
    def decoded(value: str | None) -> "FileEntry":
        if value is None:
            return FileEntry()
        fields = json.loads(value)
        loose = [UnlistedBlob(Blob(*blob), *rest) for blob, *rest in fields["loose"]]
        return FileEntry(list(map(FileVersion.from_json, fields["versions"])), fields["removed"], loose)


class NewFile(NamedTuple):
    """Local files, ready to be stored as they are."""

    name: str
    content: Path
    dimensions: Path | None = None
    is_result: bool = False
    change: str = ""  # what was done to the user's file, in words


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def age(moment: str) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(moment)


def read_files(store: Store, names: Sequence[str] | None = None) -> dict[str, FileEntry]:
    """As stored, with what is removed, loose or not committed."""
    return {name: FileEntry.decoded(value) for name, value in sorted(store.read_entries(FILES_REGISTER, names).items())}


def listed_versions(
    store: Store, names: Sequence[str] | None = None, *, removed: bool = False
) -> dict[str, list[FileVersion]]:
    """What users see, or else what they removed, by name, oldest first."""
    committed = {0} | {version.ticket for version in store.read_log()[1]}
    entries = {name: entry for name, entry in read_files(store, names).items() if bool(entry.removed) == removed}
    listed = {name: [v for v in entry.versions if v.ticket in committed] for name, entry in entries.items()}
    return {name: versions for name, versions in listed.items() if versions}


def change_files(store: Store, names: Sequence[str], change: Callable[[str, FileEntry], None]) -> None:
    """`change` edits an entry in place. It is called again if another writer came first."""
    for start in range(0, len(names), _NAMES_AT_ONCE):
        some = names[start : start + _NAMES_AT_ONCE]
        while not store.swap_entries(
            FILES_REGISTER, dict(_swaps(store.read_entries(FILES_REGISTER, some), some, change))
        ):
            pass


def _swaps(
    found: Mapping[str, str], names: Sequence[str], change: Callable[[str, FileEntry], None]
) -> Iterator[tuple[str, EntrySwap]]:
    for name in names:
        change(name, entry := FileEntry.decoded(found.get(name)))
        if entry.encoded() != found.get(name):
            yield name, EntrySwap(found.get(name), entry.encoded())


def write_unlisted(store: Store, files: Sequence[NewFile]) -> list[FileVersion]:
    """Writes files of different names, and lists none. The versions have no number yet."""
    versions = {
        name: FileVersion(name, 0, now(), Blob.for_file(content), Blob.for_file(index) if index else None, is_result)
        for name, content, index, is_result, _ in files
    }
    writer = new_holder()

    def announce(name: str, entry: FileEntry) -> None:
        known = [loose.blob for loose in entry.loose]
        entry.loose += [UnlistedBlob(blob, writer, now()) for blob in versions[name].blobs if blob not in known]

    change_files(store, list(versions), announce)
    for file in files:
        for blob, path in zip(versions[file.name].blobs, filter(None, [file.content, file.dimensions]), strict=True):
            write_blob(store, blob, path)
    return list(versions.values())


def publish_versions(store: Store, written: Sequence[FileVersion]) -> list[FileVersion]:
    """Lists each as the newest version of its name, and returns them with their numbers."""
    versions = {version.name: version for version in written}

    def add(name: str, entry: FileEntry) -> None:
        if versions[name] not in entry.versions:  # else an earlier try landed, and another writer came after it
            versions[name] = versions[name]._replace(version=max((v.version for v in entry.versions), default=0) + 1)
            entry.adopt(versions[name])
            entry.removed = ""

    change_files(store, list(versions), add)
    return list(versions.values())


def republish_unchanged(store: Store, files: Sequence[NewFile]) -> dict[str, FileVersion]:
    """Lists each file that equals the newest version of its name as a further one, which shares its blobs."""
    listed = listed_versions(store, [file.name for file in files])
    same = {file.name: listed[file.name][-1] for file in files if _is_stored(store, file, listed.get(file.name, []))}
    repeated: dict[str, FileVersion] = {}

    def add(name: str, entry: FileEntry) -> None:
        repeated.pop(name, None)
        if same[name] in entry.versions:
            repeated[name] = same[name]._replace(version=entry.versions[-1].version + 1, added=now(), ticket=0)
            entry.versions.append(repeated[name])
            entry.removed = ""

    change_files(store, list(same), add)
    return repeated


def replace_index(store: Store, file: FileVersion, index: Path) -> None:
    """Under a new id, since in Cassandra a chunk that was once deleted cannot be written again."""
    new = write_unlisted(store, [NewFile(file.name, index)])[0].content

    def replace(_: str, entry: FileEntry) -> None:
        sharing = [version for version in entry.versions if version.dimensions == file.dimensions]
        if sharing and any(loose.blob == new and loose.writer for loose in entry.loose):
            entry.loose = [loose for loose in entry.loose if loose.blob != new]
            entry.versions = sorted([*entry.versions, *(v._replace(dimensions=new) for v in sharing)])
            entry.drop(sharing)

    change_files(store, [file.name], replace)
    sweep_blobs(store, [file.name])


def _is_stored(store: Store, file: NewFile, versions: Sequence[FileVersion]) -> bool:
    """The stored chunks are checked too, since uploading again is how a damaged file is mended."""
    if not versions or versions[-1].content.size != file.content.stat().st_size:
        return False
    digests = [Blob.for_file(path).sha256 for path in (file.content, file.dimensions) if path]
    blobs = versions[-1].blobs
    return digests == [blob.sha256 for blob in blobs] and all(blob_is_intact(store, blob) for blob in blobs)


def sweep_blobs(store: Store, names: Sequence[str] | None = None) -> None:
    """Deletes the bytes of dropped versions and of uploads that broke off."""
    doomed: dict[str, list[UnlistedBlob]] = {}

    def doom(name: str, entry: FileEntry) -> None:
        entry.loose = [UnlistedBlob(loose.blob) if loose.is_abandoned else loose for loose in entry.loose]
        doomed[name] = [loose for loose in entry.loose if not loose.writer]

    def forget(name: str, entry: FileEntry) -> None:
        entry.loose = [loose for loose in entry.loose if loose not in doomed[name]]

    change_files(store, [name for name, entry in read_files(store, names).items() if entry.loose], doom)
    for loose in (loose for own in doomed.values() for loose in own):
        delete_blob(store, loose.blob)
    change_files(store, list(doomed), forget)


# JOINED: Two small registers that tie samples to stored files.
