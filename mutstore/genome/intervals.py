"""Sets of positions, such as those where a sample is unread.

A set is an array of (start, stop) rows, both inclusive. The rows are sorted, and neither overlap nor touch.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Intervals = NDArray[np.int64]

NONE: Intervals = np.empty((0, 2), np.int64)


def merged(pairs: ArrayLike | Iterable[tuple[int, int]]) -> Intervals:
    """The union of any (start, stop) pairs. A pair whose stop precedes its start is empty."""
    if not isinstance(pairs, np.ndarray):
        return _merged_in_python(pairs)  # type: ignore[arg-type]
    rows = pairs.astype(np.int64, copy=False).reshape(-1, 2)
    rows = rows[rows[:, 0] <= rows[:, 1]]
    if len(rows) < 2:
        return rows
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    reach = np.maximum.accumulate(rows[:, 1])
    breaks = np.flatnonzero(rows[1:, 0] > reach[:-1] + 1)
    return np.column_stack([rows[np.append(0, breaks + 1), 0], reach[np.append(breaks, -1)]])


def _merged_in_python(pairs: Iterable[tuple[int, int]]) -> Intervals:
    # A genome has a handful of gaps, and for those a loop is several times faster than numpy.
    edges: list[int] = []
    for start, stop in sorted(pairs):
        if start > stop:
            continue
        if edges and start <= edges[-1] + 1:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += (start, stop)
    return np.array(edges, np.int64).reshape(-1, 2)


def from_mask(mask: NDArray[np.bool_], first: int = 1) -> Intervals:
    """The runs of True, where `mask[0]` stands for position `first`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return edges + np.array([first, first - 1], np.int64)


def clipped(intervals: Intervals, start: int, stop: int) -> Intervals:
    """What lies within start..stop."""
    inside = intervals[intervals[:, 1].searchsorted(start) : intervals[:, 0].searchsorted(stop, "right")].copy()
    if len(inside):
        inside[0, 0], inside[-1, 1] = max(inside[0, 0], start), min(inside[-1, 1], stop)
    return inside


def complement(intervals: Intervals, start: int, stop: int) -> Intervals:
    """The positions of start..stop that are not in the intervals."""
    inside = clipped(intervals, start, stop)
    gaps = np.column_stack([np.append(start, inside[:, 1] + 1), np.append(inside[:, 0] - 1, stop)])
    kept: Intervals = gaps[gaps[:, 0] <= gaps[:, 1]]
    return kept


def without(intervals: Intervals, removed: Intervals) -> Intervals:
    """The positions of `intervals` that are not in `removed`."""
    if not len(intervals) or not len(removed):
        return intervals
    start, stop = int(intervals[0, 0]), int(intervals[-1, 1])
    return complement(merged(np.concatenate([complement(intervals, start, stop), removed])), start, stop)


def overlaps(intervals: Intervals, starts: ArrayLike, stops: ArrayLike) -> NDArray[np.bool_]:
    """For each span, whether any of its positions is in the intervals."""
    ended_before = intervals[:, 1].searchsorted(np.asarray(starts))
    begun = intervals[:, 0].searchsorted(np.asarray(stops), "right")
    return np.asarray(begun > ended_before)


def size(intervals: Intervals) -> int:
    """How many positions the set has."""
    return int((intervals[:, 1] - intervals[:, 0] + 1).sum())


def joined(several: list[Intervals]) -> Intervals:
    """The union of one or more sets."""
    return several[0] if len(several) == 1 else merged(np.concatenate(several))
