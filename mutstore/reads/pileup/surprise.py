"""How far a count of reads lies beyond what sequencing errors give.

Errors are not spread evenly: on the scale of log odds, a site's own rate is taken to lie normally around the rate that
is expected there, up to a ceiling. A count's surprise is the log of a likelihood ratio, and e to its negative bounds
the chance of so many errors.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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


class Expected(NamedTuple):
    """The error rate of each of some alleles."""

    rates: Floats
    ceilings: Floats

    def where(self, chosen: NDArray[Any]) -> "Expected":
        return Expected(self.rates[chosen], self.ceilings[chosen])


def surprise(counts: NDArray[Any], depths: NDArray[Any], expected: Expected, variance: float) -> Floats:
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
    fit: Callable[[NDArray[np.bool_]], tuple[Expected, float]],
    tests: float = math.inf,
) -> tuple[float, Expected]:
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
