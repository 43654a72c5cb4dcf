"""The page Shares in a real browser, against the command line."""

import pytest

from tests.web.reading_charts import Chart


@pytest.mark.long
@pytest.mark.parametrize(
    ("asked", "flags"),
    [
        ({"top": 3, "weeks": 40}, ["--top", "3", "--weeks", "40"]),
        ({"lineage": "B.1, A", "group_by": "country"}, ["--lineage", "B.1", "--lineage", "A", "--group-by", "country"]),
    ],
)
def test_a_bar_or_a_count_opens_its_samples(explorer, asked, flags):
    page = explorer.page
    explorer.open("/shares", asked, by="month", to="2020")
    printed = explorer.cli("shares", "pangoLineage", "--by", "month", "--to", "2020", *flags)
    explorer.check_rows("shares", sorted(printed, key=lambda row: row["period"], reverse=True))
    explorer.check_accessible()

    def listed():
        return int(page.inner_text("#samples .notes").partition("Listed here: ")[2].split()[0])

    for value in ("other", "B.1"):
        chart = Chart(page, "shares")
        bar = max(chart.marks("rect", value=value), key=lambda mark: int(mark.about["count"]))
        share = int(bar.about["count"]) / int(bar.about["covered"])
        _, down = chart.axes_of(bar)
        assert bar.box.bottom - bar.box.top == pytest.approx(down.place(0) - down.place(share), abs=1.5)
        explorer.follow(lambda chart=chart, bar=bar: chart.click(bar.x, bar.y))
        assert listed() == int(bar.about["count"])
        explorer.follow(page.go_back)
    link = page.locator('#shares td[data-column="count"] a').first
    count = int(link.inner_text())
    explorer.follow(link.click)
    assert listed() == count
    explorer.follow(page.go_back)
    explorer.check_fits()
