# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""What duplicate marking reads from a record, and what it writes into one."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, strlen

from mutstore.reads.bam._flags cimport FAILED, MARKED, REVERSE
from mutstore.reads.bam._records cimport HARD_CLIP, SOFT_CLIP, Record, find_tag, tag_size, word
from mutstore.reads.tools.duplicates._sets cimport DUPLICATE, MATE_PLACED, NOWHERE, OPTICAL, Signature, mixed, takes_part

import numpy as np

SIGNATURE = np.dtype(
    [
        ("name", "u8"), ("more_name", "u8"), ("index", "u8"), ("end", "u8"), ("group", "i4"),
        ("x", "i4"), ("y", "i4"), ("score", "i2"), ("tile", "i2"), ("library", "u2"), ("flag", "u2"),
    ],
    align=True,
)

cdef enum:
    FLAG_AT = 18
    NAME_AT = 36
    LOWEST_QUALITY = 15
    HIGHEST_SCORE = 16383
    NO_QUALITY = 0xFF
    TYPE_TAG_SIZE = 6


cdef inline void absorb(Signature* into, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef uint64_t part
    cdef Py_ssize_t at = 0, index
    while at <= size:
        if at + 8 <= size:
            memcpy(&part, text + at, 8)
        else:
            part = <uint64_t>size << 56
            for index in range(size - at):
                part |= <uint64_t>text[at + index] << 8 * index
        into.name = mixed(into.name ^ part)
        into.more_name = mixed(into.more_name + part * 0x9E3779B97F4A7C15ULL)
        at += 8


cdef inline uint64_t end_of(const uint8_t* record, const Record* row) noexcept nogil:
    """Contig, unclipped 5' position and strand, as a number that sorts by them in that order."""
    cdef bint is_reverse = row.flag & REVERSE != 0
    cdef uint32_t index, operation, clipped = 0
    for index in range(row.operations):
        operation = word(record + row.cigar_at + 4 * (row.operations - 1 - index if is_reverse else index))
        if operation & 15 != SOFT_CLIP and operation & 15 != HARD_CLIP:
            break
        clipped += operation >> 4
    cdef uint32_t position = <uint32_t>row.stop - 1u + clipped if is_reverse else <uint32_t>row.start - clipped
    return <uint64_t>(row.contig + 1) << 33 | <uint64_t>(position ^ 0x80000000u) << 1 | is_reverse


cdef inline int16_t score_of(const uint8_t* record, const Record* row) noexcept nogil:
    cdef const uint8_t* qualities = record + row.bases_at + (row.bases + 1) // 2
    cdef uint32_t total = 0
    cdef Py_ssize_t first = 0, index
    cdef uint8_t counted
    while first < row.bases and total < HIGHEST_SCORE and qualities[0] != NO_QUALITY:
        for index in range(first, min(first + 4096, <Py_ssize_t>row.bases)):
            counted = qualities[index] if qualities[index] >= LOWEST_QUALITY else 0
            total += counted
        first += 4096
    return <int>min(total, <uint32_t>HIGHEST_SCORE) - (HIGHEST_SCORE + 1 if row.flag & FAILED else 0)


cdef inline void locate(Signature* into, const uint8_t* name, int size) noexcept nogil:
    """The tile keeps its low 16 bits and x and y their low 32, as in Picard."""
    cdef int starts[8]
    cdef int32_t numbers[3]
    cdef int at, field, colons = 0
    cdef uint32_t number
    cdef bint is_negative
    for at in range(size):
        starts[colons & 7] = at + 1
        colons += name[at] == c":"
    if colons != 4 and colons != 6:
        return
    for field in range(3):
        at = starts[colons - 3 + field]
        is_negative = name[at] == c"-"
        at += is_negative
        if not c"0" <= name[at] <= c"9":
            return
        number = 0
        while c"0" <= name[at] <= c"9":  # the name ends in a zero byte
            number = number * 10 + name[at] - 48
            at += 1
        numbers[field] = <int32_t>(-number if is_negative else number)
    into.tile, into.x, into.y = <int16_t>numbers[0], numbers[1], numbers[2]


def signatures(
    const uint8_t[::1] data, const Record[::1] rows, const int32_t[::1] groups, const uint16_t[::1] libraries,
    uint64_t split,
):
    """A row for each record. Its read group, as the header numbers it or -1, and its library are given."""
    if not groups.shape[0] == libraries.shape[0] == rows.shape[0]:
        raise ValueError("one read group and one library are needed for each record")
    table = np.empty(rows.shape[0], SIGNATURE)
    cdef Signature[::1] out = table
    cdef Signature* signature
    cdef const Record* row
    cdef const uint8_t* record
    cdef const uint8_t* tag
    cdef Py_ssize_t index
    with nogil:
        for index in range(rows.shape[0]):
            row, signature = &rows[index], &out[index]
            record = &data[row.offset]
            signature.index, signature.library = split << 32 | <uint64_t>index, libraries[index]
            signature.flag = row.flag & ~MATE_PLACED | (MATE_PLACED if row.mate_contig >= 0 else 0)
            signature.group, signature.name, signature.more_name = groups[index], groups[index] + 2, 1
            tag = find_tag(record, row, b"RG") if signature.group < 0 else NULL
            if tag and tag[0] == c"Z":  # a read group that the header lacks
                absorb(signature, tag + 1, strlen(<const char*>tag + 1))
                signature.group = -2 - <int32_t>(signature.name >> 34)
            if row.name_size == 2 and record[NAME_AT] == c"*":  # nameless reads have nothing to do with each other
                absorb(signature, <const uint8_t*>&signature.index, 8)
            absorb(signature, record + NAME_AT, row.name_size - 1)
            signature.end = signature.score = 0
            signature.tile = signature.x = signature.y = NOWHERE
            if takes_part(row.flag):
                signature.end, signature.score = end_of(record, row), score_of(record, row)
                locate(signature, record + NAME_AT, row.name_size - 1)
    return table


def marked(
    const uint8_t[::1] data, const Record[::1] rows, const uint8_t[::1] verdicts, bint remove, bint tag_optical,
    bint tag_others,
):
    """The bytes of the records, with their verdicts in place of any earlier duplicate flag and DT tag."""
    if verdicts.shape[0] != rows.shape[0]:
        raise ValueError("one verdict is needed for each record")
    cdef Py_ssize_t index, at = 0, size, before, after
    for index in range(rows.shape[0]):
        at += rows[index].size + (TYPE_TAG_SIZE if verdicts[index] else 0)
    written = np.empty(at, np.uint8)
    cdef uint8_t[::1] target = written
    cdef const uint8_t* record
    cdef const uint8_t* tag
    cdef uint8_t* copy
    cdef uint32_t stated
    cdef uint16_t flag
    at = 0
    with nogil:
        for index in range(rows.shape[0]):
            if remove and verdicts[index]:
                continue
            record, size, copy = &data[rows[index].offset], rows[index].size, &target[at]
            tag = find_tag(record, &rows[index], b"DT")
            before = tag - 2 - record if tag else size
            after = before + tag_size(record + before, size - before)
            memcpy(copy, record, before)
            memcpy(copy + before, record + after, size - after)
            size -= after - before
            if verdicts[index] == OPTICAL and tag_optical:
                memcpy(copy + size, b"DTZSQ", TYPE_TAG_SIZE)
                size += TYPE_TAG_SIZE
            elif verdicts[index] == DUPLICATE and tag_others:
                memcpy(copy + size, b"DTZLB", TYPE_TAG_SIZE)
                size += TYPE_TAG_SIZE
            stated, flag = size - 4, rows[index].flag & ~MARKED | (MARKED if verdicts[index] else 0)
            memcpy(copy, &stated, 4)
            memcpy(copy + FLAG_AT, &flag, 2)
            at += size
    return written[:at]
