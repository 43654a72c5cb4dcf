"""Any label can be drawn in any chart, and a chart of frequencies shows what its table says."""

import re
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
import vl_convert

from mutstore.charts.depth import depth_chart
from mutstore.charts.frequency import frequency_chart
from mutstore.charts.heat_map import heat_map
from mutstore.charts.resistance import status_chart
from mutstore.charts.samples import samples_chart
from mutstore.charts.series import NUMBERS
from mutstore.charts.trajectory import trajectory_chart
from mutstore.formats.chart import render_chart, save_chart
from mutstore.formats.table import Table
from mutstore.genome.dates import UNDATED
from mutstore.query.analyses.trajectory import CELL, Trajectory, TrajectorySample

PLAIN = ["__proto__", "constructor", "toString", "valueOf", "Côte\xa0d'Ivoire", '<b>"\\']
DRAWN = {"bell\x07": r"bell\x07", "a\ufffe\u2028": r"a\ufffe\u2028"} | {label: label for label in PLAIN}


def table(rows, *fields):
    """Each row is labels, then count and covered."""
    columns = dict.fromkeys(["mutation", "period", *fields], str) | NUMBERS
    numbers = [(*row, 50, *[row[-2] / row[-1] if row[-1] else None] * 3) for row in rows]
    return Table(columns, numbers, ["\0"])


def frequencies(by, draw=frequency_chart):
    return draw(table([(label, "2021", 2, 4) for label in DRAWN]), by)


def panels():
    return frequency_chart(table([(a, "2021", b, 2, 4) for a in DRAWN for b in DRAWN], 'a.b["'), "year")


def depths():
    return depth_chart([{"track": name, "contig": name, "position": 1, "depth": 2} for name in DRAWN], [])


def statuses():
    columns = {"drug": str} | dict.fromkeys(["resistant", "mixed", "wild_type", "unread"], int)
    return status_chart(Table(columns, [(label, 1, 2, 3, 4) for label in DRAWN]))


def fractions():
    points = [TrajectorySample(label, UNDATED) for label in DRAWN]
    return trajectory_chart(Trajectory(["A1C"], points, '\x1b"\\', np.zeros((1, len(points)), CELL), [], 1))


@pytest.mark.parametrize(
    "chart",
    [
        *(partial(frequencies, *how) for how in ([None], ["year"], ["year", heat_map])),
        panels,
        depths,
        statuses,
        fractions,
    ],
)
def test_every_label_is_drawn(chart):
    drawn = ElementTree.fromstring(render_chart(chart(), "svg"))
    assert {text.strip() for text in drawn.itertext()} >= set(DRAWN.values())


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("html", b"<!doctype html>")])
def test_every_format(tmp_path, suffix, start):
    save_chart(statuses(), tmp_path / f"chart.{suffix}")
    assert (tmp_path / f"chart.{suffix}").read_bytes().startswith(start)


def marks(chart, kind):
    """The attributes of the marks that are drawn, each with its tooltip's fields."""
    drawn = ElementTree.fromstring(render_chart(chart, "svg"))
    own = (mark.attrib for mark in drawn.iter() if mark.get("aria-roledescription") == kind)
    return [mark | dict(re.findall(r"(\w+): ([^;]*)", mark["aria-label"])) for mark in own]


def test_a_line_for_each_group_breaks_where_nobody_was_read():
    rows = [
        (mutation, f"2021-0{month}", country, 1, 0 if (country, month) == ("KE", 3) else 9)
        for mutation in ("A1C", "A2C")
        for month in range(1, 6)
        for country in ("KE", None)
    ]
    chart = frequency_chart(table(rows, "country"), "month")
    assert len(marks(chart, "line mark")) == 2 * 3
    dots = {(dot["mutation"], dot["period"], dot["group"], dot["covered"]) for dot in marks(chart, "circle")}
    assert dots == {(name, month, country or "(no value)", "9") for name, month, country, _, read in rows if read}


def test_the_heat_map_tells_zero_from_few_and_unread():
    cells = {"2020-W52": (0, 40), "2020-W53": (0, 3), "2021-W01": (0, 0), "2021-W03": (40, 40)}
    rows = [(f"A{n}C", week, *numbers) for n in range(9) for week, numbers in cells.items()]
    chart = frequency_chart(table(rows), "week")
    drawn = [mark for mark in marks(chart, "rect mark") if mark["row"] == "A8C"]
    on_top = {mark["period"]: (mark["fill"], re.search(r"v([\d.]+)", mark["d"])[1], mark["d"]) for mark in drawn}
    assert len({look[:2] for look in on_top.values()}) == 4
    assert [float(on_top[week][2][1:].split(",")[0]) for week in ("2021-W01", "2021-W03")] == [80, 160]
    key = re.findall(r'role-legend-symbol[^>]*><path [^>]*fill="([^"]+)"', render_chart(chart, "svg").decode())
    assert key[::2] == [on_top[week][0] for week in ("2020-W52", "2021-W01")]


def test_the_heat_map_leaves_out_groups_that_nobody_was_read_in():
    chart = frequency_chart(table([("A1C", "2021", f"ward {n}", 0, n % 6) for n in range(12)], "ward"), "year")
    assert [cell["group"] for cell in chart.datasets["cells"]] == [f"ward {n}" for n in range(12) if n % 6]
    assert any("2 of the rows" in line for line in chart.title["subtitle"])


def test_a_layer_with_no_points_leaves_no_scale_without_an_extent():
    scales = vl_convert.vegalite_to_vega(frequencies("year").to_dict())["scales"]
    assert [scale["name"] for scale in scales if "'data'" in str(scale["domain"])] == []


@pytest.mark.parametrize("by", [None, "year"])
def test_a_chart_says_what_it_leaves_out(by):
    rows = [(f"A{n}C", year, 0, 20) for n in range(400) for year in ("2020", "2021")[: 1 + bool(by)]]
    rows[-1] = (*rows[-1][:2], 30, 30)
    chart = frequency_chart(table(rows), by)
    (points,) = chart.datasets.values()
    assert len({point["name"] for point in points}) == 300
    assert points[-1]["name"] == "A399C"
    assert any("Of 400 rows, only the 300" in line for line in chart.title["subtitle"])


def test_the_counts_of_groups_are_stacked():
    counts = [("2020", "KE", 1), ("2020", "UG", 3), ("2021", "KE", 4)]
    bars = marks(samples_chart(Table({"period": str, "country": str, "total": int}, counts), "year"), "rect mark")
    edges = {(bar["period"], bar["group"]): re.match(r"M.+?,(.+?)h.+?v(.+?)h", bar["d"]).groups() for bar in bars}
    quarters = {cell: [round(4 * float(pixels) / 220, 2) for pixels in pair] for cell, pair in edges.items()}
    assert quarters == {("2020", "KE"): [3, 1], ("2020", "UG"): [0, 3], ("2021", "KE"): [0, 4]}  # top and height
