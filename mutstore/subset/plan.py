"""What a subset job reads and does. It is fixed at submit. Only a withdrawal or a purge can still change it."""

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

NOTE_PREFIX = "Note: "  # begins a line of a job's log that whoever fetches the result is shown
SAMPLES_PREFIX = "Samples: "  # begins the line that lists them, for a result with no sample columns


class SubsetSource(NamedTuple):
    file: FileVersion
    selected: list[str]  # in column order


class SubsetSamples(NamedTuple):
    """The selected samples, and where each is read from."""

    sources: list[SubsetSource]  # by name
    built: list[str]  # loaded samples that no file holds: their VCF is built from stored calls
    version: int  # of the store, for those
    every_sample: bool  # --all-samples
    warnings: list[str]
    include_withdrawn: bool = False


class SubsetPlan(NamedTuple):
    choice: SubsetSamples
    command: str
    combine_first: bool


# JOINED: A job's plan is a blob, so that the entry which is polled stays small however many samples and files it names.


def save_plan(plan: SubsetPlan, path: Path) -> Blob:
    path.write_bytes(zstandard.compress(json.dumps(plan).encode()))
    return Blob.for_file(path)


def read_plan(store: Store, blob: Blob) -> SubsetPlan:
    (sources, *choice), *rest = json.loads(zstandard.decompress(b"".join(read_blob(store, blob))))
    files = [SubsetSource(FileVersion.from_json(file), *more) for file, *more in sources]
    return SubsetPlan(SubsetSamples(files, *choice), *rest)


def unfinished_plans(store: Store) -> Iterator[tuple[JobEntry, SubsetPlan | None]]:
    """Every job that may still run. Its plan is None if it cannot be read, as while it is being written.

    Jobs that have ended are closed on the way, so all results are listed afterwards.
    """
    for found in each_job(store, read_queue(store).open):
        if (task := close_job(store, found)) and task.plan:
            try:
                yield task, read_plan(store, task.plan)
            except DamagedBlobError:
                yield task, None
