"""Supporting reads by strand, wherever calls are listed, against the reads that were planted."""

import random

import pytest

from tests.builders import mutated, new_store, parsed, run, write_fasta
from tests.query.simulated import write_genes
from tests.reads.building import read_of, write_bam

pytestmark = pytest.mark.long_on_cassandra

# Codons 11, 21, 31, 41 and 51 of F, each between two others; and on the other strand, codon 11 of R.
PLANTED = {28: "CGTAAACGC", 58: "CGTAAACGC", 88: "CGTAAACGC", 118: "GATCCGTTC", 148: "CGTAAACGC", 268: "TTT"}
GENOME = mutated(
    genome="".join(random.Random(1).choices(["GCC", "CGG", "GAC", "CTG"], k=100)),
    letters={at + n: base for at, text in PLANTED.items() for n, base in enumerate(text)},
)
GENES = {"F": ("c", 1, 180, "+"), "R": ("c", 241, 300, "-")}
ALLELES = [
    ("300M", {33: "C"}, 12, 3),
    ("300M", {33: "G"}, 0, 9),  # silent
    ("300M", {63: "C"}, 5, 6),
    ("300M", {63: "T"}, 7, 4),
    ("300M", {91: "C", 92: "G"}, 8, 2),
    ("120M3D177M", {}, 6, 7),
    ("150M1D149M", {}, 9, 5),
    ("300M", {268: "G"}, 4, 11),
]
OF_BASES = {
    "A33C": (12, 3), "A33G": (0, 9), "A63C": (5, 6), "A63T": (7, 4), "A91C": (8, 2), "A92G": (8, 2),
    "del_121-123": (6, 7), "del_151-151": (9, 5), "T268G": (4, 11),
}  # fmt: skip
OF_RESIDUES = {
    "F:K11N": (12, 3), "F:K21N": (None, None), "F:K31R": (None, None), "F:P41-": (6, 7), "F:K51fs": (9, 5),
    "R:K11N": (4, 11),
}  # fmt: skip


def bam_of(folder, flags=(0, 16)):
    reads = [
        read_of(GENOME, 1, cigar, changes=changes, flag=flag)
        for cigar, changes, *counts in ALLELES
        for flag, count in zip(flags, counts, strict=True)
        for _ in range(count)
    ]
    return write_bam(folder / "s.bam", {"c": 300}, reads)


def strands(rows):
    return {row["mutation"]: (row["forward_reads"], row["reverse_reads"]) for row in rows}


@pytest.fixture
def store(new_address, tmp_path):
    with new_store(new_address(), tmp_path, {"c": GENOME}, annotation=write_genes(tmp_path, GENES)) as opened:
        opened.load(bam_of(tmp_path), raw_counts=True, workers=1)
        yield opened


def test_each_listing_has_them(store):
    for amino_acids, part, expected in ((False, "mutations", OF_BASES), (True, "amino_acids", OF_RESIDUES)):
        for rows in (store.export(amino_acids=amino_acids), store.trajectory(amino_acids=amino_acids)):
            assert [name for name in rows.columns if name != "hgvs"][-2:] == ["forward_reads", "reverse_reads"]
            assert strands(rows) == expected
        assert (
            strands(store.show("s")[part]) == strands(store.export(amino_acids=amino_acids, min_depth=20)) == expected
        )
    address = store.info()["store"]
    assert strands(parsed(run("export", "--store", address).stdout))["A33G"] == ("0", "9")
    assert "forward_reads 12, reverse_reads 3" in run("show", "s", "--store", address).stdout


def test_they_are_empty_where_no_read_was_counted(store, tmp_path):
    store.load(write_fasta(tmp_path / "g.fasta", {"g": mutated(genome=GENOME, letters={33: "C"})}), workers=1)
    assert strands(store.show("g")["mutations"]) == {"A33C": (None, None)}
    assert strands(store.trajectory("A33C", "F:K11N", samples="g")) == dict.fromkeys(["A33C", "F:K11N"], (None, None))
    assert strands(store.trajectory("A33T", samples="s")) == {"A33T": (None, None)}


def test_a_history_names_them(store, tmp_path):
    store.load(bam_of(tmp_path, (16, 0)), raw_counts=True, replace=True, workers=1)
    assert [row["what"] for row in store.diff(1, 2)] == ["reads by strand"]
    assert store.show("s")["history"][-1]["details"] == "reads by strand"
