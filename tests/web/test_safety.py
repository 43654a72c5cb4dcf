"""Who is let in, and how refusals look. No test listens on any address but loopback."""

import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from flask import Response
from werkzeug.exceptions import TooManyRequests

from mutstore.errors import StoreError, UsageError
from mutstore.store.connect import connect
from mutstore.store.tokens import add_token, revoke_token
from mutstore.web.access import limits
from mutstore.web.access.guard import Access, may_submit
from mutstore.web.access.tokens import WRONG_TOKENS, WrongTokens
from mutstore.web.app import create_app
from mutstore.web.connection import connection_of
from tests.builders import new_store

OWN = {"Origin": "http://localhost"}
WIDE = Access("0.0.0.0")


@pytest.fixture
def store(tmp_path):
    new_store(tmp_path / "store.db", tmp_path).close()
    with closing(connect(tmp_path / "store.db")) as store:
        yield store


@pytest.fixture
def client_of(store):
    """The real app, with a few more routes: one that stands for submitting a job, one that streams, one that fails."""

    def fail(kind):
        raise {"usage": UsageError, "store": StoreError, "fault": KeyError}[kind]("<b>cause</b>")

    def client_of(access=None):
        app = create_app(str(store.address), access)
        stack.callback(connection_of(app).close)
        app.add_url_rule("/api/job", "job", lambda: {"may": may_submit()}, methods=["GET", "POST"])
        app.add_url_rule("/api/stream", "stream", lambda: Response(iter("ab")))
        for prefix in ("", "/api", "/lapis"):
            app.add_url_rule(f"{prefix}/fail/<kind>", f"fail{prefix}", fail)
        return app.test_client()

    with ExitStack() as stack:
        yield client_of


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.mark.parametrize(
    ("access", "needs_token"),
    [
        *((Access(host), False) for host in ("127.0.0.1", "127.0.0.2", "::1", "[::1]", "LocalHost")),
        *((Access(host), True) for host in ("0.0.0.0", "", "::", "192.0.2.1", "lab.example", "localhost.example")),
        (Access(names=("lab.example",)), True),
        (Access(require_token=True), True),
        (Access("0.0.0.0", public=True), False),
    ],
)
def test_only_loopback_and_public_need_no_token(access, needs_token):
    assert access.needs_token == needs_token


@pytest.mark.parametrize(
    "options",
    [{"cors": (origin,)} for origin in ("*", "null", "lab.example", "https://lab.example/page")]
    + [{"names": (name,)} for name in ("*", "", "lab.example:80", "https://lab.example")]
    + [{"public": True, "require_token": True}],
)
def test_unclear_options_are_refused(options):
    with pytest.raises(UsageError, match="--"):
        Access(**options)


def test_the_host_header_must_name_this_server(client_of):
    local, wide = client_of(), client_of(Access("0.0.0.0", ("Lab.example",), public=True))
    for host, statuses in {
        "localhost:8000": (200, 200),
        "[::1]:8000": (200, 200),
        "lab.EXAMPLE": (400, 200),
        "192.0.2.1:8000": (400, 200),
        "other.example": (400, 400),
        "localhost.other.example": (400, 400),
        "localhost:80@other.example": (400, 400),
        "": (400, 400),
    }.items():
        for path in ("/healthz", "/sign-in", "/api/job"):
            replies = (client.get(path, environ_overrides={"HTTP_HOST": host}) for client in (local, wide))
            assert tuple(reply.status_code for reply in replies) == statuses, (host, path)


def test_every_route_but_four_needs_a_token(client_of):
    client = client_of(WIDE)
    rules = client.application.url_map.iter_rules()
    replies = {
        (rule.rule, method): client.open(rule.rule.replace("<int:task_id>", "1"), method=method)
        for rule in rules
        for method in ["GET" if "GET" in rule.methods else "POST"]
    }
    shut = {key for key, reply in replies.items() if reply.status_code == 401 or "?next=" in (reply.location or "")}
    assert {path for path, _ in replies.keys() - shut} == {
        "/healthz",
        "/sign-in",
        "/sign-out",
        "/static/<path:filename>",
    }
    assert replies["/api/job", "GET"].headers["WWW-Authenticate"].strip() == "Bearer"


def test_who_may_submit(client_of, store):
    reader, writer = bearer(add_token(store, "reader", False)), bearer(add_token(store, "writer", True))
    for access, expected in {
        Access(): [True, True, True],
        Access(public=True): [False, False, True],
        WIDE: [None, False, True],
    }.items():
        client = client_of(access)
        assert [client.post("/api/job", headers=who).json.get("may") for who in ({}, reader, writer)] == expected


def test_signing_out_ends_copies_of_the_cookie_and_no_other_session(client_of, store, monkeypatch):
    monkeypatch.setattr("mutstore.web.access.tokens.MOST_SESSIONS", 2)
    secret, app = add_token(store, "ann", False), client_of(WIDE).application
    first, copy, second, third, fourth = browsers = [app.test_client() for _ in range(5)]

    def let_in():
        return [browser for browser in browsers if browser.get("/api/job").status_code == 200]

    for browser in (second, first):
        browser.post("/sign-in", data={"token": secret}, headers=OWN)
    cookie = first.get_cookie(app.config["SESSION_COOKIE_NAME"])
    copy.set_cookie(cookie.key, cookie.value)
    assert let_in() == [first, copy, second]
    first.post("/sign-out", headers=OWN)
    assert let_in() == [second]
    for browser in (third, fourth):
        browser.post("/sign-in", data={"token": secret}, headers=OWN)
    assert let_in() == [third, fourth]


def test_a_browser_signs_in_and_out_and_revoking_ends_all_use(client_of, store):
    secret, browser, script = add_token(store, "<i>ann</i>", True), client_of(WIDE), client_of(WIDE)
    form = browser.get("/samples?where=site%3Da%26b").location
    assert browser.post(form, data={"token": "wrong"}, headers=OWN).status_code == 401
    welcome = browser.post(form, data={"token": f" {secret}\n"}, headers=OWN)
    assert welcome.location == "/samples?where=site%3Da%26b"
    assert all(part in welcome.headers["Set-Cookie"] for part in ("HttpOnly", "SameSite=Lax"))
    assert "&lt;i&gt;ann" in browser.get("/sign-in").text
    assert browser.get("/api/job").json == script.get("/api/job", headers=bearer(secret)).json == {"may": True}

    browser.post("/sign-out", headers=OWN)
    assert browser.get("/api/job").status_code == 401
    assert (
        "Secure"
        in browser.post(form, data={"token": secret}, headers={"Origin": "https://localhost"}).headers["Set-Cookie"]
    )
    assert browser.get("/api/job").status_code == 200

    revoke_token(store, "<I>ANN</I>")
    add_token(store, "<i>ann</i>", True)
    assert browser.get("/api/job").status_code == script.get("/api/job", headers=bearer(secret)).status_code == 401
    assert not any(secret.encode() in path.read_bytes() for path in Path(store.address).parent.iterdir())


def test_signing_in_leads_only_to_this_server(client_of, store):
    secret, browser = add_token(store, "ann", False), client_of(WIDE)
    for target in ("//other.example", "https://other.example", "/\\other.example", "/\t/other.example", "/a\r\nb"):
        assert (
            browser.post("/sign-in", query_string={"next": target}, data={"token": secret}, headers=OWN).location == "/"
        )


def test_other_sites_cannot_post_but_scripts_can(client_of, store):
    local, browser = client_of(), client_of(WIDE)
    browser.post("/sign-in", data={"token": add_token(store, "ann", True)}, headers=OWN)
    foreign = [{"Origin": origin} for origin in ("http://other.example", "http://localhost:1", "null")]
    for headers in [*foreign, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]:
        for client in (local, browser):
            for path in ("/api/job", "/sign-in", "/sign-out"):
                assert client.post(path, headers=headers).status_code == 403
    for headers in (OWN, {"Sec-Fetch-Site": "same-origin"}):
        assert browser.post("/api/job", headers=headers).status_code == 200
    assert (local.post("/api/job").status_code, browser.post("/api/job").status_code) == (200, 403)
    assert local.post("/lapis/sample/aggregated", json={}).status_code == 200


def test_cors_is_for_the_named_origins_and_the_apis_only(client_of, store):
    board, allow = {"Origin": "https://board.example"}, "Access-Control-Allow-Origin"
    assert allow not in client_of().get("/api/job", headers=board).headers
    client = client_of(Access(require_token=True, cors=("https://Board.example/",)))
    preflight = client.options("/lapis/sample/aggregated", headers=board)
    assert (preflight.status_code, preflight.headers[allow]) == (204, board["Origin"])
    assert "Access-Control-Allow-Credentials" not in preflight.headers
    reply = client.post("/lapis/sample/aggregated", json={}, headers=board | bearer(add_token(store, "board", False)))
    assert (reply.status_code, reply.headers[allow]) == (200, board["Origin"])
    assert "Mutstore-Data-Version" in reply.headers["Access-Control-Expose-Headers"].split(", ")
    assert allow not in client.get("/sign-in", headers=board).headers
    assert allow not in client.get("/api/job", headers={"Origin": "https://board.example.org"}).headers


def test_wrong_tokens_are_limited_by_address_for_a_while(client_of, store):
    good, client = bearer(add_token(store, "ann", False)), client_of(WIDE)
    assert {client.get("/api/job", headers=bearer("stale")).status_code for _ in range(2 * WRONG_TOKENS)} == {401}
    statuses = [client.post("/sign-in", data={"token": number}).status_code for number in range(WRONG_TOKENS)]
    assert statuses == [401] * (WRONG_TOKENS - 1) + [429]
    assert client.get("/api/job", headers=good).status_code == 429
    assert client.get("/api/job", headers=good, environ_base={"REMOTE_ADDR": "127.0.0.2"}).status_code == 200
    client.application.extensions["wrong_tokens"] = WrongTokens(seconds=0)
    assert {client.get("/api/job", headers=bearer(number)).status_code for number in range(2 * WRONG_TOKENS)} == {401}


@pytest.mark.parametrize(("kind", "status"), [("usage", 400), ("store", 503), ("fault", 500)])
def test_errors_take_their_routes_form_and_show_no_fault(client_of, kind, status):
    client = client_of()
    page, api, lapis = (client.get(f"{prefix}/fail/{kind}") for prefix in ("", "/api", "/lapis"))
    assert api.json["error"]["status"] == lapis.json["error"]["status"] == status
    assert page.mimetype == "text/html" and "<b>" not in page.text
    for reply in (page, api, lapis):
        assert reply.status_code == status
        assert ("cause" in reply.text) == (kind != "fault") and "Traceback" not in reply.text
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'self';")
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_a_large_body_is_refused(client_of):
    reply = client_of().post("/lapis/sample/aggregated", json={"advancedQuery": "1" * limits.BODY_BYTES})
    assert reply.status_code == reply.json["error"]["status"] == 413


def test_a_turn_lasts_as_long_as_its_reply_however_that_ends(client_of):
    client = client_of()
    client.application.extensions["turns"] = limits.RequestQueue(running=1, waiting=0)
    with client.get("/api/stream"):
        busy = client.get("/api/job")
        assert (busy.status_code, busy.headers["Retry-After"]) == (429, "5")
        assert client.get("/healthz").status_code == client.get("/api/info").status_code == 200
    assert client.head("/api/stream", buffered=True).status_code == 200
    assert client.get("/api/stream").text == "ab"
    assert [client.get(path).status_code for path in ("/api/fail/fault", "/api/none", "/api/job")] == [500, 404, 200]


def test_a_question_waits_for_its_turn_but_not_for_ever():
    hasty, patient, first = limits.RequestQueue(1, 1, seconds=0.01), limits.RequestQueue(1, 1), ExitStack()
    with hasty.turn(), pytest.raises(TooManyRequests), hasty.turn():
        pass
    first.enter_context(patient.turn())
    ended = []
    threading.Timer(0.05, lambda: (ended.append(True), first.close())).start()
    with patient.turn():
        assert ended
