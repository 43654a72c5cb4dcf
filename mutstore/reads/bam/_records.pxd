from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memchr, memcmp, memcpy


# Field for field the same as RECORD.
cdef struct Record:
    int64_t offset
    uint32_t size
    int32_t contig
    int32_t start
    int32_t stop
    int32_t mate_contig
    int32_t mate_start
    int32_t template_length
    uint32_t cigar_at
    uint32_t operations
    uint32_t bases_at
    uint32_t bases
    uint16_t flag
    uint8_t mapping_quality
    uint8_t name_size


cdef extern from *:
    # A slice outgrows the processor's caches, so a pass over its records waits for memory unless it asks ahead.
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef enum:
    RECORDS_AHEAD = 16
    CACHE_LINE = 64
    LINES_IN_RECORD = 5  # of a short read

cdef enum:
    MATCH, INSERTION, DELETION, SKIP, SOFT_CLIP, HARD_CLIP, PADDING, EQUAL, DIFFERENT


cdef inline uint32_t word(const uint8_t* at) noexcept nogil:
    cdef uint32_t value = 0
    memcpy(&value, at, 4)  # nothing in a BAM is aligned
    return value


cdef inline bint is_aligned(uint32_t kind) noexcept nogil:
    return kind == MATCH or kind == EQUAL or kind == DIFFERENT


cdef inline bint moves_on_read(uint32_t kind) noexcept nogil:
    return is_aligned(kind) or kind == INSERTION or kind == SOFT_CLIP


cdef inline bint moves_on_reference(uint32_t kind) noexcept nogil:
    return is_aligned(kind) or kind == DELETION or kind == SKIP


cdef inline int64_t value_size(uint8_t kind) noexcept nogil:
    if kind in b"AcC":
        return 1
    if kind in b"sS":
        return 2
    if kind in b"iIf":
        return 4
    return 8 if kind == c"d" else 0


cdef inline int64_t tag_size(const uint8_t* tag, int64_t available) noexcept nogil:
    """The bytes of a tag's name, type and value, or 0 if they are not all there."""
    if available < 4:
        return 0
    cdef const uint8_t* value = tag + 3
    cdef const uint8_t* end
    cdef int64_t size, left = available - 3
    if tag[2] in b"ZH":
        end = <const uint8_t*>memchr(value, 0, left)
        size = end - value + 1 if end else 0
    elif tag[2] == c"B":
        size = 5 + value_size(value[0]) * word(value + 1) if left >= 5 and value_size(value[0]) else 0
    else:
        size = value_size(tag[2])
    return 3 + size if 0 < size <= left else 0


cdef inline const uint8_t* find_tag(const uint8_t* record, const Record* row, const char* name) noexcept nogil:
    """The type letter of a tag whose value lies wholly inside the record, or NULL."""
    cdef int64_t size, at = <int64_t>row.bases_at + (row.bases + 1) // 2 + row.bases
    while True:
        size = tag_size(record + at, row.size - at)
        if size == 0:
            return NULL
        if memcmp(record + at, name, 2) == 0:
            return record + at + 2
        at += size
