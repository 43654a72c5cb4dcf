"""The Store protocol on Cassandra. schema/ describes the tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC
from itertools import starmap
from typing import Any

import numpy as np
from cassandra import ConsistencyLevel
from cassandra.query import BatchStatement, BatchType
from numpy.typing import NDArray

from mutstore.errors import StoreError
from mutstore.genome.dates import Precision
from mutstore.schema import FORMAT_VERSION
from mutstore.store.address import Address, CassandraAddress
from mutstore.store.cassandra import long_lists
from mutstore.store.cassandra.batches import batches, sliced_rows
from mutstore.store.cassandra.client import Client
from mutstore.store.cassandra.entries import read_entries, swap_entries
from mutstore.store.cassandra.rows import (
    CHANGE,
    CHANGE_BUCKETS,
    LISTED,
    RECORD,
    bucket_of,
    change_of,
    equal,
    fields_of,
    partition_of,
    record_of,
)
from mutstore.store.cassandra.scrub import forget_last_swaps, scrub_nodes
from mutstore.store.cassandra.slices import read_slices
from mutstore.store.cassandra.timeuuid import timestamp_of_now, uuid_of
from mutstore.store.cassandra.writes import delete, delete_changes, insert_into, write
from mutstore.store.connect import PickledAsAddress
from mutstore.store.protocol import (
    SAMPLES_BY_DATE,
    Change,
    Head,
    Listed,
    RowGroup,
    Shelf,
    Slice,
    SlicedTable,
    Swap,
    Version,
)
from mutstore.store.records import ChunkKey, SampleRecord, chunks_of

_NAMES_IN_QUERY = 20
_HEAD = "turn, holder, last_ticket, pending_ticket"
_VERSION = "version, ticket, committed, summary, added, replaced, annotation, mark, withdrawn, purged, reason"
_CHUNK = "owner = ? AND ticket = ? AND number = ?"


class CassandraStore(PickledAsAddress):
    def __init__(self, address: CassandraAddress, client: Client | None = None) -> None:
        self.client = client or Client(address)
        self.address: Address = self.client.address
        self.why_not_scrubbed = ""  # by the last `scrub`
        keyspace = self.client.cluster.metadata.keyspaces.get(address.keyspace)
        if keyspace is None or "settings" not in keyspace.tables:
            self.close()
            raise StoreError(f"there is no store at {address}. Create one with: `mutstore.init(reference=FASTA)`")
        self.client.use_keyspace()

    def close(self) -> None:
        self.client.close()

    def upgrade(self) -> None:
        if self.read_settings("store").get("format_version") == "1":  # the tables are the same
            self.write_settings("store", {"format_version": str(FORMAT_VERSION)})

    def read_settings(self, section: str) -> dict[str, str]:
        return dict(self.client.rows("SELECT name, value FROM settings WHERE section = ?", section))

    def write_settings(self, section: str, values: Mapping[str, str]) -> None:
        query = insert_into("settings", "section, name, value", stamped=False)
        write(self.client, query, [(section, name, value) for name, value in values.items()], lambda row: section)

    def read_log(self, first: int = 1) -> tuple[Head, list[Version]]:
        # Newest first, so the head and the latest versions come in one page, which Cassandra reads at one moment.
        query = f"SELECT {_HEAD}, {_VERSION} FROM versions WHERE log = 'main'"
        # A range of no rows has no static columns either.
        rows = (first > 1 and self.client.rows(f"{query} AND version >= ?", first)) or self.client.rows(query)
        versions = [
            Version(r[4], r[5], r[6].replace(tzinfo=UTC), *r[7:]) for r in reversed(rows) if (r[4] or 0) >= first
        ]
        return Head(*rows[0][:4]), versions

    def swap_head(self, old: Head, new: Head, *versions: Version) -> bool:
        client, batch = self.client, BatchStatement(BatchType.UNLOGGED)
        update = f"UPDATE versions SET {_HEAD.replace(',', ' = ?,')} = ? WHERE log = 'main' IF turn = ?"
        batch.add(client.prepared(update), (*new, old.turn))
        for version in versions:
            batch.add(client.prepared(insert_into("versions", f"log, {_VERSION}", stamped=False)), ("main", *version))
        if versions:
            batch.add(client.prepared("UPDATE versions SET newest = ? WHERE log = 'main'"), (versions[-1].number,))
        if client.run(batch)[0][0]:
            return True
        # A try that timed out may have been applied, in which case its repeat was not.
        check = client.prepared(f"SELECT {_HEAD}, ticket FROM versions WHERE log = 'main' LIMIT 1").bind(())
        check.consistency_level = ConsistencyLevel.SERIAL
        *head, newest_ticket = client.run(check)[0]
        return Head(*head) == new and (not versions or newest_ticket == versions[-1].ticket)

    def write_changes(self, ticket: int, changes: Sequence[Change], of: int | None = None) -> None:
        rows = [
            (
                of or ticket,
                bucket_of(name),
                name,
                str(date),
                uuid_of(id),
                previous,
                previous_id and uuid_of(previous_id),
                withdrawn,
                ticket,
            )
            for name, date, id, previous, previous_id, withdrawn in changes
        ]
        write(self.client, insert_into("changes", f"ticket, bucket, {CHANGE}"), rows, lambda row: row[1])

    def read_changes(self, ticket: int) -> Iterator[Change]:
        query = f"SELECT {CHANGE} FROM changes WHERE ticket = ? AND bucket = ?"
        for rows in self.client.each(query, [(ticket, bucket) for bucket in range(CHANGE_BUCKETS)]):
            yield from starmap(change_of, rows)

    def write_records(self, ticket: int, records: Sequence[SampleRecord]) -> None:
        insert = self.client.prepared(insert_into("samples", f"{RECORD}, sample_id"))
        chunks: list[tuple[ChunkKey, bytes]] = []

        def row_of(record: SampleRecord) -> tuple[object, ...]:
            columns, list_chunks = long_lists.split(record)
            chunks.extend(list_chunks)
            return record.name, record.ticket, str(record.date), record.metadata, *columns, uuid_of(record.id), ticket

        self.client.write(insert.bind(row_of(record)) for record in records)
        self.write_chunks(ticket, chunks)

    def read_records(self, names: Sequence[str]) -> Iterator[SampleRecord]:
        return (record_of(*long_lists.joined(row, self.read_chunks)) for row in self._sample_rows(RECORD, names))

    def _sample_rows(self, columns: str, names: Sequence[str]) -> Iterator[Any]:
        groups = ([list(names[at : at + _NAMES_IN_QUERY])] for at in range(0, len(names), _NAMES_IN_QUERY))
        for rows in self.client.each(f"SELECT {columns} FROM samples WHERE name IN ?", groups):
            yield from rows

    def _delete_long_lists(self, ticket: int, names: Sequence[str], of: int | None = None) -> None:
        rows = (row for row in self._sample_rows("name, ticket, pieces", names) if of in (None, row[1]))
        delete(self.client, ticket, "chunks", _CHUNK, [key for row in rows for key in long_lists.keys_of(*row)], 3)

    def write_chunks(self, ticket: int | None, chunks: Iterable[tuple[ChunkKey, bytes]]) -> None:
        insert = self.client.prepared(insert_into("chunks", "owner, ticket, number, data"))
        self.client.write(insert.bind((*key, data, ticket or 0)) for key, data in chunks)

    def read_chunks(self, keys: Sequence[ChunkKey]) -> list[bytes | None]:
        return [
            rows[0][0] if rows else None for rows in self.client.each(f"SELECT data FROM chunks WHERE {_CHUNK}", keys)
        ]

    def delete_chunks(self, keys: Sequence[ChunkKey]) -> None:
        # Any clock is later than the 0 that they were written under, and `copy` may have written them again since.
        delete(self.client, timestamp_of_now(), "chunks", _CHUNK, keys, 3)

    def read_entries(self, register: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        return read_entries(self.client, register, keys)

    def swap_entries(self, register: str, swaps: Mapping[str, Swap]) -> bool:
        return swap_entries(self.client, register, swaps)

    def discard(self, ticket: int, unfinished: int, names: Sequence[str], chunks: Sequence[ChunkKey]) -> None:
        delete(self.client, ticket, "chunks", _CHUNK, chunks, 3)
        self._delete_long_lists(ticket, names, unfinished)
        delete(self.client, ticket, "samples", equal("name", "ticket"), [(name, unfinished) for name in names], 1)
        delete_changes(self.client, ticket, [(unfinished, name) for name in names])

    def erase(self, ticket: int, records: Sequence[SampleRecord]) -> None:
        delete(self.client, ticket, "chunks", _CHUNK, chunks_of(records), 3)
        self._delete_long_lists(ticket, list({record.name for record in records}))
        delete_changes(self.client, ticket, [(record.ticket, record.name) for record in records])
        delete(self.client, ticket, "samples", equal("name"), {(record.name,) for record in records}, 1)

    def scrub(self) -> None:
        """A purge must not wait for a node that is down, or for an administrator."""
        client, keyspace = self.client, self.client.address.keyspace
        client.retrying(lambda: forget_last_swaps(client.session, keyspace))
        try:
            scrub_nodes(client.session, keyspace)
            self.why_not_scrubbed = ""
        except StoreError as error:
            self.why_not_scrubbed = str(error)

    def write_shelves(self, ticket: int, shelves: Iterable[Shelf]) -> None:
        rows = [("all", *shelf, ticket) for shelf in shelves]
        write(self.client, insert_into("periods", "scope, year, precision"), rows, lambda row: row[0])

    def read_shelves(self) -> list[Shelf]:
        rows = self.client.rows("SELECT year, precision FROM periods WHERE scope = 'all'")
        return [Shelf(year, Precision(precision)) for year, precision in rows]

    def write_rows(self, ticket: int, table: SlicedTable, groups: Sequence[RowGroup], of: int | None = None) -> None:
        fields = [*fields_of(table), *(["name"] if table is SAMPLES_BY_DATE else [])]
        query = insert_into(table.name, ", ".join([*partition_of(table), "sample_id", *fields, "ticket"]))
        rows = sliced_rows(groups, fields, [], [(of or ticket).to_bytes(8), ticket.to_bytes(8)])
        self.client.write(batches(self.client, query, rows, share=table is not SAMPLES_BY_DATE))

    def delete_rows(self, ticket: int, table: SlicedTable, groups: Sequence[RowGroup]) -> None:
        where = equal(*partition_of(table), "sample_id")
        # One tombstone takes all of a sample's rows in the partition.
        rows = (list(dict.fromkeys(own)) for own in sliced_rows(groups, [], [ticket.to_bytes(8)], []))
        self.client.write(batches(self.client, f"DELETE FROM {table.name} USING TIMESTAMP ? WHERE {where}", rows))

    def read_rows(
        self, table: SlicedTable, slices: Sequence[Slice], touching: tuple[int, int] | None = None
    ) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        return read_slices(self.client, table, slices, touching)

    def write_listing(self, ticket: int, listed: Sequence[Listed]) -> None:
        write(
            self.client,
            insert_into("mutations_by_region", LISTED),
            [(*row, ticket) for row in listed],
            lambda row: row[:2],
        )

    def delete_listing(self, ticket: int, listed: Sequence[Listed]) -> None:
        where = equal("contig", "bin", "position", "mutation")
        delete(self.client, ticket, "mutations_by_region", where, [row[:4] for row in listed], 2)

    def read_listing(self, contig: str, bin: int, start: int, stop: int) -> list[Listed]:
        where = "contig = ? AND bin = ? AND position <= ? AND stop >= ? ALLOW FILTERING"
        rows = self.client.rows(f"SELECT {LISTED} FROM mutations_by_region WHERE {where}", contig, bin, stop, start)
        return [Listed(*row) for row in rows]
