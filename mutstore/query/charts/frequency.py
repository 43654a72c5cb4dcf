"""Each chart's one definition, and how it is saved."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mutstore.errors import UsageError
from mutstore.formats.finished import check_folder, finished_file
from mutstore.formats.table import Table
from mutstore.query.charts.heat_map import FEW_COVERED, heat_map_of
from mutstore.query.charts.series import Point, Series, next_period
from mutstore.query.selection import period_start

if TYPE_CHECKING:
    import altair

CHART_SUFFIXES = (".png", ".svg", ".pdf", ".html")

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
MOST_LINES, MOST_PANELS, MOST_DOTS = len(_COLOURS), 12, 300
_LINES_KEY = (
    f"With Wilson 95% intervals. A hollow dot rests on under {FEW_COVERED} covered samples. "
    "A cross marks samples of which none was read at the site, and a bare gap a time with no samples."
)

# A control character makes vl-convert abort the whole process. These are drawn as their escapes.
_UNDRAWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
# Vega looks labels up in JavaScript objects, which all have these members. A space after one tells it apart.
_RESERVED = re.compile(
    r"(__proto__|__(define|lookup)[GS]etter__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
    r"|to(Locale)?String|valueOf) *"
)


def check_chart_path(path: Path) -> None:
    if path.suffix.lower() not in CHART_SUFFIXES:
        raise UsageError(f"--plot needs a file name that ends in one of {', '.join(CHART_SUFFIXES)}")
    check_folder(path)


def save_chart(chart: "altair.TopLevelMixin", path: Path) -> None:
    check_chart_path(path)
    form = path.suffix.lower()[1:]
    # A page gets the drawing and no script, so it opens offline and no name in it can run.
    head = b'<!doctype html><meta charset="utf-8"><title>mutstore</title>' * (form == "html")
    with finished_file(path) as draft:
        draft.write_bytes(head + drawing(chart, "svg" if form == "html" else form))


def drawing(chart: "altair.TopLevelMixin", form: str) -> bytes:
    """As svg, png or pdf. Every chart is drawn here, so that any text is safe in it."""
    import altair as alt

    with alt.data_transformers.disable_max_rows():
        return picture_of(drawable(chart.to_dict()), form)


def picture_of(spec: dict[str, Any], form: str) -> bytes:
    import altair as alt
    import vl_convert

    version = ".".join(alt.SCHEMA_VERSION.split(".")[:2])
    if form == "png":
        return vl_convert.vegalite_to_png(spec, version, scale=2)
    if form == "pdf":
        return vl_convert.vegalite_to_pdf(spec, version)
    return vl_convert.vegalite_to_svg(spec, version).encode()


def drawable(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: drawable(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [drawable(item) for item in value]
    if not isinstance(value, str):
        return value
    text = _UNDRAWABLE.sub(lambda letter: ascii(letter[0])[1:-1], value)
    if key == "title":  # Vega-Lite pastes an axis's title into an expression, which would undo the escapes
        text = text.replace("\\", "\\\\")
    return f"{text} " if _RESERVED.fullmatch(text) else text


def frequency_chart(table: Table, by: str | None) -> "altair.TopLevelMixin":
    """Dots or, by period, lines, with a panel for each mutation if there are groups. Too many lines make a heat map."""
    series = Series(table)
    if not any(series.covered.values()):
        return blank_chart(series.title(), "No sample was read there in these dates.")
    if by is None:
        return _dots(series)
    if len(series.groups if series.fields else series.names) > MOST_LINES or len(series.names) > MOST_PANELS:
        return heat_map_of(series, by)
    return _lines(series, by)


def _dots(series: Series) -> "altair.TopLevelMixin":
    import altair as alt

    shown, left_out = series.best(MOST_DOTS, series.covered, "with the most covered samples")
    points = series.points(shown)
    rows = alt.Scale(domain=[series.label(key) for key in shown])
    base = alt.Chart().encode(
        alt.Y("row:N", scale=rows, axis=alt.Axis(labelLimit=320), title=None), tooltip=series.tooltips()
    )
    read = base.transform_filter(alt.datum.covered > 0).encode(color=alt.value(_COLOURS[0]))
    if 1 < len(series.names) <= MOST_LINES:
        read = read.encode(colours("name", series.names).legend(None))
    layers = [
        read.mark_rule().encode(alt.X("ci_low:Q", **_share_axis()), alt.X2("ci_high:Q")),
        read.mark_circle(size=80, opacity=1).encode(alt.X("frequency:Q", **_share_axis())),
        base.transform_filter(alt.datum.covered == 0).mark_text(text="unread", x=8, align="left", color="#666666"),
    ]
    title = series.title("With Wilson 95% intervals", *left_out)
    return alt.layer(*layers, data=alt.NamedData("points"), datasets={"points": points}, title=title, width=640)


def _lines(series: Series, by: str) -> "altair.TopLevelMixin":
    """A period in which nobody was read is a gap in the line with a cross under it, not a zero."""
    import altair as alt

    points = series.points(list(series.covered))
    _number_unbroken_runs(points, by, "run", 1)
    _number_unbroken_runs(points, by, "firm_run", FEW_COVERED)
    panels, share = series.names if series.fields else [], _share_axis()
    if len(panels) > 1:
        share["title"] = "Frequency"
    dates = alt.Axis(offset=18, tickCount={"expr": f"ceil({'child_width' if panels else 'width'} / 110)"})
    time = alt.X("start:T", scale=alt.Scale(type="utc", padding=10), axis=dates, title=f"Collection date, by {by}")
    base = alt.Chart().encode(time, colours("group", series.groups) if panels else colours("name", series.names))
    interval, frequency = (alt.Y("ci_low:Q", **share), alt.Y2("ci_high:Q")), alt.Y("frequency:Q", **share)
    size = alt.Size(
        "covered:Q", scale=alt.Scale(range=[45, 180], zero=False), legend=alt.Legend(tickCount=3), title="Covered"
    )
    covered, tips = alt.datum.covered, series.tooltips()
    read, firm = base.transform_filter(covered > 0), base.transform_filter(covered >= FEW_COVERED)
    few, unread = read.transform_filter(covered < FEW_COVERED), base.transform_filter(covered == 0)
    lines = alt.layer(
        read.mark_area(opacity=0.12).encode(*interval, detail="run:N"),
        read.mark_rule(opacity=0.2).encode(*interval),
        read.mark_line(strokeDash=[3, 3], strokeWidth=1).encode(frequency, detail="run:N"),
        firm.mark_line().encode(frequency, detail="firm_run:N"),
        firm.mark_circle(opacity=1).encode(frequency, size, tooltip=tips),
        few.mark_circle(filled=False, fill="white", size=45, strokeWidth=1.5, opacity=1).encode(
            frequency, tooltip=tips
        ),
        unread.mark_text(text="\N{MULTIPLICATION SIGN}", y="height", dy=11, fontSize=16).encode(tooltip=tips),
        data=alt.NamedData("points"),
        width=720,
        height=340 if len(panels) <= 1 else 170,
    )
    whole: dict[str, Any] = {"datasets": {"points": points}, "title": series.title(_LINES_KEY)}
    if not panels:
        return lines.properties(**whole)
    # A mutation that nobody was read for still gets its panel.
    points += [{"name": name} for name in set(panels) - {point["name"] for point in points}]
    header = alt.Header(labelAnchor="start", labelFontWeight="bold", labelFontSize=12, labelLimit=700)
    chart: altair.FacetChart = lines.facet(alt.Facet("name:N", sort=panels, title=None, header=header), columns=1)
    return chart.properties(**whole)


def _share_axis() -> dict[str, Any]:
    return {"scale": {"domain": [0, 1]}, "axis": {"format": "%"}, "title": "Frequency among covered samples"}


def depth_chart(points: list[dict[str, object]], subtitle: list[str]) -> "altair.TopLevelMixin":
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
        .properties(title=alt.Title("Depth of coverage", subtitle=subtitle, anchor="start"))
    )
    return chart


def covered_chart(cells: Table, by: str) -> "altair.TopLevelMixin":
    """The share of samples read, by position and period. A dropout is a dark stripe."""
    import altair as alt

    title = alt.Title("Samples read at each site", subtitle=cells.notes, anchor="start")
    points = [row | {"end": row["end"] + 1, "period": f"{row['period']} (n = {row['total']:,})"} for row in cells]
    if not points:
        return blank_chart(title, "No sample lies in these dates.")
    periods = len({point["period"] for point in points})
    along = alt.Scale(zero=False, nice=False)
    rectangles = alt.Chart({"values": points}, title=title, width=760, height=min(22 * periods, 660))
    colour = alt.Scale(domain=[0, 1], scheme="blues", reverse=True)
    # An outline of the cell's own colour closes the seams that would show between neighbours.
    chart: altair.Chart = rectangles.mark_rect(strokeWidth=0.6).encode(
        alt.X(
            "start:Q", scale=along, axis=alt.Axis(grid=False, tickMinStep=1), title=f"Position on {points[0]['contig']}"
        ),
        alt.X2("end:Q"),
        alt.Y("period:O", axis=alt.Axis(labelOverlap=True), title=None if by == "all" else f"Collection {by}"),
        alt.Fill("share:Q", scale=colour, legend=alt.Legend(format="%", title="Share read", gradientLength=100)),
        alt.Stroke("share:Q", scale=colour, legend=None),
        tooltip=["start:Q", "period:N", alt.Tooltip("share:Q", format=".1%")],
    )
    return chart


def blank_chart(title: "altair.Title", message: str) -> "altair.TopLevelMixin":
    import altair as alt

    chart: altair.Chart = alt.Chart({"values": [{}]}, title=title, width=640, height=80).mark_text(text=message)
    return chart


def colours(field: str, names: list[str]) -> "altair.Color":
    import altair as alt

    palette = alt.Scale(domain=names, range=_COLOURS) if len(names) <= len(_COLOURS) else alt.Scale(scheme="category20")
    return alt.Color(f"{field}:N", scale=palette, legend=alt.Legend(title=None, symbolOpacity=1, labelLimit=300))


def _number_unbroken_runs(points: list[Point], by: str, key: str, least_covered: int) -> None:
    run, expected = 0, None
    for point in points:
        run += (point["row"], point["period"]) != expected
        point.update({"start": period_start(point["period"]).isoformat(), key: run})
        expected = (point["row"], next_period(point["period"], by)) if point["covered"] >= least_covered else None
