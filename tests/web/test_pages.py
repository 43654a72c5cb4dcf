"""The shell, and the pages Overview, Frequency, Compare and Rising, in a real browser against the command line."""

import pytest
from playwright.sync_api import expect

from mutstore.web.pages.filter_bar import split_query, with_field_value
from tests.builders import mutated, new_store, parsed, write_fasta
from tests.web.browsing import MARKUP, MARKUP_SAMPLE, Explorer
from tests.web.serving import serving


def dot(explorer, *words):
    return explorer.page.locator("#frequency .mark-symbol path" + "".join(f'[aria-label*="{w}"]' for w in words))


@pytest.mark.long
def test_overview(explorer):
    explorer.open("/", to="2020")
    commonest = explorer.cli("mutations", "--amino-acids", "--to", "2020")
    explorer.check_rows("commonest", sorted(commonest, key=lambda row: -int(row["count"])))
    august = next(row for row in explorer.cli("samples", "--by", "month") if row["period"] == "2020-08")
    explorer.page.locator('#samples path[aria-label*="period: 2020-08"]').hover()
    assert explorer.page.locator(".tooltip dd").all_inner_texts() == ["2020-08", august["total"]]
    assert explorer.state("rising") == "ready"
    explorer.check_accessible()
    explorer.check_fits()


def test_frequency_and_the_samples_behind_a_point(explorer):
    page, names = explorer.page, ["S:S477N", "S:D614G & N:R203K"]
    explorer.open("/frequency", mutation=names, by="month", to="2020")
    expected = explorer.cli("frequency", *names, "--by", "month", "--to", "2020")
    explorer.check_rows("frequency", expected)
    with page.expect_download() as download:
        page.locator("#frequency").get_by_text("TSV").click()
    assert [row["count"] for row in parsed(download.value.path().read_text())] == [row["count"] for row in expected]
    assert "mutstore frequency S:S477N" in page.locator("#frequency .recipe").text_content()

    dot(explorer, "S:S477N", "period: 2020-07").click()
    explorer.settle()
    carriers = explorer.cli("samples", "--where", "S:S477N", "--from", "2020-07", "--to", "2020-07")
    explorer.check_rows("point", carriers)
    explorer.follow(page.reload)
    expect(page.locator("#point .pager")).to_contain_text(f"of {len(carriers)}")
    page.locator("#point").get_by_text("Next").press("Enter")
    explorer.settle()
    explorer.check_rows("point", carriers[20:])
    assert explorer.parameters()["point.page"] == ["2"]
    explorer.check_accessible()
    explorer.check_fits()


@pytest.mark.long
def test_search_by_keyboard_and_markup_stays_text(explorer):
    page = explorer.page
    explorer.open("/compare")
    page.locator("#search").fill("<img")
    expect(page.get_by_role("option", name="<img")).to_contain_text(MARKUP)
    page.keyboard.press("ArrowDown")
    explorer.follow(lambda: page.keyboard.press("Enter"))
    expect(page.locator(".chip")).to_contain_text("<img src=x")
    page.locator("#search").fill("S:D614G")
    explorer.follow(lambda: page.keyboard.press("Enter"))
    page.get_by_label("Split by").select_option("division")
    explorer.follow(page.get_by_role("button", name="Show").click)
    assert [(row["division"], row["total"]) for row in explorer.rows("frequency")] == [(MARKUP, "1")]
    dot(explorer, "period: 2020-08").hover()
    expect(page.locator(".tooltip")).to_contain_text(MARKUP)
    page.locator('#frequency td[data-column="count"] a').press("Enter")
    explorer.settle()
    assert [row["sample"] for row in explorer.rows("point")] == [MARKUP_SAMPLE]
    assert not page.locator("main img, main b, .tooltip img").count()


@pytest.mark.long
def test_compare_and_rising(explorer):
    page = explorer.page
    explorer.open("/compare")
    page.get_by_label("Collected to").fill("2020")
    page.get_by_role("group", name="Side A").get_by_label("From").fill("2020-06")
    explorer.follow(page.get_by_role("button", name="Compare").click)
    explorer.check_rows("compare", explorer.cli("compare", "--a-from", "2020-06", "--to", "2020", "--amino-acids"))
    explorer.check_accessible()
    explorer.follow(page.get_by_role("link", name="Rising", exact=True).click)
    rising = explorer.cli("rising", "--to", "2020", "--amino-acids")
    explorer.check_rows("rising", rising)
    page.get_by_role("button", name="Growth a week").click()
    explorer.settle()
    assert float(explorer.rows("rising")[0]["growth"]) == pytest.approx(max(float(r["growth"]) for r in rising), 1e-4)
    explorer.check_accessible()
    explorer.check_fits()


def test_a_mistake_is_shown_and_a_panel_recovers(explorer):
    page, explorer.refusals = explorer.page, {400, 503}
    explorer.open("/frequency", where="country=Australia & & x", to="2020")
    expect(page.locator("#where-problem")).to_contain_text("^")
    assert explorer.state("commonest") == "error"
    page.route("**/api/mutations*", lambda route: route.fulfill(status=503), times=1)
    page.get_by_text("Clear all").click()
    expect(page.locator("#commonest")).to_have_attribute("data-state", "down")
    expect(page.locator("#commonest")).to_have_attribute("data-state", "ready")
    assert not explorer.parameters()


@pytest.mark.long
def test_a_new_store_says_what_to_do(browser_context, tmp_path):
    address = str(tmp_path / "new.db")
    with new_store(address, tmp_path) as store, serving(address) as url, Explorer(browser_context, url, address) as tab:
        for path in ("/", "/frequency", "/rising", "/compare"):
            tab.open(path)
            expect(tab.page.locator("main")).to_contain_text("mutstore load")
        store.load(write_fasta(tmp_path / "one.fasta", {"one": mutated(100)}), date="2021-03-04", workers=1)
        tab.open("/")
        expect(tab.page.locator(".notice")).to_contain_text("mutstore annotate")
        tab.check_rows("commonest", tab.cli("mutations"))


@pytest.mark.parametrize(
    ("query", "value", "result"),
    [
        ("", "A", "lab=A"),
        ("lab=A & 3T", "B c", "(lab=A | lab='B c') & 3T"),
        ("(lab=A | lab=B)", "B", "(lab=A | lab=B)"),
        ("3T or 4T", "it's", "(3T or 4T) & lab='it''s'"),
        ("(lab=A & 3T)", "B", "(lab=A & 3T) & lab=B"),
        ("(lab=A AND 3T)", "B", "(lab=A AND 3T) & lab=B"),
        ("lab=A AND 3T", "B", "(lab=A | lab=B) & 3T"),
    ],
)
def test_picking_a_value(query, value, result):
    assert with_field_value(query, "lab", value) == result


def test_a_chip_is_a_whole_term():
    assert split_query("a='x & y' & [1-of: 3T & 4T, 5T] & !(b | c)") == ["a='x & y'", "[1-of: 3T & 4T, 5T]", "!(b | c)"]
