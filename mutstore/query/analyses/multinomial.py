"""Multinomial logistic growth: the log odds of each value against a reference are a straight line in time.

The fit is by plain maximum likelihood. Where that has no finite answer, or a very loose one, a value gets a reason in
place of a number.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.query.analyses.logistic import BORROWED_FREEDOM
from mutstore.query.analyses.statistics import Floats, t_95

FEWEST_SAMPLES, FEWEST_DAYS, SHORTEST_SPAN = 10, 3, 7
NEVER_MET = "too little overlap in time with the reference"

_FEWEST_TOGETHER = 3  # samples of a value, and of the reference, between the other's first and last day
_MOST_FITTED = 100  # values; the work grows with the cube of their number
_LOOSEST = 1.0  # half an interval's width, in log odds a week
_CLUSTERS = (1, 7, 14)  # days
_A_MONDAY = 4  # as a day number
_MOST_STEPS = 200
_SETTLED = 1e-10  # the gain in log likelihood at which a climb ends
_LONGEST_STEP = 10  # in log odds, at the mean date or over one standard deviation of the dates


class Advantages(NamedTuple):
    """Each has an element for each value. The numbers are in log odds a week, and NaN where there is a reason."""

    growth: Floats
    low: Floats
    high: Floats
    reasons: list[str]


def growth_advantages(counts: Floats, days: NDArray[np.int64], reference: int) -> Advantages:
    """`counts` has a row for each of `days`, which rise, and a column for each value."""
    reasons = _reasons_not_to_fit(counts, days, reference)
    estimates = np.full((3, len(reasons)), np.nan)
    if others := [value for value, reason in enumerate(reasons) if not reason]:
        # Leaving a value out changes no odds between the rest.
        fitted = counts[:, [reference, *others]]
        sampled = fitted.any(axis=1)
        growth, margin = _fit(fitted[sampled], days[sampled])
        estimates[:, others] = np.where(margin <= _LOOSEST, [growth, growth - margin, growth + margin], np.nan)
        for value in others:
            reasons[value] = "too uncertain" if np.isnan(estimates[0, value]) else ""
    return Advantages(estimates[0], estimates[1], estimates[2], reasons)


def _reasons_not_to_fit(counts: Floats, days: NDArray[np.int64], reference: int) -> list[str]:
    sizes, seen = counts.sum(axis=0), counts > 0
    reasons = np.full(len(sizes), "", object)
    if len(days):
        first, last = days[seen.argmax(axis=0)], days[::-1][seen[::-1].argmax(axis=0)]
        reasons[last - first < SHORTEST_SPAN] = "seen within one week"
    reasons[seen.sum(axis=0) < FEWEST_DAYS] = f"seen on under {FEWEST_DAYS} days"
    reasons[sizes < FEWEST_SAMPLES] = f"under {FEWEST_SAMPLES} samples dated to a day"
    if reasons[reference]:
        reasons[reasons == ""] = f"the reference has too little data: {reasons[reference]}"
    else:
        # Without this, any steeper change may fit better still, or the answer rest on a chain of other values.
        during = (days[:, None] > first) & (days[:, None] < last)
        within_reference, reference_within = during[:, reference] @ counts, counts[:, reference] @ during
        reasons[(reasons == "") & (np.minimum(within_reference, reference_within) < _FEWEST_TOGETHER)] = NEVER_MET
        usable = np.flatnonzero(reasons == "")
        reasons[usable[np.argsort(-sizes[usable], kind="stable")][_MOST_FITTED:]] = (
            f"not among the {_MOST_FITTED} commonest"
        )
    reasons[reference] = "reference"
    return list(reasons)


def _fit(counts: Floats, days: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """The weekly growth of each column against the first, and half the width of its 95% interval."""
    totals = counts.sum(axis=1)
    centred = days - np.average(days, weights=totals)
    spread = np.sqrt(np.average(centred**2, weights=totals))
    design = np.array([np.ones(len(days)), centred / spread]).T
    try:
        lines = _climb(counts, design)
        expected = np.exp(_log_shares(lines, design))[:, 1:]
        covariance = np.linalg.inv(_information(expected, totals, design)).astype(np.float64)
    except np.linalg.LinAlgError:
        return np.full(counts.shape[1] - 1, np.nan), np.full(counts.shape[1] - 1, np.nan)
    margins = _margins(counts[:, 1:], totals, expected, design, covariance, days)
    return lines[1] * 7 / spread, margins * 7 / spread


def _climb(counts: Floats, design: Floats) -> Floats:
    """The best intercepts and slopes, as two rows, by Newton's method with halved steps."""
    totals, sizes = counts.sum(axis=1), counts.sum(axis=0)
    lines = np.array([np.log(sizes[1:] / sizes[0]), np.zeros(len(sizes) - 1)])
    log_shares = _log_shares(lines, design)
    for _ in range(_MOST_STEPS):
        expected = np.exp(log_shares[:, 1:])
        gradient = (design.T @ (counts[:, 1:] - totals[:, None] * expected)).ravel()
        step = np.linalg.solve(_information(expected, totals, design), gradient)
        if abs(gradient @ step) < _SETTLED * totals.sum() ** 0.5:
            return lines
        step = step.reshape(lines.shape) * min(1, _LONGEST_STEP / np.abs(step).max())
        for _ in range(_MOST_STEPS):
            reached = _log_shares(lines + step, design)
            if (counts * (reached - log_shares)).sum() >= 0:
                break
            step /= 2
        lines, log_shares = lines + step, reached
    raise np.linalg.LinAlgError("the fit did not settle")


def _log_shares(lines: Floats, design: Floats) -> Floats:
    odds = np.hstack([np.zeros((len(design), 1)), design @ lines])
    odds -= odds.max(axis=1, keepdims=True)
    return np.asarray(odds - np.log(np.exp(odds).sum(axis=1, keepdims=True)))


def _information(expected: Floats, totals: Floats, design: Floats) -> Floats:
    """Fisher's, over all intercepts and then all slopes."""

    def block(weights: Floats) -> Floats:
        return np.diag(weights @ expected) - (expected.T * weights) @ expected

    level, mixed, slope = (block(totals * design[:, 1] ** power) for power in range(3))
    return np.block([[level, mixed], [mixed, slope]])


def _margins(
    counts: Floats, totals: Floats, expected: Floats, design: Floats, covariance: Floats, days: NDArray[np.int64]
) -> Floats:
    """Half of each slope's interval, widened by how much more whole days, or whole weeks, pull on it than by chance.

    Samples come in outbreaks and batches, so they are not independent. This is a sandwich estimate with days, weeks or
    fortnights as clusters, whichever gives most, and never less than independent samples would give.
    """
    values = counts.shape[1]
    residuals = counts - totals[:, None] * expected
    clusters = [np.unique((days - _A_MONDAY) // length, return_index=True)[1] for length in _CLUSTERS]
    margins = np.zeros(values)
    for value in range(values):
        variance = covariance[values + value, values + value]
        # How far one more sample of each value on each day would move this slope.
        pull = design @ covariance[values + value].reshape(2, values)
        weighted = totals[:, None] * expected * (pull - (expected * pull).sum(axis=1, keepdims=True))
        of_days = (pull * residuals).sum(axis=1), (pull * weighted).sum(axis=1)
        absorbed_of_days = np.hstack([weighted, weighted * design[:, 1:]])
        widths = []
        for starts in clusters:
            seen, by_chance, absorbed = (np.add.reduceat(each, starts) for each in (*of_days, absorbed_of_days))
            # The fit bends towards each cluster, which hides this much of its scatter.
            left = by_chance - ((absorbed @ covariance) * absorbed).sum(axis=1)
            telling = left > 1e-6 * variance
            scatter = (seen**2 * by_chance)[telling] @ (1 / left[telling])
            freedom = max(variance**2 / (by_chance**2).sum() - 2, 0) + BORROWED_FREEDOM
            widths.append(t_95(freedom) * np.sqrt(max(scatter, variance)))
        margins[value] = max(widths) if variance > 0 else np.nan
    return margins
