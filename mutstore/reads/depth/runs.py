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
IntervalsByContig = Mapping[int, Intervals] | None  # None stands for the whole genome


class ClippedRuns(NamedTuple):
    """The pieces of runs that lie in some regions."""

    regions: Positions  # the index of each piece's region
    starts: Positions
    stops: Positions
    depths: NDArray[np.int32]


class ContigRange(NamedTuple):
    """What an output is given at once: some whole contigs, or a range of one."""

    contigs: range
    start: int = 0
    stop: int = END

    @property
    def is_shared(self) -> bool:
        """Whether other tasks of a cluster have the rest of its contig."""
        return (self.start, self.stop) != (0, END)


class DepthRuns(NamedTuple):
    """Consecutive runs on one contig. A stream of `DepthRuns` covers each of its contigs from 0 to END, without gaps.

    Neighbouring runs differ in some track, even from one `DepthRuns` to the next.
    """

    contig: int
    edges: Positions  # run i goes from edges[i] up to edges[i + 1]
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
        first = max(int(self.edges.searchsorted(start, "right")) - 1, 0)
        last = int(self.edges.searchsorted(stop))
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
        piece_starts = np.maximum(self.edges[runs], starts[regions])
        piece_stops = np.minimum(self.edges[runs + 1], stops[regions])
        return ClippedRuns(regions, piece_starts, piece_stops, self.depths[:, runs])


def intervals_on(by_contig: IntervalsByContig, contig: int) -> Intervals:
    return np.array([[1, END]]) if by_contig is None else by_contig.get(contig, intervals.NONE)


def expand_ranges(starts: Positions, stops: Positions) -> tuple[Positions, Positions]:
    """Every number in the ranges: first the index of the range that each comes from, and then the numbers."""
    sizes = stops - starts
    range_indexes = np.repeat(np.arange(len(sizes)), sizes)
    return range_indexes, np.arange(len(range_indexes)) + (stops - np.cumsum(sizes))[range_indexes]


def side_by_side(streams: Sequence[Iterator[DepthRuns]]) -> Iterator[DepthRuns]:
    """Merges streams of one track into one stream of all tracks. A stream that lacks a contig has depth 0 there."""
    if len(streams) == 1:
        yield from streams[0]
        return
    most_runs = max(_CELLS_AT_ONCE // len(streams) ** 2, 16)
    heads = [next(stream, None) for stream in streams]
    while present := [head for head in heads if head]:
        contig = min(head.contig for head in present)
        on_contig = {index: head for index, head in enumerate(heads) if head and head.contig == contig}
        start = next(iter(on_contig.values())).start
        stop = min(int(head.edges[: most_runs + 1][-1]) for head in on_contig.values())
        parts = {index: head.between(start, stop) for index, head in on_contig.items()}
        edges = np.unique(np.concatenate([part.edges for part in parts.values()]))
        depths = np.zeros((len(streams), len(edges) - 1), np.int32)
        for index, part in parts.items():
            depths[index] = np.repeat(part.depths[0], np.diff(edges.searchsorted(part.edges)))
            heads[index] = (
                next(streams[index], None) if on_contig[index].stop == stop else _rest_from(on_contig[index], stop)
            )
        yield DepthRuns(contig, edges, depths, intervals.joined([part.spans for part in parts.values()]))


def _rest_from(runs: DepthRuns, start: int) -> DepthRuns:
    """`between(start, END)` without a copy. It overwrites one edge of the runs that it is given."""
    first = int(runs.edges.searchsorted(start, "right")) - 1
    runs.edges[first] = start
    return DepthRuns(
        runs.contig, runs.edges[first:], runs.depths[:, first:], intervals.clipped(runs.spans, start + 1, END)
    )


def with_contigs(stream: Iterable[DepthRuns], contigs: Iterable[int], tracks: int) -> Iterator[DepthRuns]:
    """Adds runs of depth 0 for any of the contigs that the stream lacks."""
    missing = sorted(contigs, reverse=True)
    for runs in stream:
        while missing and missing[-1] <= runs.contig:
            if (contig := missing.pop()) < runs.contig:
                yield DepthRuns.empty(contig, tracks)
        yield runs
    yield from (DepthRuns.empty(contig, tracks) for contig in reversed(missing))
