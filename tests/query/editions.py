"""A store of four simulated samples, and short ways to give it catalogues and lineage files."""

from tests.builders import write_fasta, write_sheet
from tests.query.test_resistance import annotated, genome

K20N, T40A = {20: "AAC"}, {40: "GCC"}
_SAMPLES = {"k": (K20N, "B.1"), "t": (T40A, "X"), "both": (K20N | T40A, "C"), "neither": ({}, "C.1")}


def filled_store(address, folder):
    """At version 1."""
    store = annotated(address, folder)
    genomes = write_fasta(folder / "genomes.fasta", {name: genome(codons) for name, (codons, _) in _SAMPLES.items()})
    rows = [(name, "2021", lineage) for name, (_, lineage) in _SAMPLES.items()]
    store.load(genomes, metadata=write_sheet(folder / "sheet.tsv", rows, ("sample", "date", "lineage")), workers=1)
    return store


def add_catalog(store, folder, file, name="who", replace=True, **drugs):
    """Each drug has its mutations between spaces."""
    rows = [(drug, mutation) for drug, mutations in drugs.items() for mutation in mutations.split()]
    return store.add_catalog(write_sheet(folder / file, rows, ("drug", "mutation")), name=name, replace=replace)


def add_tree(store, folder, file, **parents):
    return store.add_lineages(write_sheet(folder / file, parents.items(), ("lineage", "parent")))


def resistant(store, **options):
    return {row["sample"] for row in store.resistance(per_sample=True, **options) if row["status"] == "resistant"}


def under(store, lineage, **options):
    return {row["sample"] for row in store.samples(where=f"lineage={lineage}*", **options)}
