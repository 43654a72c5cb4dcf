"""How the processes of a job end."""

import io
import itertools
import subprocess
import sys
import time

import psutil
import pytest

from mutstore.errors import MutstoreError
from mutstore.subset.bcftools import BcftoolsRunner, JobLimits, PipeStep, bcftools_step
from tests.subset.pipes import Project


def wait_for_ever(_source, _sink):
    time.sleep(600)


def hoard(_source, _sink, size):
    held = b"x" * size
    time.sleep(600 * bool(held))


def endless(out):
    while True:
        out.write(bytes(1 << 16))


def are_gone(processes):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline and (processes := [own for own in processes if is_alive(own)]):
        time.sleep(0.02)
    return not processes


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("kind", "limits"),
    [("time", JobLimits(seconds=0)), ("memory", JobLimits(memory=1000)), ("disk", JobLimits(disk=5000))],
)
def test_a_limit_ends_a_job(tmp_path, kind, limits):
    project = Project.new(tmp_path / "store.db", tmp_path)
    with project.database:
        file = project.add("a.vcf", ["s"], [f"1 {n * n} A C . 0/1" for n in range(1, 20_000)])
        with pytest.raises(MutstoreError, match=f"went over its {kind} limit of .* smaller region"):
            project.run("view -s", [file], ["s"], limits=limits)


@pytest.mark.parametrize("size", [3 * 10**8, 10**11])
@pytest.mark.long
def test_a_step_that_grows_meets_the_memory_limit(tmp_path, size):
    with (
        pytest.raises(MutstoreError, match=r"memory limit of 0\.25 GB"),
        BcftoolsRunner(tmp_path, io.StringIO(), bool, JobLimits(memory=25 * 10**7)) as bcftools,
    ):
        bcftools.run([PipeStep.calling(hoard, size)])


@pytest.mark.parametrize("feed", [None, endless])
def test_a_stop_ends_steps_that_are_busy(tmp_path, monkeypatch, feed):
    monkeypatch.setenv("A_SECRET", "x")
    before, seen = set(psutil.Process().children(recursive=True)), {}

    def stopped():
        for own in set(psutil.Process().children(recursive=True)) - before:
            seen[own] = own.cwd(), own.environ()
        return len(seen) == 3

    with (
        pytest.raises(MutstoreError, match="stopped"),
        BcftoolsRunner(tmp_path, io.StringIO(), stopped, JobLimits()) as job,
    ):
        job.run([PipeStep.calling(wait_for_ever), bcftools_step("view", ["-"], "")], feed)
    assert are_gone(seen)
    for folder, environment in seen.values():
        assert folder == environment["TMPDIR"] == str(tmp_path)
        assert "A_SECRET" not in environment


@pytest.mark.long
def test_steps_die_with_a_killed_worker(tmp_path):
    script = (
        "import pathlib, sys; from tests.subset.test_pipe_limits import *\n"
        "with BcftoolsRunner(pathlib.Path(sys.argv[1]), sys.stderr, bool, JobLimits()) as job:\n"
        "    job.run([PipeStep.calling(wait_for_ever)])"
    )
    script = f"import sys; sys.path[:0] = {sys.path!r}\n{script}"
    with subprocess.Popen([sys.executable, "-c", script, tmp_path]) as worker:
        for _ in itertools.takewhile(lambda _: worker.poll() is None, range(3000)):
            if len(children := psutil.Process(worker.pid).children(recursive=True)) == 2:
                break
            time.sleep(0.02)
        worker.kill()
    assert len(children) == 2
    assert are_gone(children)
