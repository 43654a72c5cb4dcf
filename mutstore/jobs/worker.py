"""A worker runs one job at a time, and takes back the jobs of workers that are gone."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import MutstoreError, StoreError
from mutstore.jobs.attempt import MOST_TRIES, Claim
from mutstore.jobs.endings import close_task, take_back
from mutstore.jobs.expiry import expire
from mutstore.jobs.queue import STARTED, Queue, Task, each_task, moment, read_queue
from mutstore.jobs.roster import Presence, change_roster, read_roster, without
from mutstore.scratch import clear_abandoned
from mutstore.store import lease
from mutstore.store.address import Address
from mutstore.store.connect import connect
from mutstore.store.protocol import Store
from mutstore.store.settings import read_settings

IDLE_SECONDS = 5.0  # after which a stand-in ends, on Cassandra
_POLL_SECONDS = 0.05
_CHECK_SECONDS = 0.25
_RETRY_SECONDS = 2.0
_EXPIRY_SECONDS = 3600.0
_HANDING_BACK_SECONDS = 5.0


class Worker:
    """A stand-in takes jobs only while no other kind of worker is alive, and ends when there are none."""

    def __init__(
        self, store: Store, stop: threading.Event, progress: Progress = SILENT, is_stand_in: bool = False
    ) -> None:
        self._store, self._stop, self._progress, self._is_stand_in = store, stop, progress, is_stand_in
        self._name = lease.process_name(os.getpid())
        self._claim: Claim | None = None
        self._watches: dict[int, lease.HeartbeatWatch] = {}
        self._expired_at = -_EXPIRY_SECONDS

    def run(self) -> None:
        while True:
            with self._present():
                self._work()
            # A submitter queues, then looks for a worker. We have left, and now look for a job: one sees the other.
            if self._stop.is_set() or not read_queue(self._store).open:
                return

    def _work(self) -> None:
        clear_abandoned()
        # A worker's heartbeat writes to the file, and its user may be about to copy it.
        busy_at, patience = time.monotonic(), 0 if isinstance(self._store.address, Path) else IDLE_SECONDS
        while not self._stop.is_set():
            queue = read_queue(self._store)
            if queue.waiting and self._may_claim():
                self._run_job(queue.waiting[0])
            else:
                self._expire_when_due()
                if self._is_stand_in and not queue.open and time.monotonic() - busy_at >= patience:
                    return
                self._stop.wait(_POLL_SECONDS)
            if queue.open:
                busy_at = time.monotonic()

    def _may_claim(self) -> bool:
        return not self._is_stand_in or all(other.is_stand_in for other in read_roster(self._store).values())

    def _run_job(self, task_id: int) -> None:
        if claim := Claim.of(self._store, task_id):
            self._claim = claim
            try:
                clear_abandoned()
                task = claim.run(self._stop)
            finally:
                self._claim = None
            if task:
                self._progress.say(f"Job {task.id}: {task.state}{f' ({task.error})' if task.error else ''}")

    def _expire_when_due(self) -> None:
        if time.monotonic() - self._expired_at >= _EXPIRY_SECONDS:
            self._expired_at = time.monotonic()
            try:
                expire(self._store)
            except StoreError as error:  # no reason to keep jobs waiting
                self._progress.say(f"Old jobs could not be deleted: {error}")

    @contextmanager
    def _present(self) -> Iterator[None]:
        self._sign_in()
        leaving = threading.Event()
        heart = threading.Thread(target=self._beat, args=[leaving], daemon=True)
        heart.start()
        try:
            yield
        finally:
            leaving.set()
            heart.join()
            change_roster(self._store, lambda roster: without(roster, self._name))

    def _sign_in(self) -> None:
        change_roster(self._store, lambda roster: roster | {self._name: Presence(moment(), self._is_stand_in)})

    def _beat(self, leaving: threading.Event) -> None:
        renewed = time.monotonic()
        while not leaving.wait(_CHECK_SECONDS):
            with suppress(MutstoreError, OSError):  # the main thread meets the same fault, and reports it
                is_due = time.monotonic() - renewed > lease.HEARTBEAT_SECONDS
                if claim := self._claim:
                    claim.check(renew=is_due)
                if is_due:
                    renewed = time.monotonic()
                    self._sign_in()
                self._look_after(read_queue(self._store))

    def _look_after(self, queue: Queue) -> None:
        self._watches = {task_id: self._watches.get(task_id) or lease.HeartbeatWatch() for task_id in queue.active}
        own = claim.task.id if (claim := self._claim) else None
        for task in each_task(self._store, [task_id for task_id in queue.active if task_id != own]):
            if task.has_ended:
                close_task(self._store, task)
            elif task.holder and self._watches[task.id].is_gone(task.holder, task.turn):
                take_back(self._store, task, _why_not_again(task))


def _why_not_again(task: Task) -> str:
    if task.state != STARTED:
        return "its submission broke off. Submit it again"
    if task.tries >= MOST_TRIES:
        return f"its worker died or stalled in each of {task.tries} tries. Check the workers' memory and disk"
    return ""


def keep_working(address: Address, stop: threading.Event, progress: Progress) -> None:
    """Until `stop`, through any outage."""
    told = ""
    while not stop.is_set():
        try:
            with closing(connect(address)) as store:
                read_settings(store)
                Worker(store, stop, progress).run()
        except (MutstoreError, OSError) as error:
            if str(error) != told:
                progress.say(f"Jobs will wait: {(told := str(error))}")
            stop.wait(_RETRY_SECONDS)


@contextmanager
def working_beside(address: Address, progress: Progress) -> Iterator[None]:
    """Runs a worker on a thread while the block lasts."""
    stop = threading.Event()
    thread = threading.Thread(target=keep_working, args=[address, stop, progress], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_HANDING_BACK_SECONDS)
