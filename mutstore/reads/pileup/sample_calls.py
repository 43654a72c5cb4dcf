"""Turns the tallies of a file's batches into each sample's parts, a region at a time."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mutstore.genome import intervals
from mutstore.genome.calls import Calls
from mutstore.genome.codons import pack_codons
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned, normalised
from mutstore.genome.part import SamplePart, part_of
from mutstore.genome.pieces import NOT_COUNTED, Layer, PackedPiece, Strands, pack_part, pack_support
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.reads.bam.batch import NO_PLACE, contig_and_position
from mutstore.reads.pileup.pileup import BatchCounts, PileupBuilder, PileupRules, WaitingMates, count_batch
from mutstore.reads.pileup.variant_calling import CallingThresholds, RegionCalls, call_variants

# How far the normaliser looks into a neighbouring region: further than any repeat that reads span.
_MARGIN = 1 << 14


class NotSorted(Exception):
    """The records were taken to be in order, and what has been yielded is wrong."""


class RegionDraft(NamedTuple):
    """A region of one sample, with the edges of its neighbours, across which an indel may have to move."""

    sample: int
    contig: str
    called: RegionCalls
    neighbours: list["_Edge"]


class _Edge(NamedTuple):
    calls: Calls
    strands: Strands
    read: Intervals
    unsure: Intervals


def region_drafts(
    tallies: Iterable[BatchCounts], rules: PileupRules, thresholds: CallingThresholds, scratch: Path, *, in_order: bool
) -> Iterator[RegionDraft]:
    """Records `in_order` let a region go once they have passed it. Otherwise all regions are held to the end."""
    held: dict[tuple[int, str], RegionDraft] = {}
    for sample, contig, called in _regions(tallies, rules, thresholds, scratch, in_order):
        last = held.pop((sample, contig), None)
        neighbours = []
        if last and called and called.region == last.called.region + 1:
            border = called.region * REGION_SIZE
            last.neighbours.append(_edge(called, border, thresholds))
            neighbours.append(_edge(last.called, border, thresholds))
        if last:
            yield last
        if called:
            held[sample, contig] = RegionDraft(sample, contig, called, neighbours)


def finish_draft(reference: Reference, thresholds: CallingThresholds, draft: RegionDraft) -> SamplePart | None:
    """None for a region without any depth."""
    region, depth, calls = draft.called[:3]
    if not depth.any():
        return None
    read = intervals.from_mask(depth >= max(thresholds.min_depth, 1), region * REGION_SIZE + 1)
    read = intervals.merged(np.concatenate([read, *(edge.read for edge in draft.neighbours)]))
    unread = intervals.complement(read, 1, reference.lengths[draft.contig])
    calls = Calls.joined([calls, *(edge.calls for edge in draft.neighbours)])
    calls = normalised(reference, draft.contig, calls, unread)
    unread = intervals.joined([unread, draft.called.unsure, *(edge.unsure for edge in draft.neighbours)])
    return part_of(reference, draft.contig, region, calls, unread, depth)


def pieces_of(reference: Reference, thresholds: CallingThresholds, draft: RegionDraft) -> list[PackedPiece]:
    if not (part := finish_draft(reference, thresholds, draft)):
        return []
    counted, doubted = draft.called.codons()
    codons = pack_codons(part.contig, part.region, counted)
    codons += pack_codons(part.contig, part.region, doubted, Layer.CODON_DOUBTS)
    return pack_part(part) + codons + pack_support(part, _strands_of(reference, part, draft), draft.called.doubts)


def _strands_of(reference: Reference, part: SamplePart, draft: RegionDraft) -> Strands:
    """For the part's calls, whose indels the normaliser may have moved."""
    sources = [(draft.called.calls, draft.called.strands), *(edge[:2] for edge in draft.neighbours)]
    strands, is_indel = np.empty((len(part.calls), 2), np.int32), part.calls.table["kind"] != MutationKind.MUT
    codes = draft.called.calls.codes()
    order = np.argsort(codes)
    strands[~is_indel] = draft.called.strands[order[codes[order].searchsorted(part.calls.codes()[~is_indel])]]
    of_indels: dict[Mutation, Strands] = {}
    for calls, reads in sources:
        chosen = calls.table["kind"] != MutationKind.MUT
        for call, row in zip(calls.where(chosen).on(part.contig), reads[chosen], strict=True):
            of_indels[left_aligned(reference, call.mutation)] = row
    for row, call in zip(np.flatnonzero(is_indel), part.calls.where(is_indel).on(part.contig), strict=True):
        strands[row] = of_indels.get(left_aligned(reference, call.mutation), NOT_COUNTED)
    return strands


def _edge(called: RegionCalls, border: int, thresholds: CallingThresholds) -> _Edge:
    origin = called.region * REGION_SIZE
    start, stop = max(border - _MARGIN, origin), border + _MARGIN
    positions = called.calls.table["position"]
    read = called.depth[start - origin : stop - origin] >= max(thresholds.min_depth, 1)
    near = (positions > start) & ((positions <= stop) | (origin < border))
    return _Edge(called.calls.where(near), called.strands[near], intervals.from_mask(read, start + 1), called.unsure)


def _regions(
    tallies: Iterable[BatchCounts], rules: PileupRules, thresholds: CallingThresholds, scratch: Path, in_order: bool
) -> Iterator[tuple[int, str, RegionCalls | None]]:
    """Each sample's regions of a contig in order, and None after the last."""
    piles: dict[tuple[int, int], PileupBuilder] = {}

    def pile_up(tally: BatchCounts) -> None:
        for (sample, contig, region), counts, codons in tally.counts:
            if (contig, sample) not in piles:
                length = rules.reference.lengths[str(rules.contigs[contig])]
                piles[contig, sample] = PileupBuilder(length, rules.codon_table(contig))
            piles[contig, sample].add(region, counts, codons)
        if tally.unmatched:
            waiting.add(tally.unmatched)

    def advance(place: int) -> Iterator[tuple[int, str, RegionCalls | None]]:
        if place >= waiting.due:
            for batch in waiting.take():
                pile_up(count_batch(rules, batch, past=place))
        reached, position = contig_and_position(min(place, waiting.start))
        for contig, sample in sorted(key for key in piles if key[0] <= reached):
            name = str(rules.contigs[contig])
            for pileup in piles[contig, sample].advance(position if contig == reached else NO_PLACE):
                yield sample, name, call_variants(rules.reference, name, pileup, thresholds, contig in rules.primers)
            if contig < reached:
                del piles[contig, sample]
                yield sample, name, None

    with closing(WaitingMates(len(rules.contigs), scratch)) as waiting:
        last = 0
        for tally in tallies:
            pile_up(tally)
            if in_order and tally.places:
                if tally.places[0] < last or not tally.is_sorted:
                    raise NotSorted
                last = tally.places[1]
                yield from advance(last)
        yield from advance(NO_PLACE)
