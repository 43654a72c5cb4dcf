"""The depth that was stored with samples loaded from reads."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from mutstore.errors import UsageError
from mutstore.formats.table import ColumnarTable, Table, arrow_schema
from mutstore.formats.tracks import TrackRows
from mutstore.genome import intervals
from mutstore.genome.notation import Region
from mutstore.genome.pieces import Layer, unpack_depth
from mutstore.genome.reference import region_of
from mutstore.query.cohort import Named
from mutstore.query.selection import samples
from mutstore.query.tracks import TrackTable, shaped
from mutstore.reads.depth.profile import DepthProfile
from mutstore.reads.depth.regions import ListedRegions, RegionSummer, Windows
from mutstore.reads.depth.runs import DepthRuns
from mutstore.reads.depth.shapes import DepthShape
from mutstore.store.pieces import read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

if TYPE_CHECKING:
    import pyarrow

BLOCK_COLUMNS = {"sample": str, "contig": str, "start": int, "end": int, "depth": int}

MOST_THRESHOLDS, DEEPEST = 100, 2**31 - 1
_MOST_LINES = 8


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
        held = next(parts)
        for runs in parts:
            if held.depths[0, -1] == runs.depths[0, 0]:
                runs = runs._replace(edges=np.append(held.edges[-2], runs.edges[1:]))
                held = held._replace(edges=held.edges[:-1], depths=held.depths[:, :-1])
            if held.depths.size:
                yield held
            held = runs
        yield held

    def block_end(self, position: int, step: int) -> int:
        """How far the non-zero block at a position reaches: to the left if `step` is -1, to the right if 1."""
        depth, following = self._run_at(position)[2], position
        while depth and 1 <= following <= self._length:
            start, stop, found = self._run_at(following)
            if found != depth:
                break
            position = stop if step > 0 else start
            following = position + step
        return position

    def _run_at(self, position: int) -> tuple[int, int, int]:
        _, edges, depths, _ = self._in_region(region_of(position))
        index = int(edges.searchsorted(position)) - 1
        return int(edges[index]) + 1, int(edges[index + 1]), int(depths[0, index])


def depth_blocks(snapshot: Snapshot, names: Sequence[str], region: Region | None = None) -> Table:
    """Maximal runs of non-zero depth, for names from the roster. Those that touch `region` come back whole."""

    def batches() -> Iterator["pyarrow.RecordBatch"]:
        import pyarrow as pa

        schema, lengths = arrow_schema(BLOCK_COLUMNS), snapshot.reference.lengths
        for record in snapshot.records(names):
            for contig in dict.fromkeys(piece.contig for piece in record.pieces if piece.layer is Layer.DEPTH):
                wanted, start, stop = region or (contig, 1, lengths[contig])
                start, stop = max(start, 1), min(stop, lengths[contig])
                if contig != wanted or max(start, stop) > lengths[contig] or stop < 1:
                    continue
                depth = SampleDepth(snapshot, record, contig)
                first, last = depth.block_end(start, -1), depth.block_end(stop, 1)
                for _, edges, (depths,), _ in depth.runs(first, last) if first <= last else ():
                    if len(kept := np.flatnonzero(depths)):
                        labels = [pa.repeat(text, len(kept)) for text in (record.name, contig)]
                        numbers = edges[kept] + 1, edges[kept + 1], depths[kept].astype(np.int64)
                        yield pa.record_batch([*labels, *map(pa.array, numbers)], schema=schema)

    return ColumnarTable(BLOCK_COLUMNS, batches, version=snapshot.version)


class StoredDepth:
    """The depth in one region of those chosen samples that have any. One sample is in memory at a time."""

    def __init__(self, snapshot: Snapshot, chosen: Named, region: Region) -> None:
        self._snapshot, self._region = snapshot, region
        self._names = [
            record.name for record in snapshot.records(chosen.names) if has_stored_depth(record, region.contig)
        ]
        self.notes = chosen.notes()
        if without := len(chosen.names) - len(self._names):
            self.notes.append(
                f"Left out {samples(without)} with no stored depth, which only reads give. "
                '`by="all"` counts samples of every kind.'
            )

    def rows(self, shape: DepthShape) -> TrackTable:
        """Bases or blocks."""
        return self._table(shape, {"depth": int}, partial(shaped, shape, self._region))

    def summaries(self, window: int | None, thresholds: Sequence[int]) -> TrackTable:
        """Of each window, or with None of the whole region."""
        thresholds = sorted(set(thresholds))
        if len(thresholds) > MOST_THRESHOLDS or not all(0 <= depth <= DEEPEST for depth in thresholds):
            raise UsageError(f"`thresholds=` takes up to {MOST_THRESHOLDS} depths from 0 to {DEEPEST:,}")
        contig, start, stop = self._region
        whole = ListedRegions(np.array([start - 1]), np.array([stop]))
        spans = Windows(window, np.array([[start, stop]])) if window else whole

        def summarised(stream: Iterator[DepthRuns]) -> Iterator[TrackRows]:
            totals = RegionSummer(spans, thresholds, medians=True)
            for done in (done for runs in stream for done in totals.add(runs)):
                sizes = done.stops - done.starts
                values = [done.sums[0] / sizes, done.medians[0], *(done.reaching[0] / sizes)]
                yield TrackRows(contig, done.starts, done.stops, values)

        shares: dict[str, type] = {f"share_{depth}x": float for depth in thresholds}
        return self._table(None, {"mean": float, "median": int, **shares}, summarised)

    def points(self) -> list[dict[str, object]]:
        """To draw: a line for each sample or, of many samples, their lowest, median and highest."""
        contig, start, stop = self._region
        positions, lines = [], {}
        for name, stream in self._streams():
            profile = DepthProfile([(contig, stop)], {0: np.array([[start, stop]])}, zeros=True)
            for _ in profile.watch(stream):
                pass
            points = list(profile.points([name]))
            positions = [point["position"] for point in points]
            lines[name] = np.array([point["depth"] for point in points], np.float64)
        if len(lines) > _MOST_LINES:
            names = [f"{word} of {samples(len(lines))}" for word in ("Highest", "Median", "Lowest")]
            lines = dict(zip(names, np.quantile(list(lines.values()), [1, 0.5, 0], axis=0), strict=True))
        return [
            {"contig": contig, "position": position, "track": name, "depth": depth}
            for name, line in lines.items()
            for position, depth in zip([*positions, stop + 1], [*line.tolist(), float(line[-1])], strict=True)
        ]

    def _streams(self) -> Iterator[tuple[str, Iterator[DepthRuns]]]:
        contig, start, stop = self._region
        for record in self._snapshot.records(self._names):
            yield record.name, SampleDepth(self._snapshot, record, contig).runs(start, stop)

    def _table(
        self,
        shape: DepthShape | None,
        values: dict[str, type],
        rows_of: Callable[[Iterator[DepthRuns]], Iterator[TrackRows]],
    ) -> TrackTable:
        def tracks() -> Iterator[tuple[str, TrackRows]]:
            return ((name, rows) for name, stream in self._streams() for rows in rows_of(stream))

        return TrackTable(shape, {"sample": str, **values}, tracks, self.notes, self._snapshot.version)


def has_stored_depth(record: SampleRecord, contig: str) -> bool:
    """A contig on which a sample's files have no read has depth 0, unless it came from a file of another kind."""
    sources = [source for source in record.sources if contig in source.contigs] or record.sources
    return all(source.kind == "reads" for source in sources)
