"""A worker runs one job at a time, and takes back the jobs of workers that are gone."""

import os
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import MutstoreError, StoreError
from mutstore.files.versions import NewFile
from mutstore.jobs.completion import close_job, finish_job, reclaim_job
from mutstore.jobs.expiry import expire_jobs_and_files
from mutstore.jobs.queue import (
    FAILURE,
    STARTED,
    SUCCESS,
    JobEntry,
    JobKind,
    JobQueue,
    change_job,
    each_job,
    read_job,
    read_queue,
    timestamp,
)
from mutstore.jobs.roster import Presence, change_roster, read_roster, without
from mutstore.scratch import clear_abandoned, working_folder
from mutstore.store import lease
from mutstore.store.address import Address
from mutstore.store.blobs import DamagedBlobError
from mutstore.store.connect import connect
from mutstore.store.lease import new_holder
from mutstore.store.protocol import Store
from mutstore.store.settings import read_settings

# JOINED: One try at one job: claim it, run it, and end it or hand it back.


MOST_TRIES = 3


class JobAttempt:
    """Each change names its holder, so one that was taken over or cancelled can change nothing."""

    def __init__(self, store: Store, task: JobEntry) -> None:
        self._store, self.task = store, task
        self._lost = threading.Event()

    @staticmethod
    def of(store: Store, task_id: int) -> "JobAttempt | None":
        """None if another worker came first."""
        me = new_holder()

        def claim(task: JobEntry) -> JobEntry:
            started = task._replace(state=STARTED, holder=me, tries=task.tries + 1, started=timestamp())
            return started if task.is_waiting else task

        task = change_job(store, task_id, claim)
        return JobAttempt(store, task) if task and task.holder == me else None

    def check(self, renew: bool) -> None:
        """Notices if the job is no longer ours."""
        if renew:
            task = change_job(self._store, self.task.id, lambda t: t._replace(turn=t.turn + self._holds(t)))
        else:
            task = read_job(self._store, self.task.id)
        if not (task and self._holds(task)):
            self._lost.set()

    def run(self, kind: JobKind, stop: threading.Event) -> JobEntry | None:
        """Returns the job as it then is."""
        with working_folder() as folder:
            log_path = folder / "log"
            files, error = [NewFile(self.task.log_name, log_path, is_result=True)], ""
            with log_path.open("w", encoding="utf-8", errors="backslashreplace") as log:
                try:
                    files.append(
                        NewFile(self.task.result_name, self._make(kind, folder / "work", log, stop), is_result=True)
                    )
                except Exception as fault:
                    if stop.is_set() or self._lost.is_set():
                        return self._hand_back(self.task.tries - 1)
                    if _may_pass(fault) and self.task.tries < MOST_TRIES:
                        return self._hand_back(self.task.tries)
                    error = _explained(fault, log)
                log.write(f"{FAILURE}: {error}\n" if error else f"{SUCCESS}\n")
            return finish_job(self._store, self.task, files, error)

    def _make(self, kind: JobKind, folder: Path, log: TextIO, stop: threading.Event) -> Path:
        folder.mkdir()
        return kind.run(self._store, self.task, folder, log, lambda: stop.is_set() or self._lost.is_set())

    def _hand_back(self, tries: int) -> JobEntry | None:
        return change_job(
            self._store, self.task.id, lambda task: task.requeued()._replace(tries=tries) if self._holds(task) else task
        )

    def _holds(self, task: JobEntry) -> bool:
        return task.holder == self.task.holder


def _may_pass(fault: Exception) -> bool:
    return isinstance(fault, StoreError) and not isinstance(fault, DamagedBlobError)


def _explained(fault: Exception, log: TextIO) -> str:
    if isinstance(fault, MutstoreError):
        return str(fault) or type(fault).__name__
    if isinstance(fault, OSError) and fault.strerror:
        return f"the worker's machine failed it: {fault.strerror}"
    traceback.print_exception(fault, file=log)
    return f"mutstore met a fault of its own ({type(fault).__name__}: {fault}). The job's log shows where"


IDLE_SECONDS = 5.0  # after which a stand-in ends, on Cassandra
_POLL_SECONDS = 0.05
_CHECK_SECONDS = 0.25
_RETRY_SECONDS = 2.0
_EXPIRY_SECONDS = 3600.0
_HANDING_BACK_SECONDS = 5.0


class Worker:
    """A stand-in takes jobs only while no other kind of worker is alive, and ends when there are none."""

    def __init__(
        self, store: Store, kind: JobKind, stop: threading.Event, progress: Progress = SILENT, is_stand_in: bool = False
    ) -> None:
        self._store, self._stop, self._progress, self._is_stand_in = store, stop, progress, is_stand_in
        self._kind = kind
        self._name = lease.process_name(os.getpid())
        self._claim: JobAttempt | None = None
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
        if claim := JobAttempt.of(self._store, task_id):
            self._claim = claim
            try:
                clear_abandoned()
                task = claim.run(self._kind, self._stop)
            finally:
                self._claim = None
            if task:
                self._progress.say(f"Job {task.id}: {task.state}{f' ({task.error})' if task.error else ''}")

    def _expire_when_due(self) -> None:
        if time.monotonic() - self._expired_at >= _EXPIRY_SECONDS:
            self._expired_at = time.monotonic()
            try:
                expire_jobs_and_files(self._store, self._kind)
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
        change_roster(self._store, lambda roster: roster | {self._name: Presence(timestamp(), self._is_stand_in)})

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

    def _look_after(self, queue: JobQueue) -> None:
        self._watches = {task_id: self._watches.get(task_id) or lease.HeartbeatWatch() for task_id in queue.active}
        own = claim.task.id if (claim := self._claim) else None
        for task in each_job(self._store, [task_id for task_id in queue.active if task_id != own]):
            if task.has_ended:
                close_job(self._store, task)
            elif task.holder and self._watches[task.id].is_gone(task.holder, task.turn):
                reclaim_job(self._store, task, _why_not_again(task))


def _why_not_again(task: JobEntry) -> str:
    if task.state != STARTED:
        return "its submission broke off. Submit it again"
    if task.tries >= MOST_TRIES:
        return f"its worker died or stalled in each of {task.tries} tries. Check the workers' memory and disk"
    return ""


def run_worker(address: Address, kind: JobKind, stop: threading.Event, progress: Progress) -> None:
    """Until `stop`, through any outage."""
    told = ""
    while not stop.is_set():
        try:
            with closing(connect(address)) as store:
                read_settings(store)
                Worker(store, kind, stop, progress).run()
        except (MutstoreError, OSError) as error:
            if str(error) != told:
                progress.say(f"Jobs will wait: {(told := str(error))}")
            stop.wait(_RETRY_SECONDS)


@contextmanager
def worker_thread(address: Address, kind: JobKind, progress: Progress) -> Iterator[None]:
    """Runs a worker on a thread while the block lasts."""
    stop = threading.Event()
    thread = threading.Thread(target=run_worker, args=[address, kind, stop, progress], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_HANDING_BACK_SECONDS)
