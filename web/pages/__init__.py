"""The explorer's pages: shells that hold a question in their URL, and whose panels fill themselves from /api/."""

from apiflask import APIFlask

from mutstore.web.pages import details, shell, subsets, surveillance


def register(app: APIFlask) -> None:
    shell.register(app)
    for part in (surveillance, details, subsets):
        app.register_blueprint(part.pages)
