# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Spells out one field of many records as SAM does, in the layout of an Arrow column of text."""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from mutstore.reads.bam._records cimport Record, word

import numpy as np

cpdef enum Text:
    NAME, CIGAR, BASES, QUALITIES

cdef enum:
    NAME_AT = 36
    LONGEST_OPERATION = 10  # 2**28 has nine digits
    NO_QUALITY = 0xFF
    HIGHEST_QUALITY = 93

cdef const char* OPERATIONS = b"MIDNSHP=X"
cdef const char* LETTERS = b"=ACMGRSVTWYHKDBN"


cdef inline int64_t room(Text field, const Record* row) noexcept nogil:
    if field == NAME:
        return row.name_size
    return <int64_t>row.operations * LONGEST_OPERATION if field == CIGAR else row.bases


cdef inline int64_t spell_operation(uint32_t operation, uint8_t* out) noexcept nogil:
    cdef uint32_t length = operation >> 4, rest = length // 10
    cdef int64_t digits = 1, index
    while rest:
        digits, rest = digits + 1, rest // 10
    for index in range(digits):
        out[digits - 1 - index], length = c"0" + length % 10, length // 10
    out[digits] = OPERATIONS[operation & 15]
    return digits + 1


cdef inline int64_t spell(Text field, const uint8_t* record, const Record* row, uint8_t* out) noexcept nogil:
    cdef const uint8_t* bases = record + row.bases_at
    cdef const uint8_t* qualities = bases + (row.bases + 1) // 2
    cdef int64_t size = 0, index
    if field == NAME:
        size = row.name_size - 1
        memcpy(out, record + NAME_AT, size)
    elif field == CIGAR:
        for index in range(row.operations):
            size += spell_operation(word(record + row.cigar_at + 4 * index), out + size)
    elif field == BASES:
        size = row.bases
        for index in range(size):
            out[index] = LETTERS[bases[index >> 1] & 15 if index & 1 else bases[index >> 1] >> 4]
    elif row.bases and qualities[0] != NO_QUALITY:
        size = row.bases
        for index in range(size):
            out[index] = min(qualities[index], <uint8_t>HIGHEST_QUALITY) + c"!"
    return size


def texts(const uint8_t[::1] data, const Record[::1] rows, Text field):
    """Where each record's text begins and the last one ends, and the texts end to end. An absent one is empty."""
    cdef Py_ssize_t index
    cdef int64_t size = 1
    for index in range(rows.shape[0]):
        size += room(field, &rows[index])
    edges, letters = np.zeros(rows.shape[0] + 1, np.int64), np.empty(size, np.uint8)
    cdef int64_t[::1] ends = edges
    cdef uint8_t[::1] out = letters
    with nogil:
        for index in range(rows.shape[0]):
            ends[index + 1] = ends[index] + spell(field, &data[rows[index].offset], &rows[index], &out[ends[index]])
    return edges, letters[: ends[rows.shape[0]]]
