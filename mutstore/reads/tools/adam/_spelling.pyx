# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""What ADAM's columns need of BAM records beyond `bam._columns`: the tags as text, and the measures of a CIGAR."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free, strtof
from libc.string cimport memchr, memcmp, memcpy

from mutstore.reads.pileup._buffers cimport Buffer, extend
from mutstore.reads.bam._records cimport HARD_CLIP, Record, moves_on_reference, word

import numpy as np

TAGS_APART = ("MD", "OC", "OQ", "OP", "RG")

cdef enum:
    MD, OC, OQ, OP, RG, OTHERS, COLUMNS
    LONGEST_NUMBER = 32
    NO_QUALITY = 0xFF
    HIGHEST_QUALITY = 93

cdef const char* APART = b"MDOCOQOPRG"


class RowError(Exception):
    """The number of a record in its batch, from 0, and why it cannot be converted."""


cdef inline int put(Buffer* out, const void* text, size_t size) except -1 nogil:
    memcpy(extend(out, size), text, size)
    return 0


cdef inline int64_t width(uint8_t kind) noexcept nogil:
    """Of a number, or 0 for another type."""
    return 1 if kind in b"cC" else 2 if kind in b"sS" else 4 if kind in b"iIf" else 8 if kind == c"d" else 0


cdef int put_number(Buffer* out, uint8_t kind, const uint8_t* value) except -1 nogil:
    cdef char[LONGEST_NUMBER] text
    cdef float single = 0
    cdef double double_ = 0
    cdef int64_t number = 0, rest
    cdef int at = LONGEST_NUMBER, digits
    if kind == c"d":
        memcpy(&double_, value, 8)
        return put(out, text, snprintf(text, LONGEST_NUMBER, "%.17g", double_))
    if kind == c"f":
        memcpy(&single, value, 4)
        for digits in range(6, 10):  # as SAM's six digits, unless it takes more to get the same number back
            at = snprintf(text, LONGEST_NUMBER, "%.*g", digits, <double>single)
            if strtof(text, NULL) == single:
                break
        return put(out, text, at)
    memcpy(&number, value, width(kind))
    if kind in b"csi":
        number = <int8_t>number if kind == c"c" else <int16_t>number if kind == c"s" else <int32_t>number
    rest = -number if number < 0 else number
    while rest or at == LONGEST_NUMBER:
        at -= 1
        text[at], rest = c"0" + rest % 10, rest // 10
    if number < 0:
        at -= 1
        text[at] = c"-"
    return put(out, &text[at], LONGEST_NUMBER - at)


cdef int64_t put_value(Buffer* out, uint8_t kind, const uint8_t* value, int64_t left) except -1 nogil:
    """The bytes that the value takes in the record, or 0 if it is malformed."""
    cdef const uint8_t* end
    cdef int64_t size, at
    if kind in b"ZHA":
        end = value + 1 if kind == c"A" else <const uint8_t*>memchr(value, 0, left)
        if not end or memchr(value, c"\t", end - value):
            return 0
        put(out, value, end - value)
        return end - value + (kind != c"A")
    if kind == c"B":
        if left < 5 or not width(value[0]):
            return 0
        size, at = 5 + width(value[0]) * word(value + 1), 5
        if size > left:
            return 0
        put(out, value, 1)
        while at < size:
            put(out, b",", 1)
            put_number(out, value[0], value + at)
            at += width(value[0])
        return size
    if not 0 < width(kind) <= left:
        return 0
    put_number(out, kind, value)
    return width(kind)


cdef int put_tags(const uint8_t* record, const Record* row, Buffer* columns, uint8_t* present) except -1 nogil:
    """Whether they are well formed."""
    cdef int64_t at = <int64_t>row.bases_at + (row.bases + 1) // 2 + row.bases, size
    cdef const uint8_t* tag
    cdef uint8_t kind
    cdef int column
    cdef Buffer* others = &columns[OTHERS]
    while at + 4 <= row.size:
        tag = record + at
        if at + 8 == row.cigar_at:  # the CG tag, which holds a long CIGAR
            at += 8 + 4 * <int64_t>row.operations
            continue
        kind, column = c"i" if tag[2] in b"cCsSiI" else tag[2], 0
        while column < OTHERS and memcmp(tag, APART + 2 * column, 2):
            column += 1
        if column < OTHERS and (present[column] or kind != (c"i" if column == OP else c"Z")):
            column = OTHERS
        if column < OTHERS:
            size, present[column] = put_value(&columns[column], tag[2], tag + 3, row.size - at - 3), True
        if column >= RG:
            put(others, b"\t", present[OTHERS])
            put(others, tag, 2)
            put(others, b":", 1)
            put(others, &kind, 1)
            put(others, b":", 1)
            size, present[OTHERS] = put_value(others, tag[2], tag + 3, row.size - at - 3), True
        if size == 0 or tag[0] <= c" " or tag[1] <= c" ":
            return False
        at += 3 + size
    return at == row.size


def tag_texts(const uint8_t[::1] data, const Record[::1] rows):
    """For each of TAGS_APART and then for all others with RG: which records have it, their edges, and the text."""
    cdef Buffer[<int>COLUMNS] columns
    cdef Py_ssize_t index, count = rows.shape[0]
    cdef int column
    has_tag, edges = np.zeros((count, COLUMNS), np.uint8), np.zeros((COLUMNS, count + 1), np.int64)
    cdef uint8_t[:, ::1] present = has_tag
    cdef int64_t[:, ::1] ends = edges
    for column in range(<int>COLUMNS):
        columns[column] = Buffer(NULL, 0, 0)
    try:
        with nogil:
            for index in range(count):
                if not put_tags(&data[rows[index].offset], &rows[index], columns, &present[index, 0]):
                    with gil:
                        raise RowError(index, "a tag is damaged or holds a tab")
                for column in range(<int>COLUMNS):
                    ends[column, index + 1] = columns[column].size
        return [
            (has_tag[:, column], edges[column], columns[column].data[: columns[column].size] if ends[column, count] else b"")
            for column in range(<int>COLUMNS)
        ]
    finally:
        for column in range(<int>COLUMNS):
            free(columns[column].data)


def measures(const uint8_t[::1] data, const Record[::1] rows):
    """The leading and trailing hard clips, and the length on the reference. Qualities are checked on the way."""
    table = np.zeros((3, rows.shape[0]), np.int64)
    cdef int64_t[:, ::1] out = table
    cdef const Record* row
    cdef const uint8_t* qualities
    cdef Py_ssize_t index, at
    cdef uint32_t operation
    cdef uint8_t highest
    cdef bint leading
    with nogil:
        for index in range(rows.shape[0]):
            row, leading, highest = &rows[index], True, 0
            for at in range(row.operations):
                operation = word(&data[row.offset] + row.cigar_at + 4 * at)
                leading = leading and operation & 15 == HARD_CLIP
                if operation & 15 == HARD_CLIP:
                    out[0 if leading else 1, index] += operation >> 4
                else:
                    out[1, index] = 0
                    out[2, index] += operation >> 4 if moves_on_reference(operation & 15) else 0
            qualities = &data[row.offset] + row.bases_at + (row.bases + 1) // 2
            for at in range(row.bases):
                highest = max(highest, qualities[at])
            if highest > HIGHEST_QUALITY and qualities[0] != NO_QUALITY:
                with gil:
                    raise RowError(index, "a base quality is above 93, which text cannot hold")
    return table
