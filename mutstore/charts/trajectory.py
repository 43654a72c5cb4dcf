"""The heat map of a trajectory."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mutstore.charts.common import blank_chart, subtitle
from mutstore.charts.heat_map import RAMP
from mutstore.genome.calls import NO_DEPTH
from mutstore.query.analyses.trajectory import Trajectory, TrajectorySample
from mutstore.query.classify import Presence

if TYPE_CHECKING:
    import altair

MOST_MUTATIONS_DRAWN, MOST_SAMPLES_DRAWN = 200, 150

# Grey and orange lie off the blue ramp, and its palest blue is well apart from the white of a measured 0.
_WITHOUT_FRACTION = {
    Presence.ABSENT: ("Absent (0%)", "#FFFFFF"),
    Presence.UNREAD: ("Unread", "#999999"),
    Presence.AMBIGUOUS: ("Ambiguous base", "#E69F00"),
}


def drawing_notes(trajectory: Trajectory) -> list[str]:
    """What the heat map leaves out."""
    mutations, samples = trajectory.cells.shape
    notes = []
    if mutations > MOST_MUTATIONS_DRAWN:
        notes.append(
            f"The heat map has the {MOST_MUTATIONS_DRAWN} of {mutations:,} mutations whose fractions vary most."
        )
    if samples > MOST_SAMPLES_DRAWN:
        notes.append(f"The heat map has the last {MOST_SAMPLES_DRAWN} of {samples:,} samples.")
    return notes


def trajectory_chart(trajectory: Trajectory) -> "altair.TopLevelMixin":
    """Mutations down and samples across."""
    import altair as alt

    notes = dict.fromkeys(trajectory.notes + drawing_notes(trajectory))  # after `plot=` the table has both
    title = alt.Title("Allele fractions", subtitle=subtitle(notes), anchor="start")
    if not trajectory.cells.size:
        return blank_chart(title, "No mutation to show." if trajectory.points else "No sample is chosen.")
    cells, points = trajectory.cells[:, -MOST_SAMPLES_DRAWN:], trajectory.points[-MOST_SAMPLES_DRAWN:]
    rows = _most_varying(cells)
    mutations, labels = [trajectory.mutations[row] for row in rows], [_label(point) for point in points]
    values = [
        {
            "mutation": mutation,
            "sample": label,
            "name": point.sample,
            "status": "Present" if status == Presence.PRESENT else _WITHOUT_FRACTION[status][0],
            "fraction": fraction if status in (Presence.PRESENT, Presence.ABSENT) else None,
            "depth": None if depth == NO_DEPTH else depth,
        }
        for mutation, row_cells in zip(mutations, cells[rows].tolist(), strict=True)
        for label, point, (status, fraction, depth, *_) in zip(labels, points, row_cells, strict=True)
    ]
    # A page narrows the map to its screen, and only upright labels can be thinned where they collide.
    slant: dict[str, Any] = {"labelAngle": -60} if len(labels) <= 20 else {"labelAngle": -90, "labelOverlap": "greedy"}
    across = alt.Axis(orient="top", labelLimit=260, maxExtent=260, ticks=False, domain=False, labelPadding=4, **slant)
    down = alt.Axis(labelLimit=260, ticks=False, domain=False, labelPadding=4)
    grid = (
        alt.Chart()
        .mark_rect(stroke="#DDDDDD", strokeWidth=0.5, cursor="pointer")
        .encode(
            alt.X("sample:O", scale=alt.Scale(domain=labels), axis=across, title=f"By {trajectory.field or 'date'}"),
            alt.Y("mutation:O", scale=alt.Scale(domain=mutations), axis=down, title=None),
            tooltip=["mutation:N", "sample:N", "status:N", alt.Tooltip("fraction:Q", format=".1%"), "depth:Q"],
        )
    )
    shown = [
        pair for status, pair in _WITHOUT_FRACTION.items() if status != Presence.AMBIGUOUS or status in cells["status"]
    ]
    others = alt.Scale(domain=[name for name, _ in shown], range=[colour for _, colour in shown])
    legend = alt.Legend(format="%", title="Fraction", gradientLength=100)
    layers = [
        grid.transform_filter(alt.datum.status == "Present").encode(
            alt.Fill("fraction:Q", scale=alt.Scale(domain=[0, 0.5, 1], range=RAMP), legend=legend)
        ),
        grid.transform_filter(alt.datum.status != "Present").encode(
            alt.Fill("status:N", scale=others, legend=alt.Legend(title=None, symbolStrokeColor="#666666"))
        ),
    ]
    size = {"width": len(labels) * (26 if len(labels) <= 40 else 13), "height": len(mutations) * 14}
    # Given as a data set, the cells are not checked one by one against Vega-Lite's schema.
    chart = alt.layer(*layers, data=alt.NamedData("cells"), datasets={"cells": values}, title=title)
    sized: altair.LayerChart = chart.resolve_scale(fill="independent").properties(**size)
    return sized


def _most_varying(cells: Any) -> list[int]:
    """The rows whose fractions vary most, in the table's order. An unread cell does not count as a change."""
    known, fractions = np.isin(cells["status"], [Presence.PRESENT, Presence.ABSENT]), cells["fraction"]
    spread = fractions.max(axis=1, where=known, initial=0) - fractions.min(axis=1, where=known, initial=1)
    return sorted(np.argsort(-spread, kind="stable")[:MOST_MUTATIONS_DRAWN].tolist())


def _label(point: TrajectorySample) -> str:
    place = point.value or str(point.date)
    return f"{place} ({point.sample})" if place and place != point.sample else point.sample
