"""What the ends of reads tell: where an amplicon library's primers lie, and where an aligner has cut reads short."""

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

_SCATTER = 2  # how far a pile's ends lie from its place
_LEAST_PILE = 5
_TALL_PILE, _LOW_PILE = 0.2, 0.02  # of the depth there
_AROUND, _TIMES_AROUND = 50, 5  # a low pile must stand out from the ends within so many bases
_SHARE_IN_PILES = 0.25  # of all ends, in an amplicon library; it may have been fragmented since
_LONE_AMPLICON = 200  # ends
_SHARE_ALIKE = 0.8  # of a pile's ends, for the pile to be of their kind
_SHARE_WITH_ADAPTERS = 0.48  # of the ends in piles; just under half, since only one end of each read may have one
_SHARE_LOST = 0.2
_CLIP_VARIANCE = 0.2
_SHARE_BROKEN = 0.05  # of the depth, since only some of the reads with a long indel are clipped at it
_CROWD, _CHANGES_IN_CROWD = 15, 3
_BEYOND, _SHARE_BEYOND = 160, 0.1  # with less of the depth so far past the clips, the template has just ended


class EndPiles(NamedTuple):
    """Where many fragments end alike in one region. Positions are 0-based, on the contig."""

    left: NDArray[np.int64]
    right: NDArray[np.int64]
    stops: NDArray[np.int64]  # those of either side at which unpaired reads only stop, as reads of one length do
    ends: int
    in_tall_piles: int
    trimmed: int  # ends in those piles from which a primer was cut

    @property
    def are_amplicons(self) -> bool:
        return self.in_tall_piles > _SHARE_IN_PILES * self.ends


class _Side(NamedTuple):
    """The piles of left ends, or of right ones."""

    places: NDArray[np.int64]
    piled: NDArray[np.int64]  # the ends at each
    stops: NDArray[np.int64]
    near_tall: NDArray[np.bool_]  # for each position
    ends: int
    in_tall_piles: int


class ReadEnds:
    """Of one region, which begins at `origin` on a contig of this `length`. Ends inside known primers are not here."""

    def __init__(self, events: Events, depth: NDArray[np.uint32], origin: int, length: int, has_primers: bool) -> None:
        self._depth, self._origin, self._has_primers = depth, origin, has_primers
        # Reads that hang over a contig's end all stop there.
        events = events.compress((events["left"] > _SCATTER) & (events["left"] < length - 1 - _SCATTER))
        self._positions, self._kinds = events["left"].astype(np.int64) - origin, events["allele"]
        self._counts, self._are_stops = events["count"], events["shift"] > 0
        self._has_clips = np.isin(self._kinds, (LEFT_CLIP, RIGHT_CLIP)).any()

        sides = {LEFT_CLIP: self._side(LEFT_END), RIGHT_CLIP: self._side(RIGHT_END)}
        in_tall_piles = sum(side.in_tall_piles for side in sides.values())
        clipped = sum(int(self._along(kind)[side.near_tall].sum()) for kind, side in sides.items() if self._has_clips)
        # Where amplicons have no adapters on, a pile of clipped reads is none of their ends: an indel cut them short.
        self._cut_short, piles = {kind: np.zeros(len(depth), bool) for kind in sides}, []
        for kind, side in sides.items():
            if self._has_clips and len(side.places) and clipped < _SHARE_WITH_ADAPTERS * in_tall_piles:
                is_cut = _within(self._along(kind), _SCATTER)[side.places] >= _SHARE_ALIKE * side.piled
                self._cut_short[kind] = _near(side.places[is_cut], len(depth), _SCATTER)
            piles.append(side.places[~self._cut_short[kind][side.places]] + origin)
        left, right = sides.values()
        trimmed = int(
            self._counts[(self._kinds == TRIMMED) & (left.near_tall | right.near_tall)[self._positions]].sum()
        )
        stops = np.concatenate([left.stops, right.stops]) + origin
        self.piles = EndPiles(piles[0], piles[1], stops, left.ends + right.ends, in_tall_piles, trimmed)

    def _side(self, kind: int) -> _Side:
        counts = self._along(kind)
        piled = _within(counts, _SCATTER)
        places = np.flatnonzero((piled >= _LEAST_PILE) & (counts > 0))
        # Fragments that end here may be too poor at their first base to count in the depth.
        shares = piled[places] / np.maximum(self._depth[places], piled[places])
        around = (_within(counts, _AROUND)[places] - piled[places]) * (2 * _SCATTER + 1) / (2 * _AROUND)
        stands_out = (piled[places] >= _TIMES_AROUND * around) & (counts[places] >= piled[places] / 4)
        near_tall = _near(places[stands_out & (shares >= _TALL_PILE)], len(counts), _SCATTER)
        stops = places = places[stands_out & (shares >= _LOW_PILE)]
        if len(places):
            stops = places[
                _within(self._along(kind, only_stops=True), _SCATTER)[places] >= _SHARE_ALIKE * piled[places]
            ]
        return _Side(places, piled[places], stops, near_tall, int(counts.sum()), int(counts[near_tall].sum()))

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
        expected = ErrorRates(np.full(len(places), usual), np.ones(len(places)))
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
            expected = ErrorRates(np.full(len(places), usual), np.ones(len(places)))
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
            if self.piles.are_amplicons and not self._has_primers:  # what is clipped from their ends is adapters
                at_ends = _near(piles - self._origin, len(counts), PRIMER_LENGTH)
                counts[at_ends & ~self._cut_short[kind]] = 0
            yield counts, way

    def _along(self, kind: int, only_stops: bool = False) -> NDArray[np.int64]:
        chosen = np.flatnonzero((self._kinds == kind) & (self._are_stops | (not only_stops)))
        return np.bincount(self._positions[chosen], self._counts[chosen], len(self._depth)).astype(np.int64)


def _within(counts: NDArray[np.integer], reach: int) -> NDArray[np.int64]:
    """The sum around each position."""
    sums = np.cumsum(np.pad(counts, (reach + 1, reach)))
    return np.asarray(sums[2 * reach + 1 :] - sums[: len(counts)])


def _near(places: NDArray[np.int64], length: int, reach: int) -> NDArray[np.bool_]:
    is_near = np.zeros(length, bool)
    is_near[np.clip(places[:, None] + np.arange(-reach, reach + 1), 0, length - 1)] = True
    return is_near


def inferred_primers(regions: list[tuple[int, str, EndPiles]], are_amplicons: bool = False) -> dict[str, Primers]:
    """Given each sample's piles on each contig: the primers of those that are amplicons, and still have them."""
    by_sample = defaultdict(list)
    for sample, contig, piles in regions:
        by_sample[sample].append((contig, piles))
    sides: defaultdict[str, tuple[set[int], ...]] = defaultdict(lambda: (set(), set(), set()))
    for parts in by_sample.values():
        ends, piled, trimmed = np.sum([piles[3:] for _, piles in parts], axis=0).tolist()
        amplicons = sum(np.count_nonzero(np.diff(piles.left, prepend=-_AROUND) > _SCATTER) for _, piles in parts)
        are_piled = piled > _SHARE_IN_PILES * ends and (amplicons > 1 or piled >= _LONE_AMPLICON)
        if are_amplicons or (are_piled and 4 * trimmed < piled):
            for contig, piles in parts:
                sides[contig][0].update(piles.left.tolist())
                sides[contig][1].update(piles.right.tolist())
                sides[contig][2].update(piles.stops.tolist())
    return {contig: _primers(*piles) for contig, piles in sides.items() if any(piles)}


def _primers(firsts: set[int], lasts: set[int], stops: set[int]) -> Primers:
    """Tiled amplicons overlap by at least both their primers, so neither is longer than half the overlap."""

    def lengths(ends: set[int], facing: set[int], way: int) -> Iterator[tuple[int, int]]:
        own, others = way * np.array(list(ends), np.int64), np.sort(way * np.array(list(facing - stops), np.int64))
        overlaps = np.append(others, 1 << 40)[others.searchsorted(own)] - own + 1
        return zip(ends, np.minimum(overlaps // 2, PRIMER_LENGTH).tolist(), strict=True)

    return Primers.of(
        sorted((first, first + size) for first, size in lengths(firsts, lasts, 1)),
        sorted((last + 1 - size, last + 1) for last, size in lengths(lasts, firsts, -1)),
    )
