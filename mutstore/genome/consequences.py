"""Converts between nucleotide and amino-acid changes, apart from any sample.

`consequences` says what some nucleotide changes would do to the proteins if a sample had nothing else.
`nucleotide_causes` lists the nucleotide changes that would give an amino-acid change.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from mutstore.genome import intervals
from mutstore.genome.annotation import BASES, Annotation, Gene, Protein, complement, residue_of
from mutstore.genome.calls import Call, Calls
from mutstore.genome.codons import TRIPLETS, ContigSample
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.notation import SiteState
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant
from mutstore.genome.translation import translated


class CodonSite(NamedTuple):
    """One codon of a gene, as the reference has it."""

    protein: Protein  # the gene's whole product
    codon: int
    place: int
    positions: tuple[int, ...]  # in reading order
    bases: str  # on the gene's strand

    @staticmethod
    def at(annotation: Annotation, contig: str, place: int) -> "CodonSite":
        proteome = annotation.proteome(contig)
        gene, codon = proteome.gene_and_codon(place)
        bases = "".join(f"{BASES}N"[number] for number in proteome.numbers[place].tolist())
        return CodonSite(annotation.require(gene.name), codon, place, tuple(proteome.positions[place].tolist()), bases)

    def residue(self, triplet: str) -> str:
        return residue_of(triplet, self.protein.gene.code_at(self.codon))

    def substitutions(self, triplet: str) -> list[Mutation] | None:
        """The substitutions that give this triplet. None if a base that is read twice would need two values."""
        gene = self.protein.gene
        new_bases = sorted(set(zip(self.positions, complement(triplet) if gene.reverse else triplet, strict=True)))
        old_bases = set(zip(self.positions, complement(self.bases) if gene.reverse else self.bases, strict=True))
        if len(new_bases) > len(old_bases):
            return None
        return [Mutation.substitution(gene.contig, *change) for change in new_bases if change not in old_bases]


class Consequence(NamedTuple):
    """What some nucleotide changes do to one protein, in that protein's numbering."""

    protein: Protein
    changes: list[AminoAcidChange]  # a synonymous one names the reference's residue
    unread: list[tuple[int, int]]  # the codons that can no longer be told
    shifted: bool  # whether its gene has a frameshift

    def effect(self, annotation: Annotation) -> str:
        effects = dict.fromkeys(_effect(annotation, change) for change in self.changes)
        if effects or not self.unread:
            return ", ".join(effects) or "none"
        return "out of frame" if self.shifted else "codon lost"


def _effect(annotation: Annotation, change: AminoAcidChange) -> str:
    protein, codon, kind, new = change
    if kind is MutationKind.FS:
        return "frameshift"
    if kind is MutationKind.INS:
        return "stop gained" if "*" in new else "insertion"
    old = annotation.residue(protein, codon)
    if new == old:
        return "synonymous"
    if protein.offset + codon == 1 and old == "M":
        return "start lost"
    if "*" in (old, new):
        return "stop lost" if old == "*" else "stop gained"
    return "deletion" if kind is MutationKind.DEL else "missense"


def consequences(annotation: Annotation, mutations: Sequence[Mutation]) -> list[Consequence]:
    """One for each gene and mature peptide that these changes of one contig affect, translated as in a load."""
    if not mutations or mutations[0].contig not in annotation.contigs:
        return []
    contig = mutations[0].contig
    proteome = annotation.proteome(contig)
    sample = ContigSample(proteome, Calls.of(map(Call, mutations)).canonical(), intervals.NONE)
    part = translated(annotation, sample, 1.0)
    calls = [call.mutation for call in part.calls.on(contig)]
    touched = {place for mutation in mutations for place in proteome.places_of(mutation.position, mutation.stop)}
    # Codons that are unknown in the reference itself are not the mutation's doing.
    unknown = intervals.from_mask(proteome.unknown, 0)
    unknown_elsewhere = intervals.without(unknown, intervals.merged((place, place) for place in touched))
    unread = intervals.without(part.unread, unknown_elsewhere)
    if mutations[0].kind is MutationKind.MUT:
        for place in touched - {call.position for call in calls}:
            if not proteome.unknown[place]:  # a synonymous change
                calls.append(Mutation.substitution(contig, place, chr(proteome.residues[place])))
    changes = [AminoAcidChange.at(annotation, call) for call in sorted(calls)]

    affected = []
    for protein in annotation.proteins:
        if protein.gene.contig != contig:
            continue
        before = annotation.place(protein, 0)
        in_protein = [renumbered for change in changes if (renumbered := change.in_protein(protein))]
        lost = intervals.clipped(unread, before + 1, before + protein.length) - before
        if in_protein or len(lost) or any(before < place <= before + protein.length for place in touched):
            shifted = any(change.kind is MutationKind.FS and change.protein.gene == protein.gene for change in changes)
            affected.append(Consequence(protein, in_protein, [(first, last) for first, last in lost.tolist()], shifted))
    return affected


def numberings(annotation: Annotation, change: AminoAcidChange) -> list[AminoAcidChange]:
    """The same change as numbered in every gene and peptide that reads the same three bases as a codon."""
    contig, place = change.protein.gene.contig, annotation.place(change.protein, change.codon)
    proteome = annotation.proteome(contig)
    positions = proteome.positions[place].tolist()
    places = [
        candidate
        for candidate in proteome.places_of(positions[0], positions[0])
        if proteome.positions[candidate].tolist() == positions
    ]
    sites = (CodonSite.at(annotation, contig, other) for other in places or [place])
    in_genes = [change._replace(protein=site.protein, codon=site.codon) for site in sites]
    return [
        renumbered for in_gene in in_genes for renumbered in map(in_gene.in_protein, annotation.proteins) if renumbered
    ]


def deletion_notes(annotation: Annotation, variants: Iterable[QueriedVariant]) -> list[str]:
    """A note for each deletion that is named inside a run of equal residues, and not at its start.

    The loss of one such residue is stored at the run's start. The query is not moved there, since a longer deletion
    does cover the codon that was named.
    """
    notes = []
    for change in dict.fromkeys(variants):
        if not isinstance(change, AminoAcidChange) or change.kind is not MutationKind.DEL:
            continue
        gene = annotation.require(change.protein.gene.name)
        first = codon = change.protein.offset + change.codon
        while first > 1 and annotation.residue(gene, first - 1) == annotation.residue(gene, codon):
            first -= 1
        if first < codon:
            stored = AminoAcidChange(gene, first, MutationKind.DEL)
            usual = (stored.in_protein(change.protein) or stored).name(annotation)
            notes.append(
                f"{change.name(annotation)} lies in a run of equal residues, and the loss of one is stored as {usual}. "
                "Ask for that to find it."
            )
    return notes


def nucleotide_causes(annotation: Annotation, change: AminoAcidChange) -> Iterator[tuple[str, list[Mutation]]]:
    """Each way to get the change, the simplest first: the new bases on the gene's strand, and the mutations needed."""
    gene = change.protein.gene
    site = CodonSite.at(annotation, gene.contig, annotation.place(change.protein, change.codon))
    if change.kind is MutationKind.INS:
        after = _insertion_point(annotation, site)
        for codons in product(*(_codons_of(gene, residue) for residue in change.residues)):
            bases = "".join(codons)
            insertion = Mutation.insertion(gene.contig, after, complement(bases)[::-1] if gene.reverse else bases)
            yield bases, [left_aligned(annotation.reference, insertion)]
    elif change.kind is MutationKind.DEL:
        spans = intervals.merged(zip(site.positions, site.positions, strict=True))
        if len(spans) == 1:  # no single deletion removes a codon that an intron divides
            yield "---", [left_aligned(annotation.reference, Mutation.deletion(gene.contig, *spans[0].tolist()))]
    elif change.kind is not MutationKind.FS:
        old_residue = site.residue(site.bases)
        causes = []
        for triplet in TRIPLETS:
            needed = site.substitutions(triplet)
            if not needed:
                continue
            if change.kind is SiteState.CHANGED:
                fits = len(needed) == 1 and site.residue(triplet) != old_residue
            else:
                fits = site.residue(triplet) == (change.residues or old_residue)
            if fits:
                causes.append((triplet, needed))
        yield from sorted(causes, key=lambda cause: len(cause[1]))


def _codons_of(gene: Gene, residue: str) -> list[str]:
    return [triplet for triplet in TRIPLETS if residue_of(triplet, gene.code) == residue]


def _insertion_point(annotation: Annotation, site: CodonSite) -> int:
    """The position of the contig after which an insertion follows this codon. Codon 0 is before the gene's first."""
    gene = site.protein.gene
    if site.codon:
        last_base = site.positions[2]
        return last_base - 1 if gene.reverse else last_base
    first_base = CodonSite.at(annotation, gene.contig, site.place + 1).positions[0]
    return first_base if gene.reverse else first_base - 1
