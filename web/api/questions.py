"""The questions that are one command each."""

from mutstore import options
from mutstore.charts.frequency import frequency_chart
from mutstore.charts.samples import resistance_overview
from mutstore.charts.trends import comparison_chart, rising_chart
from mutstore.query.analyses.history import versions
from mutstore.web.api import parameters
from mutstore.web.api.parameters import (
    SELECTION,
    noting_unused,
    parameters_of,
    selection_in,
    text,
    whole_number,
    without,
)
from mutstore.web.api.question import Arguments, QuestionRoute, command_line
from mutstore.web.connection import ServedDatabase
from mutstore.web.queries.cql_statements import frequency_statements


def _frequency_cql(store: ServedDatabase, asked: Arguments) -> list[str] | None:
    if not store.is_on_cassandra or len(asked["mutations"]) > 1 or "group_by" in asked:
        return None
    snapshot, selection = store.asked(**selection_in(asked))
    return frequency_statements(snapshot, asked["mutations"][0], selection, asked.get("by"))


QUESTIONS = [
    QuestionRoute(
        "frequency",
        "How often mutations occur among the samples read at their sites.",
        {
            **parameters.mutations("As A23403G, S:N501Y, del_21765-21770 or `S:N501Y & S:E484K`.", required=True),
            **parameters_of(options.BY_PERIOD_AND_GROUP),
        },
        lambda store, asked: store.frequency(asked.pop("mutations"), **asked),
        lambda table, asked: frequency_chart(table, asked.get("by")),
        arguments=["mutations"],
        cql=_frequency_cql,
        has_plot=True,
    ),
    QuestionRoute(
        "mutations",
        "The mutations with their counts and frequencies, in the order of the genome.",
        parameters_of(options.MUTATIONS),
        lambda store, asked: store.mutations(**asked),
    ),
    QuestionRoute(
        "compare",
        "Each mutation in side A against side B, strongest first. A side that is left out is the rest.",
        parameters_of(options.COMPARE),
        lambda store, asked: store.compare(**asked),
        lambda table, _: comparison_chart(table),
        has_plot=True,
    ),
    QuestionRoute(
        "rising",
        "The mutations whose frequency grows, strongest first. Growth is in log odds a week.",
        parameters_of(options.RISING),
        lambda store, asked: store.rising(**asked),
        lambda table, _: rising_chart(table),
        has_plot=True,
    ),
    QuestionRoute(
        "resistance",
        "Resistant, mixed, wild-type and unread samples by drug. A research summary, not a clinical interpretation.",
        parameters_of(options.RESISTANCE),
        lambda store, asked: store.resistance(**asked),
        lambda table, asked: resistance_overview(table, asked.get("by")),
        drawn=lambda store, asked: store.resistance(**without(asked, "per_sample")),
    ),
    QuestionRoute(
        "catalogs",
        "The catalogues of resistance mutations, or the entries of one.",
        {"name": text("List this catalogue's entries."), **SELECTION},
        lambda store, asked: noting_unused(store.catalogs(asked.get("name")), asked, SELECTION),
        command=lambda _, asked: command_line("catalog list", {}, asked, ["name"]),
    ),
    QuestionRoute(
        "versions",
        "Every version, oldest first. Filters are accepted and change nothing.",
        {"up_to": whole_number("Leave out later versions.", 1), **SELECTION},
        lambda store, asked: noting_unused(versions(store.snapshot(asked.get("up_to"))), asked, SELECTION),
        command=lambda *_: "mutstore versions",
    ),
]
