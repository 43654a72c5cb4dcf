# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Samples, regroups, sorts and pairs stored reads, without the GIL. It trusts the bytes that `_parsing` made."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport qsort
from libc.string cimport memchr, memcmp, memcpy

from mutstore.reads.fastq._stored cimport FAILED_FILTER, GOOD, NOT_ENOUGH_BASES, Head, id_of, size_of

import numpy as np

cdef enum:
    ORPHANS_NAMED = 10


class Mismatch(Exception):
    """Reads of one id that are not a pair. Its arguments are those reads, up to three, as `described` gives them."""


cdef tuple described(const Head* read):
    return id_of(read)[:read.id_length], read.file, read.line, read.number


cdef object addresses(reads):
    cdef const char* start = reads
    cdef int64_t at = 0, count = 0, size = len(reads)
    cdef uintptr_t[::1] pointers = np.empty(size // sizeof(Head), np.uintp)
    with nogil:
        while at < size:
            pointers[count] = <uintptr_t>(start + at)
            at += size_of(<Head*>(start + at))
            count += 1
    return np.array(pointers[:count])


cdef inline int compare(const uint8_t* one, int64_t size, const uint8_t* other, int64_t other_size) noexcept nogil:
    cdef int order = memcmp(one, other, min(size, other_size))
    return order if order else (size > other_size) - (size < other_size)


cdef inline int by_id(const Head* one, const Head* other) noexcept nogil:
    return compare(id_of(one), one.id_length, id_of(other), other.id_length)


cdef struct Entry:
    uint64_t key  # the first bytes of the id in which reads differ, so that most comparisons need not visit the read
    int64_t rank  # in the input
    Head* read


cdef int by_id_then_rank(const void* one, const void* other) noexcept nogil:
    cdef Entry* first = <Entry*>one
    cdef Entry* second = <Entry*>other
    if first.key != second.key:
        return 1 if first.key > second.key else -1
    cdef int order = by_id(first.read, second.read)
    return order if order else (first.rank > second.rank) - (first.rank < second.rank)


cdef int sort(uintptr_t[::1] pointers) except -1:
    cdef uint8_t[::1] room = np.empty(len(pointers) * sizeof(Entry), np.uint8)
    cdef Entry* entries = <Entry*>&room[0]
    cdef Head** reads = <Head**>&pointers[0]
    cdef int64_t at, byte, count = len(pointers), shared = reads[0].id_length if count else 0
    cdef uint64_t key
    with nogil:
        for at in range(count):
            shared = min(shared, reads[at].id_length)
            while memcmp(id_of(reads[at]), id_of(reads[0]), shared):
                shared -= 1
        for at in range(count):
            key = 0
            for byte in range(shared, shared + 8):
                key = key << 8 | (id_of(reads[at])[byte] if byte < reads[at].id_length else 0)
            entries[at] = Entry(key, at, reads[at])
        qsort(entries, count, sizeof(Entry), by_id_then_rank)
        for at in range(count):
            reads[at] = entries[at].read
    return 0


def reads_at(reads, offsets):
    """The reads that hold these bytes."""
    cdef uintptr_t[::1] pointers = addresses(reads)
    chosen = np.searchsorted(np.asarray(pointers) - pointers[0], offsets, side="right") - 1 if len(offsets) else []
    return [described(<Head*>pointers[<int64_t>index]) for index in chosen]


cdef dict gathered(uintptr_t[::1] starts, int64_t[::1] sizes, int64_t[::1] groups, int64_t count):
    """The pieces of each group that has any, joined in their order."""
    cdef uintptr_t[::1] ends = np.zeros(count, np.uintp)
    cdef int64_t at
    totals = np.bincount(groups, sizes, count).astype(np.int64)
    joined = {}
    for at in np.flatnonzero(totals):
        joined[at] = PyBytes_FromStringAndSize(NULL, totals[at])
        ends[at] = <uintptr_t>PyBytes_AS_STRING(joined[at])
    with nogil:
        for at in range(starts.shape[0]):
            memcpy(<void*>ends[groups[at]], <void*>starts[at], sizes[at])
            ends[groups[at]] += sizes[at]
    return joined


def by_range(reads, int64_t chunk, bytes ids, const int64_t[::1] edges, const int64_t[::1] chunks):
    """Bound i is the id `ids[edges[i]:edges[i + 1]]` in the chunk `chunks[i]`, and is where range i + 1 begins."""
    cdef uintptr_t[::1] pointers = addresses(reads)
    cdef int64_t[::1] sizes = np.empty(len(pointers), np.int64), ranges = np.empty(len(pointers), np.int64)
    cdef const uint8_t* bounds = ids
    cdef int64_t at, low, high, middle
    cdef int order
    cdef Head* read
    with nogil:
        for at in range(pointers.shape[0]):
            read, low, high = <Head*>pointers[at], 0, chunks.shape[0]
            while low < high:
                middle = (low + high) // 2
                order = compare(id_of(read), read.id_length, bounds + edges[middle], edges[middle + 1] - edges[middle])
                if order > 0 or (order == 0 and chunk >= chunks[middle]):
                    low = middle + 1
                else:
                    high = middle
            sizes[at], ranges[at] = size_of(read), low
    return gathered(pointers, sizes, ranges, len(chunks) + 1)


def by_hash(bytes text, uint32_t parts):
    """Deals prq lines by the FNV-1a hash of their id."""
    cdef int64_t at, count = text.count(b"\n")
    cdef uintptr_t[::1] starts = np.empty(count, np.uintp)
    cdef int64_t[::1] sizes = np.empty(count, np.int64), chosen = np.empty(count, np.int64)
    cdef const uint8_t* cursor = text
    cdef const uint8_t* end = cursor + len(text)
    cdef uint32_t code
    with nogil:
        for at in range(count):
            starts[at], code = <uintptr_t>cursor, 2166136261U
            while cursor[0] != 9:
                code = (code ^ cursor[0]) * 16777619U
                cursor += 1
            cursor = <const uint8_t*>memchr(cursor, 10, end - cursor) + 1
            sizes[at], chosen[at] = <uintptr_t>cursor - starts[at], code % parts
    return gathered(starts, sizes, chosen, parts)


cdef inline uint8_t* put_field(uint8_t* out, const uint8_t* text, int64_t size) noexcept nogil:
    memcpy(out, text, size)
    out[size] = 9
    return out + size + 1


cdef inline uint8_t* put_read(uint8_t* out, const Head* read) noexcept nogil:
    if not read:
        out[0] = out[1] = 9
        return out + 2
    out = put_field(out, id_of(read) + read.id_length, read.length)
    return put_field(out, id_of(read) + read.id_length + read.length, read.length)


cdef inline bint is_copy(const Head* one, const Head* other) noexcept nogil:
    return one.length == other.length and memcmp(id_of(one), id_of(other), size_of(one) - sizeof(Head)) == 0


cdef inline int64_t mate_order(const Head* earlier, const Head* later) noexcept nogil:
    """Positive if the earlier in the input is read 1, negative if the later is, and 0 if they are not mates."""
    if earlier.number and later.number and earlier.number != later.number:
        return <int64_t>later.number - earlier.number
    if earlier.role and later.role:
        # Some tools number both mates alike, but then they differ in their bases or qualities.
        if earlier.is_numbered and later.is_numbered and is_copy(earlier, later):
            return 0
        return <int64_t>later.role - earlier.role
    # Only neighbours, with no room for a record between them, are interleaved mates. Any other repeat is a copy.
    return not earlier.number and not later.number and earlier.file == later.file and later.line < earlier.line + 8


cdef bytes lines_of(Head** mates, int64_t count, int64_t size):
    """Two reads for each line, the second of which may be missing."""
    cdef bytes text = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(text)
    cdef int64_t at
    with nogil:
        for at in range(0, count, 2):
            out = put_field(out, id_of(mates[at]), mates[at].id_length)
            out = put_read(put_read(out, mates[at]), mates[at + 1])
            (out - 1)[0] = 10
    return text


def pair(list parcels, rules):
    """The prq lines in order of id, the counters in the order of `Counters`, and the first orphans dropped."""
    cdef uintptr_t[::1] pointers = np.concatenate([addresses(reads) for reads in parcels or [b""]])
    cdef uintptr_t[::1] room = np.empty(2 * len(pointers), np.uintp)
    cdef Head** ordered = <Head**>&pointers[0]
    cdef Head** mates = <Head**>&room[0]
    cdef bint stand_alone = rules.num_reads == 1, keeps_orphans = rules.for_alignment
    cdef bint refuses_orphans = not (keeps_orphans or rules.warn_if_unpaired)
    cdef int64_t at = 0, count = len(pointers), size, order, unpaired = 0, dropped = 0, kept = 0, text_size = 0
    cdef int64_t[3] verdicts = [0, 0, 0]
    cdef Head* first
    cdef Head* second
    orphans = []
    sort(pointers)
    with nogil:
        while at < count:
            size = 1
            while not stand_alone and size < 3 and at + size < count and by_id(ordered[at], ordered[at + size]) == 0:
                size += 1
            first, second = ordered[at], ordered[at + 1] if size > 1 else NULL
            order = mate_order(first, second) if second else stand_alone or not refuses_orphans
            if size > 2 or order == 0:
                with gil:
                    raise Mismatch(*[described(ordered[at + index]) for index in range(size)])
            if order < 0:
                first, second = second, first
            at += size
            verdicts[first.verdict] += 1
            if second:
                verdicts[second.verdict] += 1
            elif not stand_alone:
                unpaired += 1
                if not keeps_orphans:
                    dropped += 1
                    if unpaired <= ORPHANS_NAMED:
                        with gil:
                            orphans.append(described(first))
                    continue
            if first.verdict != GOOD and (not second or second.verdict != GOOD):
                dropped += size
                continue
            mates[kept], mates[kept + 1] = first, second
            kept += 2
            text_size += first.id_length + 2 * (first.length + (second.length if second else 0)) + 5
    counts = verdicts[FAILED_FILTER], verdicts[NOT_ENOUGH_BASES], unpaired, dropped, count
    return lines_of(mates, kept, text_size), counts, orphans
