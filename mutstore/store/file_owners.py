"""Two small registers that tie samples to stored files."""

from collections.abc import Iterable, Mapping

from mutstore.store.protocol import Store, Swap

# A loaded VCF that has no sample column: the id of its content, and the sample that it was taken to be.
OWNERS = "file owners"
# The samples of a purge that has begun on the files, which may by now be named nowhere else.
PURGING = "purging"

_KEYS_AT_ONCE = 100


def put_entries(store: Store, register: str, values: Mapping[str, str | None]) -> None:
    """For the holder of the lease, who is these registers' only writer."""
    keys = list(values)
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        some = keys[start : start + _KEYS_AT_ONCE]
        while swaps := dict(_swaps(store.read_entries(register, some), {key: values[key] for key in some})):
            if store.swap_entries(register, swaps):
                break


def _swaps(found: Mapping[str, str], values: Mapping[str, str | None]) -> Iterable[tuple[str, Swap]]:
    return ((key, Swap(found.get(key), value)) for key, value in values.items() if found.get(key) != value)
