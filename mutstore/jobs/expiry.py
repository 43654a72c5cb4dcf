"""Deletes old jobs, with their results and logs. The period is kept in the store, so that every machine uses it."""

from datetime import timedelta

from mutstore.errors import UsageError
from mutstore.files.listing import delete_expired_files
from mutstore.files.versions import FileEntry, age, change_files, sweep_blobs
from mutstore.jobs.queue import JobEntry, JobKind, delete_jobs, each_job, read_queue
from mutstore.store.protocol import Store

_SETTINGS_SECTION = "jobs"
_DAYS_KEY = "keep_days"
_DEFAULT_DAYS = 30
_MOST_DAYS = 36_500


def retention_days(store: Store) -> float:
    return float(store.read_settings(_SETTINGS_SECTION).get(_DAYS_KEY, _DEFAULT_DAYS))


def set_retention_days(store: Store, days: float) -> None:
    if not 0 < days <= _MOST_DAYS:
        raise UsageError(f"`days=` must be above 0 and at most {_MOST_DAYS:,}")
    store.write_settings(_SETTINGS_SECTION, {_DAYS_KEY: str(days)})


def expire_jobs_and_files(store: Store, kind: JobKind) -> int:
    """Deletes old jobs, and the files that were removed long ago. Returns the number of jobs deleted."""
    job_count = expire_old_jobs(store)
    delete_expired_files(store, kind.blobs_in_use(store))
    return job_count


def expire_old_jobs(store: Store) -> int:
    """Returns the number of jobs deleted. It reads no further than the first job that is too young to expire."""
    queue = read_queue(store)
    period = timedelta(days=retention_days(store))
    expired = []
    first_kept = queue.last + 1
    for job in each_job(store, range(queue.first, queue.last + 1), at_once=8):
        if job.is_closed and age(job.ended) > period:
            expired.append(job)
            continue
        first_kept = min(first_kept, job.id)
        if age(job.created) <= period:
            break
    _delete_outputs(store, expired)  # first, since only the jobs' entries tell which files are theirs
    delete_jobs(store, [job.id for job in expired], first_kept)
    return len(expired)


def _delete_outputs(store: Store, jobs: list[JobEntry]) -> None:
    """Deletes only the versions that the jobs wrote. A file that someone uploaded under the same name stays."""
    numbers = {output.name: output.version for job in jobs for output in job.outputs}

    def drop(name: str, entry: FileEntry) -> None:
        entry.drop([version for version in entry.versions if version.version == numbers[name]])

    change_files(store, list(numbers), drop)
    sweep_blobs(store, list(numbers))
