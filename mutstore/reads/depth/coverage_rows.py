"""The rows of `mutstore coverage`: from one stream of runs, or from the ranges that a cluster's tasks render."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from mutstore.engine.output_parts import PartSaver
from mutstore.genome import intervals
from mutstore.reads.depth.cluster import RangeRenderer, RenderedRange
from mutstore.reads.depth.output import RowEncoder, RowJoiner, RowSaver, RowsPiece, RowsWork
from mutstore.reads.depth.profile import BinnedDepth, DepthProfile
from mutstore.reads.depth.regions import Contigs
from mutstore.reads.depth.runs import END, ContigRange, DepthRuns, IntervalsByContig, intervals_on, with_contigs
from mutstore.reads.depth.shapes import DepthShape, RowsTask

_TaskOutput = tuple[list[RowsPiece], BinnedDepth]


@dataclass(frozen=True)
class CoverageRows:
    """Which rows to list. It is sent to every task of a cluster."""

    shape: DepthShape
    contigs: Contigs
    targets: IntervalsByContig
    tracks: int
    lists_unread_contigs: bool
    is_plotted: bool

    def new_profile(self) -> DepthProfile:
        return DepthProfile(self.contigs, self.targets, self.shape.zeros)

    def tasks(
        self, stream: Iterable[DepthRuns], contig_range: ContigRange, profile: DepthProfile
    ) -> Iterator[RowsTask]:
        targets = self.targets
        if self.lists_unread_contigs:
            contigs = contig_range.contigs
            listed = contigs if targets is None else [contig for contig in targets if contig in contigs]
            stream = with_contigs(stream, listed, self.tracks)
        if contig_range.is_shared:
            (contig,), start, stop = contig_range
            targets = {contig: intervals.clipped(intervals_on(targets, contig), start + 1, stop)}
        return self.shape.tasks(profile.watch(stream) if self.is_plotted else stream, self.contigs, targets)


class CoverageOutput:
    """The `DepthOutput` that makes one table."""

    def __init__(self, rows: CoverageRows, encode: RowEncoder) -> None:
        self._rows = rows
        self._encode = encode
        self.profile = rows.new_profile()

    def from_runs(self, stream: Iterator[DepthRuns], genome: ContigRange, with_records: set[int]) -> Iterator[RowsWork]:
        return self._rows.tasks(stream, genome, self.profile)

    def safe_border(self, contig: int, position: int) -> int:
        return position - position % (self._rows.shape.window or 1)

    def renderer(self, save_part: PartSaver) -> RangeRenderer[_TaskOutput]:
        return partial(_render, self._rows, self._encode, save_part)

    def from_rendered(self, ranges: Iterable[RenderedRange[_TaskOutput]]) -> Iterator[RowsWork]:
        if not self._rows.lists_unread_contigs:
            ranges = _without_unread_contigs(ranges)
        joiner = RowJoiner()
        for rendered in ranges:
            pieces, binned = rendered.result
            self.profile.join(binned, rendered.contig_range.stop == END)
            yield from joiner.add(pieces)
        yield from joiner.finish()


def _render(
    rows: CoverageRows,
    encode: RowEncoder,
    save_part: PartSaver,
    stream: Iterator[DepthRuns],
    contig_range: ContigRange,
    with_records: set[int],
) -> _TaskOutput:
    saver = RowSaver(encode, save_part, are_runs=rows.shape.kind == "blocks")
    profile = rows.new_profile()
    for task in rows.tasks(stream, contig_range, profile):
        saver.add(task())
    return saver.finish(), profile.binned


def _without_unread_contigs(ranges: Iterable[RenderedRange[_TaskOutput]]) -> Iterator[RenderedRange[_TaskOutput]]:
    """A task cannot know that a contig it shares has no counted read. So its range waits here until one is met."""
    waiting: list[RenderedRange[_TaskOutput]] = []
    is_read = False
    for rendered in ranges:
        if rendered.contig_range.start == 0:
            waiting = []
            is_read = not rendered.contig_range.is_shared  # a task leaves out whole unread contigs by itself
        waiting.append(rendered)
        is_read = is_read or rendered.has_counted_reads
        if is_read:
            yield from waiting
            waiting = []
