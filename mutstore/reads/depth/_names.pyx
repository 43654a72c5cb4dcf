# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Pairs each read with an earlier one of its name, in the order of the file and whatever its slices."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

cpdef enum Role:
    TAKES  # pairs with a waiting read, if there is one
    TAKES_OR_WAITS
    WAITS  # takes the place of a waiting read

cdef enum:
    EMPTY = 0
    TAKEN = -1

cdef struct Entry:
    uint64_t name
    int64_t number  # from 1
    int32_t contig
    int32_t stop

ENTRY = np.dtype([("name", "u8"), ("number", "i8"), ("contig", "i4"), ("stop", "i4")])


cdef inline Entry* slot_of(Entry* slots, uint64_t size, uint64_t name) noexcept nogil:
    cdef uint64_t index = name & (size - 1)
    while slots[index].number != EMPTY and slots[index].name != name:
        index = (index + 1) & (size - 1)
    return &slots[index]


cdef inline bint waits(const Entry* entry, int64_t forgotten, int32_t contig, int32_t position) noexcept nogil:
    return entry.number > 0 and (entry.number > forgotten or (entry.contig == contig and entry.stop > position))


cdef class WaitingNames:
    """A read waits until it has ended and `remembered` later ones have been seen."""

    cdef Entry[::1] slots
    cdef int64_t used, remembered
    cdef readonly int64_t seen

    def __init__(self, int64_t remembered):
        self.slots, self.remembered = np.zeros(1024, ENTRY), remembered

    def pair(
        self,
        int32_t contig,
        const uint64_t[::1] names,
        const uint8_t[::1] roles,
        const int32_t[::1] starts,
        const int32_t[::1] stops,
    ):
        """For each read, the number (counted from 1 over all calls) and the stop of the one it takes, or 0 and 0."""
        cdef Py_ssize_t index, count = names.shape[0]
        if not count == roles.shape[0] == starts.shape[0] == stops.shape[0]:
            raise ValueError("the arrays differ in length")
        cdef int64_t[::1] partners = np.zeros(count, np.int64)
        cdef int32_t[::1] partner_stops = np.zeros(count, np.int32)
        cdef Entry* slot
        with nogil:
            for index in range(count):
                self.seen += 1
                slot = slot_of(&self.slots[0], self.slots.shape[0], names[index])
                if roles[index] != WAITS and waits(slot, self.seen - self.remembered, contig, starts[index]):
                    partners[index], partner_stops[index], slot.number = slot.number, slot.stop, TAKEN
                elif roles[index] != TAKES:
                    self.used += slot.number == EMPTY
                    slot.name, slot.number, slot.contig, slot.stop = names[index], self.seen, contig, stops[index]
                    if 2 * self.used > self.slots.shape[0]:
                        with gil:
                            self.renew(contig, starts[index])
        return np.asarray(partners), np.asarray(partner_stops)

    def waiting(self, int32_t contig, int32_t position):
        """Those that a read from this place on could take, by name. Their numbers count back from the last read."""
        self.renew(contig, position)
        slots = np.asarray(self.slots)
        occupied = slots[slots["number"] > 0]
        occupied["number"] -= self.seen
        return occupied[np.argsort(occupied["name"])]

    cdef renew(self, int32_t contig, int32_t position):
        cdef Entry[::1] old = self.slots
        cdef Entry* entry
        cdef Py_ssize_t index
        self.used = 0
        with nogil:
            for index in range(old.shape[0]):
                entry = &old[index]
                if waits(entry, self.seen - self.remembered, contig, position):
                    old[self.used] = entry[0]
                    self.used += 1
        self.slots = np.zeros(max(1 << int(4 * self.used).bit_length(), 1 << 14), ENTRY)
        with nogil:
            for index in range(self.used):
                slot_of(&self.slots[0], self.slots.shape[0], old[index].name)[0] = old[index]
