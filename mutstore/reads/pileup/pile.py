"""Adds up the counts of one sample on one contig from left to right, into what its reads show in each region."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.reference import REGION_SIZE
from mutstore.reads.pileup._events import spanning, summed
from mutstore.reads.pileup._fragments import (
    DISPUTED,
    NO_LETTER,
    ON_FORWARD,
    ON_REVERSE,
    STRAND_BITS,
    UNSPANNED,
    inserted_bases,
)
from mutstore.reads.pileup.codons import CodonCounts, CodonPile, CodonTable, RegionCodons
from mutstore.reads.pileup.counts import Counts, Events, end_to_end, laid_out
from mutstore.reads.pileup.error_rates import BASE_NUMBERS, NO_BASE

_WORTH_COMPACTING = 1 << 20
_PACKED_BASES = BASE_NUMBERS[list(b"ACTG")]

# An allele at its commonest placement. `position` is its first deleted base, or the one before its insertion, and
# counts from the region's first; `left` and `right` bound its site on the contig. `base` is -1 for a deletion, and for
# an insertion the one base that it repeats, if any. `depth` is the fragments that span its site. The rest is
# for `insertions_of`.
INDEL = np.dtype(
    [(name, "i8") for name in ("position", "left", "right", "size", "base", "count", "depth", "shift")]
    + [("strands", "i4", 2), ("allele", "u8"), ("long", "O")]
)


class Pileup(NamedTuple):
    """One region. Its indels are those whose sites begin in it."""

    region: int
    depth: NDArray[np.uint32]
    poor: NDArray[np.uint64]
    substitutions: Events
    deleted: Events  # the fragments that lack a position
    indels: NDArray[Any]
    unspanned: Events
    ends: Events
    codons: RegionCodons | None  # None on a contig without genes


class Pile:
    """Positions are 0-based."""

    def __init__(self, length: int, codons: CodonTable | None) -> None:
        self._length = length
        self._codons = CodonPile(codons) if codons else None
        self._counts: defaultdict[int, list[Counts]] = defaultdict(list)  # by the first region that they bear on
        self._size, self._size_allowed = 0, _WORTH_COMPACTING
        self._done = 0
        self._depth_before = 0
        self._stretches: list[Pileup] = []  # of the region now begun

    def add(self, region: int, counts: Counts, codons: CodonCounts | None) -> None:
        if self._codons and codons:
            self._codons.add(codons)
        self._counts[region].append(counts)
        self._size += counts.size
        if self._size > self._size_allowed:
            for several in self._counts.values():
                several[:] = [Counts.joined(several).compacted()]
            self._size = sum(several[0].size for several in self._counts.values())
            self._size_allowed = 2 * self._size + _WORTH_COMPACTING

    def advance(self, position: int) -> Iterator[Pileup]:
        """Told that no fragment to come begins before a position, yields the regions that this completes."""
        while self._counts:
            region = min(self._counts)
            start, end = max(self._done, region * REGION_SIZE), min((region + 1) * REGION_SIZE, self._length)
            stop = min(position, end)
            if stop <= start:
                break
            now, later = Counts.joined(self._counts.pop(region)).split(stop)
            self._stretches.append(self._stretch(now, region, start, stop))
            self._size = later.size
            if stop < end:
                self._counts[region].append(later)
                break
            if later.size and end < self._length:
                self._counts[region + 1].append(later)
            codons = self._codons.take(region) if self._codons else None
            _, depths, poor, substitutions, deleted, indels, unspanned, ends, _ = zip(*self._stretches, strict=True)
            self._stretches = []
            yield Pileup(
                region,
                np.concatenate(depths),
                np.concatenate(poor),
                end_to_end(substitutions),
                end_to_end(deleted),
                np.concatenate(indels),
                end_to_end(unspanned),
                end_to_end(ends),
                codons,
            )

    def _stretch(self, counts: Counts, region: int, start: int, stop: int) -> Pileup:
        changes = laid_out(counts.steps, start, stop)
        changes[0] += self._depth_before
        depth = np.cumsum(changes, out=changes).view(np.uint32)
        self._done, self._depth_before = stop, int(depth[-1])
        indels = summed(counts.indels)
        is_unspanned, is_deleted = indels["shift"] == UNSPANNED, counts.substitutions["allele"] == NO_LETTER
        return Pileup(
            region,
            depth,
            laid_out(counts.poor, start, stop, np.uint64),
            counts.substitutions.compress(~is_deleted),
            counts.substitutions.compress(is_deleted),
            _indel_alleles(indels.compress(~is_unspanned), counts, region * REGION_SIZE),
            indels.compress(is_unspanned),
            counts.ends,
            None,
        )


def strands_of(events: Events) -> list[NDArray[np.int32]]:
    """The reads behind each event, on the forward and the reverse strand."""
    return [events["count"] * (events["shift"] & strand > 0) for strand in (ON_FORWARD, ON_REVERSE)]


def insertions_of(indels: NDArray[Any]) -> Iterator[str]:
    """The bases of each, as they read at its placement."""
    for allele, long, shift in indels[["allele", "long", "shift"]].tolist():
        bases = inserted_bases(allele) or long
        yield bases[shift % len(bases) :] + bases[: shift % len(bases)]


def _indel_alleles(events: Events, counts: Counts, origin: int) -> NDArray[Any]:
    if not len(events):
        return np.empty(0, INDEL)
    events = events.take(np.lexsort((events["shift"], events["allele"], events["left"])))
    is_agreed, shifts = events["shift"] != DISPUTED, events["shift"] >> STRAND_BITS
    agreed = events["count"] * is_agreed
    new_allele = np.append(True, (np.diff(events["left"]) != 0) | (np.diff(events["allele"]) != 0))
    firsts, placed = np.flatnonzero(new_allele), np.flatnonzero(new_allele | np.append(True, np.diff(shifts) != 0))
    commonest = np.lexsort((-np.add.reduceat(agreed, placed), np.cumsum(new_allele)[placed]))
    sites, shift = events.take(firsts), np.maximum(shifts[placed[commonest[placed.searchsorted(firsts)]]], 0)

    indels = np.zeros(len(sites), INDEL)
    indels["left"], indels["right"], indels["count"] = sites["left"], sites["right"], np.add.reduceat(agreed, firsts)
    indels["depth"] = spanning(counts.spans, sites) - np.add.reduceat(events["count"] - agreed, firsts)
    indels["strands"] = np.column_stack([np.add.reduceat(reads * is_agreed, firsts) for reads in strands_of(events)])
    indels["size"], indels["base"], indels["allele"] = sites["allele"], -1, sites["allele"]
    packed = np.flatnonzero(sites["allele"] >> np.uint64(62) == 1)
    bases = sites["allele"][packed].astype(np.int64) ^ 1 << 62  # two bits each, behind a leading 1
    sizes = (np.frexp(bases)[1].astype(np.int64) - 1) // 2
    is_run = bases - (1 << 2 * sizes) == (bases & 3) * ((1 << 2 * sizes) // 3)
    indels["size"][packed], indels["base"][packed] = sizes, np.where(is_run, _PACKED_BASES[bases & 3], NO_BASE)
    for row in np.flatnonzero(sites["allele"] >> np.uint64(63)).tolist():
        indels["long"][row] = inserted = counts.long_insertions[int(sites["left"][row]), int(sites["allele"][row])]
        indels["size"][row], indels["base"][row] = len(inserted), NO_BASE
    indels["shift"] = shift
    indels["position"] = indels["left"] + shift + (indels["base"] < 0) - origin
    return indels[indels["count"] > 0]
