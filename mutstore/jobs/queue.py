"""The jobs: an entry for each, and one entry, the queue, which always changes together with them.

Entries are only ever read by key, so no read meets the tombstones of expired jobs, and an idle worker reads one row.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TextIO

from mutstore.errors import MutstoreError
from mutstore.files.versions import FileVersion
from mutstore.store.blobs import Blob
from mutstore.store.protocol import EntrySwap, Store
from mutstore.store.registers import TASKS_REGISTER

QUEUING, STARTED, SUCCESS, FAILURE = "QUEUING", "STARTED", "SUCCESS", "FAILURE"
MOST_OPEN = 1000

QUEUE = "queue"
_IDS_AT_ONCE = 200


class QueueFullError(MutstoreError):
    def __str__(self) -> str:
        return f"{MOST_OPEN:,} jobs are unfinished, which is the limit. Wait for some, or use: mutstore query cancel ID"


class JobEntry(NamedTuple):
    id: int
    user: str
    command: str
    created: str
    plan: Blob | None  # deleted in a job's very last step
    state: str = QUEUING
    holder: str = ""  # the process that is submitting or running it
    turn: int = 0  # the holder's heartbeat
    tries: int = 0
    started: str = ""
    ended: str = ""
    error: str = ""
    outputs: tuple[FileVersion, ...] = ()  # its log and result, which have numbers once it is closed

    @property
    def has_ended(self) -> bool:
        return self.state in (SUCCESS, FAILURE)

    @property
    def is_waiting(self) -> bool:
        return self.state == QUEUING and not self.holder

    @property
    def is_closed(self) -> bool:
        """Its outputs are listed, and its plan is gone."""
        return self.plan is None

    @property
    def result_name(self) -> str:
        return f"result_of_job_{self.id}.vcf.gz"

    @property
    def log_name(self) -> str:
        return f"result_of_job_{self.id}.log"

    def requeued(self) -> "JobEntry":
        return self._replace(state=QUEUING, holder="", started="", ended="", error="", outputs=())


class JobKind(NamedTuple):
    """What a worker is handed, so that it can run jobs without knowing what they do."""

    # Carries out a job's plan in an empty folder, and returns the result. It must raise soon after the last argument,
    # which it calls now and then, returns True.
    run: Callable[[Store, JobEntry, Path, TextIO, Callable[[], bool]], Path]
    blobs_in_use: Callable[[Store], set[str]]  # the ids of the blobs that unfinished jobs will read


class JobQueue(NamedTuple):
    first: int = 1  # every job before it has expired
    last: int = 0
    waiting: Sequence[int] = ()
    active: Sequence[int] = ()  # being submitted, run or closed

    def placing(self, task: JobEntry) -> "JobQueue":
        waiting, active = set(self.waiting) - {task.id}, set(self.active) - {task.id}
        if not task.is_closed:
            (waiting if task.is_waiting else active).add(task.id)
        return self._replace(last=max(self.last, task.id), waiting=sorted(waiting), active=sorted(active))

    @property
    def open(self) -> list[int]:
        return sorted([*self.waiting, *self.active])


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def read_queue(store: Store) -> JobQueue:
    return _queue(store.read_entries(TASKS_REGISTER, [QUEUE]).get(QUEUE))


def read_job(store: Store, task_id: int) -> JobEntry | None:
    return next(each_job(store, [task_id]), None)


def read_jobs(store: Store) -> list[JobEntry]:
    """All that have not expired, oldest first."""
    queue = read_queue(store)
    return list(each_job(store, range(queue.first, queue.last + 1)))


def each_job(store: Store, ids: Sequence[int], at_once: int = _IDS_AT_ONCE) -> Iterator[JobEntry]:
    """Those that exist, in the order given, read as they are consumed."""
    at_once = min(at_once, _IDS_AT_ONCE)
    for start in range(0, len(ids), at_once):
        keys = [str(task_id) for task_id in ids[start : start + at_once]]
        found = store.read_entries(TASKS_REGISTER, keys)
        yield from (_task(found[key]) for key in keys if key in found)


def add_job(store: Store, task: JobEntry) -> JobEntry:
    """Gives it the next id."""
    while True:
        stored = store.read_entries(TASKS_REGISTER, [QUEUE]).get(QUEUE)
        queue = _queue(stored)
        if len(queue.open) >= MOST_OPEN:
            raise QueueFullError
        task = task._replace(id=queue.last + 1)
        swaps = {
            QUEUE: EntrySwap(stored, json.dumps(queue.placing(task))),
            str(task.id): EntrySwap(None, _encoded(task)),
        }
        # A swap may land unacknowledged, and another writer come after it.
        if store.swap_entries(TASKS_REGISTER, swaps) or read_job(store, task.id) == task:
            return task


def change_job(store: Store, task_id: int, change: Callable[[JobEntry], JobEntry]) -> JobEntry | None:
    """Returns the job as it then is, or None if there is none.

    `change` is called again if another writer came first, and may then meet its own work.
    """
    key = str(task_id)
    while key in (found := store.read_entries(TASKS_REGISTER, [key, QUEUE])):
        old = _task(found[key])
        if (new := change(old)) == old:
            return old
        swaps = {key: EntrySwap(found[key], _encoded(new))}
        if (new.is_waiting, new.is_closed) != (old.is_waiting, old.is_closed):
            swaps[QUEUE] = EntrySwap(found[QUEUE], json.dumps(_queue(found[QUEUE]).placing(new)))
        if store.swap_entries(TASKS_REGISTER, swaps):
            return new
    return None


def delete_jobs(store: Store, ids: Sequence[int], first: int) -> None:
    """Deletes closed jobs, after which none is left before `first`."""
    for key in map(str, ids):
        while key in (found := store.read_entries(TASKS_REGISTER, [key])):
            store.swap_entries(TASKS_REGISTER, {key: EntrySwap(found[key], None)})
    while (queue := _queue(stored := store.read_entries(TASKS_REGISTER, [QUEUE]).get(QUEUE))).first < first:
        store.swap_entries(TASKS_REGISTER, {QUEUE: EntrySwap(stored, json.dumps(queue._replace(first=first)))})


def decode_register(entries: Mapping[str, str]) -> tuple[JobQueue, list[JobEntry]]:
    """The whole register."""
    return _queue(entries.get(QUEUE)), [_task(value) for key, value in entries.items() if key != QUEUE]


def encode_register(queue: JobQueue, tasks: Iterable[JobEntry]) -> dict[str, str]:
    """The register that holds just these jobs, and keeps the queue's range of ids."""
    entries, queue = {}, JobQueue(queue.first, queue.last)
    for task in tasks:
        entries[str(task.id)], queue = _encoded(task), queue.placing(task)
    return entries | ({QUEUE: json.dumps(queue)} if queue.last else {})


def _queue(value: str | None) -> JobQueue:
    return JobQueue(*json.loads(value)) if value else JobQueue()


def _encoded(task: JobEntry) -> str:
    return json.dumps(task._asdict())


def _task(value: str) -> JobEntry:
    fields = json.loads(value)
    fields["plan"] = fields["plan"] and Blob(*fields["plan"])
    fields["outputs"] = tuple(map(FileVersion.from_json, fields["outputs"]))
    return JobEntry(**fields)
