"""Ends jobs and closes them, in steps that a crash cannot leave half done.

1. The outputs (the log and the result) are written as unlisted blobs.
2. One swap of the job's entry records how it ended and which outputs are its own. Of two workers, only one can win it.
3. Closing lists the outputs among the stored files, and deletes the plan.

Any process may close a job, any number of times, so a crash after the second step only delays the third.

Each function returns the job as it then is, or None if there is no such job.
"""

from collections.abc import Callable, Sequence

from mutstore.files.versions import (
    FileEntry,
    FileVersion,
    NewFile,
    UnlistedBlob,
    change_files,
    sweep_blobs,
    write_unlisted,
)
from mutstore.jobs.queue import FAILURE, SUCCESS, JobEntry, change_job, timestamp
from mutstore.scratch import working_folder
from mutstore.store.blobs import delete_blob
from mutstore.store.protocol import Store
from mutstore.wording import reworded

_LONGEST_ERROR = 2000  # characters. The log has the rest


class _OutputsSwept(Exception):
    """The outputs' writer died, and they were deleted before anyone had listed them."""


def finish_job(store: Store, claimed: JobEntry, files: Sequence[NewFile], error: str = "") -> JobEntry | None:
    """Ends a job with these outputs, unless it has been taken from the worker that claimed it."""
    outputs = tuple(write_unlisted(store, files))

    def finish(job: JobEntry) -> JobEntry:
        return _ended(job, error)._replace(outputs=outputs) if job.holder == claimed.holder else job

    return close_job(store, _attach_outputs(store, claimed.id, outputs, finish))


def abort_job(store: Store, job_id: int, reason: str) -> JobEntry | None:
    """Fails a job that has not ended, wherever it runs. It then has no plan, and can never have a result."""
    while True:
        job = change_job(store, job_id, lambda job: job if job.has_ended else _ended(job, reason))
        job = close_job(store, job)
        if job is None or job.is_closed:  # else its outputs were lost, and closing put it back in the queue
            return job


def reclaim_job(store: Store, seen: JobEntry, error: str = "") -> JobEntry | None:
    """Takes a job from a holder that is gone, and queues it again or, given an error, fails it.

    Nothing happens if the entry has changed since it was `seen`, for then the holder is alive.
    """
    reclaimed = _ended(seen, error) if error else seen.requeued()
    return close_job(store, change_job(store, seen.id, _replacing(seen, reclaimed)))


def close_job(store: Store, job: JobEntry | None) -> JobEntry | None:
    """Closes a job that has ended. Any other job is returned as it is."""
    while job and job.has_ended and not job.is_closed:
        job = list_outputs(store, job) if job.outputs else _add_log(store, job)
    return job


def list_outputs(store: Store, seen: JobEntry) -> JobEntry | None:
    """The last step of a job. If its outputs have been lost, a job that succeeded is queued again."""
    outputs = {output.name: output for output in seen.outputs}

    def add(name: str, entry: FileEntry) -> None:
        content = outputs[name].content
        if already_listed := [version for version in entry.versions if version.content == content]:
            outputs[name] = already_listed[0]
        elif entry.is_writing(content):
            outputs[name] = outputs[name]._replace(version=entry.next_version)
            entry.adopt(outputs[name])
            entry.removed = ""
        else:
            raise _OutputsSwept

    try:
        change_files(store, list(outputs), add)
    except _OutputsSwept:
        without_outputs = seen.requeued() if seen.state == SUCCESS else seen._replace(outputs=())
        return change_job(store, seen.id, _replacing(seen, without_outputs))
    if seen.plan:
        delete_blob(store, seen.plan)
    closed = seen._replace(plan=None, outputs=tuple(outputs.values()))
    return change_job(store, seen.id, _replacing(seen, closed))


def _ended(job: JobEntry, error: str) -> JobEntry:
    return job._replace(state=FAILURE if error else SUCCESS, holder="", ended=timestamp(), error=error[:_LONGEST_ERROR])


def _replacing(seen: JobEntry, new: JobEntry) -> Callable[[JobEntry], JobEntry]:
    """A change that applies only if the job is still as it was seen."""
    return lambda job: new if job == seen else job


def _attach_outputs(
    store: Store, job_id: int, outputs: tuple[FileVersion, ...], change: Callable[[JobEntry], JobEntry]
) -> JobEntry | None:
    """Makes a change that should give the job these outputs, and deletes them if it did not."""
    job = change_job(store, job_id, change)
    if job is None or job.outputs != outputs:
        blobs = [output.content for output in outputs]
        names = [output.name for output in outputs]

        def abandon(_: str, entry: FileEntry) -> None:
            entry.loose = [UnlistedBlob(loose.blob) if loose.blob in blobs else loose for loose in entry.loose]

        change_files(store, names, abandon)
        sweep_blobs(store, names)
    return job


def _add_log(store: Store, seen: JobEntry) -> JobEntry | None:
    """Writes a short log for a failed job that has none, as when it was cancelled."""
    text = f"Job {seen.id}: {seen.command}\n{FAILURE}: {reworded(seen.error)}\n"
    with working_folder() as folder:
        log = folder / "log"
        log.write_text(text, "utf-8", "backslashreplace")
        outputs = tuple(write_unlisted(store, [NewFile(seen.log_name, log, is_result=True)]))
    return _attach_outputs(store, seen.id, outputs, _replacing(seen, seen._replace(outputs=outputs)))
