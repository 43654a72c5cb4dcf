# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Adds runs of depth to the totals of regions."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def add_runs(
    const int64_t[::1] edges,
    const int32_t[::1] depths,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    const int64_t[::1] thresholds,
    int64_t[::1] sums,
    int64_t[:, :] reaching,
    double[::1] shares,
):
    """Adds to each region's summed depth, and to its bases at or above each threshold.

    `shares`, unless None, gets depth / length added base by base. That is how mosdepth makes a mean, and its rounding
    errors decide the last printed digit.
    """
    cdef Py_ssize_t region, run, level, runs = depths.shape[0], count = starts.shape[0]
    cdef bint by_base = shares is not None
    if edges.shape[0] != runs + 1 or reaching.shape[1] != thresholds.shape[0] or (by_base and shares.shape[0] != count):
        raise ValueError("the arrays differ in length")
    if not count == stops.shape[0] == sums.shape[0] == reaching.shape[0]:
        raise ValueError("the arrays differ in length")
    cdef const int64_t[::1] firsts = np.maximum(np.searchsorted(edges, starts, "right") - 1, 0)
    cdef int64_t length, _
    cdef double share, mean
    with nogil:
        for region in range(count):
            run = firsts[region]
            while run < runs and edges[run] < stops[region]:
                length = min(edges[run + 1], stops[region]) - max(edges[run], starts[region])
                sums[region] += length * depths[run]
                for level in range(thresholds.shape[0]):
                    reaching[region, level] += length * (depths[run] >= thresholds[level])
                if by_base and depths[run] and length:
                    share, mean = <double>depths[run] / (stops[region] - starts[region]), shares[region]
                    for _ in range(length):
                        mean += share
                    shares[region] = mean
                run += 1
