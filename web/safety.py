"""Who may reach the explorer, from where, and what a browser may do with its replies. See docs/serving.md."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from flask import Flask, Response, current_app, request
from werkzeug.exceptions import BadRequest, Forbidden, RequestEntityTooLarge

from mutstore.errors import UsageError
from mutstore.web import limits, tokens
from mutstore.web.connection import database
from mutstore.web.failures import is_for_programs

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
        "Content-Disposition, Lapis-Data-Version, Mutstore-Data-Version, Retry-After, X-Request-ID"
    ),
    "Access-Control-Max-Age": "600",
}
_NAME = r"[a-z0-9_.-]+|\[[0-9a-f:.]+\]"
_HOST = re.compile(rf"({_NAME})(?::[0-9]{{1,5}})?")
_ORIGIN = re.compile(rf"https?://{_HOST.pattern}")
_WITHOUT_TOKEN = ("static", "healthz", "sign_in", "sign_out")  # endpoints


@dataclass(frozen=True)
class Access:
    """The options of `mutstore serve` that decide who is let in."""

    host: str = "127.0.0.1"
    names: tuple[str, ...] = ()  # further ones that the Host header may have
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
        """A further name on loopback means a proxy, and so other machines."""
        return all(map(_is_loopback, (self.host, *self.names)))

    @property
    def needs_token(self) -> bool:
        return self.require_token or not (self.is_local or self.public)

    def answers_to(self, host_header: str) -> bool:
        """Any site can point a name of its own at this machine. It cannot do that with a numeric address."""
        if not (match := _HOST.fullmatch(host_header.lower())):
            return False
        name = match[1]
        listed = name in map(str.lower, (self.host, *self.names))
        return listed or _is_loopback(name) or (not self.is_local and _numeric(name) is not None)

    def shares_with(self, origin: str | None) -> bool:
        return any(origin == listed.lower().removesuffix("/") for listed in self.cors)


def _numeric(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name.strip("[]"))
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _numeric(name)
    return address.is_loopback if address else name.lower() == "localhost"


def guard(app: Flask, access: Access) -> None:
    app.config.update(ACCESS=access, MAX_CONTENT_LENGTH=limits.BODY_BYTES)
    app.before_request(_admit)
    app.after_request(_add_headers)
    tokens.register(app)
    limits.register(app)


def may_submit() -> bool:
    """Whether the request at hand may start jobs."""
    if token := tokens.current_token():
        return token.may_submit
    access = _access()
    return not (access.public or access.needs_token)


def for_submitters(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def guarded(**arguments: Any) -> Any:
        if not may_submit():
            raise Forbidden("Submitting or cancelling a job takes a token made by: mutstore token add NAME --submit")
        return view(**arguments)

    return guarded


def _access() -> Access:
    access: Access = current_app.config["ACCESS"]
    return access


def _admit() -> Response | None:
    if not _access().answers_to(request.headers.get("Host", "")):
        raise BadRequest("This server does not answer to that host name. Start it with --allow-host NAME.")
    if (request.content_length or 0) > limits.BODY_BYTES:
        raise RequestEntityTooLarge(f"A request's body may have at most {limits.BODY_BYTES:,} bytes.")
    if request.method == "OPTIONS" and _is_shared():
        return Response(status=204)  # a browser sends no token with its preflight
    if request.method not in ("GET", "HEAD", "OPTIONS") and not request.path.startswith("/lapis/"):  # those only read
        _refuse_other_sites()
    if request.endpoint not in _WITHOUT_TOKEN:
        if _access().needs_token or _access().public:
            tokens.identify(required=_access().needs_token)
        database()
    return None


def _refuse_other_sites() -> None:
    """Browsers say where a request comes from, in headers that no page can set. Scripts send neither."""
    if site := request.headers.get("Sec-Fetch-Site"):
        is_own = site in ("same-origin", "none")
    elif request.origin:
        is_own = request.origin.partition("://")[2] == request.host
    else:
        is_own = not tokens.has_session()
    if not is_own:
        raise Forbidden("This request did not come from the explorer's own pages.")


def _is_shared() -> bool:
    return is_for_programs() and _access().shares_with(request.origin)


def _add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers.setdefault("Cache-Control", "no-store")
    if _access().cors:
        response.vary.add("Origin")
    if _is_shared():
        response.headers.update(_CORS_HEADERS | {"Access-Control-Allow-Origin": request.headers["Origin"]})
    return response
