"""`/lapis/`: the routes of LAPIS, as docs/lapis.md describes them."""

from apiflask import APIFlask

from mutstore.web.lapis.routes import routes


def register(app: APIFlask) -> None:
    app.register_blueprint(routes, url_prefix="/lapis")
