"""A mutation typed as papers write it leads to what the store has. Nextclade's translations give the counts."""

from collections import defaultdict
from contextlib import ExitStack
from functools import cache

import pytest
from playwright.sync_api import expect

from tests.loading import read_sequences
from tests.needs import real_data
from tests.web.browsing import Explorer
from tests.web.real_stores import flu_store, rsv_store, sars_store
from tests.web.serving import serving

pytestmark = pytest.mark.long

BOXES = ["#search", "#ask-typed"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def start(make, *options):
            address = make(tmp_path_factory.mktemp("typed"), *options)
            return stack.enter_context(serving(address)), address

        yield start


@pytest.fixture
def sars(browser_context, served):
    with Explorer(browser_context, *served(sars_store)) as tab:
        yield tab


@pytest.fixture
def rsv(browser_context, served):
    with Explorer(browser_context, *served(rsv_store)) as tab:
        yield tab


@pytest.fixture
def flu(browser_context, served):
    with Explorer(browser_context, *served(flu_store, 10)) as tab:
        yield tab


@cache
def proteins(data):
    by_gene = defaultdict(list)
    for name, residues in read_sequences(real_data(f"{data}/expected/translations.fasta.xz")).items():
        by_gene[name.rpartition("|")[2]].append(residues)
    return by_gene


def having(data, gene, codon, residues):
    return sum(protein[codon - 1 :].startswith(residues) for protein in proteins(data)[gene])


def enter(tab, box, text):
    tab.page.locator(box).fill(text)
    tab.follow(lambda: tab.page.locator(box).press("Enter"))


def totals(tab):
    """Each charted mutation's carriers, dated or not."""
    tab.page.get_by_label("Count by").select_option("all")
    tab.follow(tab.page.get_by_role("button", name="Show").click)
    return {row["mutation"]: int(row["count"]) for row in tab.rows("frequency")}


@pytest.mark.parametrize("box", BOXES)
def test_a_change_that_two_genes_have_is_a_choice(rsv, box):
    rsv.open("/frequency")
    enter(rsv, box, "A103T")
    carriers = having("rsv-a", "F", 103, "T")
    assert rsv.page.locator("#readings li").all_inner_texts() == [
        f"F:A103T, amino-acid change, in {carriers} samples",
        f"M:A103T, amino-acid change, in {having('rsv-a', 'M', 103, 'T')} samples",
        "A103T, base change, in no sample",
    ]
    assert not rsv.page.locator("#frequency").count()
    rsv.check_accessible()
    rsv.follow(rsv.page.locator("#readings").get_by_role("link", name="F:A103T").click)
    assert totals(rsv) == {"F:A103T": carriers}


def test_a_base_change_that_is_chosen_or_printed_stays_one(rsv):
    page = rsv.page
    rsv.open("/frequency", typed="A103T")
    rsv.follow(page.locator("#readings").get_by_role("link", name="A103T", exact=True).click)
    assert totals(rsv) == {"A103T": 0}
    rsv.open("/samples", mutation="A103T")
    rsv.follow(page.get_by_role("button", name="List").click)
    assert page.inner_text("#samples-title") == "Samples that carry A103T"

    rsv.open("/frequency")
    page.locator("#ask-typed").fill("A103T")
    suggestions = page.locator("#ask-typed-options li")
    expect(suggestions.first).to_contain_text("F:A103T")
    suggestions.filter(has_text="Base change").click()
    assert totals(rsv) == {"A103T": 0}


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize(
    ("typed", "name", "codon", "residues"),
    [("D614G", "S:D614G", 614, "G"), ("614G", "S:D614G", 614, "G"), ("del69-70", "S:H69- & S:V70-", 69, "--")],
)
def test_the_one_reading_that_samples_have_is_shown(sars, box, typed, name, codon, residues):
    sars.open("/frequency")
    enter(sars, box, typed)
    assert sars.parameters()["mutation"] == [name]
    assert totals(sars) == {name: having("sars2-genbank", "S", codon, residues)}


def test_a_reading_that_was_passed_over_can_replace_the_guess(sars):
    page = sars.page
    sars.open("/frequency", mutation="N:R203K")
    enter(sars, "#ask-typed", "614G")
    expect(page.locator("#readings")).to_contain_text("614G is taken to mean S:D614G")
    page.get_by_text("Other readings").click()
    sars.follow(page.get_by_role("link", name="614.", exact=True).click)
    assert sars.parameters()["mutation"] == ["N:R203K", "614."]


def test_the_other_pages_read_a_typed_name_alike(sars):
    sars.open("/samples")
    enter(sars, "#ask-typed", "del69-70")
    assert len(sars.rows("samples")) == having("sars2-genbank", "S", 69, "--")
    sars.open("/trajectory", sample=sars.rows("samples")[0]["sample"])
    enter(sars, "#ask-typed", "del69-70")
    assert [(row["mutation"], row["fraction"]) for row in sars.rows("trajectory")] == [("S:H69-", "1"), ("S:V70-", "1")]


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("D614G & !del69-70", ["S:D614G & !(S:H69- & S:V70-)"]),
        ("H69_V70del", ["S:H69- & S:V70-"]),
        ("del_69-70", ["S:H69- & S:V70-"]),
        ("501Y", ["S:N501Y"]),  # not an uncertain base
        ("S p.Asp614Gly", ["S:D614G"]),
        ("S:c.1841A>G", ["A23403G"]),
        ("S_p.His69_Val70del", ["S_p.His69_Val70del"]),
        ("T265I", ["ORF1ab:T265I"]),  # ORF1a has the same codon
        ("C241T", ["C241T"]),
        ("nt:614G", ["614."]),
        ("614D", None),  # the reference's residue, at a site that varies
        ("ins214WWW", None),  # it fits every gene, and no sample has it
    ],
)
def test_spellings(sars, typed, names):
    sars.open("/samples", typed=typed)
    assert sars.parameters().get("mutation") == names
    assert sars.page.locator("#samples").count() == bool(names)


def test_the_hgvs_names_of_a_mutation_are_shown(sars):
    sars.open("/frequency", mutation="A23403G")
    expect(sars.page.locator("#hgvs")).to_contain_text("A23403G is S:c.1841A>G, S:p.Asp614Gly")


def test_one_bad_name_does_not_fail_the_others(sars):
    page = sars.page
    sars.open("/frequency", mutation="N:R203K")
    enter(sars, "#ask-typed", "S:N614G")
    expect(page.locator("#typed-problem")).to_contain_text("S has D at 614")
    assert (page.input_value("#ask-typed"), sars.state("frequency")) == ("S:N614G", "ready")
    sars.check_accessible()
    enter(sars, "#ask-typed", "S:D614G ")
    assert list(totals(sars)) == ["N:R203K", "S:D614G"]

    sars.open("/frequency", mutation=["S:N614G", "N:R203K", "S:D614G & nowhere=1"], by="all")
    assert [row["mutation"] for row in sars.rows("frequency")] == ["N:R203K"]
    expect(page.locator("#typed-problem")).to_contain_text("no field is named 'nowhere'")


def test_names_that_contigs_and_genes_share(flu):
    page = flu.page
    flu.open("/genome", amino_acids="false")
    assert [flu.state(panel) for panel in ("genome", "over-time", "mutations")] == ["ready"] * 3
    first = flu.rows("mutations")[0]
    flu.follow(page.locator("#mutations tbody a").first.click)
    assert totals(flu) == {first["mutation"]: int(first["count"])}
    assert first["mutation"].startswith("nt:HA:")
    page.locator("#search").fill("NA:I241")
    expect(page.locator("#search-options li").first).to_contain_text("aa:NA:I241V")
    enter(flu, "#search", "NA:H275Y")
    assert list(totals(flu)) == ["aa:NA:H275Y"]
