"""Gathers what some samples show of one variant, whether their calls come from range slices or from the index."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import BASES, Annotation
from mutstore.genome.mutation import Mutation
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.protein_notation import RESIDUES, AminoAcidChange, QueriedVariant
from mutstore.query.classify import AlleleEvidence, CarrierStatus, classify, reference_evidence
from mutstore.query.selection import Selection
from mutstore.query.variants import listed_alleles, stored_form, stored_placements
from mutstore.store.snapshot import Snapshot


class AlleleCalls(NamedTuple):
    """The calls of some alleles. A sample is named by its place among the source's samples, its *member* number."""

    members: NDArray[np.intp]
    fractions: NDArray[np.float64]  # 0 for an allele that an IUPAC code allows
    unsure: NDArray[np.intp]  # the members whose call is too shallow, or could be an error. They have no entry above


class CallSource(Protocol):
    """Some samples of one version. With `of_codons`, positions are places in the contig's proteome."""

    snapshot: Snapshot
    selection: Selection

    def __len__(self) -> int: ...

    def lowest_stored(self) -> NDArray[np.float64]:
        """The fraction under which each member's calls were not kept."""

    def calls(self, alleles: Sequence[Mutation], of_codons: bool) -> AlleleCalls:
        """The calls that are stored exactly as one of these alleles."""

    def unread_at(self, contig: str, start: int, stop: int, of_codons: bool) -> NDArray[np.intp]:
        """The members that were unread at any of these positions."""


def carrier_status(source: CallSource, variant: QueriedVariant) -> CarrierStatus:
    return classify(evidence_of(source, variant), source.selection.carrier_rule)


def evidence_of(source: CallSource, variant: QueriedVariant) -> AlleleEvidence:
    snapshot = source.snapshot
    of_codons = isinstance(variant, AminoAcidChange)
    target = stored_form(snapshot.annotation, variant)
    stop = target.position if isinstance(target, NucleotideSite) else target.stop
    read = np.ones(len(source), bool)
    read[source.unread_at(target.contig, target.position, stop, of_codons)] = False
    if isinstance(target, Mutation):
        calls = source.calls(stored_placements(snapshot, target, of_codons), of_codons)
        read[calls.unsure] = False
        return summed_evidence(calls, read)
    reference, changes = _of_codon(snapshot.annotation, target) if of_codons else _of_base(snapshot, target)
    any_change = summed_evidence(source.calls(changes, of_codons), read)
    if target.state is not SiteState.REFERENCE:
        return any_change
    allowed = summed_evidence(source.calls([reference], of_codons), read).allowed
    return reference_evidence(any_change, allowed, source.lowest_stored())


def summed_evidence(calls: AlleleCalls, read: NDArray[np.bool_]) -> AlleleEvidence:
    """The evidence for having any of some alleles, of which one molecule can have only one."""
    allowed = np.zeros(len(read), bool)
    allowed[calls.members[calls.fractions == 0]] = True
    return AlleleEvidence(np.asarray(np.bincount(calls.members, calls.fractions, len(read)), np.float64), allowed, read)


def _of_base(snapshot: Snapshot, site: NucleotideSite) -> tuple[Mutation, list[Mutation]]:
    """The reference's allele, and the changes that the site's state is about."""
    contig, position, state = site
    reference_base = snapshot.reference.fetch(contig, position, position)
    deletions = (row for row in listed_alleles(snapshot, contig, position, position) if "-DEL-" in row.key)
    changes = list({Mutation.deletion(contig, row.position, row.stop) for row in deletions})
    if state is not SiteState.DELETED:
        changes += [Mutation.substitution(contig, position, base) for base in BASES.replace(reference_base, "")]
    return Mutation.substitution(contig, position, reference_base), sorted(changes)


def _of_codon(annotation: Annotation, site: NucleotideSite) -> tuple[Mutation, list[Mutation]]:
    """The reference's residue, and every other one with the codon's deletion."""
    contig, place, _ = site
    usual = chr(annotation.proteome(contig).residues[place])
    changes = [Mutation.substitution(contig, place, residue) for residue in RESIDUES.replace(usual, "")]
    return Mutation.substitution(contig, place, usual), [*changes, Mutation.deletion(contig, place, place)]
