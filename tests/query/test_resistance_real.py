"""Resistance in real HIV-1 sequences, judged by their published alignment and by Sierra."""

import csv
import re
from collections import Counter, defaultdict
from itertools import pairwise, product

import pytest
from Bio.Data.IUPACData import ambiguous_dna_values
from Bio.Seq import translate

import mutstore
from tests.builders import write_fasta
from tests.loading import read_sequences
from tests.needs import real_data

CODONS_BEFORE = {"PR": 0, "RT": 99, "IN": 659}  # in the alignment
CATALOGS = ("drms_hiv1", "sdrms_hiv1")


def rows_of(relative, separator=","):
    with real_data(relative).open(encoding="utf-8-sig") as sheet:
        return list(csv.DictReader(sheet, delimiter=separator))


@pytest.fixture
def store(tmp_path):
    files = {"reference": real_data("hiv1-pol/reference.fasta"), "annotation": real_data("hiv1-pol/annotation.gff3")}
    with mutstore.init(tmp_path / "hiv.db", **files) as opened:
        notes = [opened.add_catalog(real_data(f"hiv1-pol/{name}.csv")) for name in CATALOGS]
        assert "all 20 of CAI" in notes[0][1]
        yield opened


def test_the_rt_indels_are_recognised(store):
    groups = {row["accession"]: row["group"] for row in rows_of("hiv1-sierra/expected/mutations.tsv", "\t")}
    expected = {name: "ins" if "INSERTION" in group else "del" for name, group in groups.items() if group[:3] == "RT_"}
    store.load(real_data("hiv1-sierra/sequences.fasta"))
    found = {}
    for row in store.resistance(catalog="drms_hiv1", per_sample=True):
        if indel := re.search(r"ins_RT:(\d+)|RT:[A-Z](\d+)-", row["mutations"] or ""):
            assert (row["drug"], row["status"]) == ("NRTI", "resistant")
            assert 65 <= int(indel[1] or indel[2]) <= 72
            found[row["sample"]] = "ins" if indel[1] else "del"
    assert len(expected) == 15
    assert found == expected


def in_frame(aligned):
    """With N for each codon that is out of frame, and with each gap of whole codons moved between codons."""
    genes = []
    for first, end in pairwise([*CODONS_BEFORE.values(), len(aligned) // 3]):
        gene, shift = aligned[3 * first : 3 * end], 0
        for gap in re.finditer("(?<=[^-])-+(?=[^-])", gene):
            start, size = gap.start() // 3 * 3, len(gap[0])
            if size % 3 == 0 and not shift:
                gene = gene[:start] + gap[0] + gene[start : gap.start()] + gene[gap.end() :]
                continue
            shift = (shift + size) % 3
            gene = gene[:start].ljust(gap.end(), "N") + (
                "N" * (len(gene) - gap.end()) if shift else aligned[3 * first + gap.end() : 3 * end]
            )
        genes.append(gene)
    return "".join(genes)


def status_in(aligned, listed):
    possible = {}
    for codon in listed:
        letters = aligned[3 * codon - 3 : 3 * codon]
        if letters == "---" and aligned[: 3 * codon].strip("-") and aligned[3 * codon :].strip("-"):
            possible[codon] = {"-"}
        elif not set(letters) & set("N-"):
            possible[codon] = {translate("".join(bases)) for bases in product(*map(ambiguous_dna_values.get, letters))}
    if any(residues <= listed[codon] for codon, residues in possible.items()):
        return "resistant"
    if any(residues & listed[codon] for codon, residues in possible.items()):
        return "mixed"
    return "wild_type" if len(possible) == len(listed) and {"-"} not in possible.values() else "unread"


def test_resistance_by_class_and_year_equals_a_count_in_the_alignment(store, tmp_path):
    aligned = read_sequences(real_data("hiv1-pol/sequences.aligned.fasta.xz"))
    fasta = write_fasta(tmp_path / "pol.fasta", {name: row.replace("-", "") for name, row in aligned.items()})
    assert store.load(fasta, metadata=real_data("hiv1-pol/metadata.tsv"), date_column="year").added == 720
    classes = defaultdict(lambda: defaultdict(set))
    for name in CATALOGS:
        for row in rows_of(f"hiv1-pol/{name}.csv"):
            if row["gene"] in CODONS_BEFORE:
                classes[name, row["drug_class"]][CODONS_BEFORE[row["gene"]] + int(row["position"])] |= set(row["aa"])
    years = {row["accession"]: row["year"] for row in rows_of("hiv1-pol/metadata.tsv", "\t") if row["year"]}
    aligned = {name: in_frame(row) for name, row in aligned.items()}
    expected = Counter(
        (*key, year, status_in(aligned[name], listed))
        for key, listed in classes.items()
        for name, year in years.items()
    )
    found = {
        (row["catalog"], row["drug"], row["period"], status): row[status]
        for row in store.resistance(by="year")
        for status in ("resistant", "mixed", "wild_type", "unread")
    }
    assert Counter(found) == expected
