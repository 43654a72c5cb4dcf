"""Simulated Nextclade data sets, and stored samples built by hand."""

import json

from mutstore.genome import intervals
from mutstore.genome.annotation import Annotation
from mutstore.genome.calls import Calls
from mutstore.genome.part import parts_of
from mutstore.genome.reference import Reference
from mutstore.quality.assessing import Assessor, StoredSample
from tests.builders import GENOME, write_fasta


def node(clade, mutations=(), children=(), **attributes):
    values = {key: {"value": value} for key, value in {"clade_membership": clade, **attributes}.items()}
    return {
        "name": clade,
        "node_attrs": values,
        "branch_attrs": {"mutations": {"nuc": list(mutations)}},
        "children": list(children),
    }


def auspice(root, labels=(), masked=(), **more):
    settings = {
        "clade_node_attrs": [{"name": name} for name in labels],
        "placement_mask_ranges": [{"begin": start - 1, "end": stop} for start, stop in masked],
    }
    return {"meta": {"extensions": {"nextclade": settings}}, "tree": root, **more}


def gff(genes, contig="virus"):
    return "".join(
        f"{contig}\t.\tCDS\t{start}\t{stop}\t.\t{strand}\t0\tName={name}\n" for name, start, stop, strand in genes
    )


def write_dataset(folder, tree=None, genes=(), genome=GENOME, contig="virus", **pathogen):
    folder.mkdir(exist_ok=True)
    files = {"reference": write_fasta(folder / "reference.fasta", {contig: genome}).name, "readme": "README.md"}
    if tree:
        files["treeJson"] = "tree.json"
        (folder / "tree.json").write_text(tree if isinstance(tree, str) else json.dumps(tree))
    if genes:
        files["genomeAnnotation"] = "genes.gff3"
        (folder / "genes.gff3").write_text(gff(genes, contig))
    about = {"files": files, "attributes": {"name": "Simulated"}, "version": {"tag": "1"}}
    (folder / "pathogen.json").write_text(json.dumps(about | pathogen))
    return folder


def assessed(calls=(), unread=(), datasets=(), genome=GENOME, depth=None, ploidy=None):
    """The fields of one sample on the contig "virus", in a store with no genes."""
    reference = Reference.from_sequences({"virus": genome})
    parts = list(parts_of(reference, "virus", Calls.of(calls), intervals.merged(unread)))
    fields = Assessor(Annotation(reference, []), datasets, ploidy).assess([StoredSample(parts, [], depth)])
    return {name: value for name, (value,) in fields.items()}
