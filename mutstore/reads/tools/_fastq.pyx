# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Spells unaligned records as FASTQ, and reads the tags that say whose they are."""

from libc.stdint cimport int8_t, int64_t, uint8_t
from libc.string cimport memcpy

from mutstore.reads.bam._flags cimport FAILED, PAIRED, REVERSE, SECOND
from mutstore.reads.bam._records cimport Record, find_tag, tag_size

import numpy as np

cdef enum:
    NAME_AT = 36
    NO_QUALITY = 0xFF
    BEST_QUALITY = 93
    FRAME_SIZE = 32  # at most, of a FASTQ record without its name, bases and qualities

cdef const char* BASES = b"NACMGRSVTWYHKDBN"
cdef const char* COMPLEMENTS = b"NTGKCYSBAWRDMHVN"


cdef inline uint8_t* put_name(uint8_t* out, const uint8_t* record, const Record* row, int64_t number) noexcept nogil:
    cdef int digit
    if row.name_size > 2 or record[NAME_AT] != c"*" or row.flag & PAIRED:
        memcpy(out, record + NAME_AT, row.name_size - 1)
        return out + row.name_size - 1
    for digit in range(15, -1, -1):
        out[digit], number = 48 + number % 10, number // 10
    return out + 16


def fastq(const uint8_t[::1] data, const Record[::1] rows, int64_t first_number):
    """The text, as the machine read the bases, and how many reads had no qualities.

    Casava's comment carries the mate's number and the filter's verdict. Nameless single reads are numbered.
    """
    cdef Py_ssize_t index, at, source, size, room = 1, without_qualities = 0
    for index in range(rows.shape[0]):
        room += rows[index].name_size + 2 * <Py_ssize_t>rows[index].bases + FRAME_SIZE
    text = np.empty(room, np.uint8)
    cdef uint8_t[::1] target = text
    cdef uint8_t* out = &target[0]
    cdef const Record* row
    cdef const uint8_t* bases
    cdef const uint8_t* qualities
    cdef const char* letters
    cdef uint8_t highest
    with nogil:
        for index in range(rows.shape[0]):
            row = &rows[index]
            size, bases = row.bases, &data[row.offset] + row.bases_at
            qualities, letters = bases + (size + 1) // 2, COMPLEMENTS if row.flag & REVERSE else BASES
            out[0] = c"@"
            out = put_name(out + 1, &data[row.offset], row, first_number + index)
            if row.flag & (PAIRED | FAILED):
                memcpy(out, b" 1:N:0:0", 8)
                out[1] = c"2" if row.flag & PAIRED and row.flag & SECOND else c"1"
                out[3] = c"Y" if row.flag & FAILED else c"N"
                out += 8
            out[0], highest = c"\n", 0
            for at in range(size):
                source = size - 1 - at if row.flag & REVERSE else at
                out[1 + at] = letters[bases[source >> 1] >> (0 if source & 1 else 4) & 15]
                out[size + 4 + at] = 33 + min(qualities[source], <uint8_t>BEST_QUALITY)
                highest = max(highest, qualities[source])
            without_qualities += highest == NO_QUALITY
            memcpy(out + 1 + size, b"\n+\n", 3)
            out[2 * size + 4] = c"\n"
            out += 2 * size + 5
    return text[:out - &target[0]], without_qualities


cdef inline bytes value_of(const uint8_t* record, const Record* row, const char* name):
    cdef const uint8_t* tag = find_tag(record, row, name)
    return tag[:tag_size(tag - 2, record + row.size - tag + 2) - 2] if tag else b""


def labels(const uint8_t[::1] data, const Record[::1] rows):
    """How many records have each combination of RG, BC and bc. Each is its type and value as stored, or empty."""
    cdef dict counts = {}
    cdef Py_ssize_t index
    cdef const uint8_t* record
    cdef const Record* row
    for index in range(rows.shape[0]):
        row = &rows[index]
        record = &data[row.offset]
        key = value_of(record, row, b"RG"), value_of(record, row, b"BC"), value_of(record, row, b"bc")
        counts[key] = counts.get(key, 0) + 1
    return counts


def duplex_parents(const uint8_t[::1] data, const Record[::1] rows):
    """Dorado gives dx:i:-1 to the two strands that it has also called together."""
    answers = np.zeros(rows.shape[0], np.uint8)
    cdef uint8_t[::1] answer = answers
    cdef const uint8_t* tag
    cdef Py_ssize_t index
    with nogil:
        for index in range(rows.shape[0]):
            tag = find_tag(&data[rows[index].offset], &rows[index], b"dx")
            answer[index] = tag != NULL and tag[0] in b"csi" and <int8_t>tag[1] == -1
    return answers.view(np.bool_)
