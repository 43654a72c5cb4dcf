"""Sends many rows to Cassandra in few requests.

`write` and `delete` serve the tables that get few rows. The sliced tables get millions, so `encode_sliced_rows` encodes
theirs with numpy, bypassing the driver, and `batches` packs them into requests.
"""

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

_ROWS_IN_BATCH = 200
# Most partitions get a row or two, and a request costs far more than a row. So small ones that live on the same
# replicas share a batch, kept under the sizes at which Cassandra warns: 10 partitions and 5 KiB.
_PARTITIONS_IN_SHARED_BATCH, _ROWS_IN_SHARED_BATCH = 10, 30
_ROWS_ENCODED_AT_ONCE = 20_000

Values = Sequence[object]  # one row's values, already in Cassandra's wire form


def insert_into(table: str, columns: str, stamped: bool = True) -> str:
    """An INSERT statement. If it is `stamped`, its last value is the timestamp."""
    markers = ", ".join("?" for _ in columns.split(","))
    return f"INSERT INTO {table} ({columns}) VALUES ({markers}){' USING TIMESTAMP ?' if stamped else ''}"


def write(
    client: CassandraClient, query: str, rows: Iterable[Sequence[object]], partition_of: Callable[[Any], object]
) -> None:
    """Runs `query` for each row, in one batch for each partition. `partition_of` tells which rows share one."""
    partitions = defaultdict(list)
    for row in rows:
        partitions[partition_of(row)].append(row)
    bound = (_bind_rows(client, query, partition) for partition in partitions.values())
    client.write(batches(client, query, bound, share=False))


def delete(
    client: CassandraClient, ticket: int, table: str, where: str, keys: Iterable[Sequence[object]], partition_width: int
) -> None:
    """Deletes the rows with these keys. The first `partition_width` columns of a key name its partition."""
    query = f"DELETE FROM {table} USING TIMESTAMP ? WHERE {where}"
    write(client, query, [(ticket, *key) for key in keys], lambda row: row[1 : 1 + partition_width])


def delete_changes(client: CassandraClient, ticket: int, changes: Iterable[tuple[int, str]]) -> None:
    keys = [(change_ticket, bucket_of(name), name) for change_ticket, name in changes]
    delete(client, ticket, "changes", where_equal("ticket", "bucket", "name"), keys, partition_width=2)


def batches(
    client: CassandraClient, query: str, partitions: Iterable[list[Values]], share: bool = True
) -> Iterator[Any]:
    """Unlogged batches that run `query` once for each row. If `share`, small partitions may share a batch."""
    prepared = client.prepared(query)
    metadata = client.cluster.metadata
    several_nodes = len(metadata.all_hosts()) > 1
    waiting_by_replicas: dict[object, list[list[Values]]] = {}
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
        waiting = waiting_by_replicas.setdefault(replicas, [])
        if len(waiting) == _PARTITIONS_IN_SHARED_BATCH or sum(map(len, waiting)) + len(rows) > _ROWS_IN_SHARED_BATCH:
            yield _batch(prepared, [row for partition in waiting for row in partition])
            waiting.clear()
        waiting.append(rows)
    for waiting in waiting_by_replicas.values():
        yield _batch(prepared, [row for partition in waiting for row in partition])


def _batch(prepared: Any, rows: list[Values]) -> Any:
    # Setting `values` skips the driver's binding, which is four fifths of its time for a row.
    batch = BatchStatement(BatchType.UNLOGGED)
    bound = BoundStatement(prepared)
    for row in rows:
        bound.values = row
        batch.add(bound)
    return batch


def _bind_rows(client: CassandraClient, query: str, rows: Iterable[Sequence[object]]) -> list[Values]:
    """Encodes rows by the driver's own binding. None is left unset, since a null would be a tombstone."""
    prepared = client.prepared(query)
    return [prepared.bind([UNSET_VALUE if value is None else value for value in row]).values for row in rows]


def encode_sliced_rows(
    groups: Sequence[RowGroup], fields: Sequence[str], before: Values, after: Values
) -> Iterator[list[Values]]:
    """For each group, its rows in wire form. A row is `before`, the partition key, the id, the fields and `after`."""
    start = 0
    while start < len(groups):
        stop, size = start, 0
        while stop < len(groups) and size < _ROWS_ENCODED_AT_ONCE:
            size += len(groups[stop].rows)
            stop += 1
        batch = groups[start:stop]
        start = stop
        rows = np.frombuffer(b"".join([group.rows.tobytes() for group in batch]), batch[0].rows.dtype)
        columns = [iter(timeuuid.encode(rows)), *(iter(_wire_column(batch, rows, field)) for field in fields)]
        for group in batch:
            key = [*before, *map(_wire_key, (*group.key, *group.year_partition))]
            group_columns = [islice(column, len(group.rows)) for column in columns]
            yield list(zip(*map(repeat, key), *group_columns, *map(repeat, after), strict=False))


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
