"""Embedded stores of real data on which a mutation's name can be read in more than one way."""

import mutstore
from tests.builders import write_fasta, write_sheet
from tests.loading import read_sequences
from tests.needs import real_data


def sars_store(folder):
    data = real_data("sars2-genbank")
    genome = {"reference": data / "reference.fasta", "annotation": data / "annotation.ncbi.gff3"}
    with mutstore.init(folder / "sars.db", **genome) as db:
        db.load(data / "sequences.fasta.xz", metadata=data / "metadata.tsv.gz", workers=1)
    return str(folder / "sars.db")


def rsv_store(folder):
    """RSV-A, where base 103 and codon 103 of F are both A."""
    data = real_data("rsv-a")
    with mutstore.init(
        folder / "rsv.db", reference=data / "reference.fasta", annotation=data / "annotation.gff3"
    ) as db:
        db.load(data / "sequences.fasta.xz", date="2020", workers=1)
    return str(folder / "rsv.db")


def flu_store(folder, every=1):
    """Swine H1 strains against a human H1N1 reference. Its contigs and its genes are both named HA and NA."""
    genes, contigs, files = {"HA": (21, 1721), "NA": (9, 1418)}, {}, []
    for name in genes:
        (contigs[name],) = read_sequences(real_data(f"flu-h1n1pdm/{name.lower()}/reference.fasta")).values()
    strains = sorted(read_sequences(real_data("flu-swine-h1/HA.aligned.fasta.xz")))[::every]
    for name in genes:
        aligned = read_sequences(real_data(f"flu-swine-h1/{name}.aligned.fasta.xz"))
        files.append(write_fasta(folder / f"{name}.fasta", {s: aligned[s].replace("-", "") for s in strains}))
    annotation = folder / "genes.gff3"
    annotation.write_text(
        "##gff-version 3\n" + "".join(f"{n}\t.\tCDS\t{a}\t{b}\t.\t+\t0\tgene={n}\n" for n, (a, b) in genes.items())
    )
    sheet = write_sheet(folder / "dates.tsv", [(strain, strain.rpartition("|")[2]) for strain in strains])
    reference = write_fasta(folder / "reference.fasta", contigs)
    with mutstore.init(folder / "flu.db", reference=reference, annotation=annotation) as db:
        db.load(files, metadata=sheet, workers=1)
    return str(folder / "flu.db")
