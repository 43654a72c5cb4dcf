"""The two routes of a question."""

import io
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from apiflask import APIBlueprint, Schema
from flask import Response

from mutstore.formats.chart import render_spec, spec_of, without_validation
from mutstore.formats.table import Table
from mutstore.web.api import parameters, replies
from mutstore.web.api.parameters import (
    PAGING,
    USUAL_PAGE,
    Arguments,
    ParameterFields,
    command_line,
    positional_words,
    without,
)
from mutstore.web.connection import ServedDatabase, database
from mutstore.web.error_replies import FieldError
from mutstore.web.queries.paging import NoSuchColumnError, every_row, page_of
from mutstore.web.wording import reworded_notes

if TYPE_CHECKING:
    import altair


# JOINED: How a question is declared. `routes.py` makes its table, its chart and their description from that alone.


@dataclass(frozen=True)
class QuestionRoute:
    """`/api/NAME` and, if it has a `chart`, `/api/NAME/chart`."""

    name: str
    summary: str
    parameters: ParameterFields
    answer: Callable[[ServedDatabase, Arguments], Table]
    chart: Callable[[Any, Arguments], "altair.TopLevelMixin"] | None = None  # of the answer
    chart_table: Callable[[ServedDatabase, Arguments], Table] | None = (
        None  # what the chart is of, where that is not the answer
    )
    positional: Sequence[str] = ()  # the keys that the command takes without an option
    command: Callable[[Any, Arguments], str | None] | None = None  # of the answer, where `mutstore NAME` does not fit
    cql: Callable[[ServedDatabase, Arguments], list[str] | None] | None = None
    has_plot: bool = False  # the command draws the chart with --plot

    def command_for(self, table: Table, arguments: Arguments) -> str | None:
        if self.command:
            return self.command(table, arguments)
        return command_line(self.name, self.parameters, arguments, self.positional)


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
    @api.input(parameters.query_string(taken), location="query", arg_name="arguments")
    @api.doc(summary=summary, operation_id=name, responses=replies.described_answer(reply, *downloads))
    def route(arguments: Arguments) -> Response:
        return view(arguments)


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
    arguments, form, sort = without(given, *PAGING, "format"), given.get("format", "json"), given.get("sort")
    table = question.answer(database(), dict(arguments))
    if form != "json":
        file = replies.delimited_file(table.columns, every_row(table, sort), form)
        return replies.download(file, _title(question, arguments), form, _version(table))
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
    return replies.json_reply(_provenance(question, table, arguments) | page)


def _chart(question: QuestionRoute, given: Arguments) -> Response:
    assert question.chart
    arguments, form = without(given, *PAGING, "format"), given.get("format", "json")
    table = (question.chart_table or question.answer)(database(), dict(arguments))
    with without_validation():
        spec = spec_of(question.chart(table, arguments))
    if form != "json":
        return replies.download(io.BytesIO(render_spec(spec, form)), _title(question, arguments), form, _version(table))
    sources = _provenance(question, table, arguments)
    if question.has_plot and sources["command"]:
        words = shlex.split(sources["command"])
        end = words.index("--") if "--" in words else len(words)
        sources["command"] = shlex.join([*words[:end], "--plot", f"{question.name}.svg", *words[end:]])
    return replies.json_reply(sources | {"spec": spec})


def _provenance(question: QuestionRoute, table: Table, arguments: Arguments) -> dict[str, Any]:
    return {
        "version": _version(table),
        "notes": reworded_notes(table.notes),
        "command": question.command_for(table, arguments),
        "cql": question.cql(database(), arguments) if question.cql else None,
    }


def _version(table: Table) -> int:
    return database().snapshot().version if table.version is None else table.version


def _title(question: QuestionRoute, arguments: Arguments) -> str:
    return " ".join([question.name, *positional_words(arguments, question.positional)])
