"""Puts a checked plan in the queue."""

import getpass
import os
import re
from collections.abc import Iterator

from mutstore.errors import StoreError, UsageError
from mutstore.files.vcf_index import read_dimensions
from mutstore.jobs.completion import abort_job
from mutstore.jobs.queue import JobEntry, add_job, change_job, timestamp
from mutstore.scratch import working_folder
from mutstore.store.blobs import delete_blob, write_blob
from mutstore.store.lease import new_holder
from mutstore.store.snapshot import Snapshot
from mutstore.subset.pipe_parser import BY_NAME, check_contigs, parse_pipe
from mutstore.subset.plan import SubsetPlan, save_plan
from mutstore.subset.regions import ContigNames
from mutstore.subset.withdrawn import LEFT_OUT

_JUDGING_CALLS = frozenset("iegcCqQpPuUxX")
_OFTEN_UNSET = re.compile(r"\b(QUAL|DP)\b", re.IGNORECASE)
_LONGEST_USER = 100
_SHOWN_COMMAND = 2000  # characters; the plan and the log have all of it


def current_user() -> str:
    try:
        return os.environ.get("MUTSTORE_USER_NAME") or getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        return str(os.getuid())


def check_plan(snapshot: Snapshot, plan: SubsetPlan, selector: str) -> None:
    pipe, choice = parse_pipe(plan.command, plan.choice.every_sample), plan.choice
    if not (choice.sources or choice.built):
        if withdrawn := next((warning for warning in choice.warnings if warning.startswith(LEFT_OUT)), ""):
            raise UsageError(f"no sample is left, so no job was queued. {withdrawn}")
        if choice.every_sample:
            raise UsageError("the store holds no sample. Add a VCF with: mutstore files upload FILE")
        raise UsageError(f"no samples match {selector}, so no job was queued")
    if pipe.has("regions"):
        reference, files = snapshot.reference, [source.file for source in choice.sources]
        held = {contig for dimensions in read_dimensions(snapshot.store, files) for contig in dimensions.contigs}
        known = ContigNames([*held, *(reference.lengths if choice.built else ())], reference.resolve)
        check_contigs(pipe, held | {name for name in [*reference.lengths, *reference.aliases] if name in known})


def with_filter_warnings(plan: SubsetPlan) -> SubsetPlan:
    return plan._replace(choice=plan.choice._replace(warnings=[*plan.choice.warnings, *_cautions(plan)]))


def _cautions(plan: SubsetPlan) -> Iterator[str]:
    """Where a filter may drop real calls or turn them into missing ones, which would change a frequency."""
    choice = plan.choice
    groups = {frozenset(names) for names in [choice.built, *(source.selected for source in choice.sources)] if names}
    pipe = parse_pipe(plan.command, choice.every_sample)
    used = [f"-{letter}" for name in BY_NAME if pipe.has(name) and (letter := BY_NAME[name].letter) in _JUDGING_CALLS]
    if used and len(groups) > 1 and not plan.combine_first:
        yield (
            f"Each file is judged apart by {', '.join(used)}. Where a site passes in only some files, the samples of "
            "the others are ./. and AN leaves them out. `combine_first=True` judges the selection as a whole."
        )
    if choice.built and any(_OFTEN_UNSET.search(segment.value("include")) for segment in pipe.segments):
        yield (
            "Samples built from stored calls have no QUAL, and those from FASTA no DP, so -i drops their records. "
            "To keep them, exclude the poor ones instead, as in: -e 'QUAL<30'"
        )


def submit_plan(snapshot: Snapshot, plan: SubsetPlan, user: str) -> int:
    """The job is entered before its plan is written, and held until then, so a crash leaves nothing unknown."""
    if not (0 < len(user) <= _LONGEST_USER and user.isprintable()):
        raise UsageError(f"a user's name needs 1 to {_LONGEST_USER} printable characters")
    store, me = snapshot.store, new_holder()
    shown = plan.command if len(plan.command) <= _SHOWN_COMMAND else f"{plan.command[:_SHOWN_COMMAND]}..."
    with working_folder() as folder:
        blob = save_plan(plan, path := folder / "plan")
        task_id = add_job(store, JobEntry(0, user, shown, timestamp(), blob, holder=me)).id
        try:
            write_blob(store, blob, path)
            # A purge from here on finds the job. One before may have missed it.
            if Snapshot(store, snapshot.settings, earlier=snapshot).last_purge != snapshot.last_purge:
                raise StoreError("samples were purged while this job was being submitted. Submit it again")
            task = change_job(store, task_id, lambda task: task.requeued() if task.holder == me else task)
        except BaseException:
            abort_job(store, task_id, "its submission broke off. Submit it again")
            delete_blob(store, blob)
            raise
    if task is None or task.has_ended:  # perhaps before the plan was written
        delete_blob(store, blob)
    return task_id
