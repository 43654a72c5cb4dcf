"""How many samples were read at each site of a region, in each period."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mutstore.engine.progress import Progress
from mutstore.formats.tracks import TrackRows
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import MutationKind
from mutstore.genome.notation import Region
from mutstore.genome.reference import region_of
from mutstore.query.cohort import Named
from mutstore.query.min_depth import judged_parts, read_stretches, spans_of
from mutstore.query.selection import Selection
from mutstore.query.subjects import listed_in
from mutstore.query.tally import Tally
from mutstore.query.threshold import Inputs, threshold_notes, threshold_of
from mutstore.query.tracks import TrackTable, shaped
from mutstore.reads.depth.runs import DepthRuns
from mutstore.reads.depth.shapes import DepthShape
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

_PERIOD_SHIFT = 33  # a period's number stands above any position
_CELLS_DRAWN, _COLUMNS_DRAWN = 20_000, 380


class Covered:
    """At each site, the `covered` that `frequency` gives for the reference's base.

    Only the places where read stretches begin and end are counted, so memory grows with how many of them differ.
    """

    def __init__(
        self, snapshot: Snapshot, chosen: Named, region: Region, selection: Selection, progress: Progress
    ) -> None:
        self._snapshot, self._region, self._threshold = snapshot, region, threshold_of(snapshot, selection)
        contig, start, stop = region
        reaching_in = {region_of(listed.position) for listed in listed_in(snapshot, contig, start, start)}
        self._needed = {(contig, number) for number in (*reaching_in, *range(region_of(start), region_of(stop) + 1))}
        self._totals = dict(sorted(Counter(chosen.periods).items()))
        origins = {period: number << _PERIOD_SHIFT for number, period in enumerate(self._totals)}
        self._starts, self._stops = Tally(), Tally()
        assumed_read, inputs = 0, Inputs()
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
        judged = judged_parts(self._snapshot, record, self._threshold, lambda *place: place in self._needed)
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
