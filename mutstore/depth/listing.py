"""The rows of `mutstore coverage`, from one stream of runs or from the sections that a cluster renders."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mutstore.depth.kept_rows import Encode, Piece, RowJoiner, RowKeeper
from mutstore.depth.profile import Binned, Profile
from mutstore.depth.runs import END, Runs, Section, with_contigs
from mutstore.depth.shapes import Shape, Task
from mutstore.depth.stretches import Rendered
from mutstore.depth.targets import Contigs
from mutstore.engine.parts import Keeper
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals

_Made = tuple[list[Piece], Binned]


@dataclass(frozen=True)
class Listing:
    shape: Shape
    contigs: Contigs
    targets: Mapping[int, Intervals] | None
    tracks: int
    unread_contigs: bool  # are listed too
    is_plotted: bool

    def profile(self) -> Profile:
        return Profile(self.contigs, self.targets, self.shape.zeros)

    def tasks(self, stream: Iterable[Runs], section: Section, profile: Profile) -> Iterator[Task]:
        targets = self.targets
        if self.unread_contigs:
            listed = section.contigs if targets is None else [own for own in targets if own in section.contigs]
            stream = with_contigs(stream, listed, self.tracks)
        if section.is_shared:
            contig = section.contigs[0]
            wanted = np.array([[1, END]]) if targets is None else targets.get(contig, intervals.NONE)
            targets = {contig: intervals.clipped(wanted, section.start + 1, section.stop)}
        return self.shape.tasks(profile.watch(stream) if self.is_plotted else stream, self.contigs, targets)

    def cut(self, contig: int, position: int) -> int:
        return position - position % (self.shape.window or 1)

    def render(self, encode: Encode, keep: Keeper, stream: Iterator[Runs], section: Section, _: set[int]) -> _Made:
        keeper, profile = RowKeeper(encode, keep, are_runs=self.shape.kind == "blocks"), self.profile()
        for task in self.tasks(stream, section, profile):
            keeper.add(task())
        return keeper.pieces(), profile.binned

    def pieces(self, sections: Iterable[Rendered[_Made]], profile: Profile) -> Iterator[Piece]:
        joiner = RowJoiner()
        for section, (pieces, binned), _, _ in sections if self.unread_contigs else _of_read_contigs(sections):
            profile.join(binned, section.stop == END)
            yield from joiner.add(pieces)
        yield from joiner.finish()


def _of_read_contigs(sections: Iterable[Rendered[_Made]]) -> Iterator[Rendered[_Made]]:
    """No task knows alone that a contig which it shares has no counted read."""
    held, is_read = list[Rendered[_Made]](), False
    for own in sections:
        if own.section.start == 0:
            held, is_read = [], not own.section.is_shared
        held.append(own)
        if is_read := is_read or own.has_counted:
            yield from held
            held = []
