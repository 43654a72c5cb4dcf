"""Bytes of any length, kept as compressed, checksummed chunks under a random id. A blob never changes."""

import hashlib
import os
import secrets
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import zstandard

from mutstore.errors import InputError, StoreError
from mutstore.store.cassandra.timeuuid import timestamp_of_now
from mutstore.store.protocol import Store
from mutstore.store.records import ChunkKey

BLOB_CHUNK = 1 << 18  # bytes; part of the stored format
_CHUNKS_AT_ONCE = 16


class Blob(NamedTuple):
    id: str
    size: int
    sha256: str

    @staticmethod
    def for_file(path: Path) -> "Blob":
        with path.open("rb") as file:
            return Blob(secrets.token_hex(16), path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest())

    @property
    def chunks(self) -> range:
        return range(-(-self.size // BLOB_CHUNK))

    def key(self, number: int) -> ChunkKey:
        return ChunkKey(f"blob:{self.id}", 0, number)


class DamagedBlobError(StoreError):
    pass


def write_blob(store: Store, blob: Blob, path: Path) -> None:
    digest = hashlib.sha256()

    def chunks() -> Iterator[tuple[ChunkKey, bytes]]:
        with path.open("rb") as file:
            for number, data in zip(blob.chunks, iter(partial(file.read, BLOB_CHUNK), b""), strict=False):
                digest.update(data)
                packed = zstandard.compress(data, 1)
                yield blob.key(number), _checksum(blob.key(number), packed) + packed

    store.write_chunks(None, chunks())
    if digest.hexdigest() != blob.sha256 or path.stat().st_size != blob.size:
        raise InputError(path, "the file changed while it was being stored. Try again when it is finished")


def read_blob(store: Store, blob: Blob, numbers: Iterable[int] | None = None) -> Iterator[bytes]:
    """The chunks with these numbers, or all. Each is checked before it is given."""
    return _read(store, map(blob.key, blob.chunks if numbers is None else numbers))


def read_first_chunks(store: Store, blobs: Iterable[Blob]) -> Iterator[bytes]:
    return _read(store, (blob.key(0) for blob in blobs))


def _read(store: Store, keys: Iterator[ChunkKey]) -> Iterator[bytes]:
    return (zstandard.decompress(stored[4:]) for _, stored in _checked(store, keys))


def _checked(store: Store, keys: Iterator[ChunkKey]) -> Iterator[tuple[ChunkKey, bytes]]:
    while some := list(islice(keys, _CHUNKS_AT_ONCE)):
        for key, stored in zip(some, store.read_chunks(some), strict=True):
            if stored is None or not _is_whole(key, stored):
                fault = "is missing" if stored is None else "fails its checksum"
                raise DamagedBlobError(
                    f"chunk {key.number} of a file in {store.address} {fault}. "
                    "`mutstore dimensions update` mends an index; any other file must be uploaded again"
                )
            yield key, stored


def blob_is_intact(store: Store, blob: Blob) -> bool:
    digest = hashlib.sha256()
    try:
        for data in read_blob(store, blob):
            digest.update(data)
    except DamagedBlobError:
        return False
    return digest.hexdigest() == blob.sha256


def copy_blob(source: Store, target: Store, blob: Blob) -> bool:
    """Writes the chunks that the target lacks. Says whether there were any."""
    has_written = False
    for start in blob.chunks[::_CHUNKS_AT_ONCE]:
        keys = _lacking(target, map(blob.key, blob.chunks[start : start + _CHUNKS_AT_ONCE]))
        chunks = dict(_checked(source, iter(keys)))
        target.write_chunks(None, chunks.items())
        # On Cassandra a chunk that was once deleted comes back only under a later timestamp.
        deleted = _lacking(target, keys)
        target.write_chunks(timestamp_of_now(), [(key, chunks[key]) for key in deleted])
        if _lacking(target, deleted):
            raise StoreError(f"{target.address} does not keep a file that it once deleted. Check the machines' clocks")
        has_written |= bool(keys)
    return has_written


def _lacking(store: Store, keys: Iterable[ChunkKey]) -> list[ChunkKey]:
    keys = list(keys)
    return [key for key, stored in zip(keys, store.read_chunks(keys), strict=True) if not _is_whole(key, stored)]


def _is_whole(key: ChunkKey, stored: bytes | None) -> bool:
    return isinstance(stored, bytes) and stored[:4] == _checksum(key, stored[4:])


def chunk_is_readable(store: Store, key: ChunkKey) -> bool:
    return not _lacking(store, [key])


def salvage_chunks(store: Store, keys: Sequence[ChunkKey], path: Path) -> None:
    """Writes readable chunks of one blob, each in its place, and waits until they are on disk. A gap holds zeros."""
    with path.open("wb") as file:
        for key, data in zip(keys, _read(store, iter(keys)), strict=True):
            file.seek(key.number * BLOB_CHUNK)
            file.write(data)
        file.flush()
        os.fsync(file.fileno())


def delete_blob(store: Store, blob: Blob) -> None:
    store.delete_chunks([blob.key(number) for number in blob.chunks])


def _checksum(key: ChunkKey, data: bytes) -> bytes:
    """It covers the chunk's place as well, so that a chunk under the wrong key is noticed."""
    return zlib.crc32(data, zlib.crc32(f"{key.owner}:{key.number}".encode())).to_bytes(4, "little")
