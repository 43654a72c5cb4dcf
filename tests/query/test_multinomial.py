"""The multinomial fit, against a general optimiser and on simulated epidemics whose growth is known."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from mutstore.query.analyses.multinomial import NEVER_MET, growth_advantages
from mutstore.query.analyses.statistics import t_95

GROWTH = np.array([0, 0.4, -0.2, 0.15])


def epidemic(chance, weeks=12, daily=30, noise=0.0, noise_days=1):
    """With `noise`, each value's log odds stray from their line, alike for `noise_days` at a time."""
    days = np.arange(7 * weeks)
    odds = np.array([1, -0.5, 0, -1.5]) + np.outer(days / 7 - weeks / 2, GROWTH)
    odds += chance.normal(0, noise, (len(days) + 7, 4))[(days + chance.integers(7)) // noise_days]
    return chance.multinomial(chance.poisson(daily, len(days)), special.softmax(odds, axis=1)).astype(float), days


@pytest.mark.parametrize("seed", range(3))
def test_the_estimates_are_those_of_a_general_optimiser(seed):
    counts, days = epidemic(np.random.default_rng(seed), noise=0.3)

    def loss(lines):
        odds = np.append(0, lines[:3]) + np.outer(days / 7 - 6, np.append(0, lines[3:]))
        return -(counts * special.log_softmax(odds, axis=1)).sum()

    best = optimize.minimize(loss, np.zeros(6)).x[3:]
    assert growth_advantages(counts, days + 18_000, 0).growth[1:] == pytest.approx(best, abs=1e-4)
    assert growth_advantages(counts, days, 2).growth[[1, 3]] == pytest.approx(best[[0, 2]] - best[1], abs=1e-4)


@pytest.mark.long_after(2)
@pytest.mark.parametrize(
    ("how", "least"),
    [
        ({}, 0.94),
        ({"daily": 3}, 0.94),
        ({"daily": 300, "noise": 0.5}, 0.93),
        ({"daily": 300, "noise": 0.3, "noise_days": 7}, 0.88),
    ],
)
def test_intervals_hold_the_truth(how, least):
    chance = np.random.default_rng(0)
    fits = [growth_advantages(*epidemic(chance, **how), 0) for _ in range(200)]
    held = [(fit.low <= GROWTH)[given] & (fit.high >= GROWTH)[given] for fit in fits for given in [fit.low < fit.high]]
    assert len(np.concatenate(held)) > 450 and least <= np.concatenate(held).mean() <= 0.995


@pytest.mark.parametrize(
    ("reference", "value", "reason"),
    [
        (range(20), range(20, 40), NEVER_MET),
        (range(20), range(19, 40), NEVER_MET),
        (range(40), [20] * 50, "seen on under 3 days"),
        (range(40), [37, 38, 39] * 20, "seen within one week"),
        (range(40), range(0, 36, 4), "under 10 samples dated to a day"),
        ([5] * 50, range(40), "the reference has too little data: seen on under 3 days"),
        (range(10), range(10), "too uncertain"),
    ],
)
def test_no_number_where_the_data_cannot_give_one(reference, value, reason):
    counts = np.array([np.bincount(list(days), minlength=40) for days in (reference, value)], float).T
    fit = growth_advantages(counts, np.arange(40), 0)
    assert fit.reasons == ["reference", reason] and np.isnan(fit[:3]).all()


def test_any_counts_give_a_bounded_number_or_a_reason():
    chance = np.random.default_rng(0)
    for _ in range(150):
        days = np.unique(chance.integers(0, chance.choice([10, 100, 5000]), chance.integers(1, 60)))
        peaks, widths = chance.choice(days, 5), chance.uniform(0.02, 1, 5) * (np.ptp(days) + 1)
        counts = chance.poisson(10 ** chance.uniform(-1, 4, 5) * np.exp(-(((days[:, None] - peaks) / widths) ** 2)))
        fit = growth_advantages(counts.astype(float), days, 0)
        for growth, low, high, reason in zip(*fit, strict=True):
            assert np.isnan(growth) if reason else low < growth < high <= low + 2


def test_students_t():
    freedoms = [4, 4.5, 7, 30, 1e6]
    assert list(map(t_95, freedoms)) == pytest.approx(stats.t.ppf(0.975, freedoms), abs=1e-3)
