"""Decides which of the alleles in a region's pileup are the sample's. docs/inputs-reads.md states the rules.

Each allele gets some of these verdicts:

- *real*: too many reads show it for sequencing errors to explain (see error_model.py);
- a *call*: it is real, and reaches the thresholds of depth and fraction;
- *unsure*: it is not real, but too common to take the site for the reference, so the site is not counted as read;
- a *doubt*: it reaches the thresholds but is not real. It is stored, since a question about so low a fraction must
  not count the sample as lacking it.
"""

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
_QUALITY_CLASS_COUNT = len(QUALITY_CLASSES) + 1
_SIZEABLE = 0.2  # a share of the reads that must not pass for the reference unexplained
_MOST_SYNONYMS = 6  # codons for one residue
_BESIDE_CLIPS = 6  # an alignment may run on by chance for a few bases
_LONG_INDEL = 12  # from this size on, an indel's reads seldom agree on its place and bases
_LONGEST_COPY = 80  # about half a short read: how far from its clips or its other placements a long indel may lie
_SHARE_SCATTERED = 0.05  # of the depth, since many of an indel's reads end inside it
_FEWEST_SCATTERED = 3


class CallingThresholds(NamedTuple):
    min_depth: int
    min_fraction: float
    tells_errors: bool = True  # whether to use the error model; without it, every allele is real


class RegionCalls(NamedTuple):
    """The verdicts on one region, in 1-based positions. Its indels are not yet normalised."""

    region: int
    depth: NDArray[np.uint32]
    calls: Calls
    strands: Strands
    unsure: Intervals  # positions that have depth, but whose reads show neither an allele nor the lack of one
    doubts: Calls
    piles: EndPiles | None
    codons: Callable[[], tuple[NDArray[Any], NDArray[Any]]]  # `counted_codons`, left for a worker to run


class _Verdicts(NamedTuple):
    """For each of some alleles."""

    is_real: Mask
    is_call: Mask
    is_unsure: Mask
    is_doubt: Mask


class _Findings(NamedTuple):
    """Of a region's substitutions, or of its indels."""

    calls: Calls
    strands: Strands
    unsure: Intervals
    doubts: Calls


def call_variants(
    reference: Reference, contig: str, pileup: Pileup, thresholds: CallingThresholds, has_primers: bool
) -> RegionCalls:
    caller = _RegionCaller(reference, contig, pileup, thresholds)
    substitutions = caller.call_substitutions()
    indels = caller.call_indels()
    calls = Calls.joined([caller.among_sound_reads(substitutions.calls, are_real=True), indels.calls])
    doubts = Calls.joined([caller.among_sound_reads(substitutions.doubts, are_real=False), indels.doubts])
    strands = np.concatenate([substitutions.strands, indels.strands]).astype(np.int32)
    unsure = [substitutions.unsure, indels.unsure]
    piles = None
    if thresholds.tells_errors:
        ends = ReadEnds(pileup.ends, pileup.depth, caller.origin, reference.lengths[contig], has_primers)
        piles = ends.piles
        misaligned = caller.around_uncalled_long_indels(ends)
        unsure += [caller.unspanned_indels(), caller.around_clips(ends), caller.clipped_contig_ends(), misaligned]
        if len(misaligned):
            is_kept = ~_false_minorities(misaligned, calls)
            calls, strands = calls.where(is_kept), strands[is_kept]
    codons: Callable[[], tuple[NDArray[Any], NDArray[Any]]] = _no_codons
    if pileup.codons:
        test = caller.test_triplets if thresholds.tells_errors else None
        min_depth, min_fraction, _ = thresholds
        codons = partial(counted_codons, pileup.codons, pileup.region, calls, min_depth, min_fraction, test)
    return RegionCalls(pileup.region, pileup.depth, calls, strands, intervals.joined(unsure), doubts, piles, codons)


def _no_codons() -> tuple[NDArray[Any], NDArray[Any]]:
    return NO_CODONS, NO_CODONS


class _RegionCaller:
    """Call `call_substitutions` first and `call_indels` second, since the other methods use what they learn.

    Positions count from the region's first as 0, but those in results are 1-based on the contig. A substitution is
    numbered 4 * position + base, so `allele >> 2` is its position and `allele & 3` its base.
    """

    def __init__(self, reference: Reference, contig: str, pileup: Pileup, thresholds: CallingThresholds) -> None:
        self._reference = reference
        self._contig = contig
        self._pileup = pileup
        self._thresholds = thresholds
        self.origin = pileup.region * REGION_SIZE
        self._bases = BasesByQuality(pileup.depth, pileup.poor)
        letters = reference.fetch(contig, *reference.bounds(contig, pileup.region)).encode()
        self._reference_bases = BASE_NUMBERS[np.frombuffer(letters, np.uint8)]
        self._consensus = self._reference_bases.copy()
        self._minority = self._reference_bases.copy()
        self._least_surprise = least_surprise(3 * reference.total_length)
        self._real_substitutions = np.empty(0, np.int64)
        self._really_changed = np.zeros(len(pileup.depth), np.int64)  # the reads with a real substitution
        self._misread: NDArray[Any] = np.zeros(0)  # the reads that have another base, by error
        self._called_indels = np.empty(0, INDEL)
        self._slips = intervals.NONE  # where the reads' indels are all errors

    def call_substitutions(self) -> _Findings:
        events = self._pileup.substitutions
        depth = self._pileup.depth
        alleles, rows = self._number_alleles(events)
        cells = _QUALITY_CLASS_COUNT * rows + (events["shift"] >> STRAND_BITS)
        by_class = np.bincount(cells, events["count"], _QUALITY_CLASS_COUNT * len(alleles))
        by_class = by_class.reshape(-1, _QUALITY_CLASS_COUNT)
        counts = np.bincount(rows, events["count"], len(alleles))
        depths = depth[alleles >> 2]
        changed = np.bincount(alleles >> 2, counts, len(depth))  # the reads with any other base than the reference's

        is_majority = 2 * counts > depths
        self._consensus[alleles[is_majority] >> 2] = alleles[is_majority] & 3
        is_fixed = is_majority & (changed[alleles >> 2] > (1 - _SIZEABLE / 2) * depths)
        is_common_minority = ~is_majority & (counts > np.maximum(_SIZEABLE / 2 * depths, 1))
        for chosen in (is_fixed, is_common_minority):
            self._minority[alleles[chosen] >> 2] = alleles[chosen] & 3

        # Alleles below the threshold are tested too, since a residue may reach it through several rarer codons.
        tested = np.flatnonzero(counts >= depths * self._thresholds.min_fraction / _MOST_SYNONYMS)
        surprises = np.full(len(tested), np.inf)
        if self._thresholds.tells_errors:
            haplotypes = Haplotypes(self._reference_bases, self._consensus, self._minority)
            self._errors = SubstitutionErrors(self._bases, haplotypes, alleles, by_class)
            tested = tested[(counts[tested] > 1) | (depths[tested] <= 2)]
            surprises = self._errors.surprise(alleles[tested], by_class[tested])
        strands = np.column_stack([np.bincount(rows, reads, len(alleles))[tested] for reads in strands_of(events)])
        alleles, counts, depths = alleles[tested], counts[tested], depths[tested]
        positions = (alleles >> 2) + self.origin + 1
        verdicts = self._verdicts(counts, depths, surprises)
        # A call makes its position count as read. The sample would then seem to lack a sizeable unsure allele there.
        has_unsure_rival = np.isin(positions, positions[verdicts.is_unsure & (counts >= _SIZEABLE * depths)])
        is_real = verdicts.is_real & ~has_unsure_rival
        is_call = verdicts.is_call & ~has_unsure_rival

        self._real_substitutions = alleles[is_real]
        np.add.at(self._really_changed, self._real_substitutions >> 2, counts[is_real].astype(np.int64))
        self._misread = changed - self._really_changed
        candidates = Calls.substitutions(positions, _LETTERS[alleles & 3], counts / np.maximum(depths, 1), depths)
        return _Findings(
            candidates.where(is_call),
            strands[is_call].astype(np.int32),
            _as_intervals(positions[verdicts.is_unsure]),
            candidates.where(verdicts.is_doubt),
        )

    def _number_alleles(self, events: Events) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """The distinct substitutions, and each event's index among them: `np.unique` without its sort."""
        event_alleles = 4 * (events["left"].astype(np.int64) - self.origin) + BASE_NUMBERS[events["allele"]]
        index = np.zeros(4 * len(self._pileup.depth), np.int32)
        index[event_alleles] = 1
        alleles = np.flatnonzero(index != 0)
        index[alleles] = np.arange(len(alleles))
        return alleles, index[event_alleles]

    def call_indels(self) -> _Findings:
        indels = self._pileup.indels
        counts, depths = indels["count"], indels["depth"]
        surprises = np.full(len(indels), np.inf)
        if self._thresholds.tells_errors and len(indels):
            surprises = self._indel_surprise(indels)
        verdicts = self._verdicts(counts, depths, surprises)
        self._called_indels = indels[verdicts.is_call]
        is_majority = 2 * counts > depths
        # Frameshifts in repeats are the commonest errors. Were they unsure, many samples would lose those codons.
        is_unsure = verdicts.is_unsure & (is_majority | (indels["size"] % 3 == 0))
        # Few fragments may span an indel's site even where the depth is high, which is no evidence against it.
        is_common = is_majority
        if self._thresholds.tells_errors:
            is_common = is_majority | (verdicts.is_real & (counts >= _SIZEABLE * depths))
        is_unsure |= is_common & (counts > 1) & (depths < self._thresholds.min_depth)
        self._slips = intervals.without(
            _sites_of(indels[~verdicts.is_real], 0), _sites_of(indels[verdicts.is_call | is_unsure], 0)
        )
        doubts = self._indel_calls(indels[verdicts.is_doubt]).on(self._contig)
        return _Findings(
            self._indel_calls(self._called_indels),
            self._called_indels["strands"],
            _as_intervals(indels["left"][is_unsure] + 2),  # the base after `left` lies in the site of both kinds
            Calls.of(call._replace(mutation=left_aligned(self._reference, call.mutation)) for call in doubts),
        )

    def _indel_surprise(self, indels: NDArray[Any]) -> Floats:
        """A minority's substitution may lengthen a homopolymer, in which that minority's reads then slip."""
        surprises = indel_surprise(self._bases, self._consensus, indels)
        mixed = intervals.from_mask(self._minority != self._consensus, self.origin)
        beside = (surprises >= UNLIKELY) & intervals.overlaps(mixed, indels["left"], indels["right"])
        if beside.any():
            surprises[beside] = np.minimum(surprises, indel_surprise(self._bases, self._minority, indels))[beside]
        return surprises

    def among_sound_reads(self, substitutions: Calls, are_real: bool) -> Calls:
        """The same calls, as fractions of the reads that no error spoiled at their positions.

        A spoiled read may have come from any molecule, so it must not count for the reference.
        """
        if not self._thresholds.tells_errors or not len(substitutions):
            return substitutions
        table = substitutions.table.copy()
        positions = table["position"].astype(np.int64)
        counts = np.rint(table["fraction"] * table["depth"])
        at = positions - self.origin - 1
        deleted = self._pileup.deleted
        lacking = np.bincount(deleted["left"].astype(np.int64) - self.origin, deleted["count"], len(self._misread))[at]
        spoiled = self._misread[at] + lacking * intervals.overlaps(self._slips, positions, positions)
        # The reads of an allele that is not real are among the spoiled ones, and are added back.
        table["fraction"] = counts / (table["depth"] - spoiled + (0 if are_real else counts))
        return Calls(table, ())

    def clipped_contig_ends(self) -> Intervals:
        """A contig's outermost bases, if reads are clipped just short of them. A change there makes aligners do so."""
        ends = self._pileup.ends
        length = self._reference.lengths[self._contig]
        places = ends["left"].astype(np.int64)
        is_left = ends["allele"] == LEFT_CLIP
        room = np.where(is_left, places, length - 1 - places)
        is_near = (is_left | (ends["allele"] == RIGHT_CLIP)) & (room > 0) & (room < SHORTEST_CLIP)
        keys, groups = np.unique(2 * places[is_near] + is_left[is_near], return_inverse=True)
        counts = np.bincount(groups, ends["count"][is_near], len(keys))
        least = self._thresholds.min_fraction * self._pileup.depth[(keys >> 1) - self.origin]
        clipped = []
        for key in keys[counts >= np.maximum(least, 2)].tolist():
            place, at_left = divmod(key, 2)
            clipped.append((1, place) if at_left else (place + 2, length))
        return intervals.merged(clipped)

    def unspanned_indels(self) -> Intervals:
        """Where many reads have an indel that is not called, since they end too soon to count for it."""
        depth = self._pileup.depth
        events = self._pileup.unspanned
        events = events.compress(events["count"] > 1)
        events = events.compress(events["count"] >= _SIZEABLE * depth[events["left"].astype(np.int64) - self.origin])
        if not len(events):
            return intervals.NONE
        is_deletion = events["allele"] >> np.uint64(63) == 0
        indels = np.zeros(len(events), INDEL)
        indels["position"] = events["left"].astype(np.int64) - self.origin
        indels["size"] = _unspanned_sizes(events)
        indels["base"] = np.where(is_deletion, -1, self._consensus[indels["position"]].astype(np.int64))
        indels["count"] = events["count"]
        indels["depth"] = np.maximum(depth[indels["position"]], events["count"])
        surprises = indel_surprise(self._bases, self._consensus, np.concatenate([indels, self._pileup.indels]))
        spans = np.column_stack([events["left"], events["right"]]).astype(np.int64) + 1
        unexplained = (surprises[: len(events)] >= UNLIKELY) & ~intervals.overlaps(self._called_sites(0), *spans.T)
        return intervals.merged(spans[unexplained])

    def around_clips(self, ends: ReadEnds) -> Intervals:
        """Where many reads are clipped, and no called indel says why."""
        return self._around_unexplained(ends.lost_to_clipping(self._least_surprise), _BESIDE_CLIPS)

    def around_uncalled_long_indels(self, ends: ReadEnds) -> Intervals:
        """Where reads are likely misaligned: they are clipped at one point, or have long indels that differ."""
        breakpoints = ends.breakpoints(self._least_surprise, self._really_changed)
        return intervals.joined([self._around_unexplained(breakpoints, _LONGEST_COPY), self._scattered_indels()])

    def _around_unexplained(self, clips: NDArray[np.int64], reach: int) -> Intervals:
        explained = intervals.joined([self._called_sites(2 * SHORTEST_CLIP, 3), self._called_sites(reach, _LONG_INDEL)])
        positions = clips + self.origin + 1
        positions = positions[~intervals.overlaps(explained, positions, positions)]
        return intervals.merged(np.column_stack([positions - reach, positions + reach]))

    def _scattered_indels(self) -> Intervals:
        """Around long indels whose reads differ in place or bases, so that calls account for less than half."""
        indels, called = self._pileup.indels, self._called_indels
        unspanned = self._pileup.unspanned
        depth = self._pileup.depth
        if not (indels["size"] >= _LONG_INDEL).any() and not len(unspanned):
            return intervals.NONE

        def reads_near(lefts: NDArray[Any], sizes: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
            """For each position, the reads with a long indel no further away than its own size."""
            places = lefts.astype(np.int64) - self.origin
            reach = np.minimum(sizes.astype(np.int64), _LONGEST_COPY)
            edges = np.clip([places - reach, places + reach + 1], 0, len(depth))
            rises, falls = (np.bincount(edge, counts * (reach >= _LONG_INDEL), len(depth) + 1) for edge in edges)
            return np.cumsum(rises - falls)[:-1]

        spanning_reads = reads_near(indels["left"], indels["size"], indels["count"])
        called_reads = reads_near(called["left"], called["size"], called["count"])
        other_reads = reads_near(unspanned["left"], _unspanned_sizes(unspanned), unspanned["count"])
        is_scattered = (spanning_reads > 2 * called_reads) | (called_reads == 0)
        is_many = spanning_reads + other_reads >= np.maximum(_SHARE_SCATTERED * depth, _FEWEST_SCATTERED)
        return intervals.from_mask(is_scattered & is_many, self.origin + 1)

    def test_triplets(
        self, codons: NDArray[np.int64], on_contig: NDArray[np.uint32], events: Events, depths: NDArray[np.int32]
    ) -> tuple[Mask, Mask]:
        """A `TripletTest`. Each changed base of a real triplet must be a real substitution.

        That is not enough: an error at one base of a real triplet may give another made of real bases. So a triplet
        that is not the commonest to show any of its changes is also tested against errors.
        """
        with_indel = events["allele"] == WITH_INDEL
        positions = on_contig.astype(np.int64) - self.origin
        in_region = positions < len(self._reference_bases)
        positions = np.minimum(positions, len(self._reference_bases) - 1)
        bases = events["allele"].astype(np.int64)[:, None] >> np.array([4, 2, 0]) & 3
        changed = in_region & (bases != self._reference_bases[positions]) & ~with_indel[:, None]
        alleles = 4 * positions + bases
        is_real = ~(changed & ~np.isin(alleles, self._real_substitutions)).any(axis=1) & ~with_indel

        rows, columns = np.nonzero(changed & is_real[:, None])
        _, changes = np.unique(12 * codons[rows] + 4 * columns + bases[rows, columns], return_inverse=True)
        highest_count = np.zeros(len(rows), np.int64)
        np.maximum.at(highest_count, changes, events["count"][rows])
        is_lesser = is_real.copy()
        is_lesser[rows[events["count"][rows] == highest_count[changes]]] = False
        counts = events["count"][is_lesser]
        # Only a codon with several changes has such triplets, so far fewer are tested than bases.
        with_several = len(np.unique(codons[is_real & (changed.sum(axis=1) > 1)]))
        surprises = self._errors.surprise_in_codon(positions[is_lesser], counts, depths[is_lesser])
        verdicts = self._verdicts(counts, depths[is_lesser], surprises)
        is_real[is_lesser] = (counts > 1) & ((surprises >= least_surprise(2 * with_several + 1)) | verdicts.is_unsure)
        is_doubt = np.zeros(len(events), bool)
        is_doubt[is_lesser] = verdicts.is_doubt & ~is_real[is_lesser]

        first = np.min(on_contig[with_indel], axis=1).astype(np.int64) + 1
        last = np.max(on_contig[with_indel], axis=1).astype(np.int64) + 1
        is_slip = intervals.overlaps(self._slips, first, last) & ~intervals.overlaps(self._called_sites(0), first, last)
        is_real[with_indel] = ~is_slip
        return np.asarray(is_real), is_doubt

    def _verdicts(self, counts: NDArray[Any], depths: NDArray[Any], surprises: Floats) -> _Verdicts:
        min_depth, min_fraction, tells_errors = self._thresholds
        fractions = counts / np.maximum(depths, 1)
        too_few = 1 if tells_errors else 0  # one read is no finding
        is_real = (surprises >= self._least_surprise) & (counts > too_few)
        passes = (depths >= min_depth) & (fractions >= min_fraction)
        is_many = ((fractions >= _SIZEABLE) & (counts > 1)) | ((fractions >= _SIZEABLE / 2) & (counts > 2))
        is_suspect = (fractions >= 0.5) | (is_many & (surprises >= UNLIKELY))
        # With fewer reads, a question about such a fraction finds the site too shallow anyway.
        is_doubt = passes & ~is_real & (counts >= max(min_depth / 2, 2))
        return _Verdicts(is_real, passes & is_real, passes & ~is_real & is_suspect, is_doubt)

    def _indel_calls(self, indels: NDArray[Any]) -> Calls:
        if not len(indels):
            return NO_CALLS
        is_deletion = indels["base"] < 0
        table = np.zeros(len(indels), CALL)
        table["position"] = indels["position"] + self.origin + 1
        table["kind"] = np.where(is_deletion, MutationKind.DEL, MutationKind.INS)
        table["allele"] = np.where(is_deletion, indels["size"], np.cumsum(~is_deletion) - 1)
        table["fraction"] = indels["count"] / indels["depth"]
        table["depth"] = indels["depth"]
        return Calls(table, tuple(insertions_of(indels[~is_deletion])))

    def _called_sites(self, margin: int, shortest: int = 1) -> Intervals:
        """The sites of the called indels of at least some size."""
        return _sites_of(self._called_indels[self._called_indels["size"] >= shortest], margin)


def _sites_of(indels: NDArray[Any], margin: int) -> Intervals:
    return intervals.merged(np.column_stack([indels["left"] + 1 - margin, indels["right"] + 1 + margin]))


def _unspanned_sizes(events: Events) -> NDArray[np.uint64]:
    """The `allele` of an unspanned indel has its size in the low bits, and bit 63 set for an insertion."""
    return np.asarray(events["allele"] & np.uint64(0xFFFFFFFF))


def _false_minorities(misaligned: Intervals, calls: Calls) -> Mask:
    """The minor substitutions among misaligned reads that lie next to another substitution.

    A called position counts as read, so two neighbouring ones would make an insertion between them count as covered.
    """
    positions = calls.table["position"].astype(np.int64)
    is_substitution = calls.table["kind"] == MutationKind.MUT
    substituted = positions[is_substitution]
    has_neighbour = np.isin(positions - 1, substituted) | np.isin(positions + 1, substituted)
    is_minor = is_substitution & (calls.table["fraction"] < 0.5)
    return np.asarray(is_minor & has_neighbour & intervals.overlaps(misaligned, positions, positions))


def _as_intervals(positions: NDArray[Any]) -> Intervals:
    return intervals.merged(np.column_stack([positions, positions]))
