"""The charts of a resistance summary."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mutstore.charts.common import MOST_LINES
from mutstore.charts.frequency import frequency_chart
from mutstore.charts.series import NUMBERS, group_label
from mutstore.formats.table import Table
from mutstore.resistance.sample_rows import CAUTION
from mutstore.resistance.verdicts import ResistanceStatus

if TYPE_CHECKING:
    import altair

_STATUS_COLOURS = ["#D55E00", "#E69F00", "#56B4E9", "#CCCCCC"]
_SUBTITLE = f"A {CAUTION}"
_FREQUENCY_COLUMNS = {"period": str, **NUMBERS}


def status_chart(overall: Table) -> "altair.TopLevelMixin":
    """A bar for each drug of one catalogue, split by status."""
    import altair as alt

    points = [
        {"drug": row["drug"], "status": str(status), "order": int(status), "samples": row[column], "column": column}
        for row in overall
        for status in ResistanceStatus
        for column in [status.name.lower()]
    ]
    title = alt.Title("Samples by status", subtitle=_SUBTITLE, anchor="start")
    colours = alt.Scale(domain=list(map(str, ResistanceStatus)), range=_STATUS_COLOURS)
    bars = alt.Chart({"values": points}, title=title, width=720).mark_bar(cursor="pointer")
    chart: altair.Chart = bars.encode(
        alt.X("samples:Q", title="Samples", axis=alt.Axis(tickMinStep=1)),
        alt.Y("drug:N", sort=None, title=None),
        alt.Color("status:N", scale=colours, title=None),
        alt.Order("order:Q"),
        tooltip=["drug:N", "status:N", alt.Tooltip("samples:Q", format=",")],
    )
    return chart


def resistance_chart(summary: Table, by: str | None, title: str, groups: Sequence[str] = ()) -> "altair.TopLevelMixin":
    """The frequency of resistance, for each drug of one catalogue or, given their columns, each group of one drug.

    If the first of several such columns is `drug`, each drug has a panel.
    """
    import altair as alt

    if len(groups) > 1 and groups[0] == "drug":
        return _panels(summary, by, title, groups[1:])
    series, measure = ("group", "covered") if groups else ("drug", "resistant")
    lines: defaultdict[str, list[list[Any]]] = defaultdict(list)
    sizes = Counter[str]()
    for row in summary:
        name = group_label(row[column] for column in groups or ["drug"])
        lines[name].append([name, *(row[column] for column in _FREQUENCY_COLUMNS)])
        sizes[name] += row[measure]
    shown = dict(sizes.most_common(MOST_LINES) if by else sizes.most_common(5 * MOST_LINES))
    points = Table({series: str} | _FREQUENCY_COLUMNS, [row for name in lines if name in shown for row in lines[name]])
    subtitle = [f"{_SUBTITLE}. With Wilson 95% intervals"]
    if len(shown) < len(lines):
        subtitle.append(f"The {len(shown)} {series}s with the most {measure} samples, of {len(lines):,}")
    return frequency_chart(points, by).properties(title=alt.Title(title, subtitle=subtitle, anchor="start"))


def _panels(summary: Table, by: str | None, title: str, groups: Sequence[str]) -> "altair.TopLevelMixin":
    import altair as alt

    rows = [(row["drug"], group_label(map(row.get, groups)), *map(row.get, _FREQUENCY_COLUMNS)) for row in summary]
    chart = frequency_chart(Table({"drug": str, "group": str} | _FREQUENCY_COLUMNS, rows, [f"{_SUBTITLE}."]), by)
    return chart.properties(title=alt.Title(title, subtitle=chart.title.subtitle, anchor="start"))


def resistance_overview(summary: Table, by: str | None) -> "altair.TopLevelMixin":
    """The report's charts, for all catalogues at once: each drug's statuses or, by period or group, its frequency."""
    columns = list(summary.columns)
    groups = columns[columns.index("period") + 1 : columns.index("resistant")]
    if len({row["catalog"] for row in summary}) > 1:
        rows = [(catalog, f"{drug} ({catalog})", *rest) for catalog, drug, *rest in summary.rows()]
        summary = Table(summary.columns, rows)
    if not by and not groups:
        return status_chart(summary)
    return resistance_chart(summary, by, "Frequency of resistance", ["drug", *groups] if groups else ())
