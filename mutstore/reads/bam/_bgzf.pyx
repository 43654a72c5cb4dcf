# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Walks, inflates and deflates BGZF blocks, many at a time without the GIL.

The `deflate` package's own functions take the GIL back after each block, and two threads then run no faster than one.
So this calls the libdeflate inside that package directly.
"""

from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport memcmp, memcpy
from posix.unistd cimport pread

from mutstore.reads.bam._records cimport word

import ctypes

import numpy as np
from deflate import _deflate

cdef enum:
    HEADER = 18
    SMALLEST_BLOCK = 28
    LARGEST_CONTENT = 1 << 16
    WRITTEN_CONTENT = 0xFF00  # as in htslib: a block of bytes that do not compress still fits
    GZIP_HEADER = 10

ctypedef void* (*Allocate)() noexcept nogil
ctypedef void (*Free)(void*) noexcept nogil
ctypedef int (*Decompress)(void*, const void*, size_t, void*, size_t, size_t*) noexcept nogil
ctypedef void* (*AllocateAtLevel)(int) noexcept nogil
ctypedef size_t (*Compress)(void*, const void*, size_t, void*, size_t) noexcept nogil

_library = ctypes.CDLL(_deflate.__file__)


cdef uintptr_t address(name):
    return ctypes.cast(getattr(_library, name), ctypes.c_void_p).value


cdef Allocate allocate = <Allocate>address("libdeflate_alloc_decompressor")
cdef Free free = <Free>address("libdeflate_free_decompressor")
cdef Decompress decompress = <Decompress>address("libdeflate_gzip_decompress")
cdef AllocateAtLevel allocate_compressor = <AllocateAtLevel>address("libdeflate_alloc_compressor")
cdef Free free_compressor = <Free>address("libdeflate_free_compressor")
cdef Compress compress = <Compress>address("libdeflate_gzip_compress")


class Damage(Exception):
    """Bytes that cannot be what a file was written with. Whoever knows the file's name turns it into an InputError."""


_NO_BLOCK = "a compressed block does not begin where the last one ends"
_CUT_SHORT = "a compressed block is cut short"


cdef inline int64_t size_of(const uint8_t* header, int64_t available) noexcept nogil:
    """0 for what is not the header of a block."""
    if available < HEADER or memcmp(header, b"\x1f\x8b\x08\x04", 4) or memcmp(header + 10, b"\x06\0BC\x02\0", 6):
        return 0
    cdef int64_t size = header[16] + (header[17] << 8) + 1
    return size if size >= SMALLEST_BLOCK else 0


def block_size(bytes header):
    if size := size_of(header, len(header)):
        return size
    raise Damage(_NO_BLOCK)


def walk(int file, int64_t offset, int64_t last, int64_t content_size):
    """Hops over blocks until they hold `content_size` bytes, the file ends, or one at or after `last` is passed.

    Returns where the last of them begins and ends, and the content before it.
    """
    cdef uint8_t[4 + HEADER] joint  # the end of one block and the start of the next
    cdef int64_t begin = offset, end = offset, before = 0, content = 0, size = 0, got
    with nogil:
        got = pread(file, &joint[4], HEADER, offset) + 4
        while True:
            size = size_of(&joint[4], got - 4)
            if size == 0:
                break
            begin, end, before = end, end + size, content
            got = pread(file, &joint[0], sizeof(joint), end - 4)
            content += word(&joint[0]) if got >= 4 else 0
            if got <= 4 or begin >= last or max(content, end - offset) >= content_size:
                break
    if size == 0 or got < 4:
        raise Damage(_CUT_SHORT if size else _NO_BLOCK)
    return begin, end, before


def inflate(const uint8_t[::1] blocks):
    """The content of whole blocks. libdeflate checks each one's length and CRC."""
    cdef int64_t at = 0, total = 0, size, inflated_size, end = blocks.shape[0]
    while at < end:
        size = size_of(&blocks[at], end - at)
        if size == 0:
            raise Damage(_NO_BLOCK)
        if at + size > end or word(&blocks[at + size - 4]) > LARGEST_CONTENT:
            raise Damage(_CUT_SHORT)
        at += size
        total += word(&blocks[at - 4])
    content = np.empty(total, np.uint8)
    cdef uint8_t[::1] target = content
    cdef void* decompressor = allocate()
    if not decompressor:
        raise MemoryError
    cdef int fault = 0
    with nogil:
        at = total = 0
        while at < end and not fault:
            size = size_of(&blocks[at], end - at)
            inflated_size = word(&blocks[at + size - 4])
            fault = decompress(decompressor, &blocks[at], size, &target[0] + total, inflated_size, NULL)
            at += size
            total += inflated_size
        free(decompressor)
    if fault:
        raise Damage("a compressed block fails its checksum")
    return content


def deflate(const uint8_t[::1] content, int level):
    """Whole blocks, at one of libdeflate's levels from 0 to 12."""
    cdef int64_t at = 0, total = 0, size, end = content.shape[0]
    cdef uint8_t[::1] blocks = np.empty((end // WRITTEN_CONTENT + 1) * LARGEST_CONTENT, np.uint8)
    cdef uint8_t* block
    cdef void* compressor = allocate_compressor(level)
    if not compressor:
        raise MemoryError
    with nogil:
        while at < end:
            # The member is put where BGZF's longer header, written over gzip's, ends at the same byte.
            block, size = &blocks[total], HEADER - GZIP_HEADER
            size += compress(
                compressor, &content[at], min(end - at, <int64_t>WRITTEN_CONTENT), block + size, LARGEST_CONTENT - size
            )
            memcpy(block, b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0", HEADER - 2)
            block[16], block[17] = (size - 1) & 255, (size - 1) >> 8
            at += WRITTEN_CONTENT
            total += size
        free_compressor(compressor)
    return (<char*>&blocks[0])[:total]
