"""Intervals for proportions."""

from math import sqrt
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def proportion(count: int, covered: int) -> tuple[float, float, float] | tuple[None, None, None]:
    """count / covered and its Wilson 95% interval; undefined when nobody is covered."""
    if not covered:
        return None, None, None
    centre = (count + _Z**2 / 2) / (covered + _Z**2)
    half = _Z * sqrt(count * (covered - count) / covered + _Z**2 / 4) / (covered + _Z**2)
    return count / covered, centre - half if count else 0.0, centre + half if count < covered else 1.0
