from libc.stdint cimport int32_t, uint32_t, uint64_t


# Field for field the same as EVENT.
cdef struct Event:
    uint32_t left
    uint32_t right
    uint64_t allele
    int32_t shift
    int32_t count
