# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Depth by blocks: a stretch that a read covers adds 1 at its start and takes it away at its stop."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t

from mutstore.reads.bam._records cimport DELETION, INSERTION, Record, is_aligned, moves_on_read, moves_on_reference, word

import numpy as np


cdef struct Sink:
    int32_t* starts
    int32_t* stops
    int64_t room
    int64_t count  # goes on rising once the room is used up, so that a second try can be given enough
    int64_t open_at  # the stop of the read's last block, which a block that starts there extends


cdef inline void add(Sink* sink, int64_t start, int64_t stop) noexcept nogil:
    if start == stop:
        return
    if start != sink.open_at:
        if sink.count < sink.room:
            sink.starts[sink.count] = start
        sink.count += 1
    if sink.count <= sink.room:
        sink.stops[sink.count - 1] = stop
    sink.open_at = stop


cdef inline void add_read(Sink* sink, const uint8_t* record, const Record* row, int least, bint deletions) noexcept nogil:
    cdef const uint8_t* qualities = record + row.bases_at + (row.bases + 1) // 2
    cdef int64_t position = row.start, at = 0, length, step
    cdef uint32_t index, kind
    cdef bint judged = least > 0 and row.bases > 0
    sink.open_at = -1
    for index in range(row.operations):
        kind = word(record + row.cigar_at + 4 * index) & 15
        length = word(record + row.cigar_at + 4 * index) >> 4
        if is_aligned(kind) and judged:
            for step in range(length):
                if qualities[at + step] >= least:
                    add(sink, position + step, position + step + 1)
        elif is_aligned(kind):
            add(sink, position, position + length)
        elif kind == DELETION and deletions and (not judged or at == row.bases or qualities[at] >= least):
            add(sink, position, position + length)
        if moves_on_read(kind):
            at += length
        if moves_on_reference(kind):
            position += length


def blocks_of(const uint8_t[::1] data, const Record[::1] rows, int min_quality, bint deletions):
    """The index of each read's first block (and one past the last read's), and the blocks' starts and stops."""
    cdef Py_ssize_t index, count = rows.shape[0]
    cdef int64_t[::1] firsts = np.empty(count + 1, np.int64)
    cdef int32_t[:, ::1] edges
    cdef Sink sink
    sink.count = count + count // 4 + 1
    while True:
        edges = np.empty((2, sink.count), np.int32)
        sink.starts, sink.stops, sink.room, sink.count = &edges[0, 0], &edges[1, 0], sink.count, 0
        with nogil:
            for index in range(count):
                firsts[index] = sink.count
                add_read(&sink, &data[rows[index].offset], &rows[index], min_quality, deletions)
            firsts[count] = sink.count
        if sink.count <= sink.room:
            return (np.asarray(firsts), *np.asarray(edges)[:, : sink.count])


def aligned_lengths(const uint8_t[::1] data, const Record[::1] rows):
    """Each read's bases that are not clipped."""
    cdef int64_t[::1] lengths = np.zeros(rows.shape[0], np.int64)
    cdef Py_ssize_t index
    cdef uint32_t number, operation
    with nogil:
        for index in range(rows.shape[0]):
            for number in range(rows[index].operations):
                operation = word(&data[rows[index].offset] + rows[index].cigar_at + 4 * number)
                if is_aligned(operation & 15) or operation & 15 == INSERTION:
                    lengths[index] += operation >> 4
    return np.asarray(lengths)


def steps_between(const int32_t[::1] starts, const int32_t[::1] stops):
    """Where depth changes and by how much, given the starts and the stops of blocks, each sorted on its own."""
    cdef Py_ssize_t blocks = starts.shape[0], begun = 0, ended = 0, count = 0
    if stops.shape[0] != blocks:
        raise ValueError("each start needs a stop")
    cdef int64_t[::1] positions = np.empty(2 * blocks + 1, np.int64)
    cdef int32_t[::1] changes = np.empty(2 * blocks + 1, np.int32)
    cdef int64_t start, here, last = -1
    cdef int32_t change = 0
    cdef bint rises, moved
    with nogil:
        # Whether the next edge is a start or a stop is a coin toss, so this loop is written without branches.
        while ended < blocks:
            start = starts[begun] if begun < blocks else INT64_MAX
            rises = start < stops[ended]
            here = start if rises else stops[ended]
            moved = here != last
            count += moved & (change != 0)
            change = (0 if moved else change) + 2 * rises - 1
            positions[count], changes[count], last = here, change, here
            begun += rises
            ended += 1 - rises
        count += change != 0
    return np.asarray(positions)[:count], np.asarray(changes)[:count]


def added_steps(
    const int64_t[::1] these, const int32_t[::1] these_changes, const int64_t[::1] those, const int32_t[::1] those_changes
):
    """The sum of two series of steps. Steps that cancel are left out."""
    cdef Py_ssize_t one = 0, other = 0, count = 0, ones = these.shape[0], others = those.shape[0]
    if these_changes.shape[0] != ones or those_changes.shape[0] != others:
        raise ValueError("each position needs a change")
    cdef int64_t[::1] positions = np.empty(ones + others, np.int64)
    cdef int32_t[::1] changes = np.empty(ones + others, np.int32)
    cdef int64_t this, that
    cdef int32_t change
    with nogil:
        while one < ones or other < others:
            this = these[one] if one < ones else INT64_MAX
            that = those[other] if other < others else INT64_MAX
            change = 0
            if this <= that:
                change += these_changes[one]
                one += 1
            if that <= this:
                change += those_changes[other]
                other += 1
            positions[count], changes[count] = min(this, that), change
            count += change != 0
    return np.asarray(positions)[:count], np.asarray(changes)[:count]
