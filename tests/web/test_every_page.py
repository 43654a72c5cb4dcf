"""One pass over every page in a browser. A page or a chart that is added must be listed here."""

import pytest

from mutstore.web.app import create_app
from tests.web.browsing import READS_SAMPLE
from tests.web.reading_charts import Chart

# What each is asked, and the panels that then have a chart. test_drawn_charts.py judges those.
PAGES = {
    "/": ({}, ["samples"]),
    "/frequency": ({"mutation": "S:D614G"}, ["frequency"]),
    "/shares": ({"field": "country"}, ["shares"]),
    "/rising": ({"to": "2020", "gene": "S"}, ["rising"]),
    "/compare": ({"a_from": "2020-06", "gene": "S"}, ["compare"]),
    "/genome": ({"gene": "S"}, ["genome", "over-time"]),
    "/resistance": ({}, ["drugs", "trend"]),
    "/quality": ({"to": "2020-02"}, ["run"]),
    "/samples": ({}, []),
    "/sample": ({"name": READS_SAMPLE}, ["depth"]),
    "/trajectory": ({"from": "2022-09", "gene": "S"}, ["trajectory"]),
    "/versions": ({}, []),
    "/subsets": ({}, []),
    "/sign-in": ({}, []),
}
NOT_PAGES = ("/api/", "/lapis/", "/static/", "/healthz")


def test_every_page_is_listed(real_store):
    routes = {rule.rule for rule in create_app(real_store).url_map.iter_rules() if "GET" in rule.methods}
    assert {route for route in routes if not route.startswith(NOT_PAGES)} == PAGES.keys()


@pytest.mark.parametrize("path", PAGES)
def test_a_page_fills_in_with_no_error(explorer, path):
    page, (parameters, charts) = explorer.page, PAGES[path]
    assert explorer.open(path, parameters).status == 200
    assert page.url.partition("?")[0] == explorer.url + path
    assert page.inner_text("h1")
    assert not page.locator('.panel:is([data-state="error"], [data-state="down"])').all_inner_texts()
    assert page.locator(".panel:has(.chart)").evaluate_all("panels => panels.map(panel => panel.id)") == charts
    for panel in charts:
        chart = Chart(page, panel)
        marks = [mark for kind in ("symbol", "rect", "line") for mark in chart.marks(kind)]
        assert all(chart.box.holds(mark.x, mark.y) for mark in marks)
        spread = max(mark.box.right for mark in marks) - min(mark.box.left for mark in marks)
        assert spread > (chart.box.right - chart.box.left) / 4, f"the marks of {panel} are in a heap"
    explorer.check_fits()
