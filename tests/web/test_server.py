"""The commands serve, token and demo, and a server whose store changes or goes away."""

import json
import signal
import socket
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

import mutstore
from mutstore.web.app import create_app
from mutstore.web.connection import connection_of
from tests.builders import GENOME, mutated, new_store, parsed, run, substitution, write_fasta
from tests.web.relay import Relay
from tests.web.serving import started

ROUTES = ("/healthz", "/", "/api/info", "/lapis/sample/aggregated")


def get(url, **headers):
    try:
        reply = urlopen(Request(url, headers=headers), timeout=60)
    except HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode()


@pytest.mark.long
def test_the_demo_ends_in_an_explorer_with_something_for_each_page(tmp_path):
    with started("demo", cwd=tmp_path) as server:
        assert [get(server.url + route)[0] for route in ROUTES] == [200] * len(ROUTES)
        assert json.loads(get(f"{server.url}/api/versions")[1])["total"] == 4
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0
        assert "Preparing the index" in server.log.read_text() and "Traceback" not in server.log.read_text()
    with mutstore.open(tmp_path / "mutstore-demo" / "mutstore.db") as store:
        spreading, _ = (row["mutation"] for row in store.catalogs("simulated-drugs"))
        assert all(row["count"] for row in store.resistance())
        assert spreading in [row["mutation"] for row in store.rising(amino_acids=True)]
        fractions = [row["fraction"] for row in store.export(where="patient=P401") if row["key"].startswith("1001-")]
        assert fractions == pytest.approx([0.1, 0.4, 0.9], abs=0.2)


def test_what_cannot_be_served_is_refused_before_listening(tmp_path):
    assert "there is no store" in run("serve", cwd=tmp_path, status=1).stderr
    new_store(tmp_path / "mutstore.db", tmp_path).close()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} of 127.0.0.1 is taken" in run("serve", "--port", port, cwd=tmp_path, status=1).stderr
        refusal = run("serve", "--host", "0.0.0.0", "--port", port, cwd=tmp_path, status=2).stderr
    assert "mutstore token add" in refusal and "--public" in refusal


def test_tokens_are_added_listed_and_revoked(tmp_path):
    new_store(tmp_path / "mutstore.db", tmp_path).close()
    assert len(run("token", "add", "desk", "--submit", cwd=tmp_path).stdout.strip()) > 64
    assert "already" in run("token", "add", "DESK", cwd=tmp_path, status=2).stderr
    (row,) = parsed(run("token", "list", cwd=tmp_path).stdout)
    assert (row["name"], row["may_submit"]) == ("desk", "true")
    run("token", "revoke", "desk", cwd=tmp_path)
    assert "The store has none" in run("token", "revoke", "desk", cwd=tmp_path, status=2).stderr


def test_loads_aliases_and_genes_appear_without_a_restart(new_address, tmp_path):
    address, genes = new_address(), tmp_path / "genes.gff3"
    genes.write_text("virus\tsimulated\tCDS\t1\t18\t.\t+\t0\tName=late\n")
    app = create_app(address)
    client = app.test_client()

    def count(mutation):
        reply = client.get("/api/frequency", query_string={"mutation": mutation})
        return reply.json["rows"][0]["count"] if reply.status_code == 200 else reply.status_code

    with new_store(address, tmp_path) as store:
        store.load(write_fasta(tmp_path / "a.fasta", {"a": mutated(10), "b": GENOME}), workers=1)
        assert [count(name) for name in (substitution(10), f"other:{substitution(10)}", "late:4")] == [1, 400, 400]
        store.load(write_fasta(tmp_path / "c.fasta", {"c": mutated(10)}), workers=1)
        store.alias({"other": "virus"})
        store.annotate(genes, workers=1)
        assert [count(name) for name in (substitution(10), f"other:{substitution(10)}", "late:4")] == [2, 2, 2]
    connection_of(app).close()


@pytest.mark.long
def test_the_server_outlives_cassandras_absence(cassandra, new_keyspace, password_file, tmp_path, monkeypatch):
    monkeypatch.setenv("MUTSTORE_CASSANDRA_USERNAME", "mutstore")
    monkeypatch.setenv("MUTSTORE_CASSANDRA_PASSWORD_FILE", str(password_file))
    address, relay = new_keyspace(), Relay(cassandra)
    new_store(address, tmp_path).close()
    token = {"Authorization": f"Bearer {run('token', 'add', 'ann', '--store', address).stdout.strip()}"}

    def statuses():
        return {get(server.url + route, **token)[0] for route in ROUTES}

    with started(
        "serve", "--require-token", "--store", address.replace(cassandra, f"127.0.0.1:{relay.port}")
    ) as server:
        assert "503 until the store answers" in server.log.read_text()
        for _ in ("down at the start", "lost later"):
            assert statuses() == {503}
            relay.restore()
            deadline = time.monotonic() + 60
            while statuses() != {200}:
                assert time.monotonic() < deadline
                time.sleep(0.1)
            assert get(f"{server.url}/api/info")[0] == 401
            relay.cut()
        server.process.terminate()
        assert server.process.wait(20) == 0
        assert "Traceback" not in server.log.read_text()
