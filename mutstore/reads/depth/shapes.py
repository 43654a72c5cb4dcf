"""Turns runs into the three kinds of result: bases, blocks and windows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from mutstore.errors import UsageError
from mutstore.formats.tracks import TrackRows
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.reads.depth.regions import Contigs, DepthTotals, RegionSummer, Windows
from mutstore.reads.depth.runs import END, DepthRuns, IntervalsByContig, expand_ranges, intervals_on

TYPES = ("bases", "blocks", "windows")

_CELLS_AT_ONCE = 1 << 16  # few enough that their arrays are reused rather than mapped afresh

RowsTask = Callable[[], TrackRows]  # the work is left to whichever worker calls it


@dataclass(frozen=True)
class DepthShape:
    kind: str
    window: int | None
    zeros: bool  # also what has no depth

    @staticmethod
    def of(type: str | None, window: int | None, zeros: bool) -> "DepthShape":
        type = type or ("bases" if window is None else "windows")
        if type not in TYPES:
            raise UsageError(f"`type=` must be one of {', '.join(TYPES)}")
        if (type == "windows") != (window is not None):
            raise UsageError('`type="windows"` and `window=SIZE` go together')
        if window is not None and not 1 <= window < END:
            raise UsageError(f"`window=` must lie between 1 and {END - 1:,}")
        return DepthShape(type, window, zeros)

    def columns(self, tracks: Sequence[str]) -> dict[str, type]:
        """With several tracks, each one's column has its name."""
        columns: dict[str, type] = {"contig": str}
        columns |= {"position": int} if self.kind == "bases" else {"start": int, "end": int}
        for name in tracks if len(tracks) != 1 else ["mean" if self.window else "depth"]:
            while name in columns:
                name += "_"
            columns[name] = float if self.window else int
        return columns

    def tasks(self, stream: Iterable[DepthRuns], contigs: Contigs, targets: IntervalsByContig) -> Iterator[RowsTask]:
        """Only positions in the targets count, and a block or window is cut where it leaves them."""
        for contig, own in groupby(stream, key=lambda runs: runs.contig):
            name, length = contigs[contig]
            wanted = intervals_on(targets, contig)
            if self.window:
                totals = RegionSummer(Windows(self.window, intervals.clipped(wanted, 1, length)))
                yield from (partial(self._windows, name, done) for runs in own for done in totals.add(runs))
                continue
            for runs in own:
                if not len(near := intervals.clipped(wanted, runs.start + 1, runs.stop)):
                    continue
                if self.kind == "blocks":
                    yield partial(self._blocks, name, runs, near, length)
                    continue
                listed = runs.spans
                if self.zeros:
                    listed = intervals.merged(np.vstack([listed, [runs.start + 1, min(runs.stop, length)]]))
                shown = listed if targets is None else intervals.without(listed, intervals.complement(near, 1, END))
                yield from (partial(_bases, name, runs, some) for some in _portions(shown, len(runs.depths)))

    def _blocks(self, name: str, runs: DepthRuns, wanted: Intervals, length: int) -> TrackRows:
        _, starts, stops, depths = runs.within(wanted[:, 0] - 1, wanted[:, 1])
        kept = depths.any(axis=0)
        if self.zeros:
            # A read may hang over the contig's end, but nothing else is listed there.
            stops = np.where(kept, stops, np.minimum(stops, length))
            kept = starts < stops
        if not kept.all():
            starts, stops, depths = starts[kept], stops[kept], depths.compress(kept, axis=1)
        return TrackRows(name, starts, stops, list(depths))

    def _windows(self, name: str, totals: DepthTotals) -> TrackRows:
        totals = totals if self.zeros else totals.where(totals.sums.sum(axis=0) > 0)
        return TrackRows(name, totals.starts, totals.stops, list(totals.sums / (totals.stops - totals.starts)))


def _portions(shown: Intervals, tracks: int) -> Iterator[Intervals]:
    sizes = shown[:, 1] - shown[:, 0] + 1
    reached = np.cumsum(sizes)
    firsts = np.arange(0, sizes.sum(), max(_CELLS_AT_ONCE // max(tracks // 4, 1), 1))
    rows = reached.searchsorted(firsts, "right")
    cuts = shown[rows, 1] + 1 - (reached[rows] - firsts)
    return (intervals.clipped(shown, start, stop - 1) for start, stop in pairwise([*cuts.tolist(), END]))


def _bases(name: str, runs: DepthRuns, shown: Intervals) -> TrackRows:
    _, starts, stops, depths = runs.within(shown[:, 0] - 1, shown[:, 1])
    values = [np.repeat(track, stops - starts) for track in depths]
    if len(shown) == 1:
        edges = np.arange(shown[0, 0] - 1, shown[0, 1] + 1)
        return TrackRows(name, edges[:-1], edges[1:], values, single_bases=True)
    _, positions = expand_ranges(shown[:, 0] - 1, shown[:, 1])
    return TrackRows(name, positions, positions + 1, values, single_bases=True)
