"""Joins the partial depths of a file's slices: what reaches past one slice is added to the head of the next."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from mutstore.genome import intervals
from mutstore.reads.bam.batch import contig_and_position
from mutstore.reads.depth.overlaps import MateOverlaps
from mutstore.reads.depth.partial import ContigPart, added
from mutstore.reads.depth.rules import Overlaps
from mutstore.reads.depth.runs import END, Runs
from mutstore.reads.pileup.counts import Steps

_MOST_TAILS = 64


def stitched(parts: Iterable[ContigPart], rule: Overlaps) -> Iterator[Runs]:
    overlaps = MateOverlaps(rule)
    for contig, own in groupby(parts, key=lambda part: part.contig):
        tails = _Tails(contig)
        for part in map(overlaps.settled, own):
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
        positions, changes = added([before for before, _ in halves])
        self.steps = [after for _, after in halves if len(after.positions)]
        if len(self.steps) > _MOST_TAILS:
            self.steps = [added(self.steps)]
        edges = np.concatenate([[self._start], positions, np.array([END] * (frontier == END), np.int64)])
        depths = np.cumsum(np.concatenate([np.array([self._depth], np.int32), changes]), dtype=np.int32)
        self._start, self._depth = int(edges[-1]), int(depths[-1])
        first = int(len(edges) > 1 and edges[0] == edges[1])  # a read at position 0 leaves no run before it
        if len(edges) > first + 1:
            spans = intervals.clipped(self.spans, 1, self._start)
            self.spans = intervals.clipped(self.spans, self._start + 1, END)
            yield Runs(self._contig, edges[first:], depths[None, first : len(edges) - 1], spans)


class Tail:
    """What reads that begin before a place add from there on."""

    def __init__(self, place: int) -> None:
        self.place = place
        self._contig, self._position = contig_and_position(place)
        self._steps, self._reach = added([]), self._position  # the steps are those after the place

    def add(self, part: ContigPart) -> None:
        if part.contig == self._contig:
            self._steps = added([self._steps, part.steps.split(self._position + 1)[1]])
            self._reach = max(self._reach, int(part.spans[-1, 1]))

    def to_bytes(self) -> bytes:
        return np.concatenate([[self._reach], *self._steps]).tobytes()

    def as_parts(self) -> list[ContigPart]:
        """It stands for those reads, from the place on."""
        positions, changes = self._steps
        rise = Steps.of(np.array([-changes.sum()], np.int32), self._position)
        spans = intervals.merged([(self._position + 1, self._reach)])
        return [ContigPart(self._contig, added([rise, self._steps]), spans, 0, None)] * bool(
            len(spans) or len(positions)
        )
