"""Deletes old jobs with their results and logs. The period is the store's, so that every machine keeps to the same."""

from datetime import timedelta

from mutstore.errors import UsageError
from mutstore.files import listing
from mutstore.files.versions import FileEntry, age, change_files, sweep_blobs
from mutstore.jobs.queue import JobEntry, JobKind, delete_jobs, each_job, read_queue
from mutstore.store.protocol import Store

_SECTION, _DAYS = "jobs", "keep_days"
_USUAL_DAYS, _MOST_DAYS = 30, 36_500


def retention_days(store: Store) -> float:
    return float(store.read_settings(_SECTION).get(_DAYS, _USUAL_DAYS))


def set_retention_days(store: Store, days: float) -> None:
    if not 0 < days <= _MOST_DAYS:
        raise UsageError(f"`days=` must be above 0 and at most {_MOST_DAYS:,}")
    store.write_settings(_SECTION, {_DAYS: str(days)})


def expire_jobs_and_files(store: Store, kind: JobKind) -> int:
    """Also forgets the files that were removed long ago. Returns the number of jobs deleted."""
    expired = expire_old_jobs(store)
    listing.forget_removed(store, kind.blobs_in_use(store))
    return expired


def expire_old_jobs(store: Store) -> int:
    """Reads no further than the first job that is too young."""
    queue, period = read_queue(store), timedelta(days=retention_days(store))
    old, first_kept = [], queue.last + 1
    for task in each_job(store, range(queue.first, queue.last + 1), at_once=8):
        if task.is_closed and age(task.ended) > period:
            old.append(task)
            continue
        first_kept = min(first_kept, task.id)
        if age(task.created) <= period:
            break
    _drop_outputs(store, old)  # first, since only the jobs tell which they are
    delete_jobs(store, [task.id for task in old], first_kept)
    return len(old)


def _drop_outputs(store: Store, tasks: list[JobEntry]) -> None:
    numbers = {output.name: output.version for task in tasks for output in task.outputs}

    def drop(name: str, entry: FileEntry) -> None:
        """A file that someone uploaded under the same name stays."""
        entry.drop([version for version in entry.versions if version.version == numbers[name]])

    change_files(store, list(numbers), drop)
    sweep_blobs(store, list(numbers))
