# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Reads a sample's calls as a consensus genome would show them, whether they came from a genome, reads or a VCF."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

cdef packed struct Call:
    uint32_t position
    uint8_t kind
    uint32_t allele
    double fraction
    int32_t depth

cdef enum:
    SUBSTITUTION = 0
    DELETION = 1
    FRAMESHIFT = 3
    STOP = 42  # *

cdef double ROUNDING = 1e-9
cdef double MAJORITY = 0.5 - ROUNDING
cdef double AMBIGUOUS = 0.2 - ROUNDING  # from this share of a second base, a site is mixed
cdef double CLEAR_MAJORITY = 0.6 - ROUNDING  # below it, chance decides which base of a mixed site leads


cdef class Consensus:
    """One contig. `calls` are the bytes of a sorted table of calls, and `unread` those of its intervals."""

    def __cinit__(self, bytes calls, bytes unread, Py_ssize_t length):
        cdef const Call* rows = <const Call*><const char*>calls
        cdef Py_ssize_t count = len(calls) // sizeof(Call), row = 0, first, at, kept, open_count = 0
        cdef double top, second, left, fraction
        cdef int64_t position, deleted_to = 0
        cdef uint8_t base
        cdef bint has_bases, is_called, is_mixed
        self.length = length
        self._gap_bytes = unread
        self.gaps = <const Stretch*><const char*>unread
        self.gap_count = len(unread) // sizeof(Stretch)
        for at in range(self.gap_count):
            self.unread += self.gaps[at].stop - self.gaps[at].start + 1
            if self.gaps[at].start == 1 or self.gaps[at].stop == length:
                self.unread_ends += self.gaps[at].stop - self.gaps[at].start + 1

        self.sites = <Site*>PyMem_Malloc(count * sizeof(Site))
        self.deletions = <Stretch*>PyMem_Malloc(count * sizeof(Stretch))
        cdef const Call** open_deletions = <const Call**>PyMem_Malloc(count * sizeof(void*))
        if not (self.sites and self.deletions and open_deletions):
            PyMem_Free(open_deletions)
            raise MemoryError
        while row < count:
            first, position = row, rows[row].position
            while row < count and rows[row].position == position:
                row += 1
            if not 1 <= position <= length:
                continue
            top, second, left, base, has_bases = 0, 0, 1, UNKNOWN, False
            for at in range(first, row):
                fraction = rows[at].fraction
                if rows[at].kind == SUBSTITUTION:
                    has_bases = True
                    left -= fraction
                    if fraction > top:
                        top, second, base = fraction, top, rows[at].allele
                    elif fraction > second:
                        second = fraction
                elif rows[at].kind == DELETION:
                    open_deletions[open_count] = &rows[at]
                    open_count += 1
                    if fraction >= MAJORITY and position > deleted_to:
                        deleted_to = min(position + rows[at].allele - 1, length)
                        self.deletions[self.deletion_count] = Stretch(position, deleted_to)
                        self.deletion_count += 1
            if not has_bases or position <= deleted_to:
                continue

            kept = 0  # molecules that lack the site do not have the reference's base
            for at in range(open_count):
                if open_deletions[at].position + <int64_t>open_deletions[at].allele > position:
                    left -= open_deletions[at].fraction
                    open_deletions[kept] = open_deletions[at]
                    kept += 1
            open_count = kept
            is_called = top > 0
            if left > top:
                top, second, base = left, top, REFERENCE
            elif left > second:
                second = left
            is_mixed = second >= AMBIGUOUS
            if not is_called:  # an IUPAC code, which the store counts as unread
                self.mixed += 1
                self.ambiguous += self.is_unread(position)
            elif is_mixed or base != REFERENCE:
                if is_mixed and top < CLEAR_MAJORITY * (top + second):
                    base = UNKNOWN
                self.sites[self.site_count] = Site(position, base, is_mixed)
                self.site_count += 1
                self.mixed += is_mixed
                self.substitutions += not is_mixed
        PyMem_Free(open_deletions)

    def __dealloc__(self):
        PyMem_Free(self.sites)
        PyMem_Free(self.deletions)

    cdef bint is_unread(self, int64_t position) noexcept:
        cdef Py_ssize_t low = 0, high = self.gap_count, middle
        while low < high:
            middle = (low + high) >> 1
            if self.gaps[middle].stop < position:
                low = middle + 1
            else:
                high = middle
        return low < self.gap_count and self.gaps[low].start <= position


def frameshifts_and_stops(bytes residues):
    """The places of each that most of a sample has, from the bytes of its table of amino-acid calls."""
    cdef const Call* rows = <const Call*><const char*>residues
    cdef Py_ssize_t row
    cdef list frameshifts = [], stops = []
    for row in range(<Py_ssize_t>(len(residues) // sizeof(Call))):
        if rows[row].fraction >= MAJORITY:
            if rows[row].kind == FRAMESHIFT:
                frameshifts.append(rows[row].position)
            elif rows[row].kind == SUBSTITUTION and rows[row].allele == STOP:
                stops.append(rows[row].position)
    return frameshifts, stops
