"""Intervals for proportions."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Z = NormalDist().inv_cdf(0.975)


def shares(counts: ArrayLike, covered: ArrayLike) -> NDArray[np.float64]:
    """NaN where nobody is covered."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.true_divide(counts, covered))


def proportions(counts: ArrayLike, covered: ArrayLike) -> tuple[NDArray[np.float64], ...]:
    """counts / covered and the ends of its Wilson 95% interval; NaN where nobody is covered."""
    count, among = np.asarray(counts, np.float64), np.asarray(covered, np.float64)
    share = shares(count, among)
    centre = (count + _Z**2 / 2) / (among + _Z**2)
    half = _Z * np.sqrt(share * (among - count) + _Z**2 / 4) / (among + _Z**2)
    return share, np.where(share == 0, 0, centre - half), np.where(share == 1, 1, centre + half)


def proportion(count: int, covered: int) -> tuple[Any, ...]:
    return tuple(map(float, proportions(count, covered))) if covered else (None, None, None)
