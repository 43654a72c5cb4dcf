"""Checks a subset's plan, warns of filters that may mislead, and puts the plan in the queue as a job."""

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
from mutstore.subset.pipe_parser import OPTIONS, check_contigs, parse_pipe
from mutstore.subset.plan import SubsetPlan, SubsetSamples, save_plan
from mutstore.subset.regions import ContigNames
from mutstore.subset.withdrawn import LEFT_OUT

# The options of `bcftools view` whose verdict on a site depends on the samples' calls there.
_OPTIONS_ON_CALLS = frozenset("iegcCqQpPuUxX")
_OFTEN_UNSET = re.compile(r"\b(QUAL|DP)\b", re.IGNORECASE)
_LONGEST_USER_NAME = 100
_LONGEST_SHOWN_COMMAND = 2000  # characters in the job's entry. The plan and the log have all of it


def current_user() -> str:
    try:
        return os.environ.get("MUTSTORE_USER_NAME") or getpass.getuser()
    except (KeyError, OSError):  # a container may run under a user id that has no name
        return str(os.getuid())


def check_plan(snapshot: Snapshot, plan: SubsetPlan, selector: str) -> None:
    """Refuses a plan that could give no result. `selector` says, for a message, how the samples were selected."""
    choice = plan.choice
    pipe = parse_pipe(plan.command, choice.every_sample)
    if not (choice.sources or choice.built):
        for warning in choice.warnings:
            if warning.startswith(LEFT_OUT):
                raise UsageError(f"no sample is left, so no job was queued. {warning}")
        if choice.every_sample:
            raise UsageError("the store holds no sample. Add a VCF with: mutstore files upload FILE")
        raise UsageError(f"no samples match {selector}, so no job was queued")
    if pipe.has("regions"):
        check_contigs(pipe, _contig_names(snapshot, choice))


def _contig_names(snapshot: Snapshot, choice: SubsetSamples) -> set[str]:
    """Every name, aliases included, of the contigs on which the selected samples may have records."""
    reference = snapshot.reference
    files = read_dimensions(snapshot.store, [source.file for source in choice.sources])
    in_files = {contig for dimensions in files for contig in dimensions.contigs}
    contigs = ContigNames([*in_files, *reference.lengths] if choice.built else in_files, reference.resolve)
    return in_files | {name for name in [*reference.lengths, *reference.aliases] if name in contigs}


def with_filter_warnings(plan: SubsetPlan) -> SubsetPlan:
    warnings = [*plan.choice.warnings, *_filter_warnings(plan)]
    return plan._replace(choice=plan.choice._replace(warnings=warnings))


def _filter_warnings(plan: SubsetPlan) -> Iterator[str]:
    """Where a filter may drop real calls or turn them into missing ones, which would change a frequency."""
    choice = plan.choice
    pipe = parse_pipe(plan.command, choice.every_sample)
    sample_lists = [choice.built, *(source.selected for source in choice.sources)]
    needs_merge = len({frozenset(names) for names in sample_lists if names}) > 1
    flags = [f"-{option.letter}" for option in OPTIONS if option.letter in _OPTIONS_ON_CALLS and pipe.has(option.name)]
    if flags and needs_merge and not plan.combine_first:
        yield (
            f"Each file is judged apart by {', '.join(flags)}. Where a site passes in only some files, the samples of "
            "the others are ./. and AN leaves them out. `combine_first=True` judges the selection as a whole."
        )
    if choice.built and any(_OFTEN_UNSET.search(segment.value("include")) for segment in pipe.segments):
        yield (
            "Samples built from stored calls have no QUAL, and those from FASTA no DP, so -i drops their records. "
            "To keep them, exclude the poor ones instead, as in: -e 'QUAL<30'"
        )


def submit_plan(snapshot: Snapshot, plan: SubsetPlan, user: str) -> int:
    """Queues the plan, and returns the job's id.

    The job is entered before its plan is written, so that a crash leaves no blob that nothing refers to. This process
    holds the job until the plan is whole, so that no worker takes it too early.
    """
    if not (0 < len(user) <= _LONGEST_USER_NAME and user.isprintable()):
        raise UsageError(f"a user's name needs 1 to {_LONGEST_USER_NAME} printable characters")
    store = snapshot.store
    holder = new_holder()
    command = plan.command
    if len(command) > _LONGEST_SHOWN_COMMAND:
        command = f"{command[:_LONGEST_SHOWN_COMMAND]}..."
    with working_folder() as folder:
        path = folder / "plan"
        blob = save_plan(plan, path)
        job_id = add_job(store, JobEntry(0, user, command, timestamp(), blob, holder=holder)).id
        try:
            write_blob(store, blob, path)
            # A purge that begins from here on will find this job. One that began earlier may have missed it.
            if Snapshot(store, snapshot.settings, earlier=snapshot).last_purge != snapshot.last_purge:
                raise StoreError("samples were purged while this job was being submitted. Submit it again")
            job = change_job(store, job_id, lambda job: job.requeued() if job.holder == holder else job)
        except BaseException:
            abort_job(store, job_id, "its submission broke off. Submit it again")
            delete_blob(store, blob)
            raise
    if job is None or job.has_ended:  # it may have been closed before its plan was written
        delete_blob(store, blob)
    return job_id
