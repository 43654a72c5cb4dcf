"""The default server answers its owner and asks other users for a token. The tests use only their own sockets."""

import os
import re
import socket
import subprocess
from contextlib import closing

import pytest

from mutstore.web.access import local_users
from mutstore.web.access.guard import Access, listen_at
from mutstore.web.app import create_app
from mutstore.web.connection import connection_of
from tests.builders import GENOME, new_store, run, write_fasta
from tests.needs import missing, program, second_account
from tests.web.serving import serving, started

SAMPLE = "patient-17"
ROUTES = (f"/sample?name={SAMPLE}", "/api/samples", "/lapis/sample/details")


def curl(url, *options, **account):
    """The status and the body."""
    command = [program("curl"), "-q", "-sSg", "--noproxy", "*", "-w", "%{http_code}", *options, url]
    reply = subprocess.run(command, capture_output=True, text=True, check=True, cwd="/", **account).stdout
    return int(reply[-3:]), reply[:-3]


def listener_on(host):
    try:
        return socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError:
        return missing(f"this machine has no {host}")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local-users")
    with new_store(folder / "private.db", folder) as store:
        store.load(write_fasta(folder / "a.fasta", {SAMPLE: GENOME}), workers=1)
    return str(folder / "private.db")


@pytest.fixture(scope="module")
def url(address):
    with serving(address, "--no-worker") as url:
        yield url


def check_only_the_owner_reads(url):
    for route in ROUTES:
        status, body = curl(url + route)
        assert status == 200 and SAMPLE in body
    assert [curl(url + route, **second_account())[0] for route in ROUTES] == [303, 401, 401]


def test_the_owner_reads_and_a_second_account_does_not(url):
    check_only_the_owner_reads(url)


def test_a_client_on_an_ipv6_socket_is_known_to_an_ipv4_server(url):
    listener_on("::1").close()
    mapped, host = url.replace("127.0.0.1", "[::ffff:127.0.0.1]") + "/api/samples", ("-H", "Host: localhost")
    assert (curl(mapped, *host)[0], curl(mapped, *host, **second_account())[0]) == (200, 401)


@pytest.mark.long
@pytest.mark.parametrize("host", ["::1", "127.0.0.2"])
def test_other_loopback_addresses_hold_to_the_same_rule(address, host):
    listener_on(host).close()
    with serving(address, "--no-worker", "--host", host) as url:
        check_only_the_owner_reads(url)


@pytest.mark.long
def test_the_demo_holds_to_the_same_rule(tmp_path):
    with started("demo", cwd=tmp_path) as server:
        route = f"{server.url}/api/samples"
        assert (curl(route)[0], curl(route, **second_account())[0]) == (200, 401)


def test_no_route_tells_a_second_account_of_the_store(url, address):
    answered = {}
    for rule in create_app(address).url_map.iter_rules():
        path, method = re.sub("<.*?>", "1", rule.rule), "GET" if "GET" in rule.methods else "POST"
        status, body = curl(url + path, "-X", method, **second_account())
        assert SAMPLE not in body and "private.db" not in body
        if status != 401 and "/sign-in?next=" not in body:
            answered[path] = body
    assert answered.keys() == {"/healthz", "/sign-in", "/sign-out", "/static/1"}
    assert answered["/healthz"].strip() == '{"status":"ok"}'


def test_a_second_account_has_the_rights_of_its_token(url, address):
    statuses = []
    for name, *options in (["reader"], ["writer", "--submit"]):
        secret = run("token", "add", name, *options, "--store", address).stdout.strip()
        header = "-H", f"Authorization: Bearer {secret}"
        assert SAMPLE in curl(f"{url}/api/samples", *header, **second_account())[1]
        statuses.append(curl(f"{url}/api/jobs/9/cancel", "-X", "POST", *header, **second_account())[0])
    assert statuses == [403, 404]
    assert curl(f"{url}/api/jobs/9/cancel", "-X", "POST")[0] == 404


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via"])
def test_a_proxy_that_runs_as_the_owner_is_not_the_owner(url, header):
    assert curl(f"{url}/api/samples", "-H", f"{header}: 127.0.0.1")[0] == 401


def test_strangers_are_not_told_why_the_store_is_down(tmp_path):
    absent, proxied = str(tmp_path / "private.db"), {"Via": "1.1 proxy", "Authorization": "Bearer guess"}
    client = create_app(absent).test_client()
    assert "private.db" in client.get("/healthz").text
    replies = [client.get(path, headers=proxied) for path in ("/healthz", "/", "/sign-in", *ROUTES)]
    replies += [client.post("/sign-in", data={"token": "guess"}, headers=proxied)]
    replies += [create_app(absent, Access(require_token=True)).test_client().get("/healthz")]
    assert {(reply.status_code, "private.db" in reply.text) for reply in replies} == {(503, False)}


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_only_an_open_connection_with_all_four_parts_has_a_user(host):
    with listener_on(host) as listener, listener_on(host) as other:
        server, elsewhere = listener.getsockname()[:2], other.getsockname()[:2]
        with socket.create_connection(server) as connection, listener.accept()[0] as accepted:
            client = connection.getsockname()[:2]
            assert local_users.user_of(client, server) == os.geteuid()
            assert local_users.user_of(client, elsewhere) is None
            assert local_users.user_of(("127.0.0.3", client[1]), server) is None
            assert local_users.user_of(client, ("127.0.0.3", server[1])) is None
            assert local_users.user_of(elsewhere, server) is None  # a listener of the owner's is no client
            connection.close()
            assert local_users.user_of(client, server) is None  # orphaned
            accepted.close()
            assert local_users.user_of(client, server) is None  # in TIME_WAIT


def test_an_app_that_cannot_find_the_client_asks_for_a_token(address):
    app = create_app(address)
    with closing(connection_of(app)), listener_on("127.0.0.1") as listener:
        with socket.create_connection(listener.getsockname()) as connection:
            peer = {"REMOTE_PORT": str(connection.getsockname()[1])}
            assert app.test_client().get("/api/info", environ_base=peer).status_code == 401
            listen_at(app, listener.getsockname())
            assert app.test_client().get("/api/info", environ_base=peer).status_code == 200
        assert app.test_client().get("/api/info", environ_base=peer).status_code == 401


@pytest.mark.long
def test_without_sock_diag_the_owner_is_told_how_to_get_in(address, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import socket\ndel socket.AF_NETLINK\n")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])))
    with started("serve", "--no-worker", "--store", address) as server:
        assert curl(f"{server.url}/api/samples")[0] == 401
        advice = re.search("Make one with: mutstore (.*)", server.log.read_text())[1]
        header = f"Authorization: Bearer {run(*advice.split()).stdout.strip()}"
        assert curl(f"{server.url}/api/samples", "-H", header)[0] == 200
