"""Keeps every annotation that a store has had, each under its digest."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

import zstandard

from mutstore.errors import DamagedStoreError
from mutstore.genome.annotation import Annotation
from mutstore.genome.pieces import DECOMPRESSION_ERRORS, digest_of
from mutstore.store.protocol import Store
from mutstore.store.records import CHUNK_BYTES, ChunkKey

if TYPE_CHECKING:
    from mutstore.store.settings import Settings

_MOST_CACHED = 8
_cached: dict[tuple[str, str], Annotation] = {}


def write_annotation(store: Store, ticket: int, annotation: Annotation) -> None:
    data = zstandard.compress(annotation.encoded())
    starts = enumerate(range(0, len(data), CHUNK_BYTES))
    store.write_chunks(ticket, ((_key(annotation.digest, n), data[at : at + CHUNK_BYTES]) for n, at in starts))


def read_annotation(store: Store, settings: "Settings", digest: str) -> Annotation:
    """The empty digest gives an annotation of no genes."""
    if not digest:
        return Annotation(settings.reference, ())
    known = settings.store_id, digest
    if known not in _cached:
        if len(_cached) >= _MOST_CACHED:
            _cached.clear()
        if (encoded := encoded_annotation(store, digest)) is None:
            raise DamagedStoreError(store.address, "its annotation is lost or fails its checksum")
        _cached[known] = Annotation.decoded(settings.reference, encoded)
    return _cached[known].on(settings.reference)


def annotation_chunks(store: Store, digest: str) -> Iterator[tuple[ChunkKey, bytes]]:
    for number in count():
        (chunk,) = store.read_chunks([_key(digest, number)])
        if chunk is None:
            return
        yield _key(digest, number), chunk


def encoded_annotation(store: Store, digest: str) -> bytes | None:
    """None if it is not whole."""
    with suppress(*DECOMPRESSION_ERRORS):
        encoded = zstandard.decompress(b"".join(chunk for _, chunk in annotation_chunks(store, digest)))
        if digest_of(encoded) == digest:
            return encoded
    return None


def _key(digest: str, number: int) -> ChunkKey:
    return ChunkKey(f"annotation:{digest}", 0, number)
