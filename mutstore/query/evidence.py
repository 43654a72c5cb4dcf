"""What each of some samples shows of one mutation, whether the calls come from range slices or from the index."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import BASES, Annotation, Proteome
from mutstore.genome.calls import reaches
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import placements
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.protein_notation import RESIDUES, AminoAcidChange, QueriedVariant
from mutstore.query.selection import Selection
from mutstore.query.subjects import listed_in
from mutstore.store.snapshot import Snapshot


class Source(Protocol):
    """Some samples, called members. With `of_codons`, positions are places in the contig's proteome."""

    snapshot: Snapshot
    selection: Selection

    def __len__(self) -> int: ...

    def lowest_stored(self) -> NDArray[np.float64]:
        """The fraction under which each member's calls were not kept."""

    def calls(self, alleles: Sequence[Mutation], of_codons: bool) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The member and fraction of each call that is stored just so. A negative one is too shallow, or a doubt."""

    def unread_at(self, contig: str, start: int, stop: int, of_codons: bool) -> NDArray[np.intp]:
        """The members that were unread at any of these positions."""


class Evidence(NamedTuple):
    fraction: NDArray[np.float64]
    allowed: NDArray[np.bool_]  # by an IUPAC code
    read: NDArray[np.bool_]  # over the whole site


class Carriage(NamedTuple):
    """The members behind the columns `count`, `covered` and `mixed`."""

    carries: NDArray[np.bool_]
    covered: NDArray[np.bool_]
    mixed: NDArray[np.bool_]


def carriage_of(source: Source, subject: QueriedVariant) -> Carriage:
    return judged(evidence_of(source, subject), source.selection)


def judged(evidence: Evidence, selection: Selection) -> Carriage:
    fraction, allowed, read = evidence
    held = fraction > 0
    carries = reaches(fraction, selection.min_fraction)
    mixed = (held | allowed) & ~carries
    if selection.include_mixed:
        carries |= mixed
    return Carriage(carries, read | held | carries, mixed)


def evidence_of(source: Source, subject: QueriedVariant) -> Evidence:
    snapshot, of_codons = source.snapshot, isinstance(subject, AminoAcidChange)
    target = target_of(snapshot.annotation, subject)
    read = np.ones(len(source), bool)
    stop = target.position if isinstance(target, NucleotideSite) else target.stop
    read[source.unread_at(target.contig, target.position, stop, of_codons)] = False
    if isinstance(target, Mutation):
        fraction, allowed, shallow = _held(source, stored_as(snapshot, target, of_codons), of_codons)
        return Evidence(fraction, allowed, read & ~shallow)
    own, changes = _of_codon(snapshot.annotation, target) if of_codons else _of_base(snapshot, target)
    changed, allowed, _ = _held(source, changes, of_codons)
    if target.state is not SiteState.REFERENCE:
        return Evidence(changed, allowed, read)
    # What is left after the changes is the reference, unless it is too little to have been stored as an allele.
    rest = 1 - changed
    present = read & reaches(rest, source.lowest_stored())
    return Evidence(np.where(present, rest, 0), _held(source, [own], of_codons)[1], read | (changed > 0))


def target_of(annotation: Annotation, change: QueriedVariant) -> Mutation | NucleotideSite:
    """An amino acid as it is stored, in the places of its contig's proteome. Bases stay as they are."""
    if not isinstance(change, AminoAcidChange):
        return change
    contig, place = change.protein.gene.contig, annotation.place(change.protein, change.codon)
    if isinstance(change.kind, SiteState):
        return NucleotideSite(contig, place, change.kind)
    return Mutation(contig, place, change.kind, change.residues, int(change.kind is MutationKind.DEL))


def stored_as(snapshot: Snapshot, allele: Mutation, of_codons: bool) -> list[Mutation]:
    """Its placements from the left. A sample holds an indel further right if a change or an unread site stopped it."""
    if of_codons and allele.kind is MutationKind.INS:
        return list(residue_placements(snapshot.annotation.proteome(allele.contig), allele))
    # A deleted residue is a fact about its own codon, so it has no other place.
    return [allele] if of_codons or allele.kind is MutationKind.MUT else list(placements(snapshot.reference, allele))


def residue_placements(proteome: Proteome, insertion: Mutation) -> Iterator[Mutation]:
    """Every way to write an insertion of residues, from the left."""

    def has(place: int, residue: str) -> bool:
        is_codon = place <= proteome.length and proteome.positions.item(place, 0) > 0
        return bool(is_codon and proteome.residues.item(place) == ord(residue))

    contig, place, _, residues, _ = insertion
    while has(place, residues[-1]):
        place, residues = place - 1, residues[-1] + residues[:-1]
    yield Mutation.insertion(contig, place, residues)
    while has(place + 1, residues[0]):
        place, residues = place + 1, residues[1:] + residues[0]
        yield Mutation.insertion(contig, place, residues)


def _held(
    source: Source, alleles: Sequence[Mutation], of_codons: bool
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
    """Each member's summed fraction, whether an IUPAC code allows an allele, and whether a call is too shallow."""
    members, fractions = source.calls(alleles, of_codons)
    allowed, shallow = np.zeros((2, len(source)), bool)
    allowed[members[fractions == 0]] = True
    shallow[members[fractions < 0]] = True
    return np.asarray(np.bincount(members, np.maximum(fractions, 0), len(source)), np.float64), allowed, shallow


def _of_base(snapshot: Snapshot, site: NucleotideSite) -> tuple[Mutation, list[Mutation]]:
    """The reference's allele, and the changes that the site's state is about."""
    contig, position, state = site
    own = snapshot.reference.fetch(contig, position, position)
    deletions = (row for row in listed_in(snapshot, contig, position, position) if "-DEL-" in row.key)
    changes = list({Mutation.deletion(contig, row.position, row.stop) for row in deletions})
    if state is not SiteState.DELETED:
        changes += [Mutation.substitution(contig, position, base) for base in BASES.replace(own, "")]
    return Mutation.substitution(contig, position, own), sorted(changes)


def _of_codon(annotation: Annotation, site: NucleotideSite) -> tuple[Mutation, list[Mutation]]:
    contig, place, _ = site
    own = chr(annotation.proteome(contig).residues[place])
    changes = [Mutation.substitution(contig, place, residue) for residue in RESIDUES.replace(own, "")]
    return Mutation.substitution(contig, place, own), [*changes, Mutation.deletion(contig, place, place)]
