"""Every chart of the explorer as a browser draws it, wide and on a phone, from 1,000 real genomes in Cassandra.

Each mark is measured against the axes' labels and judged by the data set's own expected files. A click is aimed at the
place where the truth says that a mark must be.
"""

import re
import subprocess
from datetime import date
from itertools import pairwise

import numpy as np
import pytest

import mutstore
from tests.builders import parsed, write_sheet
from tests.needs import program, real_data
from tests.web.browsing import READS_SAMPLE, Explorer
from tests.web.genbank_truth import DRUGS, Truth
from tests.web.reading_charts import TOLERANCE, Chart, channels
from tests.web.serving import serving

SCREENS = {
    "wide": {"viewport": {"width": 1280, "height": 900}},
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True},
}
ZONES = {"east": "Pacific/Kiritimati", "west": "America/Los_Angeles"}
SPIKE_START = 21563
FEW = 10  # covered samples, under which a mark is hollow or small
WHITE = "rgb(255, 255, 255)"
SUBSTITUTION = re.compile(r"S:[A-Z]\d+[A-Z]")  # aligners may place an indel differently


def near(pixels):
    return pytest.approx(pixels, abs=TOLERANCE)


@pytest.fixture(scope="session")
def truth():
    return Truth()


@pytest.fixture(scope="session")
def genbank(truth, new_keyspace, tmp_path_factory):
    data, folder, address = truth.folder, tmp_path_factory.mktemp("genbank"), new_keyspace()
    fields = ("date", "country", "pangoLineage")
    rows = [(name, *map(row.get, fields)) for name, row in truth.sheet.items()]
    sheet = write_sheet(folder / "sheet.tsv", rows, ("sample", *fields))
    listed = [(drug, mutation) for drug, mutations in DRUGS.items() for mutation in mutations]
    with mutstore.init(address, reference=data / "reference.fasta", annotation=data / "annotation.ncbi.gff3") as store:
        store.load(data / "sequences.fasta.xz", metadata=sheet, workers=1)
        store.add_catalog(write_sheet(folder / "watchlist.tsv", listed, ("drug", "mutation")))
    with serving(address) as url:
        yield url, address


class Visitor(Explorer):
    def __init__(self, context, served, touch):
        super().__init__(context, *served)
        self.touch = touch

    def chart(self, panel, path, **parameters):
        self.open(path, {name.rstrip("_"): value for name, value in parameters.items()})
        return Chart(self.page, panel)

    def go(self, chart, x, y):
        self.follow(lambda: chart.click(x, y, touch=self.touch))

    def samples_at(self, chart, x, y):
        """Those that a click leads to."""
        self.go(chart, x, y)
        return self._listed("samples")

    def samples_below(self, chart, x, y):
        """Those that a click lists on the same page."""
        chart.click(x, y, touch=self.touch)
        self.page.locator('#point[data-state="ready"]').wait_for(timeout=10_000)
        return self._listed("point")

    def _listed(self, panel):
        """The table shows the first of them, and its download has all."""
        address = self.page.locator(f"#{panel} .downloads").get_by_text("TSV").get_attribute("href")
        names = [row["sample"] for row in parsed(self.page.request.get(self.url + address).text())]
        shown = [row["sample"] for row in self.rows(panel)]
        assert shown and shown == names[: len(shown)]
        return set(names)


@pytest.fixture(params=["wide-east", pytest.param("phone-west", marks=pytest.mark.long)])
def context(request, browser):
    """Of a screen and a time zone, and whether to tap. Playwright's tap does nothing in a stock Firefox."""
    screen, zone = request.param.split("-")
    with browser.new_context(**SCREENS[screen], timezone_id=ZONES[zone]) as context:
        yield context, screen == "phone" and browser.browser_type.name == "chromium"


@pytest.fixture
def visitor(context, genbank):
    with Visitor(context[0], genbank, touch=context[1]) as tab:
        yield tab


def check_curve(chart, tallies, colour, **about):
    """One series of a chart over time. Returns the place of each period's dot, by its name."""
    dots = {dot.about["period"]: dot for dot in chart.marks("symbol", **about)}
    read = {period: tally for period, tally in tallies.items() if tally.covered}
    assert dots.keys() == {period.name for period in read}
    corners = [corner for line in chart.marks("line") if line.stroke == colour for corner in line.corners]
    rules = [rule for rule in chart.marks("rule") if rule.stroke == colour]
    places = {}
    for period, tally in read.items():
        dot = dots[period.name]
        across, down = chart.axes_of(dot)
        assert across.title.startswith("Collection date") and down.title.startswith("Frequency")
        place = places[period.name] = across.place(period.start), down.place(tally.frequency)
        assert (dot.x, dot.y) == near(place), period
        assert (dot.fill if len(tally.covered) >= FEW else (dot.fill, dot.stroke)) in (colour, (WHITE, colour))
        assert any(corner == near(list(place)) for corner in corners), f"no line passes {period}"
        low, high = map(down.place, tally.interval)
        assert any((r.x, r.box.bottom, r.box.top) == near((place[0], low, high)) for r in rules), period
    crosses = {cross.about["period"]: cross for cross in chart.marks("text", **about)}
    assert crosses.keys() == {period.name for period in tallies.keys() - read.keys()}
    for period in tallies.keys() - read.keys():
        cross = crosses[period.name]
        assert cross.x == near(chart.axes_of(cross)[0].place(period.start))
        places[period.name] = cross.x, cross.y
    return places


def over_time(truth, tally, subject, names, by):
    return {period: tally(subject, members) for period, members in truth.by_period(names, by).items()}


def named(tallies, name):
    return next(tally for period, tally in tallies.items() if period.name == name)


def test_the_rise_of_d614g(visitor, truth):
    chart = visitor.chart("frequency", "/frequency", mutation="S:D614G")
    tallies = over_time(truth, truth.tally, "S:D614G", truth.sheet, "month")
    assert len(truth.sheet) == 1000
    assert [round(named(tallies, month).frequency) for month in ("2020-02", "2020-08")] == [0, 1]
    places = check_curve(chart, tallies, chart.key["S:D614G"])
    assert places["2022-12"][0] - places["2020-01"][0] > (chart.box.right - chart.box.left) / 2
    assert visitor.samples_below(chart, *places["2020-03"]) == named(tallies, "2020-03").carriers


@pytest.mark.long
@pytest.mark.parametrize("context", ["wide-east", "wide-west", "phone-east", "phone-west"], indirect=True)
@pytest.mark.parametrize(
    ("by", "first", "last", "clicked"),
    [
        ("day", "2020-03-20", "2020-03-29", "2020-03-24"),
        ("week", "2020-03", "2020-04", "2020-W13"),
        ("month", "2020-03", "2020-04", "2020-04"),
        ("year", "2020", "2022", "2022"),
        ("year", "2020", "2020", "2020"),
    ],
)
def test_each_period_in_each_time_zone(visitor, truth, by, first, last, clicked):
    """The spans are short, so that a shift of hours shows."""
    chart = visitor.chart("frequency", "/frequency", mutation="S:D614G", by=by, from_=first, to=last)
    tallies = over_time(truth, truth.tally, "S:D614G", truth.between(first, last), by)
    places = check_curve(chart, tallies, chart.key["S:D614G"])
    assert visitor.samples_below(chart, *places[clicked]) == named(tallies, clicked).behind


@pytest.mark.long
def test_a_click_beside_a_dot_or_on_a_cross(visitor, truth):
    names = truth.between("2020-03-01", "2020-12")
    chart = visitor.chart("frequency", "/frequency", mutation="S:S477N", by="month", from_="2020-03", to="2020")
    tallies = over_time(truth, truth.tally, "S:S477N", names, "month")
    x, y = check_curve(chart, tallies, chart.key["S:S477N"])["2020-07"]
    assert visitor.samples_below(chart, x + 8, y + 10) == named(tallies, "2020-07").carriers

    unread = min(names - truth.tally("S:S477N", names).covered)
    chosen = {unread, max(truth.between("2022"))}
    where = " | ".join(f"sample={name}" for name in chosen)
    chart = visitor.chart("frequency", "/frequency", mutation="S:S477N", by="month", where=where)
    places = check_curve(chart, over_time(truth, truth.tally, "S:S477N", chosen, "month"), chart.key["S:S477N"])
    assert visitor.samples_below(chart, *places[str(truth.dates[unread])[:7]]) == {unread}


def check_panels(chart, truth, tally, column, subjects, by):
    """A panel for each subject, with a line for each country."""
    tallies, places = {}, {}
    for subject in subjects:
        assert {chart.heading_of(dot) for dot in chart.marks("symbol", **{column: subject})} == {subject}
        for country in {truth.sheet[name]["country"] for name in truth.dates}:
            key = subject, country
            tallies[key] = over_time(truth, tally, subject, truth.having("country", country), by)
            places[key] = check_curve(chart, tallies[key], chart.key[country], group=country, **{column: subject})
    return tallies, places


@pytest.mark.long
def test_frequency_in_panels(visitor, truth):
    mutations = ["S:D614G", "S:S477N"]
    chart = visitor.chart("frequency", "/frequency", mutation=mutations, by="month", group_by="country")
    tallies, places = check_panels(chart, truth, truth.tally, "mutation", mutations, "month")
    key = "S:S477N", "Australia"
    assert visitor.samples_below(chart, *places[key]["2020-07"]) == named(tallies[key], "2020-07").carriers


def check_interval(chart, dot, tally):
    across, _ = chart.axes_of(dot)
    assert across.title == "Frequency among covered samples"
    assert dot.x == near(across.place(tally.frequency)), dot.about
    ends = [*map(across.place, tally.interval), dot.y]
    assert any([rule.box.left, rule.box.right, rule.y] == near(ends) for rule in chart.marks("rule")), dot.about
    return across.place(tally.frequency)


@pytest.mark.long
def test_frequency_over_all_dates(visitor, truth):
    chart = visitor.chart("frequency", "/frequency", mutation="S:D614G", by="all", group_by="country")
    countries, places = {row["country"] for row in truth.sheet.values()}, {}
    assert len(chart.marks("symbol")) == len(countries)
    for country in countries:
        (dot,) = chart.marks("symbol", group=country)
        x = check_interval(chart, dot, truth.tally("S:D614G", truth.having("country", country)))
        places[country] = x, chart.axes_of(dot)[1].place_of_label(f"S:D614G · {country}")
        assert dot.y == near(places[country][1])
    expected = truth.tally("S:D614G", truth.having("country", "Australia")).carriers
    assert visitor.samples_below(chart, *places["Australia"]) == expected


def month_number(name):
    return 12 * int(name[:4]) + int(name[5:])


def check_cells(chart, row, tallies):
    """One row of a heat map by month. Returns the place of each cell, by its month."""
    cells = {cell.about["period"]: cell for cell in chart.marks("rect", row=row)}  # of two, the one on top
    assert cells.keys() == {period.name for period in tallies}
    places = {}
    for period, tally in tallies.items():
        cell = cells[period.name]
        across, down = chart.axes_of(cell)
        assert across.title == "Collection month"
        places[period.name] = across.place(month_number(period.name), month_number), down.place_of_label(row)
        assert (cell.x, cell.y) == near(places[period.name]), (row, period)
        if tally.carriers:
            assert channels(cell.fill) == pytest.approx(chart.colour_of(tally.frequency), abs=4), (row, period)
        else:
            assert cell.fill == chart.key["0%" if tally.covered else "Unread, or no samples"], (row, period)
    return places


def check_lineages(chart, truth, tally, subject):
    """A heat map with a row for each lineage, in 2020."""
    names, checked = truth.between(last="2020"), {}
    for lineage in {truth.sheet[name]["pangoLineage"] for name in names}:
        tallies = over_time(truth, tally, subject, names & truth.having("pangoLineage", lineage), "month")
        if any(tally.covered for tally in tallies.values()):
            checked[lineage] = check_cells(chart, f"{subject} · {lineage or '(no value)'}", tallies), tallies
    places, tallies = checked["D.2"]
    return places["2020-07"], named(tallies, "2020-07").carriers


@pytest.mark.long
def test_frequency_of_many_groups(visitor, truth):
    chart = visitor.chart("frequency", "/frequency", mutation="S:D614G", by="month", group_by="pangoLineage", to="2020")
    place, carriers = check_lineages(chart, truth, truth.tally, "S:D614G")
    assert visitor.samples_below(chart, *place) == carriers


@pytest.mark.long
def test_mutations_over_time(visitor, truth):
    chart = visitor.chart("over-time", "/genome", gene="S", by="month", min_frequency="0.01")
    rows = {cell.about["row"] for cell in chart.marks("rect") if SUBSTITUTION.fullmatch(cell.about.get("row", ""))}
    assert rows > {"S:D614G", "S:S477N"}
    tallies = {row: over_time(truth, truth.tally, row, truth.sheet, "month") for row in rows}
    places = {row: check_cells(chart, row, tallies[row]) for row in rows}
    assert visitor.samples_at(chart, *places["S:S477N"]["2020-07"]) == named(tallies["S:S477N"], "2020-07").carriers


@pytest.mark.long
@pytest.mark.parametrize(("by", "last", "clicked"), [("week", "2020", "2020-W32"), ("month", "2022", "2021-03")])
def test_samples_over_time(visitor, truth, by, last, clicked):
    chart = visitor.chart("samples", "/", by=by, to=last)
    periods, places = truth.by_period(truth.between(last=last), by), {}
    assert len(chart.marks("rect")) == len(periods)
    for period, names in periods.items():
        (bar,) = chart.marks("rect", period=period.name)
        across, down = chart.axes_of(bar)
        assert (across.title, down.title) == (f"Collection date, by {by}", "Samples")
        edges = across.place(period.start), down.place(len(names)), across.place(period.end), down.place(0)
        assert bar.box == near(edges), period
        places[period.name] = (edges[0] + edges[2]) / 2, (edges[1] + edges[3]) / 2
    assert visitor.samples_at(chart, *places[clicked]) == named(periods, clicked)


@pytest.mark.long
def test_rising(visitor, truth):
    """Its window of weeks begins within a month, whose earlier samples are in no dot and in no list."""
    chart = visitor.chart("rising", "/rising", gene="S", by="month", to="2020", weeks=26, fdr=1)
    first = date.fromordinal(max(truth.dates[name] for name in truth.between(last="2020")).toordinal() - 26 * 7 + 1)
    periods, places = truth.by_period(truth.between(str(first), "2020"), "month"), {}
    mutations = {dot.about["mutation"] for dot in chart.marks("symbol")}
    assert "S:D614G" in mutations
    growth = {row["mutation"]: float(row["growth"]) for row in visitor.rows("rising")}
    for mutation in mutations:
        days = [np.mean([truth.dates[name].toordinal() for name in names]) for names in periods.values()]
        for (period, names), day in zip(periods.items(), days, strict=True):
            (dot,) = chart.marks("symbol", mutation=mutation, period=period.name)
            across, down = chart.axes_of(dot)
            assert (across.title, down.title) == ("Collection date, by month", "Frequency")
            assert chart.heading_of(dot).split()[0] == mutation
            place = across.place(round(day)), down.place(truth.tally(mutation, names).frequency)
            assert (dot.x, dot.y) == near(place), (mutation, period)
            places[mutation, period.name] = place
        # The line is a logistic curve of the table's growth, and so is fixed by any one of its points.
        (line,) = (line for line in chart.marks("line") if chart.axes_of(line) == [across, down])
        xs, ys = zip(*line.corners, strict=True)
        assert xs == near([across.place(round(day)) for day in days])
        early, *_, late = ((down.place(0) - y) / (down.place(0) - down.place(1)) for y in ys)
        if 0.05 < early < 0.95:
            odds = early / (1 - early) * np.exp(growth[mutation] * (days[-1] - days[0]) / 7)
            assert late == pytest.approx(odds / (1 + odds), abs=0.03)
    period, names = next(iter(periods.items()))
    expected = truth.tally("S:D614G", names).carriers
    assert expected < truth.tally("S:D614G", truth.between(period.name, period.name)).carriers
    assert visitor.samples_at(chart, *places["S:D614G", period.name]) == expected


@pytest.mark.long
@pytest.mark.parametrize("clicked", "AB")
def test_compare(visitor, truth, clicked):
    chart = visitor.chart("compare", "/compare", gene="S", a="country=Australia", a_from="2020-04", to="2020")
    a = truth.having("country", "Australia") & truth.between("2020-04", "2020")
    sides, places = {"A": a, "B": truth.between(last="2020") - a}, {}
    for dot in chart.marks("symbol"):
        mutation, side = dot.about["mutation"], dot.about["side"]
        if SUBSTITUTION.fullmatch(mutation):
            places[mutation, side[0]] = check_interval(chart, dot, truth.tally(mutation, sides[side[0]])), dot.y
            assert dot.y == pytest.approx(chart.axes_of(dot)[1].place_of_label(mutation), abs=8)
            (colour,) = (colour for label, colour in chart.key.items() if label[0] == side[0])
            assert dot.fill == colour
    assert len(places) >= 6
    assert visitor.samples_at(chart, *places["S:D614G", clicked]) == truth.tally("S:D614G", sides[clicked]).carriers


def check_read_track(chart, truth, names, first, last):
    """Returns the bars of the lowest shares, with the sites of each."""
    shares = np.mean([truth.read(name) for name in names], axis=0)
    across = next(axis for axis in chart.axes if axis.across)
    (down,) = (axis for axis in chart.axes if axis.title == "Read")
    bars = [bar for bar in chart.marks("rect") if bar.box.top >= down.box.top]
    means, lowests = bars[: len(bars) // 2], bars[len(bars) // 2 :]
    size = -(-(last - first + 1) // len(means))
    windows = [range(start, min(start + size, last + 1)) for start in range(first, last + 1, size)]
    for sites, mean, lowest in zip(windows, means, lowests, strict=True):
        left, right = across.place(sites[0] - 0.5), across.place(sites[-1] + 0.5)
        for bar, share in ((mean, shares[sites].mean()), (lowest, shares[sites].min())):
            assert bar.box == near((left, down.place(share), right, down.place(0))), sites
    return list(zip(windows, lowests, strict=True))


@pytest.mark.long
def test_genome(visitor, truth):
    chart = visitor.chart("genome", "/genome", min_frequency="0.01")
    places = {}
    for head in chart.marks("symbol"):
        if SUBSTITUTION.fullmatch(mutation := head.about["mutation"]):
            across, down = chart.axes_of(head)
            assert (across.title, down.title) == ("Position on NC_045512.2", "Frequency")
            middle_base = SPIKE_START + 3 * int(mutation[3:-1]) - 2
            places[mutation] = across.place(middle_base), down.place(truth.tally(mutation, truth.sheet).frequency)
            assert (head.x, head.y) == near(places[mutation]), mutation
    assert len(places) > 2
    features = [line.split("\t") for line in (truth.folder / "annotation.ncbi.gff3").read_text().splitlines()]
    for _, _, _, start, stop, *_, about in (row for row in features if row[2:3] == ["gene"]):
        boxes = [box.box for box in chart.marks("rect", gene=re.search(r"Name=(\w+)", about)[1])]
        ends = [across.place(int(start)), across.place(int(stop))]
        assert [min(box.left for box in boxes), max(box.right for box in boxes)] == near(ends), about
    check_read_track(chart, truth, truth.sheet, 1, 29903)
    assert visitor.samples_at(chart, *places["S:S477N"]) == truth.tally("S:S477N", truth.sheet).carriers


@pytest.mark.long
def test_a_region_with_no_mutation_has_its_genes_and_coverage(visitor, truth):
    chart = visitor.chart("genome", "/genome", region="22981-23000", min_frequency="0.5", to="2020-04")
    assert not chart.marks("symbol")
    assert "No mutation is that frequent here." in [mark.text for mark in chart.marks("text")]
    assert chart.marks("rect", gene="S")
    assert chart.box.right - chart.box.left > 0.8 * visitor.page.viewport_size["width"]
    names = truth.between(last="2020-04")
    (site,), bar = check_read_track(chart, truth, names, 22981, 23000)[5]
    covered = {name for name in names if truth.read(name)[site]}
    assert covered < names
    assert visitor.samples_at(chart, bar.x, bar.y) == covered


@pytest.mark.long
def test_a_filter_that_leaves_no_sample_has_the_genes(visitor):
    chart = visitor.chart("genome", "/genome", from_="2030")
    assert chart.marks("rect", gene="S") and not chart.marks("symbol")
    assert "No mutation is that frequent here." in [mark.text for mark in chart.marks("text")]


@pytest.mark.long
@pytest.mark.parametrize("clicked", [("antibody A", "resistant"), ("antibody B", "wild type")])
def test_resistance_by_drug(visitor, truth, clicked):
    """Nextclade writes X both for a codon that is unread and for a mixed one, so those two bars are judged together."""
    chart, everyone, places, members = visitor.chart("drugs", "/resistance"), set(truth.sheet), {}, {}
    for drug, mutations in DRUGS.items():
        resistant = set.union(*(truth.tally(mutation, everyone).carriers for mutation in mutations))
        members[drug, "resistant"] = resistant
        members[drug, "wild type"] = wild_type = truth.resistance(drug, everyone).covered - resistant
        bars = {bar.about["status"]: bar for bar in chart.marks("rect", drug=drug)}
        across, down = chart.axes_of(bars["resistant"])
        assert across.title == "Samples"
        ends = [bars[status].box.span(True) for status in ("resistant", "mixed", "wild type", "unread")]
        assert ends[0] == near((across.place(0), across.place(len(resistant))))
        assert ends[2][1] - ends[2][0] == near(across.place(len(wild_type)) - across.place(0))
        assert [left for left, _ in ends[1:]] == near([right for _, right in ends[:-1]])
        assert ends[3][1] == near(across.place(len(everyone)))
        for status, bar in bars.items():
            assert (bar.fill, bar.y) == (chart.key[status], near(down.place_of_label(drug)))
            places[drug, status] = bar.x, bar.y
    assert visitor.samples_at(chart, *places[clicked]) == members[clicked]


@pytest.mark.long
def test_resistance_over_time(visitor, truth):
    chart = visitor.chart("trend", "/resistance", by="year")
    tallies = {drug: over_time(truth, truth.resistance, drug, truth.sheet, "year") for drug in DRUGS}
    places = {drug: check_curve(chart, tallies[drug], chart.key[drug], drug=drug) for drug in DRUGS}
    assert visitor.samples_at(chart, *places["antibody B"]["2021"]) == named(tallies["antibody B"], "2021").carriers


@pytest.mark.long
def test_resistance_in_panels(visitor, truth):
    chart = visitor.chart("trend", "/resistance", by="month", group_by="country")
    tallies, places = check_panels(chart, truth, truth.resistance, "drug", DRUGS, "month")
    key = "antibody A", "Australia"
    assert visitor.samples_at(chart, *places[key]["2020-07"]) == named(tallies[key], "2020-07").carriers


@pytest.mark.long
def test_resistance_of_many_groups(visitor, truth):
    chart = visitor.chart("trend", "/resistance", by="month", group_by="pangoLineage", to="2020")
    place, resistant = check_lineages(chart, truth, truth.resistance, "antibody A")
    assert visitor.samples_at(chart, *place) == resistant


@pytest.mark.long
def test_trajectory(visitor, truth):
    mutations, dated = ["S:S477N", "S:N501Y", "S:D614G"], set(truth.dates)
    first, second = (truth.tally(mutation, dated) for mutation in mutations[:2])
    chosen = {min(first.carriers), min(second.carriers), min(dated - first.covered), min(truth.between(last="2020-01"))}
    names = sorted(chosen, key=truth.dates.get)
    chart = visitor.chart("trajectory", "/trajectory", sample=names, mutation=mutations)
    assert len(chart.marks("rect")) == len(names) * len(mutations)
    places = {}
    for mutation in mutations:
        tally = truth.tally(mutation, names)
        cells = sorted(chart.marks("rect", mutation=mutation), key=lambda cell: cell.x)
        across, down = chart.axes_of(cells[0])
        assert across.title == "By date"
        for name, cell, label, box in zip(names, cells, across.labels, across.boxes, strict=True):
            assert label == f"{truth.dates[name]} ({name})"
            assert cell.x == pytest.approx(box.left, abs=12), "a slanted label starts over its column"
            assert cell.y == near(down.place_of_label(mutation))
            if name in tally.carriers:
                assert channels(cell.fill) == pytest.approx(chart.colour_of(1), abs=4)
            else:
                assert cell.fill == chart.key["Absent (0%)" if name in tally.covered else "Unread"]
            places[name] = cell.x, cell.y
    visitor.go(chart, *places[names[1]])
    assert visitor.page.inner_text("h1") == names[1]


@pytest.mark.long
def test_where_a_genome_was_read(visitor, truth):
    """The page is of one sample, so its marks lead nowhere."""
    name = "OU393427"
    chart, read = visitor.chart("depth", "/sample", name=name), truth.read(name)
    cells = chart.marks("rect")
    starts = [int(cell.about["start"]) for cell in cells]
    assert starts[0] == 1
    assert all(before.box.right >= after.box.left for before, after in pairwise(cells)), "there are gaps"
    for cell, start, end in zip(cells, starts, [*starts[1:], len(read)], strict=True):
        across, _ = chart.axes_of(cell)
        assert across.title == "Position on NC_045512.2"
        assert cell.box.span(True) == near((across.place(start), across.place(end)))
        assert channels(cell.fill) == pytest.approx(chart.colour_of(read[start:end].mean()), abs=6), start


@pytest.mark.long
def test_depth_of_reads(context, real_server, real_store):
    """Judged by samtools, between two primers. The page is of one sample, so its line leads nowhere."""
    reads = real_data("sars2-nanopore-amplicon/sars-cov-2_v5.3.2.bam")
    counted = subprocess.run(
        [program("samtools"), "depth", "-aa", "-J", "-q13", reads], capture_output=True, check=True
    )
    depths = [0, *(int(line.split()[2]) for line in counted.stdout.splitlines())]
    with Visitor(context[0], (real_server, real_store), touch=context[1]) as visitor:
        chart = visitor.chart("depth", "/sample", name=READS_SAMPLE, region="21971-22150")
    (line,) = chart.marks("line")
    across, down = chart.axes_of(line)
    assert (across.title, down.title) == ("Position", "Mean depth")
    assert len(set(depths[21971:22151])) > 5
    xs, ys = np.transpose(line.corners)
    for position in range(21971, 22151):
        steps = abs(xs - across.place(position)) <= TOLERANCE
        assert (abs(ys[steps] - down.place(depths[position])) <= TOLERANCE).any(), position


@pytest.mark.long
def test_a_chart_that_fails_halfway_is_not_shown(explorer):
    """Vega meets the format of dates on an axis of numbers only as it draws."""
    across = {"field": "n", "type": "quantitative", "axis": {"format": "%Y"}}
    spec = {"data": {"values": [{"n": 1}]}, "mark": "point", "encoding": {"x": across}, "width": 200}
    explorer.page.route("**/api/samples/chart*", lambda route: route.fulfill(json={"version": 3, "spec": spec}))
    explorer.open("/", to="2020-02")
    assert "The chart could not be drawn" in explorer.page.inner_text("#samples .status")
    assert not explorer.page.is_visible("#samples figure")
    explorer.problems.clear()
