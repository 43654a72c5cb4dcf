"""What each sample of a cohort shows of amino-acid changes."""

from collections.abc import Iterator, Sequence

import numpy as np

from mutstore.genome.annotation import Annotation
from mutstore.genome.mutation import Kind
from mutstore.genome.notation import State
from mutstore.genome.protein_notation import RESIDUES, AminoAcid
from mutstore.query.cohort import Cohort
from mutstore.query.evidence import Evidence, held_in, of_reference
from mutstore.query.proteins import SampleProteins
from mutstore.store.protocol import AA_MUTATIONS, AA_UNREAD


def protein_evidence(cohort: Cohort, changes: Sequence[AminoAcid]) -> Iterator[Evidence]:
    """From range slices; only a raised depth threshold needs the samples' records."""
    if cohort.selection.min_depth is None or not changes:
        return (_from_slices(cohort, change) for change in changes)
    seen = np.zeros((len(changes), 3, len(cohort)))
    for member, record in enumerate(cohort.records()):
        sample = SampleProteins(cohort.snapshot, record, cohort.selection.min_depth)
        seen[:, :, member] = [evidence_in(cohort.snapshot.annotation, sample, change) for change in changes]
    return (Evidence(fraction, allowed > 0, read > 0) for fraction, allowed, read in seen)


def evidence_in(annotation: Annotation, sample: SampleProteins, change: AminoAcid) -> tuple[float, bool, bool]:
    """One sample's fraction, whether IUPAC codes allow the change, and whether it was read there."""
    codon = sample.at(change.protein, change.codon)
    if change.kind is Kind.INS:
        read = codon.read and sample.at(change.protein, change.codon + 1).read
        return codon.insertions.get(change.residues, 0), False, read
    if change.kind is Kind.FS:
        return codon.frameshift, False, codon.read
    shares = [codon.residues[residue] for residue in _residues_meant(annotation, change) if residue in codon.residues]
    return sum(shares), 0 in shares, codon.read


def _residues_meant(annotation: Annotation, change: AminoAcid) -> str:
    own = annotation.residue(change.protein, change.codon)
    if isinstance(change.kind, State):
        return own if change.kind is State.REFERENCE else f"{RESIDUES}-".replace(own, "")
    return change.residues or "-"


def _from_slices(cohort: Cohort, change: AminoAcid) -> Evidence:
    annotation, gene, first = cohort.snapshot.annotation, change.protein.gene.name, change.protein.offset + change.codon
    read = np.ones(len(cohort), bool)
    read[cohort.read(AA_UNREAD, [(gene,)], (first, first + (change.kind is Kind.INS)))[0]] = False

    def held(*changes: AminoAcid) -> Evidence:
        return Evidence(*held_in(cohort, AA_MUTATIONS, gene, {each.key(annotation) for each in changes})[:2], read)

    if isinstance(change.kind, Kind):
        return held(change)
    others = (change._replace(kind=Kind.MUT, residues=residue) for residue in RESIDUES)
    own = change._replace(kind=Kind.MUT, residues=annotation.residue(change.protein, change.codon))
    changed = held(change._replace(kind=Kind.DEL), *(other for other in others if other != own))
    return changed if change.kind is State.CHANGED else of_reference(cohort, changed, held(own).allowed)
