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
from mutstore.store.address import Address, CassandraAddress, PickledAsAddress
from mutstore.store.cassandra import long_lists
from mutstore.store.cassandra.client import CassandraClient
from mutstore.store.cassandra.columns import (
    CHANGE_BUCKETS,
    CHANGE_COLUMNS,
    LISTING_COLUMNS,
    RECORD_COLUMNS,
    bucket_of,
    change_of,
    partition_columns,
    record_of,
    value_columns,
    where_equal,
)
from mutstore.store.cassandra.scans import CassandraScanner
from mutstore.store.cassandra.scrub import forget_last_swaps, scrub_nodes
from mutstore.store.cassandra.slices import read_slices
from mutstore.store.cassandra.timeuuid import timestamp_of_now, uuid_of
from mutstore.store.cassandra.writes import batches, delete, delete_changes, encode_sliced_rows, insert_into, write
from mutstore.store.protocol import (
    SAMPLES_BY_DATE,
    DateSlice,
    EntrySwap,
    ListedMutation,
    LogHead,
    RowGroup,
    SampleChange,
    SlicedTable,
    Version,
    YearPartition,
)
from mutstore.store.records import ChunkKey, SampleRecord, chunk_keys_of

# JOINED: The table `registers`, which changes only by lightweight transactions.


_SELECT = "SELECT name, value FROM registers WHERE register = ?"
_WHERE = "WHERE register = ? AND name = ? IF value = ?"


def read_entries(client: CassandraClient, register: str, keys: Sequence[str] | None) -> dict[str, str]:
    if keys is None:
        return dict(client.rows(_SELECT, register))
    return dict(row for rows in client.each(f"{_SELECT} AND name = ?", [(register, k) for k in keys]) for row in rows)


def swap_entries(client: CassandraClient, register: str, swaps: Mapping[str, EntrySwap]) -> bool:
    batch = BatchStatement(BatchType.UNLOGGED)
    for key, (old, new) in swaps.items():
        if new is None:
            batch.add(client.prepared(f"DELETE FROM registers {_WHERE}"), (register, key, old))
        else:
            batch.add(client.prepared(f"UPDATE registers SET value = ? {_WHERE}"), (new, register, key, old))
    if not swaps or client.run(batch)[0][0]:
        return True
    # A try that timed out may have been applied, in which case its repeat was not.
    check = client.prepared(f"{_SELECT} AND name IN ?").bind((register, list(swaps)))
    check.consistency_level = ConsistencyLevel.SERIAL
    found = dict(client.run(check))
    return all(found.get(key) == swap.new for key, swap in swaps.items())


_NAMES_IN_QUERY = 20
_HEAD = "turn, holder, last_ticket, pending_ticket"
_VERSION = "version, ticket, committed, summary, added, replaced, annotation, mark, withdrawn, purged, reason"
_CHUNK = "owner = ? AND ticket = ? AND number = ?"


class CassandraStore(PickledAsAddress):
    def __init__(self, address: CassandraAddress, client: CassandraClient | None = None) -> None:
        self.client = client or CassandraClient(address)
        self.address: Address = self.client.address
        self.scanner = CassandraScanner(self.client, self.read_chunks)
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

    def read_log(self, first: int = 1) -> tuple[LogHead, list[Version]]:
        # Newest first, so the head and the latest versions come in one page, which Cassandra reads at one moment.
        query = f"SELECT {_HEAD}, {_VERSION} FROM versions WHERE log = 'main'"
        # A range of no rows has no static columns either.
        rows = (first > 1 and self.client.rows(f"{query} AND version >= ?", first)) or self.client.rows(query)
        versions = [
            Version(r[4], r[5], r[6].replace(tzinfo=UTC), *r[7:]) for r in reversed(rows) if (r[4] or 0) >= first
        ]
        return LogHead(*rows[0][:4]), versions

    def swap_head(self, old: LogHead, new: LogHead, *versions: Version) -> bool:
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
        return LogHead(*head) == new and (not versions or newest_ticket == versions[-1].ticket)

    def write_changes(self, ticket: int, changes: Sequence[SampleChange], of: int | None = None) -> None:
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
        write(self.client, insert_into("changes", f"ticket, bucket, {CHANGE_COLUMNS}"), rows, lambda row: row[1])

    def read_changes(self, ticket: int) -> Iterator[SampleChange]:
        query = f"SELECT {CHANGE_COLUMNS} FROM changes WHERE ticket = ? AND bucket = ?"
        for rows in self.client.each(query, [(ticket, bucket) for bucket in range(CHANGE_BUCKETS)]):
            yield from starmap(change_of, rows)

    def write_records(self, ticket: int, records: Sequence[SampleRecord]) -> None:
        insert = self.client.prepared(insert_into("samples", f"{RECORD_COLUMNS}, sample_id"))
        chunks: list[tuple[ChunkKey, bytes]] = []

        def row_of(record: SampleRecord) -> tuple[object, ...]:
            columns, list_chunks = long_lists.split_record(record)
            chunks.extend(list_chunks)
            return record.name, record.ticket, str(record.date), record.metadata, *columns, uuid_of(record.id), ticket

        self.client.write(insert.bind(row_of(record)) for record in records)
        self.write_chunks(ticket, chunks)

    def read_records(self, names: Sequence[str]) -> Iterator[SampleRecord]:
        return (
            record_of(*long_lists.joined_row(row, self.read_chunks)) for row in self._sample_rows(RECORD_COLUMNS, names)
        )

    def _sample_rows(self, columns: str, names: Sequence[str]) -> Iterator[Any]:
        groups = ([list(names[at : at + _NAMES_IN_QUERY])] for at in range(0, len(names), _NAMES_IN_QUERY))
        for rows in self.client.each(f"SELECT {columns} FROM samples WHERE name IN ?", groups):
            yield from rows

    def _delete_long_lists(self, ticket: int, names: Sequence[str], of: int | None = None) -> None:
        rows = (row for row in self._sample_rows("name, ticket, pieces", names) if of in (None, row[1]))
        delete(
            self.client, ticket, "chunks", _CHUNK, [key for row in rows for key in long_lists.list_chunk_keys(*row)], 3
        )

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

    def swap_entries(self, register: str, swaps: Mapping[str, EntrySwap]) -> bool:
        return swap_entries(self.client, register, swaps)

    def discard(self, ticket: int, unfinished: int, names: Sequence[str], chunks: Sequence[ChunkKey]) -> None:
        delete(self.client, ticket, "chunks", _CHUNK, chunks, 3)
        self._delete_long_lists(ticket, names, unfinished)
        delete(self.client, ticket, "samples", where_equal("name", "ticket"), [(name, unfinished) for name in names], 1)
        delete_changes(self.client, ticket, [(unfinished, name) for name in names])

    def erase(self, ticket: int, records: Sequence[SampleRecord]) -> None:
        delete(self.client, ticket, "chunks", _CHUNK, chunk_keys_of(records), 3)
        self._delete_long_lists(ticket, list({record.name for record in records}))
        delete_changes(self.client, ticket, [(record.ticket, record.name) for record in records])
        delete(self.client, ticket, "samples", where_equal("name"), {(record.name,) for record in records}, 1)

    def scrub(self) -> None:
        """A purge must not wait for a node that is down, or for an administrator."""
        client, keyspace = self.client, self.client.address.keyspace
        client.retrying(lambda: forget_last_swaps(client.session, keyspace))
        try:
            scrub_nodes(client.session, keyspace)
            self.why_not_scrubbed = ""
        except StoreError as error:
            self.why_not_scrubbed = str(error)

    def write_year_partitions(self, ticket: int, year_partitions: Iterable[YearPartition]) -> None:
        rows = [("all", *year_partition, ticket) for year_partition in year_partitions]
        write(self.client, insert_into("periods", "scope, year, precision"), rows, lambda row: row[0])

    def read_year_partitions(self) -> list[YearPartition]:
        rows = self.client.rows("SELECT year, precision FROM periods WHERE scope = 'all'")
        return [YearPartition(year, Precision(precision)) for year, precision in rows]

    def write_rows(self, ticket: int, table: SlicedTable, groups: Sequence[RowGroup], of: int | None = None) -> None:
        fields = [*value_columns(table), *(["name"] if table is SAMPLES_BY_DATE else [])]
        query = insert_into(table.name, ", ".join([*partition_columns(table), "sample_id", *fields, "ticket"]))
        rows = encode_sliced_rows(groups, fields, [], [(of or ticket).to_bytes(8), ticket.to_bytes(8)])
        self.client.write(batches(self.client, query, rows, share=table is not SAMPLES_BY_DATE))

    def delete_rows(self, ticket: int, table: SlicedTable, groups: Sequence[RowGroup]) -> None:
        where = where_equal(*partition_columns(table), "sample_id")
        # One tombstone takes all of a sample's rows in the partition.
        rows = (list(dict.fromkeys(own)) for own in encode_sliced_rows(groups, [], [ticket.to_bytes(8)], []))
        self.client.write(batches(self.client, f"DELETE FROM {table.name} USING TIMESTAMP ? WHERE {where}", rows))

    def read_rows(
        self, table: SlicedTable, slices: Sequence[DateSlice], touching: tuple[int, int] | None = None
    ) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        return read_slices(self.client, table, slices, touching)

    def write_listing(self, ticket: int, listed: Sequence[ListedMutation]) -> None:
        write(
            self.client,
            insert_into("mutations_by_region", LISTING_COLUMNS),
            [(*row, ticket) for row in listed],
            lambda row: row[:2],
        )

    def delete_listing(self, ticket: int, listed: Sequence[ListedMutation]) -> None:
        where = where_equal("contig", "bin", "position", "mutation")
        delete(self.client, ticket, "mutations_by_region", where, [row[:4] for row in listed], 2)

    def read_listing(self, contig: str, bin: int, start: int, stop: int) -> list[ListedMutation]:
        where = "contig = ? AND bin = ? AND position <= ? AND stop >= ? ALLOW FILTERING"
        rows = self.client.rows(
            f"SELECT {LISTING_COLUMNS} FROM mutations_by_region WHERE {where}", contig, bin, stop, start
        )
        return [ListedMutation(*row) for row in rows]
