"""Reads windows of dates from the sliced tables, as ranges of sample ids."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.calls import NO_DEPTH
from mutstore.store.cassandra import timeuuid
from mutstore.store.cassandra.client import CassandraClient
from mutstore.store.cassandra.columns import partition_columns, value_columns, where_equal
from mutstore.store.cassandra.errors import TooManyTombstonesError
from mutstore.store.cassandra.timeuuid import first_rank, uuid_at
from mutstore.store.protocol import DateSlice, SlicedTable

_Span = tuple[tuple[str | int, ...], range]  # a partition's key, and a range of ids in it, as ranks (timeuuid.py)


def read_slices(
    client: CassandraClient, table: SlicedTable, slices: Sequence[DateSlice], touching: tuple[int, int] | None
) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
    """See `Store.read_rows`."""
    query = (
        f"SELECT sample_id, ticket, {', '.join(value_columns(table))} FROM {table.name} "
        f"WHERE {where_equal(*partition_columns(table))} AND sample_id >= ? AND sample_id < ?"
        f"{' AND stop >= ? AND start <= ? ALLOW FILTERING' if touching else ''}"
    )
    spans = [
        ((*key, *year_partition), range(first_rank(first_day), first_rank(last_day + 1)))
        for key, year_partition, first_day, last_day in slices
    ]
    for driver_rows in _read_spans(client, query, spans, touching or ()):
        ids = [row[0] for row in driver_rows]
        tickets = np.array([row[1] for row in driver_rows], np.int64)
        yield rows_as_array(table, ids, driver_rows, first_field=2), tickets


def rows_as_array(
    table: SlicedTable, ids: Sequence[UUID], driver_rows: Sequence[Any], first_field: int
) -> NDArray[Any]:
    """Turns the driver's rows into an array of `table.row`. Their values begin at column `first_field`."""
    rows = np.empty(len(driver_rows), table.row)
    timeuuid.decode(b"".join([uuid.bytes for uuid in ids]), rows)
    for index, field in enumerate(value_columns(table), first_field):
        rows[field] = [NO_DEPTH if row[index] is None else row[index] for row in driver_rows]
    return rows


def split_range(whole: range) -> list[range]:
    """Cuts a range into at most 16 nearly equal parts."""
    edges = sorted({whole.start + (whole.stop - whole.start) * part // 16 for part in range(17)})
    return [range(*pair) for pair in pairwise(edges)]


def _read_spans(client: CassandraClient, query: str, spans: list[_Span], filters: Sequence[int]) -> Iterator[list[Any]]:
    """The rows of each span. If Cassandra refuses one for its many deleted rows, that span is read in parts."""
    done = 0
    while done < len(spans):
        bounds = ((*key, uuid_at(ranks.start), uuid_at(ranks.stop), *filters) for key, ranks in spans[done:])
        try:
            for driver_rows in client.each(query, bounds):
                yield driver_rows
                done += 1
        except TooManyTombstonesError:
            key, ranks = spans[done]
            parts = [(key, part) for part in split_range(ranks)]
            if len(parts) < 2:
                raise
            yield [row for part in _read_spans(client, query, parts, filters) for row in part]
            done += 1
