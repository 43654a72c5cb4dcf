"""Finds the positions that two mates both counted, across slices."""

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.depth._names import Role, WaitingNames
from mutstore.reads.depth.partial import ContigPart, Mates, added, steps_of
from mutstore.reads.depth.rules import Overlaps
from mutstore.reads.depth.runs import Positions, ranges
from mutstore.reads.pileup.counts import Steps

# samtools remembers for ever a read that ended unpaired. That matters only if its name comes twice more, so such a
# read is forgotten once this many later ones have been seen.
READS_REMEMBERED = 1 << 18

_Owned = NDArray[np.int64]  # three rows: whose each block is, its start and its stop


def reads_to_settle(rule: Overlaps) -> float:
    """After about so many reads, the same ones wait wherever the reading began.

    Under `CLIPPED`, a read whose mate came before the beginning waits in its place, and must be forgotten in turn.
    """
    return READS_REMEMBERED * (2.25 if rule is Overlaps.CLIPPED else 1.25)


class MateOverlaps:
    def __init__(self, rule: Overlaps) -> None:
        self._rule = rule
        self._names = WaitingNames(READS_REMEMBERED)
        self._contig = -1
        self._open: list[_Owned] = []  # blocks of earlier slices' waiting reads, by their numbers

    def settled(self, part: ContigPart) -> ContigPart:
        """The part less what its reads' mates have counted already."""
        if not part.mates:
            return part
        correction = self._correction(part.contig, part.mates, part.frontier)
        return part._replace(steps=added([part.steps, correction]), mates=None)

    def waiting(self, contig: int, position: int) -> bytes:
        """Tells which reads still wait for one at this place or after."""
        return self._names.waiting(contig, position).tobytes()

    def _correction(self, contig: int, mates: Mates, frontier: int) -> Steps:
        """What to add to the depth of these reads, given all that came before."""
        first_number = self._names.seen + 1
        partners, partner_stops = self._names.pair(contig, mates.names, mates.roles, mates.starts, mates.stops)
        seconds = np.flatnonzero(partner_stops > mates.starts)
        pairs, starts, stops = _blocks_of(mates, seconds)
        if self._rule is Overlaps.CLIPPED:
            stops = np.minimum(stops, partner_stops[seconds][pairs])
        else:
            self._open = self._open if contig == self._contig else []
            self._contig = contig
            waiting = np.flatnonzero((mates.roles != Role.TAKES) & (partners == 0))
            own = _blocks_of(mates, waiting)
            own[0] = waiting[own[0]] + first_number
            self._open.append(own)
            starts, stops = _common(np.stack([pairs, starts, stops]), self._blocks_numbered(partners[seconds]))
            self._open = [blocks for blocks in self._open if (blocks[2] > frontier).any()]
        positions, changes = steps_of(*(edges[starts < stops].astype(np.int32) for edges in (starts, stops)))
        return Steps(positions, -changes)

    def _blocks_numbered(self, numbers: Positions) -> _Owned:
        found = []
        for blocks in self._open:
            pairs, index = ranges(blocks[0].searchsorted(numbers), blocks[0].searchsorted(numbers, "right"))
            found.append(np.vstack([pairs, blocks[1:, index]]))
        return np.hstack(found)


def _blocks_of(mates: Mates, reads: Positions) -> _Owned:
    firsts, starts, stops = mates.blocks
    owners, index = ranges(firsts[reads], firsts[reads + 1])
    return np.stack([owners, starts[index], stops[index]])


def _common(these: _Owned, those: _Owned) -> tuple[Positions, Positions]:
    """The stretches that both reads of a pair cover. Each pair is given a stretch of the number line of its own."""
    owners, starts, stops = np.hstack([these, those])
    starts, stops = np.sort(owners << 32 | starts), np.sort(owners << 32 | stops)
    # No read overlaps itself, so depth is 2 exactly where a block starts before the previous one stops.
    twice = starts[1:] < stops[:-1]
    return starts[1:][twice] & 0xFFFFFFFF, stops[:-1][twice] & 0xFFFFFFFF
