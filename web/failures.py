"""Turns every error into a reply of the kind that its route gives."""

from flask import Flask, Response, current_app, jsonify, make_response, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, HTTPException, InternalServerError, ServiceUnavailable

from mutstore.errors import MutstoreError, StoreError


def is_for_programs() -> bool:
    return request.path.startswith(("/api/", "/lapis/"))


def register(app: Flask) -> None:
    app.register_error_handler(Exception, _reply)


def _reply(error: Exception) -> ResponseReturnValue:
    failure = _as_http(error)
    response = _rendered(failure.code or 500, failure.description or failure.name)
    response.status_code = failure.code or 500
    response.headers.update([header for header in failure.get_headers() if header[0] != "Content-Type"])
    return response


def _as_http(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, StoreError):
        return ServiceUnavailable(str(error), retry_after=5)
    if isinstance(error, MutstoreError):
        return BadRequest(str(error))
    current_app.logger.error("A fault in %s %r", request.method, request.path, exc_info=error)
    return InternalServerError("mutstore met a fault of its own. The server's log shows where.")


def _rendered(status: int, message: str) -> Response:
    from mutstore.web import lapis

    if request.path.startswith("/lapis/"):
        return make_response(lapis.error_reply(status, message))
    if request.path.startswith(("/api/", "/healthz")):
        return jsonify(error={"status": status, "message": message})
    return make_response(render_template("error.html", status=status, message=message))
