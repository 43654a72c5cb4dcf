"""One store of real data on Cassandra, one server and two browsers for all the tests of pages."""

import csv
import gzip

import pytest

import mutstore
from tests.builders import write_fasta, write_sheet
from tests.loading import read_sequences
from tests.needs import real_data
from tests.web.browsers import start_chromium, start_firefox
from tests.web.browsing import MARKUP, MARKUP_SAMPLE, READS_SAMPLE, Explorer
from tests.web.serving import serving

FIELDS = ("date", "country", "division", "pangoLineage")


@pytest.fixture(scope="session")
def real_store(new_keyspace, tmp_path_factory):
    """Every fourth SARS-CoV-2 genome in version 1, and one set of reads in version 2. Version 3 revises a division.

    One genome is renamed with markup, and has markup as its division. The catalogue, in version 4, is made up.
    """
    data, folder, address = real_data("sars2-genbank"), tmp_path_factory.mktemp("explorer"), new_keyspace()
    genomes = read_sequences(data / "sequences.fasta.xz")
    with gzip.open(data / "metadata.tsv.gz", "rt") as sheet:
        rows = {row["genbankAccession"]: row for row in list(csv.DictReader(sheet, delimiter="\t"))[::4]}
    renamed = next(name for name, row in rows.items() if row["date"].startswith("2020-08"))
    genomes[MARKUP_SAMPLE], rows[MARKUP_SAMPLE] = genomes[renamed], rows.pop(renamed) | {"division": MARKUP}
    write_fasta(folder / "genomes.fasta", {name: genomes[name] for name in rows})
    write_sheet(
        folder / "sheet.tsv", [(name, *map(row.get, FIELDS)) for name, row in rows.items()], ("sample", *FIELDS)
    )
    (folder / "watchlist.csv").write_text("drug,mutation\nantibody A,S:S477N\nantibody B,S:N501Y\nantibody B,S:E484K\n")
    genome = {"reference": data / "reference.fasta", "annotation": data / "annotation.ncbi.gff3"}
    with mutstore.init(address, aliases={"MN908947.3": "NC_045512.2"}, **genome) as store:
        store.load(folder / "genomes.fasta", metadata=folder / "sheet.tsv", workers=1)
        reads = real_data("sars2-nanopore-amplicon/sars-cov-2_v5.3.2.bam")
        store.load(reads, sample=READS_SAMPLE, date="2022-12-01", workers=1)
        store.revise(READS_SAMPLE, set={"division": "Victoria"}, reason="left off the form", workers=1)
        store.add_catalog(folder / "watchlist.csv")
    return address


@pytest.fixture(scope="session")
def real_server(real_store):
    with serving(real_store) as url:
        yield url


@pytest.fixture(scope="session")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="session")
def chromium(playwright):
    return start_chromium(playwright)


@pytest.fixture(scope="session")
def firefox(playwright):
    return start_firefox(playwright)


@pytest.fixture(scope="session", params=["chromium", pytest.param("firefox", marks=pytest.mark.long)])
def browser(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def browser_context(browser):
    """Shared, so that scripts are fetched and compiled once."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        yield context


@pytest.fixture
def explorer(browser_context, real_server, real_store):
    with Explorer(browser_context, real_server, real_store) as tab:
        yield tab
