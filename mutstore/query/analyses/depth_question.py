"""What `depth` is asked, and which answer that calls for."""

from dataclasses import dataclass

from mutstore.engine.progress import Progress
from mutstore.errors import UsageError
from mutstore.genome.notation import Region
from mutstore.options import PERIODS
from mutstore.query.analyses.depth import CoveredCounts, StoredDepth, TrackTable
from mutstore.query.chosen_samples import select_among
from mutstore.query.selection import Selection
from mutstore.reads.depth.shapes import DepthShape
from mutstore.store.snapshot import Snapshot


@dataclass(frozen=True)
class DepthQuestion:
    region: Region
    names: list[str]  # none means all
    selection: Selection
    type: str | None
    window: int | None
    thresholds: list[int] | None
    by: str | None

    def answer(self, snapshot: Snapshot, progress: Progress) -> tuple[TrackTable, StoredDepth | CoveredCounts]:
        """The table, and what its chart is drawn from."""
        shape, min_depth = DepthShape.of(self.type, self.window, zeros=True), self.selection.min_depth
        summarised = not self.by and self.type in (None, "windows")
        if self.by not in (None, *PERIODS, "all"):
            raise UsageError(f"`by=` must be one of {', '.join(PERIODS)}, all")
        if self.thresholds is not None and not summarised:
            hint = "With `by=`, use `min_depth=`" if self.by else "Leave out `type=`, or use `window=SIZE`"
            raise UsageError(f"`thresholds=` applies to a sample's summary of the region or of windows. {hint}")
        period = None if self.by == "all" else self.by
        chosen = select_among(snapshot, self.selection, self.names, period, counts=bool(self.by))
        if self.by:
            covered = CoveredCounts(snapshot, chosen, self.region, self.selection, progress)
            return covered.table(shape), covered

        stored = StoredDepth(snapshot, chosen, self.region)
        if min_depth is not None and (self.thresholds is not None or not summarised):
            stored.notes.append("`min_depth=` changes nothing here: depths are given as they were counted.")
        thresholds = [min_depth or max(snapshot.settings.min_depth, 1)] if self.thresholds is None else self.thresholds
        table = stored.summaries(self.window, thresholds) if summarised else stored.rows(shape)
        return table, stored
