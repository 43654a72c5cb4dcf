"""A store's only Cassandra node is killed in the middle of a load, and started again."""

import os
import signal
import time

import pytest

import mutstore
from mutstore.admin.node.local import LocalNode, free_port
from mutstore.store.lease import is_alive
from tests.faults.children import Child, check_one_clear_line, wait_until
from tests.faults.model import Lab
from tests.faults.moments import Log
from tests.store.inside import backend_of

SAMPLES = 2600  # two batches


@pytest.fixture
def node(java, tmp_path, monkeypatch):
    """With the settings of `mutstore cassandra start`, under which a write is on disk before it is acknowledged."""
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    node = LocalNode(tmp_path / "node")
    try:
        node.start(free_port(), heap="512M")
        yield node
    finally:
        node.stop()


def test_a_load_whose_node_is_killed_fails_whole_and_can_be_run_again(node, tmp_path):
    with Lab(f"cassandra://127.0.0.1:{node.running().port}/killed", tmp_path, SAMPLES) as lab:
        lab.finish(lab.load())
        step, client, pid = lab.load(), backend_of(lab.store).client, node.running().pid
        listed = "SELECT count(*) FROM samples_by_date"
        before = client.rows(listed)[0][0]
        with Child(step.words, tmp_path) as child:
            child.reaches(Log(lab.address, lab.store).phase_ends()[0])
            child.reaches(lambda: client.rows(listed)[0][0] > before)
            os.kill(pid, signal.SIGKILL)
            killed = time.monotonic()
            assert child.wait() == 1, child.stderr
            seconds = time.monotonic() - killed
            check_one_clear_line(child.stderr, lab.address, "run the same command again")
            wait_until(lambda: not child.members() and not is_alive(pid))
            assert not list(child.scratch.iterdir())
        lab.store.close()

        node.start(heap="512M")
        lab.store = mutstore.open(lab.address)
        left = backend_of(lab.store).client.rows(listed)[0][0] - before
        assert left and not lab.has_committed(step)
        lab.finish(step)
    print(f"\nthe error came after {seconds:.0f} s, and no answer counted the {left:,} samples left half written")
    print(child.stderr)
