"""The LAPIS API, under /lapis/, as docs/api.md describes it. Start at routes.py, which lists every path.

A request is read by parameters.py, and filters.py and notation.py turn it into a set of samples. It is answered by
tables.py, sequences.py or over_time.py, and sent by replies.py. The other modules give the store's data the shape that
LAPIS has: changes at single positions, aligned sequences and typed metadata.
"""

from apiflask import APIFlask

from mutstore.web.lapis.routes import routes


def register(app: APIFlask) -> None:
    app.register_blueprint(routes, url_prefix="/lapis")
