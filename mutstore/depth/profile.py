"""A few hundred means for each contig, gathered as the runs go by, to draw."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.depth.runs import END, Positions, Runs
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals

MOST_CONTIGS = 12
_BINS = 1024


class _Bins:
    """Where the reads will end is not known, so bins start narrow and are joined in pairs as need be."""

    def __init__(self, start: int, tracks: int) -> None:
        self.start, self.stop, self.width = start, start, 1
        self.sums = np.zeros((tracks, _BINS))

    def reach(self, stop: int) -> None:
        self.stop = max(self.stop, stop)
        while self.start + self.width * _BINS < stop:
            self.sums = np.hstack([self.sums[:, ::2] + self.sums[:, 1::2], np.zeros_like(self.sums[:, ::2])])
            self.width *= 2

    def spread(self, starts: Positions, stops: Positions, depths: NDArray[Any]) -> NDArray[np.float64]:
        """The summed depth in each bin, of pieces that are in order."""
        amounts = depths * (stops - starts)
        reached = np.cumsum(amounts)
        curve = np.column_stack([starts, stops]).ravel(), np.column_stack([reached - amounts, reached]).ravel()
        return np.asarray(np.diff(np.interp(self.start + self.width * np.arange(_BINS + 1), *curve)))


class Profile:
    """Covers each contig from its first read to its last, or with `zeros` all of it; only targets count."""

    def __init__(
        self, contigs: Sequence[tuple[str, int]], targets: Mapping[int, Intervals] | None, zeros: bool
    ) -> None:
        self._contigs, self._targets, self._zeros = contigs, targets, zeros
        self._bins: dict[int, _Bins] = {}
        self.contigs_left_out = 0

    def watch(self, stream: Iterable[Runs]) -> Iterator[Runs]:
        for runs in stream:
            self._add(runs)
            yield runs

    def points(self, tracks: Sequence[str]) -> Iterator[dict[str, object]]:
        """A bin that holds no target has no mean."""
        for contig, bins in sorted(self._bins.items()):
            wanted = intervals.clipped(self._wanted(contig), bins.start + 1, bins.stop)
            sizes = bins.spread(wanted[:, 0] - 1, wanted[:, 1], np.ones(len(wanted)))
            for track, sums in zip(tracks, bins.sums, strict=True):
                for index, start in enumerate(range(bins.start, bins.stop, bins.width)):
                    mean = float(sums[index] / sizes[index]) if sizes[index] >= 0.5 else None
                    yield {"contig": self._contigs[contig][0], "position": start + 1, "track": track, "depth": mean}

    def _wanted(self, contig: int) -> Intervals:
        wanted = np.array([[1, END]]) if self._targets is None else self._targets.get(contig, intervals.NONE)
        return intervals.clipped(wanted, 1, self._contigs[contig][1])

    def _add(self, runs: Runs) -> None:
        wanted = intervals.clipped(self._wanted(runs.contig), runs.start + 1, runs.stop)
        _, starts, stops, depths = runs.within(wanted[:, 0] - 1, wanted[:, 1])
        shown = np.flatnonzero(depths.any(axis=0) | self._zeros)
        if len(shown):
            bins = self._bins.setdefault(runs.contig, _Bins(int(starts[shown[0]]), len(depths)))
            bins.reach(int(stops[shown[-1]]))
            bins.sums += [bins.spread(starts, stops, track) for track in depths]
        if runs.stop == END and len(self._bins) > MOST_CONTIGS:
            del self._bins[min(self._bins, key=lambda contig: self._bins[contig].stop - self._bins[contig].start)]
            self.contigs_left_out += 1
