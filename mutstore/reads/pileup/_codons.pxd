from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from mutstore.reads.pileup._buffers cimport Buffer


cdef class CodonCounter:
    cdef uint32_t[:, ::1] offsets  # from `origin`, where the next three begin: each codon's bases, then the lowest
    cdef uint32_t[::1] codons_before
    cdef const uint8_t[::1] reference
    cdef uint8_t[::1] marks
    cdef int32_t[::1] depths
    cdef int64_t origin
    cdef Buffer unusual

    cdef void draw(self, const uint8_t* letters, int64_t start, int64_t stop) noexcept nogil
    cdef void draw_insertion(self, int64_t before) noexcept nogil
    cdef int count(self, const uint8_t* letters, int64_t start, int64_t stop) except -1 nogil
    cdef void wipe(self, int64_t start, int64_t stop) noexcept nogil
    cdef int note_unusual(self, Py_ssize_t codon) except -1 nogil
