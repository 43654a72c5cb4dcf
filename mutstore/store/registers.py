"""Changes many entries of a register, in requests that Cassandra accepts."""

from collections.abc import Iterator, Mapping

from mutstore.store.protocol import Store, Swap

_KEYS_AT_ONCE, _CHARACTERS_AT_ONCE = 100, 1 << 20


def put_entries(store: Store, register: str, values: Mapping[str, str | None]) -> None:
    """For the holder of the lease, in a register that nobody else writes."""
    while swaps := swaps_to(store.read_entries(register, list(values)), values):
        if swap_in_batches(store, register, swaps):
            return


def swaps_to(found: Mapping[str, str], values: Mapping[str, str | None]) -> dict[str, Swap]:
    return {key: Swap(found.get(key), value) for key, value in values.items() if found.get(key) != value}


def swap_in_batches(store: Store, register: str, swaps: Mapping[str, Swap]) -> bool:
    """In their order. It stops at the first batch that another writer came before."""
    return all(store.swap_entries(register, batch) for batch in _batches(swaps))


def _batches(swaps: Mapping[str, Swap]) -> Iterator[dict[str, Swap]]:
    batch: dict[str, Swap] = {}
    size = 0
    for key, swap in swaps.items():
        batch[key] = swap
        size += len(swap.old or "") + len(swap.new or "")
        if len(batch) == _KEYS_AT_ONCE or size >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
