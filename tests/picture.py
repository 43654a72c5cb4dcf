"""Remakes the README's picture from the running demo: python -m tests.picture [FILE]"""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.web.browsers import start_chromium
from tests.web.browsing import Explorer
from tests.web.reading_charts import Chart
from tests.web.serving import started

PICTURE = Path(__file__).parents[1] / "docs" / "explorer.png"
MUTATIONS = ["env:Q35R", "pol:P301S"]
WIDTH, ROWS = 1280, 3


def take_picture(path):
    """The page Frequency, down to its table's first rows."""
    with (
        tempfile.TemporaryDirectory() as folder,
        started("demo", cwd=folder) as server,
        sync_playwright() as playwright,
        start_chromium(playwright).new_context(viewport={"width": WIDTH, "height": 900}) as context,
        Explorer(context, server.url, None) as tab,
    ):
        tab.open("/frequency", mutation=MUTATIONS, by="month")
        Chart(tab.page, "frequency")  # which refuses a chart with no axes
        row = tab.page.locator("#frequency tbody tr").nth(ROWS - 1).bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": row["y"] + row["height"]}
        tab.page.screenshot(path=path, full_page=True, clip=clip)


if __name__ == "__main__":
    take_picture(Path(sys.argv[1]) if sys.argv[1:] else PICTURE)
