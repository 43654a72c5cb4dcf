# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The inner loops of aligning a consensus: exact anchors, banded alignment, and a scan for differences.

Sequences are upper-case bytes and offsets count from 0. A block is (reference offset, query offset, length).
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

cpdef enum Score:
    MATCH = 8
    MISMATCH = -12
    MIXTURE = 4  # an IUPAC code that allows the other letter; N scores 0
    GAP_OPEN = -40
    GAP_OPEN_AT_N = -18  # a run of N often has the wrong length, so a gap belongs there rather than among bases
    GAP_EXTEND = -2

cpdef enum Change:
    SUBSTITUTED
    MIXED
    UNKNOWN
    DELETED
    INSERTED

cdef enum:
    SEED = 24
    FEW_MISMATCHES = 3  # these cost less than the two gaps that any other alignment of the stretch needs
    REPEATED = 1 << 30
    IMPOSSIBLE = -(1 << 30)
    FROM_DELETION = 1
    FROM_INSERTION = 2
    DELETION_GOES_ON = 4
    INSERTION_GOES_ON = 8

cdef uint8_t[256] ALLOWED  # one bit for each base that a letter allows
cdef uint8_t[256] DEFINITE
cdef int32_t[16][16] PAIR_SCORE


cdef void fill_tables():
    cdef const uint8_t* letters = b"-ACMGRSVTWYHKDBN"
    cdef uint8_t bits, other, letter
    for bits in range(16):
        letter = letters[bits]
        ALLOWED[letter], DEFINITE[letter] = bits, letter in b"ACGT"
        for other in range(16):
            if bits == 15 or other == 15:
                PAIR_SCORE[bits][other] = 0
            elif not bits & other:
                PAIR_SCORE[bits][other] = MISMATCH
            else:
                PAIR_SCORE[bits][other] = MATCH if bits == other and DEFINITE[letter] else MIXTURE


fill_tables()


cdef class SeedIndex:
    """Finds the words of 24 bases that occur once in a reference."""

    cdef bytes reference
    cdef uint32_t[::1] slots  # a word's offset plus 1, or 0 for a free slot

    def __init__(self, bytes reference not None):
        if len(reference) >= REPEATED:
            raise ValueError("the reference is too long to index")
        self.reference = reference
        self.slots = np.zeros(1 << (len(reference) * 3 // 2 + 1).bit_length(), np.uint32)
        cdef const uint8_t* bases = reference
        cdef Py_ssize_t at, run = 0
        cdef uint32_t* slot
        for at in range(len(reference)):
            run = run + 1 if DEFINITE[bases[at]] else 0
            if run >= SEED:
                slot = self.slot_of(bases + at + 1 - SEED)
                slot[0] = slot[0] | REPEATED if slot[0] else at + 2 - SEED

    cdef uint32_t* slot_of(self, const uint8_t* word) noexcept:
        cdef const uint8_t* bases = self.reference
        cdef uint64_t[3] parts
        cdef uint64_t mixed = 0, mask = self.slots.shape[0] - 1
        cdef int part
        memcpy(parts, word, SEED)
        for part in range(3):
            mixed = (mixed ^ parts[part]) * 0x9E3779B97F4A7C15ULL
            mixed ^= mixed >> 32
        mixed &= mask
        while self.slots[mixed] and memcmp(bases + (self.slots[mixed] & (REPEATED - 1)) - 1, word, SEED):
            mixed = (mixed + 1) & mask
        return &self.slots[mixed]

    def anchors(self, bytes query not None, Py_ssize_t most_unanchored):
        """Blocks around unique words, in query order; none if more than `most_unanchored` bases in a row have none."""
        cdef const uint8_t* ref = self.reference
        cdef const uint8_t* bases = query
        cdef Py_ssize_t ref_length = len(self.reference), length = len(query)
        cdef Py_ssize_t at = 0, done = 0, unanchored = 0, start, shift, first = 0, last_shift = 0
        cdef uint32_t entry
        blocks = []
        while at < length:
            entry = 0
            if DEFINITE[bases[at]]:
                unanchored += 1
                if unanchored > most_unanchored:
                    return []
                if at + SEED <= length:
                    entry = self.slot_of(bases + at)[0]
            if not entry or entry & REPEATED:
                at += 1
                continue
            start, shift = at, <Py_ssize_t>entry - 1 - at
            while start > done and start + shift > 0 and bases[start - 1] == ref[start + shift - 1]:
                start -= 1
            while at + 8 <= min(length, ref_length - shift) and not memcmp(bases + at, ref + at + shift, 8):
                at += 8
            while at < min(length, ref_length - shift) and bases[at] == ref[at + shift]:
                at += 1
            if not done:
                first = start
            elif shift != last_shift or mismatches(ref + done + shift, bases + done, start - done) > FEW_MISMATCHES:
                blocks.append((first + last_shift, first, done - first))
                first = start
            done, last_shift, unanchored = at, shift, 0
        if done:
            blocks.append((first + last_shift, first, done - first))
        return blocks


cdef Py_ssize_t mismatches(const uint8_t* ref, const uint8_t* bases, Py_ssize_t length) noexcept:
    cdef Py_ssize_t at, count = 0
    for at in range(length):
        count += not ALLOWED[ref[at]] & ALLOWED[bases[at]]
    return count


def align(bytes reference not None, bytes query not None, Py_ssize_t slack, end_bonus=None, int32_t surcharge=0):
    """The blocks of the best alignment from the start of both sequences, with gaps as far left as they go.

    It strays at most `slack` diagonals from the direct way. Without an `end_bonus` it runs to the end of both; with
    one it stops where it scores best, counting the bonus if that is the end of either. Each gap costs `surcharge`
    more than usual, unless it is at N.
    """
    cdef const uint8_t* ref = reference
    cdef const uint8_t* bases = query
    cdef bint open_ended = end_bonus is not None
    cdef Py_ssize_t columns = len(reference), rows = len(query)
    cdef Py_ssize_t shift = 0 if open_ended else columns - rows
    cdef Py_ssize_t low = min(shift, 0) - slack, high = max(shift, 0) + slack
    cdef Py_ssize_t width = min(high - low, columns) + 1
    cdef uint8_t[:, ::1] ways = np.empty((rows + 1, width), np.uint8)
    cdef int32_t[:, ::1] scores = np.full((2, columns + 1), IMPOSSIBLE, np.int32)
    cdef int32_t* best = &scores[0, 0]
    cdef int32_t* inserting = &scores[1, 0]
    cdef int32_t* pair_score
    cdef int32_t gap_open = GAP_OPEN - surcharge
    cdef int32_t score, paired, diagonal, deleting, open_deletion, open_insertion, top = 0, bonus = end_bonus or 0
    cdef Py_ssize_t row, column, first, end_row = 0, end_column = 0
    cdef uint8_t way, letter

    for row in range(min(rows, columns - low) + 1):
        letter = bases[row - 1] if row else 0
        pair_score = PAIR_SCORE[ALLOWED[letter]]
        open_insertion = GAP_OPEN_AT_N if letter == c'N' and row < rows and bases[row] == c'N' else gap_open
        open_deletion = GAP_OPEN_AT_N if letter == c'N' or (row < rows and bases[row] == c'N') else gap_open
        first = max(row + low, 0)
        diagonal = best[first - 1] if first else IMPOSSIBLE
        score = deleting = IMPOSSIBLE
        for column in range(first, min(row + high, columns) + 1):
            way = DELETION_GOES_ON * (deleting >= score + open_deletion)
            deleting = max(deleting, score + open_deletion) + GAP_EXTEND
            way |= INSERTION_GOES_ON * (inserting[column] >= best[column] + open_insertion)
            inserting[column] = max(inserting[column], best[column] + open_insertion) + GAP_EXTEND
            paired = diagonal + pair_score[ALLOWED[ref[column - 1]]] if column else (IMPOSSIBLE if row else 0)
            score = max(paired, deleting, inserting[column])
            way |= (score != paired) * (FROM_DELETION if score == deleting else FROM_INSERTION)
            diagonal, best[column], ways[row, column - first] = best[column], score, way
            if open_ended and score == paired:
                paired += bonus * (row == rows or column == columns)
                if paired > top:
                    top, end_row, end_column = paired, row, column
    return trace_back(ways, low, end_row if open_ended else rows, end_column if open_ended else columns)


cdef list trace_back(uint8_t[:, ::1] ways, Py_ssize_t low, Py_ssize_t row, Py_ssize_t column):
    cdef Py_ssize_t run = 0
    cdef uint8_t way, gap = 0
    blocks = []
    while row and column:
        way = ways[row, column - max(row + low, 0)]
        gap = gap or way & (FROM_DELETION | FROM_INSERTION)
        if gap and run:
            blocks.append((column, row, run))
            run = 0
        if gap == FROM_DELETION:
            column, gap = column - 1, gap if way & DELETION_GOES_ON else 0
        elif gap == FROM_INSERTION:
            row, gap = row - 1, gap if way & INSERTION_GOES_ON else 0
        else:
            row, column, run = row - 1, column - 1, run + 1
    if run:
        blocks.append((column, row, run))
    return blocks[::-1]


def differences(bytes reference not None, bytes query not None, blocks):
    """Each (change, reference start, reference end, letters) within and between blocks, in order.

    A run of N or of '-' is one difference, and has no letters.
    """
    cdef const uint8_t* ref = reference
    cdef const uint8_t* bases = query
    cdef Py_ssize_t ref_start, start, length, at, stop, shift, run, ref_done = -1, done = -1
    cdef uint8_t letter
    substituted, mixed, unknown, deleted, inserted = Change
    changes = []
    for ref_start, start, length in blocks:
        at, stop, shift = start, start + length, ref_start - start
        if min(ref_start - max(ref_done, 0), start - max(done, 0), length) < 0:
            raise ValueError("the blocks are out of order")
        if stop > len(query) or stop + shift > len(reference):
            raise ValueError("a block runs past the end of a sequence")
        if 0 <= done < start:
            changes.append((inserted, ref_done, ref_done, query[done:start]))
        if 0 <= ref_done < ref_start:
            changes.append((deleted, ref_done, ref_start, b""))
        while at < stop:
            letter, run = bases[at], 1
            if letter == c'N' or letter == c'-':
                while at + run < stop and bases[at + run] == letter:
                    run += 1
                changes.append((unknown if letter == c'N' else deleted, at + shift, at + shift + run, b""))
            elif letter != ref[at + shift] or not DEFINITE[letter]:
                changes.append((substituted if DEFINITE[letter] else mixed, at + shift, at + shift + 1, query[at:at + 1]))
            at += run
        done, ref_done = stop, stop + shift
    return changes
