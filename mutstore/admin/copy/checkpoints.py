"""What a copy notes in its target's register `copy`, so that a later run can resume or update it.

- "staging": how far the versions have been written.
- "blobs": the blobs that are being written or deleted.
- "source" and "doings": the source's id, and the user actions that came from it. They tell copied changes from the
  target's own (`UnversionedData.user_actions`).
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from mutstore.store.blobs import Blob
from mutstore.store.protocol import Store
from mutstore.store.registers import put_entries

_REGISTER = "copy"
_ENTRIES_IN_SET = 64  # a set is spread over this many entries, since Cassandra takes at most 16 MB in one write


class StagingCheckpoint(NamedTuple):
    """How far a copy has got in writing versions that it has not yet committed. It is stored as a JSON list."""

    base: int  # the number of versions that the target had committed
    last: int  # the newest version being copied
    mark: str  # that version's mark
    is_exact: bool  # no row was written that a version up to `last` takes out, so none needs deleting
    tickets: list[int]  # if the target's last ticket is none of these, another write may have deleted the work
    version: int  # the first version that is not finished
    day: int | None = None  # with `name`, the last sample that is finished in that version
    name: str = ""


def read_note(store: Store, key: str) -> Any:
    return json.loads(store.read_entries(_REGISTER, [key]).get(key, "null"))


def write_note(store: Store, key: str, value: object) -> None:
    put_entries(store, _REGISTER, {key: None if value is None else json.dumps(value)})


def read_set(store: Store, key: str) -> set[str]:
    entries = store.read_entries(_REGISTER, [f"{key} {number}" for number in range(_ENTRIES_IN_SET)])
    return {member for entry in entries.values() for member in json.loads(entry)}


def write_set(store: Store, key: str, members: Iterable[str]) -> None:
    """A member always lands in the same entry, so a crash loses none that both the old set and the new one have."""
    entries = defaultdict(list)
    for member in sorted(members):
        entries[zlib.crc32(member.encode()) % _ENTRIES_IN_SET].append(member)
    put_entries(
        store,
        _REGISTER,
        {
            f"{key} {number}": json.dumps(entries[number]) if entries[number] else None
            for number in range(_ENTRIES_IN_SET)
        },
    )


def read_blobs_in_transit(store: Store) -> set[Blob]:
    """The blobs that a copy is writing or deleting, or could not get."""
    return {Blob(*json.loads(blob)) for blob in read_set(store, "blobs")}


def write_blobs_in_transit(store: Store, blobs: Iterable[Blob]) -> None:
    write_set(store, "blobs", map(json.dumps, blobs))


def read_staging(store: Store, base: int) -> StagingCheckpoint | None:
    """The checkpoint, if it was made when the target had `base` versions."""
    note = read_note(store, "staging")
    return StagingCheckpoint(*note) if note and StagingCheckpoint(*note).base == base else None


def write_staging(store: Store, staging: StagingCheckpoint) -> None:
    write_note(store, "staging", staging)


def forget_staging(store: Store) -> None:
    write_note(store, "staging", None)
