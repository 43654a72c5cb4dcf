"""The explorer's HTML pages. Start at views.py, which has a function for each page.

A page holds its question in its URL. The server sends only its frame, from templates/. The scripts in static/ then fill
each panel from /api/.

- context.py: what every view and template can call, and the checks made before each page.
- filter_bar.py: the filters that all pages share, and the links that keep them.
- mutation_box.py: the box into which a visitor types a mutation.
"""

from apiflask import APIFlask

from mutstore.web.pages import context, views


def register(app: APIFlask) -> None:
    context.register(app)
    app.register_blueprint(views.pages)
