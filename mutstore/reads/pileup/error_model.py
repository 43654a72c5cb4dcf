"""How far a count of reads lies beyond what sequencing errors give.

Errors are not spread evenly: on the scale of log odds, a site's own rate is taken to lie normally around the rate that
is expected there, up to a ceiling. A count's surprise is the log of a likelihood ratio, and e to its negative bounds
the chance of so many errors.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.pileup._fragments import CLASS_BITS

Floats = NDArray[np.float64]

UNLIKELY = math.log(1000)  # at one site, though a genome has many such

_FALSE_CALLS = 0.01  # expected in one sample, of substitutions and again of indels
_NO_ERROR = math.log(10_000)  # a count beyond this is left out of the learning
_LIKELY_TRUE = 5  # the odds for an allele that is left out sooner
_LEAST_VARIANCE, _MOST_VARIANCE = 0.2, 1.5
_USUAL_VARIANCE, _USUAL_WEIGHT = 0.4, 10  # what few errors fall back on, and as how many pairs of them it counts
_ROUNDS = 8


def least_surprise(tests: int) -> float:
    """For a call, among so many alleles that errors could have given."""
    bound = math.log(tests / _FALSE_CALLS)
    return bound - math.log(4 * math.pi * bound) / 2  # how far a normal tail lies below its bound


class ErrorRates(NamedTuple):
    """The error rate of each of some alleles."""

    rates: Floats
    ceilings: Floats

    def where(self, chosen: NDArray[Any]) -> "ErrorRates":
        return ErrorRates(self.rates[chosen], self.ceilings[chosen])


def surprise(counts: NDArray[Any], depths: NDArray[Any], expected: ErrorRates, variance: float) -> Floats:
    """`variance` is that of the sites' log odds."""
    depths = np.maximum(depths, np.maximum(counts, 1)).astype(np.float64)
    seen, usual = counts / depths, _log_odds(expected.rates) - variance / 2 * (1 - 2 * expected.rates)
    # The site's likeliest rate lies between the usual one and the one seen.
    low, high = usual, np.maximum(np.minimum(_log_odds(seen), _log_odds(expected.ceilings)), usual)
    for _ in range(16):
        middle = (low + high) / 2
        rises = counts - depths / (1 + np.exp(-middle)) > (middle - usual) / variance
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    as_errors = counts * high - depths * np.logaddexp(0, high) - (high - usual) ** 2 / (2 * variance)
    as_allele = counts * np.log(np.maximum(seen, 1e-300)) + (depths - counts) * np.log(np.maximum(1 - seen, 1e-300))
    return np.where(seen > expected.rates, as_allele - as_errors, 0)


def learned_variance(
    counts: NDArray[Any],
    depths: NDArray[Any],
    are_errors: NDArray[np.bool_],
    fit: Callable[[NDArray[np.bool_]], tuple[ErrorRates, float]],
    tests: float = math.inf,
) -> tuple[float, ErrorRates]:
    """Fits the rates again and again, each time without the alleles that the last fit could not explain.

    `fit` takes the alleles that count as errors. It gives every allele's rate, and the number of pairs of errors at one
    site that even rates would give. The variance starts low and rises, so that true alleles cannot hide each other.
    For the same reason, the more of the `tests` show true alleles, the less it takes to be left out as one.
    """
    variance = _LEAST_VARIANCE
    for round in range(_ROUNDS):
        expected, even_pairs = fit(are_errors)
        before = variance
        if round > 1:
            pairs = float((counts * (counts - 1.0) * are_errors).sum())  # BLAS would leave its threads spinning
            excess = (pairs + _USUAL_WEIGHT * math.exp(_USUAL_VARIANCE)) / (even_pairs + _USUAL_WEIGHT)
            variance = min(max(math.log(excess), _LEAST_VARIANCE), _MOST_VARIANCE)
        means = depths * expected.rates
        high = np.flatnonzero(
            (counts > 1) & (counts > means + 3 * np.sqrt(means * (1 - expected.rates) + means**2 * variance))
        )
        explained = np.ones(len(counts), bool)
        surprises = surprise(counts[high], depths[high], expected.where(high), variance)
        odds_against = _LIKELY_TRUE * tests / max(int((surprises >= _NO_ERROR).sum()), 1)
        explained[high] = surprises < np.clip(math.log(max(odds_against, 1)), UNLIKELY, _NO_ERROR)
        if round > 1 and abs(variance - before) < 0.02:
            break
        are_errors = explained
    return variance, expected


def _log_odds(rates: Floats) -> Floats:
    rates = np.clip(rates, 1e-12, 1 - 1e-12)
    return np.asarray(np.log(rates / (1 - rates)))


# JOINED: Learns a sample's own sequencing errors from one region of it. Positions count from the region's first, as 0.


NO_BASE = 4
BASE_NUMBERS = np.full(256, NO_BASE, np.uint8)
BASE_NUMBERS[list(b"ACGT")] = range(4)

# What a base of each class of quality says of itself. The sample's own rates replace them as far as it has errors.
_STATED = np.array([0.03, 0.008, 0.0015, 0.0003])
_CLASSES = len(_STATED)
_IS_LOW, _FEW = np.array([True, True, False, False]), 0.2
_SECOND_TRY = np.log(2)  # two tests give errors two chances
_FEWEST_GOOD = 4  # a noisy machine makes a few errors with confidence
_POSITIONS_TO_LEARN_FROM = 1 << 16
# However uneven errors seem, a sample's true minorities look the same. So a site's rate has a ceiling, of so many times
# the learned rate and the stated one, which the sample's biology cannot raise.
_TIMES_LEARNED, _TIMES_STATED = 3, 20
_HIGHEST_SUBSTITUTION_RATE, _HIGHEST_INDEL_RATE = 0.35, 0.8

_CONTEXTS = 4**3
_LEFT, _TRUE, _RIGHT, _READ = np.unravel_index(np.arange(4 * _CONTEXTS), (4, 4, 4, 4))
_IS_CHANGE = (_TRUE != _READ).reshape(_CONTEXTS, 4)
_DIVISIONS = (
    (4 * _TRUE + _READ, 3),
    ((_LEFT == _READ) * 1 + (_RIGHT == _READ), 3),  # every machine tends to run on with a neighbouring base
    (np.arange(4 * _CONTEXTS), 20),
)

_LONGEST_REPEAT, _LONGEST_INDEL = 12, 4  # longer ones share the rate of these
_RAREST_INDEL = 1e-5


class BasesByQuality:
    """How many bases of each class of quality were counted at each position."""

    def __init__(self, depth: NDArray[np.uint32], poor: NDArray[np.uint64]) -> None:
        self.depth, self._poor = depth, poor

    def by_class(self, positions: NDArray[Any]) -> Floats:
        packed, counts = self._poor[positions], np.empty((len(positions), _CLASSES))
        for number in range(_CLASSES - 1):
            counts[:, number] = packed >> np.uint64(CLASS_BITS * number) & np.uint64((1 << CLASS_BITS) - 1)
        counts[:, -1] = np.maximum(self.depth[positions] - counts[:, :-1].sum(axis=1), 0)
        return counts

    def mean_rate(self, positions: NDArray[Any], of_classes: Floats) -> Floats:
        counts = self.by_class(positions)
        return np.asarray(counts @ of_classes / np.maximum(counts.sum(axis=1), 1))

    def expected(self, positions: NDArray[Any], rates: Floats) -> ErrorRates:
        return _with_ceilings(rates, self.mean_rate(positions, _STATED), _HIGHEST_SUBSTITUTION_RATE)


class Haplotypes(NamedTuple):
    """A base's number at each position."""

    reference: NDArray[np.uint8]
    consensus: NDArray[np.uint8]
    minority: NDArray[np.uint8]  # the second commonest base where many reads have it, and else the commonest


class SubstitutionErrors:
    """Bases of low quality bring most errors, so an allele is tested without them."""

    def __init__(
        self, bases: BasesByQuality, haplotypes: Haplotypes, alleles: NDArray[np.int64], by_class: NDArray[Any]
    ) -> None:
        """`alleles` are 4 * position + base, and `by_class` their counts."""
        self._bases, self._of_all = bases, _Rates(bases, haplotypes, alleles, by_class)
        self._learn_from_good = partial(_Rates, bases, haplotypes, alleles, by_class * ~_IS_LOW, are_sparse=True)
        self.surprise_in_codon = self._of_all.surprise_in_codon

    def surprise(self, alleles: NDArray[np.int64], by_class: NDArray[Any]) -> Floats:
        """Where low bases are many, it is tested with them, and again without them, by rates of the others alone."""
        bases = self._bases.by_class(alleles >> 2)
        good = by_class * ~_IS_LOW, bases * ~_IS_LOW
        surprises = self._of_all.surprise(alleles, *good)
        if len(noisy := np.flatnonzero(bases @ _IS_LOW > _FEW * bases.sum(axis=1))):
            with_low = self._of_all.surprise(alleles[noisy], by_class[noisy], bases[noisy])
            without = self._learn_from_good().surprise(alleles[noisy], good[0][noisy], good[1][noisy])
            surprises[noisy] = np.maximum(
                with_low, (without - _SECOND_TRY) * (good[0][noisy].sum(axis=1) >= _FEWEST_GOOD)
            )
        return surprises


class _Rates:
    """A rate is that of the class of quality, times a factor for the true base, its neighbours and the base read."""

    def __init__(
        self,
        bases: BasesByQuality,
        haplotypes: Haplotypes,
        alleles: NDArray[np.int64],
        by_class: NDArray[Any],
        are_sparse: bool = False,
    ) -> None:
        """Where errors `are_sparse`, a few true minorities would outweigh them all."""
        reference, consensus, _ = haplotypes
        self._bases, self._haplotypes = bases, haplotypes
        self._of_class, self._of_change = _STATED / 3, np.ones((_CONTEXTS, 4))
        # Errors back to the reference's base are not counted, so only positions that have it can teach.
        teaching = np.flatnonzero((bases.depth > 0) & (consensus == reference) & (reference != NO_BASE))
        teaching = teaching[:: len(teaching) // _POSITIONS_TO_LEARN_FROM + 1]
        is_teaching = np.zeros(len(reference), bool)
        is_teaching[teaching] = True
        chosen = is_teaching[alleles >> 2]
        alleles, by_class = alleles[chosen], by_class[chosen]
        positions, counts = alleles >> 2, by_class.sum(axis=1)
        changes, depths = 4 * _contexts(positions, consensus) + (alleles & 3), bases.depth[positions]
        contexts, exposed = _contexts(teaching, consensus), bases.by_class(teaching)
        totals = np.column_stack([np.bincount(contexts, column, _CONTEXTS) for column in exposed.T])
        shares = bases.by_class(positions) / depths[:, None]
        stated, other_reads = shares @ _STATED, 1 - 1 / bases.depth[teaching]

        def fit(are_errors: NDArray[np.bool_]) -> tuple[ErrorRates, float]:
            weights = (self._of_change * _IS_CHANGE).sum(axis=1)
            self._of_class = (are_errors @ by_class + 1) / (weights @ totals + 3 / _STATED)
            errors = np.bincount(changes, counts * are_errors, 4 * _CONTEXTS)
            self._of_change = _factors(errors, ((totals @ self._of_class)[:, None] * _IS_CHANGE).ravel())
            squares = np.bincount(contexts, (exposed @ self._of_class) ** 2 * other_reads, _CONTEXTS)
            rates = shares @ self._of_class * self._of_change.ravel()[changes]
            even_pairs = squares @ (self._of_change**2 * _IS_CHANGE).sum(axis=1)
            return _with_ceilings(rates, stated, _HIGHEST_SUBSTITUTION_RATE), float(even_pairs)

        tests = 3 * len(teaching) if are_sparse else np.inf
        self._variance, _ = learned_variance(counts, depths, (counts < 2) | (counts < depths / 5), fit, tests)

    def surprise(self, alleles: NDArray[np.int64], by_class: NDArray[Any], bases: Floats) -> Floats:
        """Errors run on from a neighbour, be it the majority's or a minority's."""
        positions, read, (reference, consensus, minority) = alleles >> 2, alleles & 3, self._haplotypes
        true = np.where(consensus[positions] == read, reference[positions], consensus[positions])
        factors = np.maximum(*(self._of_change[_contexts(positions, of, true), read] for of in (consensus, minority)))
        counts, depths = by_class.sum(axis=1), bases.sum(axis=1)
        rates = bases @ self._of_class / np.maximum(depths, 1) * factors
        return surprise(counts, depths, self._bases.expected(positions, rates), self._variance)

    def surprise_in_codon(self, positions: NDArray[Any], counts: NDArray[Any], depths: NDArray[Any]) -> Floats:
        """As the likeliest error at any of a codon's three positions."""
        every, factors = positions.ravel(), (self._of_change * _IS_CHANGE).max(axis=1)
        rates = self._bases.mean_rate(every, self._of_class) * factors[_contexts(every, self._haplotypes.consensus)]
        worst = 3 * np.arange(len(positions)) + rates.reshape(-1, 3).argmax(axis=1)
        return surprise(counts, depths, self._bases.expected(every[worst], rates[worst]), self._variance)


def _contexts(
    positions: NDArray[Any], around: NDArray[np.uint8], true: NDArray[np.uint8] | None = None
) -> NDArray[np.intp]:
    left, middle, right = (around.take(positions + step, mode="clip") & 3 for step in (-1, 0, 1))
    return np.asarray(16 * left + 4 * (middle if true is None else true & 3) + right, np.intp)


def _factors(errors: NDArray[Any], expected: Floats) -> Floats:
    """For each context and base read. A finer division starts from the coarser one, as if by a few errors."""
    factors = np.ones(len(errors))
    for groups, weight in _DIVISIONS:
        factors *= ((np.bincount(groups, errors) + weight) / (np.bincount(groups, expected * factors) + weight))[groups]
    return factors.reshape(_CONTEXTS, 4)


def indel_surprise(bases: BasesByQuality, consensus: NDArray[np.uint8], indels: NDArray[Any]) -> Floats:
    """Insertions and deletions of each size have a rate for each length of homopolymer, and of any other repeat.

    `indels` have the fields of `pile.INDEL`. Homopolymers are the sample's own, which may not be the reference's.
    """
    size, deletes = indels["size"], indels["base"] < 0
    first = np.minimum(indels["position"], len(consensus) - 1)
    starts, lengths = _repeats(consensus, 1)

    def run_at(positions: NDArray[Any], base: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Its length, or 0 if it is of another base; and its end."""
        positions = np.minimum(positions, len(consensus) - 1)
        run = starts.searchsorted(positions, "right") - 1
        return lengths[run] * (consensus[positions] == base), starts[run] + lengths[run]

    deleted, end = run_at(first, consensus[first])
    beside = np.maximum(run_at(first, indels["base"])[0], run_at(first + 1, indels["base"])[0])
    run = np.where(deletes, deleted * (first + size <= end), beside)
    placements = np.maximum(indels["right"] - indels["left"] - size, 1)
    rows = deletes * _LONGEST_INDEL + np.minimum(size, _LONGEST_INDEL) - 1

    in_runs = _exposure(bases.depth[starts], lengths)
    surprises, within = np.empty(len(indels)), run > 0
    cells = rows * _LONGEST_REPEAT + np.minimum(np.where(within, run, placements), _LONGEST_REPEAT) - 1
    exposure = np.stack([in_runs] * 2 * _LONGEST_INDEL, axis=1)
    surprises[within], rates = _by_kind(bases, indels[within], first[within], cells[within], exposure, 0)
    if not within.all():
        # Neighbouring runs that each lose a base read as one deletion across their border.
        last = np.minimum(first + size - 1, len(consensus) - 1)
        sides = (np.minimum(run_at(at, consensus[at])[0], _LONGEST_REPEAT) - 1 for at in (first, last))
        both = np.prod([rates[_LONGEST_INDEL, side] for side in sides], axis=0) * (deletes & (size < _LONGEST_INDEL))
        exposure, others = np.stack(_outside_runs(bases, consensus, starts, lengths) * 2, axis=1), ~within
        surprises[others], _ = _by_kind(bases, indels[others], first[others], cells[others], exposure, both[others])
    return surprises


def _repeats(consensus: NDArray[np.uint8], size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each different deletion of this size: where it may first be placed, and in how many places."""
    starts = np.flatnonzero(np.append(True, consensus[size:] != consensus[:-size]))
    return starts, np.diff(starts, append=max(len(consensus) - size + 1, 1))


def _exposure(depths: NDArray[np.uint32], lengths: NDArray[np.int64]) -> Floats:
    """For each length of repeat, the reads over such repeats, and the pairs of reads over one."""
    reads, columns = depths.astype(np.float64), np.minimum(lengths, _LONGEST_REPEAT) - 1
    return np.stack([np.bincount(columns, reads * times, _LONGEST_REPEAT) for times in (1, reads - 1)])


def _outside_runs(
    bases: BasesByQuality, consensus: NDArray[np.uint8], run_starts: NDArray[np.int64], run_lengths: NDArray[np.int64]
) -> list[Floats]:
    """`_exposure` for each size. A single base that lengthens no run may be inserted anywhere."""
    exposures = [_exposure(bases.depth, np.ones(len(consensus), np.int64))]
    for size in range(2, _LONGEST_INDEL + 1):
        starts, placements = _repeats(consensus, size)
        holding = run_lengths >= size
        in_runs = _exposure(bases.depth[run_starts[holding]], run_lengths[holding] - size + 1)
        exposures.append(np.maximum(_exposure(bases.depth[starts], placements) - in_runs, 0))
    return exposures


def _by_kind(
    bases: BasesByQuality,
    indels: NDArray[Any],
    positions: NDArray[Any],
    kinds: NDArray[Any],
    exposure: Floats,
    extra: Floats | int,
) -> tuple[Floats, Floats]:
    """Each indel's surprise, and the table of rates, whose columns are lengths of repeat.

    `kinds` number its cells, and `exposure` is two such tables. `extra` is added to each indel's rate.
    """
    (exposed, pairs), counts, depths = exposure, indels["count"], indels["depth"]
    one_site = max(float(bases.depth.sum()) / max(int(np.count_nonzero(bases.depth)), 1), 1.0)
    stated, rates = bases.mean_rate(positions, _STATED), np.empty(exposed.shape)

    def fit(are_errors: NDArray[np.bool_]) -> tuple[ErrorRates, float]:
        errors = np.bincount(kinds, counts * are_errors, exposed.size).reshape(exposed.shape)
        reads = np.maximum(exposed - np.bincount(kinds, depths * ~are_errors, exposed.size).reshape(exposed.shape), 0)
        # Long repeats are few. What the shorter ones suggest, twice the odds for each base, counts as one more.
        suggested = np.full(exposed.shape, _RAREST_INDEL)
        for column in range(_LONGEST_REPEAT):
            if column:
                suggested[:, column] = 2 * rates[:, column - 1] / (1 + rates[:, column - 1])
            rates[:, column] = (errors[:, column] + one_site * suggested[:, column]) / (reads[:, column] + one_site)
        # No indel vouches for its own rate. Half an error is added, so that a rate of none is never trusted.
        others = errors.ravel()[kinds] - counts * are_errors + one_site * suggested.ravel()[kinds] + 0.5
        elsewhere = np.maximum(reads.ravel()[kinds] - depths * are_errors, 0) + one_site + 0.5
        expected = _with_ceilings(
            np.minimum(others / elsewhere + extra, _HIGHEST_INDEL_RATE), stated, _HIGHEST_INDEL_RATE
        )
        return expected, float((rates**2 * pairs).sum())

    variance, expected = learned_variance(counts, depths, np.ones(len(indels), bool), fit)
    return surprise(counts, depths, expected, variance), rates


def _with_ceilings(rates: Floats, stated: Floats, highest: float) -> ErrorRates:
    return ErrorRates(rates, np.minimum(_TIMES_LEARNED * rates + _TIMES_STATED * stated, highest))
