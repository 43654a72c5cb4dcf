"""Derives tiles from sample records. It runs in workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import NO_CALLS, Calls
from mutstore.genome.intervals import Intervals
from mutstore.query.sources.index.details import DetailsBuilder
from mutstore.query.sources.index.shard import SHALLOW, BlockRows, block_tile
from mutstore.query.sources.index.tiles import Tile, TileSubject
from mutstore.query.sources.min_depth import FilteredPart, apply_min_depth
from mutstore.query.sources.proteins import SampleProteins
from mutstore.query.threshold import DepthThreshold
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

DETAILS: TileSubject = ("details",)

_ROWS_AT_ONCE = 3_000_000


class Space(NamedTuple):
    """What a shard covers: a region's bases, or the codons of a contig's proteome."""

    contig: str
    region: int
    annotation: str  # its digest; empty for bases
    threshold: DepthThreshold | None


class TileTask(NamedTuple):
    first: int
    revisions: list[tuple[str, int]]
    repeats: NDArray[np.bool_]  # those whose calls are indexed under an earlier entry


@dataclass(frozen=True)
class TileBuilder:
    """The spaces share one threshold."""

    snapshot: Snapshot
    spaces: Sequence[Space]
    with_details: bool

    def __call__(self, task: TileTask) -> list[tuple[TileSubject, Tile]]:
        tiles: list[tuple[TileSubject, Tile]] = []
        details, blocks = DetailsBuilder(task.first), _Blocks(self.spaces, task.first)
        regions = {(space.contig, space.region): space for space in self.spaces if not space.annotation}
        for record, repeats in zip(self.snapshot.revisions(task.revisions), task.repeats.tolist(), strict=True):
            if self.with_details:
                details.add(record)
            if self.spaces and not (repeats and self.spaces[0].threshold is None):
                for space, calls, unread in (*self._bases(record, regions), *self._codons(record)):
                    blocks.add(space, calls, unread)
            blocks.stop += 1
            if blocks.rows > _ROWS_AT_ONCE:
                tiles += blocks.tiles()
                blocks = _Blocks(self.spaces, blocks.stop)
        return [*tiles, *blocks.tiles(), *([(DETAILS, details.tile())] if self.with_details else [])]

    def _bases(
        self, record: SampleRecord, regions: dict[tuple[str, int], Space]
    ) -> Iterator[tuple[Space, Calls, Intervals]]:
        absent, threshold = dict(regions), self.spaces[0].threshold
        for judged in apply_min_depth(self.snapshot, record, threshold, lambda *place: place in regions):
            yield absent.pop((judged.part.contig, judged.part.region)), *_indexed(judged)
        for place, space in absent.items():
            yield space, NO_CALLS, np.array([self.snapshot.reference.bounds(*place)])

    def _codons(self, record: SampleRecord) -> Iterator[tuple[Space, Calls, Intervals]]:
        """A revision made under another annotation belongs to no version that has this one."""
        for space in self.spaces:
            if space.annotation and space.annotation == record.annotation:
                yield space, *_indexed(SampleProteins(self.snapshot, record, space.threshold).judged(space.contig))


def _indexed(judged: FilteredPart) -> tuple[Calls, Intervals]:
    part, shallow = judged
    if not len(shallow):
        return part.calls, part.unread
    shallow.table["fraction"] = SHALLOW
    return Calls.joined([part.calls, shallow]), part.unread


class _Blocks:
    def __init__(self, spaces: Sequence[Space], first: int) -> None:
        self._first = self.stop = first
        self._owned: dict[Space, list[tuple[int, Calls, Intervals]]] = {space: [] for space in spaces}
        self.rows = 0

    def add(self, space: Space, calls: Calls, unread: Intervals) -> None:
        self._owned[space].append((self.stop - self._first, calls, unread))
        self.rows += len(calls) + len(unread) + 20  # the arrays themselves take the room of that many

    def tiles(self) -> Iterator[tuple[TileSubject, Tile]]:
        while self._owned and self.stop > self._first:
            space, rows = self._owned.popitem()
            owners, calls, unread = zip((0, NO_CALLS, intervals.NONE), *rows, strict=True)
            call_owners, unread_owners = (np.repeat(owners, list(map(len, own))) for own in (calls, unread))
            owned = BlockRows(Calls.joined(calls), call_owners, np.concatenate(unread), unread_owners)
            yield space, block_tile(self._first, self.stop, owned)
