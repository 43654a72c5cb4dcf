"""The chart of how many samples there are, by period or group."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from mutstore.charts.common import MOST_LINES, blank_chart, colours, subtitle, time_axis
from mutstore.charts.series import group_label
from mutstore.formats.table import Table
from mutstore.query.periods import next_period, period_start

if TYPE_CHECKING:
    import altair

_MOST_BARS = 30
_OTHERS = "(others)"
_MOST_BARS_APART = 80  # on a narrow screen, gaps between more would leave nothing of the bars


def samples_chart(counts: Table, by: str | None) -> "altair.TopLevelMixin":
    """A bar for each period, stacked by group, or without periods for each group. The smallest groups are pooled."""
    import altair as alt

    title = alt.Title("Samples", subtitle=subtitle(counts.notes), anchor="start")
    cells = [(period, group_label(group), total) for period, *group, total in counts.rows()]
    if not cells:
        return blank_chart(title, "No sample lies in these dates.")
    sizes = Counter[str]()
    for _, group, total in cells:
        sizes[group] += total
    most = MOST_LINES if by else _MOST_BARS
    is_pooling = len(sizes) > most
    shown = [group for group, _ in sizes.most_common(most - 1 if is_pooling else most)]
    pooled = Counter[tuple[str, str]]()
    for period, group, total in cells:
        pooled[period, group if group in shown else _OTHERS] += total
    points = {cell: {"period": cell[0], "group": cell[1], "total": total} for cell, total in pooled.items()}
    groups = [*shown, _OTHERS] if is_pooling else shown
    grouped = len(counts.columns) > 2
    tips: list[Any] = ["period:N"] if by else []
    if grouped:
        tips.append("group:N")
    tips.append(alt.Tooltip("total:Q", format=",", title="samples"))
    bars = alt.Chart(alt.NamedData("points"), datasets={"points": list(points.values())}, title=title, width=720)
    axis = alt.Axis(tickMinStep=1, title="Samples")
    if not by:
        across: altair.Chart = bars.mark_bar(color="#0072B2").encode(
            alt.X("total:Q", axis=axis), alt.Y("group:N", sort=groups, title=None), tooltip=tips
        )
        return across
    # A bar spans its period on the axis of dates, so the groups are stacked here and not by Vega.
    heights = Counter[str]()
    for period, group in sorted(pooled, key=lambda cell: groups.index(cell[1])):
        start, end = period_start(period), period_start(next_period(period, by))
        low = heights[period]
        heights[period] += pooled[period, group]
        points[period, group].update(start=str(start), end=str(end), low=low, high=heights[period])
    first, last = period_start(min(heights)), period_start(next_period(max(heights), by))
    gap = 0.5 if (last - first).days <= _MOST_BARS_APART * (end - start).days else 0
    chart = bars.mark_rect(color="#0072B2", cursor="pointer", xOffset=gap, x2Offset=-gap).encode(
        time_axis("start", first, last, by), alt.X2("end:T"), alt.Y("high:Q", axis=axis), alt.Y2("low:Q"), tooltip=tips
    )
    sized: altair.Chart = (chart.encode(colours("group", groups)) if grouped else chart).properties(height=220)
    return sized
