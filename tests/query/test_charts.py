"""Any label can be drawn in any chart."""

from xml.etree import ElementTree

import numpy as np
import pytest

from mutstore.formats.table import Table
from mutstore.genome.dates import UNDATED
from mutstore.query import charts
from mutstore.query.resistance_charts import status_chart
from mutstore.query.trajectory import Point, Trajectory
from mutstore.query.trajectory_cells import CELL
from mutstore.query.trajectory_chart import trajectory_chart

PLAIN = ["__proto__", "constructor", "toString", "valueOf", "Côte\xa0d'Ivoire", '<b>"\\']
DRAWN = {"bell\x07": r"bell\x07", "a\ufffe\u2028": r"a\ufffe\u2028"} | {label: label for label in PLAIN}


def frequencies(by):
    columns = {"mutation": str, "period": str, "covered": int, "frequency": float, "ci_low": float, "ci_high": float}
    return charts.frequency_chart(Table(columns, [(label, "2021", 4, 0.5, 0.1, 0.9) for label in DRAWN], ["\0"]), by)


def depths():
    return charts.depth_chart([{"track": name, "contig": name, "position": 1, "depth": 2} for name in DRAWN], [])


def statuses():
    columns = {"drug": str} | dict.fromkeys(["resistant", "mixed", "wild_type", "unread"], int)
    return status_chart(Table(columns, [(label, 1, 2, 3, 4) for label in DRAWN]))


def heat_map():
    points = [Point(label, UNDATED) for label in DRAWN]
    return trajectory_chart(Trajectory(["A1C"], points, '\x1b"\\', np.zeros((1, len(points)), CELL), [], 1))


@pytest.mark.parametrize("chart", [lambda: frequencies(None), lambda: frequencies("year"), depths, statuses, heat_map])
def test_every_label_is_drawn(chart):
    drawn = ElementTree.fromstring(charts.drawing(chart(), "svg"))
    assert {text.strip() for text in drawn.itertext()} >= set(DRAWN.values())


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("html", b"<!doctype html>")])
def test_every_format(tmp_path, suffix, start):
    charts.save_chart(statuses(), tmp_path / f"chart.{suffix}")
    assert (tmp_path / f"chart.{suffix}").read_bytes().startswith(start)
