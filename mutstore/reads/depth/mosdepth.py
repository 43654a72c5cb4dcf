"""The files of the mosdepth preset."""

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
from mutstore.reads.depth.regions import BedTargets, Contigs, DepthTotals, ListedRegions, RegionSummer, Windows
from mutstore.reads.depth.runs import END, ContigRange, DepthRuns, with_contigs
from mutstore.reads.depth.shapes import RowsTask

# JOINED: mosdepth's summary and distribution files, made from counts of the bases at each depth.


_DEEPEST, _DEEPEST_WINDOW = 400_000, 999
_ALWAYS_LISTED, _LEAST_FRACTION = 300, 8e-5


class Histogram(Counter[int]):
    def add(self, depths: NDArray[Any], bases: NDArray[Any] | None = None) -> None:
        lowest = int(depths.min(initial=np.iinfo(np.int32).max))
        counts = np.bincount(depths - lowest, bases).astype(np.int64)
        present = np.flatnonzero(counts)
        self.update(dict(zip((present + lowest).tolist(), counts[present].tolist(), strict=True)))

    def add_means(self, means: NDArray[Any]) -> None:
        self.add(np.minimum(np.floor(means + 0.5), _DEEPEST_WINDOW).astype(np.int64))


class DepthHistograms(NamedTuple):
    bases: Histogram
    in_targets: Histogram
    window_means: Histogram

    @staticmethod
    def none() -> "DepthHistograms":
        return DepthHistograms(Histogram(), Histogram(), Histogram())

    def add(self, others: "DepthHistograms") -> None:
        for own, other in zip(self, others, strict=True):
            own.update(other)


class _SummaryWriter:
    def __init__(self, texts: Mapping[str, TextIO], by_window: bool, precision: int) -> None:
        self._texts, self._by_window, self._precision = texts, by_window, precision
        self.totals = DepthHistograms.none()

    def add(self, contig: str, counts: DepthHistograms) -> None:
        self._write(contig, *counts)
        self.totals.add(counts)

    def finish(self) -> None:
        self._write("total", *self.totals)

    def _write(self, name: str, bases: Histogram, in_targets: Histogram, window_means: Histogram) -> None:
        texts, window = self._texts, self._by_window
        _write_summary(texts["summary"], name, bases, self._precision)
        _write_distribution(texts["global.dist"], name, bases, self._precision)
        if "region.dist" in texts:
            _write_summary(texts["summary"], f"{name}_region", bases if window else in_targets, self._precision)
            _write_distribution(texts["region.dist"], name, window_means if window else in_targets, self._precision)


def _write_summary(file: TextIO, name: str, histogram: Histogram, precision: int) -> None:
    length, bases = histogram.total(), sum(depth * count for depth, count in histogram.items())
    mean, depths = bases / max(length, 1), histogram or [0]
    print(name, length, bases, f"{mean:.{precision}f}", min(depths), max(depths), sep="\t", file=file)


def _write_distribution(file: TextIO, name: str, histogram: Histogram, precision: int) -> None:
    capped: Counter[int] = Counter()
    for depth, count in histogram.items():
        capped[depth if depth <= _DEEPEST else _DEEPEST - 10] += count
    total, fraction = capped.total(), 0.0
    for depth in sorted({*capped, *range(min(max(capped, default=-1), _ALWAYS_LISTED) + 1)}, reverse=True):
        fraction += capped[depth] / total  # summed in this order, as mosdepth does, for the same last digit
        if fraction >= _LEAST_FRACTION:
            file.write(f"{name}\t{depth}\t{fraction:.{precision}f}\n")


# JOINED: The rows of the BED files that mosdepth writes, and the counts for the others, from one pass over the runs.


_Named = tuple[str, RowsTask]  # with the name of the file that its rows are for

_NO_TARGETS = BedTargets(np.empty(0, np.int64), np.empty(0, np.int64), [])


@dataclass(frozen=True)
class MosdepthOptions:
    per_base: bool
    window: int | None
    targets: Mapping[int, BedTargets] | None
    median: bool
    thresholds: Sequence[int]
    bins: Sequence[int]  # the edges of the quantized bins; END stands for infinity

    @property
    def regions(self) -> bool:
        return self.window is not None or self.targets is not None


def parse_bins(text: str) -> list[int]:
    cells = (text if ":" in text else f":{text}:").split(":")
    cells[0], cells[-1] = cells[0] or "0", cells[-1] or str(END)
    if not all(cell.isdecimal() and int(cell) <= END for cell in cells):
        raise UsageError(f"cannot read --quantize {text}. Give depths with colons between, as in 0:1:20:")
    return sorted(map(int, cells))


class MosdepthRows:
    def __init__(self, contigs: Contigs, chosen: Collection[int], wanted: MosdepthOptions, is_plotted: bool) -> None:
        self.contigs, self.chosen, self.wanted, self._is_plotted = contigs, frozenset(chosen), wanted, is_plotted
        precision = os.environ.get("MOSDEPTH_PRECISION", "2")
        if not (precision.isdecimal() and int(precision) <= 30):
            raise UsageError("MOSDEPTH_PRECISION must be a number of decimals from 0 to 30")
        self.precision = int(precision)
        self.texts = ["summary", "global.dist", *["region.dist"] * wanted.regions]
        beds = {"per-base": wanted.per_base, "regions": wanted.regions}
        beds |= {"thresholds": bool(wanted.thresholds), "quantized": bool(wanted.bins)}
        self.beds = [name for name in beds if beds[name]]
        self._labels = [
            os.environ.get(f"MOSDEPTH_Q{number}") or f"{low}:{'inf' if high == END else high}"
            for number, (low, high) in enumerate(pairwise(wanted.bins))
        ]

    def profile(self) -> DepthProfile:
        return DepthProfile(self.contigs, None, zeros=False)

    def cut(self, contig: int, position: int) -> int:
        """A mean is summed base by base, so two tasks cannot share a region."""
        if window := self.wanted.window:
            return position - position % window
        return (self.wanted.targets or {}).get(contig, _NO_TARGETS).gap_before(position)

    def tasks(
        self,
        stream: Iterable[DepthRuns],
        section: ContigRange,
        profile: DepthProfile,
        counted: Callable[[int, DepthHistograms], None],
    ) -> Iterator[_Named]:
        """`counted` is called as each contig ends."""
        chosen = self.chosen.intersection(section.contigs)
        stream = with_contigs((runs for runs in stream if runs.contig in chosen), chosen, 1)
        for contig, own in groupby(profile.watch(stream) if self._is_plotted else stream, key=lambda runs: runs.contig):
            counts = DepthHistograms.none()
            yield from self._contig(contig, own, section, counts)
            counted(contig, counts)

    def _contig(
        self, contig: int, stream: Iterable[DepthRuns], section: ContigRange, counts: DepthHistograms
    ) -> Iterator[_Named]:
        (name, length), wanted, (bases, in_targets, window_means) = self.contigs[contig], self.wanted, counts
        start, stop = section.start, min(section.stop, length)
        targets = (wanted.targets or {}).get(contig, _NO_TARGETS).starting_in(start, section.stop)
        regions = (
            Windows(wanted.window, np.array([[start + 1, stop]])) if wanted.window else ListedRegions(*targets[:2])
        )
        totals = RegionSummer(regions, wanted.thresholds, by_base=not wanted.median, medians=wanted.median)
        quantizer, reach = _Quantizer(wanted.bins, self._labels, start), np.maximum.accumulate(targets.stops)
        for runs in _cut_at_the_end(stream, contig, length) if section.stop == END else stream:
            for done in totals.add(runs):
                means = done.medians[0].astype(np.float64) if wanted.median else done.means_by_base[0]
                if wanted.window:
                    window_means.add_means(means)
                yield from self._region_tasks(name, done, means, targets)
            if runs.start == length:
                break
            bases.add(runs.depths[0], np.diff(runs.edges))
            near = slice(reach.searchsorted(runs.start, "right"), targets.starts.searchsorted(runs.stop))
            # A base counts once for each target over it.
            edges, changes = steps_of(
                *(np.minimum(own[near], length).astype(np.int32) for own in (targets.starts, targets.stops))
            )
            stretches, starts, stops, depths = runs.within(edges[:-1], edges[1:])
            in_targets.add(depths[0], (stops - starts) * np.cumsum(changes)[stretches])
            if wanted.per_base:
                yield "per-base", partial(TrackRows, name, runs.edges[:-1], runs.edges[1:], [runs.depths[0]])
            if wanted.bins:
                yield "quantized", partial(TrackRows, name, *quantizer.add(runs, runs.stop == stop))

    def _region_tasks(self, name: str, done: DepthTotals, means: np.ndarray, targets: BedTargets) -> Iterator[_Named]:
        rows = partial(TrackRows, name, done.starts, done.stops)
        names = targets.names[done.numbers[0] : done.numbers[-1] + 1]
        each = np.arange(len(names)) if names else np.zeros(len(means), np.int64)
        if any(names):
            cells = [
                f"{label}\t" * bool(label) + f"{mean:.{self.precision}f}"
                for label, mean in zip(names, means, strict=True)
            ]
            yield "regions", partial(rows, [LabelColumn(cells, each)])
        else:
            yield "regions", partial(rows, [means])
        if self.wanted.thresholds:
            labels = LabelColumn([label or "unknown" for label in names or [""]], each)
            yield "thresholds", partial(rows, [labels, *done.reaching[0]])


def _cut_at_the_end(stream: Iterable[DepthRuns], contig: int, length: int) -> Iterator[DepthRuns]:
    """Reads that hang over the contig's end add nothing there. The last run begins at that end."""
    yield from (runs.between(0, length) for runs in stream if runs.start < length)
    yield DepthRuns.empty(contig).between(length, END)


class _Quantizer:
    """Joins neighbouring runs whose depths fall in one bin, and leaves out those in none."""

    def __init__(self, edges: Sequence[int], labels: list[str], start: int) -> None:
        self._edges, self._labels = np.array(edges, np.int64), labels
        self._start, self._bin = start, -1  # of the stretch that is still open

    def add(self, runs: DepthRuns, is_last: bool) -> tuple[np.ndarray, np.ndarray, list[LabelColumn]]:
        bins = np.concatenate([[self._bin], self._edges.searchsorted(runs.depths[0], "right") - 1])
        if is_last:
            bins = np.append(bins, -2)
        changes = np.flatnonzero(bins[1:] != bins[:-1])
        edges, bins = np.append(self._start, runs.edges[changes]), bins[np.append(0, changes + 1)]
        self._start, self._bin = int(edges[-1]), int(bins[-1])
        kept = np.flatnonzero((bins[:-1] >= 0) & (bins[:-1] < len(self._labels)))
        return edges[kept], edges[kept + 1], [LabelColumn(self._labels, bins[kept])]


# JOINED: Writes the files that mosdepth writes, from one stream of runs or from the sections that a cluster renders.


_RUNS = ("per-base", "quantized")


class _Made(NamedTuple):
    beds: Mapping[str, list[RowsPiece]]
    texts: Mapping[str, OutputPart]
    counts: DepthHistograms  # of the contigs in the texts, or of the share of a contig that other tasks have too
    binned: BinnedDepth


class MosdepthFiles:
    """An `Output`. All the files appear when the stack closes without an error, and none otherwise."""

    def __init__(self, prefix: Path, rows: MosdepthRows, stack: ExitStack) -> None:
        self._rows, self.profile = rows, rows.profile()
        texts = {name: Path(f"{prefix}.mosdepth.{name}.txt") for name in rows.texts}
        beds = {name: Path(f"{prefix}.{name}.bed.gz") for name in rows.beds}
        self.paths = [*texts.values(), *beds.values()]
        self._texts = {name: stack.enter_context(text_output(path)) for name, path in texts.items()}
        opened = partial(track_file, form="bed", float_format=f".{rows.precision}f", indexed=True)
        self._beds = {name: stack.enter_context(opened(path)) for name, path in beds.items()}
        self._summary = _SummaryWriter(self._texts, bool(rows.wanted.window), rows.precision)
        self._texts["summary"].write("chrom\tlength\tbases\tmean\tmin\tmax\n")
        if rows.wanted.thresholds:
            levels = "\t".join(f"{threshold}X" for threshold in rows.wanted.thresholds)
            self._beds["thresholds"].write_header(f"#chrom\tstart\tend\tregion\t{levels}\n")

    def work(
        self, stream: Iterator[DepthRuns], section: ContigRange, with_records: set[int]
    ) -> Iterator[tuple[TrackFile, RowsWork]]:
        """The BED files' rows. The other files are written along the way."""
        summarise = partial(_summarise, self._rows, self._summary, with_records)
        for name, task in self._rows.tasks(stream, section, self.profile, summarise):
            yield self._beds[name], task
        self._summary.finish()

    def cut(self, contig: int, position: int) -> int:
        return self._rows.cut(contig, position)

    def render(self, keep: PartSaver) -> RangeRenderer[_Made]:
        return partial(_render, self._rows, {name: file.encoding for name, file in self._beds.items()}, keep)

    def joined(self, sections: Iterable[RenderedRange[_Made]]) -> Iterator[tuple[TrackFile, RowsWork]]:
        joiners = {name: RowJoiner() for name in self._beds}
        shared, with_records = DepthHistograms.none(), set[int]()
        for section, made, has_records, _ in sections:
            for name, pieces in made.beds.items():
                yield from ((self._beds[name], piece) for piece in joiners[name].add(pieces))
            for name, part in made.texts.items():
                self._texts[name].flush()
                part.append_to(self._texts[name].buffer)
            self.profile.join(made.binned, section.stop == END)
            (shared if section.is_shared else self._summary.totals).add(made.counts)
            if section.is_shared and (contig := section.contigs[0]) in self._rows.chosen:
                with_records |= {contig} if has_records else set()
                if section.stop == END:
                    _summarise(self._rows, self._summary, with_records, contig, shared)
                    shared = DepthHistograms.none()
        yield from ((self._beds[name], piece) for name, joiner in joiners.items() for piece in joiner.finish())
        self._summary.finish()


def _summarise(
    rows: MosdepthRows, summary: _SummaryWriter, with_records: set[int], contig: int, counts: DepthHistograms
) -> None:
    if contig in with_records:
        summary.add(rows.contigs[contig][0], counts)


def _render(
    rows: MosdepthRows,
    encodings: Mapping[str, TrackEncoding],
    keep: PartSaver,
    stream: Iterator[DepthRuns],
    section: ContigRange,
    with_records: set[int],
) -> _Made:
    keepers = {name: RowSaver(encoding.encoded, keep, name in _RUNS) for name, encoding in encodings.items()}
    texts, profile = {name: io.StringIO() for name in rows.texts}, rows.profile()
    summary = _SummaryWriter(texts, bool(rows.wanted.window), rows.precision)

    def summarise(contig: int, counts: DepthHistograms) -> None:
        if section.is_shared:
            summary.totals.add(counts)
        else:
            _summarise(rows, summary, with_records, contig, counts)

    for name, task in rows.tasks(stream, section, profile, summarise):
        keepers[name].add(task())
    beds = {name: keeper.pieces() for name, keeper in keepers.items()}
    parts = {name: keep(text.getvalue().encode()) for name, text in texts.items()}
    return _Made(beds, parts, summary.totals, profile.binned)
