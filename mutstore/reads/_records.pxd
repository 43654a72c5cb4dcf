from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy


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
