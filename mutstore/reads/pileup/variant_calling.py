"""Decides which of the alleles that a region's reads show are the sample's. docs/inputs-reads.md states the rules."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import CALL, NO_CALLS, Calls
from mutstore.genome.codons import NO_CODONS
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.pieces import Strands
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.reads.pileup._codons import WITH_INDEL
from mutstore.reads.pileup._fragments import LEFT_CLIP, QUALITY_CLASSES, RIGHT_CLIP, SHORTEST_CLIP, STRAND_BITS
from mutstore.reads.pileup.allele_counts import Events
from mutstore.reads.pileup.codon_counts import Mask, counted_codons
from mutstore.reads.pileup.error_model import (
    BASE_NUMBERS,
    UNLIKELY,
    BasesByQuality,
    Floats,
    Haplotypes,
    SubstitutionErrors,
    indel_surprise,
    least_surprise,
)
from mutstore.reads.pileup.pileup import INDEL, Pileup, insertions_of, strands_of
from mutstore.reads.pileup.read_ends import EndPiles, ReadEnds

_LETTERS = np.frombuffer(b"ACGT", np.uint8)
_CLASSES = len(QUALITY_CLASSES) + 1
_SIZEABLE = 0.2  # a share of the reads that must not pass for the reference unexplained
_SPELLINGS = 6  # the most codons that one residue has
_BESIDE_CLIPS = 6  # an alignment may run on by chance for a few bases
_LONG_INDEL = 12  # from this size on, an indel's reads seldom agree on its place and bases
_LONGEST_COPY = 80  # about half a short read: how far from its clips or its other placements a long indel may lie
_SHARE_SCATTERED = 0.05  # of the depth, since many of an indel's reads end inside it
_FEWEST_SCATTERED = 3


class CallingThresholds(NamedTuple):
    min_depth: int
    min_fraction: float
    tells_errors: bool = True


class RegionCalls(NamedTuple):
    """One region, in 1-based positions. Its indels are not yet normalised."""

    region: int
    depth: NDArray[np.uint32]
    calls: Calls
    strands: Strands
    unsure: Intervals  # they have depth, but their reads show neither an allele nor the lack of one
    doubts: Calls
    piles: EndPiles | None
    codons: Callable[[], tuple[NDArray[Any], NDArray[Any]]]  # the counted and the doubted, left for a worker to do


class _Verdicts(NamedTuple):
    """For each of some alleles."""

    is_real: NDArray[np.bool_]
    is_call: NDArray[np.bool_]
    is_unsure: NDArray[np.bool_]
    is_doubt: NDArray[np.bool_]


def call_variants(
    reference: Reference, contig: str, pileup: Pileup, thresholds: CallingThresholds, has_primers: bool
) -> RegionCalls:
    region = _RegionCaller(reference, contig, pileup, thresholds)
    substitutions, indels = region.substitutions(), region.indels()
    calls = Calls.joined([region.without_errors(substitutions[0], True), indels[0]])
    strands = np.concatenate([substitutions[1], indels[1]]).astype(np.int32)
    piles, unsure = None, [substitutions[2], indels[2]]
    if thresholds.tells_errors:
        ends = ReadEnds(pileup.ends, pileup.depth, region.origin, reference.lengths[contig], has_primers)
        misaligned = region.misaligned(ends)
        piles, unsure = ends.piles, [*unsure, region.unspanned(), region.lost(ends), region.cut_off(), misaligned]
        if len(misaligned):
            is_kept = ~_would_cover(misaligned, calls)
            calls, strands = calls.where(is_kept), strands[is_kept]
    codons: Callable[[], tuple[NDArray[Any], NDArray[Any]]] = _no_codons
    if pileup.codons:
        judge = region.real_triplets if thresholds.tells_errors else None
        codons = partial(counted_codons, pileup.codons, pileup.region, calls, *thresholds[:2], judge)
    doubts = Calls.joined([region.without_errors(substitutions[3], False), indels[3]])
    return RegionCalls(pileup.region, pileup.depth, calls, strands, intervals.joined(unsure), doubts, piles, codons)


def _no_codons() -> tuple[NDArray[Any], NDArray[Any]]:
    return NO_CODONS, NO_CODONS


class _RegionCaller:
    """Positions count from the region's first as 0, until they leave."""

    def __init__(self, reference: Reference, contig: str, pileup: Pileup, thresholds: CallingThresholds) -> None:
        self._reference, self._contig, self._pileup, self._thresholds = reference, contig, pileup, thresholds
        self.origin, self._bases = pileup.region * REGION_SIZE, BasesByQuality(pileup.depth, pileup.poor)
        letters = reference.fetch(contig, *reference.bounds(contig, pileup.region)).encode()
        self._unchanged = BASE_NUMBERS[np.frombuffer(letters, np.uint8)]
        self._consensus, self._minority = self._unchanged.copy(), self._unchanged.copy()
        self._least = least_surprise(3 * reference.total_length)
        self._real = np.empty(0, np.int64)  # substitutions, as 4 * position + base
        self._changed = np.zeros(len(pileup.depth), np.int64)  # the reads that have those
        self._misread: NDArray[Any] = np.zeros(0)  # the reads that have another base, by error
        self._called_indels = np.empty(0, INDEL)
        self._slips = intervals.NONE  # where the reads' indels are all errors

    def substitutions(self) -> tuple[Calls, Strands, Intervals, Calls]:
        """The calls, their strands, the unsure positions and the doubts."""
        events, depth = self._pileup.substitutions, self._pileup.depth
        of_events = 4 * (events["left"].astype(np.int64) - self.origin) + BASE_NUMBERS[events["allele"]]
        rows = np.zeros(4 * len(depth), np.int32)
        rows[of_events] = 1
        alleles = np.flatnonzero(rows != 0)
        rows[alleles] = np.arange(len(alleles))
        rows = rows[of_events]
        cells = _CLASSES * rows + (events["shift"] >> STRAND_BITS)
        by_class = np.bincount(cells, events["count"], _CLASSES * len(alleles)).reshape(-1, _CLASSES)
        counts, depths = np.bincount(rows, events["count"], len(alleles)), depth[alleles >> 2]
        most = 2 * counts > depths
        changed = np.bincount(alleles >> 2, counts, len(depth))
        self._consensus[alleles[most] >> 2] = alleles[most] & 3
        is_fixed = changed[alleles >> 2] > (1 - _SIZEABLE / 2) * depths
        for chosen in (most & is_fixed, ~most & (counts > np.maximum(_SIZEABLE / 2 * depths, 1))):
            self._minority[alleles[chosen] >> 2] = alleles[chosen] & 3

        # A residue may reach the threshold by several rarer bases.
        tested = np.flatnonzero(counts >= depths * self._thresholds.min_fraction / _SPELLINGS)
        surprises = np.full(len(tested), np.inf)
        if self._thresholds.tells_errors:
            haplotypes = Haplotypes(self._unchanged, self._consensus, self._minority)
            self._errors = SubstitutionErrors(self._bases, haplotypes, alleles, by_class)
            tested = tested[(counts[tested] > 1) | (depths[tested] <= 2)]
            surprises = self._errors.surprise(alleles[tested], by_class[tested])
        strands = np.column_stack([np.bincount(rows, reads, len(alleles))[tested] for reads in strands_of(events)])
        alleles, counts, depths = alleles[tested], counts[tested], depths[tested]
        verdicts, positions = self._verdicts(counts, depths, surprises), (alleles >> 2) + self.origin + 1
        # A called base counts as read, and would make the sample lack a sizeable allele that is unsure beside it.
        is_open = np.isin(positions, positions[verdicts.is_unsure & (counts >= _SIZEABLE * depths)])
        verdicts = verdicts._replace(is_real=verdicts.is_real & ~is_open, is_call=verdicts.is_call & ~is_open)
        self._real = alleles[verdicts.is_real]
        np.add.at(self._changed, self._real >> 2, counts[verdicts.is_real].astype(np.int64))
        self._misread = changed - self._changed
        every = Calls.substitutions(positions, _LETTERS[alleles & 3], counts / np.maximum(depths, 1), depths)
        unsure = positions[verdicts.is_unsure]
        of_calls = strands[verdicts.is_call].astype(np.int32)
        return every.where(verdicts.is_call), of_calls, _spans(unsure), every.where(verdicts.is_doubt)

    def indels(self) -> tuple[Calls, Strands, Intervals, Calls]:
        """As `substitutions`, which must come first."""
        indels, surprises = self._pileup.indels, np.full(len(self._pileup.indels), np.inf)
        if self._thresholds.tells_errors and len(indels):
            surprises = self._indel_surprise(indels)
        counts, depths = indels["count"], indels["depth"]
        verdicts, most = self._verdicts(counts, depths, surprises), 2 * counts > depths
        self._called_indels = indels[verdicts.is_call]
        # A repeat's frameshifts are the commonest errors, and would take its codons from many a sample.
        is_unsure = verdicts.is_unsure & (most | (indels["size"] % 3 == 0))
        sizeable = verdicts.is_real & (counts >= _SIZEABLE * depths) if self._thresholds.tells_errors else most
        is_unsure |= (most | sizeable) & (counts > 1) & (depths < self._thresholds.min_depth)
        self._slips = intervals.without(
            _sites_of(indels[~verdicts.is_real], 0), _sites_of(indels[verdicts.is_call | is_unsure], 0)
        )
        doubts = self._calls_of(indels[verdicts.is_doubt]).on(self._contig)
        return (
            self._calls_of(self._called_indels),
            self._called_indels["strands"],
            _spans(indels["left"][is_unsure] + 2),  # the base after `left` lies in the site of both kinds
            Calls.of(call._replace(mutation=left_aligned(self._reference, call.mutation)) for call in doubts),
        )

    def _indel_surprise(self, indels: NDArray[Any]) -> Floats:
        """A minority's substitution may lengthen a homopolymer, in which its own reads slip."""
        surprises = indel_surprise(self._bases, self._consensus, indels)
        mixed = intervals.from_mask(self._minority != self._consensus, self.origin)
        beside = (surprises >= UNLIKELY) & intervals.overlaps(mixed, indels["left"], indels["right"])
        if beside.any():
            surprises[beside] = np.minimum(surprises, indel_surprise(self._bases, self._minority, indels))[beside]
        return surprises

    def without_errors(self, substitutions: Calls, are_real: bool) -> Calls:
        """As shares of the reads that no error spoiled there, since a spoiled one must not pass for the reference."""
        if not self._thresholds.tells_errors or not len(substitutions):
            return substitutions
        table, deleted = substitutions.table.copy(), self._pileup.deleted
        positions, counts = table["position"].astype(np.int64), np.rint(table["fraction"] * table["depth"])
        at = positions - self.origin - 1
        lacking = np.bincount(deleted["left"].astype(np.int64) - self.origin, deleted["count"], len(self._misread))[at]
        spoiled = self._misread[at] + lacking * intervals.overlaps(self._slips, positions, positions)
        table["fraction"] = counts / (table["depth"] - spoiled + (0 if are_real else counts))
        return Calls(table, ())

    def cut_off(self) -> Intervals:
        """A contig's outermost bases, if aligners clip the reads that hang over it where they have a change there."""
        ends, length = self._pileup.ends, self._reference.lengths[self._contig]
        places = ends["left"].astype(np.int64)
        is_left = ends["allele"] == LEFT_CLIP
        room = np.where(is_left, places, length - 1 - places)
        is_near = (is_left | (ends["allele"] == RIGHT_CLIP)) & (room > 0) & (room < SHORTEST_CLIP)
        keys, groups = np.unique(2 * places[is_near] + is_left[is_near], return_inverse=True)
        counts = np.bincount(groups, ends["count"][is_near], len(keys))
        least = self._thresholds.min_fraction * self._pileup.depth[(keys >> 1) - self.origin]
        keys = keys[counts >= np.maximum(least, 2)].tolist()
        return intervals.merged([(1, key >> 1) if key & 1 else ((key >> 1) + 2, length) for key in keys])

    def unspanned(self) -> Intervals:
        """Where many reads have an indel that is not called, since they end too soon to count for it."""
        events, depth = self._pileup.unspanned, self._pileup.depth
        events = events.compress(events["count"] > 1)
        firsts = events["left"].astype(np.int64) - self.origin
        events = events.compress(events["count"] >= _SIZEABLE * depth[firsts])
        if not len(events):
            return intervals.NONE
        indels, deletes = np.zeros(len(events), INDEL), events["allele"] >> np.uint64(63) == 0
        indels["position"], indels["size"] = (
            events["left"].astype(np.int64) - self.origin,
            events["allele"] & np.uint64(0xFFFFFFFF),
        )
        indels["base"] = np.where(deletes, -1, self._consensus[indels["position"]].astype(np.int64))
        indels["count"], indels["depth"] = events["count"], np.maximum(depth[indels["position"]], events["count"])
        surprises = indel_surprise(self._bases, self._consensus, np.concatenate([indels, self._pileup.indels]))
        spans = np.column_stack([events["left"], events["right"]]).astype(np.int64) + 1
        unexplained = (surprises[: len(events)] >= UNLIKELY) & ~intervals.overlaps(self._indel_sites(0), *spans.T)
        return intervals.merged(spans[unexplained])

    def lost(self, ends: ReadEnds) -> Intervals:
        """Where many reads are clipped, and no indel that was called says why."""
        return self._around_unexplained(ends.lost(self._least), _BESIDE_CLIPS)

    def misaligned(self, ends: ReadEnds) -> Intervals:
        """Around long indels that were not called."""
        breaks = ends.breaks(self._least, self._changed)
        return intervals.joined([self._around_unexplained(breaks, _LONGEST_COPY), self._scattered()])

    def _around_unexplained(self, clips: NDArray[np.int64], reach: int) -> Intervals:
        explained = intervals.joined([self._indel_sites(2 * SHORTEST_CLIP, 3), self._indel_sites(reach, _LONG_INDEL)])
        positions = clips + self.origin + 1
        positions = positions[~intervals.overlaps(explained, positions, positions)]
        return intervals.merged(np.column_stack([positions - reach, positions + reach]))

    def _scattered(self) -> Intervals:
        """Around long indels whose reads differ in place or bases, so that calls have only the lesser part."""
        indels, events, depth = self._pileup.indels, self._pileup.unspanned, self._pileup.depth
        if not (indels["size"] >= _LONG_INDEL).any() and not len(events):
            return intervals.NONE

        def reads_near(lefts: NDArray[Any], sizes: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
            places, reach = lefts.astype(np.int64) - self.origin, np.minimum(sizes.astype(np.int64), _LONGEST_COPY)
            edges = np.clip([places - reach, places + reach + 1], 0, len(depth))
            first, after = (np.bincount(edge, counts * (reach >= _LONG_INDEL), len(depth) + 1) for edge in edges)
            return np.cumsum(first - after)[:-1]

        spanning, called = (
            reads_near(rows["left"], rows["size"], rows["count"]) for rows in (indels, self._called_indels)
        )
        others = reads_near(events["left"], events["allele"] & np.uint64(0xFFFFFFFF), events["count"])
        is_scattered = (spanning > 2 * called) | (called == 0)
        is_many = spanning + others >= np.maximum(_SHARE_SCATTERED * depth, _FEWEST_SCATTERED)
        return intervals.from_mask(is_scattered & is_many, self.origin + 1)

    def real_triplets(
        self, codons: NDArray[np.int64], on_contig: NDArray[np.uint32], events: Events, depths: NDArray[np.int32]
    ) -> tuple[Mask, Mask]:
        """Each changed base must be real. And an error at one base of a real codon must not pass for another."""
        with_indel = events["allele"] == WITH_INDEL
        positions = on_contig.astype(np.int64) - self.origin
        inside = positions < len(self._unchanged)
        positions = np.minimum(positions, len(self._unchanged) - 1)
        bases = events["allele"].astype(np.int64)[:, None] >> np.array([4, 2, 0]) & 3
        changed = inside & (bases != self._unchanged[positions]) & ~with_indel[:, None]
        alleles = 4 * positions + bases
        is_real = ~(changed & ~np.isin(alleles, self._real)).any(axis=1) & ~with_indel
        rows, columns = np.nonzero(changed & is_real[:, None])
        _, groups = np.unique(12 * codons[rows] + 4 * columns + bases[rows, columns], return_inverse=True)
        most = np.zeros(len(rows), np.int64)
        np.maximum.at(most, groups, events["count"][rows])
        lesser = is_real.copy()
        lesser[rows[events["count"][rows] == most[groups]]] = False
        counts = events["count"][lesser]
        # Only a codon with several changes has such triplets, so far fewer are tested than bases.
        with_several = len(np.unique(codons[is_real & (changed.sum(axis=1) > 1)]))
        surprises = self._errors.surprise_in_codon(positions[lesser], counts, depths[lesser])
        verdicts = self._verdicts(counts, depths[lesser], surprises)
        is_real[lesser] = (counts > 1) & ((surprises >= least_surprise(2 * with_several + 1)) | verdicts.is_unsure)
        is_doubt = np.zeros(len(events), bool)
        is_doubt[lesser] = verdicts.is_doubt & ~is_real[lesser]
        first, last = (edge(on_contig[with_indel], axis=1).astype(np.int64) + 1 for edge in (np.min, np.max))
        is_slip = intervals.overlaps(self._slips, first, last) & ~intervals.overlaps(self._indel_sites(0), first, last)
        is_real[with_indel] = ~is_slip
        return np.asarray(is_real), is_doubt

    def _verdicts(self, counts: NDArray[Any], depths: NDArray[Any], surprises: Floats) -> _Verdicts:
        min_depth, min_fraction, tells_errors = self._thresholds
        fractions = counts / np.maximum(depths, 1)
        is_real = (surprises >= self._least) & (counts > tells_errors)  # one read is no finding
        is_wanted = (depths >= min_depth) & (fractions >= min_fraction)
        is_many = ((fractions >= _SIZEABLE) & (counts > 1)) | ((fractions >= _SIZEABLE / 2) & (counts > 2))
        is_suspect = (fractions >= 0.5) | (is_many & (surprises >= UNLIKELY))
        # With fewer reads, a question about such a fraction finds the site too shallow anyway.
        is_doubt = is_wanted & ~is_real & (counts >= max(min_depth / 2, 2))
        return _Verdicts(is_real, is_wanted & is_real, is_wanted & ~is_real & is_suspect, is_doubt)

    def _calls_of(self, indels: NDArray[Any]) -> Calls:
        if not len(indels):
            return NO_CALLS
        table, deletes = np.zeros(len(indels), CALL), indels["base"] < 0
        table["position"], table["kind"] = (
            indels["position"] + self.origin + 1,
            np.where(deletes, MutationKind.DEL, MutationKind.INS),
        )
        table["allele"] = np.where(deletes, indels["size"], np.cumsum(~deletes) - 1)
        table["fraction"], table["depth"] = indels["count"] / indels["depth"], indels["depth"]
        return Calls(table, tuple(insertions_of(indels[~deletes])))

    def _indel_sites(self, margin: int, shortest: int = 1) -> Intervals:
        return _sites_of(self._called_indels[self._called_indels["size"] >= shortest], margin)


def _sites_of(indels: NDArray[Any], margin: int) -> Intervals:
    return intervals.merged(np.column_stack([indels["left"] + 1 - margin, indels["right"] + 1 + margin]))


def _would_cover(misaligned: Intervals, calls: Calls) -> NDArray[np.bool_]:
    """Misaligned reads give false minorities. One beside another call would make an insertion between them covered."""
    positions, is_substitution = calls.table["position"].astype(np.int64), calls.table["kind"] == MutationKind.MUT
    has_neighbour = np.isin(positions - 1, positions[is_substitution]) | np.isin(
        positions + 1, positions[is_substitution]
    )
    is_minor = is_substitution & (calls.table["fraction"] < 0.5)
    return np.asarray(is_minor & has_neighbour & intervals.overlaps(misaligned, positions, positions))


def _spans(positions: NDArray[Any]) -> Intervals:
    return intervals.merged(np.column_stack([positions, positions]))
