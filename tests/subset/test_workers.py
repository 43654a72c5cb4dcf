"""Workers that race, stall and die."""

# ruff: noqa: F811
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from mutstore.engine.progress import SILENT
from mutstore.errors import MutstoreError, StoreError
from mutstore.files.versions import listed_versions, sweep_blobs
from mutstore.jobs import worker
from mutstore.jobs.completion import reclaim_job
from mutstore.jobs.queue import change_job, read_job, read_queue, timestamp
from mutstore.jobs.roster import START_WORKER_VARIABLE, WorkerPresence, change_roster, read_roster, without_worker
from mutstore.jobs.worker import JobAttempt, Worker
from mutstore.store import lease
from mutstore.subset import runner, submission
from mutstore.subset.job_kind import SUBSET_JOBS
from tests.store.inside import backend_of
from tests.subset.jobs import (
    CALLS_OF_A,
    calls_in,
    database,  # noqa: F401
    is_deleted,
    loose_of,
    outputs_of,
    row_of,
    run_job,
    shared_store,  # noqa: F401
    submit,
    until,
)

ONE_OF_EACH = {"vcf.gz": 1, "log": 1}
ELSEWHERE = json.dumps(["another machine", 1, ""])

# The real command, which sends itself a signal on reaching a function.
SIGNALLED = """
import importlib, os, sys, time
from mutstore.cli import main
number, place = int(sys.argv.pop(1)), sys.argv.pop(1)
module, name = importlib.import_module(f"mutstore.{place.rpartition('.')[0]}"), place.rpartition(".")[2]
real = getattr(module, name)
def signalled(*arguments):
    os.kill(os.getpid(), number)
    time.sleep(0.1)
    return real(*arguments)
setattr(module, name, signalled)
main()
"""


def signalled(database, number, place, *words):
    command = [
        sys.executable,
        "-c",
        SIGNALLED,
        str(int(number)),
        place,
        *words,
        f"--store={backend_of(database).address}",
    ]
    return subprocess.run(command, timeout=120).returncode


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(worker, "HEARTBEAT_POLL_SECONDS", 0.02)
    monkeypatch.setattr(worker, "IDLE_SECONDS", 0)


@contextmanager
def working(database, **options):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        ran = pool.submit(Worker(backend_of(database), SUBSET_JOBS, stop, SILENT, **options).run)
        try:
            yield
        finally:
            stop.set()
            ran.result()


def work_off(database):
    with working(database):
        until(lambda: not read_queue(backend_of(database)).open)


@pytest.fixture
def endless(monkeypatch):
    """Jobs run until they are stopped. The event tells that one has begun."""
    begun = threading.Event()

    def run_plan(store, settings, plan, folder, log, stopped):
        begun.set()
        until(stopped)
        raise MutstoreError("stopped")

    monkeypatch.setattr(runner, "run_plan", run_plan)
    return begun


@pytest.mark.parametrize(
    "place",
    [
        "jobs.completion._attach_outputs",
        *(
            pytest.param(place, marks=pytest.mark.long)
            for place in ("subset.runner.run_plan", "files.versions.write_blob", "jobs.completion.list_outputs")
        ),
    ],
)
def test_a_killed_worker_lists_nothing_and_its_job_is_finished(database, place):
    task_id = submit(database)
    assert signalled(database, signal.SIGKILL, place, "worker") == -signal.SIGKILL
    assert outputs_of(database, task_id) == {}
    assert any(Path("scratch").iterdir())
    left = loose_of(database, task_id)
    sweep_blobs(backend_of(database))  # which also takes the outputs of a job that had only to list them
    work_off(database)
    assert calls_in(database.vcf_result(task_id)) == CALLS_OF_A
    assert (outputs_of(database, task_id), loose_of(database, task_id)) == (ONE_OF_EACH, [])
    assert all(is_deleted(database, loose.blob) for loose in left)
    assert not any(Path("scratch").iterdir())


@pytest.mark.long
@pytest.mark.parametrize("place", ["list_outputs", "delete_blob"])
def test_a_look_closes_a_job_whose_worker_died_at_its_end(database, place):
    task_id = submit(database)
    plan = read_job(backend_of(database), task_id).plan
    signalled(database, signal.SIGKILL, f"jobs.completion.{place}", "worker")
    assert row_of(database, task_id)["state"] == "SUCCESS"
    assert (outputs_of(database, task_id), read_job(backend_of(database), task_id).tries) == (ONE_OF_EACH, 1)
    assert is_deleted(database, plan)


@pytest.mark.long
def test_a_look_revives_a_job_when_nobody_runs_a_worker(database, monkeypatch):
    task_id = submit(database)
    signalled(database, signal.SIGKILL, "subset.runner.run_plan", "worker")
    monkeypatch.delenv(START_WORKER_VARIABLE)
    assert row_of(database, task_id)["state"] == "STARTED"
    until(lambda: read_job(backend_of(database), task_id).state == "SUCCESS")


@pytest.mark.long
def test_sigterm_hands_the_job_back(database):
    task_id = submit(database)
    assert signalled(database, signal.SIGTERM, "subset.runner.run_plan", "worker") == 0
    task = read_job(backend_of(database), task_id)
    assert (task.is_waiting, task.tries, read_roster(backend_of(database))) == (True, 0, {})
    assert not any(Path("scratch").iterdir())


@pytest.mark.long
def test_a_killed_submit_is_failed_and_its_plan_deleted(database):
    words = ["query", "vcf", "--samples", "A", "--command", "view -s"]
    signalled(database, signal.SIGKILL, "subset.submission.change_job", *words)
    task = read_job(backend_of(database), read_queue(backend_of(database)).last)
    assert not is_deleted(database, task.plan)
    work_off(database)
    assert "broke off" in row_of(database, task.id)["error"]
    assert is_deleted(database, task.plan)
    assert not any(Path("scratch").iterdir())


def test_a_job_cancelled_while_its_plan_is_written_stays_cancelled(database, monkeypatch):
    write_blob, written = submission.write_blob, []

    def late(store, blob, path):
        database.cancel(read_queue(store).last)
        write_blob(store, blob, path)
        written.append(blob)

    monkeypatch.setattr(submission, "write_blob", late)
    assert row_of(database, submit(database))["error"] == "cancelled"
    assert is_deleted(database, *written)


def test_a_stopped_worker_hands_its_job_back(database, endless):
    task_id = submit(database)
    with working(database):
        assert endless.wait(60)
    task = read_job(backend_of(database), task_id)
    assert (task.is_waiting, task.tries, outputs_of(database, task_id)) == (True, 0, {})


def test_cancelling_stops_a_running_job(database, endless):
    task_id = submit(database)
    with working(database):
        assert endless.wait(60)
        database.cancel(task_id)
        until(lambda: not any(Path("scratch").iterdir()))
    assert (row_of(database, task_id)["error"], outputs_of(database, task_id)) == ("cancelled", {"log": 1})


@pytest.mark.parametrize(
    "meanwhile", [*(pytest.param(own, marks=pytest.mark.long) for own in ("cancelled", "claimed")), "finished"]
)
def test_a_stalled_worker_changes_nothing(database, meanwhile):
    store, task_id = backend_of(database), submit(database)
    stalled, run_plan = JobAttempt.of(store, task_id), runner.run_plan
    state = []

    def stall(*arguments):
        result = run_plan(*arguments)
        patch.undo()
        database.cancel(task_id) if meanwhile == "cancelled" else reclaim_job(store, stalled.job)
        if meanwhile != "cancelled":
            (run_job if meanwhile == "finished" else lambda _, task_id: JobAttempt.of(store, task_id))(
                database, task_id
            )
        state.append((read_job(store, task_id), listed_versions(store)))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "run_plan", stall)
        stalled.run(SUBSET_JOBS, threading.Event())
    stalled.check(renew=True)
    assert state == [(read_job(store, task_id), listed_versions(store))]
    assert not loose_of(database, task_id)


@pytest.mark.long
def test_racing_workers_run_each_job_once(database):
    ids = [submit(database) for _ in range(3)]
    with working(database), working(database), working(database):
        until(lambda: not read_queue(backend_of(database)).open)
    for task_id in ids:
        task = read_job(backend_of(database), task_id)
        assert (task.state, task.tries, outputs_of(database, task_id)) == ("SUCCESS", 1, ONE_OF_EACH)


@pytest.mark.long
def test_silence_alone_takes_a_job_from_another_machine(database, monkeypatch):
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 0.1)
    store, again, hopeless = backend_of(database), submit(database), submit(database)
    for task_id, tries in ((again, 2), (hopeless, 3)):
        held = {"state": "STARTED", "holder": ELSEWHERE, "tries": tries, "started": "2999-01-01T00:00:00+00:00"}
        change_job(store, task_id, lambda task, held=held: task._replace(**held))
    work_off(database)
    assert calls_in(database.vcf_result(again)) == CALLS_OF_A
    assert "each of 3 tries" in row_of(database, hopeless)["error"]
    assert outputs_of(database, hopeless) == {"log": 1}


def test_a_heartbeat_keeps_a_job(database, endless, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0)
    store, task_id = backend_of(database), submit(database)
    with working(database):
        assert endless.wait(60)
        seen = read_job(store, task_id)
        until(lambda: read_job(store, task_id).turn > seen.turn)
        assert reclaim_job(store, seen).holder == seen.holder


def test_an_outage_is_tried_again_but_not_for_ever(database, monkeypatch):
    def unreachable(*arguments):
        raise StoreError("no answer")

    monkeypatch.setattr(runner, "run_plan", unreachable)
    task_id = submit(database)
    assert [run_job(database, task_id).state for _ in range(3)] == ["QUEUING", "QUEUING", "FAILURE"]


@pytest.mark.long
def test_a_job_that_arrives_as_a_stand_in_leaves_is_run(database, monkeypatch):
    late = []

    def leaving(roster, name):
        late.extend([] if late else [submit(database)])  # its submitter still sees the stand-in, and starts none
        return without_worker(roster, name)

    monkeypatch.setattr(worker, "without_worker", leaving)
    Worker(backend_of(database), SUBSET_JOBS, threading.Event(), is_stand_in=True).run()
    assert row_of(database, *late)["state"] == "SUCCESS"
    assert read_roster(backend_of(database)) == {}


@pytest.mark.long
def test_a_stand_in_leaves_jobs_to_a_living_worker(database):
    store, task_id = backend_of(database), submit(database)
    change_roster(store, lambda roster: {ELSEWHERE: WorkerPresence(timestamp(), is_stand_in=False)})
    with working(database, is_stand_in=True):
        threading.Event().wait(0.2)
        assert read_job(store, task_id).is_waiting
        change_roster(store, lambda roster: roster | {ELSEWHERE: WorkerPresence("2001-01-01T00:00:00+00:00", False)})
        until(lambda: read_job(store, task_id).state == "SUCCESS")
