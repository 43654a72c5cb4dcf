"""The explorer's pages: shells that hold a question in their URL, and whose panels fill themselves from /api/."""

from apiflask import APIFlask

from mutstore.web.pages import details, shell, subsets, surveillance


def register(app: APIFlask) -> None:
    for part in (shell, surveillance, details, subsets):
        part.register(app)
