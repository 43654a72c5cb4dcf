"""The rows of the BED files that mosdepth writes, and the counts for the others, from one pass over the runs."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from mutstore.errors import UsageError
from mutstore.formats.tracks import LabelColumn, TrackRows
from mutstore.reads.depth.mosdepth.summary import Counts
from mutstore.reads.depth.partial import steps_of
from mutstore.reads.depth.profile import Profile
from mutstore.reads.depth.runs import END, Runs, Section, with_contigs
from mutstore.reads.depth.shapes import Task
from mutstore.reads.depth.targets import Contigs, Targets
from mutstore.reads.depth.totals import Listed, RegionTotals, Totals, Windows

_Named = tuple[str, Task]  # with the name of the file that its rows are for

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


class MosdepthRows:
    def __init__(self, contigs: Contigs, chosen: Collection[int], wanted: Wanted, is_plotted: bool) -> None:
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

    def profile(self) -> Profile:
        return Profile(self.contigs, None, zeros=False)

    def cut(self, contig: int, position: int) -> int:
        """A mean is summed base by base, so two tasks cannot share a region."""
        if window := self.wanted.window:
            return position - position % window
        return (self.wanted.targets or {}).get(contig, _NO_TARGETS).gap_before(position)

    def tasks(
        self, stream: Iterable[Runs], section: Section, profile: Profile, counted: Callable[[int, Counts], None]
    ) -> Iterator[_Named]:
        """`counted` is called as each contig ends."""
        chosen = self.chosen.intersection(section.contigs)
        stream = with_contigs((runs for runs in stream if runs.contig in chosen), chosen, 1)
        for contig, own in groupby(profile.watch(stream) if self._is_plotted else stream, key=lambda runs: runs.contig):
            counts = Counts.none()
            yield from self._contig(contig, own, section, counts)
            counted(contig, counts)

    def _contig(self, contig: int, stream: Iterable[Runs], section: Section, counts: Counts) -> Iterator[_Named]:
        (name, length), wanted, (bases, in_targets, window_means) = self.contigs[contig], self.wanted, counts
        start, stop = section.start, min(section.stop, length)
        targets = (wanted.targets or {}).get(contig, _NO_TARGETS).starting_in(start, section.stop)
        regions = Windows(wanted.window, np.array([[start + 1, stop]])) if wanted.window else Listed(*targets[:2])
        totals = RegionTotals(regions, wanted.thresholds, by_base=not wanted.median, medians=wanted.median)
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

    def _region_tasks(self, name: str, done: Totals, means: np.ndarray, targets: Targets) -> Iterator[_Named]:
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


def _cut_at_the_end(stream: Iterable[Runs], contig: int, length: int) -> Iterator[Runs]:
    """Reads that hang over the contig's end add nothing there. The last run begins at that end."""
    yield from (runs.between(0, length) for runs in stream if runs.start < length)
    yield Runs.empty(contig).between(length, END)


class _Quantizer:
    """Joins neighbouring runs whose depths fall in one bin, and leaves out those in none."""

    def __init__(self, edges: Sequence[int], labels: list[str], start: int) -> None:
        self._edges, self._labels = np.array(edges, np.int64), labels
        self._start, self._bin = start, -1  # of the stretch that is still open

    def add(self, runs: Runs, is_last: bool) -> tuple[np.ndarray, np.ndarray, list[LabelColumn]]:
        bins = np.concatenate([[self._bin], self._edges.searchsorted(runs.depths[0], "right") - 1])
        if is_last:
            bins = np.append(bins, -2)
        changes = np.flatnonzero(bins[1:] != bins[:-1])
        edges, bins = np.append(self._start, runs.edges[changes]), bins[np.append(0, changes + 1)]
        self._start, self._bin = int(edges[-1]), int(bins[-1])
        kept = np.flatnonzero((bins[:-1] >= 0) & (bins[:-1] < len(self._labels)))
        return edges[kept], edges[kept + 1], [LabelColumn(self._labels, bins[kept])]
