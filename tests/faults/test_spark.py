"""Each tool on a standalone master with two workers, undisturbed and with a worker killed part-way."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import mutstore
from benchmarks.measure import MUTSTORE, simulated
from tests.engine.outputs import outputs, walker_in
from tests.spark_cluster import LOOPBACK, settings_in, standalone
from tests.store.dump import dump

TOOLS = {
    "count-reads": "count-reads {bam} --split-size 200K",
    "coverage": "coverage {bam} --type blocks -o depth.bed.gz --split-size 100K",
    "mark-duplicates": "mark-duplicates {bam} -o marked.bam --metrics metrics.txt --split-size 1M",
    "prq": "prq {lane}_R1.fastq.gz {lane}_R2.fastq.gz parts -r 3 --input-format fastq --split-size 1M",
    "walk": "walk {walker} {bam} --reference {fasta} --split-size 1M",
    "load": "load {cohort}/sequences.fasta --metadata {cohort}/metadata.tsv --store {store}",
}
# Spark then starts a second copy of nearly every task that is not the first of its stage to end.
SPECULATING = """
spark.speculation true
spark.speculation.quantile 0.01
spark.speculation.multiplier 0.01
spark.speculation.minTaskRuntime 1ms
spark.speculation.interval 20ms
spark.speculation.efficiency.enabled false
"""


@pytest.fixture(scope="module")
def cluster(java, tmp_path_factory):
    with standalone(tmp_path_factory.mktemp("spark")) as started:
        yield started


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    data = tmp_path_factory.mktemp("simulated")
    reads = simulated(data, "reads", "make_reads.py", "--length", 1_000_000)
    return {
        "bam": reads.with_suffix(".bam"),
        "fasta": reads.with_suffix(".fa"),
        "lane": simulated(data, "lane", "make_fastq.py", "--pairs", 50_000),
        "cohort": simulated(data, "cohort", "make_cohort.py", "--samples", 3000, "--fasta"),
        "walker": walker_in(data),
    }


def executors_logs(cluster):
    return set(cluster.folder.glob("worker*/app-*/*/stderr"))


def tasks_begun(log):
    return len(re.findall(r"Running task \S+ in stage [1-9]", log.read_text()))  # stage 0 only checks the executors


class Attempt:
    """One run of a tool in a folder of its own."""

    def __init__(self, tool, files, new_keyspace, folder, cluster=None, settings=""):
        self.folder, self.store, self.cluster = folder, None, cluster
        folder.mkdir()
        if tool == "load":
            self.store, cohort = new_keyspace(), files["cohort"]
            mutstore.init(
                self.store, reference=cohort / "reference.fasta", annotation=cohort / "annotation.gff3"
            ).close()
        self._before = executors_logs(cluster) if cluster else set()
        words = TOOLS[tool].format(**files, store=self.store).split() + (["--engine", cluster.url] if cluster else [])
        self.complaints = folder.with_suffix(".stderr")
        with self.complaints.open("w") as errors:
            environment = os.environ | settings_in(folder.with_suffix(".conf"), settings)
            self.process = subprocess.Popen(
                [MUTSTORE, *words], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=errors
            )

    def logs(self):
        return executors_logs(self.cluster) - self._before

    def result(self):
        try:
            printed = self.process.communicate(timeout=600)[0]
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.complaints.read_text()
        return printed, outputs(self.folder), self.store and dump(self.store)


@pytest.mark.parametrize("tool", TOOLS)
def test_the_same_as_the_local_engine_also_when_a_worker_is_killed(tool, cluster, files, new_keyspace, tmp_path):
    expected = Attempt(tool, files, new_keyspace, tmp_path / "local").result()
    assert any(expected)
    calm = Attempt(tool, files, new_keyspace, tmp_path / "calm", cluster)
    assert calm.result() == expected
    tasks = sum(map(tasks_begun, calm.logs()))

    struck = Attempt(tool, files, new_keyspace, tmp_path / "struck", cluster)
    while (begun := sum(map(tasks_begun, struck.logs()))) < max(tasks // 2, 2):
        assert struck.process.poll() is None, "the job ended before the kill"
        time.sleep(0.01)
    busiest = max(struck.logs(), key=lambda log: log.stat().st_mtime)
    cluster.kill(cluster.workers[int(busiest.relative_to(cluster.folder).parts[0].removeprefix("worker"))])
    try:
        assert struck.result() == expected
    finally:
        cluster.add_workers(LOOPBACK)
    assert "Lost executor" in struck.complaints.read_text()
    if struck.store:
        with mutstore.open(struck.store) as store:
            assert not list(store.verify().rows())
    print(f"\n{tool}: the same as locally; and with a worker killed after {begun} of {tasks} tasks had begun")


def test_speculative_tasks_do_no_harm(files, new_keyspace, tmp_path, java):
    """Spark speculates only on another host, so these workers have different loopback addresses."""
    with standalone(tmp_path / "spark", hosts=("127.0.0.2", "127.0.0.3")) as cluster:
        for tool in ("load", "mark-duplicates"):
            expected = Attempt(tool, files, new_keyspace, tmp_path / f"{tool}-local").result()
            doubled = Attempt(tool, files, new_keyspace, tmp_path / tool, cluster, SPECULATING)
            assert doubled.result() == expected
            copies = sum(len(re.findall(r"Running task \d+\.[1-9]", log.read_text())) for log in doubled.logs())
            assert copies
            print(f"\n{tool}: the same with {copies} speculative copies of tasks")


def test_the_manuals_spark_submit_example(cluster, files, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "spark.md").read_text()
    block = re.search(r"```sh\n([^`]*spark-submit[^`]*)```", manual)[1].replace("spark://master:7077", cluster.url)
    (tmp_path / "sample.bam").symlink_to(files["bam"])
    environment = os.environ | cluster.environment | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(block, shell=True, cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert mutstore.open_reads(tmp_path / "marked.bam").count() == mutstore.open_reads(files["bam"]).count()
