# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Finds and checks the records in uncompressed BAM bytes.

Every length that a file states is checked here, once. Other kernels take the bytes together with rows of the table
that `index_records` made of them, and may rely on each row lying inside the bytes and agreeing with its CIGAR.
"""

from libc.stdint cimport INT32_MAX, uint64_t
from libc.string cimport strcmp

from mutstore.reads.bam._flags cimport FIRST, MATE_REVERSE, MATE_UNMAPPED, PAIRED, REVERSE, SECOND, SUPPLEMENTARY, UNMAPPED

import numpy as np

RECORD = np.dtype(
    [
        ("offset", "i8"), ("size", "u4"), ("contig", "i4"), ("start", "i4"), ("stop", "i4"),
        ("mate_contig", "i4"), ("mate_start", "i4"), ("template_length", "i4"),
        ("cigar_at", "u4"), ("operations", "u4"), ("bases_at", "u4"), ("bases", "u4"),
        ("flag", "u2"), ("mapping_quality", "u1"), ("name_size", "u1"),
    ],
    align=True,
)

cdef enum:
    NAME_AT = 36
    LARGEST_RECORD = 1 << 28
    RECORDS_TO_BELIEVE = 4
    NAMESAKES_TO_TRY = 64  # keeps pairing linear in a file whose reads all have one name
    READ_NUMBER = FIRST | SECOND

cpdef enum:
    MATE_ELSEWHERE = -1
    MATE_APART = -2

cdef enum Verdict:
    WHOLE, CUT_OFF, BAD_SIZE, BAD_PLACE, BAD_NAME, BAD_CIGAR, BAD_LENGTH

_FAULTS = {
    BAD_SIZE: "a record has an impossible size, or one above 256 MB",
    BAD_PLACE: "a record names a contig that the header lacks, or a position below 0 or past 2,147,483,647",
    BAD_NAME: "a read name has no end",
    BAD_CIGAR: "a CIGAR has an unknown operation",
    BAD_LENGTH: "a read's CIGAR and sequence differ in length",
}


class RecordError(Exception):
    """Bytes that are not a BAM record. Its arguments are the fault and the number of sound records before it."""


cdef inline Verdict parse(const uint8_t* record, int64_t available, int32_t contigs, Record* row) noexcept nogil:
    if available < NAME_AT:
        return CUT_OFF
    cdef int64_t size = <int64_t>word(record) + 4
    row.contig, row.start = word(record + 4), word(record + 8)
    row.name_size, row.mapping_quality = record[12], record[13]
    row.operations, row.flag = word(record + 16) & 0xFFFF, word(record + 16) >> 16
    row.bases = word(record + 20)
    row.mate_contig, row.mate_start, row.template_length = word(record + 24), word(record + 28), word(record + 32)
    row.cigar_at = NAME_AT + row.name_size
    row.bases_at = row.cigar_at + 4 * row.operations
    if size > LARGEST_RECORD or row.bases_at + (<int64_t>row.bases + 1) // 2 + row.bases > size:
        return BAD_SIZE
    if not (-1 <= row.contig < contigs and -1 <= row.mate_contig < contigs and row.start >= -1):
        return BAD_PLACE
    if size > available:
        return CUT_OFF
    row.size = size
    if row.name_size == 0 or record[row.cigar_at - 1]:
        return BAD_NAME
    return measure(record, row)


cdef inline Verdict measure(const uint8_t* record, Record* row) noexcept nogil:
    cdef const uint8_t* tag
    cdef int64_t on_read = 0, stop = row.start
    cdef uint32_t index, operation
    # A CIGAR of more than 65535 operations is kept in a tag, behind a placeholder that clips the whole read.
    if row.operations and word(record + row.cigar_at) == (row.bases << 4 | SOFT_CLIP):
        tag = find_tag(record, row, b"CG")
        if tag and tag[0] == c"B" and tag[1] in b"iI":
            row.cigar_at, row.operations = tag + 6 - record, word(tag + 2)
    for index in range(row.operations):
        operation = word(record + row.cigar_at + 4 * index)
        if operation & 15 > DIFFERENT:
            return BAD_CIGAR
        if moves_on_read(operation & 15):
            on_read += operation >> 4
        if moves_on_reference(operation & 15):
            stop += operation >> 4
    if stop > INT32_MAX:
        return BAD_PLACE
    row.stop = stop
    if row.operations and row.bases and on_read != row.bases:
        if not row.flag & UNMAPPED:
            return BAD_LENGTH
        row.operations, row.stop = 0, row.start
    return WHOLE


def index_records(const uint8_t[::1] data, Py_ssize_t at, int32_t contigs):
    """The table of the whole records from byte `at` on, and the byte at which they end."""
    cdef Py_ssize_t count = 0, size = data.shape[0], line
    if not 0 <= at <= size:
        raise IndexError(at)
    table = np.empty((size - at) // 256 + 1, RECORD)
    cdef Record[::1] rows
    cdef Verdict verdict = WHOLE
    while True:
        rows = table
        with nogil:
            while count < rows.shape[0]:
                for line in range(LINES_IN_RECORD):
                    prefetch(&data[0] + min(at + (RECORDS_AHEAD + line) * CACHE_LINE, size))
                verdict = parse(&data[0] + at, size - at, contigs, &rows[count])
                if verdict != WHOLE:
                    break
                rows[count].offset = at
                at += rows[count].size
                count += 1
        if verdict == CUT_OFF:
            return table[:count], at
        if verdict != WHOLE:
            raise RecordError(_FAULTS[verdict], count)
        table = np.concatenate([table.view(np.uint8), np.empty(table.nbytes, np.uint8)]).view(RECORD)


def guess_first_record(const uint8_t[::1] data, int32_t contigs):
    """The first byte from which several records follow one another, or the length of the data."""
    cdef Py_ssize_t first = 0, at, size = data.shape[0]
    cdef int seen
    cdef Verdict verdict = CUT_OFF
    cdef Record row
    with nogil:
        while first < size:
            at, seen = first, 0
            while seen < RECORDS_TO_BELIEVE:
                verdict = parse(&data[0] + at, size - at, contigs, &row)
                if verdict != WHOLE:
                    break
                at += row.size
                seen += 1
            if seen and (verdict == WHOLE or verdict == CUT_OFF):
                break
            first += 1
    return first


def gather(const uint8_t[::1] data, const Record[::1] rows):
    """The bytes of these records, end to end."""
    cdef Py_ssize_t index, size = 0
    for index in range(rows.shape[0]):
        size += rows[index].size
    gathered = np.empty(size, np.uint8)
    cdef uint8_t[::1] target = gathered
    with nogil:
        size = 0
        for index in range(rows.shape[0]):
            memcpy(&target[size], &data[rows[index].offset], rows[index].size)
            size += rows[index].size
    return gathered


def text_tags(const uint8_t[::1] data, const Record[::1] rows, const char* name):
    """Where in the data the text of each record's tag of this name begins, or -1."""
    offsets = np.full(rows.shape[0], -1, np.int64)
    cdef int64_t[::1] places = offsets
    cdef const uint8_t* tag
    cdef Py_ssize_t index
    with nogil:
        for index in range(rows.shape[0]):
            tag = find_tag(&data[rows[index].offset], &rows[index], name)
            if tag and tag[0] == c"Z":
                places[index] = tag + 1 - &data[0]
    return offsets


def spliced(const uint8_t[::1] data, const Record[::1] rows):
    """Whether each record's CIGAR has an N."""
    is_spliced = np.zeros(rows.shape[0], np.uint8)
    cdef uint8_t[::1] skips = is_spliced
    cdef Py_ssize_t index, step
    with nogil:
        for index in range(rows.shape[0]):
            for step in range(rows[index].operations):
                skips[index] |= data[rows[index].offset + rows[index].cigar_at + 4 * step] & 15 == SKIP
    return is_spliced.view(bool)


def read_groups(const uint8_t[::1] data, const Record[::1] rows, sorted_ids, const char* tag_name=b"RG"):
    """Each record's RG tag, or another of text, as an index into the sorted ids, or -1."""
    cdef const uint8_t[::1] text = b"\0".join(sorted_ids) + b"\0"
    cdef const int64_t[::1] starts = np.cumsum([0, *(len(name) + 1 for name in sorted_ids)], dtype=np.int64)
    group_numbers = np.full(rows.shape[0], -1, np.int32)
    cdef int32_t[::1] groups = group_numbers
    cdef const uint8_t* tag
    cdef Py_ssize_t index, low, high, middle
    cdef int order
    with nogil:
        for index in range(rows.shape[0]):
            tag = find_tag(&data[rows[index].offset], &rows[index], tag_name)
            low, high = 0, starts.shape[0] - 1 if tag and tag[0] == c"Z" else 0
            while low < high:
                middle = (low + high) // 2
                order = strcmp(<const char*>tag + 1, <const char*>&text[starts[middle]])
                if order == 0:
                    groups[index] = middle
                    break
                low, high = (low, middle) if order < 0 else (middle + 1, high)
    return group_numbers


cdef inline uint64_t name_hash(const uint8_t* data, const Record* row) noexcept nogil:
    cdef const uint8_t* end = data + row.offset + NAME_AT + row.name_size
    cdef const uint8_t* at = end - row.name_size
    cdef uint64_t mixed = 0
    while at < end:
        mixed = (mixed ^ (word(at) if at + 4 <= end else at[0])) * 0x9E3779B97F4A7C15ULL
        mixed ^= mixed >> 32
        at += 4 if at + 4 <= end else 1
    return mixed


def name_hashes(const uint8_t[::1] data, const Record[::1] rows):
    """A number for each record that depends on its name alone."""
    hash_array = np.empty(rows.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = hash_array
    cdef Py_ssize_t index
    with nogil:
        for index in range(rows.shape[0]):
            prefetch(&data[0] + rows[min(index + RECORDS_AHEAD, rows.shape[0] - 1)].offset + NAME_AT)
            hashes[index] = name_hash(&data[0], &rows[index])
    return hash_array


def with_fragment_ends(const Record[::1] rows):
    """Each record's start and stop, then its fragment's.

    Where a mate's inner end stops is chance, so the fragment ends where the other mate does.
    """
    table = np.empty((rows.shape[0], 4), np.int64)
    cdef int64_t[:, ::1] ends = table
    cdef const Record* row
    cdef Py_ssize_t index
    cdef int strands
    with nogil:
        for index in range(rows.shape[0]):
            row = &rows[index]
            ends[index, 0] = ends[index, 2] = row.start
            ends[index, 1] = ends[index, 3] = row.stop
            if row.flag & (PAIRED | MATE_UNMAPPED | SUPPLEMENTARY) != PAIRED:
                continue
            strands = row.flag & (REVERSE | MATE_REVERSE) if row.mate_contig == row.contig and row.mate_start >= 0 else 0
            if strands == REVERSE:
                ends[index, 2] = min(row.start, row.mate_start)
            elif strands == MATE_REVERSE:
                ends[index, 3] = max(row.stop, <int64_t>row.start + row.template_length)
    return table


cdef inline bint are_mates(const uint8_t* data, const Record* one, const Record* other) noexcept nogil:
    cdef int number = one.flag & READ_NUMBER
    return (
        one.contig == other.contig
        and one.name_size == other.name_size
        and (number != other.flag & READ_NUMBER or number == 0 or number == READ_NUMBER)
        and memcmp(data + one.offset + NAME_AT, data + other.offset + NAME_AT, one.name_size) == 0
    )


def overlapping_mates(const uint8_t[::1] data, const Record[::1] rows, const int32_t[::1] groups):
    """For each record, the row of the mate that it overlaps, MATE_APART, or MATE_ELSEWHERE.

    Mates are matched by name and read group. Their stated mate positions are never needed for that, because primer
    trimmers move a read and leave its mate's fields as they were.
    """
    cdef Py_ssize_t count = rows.shape[0], index
    if groups.shape[0] != count:
        raise ValueError("one read group is needed for each record")
    cdef const uint64_t[::1] hashes = name_hashes(data, rows)
    cdef int bits = min(int(count).bit_length(), 32)
    mate_rows = np.full(count, MATE_ELSEWHERE, np.int32)
    cdef int32_t[::1] mates = mate_rows
    cdef int32_t[::1] chains = np.full(1LL << bits, -1, np.int32), following = np.empty(count, np.int32)
    cdef int32_t* chain
    cdef int32_t* link
    cdef const Record* row
    cdef const Record* other
    cdef int tried
    cdef bint alike
    with nogil:
        for index in range(count):
            row = &rows[index]
            prefetch(&data[0] + rows[min(index + RECORDS_AHEAD, count - 1)].offset + NAME_AT)
            chain = link = &chains[(hashes[index] >> 32) >> (32 - bits)]
            for tried in range(NAMESAKES_TO_TRY):
                if link[0] < 0:
                    break
                other = &rows[link[0]]
                alike = hashes[index] == hashes[link[0]] and groups[index] == groups[link[0]]
                if alike and are_mates(&data[0], row, other):
                    if row.start < other.stop and other.start < row.stop:
                        mates[index], mates[link[0]] = link[0], index
                        break
                    if row.mate_start == other.start and other.mate_start == row.start:
                        mates[index] = mates[link[0]] = MATE_APART
                        break
                link = &following[link[0]]
            if mates[index] == MATE_ELSEWHERE:
                following[index], chain[0] = chain[0], index
            else:
                link[0] = following[link[0]]
    return mate_rows
