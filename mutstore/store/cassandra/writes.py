"""Inserts and deletions of rows of any size, sent a partition at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mutstore.store.cassandra.batches import batches, bound_rows
from mutstore.store.cassandra.client import Client
from mutstore.store.cassandra.rows import bucket_of, equal


def insert_into(table: str, columns: str, stamped: bool = True) -> str:
    markers = ", ".join("?" * (columns.count(",") + 1))
    return f"INSERT INTO {table} ({columns}) VALUES ({markers}){' USING TIMESTAMP ?' if stamped else ''}"


def write(client: Client, query: str, rows: Iterable[Sequence[object]], key_of: Callable[[Any], object]) -> None:
    partitions = defaultdict(list)
    for row in rows:
        partitions[key_of(row)].append(row)
    bound = (bound_rows(client, query, partition) for partition in partitions.values())
    client.write(batches(client, query, bound, share=False))


def delete(
    client: Client, ticket: int, table: str, where: str, keys: Iterable[Sequence[object]], partition: int
) -> None:
    """`partition` is how many of a key's columns name its partition."""
    query = f"DELETE FROM {table} USING TIMESTAMP ? WHERE {where}"
    write(client, query, [(ticket, *key) for key in keys], lambda row: row[1 : 1 + partition])


def delete_changes(client: Client, ticket: int, changes: Iterable[tuple[int, str]]) -> None:
    keys = [(written, bucket_of(name), name) for written, name in changes]
    delete(client, ticket, "changes", equal("ticket", "bucket", "name"), keys, 2)
