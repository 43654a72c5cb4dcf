"""A node comes back at another address under the same name, as a container does."""

import re
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

import mutstore
from mutstore.admin.node.local import LocalNode, free_port
from mutstore.jobs.roster import read_roster
from tests.builders import MUTSTORE, mutated, new_store, write_fasta
from tests.faults.children import wait_until
from tests.needs import missing, program
from tests.store.inside import backend_of
from tests.store.nodes import QUICK
from tests.web.test_server import get


@contextmanager
def running_with(hosts, log, *words):
    """In a mount namespace of its own, where that file stands for /etc/hosts."""
    apart = [program("unshare"), "--mount", "--propagation", "private"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        missing("only root can give a program a hosts file of its own")
    command = [*apart, "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts, MUTSTORE, *words]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text()


@pytest.mark.long
def test_the_explorer_and_a_worker_follow_the_name(java, tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", QUICK)
    hosts, log, port = tmp_path / "hosts", tmp_path / "serve.log", free_port()
    node, named = LocalNode(tmp_path / "node"), f"--store=cassandra://moving-node:{port}/kept"

    def check_the_worker_signs_in(host, since):
        with mutstore.open(f"cassandra://{host}:{port}/kept") as store:
            wait_until(lambda: read_roster(backend_of(store)).items() - since.items())
            return read_roster(backend_of(store))

    with ExitStack() as stack:
        stack.callback(node.stop)
        node.start(port, "512M")
        with new_store(f"cassandra://127.0.0.1:{port}/kept", tmp_path) as store:
            store.load(write_fasta(tmp_path / "one.fasta", {"kept-sample": mutated(100)}))
        hosts.write_text("127.0.0.1 moving-node\n")
        stack.enter_context(running_with(hosts, log, "serve", "--no-worker", "--port", "0", named))
        stack.enter_context(running_with(hosts, tmp_path / "worker.log", "worker", named))
        wait_until(lambda: " at http://" in log.read_text())
        samples = re.search(r" at (http://\S+)/ ", log.read_text())[1] + "/api/samples"
        assert get(samples)[0] == 200
        check_the_worker_signs_in("127.0.0.1", {})

        node.stop()
        assert get(samples)[0] == 503
        LocalNode(node.folder, "127.0.0.2").start(port, "512M")
        with mutstore.open(f"cassandra://127.0.0.2:{port}/kept") as store:
            before = read_roster(backend_of(store))
        hosts.write_text("127.0.0.2 moving-node\n")
        wait_until(lambda: get(samples)[0] == 200)
        assert "kept-sample" in str(get(samples))
        check_the_worker_signs_in("127.0.0.2", before)
