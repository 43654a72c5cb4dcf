"""Signs that a change in frequency may come from who was sampled, or from what could be read."""

import numpy as np
from numpy.typing import NDArray

from mutstore.query.evidence import Carriage
from mutstore.query.sources.index.details import Column
from mutstore.query.statistics import Floats, shares
from mutstore.query.trends.contingency import fisher_log_p, two_by_two

_LEAST_GAP = 0.1
_BEYOND_CHANCE = np.log(0.001)


def coverage_differs(tables: Floats) -> NDArray[np.bool_]:
    """For tables of read and unread samples: whether the shares read lie well apart, and beyond chance."""
    a, b, c, d = tables
    differs = np.abs(shares(a, a + b) - shares(c, c + d)) >= _LEAST_GAP
    differs[differs] = fisher_log_p(tables[:, differs]) < _BEYOND_CHANCE
    return differs


def changing_coverage(covered: Floats, totals: Floats) -> list[str]:
    """A warning or nothing for each row. The columns are stretches of time."""
    read, rows = covered / totals, np.arange(len(covered))
    early, late = np.sort([read.argmin(axis=1), read.argmax(axis=1)], axis=0)
    changing = coverage_differs(two_by_two(covered[rows, early], totals[early], covered[rows, late], totals[late]))
    return [
        f"coverage is changing: {before:.0%} of samples read, later {after:.0%}" if warned else ""
        for warned, before, after in zip(changing, read[rows, early], read[rows, late], strict=True)
    ]


def past_peak(carriers: Floats, covered: Floats) -> list[str]:
    """One curve through a long window can rise for a mutation that came and went."""
    frequency, rows = carriers / np.maximum(covered, 1), np.arange(len(covered))
    peak = frequency.argmax(axis=1)
    tables = two_by_two(carriers[rows, peak], covered[rows, peak], carriers[:, -1], covered[:, -1])
    fallen = (frequency[:, -1] < 0.75 * frequency[rows, peak]) & (fisher_log_p(tables) < _BEYOND_CHANCE)
    return [
        f"past its peak of {share:.1%}" if warned else ""
        for warned, share in zip(fallen, frequency[rows, peak], strict=True)
    ]


def one_period(carriers: Floats, periods: list[str]) -> list[str]:
    """For all that the counts can tell, these are one outbreak or one batch."""
    lone = np.count_nonzero(carriers, axis=1) == 1
    return [f"seen only in {periods[at]}" * bool(one) for one, at in zip(lone, carriers.argmax(axis=1), strict=True)]


def one_source(field: str, column: Column, carriage: Carriage) -> str:
    """Whether one value supplies most carriers, at twice the frequency of the other samples or more."""
    of_values = np.bincount(column.codes[carriage.carries])
    code = int(of_values.argmax())
    own, count = int(of_values[code]), int(of_values.sum())
    if 2 * own <= count:
        return ""
    among, covered = np.count_nonzero(carriage.covered & (column.codes == code)), np.count_nonzero(carriage.covered)
    if own * (covered - among) < 2 * (count - own) * among:
        return ""
    if fisher_log_p(two_by_two(own, among, count - own, covered - among))[0] >= _BEYOND_CHANCE:
        return ""
    source = f"{field}={column.values[code]}" if code else f"no {field}"
    return f"{source} has {own / count:.0%} of carriers but {among / covered:.1%} of covered samples"
