# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Makes BAM records of SAM's fields, given as columns. It checks all that `index_records` would refuse."""

from libc.stdint cimport INT32_MAX, UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free, strtod, strtof
from libc.string cimport memchr, memcpy, memset

from mutstore.reads.pileup._buffers cimport Buffer, extend
from mutstore.reads.bam._flags cimport UNMAPPED
from mutstore.reads.bam._records cimport SKIP, SOFT_CLIP, moves_on_read, moves_on_reference

from mutstore.reads.tools.adam._spelling import RowError

cdef enum:
    CONTIG, START, MAPPING_QUALITY, FLAG, MATE_CONTIG, MATE_START, TEMPLATE_LENGTH, NUMBERS

cdef enum:
    NAME, CIGAR, BASES, QUALITIES, TAGS, TEXTS

cdef enum:
    FINE, BAD_NAME, BAD_CIGAR, BAD_LENGTH, BAD_BASE, BAD_QUALITIES, BAD_TAG, TOO_LARGE

cdef enum:
    MOST_OPERATIONS = 0xFFFF
    LIMIT = 1 << 28  # of an operation's length, and of a record's size
    LONGEST_NUMBER = 64

_FAULTS = {
    BAD_NAME: "the read name is longer than 254 bytes, or holds a control character",
    BAD_CIGAR: "the CIGAR is malformed, or reaches past the highest position",
    BAD_LENGTH: "the CIGAR and the sequence differ in length",
    BAD_BASE: "the sequence holds something other than letters",
    BAD_QUALITIES: "the qualities are not one Phred+33 character for each base",
    BAD_TAG: "an attribute is not TAG:TYPE:VALUE with a value of that type",
    TOO_LARGE: "the record is larger than 256 MB",
}

cdef const char* OPERATIONS = b"MIDNSHP=X"
cdef uint8_t[256] CODES  # as htslib reads SAM: an unknown letter is N. What is no letter gets 16
for _byte in range(256):
    _letter = bytes([_byte]).upper().replace(b"U", b"T").replace(b".", b"N")
    CODES[_byte] = b"=ACMGRSVTWYHKDBN".find(_letter) & 15 if _letter.isalpha() or _letter == b"=" else 16


cdef struct Text:
    const uint8_t* at
    const uint8_t* end


cdef inline int put(Buffer* out, int64_t number, size_t size) except -1 nogil:
    memcpy(extend(out, size), &number, size)
    return 0


cdef inline int put_text(Buffer* out, const void* text, size_t size) except -1 nogil:
    memcpy(extend(out, size), text, size)
    return 0


cdef inline Text take_until(Text* text, char separator) noexcept nogil:
    """Leaves `text` on the separator, or empty."""
    cdef const uint8_t* match = <const uint8_t*>memchr(text.at, separator, text.end - text.at)
    cdef Text taken = text[0]
    if match:
        taken.end = match
    text.at = taken.end
    return taken


cdef inline int64_t take_digits(Text* text) noexcept nogil:
    """-1 if there are none. It stops at a number too large for any field."""
    cdef int64_t number = -1
    while text.at < text.end and c"0" <= text.at[0] <= c"9" and number <= <int64_t>UINT32_MAX:
        number = max(number, 0) * 10 + text.at[0] - c"0"
        text.at += 1
    return number


cdef int put_number(Buffer* out, Text text, uint8_t kind) except -1 nogil:
    """Whether it is a number of that type. The type 0 stands for the narrowest integer, written with its letter."""
    cdef char[LONGEST_NUMBER] ended
    cdef char* stop = NULL
    cdef int64_t size = text.end - text.at, number
    cdef float single
    cdef double double_
    if not 0 < size < LONGEST_NUMBER:
        return False
    if kind in b"fd":
        memcpy(ended, text.at, size)
        ended[size] = 0
        if kind == c"f":
            single = strtof(ended, &stop)
            put_text(out, &single, 4)
        else:
            double_ = strtod(ended, &stop)
            put_text(out, &double_, 8)
        return stop == &ended[size]
    cdef bint negative = text.at[0] == c"-"
    text.at += text.at[0] in b"+-"
    number = take_digits(&text)
    if number < 0 or text.at < text.end:
        return False
    number = -number if negative else number
    if kind == 0:
        if number < 0:
            kind = c"c" if number >= -0x80 else c"s" if number >= -0x8000 else c"i"
        else:
            kind = c"C" if number <= 0xFF else c"S" if number <= 0xFFFF else c"I"
        put(out, kind, 1)
    size = 1 if kind in b"cC" else 2 if kind in b"sS" else 4
    put(out, number, size)
    return 0 <= number + (1LL << 8 * size - 1 if kind in b"csi" else 0) < 1LL << 8 * size


cdef int put_tag(Buffer* out, Text tag) except -1 nogil:
    """Whether it is well formed."""
    if tag.end - tag.at < 5 or tag.at[2] != c":" or tag.at[4] != c":" or memchr(tag.at, 0, tag.end - tag.at):
        return False
    cdef uint8_t kind = tag.at[3]
    cdef Text value = tag
    value.at += 5
    cdef int64_t size = value.end - value.at, count_at
    cdef uint32_t count = 0
    put_text(out, tag.at, 2)
    if kind == c"i":
        return put_number(out, value, 0)
    put(out, kind, 1)
    if kind in b"fd":
        return put_number(out, value, kind)
    if kind in b"AZH":
        put_text(out, value.at, size)
        put(out, 0, kind != c"A")
        return kind != c"A" or size == 1
    if kind != c"B" or size == 0 or value.at[0] not in b"cCsSiIfd":
        return False
    kind, count_at = value.at[0], out.size + 1
    put(out, kind, 5)
    value.at += 1
    while value.at < value.end and value.at[0] == c",":
        value.at += 1
        count += 1
        if not put_number(out, take_until(&value, c","), kind):
            return False
    memcpy(out.data + count_at, &count, 4)
    return value.at == value.end


cdef inline int64_t bin_of(int64_t start, int64_t stop) noexcept nogil:
    cdef int level
    for level in range(5, 0, -1):
        if start >> 29 - 3 * level == stop - 1 >> 29 - 3 * level:
            return ((1 << 3 * level) - 1) // 7 + (start >> 29 - 3 * level)
    return 0


cdef int put_record(Buffer* out, Buffer* cigar, const int32_t* numbers, Text* texts) except -1 nogil:
    cdef int64_t begin = out.size, on_read = 0, span = 0, length, index
    cdef int64_t name = texts[NAME].end - texts[NAME].at, bases = texts[BASES].end - texts[BASES].at
    cdef int64_t qualities = texts[QUALITIES].end - texts[QUALITIES].at
    cdef const char* letter
    cdef const uint8_t* source
    cdef uint8_t* target
    cdef uint8_t seen = 0
    for index in range(name):
        seen |= texts[NAME].at[index] < c" "
    if name > 254 or seen:
        return BAD_NAME
    cigar.size = 0
    while texts[CIGAR].at < texts[CIGAR].end:
        length = take_digits(&texts[CIGAR])
        letter = <const char*>memchr(OPERATIONS, texts[CIGAR].at[0], 9) if texts[CIGAR].at < texts[CIGAR].end else NULL
        if not letter or not 0 <= length < LIMIT:
            return BAD_CIGAR
        texts[CIGAR].at += 1
        put(cigar, length << 4 | letter - OPERATIONS, 4)
        on_read += length if moves_on_read(letter - OPERATIONS) else 0
        span += length if moves_on_reference(letter - OPERATIONS) else 0
    cdef bint is_long = cigar.size // 4 > MOST_OPERATIONS
    if numbers[START] + span > INT32_MAX or (is_long and span >= LIMIT):
        return BAD_CIGAR
    if cigar.size and bases and on_read != bases and not numbers[FLAG] & UNMAPPED:
        return BAD_LENGTH
    if qualities and qualities != bases:
        return BAD_QUALITIES

    put(out, 0, 4)
    put_text(out, &numbers[CONTIG], 8)  # and the start
    put(out, name + 1 | numbers[MAPPING_QUALITY] << 8, 2)
    put(out, bin_of(numbers[START], numbers[START] + (1 if numbers[FLAG] & UNMAPPED else max(span, 1))), 2)
    put(out, 2 if is_long else cigar.size // 4, 2)
    put(out, numbers[FLAG], 2)
    put(out, bases, 4)
    put_text(out, &numbers[MATE_CONTIG], 12)  # and the mate's start and the template's length
    put_text(out, texts[NAME].at, name)
    put(out, 0, 1)
    if is_long:  # a placeholder, with the real one in a CG tag
        put(out, bases << 4 | SOFT_CLIP, 4)
        put(out, span << 4 | SKIP, 4)
    elif cigar.size:
        put_text(out, cigar.data, cigar.size)

    source, target = texts[BASES].at, extend(out, (bases + 1) // 2)
    for index in range(bases):
        seen |= CODES[source[index]]
        target[index >> 1] = target[index >> 1] | CODES[source[index]] if index & 1 else CODES[source[index]] << 4
    if seen > 15:
        return BAD_BASE
    source, target, seen = texts[QUALITIES].at, extend(out, bases), 0
    memset(target, 0xFF, bases)
    for index in range(qualities):
        target[index] = source[index] - c"!"
        seen = max(seen, target[index])
    if seen > c"~" - c"!":
        return BAD_QUALITIES

    while texts[TAGS].at < texts[TAGS].end:
        if texts[TAGS].at[0] == c"\t":
            texts[TAGS].at += 1
        elif not put_tag(out, take_until(&texts[TAGS], c"\t")):
            return BAD_TAG
    if is_long:
        put_text(out, b"CGBI", 4)
        put(out, cigar.size // 4, 4)
        put_text(out, cigar.data, cigar.size)
    length = out.size - begin - 4
    memcpy(out.data + begin, &length, 4)
    return TOO_LARGE if length + 4 > LIMIT else FINE


def packed(const int32_t[:, ::1] numbers, const int64_t[:, ::1] edges, letters):
    """Takes a row of numbers for each record, and edges and letters for each text, in the order of the enums above."""
    cdef Py_ssize_t index, column, count = numbers.shape[0]
    cdef const uint8_t[::1] column_letters
    cdef const uint8_t* starts[<int>TEXTS]
    cdef Text texts[<int>TEXTS]
    cdef Buffer out = Buffer(NULL, 0, 0), cigar = Buffer(NULL, 0, 0)
    cdef int fault
    if (numbers.shape[1], edges.shape[0], edges.shape[1]) != (NUMBERS, TEXTS, count + 1):
        raise ValueError("the columns differ in length")
    for column in range(<int>TEXTS):
        column_letters = letters[column]
        starts[column] = &column_letters[0]
    try:
        with nogil:
            for index in range(count):
                for column in range(<int>TEXTS):
                    texts[column].at = starts[column] + edges[column, index]
                    texts[column].end = starts[column] + edges[column, index + 1]
                fault = put_record(&out, &cigar, &numbers[index, 0], texts)
                if fault:
                    with gil:
                        raise RowError(index, _FAULTS[fault])
        return out.data[: out.size] if count else b""
    finally:
        free(out.data)
        free(cigar.data)
