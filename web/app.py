"""Puts the explorer together: pages, the JSON API and the LAPIS routes, on one store."""

from apiflask import APIFlask

from mutstore.web import api, error_replies, lapis, pages, wording
from mutstore.web.access.guard import Access, guard
from mutstore.web.connection import Connection


def create_app(store: str, access: Access | None = None) -> APIFlask:
    """The WSGI app for the store at this address. The store is opened on first use."""
    app = APIFlask(
        __name__,
        title="mutstore",
        docs_path=None,
        spec_path="/api/openapi.json",
        static_folder="static",
        json_errors=False,
    )
    Connection(store).attach(app)
    wording.register(app)
    error_replies.register(app)
    guard(app, access or Access())
    for view in ("healthz", "sign_in", "sign_out"):
        app.doc(hide=True)(app.view_functions[view])
    for part in (api, lapis, pages):
        part.register(app)
    return app
