"""How much a server takes on at once."""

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
RUNNING, WAITING, WAITING_SECONDS = 4, 32, 30  # questions
_LOOKUPS_RUNNING, _LOOKUPS_WAITING = 2, 18
# Typing, watching a job and cancelling it must not wait behind a heavy question.
_LOOKUPS = re.compile(r"GET /api/(info|fields|search|jobs|jobs/\d+)|POST /api/jobs/\d+/cancel")
DOWNLOADS_RUNNING = 16
_DOWNLOADS = re.compile(r"GET /api/jobs/\d+/(result|log)")  # these last as long as the visitor's line makes them
_SLOW_RUNNING, _SLOW_WAITING, _SLOW_SECONDS = 2, 22, 90
# These may take seconds, and a few of them would otherwise hold every turn.
_SLOW = re.compile(r"(GET|HEAD) /api/(rising|compare|resistance|trajectory|explain|depth|diff)(/chart)?")
ADMITTED = RUNNING + WAITING + _LOOKUPS_RUNNING + _LOOKUPS_WAITING + _SLOW_RUNNING + _SLOW_WAITING + DOWNLOADS_RUNNING


class RequestQueue:
    """Lets a few questions run, and a few more wait for a while."""

    def __init__(self, running: int = RUNNING, waiting: int = WAITING, seconds: float = WAITING_SECONDS) -> None:
        self._running, self._admitted = threading.Semaphore(running), threading.Semaphore(running + waiting)
        self._seconds = seconds

    @contextmanager
    def turn(self) -> Iterator[None]:
        with ExitStack() as held:
            for places, seconds in ((self._admitted, 0.0), (self._running, self._seconds)):
                if not places.acquire(timeout=seconds):
                    raise TooManyRequests("The server is busy with other questions. Try again shortly.", retry_after=5)
                held.callback(places.release)
            yield


def register(app: Flask) -> None:
    app.extensions["turns"] = RequestQueue()
    apart = {
        _LOOKUPS: RequestQueue(_LOOKUPS_RUNNING, _LOOKUPS_WAITING),
        _SLOW: RequestQueue(_SLOW_RUNNING, _SLOW_WAITING, _SLOW_SECONDS),
        _DOWNLOADS: RequestQueue(DOWNLOADS_RUNNING, 0),
    }

    @app.before_request
    def wait_for_a_turn() -> None:
        if is_api_request():
            g.turn = ExitStack()
            fitting = (turns for paths, turns in apart.items() if paths.fullmatch(f"{request.method} {request.path}"))
            g.turn.enter_context(next(fitting, app.extensions["turns"]).turn())

    @app.after_request
    def keep_it_while_streaming(response: Response) -> Response:
        if "turn" in g and response.is_streamed:
            turn = g.pop("turn")
            turn.callback(getattr(response.response, "close", lambda: None))
            response.response = _holding(turn, response.response)
            response.call_on_close(turn.close)  # for a body that is never read
            response.direct_passthrough = False  # which would skip that call
        return response

    @app.teardown_request
    def end_it(error: BaseException | None) -> None:
        if "turn" in g:
            g.pop("turn").close()


def _holding(turn: ExitStack, body: Iterable[Any]) -> Iterator[Any]:
    with turn:
        yield from body
