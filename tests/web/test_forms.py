"""What a person fills in is kept, follows the address, or gets a message beside it."""

import pytest
from playwright.sync_api import expect

from tests.web.browsing import READS_SAMPLE

pytestmark = pytest.mark.long


def press(explorer, button):
    explorer.follow(explorer.page.get_by_role("button", name=button, exact=True).click)


@pytest.mark.parametrize("by_filters", [True, False])
@pytest.mark.parametrize(
    ("path", "button", "name", "value"),
    [
        ("/compare", "Compare", "a_from", "2020-06"),
        ("/rising", "Show", "weeks", "30"),
        ("/trajectory", "Show", "sample", READS_SAMPLE),
    ],
)
def test_the_form_and_the_filters_keep_each_other(explorer, by_filters, path, button, name, value):
    explorer.open(path)
    explorer.page.fill(f"#ask-{name}", value)
    explorer.page.fill("#ask-from", "2020-03")
    press(explorer, "Apply filters" if by_filters else button)
    assert (explorer.parameters()[name], explorer.parameters()["from"]) == ([value], ["2020-03"])
    command = explorer.page.locator(f"#{path[1:]} .recipe pre").first.text_content()
    assert f"--{name.replace('_', '-')} {value} " in command
    assert "--from 2020-03 " in command


@pytest.mark.parametrize(
    ("path", "control", "value"),
    [("/frequency", "by", "year"), ("/rising", "gene", "N"), ("/genome", "min_frequency", "0.5")],
)
def test_after_back_the_controls_follow_the_address(explorer, path, control, value):
    page = explorer.page
    explorer.open(path, mutation="S:D614G")
    page.get_by_text("Fraction, depth, repeats and version").click()
    before = page.input_value(f"#ask-{control}")
    page.select_option(f"#ask-{control}", value)
    page.fill("#ask-min_fraction", "0.9")
    page.get_by_label("Count mixed calls").check()
    press(explorer, "Show")
    page.evaluate("history.back()")
    expect(page.locator("body")).to_have_attribute("data-filters", "{}", timeout=30_000)
    page.wait_for_load_state()
    explorer.settle()
    expect(page.locator(f"#ask-{control}")).to_have_value(before)
    expect(page.locator("#ask-min_fraction")).to_have_value("")
    expect(page.get_by_label("Count mixed calls")).not_to_be_checked()


def test_a_search_for_a_place_filters_the_page_at_hand(explorer):
    explorer.open("/frequency", mutation="S:D614G", by="year")
    explorer.page.fill("#search", "australia")
    explorer.follow(lambda: explorer.page.press("#search", "Enter"))
    assert explorer.parameters() == {"mutation": ["S:D614G"], "by": ["year"], "where": ["country=Australia"]}
    explorer.check_rows(
        "frequency", explorer.cli("frequency", "S:D614G", "--by", "year", "--where", "country=Australia")
    )


def test_samples_that_lack_the_field_they_were_sorted_by(explorer):
    explorer.open("/samples")
    explorer.page.get_by_role("button", name="Country", exact=True).click()
    explorer.settle()
    explorer.page.fill("#ask-where", "IsNull(country)")
    press(explorer, "Apply filters")
    assert explorer.parameters()["samples.sort"] == ["country"]
    expected = explorer.cli("samples", "--where", "IsNull(country)")
    assert [row["sample"] for row in explorer.rows("samples")] == [row["sample"] for row in expected] != []


def test_any_table_outlives_the_column_it_was_sorted_by(explorer):
    explorer.refusals = {400}
    explorer.open("/frequency", {"frequency.sort": "-country"}, mutation="S:D614G", by="year")
    explorer.check_rows("frequency", explorer.cli("frequency", "S:D614G", "--by", "year"))


@pytest.mark.parametrize("button", ["Apply filters", "Show"])
def test_a_bad_value_is_unfolded_with_a_message(explorer, button):
    page = explorer.page
    explorer.open("/rising")
    fold = page.get_by_text("Fraction, depth, repeats and version")
    fold.click()
    page.fill("#ask-min_fraction", "50")
    fold.click()
    page.get_by_role("button", name=button).click()
    expect(page.locator("#ask-min_fraction")).to_be_focused()
    expect(page.locator("#min_fraction-problem")).to_contain_text("Least allele fraction")
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type("0.5")
    expect(page.locator("#min_fraction-problem")).to_have_count(0)
    press(explorer, button)
    assert explorer.parameters()["min_fraction"] == ["0.5"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("as_of", "99", "no version 99"), ("from", "spring", "“Collected from” 'spring'"), ("min_fraction", "0.001", "")],
)
def test_what_the_store_refuses_is_shown_at_its_control(explorer, name, value, message):
    explorer.refusals = {400}
    explorer.open("/frequency", {name: value}, mutation="S:D614G")
    expect(explorer.page.locator(f"#{name}-problem")).to_be_visible()
    expect(explorer.page.locator(f"#{name}-problem")).to_contain_text(message)


@pytest.mark.parametrize("button", ["Apply filters", "Show"])
def test_a_value_needs_its_field_and_loses_its_spaces(explorer, button):
    page = explorer.page
    explorer.open("/frequency", mutation="S:D614G")
    page.fill("#ask-pick_value", "Australia ")
    page.locator("#ask-pick_value").blur()
    page.get_by_role("button", name=button).click()
    expect(page.locator("#pick_field-problem")).to_contain_text("Choose the field that has the value “Australia”")
    explorer.check_accessible()
    page.select_option("#ask-pick_field", "country")
    press(explorer, button)
    assert explorer.parameters()["where"] == ["country=Australia"]


def test_a_sample_s_name_loses_its_spaces(explorer):
    explorer.refusals = {404}
    explorer.open("/sample", name="nobody")
    explorer.page.fill("#ask-name", f" {READS_SAMPLE} ")
    explorer.follow(lambda: explorer.page.press("#ask-name", "Enter"))
    assert explorer.page.inner_text("h1") == READS_SAMPLE
