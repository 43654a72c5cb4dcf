"""Changes many entries of a register, in requests that Cassandra accepts."""

from collections.abc import Iterator, Mapping

from mutstore.store.protocol import EntrySwap, Store

# The registers that can hold a sample's name. A purge must clear each of them.
FILES_REGISTER = "files"  # for each stored file, its versions
TASKS_REGISTER = "tasks"  # for each job, its state
OWNERS = "file owners"  # for each loaded VCF that has no sample column, the sample that it was taken to be
PURGING = "purging"  # the samples of a purge that has begun on the files, which may by now be named nowhere else

_KEYS_AT_ONCE, _CHARACTERS_AT_ONCE = 100, 1 << 20


def put_entries(store: Store, register: str, values: Mapping[str, str | None]) -> None:
    """For the holder of the lease, in a register that nobody else writes."""
    while swaps := swaps_to(store.read_entries(register, list(values)), values):
        if swap_in_batches(store, register, swaps):
            return


def swaps_to(found: Mapping[str, str], values: Mapping[str, str | None]) -> dict[str, EntrySwap]:
    return {key: EntrySwap(found.get(key), value) for key, value in values.items() if found.get(key) != value}


def swap_in_batches(store: Store, register: str, swaps: Mapping[str, EntrySwap]) -> bool:
    """In their order. It stops at the first batch that another writer came before."""
    return all(store.swap_entries(register, batch) for batch in _batches(swaps))


def _batches(swaps: Mapping[str, EntrySwap]) -> Iterator[dict[str, EntrySwap]]:
    batch: dict[str, EntrySwap] = {}
    size = 0
    for key, swap in swaps.items():
        batch[key] = swap
        size += len(swap.old or "") + len(swap.new or "")
        if len(batch) == _KEYS_AT_ONCE or size >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
