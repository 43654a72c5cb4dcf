"""Looking at jobs, and waiting for one. Either revives a job that has lost its worker."""

import time
from collections.abc import Mapping

from mutstore.errors import MutstoreError, UsageError
from mutstore.files.versions import FileVersion, listed_versions
from mutstore.jobs.completion import close_job
from mutstore.jobs.queue import FAILURE, JobEntry, read_job
from mutstore.jobs.roster import ensure_worker
from mutstore.store.protocol import Store

LONGEST_WAIT_MINS = 600
_QUICKEST_POLL, _SLOWEST_POLL = 0.01, 0.5  # seconds
_REVIVAL_SECONDS = 1.0
_MOST_STARTS = 5


class UnknownJobError(UsageError):
    pass


def require_job(task: JobEntry | None, task_id: int) -> JobEntry:
    if task is None:
        raise UnknownJobError(
            f"there is no VCF job {task_id}, or it has expired. List the jobs with: mutstore task-history project"
        )
    return task


def job_status(store: Store, task_id: int) -> JobEntry:
    """A job is shown as ended only once its outputs are listed."""
    return require_job(close_job(store, read_job(store, task_id)), task_id)


def wait_for_job(store: Store, task_id: int, minutes: float) -> JobEntry:
    if not 0 <= minutes <= LONGEST_WAIT_MINS:
        raise UsageError(f"`max_wait_mins=` must lie between 0 and {LONGEST_WAIT_MINS}")
    began, revived_at, starts = time.monotonic(), -_REVIVAL_SECONDS, 0
    while not (task := job_status(store, task_id)).has_ended:
        waited = time.monotonic() - began
        if waited - revived_at >= _REVIVAL_SECONDS:
            revived_at, starts = waited, starts + ensure_worker(store)
        if starts > _MOST_STARTS and not task.tries:
            raise MutstoreError(f"job {task_id} waits, since no worker stays up. To see why, run: mutstore worker")
        if waited >= minutes * 60:
            raise MutstoreError(f"job {task_id} is still {task.state}. {how_to_fetch(task_id)}")
        time.sleep(min(max(waited / 50, _QUICKEST_POLL), _SLOWEST_POLL))
    return task


def how_to_fetch(task_id: int) -> str:
    return f"Fetch its result with: mutstore query get-vcf-results {task_id}"


def result_file(store: Store, task: JobEntry) -> FileVersion:
    if task.state == FAILURE:
        raise MutstoreError(f"job {task.id} failed: {task.error}")
    name = task.result_name
    if result := output_file(task, name, listed_versions(store, [name])):
        return result
    raise MutstoreError(f"{name} was removed. Try `mutstore files restore {name}`, or submit the job again")


def output_file(task: JobEntry, name: str, listed: Mapping[str, list[FileVersion]]) -> FileVersion | None:
    """By its number, since a purge may have rewritten it, and a later upload may have its name."""
    numbers = [output.version for output in task.outputs if output.name == name]
    return next((own for own in listed.get(name, []) if own.version in numbers), None)
