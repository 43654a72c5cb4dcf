"""A local node lets in its owner and nobody else, from its first moment, and also in a folder of release 1."""

import json
import os
import signal
import struct
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import mutstore
from mutstore.admin.node.java import cassandra_command
from mutstore.admin.node.local import LocalNode, free_port
from mutstore.engine.progress import SILENT
from mutstore.store.lease import is_alive
from tests.builders import MUTSTORE, counts, mutated, new_store, run, substitution, write_fasta
from tests.faults.children import wait_until
from tests.store import visitor
from tests.store.nodes import NOTHING, QUICK, files_holding, seen_by_a_second_account
from tests.web.relay import Relay

NAME, ANY_ROW = "patient-17", "SELECT key FROM system.local"


@pytest.fixture
def node(java, monkeypatch):
    """In a folder that every user can reach, as a home folder often is."""
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", QUICK)
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o755)
        node = LocalNode(Path(home, "nödé's folder"))
        yield node
        node.stop()


def start_as_release_1(node, port):
    folder, storage_port = node.folder, free_port()
    seeds = {"class_name": "org.apache.cassandra.locator.SimpleSeedProvider"}
    settings = {
        "cluster_name": "mutstore",
        "num_tokens": 1,
        "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
        "endpoint_snitch": "SimpleSnitch",
        "seed_provider": [seeds | {"parameters": [{"seeds": f"127.0.0.1:{storage_port}"}]}],
        "listen_address": "127.0.0.1",
        "rpc_address": "127.0.0.1",
        "storage_port": storage_port,
        "native_transport_port": port,
        "commitlog_sync": "batch",
        "auto_snapshot": False,
        "storage_compatibility_mode": "NONE",
    }
    folder.mkdir()
    folder.chmod(0o755)
    (folder / "cassandra.yaml").write_text(json.dumps(settings))
    properties = {
        "cassandra-foreground": "yes",
        "cassandra.config": (folder / "cassandra.yaml").as_uri(),
        "cassandra.storagedir": folder / "data",
        "cassandra.skip_wait_for_gossip_to_settle": 0,
        "cassandra.superuser_setup_delay_ms": 0,  # so the folder holds the login cassandra/cassandra
        "cassandra.ring_delay_ms": 100,
    }
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    pid = subprocess.Popen(cassandra_command("512M", properties, SILENT), cwd=folder, umask=0o022, **quiet).pid
    (folder / "process.json").write_text(json.dumps({"pid": pid, "port": port}))
    node.wait(port)


@pytest.mark.long
def test_a_node_of_release_1_keeps_its_data_and_shuts_out_a_second_account(node, tmp_path):
    start_as_release_1(node, port := free_port())
    address, names = f"cassandra://localhost:{port}/kept", "SELECT name FROM kept.samples"
    with new_store(address, tmp_path) as store:
        store.load(write_fasta(tmp_path / "one.fasta", {NAME: mutated(100)}))
    before = seen_by_a_second_account(node.running(), node.folder, names)
    assert NAME in before["rows"][0] and before["as a node"] and before["files"]
    assert "demands no password" in run("cassandra", "status", "--dir", node.folder).stdout

    started = run("cassandra", "start", "--dir", node.folder, "--heap", "512M")
    assert seen_by_a_second_account(node.running(), node.folder, names) == NOTHING
    assert not [path for path in [node.folder, *node.folder.rglob("*")] if path.exists() and path.stat().st_mode & 0o77]

    password = node.keys.password_file.read_text()
    assert NAME in visitor.rows("127.0.0.1", port, names, ("mutstore", password))
    assert "cqlsh --credentials" in started.stdout
    assert password not in started.stdout + started.stderr + "".join(psutil.Process(node.running().pid).cmdline())
    assert sorted(files_holding(node.folder, password)) == ["credentials", "password"]

    # Neither the folder, the home nor a login for some other cluster matters.
    elsewhere = {"HOME": str(tmp_path), "MUTSTORE_CASSANDRA_USERNAME": "ann", "MUTSTORE_CASSANDRA_PASSWORD": "other"}
    assert NAME in run("cql", names, "--store", address, cwd="/", env=os.environ | elsewhere).stdout
    genomes = dict.fromkeys((f"new{number}" for number in range(2600)), mutated(200))  # more than one worker's batch
    with mutstore.open(address) as store:
        store.load(write_fasta(tmp_path / "many.fasta", genomes), workers=2)
        assert counts(store, substitution(100)) == {"all": (1, 2601, 2601, 0)}


@pytest.mark.long
def test_the_well_known_login_never_works_even_after_a_kill_in_the_first_start(node):
    port, answers = free_port(), []
    command = [MUTSTORE, "cassandra", "start", "--dir", node.folder, "--port", str(port), "--heap", "512M"]

    def try_until(condition):
        while not condition():
            with suppress(OSError, struct.error):  # nothing listens yet
                answers.extend(visitor.rows("127.0.0.1", port, ANY_ROW, login) for login in (None, ["cassandra"] * 2))
            time.sleep(0.01)

    with subprocess.Popen(command) as starting:
        try_until(lambda: any(node.folder.glob("data/data/system_auth/roles-*")) or starting.poll() is not None)
        os.kill(pid := node.running().pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))
    with subprocess.Popen(command) as starting:
        try_until(lambda: starting.poll() is not None)
    assert starting.returncode == 0
    login = "mutstore", node.keys.password_file.read_text()
    try_until(lambda: "cassandra" in visitor.rows("127.0.0.1", port, "SELECT role FROM system_auth.roles", login))
    answers.append(visitor.rows("127.0.0.1", port, ANY_ROW, ["cassandra"] * 2))
    assert set(answers) == {None}
    assert seen_by_a_second_account(node.running(), node.folder, ANY_ROW) == NOTHING


def test_the_password_goes_to_no_other_listener(cassandra, new_keyspace, tmp_path, monkeypatch, password_file):
    """The relay says all that the node says, and the login would succeed if it were sent."""
    address, relay = new_keyspace(), Relay(cassandra)
    new_store(address, tmp_path).close()
    relayed = address.replace(cassandra, f"127.0.0.1:{relay.port}")
    relay.restore()
    try:
        with pytest.raises(mutstore.StoreError, match="refused the login"):
            mutstore.open(relayed)
        monkeypatch.setenv("MUTSTORE_CASSANDRA_USERNAME", "mutstore")
        monkeypatch.setenv("MUTSTORE_CASSANDRA_PASSWORD_FILE", str(tmp_path / "absent"))
        with pytest.raises(mutstore.StoreError, match=r"password_file .*absent: No such file"):
            mutstore.open(relayed)
        monkeypatch.setenv("MUTSTORE_CASSANDRA_PASSWORD_FILE", str(password_file))
        mutstore.open(relayed).close()
    finally:
        relay.cut()


def test_a_folder_that_everyone_shares_is_refused_and_left_as_it_is(tmp_path):
    tmp_path.chmod(0o1777)
    assert "needs a private one" in run("cassandra", "start", "--dir", tmp_path, "--port", free_port(), status=2).stderr
    assert (tmp_path.stat().st_mode & 0o7777, list(tmp_path.iterdir())) == (0o1777, [])
