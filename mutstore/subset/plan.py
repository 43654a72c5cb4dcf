"""A subset job's plan: which samples it reads, from where, and through which command.

The plan is fixed when the job is submitted, and only a withdrawal or a purge can still affect the job. It is stored as
a blob, so that the job's entry, which is polled, stays small however many samples and files the plan names. The blob
is JSON made of lists, so the order of the fields below is fixed.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard

from mutstore.files.versions import FileVersion
from mutstore.jobs.completion import close_job
from mutstore.jobs.queue import JobEntry, each_job, read_queue
from mutstore.store.blobs import Blob, DamagedBlobError, read_blob
from mutstore.store.protocol import Store

NOTE_PREFIX = "Note: "  # begins a line of a job's log that is shown to whoever fetches the result
SAMPLES_PREFIX = "Samples: "  # begins the line of the log that lists the samples, if the result has no columns for them


class SubsetSource(NamedTuple):
    file: FileVersion
    selected: list[str]  # its selected samples, in column order


class SubsetSamples(NamedTuple):
    """The selected samples, and where each is read from."""

    sources: list[SubsetSource]  # in order of name
    built: list[str]  # loaded samples that no file holds: their VCF is built from their stored calls
    version: int  # of the store, from which those calls are read
    every_sample: bool  # the user asked for `all_samples`
    warnings: list[str]
    include_withdrawn: bool = False


class SubsetPlan(NamedTuple):
    choice: SubsetSamples
    command: str
    combine_first: bool  # run the pipe once on the combined files, not on each file


def save_plan(plan: SubsetPlan, path: Path) -> Blob:
    """Writes the plan to a local file, and describes the blob that it is to be stored as."""
    path.write_bytes(zstandard.compress(json.dumps(plan).encode()))
    return Blob.for_file(path)


def read_plan(store: Store, blob: Blob) -> SubsetPlan:
    choice, *plan_fields = json.loads(zstandard.decompress(b"".join(read_blob(store, blob))))
    stored_sources, *choice_fields = choice
    sources = [SubsetSource(FileVersion.from_json(file), selected) for file, selected in stored_sources]
    return SubsetPlan(SubsetSamples(sources, *choice_fields), *plan_fields)


def unfinished_plans(store: Store) -> Iterator[tuple[JobEntry, SubsetPlan | None]]:
    """Every job that may still run, with its plan. That is None if it cannot be read, as while it is being written.

    Jobs that have ended are closed on the way, so all results are listed afterwards.
    """
    for open_job in each_job(store, read_queue(store).open):
        job = close_job(store, open_job)
        if job and job.plan:
            try:
                yield job, read_plan(store, job.plan)
            except DamagedBlobError:
                yield job, None
