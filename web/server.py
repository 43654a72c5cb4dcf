"""Runs the explorer on waitress, until Ctrl-C or SIGTERM."""

import ctypes
import errno
import logging
import os
import platform
import shlex
import signal
import socket
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from waitress.server import create_server

from mutstore.engine.progress import Progress
from mutstore.errors import MutstoreError, StoreError, UsageError
from mutstore.jobs.roster import START_WORKER_VARIABLE
from mutstore.jobs.worker import worker_thread
from mutstore.store.address import Address
from mutstore.subset.job_kind import SUBSET_JOBS
from mutstore.web.access import limits, local_users
from mutstore.web.access.guard import Access, listen_at
from mutstore.web.app import create_app
from mutstore.web.connection import Connection, connection_of

_SPARE_THREADS = 4  # for pages, /healthz and refusals, while questions hold all the others
_M_ARENA_MAX = -8  # from malloc.h


def serve(address: Address, port: int, access: Access, progress: Progress, with_worker: bool) -> None:
    _share_one_heap()
    os.environ[START_WORKER_VARIABLE] = "no"  # a request never starts a process
    app = create_app(str(address), access)
    for stop in (signal.SIGINT, signal.SIGTERM):  # a shell starts background jobs with SIGINT ignored
        signal.signal(stop, signal.default_int_handler)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with suppress(KeyboardInterrupt), closing(connection_of(app)) as connection:
        is_up = _check_store(connection, address, access, progress)
        with _listening(access.host, port) as listener:
            listen_at(app, listener.getsockname()[:2])
            if is_up:
                _warm(connection, progress)
            server = create_server(
                app,
                sockets=[listener],
                ident="mutstore",
                threads=limits.ADMITTED + _SPARE_THREADS,
                connection_limit=500,
                asyncore_use_poll=True,
                clear_untrusted_proxy_headers=False,  # the app trusts none, but must see that a proxy is asking
                max_request_header_size=limits.HEADER_BYTES,
                max_request_body_size=4 * limits.BODY_BYTES,  # below this, the app gives a clearer refusal
            )
            knows_owner = access.trusts_owner and local_users.can_tell_users(listener)
            if access.trusts_owner and not knows_owner:
                progress.say(
                    "This system does not say which user a connection comes from, so you too need a token. "
                    f"Make one with: mutstore token add NAME --submit --store {shlex.quote(str(address))}"
                )
            progress.say(f"Serving {address} at {_url(listener)} {_audience(access, knows_owner)}. Ctrl-C stops it.")
            with worker_thread(address, SUBSET_JOBS, progress) if with_worker else nullcontext():
                server.run()


def _share_one_heap() -> None:
    """Makes all threads share one malloc heap. Otherwise each keeps the memory of its largest question."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _check_store(connection: Connection, address: Address, access: Access, progress: Progress) -> bool:
    """Whether the store answers. Cassandra may come up later, but a missing file is a mistake, and is raised."""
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


def _warm(connection: Connection, progress: Progress) -> None:
    progress.say("Preparing the index.")
    try:
        connection.database().warm(progress)
    except StoreError as error:
        progress.say(f"The first question will finish it: {error}")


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


def _audience(access: Access, knows_owner: bool) -> str:
    if access.public:
        return "to anyone, read-only"
    return "to you, and to other users of this machine who hold a token" if knows_owner else "to holders of a token"
