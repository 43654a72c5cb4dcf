"""Who is working: one entry, which is never deleted and so leaves no tombstone.

It only decides whether to start another worker. One too many does no harm, so clocks may be trusted here.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from mutstore.files.versions import age
from mutstore.store import lease
from mutstore.store.protocol import EntrySwap, Store

_REGISTER, _KEY = "workers", "roster"


class Presence(NamedTuple):
    seen: str
    is_stand_in: bool  # it ends when idle


Roster = dict[str, Presence]  # by process


def read_roster(store: Store) -> Roster:
    """Those that seem alive."""
    return _alive(store.read_entries(_REGISTER, [_KEY]).get(_KEY))


def change_roster(store: Store, change: Callable[[Roster], Roster]) -> Roster:
    while True:
        stored = store.read_entries(_REGISTER, [_KEY]).get(_KEY)
        roster = change(_alive(stored))
        if json.dumps(roster) == stored or store.swap_entries(_REGISTER, {_KEY: EntrySwap(stored, json.dumps(roster))}):
            return roster


def without(roster: Roster, process: str) -> Roster:
    return {name: presence for name, presence in roster.items() if name != process}


def _alive(value: str | None) -> Roster:
    return {
        process: Presence(seen, is_stand_in)
        for process, (seen, is_stand_in) in json.loads(value or "{}").items()
        if abs(age(seen).total_seconds()) < lease.SILENCE_SECONDS and not lease.has_died(process)
    }
