# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Joins the signatures of reads into candidates, and compares the candidates that share a key."""

from libc.stdint cimport int64_t, uint8_t, uint32_t

from mutstore.reads.bam._flags cimport FIRST, MATE_UNMAPPED, PAIRED, REVERSE

import numpy as np

# A pair or a fragment. `part` and `row` say where its verdict goes, and `weight` for how many candidates it stands.
CANDIDATE = np.dtype(
    [
        ("end", "u8"), ("other_end", "u8"), ("index", "u8"), ("weight", "i8"), ("part", "u4"), ("row", "u4"),
        ("group", "i4"), ("x", "i4"), ("y", "i4"), ("score", "i2"), ("tile", "i2"), ("library", "u2"), ("side", "u2"),
    ],
    align=True,
)
# The end of a read that has a mapped mate.
PAIRED_END = np.dtype([("low", "u4"), ("high", "u4"), ("library", "u4")], align=True)

cdef struct Candidate:
    uint64_t end
    uint64_t other_end
    uint64_t index
    int64_t weight
    uint32_t part
    uint32_t row
    int32_t group
    int32_t x
    int32_t y
    int16_t score
    int16_t tile
    uint16_t library
    uint16_t side  # the strand of read 1

cdef struct PairedEnd:
    uint32_t low
    uint32_t high
    uint32_t library

cpdef enum:
    NO_END = 0  # the other end of a fragment. A real one is 0 only for a read on no contig, 2 Gb before its start


cdef inline bint has_mate(uint16_t flag) noexcept nogil:
    return takes_part(flag) and flag & (PAIRED | MATE_UNMAPPED | MATE_PLACED) == PAIRED | MATE_PLACED


cdef inline uint64_t key_hash(uint64_t end, uint64_t other_end, uint64_t library) noexcept nogil:
    return mixed(mixed(end + library * 0x9E3779B97F4A7C15ULL) ^ other_end)


cdef inline uint32_t bucket_of(uint64_t key, uint64_t buckets) noexcept nogil:
    return (key >> 32) * buckets >> 32  # the lower bits are left to choose a slot


cdef int32_t[::1] empty_slots(Py_ssize_t rows):
    return np.full(2LL << int(rows).bit_length(), -1, np.int32)


def with_mates(const Signature[::1] reads):
    """Whether each read is one of a pair. Any other that takes part is a fragment."""
    answers = np.empty(reads.shape[0], np.uint8)
    cdef uint8_t[::1] answer = answers
    cdef Py_ssize_t row
    with nogil:
        for row in range(reads.shape[0]):
            answer[row] = has_mate(reads[row].flag)
    return answers.view(np.bool_)


def templates(const Signature[::1] reads):
    """For each read, the first row with its read group and name, and the row of its mate or -1."""
    firsts, mates = np.empty(reads.shape[0], np.int32), np.full(reads.shape[0], -1, np.int32)
    cdef int32_t[::1] first = firsts, mate = mates, waiting = mates.copy(), slots = empty_slots(reads.shape[0])
    cdef uint64_t slot, mask = slots.shape[0] - 1
    cdef Py_ssize_t row, head
    with nogil:
        for row in range(reads.shape[0]):
            slot = reads[row].more_name & mask
            while True:
                head = slots[slot]
                if head < 0:
                    head = slots[slot] = row
                if reads[head].name == reads[row].name and reads[head].more_name == reads[row].more_name:
                    break
                slot = (slot + 1) & mask
            first[row] = head
            if has_mate(reads[row].flag):
                if waiting[head] < 0:
                    waiting[head] = row
                else:
                    mate[row], mate[waiting[head]] = waiting[head], row
                    waiting[head] = -1
    return firsts, mates


def candidates(const Signature[::1] reads, const int32_t[::1] mates, uint32_t part, uint32_t buckets):
    """The pairs and fragments, given the mates that `templates` found, and the bucket of each one's key."""
    table, numbers = np.empty(reads.shape[0], CANDIDATE), np.empty(reads.shape[0], np.uint32)
    cdef Candidate[::1] out = table
    cdef uint32_t[::1] bucket = numbers
    cdef Candidate* candidate
    cdef const Signature* one
    cdef const Signature* other
    cdef Py_ssize_t row, count = 0
    with nogil:
        for row in range(min(reads.shape[0], mates.shape[0])):
            one, candidate = &reads[row], &out[count]
            if not takes_part(one.flag) or (has_mate(one.flag) and not 0 <= mates[row] < row):
                continue
            candidate[0] = Candidate(
                one.end, NO_END, one.index, 1, part, row, one.group, one.x, one.y, one.score, one.tile, one.library, 0
            )
            if has_mate(one.flag):
                other = &reads[mates[row]]
                candidate.end, candidate.other_end = min(one.end, other.end), max(one.end, other.end)
                candidate.index = one.index if one.end >> 1 < other.end >> 1 else other.index
                candidate.score += other.score
                candidate.side = (one.flag if one.flag & FIRST else other.flag) & REVERSE != 0
            bucket[count] = bucket_of(key_hash(candidate.end, candidate.other_end, candidate.library), buckets)
            count += 1
    return table[:count], numbers[:count]


def paired_ends(const Signature[::1] reads, uint32_t buckets):
    """The ends at which no fragment is kept, and for each the bucket that such fragments go to."""
    table, numbers = np.empty(reads.shape[0], PAIRED_END), np.empty(reads.shape[0], np.uint32)
    cdef PairedEnd[::1] out = table
    cdef uint32_t[::1] bucket = numbers
    cdef Py_ssize_t row, count = 0
    with nogil:
        for row in range(reads.shape[0]):
            if has_mate(reads[row].flag):
                out[count] = PairedEnd(<uint32_t>reads[row].end, reads[row].end >> 32, reads[row].library)
                bucket[count] = bucket_of(key_hash(reads[row].end, NO_END, reads[row].library), buckets)
                count += 1
    return table[:count], numbers[:count]


cdef inline int32_t* slot_of(
    const Candidate* rows, int32_t* slots, uint64_t size, uint64_t end, uint64_t other_end, uint32_t library
) noexcept nogil:
    """The slot that holds a row with this key, or the empty one for it."""
    cdef uint64_t slot = key_hash(end, other_end, library) & (size - 1)
    cdef const Candidate* occupant
    while slots[slot] >= 0:
        occupant = &rows[slots[slot]]
        if occupant.end == end and occupant.other_end == other_end and occupant.library == library:
            break
        slot = (slot + 1) & (size - 1)
    return &slots[slot]


cdef inline bint beats(const Candidate* one, const Candidate* other) noexcept nogil:
    if one.score != other.score:
        return one.score > other.score
    if one.tile != other.tile:
        return one.tile < other.tile
    if one.x != other.x:
        return one.x < other.x
    return one.y < other.y if one.y != other.y else one.index < other.index


cdef class Sets:
    """Candidates by key. `best` has, for each of them, the row of the one that its set keeps."""

    cdef const Candidate[::1] rows
    cdef int32_t[::1] slots
    cdef readonly object best

    def __init__(self, const Candidate[::1] rows):
        self.rows, self.slots, self.best = rows, empty_slots(rows.shape[0]), np.empty(rows.shape[0], np.int32)
        cdef int32_t[::1] best = self.best
        cdef int32_t* slot
        cdef Py_ssize_t row
        with nogil:
            for row in range(rows.shape[0]):
                slot = slot_of(
                    &rows[0], &self.slots[0], self.slots.shape[0], rows[row].end, rows[row].other_end, rows[row].library
                )
                if slot[0] < 0 or beats(&rows[row], &rows[slot[0]]):
                    slot[0] = row
                best[row] = slot - &self.slots[0]
            for row in range(rows.shape[0]):
                best[row] = self.slots[best[row]]

    def fragments_at(self, const PairedEnd[::1] ends):
        """The rows of the best fragments at these ends."""
        rows = np.empty(ends.shape[0], np.int32)
        cdef int32_t[::1] out = rows
        cdef Py_ssize_t index
        cdef uint64_t end
        with nogil:
            for index in range(ends.shape[0]):
                end = <uint64_t>ends[index].high << 32 | ends[index].low
                out[index] = slot_of(
                    &self.rows[0], &self.slots[0], self.slots.shape[0], end, NO_END, ends[index].library
                )[0]
        return rows[rows >= 0]


cdef inline int32_t root(int32_t* parents, int32_t row) noexcept nogil:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


cdef inline void link(int32_t* parents, int32_t one, int32_t other) noexcept nogil:
    one, other = root(parents, one), root(parents, other)
    parents[max(one, other)] = min(one, other)


def clusters(const int32_t[::1] areas, const int32_t[::1] xs, const int32_t[::1] ys, int64_t distance):
    """For spots in the order of area and x, the first of those connected to each.

    The spots that a sweep along x has within reach, and that lie within the distance on one side in y, are already
    connected to one another. So one link to each side is enough, and a crowded tile takes no quadratic time.
    """
    if not areas.shape[0] == xs.shape[0] == ys.shape[0]:
        raise ValueError("each spot needs an area, an x and a y")
    firsts = np.arange(areas.shape[0], dtype=np.int32)
    distinct, ranks = np.unique(ys, return_inverse=True)
    cdef const int64_t[::1] levels = distinct.astype(np.int64), level_of = ranks
    cdef int32_t[::1] parents = firsts, latest_at = np.full(len(distinct), -1, np.int32)
    cdef int32_t row, other, reach = 0
    cdef int64_t level, near
    with nogil:
        for row in range(areas.shape[0]):
            while areas[reach] != areas[row] or <int64_t>xs[row] - xs[reach] > distance:
                reach += 1
            level = level_of[row]
            if row - reach <= distance:
                for other in range(reach, row):
                    if -distance <= <int64_t>ys[other] - ys[row] <= distance:
                        link(&parents[0], row, other)
            else:
                for near in range(level, -1, -1):
                    if levels[level] - levels[near] > distance:
                        break
                    if latest_at[near] >= reach:
                        link(&parents[0], row, latest_at[near])
                        break
                for near in range(level, levels.shape[0]):
                    if levels[near] - levels[level] > distance:
                        break
                    if latest_at[near] >= reach:
                        link(&parents[0], row, latest_at[near])
                        break
            latest_at[level] = row
        for row in range(areas.shape[0]):
            parents[row] = root(&parents[0], row)
    return firsts
