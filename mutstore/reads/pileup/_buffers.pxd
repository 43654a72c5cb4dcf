"""What the kernels that count fragments share."""

from libc.stdint cimport uint8_t
from libc.stdlib cimport realloc

from mutstore.reads.pileup._events cimport Event

cdef enum:
    SILENT = 0  # the letter of a position at which a read is not counted
    DELETED = 1


cdef struct Buffer:
    uint8_t* data
    size_t size, room


cdef inline uint8_t* extend(Buffer* buffer, size_t size) except NULL nogil:
    cdef uint8_t* moved
    if buffer.size + size >= buffer.room:
        moved = <uint8_t*>realloc(buffer.data, 2 * (buffer.size + size) + 64)
        if not moved:
            with gil:
                raise MemoryError
        buffer.data, buffer.room = moved, 2 * (buffer.size + size) + 64
    buffer.size += size
    return buffer.data + buffer.size - size


cdef inline int emit(Buffer* buffer, Event event) except -1 nogil:
    (<Event*>extend(buffer, sizeof(Event)))[0] = event
    return 0
