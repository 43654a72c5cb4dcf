"""The column lists of Cassandra's tables, and the decoding of their rows."""

import zlib
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from mutstore.genome.dates import SampleDate
from mutstore.store.cassandra.timeuuid import id_of
from mutstore.store.protocol import SampleChange, SlicedTable
from mutstore.store.records import SampleRecord

CHANGE_BUCKETS = 32
CHANGE_COLUMNS = "name, date, sample_id, previous_ticket, previous_id, withdrawn"
RECORD_COLUMNS = "name, ticket, date, metadata, annotation, provenance, pieces, inline, withdrawn, checksum"
LISTING_COLUMNS = "contig, bin, position, mutation, stop, bases"


def bucket_of(name: str) -> int:
    """The partition of `changes` that a sample goes in. One write's samples are spread over several, to bound their
    size.
    """
    return zlib.crc32(name.encode()) % CHANGE_BUCKETS


def change_of(
    name: str, date: str, uuid: UUID, previous_ticket: int | None, previous_uuid: UUID | None, withdrawn: bool
) -> SampleChange:
    """Decodes the `CHANGE_COLUMNS` of a row."""
    previous_id = id_of(previous_uuid) if previous_uuid else None
    return SampleChange(name, SampleDate.from_iso(date), id_of(uuid), previous_ticket, previous_id, withdrawn)


def record_of(name: str, ticket: int, date: str, metadata: Mapping[str, str] | None, *encoded: Any) -> SampleRecord:
    """Decodes the `RECORD_COLUMNS` of a row."""
    return SampleRecord.decoded(name, ticket, date, dict(metadata or {}), *encoded)


def where_equal(*columns: str) -> str:
    return " AND ".join(f"{column} = ?" for column in columns)


def partition_columns(table: SlicedTable) -> list[str]:
    return [*table.key_columns, "year", "precision"]


def value_columns(table: SlicedTable) -> list[str]:
    """The fields of the table's rows, without the two of the sample id."""
    return list(table.row.names or ())[2:]
