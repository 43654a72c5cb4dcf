"""The regions that a user asks about, by the numbers of the files' contigs."""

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

Contigs = Sequence[tuple[str, int]]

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
        """The last position up to this one that no target lies on both sides of."""
        count = int(self.starts.searchsorted(position))
        candidates, reach = np.append(self.starts[:count], position), np.maximum.accumulate(self.stops[:count])
        return int(candidates[candidates >= np.append(0, reach)][-1])


def parse_region(contigs: Contigs, text: str) -> tuple[int, int, int]:
    """The contig, start and stop of a region as samtools reads it. Like a read, it may hang over the end."""
    names = [name for name, _ in contigs]
    if text in names:
        return names.index(text), 0, END
    is_bare_span = len(names) == 1 and "-" in text and _SPAN.fullmatch(text.replace(",", ""))  # 21 is a chromosome
    name, _, span = (names[0], "", text) if is_bare_span else text.rpartition(":")
    name = (name or text) if name in names else (name or text).removeprefix("{").removesuffix("}")
    if name not in names:
        raise UsageError(f"{text}: {name} is not a contig. There are {_nearest_first(names, [name]) or 'none'}")
    if not (match := _SPAN.fullmatch(span.replace(",", "") * (text != f"{{{name}}}"))):
        raise UsageError(f"cannot read the region '{text}'. Write CONTIG, CONTIG:START or CONTIG:START-STOP")
    start, stop = max(_number(match[1] or "1"), 1), _number(match[2]) if match[2] else END
    if stop < start:
        raise UsageError(f"the region {text} ends before it starts")
    return names.index(name), start - 1, stop


def _nearest_first(names: list[str], unknown: list[str]) -> str:
    """Among a human genome's many contigs, the 17 that is meant by chr17 would otherwise go unlisted."""
    bare = {name.lower().removeprefix("chr") for name in unknown}
    return some_of(sorted(names, key=lambda name: name.lower().removeprefix("chr") not in bare))


def _number(text: str) -> int:
    digits = text.upper().rstrip("KMG")
    return min(round(float(digits) * 1000 ** " KMG".index(text.upper()[len(digits) :] or " ")), END)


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
    note = f"{path}: left out the targets on {some_of(unknown)}, which the reads' header does not list."
    return targets, [note] * bool(unknown)


# JOINED: Sums depth over windows or BED regions as the runs go by.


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

    def numbered(self, first: int, last: int) -> tuple[Positions, Positions]: ...


class ListedRegions(NamedTuple):
    starts: Positions
    stops: Positions

    def count_before(self, position: int) -> int:
        return int(self.starts.searchsorted(position))

    def numbered(self, first: int, last: int) -> tuple[Positions, Positions]:
        return self.starts[first:last], self.stops[first:last]


class Windows:
    """A grid from the contig's start, cut to some stretches. There may be too many windows to list at once."""

    def __init__(self, size: int, stretches: Intervals) -> None:
        self._size, self._starts, self._stops = size, stretches[:, 0] - 1, stretches[:, 1]
        self._before = np.append(0, np.cumsum(-(-self._stops // size) - self._starts // size))

    def count_before(self, position: int) -> int:
        stretch = int(self._starts.searchsorted(position)) - 1
        if stretch < 0:
            return 0
        within = -(-min(position, int(self._stops[stretch])) // self._size) - self._starts[stretch] // self._size
        return int(self._before[stretch] + within)

    def numbered(self, first: int, last: int) -> tuple[Positions, Positions]:
        numbers = np.arange(first, last)
        stretches = self._before.searchsorted(numbers, "right") - 1
        starts = (self._starts[stretches] // self._size + numbers - self._before[stretches]) * self._size
        return np.maximum(starts, self._starts[stretches]), np.minimum(starts + self._size, self._stops[stretches])


class DepthTotals(NamedTuple):
    """The last axis of each array is the region, and the first of the two-dimensional ones the track."""

    numbers: Positions
    starts: Positions
    stops: Positions
    sums: NDArray[np.int64]
    reaching: NDArray[np.int64]  # by track, threshold and region
    means_by_base: NDArray[np.float64]  # see `add_runs`; 0 unless asked for
    medians: NDArray[np.int64]  # the lower of two middle values; 0 unless asked for

    def where(self, chosen: NDArray[np.bool_] | slice) -> "DepthTotals":
        return DepthTotals._make(np.ascontiguousarray(column[..., chosen]) for column in self)


class RegionSummer:
    """Yields each region's totals, in order, once the runs have passed it and all before it."""

    def __init__(
        self, regions: ContigRegions, thresholds: Sequence[int] = (), *, by_base: bool = False, medians: bool = False
    ) -> None:
        self._regions, self._thresholds = regions, np.array(thresholds, np.int64)
        self._by_base, self._medians = by_base, medians
        self._begun = 0
        self._open: DepthTotals | None = None
        self._depths_seen = np.empty((3, 0), np.int64)  # of open regions: their number, a depth and its bases

    def add(self, runs: DepthRuns) -> Iterator[DepthTotals]:
        tracks = len(runs.depths)
        held, due = self._open and self._added(self._open, runs), self._regions.count_before(runs.stop)
        while True:
            last = min(due, self._begun + max(_CELLS_AT_ONCE // tracks, 1))
            if last > self._begun:
                new = self._added(self._new(self._begun, last, tracks), runs)
                held = DepthTotals(*(np.concatenate(pair, -1) for pair in zip(held, new, strict=True))) if held else new
                self._begun = last
            if held:
                finished = int(np.append(held.stops > runs.stop, True).argmax())
                if finished:
                    yield held.where(slice(finished))
                held = held.where(slice(finished, None)) if finished < len(held.stops) else None
            if last >= due:
                self._open = held
                return

    def _new(self, first: int, last: int, tracks: int) -> DepthTotals:
        shape = (tracks, last - first)
        reaching = np.zeros((tracks, len(self._thresholds), last - first), np.int64)
        sums, medians = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        return DepthTotals(
            np.arange(first, last), *self._regions.numbered(first, last), sums, reaching, np.zeros(shape), medians
        )

    def _added(self, totals: DepthTotals, runs: DepthRuns) -> DepthTotals:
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
        """Of the first track."""
        first, last = totals.numbers[0], totals.numbers[-1]
        regions, starts, stops, depths = runs.within(totals.starts, totals.stops)
        own = (self._depths_seen[0] >= first) & (self._depths_seen[0] <= last)
        numbers, values, bases = np.hstack([self._depths_seen[:, own], [regions + first, depths[0], stops - starts]])
        keys, places = np.unique((numbers - first) << 32 | values, return_inverse=True)
        seen = np.stack([(keys >> 32) + first, keys & 0xFFFFFFFF, np.bincount(places, bases).astype(np.int64)])
        ended = totals.stops[seen[0] - first] <= runs.stop
        self._depths_seen = np.hstack([self._depths_seen[:, ~own], seen[:, ~ended]])
        numbers, values, bases = seen[:, ended]
        regions, firsts = np.unique(numbers - first, return_index=True)
        reached = np.cumsum(bases)
        middle = reached[firsts] - bases[firsts] + (totals.stops[regions] - totals.starts[regions] + 1) // 2
        totals.medians[0, regions] = values[reached.searchsorted(middle)]
