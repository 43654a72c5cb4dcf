"""HIVdb's and Rega's scores, judged by Stanford's own for real patterns and sequences."""

import csv
import lzma
import re
from collections import Counter

import pytest
from Bio.Data.CodonTable import standard_dna_table

import mutstore
from tests.builders import write_sheet
from tests.loading import read_sequences
from tests.needs import real_data

pytestmark = pytest.mark.long

BEFORE_RT = 2549  # bases
CODON_OF = {residue: codon for codon, residue in standard_dna_table.forward_table.items()}
NEXTCLADE = ("seqName", "alignmentStart", "alignmentEnd", "substitutions", "deletions", "insertions", "missing")


def expected_rows(name):
    with lzma.open(real_data(f"hiv1-hivdb/expected/{name}.tsv.xz"), "rt") as table:
        return list(csv.DictReader(table, delimiter="\t"))


def hiv_store(address, folder, *algorithms):
    capsid = "HXB2\t.\tCDS\t1186\t1878\t.\t+\t0\tID=CA;Name=CA\n"
    (folder / "genes.gff3").write_text(real_data("hiv1-pol/annotation.gff3").read_text() + capsid)
    store = mutstore.init(address, reference=real_data("hiv1-pol/reference.fasta"), annotation=folder / "genes.gff3")
    for name in algorithms:
        store.add_catalog(real_data(f"hiv1-hivdb/algorithms/{name}.xml"), apobec=real_data("hiv1-hivdb/apobecs.csv"))
    return store


def spelled(pattern, reference):
    """The substitutions, deletions and insertions of bases that give a pattern's residues."""
    substitutions, deletions, insertions = [], [], []
    for codon, new in re.findall(r"[A-Z](\d+)(\w+)", pattern):
        first = BEFORE_RT + 3 * int(codon) - 2
        if new == "del":
            deletions.append(f"{first}-{first + 2}")
        elif new == "ins":
            insertions.append(f"{first + 2}:TCGTCG")
        else:
            changes = zip(reference[first - 1 :], range(first, first + 3), CODON_OF[new], strict=False)
            substitutions += [f"{old}{at}{base}" for old, at, base in changes if old != base]
    return map(",".join, (substitutions, deletions, insertions))


def test_every_pattern_has_stanfords_score_and_level(tmp_path):
    (reference,) = read_sequences(real_data("hiv1-pol/reference.fasta")).values()
    patterns = dict(enumerate(expected_rows("patterns-NRTI") + expected_rows("patterns-NNRTI")))
    rows = [(number, 1, len(reference), *spelled(row["pattern"], reference), "") for number, row in patterns.items()]
    with hiv_store(tmp_path / "hiv.db", tmp_path, "HIVDB_10.2") as store:
        store.load(write_sheet(tmp_path / "nextclade.tsv", rows, NEXTCLADE))
        wrong, compared = [], 0
        for row in store.resistance(per_sample=True):
            given = patterns[int(row["sample"])]
            if f"{row['drug']} Score" in given:
                compared += 1
                expected = float(given[f"{row['drug']} Score"]), int(given[f"{row['drug']} Level"])
                if (row["score"], row["level"]) != expected:
                    wrong.append((given["pattern"], row["drug"], expected, row["score"], row["mutations"]))
    print(f"{len(patterns):,} patterns, {compared:,} scores, {len(wrong)} differ")
    assert compared == sum(name.endswith("Score") for row in patterns.values() for name in row)
    assert wrong == []


def test_unaligned_sequences_have_sierras_levels(new_address, tmp_path):
    with hiv_store(new_address(), tmp_path, "HIVDB_10.2", "Rega_10.0") as store:
        assert store.load(real_data("hiv1-hivdb/sequences.fasta")).added == 126
        rows = store.resistance(per_sample=True)
        ours = {(row["sample"].split()[0], row["catalog"], row["drug"]): row for row in rows}
    equal, compared = Counter(), Counter()
    for given in expected_rows("sequence-scores"):
        row = ours[given["id"], given["algorithm"], given["drug"]]
        compared[given["algorithm"]] += 1
        equal[given["algorithm"]] += row["level"] == int(given["level"])
        if row["level"] != int(given["level"]):
            print(
                *map(given.get, ["id", "algorithm", "drug", "level", "partial_scores"]), row["level"], row["mutations"]
            )
    print(equal, compared)
    assert all(equal[name] >= 0.99 * count for name, count in compared.items())
