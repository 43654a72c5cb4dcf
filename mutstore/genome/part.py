"""What is known of one sample in one region of the reference: its calls, where it is unread, and its depth.

Samples are loaded, stored and read a region at a time, so that a large genome never has to be in memory whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import MutationKind
from mutstore.genome.normalise import normalised
from mutstore.genome.reference import Reference


@dataclass(frozen=True, slots=True, eq=False)
class SamplePart:
    """A sample is unread in every region for which it has no part."""

    contig: str
    region: int
    calls: Calls  # normalised; a call belongs to the region of its position, however far a deletion reaches
    unread: Intervals  # within the region
    depth: NDArray[np.uint32] | None = None  # calling depth at each position of the region, where reads gave it


def part_of(
    reference: Reference,
    contig: str,
    region: int,
    calls: Calls,
    unread: Intervals,
    depth: NDArray[np.uint32] | None = None,
) -> SamplePart:
    """Cuts one region out of normalised calls and unread stretches, which may reach beyond it."""
    start, stop = reference.bounds(contig, region)
    if stop - start + 1 < reference.lengths[contig]:
        positions = np.maximum(calls.table["position"], 1)
        calls = calls.where((positions >= start) & (positions <= stop)).canonical()
    unread = intervals.clipped(unread, start, stop)
    # A called base is never listed as unread, so that the total minus the unread always includes the carriers.
    positions = calls.table["position"]
    in_unread = intervals.overlaps(unread, positions, positions)
    if in_unread.any():
        called = positions[in_unread & (calls.table["kind"] == MutationKind.MUT) & (calls.table["fraction"] > 0)]
        unread = intervals.without(unread, intervals.merged(np.column_stack([called, called])))
    return SamplePart(contig, region, calls, unread, depth)


def parts_of(reference: Reference, contig: str, calls: Calls, unread: Intervals) -> Iterator[SamplePart]:
    """Normalises the calls of a whole contig and cuts it into parts. A wholly unread region without calls gets none."""
    calls = normalised(reference, contig, calls, unread)
    for region in reference.regions(contig):
        part = part_of(reference, contig, region, calls, unread)
        if len(part.calls) or part.unread.tolist() != [list(reference.bounds(contig, region))]:
            yield part
