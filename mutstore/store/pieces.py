"""Reads back the pieces of a stored sample."""

from collections.abc import Callable, Iterator

from mutstore.errors import StoreError
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import DamagedPieceError, Layer, PackedPiece, unpack_part
from mutstore.store.protocol import Store
from mutstore.store.records import SampleRecord, StoredPiece


class MissingChunkError(StoreError):
    pass


UNREADABLE_PIECE = (MissingChunkError, DamagedPieceError)


def read_piece(store: Store, record: SampleRecord, stored: StoredPiece) -> PackedPiece:
    data = stored.inline
    if stored.chunks:
        chunks = [chunk for chunk in store.read_chunks(record.chunk_keys(stored)) if chunk is not None]
        if len(chunks) < len(stored.chunks):
            cause = f"{store.address} has lost part of sample {record.name}"
            raise MissingChunkError(f"{cause}. If it was just purged, ask again; else restore the store from a backup")
        data = b"".join(chunks)
    return PackedPiece(stored.layer, stored.contig, stored.region, stored.digest, data)


def read_parts(
    store: Store, record: SampleRecord, wanted: Callable[[str, int], bool] | None = None
) -> Iterator[SamplePart]:
    """The sample's parts in the order of the reference, or those of the wanted contigs and regions."""
    for stored in record.pieces:
        if stored.layer is Layer.CALLS and (wanted is None or wanted(stored.contig, stored.region)):
            yield unpack_part(read_piece(store, record, stored))
