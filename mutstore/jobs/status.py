"""Looks up a job, waits for it to end, and finds its result."""

import time
from collections.abc import Mapping

from mutstore.errors import MutstoreError, UsageError
from mutstore.files.versions import FileVersion, listed_versions
from mutstore.jobs.completion import close_job
from mutstore.jobs.queue import FAILURE, JobEntry, read_job
from mutstore.jobs.roster import ensure_worker
from mutstore.store.protocol import Store

LONGEST_WAIT_MINS = 600

_SHORTEST_POLL_SECONDS = 0.01
_LONGEST_POLL_SECONDS = 0.5
_WORKER_CHECK_SECONDS = 1.0
_MOST_WORKERS_STARTED = 5


class UnknownJobError(UsageError):
    pass


def require_job(job: JobEntry | None, job_id: int) -> JobEntry:
    if job is None:
        raise UnknownJobError(
            f"there is no VCF job {job_id}, or it has expired. List the jobs with: mutstore task-history project"
        )
    return job


def job_status(store: Store, job_id: int) -> JobEntry:
    """Closes the job if it has ended, so that nobody is told of a result that is not yet listed."""
    return require_job(close_job(store, read_job(store, job_id)), job_id)


def wait_for_job(store: Store, job_id: int, minutes: float) -> JobEntry:
    """Waits until the job has ended, and starts a worker whenever there is none."""
    if not 0 <= minutes <= LONGEST_WAIT_MINS:
        raise UsageError(f"`max_wait_mins=` must lie between 0 and {LONGEST_WAIT_MINS}")
    began = time.monotonic()
    next_worker_check = 0.0
    workers_started = 0
    while not (job := job_status(store, job_id)).has_ended:
        waited = time.monotonic() - began
        if waited >= next_worker_check:
            next_worker_check = waited + _WORKER_CHECK_SECONDS
            if ensure_worker(store):
                workers_started += 1
        if workers_started > _MOST_WORKERS_STARTED and not job.tries:
            raise MutstoreError(f"job {job_id} waits, since no worker stays up. To see why, run: mutstore worker")
        if waited >= minutes * 60:
            raise MutstoreError(f"job {job_id} is still {job.state}. {how_to_fetch(job_id)}")
        time.sleep(min(max(waited / 50, _SHORTEST_POLL_SECONDS), _LONGEST_POLL_SECONDS))
    return job


def how_to_fetch(job_id: int) -> str:
    return f"Fetch its result with: mutstore query get-vcf-results {job_id}"


def result_file(store: Store, job: JobEntry) -> FileVersion:
    """The result of a job that has ended. Raises if the job failed, or its result was removed."""
    if job.state == FAILURE:
        raise MutstoreError(f"job {job.id} failed: {job.error}")
    name = job.result_name
    if result := output_file(job, name, listed_versions(store, [name])):
        return result
    raise MutstoreError(f"{name} was removed. Try `mutstore files restore {name}`, or submit the job again")


def output_file(job: JobEntry, name: str, listed: Mapping[str, list[FileVersion]]) -> FileVersion | None:
    """The job's result or log among the listed files.

    It is found by its version number, since a purge may have rewritten it and a later upload may have its name.
    """
    numbers = [output.version for output in job.outputs if output.name == name]
    return next((version for version in listed.get(name, []) if version.version in numbers), None)
