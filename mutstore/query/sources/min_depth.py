"""A sample as it looks under a question's threshold. docs/data-model.md states the rules."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import NO_CALLS, NO_DEPTH, Calls, reaches
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.part import SamplePart, part_of
from mutstore.genome.pieces import Layer, unpack_depth, unpack_doubts, unpack_part
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.query.threshold import DepthThreshold, has_reads
from mutstore.store.pieces import read_parts, read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot


class FilteredPart(NamedTuple):
    part: SamplePart
    shallow: Calls  # taken out of the part, or doubts: for these alleles the sample is neither a carrier nor covered


def too_shallow(depths: NDArray[Any], min_depth: int) -> NDArray[np.bool_]:
    return np.asarray((depths != NO_DEPTH) & (depths < min_depth))


def apply_min_depth(
    snapshot: Snapshot,
    record: SampleRecord,
    threshold: DepthThreshold | None,
    is_wanted: Callable[[str, int], bool] | None = None,
) -> Iterator[FilteredPart]:
    """`read_parts` under a threshold."""
    if threshold is None or not (threshold.is_explicit or has_reads(record)):
        yield from (FilteredPart(part, NO_CALLS) for part in read_parts(snapshot.store, record, is_wanted))
        return
    reference, pieces = snapshot.reference, {piece[:3]: piece for piece in record.pieces}

    @lru_cache(maxsize=3)
    def stored(contig: str, region: int) -> SamplePart:
        piece = pieces.get((Layer.CALLS, contig, region))
        nothing = SamplePart(contig, region, NO_CALLS, intervals.NONE)
        return unpack_part(read_piece(snapshot.store, record, piece)) if piece else nothing

    for layer, contig, region in pieces:
        if layer is not Layer.CALLS or (is_wanted and not is_wanted(contig, region)):
            continue
        # The site of an indel may lie across a border.
        regions = region - 1, region, region + 1
        near = Calls.joined([stored(contig, other).calls for other in regions])
        depths = pieces.get((Layer.DEPTH, contig, region))
        min_depth = threshold.depth if depths or threshold.is_explicit else 0
        part, failing = stored(contig, region), too_shallow(near.table["depth"], min_depth)
        lost = []
        if depths and min_depth:
            low = unpack_depth(read_piece(snapshot.store, record, depths)) < min_depth
            lost.append(intervals.from_mask(low, reference.bounds(contig, region)[0]))
            lost.append(_doubted_in_reads(reference, contig, near.where(failing)))
        elif failing.any():
            lost.append(_sites_lost(near.where(failing), near.where(~failing)))
        doubts = doubts_of(snapshot, record, threshold, contig, regions)
        if len(doubts):
            lost.append(_sites_lost(doubts.where(keeps_frame(doubts)), near.where(~failing)))
        if not lost:
            yield FilteredPart(part, NO_CALLS)
            continue
        is_shallow = too_shallow(part.calls.table["depth"], min_depth)
        deep_enough = part_of(
            reference, contig, region, part.calls.where(~is_shallow), intervals.joined([part.unread, *lost])
        )
        yield FilteredPart(
            deep_enough, Calls.joined([part.calls.where(is_shallow), _beyond_unread(doubts, deep_enough)])
        )


def doubts_of(
    snapshot: Snapshot,
    record: SampleRecord,
    threshold: DepthThreshold,
    contig: str,
    regions: Container[int] | None = None,
) -> Calls:
    """The alleles that the sample could hold at the question's fraction without having a call of them."""
    if not threshold.doubts_from:
        return NO_CALLS
    pieces = (p for p in record.pieces if p[:2] == (Layer.DOUBTS, contig) and (regions is None or p.region in regions))
    doubts = Calls.joined([unpack_doubts(read_piece(snapshot.store, record, piece)) for piece in pieces])
    return doubts.where(reaches(doubts.table["fraction"], threshold.doubts_from))


def keeps_frame(calls: Calls) -> NDArray[np.bool_]:
    """Substitutions, and indels of whole codons."""
    kinds, sizes = calls.table["kind"], calls.table["allele"].copy()
    sizes[kinds == MutationKind.INS] = [
        len(calls.insertions[index]) for index in sizes[kinds == MutationKind.INS].tolist()
    ]
    return np.asarray((kinds == MutationKind.MUT) | (sizes % 3 == 0))


def _beyond_unread(doubts: Calls, part: SamplePart) -> Calls:
    """The doubts of the part's region, but for the substitutions that its unread stretches already account for."""
    positions = np.maximum(doubts.table["position"], 1)
    at_unread = (doubts.table["kind"] == MutationKind.MUT) & intervals.overlaps(part.unread, positions, positions)
    return doubts.where(((positions - 1) // REGION_SIZE == part.region) & ~at_unread)


def _doubted_in_reads(reference: Reference, contig: str, shallow: Calls) -> Intervals:
    """As in a load: where most reads, and at least two, have an indel that too few span, one base of its site."""
    table = shallow.table
    most = (table["kind"] != MutationKind.MUT) & (table["fraction"] > 0.5) & (table["fraction"] * table["depth"] > 1.5)
    indels = (left_aligned(reference, call.mutation) for call in shallow.where(most).on(contig))
    return intervals.merged([(indel.position + (indel.kind is MutationKind.INS),) * 2 for indel in indels])


def _sites_lost(shallow: Calls, kept: Calls) -> Intervals:
    """The sites of doubts, or of shallow calls where no depth is stored. What a kept call deletes was still read."""
    starts = shallow.table["position"].astype(np.int64)
    stops = np.where(shallow.table["kind"] == MutationKind.INS, np.maximum(starts, 1), shallow.stops())
    deletions = kept.where((kept.table["kind"] == MutationKind.DEL) & (kept.table["fraction"] >= 0.5))
    return intervals.without(intervals.merged(np.column_stack([starts, stops])), spans_of(deletions))


def spans_of(calls: Calls) -> Intervals:
    return intervals.merged(np.column_stack([calls.table["position"], calls.stops()]))


def read_stretches(reference: Reference, parts: list[SamplePart]) -> Intervals:
    """Where parts of one contig were read."""
    read = [intervals.complement(part.unread, *reference.bounds(part.contig, part.region)) for part in parts]
    return intervals.joined(read or [intervals.NONE])


class ReadIntervals:
    """Where each of some samples was read, on one contig."""

    def __init__(self, reference: Reference, parts_of_each: Iterable[list[SamplePart]]) -> None:
        read = [read_stretches(reference, parts) for parts in parts_of_each]
        self._lengths = reference.lengths
        self._owners = np.repeat(np.arange(len(read)), [len(stretches) for stretches in read])
        self._starts, self._stops = np.concatenate(read).T.copy()

    def covering(self, *alleles: Mutation) -> NDArray[np.intp]:
        """The samples that were read wherever it takes to tell whether they have these alleles."""
        start = max(min(allele.position for allele in alleles), 1)
        stop = min(max(allele.stop for allele in alleles), self._lengths[alleles[0].contig])
        return self._owners.compress((self._starts <= start) & (self._stops >= stop))
