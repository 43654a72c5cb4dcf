"""The published catalogues, added as they are."""

import csv
import json
import lzma
import re
import shlex
import shutil
from collections import Counter

import pytest
from Bio import SeqIO

import mutstore
from mutstore.resistance.readers.n2_numbering import N2Numbering
from tests.builders import run, write_fasta, write_sheet
from tests.docs.pages import PAGES
from tests.needs import real_data

pytestmark = pytest.mark.long

NA_START = 8  # bases before the gene in its segment


def store_of(folder, reference, annotation):
    return mutstore.init(folder / "store.db", reference=real_data(reference), annotation=real_data(annotation))


def test_whos_catalogue(tmp_path):
    path = real_data("tb-who-catalogue/who2023.tbdb-format.csv.xz")
    with lzma.open(path, "rt") as text:
        rows = list(csv.DictReader(text))
    expected = {(row["drug"], f"{row['Gene']}:{row['original_mutation']}", row["confidence"]) for row in rows}
    with store_of(tmp_path, "tb-reference/h37rv.fa.gz", "tb-reference/annotation.gff3.xz") as store:
        notes = store.add_catalog(path)
        assert len(notes) == 2 and "additional rules" in notes[1]
        assert [(row["catalog"], row["kind"], row["drugs"]) for row in store.catalogs()] == [
            ("who2023.tbdb-format", "WHO", 15)
        ]
        listed = list(store.catalogs("who2023.tbdb-format"))
    assert {(row["drug"], row["mutation"], row["grade"]) for row in listed} == expected
    assert all(row["in_reference"] and row["counts"] == row["grade"].startswith("Assoc") for row in listed)


@pytest.mark.parametrize("name", ["HIVDB_10.2", "HIVDB_9.8", "Rega_10.0", "ANRS_34"])
def test_each_algorithm(tmp_path, name):
    path = real_data(f"hiv1-hivdb/algorithms/{name}.xml")
    drugs = set(re.findall(r"<DRUG>\s*<NAME>(.*?)<", path.read_text()))
    with store_of(tmp_path, "hiv1-pol/reference.fasta", "hiv1-pol/annotation.gff3") as store:
        assert "by a list of 369" in store.add_catalog(path, apobec=real_data("hiv1-hivdb/apobecs.csv"))[0]
        assert {row["drug"] for row in store.catalogs(name)} == drugs


def test_stanfords_lists_for_sars_cov_2(tmp_path):
    path = real_data("antiviral-lists/sars2-stanford.json")
    with store_of(tmp_path, "sars2-genbank/reference.fasta", "sars2-genbank/annotation.ncbi.gff3") as store:
        store.add_catalog(path)
        found = Counter(row["drug"] for row in store.catalogs("sars2-stanford") if row["in_reference"])
    assert found == {drug: len(rows) for drug, rows in json.loads(path.read_text()).items()}


@pytest.mark.parametrize(
    ("strain", "stalk_lost", "placed", "refused"),
    [("A(H1N1)pdm09", 0, 16, 0), ("A(H1N1)", 0, 11, 0), ("A(H5N1)", 20, 11, 2)],
)
def test_n2_positions_are_placed_as_the_list_pairs_them(strain, stalk_lost, placed, refused):
    segment = SeqIO.read(real_data("flu-h1n1pdm/na/reference.fasta"), "fasta").seq
    residues = str(segment[NA_START:].translate(to_stop=True))
    numbering = N2Numbering(residues[:48] + residues[48 + stalk_lost :])
    sites = {
        (name.strip()[0], int(re.search("[0-9]+", name)[0]), int(position))
        for row in json.loads(real_data("antiviral-lists/flu-NA-inhibitors.json").read_text())
        if row["strain"] == strain and row["N2"]
        for name, position in zip(row["mutation_NA"], row["N2"], strict=True)
    }
    found = [(numbering.codon(position, residue), own) for residue, own, position in sites]
    assert sum(codon == own for codon, own in found) == placed
    assert sum(codon is None for codon, _ in found) == refused == len(sites) - placed


def test_the_guide_for_influenza(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, segments = PAGES["docs/resistance-influenza.md"], sorted(real_data("flu-h1n1pdm").iterdir())
    for joined, name in [("segments.fasta", "reference.fasta"), ("segments.gff3", "genome_annotation.gff3")]:
        (tmp_path / joined).write_text("".join((segment / name).read_text() for segment in segments))
    for gene in ("NA", "PA"):
        shutil.copy(real_data(f"antiviral-lists/flu-{gene}-inhibitors.json"), f"{gene}-inhibitors.json")
    (tmp_path / "ours.csv").write_text(page.blocks("csv")[0][1])
    bases = {segment.name: str(SeqIO.read(segment / "reference.fasta", "fasta").seq) for segment in segments}

    def with_codon(segment, start, codon, new):
        at = start + 3 * (codon - 1)
        return bases | {segment: bases[segment][:at] + new + bases[segment][at + 3 :]}

    samples = {"plain": bases, "H275Y": with_codon("na", NA_START, 275, "TAC"), "I38T": with_codon("pa", 0, 38, "ACA")}
    write_fasta(
        tmp_path / "genomes.fasta",
        {f"{name}|{segment.upper()}": own[segment] for name, own in samples.items() for segment in ("na", "pa", "mp")},
    )
    write_sheet(tmp_path / "samples.tsv", [(name, "2024-01-05") for name in samples])
    for command in page.commands():
        run(*shlex.split(command)[1:])
    with mutstore.open(tmp_path / "mutstore.db") as store:
        rows = list(store.resistance(per_sample=True))
    assert {row["status"] for row in rows} == {"resistant", "wild type"}
    assert {(row["sample"], row["catalog"], row["drug"]) for row in rows if row["status"] == "resistant"} == {
        ("H275Y", "NA-inhibitors", "oseltamivir"),
        ("H275Y", "NA-inhibitors", "peramivir"),
        ("H275Y", "ours", "oseltamivir"),
        ("I38T", "PA-inhibitors", "baloxavir"),
        *((name, "ours", "amantadine") for name in samples),
    }
