"""The page VCF subsets in a browser, on a store with no reference and the worker that `serve` runs."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

import mutstore
from mutstore.web.api.subsets import MOST_SHOWN
from tests.web.browsing import Explorer
from tests.web.serving import serving
from tests.web.subsetting import (
    FILTER,
    HOSTILE_FILE,
    HOSTILE_SAMPLES,
    HOSTILE_TABLE,
    PIPE,
    SELECTED,
    by_bcftools,
    downloaded,
    fill_store,
)

PATIENCE = 60_000  # milliseconds


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subset-page")
    fill_store(store := str(folder / "mutstore.db"), folder)
    with serving(store) as url:
        yield url, store


@pytest.fixture
def tab(browser_context, served):
    with Explorer(browser_context, *served) as tab:
        tab.open("/")
        yield tab


def previewed(tab, state="ready"):
    tab.page.locator(f'#preview[data-state="{state}"]').wait_for()
    return tab.page.locator("#preview .names li").all_text_contents()


def submitted(tab, pipe):
    """The new job's row."""
    tab.page.get_by_label("Pipe of bcftools").fill(pipe)
    tab.page.get_by_role("button", name="Submit the job").click()
    return tab.page.locator("#jobs tbody tr", has_text=pipe)


def test_a_subset_is_previewed_submitted_followed_and_downloaded(tab, tmp_path):
    page = tab.page
    page.get_by_label("Metadata filter").fill(FILTER)
    assert previewed(tab) == sorted(name for of_file in SELECTED.values() for name in of_file)
    assert page.locator("#preview .summary").inner_text() == "3 samples in 2 files"
    row = submitted(tab, PIPE)
    with page.expect_download(timeout=PATIENCE) as download:
        row.get_by_text("Download").click(timeout=PATIENCE)
    assert downloaded(Path(download.value.path()).read_bytes()) == by_bcftools(tmp_path)
    tab.check_rows("dimensions", tab.cli("dimensions", "show"))
    tab.check_accessible()
    row.get_by_role("button", name="Log of job").click()
    expect(page.get_by_role("dialog")).to_contain_text(PIPE, timeout=PATIENCE)
    page.keyboard.press("Escape")
    tab.check_fits()


def test_names_stay_text_and_mistakes_show_beside_their_fields(tab):
    page, tab.refusals = tab.page, {400}
    page.get_by_label("Metadata table").select_option(HOSTILE_TABLE)
    page.get_by_label("Pipe of bcftools").fill("view -o '<b>'")
    assert previewed(tab) == HOSTILE_SAMPLES
    assert HOSTILE_FILE in page.locator("#preview table").inner_text()
    assert "Unsupported bcftools view option" in page.locator("#command-remarks").inner_text()
    page.get_by_label("From a list file").check()
    page.get_by_label("A text file").set_input_files({"name": "a", "mimeType": "text/plain", "buffer": b"<i>nobody\n"})
    assert previewed(tab, "error") == []
    assert "<i>nobody" in page.locator("#list-remarks").inner_text()


@pytest.mark.long
def test_a_failure_is_shown_in_its_row(tab):
    tab.page.get_by_label("By name").check()
    tab.page.get_by_label("Sample names", exact=True).fill("\n".join(HOSTILE_SAMPLES))
    row = submitted(tab, "view -i 'NO_SUCH_TAG>1'")
    expect(row.locator(".problem")).to_contain_text("NO_SUCH_TAG", timeout=PATIENCE)
    assert row.get_by_text("Download").count() == 0
    tab.check_accessible()


@pytest.mark.long
def test_a_waiting_job_is_cancelled(browser_context, tmp_path):
    fill_store(store := str(tmp_path / "mutstore.db"), tmp_path)
    with serving(store, "--no-worker") as url, Explorer(browser_context, url, store) as tab:
        tab.open("/subsets")
        row = submitted(tab, PIPE)
        row.get_by_role("button", name="Cancel job 1").click()
        expect(row.locator(".problem")).to_have_text("cancelled", timeout=PATIENCE)
        assert [job["error"] for job in tab.cli("task-history", "project")] == ["cancelled"]


@pytest.mark.long
def test_the_query_of_the_other_pages_selects_loaded_samples(explorer):
    explorer.open("/subsets", where="S:S477N")
    expected = sorted(row["sample"] for row in explorer.cli("samples", "--where", "S:S477N"))
    assert expected
    assert previewed(explorer) == expected[:MOST_SHOWN]
    assert "built from stored calls" in explorer.page.locator("#preview").inner_text()


@pytest.mark.long
def test_an_empty_store_says_how_to_begin(browser_context, tmp_path):
    mutstore.init(store := str(tmp_path / "mutstore.db")).close()
    with serving(store) as url, Explorer(browser_context, url, store) as tab:
        tab.open("/")
        assert previewed(tab, "waiting") == []
        assert "mutstore files upload" in tab.page.locator(".welcome").inner_text()
        assert [tab.state(panel) for panel in ("jobs", "dimensions", "files")] == ["empty"] * 3
