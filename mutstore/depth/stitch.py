"""Joins the partial depths of a file's slices: what reaches past one slice is added to the head of the next."""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import groupby

import numpy as np

from mutstore.depth.overlaps import MateOverlaps
from mutstore.depth.partial import ContigPart
from mutstore.depth.rules import Overlaps
from mutstore.depth.runs import END, Runs
from mutstore.genome import intervals
from mutstore.reads._blocks import added_steps
from mutstore.reads.counts import Steps

_MOST_TAILS = 64
_NO_STEPS = Steps(np.empty(0, np.int64), np.empty(0, np.int32))


def stitched(parts: Iterable[ContigPart], rule: Overlaps) -> Iterator[Runs]:
    overlaps = MateOverlaps(rule)
    for contig, own in groupby(parts, key=lambda part: part.contig):
        tails = _Tails(contig)
        for part in own:
            if part.mates:
                tails.steps.append(overlaps.correction(contig, part.mates, part.frontier))
            tails.steps.append(part.steps)
            tails.spans = intervals.joined([tails.spans, part.spans])
            yield from tails.settled(part.frontier)
        yield from tails.settled(END)


class _Tails:
    """What is known of a contig beyond the start of the run that is still open."""

    def __init__(self, contig: int) -> None:
        self._contig, self._start, self._depth = contig, 0, 0
        self.steps: list[Steps] = []
        self.spans = intervals.NONE

    def settled(self, frontier: int) -> Iterator[Runs]:
        """The runs that end before the frontier. A stretch thus ends only where the depth changes."""
        halves = [steps.split(frontier) for steps in self.steps]
        positions, changes = _added([before for before, _ in halves])
        self.steps = [after for _, after in halves if len(after.positions)]
        if len(self.steps) > _MOST_TAILS:
            self.steps = [_added(self.steps)]
        edges = np.concatenate([[self._start], positions, np.array([END] * (frontier == END), np.int64)])
        depths = np.cumsum(np.concatenate([np.array([self._depth], np.int32), changes]), dtype=np.int32)
        self._start, self._depth = int(edges[-1]), int(depths[-1])
        first = int(len(edges) > 1 and edges[0] == edges[1])  # a read at position 0 leaves no run before it
        if len(edges) > first + 1:
            spans = intervals.clipped(self.spans, 1, self._start)
            self.spans = intervals.clipped(self.spans, self._start + 1, END)
            yield Runs(self._contig, edges[first:], depths[None, first : len(edges) - 1], spans)


def _added(several: list[Steps]) -> Steps:
    by_size = sorted((steps for steps in several if len(steps.positions)), key=lambda steps: len(steps.positions))
    return reduce(lambda these, those: Steps(*added_steps(*these, *those)), by_size or [_NO_STEPS])
