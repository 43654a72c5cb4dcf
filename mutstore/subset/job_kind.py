"""What a worker needs in order to run subset jobs. The queue and its workers know nothing else about subsets."""

from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from mutstore.jobs.queue import JobEntry, JobKind
from mutstore.store.protocol import Store
from mutstore.store.settings import read_settings
from mutstore.subset.plan import read_plan, unfinished_plans
from mutstore.wording import reworded


def _run(store: Store, job: JobEntry, folder: Path, log: TextIO, is_stopped: Callable[[], bool]) -> Path:
    from mutstore.subset.runner import run_plan  # a worker that never has a job need not import it

    assert job.plan
    plan = read_plan(store, job.plan)
    log.write(f"Job {job.id}: {plan.command}\nTry {job.tries}, started {job.started}\n")
    log.writelines(f"{reworded(warning)}\n" for warning in plan.choice.warnings)
    log.flush()
    return run_plan(store, read_settings(store), plan, folder, log, is_stopped)


def _blobs_in_use(store: Store) -> set[str]:
    plans = [plan for _, plan in unfinished_plans(store) if plan]
    return {blob.id for plan in plans for source in plan.choice.sources for blob in source.file.blobs}


SUBSET_JOBS = JobKind(_run, _blobs_in_use)
