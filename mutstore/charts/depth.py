"""The charts of depth, and of the share of samples read."""

from typing import TYPE_CHECKING

from mutstore.charts.common import blank_chart, colours, subtitle
from mutstore.formats.table import Table

if TYPE_CHECKING:
    import altair

    from mutstore.reads.depth.profile import DepthProfile


def depth_chart(points: list[dict[str, object]], notes: list[str]) -> "altair.TopLevelMixin":
    """Mean depth along each contig, a line for each track."""
    import altair as alt

    if not points:
        return blank_chart(alt.Title("Depth of coverage", anchor="start"), "No read counts here.")
    tracks, contigs = (list(dict.fromkeys(str(point[key]) for point in points)) for key in ("track", "contig"))
    position = alt.X("position:Q", scale=alt.Scale(zero=False, nice=False), title="Position")
    line = alt.Chart({"values": points}).mark_line(interpolate="step-after", strokeWidth=1)
    panel = line.encode(position, alt.Y("depth:Q", title="Mean depth"), colours("track", tracks))
    chart: altair.FacetChart = (
        panel.properties(width=760, height=260 if len(contigs) == 1 else 110)
        .facet(alt.Facet("contig:N", sort=contigs, title=None), columns=1)
        .resolve_scale(x="independent")
        .properties(title=alt.Title("Depth of coverage", subtitle=subtitle(notes), anchor="start"))
    )
    return chart


def profile_chart(profile: "DepthProfile", tracks: list[str]) -> "altair.TopLevelMixin":
    """The chart of `mutstore coverage`. `tracks` names its files."""
    left_out = profile.binned.left_out
    notes = [f"{left_out:,} shorter contigs are not shown."] if left_out else []
    return depth_chart(list(profile.points(tracks)), notes)


def covered_chart(cells: Table, by: str) -> "altair.TopLevelMixin":
    """The share of samples read, by position and period. A dropout is a dark stripe."""
    import altair as alt

    title = alt.Title("Samples read at each site", subtitle=subtitle(cells.notes), anchor="start")
    points = [row | {"end": row["end"] + 1, "period": f"{row['period']} (n = {row['total']:,})"} for row in cells]
    if not points:
        return blank_chart(title, "No sample lies in these dates.")
    periods = len({point["period"] for point in points})
    along = alt.Scale(zero=False, nice=False)
    rectangles = alt.Chart({"values": points}, title=title, width=760, height=min(22 * periods, 660))
    colour = alt.Scale(domain=[0, 1], scheme="blues", reverse=True)
    # A slight overlap closes the seams that would show between neighbours.
    chart: altair.Chart = rectangles.mark_rect(x2Offset=0.6).encode(
        alt.X(
            "start:Q", scale=along, axis=alt.Axis(grid=False, tickMinStep=1), title=f"Position on {points[0]['contig']}"
        ),
        alt.X2("end:Q"),
        alt.Y("period:O", axis=alt.Axis(labelOverlap=True), title=None if by == "all" else f"Collection {by}"),
        alt.Fill("share:Q", scale=colour, legend=alt.Legend(format="%", title="Share read", gradientLength=100)),
        tooltip=["start:Q", "period:N", alt.Tooltip("share:Q", format=".1%")],
    )
    return chart
