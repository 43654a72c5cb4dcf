"""Reads back the pieces of a stored sample, from its record or from chunks."""

from collections.abc import Callable, Iterator

from mutstore.errors import StoreError
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import DamagedPieceError, Layer, PackedPiece, content_of, unpack_part, unpack_sequence
from mutstore.genome.reference import Reference
from mutstore.store.protocol import Store
from mutstore.store.records import SampleRecord, StoredPiece


class MissingChunkError(StoreError):
    """A record names a chunk that is not there: the sample was just purged, or the store is damaged."""


UNREADABLE_PIECE = (MissingChunkError, DamagedPieceError)


def read_piece(store: Store, record: SampleRecord, stored: StoredPiece) -> PackedPiece:
    """The piece's packed bytes. They are checked against their digest when they are unpacked."""
    data = stored.inline
    if stored.chunks:
        chunks = [chunk for chunk in store.read_chunks(record.chunk_keys(stored)) if chunk is not None]
        if len(chunks) < len(stored.chunks):
            cause = f"{store.address} has lost part of sample {record.name}"
            raise MissingChunkError(f"{cause}. If it was just purged, ask again; else restore the store from a backup")
        data = b"".join(chunks)
    return PackedPiece(stored.layer, stored.contig, stored.region, stored.digest, data)


def read_parts(
    store: Store, record: SampleRecord, keep_region: Callable[[str, int], bool] | None = None
) -> Iterator[SamplePart]:
    """The sample's calls and unread stretches, a region at a time in the order of the reference.

    `keep_region` is given a contig and a region's number, and says whether to read that region.
    """
    for stored in record.pieces:
        if stored.layer is Layer.CALLS and (keep_region is None or keep_region(stored.contig, stored.region)):
            yield unpack_part(read_piece(store, record, stored))


def piece_is_sound(reference: Reference, piece: PackedPiece) -> bool:
    """Whether the piece unpacks and matches its digest."""
    try:
        if piece.layer is Layer.SEQUENCE:
            unpack_sequence(reference, piece)
        else:
            content_of(piece)
    except DamagedPieceError:
        return False
    return True
