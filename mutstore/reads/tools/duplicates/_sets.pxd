from libc.stdint cimport int16_t, int32_t, uint16_t, uint64_t

from mutstore.reads.bam._flags cimport SECONDARY, SUPPLEMENTARY, UNMAPPED


# All that is kept of a record while duplicates are found. Field for field the same as SIGNATURE.
cdef struct Signature:
    uint64_t name  # with the next field, a 128-bit hash of read group and name
    uint64_t more_name
    uint64_t index  # the split in the upper half, the row in the lower
    uint64_t end
    int32_t group
    int32_t x
    int32_t y
    int16_t score
    int16_t tile
    uint16_t library
    uint16_t flag


cdef enum:
    KEPT, DUPLICATE, OPTICAL

cdef enum:
    NOWHERE = -1
    MATE_PLACED = 0x1000  # added to a signature's flag if the record names its mate's contig


cdef inline bint takes_part(uint16_t flag) noexcept nogil:
    return not flag & (UNMAPPED | SECONDARY | SUPPLEMENTARY)


cdef inline uint64_t mixed(uint64_t value) noexcept nogil:
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ value >> 27) * 0x94D049BB133111EBULL
    return value ^ value >> 31
