"""What nucleotide changes would do to proteins if a sample had nothing else, and which would give a residue."""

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
    bases: str  # as read

    @staticmethod
    def at(annotation: Annotation, contig: str, place: int) -> "CodonSite":
        proteome = annotation.proteome(contig)
        gene, codon = proteome.gene_and_codon(place)
        bases = "".join(f"{BASES}N"[number] for number in proteome.numbers[place].tolist())
        return CodonSite(annotation.require(gene.name), codon, place, tuple(proteome.positions[place].tolist()), bases)

    def residue(self, triplet: str) -> str:
        return residue_of(triplet, self.protein.gene.code)

    def substitutions(self, triplet: str) -> list[Mutation] | None:
        """Those that make it this triplet. None if a base that is read twice would have to be two."""
        gene = self.protein.gene
        wanted = sorted(set(zip(self.positions, complement(triplet) if gene.reverse else triplet, strict=True)))
        own = set(zip(self.positions, complement(self.bases) if gene.reverse else self.bases, strict=True))
        if len(wanted) > len(own):
            return None
        return [Mutation.substitution(gene.contig, *change) for change in wanted if change not in own]


class Consequence(NamedTuple):
    """In one protein's numbering."""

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
    own = annotation.residue(protein, codon)
    if new == own:
        return "synonymous"
    if protein.offset + codon == 1 and own == "M":
        return "start lost"
    if "*" in (own, new):
        return "stop lost" if own == "*" else "stop gained"
    return "deletion" if kind is MutationKind.DEL else "missense"


def consequences(annotation: Annotation, mutations: Sequence[Mutation]) -> list[Consequence]:
    """For each gene and mature peptide that changes of one contig bear on, by the translation that a load uses."""
    if not mutations or (contig := mutations[0].contig) not in annotation.contigs:
        return []
    proteome = annotation.proteome(contig)
    sample = ContigSample(proteome, Calls.of(map(Call, mutations)).canonical(), intervals.NONE)
    part = translated(annotation, sample, 1.0)
    calls = [call.mutation for call in part.calls.on(contig)]
    touched = sorted({place for each in mutations for place in proteome.places_of(each.position, each.stop)})
    # Codons that are unread in the reference itself are not the mutation's doing.
    unknown = intervals.from_mask(proteome.unknown, 0)
    unread = intervals.without(part.unread, intervals.without(unknown, intervals.merged((p, p) for p in touched)))
    if mutations[0].kind is MutationKind.MUT:
        silent = set(touched) - {call.position for call in calls}
        calls += [
            Mutation.substitution(contig, p, chr(proteome.residues[p])) for p in silent if not proteome.unknown[p]
        ]
    changes = [AminoAcidChange.at(annotation, call) for call in sorted(calls)]
    found = []
    for protein in (protein for protein in annotation.proteins if protein.gene.contig == contig):
        before = annotation.place(protein, 0)
        own = [change for whole in changes if (change := whole.in_protein(protein))]
        lost = intervals.clipped(unread, before + 1, before + protein.length) - before
        if own or len(lost) or any(before < place <= before + protein.length for place in touched):
            shifted = any(change.kind is MutationKind.FS and change.protein.gene == protein.gene for change in changes)
            found.append(Consequence(protein, own, [(first, last) for first, last in lost.tolist()], shifted))
    return found


def numberings(annotation: Annotation, change: AminoAcidChange) -> list[AminoAcidChange]:
    """The change in every gene and peptide that reads the same bases as one codon."""
    contig, place = change.protein.gene.contig, annotation.place(change.protein, change.codon)
    proteome = annotation.proteome(contig)
    positions = proteome.positions[place].tolist()
    places = [p for p in proteome.places_of(positions[0], positions[0]) if proteome.positions[p].tolist() == positions]
    sites = (CodonSite.at(annotation, contig, other) for other in places or [place])
    wholes = [change._replace(protein=site.protein, codon=site.codon) for site in sites]
    return [named for whole in wholes for named in map(whole.in_protein, annotation.proteins) if named]


def deletion_notes(annotation: Annotation, subjects: Iterable[QueriedVariant]) -> list[str]:
    """For deletions named within a run of equal residues. They are not moved, since longer ones are stored there."""
    notes = []
    for change in dict.fromkeys(s for s in subjects if isinstance(s, AminoAcidChange) and s.kind is MutationKind.DEL):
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
    """The new bases as the gene reads them, and the nucleotide changes that give them; the fewest changes first."""
    gene, place = change.protein.gene, annotation.place(change.protein, change.codon)
    site = CodonSite.at(annotation, gene.contig, place)
    if change.kind is MutationKind.INS:
        after = _insertion_point(annotation, site)
        for codons in product(*(_codons_of(gene, residue) for residue in change.residues)):
            bases = "".join(codons)
            insertion = Mutation.insertion(gene.contig, after, complement(bases)[::-1] if gene.reverse else bases)
            yield bases, [left_aligned(annotation.reference, insertion)]
    elif change.kind is MutationKind.DEL:
        if len(spans := intervals.merged(zip(site.positions, site.positions, strict=True))) == 1:
            yield "---", [left_aligned(annotation.reference, Mutation.deletion(gene.contig, *spans[0].tolist()))]
    elif change.kind is not MutationKind.FS:
        own = site.residue(site.bases)
        found = [(triplet, needed) for triplet in TRIPLETS if (needed := site.substitutions(triplet))]
        if change.kind is SiteState.CHANGED:
            found = [
                (triplet, needed) for triplet, needed in found if len(needed) == 1 and site.residue(triplet) != own
            ]
        else:
            found = [
                (triplet, needed) for triplet, needed in found if site.residue(triplet) == (change.residues or own)
            ]
        yield from sorted(found, key=lambda spelling: len(spelling[1]))


def _codons_of(gene: Gene, residue: str) -> list[str]:
    return [triplet for triplet in TRIPLETS if residue_of(triplet, gene.code) == residue]


def _insertion_point(annotation: Annotation, site: CodonSite) -> int:
    gene = site.protein.gene
    if site.codon:
        return site.positions[2] - gene.reverse
    return CodonSite.at(annotation, gene.contig, site.place + 1).positions[0] - (not gene.reverse)
