# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Arithmetic on tables of counted events. mutstore.reads.pileup.allele_counts says what their fields mean."""

from libc.stdint cimport int64_t, uint8_t

import numpy as np

EVENT = np.dtype([("left", "u4"), ("right", "u4"), ("allele", "u8"), ("shift", "i4"), ("count", "i4")], align=True)


cdef inline bint same(const Event* one, const Event* other) noexcept nogil:
    return one.left == other.left and one.right == other.right and one.allele == other.allele and (
        one.shift == other.shift
    )


def summed(const Event[::1] events):
    """One row for each set of events that differ only in their counts, in order of first appearance."""
    cdef int bits = int(2 * events.shape[0] + 1).bit_length()
    cdef uint64_t slot, mask = (<uint64_t>1 << bits) - 1, odd = 0x9E3779B97F4A7C15ULL
    cdef int32_t[::1] slots = np.full(mask + 1, -1, np.int32)
    table = np.empty(events.shape[0], EVENT)
    cdef Event[::1] sums = table
    cdef const Event* event
    cdef Py_ssize_t index, count = 0
    with nogil:
        for index in range(events.shape[0]):
            event = &events[index]
            slot = (((event.left * odd + event.right) * odd + event.allele) * odd + <uint32_t>event.shift) * odd
            slot = (slot ^ slot >> 32) * odd >> (64 - bits)
            while slots[slot] >= 0 and not same(event, &sums[slots[slot]]):
                slot = (slot + 1) & mask
            if slots[slot] >= 0:
                sums[slots[slot]].count += event.count
            else:
                slots[slot], sums[count] = count, event[0]
                count += 1
    return table[:count].view(np.uint8).copy().view(EVENT)


def spanning(spans, sites):
    """For each site, the summed count of the spans that hold both its ends. Sites come in order of `left`."""
    cdef const Event[::1] stretches = spans, asked = sites
    if not asked.shape[0]:
        return np.zeros(0, np.int64)
    cdef int64_t first = asked[0].left, width = sites["right"].max() - first + 1
    cdef int64_t longest = (sites["right"] - sites["left"]).max()
    # No span of that length lies inside a site. So those that hold one have begun by its left, and not ended before
    # its right.
    begun, ended = np.zeros((2, width + 1), np.int64)
    is_short = np.zeros(stretches.shape[0], np.uint8)
    cdef int64_t[::1] beginnings = begun, endings = ended
    cdef uint8_t[::1] shorts = is_short
    cdef Py_ssize_t index
    cdef const Event* span
    with nogil:
        for index in range(stretches.shape[0]):
            span = &stretches[index]
            if span.right - span.left < longest:
                shorts[index] = True
            else:
                beginnings[min(max(span.left - first, 0), width)] += span.count
                endings[min(max(span.right - first + 1, 0), width)] += span.count
    long_spans = begun.cumsum()[sites["left"] - first] - ended.cumsum()[sites["right"] - first]
    return long_spans + _spanning_by_tree(spans.compress(is_short), sites)


def _spanning_by_tree(spans, sites):
    rights = np.sort(sites["right"])
    cdef const Event[::1] stretches = spans, asked = sites
    cdef const Py_ssize_t[::1] order = np.argsort(spans["left"], kind="stable")
    cdef const Py_ssize_t[::1] reached = rights.searchsorted(spans["right"], "right")
    cdef const Py_ssize_t[::1] needed = rights.searchsorted(sites["right"], "right")
    # A Fenwick tree of the spans begun so far, by how many of the sites' right ends they reach.
    cdef int64_t[::1] tree = np.zeros(len(rights) + 1, np.int64)
    spanning = np.zeros(asked.shape[0], np.int64)
    cdef int64_t[::1] counts = spanning
    cdef Py_ssize_t site, node, begun = 0
    with nogil:
        for site in range(asked.shape[0]):
            while begun < order.shape[0] and stretches[order[begun]].left <= asked[site].left:
                node = reached[order[begun]] if stretches[order[begun]].right > asked[site].left else 0
                while node:
                    tree[node] += stretches[order[begun]].count
                    node &= node - 1
                begun += 1
            node = needed[site]
            while node < tree.shape[0]:
                counts[site] += tree[node]
                node += node & -node
    return spanning
