"""A record's lists of sources and pieces, where they are too long for its row.

With many contigs they pass the 16 MiB that Cassandra takes in one request. The row then holds only a count of chunks,
numbered from -1 down. They are written after the row and before its other chunks, and deleted in the opposite order.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import zstandard

from mutstore.genome.sample import SampleSource
from mutstore.store.records import CHUNK_BYTES, ChunkKey, SampleRecord

_LONGEST_IN_ROW = 1 << 20
# Stands for lists that are not all written yet, or already deleted. It fails the record's checksum.
_NO_LISTS = json.dumps([SampleSource("", "", (), 0, False, {}, "")._asdict()]), "[]"


def split_record(record: SampleRecord) -> tuple[tuple[Any, ...], list[tuple[ChunkKey, bytes]]]:
    """The columns of `SampleRecord.encoded` as the row has them, and the chunks."""
    annotation, provenance, pieces, *rest = columns = record.encoded()
    if len(provenance) + len(pieces) <= _LONGEST_IN_ROW:
        return columns, []
    data = zstandard.compress(f"{provenance}\n{pieces}".encode())
    chunks = [data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)]
    count = str(len(chunks))
    return (annotation, "", count, *rest), list(
        zip(list_chunk_keys(record.name, record.ticket, count), chunks, strict=True)
    )


def joined_row(row: Sequence[Any], read_chunks: Callable[[list[ChunkKey]], list[bytes | None]]) -> Sequence[Any]:
    """A row of `samples`, with its lists in their columns."""
    name, ticket, date, metadata, annotation, _, pieces, *rest = row
    if not (keys := list_chunk_keys(name, ticket, pieces)):
        return row
    try:
        data = zstandard.decompress(b"".join(filter(None, read_chunks(keys))))
        provenance, _, pieces = data.decode(errors="replace").partition("\n")
    except zstandard.ZstdError:
        provenance, pieces = _NO_LISTS
    return name, ticket, date, metadata, annotation, provenance, pieces, *rest


def list_chunk_keys(name: str, ticket: int, pieces: str | None) -> list[ChunkKey]:
    count = int(pieces) if pieces and pieces.isdecimal() else 0
    return [ChunkKey(f"sample:{name}", ticket, -number) for number in range(1, count + 1)]
