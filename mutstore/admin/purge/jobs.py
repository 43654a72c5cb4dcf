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
    """The unfinished jobs that name the samples, or read a file that is gone or about to change.

    `changing` are the ids of the contents that the purge will rewrite or delete.
    """
    plans = list(unfinished_plans(store))
    staying = {version.content.id for entry in read_files(store).values() for version in entry.versions}.difference(
        changing
    )

    def is_affected(plan: SubsetPlan) -> bool:
        choice = plan.choice
        texts = [plan.command, *choice.warnings, *(source.file.name for source in choice.sources)]
        return (
            not mentions.names.isdisjoint(choice.built)
            or any(source.file.content.id not in staying for source in choice.sources)
            or any(map(mentions.are_in, texts))
        )

    return [job.id for job, plan in plans if plan is None or is_affected(plan)]


def stop_jobs(store: Store, ids: Collection[int]) -> None:
    for job_id in ids:
        abort_job(store, job_id, _STOPPED)


def redact_jobs(store: Store, mentions: SampleMentions) -> None:
    """Blanks the names in jobs' commands and errors, and points each closed job at its outputs as they now are."""
    jobs = read_jobs(store)
    entries = read_files(store)

    def redacted(as_read: JobEntry, job: JobEntry) -> JobEntry:
        if as_read.is_closed:  # the outputs of a job that closed later may be missing from `entries`
            current = {
                (version.name, version.version): version
                for output in as_read.outputs
                for version in entries.get(output.name, FileEntry()).versions
            }
            job = job._replace(outputs=tuple(current[output[:2]] for output in job.outputs if output[:2] in current))
            if job.state == SUCCESS and all(output.name != job.result_name for output in job.outputs):
                job = job._replace(state=FAILURE, error=_DELETED)
        error = job.error if job.error in (_STOPPED, _DELETED) else mentions.blanked(job.error)
        return job._replace(command=mentions.blanked(job.command), error=error)

    for job in jobs:
        if redacted(job, job) != job:
            change_job(store, job.id, partial(redacted, job))


def break_off_uploads(store: Store) -> list[str]:
    """Makes unfinished uploads fail, since their files cannot be checked. Returns the names of those still running.

    An uploader goes on writing until it notices. So its blobs stay listed, under a file name that says nothing, and are
    swept once it has ended.
    """
    running: dict[str, list[UnlistedBlob]] = {}

    def abandon(name: str, entry: FileEntry) -> None:
        running[name] = [loose for loose in entry.loose if not loose.is_abandoned]
        entry.loose = [UnlistedBlob(loose.blob) for loose in entry.loose]

    def list_without_name(_: str, entry: FileEntry) -> None:
        nameless = (
            loose._replace(blob=loose.blob._replace(sha256="")) for blobs in running.values() for loose in blobs
        )
        entry.loose += [loose for loose in nameless if loose not in entry.loose]

    entries = read_files(store)
    for loose in entries.pop(ERASED, FileEntry()).loose:
        if not loose.blob.sha256:
            delete_blob(store, loose.blob)
    change_files(store, [name for name, entry in entries.items() if entry.loose], abandon)
    change_files(store, [ERASED], list_without_name)
    sweep_blobs(store)
    return [name for name, blobs in running.items() if blobs]
