"""Mutations listed by drug, and where they lie in an annotation."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.genome.annotation import Annotation
from mutstore.genome.mutation import MutationKind
from mutstore.genome.protein_notation import AminoAcidChange, residue_prefix

DELETION, INSERTION, FRAMESHIFT = "-", "_", "fs"


class CatalogEntry(NamedTuple):
    """One mutation of one drug as its sheet has it, so that it outlives a change of annotation."""

    drug: str
    gene: str
    codon: int
    allele: str  # a residue, DELETION, FRAMESHIFT, or INSERTION with any residues after it
    own: str = ""  # the reference's residue, if the sheet names it
    line: int = 0

    @property
    def name(self) -> str:
        if self.allele.startswith(INSERTION):
            return f"ins_{self.gene}:{self.codon}:{self.allele[1:]}".rstrip(":")
        return f"{self.gene}:{self.own}{self.codon}{self.allele}"

    def printed_name(self, annotation: Annotation) -> str:
        return residue_prefix(annotation, self.gene) + self.name

    def change(self, annotation: Annotation) -> AminoAcidChange | None:
        """None if the annotation lacks the gene. A listed residue is a substitution even if it is the reference's."""
        if (protein := annotation.find(self.gene)) is None:
            return None
        if not 1 <= self.codon <= protein.length:
            raise UsageError(f"{self.name}: {protein.name} has codons 1-{protein.length}")
        if self.own not in ("", actual := annotation.residue(protein, self.codon)):
            raise UsageError(
                f"{self.name}: {protein.name} has {actual} at {self.codon}, not {self.own}. Is it another numbering? "
                f"If the list only follows another strain, leave out the {self.own}"
            )
        if self.allele.startswith(INSERTION):
            return AminoAcidChange(protein, self.codon, MutationKind.INS, self.allele[1:])
        kind, residues = {DELETION: (MutationKind.DEL, ""), FRAMESHIFT: (MutationKind.FS, "X")}.get(
            self.allele, (MutationKind.MUT, self.allele)
        )
        return AminoAcidChange(protein, self.codon, kind, residues)


def changes_by_drug(
    annotation: Annotation, entries: Sequence[CatalogEntry]
) -> tuple[dict[str, list[AminoAcidChange]], list[str]]:
    """The changes of each drug that has any in these genes, and what the user should know about them."""
    drugs: dict[str, list[AminoAcidChange]] = {}
    absent, unchanged = [], dict[str, None]()
    for entry in entries:
        if (change := entry.change(annotation)) is None:
            absent.append(entry)
            continue
        drugs.setdefault(entry.drug, []).append(change)
        if is_reference(annotation, change):
            unchanged[change.name(annotation)] = None
    genes = some_of([protein.name for protein in annotation.proteins], 15)
    lacking = some_of(list(dict.fromkeys(entry.gene for entry in absent)))
    if not drugs:
        raise UsageError(f"the reference has none of its genes ({lacking}). It has {genes}")
    notes = []
    if absent:
        losses = Counter(entry.drug for entry in absent)
        lost = [
            f"{count:,} of {drug}" if drug in drugs else f"all {count:,} of {drug}" for drug, count in losses.items()
        ]
        notes.append(f"The reference lacks {lacking} (it has {genes}), so mutations are left out: {some_of(lost, 15)}.")
    if unchanged:
        notes.append(f"The reference itself has {some_of(list(unchanged))}; samples that share it count as resistant.")
    return drugs, notes


def is_reference(annotation: Annotation, change: AminoAcidChange) -> bool:
    return change.kind is MutationKind.MUT and change.residues == annotation.residue(change.protein, change.codon)
