"""A sample as it looks under a higher depth threshold than its store's. docs/data-model.md states the rules."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import NO_CALLS, NO_DEPTH, Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Kind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.part import Part, part_of
from mutstore.genome.pieces import Layer, unpack_depth, unpack_part
from mutstore.genome.reference import Reference
from mutstore.query.selection import samples
from mutstore.store.contents import read_parts, read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot


class Judged(NamedTuple):
    part: Part
    shallow: Calls  # taken out of the part: for these alleles the sample is neither a carrier nor covered


def too_shallow(depths: NDArray[Any], min_depth: int | None) -> NDArray[np.bool_]:
    return np.asarray((depths != NO_DEPTH) & (depths < (min_depth or 0)))


def has_call_depths_only(record: SampleRecord) -> bool:
    return any(source.kind in ("vcf", "ivar") for source in record.sources)


def min_depth_notes(min_depth: int | None, call_depths_only: int) -> list[str]:
    if min_depth is None or not call_depths_only:
        return []
    return [
        f"For {samples(call_depths_only)} from VCF or iVar, only calls could be held to depth {min_depth:,}. "
        "Their other sites stay read as they were loaded, which can lower a frequency."
    ]


def judged_parts(
    snapshot: Snapshot, record: SampleRecord, min_depth: int | None, wanted: Callable[[str, int], bool] | None = None
) -> Iterator[Judged]:
    """`read_parts` under a raised threshold, or with None as they are stored."""
    if min_depth is None:
        yield from (Judged(part, NO_CALLS) for part in read_parts(snapshot.store, record, wanted))
        return
    reference, pieces = snapshot.reference, {piece[:3]: piece for piece in record.pieces}

    @lru_cache(maxsize=3)
    def stored(contig: str, region: int) -> Part:
        piece = pieces.get((Layer.CALLS, contig, region))
        nothing = Part(contig, region, NO_CALLS, intervals.NONE)
        return unpack_part(read_piece(snapshot.store, record, piece)) if piece else nothing

    for layer, contig, region in pieces:
        if layer is not Layer.CALLS or (wanted and not wanted(contig, region)):
            continue
        # The site of an indel may lie across a border.
        near = Calls.joined([stored(contig, other).calls for other in (region - 1, region, region + 1)])
        part, failing = stored(contig, region), too_shallow(near.table["depth"], min_depth)
        if depths := pieces.get((Layer.DEPTH, contig, region)):
            low = unpack_depth(read_piece(snapshot.store, record, depths)) < min_depth
            lost = [intervals.from_mask(low, reference.bounds(contig, region)[0])]
            lost.append(_doubted_in_reads(reference, contig, near.where(failing)))
        elif failing.any():
            lost = [_sites_lost(near.where(failing), near.where(~failing))]
        else:
            yield Judged(part, NO_CALLS)
            continue
        own = too_shallow(part.calls.table["depth"], min_depth)
        unread = intervals.joined([part.unread, *lost])
        yield Judged(part_of(reference, contig, region, part.calls.where(~own), unread), part.calls.where(own))


def _doubted_in_reads(reference: Reference, contig: str, shallow: Calls) -> Intervals:
    """As in a load: where most reads, and at least two, have an indel that too few span, one base of its site."""
    table = shallow.table
    most = (table["kind"] != Kind.MUT) & (table["fraction"] > 0.5) & (table["fraction"] * table["depth"] > 1.5)
    indels = (left_aligned(reference, call.mutation) for call in shallow.where(most).on(contig))
    return intervals.merged([(indel.position + (indel.kind is Kind.INS),) * 2 for indel in indels])


def _sites_lost(shallow: Calls, kept: Calls) -> Intervals:
    """Without stored depth, a call's depth stands for that of its site. What a kept call deletes was still read."""
    starts = shallow.table["position"].astype(np.int64)
    stops = np.where(shallow.table["kind"] == Kind.INS, np.maximum(starts, 1), shallow.stops())
    deletions = kept.where((kept.table["kind"] == Kind.DEL) & (kept.table["fraction"] >= 0.5))
    return intervals.without(intervals.merged(np.column_stack([starts, stops])), spans_of(deletions))


def spans_of(calls: Calls) -> Intervals:
    return intervals.merged(np.column_stack([calls.table["position"], calls.stops()]))


def read_stretches(reference: Reference, parts: list[Part]) -> Intervals:
    """Where parts of one contig were read."""
    read = [intervals.complement(part.unread, *reference.bounds(part.contig, part.region)) for part in parts]
    return intervals.joined(read or [intervals.NONE])
