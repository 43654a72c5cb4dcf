"""`/lapis/`: the routes of LAPIS, as docs/lapis.md describes them."""

from apiflask import APIFlask

from mutstore.web.lapis.replies import error_reply
from mutstore.web.lapis.routes import routes

__all__ = ["error_reply", "register"]


def register(app: APIFlask) -> None:
    app.register_blueprint(routes, url_prefix="/lapis")
