"""How large a request may be, and how many API requests may run or wait at once. Any more are answered with 429."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from flask import Flask, Response, g, request
from werkzeug.exceptions import TooManyRequests

from mutstore.web.wording import is_api_request

BODY_BYTES = 1 << 20
HEADER_BYTES = 1 << 16  # the URL counts among them

# Most questions share one queue.
RUNNING = 4
WAITING = 32
WAITING_SECONDS = 30

# Typing, watching a job and cancelling it must not wait behind a heavy question.
_LOOKUPS = re.compile(r"GET /api/(info|fields|search|jobs|jobs/\d+)|POST /api/jobs/\d+/cancel")
_LOOKUPS_RUNNING = 2
_LOOKUPS_WAITING = 18

# A download lasts as long as the visitor's connection makes it.
_DOWNLOADS = re.compile(r"GET /api/jobs/\d+/(result|log)")
DOWNLOADS_RUNNING = 16

# These questions may take seconds, and a few of them would otherwise hold up all the others.
_SLOW = re.compile(r"(GET|HEAD) /api/(rising|compare|resistance|trajectory|explain|depth|diff|qc)(/chart)?")
_SLOW_RUNNING = 2
_SLOW_WAITING = 22
_SLOW_SECONDS = 90

# Each request that runs or waits takes one of the server's threads.
ADMITTED = RUNNING + WAITING + _LOOKUPS_RUNNING + _LOOKUPS_WAITING + _SLOW_RUNNING + _SLOW_WAITING + DOWNLOADS_RUNNING


class RequestQueue:
    """Lets `running` requests run, and `waiting` more wait for up to `seconds`."""

    def __init__(self, running: int = RUNNING, waiting: int = WAITING, seconds: float = WAITING_SECONDS) -> None:
        self._running = threading.Semaphore(running)
        self._admitted = threading.Semaphore(running + waiting)
        self._seconds = seconds

    @contextmanager
    def turn(self) -> Iterator[None]:
        with ExitStack() as stack:
            for places, seconds in ((self._admitted, 0.0), (self._running, self._seconds)):
                if not places.acquire(timeout=seconds):
                    raise TooManyRequests("The server is busy with other questions. Try again shortly.", retry_after=5)
                stack.callback(places.release)
            yield


def register(app: Flask) -> None:
    app.extensions["turns"] = RequestQueue()
    separate_queues = {
        _LOOKUPS: RequestQueue(_LOOKUPS_RUNNING, _LOOKUPS_WAITING),
        _SLOW: RequestQueue(_SLOW_RUNNING, _SLOW_WAITING, _SLOW_SECONDS),
        _DOWNLOADS: RequestQueue(DOWNLOADS_RUNNING, 0),
    }

    @app.before_request
    def wait_for_a_turn() -> None:
        if is_api_request():
            g.turn = ExitStack()
            route = f"{request.method} {request.path}"
            matching = (queue for routes, queue in separate_queues.items() if routes.fullmatch(route))
            g.turn.enter_context(next(matching, app.extensions["turns"]).turn())

    @app.after_request
    def keep_turn_while_streaming(response: Response) -> Response:
        if "turn" in g and response.is_streamed:
            turn = g.pop("turn")
            turn.callback(getattr(response.response, "close", lambda: None))
            response.response = _stream_within_turn(turn, response.response)
            response.call_on_close(turn.close)  # for a body that is never read
            response.direct_passthrough = False  # which would skip that call
        return response

    @app.teardown_request
    def end_turn(error: BaseException | None) -> None:
        if "turn" in g:
            g.pop("turn").close()


def _stream_within_turn(turn: ExitStack, body: Iterable[Any]) -> Iterator[Any]:
    with turn:
        yield from body
