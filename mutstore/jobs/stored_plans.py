"""A job's plan is a blob, so that the entry which is polled stays small however many samples and files it names."""

import json
from collections.abc import Iterator
from pathlib import Path

import zstandard

from mutstore.files.versions import FileVersion
from mutstore.jobs.endings import close_task
from mutstore.jobs.queue import Task, each_task, read_queue
from mutstore.store.blobs import Blob, DamagedBlobError, read_blob
from mutstore.store.protocol import Store
from mutstore.subset.plan import Choice, Plan, Source


def save_plan(plan: Plan, path: Path) -> Blob:
    path.write_bytes(zstandard.compress(json.dumps(plan).encode()))
    return Blob.for_file(path)


def read_plan(store: Store, blob: Blob) -> Plan:
    (sources, *choice), *rest = json.loads(zstandard.decompress(b"".join(read_blob(store, blob))))
    files = [Source(FileVersion.from_json(file), *more) for file, *more in sources]
    return Plan(Choice(files, *choice), *rest)


def unfinished_plans(store: Store) -> Iterator[tuple[Task, Plan | None]]:
    """Every job that may still run. Its plan is None if it cannot be read, as while it is being written.

    Jobs that have ended are closed on the way, so all results are listed afterwards.
    """
    for found in each_task(store, read_queue(store).open):
        if (task := close_task(store, found)) and task.plan:
            try:
                yield task, read_plan(store, task.plan)
            except DamagedBlobError:
                yield task, None
