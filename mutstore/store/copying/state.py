"""What a copy notes in its target, so that the next run knows what is done and what is the target's own."""

import json
from typing import Any, NamedTuple

from mutstore.store.file_owners import put_entries
from mutstore.store.protocol import Store

_REGISTER = "copy"


class Staging(NamedTuple):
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


def read_staging(store: Store, base: int) -> Staging | None:
    note = read_note(store, "staging")
    return Staging(*note) if note and Staging(*note).base == base else None


def write_staging(store: Store, staging: Staging) -> None:
    write_note(store, "staging", staging)


def forget_staging(store: Store) -> None:
    write_note(store, "staging", None)
