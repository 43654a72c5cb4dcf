"""Who is working: one entry, which is never deleted and so leaves no tombstone.

It only decides whether to start another worker. One too many does no harm, so clocks may be trusted here.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

from mutstore.files.versions import age
from mutstore.jobs.queue import timestamp
from mutstore.store import lease
from mutstore.store.lease import is_local, process_name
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


# JOINED: Sees to it that a job never waits for a worker that is not there.


START_WORKER_VARIABLE = "MUTSTORE_START_WORKER"


def ensure_worker(store: Store) -> bool:
    """Starts a stand-in unless a worker runs on this machine, and says whether it did. Call it after queueing.

    A worker elsewhere may have died a moment ago, so it does not count. The stand-in leaves the jobs to it if it lives.
    """
    if os.environ.get(START_WORKER_VARIABLE, "").lower() in ("0", "no", "false") or any(
        map(is_local, read_roster(store))
    ):
        return False
    me, presence = process_name(os.getpid()), Presence(timestamp(), is_stand_in=True)

    def reserve(roster: Roster) -> Roster:
        """So that submits side by side start one between them."""
        return roster if any(map(is_local, roster)) else roster | {me: presence}

    if change_roster(store, reserve).get(me) != presence:
        return False
    started: Roster = {}
    try:
        started[process_name(_start(store))] = presence
    finally:
        change_roster(store, lambda roster: started | without(roster, me))
    return True


def _start(store: Store) -> int:
    # An address holds no credentials: they reach the worker as they reached us. -P keeps the folder off its path.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "mutstore", "worker", "--until-idle", f"--store={store.address}"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()  # else a long-lived caller would collect zombies
    return process.pid
