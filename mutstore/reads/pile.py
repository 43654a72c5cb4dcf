"""Adds up the counts of one sample on one contig, and turns them into depths and calls from left to right."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.calls import CALL, NO_CALLS, Calls
from mutstore.genome.mutation import Kind
from mutstore.genome.reference import REGION_SIZE
from mutstore.reads._events import spanning, summed
from mutstore.reads._fragments import DISPUTED, inserted_bases
from mutstore.reads.codons import CodonCounts, CodonPile, CodonTable, RegionCodons
from mutstore.reads.counts import Counts, laid_out

_WORTH_COMPACTING = 1 << 20


class Thresholds(NamedTuple):
    min_depth: int
    min_fraction: float


class Called(NamedTuple):
    """One region. Its indels are those whose sites begin in it, and are not yet normalised."""

    region: int
    depth: NDArray[np.uint32]
    calls: Calls
    doubted: list[int]  # where most reads have an indel, but too few span it for a call
    codons: RegionCodons | None  # None on a contig without genes


class Pile:
    """Positions are 0-based here, and 1-based in the calls that come out."""

    def __init__(self, length: int, thresholds: Thresholds, codons: CodonTable | None) -> None:
        self._length, self._thresholds = length, thresholds
        self._codons = CodonPile(codons) if codons else None
        self._counts: defaultdict[int, list[Counts]] = defaultdict(list)  # by the first region that they bear on
        self._size, self._size_allowed = 0, _WORTH_COMPACTING
        self._done = 0
        self._depth_before = 0
        self._depths: list[NDArray[np.uint32]] = []  # these three are of the region now begun
        self._calls: list[Calls] = []
        self._doubted: list[int] = []

    def add(self, region: int, counts: Counts, codons: CodonCounts | None) -> None:
        if self._codons and codons:
            self._codons.add(codons)
        self._counts[region].append(counts)
        self._size += counts.size
        if self._size > self._size_allowed:
            for several in self._counts.values():
                several[:] = [Counts.joined(several).compacted()]
            self._size = sum(several[0].size for several in self._counts.values())
            self._size_allowed = 2 * self._size + _WORTH_COMPACTING

    def advance(self, position: int) -> Iterator[Called]:
        """Told that no fragment to come begins before a position, yields the regions that this completes."""
        while self._counts:
            region = min(self._counts)
            start, end = max(self._done, region * REGION_SIZE), min((region + 1) * REGION_SIZE, self._length)
            stop = min(position, end)
            if stop <= start:
                break
            now, later = Counts.joined(self._counts.pop(region)).split(stop)
            self._call(now, start, stop)
            self._size = later.size
            if stop < end:
                self._counts[region].append(later)
                break
            if later.size and end < self._length:
                self._counts[region + 1].append(later)
            codons = self._codons.take(region) if self._codons else None
            yield Called(region, np.concatenate(self._depths), Calls.joined(self._calls), self._doubted, codons)
            self._depths, self._calls, self._doubted = [], [], []

    def _call(self, counts: Counts, start: int, stop: int) -> None:
        changes = laid_out(counts.steps, start, stop)
        changes[0] += self._depth_before
        depth = np.cumsum(changes, out=changes).view(np.uint32)
        self._done, self._depth_before = stop, int(depth[-1])
        self._depths.append(depth)

        found = summed(counts.substitutions)
        depths = depth[found["left"] - start]
        kept = _passing(found["count"], depths, self._thresholds)
        found, depths = found.take(kept), depths[kept]
        self._calls.append(Calls.substitutions(found["left"] + 1, found["allele"], found["count"] / depths, depths))
        indels, doubted = _indel_calls(counts, self._thresholds)
        self._calls.append(indels)
        self._doubted += doubted


def _passing(support: NDArray[np.int64], depths: NDArray[np.integer], thresholds: Thresholds) -> NDArray[np.int64]:
    fractions = support / np.maximum(depths, 1)
    return np.flatnonzero((support > 0) & (depths >= thresholds.min_depth) & (fractions >= thresholds.min_fraction))


def _indel_calls(counts: Counts, thresholds: Thresholds) -> tuple[Calls, list[int]]:
    """Each allele at its most common placement, from which the normaliser will move it, and the doubted positions."""
    if not len(counts.indels):
        return NO_CALLS, []
    events = summed(counts.indels)
    agreed = np.where(events["shift"] == DISPUTED, 0, events["count"])
    order = np.lexsort((events["shift"], -agreed, events["allele"], events["left"]))
    events, agreed = events.take(order), agreed[order]
    changed = (events["left"][1:] != events["left"][:-1]) | (events["allele"][1:] != events["allele"][:-1])
    firsts = np.flatnonzero(np.append(True, changed))
    sites, support = events.take(firsts), np.add.reduceat(agreed, firsts)
    depths = spanning(counts.spans, sites) - np.add.reduceat(events["count"] - agreed, firsts)

    kept = _passing(support, depths, thresholds)
    rows, insertions = [], list[str]()
    for (left, _, allele, shift, _), fraction, depth in zip(
        sites.take(kept).tolist(), (support[kept] / depths[kept]).tolist(), depths[kept].tolist(), strict=True
    ):
        bases = counts.long_insertions.get((left, allele)) or inserted_bases(allele)
        if bases:
            rows.append((left + shift + 1, Kind.INS, len(insertions), fraction, depth))
            insertions.append(bases[shift % len(bases) :] + bases[: shift % len(bases)])
        else:
            rows.append((left + shift + 2, Kind.DEL, allele, fraction, depth))
    # The base after `left` lies in the site of a deletion and of an insertion alike.
    doubted = sites["left"][(2 * support > depths) & (support > 1) & (depths < thresholds.min_depth)] + 2
    return Calls(np.array(rows, CALL), tuple(insertions)), doubted.tolist()
