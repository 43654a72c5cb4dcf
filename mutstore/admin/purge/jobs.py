"""What a purge does to jobs and uploads, so that none of them brings a sample back or keeps its name."""

from collections.abc import Collection
from functools import partial

from mutstore.admin.purge.redaction import SampleMentions
from mutstore.files.versions import FileEntry, UnlistedBlob, change_files, read_files, sweep_blobs
from mutstore.jobs.completion import abort_job
from mutstore.jobs.queue import FAILURE, SUCCESS, JobEntry, change_job, read_jobs
from mutstore.store.blobs import delete_blob
from mutstore.store.protocol import ERASED, Store
from mutstore.subset.plan import SubsetPlan, unfinished_plans

_STOPPED = "a purge took samples out of what it was to read. Submit it again"
_DELETED = "its result was deleted by a purge. Submit it again"


def affected_jobs(store: Store, mentions: SampleMentions, changing: Collection[str]) -> list[int]:
    """The unfinished jobs that name the samples, or pinned a content that is gone or has one of these ids."""
    plans = list(unfinished_plans(store))
    staying = {v.content.id for entry in read_files(store).values() for v in entry.versions}.difference(changing)

    def is_affected(plan: SubsetPlan) -> bool:
        choice = plan.choice
        texts = [plan.command, *choice.warnings, *(source.file.name for source in choice.sources)]
        return (
            not mentions.names.isdisjoint(choice.built)
            or any(source.file.content.id not in staying for source in choice.sources)
            or any(map(mentions.are_in, texts))
        )

    return [task.id for task, plan in plans if plan is None or is_affected(plan)]


def stop_jobs(store: Store, ids: Collection[int]) -> None:
    for task_id in ids:
        abort_job(store, task_id, _STOPPED)


def mend_history(store: Store, mentions: SampleMentions) -> None:
    """Blanks the names, and points each closed job at its outputs as they now are."""
    tasks, entries = read_jobs(store), read_files(store)

    def mended(seen: JobEntry, task: JobEntry) -> JobEntry:
        if seen.is_closed:
            numbered = {
                (v.name, v.version): v for own in seen.outputs for v in entries.get(own.name, FileEntry()).versions
            }
            task = task._replace(outputs=tuple(numbered[own[:2]] for own in task.outputs if own[:2] in numbered))
            if task.state == SUCCESS and all(own.name != task.result_name for own in task.outputs):
                task = task._replace(state=FAILURE, error=_DELETED)
        error = task.error if task.error in (_STOPPED, _DELETED) else mentions.blanked(task.error)
        return task._replace(command=mentions.blanked(task.command), error=error)

    for task in tasks:
        if mended(task, task) != task:
            change_job(store, task.id, partial(mended, task))


def break_off_uploads(store: Store) -> list[str]:
    """Their files cannot be checked, so they are made to fail. Returns the names of those that may be under way.

    A writer goes on writing until it notices, so its blobs stay entered, without a name, until it has ended.
    """
    running: dict[str, list[UnlistedBlob]] = {}

    def doom(name: str, entry: FileEntry) -> None:
        running[name] = [loose for loose in entry.loose if not loose.is_abandoned]
        entry.loose = [UnlistedBlob(loose.blob) for loose in entry.loose]

    def park(_: str, entry: FileEntry) -> None:
        nameless = (loose._replace(blob=loose.blob._replace(sha256="")) for own in running.values() for loose in own)
        entry.loose += [loose for loose in nameless if loose not in entry.loose]

    entries = read_files(store)
    for loose in entries.pop(ERASED, FileEntry()).loose:
        if not loose.blob.sha256:
            delete_blob(store, loose.blob)
    change_files(store, [name for name, entry in entries.items() if entry.loose], doom)
    change_files(store, [ERASED], park)
    sweep_blobs(store)
    return [name for name, own in running.items() if own]
