"""A catalog of resistance mutations by drug, and how its entries map onto an annotation."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.genome.annotation import Annotation
from mutstore.genome.mutation import MutationKind
from mutstore.genome.protein_notation import AminoAcidChange, residue_prefix

DELETION, INSERTION, FRAMESHIFT = "-", "_", "fs"


class CatalogEntry(NamedTuple):
    """One mutation of one drug, as the sheet spells it. It names its gene, so it survives a new annotation."""

    drug: str
    gene: str
    codon: int
    allele: str  # a residue, DELETION, FRAMESHIFT, or INSERTION with any residues after it
    wild_type: str = ""  # the reference's residue, if the sheet names it
    line: int = 0  # in the sheet

    @property
    def name(self) -> str:
        if self.allele.startswith(INSERTION):
            return f"ins_{self.gene}:{self.codon}:{self.allele[1:]}".rstrip(":")
        return f"{self.gene}:{self.wild_type}{self.codon}{self.allele}"

    def printed_name(self, annotation: Annotation) -> str:
        return residue_prefix(annotation, self.gene) + self.name

    def change(self, annotation: Annotation) -> AminoAcidChange | None:
        """None if the annotation lacks the gene. A listed residue is a substitution even if it is the reference's."""
        protein = annotation.find(self.gene)
        if protein is None:
            return None
        if not 1 <= self.codon <= protein.length:
            raise UsageError(f"{self.name}: {protein.name} has codons 1-{protein.length}")
        actual = annotation.residue(protein, self.codon)
        if self.wild_type not in ("", actual):
            raise UsageError(
                f"{self.name}: {protein.name} has {actual} at {self.codon}, not {self.wild_type}. "
                f"Is it another numbering? If the list only follows another strain, leave out the {self.wild_type}"
            )
        if self.allele.startswith(INSERTION):
            return AminoAcidChange(protein, self.codon, MutationKind.INS, self.allele[1:])
        if self.allele == DELETION:
            return AminoAcidChange(protein, self.codon, MutationKind.DEL)
        if self.allele == FRAMESHIFT:
            return AminoAcidChange(protein, self.codon, MutationKind.FS, "X")
        return AminoAcidChange(protein, self.codon, MutationKind.MUT, self.allele)


def changes_by_drug(
    annotation: Annotation, entries: Sequence[CatalogEntry]
) -> tuple[dict[str, list[AminoAcidChange]], list[str]]:
    """The changes of each drug, and notes for the user. Entries in genes that the annotation lacks are left out."""
    drugs: dict[str, list[AminoAcidChange]] = {}
    absent = []
    in_reference = []
    for entry in entries:
        if (change := entry.change(annotation)) is None:
            absent.append(entry)
            continue
        drugs.setdefault(entry.drug, []).append(change)
        if is_reference(annotation, change):
            in_reference.append(change.name(annotation))
    genes = some_of([protein.name for protein in annotation.proteins], 15)
    absent_genes = some_of(list(dict.fromkeys(entry.gene for entry in absent)))
    if not drugs:
        raise UsageError(f"the reference has none of its genes ({absent_genes}). It has {genes}")
    notes = []
    if absent:
        losses = Counter(entry.drug for entry in absent)
        lost = [
            f"{count:,} of {drug}" if drug in drugs else f"all {count:,} of {drug}" for drug, count in losses.items()
        ]
        notes.append(
            f"The reference lacks {absent_genes} (it has {genes}), so mutations are left out: {some_of(lost, 15)}."
        )
    if in_reference:
        names = some_of(list(dict.fromkeys(in_reference)))
        notes.append(f"The reference itself has {names}; samples that share it count as resistant.")
    return drugs, notes


def is_reference(annotation: Annotation, change: AminoAcidChange) -> bool:
    """Whether the listed residue is the one that the reference has."""
    return change.kind is MutationKind.MUT and change.residues == annotation.residue(change.protein, change.codon)
