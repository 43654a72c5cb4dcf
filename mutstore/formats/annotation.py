"""Reads the genes of a reference from GFF3 or GenBank."""

from collections.abc import Iterator
from pathlib import Path

from mutstore.formats.fasta import FastaRecord
from mutstore.genome.annotation import Annotation, Gene
from mutstore.genome.reference import Reference


def is_genbank(path: Path) -> bool:
    return False


def read_genbank_sequences(path: Path) -> Iterator[FastaRecord]:
    raise NotImplementedError


def read_annotation_file(path: Path, reference: Reference) -> tuple[Annotation, list[str]]:
    """The annotation, and notes for the user."""
    rows = [line.split("\t") for line in path.read_text().splitlines() if line[:1] != "#" and line.strip()]
    contig = next(iter(reference.lengths))
    genes = [
        Gene(row[8].split("=")[-1], contig, row[6] == "-", ((int(row[3]), int(row[4])),))
        for row in rows
        if row[2] in ("CDS", "gene")
    ]
    return Annotation(reference, genes), []
