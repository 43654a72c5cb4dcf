"""The two routes of a question."""

import io
import shlex
from collections.abc import Callable
from typing import Any

from apiflask import APIBlueprint, Schema
from flask import Response

from mutstore.formats.chart import render_spec, spec_of, without_validation
from mutstore.formats.table import Table
from mutstore.web.api import parameters, replies
from mutstore.web.api.parameters import PAGING, USUAL_PAGE, without
from mutstore.web.api.question import Arguments, ParameterFields, QuestionRoute, positional_words
from mutstore.web.connection import database
from mutstore.web.error_replies import FieldError
from mutstore.web.queries.paging import NoSuchColumnError, every_row, page_of
from mutstore.web.wording import reworded_notes


def add_route(
    api: APIBlueprint,
    path: str,
    summary: str,
    taken: ParameterFields,
    view: Callable[[Arguments], Response],
    reply: type[Schema],
    *downloads: str,
) -> None:
    name = path.replace("/", "_")

    @api.get(f"/{path}", endpoint=name)
    @api.input(parameters.query_string(taken), location="query", arg_name="asked")
    @api.doc(summary=summary, operation_id=name, responses=replies.responses(reply, *downloads))
    def route(asked: Arguments) -> Response:
        return view(asked)


def add_question(api: APIBlueprint, question: QuestionRoute) -> None:
    name, taken = question.name, {**question.parameters, **PAGING}
    of_table, of_chart = {**taken, **parameters.TABLE_FORMAT}, {**taken, **parameters.CHART_FORMAT}
    add_route(api, name, question.summary, of_table, lambda a: _table(question, a), replies.TableReply, "csv", "tsv")
    if question.chart:
        summary = f"The chart of /api/{name}. Paging and sorting do not change it."
        add_route(
            api, f"{name}/chart", summary, of_chart, lambda a: _chart(question, a), replies.ChartReply, "svg", "png"
        )


def _table(question: QuestionRoute, given: Arguments) -> Response:
    asked, form, sort = without(given, *PAGING, "format"), given.get("format", "json"), given.get("sort")
    table = question.answer(database(), dict(asked))
    if form != "json":
        file = replies.sheet(table.columns, every_row(table, sort), form)
        return replies.download(file, _title(question, asked), form, _version(table))
    offset, limit = given.get("offset", 0), given.get("limit", USUAL_PAGE)
    try:
        rows, total = page_of(table, sort, offset, limit)
    except NoSuchColumnError as error:
        raise FieldError("sort", str(error)) from None
    page = {
        "columns": [{"name": name, "type": replies.TYPE_NAMES[kind]} for name, kind in table.columns.items()],
        "rows": [dict(zip(table.columns, row, strict=True)) for row in rows],
        "total": total,
        "offset": offset,
        "limit": limit,
    }
    return replies.json_reply(_sources(question, table, asked) | page)


def _chart(question: QuestionRoute, given: Arguments) -> Response:
    assert question.chart
    asked, form = without(given, *PAGING, "format"), given.get("format", "json")
    table = (question.drawn or question.answer)(database(), dict(asked))
    with without_validation():
        spec = spec_of(question.chart(table, asked))
    if form != "json":
        return replies.download(io.BytesIO(render_spec(spec, form)), _title(question, asked), form, _version(table))
    sources = _sources(question, table, asked)
    if question.has_plot and sources["command"]:
        words = shlex.split(sources["command"])
        end = words.index("--") if "--" in words else len(words)
        sources["command"] = shlex.join([*words[:end], "--plot", f"{question.name}.svg", *words[end:]])
    return replies.json_reply(sources | {"spec": spec})


def _sources(question: QuestionRoute, table: Table, asked: Arguments) -> dict[str, Any]:
    return {
        "version": _version(table),
        "notes": reworded_notes(table.notes),
        "command": question.command_for(table, asked),
        "cql": question.cql(database(), asked) if question.cql else None,
    }


def _version(table: Table) -> int:
    return database().snapshot().version if table.version is None else table.version


def _title(question: QuestionRoute, asked: Arguments) -> str:
    return " ".join([question.name, *positional_words(asked, question.arguments)])
