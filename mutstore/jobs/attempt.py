"""One try at one job: claim it, run it, and end it or hand it back."""

import threading
import traceback
from pathlib import Path
from typing import TextIO

from mutstore.errors import MutstoreError, StoreError
from mutstore.files.versions import NewFile
from mutstore.jobs.endings import finish_task
from mutstore.jobs.queue import FAILURE, STARTED, SUCCESS, Task, change_task, moment, read_task
from mutstore.jobs.stored_plans import read_plan
from mutstore.scratch import working_folder
from mutstore.store.blobs import DamagedBlobError
from mutstore.store.lease import new_holder
from mutstore.store.protocol import Store
from mutstore.store.settings import read_settings
from mutstore.wording import reworded

MOST_TRIES = 3


class Claim:
    """Each change names its holder, so one that was taken over or cancelled can change nothing."""

    def __init__(self, store: Store, task: Task) -> None:
        self._store, self.task = store, task
        self._lost = threading.Event()

    @staticmethod
    def of(store: Store, task_id: int) -> "Claim | None":
        """None if another worker came first."""
        me = new_holder()

        def claim(task: Task) -> Task:
            started = task._replace(state=STARTED, holder=me, tries=task.tries + 1, started=moment())
            return started if task.is_waiting else task

        task = change_task(store, task_id, claim)
        return Claim(store, task) if task and task.holder == me else None

    def check(self, renew: bool) -> None:
        """Notices if the job is no longer ours."""
        if renew:
            task = change_task(self._store, self.task.id, lambda t: t._replace(turn=t.turn + self._holds(t)))
        else:
            task = read_task(self._store, self.task.id)
        if not (task and self._holds(task)):
            self._lost.set()

    def run(self, stop: threading.Event) -> Task | None:
        """Returns the job as it then is."""
        with working_folder() as folder:
            log_path = folder / "log"
            files, error = [NewFile(self.task.log_name, log_path, is_result=True)], ""
            with log_path.open("w", encoding="utf-8", errors="backslashreplace") as log:
                try:
                    files.append(NewFile(self.task.result_name, self._make(folder / "work", log, stop), is_result=True))
                except Exception as fault:
                    if stop.is_set() or self._lost.is_set():
                        return self._hand_back(self.task.tries - 1)
                    if _may_pass(fault) and self.task.tries < MOST_TRIES:
                        return self._hand_back(self.task.tries)
                    error = _explained(fault, log)
                log.write(f"{FAILURE}: {error}\n" if error else f"{SUCCESS}\n")
            return finish_task(self._store, self.task, files, error)

    def _make(self, folder: Path, log: TextIO, stop: threading.Event) -> Path:
        from mutstore.subset.running import run_plan  # a worker that never has a job need not hold pysam

        assert self.task.plan
        folder.mkdir()
        plan = read_plan(self._store, self.task.plan)
        log.write(f"Job {self.task.id}: {plan.command}\nTry {self.task.tries}, started {self.task.started}\n")
        log.writelines(f"{reworded(warning)}\n" for warning in plan.choice.warnings)
        log.flush()
        settings = read_settings(self._store)
        return run_plan(self._store, settings, plan, folder, log, lambda: stop.is_set() or self._lost.is_set())

    def _hand_back(self, tries: int) -> Task | None:
        return change_task(
            self._store, self.task.id, lambda task: task.requeued()._replace(tries=tries) if self._holds(task) else task
        )

    def _holds(self, task: Task) -> bool:
        return task.holder == self.task.holder


def _may_pass(fault: Exception) -> bool:
    return isinstance(fault, StoreError) and not isinstance(fault, DamagedBlobError)


def _explained(fault: Exception, log: TextIO) -> str:
    if isinstance(fault, MutstoreError):
        return str(fault) or type(fault).__name__
    if isinstance(fault, OSError) and fault.strerror:
        return f"the worker's machine failed it: {fault.strerror}"
    traceback.print_exception(fault, file=log)
    return f"mutstore met a fault of its own ({type(fault).__name__}: {fault}). The job's log shows where"
