"""The rows of `mutstore coverage`, from one stream of runs or from the sections that a cluster renders."""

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

_Made = tuple[list[RowsPiece], BinnedDepth]


@dataclass(frozen=True)
class CoverageRows:
    shape: DepthShape
    contigs: Contigs
    targets: IntervalsByContig
    tracks: int
    unread_contigs: bool  # are listed too
    is_plotted: bool

    def profile(self) -> DepthProfile:
        return DepthProfile(self.contigs, self.targets, self.shape.zeros)

    def tasks(self, stream: Iterable[DepthRuns], section: ContigRange, profile: DepthProfile) -> Iterator[RowsTask]:
        targets = self.targets
        if self.unread_contigs:
            listed = section.contigs if targets is None else [own for own in targets if own in section.contigs]
            stream = with_contigs(stream, listed, self.tracks)
        if section.is_shared:
            contig = section.contigs[0]
            targets = {contig: intervals.clipped(intervals_on(targets, contig), section.start + 1, section.stop)}
        return self.shape.tasks(profile.watch(stream) if self.is_plotted else stream, self.contigs, targets)


class CoverageOutput:
    """An `Output` of one table."""

    def __init__(self, rows: CoverageRows, encode: RowEncoder) -> None:
        self._rows, self._encode, self.profile = rows, encode, rows.profile()

    def work(self, stream: Iterator[DepthRuns], section: ContigRange, with_records: set[int]) -> Iterator[RowsWork]:
        return self._rows.tasks(stream, section, self.profile)

    def cut(self, contig: int, position: int) -> int:
        return position - position % (self._rows.shape.window or 1)

    def render(self, keep: PartSaver) -> RangeRenderer[_Made]:
        return partial(_render, self._rows, self._encode, keep)

    def joined(self, sections: Iterable[RenderedRange[_Made]]) -> Iterator[RowsWork]:
        joiner = RowJoiner()
        for section, (pieces, binned), _, _ in sections if self._rows.unread_contigs else _of_read_contigs(sections):
            self.profile.join(binned, section.stop == END)
            yield from joiner.add(pieces)
        yield from joiner.finish()


def _render(
    rows: CoverageRows,
    encode: RowEncoder,
    keep: PartSaver,
    stream: Iterator[DepthRuns],
    section: ContigRange,
    with_records: set[int],
) -> _Made:
    keeper, profile = RowSaver(encode, keep, are_runs=rows.shape.kind == "blocks"), rows.profile()
    for task in rows.tasks(stream, section, profile):
        keeper.add(task())
    return keeper.pieces(), profile.binned


def _of_read_contigs(sections: Iterable[RenderedRange[_Made]]) -> Iterator[RenderedRange[_Made]]:
    """No task knows alone that a contig which it shares has no counted read."""
    held, is_read = list[RenderedRange[_Made]](), False
    for own in sections:
        if own.section.start == 0:
            held, is_read = [], not own.section.is_shared
        held.append(own)
        if is_read := is_read or own.has_counted:
            yield from held
            held = []
