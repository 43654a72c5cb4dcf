"""Stores whose genes have the residues that a test needs, for the readers of catalogues."""

from Bio.Data.CodonTable import standard_dna_table

from mutstore.resistance.readers.conditions import written
from tests.builders import new_store

CODON_OF = {residue: codon for codon, residue in standard_dna_table.forward_table.items()} | {"*": "TAA"}
SPACER = "C" * 60


def protein(length, residues=""):
    """Alanines, but for the start, the stop, and runs such as K103 or EECSC276."""
    letters = ["M", *"A" * (length - 2), "*"]
    for word in residues.split():
        run = word.rstrip("0123456789")
        start = int(word.removeprefix(run)) - 1
        letters[start : start + len(run)] = run
    return "".join(letters)


def store_of(folder, proteins, rna=""):
    genome, rows = SPACER, []
    for name, residues in proteins.items():
        rows.append(f"CDS\t{len(genome) + 1}\t{len(genome) + 3 * len(residues)}\t.\t+\t0\tID={name};Name={name}")
        genome += "".join(map(CODON_OF.get, residues)) + SPACER
    if rna:
        rows.append(f"rRNA\t{len(genome) - 29}\t{len(genome)}\t.\t+\t.\tID={rna};Name={rna}")
    (folder / "genes.gff3").write_text("##gff-version 3\n" + "".join(f"genome\t.\t{row}\n" for row in rows))
    return new_store(folder / "store.db", folder, {"genome": genome}, annotation=folder / "genes.gff3")


def rules_of(catalog):
    """Drug -> level -> condition, as a query."""
    return {drug.name: {rule.level: written(rule.condition) for rule in drug.rules} for drug in catalog.drugs}
