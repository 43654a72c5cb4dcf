"""Learns a sample's sequencing errors from one region of it, and scores alleles against them.

The score is an allele's *surprise*: the log of the likelihood ratio between "a true allele at the fraction seen" and
"errors". The chance of so many errors is at most e to the minus surprise. Errors are not spread evenly, so a site's own
rate is taken to lie normally, in log odds, around the rate that is expected there, up to a ceiling.

A substitution's expected rate depends on the quality of the bases, on the true base and its neighbours, and on the base
read. An indel's depends on its size and on the length of the repeat that it lies in. Both are fitted in rounds, each of
which leaves out the alleles that look true.

Positions count from the region's first as 0. A substitution is numbered 4 * position + base.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.pileup._fragments import CLASS_BITS

Floats = NDArray[np.float64]

NO_BASE = 4
BASE_NUMBERS = np.full(256, NO_BASE, np.uint8)  # by ASCII code
BASE_NUMBERS[list(b"ACGT")] = range(4)

UNLIKELY = math.log(1000)  # a surprise that is rare at one site, though a genome has many such sites

_FALSE_CALLS = 0.01  # expected in one sample, of substitutions and again of indels
_SURELY_TRUE = math.log(10_000)  # an allele with this surprise is left out of the learning
_LIKELY_TRUE = 5  # the odds for an allele that is left out sooner
_LEAST_VARIANCE, _MOST_VARIANCE = 0.2, 1.5
_PRIOR_VARIANCE = 0.4  # what a sample with few errors falls back on
_PRIOR_PAIRS = 10  # the weight of that prior, in pairs of errors
_ROUNDS = 8

# The error rate that each class of base quality claims. The sample's own rates replace these as far as it has errors.
_STATED_RATES = np.array([0.03, 0.008, 0.0015, 0.0003])
_CLASS_COUNT = len(_STATED_RATES)
_IS_LOW_QUALITY = np.array([True, True, False, False])
_NOISY_SHARE = 0.2  # of a site's bases that are of low quality
_SECOND_TEST = np.log(2)  # two tests give errors two chances
_FEWEST_GOOD_BASES = 4  # a noisy machine makes a few errors with confidence
_POSITIONS_TO_LEARN_FROM = 1 << 16
# True minorities look like uneven errors. So a site's rate has a ceiling that the sample's biology cannot raise:
# so many times the learned rate, plus so many times the stated one.
_TIMES_LEARNED, _TIMES_STATED = 3, 20
_HIGHEST_SUBSTITUTION_RATE, _HIGHEST_INDEL_RATE = 0.35, 0.8

# A context is a true base between its two neighbours. A change is a context and the base that was read.
_CONTEXTS = 4**3
_LEFT, _TRUE, _RIGHT, _READ = np.unravel_index(np.arange(4 * _CONTEXTS), (4, 4, 4, 4))
_IS_CHANGE = (_TRUE != _READ).reshape(_CONTEXTS, 4)
# Ever finer groupings of the changes, each with the weight in errors of what the coarser ones have found.
_GROUPINGS = (
    (4 * _TRUE + _READ, 3),
    ((_LEFT == _READ) * 1 + (_RIGHT == _READ), 3),  # every machine tends to run on with a neighbouring base
    (np.arange(4 * _CONTEXTS), 20),
)

_LONGEST_REPEAT, _LONGEST_INDEL = 12, 4  # longer ones share the rate of these
_RAREST_INDEL = 1e-5


# The score


class ErrorRates(NamedTuple):
    """For each of some alleles: the rate at which errors are expected to give it, and the most that can be believed."""

    rates: Floats
    ceilings: Floats

    def where(self, chosen: NDArray[Any]) -> "ErrorRates":
        return ErrorRates(self.rates[chosen], self.ceilings[chosen])


def least_surprise(tests: int) -> float:
    """The surprise that a call needs, when errors could have given any of so many alleles."""
    bound = math.log(tests / _FALSE_CALLS)
    return bound - math.log(4 * math.pi * bound) / 2  # how far a normal tail lies below its bound


def surprise(counts: NDArray[Any], depths: NDArray[Any], expected: ErrorRates, variance: float) -> Floats:
    """Each allele's surprise. `variance` is that of the sites' error rates, in log odds."""
    depths = np.maximum(depths, np.maximum(counts, 1)).astype(np.float64)
    seen = counts / depths
    usual = _log_odds(expected.rates) - variance / 2 * (1 - 2 * expected.rates)
    # The site's likeliest error rate lies between the usual one and the fraction seen, and is found by bisection.
    low = usual
    high = np.maximum(np.minimum(_log_odds(seen), _log_odds(expected.ceilings)), usual)
    for _ in range(16):
        middle = (low + high) / 2
        rises = counts - depths / (1 + np.exp(-middle)) > (middle - usual) / variance
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    as_errors = counts * high - depths * np.logaddexp(0, high) - (high - usual) ** 2 / (2 * variance)
    as_allele = counts * np.log(np.maximum(seen, 1e-300)) + (depths - counts) * np.log(np.maximum(1 - seen, 1e-300))
    return np.where(seen > expected.rates, as_allele - as_errors, 0)


def _log_odds(rates: Floats) -> Floats:
    rates = np.clip(rates, 1e-12, 1 - 1e-12)
    return np.asarray(np.log(rates / (1 - rates)))


def _with_ceilings(rates: Floats, stated: Floats, highest: float) -> ErrorRates:
    return ErrorRates(rates, np.minimum(_TIMES_LEARNED * rates + _TIMES_STATED * stated, highest))


def _fit_in_rounds(
    counts: NDArray[Any],
    depths: NDArray[Any],
    are_errors: NDArray[np.bool_],
    fit: Callable[[NDArray[np.bool_]], tuple[ErrorRates, float]],
    tests: float = math.inf,
) -> tuple[float, ErrorRates]:
    """The variance and the rates. Each round fits them without the alleles that the last one could not explain.

    `fit` takes the alleles that count as errors. It gives every allele's rate, and the number of pairs of errors at one
    site that even rates would give. More pairs than that show the variance. The variance starts low and rises, so that
    true alleles cannot hide each other. For the same reason, the more of the `tests` show true alleles, the less
    surprise it takes to be left out as one.
    """
    variance = _LEAST_VARIANCE
    for round_number in range(_ROUNDS):
        expected, even_pairs = fit(are_errors)
        previous_variance = variance
        if round_number > 1:
            # Not a dot product, since BLAS would leave its threads spinning.
            pairs = float((counts * (counts - 1.0) * are_errors).sum())
            excess = (pairs + _PRIOR_PAIRS * math.exp(_PRIOR_VARIANCE)) / (even_pairs + _PRIOR_PAIRS)
            variance = min(max(math.log(excess), _LEAST_VARIANCE), _MOST_VARIANCE)
        means = depths * expected.rates
        deviations = np.sqrt(means * (1 - expected.rates) + means**2 * variance)
        high = np.flatnonzero((counts > 1) & (counts > means + 3 * deviations))
        surprises = surprise(counts[high], depths[high], expected.where(high), variance)
        odds_against = _LIKELY_TRUE * tests / max(int((surprises >= _SURELY_TRUE).sum()), 1)
        explained = np.ones(len(counts), bool)
        explained[high] = surprises < np.clip(math.log(max(odds_against, 1)), UNLIKELY, _SURELY_TRUE)
        if round_number > 1 and abs(variance - previous_variance) < 0.02:
            break
        are_errors = explained
    return variance, expected


# Substitutions


class BasesByQuality:
    """How many bases of each class of quality were counted at each position."""

    def __init__(self, depth: NDArray[np.uint32], poor: NDArray[np.uint64]) -> None:
        self.depth = depth
        self._poor = poor  # the counts of all classes but the best, in CLASS_BITS bits each

    def by_class(self, positions: NDArray[Any]) -> Floats:
        packed = self._poor[positions]
        counts = np.empty((len(positions), _CLASS_COUNT))
        for number in range(_CLASS_COUNT - 1):
            counts[:, number] = packed >> np.uint64(CLASS_BITS * number) & np.uint64((1 << CLASS_BITS) - 1)
        counts[:, -1] = np.maximum(self.depth[positions] - counts[:, :-1].sum(axis=1), 0)
        return counts

    def mean_rate(self, positions: NDArray[Any], class_rates: Floats) -> Floats:
        counts = self.by_class(positions)
        return np.asarray(counts @ class_rates / np.maximum(counts.sum(axis=1), 1))

    def with_ceilings(self, positions: NDArray[Any], rates: Floats) -> ErrorRates:
        return _with_ceilings(rates, self.mean_rate(positions, _STATED_RATES), _HIGHEST_SUBSTITUTION_RATE)


class Haplotypes(NamedTuple):
    """Three sequences of the region, as base numbers."""

    reference: NDArray[np.uint8]
    consensus: NDArray[np.uint8]
    minority: NDArray[np.uint8]  # the second commonest base where many reads have it, and else the commonest


class SubstitutionErrors:
    """The model for one region. `alleles` are all that its reads show, and `by_class` their counts by base quality."""

    def __init__(
        self, bases: BasesByQuality, haplotypes: Haplotypes, alleles: NDArray[np.int64], by_class: NDArray[Any]
    ) -> None:
        self._bases = bases
        self._rates = _SubstitutionRates(bases, haplotypes, alleles, by_class)
        self._learn_from_good_bases = partial(
            _SubstitutionRates, bases, haplotypes, alleles, by_class * ~_IS_LOW_QUALITY, are_sparse=True
        )
        self.surprise_in_codon = self._rates.surprise_in_codon

    def surprise(self, alleles: NDArray[np.int64], by_class: NDArray[Any]) -> Floats:
        """Bases of low quality bring most errors, so an allele is tested without them.

        A site with many such bases gets the better of two other tests: one with all its bases, and one of its good
        bases against rates learned from good bases alone.
        """
        bases = self._bases.by_class(alleles >> 2)
        good_counts = by_class * ~_IS_LOW_QUALITY
        good_bases = bases * ~_IS_LOW_QUALITY
        surprises = self._rates.surprise(alleles, good_counts, good_bases)
        noisy = np.flatnonzero(bases @ _IS_LOW_QUALITY > _NOISY_SHARE * bases.sum(axis=1))
        if len(noisy):
            of_all = self._rates.surprise(alleles[noisy], by_class[noisy], bases[noisy])
            of_good = self._learn_from_good_bases().surprise(alleles[noisy], good_counts[noisy], good_bases[noisy])
            has_enough_good = good_counts[noisy].sum(axis=1) >= _FEWEST_GOOD_BASES
            surprises[noisy] = np.maximum(of_all, (of_good - _SECOND_TEST) * has_enough_good)
        return surprises


class _SubstitutionRates:
    """A rate is that of the class of quality, times a factor for the true base, its neighbours and the base read."""

    def __init__(
        self,
        bases: BasesByQuality,
        haplotypes: Haplotypes,
        alleles: NDArray[np.int64],
        by_class: NDArray[Any],
        are_sparse: bool = False,
    ) -> None:
        """Where errors `are_sparse`, a few true minorities would outweigh them all, so those are left out sooner."""
        reference, consensus, _ = haplotypes
        self._bases = bases
        self._haplotypes = haplotypes
        self._class_rates = _STATED_RATES / 3
        self._change_factors = np.ones((_CONTEXTS, 4))

        # Errors back to the reference's base are not counted, so only positions with that base can be learned from.
        training = np.flatnonzero((bases.depth > 0) & (consensus == reference) & (reference != NO_BASE))
        training = training[:: len(training) // _POSITIONS_TO_LEARN_FROM + 1]
        contexts = _contexts(training, consensus)
        training_bases = bases.by_class(training)
        bases_by_context = np.column_stack([np.bincount(contexts, column, _CONTEXTS) for column in training_bases.T])
        share_of_other_reads = 1 - 1 / bases.depth[training]

        is_training = np.zeros(len(reference), bool)
        is_training[training] = True
        chosen = is_training[alleles >> 2]
        alleles, by_class = alleles[chosen], by_class[chosen]
        positions = alleles >> 2
        counts = by_class.sum(axis=1)
        depths = bases.depth[positions]
        changes = 4 * _contexts(positions, consensus) + (alleles & 3)
        class_shares = bases.by_class(positions) / depths[:, None]
        stated = class_shares @ _STATED_RATES

        def fit(are_errors: NDArray[np.bool_]) -> tuple[ErrorRates, float]:
            weights = (self._change_factors * _IS_CHANGE).sum(axis=1)
            self._class_rates = (are_errors @ by_class + 1) / (weights @ bases_by_context + 3 / _STATED_RATES)
            errors = np.bincount(changes, counts * are_errors, 4 * _CONTEXTS)
            expected_errors = ((bases_by_context @ self._class_rates)[:, None] * _IS_CHANGE).ravel()
            self._change_factors = _change_factors(errors, expected_errors)
            squares = np.bincount(contexts, (training_bases @ self._class_rates) ** 2 * share_of_other_reads, _CONTEXTS)
            rates = class_shares @ self._class_rates * self._change_factors.ravel()[changes]
            even_pairs = squares @ (self._change_factors**2 * _IS_CHANGE).sum(axis=1)
            return _with_ceilings(rates, stated, _HIGHEST_SUBSTITUTION_RATE), float(even_pairs)

        tests = 3 * len(training) if are_sparse else np.inf
        self._variance, _ = _fit_in_rounds(counts, depths, (counts < 2) | (counts < depths / 5), fit, tests)

    def surprise(self, alleles: NDArray[np.int64], by_class: NDArray[Any], bases: Floats) -> Floats:
        """An error may run on from the majority's neighbouring base or from a minority's, so the higher rate counts."""
        reference, consensus, minority = self._haplotypes
        positions, read = alleles >> 2, alleles & 3
        true = np.where(consensus[positions] == read, reference[positions], consensus[positions])
        factors = np.maximum(
            self._change_factors[_contexts(positions, consensus, true), read],
            self._change_factors[_contexts(positions, minority, true), read],
        )
        counts, depths = by_class.sum(axis=1), bases.sum(axis=1)
        rates = bases @ self._class_rates / np.maximum(depths, 1) * factors
        return surprise(counts, depths, self._bases.with_ceilings(positions, rates), self._variance)

    def surprise_in_codon(self, positions: NDArray[Any], counts: NDArray[Any], depths: NDArray[Any]) -> Floats:
        """The surprise of each triplet, against the likeliest error at any of its three positions."""
        flat = positions.ravel()
        highest_factors = (self._change_factors * _IS_CHANGE).max(axis=1)
        contexts = _contexts(flat, self._haplotypes.consensus)
        rates = self._bases.mean_rate(flat, self._class_rates) * highest_factors[contexts]
        worst = 3 * np.arange(len(positions)) + rates.reshape(-1, 3).argmax(axis=1)
        return surprise(counts, depths, self._bases.with_ceilings(flat[worst], rates[worst]), self._variance)


def _contexts(
    positions: NDArray[Any], sequence: NDArray[np.uint8], true: NDArray[np.uint8] | None = None
) -> NDArray[np.intp]:
    """The number of each position's context in a sequence. `true` replaces the middle base."""
    left, middle, right = (sequence.take(positions + step, mode="clip") & 3 for step in (-1, 0, 1))
    return np.asarray(16 * left + 4 * (middle if true is None else true & 3) + right, np.intp)


def _change_factors(errors: NDArray[Any], expected: Floats) -> Floats:
    """The errors seen over those expected, for each context and base read. Each grouping refines the one before."""
    factors = np.ones(len(errors))
    for groups, weight in _GROUPINGS:
        factors *= ((np.bincount(groups, errors) + weight) / (np.bincount(groups, expected * factors) + weight))[groups]
    return factors.reshape(_CONTEXTS, 4)


# Indels


def indel_surprise(bases: BasesByQuality, consensus: NDArray[np.uint8], indels: NDArray[Any]) -> Floats:
    """The surprise of each row of `pileup.INDEL`.

    Indels in homopolymers have one table of rates, and all others a second. Its rows are insertions and then deletions
    by size, and its columns the length of the repeat. Homopolymers are the sample's, which may not be the reference's.
    """
    size = indels["size"]
    is_deletion = indels["base"] < 0
    first = np.minimum(indels["position"], len(consensus) - 1)
    run_starts, run_lengths = _repeats(consensus, 1)

    def run_at(positions: NDArray[Any], base: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The length of the homopolymer at each position, or 0 if it is of another base; and its end."""
        positions = np.minimum(positions, len(consensus) - 1)
        run = run_starts.searchsorted(positions, "right") - 1
        return run_lengths[run] * (consensus[positions] == base), run_starts[run] + run_lengths[run]

    def column_of_run_at(positions: NDArray[Any]) -> NDArray[np.int64]:
        return np.minimum(run_at(positions, consensus[positions])[0], _LONGEST_REPEAT) - 1

    shortened_run, run_end = run_at(first, consensus[first])
    lengthened_run = np.maximum(run_at(first, indels["base"])[0], run_at(first + 1, indels["base"])[0])
    run_length = np.where(is_deletion, shortened_run * (first + size <= run_end), lengthened_run)
    in_run = run_length > 0
    placements = np.maximum(indels["right"] - indels["left"] - size, 1)
    rows = is_deletion * _LONGEST_INDEL + np.minimum(size, _LONGEST_INDEL) - 1
    cells = rows * _LONGEST_REPEAT + np.minimum(np.where(in_run, run_length, placements), _LONGEST_REPEAT) - 1

    surprises = np.empty(len(indels))
    exposure = np.stack([_exposure(bases.depth[run_starts], run_lengths)] * 2 * _LONGEST_INDEL, axis=1)
    surprises[in_run], rates = _fit_indel_table(bases, indels[in_run], first[in_run], cells[in_run], exposure, 0)
    if not in_run.all():
        # Neighbouring homopolymers that each lose a base read as one deletion across their border.
        last = np.minimum(first + size - 1, len(consensus) - 1)
        one_base_lost = rates[_LONGEST_INDEL]
        both_slip = one_base_lost[column_of_run_at(first)] * one_base_lost[column_of_run_at(last)]
        both_slip *= is_deletion & (size < _LONGEST_INDEL)
        exposure = np.stack(_exposure_outside_runs(bases, consensus, run_starts, run_lengths) * 2, axis=1)
        rest = ~in_run
        surprises[rest], _ = _fit_indel_table(bases, indels[rest], first[rest], cells[rest], exposure, both_slip[rest])
    return surprises


def _repeats(consensus: NDArray[np.uint8], size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each different deletion of this size: its first placement, and how many it has. Size 1 gives the homopolymers."""
    starts = np.flatnonzero(np.append(True, consensus[size:] != consensus[:-size]))
    return starts, np.diff(starts, append=max(len(consensus) - size + 1, 1))


def _exposure(depths: NDArray[np.uint32], lengths: NDArray[np.int64]) -> Floats:
    """The chances for an error, by length of repeat: the reads over such repeats, and the pairs of reads over one."""
    reads = depths.astype(np.float64)
    columns = np.minimum(lengths, _LONGEST_REPEAT) - 1
    return np.stack([np.bincount(columns, weights, _LONGEST_REPEAT) for weights in (reads, reads * (reads - 1))])


def _exposure_outside_runs(
    bases: BasesByQuality, consensus: NDArray[np.uint8], run_starts: NDArray[np.int64], run_lengths: NDArray[np.int64]
) -> list[Floats]:
    """`_exposure` for each size of indel. A single base that lengthens no homopolymer may be inserted anywhere."""
    exposures = [_exposure(bases.depth, np.ones(len(consensus), np.int64))]
    for size in range(2, _LONGEST_INDEL + 1):
        starts, placements = _repeats(consensus, size)
        is_long_enough = run_lengths >= size
        in_runs = _exposure(bases.depth[run_starts[is_long_enough]], run_lengths[is_long_enough] - size + 1)
        exposures.append(np.maximum(_exposure(bases.depth[starts], placements) - in_runs, 0))
    return exposures


def _fit_indel_table(
    bases: BasesByQuality,
    indels: NDArray[Any],
    positions: NDArray[Any],
    cells: NDArray[Any],
    exposure: Floats,
    extra_rates: Floats | int,
) -> tuple[Floats, Floats]:
    """Each indel's surprise, and the table of rates.

    `cells` has each indel's cell of the table. `exposure` is two tables of that shape: the reads, and their pairs.
    """
    exposed, pairs = exposure
    counts, depths = indels["count"], indels["depth"]
    one_site = max(float(bases.depth.sum()) / max(int(np.count_nonzero(bases.depth)), 1), 1.0)  # the mean depth
    stated = bases.mean_rate(positions, _STATED_RATES)
    rates = np.empty(exposed.shape)

    def fit(are_errors: NDArray[np.bool_]) -> tuple[ErrorRates, float]:
        errors = np.bincount(cells, counts * are_errors, exposed.size).reshape(exposed.shape)
        reads = np.maximum(exposed - np.bincount(cells, depths * ~are_errors, exposed.size).reshape(exposed.shape), 0)
        # Long repeats are few, so each length has a prior with the weight of one site: twice the odds of the last.
        prior = np.full(exposed.shape, _RAREST_INDEL)
        for column in range(_LONGEST_REPEAT):
            if column:
                prior[:, column] = 2 * rates[:, column - 1] / (1 + rates[:, column - 1])
            rates[:, column] = (errors[:, column] + one_site * prior[:, column]) / (reads[:, column] + one_site)
        # An indel's rate is learned from the other sites. Half an error is added, so that no rate is 0.
        errors_elsewhere = errors.ravel()[cells] - counts * are_errors + one_site * prior.ravel()[cells] + 0.5
        reads_elsewhere = np.maximum(reads.ravel()[cells] - depths * are_errors, 0) + one_site + 0.5
        indel_rates = np.minimum(errors_elsewhere / reads_elsewhere + extra_rates, _HIGHEST_INDEL_RATE)
        return _with_ceilings(indel_rates, stated, _HIGHEST_INDEL_RATE), float((rates**2 * pairs).sum())

    variance, expected = _fit_in_rounds(counts, depths, np.ones(len(indels), bool), fit)
    return surprise(counts, depths, expected, variance), rates
