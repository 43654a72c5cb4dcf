"""Finds the samples that have a change which HGVS names as one, and the store holds as several alleles or a class."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import numpy as np

from mutstore.genome.annotation import Protein
from mutstore.genome.calls import ROUNDING
from mutstore.genome.compound_changes import (
    CompoundChange,
    Outcome,
    Part,
    ProteinOutcome,
    Replacement,
    Spelling,
    stored_alleles,
)
from mutstore.genome.hgvs_names import ProteinEffect, protein_effect
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.classify import AlleleEvidence
from mutstore.query.evidence import AlleleCalls, summed_evidence
from mutstore.query.sources.indexed_samples import IndexedSamples


def compound_evidence(samples: IndexedSamples, change: CompoundChange) -> AlleleEvidence:
    if isinstance(change, Replacement):
        return _Stretch(samples, change).evidence()
    return _outcome_evidence(samples, change)


def alleles_behind(samples: IndexedSamples, change: CompoundChange) -> list[Part]:
    """The stored alleles by which a sample may have the change. For a class, both its residues and its indels."""
    annotation = samples.snapshot.annotation
    if isinstance(change, Replacement):
        alleles = _Stretch(samples, change).alleles_used()
        if change.protein is None:
            return list(alleles)
        changes = (AminoAcidChange.at(annotation, allele) for allele in alleles)
        return [each.in_protein(change.protein) or each for each in changes]
    indels = _indels_with(samples, change)
    residues = [
        *_substitutions_with(samples, change),
        *(fs for indel in indels for fs in _frameshifts(samples, change.protein, indel)),
    ]
    return [*(AminoAcidChange.at(annotation, residue) for residue in dict.fromkeys(residues)), *indels]


def frameshift_indels(samples: IndexedSamples, protein: Protein) -> dict[Mutation, list[tuple[Mutation, str]]]:
    """By stored frameshift, the indels that may be behind it, each with its HGVS name for the protein."""
    indels = defaultdict(list)
    for indel, effect in chain(*_indels_by_codon(samples, protein).values()):
        for stored in _frameshifts(samples, protein, indel):
            indels[stored].append((indel, effect.name))
    return dict(indels)


class _Stretch:
    """The samples' calls in and beside what a replacement replaces."""

    def __init__(self, samples: IndexedSamples, change: Replacement) -> None:
        self._samples, self._change, self._of_codons = samples, change, change.protein is not None
        indels = [indel for spelling in change.spellings for indel in spelling.placements]
        start = min([change.start, *(indel.position for indel in indels)]) - 1
        stop = max([change.stop, *(indel.stop for indel in indels)]) + 1
        self._stored = set(samples.alleles_in(change.contig, max(start, 0), stop, self._of_codons))
        self._spellings = [spelling for spelling in change.spellings if self._is_stored(spelling)]

    def evidence(self) -> AlleleEvidence:
        """Which alleles share a molecule is not stored, so a spelling has the fraction of its rarest, as under &."""
        samples, change = self._samples, self._change
        fraction, allowed, read = np.zeros(len(samples)), np.zeros(len(samples), bool), np.ones(len(samples), bool)
        read[samples.unread_at(change.contig, change.start, change.stop, self._of_codons)] = False
        for spelling in self._spellings:
            least, possible, doubted = np.ones(len(samples)), np.ones(len(samples), bool), np.ones(len(samples), bool)
            for shares, is_allowed, is_sure in self._requirements(spelling):
                least = np.minimum(least, shares)
                possible &= (shares > ROUNDING) | is_allowed
                doubted &= (shares > ROUNDING) | is_allowed | ~is_sure
            fraction = np.maximum(fraction, np.where(least > ROUNDING, least, 0))
            allowed |= possible & (least <= ROUNDING)
            read &= possible | ~doubted
        return AlleleEvidence(fraction, allowed, read)

    def alleles_used(self) -> list[Mutation]:
        used: set[Mutation] = set()
        for spelling in self._spellings:
            others = self._evidence_of_substitutions(spelling)
            least = np.min([np.ones(len(self._samples)), *(each.fraction for each in others)], axis=0)
            if not spelling.placements and least.any():
                used.update(spelling.substitutions)
            for indel in self._stored_placements(spelling):
                if (np.minimum(least, self._of_indel(indel).fraction) > ROUNDING).any():
                    used.update(spelling.substitutions, stored_alleles(indel, self._of_codons))
        return sorted(used)

    def _is_stored(self, spelling: Spelling) -> bool:
        has_indel = not spelling.placements or bool(self._stored_placements(spelling))
        return has_indel and self._stored.issuperset(spelling.substitutions)

    def _stored_placements(self, spelling: Spelling) -> list[Mutation]:
        return [each for each in spelling.placements if self._stored.issuperset(stored_alleles(each, self._of_codons))]

    def _requirements(self, spelling: Spelling) -> Iterable[AlleleEvidence]:
        """The evidence for each thing that a molecule must have. `read` is false only where a call is unsure."""
        yield from self._evidence_of_substitutions(spelling)
        if spelling.placements:
            shares, allowed, sure = zip(*map(self._of_indel, self._stored_placements(spelling)), strict=True)
            yield AlleleEvidence(np.sum(shares, axis=0), np.any(allowed, axis=0), np.all(sure, axis=0))
        others = defaultdict(list)
        for allele in self._stored:
            if allele.position in spelling.kept and allele.kind in (MutationKind.MUT, MutationKind.DEL):
                others[allele.position].append(allele)
        for alleles in others.values():
            changed = self._of_any(alleles)
            yield AlleleEvidence(1 - changed.fraction, np.zeros_like(changed.allowed), changed.read)

    def _evidence_of_substitutions(self, spelling: Spelling) -> Iterable[AlleleEvidence]:
        return (self._of_any([substitution]) for substitution in spelling.substitutions)

    def _of_indel(self, indel: Mutation) -> AlleleEvidence:
        if not (self._of_codons and indel.deleted):
            return self._of_any([indel])
        # Molecules that lack a neighbouring residue too have a longer deletion, which has another name.
        beside = [Mutation.deletion(indel.contig, place, place) for place in (indel.position - 1, indel.stop + 1)]
        longer = np.maximum(*(self._of_any([residue]).fraction for residue in beside))
        least, sure = np.ones(len(self._samples)), np.ones(len(self._samples), bool)
        for calls in self._samples.calls_of_each(stored_alleles(indel, True), True):
            least = np.minimum(least, _summed(calls, len(self._samples)).fraction)
            sure[calls.unsure] = False
        return AlleleEvidence(np.maximum(least - longer, 0), np.zeros_like(sure), sure)

    def _of_any(self, alleles: list[Mutation]) -> AlleleEvidence:
        return _summed(self._samples.calls(alleles, self._of_codons), len(self._samples))


def _summed(calls: AlleleCalls, sample_count: int) -> AlleleEvidence:
    is_sure = np.ones(sample_count, bool)
    is_sure[calls.unsure] = False
    return summed_evidence(calls, is_sure)


def _outcome_evidence(samples: IndexedSamples, change: ProteinOutcome) -> AlleleEvidence:
    contig, place = change.protein.gene.contig, samples.snapshot.annotation.place(change.protein, change.codon)
    by_residue, allowed, read = _summed(samples.calls(_substitutions_with(samples, change), True), len(samples))
    read[samples.unread_at(contig, place, place, True)] = False
    by_indel = np.zeros(len(samples))
    indels = _indels_with(samples, change)
    for indel, calls in zip(indels, samples.calls_of_each(indels, False), strict=True):
        evidence = _summed(calls, len(samples))
        # An indel shifts no frame where another has shifted it already, or restores it at once.
        if change.outcome is Outcome.FRAMESHIFT and (stored := _frameshifts(samples, change.protein, indel)):
            evidence.fraction[_summed(samples.calls(stored, True), len(samples)).fraction == 0] = 0
        by_indel += evidence.fraction
        read &= evidence.read
    return AlleleEvidence(np.minimum(np.maximum(by_residue, by_indel), 1), allowed, read)


def _substitutions_with(samples: IndexedSamples, change: ProteinOutcome) -> list[Mutation]:
    """The stored residues that replace a start or a stop."""
    if change.outcome is Outcome.FRAMESHIFT:
        return []
    annotation, protein = samples.snapshot.annotation, change.protein
    place, usual = annotation.place(protein, change.codon), annotation.residue(protein, change.codon)
    stored = samples.alleles_in(protein.gene.contig, place, place, True)
    return [allele for allele in stored if allele.kind is MutationKind.MUT and allele.bases != usual]


def _indels_with(samples: IndexedSamples, change: ProteinOutcome) -> list[Mutation]:
    """The stored indels of bases that have this outcome."""
    code = change.protein.gene.code
    return [
        indel
        for indel, effect in _indels_by_codon(samples, change.protein).get(change.codon, ())
        if (effect.outcome is change.outcome or _shifts_stop(change, effect))
        and effect.is_shifted_to(code, change.residue, change.stop_at)
    ]


def _shifts_stop(change: ProteinOutcome, effect: ProteinEffect) -> bool:
    return change.outcome is Outcome.LOST_STOP and effect.outcome is Outcome.FRAMESHIFT


def _indels_by_codon(samples: IndexedSamples, protein: Protein) -> dict[int, list[tuple[Mutation, ProteinEffect]]]:
    """Each stored indel of the gene with its effect. A catalogue asks for hundreds of one gene's frameshifts."""
    annotation, contig = samples.snapshot.annotation, protein.gene.contig
    (shard,) = samples.shards([samples.shard_key_at(contig, 0, True)])
    key = f"indels of {protein.name}"
    if key not in shard.memo:
        indels: set[Mutation] = set()
        for start, stop in protein.gene.segments:
            inside = samples.alleles_in(contig, start, stop, False)
            indels.update(
                samples.deletions_over(contig, start, stop), (each for each in inside if each.kind is MutationKind.INS)
            )
        by_codon = defaultdict(list)
        for indel in sorted(indels):
            if (effect := protein_effect(annotation, indel, protein)) and effect.outcome:
                by_codon[effect.codon].append((indel, effect))
        shard.memo[key] = dict(by_codon)
    found: dict[int, list[tuple[Mutation, ProteinEffect]]] = shard.memo[key]
    return found


def _frameshifts(samples: IndexedSamples, protein: Protein, indel: Mutation) -> list[Mutation]:
    """The frameshift that a load stores in the gene for this indel. One that takes the gene's end has none."""
    annotation = samples.snapshot.annotation
    proteome, place = annotation.proteome(indel.contig), annotation.place(protein, 0)
    touched = [each for each in proteome.places_of(indel.position, indel.stop) if 0 < each - place <= protein.length]
    is_insertion = indel.kind is MutationKind.INS
    if not touched or (touched[-1] == place + protein.length and not is_insertion):
        return []
    first = touched[-1] if is_insertion else touched[0]
    return [Mutation(indel.contig, first, MutationKind.FS, "X")]
