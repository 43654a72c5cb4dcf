# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Reads a sample's calls as a consensus genome would show them, whether they came from a genome, reads or a VCF."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memmove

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
    LONG_DELETION = 20  # bases; aligners place a shorter one well
    MOST_LOST = 3  # a deletion stops sliding once it has made this many more mismatches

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

    cdef int settle_deletions(self, const uint8_t* reference) except -1:
        """Moves each long deletion to where the sample differs least from the reference, whose positions are from 1.

        If a sample lacks one copy of an imperfect repeat, an aligner may match the other copy to the wrong one. The
        differences between the copies would then pass for substitutions.
        """
        cdef Py_ssize_t number
        cdef int64_t by
        for number in range(self.deletion_count):
            if self.deletions[number].stop - self.deletions[number].start + 1 >= LONG_DELETION:
                by = self._best_slide(reference, number, -1) or self._best_slide(reference, number, 1)
                if by:
                    self._slide(reference, number, by)
        return 0

    cdef int64_t _best_slide(self, const uint8_t* reference, Py_ssize_t number, int step) noexcept:
        """How far to move a deletion in one direction for the fewest substitutions, or 0 if no move saves any."""
        cdef Stretch deletion = self.deletions[number]
        cdef int64_t size = deletion.stop - deletion.start + 1, by = 0, best = 0, change = 0, least = 0, position, limit
        cdef Py_ssize_t at
        cdef uint8_t base
        if step < 0:
            position, limit = deletion.start - 1, self.deletions[number - 1].stop + 1 if number else 1
        else:
            position = deletion.stop + 1
            limit = self.deletions[number + 1].start - 1 if number + 1 < self.deletion_count else self.length
        while (limit - position) * step > 0 and change < least + MOST_LOST and not self.is_unread(position):
            at, base = self._site_from(position), reference[position]
            if at < self.site_count and self.sites[at].position == position:
                if self.sites[at].is_mixed:
                    break
                base = self.sites[at].base
            change += (base != reference[position - step * size]) - (base != reference[position])
            by += step
            position += step
            if change < least:
                least, best = change, by
        return best

    cdef int _slide(self, const uint8_t* reference, Py_ssize_t number, int64_t by) except -1:
        """The bases that the deletion passes go to its other side. They must then make fewer substitutions."""
        cdef Stretch* deletion = &self.deletions[number]
        cdef int64_t size = deletion.stop - deletion.start + 1, shift = size if by < 0 else -size, position
        cdef int64_t start = deletion.start + by if by < 0 else deletion.stop + 1, end = start + abs(by)
        cdef Py_ssize_t first = self._site_from(start), last = self._site_from(end), at = first, count = 0
        cdef uint8_t base
        cdef Site* moved = <Site*>PyMem_Malloc((last - first) * sizeof(Site))
        if not moved:
            raise MemoryError
        for position in range(start, end):
            base = reference[position]
            if at < last and self.sites[at].position == position:
                base = self.sites[at].base
                at += 1
            if base != reference[position + shift] and count < last - first:
                moved[count] = Site(position + shift, base, False)
                count += 1
        memcpy(self.sites + first, moved, count * sizeof(Site))
        memmove(self.sites + first + count, self.sites + last, (self.site_count - last) * sizeof(Site))
        PyMem_Free(moved)
        self.site_count -= last - first - count
        self.substitutions -= last - first - count
        deletion.start += by
        deletion.stop += by
        return 0

    cdef Py_ssize_t _site_from(self, int64_t position) noexcept:
        """The number of the first site at or after a position."""
        cdef Py_ssize_t low = 0, high = self.site_count, middle
        while low < high:
            middle = (low + high) >> 1
            if self.sites[middle].position < position:
                low = middle + 1
            else:
                high = middle
        return low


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
