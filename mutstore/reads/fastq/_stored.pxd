"""A parsed read as it travels between the kernels: this head, then its id, its bases and its Phred+33 qualities."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

cdef enum:
    GOOD = 0
    FAILED_FILTER = 1
    NOT_ENOUGH_BASES = 2


cdef packed struct Head:
    int64_t line
    uint32_t file
    uint32_t length  # of the bases
    uint32_t number  # 0 if neither the header nor the file's role gives one
    uint16_t id_length
    uint8_t is_numbered  # by its header
    uint8_t role
    uint8_t verdict


cdef inline uint8_t* id_of(const Head* read) noexcept nogil:
    return <uint8_t*>read + sizeof(Head)


cdef inline int64_t size_of(const Head* read) noexcept nogil:
    return sizeof(Head) + read.id_length + 2 * <int64_t>read.length
