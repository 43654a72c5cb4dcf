"""One revision of a sample as the store holds it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from mutstore.genome.dates import SampleDate
from mutstore.genome.pieces import Layer, PackedPiece, digest_of
from mutstore.genome.sample import SampleSource

CHUNK_BYTES = 512 * 1024
_INLINE_BYTES = 64 * 1024
_EPOCH = date(1970, 1, 1).toordinal()


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH


class SampleId(NamedTuple):
    """The two halves of the TimeUUID."""

    day: int  # since 1970-01-01
    tag: int  # 62 bits that tell this sample, with these calls, from every other


class ChunkKey(NamedTuple):
    owner: str
    ticket: int
    number: int


class StoredPiece(NamedTuple):
    layer: Layer
    contig: str
    region: int
    digest: str
    ticket: int  # the write that holds its chunks
    chunks: range  # empty for a piece that is inline
    inline: bytes


@dataclass(frozen=True, slots=True)
class SampleRecord:
    name: str
    ticket: int
    date: SampleDate
    metadata: Mapping[str, str]
    sources: tuple[SampleSource, ...]
    pieces: tuple[StoredPiece, ...]
    annotation: str = ""  # the digest of the one that its residues were derived with
    withdrawn: bool = False  # it only marks that the sample left the store
    passes_checksum: bool = field(default=True, compare=False)  # False if it was read and failed its checksum
    id: SampleId = field(init=False)

    def __post_init__(self) -> None:
        # All that the sliced tables say of a sample goes into its id, so rows with one id never differ.
        calls = sorted(
            (piece.contig, piece.digest) for piece in self.pieces if piece.layer in (Layer.CALLS, Layer.PROTEINS)
        )
        said = json.dumps([self.name, str(self.date), self.min_fraction, self.assumed_read, self.annotation, calls])
        tag = int(digest_of(said.encode())[:16], 16) >> 2
        object.__setattr__(self, "id", SampleId(day_number(self.date.first), tag))

    @property
    def min_fraction(self) -> float:
        return float(max(source.min_fraction for source in self.sources))

    @property
    def assumed_read(self) -> bool:
        return any(source.assumed_read for source in self.sources)

    def chunk_keys(self, piece: StoredPiece) -> list[ChunkKey]:
        return [ChunkKey(f"sample:{self.name}", piece.ticket, number) for number in piece.chunks]

    def chunks(self, piece: StoredPiece, data: bytes) -> Iterator[tuple[ChunkKey, bytes]]:
        for index, key in enumerate(self.chunk_keys(piece)):
            yield key, data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]

    def encoded(self) -> tuple[str, str, str, bytes, bool, str]:
        """The columns annotation, provenance, pieces, inline, withdrawn and checksum."""
        places = [[*piece[:5], piece.chunks.start, len(piece.chunks), len(piece.inline)] for piece in self.pieces]
        provenance = json.dumps([source._asdict() for source in self.sources])
        inline = b"".join(piece.inline for piece in self.pieces)
        columns = self.annotation, provenance, json.dumps(places), inline, self.withdrawn
        return *columns, _checksum(self.name, self.ticket, str(self.date), self.metadata, *columns)

    @staticmethod
    def decoded(
        name: str,
        ticket: int,
        date: str,
        metadata: Mapping[str, str],
        annotation: str,
        provenance: str,
        places: str,
        inline: bytes,
        withdrawn: bool,
        checksum: str,
    ) -> "SampleRecord":
        pieces, offset = [], 0
        for layer, contig, region, digest, written, first, count, size in json.loads(places):
            data = inline[offset : offset + size]
            pieces.append(StoredPiece(Layer(layer), contig, region, digest, written, range(first, first + count), data))
            offset += size
        collected, sources = SampleDate.from_iso(date), _sources(provenance)
        sound = checksum == _checksum(name, ticket, date, metadata, annotation, provenance, places, inline, withdrawn)
        return SampleRecord(
            name, ticket, collected, metadata, sources, tuple(pieces), annotation, bool(withdrawn), sound
        )


def _checksum(
    name: str,
    ticket: int,
    date: str,
    metadata: Mapping[str, str],
    annotation: str,
    provenance: str,
    places: str,
    inline: bytes,
    withdrawn: bool,
) -> str:
    said = json.dumps([name, ticket, date, sorted(metadata.items()), annotation, provenance, places])
    return digest_of(said.encode() + bytes([withdrawn]) + inline)


@lru_cache(maxsize=64)  # the samples of one file share their provenance
def _sources(provenance: str) -> tuple[SampleSource, ...]:
    return tuple(SampleSource(**source | {"contigs": tuple(source["contigs"])}) for source in json.loads(provenance))


def place_pieces(pieces: Iterable[PackedPiece], ticket: int) -> list[StoredPiece]:
    """Gives each piece its place: in the record while there is room, which saves a read, and else in chunks."""
    stored, room, chunk_count = [], _INLINE_BYTES, 0
    for layer, contig, region, digest, data in pieces:
        if layer is not Layer.DEPTH and len(data) <= room:
            room -= len(data)
            stored.append(StoredPiece(layer, contig, region, digest, ticket, range(0), data))
        else:
            chunks = range(chunk_count, chunk_count + -(-len(data) // CHUNK_BYTES))
            chunk_count = chunks.stop
            stored.append(StoredPiece(layer, contig, region, digest, ticket, chunks, b""))
    return stored


def chunk_keys_of(records: Iterable[SampleRecord]) -> list[ChunkKey]:
    return list({key for record in records for piece in record.pieces for key in record.chunk_keys(piece)})
