"""The table `registers`, which changes only by lightweight transactions."""

from collections.abc import Mapping, Sequence

from cassandra import ConsistencyLevel
from cassandra.query import BatchStatement, BatchType

from mutstore.store.cassandra.client import Client
from mutstore.store.protocol import Swap

_SELECT = "SELECT name, value FROM registers WHERE register = ?"
_WHERE = "WHERE register = ? AND name = ? IF value = ?"


def read_entries(client: Client, register: str, keys: Sequence[str] | None) -> dict[str, str]:
    if keys is None:
        return dict(client.rows(_SELECT, register))
    return dict(row for rows in client.each(f"{_SELECT} AND name = ?", [(register, k) for k in keys]) for row in rows)


def swap_entries(client: Client, register: str, swaps: Mapping[str, Swap]) -> bool:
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
