"""Jobs as users meet them."""

# ruff: noqa: F811
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

import mutstore
from mutstore.cli.commands import mutstore as command_line
from mutstore.engine.progress import SILENT
from mutstore.files.versions import change_files, read_files
from mutstore.jobs import queue, status
from mutstore.jobs.queue import change_job, read_job, read_queue
from mutstore.jobs.roster import START_WORKER_VARIABLE
from mutstore.jobs.worker import worker_thread
from mutstore.store.lease import is_alive
from mutstore.subset import submission
from mutstore.subset.job_kind import SUBSET_JOBS
from mutstore.subset.plan import SubsetPlan, SubsetSource, unfinished_plans
from mutstore.subset.selection import select_samples
from tests.builders import GENOME, MUTSTORE, mutated, new_store, other_base, parsed, write_fasta
from tests.store.inside import backend_of, settings_of, snapshot_of
from tests.subset.jobs import (
    CALLS_OF_A,
    calls_in,
    cli,
    database,  # noqa: F401
    is_deleted,
    outputs_of,
    row_of,
    run_job,
    shared_store,  # noqa: F401
    submit,
    until,
    worker_pids,
    write_vcf,
)

FLAGS = ["--tsv-filter", "--samples", "--samples-file", "--all-samples"]
UNSUPPORTED = "Unsupported bcftools view option(s)"
REFUSALS = [
    ([], "view -s", ["Sample selection is required", *FLAGS]),
    (["--samples", "A", "--all-samples"], "view -s", ["Use only one of", *FLAGS]),
    (["--samples", "A", "--from", "2021"], "view -s", ["Use only one of"]),
    (["--samples", "A", "--include-mixed"], "view -s", ["--where"]),
    (["--samples", " , "], "view -s", ["--samples"]),
    (["--samples", ""], "view -s", ["--samples"]),
    (["--samples-file", "empty.txt"], "view -s", ["--samples-file"]),
    (["--samples-file", "commas.txt"], "view -s", ["Invalid --samples-file format"]),
    (["--samples", "A,Y9,Z9"], "view -s", ["Y9", "Z9", "dimensions show --unique-samples"]),
    (["--tsv-filter", "Ct:3", "--metadata-tsv-name", "broken.tsv"], "view -s", ["2", "Ct"]),
    (["--tsv-filter", "Ct:high"], "view -s", ["Ct:high"]),
    (["--tsv-filter", "Site:morgue"], "view -s", ["Site:morgue", "no job"]),
    (["--samples", "A"], "", ["1", "view -s"]),
    (["--samples", "A"], "view -s;; view -G", ["2", "view -s"]),
    (["--samples", "A"], "view -G;", ["2", "view -s"]),
    (["--samples", "A"], "view", ["1", "view -s"]),
    (["--samples", "A"], "view -G; view -i 'QUAL>1", ["2"]),
    (["--samples", "A"], "view -G; merge -m none", ["2", "Unsupported bcftools command"]),
    (["--samples", "A"], "view -o x; view -R y -", [UNSUPPORTED, "-o", "-R", "1", "2"]),
    (["--samples", "A"], "view -G other.txt", [UNSUPPORTED, "other.txt"]),
    (["--samples", "A"], "view -r x.vcf.gz", [UNSUPPORTED, "x.vcf.gz"]),
    (["--samples", "A"], "view -r", [UNSUPPORTED, "-r"]),
    (["--samples", "A"], "view -s A", ["Do not provide sample names", *FLAGS[:3]]),
    (["--samples", "A"], "view -G; view  '-G'", ["Duplicate bcftools command segment(s)", "1", "2"]),
    (["--all-samples"], "view -s", ["-r", "files download-all"]),
    (["--samples", "A"], "view -r chr9", ["chr9", "dimensions show --unique-scaffolds"]),
    (["--samples", "A", "-o", "nowhere/a.vcf.gz"], "view -s", ["no folder"]),
    (["--samples", "A", "-o", "a.bcf"], "view -s", ["a.vcf.gz"]),
]


@pytest.mark.long_on_cassandra
def test_a_refused_query_queues_nothing(database):
    Path("empty.txt").write_text("# nobody\n")
    Path("commas.txt").write_text("A,B\n")
    before = read_queue(backend_of(database)), read_files(backend_of(database))
    for mode, pipe, words in REFUSALS:
        is_bad_data = any(word in " ".join(mode) for word in ("commas", "Y9", "broken"))
        refusal = cli(database, "query", "vcf", *mode, "--command", pipe, status=1 if is_bad_data else 2)
        assert [word for word in words if word not in refusal.stderr] == [], refusal.stderr
        assert not refusal.stdout
    assert (read_queue(backend_of(database)), read_files(backend_of(database))) == before


def test_no_pipe_keeps_every_record_and_an_empty_result_says_so(database):
    with worker_thread(backend_of(database).address, SUBSET_JOBS, SILENT):
        whole = cli(database, "query", "vcf", "--samples", "A", "-o", "whole.vcf.gz").stderr
        empty = cli(database, "query", "vcf", "--samples", "A", "--command", "view -t 1", "-o", "empty.vcf.gz").stderr
    assert (calls_in(Path("whole.vcf.gz")), "Note" in whole) == (CALLS_OF_A, False)
    assert "no source has a record on 1, which -t names" in empty
    assert "no record passed" in empty


def test_the_whole_path_in_a_store_without_a_reference(database):
    with worker_thread(backend_of(database).address, SUBSET_JOBS, SILENT):
        said = cli(database, "query", "vcf", "--tsv-filter", "Site:icu", "--command", "view -r chr1:15-40", "--wait")
        task_id = read_queue(backend_of(database)).last
        failing = submit(database, "view -i 'NO_SUCH_TAG>1'")
        assert "NO_SUCH_TAG" in cli(database, "query", "get-vcf-results", failing, status=1).stderr
    name = f"result_of_job_{task_id}.vcf.gz"
    assert said.stdout == f"Job submitted successfully with task id: {task_id}\n"
    assert calls_in(Path(name)) == {"A": {20: "0/0", 30: "1/1"}, "C": {20: "0/0", 30: "0/1"}}
    cli(database, "query", "get-vcf-results", task_id, "--download-dir", "new/folder")
    assert Path("new/folder", name).read_bytes() == Path(name).read_bytes()
    cli(database, "query", "get-vcf-results", failing + 1, status=2)
    assert outputs_of(database, task_id) == {"vcf.gz": 1, "log": 1}
    assert outputs_of(database, failing) == {"log": 1}
    assert "NO_SUCH_TAG" in cli(database, "files", "stream", f"result_of_job_{failing}.log").stdout
    failed, done = parsed(cli(database, "task-history", "user", "--limit", 2).stdout)
    assert (failed["state"], failed["result"], "NO_SUCH_TAG" in failed["error"]) == ("FAILURE", "", True)
    assert (done["id"], done["state"], done["result"], done["error"]) == (str(task_id), "SUCCESS", name, "")
    assert parsed(cli(database, "task-history", "id", task_id).stdout) == [done]
    assert not any(Path("scratch").iterdir())


def test_history_by_user_and_by_project(database):
    ids = [database.query_vcf("view -s", samples="A", user=name) for name in ("ana", "bo", "ana", "ana")]
    assert [row["id"] for row in database.tasks(user="ana", limit=2)] == [ids[3], ids[2]]
    assert [row["id"] for row in parsed(cli(database, "task-history", "user", "bo").stdout)] == [str(ids[1])]
    everyone = parsed(cli(database, "task-history", "project", "--limit", 3).stdout)
    assert [(row["user"], row["state"], row["runtime"]) for row in everyone] == [
        (name, "QUEUING", "") for name in ("ana", "ana", "bo")
    ]


def test_a_project_has_its_own_files_and_history(database, tmp_path, monkeypatch):
    def run(*words):
        return CliRunner().invoke(command_line, words)

    monkeypatch.setenv("MUTSTORE_CONFIG", str(tmp_path / "config.toml"))
    mutstore.init("other.db").close()
    run("project", "add", "ours", str(backend_of(database).address))
    run("project", "add", "other", "other.db", "--default")
    asked = "query", "vcf", "--samples", "A", "--command", "view -s"
    assert "dimensions show" in run(*asked).stderr
    task_id = run(*asked, "--project", "ours").stdout.split()[-1]
    assert parsed(run("task-history", "project", "ours").stdout)[0]["id"] == task_id
    assert parsed(run("task-history", "project").stdout) == []


def test_a_filter_that_judges_files_apart_is_warned_of(database, tmp_path):
    def warns(samples, pipe, *more):
        return "apart by -c" in cli(database, "query", "vcf", "--samples", samples, "--command", pipe, *more).stderr

    database.upload(write_vcf(tmp_path / "g.vcf", "G", {10: ["0/0"]}))
    assert warns("A,G", "view -v snps -c1")
    assert not warns("A,G", "view -c1", "--combine-first")
    assert not warns("A,G", "view -v snps")
    assert not warns("A,B", "view -c1")


def test_uploads_and_deletions_after_submit_change_nothing(database, tmp_path):
    database.upload(write_vcf(tmp_path / "d.vcf", "D", {5: ["0/1"]}), write_vcf(tmp_path / "e.vcf", "E", {5: ["1/1"]}))
    task_id = database.query_vcf("view -s", samples="D,E")
    database.upload(write_vcf(tmp_path / "d.vcf", "D", {5: ["0/0"]}), write_vcf(tmp_path / "f.vcf", "D", {6: ["0/1"]}))
    cli(database, "files", "rm", "e.vcf")
    change_files(backend_of(database), ["e.vcf"], lambda _, entry: setattr(entry, "removed", days_ago(31)))
    database.expire_jobs()
    run_job(database, task_id)
    database.upload(write_vcf(tmp_path / f"result_of_job_{task_id}.vcf.gz", "X", {1: ["0/1"]}))
    assert calls_in(database.vcf_result(task_id, "out.vcf.gz")) == {"D": {5: "0/1"}, "E": {5: "1/1"}}
    database.expire_jobs()
    assert not read_files(backend_of(database), ["e.vcf"])


@pytest.mark.long
def test_loads_and_withdrawals_after_submit_change_no_other_sample(new_address, tmp_path, monkeypatch):
    monkeypatch.setenv(START_WORKER_VARIABLE, "no")
    with new_store(new_address(), tmp_path) as store:
        store.load(
            write_fasta(tmp_path / "a.fasta", {"a": mutated(100), "b": mutated(100, 200), "c": GENOME}),
            workers=1,
            assume_covered=True,
        )
        store.alias({"other_name": next(iter(settings_of(store).reference.lengths))})
        cli(store, "query", "vcf", "--where", f"100{other_base(100)}", "--command", "view -r other_name")
        store.load(write_fasta(tmp_path / "b.fasta", {"a": mutated(300), "d": mutated(100)}), replace=True, workers=1)
        store.withdraw("b", reason="a swap")
        run_job(store, 1)
        with pytest.warns(UserWarning, match="withdrawn after the job was submitted: b"):
            assert calls_in(store.vcf_result(1, tmp_path)) == {"a": {100: "1"}}


def test_a_job_cancelled_in_the_queue_never_runs(database):
    task_id = submit(database)
    plan = read_job(backend_of(database), task_id).plan
    cli(database, "query", "cancel", task_id)
    assert not read_queue(backend_of(database)).open
    assert "cancelled" in cli(database, "query", "get-vcf-results", task_id, status=1).stderr
    assert outputs_of(database, task_id) == {"log": 1}
    assert is_deleted(database, plan)
    run_job(database, done := submit(database))
    assert "already ended as SUCCESS" in cli(database, "query", "cancel", done, status=1).stderr
    cli(database, "query", "cancel", done + 1, status=2)


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def test_expiry_takes_results_logs_and_history_but_never_an_id(database):
    store = backend_of(database)
    unfinished, old, young = (submit(database) for _ in range(3))
    outputs = run_job(database, old).outputs
    run_job(database, young)
    for task in queue.read_jobs(store):
        then = days_ago(29 if task.id == young else 31)
        change_job(store, task.id, lambda task, then=then: task._replace(created=then, ended=task.ended and then))
    assert [row["id"] for row in database.tasks(limit=100)] == [young, unfinished]
    assert (outputs_of(database, old), outputs_of(database, young)) == ({}, {"vcf.gz": 1, "log": 1})
    assert all(is_deleted(database, output.content) for output in outputs)
    assert "expired" in cli(database, "query", "get-vcf-results", old, status=2).stderr
    database.cancel(unfinished)
    assert "Jobs deleted: 2" in cli(database, "query", "expire", "--days", 1e-9).stderr
    database.expire_jobs(30)
    assert (queue.read_jobs(store), read_queue(store).first) == ([], young + 1)
    assert submit(database) == young + 1
    cli(database, "query", "expire", "--days", "nan", status=2)


def test_submits_side_by_side_get_ids_of_their_own_up_to_the_limit(database, monkeypatch):
    last = read_queue(backend_of(database)).last
    monkeypatch.setattr(queue, "MOST_OPEN", 6)

    def submit_as(user):
        try:
            return database.query_vcf("view -s", samples="A", user=user), user
        except queue.QueueFullError:
            return None

    with ThreadPoolExecutor(4) as pool:
        given = sorted(filter(None, pool.map(submit_as, "abcdefgh")))
    assert (
        [task_id for task_id, _ in given] == read_queue(backend_of(database)).waiting == list(range(last + 1, last + 7))
    )
    assert [(row["id"], row["user"]) for row in database.tasks(limit=6)] == given[::-1]


@pytest.mark.long
def test_a_huge_plan_leaves_the_entry_small(database):
    snapshot = snapshot_of(database)
    choice = select_samples(snapshot, samples=["A"])
    file = choice.sources[0].file
    sources = [SubsetSource(file._replace(name=f"{n}.vcf"), [f"s{n}_{i}" for i in range(10)]) for n in range(10_000)]
    plan = SubsetPlan(choice._replace(sources=sources), "view -s", False)
    task_id = submission.submit_plan(snapshot, plan, "ana")
    assert len(json.dumps(read_job(backend_of(database), task_id))) < 500
    assert [found for _, found in unfinished_plans(backend_of(database))] == [plan]


def test_waiting_may_end_early_and_leaves_the_job_alone(database, monkeypatch):
    task_id = submit(database)
    with pytest.raises(mutstore.MutstoreError, match=f"still QUEUING.*get-vcf-results {task_id}"):
        database.vcf_result(task_id, max_wait_mins=0)

    def press_ctrl_c(store):
        raise KeyboardInterrupt

    monkeypatch.setattr(status, "ensure_worker", press_ctrl_c)
    assert f"get-vcf-results {task_id}" in cli(database, "query", "get-vcf-results", task_id, status=130).stderr
    assert row_of(database, task_id)["state"] == "QUEUING"


@pytest.mark.long
def test_with_no_worker_one_is_started_between_all_submits(database, monkeypatch):
    monkeypatch.delenv(START_WORKER_VARIABLE)
    monkeypatch.setenv("MUTSTORE_CASSANDRA_PASSWORD", "hunter2")
    Path("click.py").write_text("raise SystemExit('the working folder is no place to import from')")
    with ThreadPoolExecutor(2) as pool:
        ids = list(pool.map(submit, [database] * 2))
    (worker,) = map(psutil.Process, worker_pids(database))
    assert "hunter2" not in " ".join(worker.cmdline())
    assert os.getsid(worker.pid) != os.getsid(0)
    until(lambda: not read_queue(backend_of(database)).open)
    assert [calls_in(database.vcf_result(task_id)) for task_id in ids] == [CALLS_OF_A] * 2


@pytest.mark.long
def test_a_started_worker_outlives_ctrl_c_and_ends_when_idle(database, monkeypatch):
    monkeypatch.delenv(START_WORKER_VARIABLE)
    words = [
        "query",
        "vcf",
        "--samples",
        "A",
        "--command",
        "view -s",
        "--wait",
        "--store",
        str(backend_of(database).address),
    ]
    with subprocess.Popen(
        [MUTSTORE, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as waiter:
        task_id = int(waiter.stdout.readline().split()[-1])
        threading.Event().wait(0.05)
        os.killpg(waiter.pid, signal.SIGINT)
        assert f"get-vcf-results {task_id}" in waiter.communicate(timeout=60)[1]
    (pid,) = worker_pids(database)
    until(lambda: not is_alive(pid))
    assert read_job(backend_of(database), task_id).state == "SUCCESS"


@pytest.mark.long
@pytest.mark.parametrize("switch", [[], ["--no-worker"]])
def test_serve_runs_a_worker_unless_told_not_to(database, switch):
    words = ["serve", "--port", "0", "--store", str(backend_of(database).address), *switch]
    with subprocess.Popen([MUTSTORE, *words], stderr=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stderr if line.startswith("Serving"))
            task_id = submit(database)
            if switch:
                with pytest.raises(mutstore.MutstoreError, match="still QUEUING"):
                    database.vcf_result(task_id, max_wait_mins=0.03)
            else:
                assert calls_in(database.vcf_result(task_id, max_wait_mins=1)) == CALLS_OF_A
        finally:
            server.terminate()
        assert server.wait(30) == 0
