"""Intervals for proportions, and control of false discoveries."""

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


def benjamini_hochberg(p_values: Floats) -> Floats:
    """The lowest false discovery rate at which each would be reported. NaN is no test, and stays NaN."""
    tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tests][::-1]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(p_values[order] * tests / np.arange(tests, 0, -1))
    return adjusted
