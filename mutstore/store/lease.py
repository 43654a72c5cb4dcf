"""The write lease: the right to change a store, which one process holds at a time.

The holder's name is in the head of the log, and a background thread renews it every few seconds. A waiting writer takes
the lease over if the holder has died or fallen silent. The holder also hands out the tickets.
"""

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
_LONGEST_GAP = 5.0  # the most silence that is counted between two looks at the head


class LeaseLostError(StoreError):
    """Another writer has taken the lease over."""

    def __str__(self) -> str:
        return "this write stalled and another took over, so nothing of it was committed. Run it again"


class HeartbeatWatch:
    """Measures how long a holder has been silent, from repeated looks at its heartbeat."""

    def __init__(self) -> None:
        self._last_beat: tuple[str, int] | None = None
        self._last_look = 0.0
        self._silence = 0.0

    def is_gone(self, holder: str, turn: int) -> bool:
        """Whether the holder has died, or `turn` has not moved for too long."""
        now = time.monotonic()
        if (holder, turn) == self._last_beat:
            # A long gap means that the store kept this watcher waiting, and so probably the holder too.
            self._silence += min(now - self._last_look, _LONGEST_GAP)
        else:
            self._silence = 0
        self._last_beat = holder, turn
        self._last_look = now
        return has_died(holder) or self._silence > SILENCE_SECONDS


class Lease:
    """Making one waits until the lease is free, and takes it.

    Taking it from a holder that only seemed dead is safe: that holder's next change of the head fails, so it cannot
    commit.
    """

    def __init__(self, store: Store, progress: Progress) -> None:
        self._store = store
        self._changing = threading.Lock()
        self._released = threading.Event()
        self.head = self._acquire(progress)
        threading.Thread(target=self._beat, daemon=True).start()

    def next_ticket(self, *, pending: bool = False) -> int:
        """A ticket above all earlier ones. `pending` notes it as a write that must be cleared up if it breaks off."""
        ticket = self.head.last_ticket + 1
        self.change(last_ticket=ticket, pending_ticket=ticket if pending else self.head.pending_ticket)
        return ticket

    def outrank_edits(self) -> None:
        """Raises the tickets to the time of day, so that the next ones win over edits made by hand in CQL.

        Cassandra keeps the write with the highest timestamp. mutstore's timestamp is its ticket, a small number, while
        an edit by hand gets the clock's.
        """
        self.change(last_ticket=max(self.head.last_ticket, timestamp_of_now()))

    def change(self, *versions: Version, **fields: int | str) -> None:
        """Sets these fields of the head and commits the versions, all at once, provided the lease is still held."""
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
        """Reads the head again after a failed swap. Either an earlier swap landed unnoticed, or the lease is lost."""
        head, _ = self._store.read_log()
        if not head.holder or head.holder != self.head.holder or head.turn <= self.head.turn:
            raise LeaseLostError
        self.head = head

    def _acquire(self, progress: Progress) -> LogHead:
        holder = new_holder()
        watch = HeartbeatWatch()
        has_announced_wait = False
        while True:
            head, _ = self._store.read_log()
            if not head.holder or watch.is_gone(head.holder, head.turn):
                acquired = head._replace(turn=head.turn + 1, holder=holder)
                if self._store.swap_head(head, acquired):
                    return acquired
            elif not has_announced_wait:
                machine, pid, _ = json.loads(head.holder)
                progress.say(f"Waiting for another write to finish (process {pid} on {machine.split()[0]})")
                has_announced_wait = True
            time.sleep(0.2)

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(StoreError):  # the writer meets the same fault at its next step, and reports it
                self.change()


def new_holder() -> str:
    """A name for one tenure by this process: its machine, its id and a random part."""
    return json.dumps([_machine(), os.getpid(), secrets.token_hex(8)])


def process_name(pid: int) -> str:
    """Names a process of this machine, in the form of a holder."""
    return json.dumps([_machine(), pid, ""])


def _machine() -> str:
    """The host name and the namespace of process ids, since containers may share a host name."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(namespace) if os.path.islink(namespace) else ''}"


def is_local(holder: str) -> bool:
    """Whether the holder is a process on this machine."""
    return bool(json.loads(holder)[0] == _machine())


def has_died(holder: str) -> bool:
    """Whether the holder is known to have ended. That can be known only on its own machine."""
    return is_local(holder) and not is_alive(json.loads(holder)[1])


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
