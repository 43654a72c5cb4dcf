"""What the tests of jobs share: a small store with no reference, and ways to run its jobs."""

import gzip
import json
import os
import signal
import tempfile
import threading
import time
from contextlib import suppress

import pytest
from click.testing import CliRunner

import mutstore
from mutstore.cli.commands import mutstore as command_line
from mutstore.files.versions import listed_versions, read_files
from mutstore.jobs.completion import abort_job
from mutstore.jobs.queue import read_queue
from mutstore.jobs.roster import START_WORKER_VARIABLE, read_roster
from mutstore.jobs.worker import JobAttempt
from mutstore.store.lease import is_alive, is_local
from mutstore.subset.job_kind import SUBSET_JOBS
from tests.store.inside import backend_of

HEADER = (
    "##fileformat=VCFv4.2\n##contig=<ID=chr1,length=1000>\n"
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"
)
SITES = {10: ["0/1", "0/0", "1/1"], 20: ["0/0", "0/1", "0/0"], 30: ["1/1", "0/0", "0/1"]}
CALLS_OF_A = {"A": {10: "0/1", 20: "0/0", 30: "1/1"}}


def write_vcf(path, names, sites):
    rows = ["\t".join(["chr1", str(at), ".", "A", "G", ".", ".", ".", "GT", *calls]) for at, calls in sites.items()]
    path.write_text("\n".join(["\t".join([HEADER, *names]), *rows, ""]))
    return path


def calls_in(path):
    names, *rows = [
        line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines() if line[1] != "#"
    ]
    return {name: {int(row[1]): row[at].split(":")[0] for row in rows} for at, name in enumerate(names) if at > 8}


@pytest.fixture(scope="module")
def shared_store(new_address, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "sample_metadata.tsv").write_text("#Sample_ID\tSite\tCt\nA\ticu\t20\nB\ter\t31\nC\ticu\t25\n")
    (folder / "broken.tsv").write_text("#Sample_ID\tCt\nA\t[3\n")
    with mutstore.init(new_address()) as database:
        database.upload(write_vcf(folder / "abc.vcf", "ABC", SITES), *folder.glob("*.tsv"))
        yield database


@pytest.fixture
def database(shared_store, monkeypatch, tmp_path):
    """No worker starts unasked, and neither a job nor a worker outlives the test."""
    monkeypatch.setenv(START_WORKER_VARIABLE, "no")
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield shared_store
    for task_id in read_queue(backend_of(shared_store)).open:
        abort_job(backend_of(shared_store), task_id, "the test is over")
    for pid in worker_pids(shared_store):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        until(lambda pid=pid: not is_alive(pid))


def worker_pids(database):
    return {json.loads(name)[1] for name in read_roster(backend_of(database)) if is_local(name)} - {os.getpid()}


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return outcome


def cli(database, *words, status=0):
    done = CliRunner().invoke(command_line, [*map(str, words), "--store", str(backend_of(database).address)])
    assert done.exit_code == status, done.output
    assert "fault of its own" not in done.output
    return done


def submit(database, command="view -s"):
    return database.query_vcf(command, samples="A")


def run_job(database, task_id):
    return JobAttempt.of(backend_of(database), task_id).run(SUBSET_JOBS, threading.Event())


def row_of(database, task_id):
    (row,) = database.tasks(task_id)
    return row


def outputs_of(database, task_id):
    """The number of listed versions of each."""
    names = [f"result_of_job_{task_id}.{kind}" for kind in ("vcf.gz", "log")]
    return {
        name.partition(".")[2]: len(versions) for name, versions in listed_versions(backend_of(database), names).items()
    }


def loose_of(database, task_id):
    entries = read_files(backend_of(database), [f"result_of_job_{task_id}.{kind}" for kind in ("vcf.gz", "log")])
    return [loose for entry in entries.values() for loose in entry.loose]


def is_deleted(database, blob):
    return not any(backend_of(database).read_chunks([blob.key(number) for number in blob.chunks]))
