# cython: boundscheck=False, cdivision=True
"""Turns a read's alignment to a sample's consensus into its alignment to the reference.

Offsets count from 0. A block is (reference offset, offset in the consensus or the read, length), and has no gaps.
"""

from libc.stdint cimport uint8_t

from bisect import bisect_left, bisect_right
from itertools import pairwise

from mutstore.genome._align import align

cdef enum:
    MATCH, INSERTION, DELETION, SKIP

cdef enum:
    MARGIN = 24  # bases on each side of a doubtful gap that are aligned again with it
    LONGEST_COPY = 200
    SLACK = 16
    CODON = 3
    MOST_CELLS = 1 << 20


cdef class Lift:
    """For one contig. Between two `stretches` of blocks the consensus could not be aligned, and a read skips."""

    cdef bytes reference
    cdef list stretches, blocks, starts, slips, skips

    def __init__(self, bytes reference not None, list stretches not None):
        self.reference, self.stretches = reference, stretches
        self.blocks, self.skips = [], []
        for stretch in stretches:
            if self.blocks:
                self.skips.append(self.blocks[-1][0] + self.blocks[-1][2])
            for ref_at, at, length in stretch:
                if ref_at < 0 or ref_at + length > len(reference):
                    raise ValueError("a block lies outside the reference")
                add(self.blocks, ref_at, at, length)
        self.starts = [block[1] for block in self.blocks]
        self.slips = [b[1] for a, b in pairwise(self.blocks) if abs(b[0] - b[1] - a[0] + a[1]) < CODON]

    def __reduce__(self):
        return Lift, (self.reference, self.stretches)

    def lifted(self, bytes read not None, Py_ssize_t at, Py_ssize_t start, list cigar not None):
        """Takes a read on the contig's strand, whose base `at` is aligned to the consensus at `start`.

        Gives the start, stop, bases clipped before and after, CIGAR and edit distance; or None if all is inserted.
        """
        cdef Py_ssize_t size, kind, ref_at, own_at, length, first, last, margin, count = len(self.blocks)
        cdef Py_ssize_t index = max(bisect_right(self.starts, start) - 1, 0)
        cdef list blocks = [], doubts = []
        for size, kind in cigar:
            if kind != MATCH:
                # Its place was chosen against the consensus, and it may undo a gap of the consensus.
                if size >= CODON or self.has_slip_near(start, size):
                    margin = MARGIN + min(size, LONGEST_COPY)  # in a repeat it may be on the wrong copy
                    doubts.append((at - margin, at + margin + size * (kind == INSERTION)))
                if kind == INSERTION:
                    at += size
                else:
                    start += size
                continue
            if at < 0 or at + size > len(read):
                raise ValueError("an alignment lies outside its read")
            while index < count:
                ref_at, own_at, length = self.blocks[index]
                first, last = max(start, own_at), min(start + size, own_at + length)
                add(blocks, ref_at + first - own_at, at + first - start, last - first)
                if own_at + length > start + size:
                    break
                index += 1
            start, at = start + size, at + size
        for first, last in doubts:
            if len(blocks) > 1:
                self.realign(read, blocks, first, last)
        return self.described(read, blocks) if blocks else None

    cdef bint has_slip_near(self, Py_ssize_t start, Py_ssize_t size) except -1:
        """Whether the consensus has a gap of less than a codon there."""
        cdef Py_ssize_t index = bisect_left(self.slips, start - MARGIN)
        return index < len(self.slips) and self.slips[index] <= start + size + MARGIN

    cdef realign(self, bytes read, list blocks, Py_ssize_t first, Py_ssize_t last):
        """Aligns this part of the read again, as a consensus is aligned."""
        cdef Py_ssize_t left = max(bisect_right(blocks, first, key=read_offset) - 1, 0)
        cdef Py_ssize_t right = min(bisect_right(blocks, last, key=read_end), len(blocks) - 1)
        if left >= right:
            return
        ref_left, at_left, length = blocks[left]
        first = min(max(first, at_left + 1), at_left + length)
        ref_right, at_right, length = blocks[right]
        last = max(min(last, at_right + length - 1), at_right)
        cdef Py_ssize_t ref_first = ref_left + first - at_left, ref_last = ref_right + last - at_right
        if (last - first) * (ref_last - ref_first) > MOST_CELLS or self.skips_within(ref_first, ref_last):
            return
        cdef list anew = [(ref_left, at_left, first - at_left)]
        for ref_at, at, size in align(self.reference[ref_first:ref_last], read[first:last], SLACK):
            add(anew, ref_first + ref_at, first + at, size)
        add(anew, ref_last, last, at_right + length - last)
        blocks[left : right + 1] = anew

    cdef bint skips_within(self, Py_ssize_t first, Py_ssize_t last) except -1:
        for skip in self.skips:
            if first <= skip <= last:
                return True
        return False

    cdef tuple described(self, bytes read, list blocks):
        cdef const uint8_t* reference = self.reference
        cdef const uint8_t* bases = read
        cdef Py_ssize_t ref_at, at, length, offset, edits = 0, start = blocks[0][0], clipped = blocks[0][1]
        cdef Py_ssize_t ref_done = start, done = clipped
        cdef list cigar = []
        for ref_at, at, length in blocks:
            if at > done:
                cigar.append([at - done, INSERTION])
                edits += at - done
            if ref_at > ref_done and self.skips_within(ref_done, ref_at - 1):
                cigar.append([ref_at - ref_done, SKIP])
            elif ref_at > ref_done:
                cigar.append([ref_at - ref_done, DELETION])
                edits += ref_at - ref_done
            cigar.append([length, MATCH])
            for offset in range(length):
                edits += bases[at + offset] != reference[ref_at + offset] or bases[at + offset] == c'N'
            ref_done, done = ref_at + length, at + length
        return start, ref_done, clipped, len(read) - done, cigar, edits


cdef add(list blocks, Py_ssize_t ref_at, Py_ssize_t at, Py_ssize_t length):
    """Joins a block to the last one if no gap parts them."""
    cdef Py_ssize_t last_ref_at, last_at, last_length
    if length <= 0:
        return
    if blocks:
        last_ref_at, last_at, last_length = blocks[-1]
        if last_ref_at + last_length == ref_at and last_at + last_length == at:
            blocks[-1] = (last_ref_at, last_at, last_length + length)
            return
    blocks.append((ref_at, at, length))


def read_offset(block):
    return block[1]


def read_end(block):
    return block[1] + block[2]
