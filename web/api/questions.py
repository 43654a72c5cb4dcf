"""The questions that are one command each."""

from mutstore.charts.frequency import frequency_chart
from mutstore.charts.summaries import resistance_overview
from mutstore.charts.trends import comparison_chart, rising_chart
from mutstore.query.history import versions
from mutstore.web.api import parameters
from mutstore.web.api.parameters import (
    BY,
    GROUP_BY,
    LONGEST_QUERY,
    MIN_FREQUENCY,
    SCOPE,
    SELECTION,
    flag,
    noting_unused,
    selection_in,
    share,
    text,
    texts,
    whole,
    without,
)
from mutstore.web.api.question import Asked, Parameters, Question, command_line
from mutstore.web.connection import ServedDatabase
from mutstore.web.explorer.cql_statements import frequency_statements


def _frequency_cql(store: ServedDatabase, asked: Asked) -> list[str] | None:
    if not store.is_on_cassandra or len(asked["mutations"]) > 1 or "group_by" in asked:
        return None
    snapshot, selection = store.asked(**selection_in(asked))
    return frequency_statements(snapshot, asked["mutations"][0], selection, asked.get("by"))


def side_parameters(side: str) -> Parameters:
    return {
        side: text(f"The samples of side {side.upper()}, written as for `where`.", LONGEST_QUERY),
        f"{side}_from": text(f"The first day, month or year of side {side.upper()}."),
        f"{side}_to": text("Its last."),
    }


QUESTIONS = [
    Question(
        "frequency",
        "How often mutations occur among the samples read at their sites.",
        {
            **parameters.mutations("As A23403G, S:N501Y, del_21765-21770 or `S:N501Y & S:E484K`.", required=True),
            **BY,
            **GROUP_BY,
            **SELECTION,
        },
        lambda store, asked: store.frequency(asked.pop("mutations"), **asked),
        lambda table, asked: frequency_chart(table, asked.get("by")),
        arguments=["mutations"],
        cql=_frequency_cql,
        has_plot=True,
    ),
    Question(
        "mutations",
        "The mutations with their counts and frequencies, in the order of the genome.",
        {**SCOPE, **MIN_FREQUENCY, **GROUP_BY, **SELECTION},
        lambda store, asked: store.mutations(**asked),
    ),
    Question(
        "compare",
        "Each mutation in side A against side B, strongest first. A side that is left out is the rest.",
        {
            **side_parameters("a"),
            **side_parameters("b"),
            **SCOPE,
            "min_count": whole("Test mutations with this many carriers in all. By default 3.", 1),
            **SELECTION,
        },
        lambda store, asked: store.compare(**asked),
        lambda table, _: comparison_chart(table),
        has_plot=True,
    ),
    Question(
        "rising",
        "The mutations whose frequency grows, strongest first. Growth is in log odds a week.",
        {
            "weeks": whole("Only this many weeks, up to the latest sample.", 1, 10_000),
            **BY,
            **SCOPE,
            "min_count": whole("Test mutations that this many carry, and lack. By default 10.", 1),
            "fdr": share("The false discovery rate. By default 0.05; 1 lists all that grow."),
            "falling": flag("List falling mutations too."),
            "check_field": texts("Warn if one value of this field supplies most carriers.", 10),
            **SELECTION,
        },
        lambda store, asked: store.rising(**asked),
        lambda table, _: rising_chart(table),
        has_plot=True,
    ),
    Question(
        "resistance",
        "Resistant, mixed, wild-type and unread samples by drug. A research summary, not a clinical interpretation.",
        {
            "catalog": texts("Only this catalogue."),
            **BY,
            **GROUP_BY,
            "per_sample": flag("A row per sample and drug instead. The chart is of the summary all the same."),
            "indel_window": whole("A listed indel matches one up to this many codons away. By default 3."),
            **SELECTION,
        },
        lambda store, asked: store.resistance(**asked),
        lambda table, asked: resistance_overview(table, asked.get("by")),
        drawn=lambda store, asked: store.resistance(**without(asked, "per_sample")),
    ),
    Question(
        "catalogs",
        "The catalogues of resistance mutations, or the entries of one.",
        {"name": text("List this catalogue's entries."), **SELECTION},
        lambda store, asked: noting_unused(store.catalogs(asked.get("name")), asked, SELECTION),
        command=lambda _, asked: command_line("catalog list", {}, asked, ["name"]),
    ),
    Question(
        "versions",
        "Every version, oldest first. Filters are accepted and change nothing.",
        {"up_to": whole("Leave out later versions.", 1), **SELECTION},
        lambda store, asked: noting_unused(versions(store.snapshot(asked.get("up_to"))), asked, SELECTION),
        command=lambda *_: "mutstore versions",
    ),
]
