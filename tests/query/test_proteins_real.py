"""Residues of real samples, judged by Sierra and by Nextclade."""

import csv
import gzip
import re

import mutstore
from mutstore.query.sources.proteins import SampleProteins
from tests.needs import real_data


def sierra_calls():
    """Sample, gene, codon and residue set of each substitution that Sierra lists against consensus B."""
    with real_data("hiv1-sierra/expected/mutations.tsv").open() as sheet:
        for row in csv.DictReader(sheet, delimiter="\t"):
            for change in row["mutations"].split(","):
                if match := re.fullmatch(r"[A-Z](\d+)([A-Z*]+)", change):
                    yield row["accession"], row["gene"], int(match[1]), set(match[2])


def test_residue_sets_are_sierras(tmp_path):
    files = {"reference": real_data("hiv1-pol/reference.fasta"), "annotation": real_data("hiv1-pol/annotation.gff3")}
    with mutstore.init(tmp_path / "hiv.db", **files) as store:
        assert store.load(real_data("hiv1-sierra/sequences.fasta")).added == 65
        snapshot = store._snapshot()
        samples = {
            record.name: SampleProteins(snapshot, record)
            for record in snapshot.records(list(snapshot.latest_changes()))
        }
        judged = [call for call in sierra_calls() if not (call[1] == "RT" and 65 <= call[2] <= 71)]
        differing = [
            (name, gene, codon, residues, found)
            for name, gene, codon, residues in judged
            if (found := set(samples[name].at(snapshot.annotation.require(gene), codon).residues)) != residues
        ]
    assert len(judged) > 1000
    assert len(differing) <= 0.01 * len(judged)


def test_a_mutation_table_gives_nextclades_residues(tmp_path):
    table, folder = real_data("sars2-nextclade-table/metadata.tsv.gz"), real_data("sars2-genbank")
    with gzip.open(table, "rt") as sheet:
        expected = {
            row["strain"]: set(re.findall("[^,]+", row["aaSubstitutions"]))
            for row in csv.DictReader(sheet, delimiter="\t")
        }
    files = {"reference": folder / "reference.fasta", "annotation": folder / "annotation.nextstrain.gff"}
    with mutstore.init(tmp_path / "sars2.db", **files) as store:
        store.load(table, assume_covered=True)
        found = {row["sample"]: set() for row in store.samples()}
        for row in store.export(amino_acids=True):
            if "-MUT-" in row["key"]:
                found[row["sample"]].add(row["mutation"])
    shared = sum(len(found[name] & expected[name]) for name in found)
    assert shared >= 0.99 * max(sum(map(len, found.values())), sum(len(expected[name]) for name in found))
