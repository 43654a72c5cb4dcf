"""Runs the explorer on waitress, until Ctrl-C or SIGTERM."""

import errno
import logging
import signal
import socket
from contextlib import closing, suppress
from pathlib import Path

from waitress.server import create_server

from mutstore.engine.progress import Progress
from mutstore.errors import MutstoreError, StoreError, UsageError
from mutstore.store.address import Address
from mutstore.web import limits
from mutstore.web.app import create_app
from mutstore.web.connection import Connection, connection_of
from mutstore.web.safety import Access

_SPARE_THREADS = 4  # for pages, /healthz and refusals, while questions hold all the others


def serve(address: Address, port: int, access: Access, progress: Progress) -> None:
    app = create_app(str(address), access)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with suppress(KeyboardInterrupt), closing(connection_of(app)) as connection:
        is_up = _check_store(connection, address, access, progress)
        with _listening(access.host, port) as listener:
            if is_up:
                progress.say("Preparing the index.")
                connection.database().warm(progress)
            server = create_server(
                app,
                sockets=[listener],
                ident="mutstore",
                threads=limits.RUNNING + limits.WAITING + _SPARE_THREADS,
                connection_limit=500,
                asyncore_use_poll=True,
                max_request_header_size=limits.HEADER_BYTES,
                max_request_body_size=4 * limits.BODY_BYTES,  # up to here the app refuses, in its route's own form
            )
            progress.say(f"Serving {address} at {_url(listener)} {_audience(access)}. Ctrl-C stops it.")
            server.run()


def _check_store(connection: Connection, address: Address, access: Access, progress: Progress) -> bool:
    """Says whether it answers. Cassandra may come up later, but a file that is missing is a mistake."""
    try:
        tokens = connection.database().tokens()
    except StoreError as error:
        if isinstance(address, Path):
            raise
        progress.say(f"Replies will be 503 until the store answers: {error}")
        return False
    if access.needs_token and not tokens:
        cause = "--require-token was given" if access.require_token else "other machines could reach this server"
        other_way = "" if access.require_token else ", or let anyone read with --public"
        raise UsageError(f"{cause}, and the store has no token. Make one with `mutstore token add NAME`{other_way}")
    return True


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise MutstoreError(f"port {port} of {host} is taken. Choose another with --port") from error
        raise MutstoreError(f"cannot listen on {host}, port {port}: {error.strerror}") from error


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _audience(access: Access) -> str:
    if access.needs_token:
        return "to holders of a token"
    return "to anyone, read-only" if access.public else "to this machine only"
