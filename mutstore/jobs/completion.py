"""How a job ends.

Its outputs are written unlisted, and one swap of the job's entry then decides whose they are and how it ended. Closing
lists them and deletes the plan. Anyone may close a job, any number of times, so a crash only puts it off.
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

_LONGEST_ERROR = 2000  # the log has the rest


def finish_job(store: Store, held: JobEntry, files: Sequence[NewFile], error: str = "") -> JobEntry | None:
    """Ends a job with these outputs, unless it has been taken from its holder."""
    outputs = tuple(write_unlisted(store, files))

    def finish(task: JobEntry) -> JobEntry:
        return _ended(task, error)._replace(outputs=outputs) if task.holder == held.holder else task

    return close_job(store, _offer(store, held.id, outputs, finish))


def abort_job(store: Store, task_id: int, reason: str) -> JobEntry | None:
    """Fails a job that has not ended, wherever it runs. It then has no plan, and can never have a result."""
    while True:
        task = close_job(store, change_job(store, task_id, lambda t: t if t.has_ended else _ended(t, reason)))
        if task is None or task.is_closed:
            return task


def reclaim_job(store: Store, seen: JobEntry, error: str = "") -> JobEntry | None:
    """From a holder that is gone, unless it has stirred since: into the queue again or, given an error, to its end."""

    def take(task: JobEntry) -> JobEntry:
        if task != seen:
            return task
        return _ended(task, error) if error else task.requeued()

    return close_job(store, change_job(store, seen.id, take))


def close_job(store: Store, task: JobEntry | None) -> JobEntry | None:
    """Does what is left to do for a job that has ended. Any other is returned as it is."""
    while task and task.has_ended and not task.is_closed:
        task = _list_outputs(store, task) if task.outputs else _add_log(store, task)
    return task


def _ended(task: JobEntry, error: str) -> JobEntry:
    return task._replace(
        state=FAILURE if error else SUCCESS, holder="", ended=timestamp(), error=error[:_LONGEST_ERROR]
    )


def _offer(
    store: Store, task_id: int, outputs: tuple[FileVersion, ...], change: Callable[[JobEntry], JobEntry]
) -> JobEntry | None:
    """Makes a change that should give the job these outputs, and deletes them if it did not."""
    task = change_job(store, task_id, change)
    if task is None or task.outputs != outputs:
        blobs, names = [output.content for output in outputs], [output.name for output in outputs]

        def abandon(_: str, entry: FileEntry) -> None:
            entry.loose = [UnlistedBlob(loose.blob) if loose.blob in blobs else loose for loose in entry.loose]

        change_files(store, names, abandon)
        sweep_blobs(store, names)
    return task


def _add_log(store: Store, seen: JobEntry) -> JobEntry | None:
    """For a job that no worker saw to its end."""
    with working_folder() as folder:
        log = folder / "log"
        log.write_text(
            f"Job {seen.id}: {seen.command}\n{FAILURE}: {reworded(seen.error)}\n", "utf-8", "backslashreplace"
        )
        outputs = tuple(write_unlisted(store, [NewFile(seen.log_name, log, is_result=True)]))
    return _offer(store, seen.id, outputs, lambda task: task._replace(outputs=outputs) if task == seen else task)


class _SweptError(Exception):
    """The outputs' writer died, and they were cleared away before anyone had listed them."""


def _list_outputs(store: Store, seen: JobEntry) -> JobEntry | None:
    outputs = {output.name: output for output in seen.outputs}

    def add(name: str, entry: FileEntry) -> None:
        content = outputs[name].content
        if listed := [version for version in entry.versions if version.content == content]:
            outputs[name] = listed[0]
        elif any(loose.blob == content and loose.writer for loose in entry.loose):
            outputs[name] = outputs[name]._replace(version=max((v.version for v in entry.versions), default=0) + 1)
            entry.adopt(outputs[name])
            entry.removed = ""
        else:
            raise _SweptError

    try:
        change_files(store, list(outputs), add)
    except _SweptError:
        again = seen.requeued() if seen.state == SUCCESS else seen._replace(outputs=())
        return change_job(store, seen.id, lambda task: again if task == seen else task)
    if seen.plan:
        delete_blob(store, seen.plan)
    closed = seen._replace(plan=None, outputs=tuple(outputs.values()))
    return change_job(store, seen.id, lambda task: closed if task == seen else task)
