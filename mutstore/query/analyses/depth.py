"""The depth that was stored with samples loaded from reads."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.errors import UsageError
from mutstore.formats.table import ColumnarTable, Table, arrow_schema
from mutstore.formats.table_output import SEPARATORS, cell_text, write_table
from mutstore.formats.tracks import LabelColumn, TrackRows
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import MutationKind
from mutstore.genome.notation import Region
from mutstore.genome.pieces import Layer
from mutstore.genome.reference import region_of
from mutstore.query.chosen_samples import SelectedNames
from mutstore.query.notes import n_samples
from mutstore.query.selection import Selection
from mutstore.query.sources.min_depth import apply_min_depth, read_stretches, spans_of
from mutstore.query.sources.stored_depth import SampleDepth, has_stored_depth
from mutstore.query.threshold import InputCounts, threshold_notes, threshold_of
from mutstore.query.variants import listed_alleles
from mutstore.reads.depth.output import batches_of, chosen_format, write_rows
from mutstore.reads.depth.profile import DepthProfile
from mutstore.reads.depth.regions import ListedRegions, RegionSummer, Windows
from mutstore.reads.depth.runs import DepthRuns
from mutstore.reads.depth.shapes import DepthShape, RowsTask
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

if TYPE_CHECKING:
    import pyarrow


# Answers that run along a region, once for each sample or period.


def shaped(shape: DepthShape, region: Region, stream: Iterable[DepthRuns]) -> Iterator[TrackRows]:
    """The rows of a region, from runs that cover it as contig 0."""
    contig, start, stop = region
    return (task() for task in shape.tasks(stream, [(contig, stop)], {0: np.array([[start, stop]])}))


class TrackTable(ColumnarTable):
    """The place, then the `values`. The first of those is the name that comes with each batch of rows."""

    def __init__(
        self,
        shape: DepthShape | None,
        values: Mapping[str, type],
        tracks: Callable[[], Iterable[tuple[str, TrackRows]]],
        notes: Sequence[str],
        version: int,
    ) -> None:
        place = ["position"] if shape and shape.kind == "bases" else ["start", "end"]
        columns: dict[str, type] = {"contig": str, **dict.fromkeys(place, int), **values}
        super().__init__(columns, lambda: batches_of(columns, self._tasks(str), Engine(1)), notes, version)
        self._tracks, self._values = tracks, list(values)

    def write(self, form: str | None, path: Path | None) -> None:
        """To standard output if there is no path. Only BED is 0-based and half-open."""
        form = chosen_format(form, path)
        if form not in SEPARATORS:
            write_table(self, form, path)
            return
        header = ["#chrom", "start", "end", *self._values] if form == "bed" else list(self.columns)
        tasks = self._tasks(lambda name: cell_text(name.replace("\t", " "), form))
        write_rows(self.columns, tasks, form, path, header, Engine(1))

    def _tasks(self, as_cell: Callable[[str], str]) -> Iterator[RowsTask]:
        for name, rows in self._tracks():
            names = LabelColumn([as_cell(name)], np.zeros(len(rows.stops), np.int64))
            yield partial(rows._replace, values=[names, *rows.values])


BLOCK_COLUMNS = {"sample": str, "contig": str, "start": int, "end": int, "depth": int}

MOST_THRESHOLDS, DEEPEST = 100, 2**31 - 1
_MOST_LINES = 8


def depth_blocks(snapshot: Snapshot, names: Sequence[str], region: Region | None = None) -> Table:
    """Maximal runs of non-zero depth, for names from the roster. Those that touch `region` come back whole."""

    def batches() -> Iterator["pyarrow.RecordBatch"]:
        import pyarrow as pa

        schema, lengths = arrow_schema(BLOCK_COLUMNS), snapshot.reference.lengths
        for record in snapshot.records(names):
            for contig in dict.fromkeys(piece.contig for piece in record.pieces if piece.layer is Layer.DEPTH):
                asked_contig, start, stop = region or (contig, 1, lengths[contig])
                start, stop = max(start, 1), min(stop, lengths[contig])
                if contig != asked_contig or max(start, stop) > lengths[contig] or stop < 1:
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

    def __init__(self, snapshot: Snapshot, chosen: SelectedNames, region: Region) -> None:
        self._snapshot, self._region = snapshot, region
        self._names = [
            record.name for record in snapshot.records(chosen.names) if has_stored_depth(record, region.contig)
        ]
        self.notes = chosen.notes()
        if without := len(chosen.names) - len(self._names):
            self.notes.append(
                f"Left out {n_samples(without)} with no stored depth, which only reads give. "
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
            names = [f"{word} of {n_samples(len(lines))}" for word in ("Highest", "Median", "Lowest")]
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


# Counts over many samples.


class ValueCounter:
    """Counts numbers in memory that grows with how many are distinct."""

    def __init__(self) -> None:
        self._values, self._counts = np.empty(0, np.uint64), np.empty(0, np.int64)
        self._waiting: list[NDArray[Any]] = []
        self._weight = 0

    def add(self, values: NDArray[Any]) -> None:
        self._waiting.append(values.astype(np.uint64))
        self._weight += len(values) + 20
        if self._weight > max(2_000_000, len(self._values)):
            self.counted()

    def counted(self) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        if self._waiting:
            values, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
            self._values, places = np.unique(np.concatenate([self._values, values]), return_inverse=True)
            self._counts = np.bincount(places, np.concatenate([self._counts, counts])).astype(np.int64)
            self._waiting, self._weight = [], 0
        return self._values, self._counts

    def below(self, limits: NDArray[Any]) -> NDArray[np.int64]:
        values, counts = self.counted()
        return np.asarray(np.append(0, np.cumsum(counts))[values.searchsorted(limits.astype(np.uint64))])


# How many samples were read at each site of a region, in each period.


_PERIOD_SHIFT = 33  # a period's number stands above any position
_CELLS_DRAWN, _COLUMNS_DRAWN = 20_000, 380


class CoveredCounts:
    """At each site, the `covered` that `frequency` gives for the reference's base.

    Only the places where read stretches begin and end are counted, so memory grows with how many of them differ.
    """

    def __init__(
        self, snapshot: Snapshot, chosen: SelectedNames, region: Region, selection: Selection, progress: Progress
    ) -> None:
        self._snapshot, self._region, self._threshold = snapshot, region, threshold_of(snapshot, selection)
        contig, start, stop = region
        reaching_in = {region_of(listed.position) for listed in listed_alleles(snapshot, contig, start, start)}
        self._needed = {(contig, number) for number in (*reaching_in, *range(region_of(start), region_of(stop) + 1))}
        self._totals = dict(sorted(Counter(chosen.periods).items()))
        origins = {period: number << _PERIOD_SHIFT for number, period in enumerate(self._totals)}
        self._starts, self._stops = ValueCounter(), ValueCounter()
        assumed_read, inputs = 0, InputCounts()
        with progress.task("Counting") as advance:
            for done, record in enumerate(snapshot.records(chosen.names)):
                read = self._read(record) + origins[chosen.periods[done]]
                self._starts.add(read[:, 0] - 1)
                self._stops.add(read[:, 1])
                assumed_read += record.assumed_read
                inputs = inputs.adding(record)
                advance(done / len(chosen.names))
        self.notes = chosen.notes(assumed_read, threshold_notes(self._threshold, inputs))

    def table(self, shape: DepthShape) -> TrackTable:
        def tracks() -> Iterator[tuple[str, TrackRows]]:
            for (period, total), runs in zip(self._totals.items(), self._runs(), strict=True):
                for rows in shaped(shape, self._region, [runs]):
                    covered = np.asarray(rows.values[0])
                    yield period, rows._replace(values=[covered, np.full(len(covered), total), covered / total])

        covered: dict[str, type] = {"mean_covered": float} if shape.window else {"covered": int}
        values = {"period": str, **covered, "total": int, "share": float}
        return TrackTable(shape, values, tracks, self.notes, self._snapshot.version)

    def cells(self) -> TrackTable:
        """Windows that are few enough to draw."""
        columns = min(_COLUMNS_DRAWN, _CELLS_DRAWN // max(len(self._totals), 1) + 1)
        return self.table(DepthShape.of(None, (self._region.stop - self._region.start) // columns + 1, zeros=True))

    def _read(self, record: SampleRecord) -> Intervals:
        judged = apply_min_depth(self._snapshot, record, self._threshold, lambda *place: place in self._needed)
        parts = [part for part, _ in judged]
        read = [read_stretches(self._snapshot.reference, parts)]
        # A sample that holds a deletion is covered all along it.
        for calls in (part.calls for part in parts):
            if (deleted := calls.table["kind"] == MutationKind.DEL).any():
                read.append(spans_of(calls.where(deleted & (calls.table["fraction"] > 0))))
        return intervals.clipped(intervals.joined(read), self._region.start, self._region.stop)

    def _runs(self) -> Iterator[DepthRuns]:
        _, start, stop = self._region
        (starts, begun), (stops, ended) = self._starts.counted(), self._stops.counted()
        places, which = np.unique(np.concatenate([starts, stops]).astype(np.int64), return_inverse=True)
        steps = np.bincount(which, np.concatenate([begun, -ended]), len(places)).astype(np.int64)
        places, counts = places[steps != 0], np.append(0, np.cumsum(steps[steps != 0]))
        for origin in (number << _PERIOD_SHIFT for number in range(len(self._totals))):
            first, last = places.searchsorted([origin + start, origin + stop])
            edges = np.concatenate([[start - 1], places[first:last] - origin, [stop]])
            yield DepthRuns(0, edges, counts[np.newaxis, first : last + 1].astype(np.int32), intervals.NONE)
