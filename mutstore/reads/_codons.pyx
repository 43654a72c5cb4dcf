# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Counts the codons that fragments read whole. Positions are 0-based.

The reads of one fragment are drawn on a line of marks, after its mates have settled what they share. A codon is then
three look-ups, whichever mate or exon gave each base.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from mutstore.reads._buffers cimport DELETED, SILENT, emit
from mutstore.reads._events cimport Event

import numpy as np

from mutstore.reads._events import EVENT, summed

cpdef enum:
    WITH_INDEL = 64  # in place of a triplet

# A mark's lowest three bits are those of its letter: 001, 011, 111 and 100 for A, C, G and T.
cdef enum:
    LETTER = 7
    COUNTED = 8
    CHANGED = 16
    MISSING = 32
    AFTER_INSERTION = 64

cdef uint8_t[8] BASE_NUMBERS
for number, letter in enumerate("ACGT"):
    BASE_NUMBERS[ord(letter) & LETTER] = number


cdef class CodonCounter:
    """For codons in the order of their `lowest` positions, on the stretch of `reference` that begins at `origin`."""

    def __cinit__(self, positions, lowest, reference, int64_t origin):
        self.positions, self.lowest, self.reference, self.origin = positions, lowest, reference, origin
        if self.positions.shape[0] != self.lowest.shape[0] or self.positions.shape[1] != 3:
            raise ValueError("each codon needs three positions and the lowest of them")
        self.marks = np.zeros(len(reference) + 1, np.uint8)  # the last stands for every position outside
        self.depths = np.zeros(len(lowest), np.int32)

    def __dealloc__(self):
        free(self.unusual.data)

    def counted(self):
        """Each codon's depth, and events for those fragments of it that lack the reference's triplet."""
        events = np.frombuffer(self.unusual.data[:self.unusual.size] if self.unusual.size else b"", EVENT)
        return np.asarray(self.depths), summed(events)

    cdef void draw(self, const uint8_t* letters, int64_t start, int64_t stop) noexcept nogil:
        cdef uint8_t* marks = &self.marks[start - self.origin]
        cdef const uint8_t* reference = &self.reference[start - self.origin]
        cdef uint8_t letter, changed, missing, counted
        cdef int64_t index
        for index in range(stop - start):
            letter = letters[index]
            changed, missing, counted = letter != reference[index], letter == DELETED, letter != SILENT
            marks[index] |= (letter & LETTER | COUNTED | CHANGED & -changed | MISSING & -missing) & -counted

    cdef void draw_insertion(self, int64_t before) noexcept nogil:
        self.marks[before - self.origin] |= AFTER_INSERTION

    cdef int count(self, const uint8_t* letters, int64_t start, int64_t stop) except -1 nogil:
        """Counts the codons whose lowest position has one of these letters. No mate has a letter there too."""
        cdef const uint32_t* lowest = &self.lowest[0]
        cdef const uint8_t* marks = &self.marks[0]
        cdef int32_t* depths = &self.depths[0]
        cdef const uint32_t* positions
        cdef Py_ssize_t codons = self.lowest.shape[0], codon = 0, left = codons, half
        cdef uint64_t origin = self.origin, outside = self.reference.shape[0]
        cdef uint8_t first, second, third, whole
        while left:
            half = left // 2
            codon += (left - half) * (lowest[codon + half] < start)
            left = half
        while codon < codons and start <= lowest[codon] < stop:
            positions = &self.positions[codon, 0]
            first = marks[min(positions[0] - origin, outside)]
            second = marks[min(positions[1] - origin, outside)]
            third = marks[min(positions[2] - origin, outside)]
            whole = (first & second & third & COUNTED != 0) & (letters[lowest[codon] - start] != SILENT)
            depths[codon] += whole
            if (first | second | third) >= CHANGED and whole:
                self.note_unusual(codon)
            codon += 1
        return 0

    cdef int note_unusual(self, Py_ssize_t codon) except -1 nogil:
        cdef const uint32_t* positions = &self.positions[codon, 0]
        cdef uint8_t mark, triplet = 0, changed = 0
        cdef uint32_t before
        cdef int index
        for index in range(3):
            mark, before = self.marks[positions[index] - self.origin], positions[index] - 1
            if mark & MISSING or (mark & AFTER_INSERTION and before in (positions[0], positions[1], positions[2])):
                return emit(&self.unusual, Event(codon, 0, WITH_INDEL, 0, 1))
            triplet, changed = 4 * triplet + BASE_NUMBERS[mark & LETTER], changed | mark & CHANGED
        return emit(&self.unusual, Event(codon, 0, triplet, 0, 1)) if changed else 0

    cdef void wipe(self, int64_t start, int64_t stop) noexcept nogil:
        memset(&self.marks[start - self.origin], 0, stop - start)
