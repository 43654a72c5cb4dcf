"""A worker claims the oldest waiting job, runs it and ends it, one job at a time.

A second thread keeps the worker's heartbeat, notices when its job is cancelled, and takes back the jobs of workers
that have died. `run_worker` is what `mutstore worker` runs, and `worker_thread` is the web server's.
"""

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
from mutstore.jobs.roster import WorkerPresence, change_roster, read_roster, without_worker
from mutstore.scratch import clear_abandoned, working_folder
from mutstore.store import lease
from mutstore.store.address import Address
from mutstore.store.blobs import DamagedBlobError
from mutstore.store.connect import connect
from mutstore.store.lease import new_holder
from mutstore.store.protocol import Store
from mutstore.store.settings import read_settings

MOST_TRIES = 3
IDLE_SECONDS = 5.0  # after which a stand-in ends, on Cassandra
HEARTBEAT_POLL_SECONDS = 0.25

_QUEUE_POLL_SECONDS = 0.05
_IDLE_POLL_SECONDS = 0.5  # a server's worker may wait for days, and each poll is a request to the store
_RECONNECT_SECONDS = 2.0
_EXPIRY_SECONDS = 3600.0  # between two looks for jobs to delete
_SHUTDOWN_SECONDS = 5.0  # for a worker's thread to hand its job back


def run_worker(address: Address, kind: JobKind, stop: threading.Event, progress: Progress) -> None:
    """Works until `stop` is set, and connects again after any outage."""
    last_error = ""
    while not stop.is_set():
        try:
            with closing(connect(address)) as store:
                read_settings(store)
                Worker(store, kind, stop, progress).run()
        except (MutstoreError, OSError) as error:
            if str(error) != last_error:
                last_error = str(error)
                progress.say(f"Jobs will wait: {last_error}")
            stop.wait(_RECONNECT_SECONDS)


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
        thread.join(_SHUTDOWN_SECONDS)


class Worker:
    """A stand-in takes jobs only while no regular worker is alive, and ends when no job is left."""

    def __init__(
        self, store: Store, kind: JobKind, stop: threading.Event, progress: Progress = SILENT, is_stand_in: bool = False
    ) -> None:
        self._store = store
        self._kind = kind
        self._stop = stop
        self._progress = progress
        self._is_stand_in = is_stand_in
        self._name = lease.process_name(os.getpid())
        self._attempt: JobAttempt | None = None
        self._watches: dict[int, lease.HeartbeatWatch] = {}  # on the holders of other jobs, by job
        self._last_expiry = -_EXPIRY_SECONDS

    def run(self) -> None:
        while True:
            with self._on_roster():
                self._work()
            # A submitter queues its job and then looks for a worker. A worker leaves the roster and then looks for a
            # job. So at least one of them sees the other, and no job is left without a worker.
            if self._stop.is_set() or not read_queue(self._store).open:
                return

    def _work(self) -> None:
        clear_abandoned()
        # A stand-in leaves a SQLite store at once: its heartbeat writes to a file that the user may be about to copy.
        idle_limit = 0 if isinstance(self._store.address, Path) else IDLE_SECONDS
        last_busy = time.monotonic()
        while not self._stop.is_set():
            queue = read_queue(self._store)
            if queue.waiting and self._may_claim():
                self._run_job(queue.waiting[0])
            else:
                self._expire_when_due()
                if self._is_stand_in and not queue.open and time.monotonic() - last_busy >= idle_limit:
                    return
                self._stop.wait(min(max((time.monotonic() - last_busy) / 200, _QUEUE_POLL_SECONDS), _IDLE_POLL_SECONDS))
            if queue.open:
                last_busy = time.monotonic()

    def _may_claim(self) -> bool:
        return not self._is_stand_in or all(other.is_stand_in for other in read_roster(self._store).values())

    def _run_job(self, job_id: int) -> None:
        attempt = JobAttempt.of(self._store, job_id)
        if not attempt:
            return
        self._attempt = attempt
        try:
            clear_abandoned()
            job = attempt.run(self._kind, self._stop)
        finally:
            self._attempt = None
        if job:
            outcome = f"{job.state} ({job.error})" if job.error else job.state
            self._progress.say(f"Job {job.id}: {outcome}")

    def _expire_when_due(self) -> None:
        if time.monotonic() - self._last_expiry < _EXPIRY_SECONDS:
            return
        self._last_expiry = time.monotonic()
        try:
            expire_jobs_and_files(self._store, self._kind)
        except StoreError as error:  # no reason to keep jobs waiting
            self._progress.say(f"Old jobs could not be deleted: {error}")

    @contextmanager
    def _on_roster(self) -> Iterator[None]:
        """Keeps the worker on the roster, and its heartbeat going, while the block lasts."""
        self._sign_in()
        leaving = threading.Event()
        heartbeat = threading.Thread(target=self._keep_heartbeat, args=[leaving], daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            leaving.set()
            heartbeat.join()
            change_roster(self._store, lambda roster: without_worker(roster, self._name))

    def _sign_in(self) -> None:
        change_roster(self._store, lambda roster: roster | {self._name: WorkerPresence(timestamp(), self._is_stand_in)})

    def _keep_heartbeat(self, leaving: threading.Event) -> None:
        last_beat = time.monotonic()
        while not leaving.wait(HEARTBEAT_POLL_SECONDS):
            with suppress(MutstoreError, OSError):  # the main thread meets the same fault, and reports it
                is_due = time.monotonic() - last_beat > lease.HEARTBEAT_SECONDS
                if attempt := self._attempt:
                    attempt.check(renew=is_due)
                if is_due:
                    last_beat = time.monotonic()
                    self._sign_in()
                self._rescue_other_jobs(read_queue(self._store))

    def _rescue_other_jobs(self, queue: JobQueue) -> None:
        """Closes the jobs that have ended, and takes back those whose holder has died or stalled."""
        self._watches = {job_id: self._watches.get(job_id) or lease.HeartbeatWatch() for job_id in queue.active}
        attempt = self._attempt  # read once, since the main thread may clear it
        running_id = attempt.job.id if attempt else None
        for job in each_job(self._store, [job_id for job_id in queue.active if job_id != running_id]):
            if job.has_ended:
                close_job(self._store, job)
            elif job.holder and self._watches[job.id].is_gone(job.holder, job.turn):
                reclaim_job(self._store, job, _reason_to_give_up(job))


class JobAttempt:
    """One try at one job. Each change checks the job's holder, so a try that lost its job can change nothing."""

    def __init__(self, store: Store, job: JobEntry) -> None:
        self._store = store
        self.job = job
        self._lost = threading.Event()  # the job was cancelled, or another worker took it over

    @staticmethod
    def of(store: Store, job_id: int) -> "JobAttempt | None":
        """Claims a waiting job. None if another worker came first."""
        holder = new_holder()

        def claim(job: JobEntry) -> JobEntry:
            if not job.is_waiting:
                return job
            return job._replace(state=STARTED, holder=holder, tries=job.tries + 1, started=timestamp())

        job = change_job(store, job_id, claim)
        return JobAttempt(store, job) if job and job.holder == holder else None

    def check(self, renew: bool) -> None:
        """Notices if the job has been lost. With `renew`, also shows other workers that this one is alive."""

        def beat(job: JobEntry) -> JobEntry:
            return job._replace(turn=job.turn + 1) if self._holds(job) else job

        job = change_job(self._store, self.job.id, beat) if renew else read_job(self._store, self.job.id)
        if not (job and self._holds(job)):
            self._lost.set()

    def run(self, kind: JobKind, stop: threading.Event) -> JobEntry | None:
        """Runs the job, and ends it or hands it back to the queue. Returns the job as it then is."""

        def is_stopped() -> bool:
            return stop.is_set() or self._lost.is_set()

        with working_folder() as folder:
            log_path = folder / "log"
            outputs = [NewFile(self.job.log_name, log_path, is_result=True)]
            error = ""
            with log_path.open("w", encoding="utf-8", errors="backslashreplace") as log:
                try:
                    (folder / "work").mkdir()
                    result = kind.run(self._store, self.job, folder / "work", log, is_stopped)
                    outputs.append(NewFile(self.job.result_name, result, is_result=True))
                except Exception as fault:
                    if is_stopped():
                        return self._hand_back(self.job.tries - 1)  # an interrupted try does not count
                    if _is_transient(fault) and self.job.tries < MOST_TRIES:
                        return self._hand_back(self.job.tries)
                    error = _error_message(fault, log)
                log.write(f"{FAILURE}: {error}\n" if error else f"{SUCCESS}\n")
            return finish_job(self._store, self.job, outputs, error)

    def _hand_back(self, tries: int) -> JobEntry | None:
        def requeue(job: JobEntry) -> JobEntry:
            return job.requeued()._replace(tries=tries) if self._holds(job) else job

        return change_job(self._store, self.job.id, requeue)

    def _holds(self, job: JobEntry) -> bool:
        return job.holder == self.job.holder


def _reason_to_give_up(job: JobEntry) -> str:
    """For a job whose holder is gone. Empty if it should be tried again."""
    if job.state != STARTED:
        return "its submission broke off. Submit it again"
    if job.tries >= MOST_TRIES:
        return f"its worker died or stalled in each of {job.tries} tries. Check the workers' memory and disk"
    return ""


def _is_transient(fault: Exception) -> bool:
    return isinstance(fault, StoreError) and not isinstance(fault, DamagedBlobError)


def _error_message(fault: Exception, log: TextIO) -> str:
    """What to tell the user. The traceback of an unexpected fault goes in the log."""
    if isinstance(fault, MutstoreError):
        return str(fault) or type(fault).__name__
    if isinstance(fault, OSError) and fault.strerror:
        return f"the worker's machine failed it: {fault.strerror}"
    traceback.print_exception(fault, file=log)
    return f"mutstore met a fault of its own ({type(fault).__name__}: {fault}). The job's log shows where"
