"""The JSON API, under /api/, as docs/api.md describes it. Start at questions.py.

Most routes answer with a table. questions.py, samples.py and jobs.py declare each as a `QuestionRoute`, from which
routes.py makes its table, chart and download routes. lookups.py has the routes that answer with one object, and
subsets.py those that submit a VCF subset. parameters.py reads requests, and replies.py writes replies.
"""

from apiflask import APIBlueprint, APIFlask

from mutstore.web.api import jobs, lookups, questions, samples, subsets
from mutstore.web.api.routes import add_question

QUESTIONS = [*questions.QUESTIONS, *samples.QUESTIONS, *jobs.QUESTIONS]


def register(app: APIFlask) -> None:
    api = APIBlueprint("api", __name__, url_prefix="/api")
    for question in QUESTIONS:
        add_question(api, question)
    for part in (lookups, subsets, jobs):
        part.add_routes(api)
    # Every mistake is a 400 of the API's own shape, and each route describes its replies itself.
    app.config.update(AUTO_VALIDATION_ERROR_RESPONSE=False, AUTO_200_RESPONSE=False)
    app.register_blueprint(api)
