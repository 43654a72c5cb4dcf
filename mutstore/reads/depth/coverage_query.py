"""`mutstore coverage` with the options of `samtools depth`: from those options to rows. It needs no store."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import UsageError
from mutstore.formats.table import ColumnarTable, Table
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.reads.depth.coverage_rows import CoverageOutput, CoverageRows
from mutstore.reads.depth.output import RowsWork, batches_of, chosen_format, row_encoder, write_rows
from mutstore.reads.depth.profile import DepthProfile
from mutstore.reads.depth.regions import parse_region, read_targets
from mutstore.reads.depth.rules import DEFAULT_MASK, DepthRules, MateOverlap, ReadExtent, parse_flags
from mutstore.reads.depth.runs import intervals_on
from mutstore.reads.depth.shapes import DepthShape
from mutstore.reads.depth.source import DEPTH_SLICE_SIZE, DepthSource, ToolChain, open_depth_source

if TYPE_CHECKING:
    import pyarrow

FilePath = str | PathLike[str]


@dataclass(frozen=True)
class CoverageQuery:
    files: Sequence[Path | ToolChain]
    type: str | None = None
    window: int | None = None
    all_positions: int = 0  # as often as samtools' -a is given
    region: str | None = None
    bed: FilePath | None = None
    reference: FilePath | None = None
    min_base_quality: int = 0
    min_mapping_quality: int = 0
    min_length: int = 0
    allow_flags: int | str = 0
    excl_flags: int | str = 0
    incl_flags: int | str = 0
    require_flags: int | str = 0
    count_deletions: bool = False
    overlaps_once: bool = False
    mark_duplicates: bool = False
    workers: int | None = None
    engine: str | None = None
    split_size: int = DEPTH_SLICE_SIZE

    @property
    def shape(self) -> DepthShape:
        return DepthShape.of(self.type, self.window, self.all_positions > 0)

    @property
    def tracks(self) -> list[str]:
        return [str(path) for path in self.files]

    def table(self) -> Table:
        columns = self.shape.columns(self.tracks)

        def batches() -> Iterator["pyarrow.RecordBatch"]:
            with self._tasks(SILENT) as (tasks, engine, _, notes):
                table.notes = notes
                yield from batches_of(columns, tasks, engine)

        table = ColumnarTable(columns, batches)
        # A wrong file or region is refused now, not when rows are read, unless that would take a whole pass.
        if not self.mark_duplicates and all(isinstance(file, Path) for file in self.files):
            with replace(self, engine=None)._opened(SILENT) as source:
                table.notes = self._plan(source)[2]
        return table

    def write(
        self,
        form: str | None,
        path: Path | None,
        header: bool,
        plot: Callable[[DepthProfile], None] | None,
        progress: Progress,
    ) -> list[str]:
        """Writes the rows, to standard output if there is no path, and returns the notes.

        `plot` is given the mean depths along the genome, once all are known.
        """
        form, shape = chosen_format(form, path), self.shape
        places = ["POS"] if shape.kind == "bases" and form != "bed" else ["START", "END"]
        first_line = ["#CHROM", *places, *self.tracks] if header else []
        with self._tasks(progress, form, path, watched=plot is not None) as (tasks, engine, profile, notes):
            try:
                write_rows(shape.columns(self.tracks), tasks, form, path, first_line, engine)
            except BrokenPipeError:
                if plot:  # whoever reads the rows has seen enough, but the picture needs them all
                    deque(tasks, maxlen=0)
                    plot(profile)
                raise
        if plot:
            plot(profile)
        return notes

    def profile(self) -> DepthProfile:
        """The mean depths along the genome, for a chart. It takes a pass over the reads."""
        with self._tasks(SILENT, watched=True) as (tasks, _, profile, _):
            deque(tasks, maxlen=0)
        return profile

    def intervals_to_count(self, requested: dict[int, Intervals] | None) -> dict[int, Intervals] | None:
        """Override this to count only a part of the file, as one of Spark's tasks does.

        `requested` is what `bed` and `region` select, by the contig's number in the header. None means everything.
        """
        return requested

    def _opened(self, progress: Progress) -> AbstractContextManager[DepthSource]:
        reference = Path(self.reference) if self.reference else None
        return open_depth_source(self.files, reference, self.workers, progress, self.mark_duplicates, self.engine)

    @contextmanager
    def _tasks(
        self, progress: Progress, form: str | None = None, path: Path | None = None, watched: bool = False
    ) -> Iterator[tuple[Iterator[RowsWork], Engine, DepthProfile, list[str]]]:
        """The rows, and the engine that is to finish them."""
        with self._opened(progress) as source, progress.task("Counting") as advance:
            rules, targets, notes = self._plan(source)
            # With a BED alone, -a and -s depend on reads outside it: on whether a contig has any, and on their names.
            needs_all = not rules.region and (self.all_positions == 1 or self.overlaps_once)
            read = targets
            if rules.region and self.overlaps_once:
                read = {rules.region[0]: np.array([[rules.region[1] + 1, rules.region[2]]])}
            unread_contigs = self.all_positions > (0 if rules.region else 1)
            rows = CoverageRows(self.shape, source.contigs, targets, len(self.files), unread_contigs, watched)
            listing = CoverageOutput(rows, row_encoder(self.shape.columns(self.tracks), form, path))
            tasks, engine = source.work(listing, rules, None if needs_all else read, self.split_size, advance)
            source.notes += notes
            yield tasks, engine, listing.profile, source.notes

    def _plan(self, source: DepthSource) -> tuple[DepthRules, dict[int, Intervals] | None, list[str]]:
        if self.split_size < 1:
            raise UsageError("`split_size=` must be at least 1")
        rules = DepthRules(
            without_flags=DEFAULT_MASK & ~parse_flags(self.allow_flags) | parse_flags(self.excl_flags),
            any_flags=parse_flags(self.incl_flags),
            all_flags=parse_flags(self.require_flags),
            min_mapping_quality=self.min_mapping_quality,
            min_base_quality=self.min_base_quality,
            min_length=self.min_length,
            extent=ReadExtent.WITH_DELETIONS if self.count_deletions else ReadExtent.ALIGNED,
            overlaps=MateOverlap.CLIPPED if self.overlaps_once else MateOverlap.TWICE,
        )
        targets, notes = None, list[str]()
        if self.bed:
            listed, notes = read_targets(source.contigs, Path(self.bed))
            targets = {contig: regions.merged() for contig, regions in listed.items()}
        if self.region:
            contig, start, stop = region = parse_region(source.contigs, self.region)
            rules = replace(rules, region=region)
            targets = {contig: intervals.clipped(intervals_on(targets, contig), start + 1, stop)}
        return rules, self.intervals_to_count(targets), notes
