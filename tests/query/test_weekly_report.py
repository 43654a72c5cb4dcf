"""The weekly report, on the demo's planted outbreak and on stores that lack what its sections need."""

import re
import shlex
from datetime import timedelta
from html import unescape

import pytest

import mutstore
from mutstore import UsageError
from mutstore.charts.weekly_report import week_before
from tests.builders import mutated, new_store, run, write_fasta, write_sheet


def words_of(path):
    return " ".join(unescape(re.sub(r"<svg.*?</svg>|<[^>]*>", " ", path.read_text(), flags=re.DOTALL)).split())


def test_the_demos_week_is_reported_and_can_be_reproduced(tmp_path):
    run("demo", "--no-serve", cwd=tmp_path)
    folder = tmp_path / "mutstore-demo"
    run("report", "--since", "1", "--where", "site!='no where'", "-o", "week.html", cwd=folder)
    said = words_of(folder / "week.html")
    assert "15 new samples since version 1" in said
    assert "Control NTC: contaminated negative control" in said
    # The first of the patient's visits lies before the weeks of the trends.
    assert "SIM0401 2024-05-30 simulated drug A" in said.partition("New samples with resistance")[2]
    planted = 7 / 18  # the resistant clade's gain in log odds a week
    for name in (r"B\.1", "pol:P301S"):
        low, high = re.search(rf"{name} [^+]*\+\S+ \+(\S+) to \+(\S+)", said).groups()
        assert float(low) < planted < float(high)
    with mutstore.open(folder / "mutstore.db") as store:
        first = re.search(r"collected from (\S+) on", said)[1]
        drug = next(iter(store.resistance(date_from=first)))
        assert f"{drug['drug']} {drug['resistant']} {drug['mixed']} {drug['wild_type']}" in said
        store.withdraw("SIM0401", reason="later")
    run(*shlex.split(said.rpartition("To reproduce this")[2])[1:], cwd=folder)
    assert words_of(folder / "report.html") == said
    assert not re.search(r"<script|<link|\s(src|href)=", (folder / "week.html").read_text())


def test_a_bare_store_gets_a_page_in_which_text_stays_text(new_address, tmp_path):
    text, page = "<script>x('{{7*7}}')</script>", tmp_path / "week.html"
    with new_store(new_address(), tmp_path) as store:
        with pytest.raises(UsageError, match="no samples yet"):
            store.report(page)
        store.load(write_fasta(tmp_path / "a.fasta", {"undated": mutated(100)}))
        store.report(page)
        said = words_of(page)
        assert all(part in said for part in ("1 new sample ", "no clade or lineage", "No mutation", "no catalogue"))
        sheet = write_sheet(tmp_path / "b.tsv", [("b<u>", "2024-01-02", text)], ("sample", "date", "Lineage"))
        store.load(write_fasta(tmp_path / "b.fasta", {"b<u>": mutated(100)[:200]}), metadata=sheet)
        store.report(page, since=1)
        assert "Shares of Lineage Lineage" in words_of(page)
        assert text in words_of(page)
        assert not re.search("<script|<u>", page.read_text())
        store.report(page, since=2)
        assert "No new sample to review" in words_of(page)
        for mistake in ({"since": 3}, {"weeks": 0}, {"field": "absent"}):
            with pytest.raises(UsageError):
                store.report(page, **mistake)
        with pytest.raises(UsageError, match="html"):
            store.report(tmp_path / "week.pdf")


def test_the_week_ends_with_the_reported_version(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path) as store:
        for name in "abc":
            store.load(write_fasta(tmp_path / "a.fasta", {name: mutated(100)}))
        snapshot = store._snapshot()
    assert week_before(snapshot) == 0
    ages = zip(snapshot.log, (8, 6, 0), strict=True)
    snapshot.versions = [version._replace(committed=version.committed - timedelta(days)) for version, days in ages]
    assert week_before(snapshot) == 1


def report_of(folder, *rows, columns=("sample", "date", "lineage")):
    with new_store(folder / "store.db", folder) as store:
        fasta = write_fasta(folder / "a.fasta", {row[0]: mutated(100) for row in rows})
        store.load(fasta, metadata=write_sheet(folder / "a.tsv", rows, columns))
        store.report(folder / "week.html")
    return words_of(folder / "week.html")


@pytest.mark.parametrize(("dates", "period"), [(("2014", "2015"), "2015"), (("2015-02", "2015-03"), "2015-03")])
def test_samples_with_coarse_dates_have_shares(tmp_path, dates, period):
    said = report_of(tmp_path, ("a", dates[0], "B.1"), ("b", dates[1], "B.1"), ("c", dates[1], "B.1"))
    assert re.search(rf"In {period} .* B\.1 3 2 ", said)
    assert "Not in the shares" not in said


def test_undated_samples_have_shares(tmp_path):
    assert " B.1 2 2 " in report_of(tmp_path, ("a", "B.1"), ("b", "B.1"), columns=("sample", "lineage"))


def test_new_samples_outside_the_weeks_are_owned_up_to(tmp_path):
    said = report_of(tmp_path, ("a", "2023-01-02", "B.1"), ("b", "", "B.1"), ("c", "2024-03-25", "B.1"))
    assert "resistance below: 2 of the new samples, undated or collected before 2024-01-02" in said


def test_the_default_field_holds_lineages_of_most_samples(tmp_path):
    rows = [(name, "2024-01-02", "mine" * (name == "a"), "0.99", "4.3", "B.1") for name in "abc"]
    columns = ("sample", "date", "clade", "nextcladeCoverage", "pangolin_version", "typed_lineage")
    assert "Shares of typed_lineage" in report_of(tmp_path, *rows, columns=columns)
