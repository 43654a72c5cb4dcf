# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Translates the codons in which every molecule of a sample is alike, which are nearly all of them."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

import numpy as np

from mutstore.genome.calls import CALL

cdef packed struct Call:
    uint32_t position
    uint8_t kind
    uint32_t allele
    double fraction
    int32_t depth

cdef enum:
    SUBSTITUTION = 0
    UNTOUCHED = 0
    PLAIN = 1
    OTHER = 2

cdef packed struct Codon:
    uint8_t state
    int16_t triplet
    int32_t depth


cdef class PlainCodons:
    """Holds the arrays of one proteome, whose class says what they mean."""

    cdef const int64_t[::1] slots, slot_positions
    cdef const int16_t[:, ::1] numbers
    cdef const int32_t[::1] gene_numbers
    cdef const uint8_t[::1] residues, reverse
    cdef const uint8_t[:, ::1] codes
    cdef object unknown

    def __init__(self, proteome):
        self.slots, self.slot_positions, self.numbers = proteome.slots, proteome.slot_positions, proteome.numbers
        self.gene_numbers, self.codes = proteome.gene_numbers, proteome.codes
        self.residues, self.reverse = proteome.residues.astype(np.uint8), proteome.reverse.view(np.uint8)
        self.unknown = np.append(proteome.unknown, False)

    cdef inline Py_ssize_t first_from(self, int64_t position) noexcept:
        cdef Py_ssize_t low = 0, high = self.slots.shape[0], middle
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.slot_positions[middle] < position else (low, middle)
        return low

    def translate(self, bytes calls, list unread_stretches, special_places):
        """The changes of plain codons; the other places that have a substitution or are special; and a mask of the
        places with an unread base, with one more place than the proteome."""
        cdef Py_ssize_t index, at, place, count = 0, slots = self.slots.shape[0], places = self.residues.shape[0]
        cdef int64_t start, stop
        mask = self.unknown.copy()
        cdef uint8_t[::1] unread = mask.view(np.uint8)
        for start, stop in unread_stretches:
            for at in range(self.first_from(start), self.first_from(stop + 1)):
                unread[self.slots[at] // 3] = 1
        cdef bytearray scratch = bytearray(places * sizeof(Codon))
        cdef Codon* codons = <Codon*><char*>scratch
        for place in special_places:
            if not 0 <= place < places:
                raise IndexError(place)
            codons[place].state = OTHER
        cdef Call call
        cdef Codon* codon
        cdef int number, frame
        for index in range(len(calls) // sizeof(Call)):
            memcpy(&call, <char*>calls + index * sizeof(Call), sizeof(Call))
            at = self.first_from(call.position) if call.kind == SUBSTITUTION else slots
            while at < slots and self.slot_positions[at] == call.position:
                place, frame = self.slots[at] // 3, self.slots[at] % 3
                codon = &codons[place]
                at += 1
                if call.fraction != 1 or codon.state == OTHER:
                    codon.state = OTHER
                    continue
                if codon.state == UNTOUCHED:
                    codon.state, codon.depth = PLAIN, call.depth
                    codon.triplet = 16 * self.numbers[place, 0] + 4 * self.numbers[place, 1] + self.numbers[place, 2]
                    count += 1
                number = (call.allele >= c"C") + (call.allele >= c"G") + (call.allele >= c"T")
                number = 3 - number if self.reverse[self.gene_numbers[place]] else number
                codon.triplet += (number - self.numbers[place, frame]) * (16 >> 2 * frame)
                codon.depth = min(codon.depth, call.depth)
        cdef bytearray changes = bytearray(count * sizeof(Call))
        others, count = [], 0
        for place in range(places):
            if codons[place].state == OTHER:
                others.append(place)
            elif codons[place].state == PLAIN and not unread[place]:
                call.allele = self.codes[self.gene_numbers[place], codons[place].triplet & 63]
                if call.allele != self.residues[place]:
                    call.position, call.kind, call.fraction, call.depth = place, SUBSTITUTION, 1, codons[place].depth
                    memcpy(<char*>changes + count * sizeof(Call), &call, sizeof(Call))
                    count += 1
        return np.frombuffer(changes, CALL, count), others, mask
