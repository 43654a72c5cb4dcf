"""What the charts share."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

from mutstore.wording import for_reader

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
