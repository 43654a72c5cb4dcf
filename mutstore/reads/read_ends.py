"""What the ends of reads tell: where an amplicon library's primers lie, and where an aligner has cut reads short."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.reads._fragments import LEFT_CLIP, LEFT_END, RIGHT_CLIP, RIGHT_END, SHORTEST_CLIP, TRIMMED
from mutstore.reads.counts import Events
from mutstore.reads.primers import Primers
from mutstore.reads.surprise import Expected, surprise

PRIMER_LENGTH = 30  # few are longer

_SCATTER = 2  # how far a pile's ends lie from its place
_LEAST_PILE = 5
_TALL_PILE, _LOW_PILE = 0.2, 0.02  # of the depth there
_AROUND, _TIMES_AROUND = 50, 5  # a low pile must stand out from the ends within so many bases
_SHARE_IN_PILES = 0.25  # of all ends, in an amplicon library; it may have been fragmented since
_LONE_AMPLICON = 200  # ends
_SHARE_LOST = 0.2
_CLIP_VARIANCE = 0.2
_SHARE_BROKEN = 0.05  # of the depth, since only some of the reads with a long indel are clipped at it
_CROWD, _CHANGES_IN_CROWD = 15, 3
_BEYOND, _SHARE_BEYOND = 160, 0.1  # with less of the depth so far past the clips, the template has just ended


class Piles(NamedTuple):
    """Where many fragments end alike in one region. Positions are 0-based, on the contig."""

    left: NDArray[np.int64]
    right: NDArray[np.int64]
    ends: int
    in_tall_piles: int
    trimmed: int  # ends in those piles from which a primer was cut

    @property
    def are_amplicons(self) -> bool:
        return self.in_tall_piles > _SHARE_IN_PILES * self.ends


class ReadEnds:
    """Of one region, which begins at `origin` on a contig of this `length`."""

    def __init__(self, events: Events, depth: NDArray[np.uint32], origin: int, length: int) -> None:
        self._depth = depth
        positions = events["left"].astype(np.int64) - origin
        # Reads that hang over a contig's end all stop there.
        inside = (events["left"] > _SCATTER) & (events["left"] < length - 1 - _SCATTER)
        self._positions, self._kinds, self._counts = (
            positions[inside],
            events["allele"][inside],
            events["count"][inside],
        )
        sides, ends, tall = [], 0, np.zeros(len(depth), bool)
        in_tall_piles = 0
        for kind in (LEFT_END, RIGHT_END):
            counts = self._along(kind)
            piled = _within(counts, _SCATTER)
            places = np.flatnonzero((piled >= _LEAST_PILE) & (counts > 0))
            # Fragments that end here may be too poor at their first base to count in the depth.
            shares = piled[places] / np.maximum(depth[places], piled[places])
            around = (_within(counts, _AROUND)[places] - piled[places]) * (2 * _SCATTER + 1) / (2 * _AROUND)
            stands_out = (piled[places] >= _TIMES_AROUND * around) & (counts[places] >= piled[places] / 4)
            sides.append(places[stands_out & (shares >= _LOW_PILE)] + origin)
            is_tall = np.zeros(len(depth), np.int32)
            is_tall[places[stands_out & (shares >= _TALL_PILE)]] = 1
            near = _within(is_tall, _SCATTER) > 0
            ends, in_tall_piles, tall = ends + int(counts.sum()), in_tall_piles + int(counts[near].sum()), tall | near
        trimmed = int(self._counts[(self._kinds == TRIMMED) & tall[self._positions]].sum())
        self.piles = Piles(sides[0], sides[1], ends, in_tall_piles, trimmed)
        self._origin, self._has_clips = origin, np.isin(self._kinds, (LEFT_CLIP, RIGHT_CLIP)).any()

    def lost(self, least_surprise: float) -> NDArray[np.int64]:
        """The positions of the region that a fifth more reads than usual would have reached, had they not been clipped.

        Those reads have what the others lack: a long indel, or many changes.
        """
        if not self._has_clips:
            return np.empty(0, np.int64)
        clipped, half = np.zeros(len(self._depth)), SHORTEST_CLIP // 2
        for counts, way in self._clips():
            beyond = np.pad(_within(counts, half), half + 1)
            clipped += beyond[(1 - way) * (half + 1) :][: len(counts)]
        reads = self._depth + clipped
        usual = clipped.sum() / max(reads.sum(), 1) + 1e-3
        places = np.flatnonzero((clipped >= (usual + _SHARE_LOST) * reads) & (clipped > 1))
        expected = Expected(np.full(len(places), usual), np.ones(len(places)))
        return places[surprise(clipped[places], reads[places], expected, _CLIP_VARIANCE) >= least_surprise]

    def breaks(self, least_surprise: float, changed: NDArray[np.int64]) -> NDArray[np.int64]:
        """The positions of the region at which many reads are clipped together, though the template goes on.

        A long deletion lies beyond such clips, and a tandem duplication anywhere in the copy before them.
        Crowded substitutions clip reads too. `changed` has the reads that show one, at each position.
        """
        breaks = [np.empty(0, np.int64)]
        for counts, way in self._clips() if self._has_clips else ():
            piled = _within(counts, _SCATTER)
            places = np.flatnonzero((counts > 1) & (piled >= _LEAST_PILE))
            piled, reads = piled[places], np.maximum(self._depth[places], piled[places])
            usual = (2 * _SCATTER + 1) * counts.sum() / max(int(self._depth.sum()), 1) + 1e-4
            expected = Expected(np.full(len(places), usual), np.ones(len(places)))
            is_unlikely = surprise(piled, reads, expected, _CLIP_VARIANCE) >= least_surprise
            goes_on = np.pad(self._depth, _BEYOND)[places + (1 + way) * _BEYOND] >= _SHARE_BEYOND * reads
            ahead = np.pad(changed, _CROWD)[places[:, None] + _CROWD + way * np.arange(1, _CROWD + 1)]
            is_changed = 2 * ahead >= counts[places, None]
            is_crowded = is_changed[:, 0] & (is_changed.sum(axis=1) >= _CHANGES_IN_CROWD)
            breaks.append(places[is_unlikely & (piled >= _SHARE_BROKEN * reads) & goes_on & ~is_crowded])
        return np.concatenate(breaks)

    def _clips(self) -> Iterator[tuple[NDArray[np.int64], int]]:
        """The clips at each position, of those that point left (-1) and right (1)."""
        for kind, piles, way in ((LEFT_CLIP, self.piles.left, -1), (RIGHT_CLIP, self.piles.right, 1)):
            counts = self._along(kind)
            if self.piles.are_amplicons:  # what is clipped from their ends is adapters
                counts[_within(np.bincount(piles - self._origin, minlength=len(counts)), PRIMER_LENGTH) > 0] = 0
            yield counts, way

    def _along(self, kind: int) -> NDArray[np.int64]:
        chosen = self._kinds == kind
        return np.bincount(self._positions[chosen], self._counts[chosen], len(self._depth)).astype(np.int64)


def _within(counts: NDArray[np.integer], reach: int) -> NDArray[np.int64]:
    """The sum around each position."""
    sums = np.cumsum(np.pad(counts, (reach + 1, reach)))
    return np.asarray(sums[2 * reach + 1 :] - sums[: len(counts)])


def inferred_primers(regions: list[tuple[int, str, Piles]]) -> dict[str, Primers]:
    """Given each sample's piles on each contig: the primers of those that are amplicons, and still have them."""
    by_sample = defaultdict(list)
    for sample, contig, piles in regions:
        by_sample[sample].append((contig, piles))
    sides: defaultdict[str, tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
    for parts in by_sample.values():
        ends, piled, trimmed = np.sum([piles[2:] for _, piles in parts], axis=0).tolist()
        amplicons = sum(np.count_nonzero(np.diff(piles.left, prepend=-_AROUND) > _SCATTER) for _, piles in parts)
        if piled > _SHARE_IN_PILES * ends and 4 * trimmed < piled and (amplicons > 1 or piled >= _LONE_AMPLICON):
            for contig, piles in parts:
                sides[contig][0].update(piles.left.tolist())
                sides[contig][1].update((piles.right + 1).tolist())
    return {contig: _primers(sorted(left), sorted(right)) for contig, (left, right) in sides.items() if left or right}


def _primers(starts: list[int], stops: list[int]) -> Primers:
    """Tiled amplicons overlap by at least both their primers, so neither is longer than half the overlap."""

    def lengths(ends: NDArray[np.int64], facing: NDArray[np.int64]) -> list[int]:
        following = np.append(facing, 1 << 40)[facing.searchsorted(ends, "right")]
        return list(np.minimum((following - ends) // 2, PRIMER_LENGTH).tolist())

    left, right = np.array(starts, np.int64), np.array(stops, np.int64)
    return Primers.of(
        [(start, start + size) for start, size in zip(starts, lengths(left, right), strict=True)],
        [(stop - size, stop) for stop, size in zip(stops, lengths(-right, -left[::-1]), strict=True)],
    )
