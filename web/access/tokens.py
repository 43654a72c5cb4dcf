"""Who is asking: a script with a bearer token, or a browser that has signed in with one."""

import re
import secrets
import threading
import time
from datetime import timedelta
from typing import NamedTuple

from flask import Flask, abort, current_app, g, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import TooManyRequests, Unauthorized

from mutstore.store.tokens import AccessToken, token_digest
from mutstore.web.connection import connection_of, database
from mutstore.web.error_replies import hiding_the_cause
from mutstore.web.wording import is_api_request

WRONG_TOKENS = 10  # that one address may try within WRONG_SECONDS
WRONG_SECONDS = 60
MOST_SESSIONS = 10_000
_SESSION_LIFETIME = timedelta(hours=12)
_LOCAL_PATH = re.compile(r"/(?!/)[^\\\x00-\x20\x7f]*")  # cannot lead a browser to another site
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class _WrongGuesses(NamedTuple):
    since: float
    digests: set[str]


class WrongTokens:
    """Shuts out, for a while, an address that keeps guessing tokens.

    Only distinct wrong tokens count, so a script with a revoked one does not shut out all who share its address.
    """

    def __init__(self, seconds: float = WRONG_SECONDS) -> None:
        self._seconds = seconds
        self._by_address: dict[str | None, _WrongGuesses] = {}  # oldest first
        self._lock = threading.Lock()

    def check(self, address: str | None) -> None:
        with self._lock:
            expired = time.monotonic() - self._seconds
            while self._by_address:
                oldest = next(iter(self._by_address))
                if self._by_address[oldest].since > expired:
                    break
                del self._by_address[oldest]
            if address in self._by_address and len(self._by_address[address].digests) >= WRONG_TOKENS:
                raise TooManyRequests("Too many wrong tokens. Wait a minute.", retry_after=WRONG_SECONDS)

    def add(self, address: str | None, digest: str) -> None:
        with self._lock:
            self._by_address.setdefault(address, _WrongGuesses(time.monotonic(), set())).digests.add(digest)


class _Sessions:
    """The token behind each signed-in browser. A cookie holds only a key to it, so signing out ends copies too."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}  # oldest first
        self._lock = threading.Lock()

    def begin(self, digest: str) -> None:
        self.end()
        session["key"] = secrets.token_urlsafe()
        with self._lock:
            self._digests[session["key"]] = digest
            if len(self._digests) > MOST_SESSIONS:
                del self._digests[next(iter(self._digests))]

    def digest(self) -> str:
        return self._digests.get(session["key"], "")

    def end(self) -> None:
        with self._lock:
            self._digests.pop(session.pop("key", ""), None)


class _Cookies(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        """TLS ends at a proxy, so only the browser knows of it."""
        return (request.origin or "").startswith("https://")


def register(app: Flask) -> None:
    app.secret_key = secrets.token_bytes(32)
    app.session_interface = _Cookies()
    app.config.update(
        # Servers on one machine share their cookies, whatever their ports.
        SESSION_COOKIE_NAME=f"mutstore_{token_digest(connection_of(app).store)[:8]}",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=_SESSION_LIFETIME,
    )
    app.extensions.update(wrong_tokens=WrongTokens(), sessions=_Sessions())
    app.add_url_rule("/sign-in", view_func=sign_in, methods=["GET", "POST"])
    app.add_url_rule("/sign-out", view_func=sign_out, methods=["POST"])
    app.context_processor(lambda: {"signed_in": current_token()})


def current_token() -> AccessToken | None:
    token: AccessToken | None = g.get("token")
    return token


def has_session() -> bool:
    return "key" in session


def identify(required: bool) -> None:
    """Finds the request's token, for `current_token`. The store is read each time, so revoking works at once."""
    if request.authorization and request.authorization.type == "bearer":
        g.token = _token_with(request.headers["Authorization"].partition(" ")[2])
        if not g.token:
            raise Unauthorized("This token is unknown or revoked.", www_authenticate=WWWAuthenticate("bearer"))
    elif has_session():
        g.token = _valid_tokens().get(_sessions().digest())
    if required and not current_token():
        if is_api_request():
            message = "Sign in, or send the header Authorization: Bearer TOKEN."
            raise Unauthorized(message, www_authenticate=WWWAuthenticate("bearer"))
        abort(redirect(url_for("sign_in", next=request.url.removeprefix(request.host_url[:-1])), 303))


def _sessions() -> _Sessions:
    sessions: _Sessions = current_app.extensions["sessions"]
    return sessions


def _valid_tokens() -> dict[str, AccessToken]:
    """The store's tokens that are not revoked, by their digest."""
    is_known = current_app.config["ACCESS"].public or (has_session() and _sessions().digest())
    with hiding_the_cause(unless=bool(is_known)):
        return database().tokens()


def _token_with(secret: str) -> AccessToken | None:
    """The token that has this secret. A wrong secret counts against the sender's address."""
    wrong: WrongTokens = current_app.extensions["wrong_tokens"]
    wrong.check(request.remote_addr)
    token = _valid_tokens().get(token_digest(secret))
    if not token:
        wrong.add(request.remote_addr, token_digest(secret))
    return token


def sign_in() -> ResponseReturnValue:
    if request.method != "POST":
        identify(required=False)
        return render_template("sign_in.html")
    secret = request.form.get("token", "")
    if not _token_with(secret):
        return render_template("sign_in.html", refused=True), 401, _CHALLENGE
    _sessions().begin(token_digest(secret))
    next_path = request.args.get("next", "")
    return redirect(next_path if _LOCAL_PATH.fullmatch(next_path) else "/", 303)


def sign_out() -> ResponseReturnValue:
    _sessions().end()
    return redirect(url_for("sign_in"), 303)
