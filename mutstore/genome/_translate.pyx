# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Translates the codons that were counted whole or vary at one position at most, which are nearly all of them."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memchr, memcpy, memset

import numpy as np

from mutstore.genome.calls import CALL

DECIMALS = 14  # of a sum of codons, so that 10% and 70% reach a threshold of 80%

cdef packed struct Call:
    uint32_t position
    uint8_t kind
    uint32_t allele
    double fraction
    int32_t depth

cdef packed struct CountedCodon:
    uint32_t positions[3]
    uint8_t triplet
    double fraction
    int32_t depth

cdef enum:
    SUBSTITUTION = 0
    WHOLE = 3  # stands for the index in its codon of what is no single base but a counted codon

# A substitution or a counted codon, as one place reads it.
cdef struct Hit:
    uint64_t order  # the place, then the row
    int index
    int number  # of the base or the triplet
    double fraction
    int32_t depth

cdef enum:
    CHANGED = 1
    SEEN = 2  # it has a substitution or was counted


cdef int by_order(const void* one, const void* other) noexcept nogil:
    return ((<Hit*>one).order > (<Hit*>other).order) - ((<Hit*>one).order < (<Hit*>other).order)


cdef int canonically(const void* one, const void* other) noexcept nogil:
    cdef const Call* a = <const Call*>one
    cdef const Call* b = <const Call*>other
    if a.position != b.position:
        return 1 if a.position > b.position else -1
    return a.kind - b.kind if a.kind != b.kind else (a.allele > b.allele) - (a.allele < b.allele)


def indel_rows(bytes calls):
    """The rows of a table of calls that are not substitutions."""
    cdef Call* row = <Call*><char*>calls
    cdef Py_ssize_t n
    return [
        (row[n].position, row[n].kind, row[n].allele, row[n].fraction, row[n].depth)
        for n in range(len(calls) // sizeof(Call))
        if row[n].kind != SUBSTITUTION
    ]


cdef class Layout:
    """The arrays of one `Proteome`, typed for this kernel. annotation.py explains them, and places and slots."""

    cdef const int64_t[::1] slots, slot_positions
    cdef const int64_t[:, ::1] positions
    cdef const int16_t[:, ::1] numbers
    cdef const int32_t[::1] gene_numbers
    cdef const uint8_t[::1] residues, reverse
    cdef const uint8_t[:, ::1] codes
    cdef bytes unknown

    def __init__(self, proteome):
        self.slots, self.slot_positions, self.numbers = proteome.slots, proteome.slot_positions, proteome.numbers
        self.gene_numbers, self.codes, self.positions = proteome.gene_numbers, proteome.codes, proteome.positions
        self.residues, self.reverse = proteome.residues, proteome.reverse.view(np.uint8)
        self.unknown = proteome.unknown.tobytes()

    cdef inline Py_ssize_t first_from(self, int64_t position) noexcept:
        cdef Py_ssize_t low = 0, high = self.slots.shape[0], middle
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.slot_positions[middle] < position else (low, middle)
        return low

    cdef inline int check(self, Py_ssize_t place) except -1:
        if not 0 <= place < self.residues.shape[0]:
            raise IndexError(place)
        return 0

    def slots_of(self, int64_t start, int64_t stop):
        """The slots that read any position from start to stop, in order."""
        return sorted([self.slots[at] for at in range(self.first_from(start), self.first_from(stop + 1))])

    def untouched_codon(self, Py_ssize_t place, bytes calls, bytes unread):
        """The reference's codon, if all of it was read and none of it substituted."""
        self.check(place)
        cdef Call* rows = <Call*><char*>calls
        cdef int64_t* edges = <int64_t*><char*>unread
        cdef Py_ssize_t low, high, middle, index, count = len(calls) // sizeof(Call), stretches = len(unread) // 16
        cdef int64_t position
        cdef char[3] bases
        for index in range(3):
            position, low, high = self.positions[place, index], 0, count
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if rows[middle].position < position else (low, middle)
            if low < count and rows[low].position == position and rows[low].kind == SUBSTITUTION:
                return None
            low, high = 0, stretches
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if edges[2 * middle + 1] < position else (low, middle)
            if self.numbers[place, index] < 0 or (low < stretches and edges[2 * low] <= position):
                return None
            bases[index] = (<char*>b"ACGT")[self.numbers[place, index]]
        return bases[:3].decode("ascii")


cdef class Residues:
    """One sample's changes and unread places along a proteome. The caller settles the `undecided` places."""

    cdef readonly list undecided
    cdef Layout layout
    cdef double min_fraction
    cdef bytearray changes, buffer
    cdef Py_ssize_t count, places
    cdef uint8_t* unread
    cdef uint8_t* marks

    def __init__(self, Layout layout not None, bytes calls, bytes unread, bytes counted, double min_fraction):
        self.layout, self.min_fraction, self.undecided = layout, min_fraction, []
        self.places, self.changes = layout.residues.shape[0], bytearray()
        self.buffer = bytearray(2 * self.places + 1)
        self.marks = <uint8_t*><char*>self.buffer
        self.unread = self.marks + self.places  # with a last place that is always read
        memcpy(self.unread, <char*>layout.unknown, self.places)
        cdef int64_t* edges = <int64_t*><char*>unread
        cdef Py_ssize_t n, at, first = 0
        for n in range(len(unread) // 16):
            for at in range(layout.first_from(edges[2 * n]), layout.first_from(edges[2 * n + 1] + 1)):
                self.unread[layout.slots[at] // 3] = 1
        cdef bytearray hit_buffer = bytearray()
        cdef Py_ssize_t count = self.gather(hit_buffer, calls, counted)
        cdef Hit* hits = <Hit*><char*>hit_buffer
        qsort(hits, count, sizeof(Hit), by_order)
        for n in range(1, count + 1):
            if n == count or hits[n].order >> 32 != hits[first].order >> 32:
                self.marks[hits[first].order >> 32] = SEEN
                if not self.translate(hits[first].order >> 32, hits + first, n - first):
                    self.undecided.append(hits[first].order >> 32)
                first = n

    cdef Py_ssize_t gather(self, bytearray hit_buffer, bytes calls, bytes counted) except -1:
        cdef Layout layout = self.layout
        cdef Call* call
        cdef CountedCodon* codon
        cdef Py_ssize_t n, at, count = 0, slots = layout.slots.shape[0], rows = len(calls) // sizeof(Call)
        cdef uint64_t place
        cdef int number
        for n in range(rows):
            call = <Call*><char*>calls + n
            at = layout.first_from(call.position) if call.kind == SUBSTITUTION else slots
            while at < slots and layout.slot_positions[at] == call.position:
                place = layout.slots[at] // 3
                number = (call.allele >= c"C") + (call.allele >= c"G") + (call.allele >= c"T")
                number = 3 - number if layout.reverse[layout.gene_numbers[place]] else number
                (<Hit*>room(hit_buffer, count, sizeof(Hit)))[0] = Hit(
                    place << 32 | n, layout.slots[at] % 3, number, call.fraction, call.depth
                )
                count, at = count + 1, at + 1
        for n in range(len(counted) // sizeof(CountedCodon)):
            codon = <CountedCodon*><char*>counted + n
            at = layout.first_from(codon.positions[0])
            while at < slots and layout.slot_positions[at] == codon.positions[0]:
                place = layout.slots[at] // 3
                if (
                    layout.slots[at] % 3 == 0
                    and layout.positions[place, 1] == codon.positions[1]
                    and layout.positions[place, 2] == codon.positions[2]
                ):
                    (<Hit*>room(hit_buffer, count, sizeof(Hit)))[0] = Hit(
                        place << 32 | rows + n, WHOLE, codon.triplet & 63, codon.fraction, codon.depth
                    )
                    count += 1
                at += 1
        return count

    cdef bint translate(self, Py_ssize_t place, Hit* hits, Py_ssize_t count) except -1:
        """False for a codon that is not this simple."""
        cdef const int16_t* ref = &self.layout.numbers[place, 0]
        cdef Py_ssize_t n, bases = 0
        if self.unread[place]:
            return False
        for n in range(count):
            if hits[n].fraction <= 0 or hits[n].fraction > 1:
                return False
            bases += hits[n].index != WHOLE
        if bases < count:
            self.add_up(place, hits + bases, count - bases, hits[bases].depth)
            return True
        cdef int[3] alleles = [0, 0, 0]
        cdef int index, varying = -1, triplet = 16 * ref[0] + 4 * ref[1] + ref[2]
        cdef int32_t depth = hits[0].depth
        for n in range(count):
            alleles[hits[n].index] += 1
            depth = min(depth, hits[n].depth)
            if hits[n].number == ref[hits[n].index] or alleles[hits[n].index] > 3:
                return False
        for n in range(count):
            index = hits[n].index
            if hits[n].fraction == 1 and alleles[index] == 1:
                triplet += (hits[n].number - ref[index]) * (16 >> 2 * index)
            elif varying in (-1, index):
                varying = index
            else:
                return False
        cdef Hit[4] codons
        cdef Py_ssize_t spelled = 0
        cdef double total = 0
        for n in range(count):
            if hits[n].index == varying:
                codons[spelled].number = triplet + (hits[n].number - ref[varying]) * (16 >> 2 * varying)
                codons[spelled].fraction = hits[n].fraction
                spelled, total = spelled + 1, total + hits[n].fraction
        if 1 - total > 1e-9:
            codons[spelled].number, codons[spelled].fraction = triplet, 1 - total
            spelled += 1
        self.add_up(place, codons, spelled, depth)
        return True

    cdef int add_up(self, Py_ssize_t place, Hit* codons, Py_ssize_t count, int32_t depth) except -1:
        cdef const uint8_t* code = &self.layout.codes[self.layout.gene_numbers[place], 0]
        cdef Py_ssize_t n, other
        cdef uint8_t residue
        cdef double fraction
        for n in range(count):
            residue, fraction = code[codons[n].number], codons[n].fraction
            if residue == self.layout.residues[place] or not fraction:
                continue
            for other in range(n + 1, count):
                if code[codons[other].number] == residue:
                    fraction = min(round(fraction + codons[other].fraction, DECIMALS), 1.0)
                    codons[other].fraction = 0
            if fraction >= self.min_fraction:
                (<Call*>room(self.changes, self.count, sizeof(Call)))[0] = Call(
                    place, SUBSTITUTION, residue, fraction, depth
                )
                self.count += 1
                self.marks[place] |= CHANGED
        return 0

    def forget(self, Py_ssize_t place):
        """Drops what was translated here."""
        self.layout.check(place)
        self.marks[place] &= SEEN

    def blank(self, Py_ssize_t first, Py_ssize_t last):
        """Forgets these places and makes them unread."""
        self.layout.check(first)
        self.layout.check(last)
        if first <= last:
            memset(self.marks + first, SEEN, last - first + 1)
            memset(self.unread + first, 1, last - first + 1)

    def set_unread(self, Py_ssize_t place, bint unread):
        self.layout.check(place)
        self.unread[place] = unread

    def is_untouched(self, Py_ssize_t place):
        """Whether it is read, and the reference's codon as far as substitutions go."""
        self.layout.check(place)
        return not self.marks[place] and not self.unread[place]

    def is_held(self, Py_ssize_t place):
        """Whether the place is changed or unread, so that no indel may be moved over it."""
        self.layout.check(place)
        return self.marks[place] & CHANGED != 0 or self.unread[place] != 0

    def finished(self, list rows):
        """The table of changes, with these rows too, in canonical order; and the unread stretches."""
        cdef bytearray table = bytearray((self.count + len(rows)) * sizeof(Call))
        cdef Call* every = <Call*><char*>table
        cdef Call* changes_made = <Call*><char*>self.changes
        cdef Py_ssize_t n, count = 0
        for n in range(self.count):
            if self.marks[changes_made[n].position] & CHANGED:
                every[count] = changes_made[n]
                count += 1
        for position, kind, allele, fraction, depth in rows:
            every[count] = Call(position, kind, allele, fraction, depth)
            count += 1
        qsort(every, count, sizeof(Call), canonically)
        cdef uint8_t* start = <uint8_t*>memchr(self.unread, 1, self.places)
        cdef uint8_t* end
        edges = []
        while start:
            end = <uint8_t*>memchr(start, 0, self.places + 1 - (start - self.unread))
            edges += (start - self.unread, end - self.unread - 1)
            start = <uint8_t*>memchr(end, 1, self.places - (end - self.unread))
        return np.frombuffer(table, CALL, count), np.array(edges, np.int64).reshape(-1, 2)


cdef char* room(bytearray rows, Py_ssize_t row, Py_ssize_t size) except NULL:
    """Where to write this row. The buffer grows as needed."""
    if len(rows) < (row + 1) * size:
        rows.extend(bytes(len(rows) + 64 * size))
    return <char*>rows + row * size
