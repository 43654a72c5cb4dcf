"""What a copy notes in its target, so that the next run knows what is done and what is the target's own."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from mutstore.store.blobs import Blob
from mutstore.store.protocol import Store
from mutstore.store.registers import put_entries

_REGISTER = "copy"
_SHARES = 64  # a set is spread over this many entries, since Cassandra takes at most 16 MB in one write


class StagingCheckpoint(NamedTuple):
    """How far the versions after `base` have been written, unseen."""

    base: int
    last: int  # the newest version that any of it belongs to
    mark: str  # of that version
    is_exact: bool  # no row was written that a version up to `last` takes out
    tickets: list[int]  # under any other last ticket, someone else has written since, and may have deleted some of it
    version: int  # the first that is not done
    day: int | None = None  # with the name, the last sample that is done in it
    name: str = ""


def read_note(store: Store, key: str) -> Any:
    return json.loads(store.read_entries(_REGISTER, [key]).get(key, "null"))


def write_note(store: Store, key: str, value: object) -> None:
    put_entries(store, _REGISTER, {key: None if value is None else json.dumps(value)})


def read_set(store: Store, key: str) -> set[str]:
    shares = store.read_entries(_REGISTER, [f"{key} {number}" for number in range(_SHARES)])
    return {member for share in shares.values() for member in json.loads(share)}


def write_set(store: Store, key: str, members: Iterable[str]) -> None:
    """A member keeps its entry, so a break loses none that both the old set and the new one have."""
    shares = defaultdict(list)
    for member in sorted(members):
        shares[zlib.crc32(member.encode()) % _SHARES].append(member)
    put_entries(store, _REGISTER, {f"{key} {n}": json.dumps(shares[n]) if shares[n] else None for n in range(_SHARES)})


def read_blobs_in_transit(store: Store) -> set[Blob]:
    """The blobs that a copy is writing or deleting, or could not get."""
    return {Blob(*json.loads(blob)) for blob in read_set(store, "blobs")}


def write_blobs_in_transit(store: Store, blobs: Iterable[Blob]) -> None:
    write_set(store, "blobs", map(json.dumps, blobs))


def read_staging(store: Store, base: int) -> StagingCheckpoint | None:
    note = read_note(store, "staging")
    return StagingCheckpoint(*note) if note and StagingCheckpoint(*note).base == base else None


def write_staging(store: Store, staging: StagingCheckpoint) -> None:
    write_note(store, "staging", staging)


def forget_staging(store: Store) -> None:
    write_note(store, "staging", None)
