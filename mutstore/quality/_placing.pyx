# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Finds the node of a tree that is nearest to a sample, and what the sample has that the node has not.

The distance is the number of sites at which the sample has a known base and the node has another. A base that the node
lacks is taken for the reference's. Each mutation on a branch changes the distance by -1, 0 or 1, and only those at the
sample's own sites, deletions or gaps act otherwise than they would for the reference.
So a sample costs a look at those, and one addition for each node.
"""

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from mutstore.quality._consensus cimport REFERENCE, UNKNOWN, Consensus, Site, Stretch

import numpy as np

cdef enum:
    GAP = 45  # -


cdef int _rising(const void* one, const void* other) noexcept nogil:
    return (<const int32_t*>one)[0] - (<const int32_t*>other)[0]


cdef class Placer:
    """Holds the GIL throughout a call, since all samples share its working arrays."""

    cdef bytes _reference_bytes
    cdef const uint8_t* reference  # by position, from 1
    cdef Py_ssize_t length, node_count, label_count
    cdef const int32_t[::1] parents
    cdef const double[::1] priors
    cdef const int32_t[:, ::1] labels
    cdef const uint8_t[::1] labelled  # by position, a bit for each base
    cdef int64_t window, most_in_window

    # All mutations, by node.
    cdef const int32_t[::1] branch_starts, branch_positions
    cdef const uint8_t[::1] branch_letters
    # Those that count in the distance, by position. `steps` are what they add to it for the reference.
    cdef const int32_t[::1] site_starts, nodes, reference_steps
    cdef const uint8_t[::1] before, after
    cdef const int8_t[::1] steps

    cdef int32_t[::1] distances, nearest, node_positions, private_positions
    cdef uint8_t[::1] node_letters, own_letters  # by position; 0 between calls
    cdef uint8_t[::1] agrees  # by node; likewise

    def __init__(self, tree, str reference, labelled, int64_t window, int64_t most_in_window):
        self._reference_bytes = b"\0" + reference.encode() + b"\0"
        self.reference = self._reference_bytes
        self.length, self.node_count, self.label_count = len(reference), len(tree.parents), len(tree.labels)
        self.parents = tree.parents
        self.priors = 10.0 ** np.clip(tree.priors, -300, 300)
        self.labels = np.array([label.codes for label in tree.labels.values()], np.int32).reshape(-1, self.node_count)
        self.window, self.most_in_window = window, most_in_window
        bits = np.zeros(self.length + 2, np.uint8)
        for position, base in labelled:
            if position <= self.length:
                bits[position] |= _bit(ord(base))
        self.labelled = bits

        nodes, positions, before, after = (tree.mutations[name].copy() for name in tree.mutations.dtype.names)
        self.branch_starts = _starts(nodes, self.node_count)
        self.branch_positions, self.branch_letters = positions, after

        bases = np.frombuffer(self._reference_bytes, np.uint8)[positions]
        before, after = np.where(before == GAP, bases, before), np.where(after == GAP, bases, after)
        counts = before != after
        for start, stop in tree.masked:
            counts &= (positions < start) | (positions > stop)
        order = np.flatnonzero(counts)
        order = order[np.argsort(positions[order], kind="stable")]
        steps = ((after != bases).astype(np.int8) - (before != bases))[order]
        self.site_starts = _starts(positions[order], self.length + 1)
        self.nodes, self.before, self.after, self.steps = nodes[order], before[order], after[order], steps
        self.reference_steps = np.bincount(nodes[order], steps, self.node_count).astype(np.int32)

        self.distances, self.nearest = np.zeros((2, self.node_count), np.int32)
        self.node_positions, self.private_positions = np.zeros((2, self.length + 2), np.int32)
        self.node_letters, self.own_letters = np.zeros((2, self.length + 2), np.uint8)
        self.agrees = np.zeros(self.node_count, np.uint8)

    def place(self, Consensus sample not None):
        """The fields of a `Placement`."""
        if sample.length != self.length:
            raise ValueError("the sample is of another reference than the tree")
        sample.settle_deletions(self.reference)
        cdef Py_ssize_t total = self.nodes.shape[0], known = self._measure(sample), ties = self._find_nearest(), at
        cdef int32_t node = self.nearest[0]
        for at in range(1, ties):
            if self.priors[self.nearest[at]] > self.priors[node]:
                node = self.nearest[at]
        support = [self._support(at, node, ties) for at in range(self.label_count)]
        return (node, known / <double>total if total else 1.0, support, *self._private(sample, node))

    cdef Py_ssize_t _measure(self, Consensus sample) noexcept:
        """Sets each node's distance less its parent's. Returns how many of the tree's mutations are at known sites."""
        cdef int32_t* distances = &self.distances[0]
        cdef Py_ssize_t at, row, unread = 0, total = self.nodes.shape[0], known
        cdef int64_t start = 1, position
        cdef Site site
        cdef uint8_t base
        for at in range(sample.gap_count):
            unread += self._row(sample.gaps[at].stop + 1) - self._row(sample.gaps[at].start)
        known = total - unread
        if unread < known:
            memcpy(distances, &self.reference_steps[0], self.node_count * sizeof(int32_t))
            for at in range(sample.gap_count):
                self._add_steps(sample.gaps[at].start, sample.gaps[at].stop + 1, -1)
        else:  # of a fragment, the read part is the smaller
            memset(distances, 0, self.node_count * sizeof(int32_t))
            for at in range(sample.gap_count):
                self._add_steps(start, sample.gaps[at].start, 1)
                start = sample.gaps[at].stop + 1
            self._add_steps(start, self.length + 1, 1)
        for at in range(sample.site_count):
            site = sample.sites[at]
            base = site.base
            if base == REFERENCE or sample.is_unread(site.position):
                continue
            for row in range(self.site_starts[site.position], self.site_starts[site.position + 1]):
                distances[self.nodes[row]] += (self.before[row] == base) - (self.after[row] == base) - self.steps[row]
                known -= base == UNKNOWN
        for at in range(sample.deletion_count):
            for position in range(sample.deletions[at].start, sample.deletions[at].stop + 1):
                if self._row(position) < self._row(position + 1) and not sample.is_unread(position):
                    self._add_steps(position, position + 1, -1)
                    known -= self._row(position + 1) - self._row(position)
        return known

    cdef inline Py_ssize_t _row(self, int64_t position) noexcept:
        """Of the first mutation at or after a position."""
        return self.site_starts[max(0, min(position, self.length + 1))]

    cdef inline void _add_steps(self, int64_t start, int64_t end, int32_t sign) noexcept:
        cdef int32_t* distances = &self.distances[0]
        cdef Py_ssize_t row
        for row in range(self._row(start), self._row(end)):
            distances[self.nodes[row]] += sign * self.steps[row]

    cdef Py_ssize_t _find_nearest(self) noexcept:
        """Lists the nearest nodes in order, and returns their number."""
        cdef int32_t* distances = &self.distances[0]
        cdef int32_t* nearest = &self.nearest[0]
        cdef const int32_t* parents = &self.parents[0]
        cdef int32_t least = distances[0], distance
        cdef Py_ssize_t node, ties = 1
        nearest[0] = 0
        for node in range(1, self.node_count):
            distance = distances[node] + distances[parents[node]]
            distances[node] = distance
            if distance <= least:
                if distance < least:
                    least, ties = distance, 0
                nearest[ties] = node
                ties += 1
        return ties

    cdef double _support(self, Py_ssize_t label, int32_t node, Py_ssize_t ties) noexcept:
        """The share of the nearest nodes that have this one's value or branch from one that has.

        It is by number or by prior, whichever is less: priors favour what was common when the tree was made.
        """
        cdef const int32_t* codes = &self.labels[label, 0]
        cdef double agreeing = 0, total = 0
        cdef Py_ssize_t at, count = 0
        cdef int32_t other
        for at in range(ties):
            other = self.nearest[at]
            total += self.priors[other]
            if codes[other] == codes[node] or (other and self.agrees[self.parents[other]]):
                self.agrees[other] = True
                agreeing += self.priors[other]
                count += 1
        for at in range(ties):
            self.agrees[self.nearest[at]] = False
        return min(agreeing / total, count / <double>ties)

    cdef tuple _private(self, Consensus sample, int32_t node):
        """The numbers of reversions, labelled and other substitutions, deleted stretches and clusters."""
        cdef uint8_t* theirs = &self.node_letters[0]
        cdef uint8_t* own = &self.own_letters[0]
        cdef Py_ssize_t at, changed = 0, count = 0, reversions = 0, labelled = 0, deletions = 0
        cdef int32_t position
        cdef Site site
        cdef Stretch deletion
        while node >= 0:  # upwards, so the first letter met at a position is the node's
            for at in range(self.branch_starts[node], self.branch_starts[node + 1]):
                position = self.branch_positions[at]
                if not theirs[position]:
                    theirs[position] = self.branch_letters[at]
                    self.node_positions[changed] = position
                    changed += 1
            node = self.parents[node]

        for at in range(sample.site_count):
            site = sample.sites[at]
            if own[site.position]:
                continue
            own[site.position] = 1
            if not site.is_mixed and site.base != theirs[site.position]:
                labelled += self.labelled[site.position] & _bit(site.base) != 0
                self.private_positions[count] = site.position
                count += 1
        for at in range(sample.deletion_count):
            deletion = sample.deletions[at]
            memset(own + deletion.start, 1, deletion.stop - deletion.start + 1)
            deletions += self._private_stretches(deletion)
        for at in range(changed):
            position = self.node_positions[at]
            if not (own[position] or theirs[position] in (GAP, self.reference[position]) or sample.is_unread(position)):
                reversions += 1
                self.private_positions[count] = position
                count += 1
            theirs[position] = 0

        for at in range(sample.site_count):
            own[sample.sites[at].position] = 0
        for at in range(sample.deletion_count):
            deletion = sample.deletions[at]
            memset(own + deletion.start, 0, deletion.stop - deletion.start + 1)
        return reversions, labelled, count - reversions - labelled, deletions, self._clusters(count)

    cdef Py_ssize_t _private_stretches(self, Stretch deletion) noexcept:
        """Into how many stretches the node's gaps cut a deletion. In a repeat the tree may have it further right."""
        cdef const uint8_t* theirs = &self.node_letters[0]
        cdef Py_ssize_t stretches = theirs[deletion.start] != GAP, fewest
        cdef int64_t start = deletion.start, stop = deletion.stop, position
        for position in range(start + 1, stop + 1):
            stretches += theirs[position] != GAP and theirs[position - 1] == GAP
        fewest = stretches
        while fewest and self.reference[start] == self.reference[stop + 1]:
            stop += 1
            stretches += theirs[stop] != GAP and theirs[stop - 1] == GAP
            stretches -= theirs[start] != GAP and theirs[start + 1] == GAP
            start += 1
            fewest = min(fewest, stretches)
        return fewest

    cdef Py_ssize_t _clusters(self, Py_ssize_t count) noexcept:
        """Crowded windows that end at neighbouring substitutions are one cluster."""
        cdef int32_t* positions = &self.private_positions[0]
        cdef Py_ssize_t at, clusters = 0
        cdef bint is_crowded, was_crowded = False
        if not self.window or count <= self.most_in_window:
            return 0
        qsort(positions, count, sizeof(int32_t), _rising)
        for at in range(self.most_in_window, count):
            is_crowded = positions[at] - positions[at - self.most_in_window] <= self.window
            clusters += is_crowded and not was_crowded
            was_crowded = is_crowded
        return clusters


cdef inline uint8_t _bit(uint8_t base) noexcept:
    return 1 << (base >> 1 & 3)  # these two bits tell A, C, G and T apart


def _starts(keys, Py_ssize_t count):
    """Where the rows of each key begin among sorted keys, and where the last one's end."""
    return np.append(0, np.bincount(keys, minlength=count).cumsum()).astype(np.int32)
