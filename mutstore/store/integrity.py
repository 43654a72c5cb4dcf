"""Checks stored bytes against the digests that they were stored with."""

import hashlib
from collections.abc import Iterable, Iterator

from mutstore.errors import DamagedStoreError
from mutstore.genome.pieces import DamagedPieceError, Layer, PackedPiece, content_of, unpack_sequence
from mutstore.genome.reference import Reference
from mutstore.store.annotations import encoded_annotation
from mutstore.store.protocol import Store, Version
from mutstore.store.settings import Settings


def is_sound(reference: Reference, piece: PackedPiece) -> bool:
    try:
        unpack_sequence(reference, piece) if piece.layer is Layer.SEQUENCE else content_of(piece)
    except DamagedPieceError:
        return False
    return True


def reference_is_sound(store: Store, reference: Reference) -> bool:
    digest = hashlib.sha256()
    try:
        for contig in reference.lengths:
            digest.update(f">{contig}\n".encode())
            for region in reference.regions(contig):
                digest.update(reference.fetch(contig, *reference.bounds(contig, region)).encode())
    except DamagedStoreError:
        return False
    return digest.hexdigest() == store.read_settings("store").get("reference_sha256")


def annotations_of(settings: Settings, log: Iterable[Version]) -> list[str]:
    return sorted({settings.first_annotation, *(version.annotation for version in log)} - {""})


def damaged_annotations(store: Store, digests: Iterable[str]) -> Iterator[str]:
    return (digest for digest in digests if encoded_annotation(store, digest) is None)
