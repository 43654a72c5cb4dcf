"""The right to write, held by one process at a time and taken from one that has died."""

import json
import os
import secrets
import socket
import threading
import time
from contextlib import suppress

import psutil

from mutstore.engine.progress import Progress
from mutstore.errors import StoreError
from mutstore.store.cassandra.timeuuid import timestamp_of_now
from mutstore.store.protocol import LogHead, Store, Version

HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 45.0  # measured on the waiter's own clock, so machines need not agree on the time
_LONGEST_GAP = 5.0


class LeaseLostError(StoreError):
    def __str__(self) -> str:
        return "this write stalled and another took over, so nothing of it was committed. Run it again"


class HeartbeatWatch:
    """Follows one holder's heartbeat."""

    def __init__(self) -> None:
        self._seen: tuple[str, int] | None = None
        self._silence = self._looked = 0.0

    def is_gone(self, holder: str, turn: int) -> bool:
        """Time in which the store kept this watcher waiting is no silence, since it kept the holder waiting too."""
        now = time.monotonic()
        self._silence = self._silence + min(now - self._looked, _LONGEST_GAP) if (holder, turn) == self._seen else 0
        self._seen, self._looked = (holder, turn), now
        return has_died(holder) or self._silence > SILENCE_SECONDS


class Lease:
    """Waits its turn when made. A wrong guess that the holder died is safe: that holder can no longer commit."""

    def __init__(self, store: Store, progress: Progress) -> None:
        self._store = store
        self._changing = threading.Lock()
        self._released = threading.Event()
        self.head = self._acquire(progress)
        threading.Thread(target=self._beat, daemon=True).start()

    def next_ticket(self, *, pending: bool = False) -> int:
        ticket = self.head.last_ticket + 1
        self.change(last_ticket=ticket, pending_ticket=ticket if pending else self.head.pending_ticket)
        return ticket

    def outrank_edits(self) -> None:
        """For a store with timestamps. An edit by hand has the time of day for one, and beats every smaller ticket."""
        self.change(last_ticket=max(self.head.last_ticket, timestamp_of_now()))

    def change(self, *versions: Version, **fields: int | str) -> None:
        with self._changing:
            while True:
                new = self.head._replace(turn=self.head.turn + 1, **fields)  # type: ignore[arg-type]
                if self._store.swap_head(self.head, new, *versions):
                    self.head = new
                    return
                self._catch_up()

    def release(self) -> None:
        self._released.set()
        with suppress(StoreError):  # an unreleased lease only makes the next writer wait
            self.change(holder="")

    def _catch_up(self) -> None:
        """An earlier change that seemed to fail may have landed after all."""
        head, _ = self._store.read_log()
        if not head.holder or head.holder != self.head.holder or head.turn <= self.head.turn:
            raise LeaseLostError
        self.head = head

    def _acquire(self, progress: Progress) -> LogHead:
        me = new_holder()
        watch, told = HeartbeatWatch(), False
        while True:
            head, _ = self._store.read_log()
            if not head.holder or watch.is_gone(head.holder, head.turn):
                mine = head._replace(turn=head.turn + 1, holder=me)
                if self._store.swap_head(head, mine):
                    return mine
            elif not told:
                machine, pid, _ = json.loads(head.holder)
                progress.say(f"Waiting for another write to finish (process {pid} on {machine.split()[0]})")
                told = True
            time.sleep(0.2)

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(StoreError):  # the writer meets the same fault at its next step, and reports it
                self.change()


def new_holder() -> str:
    """Names this process, and this one use of the name."""
    return json.dumps([_machine(), os.getpid(), secrets.token_hex(8)])


def process_name(pid: int) -> str:
    """Names a process of this machine, in the form of a holder."""
    return json.dumps([_machine(), pid, ""])


def _machine() -> str:
    """Names the space in which this process's id means something. Containers may share a host name."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(namespace) if os.path.islink(namespace) else ''}"


def is_local(holder: str) -> bool:
    return bool(json.loads(holder)[0] == _machine())


def has_died(holder: str) -> bool:
    return is_local(holder) and not is_alive(json.loads(holder)[1])


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
