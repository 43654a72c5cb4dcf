"""What the ends of reads tell: where an amplicon library's primers lie, and where an aligner has clipped reads.

A *pile* is a position at which many fragments end. In a shotgun library ends are spread evenly, but every fragment of
an amplicon ends at its primers. A pile of clipped reads is instead the sign of an indel that the aligner did not open.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.pileup._fragments import LEFT_CLIP, LEFT_END, RIGHT_CLIP, RIGHT_END, SHORTEST_CLIP, TRIMMED
from mutstore.reads.pileup.allele_counts import Events
from mutstore.reads.pileup.error_model import ErrorRates, surprise
from mutstore.reads.pileup.primers import Primers

PRIMER_LENGTH = 30  # few are longer

# Piles
_SCATTER = 2  # how far a pile's ends lie from its position
_LEAST_PILE = 5  # ends
_TALL_PILE, _LOW_PILE = 0.2, 0.02  # of the depth there
_AROUND, _TIMES_AROUND = 50, 5  # within so many bases, a pile must have so many times the usual ends
_SHARE_IN_PILES = 0.25  # of all ends, in an amplicon library; it may have been fragmented since
_LONE_AMPLICON = 200  # the ends in piles that it takes to believe in a single amplicon
_SHARE_ALIKE = 0.8  # of a pile's ends, for the pile to be of their kind
_SHARE_WITH_ADAPTERS = 0.48  # of the ends in piles; just under half, since only one end of each read may have one

# Clips
_SHARE_LOST = 0.2  # of the reads, over what is usual in the region
_CLIP_VARIANCE = 0.2  # of the rate of clipping, as for `surprise`
_SHARE_BROKEN = 0.05  # of the depth, since only some of the reads with a long indel are clipped at it
_CROWD, _CHANGES_IN_CROWD = 15, 3  # within so many bases, so many substitutions explain a clip
_BEYOND, _SHARE_BEYOND = 160, 0.1  # with less of the depth so far past the clips, the template has just ended


class EndPiles(NamedTuple):
    """The piles of one region. Positions are 0-based, on the contig."""

    left: NDArray[np.int64]  # where many fragments begin
    right: NDArray[np.int64]  # where many end
    stops: NDArray[np.int64]  # the piles at which unpaired reads merely run out, as reads of one length do
    ends: int  # all ends in the region
    in_tall_piles: int
    trimmed: int  # ends in tall piles from which a primer has been cut already

    @property
    def are_amplicons(self) -> bool:
        return self.in_tall_piles > _SHARE_IN_PILES * self.ends


class _SidePiles(NamedTuple):
    """The piles of left ends, or of right ones. Positions count from the region's first."""

    positions: NDArray[np.int64]
    heights: NDArray[np.int64]  # the ends in each
    stops: NDArray[np.int64]
    near_tall: NDArray[np.bool_]  # for each position of the region
    ends: int
    in_tall_piles: int


class ReadEnds:
    """The ends in one region, which begins at `origin` on a contig of `length`. Ends in known primers are not here."""

    def __init__(self, events: Events, depth: NDArray[np.uint32], origin: int, length: int, has_primers: bool) -> None:
        self._depth = depth
        self._origin = origin
        self._has_primers = has_primers
        # Reads that hang over a contig's end all stop there.
        events = events.compress((events["left"] > _SCATTER) & (events["left"] < length - 1 - _SCATTER))
        self._positions = events["left"].astype(np.int64) - origin
        self._kinds = events["allele"]
        self._counts = events["count"]
        self._are_stops = events["shift"] > 0
        self._has_clips = np.isin(self._kinds, (LEFT_CLIP, RIGHT_CLIP)).any()

        left, right = self._side_piles(LEFT_END), self._side_piles(RIGHT_END)
        in_tall_piles = left.in_tall_piles + right.in_tall_piles
        # If adapters were left on, amplicons' own ends are clipped. If not, a clipped pile was cut short by an indel.
        sides = {LEFT_CLIP: left, RIGHT_CLIP: right}
        self._cut_short = {kind: np.zeros(len(depth), bool) for kind in sides}
        if self._has_clips:
            clipped = sum(int(self._per_position(kind)[side.near_tall].sum()) for kind, side in sides.items())
            for kind, side in sides.items():
                if len(side.positions) and clipped < _SHARE_WITH_ADAPTERS * in_tall_piles:
                    clips = _sums_within(self._per_position(kind), _SCATTER)[side.positions]
                    is_cut = clips >= _SHARE_ALIKE * side.heights
                    self._cut_short[kind] = _mask_near(side.positions[is_cut], len(depth), _SCATTER)
        is_trimmed = (self._kinds == TRIMMED) & (left.near_tall | right.near_tall)[self._positions]
        self.piles = EndPiles(
            left=left.positions[~self._cut_short[LEFT_CLIP][left.positions]] + origin,
            right=right.positions[~self._cut_short[RIGHT_CLIP][right.positions]] + origin,
            stops=np.concatenate([left.stops, right.stops]) + origin,
            ends=left.ends + right.ends,
            in_tall_piles=in_tall_piles,
            trimmed=int(self._counts[is_trimmed].sum()),
        )

    def _side_piles(self, kind: int) -> _SidePiles:
        counts = self._per_position(kind)
        heights = _sums_within(counts, _SCATTER)
        positions = np.flatnonzero((heights >= _LEAST_PILE) & (counts > 0))
        # Fragments that end here may be too poor at their first base to count in the depth.
        shares = heights[positions] / np.maximum(self._depth[positions], heights[positions])
        usual = (_sums_within(counts, _AROUND)[positions] - heights[positions]) * (2 * _SCATTER + 1) / (2 * _AROUND)
        stands_out = (heights[positions] >= _TIMES_AROUND * usual) & (counts[positions] >= heights[positions] / 4)
        near_tall = _mask_near(positions[stands_out & (shares >= _TALL_PILE)], len(counts), _SCATTER)
        stops = positions = positions[stands_out & (shares >= _LOW_PILE)]
        if len(positions):
            running_out = _sums_within(self._per_position(kind, only_stops=True), _SCATTER)[positions]
            stops = positions[running_out >= _SHARE_ALIKE * heights[positions]]
        in_tall_piles = int(counts[near_tall].sum())
        return _SidePiles(positions, heights[positions], stops, near_tall, int(counts.sum()), in_tall_piles)

    def lost_to_clipping(self, least_surprise: float) -> NDArray[np.int64]:
        """The positions of the region that a fifth more reads than usual would have reached, had they not been clipped.

        Those reads have what the others lack: a long indel, or many changes.
        """
        if not self._has_clips:
            return np.empty(0, np.int64)
        half = SHORTEST_CLIP // 2
        clipped = np.zeros(len(self._depth))
        for counts, direction in self._clips():
            # Each clip is counted at the positions just beyond it.
            padded = np.pad(_sums_within(counts, half), half + 1)
            clipped += padded[(1 - direction) * (half + 1) :][: len(counts)]
        reads = self._depth + clipped
        usual = clipped.sum() / max(reads.sum(), 1) + 1e-3
        positions = np.flatnonzero((clipped >= (usual + _SHARE_LOST) * reads) & (clipped > 1))
        return positions[_clip_surprise(clipped[positions], reads[positions], usual) >= least_surprise]

    def breakpoints(self, least_surprise: float, changed: NDArray[np.int64]) -> NDArray[np.int64]:
        """The positions of the region at which many reads are clipped together, though the template goes on.

        A long deletion lies beyond such clips, and a tandem duplication anywhere in the copy before them. Crowded
        substitutions clip reads too, and are left out: `changed` has the reads that show one, at each position.
        """
        if not self._has_clips:
            return np.empty(0, np.int64)
        breakpoints = []
        for counts, direction in self._clips():
            heights = _sums_within(counts, _SCATTER)
            positions = np.flatnonzero((counts > 1) & (heights >= _LEAST_PILE))
            heights = heights[positions]
            reads = np.maximum(self._depth[positions], heights)
            usual = (2 * _SCATTER + 1) * counts.sum() / max(int(self._depth.sum()), 1) + 1e-4
            is_unlikely = _clip_surprise(heights, reads, usual) >= least_surprise
            goes_on = np.pad(self._depth, _BEYOND)[positions + (1 + direction) * _BEYOND] >= _SHARE_BEYOND * reads
            ahead = np.pad(changed, _CROWD)[positions[:, None] + _CROWD + direction * np.arange(1, _CROWD + 1)]
            is_changed = 2 * ahead >= counts[positions, None]
            is_crowded = is_changed[:, 0] & (is_changed.sum(axis=1) >= _CHANGES_IN_CROWD)
            breakpoints.append(positions[is_unlikely & (heights >= _SHARE_BROKEN * reads) & goes_on & ~is_crowded])
        return np.concatenate(breakpoints)

    def _clips(self) -> Iterator[tuple[NDArray[np.int64], int]]:
        """The clips at each position, with their direction: first those that point left (-1), and then right (1)."""
        for kind, piles, direction in ((LEFT_CLIP, self.piles.left, -1), (RIGHT_CLIP, self.piles.right, 1)):
            counts = self._per_position(kind)
            if self.piles.are_amplicons and not self._has_primers:  # what is clipped from their ends is adapters
                at_ends = _mask_near(piles - self._origin, len(counts), PRIMER_LENGTH)
                counts[at_ends & ~self._cut_short[kind]] = 0
            yield counts, direction

    def _per_position(self, kind: int, only_stops: bool = False) -> NDArray[np.int64]:
        """The ends of one kind at each position."""
        is_chosen = self._kinds == kind
        if only_stops:
            is_chosen &= self._are_stops
        chosen = np.flatnonzero(is_chosen)
        return np.bincount(self._positions[chosen], self._counts[chosen], len(self._depth)).astype(np.int64)


def _clip_surprise(clipped: NDArray[np.number], reads: NDArray[np.number], usual: float) -> NDArray[np.float64]:
    return surprise(clipped, reads, ErrorRates(np.full(len(reads), usual), np.ones(len(reads))), _CLIP_VARIANCE)


def _sums_within(counts: NDArray[np.integer], reach: int) -> NDArray[np.int64]:
    """For each position, the sum of the counts no further than `reach` from it."""
    sums = np.cumsum(np.pad(counts, (reach + 1, reach)))
    return np.asarray(sums[2 * reach + 1 :] - sums[: len(counts)])


def _mask_near(positions: NDArray[np.int64], length: int, reach: int) -> NDArray[np.bool_]:
    is_near = np.zeros(length, bool)
    is_near[np.clip(positions[:, None] + np.arange(-reach, reach + 1), 0, length - 1)] = True
    return is_near


def inferred_primers(regions: list[tuple[int, str, EndPiles]], are_amplicons: bool = False) -> dict[str, Primers]:
    """Guesses primers from the piles of each sample, contig and region. Only samples that still have primers count."""
    by_sample = defaultdict(list)
    for sample, contig, piles in regions:
        by_sample[sample].append((contig, piles))
    by_contig: defaultdict[str, tuple[set[int], ...]] = defaultdict(lambda: (set(), set(), set()))
    for sample_regions in by_sample.values():
        if are_amplicons or _has_untrimmed_amplicons([piles for _, piles in sample_regions]):
            for contig, piles in sample_regions:
                lefts, rights, stops = by_contig[contig]
                lefts.update(piles.left.tolist())
                rights.update(piles.right.tolist())
                stops.update(piles.stops.tolist())
    return {contig: _primers_at(*positions) for contig, positions in by_contig.items() if any(positions)}


def _has_untrimmed_amplicons(regions: list[EndPiles]) -> bool:
    ends = sum(piles.ends for piles in regions)
    in_piles = sum(piles.in_tall_piles for piles in regions)
    trimmed = sum(piles.trimmed for piles in regions)
    amplicons = sum(np.count_nonzero(np.diff(piles.left, prepend=-_AROUND) > _SCATTER) for piles in regions)
    are_piled = in_piles > _SHARE_IN_PILES * ends and (amplicons > 1 or in_piles >= _LONE_AMPLICON)
    return bool(are_piled and 4 * trimmed < in_piles)


def _primers_at(lefts: set[int], rights: set[int], stops: set[int]) -> Primers:
    """Tiled amplicons overlap by at least both their primers, so neither is longer than half the overlap."""

    def with_lengths(ends: set[int], facing: set[int], direction: int) -> Iterator[tuple[int, int]]:
        positions = direction * np.array(list(ends), np.int64)
        facing_positions = np.sort(direction * np.array(list(facing - stops), np.int64))
        overlaps = np.append(facing_positions, 1 << 40)[facing_positions.searchsorted(positions)] - positions + 1
        return zip(ends, np.minimum(overlaps // 2, PRIMER_LENGTH).tolist(), strict=True)

    return Primers.of(
        sorted((first, first + length) for first, length in with_lengths(lefts, rights, 1)),
        sorted((last + 1 - length, last + 1) for last, length in with_lengths(rights, lefts, -1)),
    )
