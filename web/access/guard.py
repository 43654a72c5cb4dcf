"""Checks every request's host, origin and user, and gives every reply its security headers. See docs/explorer.md."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from flask import Flask, Response, current_app, request
from werkzeug.exceptions import BadRequest, Forbidden, RequestEntityTooLarge

from mutstore.errors import UsageError
from mutstore.web.access import limits, local_users, tokens
from mutstore.web.connection import database
from mutstore.web.error_replies import hiding_the_cause
from mutstore.web.wording import is_api_request

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a form's Origin would be null
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_CORS_HEADERS = {
    "Access-Control-Allow-Headers": "Accept, Authorization, Content-Type, X-Request-ID",
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Expose-Headers": (
        "Content-Disposition, Lapis-Data-Version, Mutstore-Data-Version, Mutstore-Warning, Retry-After, X-Request-ID"
    ),
    "Access-Control-Max-Age": "600",
}
_NAME = r"[a-z0-9_.-]+|\[[0-9a-f:.]+\]"
_HOST = re.compile(rf"({_NAME})(?::[0-9]{{1,5}})?")
_ORIGIN = re.compile(rf"https?://{_HOST.pattern}")
_WITHOUT_TOKEN = ("static", "healthz", "sign_in", "sign_out")  # the endpoints that anyone may reach
_FORWARDING = ("forwarded", "x-forwarded-", "x-real-ip", "via")  # how the names of a proxy's headers begin


@dataclass(frozen=True)
class Access:
    """The options of `mutstore serve` that decide who is let in."""

    host: str = "127.0.0.1"
    names: tuple[str, ...] = ()  # further host names that the Host header may have
    public: bool = False
    require_token: bool = False
    cors: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.public and self.require_token:
            raise UsageError("give either --public or --require-token, not both")
        for name in self.names:
            if not re.fullmatch(_NAME, name.lower()):
                raise UsageError(f"--allow-host takes a name with no scheme or port, such as lab.example, not '{name}'")
        for origin in self.cors:
            if not _ORIGIN.fullmatch(origin.lower().removesuffix("/")):
                raise UsageError(f"--cors takes one origin with no path, such as https://lab.example, not '{origin}'")

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach the server. Any other allowed name means a proxy for other machines."""
        return all(map(_is_loopback, (self.host, *self.names)))

    @property
    def needs_token(self) -> bool:
        """Whether everyone needs a token, even the user who started the server."""
        return self.require_token or not (self.is_local or self.public)

    @property
    def trusts_owner(self) -> bool:
        """The default: the user who started the server needs no token, and all others do."""
        return not (self.needs_token or self.public)

    def answers_to(self, host_header: str) -> bool:
        """Whether this Host header is allowed, which stops DNS rebinding.

        Any site can point a name of its own at this machine, but it cannot do that with a numeric address.
        """
        if not (match := _HOST.fullmatch(host_header.lower())):
            return False
        name = match[1]
        listed = name in map(str.lower, (self.host, *self.names))
        return listed or _is_loopback(name) or (not self.is_local and _ip_address_of(name) is not None)

    def shares_with(self, origin: str | None) -> bool:
        """Whether pages of this origin may call the API (CORS)."""
        return any(origin == listed.lower().removesuffix("/") for listed in self.cors)


def _ip_address_of(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name.strip("[]"))
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _ip_address_of(name)
    return address.is_loopback if address else name.lower() == "localhost"


def guard(app: Flask, access: Access) -> None:
    """Puts every check of this folder in front of the app's routes."""
    app.config.update(ACCESS=access, MAX_CONTENT_LENGTH=limits.BODY_BYTES)
    app.before_request(_admit)
    app.add_url_rule("/healthz", view_func=healthz)
    app.after_request(_add_headers)
    tokens.register(app)
    limits.register(app)


def listen_at(app: Flask, endpoint: local_users.Endpoint) -> None:
    """Tells the app its own address and port. Without them it cannot look up who is connected, so nobody is owner."""
    app.config["ENDPOINT"] = endpoint


def healthz() -> dict[str, str]:
    with hiding_the_cause(unless=_access().public or _is_owner()):
        database()
    return {"status": "ok"}


def may_submit() -> bool:
    """Whether the current request may start or cancel jobs."""
    token = tokens.current_token()
    return token.may_submit if token else _is_owner()


def for_submitters(view: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a view that only those who may submit jobs can use."""

    @wraps(view)
    def guarded(**arguments: Any) -> Any:
        if not may_submit():
            raise Forbidden("Submitting or cancelling a job takes a token made by: mutstore token add NAME --submit")
        return view(**arguments)

    return guarded


def _access() -> Access:
    access: Access = current_app.config["ACCESS"]
    return access


def _is_owner() -> bool:
    """Whether the user who started the server is asking. A proxy that runs as that user speaks for someone else."""
    if not _access().trusts_owner or any(name.lower().startswith(_FORWARDING) for name, _ in request.headers):
        return False
    if "REMOTE_PORT" not in request.environ:
        return True  # a call from within this process, with no connection
    server = current_app.config.get("ENDPOINT")
    client = request.environ["REMOTE_ADDR"], int(request.environ["REMOTE_PORT"])
    return server is not None and local_users.is_same_user(client, server)


def _admit() -> Response | None:
    """Runs before every request, and raises if it is not allowed."""
    if not _access().answers_to(request.headers.get("Host", "")):
        raise BadRequest("This server does not answer to that host name. Run: mutstore serve --allow-host NAME")
    if (request.content_length or 0) > limits.BODY_BYTES:
        raise RequestEntityTooLarge(f"A request's body may have at most {limits.BODY_BYTES:,} bytes.")
    if request.method == "OPTIONS" and _is_allowed_cors_request():
        return Response(status=204)  # a browser sends no token with its preflight
    if request.method not in ("GET", "HEAD", "OPTIONS") and not request.path.startswith("/lapis/"):  # LAPIS only reads
        _refuse_other_sites()
    if request.endpoint not in _WITHOUT_TOKEN:
        if not _is_owner():
            tokens.identify(required=not _access().public)
        database()  # answers 503 if the store is down
    return None


def _refuse_other_sites() -> None:
    """Stops cross-site request forgery.

    Browsers say where a request comes from, in headers that no page can set. Scripts send neither header.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        is_same_origin = site in ("same-origin", "none")
    elif request.origin:
        is_same_origin = request.origin.partition("://")[2] == request.host
    else:
        is_same_origin = not tokens.has_session()
    if not is_same_origin:
        raise Forbidden("This request did not come from the explorer's own pages.")


def _is_allowed_cors_request() -> bool:
    return is_api_request() and _access().shares_with(request.origin)


def _add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers.setdefault("Cache-Control", "no-store")
    if _access().cors:
        response.vary.add("Origin")
    if _is_allowed_cors_request():
        response.headers.update(_CORS_HEADERS | {"Access-Control-Allow-Origin": request.headers["Origin"]})
    return response
