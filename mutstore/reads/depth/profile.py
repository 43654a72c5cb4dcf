"""A few hundred means for each contig, gathered as the runs go by, to draw."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.reads.depth.regions import Contigs
from mutstore.reads.depth.runs import END, DepthRuns, IntervalsByContig, Positions, intervals_on

MOST_CONTIGS = 12
_BINS = 1024


class _Bins:
    """Where the reads will end is not known, so bins start narrow and are joined in pairs as need be.

    They lie on a grid from the contig's start, so that those of two stretches can be added.
    """

    def __init__(self, start: int, tracks: int) -> None:
        self.start, self.stop, self.width = start, start, 1
        self.sums = np.zeros((tracks, _BINS))

    def edges(self) -> Positions:
        return (self.start // self.width + np.arange(_BINS + 1)) * self.width

    def reach(self, stop: int) -> None:
        self.stop, width = max(self.stop, stop), self.width
        while (self.start // width + _BINS) * width < stop:
            width *= 2
        if width > self.width:
            starts, sums = self.edges()[:-1], self.sums
            self.width, self.sums = width, np.zeros_like(sums)
            self._add(starts, sums)

    def extend(self, later: "_Bins") -> None:
        self.reach(later.stop)
        starts = later.edges()[:-1]
        self._add(starts[starts < later.stop], later.sums[:, starts < later.stop])

    def _add(self, starts: Positions, sums: NDArray[np.float64]) -> None:
        np.add.at(self.sums.T, starts // self.width - self.start // self.width, sums.T)

    def spread(self, starts: Positions, stops: Positions, depths: NDArray[Any]) -> NDArray[np.float64]:
        """The summed depth in each bin, of pieces that are in order."""
        amounts = depths * (stops - starts)
        reached = np.cumsum(amounts)
        curve = np.column_stack([starts, stops]).ravel(), np.column_stack([reached - amounts, reached]).ravel()
        return np.asarray(np.diff(np.rint(np.interp(self.edges(), *curve))))


@dataclass
class BinnedDepth:
    contigs: dict[int, _Bins] = field(default_factory=dict)
    left_out: int = 0

    def keep_longest(self) -> None:
        while len(self.contigs) > MOST_CONTIGS:
            del self.contigs[min(self.contigs, key=lambda own: (self.contigs[own].stop - self.contigs[own].start, own))]
            self.left_out += 1


class DepthProfile:
    """Covers each contig from its first read to its last, or with `zeros` all of it; only targets count."""

    def __init__(self, contigs: Contigs, targets: IntervalsByContig, zeros: bool) -> None:
        self._contigs, self._targets, self._zeros = contigs, targets, zeros
        self.binned = BinnedDepth()

    def watch(self, stream: Iterable[DepthRuns]) -> Iterator[DepthRuns]:
        for runs in stream:
            self._add(runs)
            yield runs

    def join(self, later: BinnedDepth, ends_contig: bool) -> None:
        """Adds what another profile saw of the stretch that comes next."""
        self.binned.left_out += later.left_out
        for contig, bins in later.contigs.items():
            if (own := self.binned.contigs.setdefault(contig, bins)) is not bins:
                own.extend(bins)
        if ends_contig:
            self.binned.keep_longest()

    def points(self, tracks: Sequence[str]) -> Iterator[dict[str, object]]:
        """A bin that holds no target has no mean."""
        for contig, bins in sorted(self.binned.contigs.items()):
            wanted = intervals.clipped(self._wanted(contig), bins.start + 1, bins.stop)
            sizes = bins.spread(wanted[:, 0] - 1, wanted[:, 1], np.ones(len(wanted)))
            starts = np.maximum(bins.edges(), bins.start)
            for track, sums in zip(tracks, bins.sums, strict=True):
                for index, start in enumerate(starts[starts < bins.stop].tolist()):
                    mean = float(sums[index] / sizes[index]) if sizes[index] >= 0.5 else None
                    yield {"contig": self._contigs[contig][0], "position": start + 1, "track": track, "depth": mean}

    def _wanted(self, contig: int) -> Intervals:
        return intervals.clipped(intervals_on(self._targets, contig), 1, self._contigs[contig][1])

    def _add(self, runs: DepthRuns) -> None:
        wanted = intervals.clipped(self._wanted(runs.contig), runs.start + 1, runs.stop)
        _, starts, stops, depths = runs.within(wanted[:, 0] - 1, wanted[:, 1])
        shown = np.flatnonzero(depths.any(axis=0) | self._zeros)
        if len(shown):
            bins = self.binned.contigs.setdefault(runs.contig, _Bins(int(starts[shown[0]]), len(depths)))
            bins.reach(int(stops[shown[-1]]))
            bins.sums += [bins.spread(starts, stops, track) for track in depths]
        if runs.stop == END:
            self.binned.keep_longest()
