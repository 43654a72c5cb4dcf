"""The regions that a user asks about (a samtools region, a BED file or windows), and depth summed over each.

Contigs go by their numbers in the reads' header.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.bed import read_bed
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.reads.depth._totals import add_runs
from mutstore.reads.depth.runs import END, DepthRuns, Positions

Contigs = Sequence[tuple[str, int]]  # the name and length of each

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?(?:[KMG]|E[0-9])?"
_SPAN = re.compile(f"({_NUMBER})?(?:-({_NUMBER})?)?", re.IGNORECASE)


class BedTargets(NamedTuple):
    """One contig's rows of a BED file, in order of start."""

    starts: Positions
    stops: Positions
    names: list[str]

    def merged(self) -> Intervals:
        return intervals.merged(np.column_stack([self.starts + 1, self.stops]))

    def starting_in(self, start: int, stop: int) -> "BedTargets":
        chosen = slice(*self.starts.searchsorted([start, stop]))
        return BedTargets(self.starts[chosen], self.stops[chosen], self.names[chosen])

    def gap_before(self, position: int) -> int:
        """The last position up to this one that does not cut a target in two."""
        count = int(self.starts.searchsorted(position))
        candidates = np.append(self.starts[:count], position)
        reach = np.maximum.accumulate(self.stops[:count])
        return int(candidates[candidates >= np.append(0, reach)][-1])


def parse_region(contigs: Contigs, text: str) -> tuple[int, int, int]:
    """The contig, start and stop of a region as samtools reads it. Like a read, it may hang over the end."""
    names = [name for name, _ in contigs]
    if text in names:
        return names.index(text), 0, END
    is_bare_span = len(names) == 1 and "-" in text and _SPAN.fullmatch(text.replace(",", ""))  # 21 is a chromosome
    name, _, span = (names[0], "", text) if is_bare_span else text.rpartition(":")
    if name not in names:  # braces set off a name that has a colon
        name = (name or text).removeprefix("{").removesuffix("}")
    if name not in names:
        raise UsageError(f"{text}: {name} is not a contig. There are {_nearest_first(names, [name]) or 'none'}")
    if text == f"{{{name}}}":
        return names.index(name), 0, END
    if not (match := _SPAN.fullmatch(span.replace(",", ""))):
        raise UsageError(f"cannot read the region '{text}'. Write CONTIG, CONTIG:START or CONTIG:START-STOP")
    start = max(_parse_position(match[1] or "1"), 1)
    stop = _parse_position(match[2]) if match[2] else END
    if stop < start:
        raise UsageError(f"the region {text} ends before it starts")
    return names.index(name), start - 1, stop


def _nearest_first(names: list[str], unknown: list[str]) -> str:
    """Among a human genome's many contigs, the 17 that is meant by chr17 would otherwise go unlisted."""
    bare = {name.lower().removeprefix("chr") for name in unknown}
    return some_of(sorted(names, key=lambda name: name.lower().removeprefix("chr") not in bare))


def _parse_position(text: str) -> int:
    """Such as 1500, 1.5k or 15e2."""
    digits = text.upper().rstrip("KMG")
    unit = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}[text.upper()[len(digits) :]]
    return min(round(float(digits) * unit), END)


def read_targets(contigs: Contigs, path: Path) -> tuple[dict[int, BedTargets], list[str]]:
    """The targets on known contigs, and a note if there are others."""
    numbers = {name: number for number, (name, _) in enumerate(contigs)}
    rows: defaultdict[str, list[tuple[int, int, str]]] = defaultdict(list)
    for row in read_bed(path, positions=True):
        rows[row.contig].append((min(row.start, END - 1), min(row.end, END - 1), "".join(row.extra[:1])))
    unknown = [name for name in rows if name not in numbers]
    if unknown and len(unknown) == len(rows):
        known = _nearest_first(list(numbers), unknown)
        raise InputError(path, f"it names {some_of(unknown)}, but the reads' contigs are {known}")
    if not rows:
        raise InputError(path, "the file lists no interval")
    targets = {}
    for name in rows.keys() - unknown:
        starts, stops, names = zip(*sorted(rows[name], key=lambda row: row[0]), strict=True)
        targets[numbers[name]] = BedTargets(np.array(starts), np.array(stops), list(names))
    if not unknown:
        return targets, []
    return targets, [f"{path}: left out the targets on {some_of(unknown)}, which the reads' header does not list."]


_CELLS_AT_ONCE = 1 << 17


def parse_thresholds(text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and len(word) <= len(str(END)) and int(word) < END for word in words):
        raise UsageError(f'cannot read `thresholds="{text}"`. Give depths with commas between, as in 10,100')
    return [int(word) for word in words]


class ContigRegions(Protocol):
    """The regions of one contig, numbered in order of start."""

    def count_before(self, position: int) -> int:
        """How many of them start before a position."""

    def numbered(self, first: int, last: int) -> tuple[Positions, Positions]:
        """The starts and stops of the regions from number `first` up to `last`."""


class ListedRegions(NamedTuple):
    starts: Positions
    stops: Positions

    def count_before(self, position: int) -> int:
        return int(self.starts.searchsorted(position))

    def numbered(self, first: int, last: int) -> tuple[Positions, Positions]:
        return self.starts[first:last], self.stops[first:last]


class Windows:
    """Windows on a grid from the contig's start, cut to some targets. There may be too many to list at once."""

    def __init__(self, size: int, targets: Intervals) -> None:
        self._size = size
        self._starts, self._stops = targets[:, 0] - 1, targets[:, 1]
        self._windows_before = np.append(0, np.cumsum(-(-self._stops // size) - self._starts // size))

    def count_before(self, position: int) -> int:
        target = int(self._starts.searchsorted(position)) - 1
        if target < 0:
            return 0
        within = -(-min(position, int(self._stops[target])) // self._size) - self._starts[target] // self._size
        return int(self._windows_before[target] + within)

    def numbered(self, first: int, last: int) -> tuple[Positions, Positions]:
        numbers = np.arange(first, last)
        targets = self._windows_before.searchsorted(numbers, "right") - 1
        starts = (self._starts[targets] // self._size + numbers - self._windows_before[targets]) * self._size
        return np.maximum(starts, self._starts[targets]), np.minimum(starts + self._size, self._stops[targets])


class DepthTotals(NamedTuple):
    """The totals of some regions. Each array's last axis is the region; if it has more, the first is the track."""

    numbers: Positions
    starts: Positions
    stops: Positions
    sums: NDArray[np.int64]
    reaching: NDArray[np.int64]  # the bases whose depth reaches a threshold, by track, threshold and region
    means_by_base: NDArray[np.float64]  # summed base by base, to round as mosdepth does; 0 unless asked for
    medians: NDArray[np.int64]  # the lower of two middle values; 0 unless asked for

    def where(self, chosen: NDArray[np.bool_] | slice) -> "DepthTotals":
        return DepthTotals._make(np.ascontiguousarray(column[..., chosen]) for column in self)

    def followed_by(self, later: "DepthTotals") -> "DepthTotals":
        return DepthTotals._make(np.concatenate(columns, -1) for columns in zip(self, later, strict=True))


class RegionSummer:
    """Sums depth over one contig's regions. A region is given out once the runs have passed it and all before it."""

    def __init__(
        self, regions: ContigRegions, thresholds: Sequence[int] = (), *, by_base: bool = False, medians: bool = False
    ) -> None:
        self._regions = regions
        self._thresholds = np.array(thresholds, np.int64)
        self._by_base = by_base
        self._medians = medians
        self._begun = 0  # how many regions
        self._open: DepthTotals | None = None  # begun, and not yet given out
        self._depths_seen = np.empty((3, 0), np.int64)  # for medians: an open region, a depth and its bases

    def add(self, runs: DepthRuns) -> Iterator[DepthTotals]:
        """The totals of the regions that these runs complete."""
        tracks = len(runs.depths)
        pending = self._add_runs(self._open, runs) if self._open else None
        reached = self._regions.count_before(runs.stop)
        while True:  # new regions are begun a bounded number at a time
            last = min(reached, self._begun + max(_CELLS_AT_ONCE // tracks, 1))
            if last > self._begun:
                new = self._add_runs(self._new(self._begun, last, tracks), runs)
                pending = pending.followed_by(new) if pending else new
                self._begun = last
            if pending:
                finished = int(np.append(pending.stops > runs.stop, True).argmax())
                if finished:
                    yield pending.where(slice(finished))
                pending = pending.where(slice(finished, None)) if finished < len(pending.stops) else None
            if last >= reached:
                self._open = pending
                return

    def _new(self, first: int, last: int, tracks: int) -> DepthTotals:
        shape = (tracks, last - first)
        reaching = np.zeros((tracks, len(self._thresholds), last - first), np.int64)
        sums, medians = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        return DepthTotals(
            np.arange(first, last), *self._regions.numbered(first, last), sums, reaching, np.zeros(shape), medians
        )

    def _add_runs(self, totals: DepthTotals, runs: DepthRuns) -> DepthTotals:
        for track, depths in enumerate(runs.depths):
            shares = totals.means_by_base[track] if self._by_base else None
            bounds = totals.starts, totals.stops
            add_runs(
                runs.edges, depths, *bounds, self._thresholds, totals.sums[track], totals.reaching[track].T, shares
            )
        if self._medians:
            # Regions may overlap deeply, so they are taken a bounded number of runs at a time.
            sizes = np.cumsum(runs.edges.searchsorted(totals.stops) - runs.edges.searchsorted(totals.starts))
            cuts = np.flatnonzero(np.diff(sizes // (4 * _CELLS_AT_ONCE), prepend=-1)).tolist()
            for first, last in pairwise([*cuts, len(sizes)]):
                self._add_to_medians(DepthTotals._make(column[..., first:last] for column in totals), runs)
        return totals

    def _add_to_medians(self, totals: DepthTotals, runs: DepthRuns) -> None:
        """Counts the bases at each depth in each region, and finds the medians of those that end. First track only."""
        first, last = totals.numbers[0], totals.numbers[-1]
        regions, starts, stops, depths = runs.within(totals.starts, totals.stops)
        is_here = (self._depths_seen[0] >= first) & (self._depths_seen[0] <= last)
        numbers, values, bases = np.hstack(
            [self._depths_seen[:, is_here], [regions + first, depths[0], stops - starts]]
        )
        keys, places = np.unique((numbers - first) << 32 | values, return_inverse=True)
        histogram = np.stack([(keys >> 32) + first, keys & 0xFFFFFFFF, np.bincount(places, bases).astype(np.int64)])
        ended = totals.stops[histogram[0] - first] <= runs.stop
        self._depths_seen = np.hstack([self._depths_seen[:, ~is_here], histogram[:, ~ended]])
        numbers, values, bases = histogram[:, ended]
        regions, firsts = np.unique(numbers - first, return_index=True)
        reached = np.cumsum(bases)
        middle = reached[firsts] - bases[firsts] + (totals.stops[regions] - totals.starts[regions] + 1) // 2
        totals.medians[0, regions] = values[reached.searchsorted(middle)]
