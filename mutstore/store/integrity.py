"""Checks stored bytes against the digests that they were stored with."""

import hashlib
import struct
from collections.abc import Iterable, Iterator

import zstandard

from mutstore.genome.pieces import Layer, Piece, digest_of, unpack_sequence
from mutstore.genome.reference import Reference
from mutstore.store.annotations import annotation_chunks
from mutstore.store.protocol import Store, Version
from mutstore.store.settings import MissingRegionError, Settings

_NOT_A_FRAME = (zstandard.ZstdError, struct.error, MemoryError, ValueError, TypeError)  # it may claim any size


def is_sound(reference: Reference, piece: Piece) -> bool:
    try:
        if piece.layer is Layer.SEQUENCE:
            return digest_of(unpack_sequence(reference, piece).letters.upper()) == piece.digest
        return digest_of(zstandard.decompress(piece.data)) == piece.digest
    except _NOT_A_FRAME:
        return False


def reference_is_sound(store: Store, reference: Reference) -> bool:
    digest = hashlib.sha256()
    try:
        for contig in reference.lengths:
            digest.update(f">{contig}\n".encode())
            for region in reference.regions(contig):
                digest.update(reference.fetch(contig, *reference.bounds(contig, region)).encode())
    except (MissingRegionError, *_NOT_A_FRAME):
        return False
    return digest.hexdigest() == store.read_settings("store").get("reference_sha256")


def annotations_of(settings: Settings, log: Iterable[Version]) -> list[str]:
    return sorted({settings.first_annotation, *(version.annotation for version in log)} - {""})


def damaged_annotations(store: Store, digests: Iterable[str]) -> Iterator[str]:
    for digest in digests:
        data = b"".join(chunk for _, chunk in annotation_chunks(store, digest))
        try:
            if digest_of(zstandard.decompress(data)) != digest:
                yield digest
        except _NOT_A_FRAME:
            yield digest
