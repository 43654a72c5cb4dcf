from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    UNKNOWN = 63  # ?
    REFERENCE = 46  # .

cdef struct Site:
    int32_t position
    uint8_t base  # that most reads have, or one of the two above
    bint is_mixed

cdef struct Stretch:
    int64_t start
    int64_t stop


cdef class Consensus:
    cdef readonly Py_ssize_t length, substitutions, mixed, ambiguous, unread, unread_ends
    cdef Site* sites
    cdef Stretch* deletions
    cdef const Stretch* gaps
    cdef Py_ssize_t site_count, deletion_count, gap_count
    cdef bytes _gap_bytes

    cdef bint is_unread(self, int64_t position) noexcept
    cdef int settle_deletions(self, const uint8_t* reference) except -1
    cdef int64_t _best_slide(self, const uint8_t* reference, Py_ssize_t number, int step) noexcept
    cdef int _slide(self, const uint8_t* reference, Py_ssize_t number, int64_t by) except -1
    cdef Py_ssize_t _site_from(self, int64_t position) noexcept
