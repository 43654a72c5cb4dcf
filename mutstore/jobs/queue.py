"""The register of jobs: an entry for each job, and one entry for the queue, which always changes together with them.

A job is QUEUING, then STARTED, and then has ended as a SUCCESS or a FAILURE. It is closed once its outputs are listed
among the stored files (see completion.py). Users know a job's number as its `task_id`.

Entries are only ever read by key. So no read meets the tombstones that expired jobs leave in Cassandra, and an idle
worker reads one row.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TextIO

from mutstore.errors import MutstoreError
from mutstore.files.names import RESULT_PREFIX
from mutstore.files.versions import FileVersion
from mutstore.store.blobs import Blob
from mutstore.store.protocol import EntrySwap, Store
from mutstore.store.registers import TASKS_REGISTER

QUEUING = "QUEUING"
STARTED = "STARTED"
SUCCESS = "SUCCESS"
FAILURE = "FAILURE"

MOST_OPEN = 1000  # jobs that are not yet closed
QUEUE = "queue"  # the key of the queue's entry. A job's key is its number

_IDS_AT_ONCE = 200


class QueueFullError(MutstoreError):
    def __str__(self) -> str:
        return f"{MOST_OPEN:,} jobs are unfinished, which is the limit. Wait for some, or use: mutstore query cancel ID"


class JobEntry(NamedTuple):
    """One job. The fields' names are the keys of the stored JSON."""

    id: int
    user: str
    command: str
    created: str
    plan: Blob | None  # what to do, in a form that only the job's kind can read. None once the job is closed
    state: str = QUEUING
    holder: str = ""  # the process that is submitting or running the job
    turn: int = 0  # the holder's heartbeat: it counts up while the holder lives
    tries: int = 0
    started: str = ""
    ended: str = ""
    error: str = ""
    outputs: tuple[FileVersion, ...] = ()  # the log and the result. They get version numbers when the job is closed

    @property
    def has_ended(self) -> bool:
        return self.state in (SUCCESS, FAILURE)

    @property
    def is_waiting(self) -> bool:
        """Whether a worker may claim it."""
        return self.state == QUEUING and not self.holder

    @property
    def is_closed(self) -> bool:
        """Whether its outputs are listed and its plan is deleted."""
        return self.plan is None

    @property
    def result_name(self) -> str:
        return f"{RESULT_PREFIX}{self.id}.vcf.gz"

    @property
    def log_name(self) -> str:
        return f"{RESULT_PREFIX}{self.id}.log"

    def requeued(self) -> "JobEntry":
        return self._replace(state=QUEUING, holder="", started="", ended="", error="", outputs=())


class JobKind(NamedTuple):
    """What a worker is handed, so that it can run jobs without knowing what they do."""

    # run(store, job, folder, log, is_stopped) carries out the job's plan in an empty folder, and returns the result's
    # path. It must call `is_stopped` now and then, and raise if that returns True.
    run: Callable[[Store, JobEntry, Path, TextIO, Callable[[], bool]], Path]
    blobs_in_use: Callable[[Store], set[str]]  # the ids of the blobs that unfinished jobs will read


class JobQueue(NamedTuple):
    """The ids of the jobs. It is stored as a list, so the order of the fields is fixed."""

    first: int = 1  # every job before this one has expired
    last: int = 0
    waiting: Sequence[int] = ()
    active: Sequence[int] = ()  # being submitted, run or closed

    @property
    def open(self) -> list[int]:
        """The jobs that are not yet closed."""
        return sorted([*self.waiting, *self.active])

    def with_job(self, job: JobEntry) -> "JobQueue":
        """The queue with the job in the list that its state calls for, or in neither if it is closed."""
        waiting = set(self.waiting) - {job.id}
        active = set(self.active) - {job.id}
        if not job.is_closed:
            (waiting if job.is_waiting else active).add(job.id)
        return self._replace(last=max(self.last, job.id), waiting=sorted(waiting), active=sorted(active))


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def read_queue(store: Store) -> JobQueue:
    return _decode_queue(_stored_queue(store))


def read_job(store: Store, job_id: int) -> JobEntry | None:
    return next(each_job(store, [job_id]), None)


def read_jobs(store: Store) -> list[JobEntry]:
    """All that have not expired, oldest first."""
    queue = read_queue(store)
    return list(each_job(store, range(queue.first, queue.last + 1)))


def each_job(store: Store, ids: Sequence[int], at_once: int = _IDS_AT_ONCE) -> Iterator[JobEntry]:
    """Those of the jobs that exist, in the order given. They are read in batches, as they are consumed."""
    at_once = min(at_once, _IDS_AT_ONCE)
    for start in range(0, len(ids), at_once):
        keys = [str(job_id) for job_id in ids[start : start + at_once]]
        entries = store.read_entries(TASKS_REGISTER, keys)
        yield from (_decode_job(entries[key]) for key in keys if key in entries)


def add_job(store: Store, job: JobEntry) -> JobEntry:
    """Enters the job under the next id, and returns it with that id."""
    while True:
        stored = _stored_queue(store)
        queue = _decode_queue(stored)
        if len(queue.open) >= MOST_OPEN:
            raise QueueFullError
        job = job._replace(id=queue.last + 1)
        swaps = {
            QUEUE: EntrySwap(stored, json.dumps(queue.with_job(job))),
            str(job.id): EntrySwap(None, _encode_job(job)),
        }
        # A swap can seem to fail though it landed: its reply was lost, and another writer came after it.
        if store.swap_entries(TASKS_REGISTER, swaps) or read_job(store, job.id) == job:
            return job


def change_job(store: Store, job_id: int, change: Callable[[JobEntry], JobEntry]) -> JobEntry | None:
    """Stores what `change` makes of a job. Returns the job as it then is, or None if there is no such job.

    `change` is called again if another writer came first, and may then be given a job that it has already changed.
    """
    key = str(job_id)
    while True:
        entries = store.read_entries(TASKS_REGISTER, [key, QUEUE])
        if key not in entries:
            return None
        old = _decode_job(entries[key])
        new = change(old)
        if new == old:
            return old
        swaps = {key: EntrySwap(entries[key], _encode_job(new))}
        if (new.is_waiting, new.is_closed) != (old.is_waiting, old.is_closed):
            swaps[QUEUE] = EntrySwap(entries[QUEUE], json.dumps(_decode_queue(entries[QUEUE]).with_job(new)))
        if store.swap_entries(TASKS_REGISTER, swaps):
            return new


def delete_jobs(store: Store, ids: Sequence[int], first_kept: int) -> None:
    """Deletes these closed jobs, and records that no job before `first_kept` is left."""
    for key in map(str, ids):
        while key in (entries := store.read_entries(TASKS_REGISTER, [key])):
            store.swap_entries(TASKS_REGISTER, {key: EntrySwap(entries[key], None)})
    while True:
        stored = _stored_queue(store)
        queue = _decode_queue(stored)
        if queue.first >= first_kept:
            return
        store.swap_entries(TASKS_REGISTER, {QUEUE: EntrySwap(stored, json.dumps(queue._replace(first=first_kept)))})


def decode_register(entries: Mapping[str, str]) -> tuple[JobQueue, list[JobEntry]]:
    return _decode_queue(entries.get(QUEUE)), [_decode_job(value) for key, value in entries.items() if key != QUEUE]


def encode_register(queue: JobQueue, jobs: Iterable[JobEntry]) -> dict[str, str]:
    """The entries of a register that holds just these jobs, and keeps the queue's range of ids."""
    entries = {}
    queue = JobQueue(queue.first, queue.last)
    for job in jobs:
        entries[str(job.id)] = _encode_job(job)
        queue = queue.with_job(job)
    if queue.last:
        entries[QUEUE] = json.dumps(queue)
    return entries


def _stored_queue(store: Store) -> str | None:
    return store.read_entries(TASKS_REGISTER, [QUEUE]).get(QUEUE)


def _decode_queue(value: str | None) -> JobQueue:
    return JobQueue(*json.loads(value)) if value else JobQueue()


def _encode_job(job: JobEntry) -> str:
    return json.dumps(job._asdict())


def _decode_job(value: str) -> JobEntry:
    fields = json.loads(value)
    fields["plan"] = Blob(*fields["plan"]) if fields["plan"] else None
    fields["outputs"] = tuple(map(FileVersion.from_json, fields["outputs"]))
    return JobEntry(**fields)
