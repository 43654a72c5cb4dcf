"""Reads back the depth that was stored with a sample loaded from reads."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from mutstore.genome import intervals
from mutstore.genome.pieces import Layer, unpack_depth
from mutstore.genome.reference import region_of
from mutstore.reads.depth.runs import DepthRuns
from mutstore.store.pieces import read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot


class SampleDepth:
    """One sample's depth on one contig. A storage region is read when it is first needed."""

    def __init__(self, snapshot: Snapshot, record: SampleRecord, contig: str) -> None:
        pieces = {p.region: p for p in record.pieces if p.layer is Layer.DEPTH and p.contig == contig}

        @lru_cache(maxsize=2)
        def in_region(number: int) -> DepthRuns:
            first, last = snapshot.reference.bounds(contig, number)
            depth = np.zeros(1, np.int32)
            if number in pieces:
                depth = unpack_depth(read_piece(snapshot.store, record, pieces[number])).view(np.int32)
            starts = np.append(0, np.flatnonzero(depth[1:] != depth[:-1]) + 1)
            return DepthRuns(0, np.append(starts + first - 1, last), depth[np.newaxis, starts], intervals.NONE)

        self._in_region, self._length = in_region, snapshot.reference.lengths[contig]

    def runs(self, start: int, stop: int) -> Iterator[DepthRuns]:
        """Of start..stop, with no run cut at a storage border."""
        parts = (self._in_region(n).between(start - 1, stop) for n in range(region_of(start), region_of(stop) + 1))
        pending = next(parts)
        for runs in parts:
            if pending.depths[0, -1] == runs.depths[0, 0]:
                runs = runs._replace(edges=np.append(pending.edges[-2], runs.edges[1:]))
                pending = pending._replace(edges=pending.edges[:-1], depths=pending.depths[:, :-1])
            if pending.depths.size:
                yield pending
            pending = runs
        yield pending

    def block_end(self, position: int, step: int) -> int:
        """How far the non-zero block at a position reaches: to the left if `step` is -1, to the right if 1."""
        depth, following = self._run_at(position)[2], position
        while depth and 1 <= following <= self._length:
            start, stop, next_depth = self._run_at(following)
            if next_depth != depth:
                break
            position = stop if step > 0 else start
            following = position + step
        return position

    def _run_at(self, position: int) -> tuple[int, int, int]:
        _, edges, depths, _ = self._in_region(region_of(position))
        index = int(edges.searchsorted(position)) - 1
        return int(edges[index]) + 1, int(edges[index + 1]), int(depths[0, index])


def has_stored_depth(record: SampleRecord, contig: str) -> bool:
    """A contig on which a sample's files have no read has depth 0, unless it came from a file of another kind."""
    sources = [source for source in record.sources if contig in source.contigs] or record.sources
    return all(source.kind == "reads" for source in sources)
