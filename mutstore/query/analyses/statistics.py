"""Intervals for proportions, control of false discoveries, and tests of two-by-two tables."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

Z_95 = NormalDist().inv_cdf(0.975)


def shares(counts: ArrayLike, covered: ArrayLike) -> Floats:
    """NaN where nobody is covered."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.true_divide(counts, covered))


def proportions(counts: ArrayLike, covered: ArrayLike) -> tuple[Floats, ...]:
    """counts / covered and the ends of its Wilson 95% interval; NaN where nobody is covered."""
    count, among = np.asarray(counts, np.float64), np.asarray(covered, np.float64)
    share = shares(count, among)
    centre = (count + Z_95**2 / 2) / (among + Z_95**2)
    half = Z_95 * np.sqrt(share * (among - count) + Z_95**2 / 4) / (among + Z_95**2)
    return share, np.where(share == 0, 0, centre - half), np.where(share == 1, 1, centre + half)


def proportion(count: int, covered: int) -> tuple[Any, ...]:
    return tuple(map(float, proportions(count, covered))) if covered else (None, None, None)


def t_95(freedom: float) -> float:
    """Student's t for a 95% interval, to 0.001 from 4 degrees of freedom on.

    This is Fisher's series, since importing SciPy takes longer than the question that needs it.
    """
    z = Z_95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def benjamini_hochberg(p_values: Floats) -> Floats:
    """The lowest false discovery rate at which each would be reported. NaN is no test, and stays NaN."""
    tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tests][::-1]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(p_values[order] * tests / np.arange(tests, 0, -1))
    return adjusted


# Many two-by-two tables at once. The rows are sides A and B, and the columns carriers and others: a b, c d.


_TIE = 1e-7  # tables whose log probabilities differ by less are equally likely
_SHIFT = np.array([[1.0], [-1.0], [-1.0], [1.0]])  # keeps the margins


def two_by_two(count_a: ArrayLike, covered_a: ArrayLike, count_b: ArrayLike, covered_b: ArrayLike) -> Floats:
    """A column for each table."""
    cells = [count_a, np.subtract(covered_a, count_a), count_b, np.subtract(covered_b, count_b)]
    return np.array(cells, np.float64).reshape(4, -1)


def fisher_log_p(tables: Floats) -> Floats:
    """Fisher's two-sided exact test at any size. As a logarithm, so that the very small stay in order."""
    from scipy.special import gammaln

    def log_weight(cells: Floats) -> Floats:
        return np.asarray(-gammaln(cells + 1).sum(axis=0))

    a, b, c, d = tables
    low = np.where(a * d > b * c, _mirrored(tables), tables)  # now a is at most what the margins lead one to expect
    seen_weight, furthest = log_weight(low), np.minimum(low[1], low[2])
    # The other tail starts at the first shift that is no likelier than the table seen.
    likelier, start = np.zeros_like(seen_weight), furthest + 1
    while (start - likelier > 1).any():
        middle = np.ceil((likelier + start) / 2)
        in_tail = log_weight(low + _SHIFT * middle) <= seen_weight + _TIE
        likelier, start = np.where(in_tail, likelier, middle), np.where(in_tail, middle, start)
    high = _mirrored(low + _SHIFT * np.minimum(start, furthest))
    tails = _lower_tail(low) + np.exp(
        np.where(start > furthest, -np.inf, log_weight(high) - seen_weight)
    ) * _lower_tail(high)
    margins = -log_weight(np.array([a + b, c + d, a + c, b + d])) - gammaln(a + b + c + d + 1)
    return np.where(start == 1, 0, np.minimum(margins + seen_weight + np.log(tails), 0))


def odds_ratios(tables: Floats) -> tuple[Floats, Floats, Floats]:
    """A's odds over B's, with Cornfield's 95% interval. NaN is a ratio that is undefined, or an end with no bound."""
    a, b, c, d = tables
    defined = np.array([a + b, c + d, a + c, b + d]).all(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Adding a half to each cell would turn the ratio round when one side is much the smaller.
        padding = np.array([a + b, a + b, c + d, c + d]) / tables.sum(axis=0) * ~tables.all(axis=0)
        ends = _lower_end(tables), 1 / _lower_end(_mirrored(tables))
        estimates = np.array([np.clip(_cross_ratio(tables + padding), *ends), *ends])
    ratio, low, high = np.where(defined & np.isfinite(estimates), estimates, np.nan)
    return ratio, low, high


def _mirrored(tables: Floats) -> Floats:
    return tables[[1, 0, 3, 2]]


def _cross_ratio(tables: Floats) -> Floats:
    return np.asarray(tables[0] * tables[3] / (tables[1] * tables[2]))


def _lower_tail(tables: Floats) -> Floats:
    """The probability of this a or less, over that of this a."""
    sums = np.ones(tables.shape[1])
    left, term = np.arange(len(sums)), sums.copy()
    while len(left):
        a, b, c, d = tables
        term = term * a * d / ((b + 1) * (c + 1))
        sums[left] += term
        matters = term > 1e-17
        left, term, tables = left[matters], term[matters], tables[:, matters] - _SHIFT
    return sums


def _lower_end(tables: Floats) -> Floats:
    """The ratio of the expected table from which the one seen just differs, by chi-square with Yates's correction."""
    near, far = np.zeros(tables.shape[1]), np.minimum(tables[0], tables[3])
    for _ in range(45):
        middle = (near + far) / 2
        differs = (middle - 0.5) * np.sqrt((1 / (tables - _SHIFT * middle)).sum(axis=0)) > Z_95
        near, far = np.where(differs, near, middle), np.where(differs, middle, far)
    return _cross_ratio(tables - _SHIFT * far)


_LEAST_GAP = 0.1
BEYOND_CHANCE = np.log(0.001)


def coverage_differs(tables: Floats) -> NDArray[np.bool_]:
    """For tables of read and unread samples: whether the shares read lie well apart, and beyond chance."""
    a, b, c, d = tables
    differs = np.abs(shares(a, a + b) - shares(c, c + d)) >= _LEAST_GAP
    differs[differs] = fisher_log_p(tables[:, differs]) < BEYOND_CHANCE
    return differs
