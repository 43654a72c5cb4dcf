"""Turns runs into the three kinds of row: single bases, blocks of equal depth, and means over windows."""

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

RowsTask = Callable[[], TrackRows]  # computes some rows, on whichever worker calls it


@dataclass(frozen=True)
class DepthShape:
    kind: str  # one of TYPES
    window: int | None
    zeros: bool  # whether rows of depth 0 are listed too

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
        if len(tracks) == 1:
            tracks = ["mean" if self.window else "depth"]
        for name in tracks:
            while name in columns:
                name += "_"
            columns[name] = float if self.window else int
        return columns

    def tasks(self, stream: Iterable[DepthRuns], contigs: Contigs, targets: IntervalsByContig) -> Iterator[RowsTask]:
        """Only positions in the targets count, and a block or window is cut where it leaves them."""
        for contig, contig_runs in groupby(stream, key=lambda runs: runs.contig):
            name, length = contigs[contig]
            contig_targets = intervals_on(targets, contig)
            if self.window:
                summer = RegionSummer(Windows(self.window, intervals.clipped(contig_targets, 1, length)))
                for runs in contig_runs:
                    for totals in summer.add(runs):
                        yield partial(self._windows, name, totals)
                continue
            for runs in contig_runs:
                near = intervals.clipped(contig_targets, runs.start + 1, runs.stop)
                if not len(near):
                    continue
                if self.kind == "blocks":
                    yield partial(self._blocks, name, runs, near, length)
                    continue
                shown = runs.spans  # like samtools, it lists a position within a read even at depth 0
                if self.zeros:
                    shown = intervals.merged(np.vstack([shown, [runs.start + 1, min(runs.stop, length)]]))
                if targets is not None:
                    shown = intervals.without(shown, intervals.complement(near, 1, END))
                for positions in _in_chunks(shown, len(runs.depths)):
                    yield partial(_bases, name, runs, positions)

    def _blocks(self, name: str, runs: DepthRuns, targets: Intervals, length: int) -> TrackRows:
        _, starts, stops, depths = runs.within(targets[:, 0] - 1, targets[:, 1])
        kept = depths.any(axis=0)
        if self.zeros:
            # A read may hang over the contig's end, but nothing else is listed there.
            stops = np.where(kept, stops, np.minimum(stops, length))
            kept = starts < stops
        if not kept.all():
            starts, stops, depths = starts[kept], stops[kept], depths.compress(kept, axis=1)
        return TrackRows(name, starts, stops, list(depths))

    def _windows(self, name: str, totals: DepthTotals) -> TrackRows:
        if not self.zeros:
            totals = totals.where(totals.sums.sum(axis=0) > 0)
        return TrackRows(name, totals.starts, totals.stops, list(totals.sums / (totals.stops - totals.starts)))


def _in_chunks(shown: Intervals, tracks: int) -> Iterator[Intervals]:
    """Divides the positions into chunks of equal count, one for each task."""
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
