"""Terms about a whole gene or a stretch of it, such as katG:LoF or rpoB:426-452. docs/proteins.md defines them.

Each stands for whichever of the stored alleles have that effect, so the index is asked which there are.
"""

import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.genome.annotation import Annotation, Protein
from mutstore.genome.compound_changes import CompoundChange
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant, residue_prefix
from mutstore.query.classify import AlleleEvidence
from mutstore.query.evidence import AlleleCalls
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.query.variants import change_named, stored_placements
from mutstore.store.snapshot import Snapshot

# A gene counts as deleted if it lacks this share of its codons, or this share at its end.
_DELETED_SHARE, _DELETED_END_SHARE = 0.5, 0.1


class Effect(StrEnum):
    LOSS_OF_FUNCTION = "LoF"  # any of the next four
    DELETION = "deletion"
    FRAMESHIFT = "frameshift"
    START_LOST = "start_lost"
    STOP_GAINED = "stop_gained"
    CHANGE = "change"  # of any residue in a range of codons


# The Sequence Ontology's terms are read too.
_SPELLINGS = {effect.casefold(): effect for effect in Effect if effect is not Effect.CHANGE} | {
    "loss_of_function": Effect.LOSS_OF_FUNCTION,
    "feature_ablation": Effect.DELETION,
    "transcript_ablation": Effect.DELETION,
    "frameshift_variant": Effect.FRAMESHIFT,
}
_TERM = re.compile(
    rf"(?:aa:)?(?P<gene>.+?)(?:[:_](?P<effect>{'|'.join(_SPELLINGS)})|:(?P<first>[0-9]{{1,9}})-(?P<last>[0-9]{{1,9}}))",
    re.IGNORECASE,
)


class GeneEffect(NamedTuple):
    protein: Protein
    effect: Effect
    first: int  # the codons that must be read to rule it out
    last: int


class Cause(NamedTuple):
    """An allele that has an effect. A deleted gene is many alleles, so it is given as the effect itself."""

    allele: QueriedVariant | GeneEffect
    calls: AlleleCalls


def parse_gene_effect(annotation: Annotation, text: str) -> GeneEffect | None:
    """None if the text has another form."""
    match = _TERM.fullmatch(text)
    if not match:
        return None
    if not match["effect"] and not text.startswith("aa:") and annotation.reference.resolve(match["gene"]):
        return None  # a range of a contig's bases
    if annotation.find(match["gene"]) is None and annotation.has_gene(match["gene"]):
        raise UsageError(f"{text}: {match['gene']} makes no protein. Name a change of its bases")
    protein = annotation.require(match["gene"])
    if match["effect"]:
        effect = _SPELLINGS[match["effect"].casefold()]
        if effect is Effect.START_LOST and not annotation.has_start(protein):
            raise UsageError(f"{text}: {protein.name} does not begin with a start codon")
        return GeneEffect(protein, effect, 1, 1 if effect is Effect.START_LOST else _last_residue(annotation, protein))
    first, last = int(match["first"]), int(match["last"])
    if not 1 <= first <= last <= protein.length:
        raise UsageError(f"{text}: give the lower codon first. {protein.name} has codons 1-{protein.length}")
    return GeneEffect(protein, Effect.CHANGE, first, last)


def change_or_effect(snapshot: Snapshot, text: str) -> QueriedVariant | CompoundChange | GeneEffect:
    """Anything that has one name, though it may be several alleles."""
    return parse_gene_effect(snapshot.annotation, text.strip()) or change_named(snapshot, text)


def loss_of_function(annotation: Annotation, protein: Protein) -> GeneEffect:
    return GeneEffect(protein, Effect.LOSS_OF_FUNCTION, 1, _last_residue(annotation, protein))


def effect_name(annotation: Annotation, term: GeneEffect) -> str:
    what = f"{term.first}-{term.last}" if term.effect is Effect.CHANGE else term.effect
    return f"{residue_prefix(annotation, term.protein.name)}{term.protein.name}:{what}"


def effect_evidence(samples: IndexedSamples, term: GeneEffect) -> AlleleEvidence:
    """A sample's fraction is that of its commonest cause, since two causes may be on the same molecules."""
    place, contig = samples.snapshot.annotation.place, term.protein.gene.contig
    fraction, allowed, read = np.zeros(len(samples)), np.zeros(len(samples), bool), np.ones(len(samples), bool)
    read[samples.unread_at(contig, place(term.protein, term.first), place(term.protein, term.last), True)] = False
    for _, (members, fractions, unsure) in causes_of(samples, term):
        np.maximum.at(fraction, members, fractions)
        allowed[members[fractions == 0]] = True
        read[unsure] = False
    return AlleleEvidence(fraction, allowed, read)


def causes_of(samples: IndexedSamples, term: GeneEffect) -> Iterator[Cause]:
    annotation, (protein, effect, first, last) = samples.snapshot.annotation, term
    before = annotation.place(protein, 0)
    stored = samples.alleles_in(protein.gene.contig, before + first, before + last, True)
    changes = {AminoAcidChange(protein, each.position - before, each.kind, each.bases): each for each in stored}
    wanted = {effect} if effect is not Effect.LOSS_OF_FUNCTION else set(Effect) - {Effect.CHANGE}
    chosen = [change for change in changes if wanted & _effects_of(annotation, change, term)]
    yield from map(Cause, chosen, samples.calls_of_each([changes[change] for change in chosen], True))

    # A question may be of some codons only, but what counts as a loss is measured by the whole gene.
    deleted, whole = np.empty(0, np.intp), loss_of_function(annotation, protein)._replace(effect=Effect.DELETION)
    if Effect.DELETION in wanted:
        calls = _gene_deletions(samples, whole)
        if (first, last) != (whole.first, whole.last):
            within = samples.calls([each for each in stored if each.kind is MutationKind.DEL], True)
            reaches = np.isin(calls.members, within.members)
            unsure = np.intersect1d(calls.unsure, within.unsure)
            calls = AlleleCalls(calls.members[reaches], calls.fractions[reaches], unsure)
        deleted = calls.members
        yield Cause(whole, calls)
    # These leave no call of a residue that tells their effect, so they are found among the bases.
    deletions = []
    if Effect.START_LOST in wanted and first == 1 and annotation.has_start(protein):
        deletions += _deletions_of_codon(samples, protein, 1)
    if (
        Effect.FRAMESHIFT in wanted and last == whole.last < protein.length
    ):  # the last residues, and the stop after them
        over_stop = set(_deletions_of_codon(samples, protein, last + 1))
        deletions += [
            each for each in _deletions_of_codon(samples, protein, last) if each in over_stop and each.deleted % 3
        ]
    for deletion, calls in zip(deletions, samples.calls_of_each(deletions, False), strict=True):
        is_new = ~np.isin(calls.members, deleted)
        yield Cause(deletion, calls._replace(members=calls.members[is_new], fractions=calls.fractions[is_new]))


def alleles_with(samples: IndexedSamples, term: GeneEffect) -> list[QueriedVariant]:
    """The alleles by which these samples have the effect. A deleted gene is given by its deletions of bases."""
    alleles: list[QueriedVariant] = []
    for allele, calls in causes_of(samples, term):
        if not isinstance(allele, GeneEffect):
            alleles += [allele] * bool(len(calls.members))
        elif len(calls.members):
            extent = samples.snapshot.annotation.extent(term.protein.name)
            deletions = samples.deletions_over(extent.contig, extent.start, extent.stop)
            holders = (each.members for each in samples.calls_of_each(deletions, False))
            alleles += compress(deletions, (np.isin(members, calls.members).any() for members in holders))
    return list(dict.fromkeys(alleles))


def _effects_of(annotation: Annotation, change: AminoAcidChange, term: GeneEffect) -> set[Effect]:
    is_substitution = change.kind is MutationKind.MUT
    if is_substitution and change.residues == annotation.residue(change.protein, change.codon):
        return set()  # the reference's residue, as an IUPAC code allows it
    has_effect = {
        Effect.CHANGE: change.kind is not MutationKind.INS or change.codon < term.last,
        Effect.FRAMESHIFT: change.kind is MutationKind.FS,
        Effect.STOP_GAINED: "*" in change.residues,
        Effect.START_LOST: is_substitution and change.codon == 1 and annotation.has_start(change.protein),
    }
    return {effect for effect, holds in has_effect.items() if holds}


def _gene_deletions(samples: IndexedSamples, term: GeneEffect) -> AlleleCalls:
    """The samples that lack enough codons, each with the mean fraction of those deletions."""
    before = samples.snapshot.annotation.place(term.protein, 0)
    stored = samples.alleles_in(term.protein.gene.contig, before + 1, before + term.last, True)
    deleted_codons = [each for each in stored if each.kind is MutationKind.DEL]
    end_length = max(round(_DELETED_END_SHARE * term.last), 1)
    end_starts_after = before + term.last - end_length

    def lacks_enough(members: list[NDArray[np.intp]], at_end: list[bool]) -> NDArray[np.bool_]:
        in_all, in_end = (
            np.bincount(np.concatenate([np.empty(0, np.intp), *part]), minlength=len(samples))
            for part in (members, compress(members, at_end))
        )
        return np.asarray((in_all >= _DELETED_SHARE * term.last) | (in_end >= end_length))

    calls = samples.calls_of_each(deleted_codons if len(deleted_codons) >= end_length else [], True)
    at_end = [codon.position > end_starts_after for codon in deleted_codons]
    members = np.flatnonzero(lacks_enough([each.members for each in calls], at_end))
    unsure = np.flatnonzero(lacks_enough([each.unsure for each in calls], at_end))
    if not len(members):
        return AlleleCalls(members, np.empty(0), unsure)
    holders, fractions, _ = map(np.concatenate, zip(*calls, strict=True))
    return AlleleCalls(members, np.bincount(holders, fractions)[members] / np.bincount(holders)[members], unsure)


def _deletions_of_codon(samples: IndexedSamples, protein: Protein, codon: int) -> list[Mutation]:
    """The deletions that take any of its bases, wherever in a repeat they are placed."""
    snapshot, contig = samples.snapshot, protein.gene.contig
    positions = snapshot.annotation.proteome(contig).positions[snapshot.annotation.place(protein, codon)]
    start, stop = int(positions.min()), int(positions.max())
    return [
        deletion
        for deletion in samples.deletions_over(contig, start, stop)
        if all(each.position <= stop and each.stop >= start for each in stored_placements(snapshot, deletion, False))
    ]


def _last_residue(annotation: Annotation, protein: Protein) -> int:
    """A change in the stop codon lengthens the protein, and takes nothing from it."""
    return protein.length - (protein.length > 1 and annotation.residue(protein, protein.length) == "*")
