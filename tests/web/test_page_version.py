"""All of an open page stays of one version while the store moves on. The genomes are simulated."""

import pytest
from playwright.sync_api import expect

from tests.builders import mutated, new_store, parsed, substitution, write_fasta
from tests.web.browsing import Explorer
from tests.web.serving import serving

pytestmark = pytest.mark.long

CHANGE = substitution(100)
FIRST = [f"first{number:02}" for number in range(60)]  # the first 30 carry it


@pytest.fixture
def store(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path) as opened:
        genomes = {name: mutated(100 if number < 30 else 200) for number, name in enumerate(FIRST)}
        opened.load(write_fasta(tmp_path / "first.fasta", genomes), date="2021-03-04", workers=1)
        yield opened


@pytest.fixture
def tab(browser_context, store, tmp_path):
    with serving(tmp_path / "store.db") as url, Explorer(browser_context, url, tmp_path / "store.db") as opened:
        yield opened


@pytest.fixture(params=["load", "withdrawal"])
def move_on(request, store, tmp_path):
    """Makes version 2, and gives its number of carriers."""

    def load():
        store.load(write_fasta(tmp_path / "later.fasta", {"added": mutated(100)}), date="2021-03-04", workers=1)
        return 31

    def withdrawal():
        store.withdraw(FIRST[0], reason="mixed up")
        return 29

    return load if request.param == "load" else withdrawal


def click(tab, locator):
    locator.click()
    tab.settle()


def downloaded(tab, panel, form):
    with tab.page.expect_download() as download:
        tab.page.locator(f"#{panel} .downloads").get_by_text(form).click()
    return download.value


def names(tab, panel):
    return [row["sample"] for row in tab.rows(panel)]


def test_downloads_sorting_paging_and_points_stay(tab, move_on):
    page = tab.page
    tab.open("/frequency", mutation=CHANGE, by="month")
    expect(page.locator("#newer")).to_be_hidden()
    carriers = move_on()
    assert [row["count"] for row in parsed(downloaded(tab, "frequency", "TSV").path().read_text())] == ["30"]
    expect(page.locator("#newer")).to_contain_text("now at version 2. This page stays at version 1")
    assert "_v1" in downloaded(tab, "frequency", "SVG").suggested_filename
    click(tab, page.get_by_role("button", name="Carriers"))
    assert [row["count"] for row in tab.rows("frequency")] == ["30"]
    click(tab, page.locator('#frequency td[data-column="count"] a'))
    assert names(tab, "point") == FIRST[:20]
    click(tab, page.locator("#point").get_by_text("Next"))
    assert names(tab, "point") == FIRST[20:30]
    assert "--as-of 1" in page.locator("#point .recipe").text_content()

    tab.follow(page.get_by_role("link", name="Move on to the newest").click)
    assert page.inner_text(".version") == "Data version 2"
    assert [int(row["count"]) for row in tab.rows("frequency")] == [carriers]
    assert "as_of" not in tab.parameters()


def test_a_mark_leads_to_its_own_version(tab, move_on):
    page = tab.page
    tab.open("/genome", by="month")
    carriers = move_on()
    tab.follow(page.locator(f'#over-time path[aria-label*="{CHANGE}"][aria-label*="2021-03"]').first.click)
    assert (page.inner_text(".version"), names(tab, "samples")) == ("Data version 1", FIRST[:30])
    tab.follow(page.locator("#older").get_by_role("link").click)
    assert len(names(tab, "samples")) == carriers


def test_links_name_a_version_only_once_it_is_old(tab, store):
    page = tab.page
    tab.open("/")
    tab.follow(page.locator("#commonest").get_by_role("link", name=CHANGE).click)
    assert tab.parameters() == {"mutation": [CHANGE]}
    tab.open("/samples", mutation=CHANGE)
    store.withdraw(FIRST[0], reason="mixed up")
    tab.follow(page.get_by_role("link", name="Covered", exact=True).click)
    assert (tab.parameters()["as_of"], names(tab, "samples")) == (["1"], FIRST[:50])


def test_the_list_of_versions_stays(tab, move_on):
    tab.open("/versions")
    move_on()
    click(tab, tab.page.get_by_role("button", name="Added"))
    assert [row["version"] for row in tab.rows("versions")] == ["1"]
    expect(tab.page.locator("#newer")).to_be_visible()


@pytest.mark.parametrize("control", ["th[data-column=count] button", ".downloads a"])
def test_a_purge_redraws_the_whole_page(tab, store, control):
    page = tab.page
    tab.open("/frequency", mutation=CHANGE, by="month")
    click(tab, page.locator('#frequency td[data-column="count"] a'))
    store.purge(FIRST[0], reason="consent withdrawn")
    tab.follow(page.locator(f"#frequency {control}").first.click)
    expect(page.locator("#older")).to_contain_text("purged")
    for panel in ("frequency", "point"):
        page.locator(f'#{panel}[data-state="ready"]').wait_for()
    assert [row["count"] for row in tab.rows("frequency")] == ["29"]
    assert names(tab, "point") == FIRST[1:21]
