"""Genome, Resistance, Samples, Sample, Trajectory and Versions, in a browser and against the command line."""

import json
import re

import pytest

import mutstore
from mutstore.web.app import create_app
from tests.builders import GENOME, mutated, new_store, random_bases, run, write_fasta
from tests.web.browsing import MARKUP, MARKUP_SAMPLE, READS_SAMPLE


def check_page(explorer):
    assert not explorer.page.locator('.panel:not([data-state="ready"]):not([data-state="empty"])').count()
    assert not explorer.page.locator("main img, main b").count()
    explorer.check_accessible()
    explorer.check_fits()


def answer(explorer, path, **parameters):
    return explorer.page.request.get(f"{explorer.url}/api/{path}", params=parameters).json()


@pytest.mark.long
def test_genome_agrees_with_mutations_depth_and_frequency(explorer):
    explorer.open("/genome", gene="S", min_frequency="0.01", to="2021")
    listed = explorer.cli("mutations", "--amino-acids", "--gene", "S", "--min-frequency", "0.01", "--to", "2021")
    explorer.check_rows("mutations", listed)
    drawn = answer(explorer, "genome/chart", gene="S", amino_acids="true", min_frequency=0.01, to=2021)["spec"]
    marks = {mark["mutation"]: mark for mark in drawn["datasets"]["mutations_0"]}
    assert {name: str(mark["count"]) for name, mark in marks.items()} == {r["mutation"]: r["count"] for r in listed}
    assert marks["S:D614G"]["position"] == 23403
    assert explorer.page.locator("#genome svg text", has_text="S:D614G").count() == 1
    windows = explorer.cli("depth", "21563-25384", "--by", "all", "--to", "2021")
    shares = [float(row["share"]) for row in windows]
    for window in drawn["datasets"]["read_0"]:
        in_window = shares[window["start"] - 21563 : window["stop"] - 21562]
        assert (window["mean"], window["lowest"]) == pytest.approx(
            (sum(in_window) / len(in_window), min(in_window)), abs=1e-5
        )

    (july,) = explorer.cli("frequency", "S:S477N", "--from", "2020-07", "--to", "2020-07")
    cell = explorer.page.locator('#over-time path[aria-label*="S:S477N"][aria-label*="2020-07"]')
    assert f"covered: {july['covered']}" in cell.get_attribute("aria-label")
    explorer.follow(cell.click)
    assert explorer.page.inner_text("#samples-title") == "Samples that carry S:S477N, collected in 2020-07"
    assert len(explorer.rows("samples")) == int(july["count"])
    explorer.follow(explorer.page.get_by_role("link", name="Unread", exact=True).click)
    assert explorer.page.inner_text("#samples-title") == "Samples not read at S:S477N, collected in 2020-07"
    assert len(explorer.rows("samples")) == int(july["total"]) - int(july["covered"])


@pytest.mark.long
def test_genome_zooms_by_drag_keyboard_and_gene(explorer):
    page = explorer.page
    explorer.open("/genome", amino_acids="false", to="2021")
    left, right = (page.locator(f'#genome path[aria-label*="{name}"]').last for name in ("C14408T", "A23403G"))
    right.scroll_into_view_if_needed()
    left, right = left.bounding_box(), right.bounding_box()
    page.mouse.move(left["x"] - 20, left["y"] + 20)
    page.mouse.down()
    page.mouse.move(right["x"] + 20, right["y"] + 20, steps=3)
    explorer.follow(page.mouse.up)
    (region,) = explorer.parameters()["region"]
    start, stop = map(int, re.search(r"(\d+)-(\d+)$", region).groups())
    assert 13_000 < start < 14_408 < 23_403 < stop < 25_000
    assert explorer.parameters()["to"] == ["2021"]
    explorer.check_rows("mutations", explorer.cli("mutations", "--region", region, "--to", "2021"))

    explorer.follow(lambda: page.get_by_role("link", name="Move right").press("Enter"))
    half = (stop - start + 1) // 2
    assert explorer.parameters()["region"] == [f"{start + half}-{stop + half}"]
    explorer.follow(page.locator("#genome svg text", has_text=re.compile("^S$")).click)
    assert (explorer.parameters()["gene"], explorer.parameters().get("region")) == (["S"], None)
    check_page(explorer)


@pytest.mark.long
def test_resistance(explorer):
    explorer.open("/resistance", by="year", group_by="division")
    assert "not a clinical interpretation" in explorer.page.inner_text(".notice")
    explorer.check_rows("drugs", explorer.cli("resistance"))
    explorer.check_rows("trend", explorer.cli("resistance", "--by", "year", "--group-by", "division"))
    each = explorer.cli("resistance", "--per-sample", "--group-by", "division")
    explorer.check_rows("samples", sorted(each, key=lambda row: row["status"]))
    check_page(explorer)


@pytest.mark.long
def test_samples_lead_to_a_sample_whose_markup_stays_text(explorer):
    page = explorer.page
    explorer.open("/samples", {"samples.page": 2})
    shown = [(row["sample"], row["date"], row["division"]) for row in explorer.rows("samples")]
    assert shown == [(row["sample"], row["date"], row["division"]) for row in explorer.cli("samples")[50:100]]
    explorer.open("/samples", group=f"division={MARKUP}")
    assert page.inner_text("#samples-title") == f"Samples, with division {MARKUP}"
    check_page(explorer)

    explorer.follow(page.get_by_role("link", name=MARKUP_SAMPLE).click)
    shown = json.loads(run("show", MARKUP_SAMPLE, "--store", explorer.store, "--format", "json").stdout)
    assert page.inner_text("h1") == MARKUP_SAMPLE
    assert page.inner_text("#share-read") == f"{shown['share_read']:.1%}"
    assert {row["field"]: row["value"] for row in explorer.rows("metadata")} == shown["metadata"]
    for part in ("mutations", "amino_acids"):
        calls = sorted(shown[part], key=lambda call: -call["fraction"])
        assert [row["mutation"] for row in explorer.rows(part)] == [call["mutation"] for call in calls[:15]]
    unread = [[int(row["start"]), int(row["stop"])] for row in explorer.rows("unread")]
    assert unread == shown["unread"]["NC_045512.2"][:10]
    check_page(explorer)


@pytest.mark.long
def test_a_sample_of_reads_has_depth_provenance_and_history(explorer):
    explorer.open("/sample", name=READS_SAMPLE, region="21563-25384")
    assert explorer.page.locator("#depth .mark-line path").count() == 1
    download = explorer.page.locator("#depth .downloads").get_by_text("TSV").get_attribute("href")
    drawn = explorer.cli("depth", "21563-25384", "--sample", READS_SAMPLE, "--type", "blocks")
    assert explorer.page.request.get(explorer.url + download).text().splitlines()[1:] == [
        "\t".join(row.values()) for row in drawn
    ]
    assert [row["kind"] for row in explorer.rows("sources")] == ["reads"]
    history = [(row["version"], row["change"], row["reason"]) for row in explorer.rows("history")]
    assert history == [("2", "added", ""), ("3", "revised", "left off the form")]


@pytest.mark.long
def test_trajectory(explorer):
    page = explorer.page
    explorer.open("/trajectory", gene="S", reaching="0.5")
    assert page.locator("#choose").is_visible()
    for name in (READS_SAMPLE, MARKUP_SAMPLE):
        page.get_by_label("Add a sample").fill(name)
        explorer.follow(lambda: page.get_by_label("Add a sample").press("Enter"))
    named = "--sample", READS_SAMPLE, "--sample", MARKUP_SAMPLE
    expected = explorer.cli("trajectory", *named, "--gene", "S", "--amino-acids", "--min-fraction", "0.5")
    explorer.check_rows("trajectory", expected)
    assert page.locator("#trajectory svg text", has_text=MARKUP_SAMPLE).count() == 1
    check_page(explorer)


@pytest.mark.long
def test_versions(explorer):
    page = explorer.page
    explorer.open("/versions")
    explorer.check_rows("versions", explorer.cli("versions")[::-1])
    explorer.check_rows("changes", explorer.cli("diff", 3, 4))  # the samples that the catalogue finds
    explorer.follow(page.get_by_role("link", name="Changes in version 2").click)
    page.get_by_label("Explain the figure of").fill("S:D614G")
    explorer.follow(page.get_by_role("button", name="Compare").click)
    explorer.check_rows("moved", explorer.cli("diff", 1, 2, "S:D614G"))
    assert page.get_by_role("link", name="Explore as of version 1").get_attribute("href") == "/?as_of=1"
    check_page(explorer)


PAGES = ("/genome", "/resistance", "/samples", "/trajectory", "/versions")
ODD_NAME = "hCoV-19/Perú/<i>1 2</i>/2021"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Pages of a store with two contigs, no genes, no dates and no catalogue, whose one sample is withdrawn."""
    folder = tmp_path_factory.mktemp("plain")
    with new_store(folder / "store", folder, {"a": GENOME, "b": random_bases(500, 2)}) as store:
        store.load(write_fasta(folder / "one.fasta", {"one": mutated(100)}), sample=ODD_NAME, workers=1)
        store.withdraw(ODD_NAME, reason="<i>mixed up</i>")
    return create_app(str(folder / "store")).test_client()


def test_a_withdrawn_sample_keeps_its_history(plain):
    page = plain.get("/sample", query_string={"name": ODD_NAME}).text
    assert "&lt;i&gt;mixed up" in page
    assert "<i>" not in page
    assert "as_of=1" in page
    history = plain.get("/api/show", query_string={"name": ODD_NAME, "part": "history"}).json["rows"]
    assert [row["change"] for row in history] == ["added", "withdrawn"]
    assert "85.7%" in plain.get("/sample", query_string={"name": ODD_NAME, "as_of": 1}).text
    assert plain.get("/sample?name=nobody").status_code == 404


def test_pages_help_where_there_is_little_to_show(plain):
    assert "mutstore catalog add" in plain.get("/resistance").text
    spec = plain.get("/api/genome/chart?as_of=1").json["spec"]
    assert [{window["mean"] for window in spec["datasets"][f"read_{n}"]} for n in (0, 1)] == [{1}, {0}]
    assert "No mutation to show" in plain.get("/api/heat_map/chart?as_of=1&format=svg").text
    for path in PAGES:
        for odd in ("", "region=nowhere&gene=x&v1=x&v2=-4&state=x&mutation={0}&by=x&as_of=99&group="):
            assert plain.get(f"{path}?{odd}").status_code == 200


def test_pages_open_on_a_store_with_nothing_in_it(tmp_path):
    mutstore.init(tmp_path / "store").close()
    client = create_app(str(tmp_path / "store")).test_client()
    assert [client.get(path).status_code for path in PAGES] == [200] * len(PAGES)
