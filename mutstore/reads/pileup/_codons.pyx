# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Counts the codons that fragments read whole. Positions are 0-based.

The reads of one fragment are drawn on a line of marks, after its mates have settled what they share. A codon is then
three look-ups, whichever mate or exon gave each base.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from mutstore.reads.pileup._buffers cimport DELETED, SILENT, emit
from mutstore.reads.pileup._events cimport Event

import numpy as np

from mutstore.reads.pileup._events import EVENT, summed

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
    """For codons in the order of their lowest positions, on the stretch of `reference` that begins at `origin`."""

    def __cinit__(self, const uint32_t[:, ::1] positions, const uint8_t[::1] reference, int64_t origin):
        if positions.shape[1] != 3:
            raise ValueError("each codon needs three positions")
        cdef uint64_t outside = reference.shape[0], lowest, reached = 0
        self.reference, self.origin = reference, origin
        self.offsets = np.empty((positions.shape[0], 4), np.uint32)
        self.codons_before = np.full(outside + 1, positions.shape[0], np.uint32)
        self.marks = np.zeros(outside + 1, np.uint8)  # the last stands for every position outside
        self.depths = np.zeros(positions.shape[0], np.int32)
        cdef uint32_t* offsets
        cdef Py_ssize_t codon, index
        with nogil:
            for codon in range(positions.shape[0]):
                offsets = &self.offsets[codon, 0]
                for index in range(3):
                    offsets[index] = min(<uint64_t>(positions[codon, index] - origin), outside)
                offsets[3] = lowest = min(offsets[0], offsets[1], offsets[2])
                if lowest + 1 < reached:
                    with gil:
                        raise ValueError("the codons are out of order")
                while reached <= lowest:
                    self.codons_before[reached] = codon
                    reached += 1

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
        cdef const uint32_t* table = &self.offsets[0, 0]
        cdef const uint8_t* marks = &self.marks[0]
        cdef int32_t* depths = &self.depths[0]
        cdef const uint32_t* offsets
        cdef Py_ssize_t codon, first = start - self.origin
        cdef unsigned int one, two, three, whole
        for codon in range(self.codons_before[first], self.codons_before[stop - self.origin]):
            offsets = table + 4 * codon
            one, two, three = marks[offsets[0]], marks[offsets[1]], marks[offsets[2]]
            whole = (one & two & three & COUNTED) // COUNTED & (letters[offsets[3] - first] != SILENT)
            depths[codon] += whole
            if (one | two | three) & -whole >= CHANGED:
                self.note_unusual(codon)
        return 0

    cdef int note_unusual(self, Py_ssize_t codon) except -1 nogil:
        cdef const uint32_t* offsets = &self.offsets[codon, 0]
        cdef uint8_t mark, triplet = 0, changed = 0
        cdef uint32_t before
        cdef int index
        for index in range(3):
            mark, before = self.marks[offsets[index]], offsets[index] - 1
            if mark & MISSING or (mark & AFTER_INSERTION and before in (offsets[0], offsets[1], offsets[2])):
                return emit(&self.unusual, Event(codon, 0, WITH_INDEL, 0, 1))
            triplet, changed = 4 * triplet + BASE_NUMBERS[mark & LETTER], changed | mark & CHANGED
        return emit(&self.unusual, Event(codon, 0, triplet, 0, 1)) if changed else 0

    cdef void wipe(self, int64_t start, int64_t stop) noexcept nogil:
        memset(&self.marks[start - self.origin], 0, stop - start)
