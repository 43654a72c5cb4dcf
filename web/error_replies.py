"""Turns every error into a reply in the form of its route: an HTML page, the API's JSON or LAPIS's JSON."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flask import Flask, Response, current_app, jsonify, make_response, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, HTTPException, InternalServerError, ServiceUnavailable

from mutstore.errors import MutstoreError, StoreError
from mutstore.options import SELECTION
from mutstore.web.lapis.replies import error_reply
from mutstore.wording import first_keyword, for_reader

_RETRY_SECONDS = 5


class FieldError(BadRequest):
    """A mistake that a form can show beside one of its fields."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def reraising_as(refusal: Callable[[str], Exception]) -> Iterator[None]:
    """Raises `refusal(message)` in place of any mutstore error, unless the store is at fault."""
    try:
        yield
    except StoreError:
        raise
    except MutstoreError as error:
        raise refusal(str(error)) from None


@contextmanager
def hiding_the_cause(unless: bool) -> Iterator[None]:
    """Hides why the store does not open, `unless` the reader is trusted. The cause names its path or hosts."""
    try:
        yield
    except MutstoreError:
        if unless:
            raise
        message = "The store is not answering. Whoever runs this server can see why with: mutstore info"
        raise ServiceUnavailable(message, retry_after=_RETRY_SECONDS) from None


def register(app: Flask) -> None:
    app.register_error_handler(Exception, _reply)


def _reply(error: Exception) -> ResponseReturnValue:
    failure = _as_http(error)
    response = _rendered(failure)
    response.status_code = failure.code or 500
    response.headers.update([header for header in failure.get_headers() if header[0] != "Content-Type"])
    return response


def _as_http(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, StoreError):
        return ServiceUnavailable(str(error), retry_after=_RETRY_SECONDS)
    if isinstance(error, MutstoreError):
        return BadRequest(str(error))
    current_app.logger.error("A fault in %s %r", request.method, request.path, exc_info=error)
    return InternalServerError("mutstore met a fault of its own. The server's log shows where.")


def _filter_at_fault(message: str) -> str | None:
    """The parameter of the filter bar that the message begins with, if any."""
    keyword = first_keyword(message)
    return (SELECTION[keyword].name or keyword) if keyword in SELECTION else None


def _rendered(failure: HTTPException) -> Response:
    status = failure.code or 500
    cause = failure.description or failure.name
    message = for_reader(cause)
    if request.path.startswith("/lapis/"):
        return error_reply(status, message)
    if request.path.startswith(("/api/", "/healthz")):
        problem = {"status": status, "message": message}
        field = failure.field if isinstance(failure, FieldError) else _filter_at_fault(cause)
        if field:
            problem["field"] = field
        return jsonify(error=problem)
    return make_response(render_template("error.html", status=status, message=message))
