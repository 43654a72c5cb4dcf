"""Sees to it that a job never waits for a worker that is not there."""

import os
import subprocess
import sys
import threading

from mutstore.jobs.queue import moment
from mutstore.jobs.roster import Presence, Roster, change_roster, read_roster, without
from mutstore.store.lease import is_local, process_name
from mutstore.store.protocol import Store

SWITCH = "MUTSTORE_START_WORKER"


def ensure_worker(store: Store) -> bool:
    """Starts a stand-in unless a worker runs on this machine, and says whether it did. Call it after queueing.

    A worker elsewhere may have died a moment ago, so it does not count. The stand-in leaves the jobs to it if it lives.
    """
    if os.environ.get(SWITCH, "").lower() in ("0", "no", "false") or any(map(is_local, read_roster(store))):
        return False
    me, presence = process_name(os.getpid()), Presence(moment(), is_stand_in=True)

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
