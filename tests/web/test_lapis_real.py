"""/lapis/ on real genomes: against their aligned text, against RhyDB, and under GenSpectrum's own components."""

import csv
import gzip
import json
import re
import subprocess
import tarfile
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from Bio.Data.CodonTable import standard_dna_table
from filelock import FileLock
from playwright.sync_api import expect

import mutstore
from mutstore.web.app import create_app
from tests.builders import write_fasta
from tests.loading import read_sequences
from tests.needs import program, real_data
from tests.query.brute_force import cleaned
from tests.query.test_rhydb import listed_by, moved_by_left_alignment, peer_of
from tests.web.serving import serving

COMPONENTS = "@genspectrum/dashboard-components@1.18.1"
CODE = standard_dna_table.forward_table
CODONS = {*CODE, *standard_dna_table.stop_codons}
MONTHS = [(f"2020-{month:02d}-01", f"2020-{month:02d}-{last}") for month, last in ((6, 30), (7, 31), (8, 31))]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Every third SARS-CoV-2 genome, as Nextclade aligned it."""
    data, folder = real_data("sars2-genbank"), tmp_path_factory.mktemp("lapis")
    rows = {name: cleaned(row) for name, row in list(read_sequences(data / "expected/aligned.fasta.xz").items())[::3]}
    with gzip.open(data / "metadata.tsv.gz", "rt") as text:
        sheet = {row["genbankAccession"]: row for row in csv.DictReader(text, delimiter="\t")}
    genome = {"reference": data / "reference.fasta", "annotation": data / "annotation.nextstrain.gff"}
    with mutstore.init(folder / "s.db", **genome) as store:
        fasta = write_fasta(folder / "rows.fasta", rows)
        assert store.load(fasta, metadata=data / "metadata.tsv.gz", aligned=True, workers=1).added == len(rows)
    client = create_app(str(folder / "s.db")).test_client()

    def ask(route, **parameters):
        reply = client.post(f"/lapis/{route}", json=parameters, buffered=True)
        assert reply.status_code == 200, reply.text
        return reply.json

    (reference,) = read_sequences(data / "reference.fasta").values()
    genes = {gene["name"]: gene["sequence"] for gene in client.get("/lapis/sample/referenceGenome").json["genes"]}
    served = {row["sample"]: row["main"] for row in ask("sample/alignedNucleotideSequences", dataFormat="json")}
    return SimpleNamespace(
        address=folder / "s.db", ask=ask, reference=reference, genes=genes, rows=rows, served=served, sheet=sheet
    )


def tallied(reference, rows, definite="ACGT-", prefix=""):
    """Mutation -> (count, coverage), column by column."""
    letters = np.array([np.frombuffer(row.encode(), np.uint8) for row in rows])
    counts = {letter: (letters == ord(letter)).sum(axis=0) for letter in definite}
    coverage = sum(counts.values())
    return {
        f"{prefix}{reference[at]}{at + 1}{letter}": (by_position[at], coverage[at])
        for letter, by_position in counts.items()
        for at in np.flatnonzero(by_position)
        if letter != reference[at]
    }


def listed(real, route, **parameters):
    return {row["mutation"]: (row["count"], row["coverage"]) for row in real.ask(route, **parameters)["data"]}


def test_served_alignments_are_the_sources_but_for_gaps_moved_left(real):
    moved = moved_by_left_alignment(real.reference, real.rows)
    for name, row in real.rows.items():
        served, expected = (np.frombuffer(sequence.encode(), np.uint8) for sequence in (real.served[name], row))
        assert real.served[name].replace("-", "") == row.replace("-", "")
        assert {f"{at + 1}-" for at in np.flatnonzero((served == ord("-")) != (expected == ord("-")))} <= moved


def test_bases_equal_brute_force_and_rhydb(real, tmp_path):
    reported = listed(real, "sample/nucleotideMutations", minProportion=0)
    assert reported == tallied(real.reference, real.served.values())
    peer = peer_of(real.reference, real.served, {name: real.sheet[name]["country"] for name in real.rows}, tmp_path)
    for table, filters in (("s", {}), ("s.filter(country='Argentina')", {"country": "Argentina"})):
        substitutions, deletions = listed_by(peer, table)
        deletions = {real.reference[int(name[:-1]) - 1] + name: numbers for name, numbers in deletions.items()}
        assert listed(real, "sample/nucleotideMutations", minProportion=0, **filters) == substitutions | deletions
        assert deletions
    common = {name: numbers for name, numbers in reported.items() if numbers[0] / numbers[1] >= 0.05}
    assert listed(real, "sample/nucleotideMutations") == common


def test_residues_equal_brute_force(real):
    assert real.genes == read_sequences(real_data("sars2-genbank/reference_proteins.fasta"))
    served, expected = real.ask("sample/alignedAminoAcidSequences", dataFormat="json"), {}
    for gene, residues in real.genes.items():
        expected |= tallied(residues, [row[gene] for row in served], "ACDEFGHIKLMNPQRSTVWY*-", f"{gene}:")
    assert listed(real, "sample/aminoAcidMutations", minProportion=0) == expected != {}
    for row in served:  # where no gap can move the frame, a definite codon has one meaning
        if "-" not in (bases := real.rows[row["sample"]][21562:25384]):
            residues = zip(row["S"], re.findall("...", bases), strict=True)
            assert all(residue == CODE.get(codon, "*") for residue, codon in residues if codon in CODONS)


def test_over_time_equals_brute_force(real):
    names = list(listed(real, "sample/nucleotideMutations", minProportion=0.01))
    ranges = [{"dateFrom": first, "dateTo": last} for first, last in MONTHS]
    reply = real.ask("component/nucleotideMutationsOverTime", includeMutations=names, dateRanges=ranges)["data"]
    assert reply["mutations"] == names
    for column, (first, last) in enumerate(MONTHS):
        rows = [row for name, row in real.served.items() if first <= real.sheet[name]["date"] <= last]
        assert reply["totalCountsByDateRange"][column] == len(rows) > 0
        for name, cells in zip(names, reply["data"], strict=True):
            seen = Counter(row[int(name[1:-1]) - 1] for row in rows)
            assert cells[column] == {"count": seen[name[-1]], "coverage": sum(map(seen.__getitem__, "ACGT-"))}


@pytest.fixture(scope="module")
def bundle():
    """The components are AGPL, so they are fetched as a test tool and kept outside the project."""
    cache = Path(tempfile.gettempdir()) / "mutstore-test-components"
    cache.mkdir(exist_ok=True)
    packed = cache / f"{re.sub('[/@]', '-', COMPONENTS[1:])}.tgz"
    with FileLock(cache / "lock"):
        if not packed.exists():
            with tempfile.TemporaryDirectory(dir=cache) as draft:
                command = [program("npm"), "pack", "--ignore-scripts", "--silent", COMPONENTS]
                subprocess.run(command, cwd=draft, check=True, timeout=300)
                (Path(draft) / packed.name).rename(packed)
    with tarfile.open(packed) as archive:
        return archive.extractfile("package/standalone-bundle/dashboard-components.js").read()


def element(tag, **attributes):
    texts = (f"{key}='{value if isinstance(value, str) else json.dumps(value)}'" for key, value in attributes.items())
    return f"<{tag} {' '.join(texts)}></{tag}>"


def table_of(page, tag):
    rows = page.locator(f"{tag} table:visible tbody tr")
    expect(rows.first).to_be_visible(timeout=60_000)
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))")


@pytest.mark.long
def test_genspectrums_components_draw_the_right_numbers(real, bundle, browser):
    summer = {"dateFrom": MONTHS[0][0], "dateTo": MONTHS[-1][1]}
    elements = [
        element("gs-aggregate", fields=["country"], lapisFilter={}),
        element("gs-mutations", lapisFilter={}, views=["table", "insertions"]),
        element(
            "gs-prevalence-over-time",
            numeratorFilters=[{"displayName": "477N", "lapisFilter": summer | {"aminoAcidMutations": ["S:477N"]}}],
            denominatorFilter=summer,
            granularity="month",
            lapisDateField="date",
            views=["table"],
        ),
        element(
            "gs-mutations-over-time",
            lapisFilter=summer,
            sequenceType="amino acid",
            granularity="month",
            lapisDateField="date",
            displayMutations=["S:S477N"],
        ),
    ]
    with serving(real.address) as url, browser.new_context() as context:
        html = f'<script type="module" src="components.js"></script><gs-app lapis="{url}/lapis">{"".join(elements)}'
        outside, problems = [], []

        def route(asked):
            target = asked.request.url
            if target == f"{url}/dashboard/":
                asked.fulfill(body=html, content_type="text/html")
            elif target == f"{url}/dashboard/components.js":
                asked.fulfill(body=bundle, content_type="text/javascript; charset=utf-8")
            elif target.startswith(f"{url}/"):
                asked.continue_()
            else:
                outside.append(target)
                asked.abort()

        context.route("**/*", route)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("response", lambda r: r.ok or "/lapis/" not in r.url or problems.append(r.url))
        page.goto(f"{url}/dashboard/")
        countries, mutations, prevalence = (
            table_of(page, tag) for tag in ("gs-aggregate", "gs-mutations", "gs-prevalence-over-time")
        )
        grid = page.locator("gs-mutations-over-time")
        expect(grid).to_contain_text("%", timeout=60_000)
        shares = re.findall(r"(\d+)%", grid.locator("table:visible tbody").first.inner_text())
    assert not outside
    assert not problems

    assert {row[0]: int(row[1]) for row in countries} == Counter(real.sheet[name]["country"] for name in real.rows)
    tally = tallied(real.reference, real.served.values())
    assert {row[0]: (int(row[2]), row[3]) for row in mutations} == {
        name: (count, f"{100 * count / among:.2f}%") for name, (count, among) in tally.items() if count / among >= 0.05
    }
    assert len(prevalence) == len(shares) == len(MONTHS)
    for (first, last), row, share in zip(MONTHS, prevalence, shares, strict=True):
        codons = [row[22990:22993] for name, row in real.rows.items() if first <= real.sheet[name]["date"] <= last]
        count, read = codons.count("AAC"), sum(not set(codon) - set("ACGT") for codon in codons)
        assert row[:3] == [first[:7], f"{count / len(codons):.2%}", str(count)]
        assert int(share) == pytest.approx(100 * count / read, abs=0.5)
