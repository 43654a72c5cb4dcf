"""The questions that read the record of every sample they are about, and so have a bound."""

from typing import TYPE_CHECKING

from mutstore import options
from mutstore.charts.depth import covered_chart, depth_chart
from mutstore.charts.trajectory import trajectory_chart
from mutstore.errors import UsageError
from mutstore.formats.table import Table
from mutstore.genome.notation import parse_region
from mutstore.query.analyses.depth import CoveredCounts, StoredDepth
from mutstore.query.cohort import Cohort
from mutstore.query.selection import select_among
from mutstore.reads.depth.regions import parse_thresholds
from mutstore.web.api import parameters
from mutstore.web.api.parameters import (
    AS_OF,
    BY,
    GROUP_BY,
    SELECTION,
    noting_unused,
    parameters_of,
    selection_in,
    whole_number,
    without,
)
from mutstore.web.api.question import Arguments, QuestionRoute, command_line
from mutstore.web.connection import ServedDatabase
from mutstore.web.queries.paging import MOST_RECORDS

if TYPE_CHECKING:
    import altair

MOST_CHANGES = 200_000


def check_sample_count(store: ServedDatabase, asked: Arguments, command: str) -> None:
    """The index counts the samples before any is read. Those asked for by name are few."""
    if "samples" not in asked:
        by = None if asked.get("by") == "all" else asked.get("by")
        if (count := len(Cohort(*store.asked(**selection_in(asked)), by))) > MOST_RECORDS:
            raise UsageError(
                f"{command} reads every chosen sample, up to {MOST_RECORDS:,} here, and {count:,} are chosen. "
                f"Choose fewer by their dates or with a query, or run: mutstore {command}"
            )


def _trajectory(store: ServedDatabase, asked: Arguments) -> Table:
    check_sample_count(store, asked, "trajectory")
    return store.trajectory(asked.pop("mutations", []), **asked)


def _depth(store: ServedDatabase, asked: Arguments) -> Table:
    check_sample_count(store, asked, "depth")
    if "thresholds" in asked:
        asked["thresholds"] = parse_thresholds(asked["thresholds"])
    return store.depth(**asked)


def _drawn_depth(store: ServedDatabase, asked: Arguments) -> Table:
    check_sample_count(store, asked, "depth")
    region, by = parse_region(store.with_reference().reference, asked["region"]), asked.get("by")
    snapshot, selection = store.asked(**selection_in(asked))
    chosen = select_among(snapshot, selection, asked.get("samples", []), None if by == "all" else by)
    if by:
        return CoveredCounts(snapshot, chosen, region, selection, snapshot.progress).cells()
    stored, columns = (
        StoredDepth(snapshot, chosen, region),
        {"track": str, "contig": str, "position": int, "depth": float},
    )
    rows = [[point[name] for name in columns] for point in stored.points()]
    return Table(columns, rows, stored.notes, snapshot.version)


def _depth_chart(table: Table, asked: Arguments) -> "altair.TopLevelMixin":
    return covered_chart(table, asked["by"]) if "by" in asked else depth_chart(list(table), table.notes)


def _diff(store: ServedDatabase, asked: Arguments) -> Table:
    before, after = asked.pop("v1"), asked.pop("v2")
    between = store.snapshot().log[before:after]
    if (count := sum(version.added + version.replaced + version.withdrawn for version in between)) > MOST_CHANGES:
        raise UsageError(
            f"diff reads every changed sample, up to {MOST_CHANGES:,} here, and these versions made {count:,} changes. "
            f"Choose nearer versions, or run: mutstore diff {before} {after}"
        )
    table = store.diff(before, after, asked.pop("mutations", []), **without(asked, *AS_OF))
    return noting_unused(table, asked, AS_OF)


_DIFF = {
    "v1": whole_number("The earlier version.", 1, required=True),
    "v2": whole_number("The later version.", 1, required=True),
    **parameters.mutations("List the samples that moved this mutation's figures."),
    **BY,
    **GROUP_BY,
    **SELECTION,
}

QUESTIONS = [
    QuestionRoute(
        "trajectory",
        f"Allele fraction and depth across one patient's or site's samples, up to {MOST_RECORDS:,}.",
        {
            **parameters.mutations("By default, all that occur."),
            **parameters_of(options.TRAJECTORY),
        },
        _trajectory,
        lambda table, _: trajectory_chart(table),
        arguments=["mutations"],
        has_plot=True,
    ),
    QuestionRoute(
        "depth",
        f"Stored depth in a region, or how many samples were read there, in up to {MOST_RECORDS:,} samples.",
        {**parameters_of({"region": options.SCOPE["region"]}, required=True), **parameters_of(options.DEPTH)},
        _depth,
        _depth_chart,
        drawn=_drawn_depth,
        arguments=["region"],
        has_plot=True,
    ),
    QuestionRoute(
        "diff",
        f"What changed between two versions, or which samples moved a figure, for up to {MOST_CHANGES:,} changes.",
        _DIFF,
        _diff,
        command=lambda _, asked: command_line("diff", _DIFF, without(asked, *AS_OF), ["v1", "v2", "mutations"]),
    ),
]
