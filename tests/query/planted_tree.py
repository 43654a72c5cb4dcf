"""A simulated data set whose tree is small enough to place a sample by eye."""

import json

from tests.builders import GENOME, mutated, substitution, write_fasta

# Each lineage's parent, clade and own positions. C.1 is an alias of B.1.1.1, as in Pango.
LINEAGES = {
    "B": (None, "1", ()),
    "B.1": ("B", "1", (100, 150)),
    "B.1.1": ("B.1", "2", (400, 450)),
    "C.1": ("B.1.1", "2", (700, 750)),
    "B.2": ("B", "3", (1000, 1050)),
}
NEWER = LINEAGES | {"C.2": ("B.1.1", "4", (1300, 1350))}
SPELLED_OUT = {"C.1": "B.1.1.1", "C.2": "B.1.1.2"}


def genome_of(lineage, *more, genome=GENOME, letters=None):
    positions = list(more)
    while lineage:
        lineage, _, own = NEWER[lineage]
        positions += own
    return mutated(*positions, genome=genome, letters=letters)


def write_dataset(folder, lineages=LINEAGES, genome=GENOME, name="Simulated", contig="ref", genes=None, label="pango"):
    """`genes` are the rows of a GFF3 file."""
    folder.mkdir()
    write_fasta(folder / "reference.fasta", {contig: genome})
    files = {"reference": "reference.fasta"}
    if genes:
        files["genomeAnnotation"] = "genes.gff3"
        (folder / "genes.gff3").write_text("##gff-version 3\n" + genes)
    if lineages:
        nodes = {}
        for lineage, (parent, clade, positions) in lineages.items():
            labels = {"clade_membership": clade, label: lineage, "unaliased": SPELLED_OUT.get(lineage, lineage)}
            nodes[lineage] = {
                "name": lineage,
                "node_attrs": {key: {"value": value} for key, value in labels.items()},
                "branch_attrs": {"mutations": {"nuc": [substitution(position, genome) for position in positions]}},
            }
            if parent:
                nodes[parent].setdefault("children", []).append(nodes[lineage])
        meta = {"extensions": {"nextclade": {"clade_node_attrs": [{"name": label}, {"name": "unaliased"}]}}}
        files["treeJson"] = "tree.json"
        (folder / "tree.json").write_text(json.dumps({"version": "v2", "meta": meta, "tree": nodes["B"]}))
    rules = {"missingData": {"enabled": True, "missingDataThreshold": 300, "scoreBias": 0}}
    (folder / "pathogen.json").write_text(json.dumps({"attributes": {"name": name}, "files": files, "qc": rules}))
    return folder
