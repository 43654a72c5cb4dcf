"""What each of some samples shows of one mutation, whether the calls come from range slices or from the index."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import BASES, Annotation
from mutstore.genome.calls import reaches
from mutstore.genome.mutation import Mutation
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.protein_notation import RESIDUES, AminoAcidChange, QueriedVariant
from mutstore.query.selection import Selection
from mutstore.query.variants import listed_alleles, stored_form, stored_placements
from mutstore.store.snapshot import Snapshot


class CallSource(Protocol):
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


class AlleleEvidence(NamedTuple):
    fraction: NDArray[np.float64]
    allowed: NDArray[np.bool_]  # by an IUPAC code
    read: NDArray[np.bool_]  # over the whole site


class CarrierStatus(NamedTuple):
    """The members behind the columns `count`, `covered` and `mixed`."""

    carries: NDArray[np.bool_]
    covered: NDArray[np.bool_]
    mixed: NDArray[np.bool_]


def carrier_status(source: CallSource, subject: QueriedVariant) -> CarrierStatus:
    return classify(evidence_of(source, subject), source.selection)


def classify(evidence: AlleleEvidence, selection: Selection) -> CarrierStatus:
    fraction, allowed, read = evidence
    held = fraction > 0
    carries = reaches(fraction, selection.min_fraction)
    mixed = (held | allowed) & ~carries
    if selection.include_mixed:
        carries |= mixed
    return CarrierStatus(carries, read | held | carries, mixed)


def evidence_of(source: CallSource, subject: QueriedVariant) -> AlleleEvidence:
    snapshot, of_codons = source.snapshot, isinstance(subject, AminoAcidChange)
    target = stored_form(snapshot.annotation, subject)
    read = np.ones(len(source), bool)
    stop = target.position if isinstance(target, NucleotideSite) else target.stop
    read[source.unread_at(target.contig, target.position, stop, of_codons)] = False
    if isinstance(target, Mutation):
        fraction, allowed, shallow = _held(source, stored_placements(snapshot, target, of_codons), of_codons)
        return AlleleEvidence(fraction, allowed, read & ~shallow)
    own, changes = _of_codon(snapshot.annotation, target) if of_codons else _of_base(snapshot, target)
    changed, allowed, _ = _held(source, changes, of_codons)
    if target.state is not SiteState.REFERENCE:
        return AlleleEvidence(changed, allowed, read)
    # What is left after the changes is the reference, unless it is too little to have been stored as an allele.
    rest = 1 - changed
    present = read & reaches(rest, source.lowest_stored())
    return AlleleEvidence(np.where(present, rest, 0), _held(source, [own], of_codons)[1], read | (changed > 0))


def _held(
    source: CallSource, alleles: Sequence[Mutation], of_codons: bool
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
    deletions = (row for row in listed_alleles(snapshot, contig, position, position) if "-DEL-" in row.key)
    changes = list({Mutation.deletion(contig, row.position, row.stop) for row in deletions})
    if state is not SiteState.DELETED:
        changes += [Mutation.substitution(contig, position, base) for base in BASES.replace(own, "")]
    return Mutation.substitution(contig, position, own), sorted(changes)


def _of_codon(annotation: Annotation, site: NucleotideSite) -> tuple[Mutation, list[Mutation]]:
    contig, place, _ = site
    own = chr(annotation.proteome(contig).residues[place])
    changes = [Mutation.substitution(contig, place, residue) for residue in RESIDUES.replace(own, "")]
    return Mutation.substitution(contig, place, own), [*changes, Mutation.deletion(contig, place, place)]


class Presence(IntEnum):
    UNREAD = 0
    ABSENT = 1
    PRESENT = 2
    AMBIGUOUS = 3  # an IUPAC code allows it
