# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Writes columns of whole numbers as lines of text, without the GIL."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    SLACK = 16  # short copies are made at a fixed size, which is faster, and may run this far past their end

cdef char FOUR_DIGITS[40_000 + SLACK]
cdef bytes _digits = "".join([f"{number:04d}" for number in range(10_000)]).encode()
memcpy(FOUR_DIGITS, <char*>_digits, 40_000)


cdef inline uint8_t* put_leading(uint8_t* at, uint32_t number) noexcept nogil:
    cdef int zeros = (number < 1000) + (number < 100) + (number < 10)
    memcpy(at, FOUR_DIGITS + 4 * number + zeros, 4)
    return at + 4 - zeros


cdef inline uint8_t* put_number(uint8_t* at, uint64_t number) noexcept nogil:
    if number < 10_000:
        return put_leading(at, number)
    at = put_leading(at, number // 10_000) if number < 100_000_000 else put_long(at, number // 10_000)
    memcpy(at, FOUR_DIGITS + 4 * (number % 10_000), 4)
    return at + 4


cdef uint8_t* put_long(uint8_t* at, uint64_t number) noexcept nogil:
    return put_number(at, number)


def lines(bytes first_cell, const int64_t[:, ::1] columns, list labels, uint8_t separator):
    """The text, and the byte at which each line ends.

    A column with a list of labels holds indexes into it. A column with None holds numbers from 0.
    """
    cdef Py_ssize_t row, column, count = columns.shape[1], width = columns.shape[0], lead = len(first_cell)
    if len(labels) != width:
        raise ValueError("each column needs its labels, or None")
    every = [label for texts in labels if texts is not None for label in texts]
    cdef const uint8_t[::1] words = b"".join(every) + b" ", first = first_cell + bytes(SLACK)
    cdef const int64_t[::1] word_starts = np.cumsum([0, *map(len, every)], dtype=np.int64)
    cdef int64_t[::1] first_words = np.full(width, -1, np.int64), ends = np.empty(count, np.int64)
    cdef int64_t size = count * (lead + width + 1) + SLACK, known = 0, value
    for column in range(width if count else 0):
        values = np.asarray(columns[column])
        highest = int(values.view(np.uint64).max())
        if labels[column] is None:
            size += count * len(str(highest))
        elif highest < len(labels[column]):
            first_words[column] = known
            known += len(labels[column])
            size += np.diff(word_starts)[values + first_words[column]].sum()
        else:
            raise IndexError(highest)
    cdef uint8_t[::1] text = np.empty(size, np.uint8)
    cdef uint8_t* at = &text[0]
    with nogil:
        for row in range(count):
            if lead <= SLACK:
                memcpy(at, &first[0], SLACK)
            else:
                memcpy(at, &first[0], lead)
            at += lead
            for column in range(width):
                at[0], value = separator, columns[column, row]
                if first_words[column] < 0:
                    at = put_number(at + 1, value)
                else:
                    value += first_words[column]
                    memcpy(at + 1, &words[word_starts[value]], word_starts[value + 1] - word_starts[value])
                    at += 1 + word_starts[value + 1] - word_starts[value]
            at[0] = c"\n"
            at += 1
            ends[row] = at - &text[0]
    return np.asarray(text)[: at - &text[0]], np.asarray(ends)
