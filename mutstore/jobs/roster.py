"""The roster of running workers, and the stand-in worker that is started when a job would otherwise have none.

The roster is one entry, which is never deleted and so leaves no tombstone in Cassandra. It only decides whether to
start another worker. One worker too many does no harm, so the machines' clocks may be trusted here.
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

START_WORKER_VARIABLE = "MUTSTORE_START_WORKER"

_REGISTER = "workers"
_KEY = "roster"


class WorkerPresence(NamedTuple):
    last_seen: str
    is_stand_in: bool  # it was started for want of another worker, and ends when idle


Roster = dict[str, WorkerPresence]  # by the name of the process


def read_roster(store: Store) -> Roster:
    """The workers that seem to be alive."""
    return _living_workers(store.read_entries(_REGISTER, [_KEY]).get(_KEY))


def change_roster(store: Store, change: Callable[[Roster], Roster]) -> Roster:
    """Stores and returns what `change` makes of the roster. It is called again if another writer came first."""
    while True:
        stored = store.read_entries(_REGISTER, [_KEY]).get(_KEY)
        roster = change(_living_workers(stored))
        encoded = json.dumps(roster)
        if encoded == stored or store.swap_entries(_REGISTER, {_KEY: EntrySwap(stored, encoded)}):
            return roster


def without_worker(roster: Roster, process: str) -> Roster:
    return {name: presence for name, presence in roster.items() if name != process}


def ensure_worker(store: Store) -> bool:
    """Starts a stand-in unless a worker runs on this machine, and says whether it did. Call it after queueing a job.

    A worker on another machine does not count, since it may have died a moment ago. If that worker is alive, the
    stand-in leaves the jobs to it.
    """
    if os.environ.get(START_WORKER_VARIABLE, "").lower() in ("0", "no", "false"):
        return False
    if any(map(is_local, read_roster(store))):
        return False
    this_process = process_name(os.getpid())
    presence = WorkerPresence(timestamp(), is_stand_in=True)

    def reserve(roster: Roster) -> Roster:
        """Holds the worker's place, so that several processes which submit at once start only one."""
        return roster if any(map(is_local, roster)) else roster | {this_process: presence}

    if change_roster(store, reserve).get(this_process) != presence:
        return False
    started: Roster = {}
    try:
        started[process_name(_start_stand_in(store))] = presence
    finally:
        change_roster(store, lambda roster: started | without_worker(roster, this_process))
    return True


def _living_workers(value: str | None) -> Roster:
    return {
        process: WorkerPresence(last_seen, is_stand_in)
        for process, (last_seen, is_stand_in) in json.loads(value or "{}").items()
        if abs(age(last_seen).total_seconds()) < lease.SILENCE_SECONDS and not lease.has_died(process)
    }


def _start_stand_in(store: Store) -> int:
    """Returns its process id."""
    # The address holds no credentials: the worker finds them as this process did.
    # -P keeps Python from importing modules from the current folder.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "mutstore", "worker", "--until-idle", f"--store={store.address}"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()  # else a long-lived caller would collect zombies
    return process.pid
