"""Writes the files that mosdepth writes, from one pass over the runs."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from mutstore.depth.mosdepth_summary import Histogram, write_distribution, write_summary
from mutstore.depth.partial import steps_of
from mutstore.depth.runs import END, Runs
from mutstore.depth.shapes import Task
from mutstore.depth.targets import Contigs, Targets
from mutstore.depth.totals import Listed, RegionTotals, Totals, Windows
from mutstore.errors import UsageError
from mutstore.formats.output import text_output
from mutstore.formats.track_files import TrackFile, track_file
from mutstore.formats.track_rows import Labels, TrackRows

Work = tuple[TrackFile, Task]

_NO_TARGETS = Targets(np.empty(0, np.int64), np.empty(0, np.int64), [])


@dataclass(frozen=True)
class Wanted:
    per_base: bool
    window: int | None
    targets: Mapping[int, Targets] | None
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


class MosdepthFiles:
    """All the files appear when the stack closes without an error, and none otherwise."""

    def __init__(self, prefix: Path, contigs: Contigs, wanted: Wanted, stack: ExitStack) -> None:
        self._contigs, self._wanted = contigs, wanted
        precision = os.environ.get("MOSDEPTH_PRECISION", "2")
        if not (precision.isdecimal() and int(precision) <= 30):
            raise UsageError("MOSDEPTH_PRECISION must be a number of decimals from 0 to 30")
        self._precision = int(precision)
        texts = {"summary": True, "global.dist": True, "region.dist": wanted.regions}
        self._texts = {
            name: stack.enter_context(text_output(Path(f"{prefix}.mosdepth.{name}.txt")))
            for name in texts
            if texts[name]
        }
        beds = {"per-base": wanted.per_base, "regions": wanted.regions}
        beds |= {"thresholds": bool(wanted.thresholds), "quantized": bool(wanted.bins)}
        opened = partial(track_file, form="bed", float_format=f".{self._precision}f", indexed=True)
        self._beds = {name: stack.enter_context(opened(Path(f"{prefix}.{name}.bed.gz"))) for name in beds if beds[name]}
        self._labels = [
            os.environ.get(f"MOSDEPTH_Q{number}") or f"{low}:{'inf' if high == END else high}"
            for number, (low, high) in enumerate(pairwise(wanted.bins))
        ]

    def work(self, stream: Iterable[Runs], with_records: set[int]) -> Iterator[Work]:
        """The BED files' rows. The other files are written along the way."""
        self._texts["summary"].write("chrom\tlength\tbases\tmean\tmin\tmax\n")
        if self._wanted.thresholds:
            levels = "\t".join(f"{threshold}X" for threshold in self._wanted.thresholds)
            self._beds["thresholds"].write_header(f"#chrom\tstart\tend\tregion\t{levels}\n")
        totals = Histogram(), Histogram(), Histogram()
        for contig, runs in groupby(stream, key=lambda runs: runs.contig):
            counts = Histogram(), Histogram(), Histogram()
            yield from self._contig(contig, runs, *counts)
            if contig in with_records:
                self._summarise(self._contigs[contig][0], *counts)
                for total, own in zip(totals, counts, strict=True):
                    total.update(own)
        self._summarise("total", *totals)

    def _summarise(self, name: str, bases: Histogram, in_targets: Histogram, window_means: Histogram) -> None:
        texts, window = self._texts, self._wanted.window
        write_summary(texts["summary"], name, bases, self._precision)
        write_distribution(texts["global.dist"], name, bases, self._precision)
        if self._wanted.regions:
            write_summary(texts["summary"], f"{name}_region", bases if window else in_targets, self._precision)
            write_distribution(texts["region.dist"], name, window_means if window else in_targets, self._precision)

    def _contig(
        self, contig: int, stream: Iterable[Runs], bases: Histogram, in_targets: Histogram, window_means: Histogram
    ) -> Iterator[Work]:
        (name, length), wanted = self._contigs[contig], self._wanted
        targets = (wanted.targets or {}).get(contig, _NO_TARGETS)
        regions = Windows(wanted.window, np.array([[1, length]])) if wanted.window else Listed(*targets[:2])
        totals = RegionTotals(regions, wanted.thresholds, by_base=not wanted.median, medians=wanted.median)
        quantizer, reach = _Quantizer(wanted.bins, self._labels), np.maximum.accumulate(targets.stops)
        for runs in _cut_at_the_end(stream, contig, length):
            for done in totals.add(runs):
                means = done.medians[0].astype(np.float64) if wanted.median else done.means_by_base[0]
                if wanted.window:
                    window_means.add_means(means)
                yield from self._region_work(name, done, means, targets)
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
                yield (
                    self._beds["per-base"],
                    partial(TrackRows, name, runs.edges[:-1], runs.edges[1:], [runs.depths[0]]),
                )
            if wanted.bins:
                yield self._beds["quantized"], partial(TrackRows, name, *quantizer.add(runs, runs.stop == length))

    def _region_work(self, name: str, done: Totals, means: np.ndarray, targets: Targets) -> Iterator[Work]:
        rows = partial(TrackRows, name, done.starts, done.stops)
        names = targets.names[done.numbers[0] : done.numbers[-1] + 1]
        each = np.arange(len(names)) if names else np.zeros(len(means), np.int64)
        if any(names):
            cells = [
                f"{label}\t" * bool(label) + f"{mean:.{self._precision}f}"
                for label, mean in zip(names, means, strict=True)
            ]
            yield self._beds["regions"], partial(rows, [Labels(cells, each)])
        else:
            yield self._beds["regions"], partial(rows, [means])
        if self._wanted.thresholds:
            labels = Labels([label or "unknown" for label in names or [""]], each)
            yield self._beds["thresholds"], partial(rows, [labels, *done.reaching[0]])


def _cut_at_the_end(stream: Iterable[Runs], contig: int, length: int) -> Iterator[Runs]:
    """Reads that hang over the contig's end add nothing there. The last run begins at that end."""
    yield from (runs.between(0, length) for runs in stream if runs.start < length)
    yield Runs.empty(contig).between(length, END)


class _Quantizer:
    """Joins neighbouring runs whose depths fall in one bin, and leaves out those in none."""

    def __init__(self, edges: Sequence[int], labels: list[str]) -> None:
        self._edges, self._labels = np.array(edges, np.int64), labels
        self._start, self._bin = 0, -1  # of the stretch that is still open

    def add(self, runs: Runs, is_last: bool) -> tuple[np.ndarray, np.ndarray, list[Labels]]:
        bins = np.concatenate([[self._bin], self._edges.searchsorted(runs.depths[0], "right") - 1])
        if is_last:
            bins = np.append(bins, -2)
        changes = np.flatnonzero(bins[1:] != bins[:-1])
        edges, bins = np.append(self._start, runs.edges[changes]), bins[np.append(0, changes + 1)]
        self._start, self._bin = int(edges[-1]), int(bins[-1])
        kept = np.flatnonzero((bins[:-1] >= 0) & (bins[:-1] < len(self._labels)))
        return edges[kept], edges[kept + 1], [Labels(self._labels, bins[kept])]
