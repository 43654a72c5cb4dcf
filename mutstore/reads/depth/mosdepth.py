"""Writes the files that mosdepth writes, from one pass over the runs of depth.

`MosdepthRows` makes the rows of the BED files and counts the bases at each depth. `_SummaryWriter` turns those counts
into the summary and distribution files. `MosdepthFiles` drives both, on one machine or from a cluster's tasks.
"""

import io
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.output_parts import OutputPart, PartSaver
from mutstore.errors import UsageError
from mutstore.formats.table_output import text_output
from mutstore.formats.tracks import LabelColumn, TrackEncoding, TrackFile, TrackRows, track_file
from mutstore.reads.depth.alignment_depth import steps_of
from mutstore.reads.depth.cluster import RangeRenderer, RenderedRange
from mutstore.reads.depth.output import RowJoiner, RowSaver, RowsPiece, RowsWork
from mutstore.reads.depth.profile import BinnedDepth, DepthProfile
from mutstore.reads.depth.regions import (
    BedTargets,
    ContigRegions,
    Contigs,
    DepthTotals,
    ListedRegions,
    RegionSummer,
    Windows,
)
from mutstore.reads.depth.runs import END, ContigRange, DepthRuns, with_contigs
from mutstore.reads.depth.shapes import RowsTask

# mosdepth's own limits, for its distribution files.
_DEEPEST_BASE = 400_000
_DEEPEST_WINDOW = 999
_DEPTHS_ALWAYS_LISTED = 300
_LEAST_FRACTION = 8e-5

_BEDS_OF_RUNS = ("per-base", "quantized")  # a row of these may go on from one task into the next
_NO_TARGETS = BedTargets(np.empty(0, np.int64), np.empty(0, np.int64), [])

_BedTask = tuple[str, RowsTask]  # with the name of the BED file that the rows are for


@dataclass(frozen=True)
class MosdepthOptions:
    """The options that decide which files are written."""

    per_base: bool
    window: int | None
    targets: Mapping[int, BedTargets] | None
    median: bool
    thresholds: Sequence[int]
    bins: Sequence[int]  # the edges of the quantized bins; END stands for infinity

    @property
    def has_regions(self) -> bool:
        return self.window is not None or self.targets is not None

    def targets_on(self, contig: int) -> BedTargets:
        return (self.targets or {}).get(contig, _NO_TARGETS)


def parse_bins(text: str) -> list[int]:
    """The edges for --quantize. An empty first edge is 0, and an empty last one is infinity."""
    edges = (text if ":" in text else f":{text}:").split(":")
    edges[0] = edges[0] or "0"
    edges[-1] = edges[-1] or str(END)
    if not all(edge.isdecimal() and int(edge) <= END for edge in edges):
        raise UsageError(f"cannot read --quantize {text}. Give depths with colons between, as in 0:1:20:")
    return sorted(map(int, edges))


# The summary and the distributions


class Histogram(Counter[int]):
    """How many bases, or windows, have each depth."""

    def add(self, depths: NDArray[Any], bases: NDArray[Any] | None = None) -> None:
        lowest = int(depths.min(initial=np.iinfo(np.int32).max))
        counts = np.bincount(depths - lowest, bases).astype(np.int64)
        present = np.flatnonzero(counts)
        self.update(dict(zip((present + lowest).tolist(), counts[present].tolist(), strict=True)))

    def add_means(self, means: NDArray[Any]) -> None:
        self.add(np.minimum(np.floor(means + 0.5), _DEEPEST_WINDOW).astype(np.int64))


class DepthHistograms(NamedTuple):
    bases: Histogram
    bases_in_targets: Histogram
    window_means: Histogram

    @staticmethod
    def empty() -> "DepthHistograms":
        return DepthHistograms(Histogram(), Histogram(), Histogram())

    def add(self, others: "DepthHistograms") -> None:
        for histogram, other in zip(self, others, strict=True):
            histogram.update(other)


class _SummaryWriter:
    def __init__(self, files: Mapping[str, TextIO], rows: "MosdepthRows") -> None:
        self._files = files
        self._contigs = rows.contigs
        self._by_window = bool(rows.options.window)
        self._precision = rows.precision
        self.totals = DepthHistograms.empty()

    def add_contig(self, with_records: set[int], contig: int, histograms: DepthHistograms) -> None:
        """Like mosdepth, it leaves out a contig that has no record at all."""
        if contig in with_records:
            self._write(self._contigs[contig][0], histograms)
            self.totals.add(histograms)

    def finish(self) -> None:
        self._write("total", self.totals)

    def _write(self, name: str, histograms: DepthHistograms) -> None:
        bases, bases_in_targets, window_means = histograms
        self._write_summary(name, bases)
        self._write_distribution("global.dist", name, bases)
        if "region.dist" in self._files:
            self._write_summary(f"{name}_region", bases if self._by_window else bases_in_targets)
            self._write_distribution("region.dist", name, window_means if self._by_window else bases_in_targets)

    def _write_summary(self, name: str, histogram: Histogram) -> None:
        length = histogram.total()
        bases = sum(depth * count for depth, count in histogram.items())
        mean = f"{bases / max(length, 1):.{self._precision}f}"
        lowest, highest = min(histogram, default=0), max(histogram, default=0)
        print(name, length, bases, mean, lowest, highest, sep="\t", file=self._files["summary"])

    def _write_distribution(self, file: str, name: str, histogram: Histogram) -> None:
        """For each depth, from the highest down, the fraction that has at least that depth."""
        capped: Counter[int] = Counter()
        for depth, count in histogram.items():
            capped[depth if depth <= _DEEPEST_BASE else _DEEPEST_BASE - 10] += count
        total = capped.total()
        always_listed = range(min(max(capped, default=-1), _DEPTHS_ALWAYS_LISTED) + 1)
        fraction = 0.0
        for depth in sorted({*capped, *always_listed}, reverse=True):
            fraction += capped[depth] / total  # summed in this order, as mosdepth does, for the same last digit
            if fraction >= _LEAST_FRACTION:
                self._files[file].write(f"{name}\t{depth}\t{fraction:.{self._precision}f}\n")


# The BED files


class MosdepthRows:
    """It is sent to every task of a cluster, so mosdepth's environment variables are read when it is made."""

    def __init__(self, contigs: Contigs, chosen: Collection[int], options: MosdepthOptions, is_plotted: bool) -> None:
        self.contigs = contigs
        self.chosen = frozenset(chosen)
        self.options = options
        self._is_plotted = is_plotted
        precision = os.environ.get("MOSDEPTH_PRECISION", "2")
        if not (precision.isdecimal() and int(precision) <= 30):
            raise UsageError("MOSDEPTH_PRECISION must be a number of decimals from 0 to 30")
        self.precision = int(precision)
        self.text_files = ["summary", "global.dist"]
        if options.has_regions:
            self.text_files.append("region.dist")
        bed_files = {
            "per-base": options.per_base,
            "regions": options.has_regions,
            "thresholds": options.thresholds,
            "quantized": options.bins,
        }
        self.bed_files = [name for name, is_written in bed_files.items() if is_written]
        self._bin_labels = [
            os.environ.get(f"MOSDEPTH_Q{number}") or f"{low}:{'inf' if high == END else high}"
            for number, (low, high) in enumerate(pairwise(options.bins))
        ]

    def new_profile(self) -> DepthProfile:
        return DepthProfile(self.contigs, None, zeros=False)

    def tasks(
        self,
        stream: Iterable[DepthRuns],
        contig_range: ContigRange,
        profile: DepthProfile,
        on_contig_end: Callable[[int, DepthHistograms], None],
    ) -> Iterator[_BedTask]:
        chosen = self.chosen.intersection(contig_range.contigs)
        stream = with_contigs((runs for runs in stream if runs.contig in chosen), chosen, 1)
        if self._is_plotted:
            stream = profile.watch(stream)
        for contig, contig_runs in groupby(stream, key=lambda runs: runs.contig):
            histograms = DepthHistograms.empty()
            yield from self._contig_tasks(contig, contig_runs, contig_range, histograms)
            on_contig_end(contig, histograms)

    def _contig_tasks(
        self, contig: int, stream: Iterable[DepthRuns], contig_range: ContigRange, histograms: DepthHistograms
    ) -> Iterator[_BedTask]:
        options = self.options
        name, length = self.contigs[contig]
        start, stop = contig_range.start, min(contig_range.stop, length)
        targets = options.targets_on(contig).starting_in(start, contig_range.stop)
        target_reach = np.maximum.accumulate(targets.stops)
        regions: ContigRegions = ListedRegions(targets.starts, targets.stops)
        if options.window:
            regions = Windows(options.window, np.array([[start + 1, stop]]))
        summer = RegionSummer(regions, options.thresholds, by_base=not options.median, medians=options.median)
        quantizer = _Quantizer(options.bins, self._bin_labels, start)
        if contig_range.stop == END:
            stream = _cut_at_contig_end(stream, contig, length)
        for runs in stream:
            for totals in summer.add(runs):
                means = totals.medians[0].astype(np.float64) if options.median else totals.means_by_base[0]
                if options.window:
                    histograms.window_means.add_means(means)
                yield from self._region_tasks(name, totals, means, targets)
            if runs.start == length:
                break
            histograms.bases.add(runs.depths[0], np.diff(runs.edges))
            near = slice(target_reach.searchsorted(runs.start, "right"), targets.starts.searchsorted(runs.stop))
            # A base counts once for each target over it.
            near_starts = np.minimum(targets.starts[near], length).astype(np.int32)
            near_stops = np.minimum(targets.stops[near], length).astype(np.int32)
            edges, changes = steps_of(near_starts, near_stops)
            clipped = runs.within(edges[:-1], edges[1:])
            targets_over = np.cumsum(changes)[clipped.regions]
            histograms.bases_in_targets.add(clipped.depths[0], (clipped.stops - clipped.starts) * targets_over)
            if options.per_base:
                yield "per-base", partial(TrackRows, name, runs.edges[:-1], runs.edges[1:], [runs.depths[0]])
            if options.bins:
                yield "quantized", partial(TrackRows, name, *quantizer.add(runs, runs.stop == stop))

    def _region_tasks(
        self, contig: str, totals: DepthTotals, means: np.ndarray, targets: BedTargets
    ) -> Iterator[_BedTask]:
        rows = partial(TrackRows, contig, totals.starts, totals.stops)
        names = targets.names[totals.numbers[0] : totals.numbers[-1] + 1]  # none for windows
        label_numbers = np.arange(len(names)) if names else np.zeros(len(means), np.int64)
        if any(names):
            # A target without a name has one column fewer, so the name and the mean are written as one cell.
            cells = [
                f"{name}\t{mean:.{self.precision}f}" if name else f"{mean:.{self.precision}f}"
                for name, mean in zip(names, means, strict=True)
            ]
            yield "regions", partial(rows, [LabelColumn(cells, label_numbers)])
        else:
            yield "regions", partial(rows, [means])
        if self.options.thresholds:
            labels = LabelColumn([name or "unknown" for name in names or [""]], label_numbers)
            yield "thresholds", partial(rows, [labels, *totals.reaching[0]])


def _cut_at_contig_end(stream: Iterable[DepthRuns], contig: int, length: int) -> Iterator[DepthRuns]:
    """Reads that hang over the contig's end add nothing there. The last run, of depth 0, begins at that end."""
    yield from (runs.between(0, length) for runs in stream if runs.start < length)
    yield DepthRuns.empty(contig).between(length, END)


class _Quantizer:
    """Joins neighbouring runs whose depths fall in one bin, and leaves out those in none."""

    def __init__(self, edges: Sequence[int], labels: list[str], start: int) -> None:
        self._edges = np.array(edges, np.int64)
        self._labels = labels
        self._open_start = start  # of the row that may go on in the next runs
        self._open_bin = -1

    def add(self, runs: DepthRuns, is_last: bool) -> tuple[np.ndarray, np.ndarray, list[LabelColumn]]:
        """The starts, stops and labels of the rows that these runs complete."""
        bins = np.concatenate([[self._open_bin], self._edges.searchsorted(runs.depths[0], "right") - 1])
        if is_last:
            bins = np.append(bins, -2)  # unlike any bin, so that it closes the last row
        changes = np.flatnonzero(bins[1:] != bins[:-1])
        edges = np.append(self._open_start, runs.edges[changes])
        bins = bins[np.append(0, changes + 1)]
        self._open_start = int(edges[-1])
        self._open_bin = int(bins[-1])
        kept = np.flatnonzero((bins[:-1] >= 0) & (bins[:-1] < len(self._labels)))
        return edges[kept], edges[kept + 1], [LabelColumn(self._labels, bins[kept])]


# All the files together


class _TaskOutput(NamedTuple):
    """What a cluster's task makes of one `ContigRange`."""

    beds: Mapping[str, list[RowsPiece]]
    texts: Mapping[str, OutputPart]
    histograms: DepthHistograms  # of the contigs in the texts, or of the task's share of a shared contig
    binned: BinnedDepth


class MosdepthFiles:
    """The `DepthOutput` for mosdepth's files. They all appear when the stack closes without an error, or none does."""

    def __init__(self, prefix: Path, rows: MosdepthRows, stack: ExitStack) -> None:
        self._rows = rows
        self.profile = rows.new_profile()
        texts = {name: Path(f"{prefix}.mosdepth.{name}.txt") for name in rows.text_files}
        beds = {name: Path(f"{prefix}.{name}.bed.gz") for name in rows.bed_files}
        self.paths = [*texts.values(), *beds.values()]
        self._texts = {name: stack.enter_context(text_output(path)) for name, path in texts.items()}
        open_bed = partial(track_file, form="bed", float_format=f".{rows.precision}f", indexed=True)
        self._beds = {name: stack.enter_context(open_bed(path)) for name, path in beds.items()}
        self._summary = _SummaryWriter(self._texts, rows)
        self._texts["summary"].write("chrom\tlength\tbases\tmean\tmin\tmax\n")
        if rows.options.thresholds:
            levels = "\t".join(f"{threshold}X" for threshold in rows.options.thresholds)
            self._beds["thresholds"].write_header(f"#chrom\tstart\tend\tregion\t{levels}\n")

    def from_runs(
        self, stream: Iterator[DepthRuns], genome: ContigRange, with_records: set[int]
    ) -> Iterator[tuple[TrackFile, RowsWork]]:
        """The BED files' rows. The other files are written along the way."""
        summarise = partial(self._summary.add_contig, with_records)
        for name, task in self._rows.tasks(stream, genome, self.profile, summarise):
            yield self._beds[name], task
        self._summary.finish()

    def safe_border(self, contig: int, position: int) -> int:
        """A mean is summed base by base, as mosdepth sums it, so two tasks cannot share a region."""
        if window := self._rows.options.window:
            return position - position % window
        return self._rows.options.targets_on(contig).gap_before(position)

    def renderer(self, save_part: PartSaver) -> RangeRenderer[_TaskOutput]:
        return partial(_render, self._rows, {name: file.encoding for name, file in self._beds.items()}, save_part)

    def from_rendered(self, ranges: Iterable[RenderedRange[_TaskOutput]]) -> Iterator[tuple[TrackFile, RowsWork]]:
        joiners = {name: RowJoiner() for name in self._beds}
        of_shared_contig = DepthHistograms.empty()
        with_records: set[int] = set()
        for contig_range, output, has_records, _ in ranges:
            for name, pieces in output.beds.items():
                for piece in joiners[name].add(pieces):
                    yield self._beds[name], piece
            for name, part in output.texts.items():
                self._texts[name].flush()
                part.append_to(self._texts[name].buffer)
            self.profile.join(output.binned, contig_range.stop == END)
            if not contig_range.is_shared:
                self._summary.totals.add(output.histograms)
                continue
            # A shared contig is summarised here, once its last task has come.
            of_shared_contig.add(output.histograms)
            contig = contig_range.contigs[0]
            if has_records:
                with_records.add(contig)
            if contig in self._rows.chosen and contig_range.stop == END:
                self._summary.add_contig(with_records, contig, of_shared_contig)
                of_shared_contig = DepthHistograms.empty()
        for name, joiner in joiners.items():
            for piece in joiner.finish():
                yield self._beds[name], piece
        self._summary.finish()


def _render(
    rows: MosdepthRows,
    encodings: Mapping[str, TrackEncoding],
    save_part: PartSaver,
    stream: Iterator[DepthRuns],
    contig_range: ContigRange,
    with_records: set[int],
) -> _TaskOutput:
    savers = {
        name: RowSaver(encoding.encoded, save_part, are_runs=name in _BEDS_OF_RUNS)
        for name, encoding in encodings.items()
    }
    texts = {name: io.StringIO() for name in rows.text_files}
    summary = _SummaryWriter(texts, rows)
    profile = rows.new_profile()

    def summarise(contig: int, histograms: DepthHistograms) -> None:
        if contig_range.is_shared:
            summary.totals.add(histograms)
        else:
            summary.add_contig(with_records, contig, histograms)

    for name, task in rows.tasks(stream, contig_range, profile, summarise):
        savers[name].add(task())
    beds = {name: saver.finish() for name, saver in savers.items()}
    parts = {name: save_part(text.getvalue().encode()) for name, text in texts.items()}
    return _TaskOutput(beds, parts, summary.totals, profile.binned)
