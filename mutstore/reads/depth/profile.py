"""The data for a plot of depth: up to 1,024 means for each contig, gathered as the runs go by."""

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
    """Summed depths on one contig. Its last read is not known yet, so bins start narrow and double as needed.

    The bins lie on a grid from the contig's start, so that those of two tasks can be added.
    """

    def __init__(self, start: int, tracks: int) -> None:
        self.start = self.stop = start
        self.width = 1
        self.sums = np.zeros((tracks, _BINS))

    def edges(self) -> Positions:
        return (self.start // self.width + np.arange(_BINS + 1)) * self.width

    def widen_to(self, stop: int) -> None:
        self.stop = max(self.stop, stop)
        width = self.width
        while (self.start // width + _BINS) * width < stop:
            width *= 2
        if width > self.width:
            starts, sums = self.edges()[:-1], self.sums
            self.width = width
            self.sums = np.zeros_like(sums)
            self._add(starts, sums)

    def extend(self, later: "_Bins") -> None:
        self.widen_to(later.stop)
        starts = later.edges()[:-1]
        self._add(starts[starts < later.stop], later.sums[:, starts < later.stop])

    def _add(self, starts: Positions, sums: NDArray[np.float64]) -> None:
        np.add.at(self.sums.T, starts // self.width - self.start // self.width, sums.T)

    def spread(self, starts: Positions, stops: Positions, depths: NDArray[Any]) -> NDArray[np.float64]:
        """The summed depth in each bin, of runs that are in order. It is read off their cumulative curve."""
        amounts = depths * (stops - starts)
        reached = np.cumsum(amounts)
        curve = np.column_stack([starts, stops]).ravel(), np.column_stack([reached - amounts, reached]).ravel()
        return np.asarray(np.diff(np.rint(np.interp(self.edges(), *curve))))


@dataclass
class BinnedDepth:
    contigs: dict[int, _Bins] = field(default_factory=dict)
    left_out: int = 0  # contigs, since a plot has room for only MOST_CONTIGS

    def keep_longest(self) -> None:
        while len(self.contigs) > MOST_CONTIGS:
            _, shortest = min((bins.stop - bins.start, contig) for contig, bins in self.contigs.items())
            del self.contigs[shortest]
            self.left_out += 1


class DepthProfile:
    """Covers each contig from its first read to its last, or with `zeros` all of it; only targets count."""

    def __init__(self, contigs: Contigs, targets: IntervalsByContig, zeros: bool) -> None:
        self._contigs = contigs
        self._targets = targets
        self._zeros = zeros
        self.binned = BinnedDepth()

    def watch(self, stream: Iterable[DepthRuns]) -> Iterator[DepthRuns]:
        """Passes the stream on unchanged, and bins it on the way."""
        for runs in stream:
            self._add(runs)
            yield runs

    def join(self, later: BinnedDepth, ends_contig: bool) -> None:
        """Adds the bins of the next task of a cluster."""
        self.binned.left_out += later.left_out
        for contig, bins in later.contigs.items():
            if contig in self.binned.contigs:
                self.binned.contigs[contig].extend(bins)
            else:
                self.binned.contigs[contig] = bins
        if ends_contig:
            self.binned.keep_longest()

    def points(self, tracks: Sequence[str]) -> Iterator[dict[str, object]]:
        """One point for each bin and track. Its depth is None if the bin holds no target."""
        for contig, bins in sorted(self.binned.contigs.items()):
            targets = intervals.clipped(self._targets_on(contig), bins.start + 1, bins.stop)
            sizes = bins.spread(targets[:, 0] - 1, targets[:, 1], np.ones(len(targets)))
            starts = np.maximum(bins.edges(), bins.start)
            for track, sums in zip(tracks, bins.sums, strict=True):
                for index, start in enumerate(starts[starts < bins.stop].tolist()):
                    mean = float(sums[index] / sizes[index]) if sizes[index] >= 0.5 else None
                    yield {"contig": self._contigs[contig][0], "position": start + 1, "track": track, "depth": mean}

    def _targets_on(self, contig: int) -> Intervals:
        return intervals.clipped(intervals_on(self._targets, contig), 1, self._contigs[contig][1])

    def _add(self, runs: DepthRuns) -> None:
        targets = intervals.clipped(self._targets_on(runs.contig), runs.start + 1, runs.stop)
        _, starts, stops, depths = runs.within(targets[:, 0] - 1, targets[:, 1])
        shown = np.flatnonzero(depths.any(axis=0) | self._zeros)
        if len(shown):
            bins = self.binned.contigs.setdefault(runs.contig, _Bins(int(starts[shown[0]]), len(depths)))
            bins.widen_to(int(stops[shown[-1]]))
            bins.sums += [bins.spread(starts, stops, track) for track in depths]
        if runs.stop == END:
            self.binned.keep_longest()
