"""The bits of a record's flag, for all kernels. Python has them as `batch.Flag`."""

cdef enum:
    PAIRED = 0x1
    PROPER_PAIR = 0x2
    UNMAPPED = 0x4
    MATE_UNMAPPED = 0x8
    REVERSE = 0x10
    MATE_REVERSE = 0x20
    FIRST = 0x40
    SECOND = 0x80
    SECONDARY = 0x100
    FAILED = 0x200
    MARKED = 0x400  # as a duplicate
    SUPPLEMENTARY = 0x800
