"""Logistic growth, fitted to many series at once by Firth's penalised likelihood.

The penalty keeps a slope finite where a mutation is absent and then fixed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.query.analyses.statistics import Floats

_MOST_STEPS = 200
_SETTLED = 1e-9  # the gain in log likelihood at which a climb ends
_LONGEST_STEP = 5  # in log odds
# A dispersion is never taken below 1 or below that of its peers, so it is surer than its own periods would make it.
BORROWED_FREEDOM = 4
_FEWEST_PEERS = 5


class CountSeries(NamedTuple):
    """A row for each mutation and a column for each period. Each row must be covered at two times or more."""

    carriers: Floats
    covered: Floats
    times: Floats  # of each period

    def rows(self, chosen: NDArray[np.intp]) -> "CountSeries":
        return CountSeries(self.carriers[chosen], self.covered[chosen], self.times)


class GrowthFit(NamedTuple):
    intercept: Floats
    slope: Floats
    evidence: Floats  # twice the log likelihood ratio against no growth
    dispersion: Floats  # Pearson's chi-square for each degree of freedom
    freedom: Floats


def fit_growth(series: CountSeries) -> GrowthFit:
    carriers, covered, times = series
    count, among = carriers.sum(axis=1), covered.sum(axis=1)
    level = np.log((count + 1) / (among - count + 1))  # the penalised best with no slope
    flat = np.zeros(len(level))
    intercept, slope, height = _climb(series, level, flat, free_slope=True)
    evidence = 2 * np.maximum(height - _surface(series, level, flat, False)[0], 0)
    share = curve(intercept, slope, times)
    variance = covered * share * (1 - share)
    # Where far less than one carrier is expected, a stray one would swamp the sum. Such a period counts only in part.
    floored = np.maximum(variance, 0.1)
    pearson, expected = ((carriers - covered * share) ** 2 / floored).sum(axis=1), (variance / floored).sum(axis=1) - 2
    return GrowthFit(
        intercept, slope, evidence, pearson / np.maximum(expected, 1), np.count_nonzero(covered, axis=1) - 2.0
    )


def curve(intercept: Floats, slope: Floats, times: Floats) -> Floats:
    from scipy.special import expit

    return np.asarray(expit(intercept[:, None] + slope[:, None] * times))


def moderated(fit: GrowthFit, sizes: Floats) -> GrowthFit:
    """Raises each dispersion to 1, and to the median of the series whose sizes lie within the same power of four.

    One cluster in the last period fits a steep curve perfectly. Only its peers show that clusters are common.
    """
    dispersion, bands = np.maximum(fit.dispersion, 1), np.log2(sizes) // 2
    for band in np.unique(bands):
        if np.count_nonzero(peers := bands == band) >= _FEWEST_PEERS:
            dispersion[peers] = np.maximum(dispersion[peers], np.median(dispersion[peers]))
    return fit._replace(dispersion=dispersion, freedom=fit.freedom + BORROWED_FREEDOM)


def p_values(fit: GrowthFit) -> Floats:
    """Two-sided, by the quasi-likelihood F test."""
    from scipy.special import fdtrc

    return np.asarray(fdtrc(1, fit.freedom, fit.evidence / fit.dispersion))


def slope_interval(series: CountSeries, fit: GrowthFit) -> tuple[Floats, Floats]:
    """The slopes that the same test would not reject at 5%."""
    from scipy.special import stdtrit

    reach = stdtrit(fit.freedom, 0.975) * np.sqrt(fit.dispersion)
    return _profile_end(series, fit, reach, -1), _profile_end(series, fit, reach, 1)


def _profile_end(series: CountSeries, fit: GrowthFit, reach: Floats, sign: int) -> Floats:
    """The root of the deviance is nearly straight in the slope, so Newton's method is quick. A bracket guards it."""
    top = _surface(series, fit.intercept, fit.slope, False)[0]
    share = curve(fit.intercept, fit.slope, series.times)
    _, centre, spread = _moments(series.covered * share * (1 - share), series.times)
    distance = reach / np.sqrt(spread)
    near, far, left = np.zeros(len(top)), np.full(len(top), np.inf), np.arange(len(top))
    for _ in range(_MOST_STEPS):
        if not len(left):
            break
        unsettled_series, tried = series.rows(left), distance[left]
        start = fit.intercept[left] - sign * tried * centre[left]
        intercept, slope, height = _climb(unsettled_series, start, fit.slope[left] + sign * tried, free_slope=False)
        root = np.sqrt(2 * np.maximum(top[left] - height, 0))
        short = reach[left] - root
        near[left], far[left] = np.where(short > 0, tried, near[left]), np.where(short > 0, far[left], tried)
        with np.errstate(all="ignore"):
            newton = tried - sign * short * root / _surface(unsettled_series, intercept, slope, False)[1]
        ceiling = np.minimum(far[left], 3 * tried)
        step = np.where((newton > near[left]) & (newton < ceiling), newton, (near[left] + ceiling) / 2)
        unsettled = (np.abs(short) > 1e-4) & (ceiling - near[left] > 1e-6 * tried)
        left = left[unsettled]
        distance[left] = step[unsettled]
    return fit.slope + sign * distance


def _climb(series: CountSeries, intercept: Floats, slope: Floats, free_slope: bool) -> Floats:
    """The best intercept, slope and penalised log likelihood, by Fisher scoring with halved steps."""
    point = np.array([intercept, slope])
    state = _surface(series, intercept, slope, free_slope)
    left, stride = np.arange(len(slope)), np.ones(len(slope))
    for _ in range(_MOST_STEPS):
        left = left[state[2, left] * stride[left] > _SETTLED]
        if not len(left):
            break
        tried = point[:, left] + stride[left] * state[3:, left]
        reached = _surface(series.rows(left), tried[0], tried[1], free_slope)
        better = reached[0] > state[0, left]
        point[:, left[better]], state[:, left[better]] = tried[:, better], reached[:, better]
        stride[left] = np.where(better, np.minimum(2 * stride[left], 1), stride[left] / 2)
    return np.array([*point, state[0]])


def _surface(series: CountSeries, intercept: Floats, slope: Floats, free_slope: bool) -> Floats:
    """The height, its gradient along the slope, the gain that the next step promises, and that step's two parts."""
    carriers, covered, times = series
    odds = intercept[:, None] + slope[:, None] * times
    lesser = np.exp(-np.minimum(np.abs(odds), 300))
    greater = 1 / (1 + lesser)
    share, variance = np.where(odds > 0, greater, lesser * greater), lesser * greater**2
    weights = covered * variance
    total, centre, spread = _moments(weights, times)
    likelihood = (carriers * odds - covered * (np.maximum(odds, 0) - np.log(greater))).sum(axis=1)
    leverage = weights * (1 / total[:, None] + (times - centre[:, None]) ** 2 / spread[:, None])
    residuals = carriers - covered * share + leverage * (0.5 - share)
    along_level, along_slope = residuals.sum(axis=1), (residuals * times).sum(axis=1)
    # The penalty acts as that many more samples, and a step that ignored them would overshoot.
    stiffness, pivot, inertia = _moments(weights + leverage * variance, times)
    turn = (along_slope - pivot * along_level) / inertia * free_slope
    lift = along_level / stiffness
    longest = np.maximum(np.abs(lift), np.abs(turn) * np.sqrt(inertia / stiffness))
    turn, lift = np.array([turn, lift]) * _LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)
    lift -= pivot * turn
    height = likelihood + (np.log(total) + np.log(spread)) / 2
    return np.array([height, along_slope, lift * along_level + turn * along_slope, lift, turn])


def _moments(weights: Floats, times: Floats) -> tuple[Floats, Floats, Floats]:
    total = weights.sum(axis=1)
    centre = (weights * times).sum(axis=1) / total
    return total, centre, (weights * (times - centre[:, None]) ** 2).sum(axis=1)
