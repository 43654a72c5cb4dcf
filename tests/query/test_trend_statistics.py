"""The tests and fits behind `compare` and `rising`, judged by scipy."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from mutstore.query.analyses.logistic import CountSeries, fit_growth, moderated, p_values, slope_interval
from mutstore.query.analyses.statistics import benjamini_hochberg, fisher_log_p, odds_ratios, two_by_two

WEEKS = np.arange(-11.0, 1)


def random_tables(number, seed):
    rng = np.random.default_rng(seed)
    sizes = (10 ** rng.uniform(0, 5.7, (2, number))).astype(int)
    sizes[1, ::4] = sizes[0, ::4]  # equal sides make ties between the tails
    rates = 10 ** rng.uniform(-4, 0, number)
    counts = rng.binomial(sizes, [rates, rates ** rng.choice([1, 1, 1.05, 2], number)])
    return two_by_two(counts[0], sizes[0], counts[1], sizes[1])


def test_the_exact_test_is_scipys():
    tables = np.hstack([random_tables(300, 1), np.indices((4, 4, 4, 4)).reshape(4, -1)])
    expected = [stats.fisher_exact(table.reshape(2, 2).astype(int)).pvalue for table in tables.T]
    assert np.exp(fisher_log_p(tables)) == pytest.approx(expected, rel=1e-6, abs=1e-290)


def test_p_values_too_small_for_a_float_stay_in_order():
    logs = fisher_log_p(two_by_two([9000, 9500], 10_000, [100, 100], 10_000))
    assert -np.inf < logs[1] < logs[0] < -1000


def test_odds_ratios_lie_on_the_side_of_the_difference_and_inside_their_interval():
    a, b, c, d = tables = random_tables(2000, 2)
    ratio, low, high = odds_ratios(tables)
    defined, full = (a + c > 0) & (b + d > 0), tables.all(axis=0)
    assert (np.isnan(ratio) == ~defined).all()
    assert ratio[full] == pytest.approx((a * d)[full] / (b * c)[full])
    assert (np.sign(np.log(ratio).round(12)) == np.sign(a * d - b * c))[defined].all()
    assert not ((ratio < low) | (ratio > high)).any()
    assert (np.isnan(high) == (b * c == 0)).all()


@pytest.mark.parametrize("table", [(30, 70, 12, 88), (400, 1650, 22, 3300), (15, 10, 10, 15)])
def test_the_interval_is_near_the_exact_one(table):
    exact = stats.contingency.odds_ratio(np.reshape(table, (2, 2))).confidence_interval()
    assert np.ravel(odds_ratios(np.array(table, float)[:, None])[1:]) == pytest.approx(exact, rel=0.03)


def test_the_adjustment_is_scipys_and_skips_what_was_not_tested():
    p = np.random.default_rng(3).random(200).round(2) ** 3
    adjusted = benjamini_hochberg(np.insert(p, [0, 50], np.nan))
    assert np.delete(adjusted, [0, 51]) == pytest.approx(stats.false_discovery_control(p))
    assert np.isnan(adjusted[[0, 51]]).all()


def penalised(intercept, slope, carriers, covered):
    design = np.column_stack([np.ones(12), WEEKS])
    odds = design @ [intercept, slope]
    information = design.T * covered * special.expit(odds) * special.expit(-odds) @ design
    likelihood = carriers @ special.log_expit(odds) + (covered - carriers) @ special.log_expit(-odds)
    return likelihood + np.linalg.slogdet(information)[1] / 2


def profile(slope, *counts):
    starts = np.linspace(-15, 15, 31) + 6 * slope
    best = max(starts, key=lambda intercept: penalised(intercept, slope, *counts))
    return -optimize.minimize_scalar(lambda intercept: -penalised(intercept, slope, *counts), (best - 1, best)).fun


def test_fits_and_intervals_are_those_of_a_general_optimiser():
    rng = np.random.default_rng(4)
    covered = rng.poisson(10 ** rng.uniform(0.5, 4, (30, 1)), (30, 12))
    carriers = rng.binomial(covered, special.expit(rng.normal(0, 2, (30, 1)) + rng.normal(0, 0.5, (30, 1)) * WEEKS))
    covered[:3] = [[50], [1000], [20_000]]
    carriers[:3] = [[0] * 6 + [50] * 6, [0] * 11 + [15], [20_000] * 9 + [0] * 3]  # separated
    series = CountSeries(carriers * 1.0, covered * 1.0, WEEKS)
    fit = moderated(fit_growth(series), 4.0 ** np.arange(30))
    for row, ends in enumerate(zip(*slope_interval(series, fit), strict=True)):
        counts = carriers[row], covered[row]
        best = optimize.minimize(
            lambda point, *counts: -penalised(*point, *counts), [0, 0], counts, "Nelder-Mead", tol=1e-7
        )
        assert fit.slope[row] == pytest.approx(best.x[1], rel=1e-3, abs=1e-4)
        assert fit.evidence[row] == pytest.approx(2 * (-best.fun - profile(0, *counts)), abs=1e-4)
        assert ends[0] < fit.slope[row] < ends[1]
        drops = [2 * (-best.fun - profile(end, *counts)) / fit.dispersion[row] for end in ends]
        assert drops == pytest.approx([stats.f.ppf(0.95, 1, fit.freedom[row])] * 2, rel=1e-3)


def unchanging(kind, rng, covered):
    rates = 10 ** rng.uniform(-2.7, -0.3, (len(covered), 1))
    if kind == "clusters":  # of ten identical samples
        return np.minimum(10 * rng.poisson(covered * rates / 10), covered)
    return rng.binomial(covered, rng.beta(50 * rates, 50 * (1 - rates), covered.shape) if kind == "batches" else rates)


@pytest.mark.parametrize(
    ("kind", "periods", "sizes"),
    [*((kind, 12, (100, 900)) for kind in ("independent", "batches", "clusters")), ("clusters", 60, (5, 100))],
)
@pytest.mark.long_after(1)
def test_without_growth_few_scans_report_anything(kind, periods, sizes):
    rng, alarms = np.random.default_rng(5), 0
    for _ in range(100):
        covered = np.tile(rng.integers(*sizes, periods), (200, 1))
        carriers = unchanging(kind, rng, covered)
        tested = np.flatnonzero(carriers.sum(axis=1) >= 10)
        series = CountSeries(carriers * 1.0, covered * 1.0, np.arange(periods) - periods + 1.0).rows(tested)
        fit = moderated(fit_growth(series), series.carriers.sum(axis=1))
        alarms += benjamini_hochberg(np.where(fit.slope > 0, p_values(fit), 1)).min() <= 0.05
    assert alarms <= 10


@pytest.mark.parametrize("evenness", [50, 1e9])
def test_intervals_hold_the_true_growth(evenness):
    rng, covered = np.random.default_rng(6), np.full((1000, 12), 300)
    share = special.expit(0.3 * WEEKS)
    carriers = rng.binomial(covered, rng.beta(evenness * share, evenness * (1 - share), covered.shape))
    series = CountSeries(carriers * 1.0, covered * 1.0, WEEKS)
    low, high = slope_interval(series, moderated(fit_growth(series), series.carriers.sum(axis=1)))
    assert 0.93 < np.mean((low < 0.3) & (high > 0.3)) < 0.995
