"""Blobs: the bytes of stored files, job plans and results.

A blob has a random id and never changes, so writing one needs no lease. It is cut into chunks, and each chunk is stored
as a four-byte checksum followed by the compressed bytes.
"""

import hashlib
import math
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
    """The name of a blob, with what is needed to check it. Whoever keeps this can find all of its chunks."""

    id: str
    size: int
    sha256: str

    @staticmethod
    def for_file(path: Path) -> "Blob":
        """A new name for the file's bytes. Nothing is stored until `write_blob`."""
        with path.open("rb") as file:
            return Blob(secrets.token_hex(16), path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest())

    @property
    def chunks(self) -> range:
        return range(math.ceil(self.size / BLOB_CHUNK))

    def key(self, number: int) -> ChunkKey:
        return ChunkKey(f"blob:{self.id}", 0, number)


class DamagedBlobError(StoreError):
    """A chunk of a blob is missing or fails its checksum."""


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
    """The bytes of the chunks with these numbers, or of all. Each chunk is checked as it is read."""
    return _read_decompressed(store, map(blob.key, blob.chunks if numbers is None else numbers))


def read_first_chunks(store: Store, blobs: Iterable[Blob]) -> Iterator[bytes]:
    return _read_decompressed(store, (blob.key(0) for blob in blobs))


def _read_decompressed(store: Store, keys: Iterator[ChunkKey]) -> Iterator[bytes]:
    return (zstandard.decompress(stored[4:]) for _, stored in _read_checked(store, keys))


def _read_checked(store: Store, keys: Iterator[ChunkKey]) -> Iterator[tuple[ChunkKey, bytes]]:
    while batch := list(islice(keys, _CHUNKS_AT_ONCE)):
        for key, stored in zip(batch, store.read_chunks(batch), strict=True):
            if stored is None or not _passes_checksum(key, stored):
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
    """Writes the chunks that the target lacks. Returns whether there were any."""
    has_written = False
    for start in blob.chunks[::_CHUNKS_AT_ONCE]:
        keys = _missing_or_damaged(target, map(blob.key, blob.chunks[start : start + _CHUNKS_AT_ONCE]))
        chunks = dict(_read_checked(source, iter(keys)))
        target.write_chunks(None, chunks.items())
        # On Cassandra a chunk that was once deleted comes back only under a later timestamp.
        deleted = _missing_or_damaged(target, keys)
        target.write_chunks(timestamp_of_now(), [(key, chunks[key]) for key in deleted])
        if _missing_or_damaged(target, deleted):
            raise StoreError(f"{target.address} does not keep a file that it once deleted. Check the machines' clocks")
        has_written |= bool(keys)
    return has_written


def _missing_or_damaged(store: Store, keys: Iterable[ChunkKey]) -> list[ChunkKey]:
    keys = list(keys)
    return [key for key, stored in zip(keys, store.read_chunks(keys), strict=True) if not _passes_checksum(key, stored)]


def _passes_checksum(key: ChunkKey, stored: bytes | None) -> bool:
    return isinstance(stored, bytes) and stored[:4] == _checksum(key, stored[4:])


def chunk_is_readable(store: Store, key: ChunkKey) -> bool:
    return not _missing_or_damaged(store, [key])


def salvage_chunks(store: Store, keys: Sequence[ChunkKey], path: Path) -> None:
    """Writes readable chunks of one blob, each in its place, and waits until they are on disk. A gap holds zeros."""
    with path.open("wb") as file:
        for key, data in zip(keys, _read_decompressed(store, iter(keys)), strict=True):
            file.seek(key.number * BLOB_CHUNK)
            file.write(data)
        file.flush()
        os.fsync(file.fileno())


def delete_blob(store: Store, blob: Blob) -> None:
    store.delete_chunks([blob.key(number) for number in blob.chunks])


def _checksum(key: ChunkKey, data: bytes) -> bytes:
    """Covers the chunk's key as well as its bytes, so that a chunk under the wrong key is noticed."""
    return zlib.crc32(data, zlib.crc32(f"{key.owner}:{key.number}".encode())).to_bytes(4, "little")
