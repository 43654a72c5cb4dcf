"""The axis of dates, which every chart over time shares."""

from calendar import timegm
from datetime import date, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import altair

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
