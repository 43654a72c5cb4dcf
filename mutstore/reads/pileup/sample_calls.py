"""Turns the counts of a file's batches into each sample's stored pieces, one region at a time.

`region_drafts` runs in the caller: it builds each region's pileup and calls its variants. `pieces_of` can then run on a
worker: it normalises the indels, works out what was read, and packs the region for the store.
"""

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
    """The records were taken to be sorted but are not, so the drafts that were yielded are wrong."""


class _RegionEdge(NamedTuple):
    """The findings of a neighbouring region that lie near the border."""

    calls: Calls
    strands: Strands
    read: Intervals
    unsure: Intervals


class RegionDraft(NamedTuple):
    """One sample's calls in a region. Normalising may move an indel across a border, so it has its neighbours too."""

    sample: int
    contig: str
    called: RegionCalls
    neighbours: list[_RegionEdge]


def region_drafts(
    batches: Iterable[BatchCounts], rules: PileupRules, thresholds: CallingThresholds, scratch: Path, *, in_order: bool
) -> Iterator[RegionDraft]:
    """If the records are `in_order`, a region is given out once they have passed it. Otherwise all wait to the end."""
    awaiting_neighbour: dict[tuple[int, str], RegionDraft] = {}
    for sample, contig, called in _called_regions(batches, rules, thresholds, scratch, in_order):
        previous = awaiting_neighbour.pop((sample, contig), None)
        neighbours = []
        if previous and called and called.region == previous.called.region + 1:
            border = called.region * REGION_SIZE
            previous.neighbours.append(_edge(called, border, thresholds))
            neighbours.append(_edge(previous.called, border, thresholds))
        if previous:
            yield previous
        if called:
            awaiting_neighbour[sample, contig] = RegionDraft(sample, contig, called, neighbours)


def _called_regions(
    batches: Iterable[BatchCounts], rules: PileupRules, thresholds: CallingThresholds, scratch: Path, in_order: bool
) -> Iterator[tuple[int, str, RegionCalls | None]]:
    """Each sample's regions of a contig in order, and None after the last."""
    builders: dict[tuple[int, int], PileupBuilder] = {}

    def add(batch: BatchCounts) -> None:
        for (sample, contig, region), counts, codons in batch.counts:
            if (contig, sample) not in builders:
                length = rules.reference.lengths[str(rules.contigs[contig])]
                builders[contig, sample] = PileupBuilder(length, rules.codon_table(contig))
            builders[contig, sample].add(region, counts, codons)
        if batch.unmatched:
            waiting.add(batch.unmatched)

    def call_up_to(place: int) -> Iterator[tuple[int, str, RegionCalls | None]]:
        if place >= waiting.due:
            for reads in waiting.take():
                add(count_batch(rules, reads, past=place))
        # Nothing is final from the first read on that still waits for its mate.
        contig_reached, position = contig_and_position(min(place, waiting.start))
        for contig, sample in sorted(key for key in builders if key[0] <= contig_reached):
            name = str(rules.contigs[contig])
            for pileup in builders[contig, sample].advance(position if contig == contig_reached else NO_PLACE):
                yield sample, name, call_variants(rules.reference, name, pileup, thresholds, contig in rules.primers)
            if contig < contig_reached:
                del builders[contig, sample]
                yield sample, name, None

    with closing(WaitingMates(len(rules.contigs), scratch)) as waiting:
        last_place = 0
        for batch in batches:
            add(batch)
            if in_order and batch.places:
                if batch.places[0] < last_place or not batch.is_sorted:
                    raise NotSorted
                last_place = batch.places[1]
                yield from call_up_to(last_place)
        yield from call_up_to(NO_PLACE)


def _edge(called: RegionCalls, border: int, thresholds: CallingThresholds) -> _RegionEdge:
    origin = called.region * REGION_SIZE
    start = max(border - _MARGIN, origin)
    stop = border + _MARGIN
    positions = called.calls.table["position"]
    is_near = (positions > start) & ((positions <= stop) | (origin < border))
    is_read = called.depth[start - origin : stop - origin] >= max(thresholds.min_depth, 1)
    read = intervals.from_mask(is_read, start + 1)
    return _RegionEdge(called.calls.where(is_near), called.strands[is_near], read, called.unsure)


def finish_draft(reference: Reference, thresholds: CallingThresholds, draft: RegionDraft) -> SamplePart | None:
    """The region with normalised calls and its unread positions, or None if it has no depth at all."""
    called = draft.called
    if not called.depth.any():
        return None
    read = intervals.from_mask(called.depth >= max(thresholds.min_depth, 1), called.region * REGION_SIZE + 1)
    read = intervals.merged(np.concatenate([read, *(edge.read for edge in draft.neighbours)]))
    unread = intervals.complement(read, 1, reference.lengths[draft.contig])
    calls = Calls.joined([called.calls, *(edge.calls for edge in draft.neighbours)])
    calls = normalised(reference, draft.contig, calls, unread)
    unread = intervals.joined([unread, called.unsure, *(edge.unsure for edge in draft.neighbours)])
    return part_of(reference, draft.contig, called.region, calls, unread, called.depth)


def pieces_of(reference: Reference, thresholds: CallingThresholds, draft: RegionDraft) -> list[PackedPiece]:
    """All that is stored of a region: its calls and depth, its codons, and its calls' strands and doubts."""
    if not (part := finish_draft(reference, thresholds, draft)):
        return []
    counted, doubted = draft.called.codons()
    codons = pack_codons(part.contig, part.region, counted)
    codons += pack_codons(part.contig, part.region, doubted, Layer.CODON_DOUBTS)
    return pack_part(part) + codons + pack_support(part, _strands_of(reference, part, draft), draft.called.doubts)


def _strands_of(reference: Reference, part: SamplePart, draft: RegionDraft) -> Strands:
    """The strands of the part's calls. Normalising may have moved an indel, so it is found by its leftmost form."""
    called = draft.called
    strands = np.empty((len(part.calls), 2), np.int32)
    is_indel = part.calls.table["kind"] != MutationKind.MUT
    codes = called.calls.codes()
    order = np.argsort(codes)
    strands[~is_indel] = called.strands[order[codes[order].searchsorted(part.calls.codes()[~is_indel])]]

    indel_strands: dict[Mutation, Strands] = {}
    sources = [(called.calls, called.strands), *((edge.calls, edge.strands) for edge in draft.neighbours)]
    for calls, source_strands in sources:
        chosen = calls.table["kind"] != MutationKind.MUT
        for call, row in zip(calls.where(chosen).on(part.contig), source_strands[chosen], strict=True):
            indel_strands[left_aligned(reference, call.mutation)] = row
    for index, call in zip(np.flatnonzero(is_indel), part.calls.where(is_indel).on(part.contig), strict=True):
        strands[index] = indel_strands.get(left_aligned(reference, call.mutation), NOT_COUNTED)
    return strands
