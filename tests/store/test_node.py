"""The local node, and connections to one that demands a password and TLS."""

import socket
import subprocess
import time

import pytest

import mutstore
from mutstore.store import cassandra_client
from mutstore.store.node import LocalNode, free_port
from tests.builders import counts, mutated, new_store, run, substitution, write_fasta
from tests.needs import program


def test_missing_java_says_what_to_install(tmp_path):
    failed = run("cassandra", "start", "--dir", tmp_path, "--port", free_port(), status=1, env={"PATH": str(tmp_path)})
    assert "openjdk-17-jre-headless" in failed.stderr


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            f"port {port} is not free" in run("cassandra", "start", "--dir", tmp_path, "--port", port, status=1).stderr
        )


@pytest.fixture
def node(java, tmp_path):
    node = LocalNode(tmp_path / "a node")
    yield node
    node.stop()


@pytest.mark.long
def test_data_survives_restarts_and_a_secured_node_is_reached(node, tmp_path, monkeypatch):
    port = free_port()
    address = f"cassandra://127.0.0.1:{port}/kept"
    assert "not running" in run("cassandra", "status", "--dir", node.folder, status=1).stdout
    for _ in range(2):
        assert (
            f"cassandra://127.0.0.1:{port}/" in run("cassandra", "start", "--dir", node.folder, "--port", port).stdout
        )
    assert f"running on 127.0.0.1:{port}" in run("cassandra", "status", "--dir", node.folder).stdout
    assert "needs that many nodes" in run("init", "--store", address, "--replication", 3, status=1).stderr
    monkeypatch.setattr(cassandra_client, "RETRY_PAUSES", (0.01, 0.01))
    with new_store(address, tmp_path) as store:
        store.load(write_fasta(tmp_path / "one.fasta", {"one": mutated(100)}))
        assert next(store.cql("SELECT release_version FROM system.local").rows())[0].startswith("5.0.")
        assert run("cassandra", "stop", "--dir", node.folder).stdout == "stopped\n"
        with pytest.raises(mutstore.StoreError, match="did not answer in 3 tries"):
            store.info()
    assert "mutstore cassandra start" in run("info", "--store", address, status=1).stderr

    key, certificate, keystore = tmp_path / "key.pem", tmp_path / "certificate.pem", tmp_path / "keystore.p12"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=node -addext subjectAltName=IP:127.0.0.1"
    openssl = program("openssl")
    subprocess.run([openssl, *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    export = ["pkcs12", "-export", "-passout", "pass:for-tests", "-inkey", key, "-in", certificate, "-out", keystore]
    subprocess.run([openssl, *export], check=True)
    # `optional` lets the node's own readiness probe in; the certificate checks below show that TLS is in use.
    tls = {"enabled": True, "optional": True, "keystore": str(keystore), "keystore_password": "for-tests"}
    node.start(settings={"authenticator": "PasswordAuthenticator", "client_encryption_options": tls})

    monkeypatch.setenv("MUTSTORE_CASSANDRA_TLS", "true")
    assert "TLS failed" in run("info", "--store", address, status=1).stderr
    monkeypatch.setenv("MUTSTORE_CASSANDRA_CA_FILE", str(certificate))
    assert "refused the login" in run("info", "--store", address, status=1).stderr
    monkeypatch.setenv("MUTSTORE_CASSANDRA_USERNAME", "cassandra")
    monkeypatch.setenv("MUTSTORE_CASSANDRA_PASSWORD", "not-the-password")
    refused = run("info", "--store", address, status=1).stderr
    assert "refused the login" in refused
    assert "not-the-password" not in refused
    monkeypatch.setenv("MUTSTORE_CASSANDRA_PASSWORD", "cassandra")  # a new node's default
    with _once_its_role_exists(address) as store:
        store.load(write_fasta(tmp_path / "two.fasta", {"two": mutated(200)}))
        assert counts(store, substitution(100)) == {"all": (1, 2, 2, 0)}


def _once_its_role_exists(address):
    for _ in range(60):
        try:
            return mutstore.open(address)
        except mutstore.StoreError:
            time.sleep(0.5)
    return mutstore.open(address)


def test_init_leaves_another_programs_keyspace_alone(new_keyspace, tmp_path):
    taken = new_keyspace()
    keyspace = taken.rpartition("/")[2]
    with new_store(new_keyspace(), tmp_path) as store:
        store.cql(
            f"CREATE KEYSPACE {keyspace} WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}}"
        )
        store.cql(f"CREATE TABLE {keyspace}.samples (id int PRIMARY KEY)")
    with pytest.raises(mutstore.StoreError, match="not mutstore's"):
        new_store(taken, tmp_path)
