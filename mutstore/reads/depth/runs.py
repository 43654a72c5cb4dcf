"""Depth along a contig as runs of equal value. Positions are 0-based and half-open, except in `Intervals`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals

END = 1 << 33  # past every position: a contig's last run, of depth 0, ends here
_CELLS_AT_ONCE = 1 << 22

Positions = NDArray[np.int64]
IntervalsByContig = Mapping[int, Intervals] | None  # by contig; none stands for everywhere


class ClippedRuns(NamedTuple):
    """Runs cut to some regions."""

    regions: Positions  # the index of each piece's region
    starts: Positions
    stops: Positions
    depths: NDArray[np.int32]


class ContigRange(NamedTuple):
    """Whole contigs, or a stretch of one."""

    contigs: range
    start: int = 0
    stop: int = END

    @property
    def is_shared(self) -> bool:
        """The rest of its contig is in other sections."""
        return (self.start, self.stop) != (0, END)


class DepthRuns(NamedTuple):
    """A stretch of one contig. A stream of these covers each of its contigs from 0 to END, without gaps.

    Neighbouring runs differ in some track, also from one stretch to the next.
    """

    contig: int
    edges: Positions
    depths: NDArray[np.int32]  # a row for each track (a file or a sample), a column for each run
    spans: Intervals  # the positions that lie within a counted read

    @staticmethod
    def empty(contig: int, tracks: int = 1) -> "DepthRuns":
        return DepthRuns(contig, np.array([0, END]), np.zeros((tracks, 1), np.int32), intervals.NONE)

    @property
    def start(self) -> int:
        return int(self.edges[0])

    @property
    def stop(self) -> int:
        return int(self.edges[-1])

    def between(self, start: int, stop: int) -> "DepthRuns":
        """The part from start up to stop, which must hold at least one of its positions."""
        if start <= self.start and self.stop <= stop:
            return self
        first, last = max(int(self.edges.searchsorted(start, "right")) - 1, 0), int(self.edges.searchsorted(stop))
        edges = self.edges[first : last + 1].clip(start, stop)
        return DepthRuns(self.contig, edges, self.depths[:, first:last], intervals.clipped(self.spans, start + 1, stop))

    def within(self, starts: Positions, stops: Positions) -> ClippedRuns:
        """For each region in turn, the parts of runs that lie in it. Regions may overlap."""
        starts, stops = starts.clip(self.start, self.stop), stops.clip(self.start, self.stop)
        if len(starts) == 1 and starts[0] < stops[0]:
            _, edges, depths, _ = self.between(int(starts[0]), int(stops[0]))
            return ClippedRuns(np.zeros(len(edges) - 1, np.int64), edges[:-1], edges[1:], depths)
        firsts = self.edges.searchsorted(starts, "right") - 1
        regions, runs = expand_ranges(firsts, np.where(starts < stops, self.edges.searchsorted(stops), firsts))
        clipped = np.maximum(self.edges[runs], starts[regions]), np.minimum(self.edges[runs + 1], stops[regions])
        return ClippedRuns(regions, *clipped, self.depths[:, runs])


def intervals_on(spans: IntervalsByContig, contig: int) -> Intervals:
    return np.array([[1, END]]) if spans is None else spans.get(contig, intervals.NONE)


def expand_ranges(starts: Positions, stops: Positions) -> tuple[Positions, Positions]:
    """All the numbers of each range, end to end, after the index of the range that each comes from."""
    sizes = stops - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(sizes))[owners]


def side_by_side(streams: Sequence[Iterator[DepthRuns]]) -> Iterator[DepthRuns]:
    """One stream with the tracks of all, each of which has one. A stream that lacks a contig has depth 0 there."""
    if len(streams) == 1:
        yield from streams[0]
        return
    most = max(_CELLS_AT_ONCE // len(streams) ** 2, 16)
    heads = [next(stream, None) for stream in streams]
    while present := [head for head in heads if head]:
        contig = min(head.contig for head in present)
        here = {index: head for index, head in enumerate(heads) if head and head.contig == contig}
        start = next(iter(here.values())).start
        stop = min(int(head.edges[: most + 1][-1]) for head in here.values())
        parts = {index: head.between(start, stop) for index, head in here.items()}
        edges = np.unique(np.concatenate([part.edges for part in parts.values()]))
        depths = np.zeros((len(streams), len(edges) - 1), np.int32)
        for index, part in parts.items():
            depths[index] = np.repeat(part.depths[0], np.diff(edges.searchsorted(part.edges)))
            heads[index] = next(streams[index], None) if here[index].stop == stop else _from(here[index], stop)
        yield DepthRuns(contig, edges, depths, intervals.joined([part.spans for part in parts.values()]))


def _from(runs: DepthRuns, start: int) -> DepthRuns:
    """`between(start, END)` without a copy: it changes one edge of the arrays that it is given."""
    first = int(runs.edges.searchsorted(start, "right")) - 1
    runs.edges[first] = start
    return DepthRuns(
        runs.contig, runs.edges[first:], runs.depths[:, first:], intervals.clipped(runs.spans, start + 1, END)
    )


def with_contigs(stream: Iterable[DepthRuns], contigs: Iterable[int], tracks: int) -> Iterator[DepthRuns]:
    """Adds those of these contigs that the stream lacks, at depth 0."""
    wanted = sorted(contigs, reverse=True)
    for runs in stream:
        while wanted and wanted[-1] <= runs.contig:
            if (contig := wanted.pop()) < runs.contig:
                yield DepthRuns.empty(contig, tracks)
        yield runs
    yield from (DepthRuns.empty(contig, tracks) for contig in reversed(wanted))
