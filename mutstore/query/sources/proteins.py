"""One stored sample's residues."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mutstore.genome import intervals
from mutstore.genome.annotation import Annotation, Protein
from mutstore.genome.calls import NO_CALLS, NO_DEPTH, Call, Calls, reaches
from mutstore.genome.coding_indels import indel_effects
from mutstore.genome.codons import MAJORITY, ContigSample, unpack_codons
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import placements
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import Layer, unpack_part
from mutstore.genome.translation import contig_sample, translated
from mutstore.query.sources.min_depth import (
    FilteredPart,
    apply_min_depth,
    doubts_of,
    keeps_frame,
    spans_of,
    too_shallow,
)
from mutstore.query.threshold import DepthThreshold, has_reads
from mutstore.store.pieces import read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot


class SampleCodon(NamedTuple):
    """What a sample has at one codon."""

    read: bool
    residues: dict[str, float]  # the reference's too, and "-" for a deletion; 0 for those that IUPAC codes allow
    insertions: dict[str, float]  # after it
    frameshift: float  # that begins in it
    depth: int  # of its calls; NO_DEPTH if it has none, or they have none


class SampleProteins:
    """Under a raised depth the sample is translated again from the calls that reach it."""

    def __init__(self, snapshot: Snapshot, record: SampleRecord, threshold: DepthThreshold | None = None) -> None:
        self._snapshot, self._record, self._threshold = snapshot, record, threshold
        self._annotation = snapshot.annotation
        self._judged: dict[str, FilteredPart] = {}

    def nucleotides(self, contig: str) -> ContigSample:
        """Doubts are left to the codons, so that one beside a call does not take its residue away."""
        snapshot, record, depth = self._snapshot, self._record, self._depth(contig)
        threshold = self._threshold._replace(doubts_from=0) if self._threshold and depth else None
        parts = [part for part, _ in apply_min_depth(snapshot, record, threshold, lambda name, _: name == contig)]
        stored = (piece for piece in record.pieces if piece[:2] == (Layer.CODONS, contig))
        counted = unpack_codons(read_piece(snapshot.store, record, piece) for piece in stored)
        return contig_sample(self._annotation, contig, parts, counted[~too_shallow(counted["depth"], depth)])

    def part(self, contig: str) -> SamplePart:
        """In the places of the contig's proteome."""
        return self.judged(contig).part

    def judged(self, contig: str) -> FilteredPart:
        if contig not in self._judged:
            self._judged[contig] = self._judge(contig)
        return self._judged[contig]

    def _depth(self, contig: str) -> int:
        return self._threshold.depth if self._threshold and self._threshold.binds(self._record, contig) else 0

    def _judge(self, contig: str) -> FilteredPart:
        snapshot, record, depth = self._snapshot, self._record, self._depth(contig)
        piece = next((piece for piece in record.pieces if piece[:2] == (Layer.PROTEINS, contig)), None)
        stored = unpack_part(read_piece(snapshot.store, record, piece)) if piece else None
        if stored and not depth:
            part = stored
        else:
            part = translated(self._annotation, self.nucleotides(contig), record.min_fraction)
        if not self._threshold or not has_reads(record, contig):
            return FilteredPart(part, NO_CALLS)
        unsure = [stored.calls.where(too_shallow(stored.calls.table["depth"], depth))] if stored else []
        residues = list(self._doubted_codons(contig, self._threshold.doubts_from))
        if len(doubts := doubts_of(snapshot, record, self._threshold, contig)):
            part = _with_doubts(self._annotation, part, doubts)
            unsure.append(_as_residues(self._annotation, contig, doubts))
            residues += self._beside_calls(part, doubts)
        # An indel's codons may be read though the indel cannot be told.
        indels = [call for calls in unsure for call in calls.on(contig) if call.mutation.kind is not MutationKind.MUT]
        untold = {call.mutation: call for call in indels + residues}
        for call in part.calls.on(contig) if untold else ():
            untold.pop(call.mutation, None)
        return FilteredPart(part, Calls.of(untold.values()))

    def _doubted_codons(self, contig: str, least: float) -> Iterator[Call]:
        """The residues of triplets that lie one error from a commoner one."""
        pieces = [piece for piece in self._record.pieces if least and piece[:2] == (Layer.CODON_DOUBTS, contig)]
        if not pieces:
            return
        rows = unpack_codons(read_piece(self._snapshot.store, self._record, piece) for piece in pieces)
        proteome = self._annotation.proteome(contig)
        places, rows = ContigSample(proteome, NO_CALLS, intervals.NONE, rows[reaches(rows["fraction"], least)]).counted
        for place, (_, triplet, fraction, depth) in zip(places.tolist(), rows.tolist(), strict=True):
            residue = proteome.codes[proteome.code_numbers[place], triplet]
            if residue != proteome.residues[place]:
                yield Call(Mutation.substitution(contig, place, chr(residue)), fraction, depth)

    def _beside_calls(self, part: SamplePart, doubts: Calls) -> Iterator[Call]:
        """The residues that doubted bases would give in codons that stay read, since they have a call."""
        proteome, places = self._annotation.proteome(part.contig), part.calls.table["position"]
        places = places[part.calls.table["kind"] == MutationKind.MUT]
        doubts = doubts.where(
            (doubts.table["kind"] == MutationKind.MUT) & np.isin(doubts.table["position"], proteome.positions[places])
        )
        if not len(doubts):
            return
        calls = self.nucleotides(part.contig).calls
        consensus = calls.where((calls.table["kind"] == MutationKind.MUT) & (calls.table["fraction"] >= MAJORITY))
        kinds = 3 * doubts.table["allele"] + doubts.table["position"] % 3
        for kind in np.unique(kinds):  # so that a codon has one at a time
            tried = doubts.where(kinds == kind)
            changed = Calls.joined(
                [tried, consensus.where(~np.isin(consensus.table["position"], tried.table["position"]))]
            )
            changed = Calls(changed.table.copy(), ()).canonical()
            changed.table["fraction"] = 1
            residues = translated(self._annotation, ContigSample(proteome, changed, intervals.NONE), MAJORITY).calls
            at = residues.table["position"]
            is_tried = np.isin(proteome.positions[at], tried.table["position"]).any(axis=1)
            yield from residues.where(is_tried & np.isin(at, places)).on(part.contig)

    def changes(self, contig: str) -> Iterator[Call]:
        """Each change from the reference, in the places of the proteome."""
        residues = self._annotation.proteome(contig).residues
        for call in self.part(contig).calls.on(contig):
            if call.mutation.kind is not MutationKind.MUT or call.mutation.bases != chr(
                residues[call.mutation.position]
            ):
                yield call

    def at(self, protein: Protein, codon: int) -> SampleCodon:
        """Codon 0, and the one past a gene's last, count as read: they are an insertion's neighbours."""
        contig, place = protein.gene.contig, self._annotation.place(protein, codon)
        part = self.part(contig)
        here = slice(*part.calls.table["position"].searchsorted(np.array([place, place + 1], np.uint32)))
        calls = list(part.calls.where(here).on(contig))
        residues = {
            c.mutation.bases or "-": c.fraction
            for c in calls
            if c.mutation.kind in (MutationKind.MUT, MutationKind.DEL)
        }
        read, rest = not intervals.overlaps(part.unread, place, place), 1 - sum(residues.values())
        is_codon = 1 <= protein.offset + codon <= protein.gene.length
        if read and is_codon and reaches(rest, self._record.min_fraction):
            residues[self._annotation.residue(protein, codon)] = rest
        return SampleCodon(
            read,
            residues,
            {call.mutation.bases: call.fraction for call in calls if call.mutation.kind is MutationKind.INS},
            sum(call.fraction for call in calls if call.mutation.kind is MutationKind.FS),
            max((call.depth for call in calls), default=NO_DEPTH),
        )


def _with_doubts(annotation: Annotation, part: SamplePart, doubts: Calls) -> SamplePart:
    """The codons of doubted substitutions and in-frame indels become unread, unless they have a call."""
    doubts, proteome = doubts.where(keeps_frame(doubts)), annotation.proteome(part.contig)
    is_indel = doubts.table["kind"] != MutationKind.MUT
    sites = [spans_of(doubts.where(~is_indel))]
    for indel, *_ in doubts.where(is_indel).on(part.contig):  # in a repeat, it may be named after any of its codons
        sites.append(intervals.merged([(each.position, each.stop) for each in placements(annotation.reference, indel)]))
    positions, table = proteome.slot_positions, part.calls.table
    places = proteome.slots[intervals.overlaps(intervals.joined(sites), positions, positions)] // 3
    called = table["position"][np.isin(table["kind"], (MutationKind.MUT, MutationKind.DEL)) & (table["fraction"] > 0)]
    places = np.setdiff1d(places, called)
    return replace(part, unread=intervals.joined([part.unread, intervals.merged(np.column_stack([places, places]))]))


def _as_residues(annotation: Annotation, contig: str, doubts: Calls) -> Calls:
    """What doubted indels would be called in the proteome, each as a minority on the reference."""
    indels = doubts.where(doubts.table["kind"] != MutationKind.MUT).canonical()
    indels.table["fraction"] = np.minimum(indels.table["fraction"], MAJORITY / 2)
    sample = ContigSample(annotation.proteome(contig), indels, intervals.NONE)
    return Calls.of(indel_effects(annotation.reference, sample).calls)
