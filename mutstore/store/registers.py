"""The names of the registers that can hold a sample's name, and writes of many entries at once.

A register is a map of keys to text that lies outside versions. Its entries change only by compare-and-set, so a change
needs no lease. Large changes are cut into requests that Cassandra accepts.
"""

from collections.abc import Iterator, Mapping

from mutstore.store.protocol import EntrySwap, Store

# A purge must clear each of these.
FILES_REGISTER = "files"  # for each stored file, its versions
TASKS_REGISTER = "tasks"  # for each job, its state
OWNERS = "file owners"  # for each loaded VCF that has no sample column, the sample that it was taken to be
PURGING = "purging"  # the samples of a purge that has begun on the files, which may by now be named nowhere else

_KEYS_AT_ONCE = 100
_CHARACTERS_AT_ONCE = 1 << 20


def put_entries(store: Store, register: str, values: Mapping[str, str | None]) -> None:
    """Sets the entries, and deletes those whose value is None. For a register that only the lease's holder writes."""
    while swaps := swaps_to(store.read_entries(register, list(values)), values):
        if swap_in_batches(store, register, swaps):
            return


def swaps_to(current: Mapping[str, str], values: Mapping[str, str | None]) -> dict[str, EntrySwap]:
    """The swaps that turn the `current` entries into `values`."""
    return {key: EntrySwap(current.get(key), value) for key, value in values.items() if current.get(key) != value}


def swap_in_batches(store: Store, register: str, swaps: Mapping[str, EntrySwap]) -> bool:
    """Applies the swaps in order. Returns False at the first batch whose entries another writer has changed."""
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
