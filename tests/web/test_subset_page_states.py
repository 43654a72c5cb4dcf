"""The page VCF subsets while things change around it: withdrawals, removed results, Back, and signing in."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mutstore
from tests.builders import mutated, new_store, run, write_fasta
from tests.subset.jobs import run_job
from tests.subset.stored import _no_worker_starts, finished  # noqa: F401
from tests.web.browsing import Explorer
from tests.web.serving import serving
from tests.web.subsetting import FILTER, HOSTILE_SAMPLES, HOSTILE_TABLE, downloaded, fill_store
from tests.web.test_subset_page import PATIENCE, previewed

pytestmark = pytest.mark.long


@contextmanager
def served(folder, *options):
    """No worker runs, so a test runs each job itself."""
    fill_store(address := str(folder / "mutstore.db"), folder)
    run("token", "add", "first", "--store", address)
    with mutstore.open(address) as store, serving(address, "--no-worker", *options) as url:
        yield store, url, address


@pytest.fixture(scope="module")
def default_server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("states")) as server:
        yield server


@pytest.fixture(scope="module")
def token_server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("tokens"), "--require-token") as server:
        yield server


@pytest.fixture
def store(default_server):
    return default_server[0]


@pytest.fixture
def tab(browser_context, default_server):
    with Explorer(browser_context, *default_server[1:]) as tab:
        yield tab


@pytest.fixture
def visitor(browser, token_server):
    """With cookies of its own."""
    with browser.new_context() as context, Explorer(context, *token_server[1:]) as tab:
        tab.refusals = {401}
        yield tab


def row_of(tab, job):
    return tab.page.locator("#jobs tbody tr", has=tab.page.locator(f'[data-column="id"][data-value="{job}"]'))


def by_name(tab, names=HOSTILE_SAMPLES):
    tab.page.get_by_label("By name").check()
    tab.page.get_by_label("Sample names", exact=True).fill("\n".join(names))


def submit(tab):
    tab.page.get_by_role("button", name="Submit the job").click()
    return int(tab.page.locator("#submit-remarks p").inner_text().split()[1])


def download(tab, job):
    with tab.page.expect_download() as saved:
        row_of(tab, job).get_by_text("Download").click(timeout=PATIENCE)
    return downloaded(Path(saved.value.path()).read_bytes())


def new_token(tab, name, *options):
    name = f"{name}-{tab.page.context.browser.browser_type.name}"  # the browsers share a store
    return run("token", "add", name, *options, "--store", tab.store).stdout.strip()


def sign_in(tab, token):
    tab.page.get_by_label("Token", exact=True).fill(token)
    tab.follow(tab.page.get_by_role("button", name="Sign in", exact=True).click)


def test_a_withdrawn_sample_is_left_out_and_an_older_result_says_that_it_holds_it(tab, store):
    gone, staying = HOSTILE_SAMPLES
    older = finished(store, samples=HOSTILE_SAMPLES)
    tab.open("/subsets")
    assert "withdrawn" not in row_of(tab, older).inner_text()
    store.withdraw(gone, reason="a test")
    try:
        warning = f"holds withdrawn samples: {gone}."
        expect(row_of(tab, older)).to_contain_text(warning, timeout=PATIENCE)
        assert download(tab, older)[0].split("\t")[9:] == HOSTILE_SAMPLES
        expect(tab.page.locator("#jobs-remarks")).to_contain_text(warning)
        by_name(tab)
        assert previewed(tab) == [staying]
        expect(tab.page.locator("#samples-remarks")).to_have_text(f"Left out, since they are withdrawn: {gone}.")
        run_job(store, newer := submit(tab))
        assert download(tab, newer)[0].split("\t")[9:] == [staying]
        expect(tab.page.locator("#jobs-remarks")).to_be_empty()
        tab.check_accessible()
        tab.check_fits()
    finally:
        store.reinstate(gone)


def test_a_result_with_no_record_or_an_unknown_contig_has_its_warning_in_its_row(tab, store):
    pipes = ("view -r 1", "view -r 1:900-999", "view -r 1,chrNone")
    plain, empty, partial = (finished(store, pipe, samples=HOSTILE_SAMPLES) for pipe in pipes)
    tab.open("/subsets")
    expect(row_of(tab, empty)).to_contain_text("no record passed")
    expect(row_of(tab, partial)).to_contain_text("no source has a record on chrNone")
    states = [row_of(tab, job).locator('[data-column="state"]') for job in (plain, empty, partial)]
    assert ["warning" in state.inner_text() for state in states] == [False, True, True]
    green, *others = (state.evaluate("cell => getComputedStyle(cell).color") for state in states)
    assert green not in others


@pytest.mark.parametrize("gap", [0, 70, 150, 300])
def test_a_double_click_makes_one_job(tab, store, gap):
    tab.open("/subsets")
    by_name(tab)
    previewed(tab)
    before = len(list(store.tasks(limit=100)))
    # Timed in the page, so that a busy machine does not stretch the gap.
    tab.page.get_by_role("button", name="Submit the job").evaluate(
        "(button, gap) => new Promise(done => { button.click(); setTimeout(() => done(button.click()), gap) })", gap
    )
    expect(tab.page.locator("#submit-remarks")).to_contain_text("is submitted", timeout=PATIENCE)
    tab.page.get_by_label("Pipe of bcftools").fill("view -v snps")
    previewed(tab)
    submit(tab)
    assert [row["command"] for row in store.tasks(limit=100)][::-1][before:] == ["view -s", "view -v snps"]


def test_the_same_job_can_be_submitted_again_after_a_pause(tab):
    tab.open("/subsets")
    by_name(tab)
    first = submit(tab)
    tab.page.wait_for_timeout(2100)
    tab.page.get_by_role("button", name="Submit the job").click()
    expect(tab.page.locator("#submit-remarks")).to_contain_text(f"Job {first + 1} is submitted", timeout=PATIENCE)


def test_after_back_the_form_is_as_it_was_left(tab):
    page = tab.page
    tab.open("/subsets")
    page.get_by_label("Metadata filter").fill(FILTER)
    page.get_by_label("Metadata table").select_option(HOSTILE_TABLE)
    by_name(tab)
    page.get_by_label("Pipe of bcftools").fill("view -v snps")
    page.get_by_label("Combine the files first").check()
    previewed(tab)
    page.goto(f"{tab.url}/versions")
    page.go_back()
    assert previewed(tab) == HOSTILE_SAMPLES
    expect(page.get_by_label("By name")).to_be_checked()
    assert page.locator("[data-mode]:visible").evaluate_all("parts => parts.map(p => p.dataset.mode)") == ["samples"]
    expect(page.get_by_label("Pipe of bcftools")).to_have_value("view -v snps")
    expect(page.get_by_label("Metadata filter")).to_have_value(FILTER)
    expect(page.get_by_label("Metadata table")).to_have_value(HOSTILE_TABLE)
    expect(page.get_by_label("Combine the files first")).to_be_checked()


def test_a_download_of_a_removed_result_or_log_gives_a_message(tab, store):
    page, tab.refusals, saved = tab.page, {404}, []
    page.on("download", lambda file: saved.append(file))
    job = finished(store, samples=HOSTILE_SAMPLES)
    tab.open("/subsets")
    row_of(tab, job).get_by_role("button", name="Log of job").click()
    page.get_by_text("Download the log").wait_for()
    store.remove_files(f"result_of_job_{job}.vcf.gz", f"result_of_job_{job}.log")
    page.get_by_text("Download the log").click()
    expect(page.get_by_role("dialog")).to_contain_text("its log was removed", timeout=PATIENCE)
    page.keyboard.press("Escape")
    row_of(tab, job).get_by_text("Download").click()
    expect(page.locator("#jobs-remarks")).to_contain_text(f"result_of_job_{job}.vcf.gz was removed", timeout=PATIENCE)
    expect(page.locator("#jobs-remarks")).to_be_in_viewport()
    assert not saved


def test_a_download_after_the_sign_in_has_ended_leads_to_signing_in(visitor, token_server):
    page, saved = visitor.page, []
    page.on("download", lambda file: saved.append(file))
    job = finished(token_server[0], samples=HOSTILE_SAMPLES)
    visitor.open("/subsets")
    sign_in(visitor, token := new_token(visitor, "downloader"))
    link = row_of(visitor, job).get_by_text("Download").element_handle()
    page.context.clear_cookies()
    link.evaluate("link => link.click()")  # the list may notice first, and hide the row
    expect(page.locator("#jobs-remarks")).to_contain_text("Your sign-in has ended", timeout=PATIENCE)
    assert not saved
    visitor.follow(page.locator("#jobs-remarks").get_by_text("Sign in again").click)
    sign_in(visitor, token)
    assert download(visitor, job)[0].split("\t")[9:] == HOSTILE_SAMPLES


def test_sign_in_again_works_after_following_a_job(visitor):
    page = visitor.page
    visitor.open("/subsets")
    sign_in(visitor, token := new_token(visitor, "follower", "--submit"))
    by_name(visitor)
    previewed(visitor)
    submit(visitor)
    page.get_by_text("Follow it below").click()
    expect(page.locator("#jobs")).to_be_focused()
    page.context.clear_cookies()
    again = page.locator("#jobs .status").get_by_text("Sign in again")
    again.wait_for(timeout=PATIENCE)
    visitor.follow(again.click)
    sign_in(visitor, token)
    assert previewed(visitor) == HOSTILE_SAMPLES


def test_a_reader_can_give_another_token_and_keeps_the_form(visitor):
    page = visitor.page
    visitor.open("/subsets")
    sign_in(visitor, new_token(visitor, "reader"))
    by_name(visitor)
    previewed(visitor)
    visitor.follow(page.get_by_role("link", name="sign in", exact=True).click)
    expect(page.locator("main")).to_contain_text("You are signed in as reader")
    visitor.check_accessible()
    sign_in(visitor, new_token(visitor, "writer", "--submit"))
    assert previewed(visitor) == HOSTILE_SAMPLES
    expect(row_of(visitor, submit(visitor))).to_contain_text("writer", timeout=PATIENCE)


def test_a_tables_download_after_the_sign_in_has_ended_leads_to_signing_in(browser, tmp_path):
    with new_store(address := str(tmp_path / "a.db"), tmp_path) as store:
        store.load(write_fasta(tmp_path / "a.fasta", {"a": mutated(100)}))
    run("token", "add", "first", "--store", address)
    with (
        serving(address, "--no-worker", "--require-token") as url,
        browser.new_context() as context,
        Explorer(context, url, address) as visitor,
    ):
        page, saved, visitor.refusals = visitor.page, [], {401}
        visitor.open("/versions")
        sign_in(visitor, new_token(visitor, "saver"))
        page.on("download", lambda file: saved.append(file))
        (link := page.get_by_role("link", name="as CSV").first).wait_for()
        page.context.clear_cookies()
        link.click()
        visitor.follow(page.get_by_text("Sign in again").first.click)
        expect(page.get_by_label("Token", exact=True)).to_be_visible()
        assert not saved
