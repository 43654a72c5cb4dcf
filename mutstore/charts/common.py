"""What the charts share: colours, notes as a subtitle, the axis of dates, and what to draw for no data."""

import textwrap
from calendar import timegm
from collections.abc import Iterable
from datetime import date, timedelta
from typing import TYPE_CHECKING

from mutstore.wording import for_reader

if TYPE_CHECKING:
    import altair
if TYPE_CHECKING:
    import altair


# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
MOST_LINES = len(COLOURS)


def blank_chart(title: "altair.Title", message: str) -> "altair.TopLevelMixin":
    import altair as alt

    chart: altair.Chart = alt.Chart({"values": [{}]}, title=title, width=640, height=80).mark_text(text=message)
    return chart


def subtitle(notes: Iterable[str], width: int | None = None) -> list[str]:
    """An answer's notes as lines of at most `width` letters, worded for whoever asked."""
    worded = [for_reader(note) for note in notes]
    return [line for note in worded for line in textwrap.wrap(note, width)] if width else worded


def colours(field: str, names: list[str]) -> "altair.Color":
    import altair as alt

    palette = alt.Scale(domain=names, range=COLOURS) if len(names) <= len(COLOURS) else alt.Scale(scheme="category20")
    return alt.Color(f"{field}:N", scale=palette, legend=alt.Legend(title=None, symbolOpacity=1, labelLimit=300))


# A period's usual days, and how its ticks are written. Each label has its year.
_PERIODS = {"day": (1, "%Y-%m-%d"), "week": (7, "%Y-%m-%d"), "month": (30, "%Y-%m"), "year": (365, "%Y")}
_FEWEST_TICKS, _TICK_PIXELS = 4, 110


def time_axis(field: str, first: date, last: date, by: str, width: str | int = "width", offset: int = 0) -> "altair.X":
    """Of a field of ISO dates, in UTC wherever it is drawn. `width` is the plot's, or Vega's name for it."""
    import altair as alt

    days, written = _PERIODS[by]
    if first == last:
        first, last = first - timedelta(days), last + timedelta(days)
    # Vega-Lite would wrap a plain list's ends in datetime(), which the pages' interpreter reads as a year.
    ends = alt.ExprRef(str([1000 * timegm(day.timetuple()) for day in (first, last)]))
    # Ticks finer than the period would repeat their labels.
    periods = max(round((last - first).days / days), 1)
    ticks = alt.ExprRef(f"min({periods}, max({_FEWEST_TICKS}, ceil({width} / {_TICK_PIXELS})))")
    axis = alt.Axis(offset=offset, tickCount=ticks, format=written, labelFlush=False, labelSeparation=8)
    scale = alt.Scale(type="utc", domain=ends, padding=10)
    return alt.X(f"{field}:T", scale=scale, axis=axis, title=f"Collection date, by {by}")
