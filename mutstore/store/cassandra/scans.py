"""The Scans protocol on Cassandra."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any
from uuid import UUID

import numpy as np

from mutstore.store.cassandra import long_lists, timeuuid
from mutstore.store.cassandra.client import CassandraClient
from mutstore.store.cassandra.columns import (
    CHANGE_COLUMNS,
    LISTING_COLUMNS,
    RECORD_COLUMNS,
    change_of,
    partition_columns,
    record_of,
    value_columns,
    where_equal,
)
from mutstore.store.cassandra.errors import TooManyTombstonesError
from mutstore.store.cassandra.slices import rows_as_array, split_range
from mutstore.store.cassandra.writes import delete, delete_changes
from mutstore.store.protocol import (
    SAMPLES_BY_DATE,
    ListedMutation,
    SampleChange,
    SampleRowsKey,
    ScannedRows,
    SlicedTable,
    decoded_or_none,
    partition_text,
    partition_values,
)
from mutstore.store.records import ChunkKey, SampleId, SampleRecord

_ALL_TOKENS = range(-(2**63), 2**63)  # Murmur3's
_ROWS_IN_PAGE, _RECORDS_IN_PAGE, _CHUNKS_IN_PAGE = 5000, 200, 50


class CassandraScanner:
    shows_names = has_timestamps = True

    def __init__(self, client: CassandraClient, read_chunks: Callable[[list[ChunkKey]], list[bytes | None]]) -> None:
        self._client = client
        self._read_chunks = read_chunks

    def newest_version(self) -> int:
        rows = self._client.rows("SELECT newest FROM versions WHERE log = 'main' LIMIT 1")
        return int(rows[0][0] or 0) if rows else 0

    def file_faults(self) -> list[str]:
        return []

    def sections(self) -> list[str]:
        return [section for (section,) in self._client.rows("SELECT DISTINCT section FROM settings")]

    def changes(self) -> Iterator[tuple[int, str, SampleChange | None]]:
        for ticket, *row in self._each("changes", "ticket, bucket", f"ticket, {CHANGE_COLUMNS}", _ROWS_IN_PAGE):
            yield ticket, row[0], decoded_or_none(change_of, *row)

    def records(self) -> Iterator[tuple[int, str, SampleRecord | None]]:
        for row in self._each("samples", "name", RECORD_COLUMNS, _RECORDS_IN_PAGE):
            yield row[1], row[0], decoded_or_none(record_of, *long_lists.joined_row(row, self._read_chunks))

    def chunk_keys(self) -> Iterator[ChunkKey]:
        key = "owner, ticket, number"
        return map(ChunkKey._make, self._each("chunks", key, key, _CHUNKS_IN_PAGE))

    def listing(self) -> Iterator[ListedMutation]:
        return map(
            ListedMutation._make, self._each("mutations_by_region", "contig, bin", LISTING_COLUMNS, _ROWS_IN_PAGE)
        )

    def year_partitions(self) -> list[tuple[int, str]]:
        return self._client.rows("SELECT year, precision FROM periods WHERE scope = 'all'")

    def rows(self, table: SlicedTable) -> Iterator[ScannedRows]:
        key, fields, names = partition_columns(table), value_columns(table), ["name"] * (table is SAMPLES_BY_DATE)
        columns = ", ".join(["sample_id", "ticket", *fields, *names, *key])
        scan = _Scan(self._client, table.name, ", ".join(key), columns, _ROWS_IN_PAGE, is_sliced=True)
        for page in scan.pages(_ALL_TOKENS):
            _, uuids, tickets, *values = zip(*page, strict=True)
            rows, ticks = rows_as_array(table, uuids, page, 3), timeuuid.ticks_past_midnight(uuids)
            runs = [(partition_text(own), len(list(run))) for own, run in groupby(row[-len(key) :] for row in page)]
            shown = [name or "" for name in values[len(fields)]] if names else []
            partitions, sizes = zip(*runs, strict=True)
            yield ScannedRows(partitions, sizes, rows, np.array([t or 0 for t in tickets], np.int64), ticks, shown)

    def drop_changes(self, ticket: int, of: int, names: Sequence[str]) -> None:
        delete_changes(self._client, ticket, [(of, name) for name in names])

    def drop_year_partitions(self, ticket: int, year_partitions: Iterable[tuple[int, str]]) -> None:
        delete(
            self._client,
            ticket,
            "periods",
            where_equal("scope", "year", "precision"),
            [("all", *s) for s in year_partitions],
            1,
        )

    def drop_rows(self, ticket: int, table: SlicedTable, keys: Sequence[SampleRowsKey]) -> None:
        rows = (
            (*partition_values(table, partition), timeuuid.uuid_of(SampleId(day, tag), ticks))
            for partition, day, tag, ticks in keys
        )
        key = partition_columns(table)
        delete(self._client, ticket, table.name, where_equal(*key, "sample_id"), rows, len(key))

    def _each(self, table: str, key: str, columns: str, page_size: int) -> Iterator[Any]:
        pages = _Scan(self._client, table, key, columns, page_size, is_sliced=False).pages(_ALL_TOKENS)
        return (row[1:] for page in pages for row in page)


class _Scan:
    """Cassandra refuses a page that meets too many deleted rows. The rest is then read in ever smaller parts."""

    def __init__(
        self, client: CassandraClient, table: str, key: str, columns: str, page_size: int, is_sliced: bool
    ) -> None:
        self._client, self._page_size, self._is_sliced = client, page_size, is_sliced
        self._query = f"SELECT token({key}), {columns} FROM {table} WHERE token({key}) >= ? AND token({key}) <= ?"

    def pages(self, tokens: range, ranks: range | None = None) -> Iterator[list[Any]]:
        """Each row starts with its token and then, in a sliced table, its id. `ranks` are of the ids wanted."""
        last = None
        try:
            for page in self._unsplit(tokens, ranks):
                yield page
                last = page[-1]
            return
        except TooManyTombstonesError:
            is_one_partition = tokens.stop - tokens.start == 1
            if is_one_partition and (not self._is_sliced or (ranks and ranks.stop - ranks.start == 1)):
                raise
        if is_one_partition:
            ranks = ranks or timeuuid.ALL_RANKS
            for part in split_range(range(timeuuid.rank_of(last[1]) if last else ranks.start, ranks.stop)):
                yield from self.pages(tokens, part)
        else:
            if last:
                rest = range(timeuuid.rank_of(last[1]), timeuuid.ALL_RANKS.stop) if self._is_sliced else None
                yield from self.pages(range(last[0], last[0] + 1), rest)
            for part in split_range(range(last[0] + 1 if last else tokens.start, tokens.stop)):
                yield from self.pages(part)

    def _unsplit(self, tokens: range, ranks: range | None) -> Iterator[list[Any]]:
        query, values = self._query, list[int | UUID]([tokens.start, tokens.stop - 1])
        if ranks:
            query += " AND sample_id >= ? AND sample_id < ? ALLOW FILTERING"
            values += [timeuuid.uuid_at(ranks.start), timeuuid.uuid_at(ranks.stop)]
        statement, state = self._client.prepared(query).bind(values), None
        statement.fetch_size = self._page_size
        while True:
            result = self._client.retrying(partial(self._client.session.execute, statement, paging_state=state))
            if result.current_rows:
                yield result.current_rows
            if (state := result.paging_state) is None:
                return
