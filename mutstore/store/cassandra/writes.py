"""Inserts and deletions of rows of any size, sent a partition at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any

import numpy as np
from cassandra.query import UNSET_VALUE, BatchStatement, BatchType, BoundStatement
from numpy.typing import NDArray

from mutstore.genome.calls import NO_DEPTH
from mutstore.store.cassandra import timeuuid
from mutstore.store.cassandra.client import CassandraClient
from mutstore.store.cassandra.columns import bucket_of, where_equal
from mutstore.store.protocol import RowGroup

# JOINED: Turns many rows into few requests.


_ROWS_IN_BATCH = 200
# Most partitions get a row or two, and a request costs far more than a row. So small ones that live on the same
# replicas share a batch, kept under the sizes at which Cassandra warns: 10 partitions and 5 KiB.
_PARTITIONS_IN_SHARED_BATCH, _ROWS_IN_SHARED_BATCH = 10, 30
_ROWS_ENCODED_AT_ONCE = 20_000

Values = Sequence[object]  # one row's values, already in Cassandra's wire form


def batches(
    client: CassandraClient, query: str, partitions: Iterable[list[Values]], share: bool = True
) -> Iterator[Any]:
    """Unlogged batches that run `query` once for each row of each partition."""
    prepared = client.prepared(query)
    metadata = client.cluster.metadata
    several_nodes = len(metadata.all_hosts()) > 1
    sharing: dict[object, list[list[Values]]] = {}
    for rows in partitions:
        if len(rows) > _ROWS_IN_SHARED_BATCH // 2 or not share:
            for start in range(0, len(rows), _ROWS_IN_BATCH):
                yield _batch(prepared, rows[start : start + _ROWS_IN_BATCH])
            continue
        replicas = None
        if several_nodes:
            first = BoundStatement(prepared)
            first.values = rows[0]
            replicas = frozenset(metadata.get_replicas(first.keyspace, first.routing_key))
        waiting = sharing.setdefault(replicas, [])
        if len(waiting) == _PARTITIONS_IN_SHARED_BATCH or sum(map(len, waiting)) + len(rows) > _ROWS_IN_SHARED_BATCH:
            yield _batch(prepared, [row for partition in waiting for row in partition])
            waiting.clear()
        waiting.append(rows)
    for waiting in sharing.values():
        yield _batch(prepared, [row for partition in waiting for row in partition])


def _batch(prepared: Any, rows: list[Values]) -> Any:
    # Setting `values` skips the driver's binding, which is four fifths of its time for a row.
    batch, bound = BatchStatement(BatchType.UNLOGGED), BoundStatement(prepared)
    for bound.values in rows:
        batch.add(bound)
    return batch


def bound_rows(client: CassandraClient, query: str, rows: Iterable[Sequence[object]]) -> list[Values]:
    """Wire form by the driver's own binding, for tables that get few rows."""
    prepared = client.prepared(query)
    return [prepared.bind([UNSET_VALUE if value is None else value for value in row]).values for row in rows]


def encode_sliced_rows(
    groups: Sequence[RowGroup], fields: Sequence[str], before: Values, after: Values
) -> Iterator[list[Values]]:
    """For each group, rows of: `before`, the partition key, the sample id, the fields, and `after`."""
    start = 0
    while start < len(groups):
        stop, size = start, 0
        while stop < len(groups) and size < _ROWS_ENCODED_AT_ONCE:
            size += len(groups[stop].rows)
            stop += 1
        some, start = groups[start:stop], stop
        rows = np.frombuffer(b"".join([group.rows.tobytes() for group in some]), some[0].rows.dtype)
        columns = [iter(timeuuid.encode(rows)), *(iter(_wire_column(some, rows, field)) for field in fields)]
        for group in some:
            key = [*before, *map(_wire_key, (*group.key, *group.year_partition))]
            own = [islice(column, len(group.rows)) for column in columns]
            yield list(zip(*map(repeat, key), *own, *map(repeat, after), strict=False))


def _wire_key(value: str | int) -> bytes:
    return value.encode() if isinstance(value, str) else value.to_bytes(4, signed=True)


def _wire_column(groups: Sequence[RowGroup], rows: NDArray[Any], field: str) -> list[object]:
    if field == "name":
        return [name.encode() for group in groups for name in group.names]
    column = rows[field]
    wire = column.astype(column.dtype.newbyteorder(">")).view(f"V{column.itemsize}").astype(object)
    if field == "depth":
        wire[column == NO_DEPTH] = UNSET_VALUE  # a null would be a tombstone
    values: list[object] = wire.tolist()
    return values


def insert_into(table: str, columns: str, stamped: bool = True) -> str:
    markers = ", ".join("?" * (columns.count(",") + 1))
    return f"INSERT INTO {table} ({columns}) VALUES ({markers}){' USING TIMESTAMP ?' if stamped else ''}"


def write(
    client: CassandraClient, query: str, rows: Iterable[Sequence[object]], key_of: Callable[[Any], object]
) -> None:
    partitions = defaultdict(list)
    for row in rows:
        partitions[key_of(row)].append(row)
    bound = (bound_rows(client, query, partition) for partition in partitions.values())
    client.write(batches(client, query, bound, share=False))


def delete(
    client: CassandraClient, ticket: int, table: str, where: str, keys: Iterable[Sequence[object]], partition: int
) -> None:
    """`partition` is how many of a key's columns name its partition."""
    query = f"DELETE FROM {table} USING TIMESTAMP ? WHERE {where}"
    write(client, query, [(ticket, *key) for key in keys], lambda row: row[1 : 1 + partition])


def delete_changes(client: CassandraClient, ticket: int, changes: Iterable[tuple[int, str]]) -> None:
    keys = [(written, bucket_of(name), name) for written, name in changes]
    delete(client, ticket, "changes", where_equal("ticket", "bucket", "name"), keys, 2)
