"""Reads slices of the tables that are clustered by sample id."""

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

_Span = tuple[tuple[str | int, ...], range]  # a partition, and the ranks of ids in it


def read_slices(
    client: CassandraClient, table: SlicedTable, slices: Sequence[DateSlice], touching: tuple[int, int] | None
) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
    query = (
        f"SELECT sample_id, ticket, {', '.join(value_columns(table))} FROM {table.name} "
        f"WHERE {where_equal(*partition_columns(table))} AND sample_id >= ? AND sample_id < ?"
        f"{' AND stop >= ? AND start <= ? ALLOW FILTERING' if touching else ''}"
    )
    spans = [((*s.key, *s.year_partition), range(first_rank(s.first_day), first_rank(s.last_day + 1))) for s in slices]
    for found in _read_spans(client, query, spans, touching or ()):
        yield rows_as_array(table, [row[0] for row in found], found, 2), np.array([row[1] for row in found], np.int64)


def rows_as_array(table: SlicedTable, ids: Sequence[UUID], found: Sequence[Any], first_field: int) -> NDArray[Any]:
    """The driver's rows as the protocol's array."""
    rows = np.empty(len(found), table.row)
    timeuuid.decode(b"".join([uuid.bytes for uuid in ids]), rows)
    for index, field in enumerate(value_columns(table), first_field):
        rows[field] = [NO_DEPTH if row[index] is None else row[index] for row in found]
    return rows


def split_range(whole: range) -> list[range]:
    edges = sorted({whole.start + (whole.stop - whole.start) * part // 16 for part in range(17)})
    return [range(*pair) for pair in pairwise(edges)]


def _read_spans(client: CassandraClient, query: str, spans: list[_Span], filters: Sequence[int]) -> Iterator[list[Any]]:
    """Cassandra refuses a read that meets too many deleted rows. Such a span of ids is read in parts."""
    done = 0
    while done < len(spans):
        bounds = ((*key, uuid_at(ranks.start), uuid_at(ranks.stop), *filters) for key, ranks in spans[done:])
        try:
            for found in client.each(query, bounds):
                yield found
                done += 1
        except TooManyTombstonesError:
            key, ranks = spans[done]
            if len(parts := [(key, part) for part in split_range(ranks)]) < 2:
                raise
            yield [row for part in _read_spans(client, query, parts, filters) for row in part]
            done += 1
