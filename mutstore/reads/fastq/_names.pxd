"""Makes the id of a pair from a FASTQ header or from the columns of Qseq."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy


cdef struct Span:
    const uint8_t* start
    int64_t size


cdef struct Name:
    uint8_t* id  # with room for the line that it comes from, and a few bytes more
    int64_t size
    int64_t number
    bint failed


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return 48 <= byte <= 57


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == 32 or 9 <= byte <= 13


cdef inline bint begins(Span text, uint8_t byte) noexcept nogil:
    return text.size > 0 and text.start[0] == byte


cdef inline Span after(Span text, int64_t count) noexcept nogil:
    return Span(text.start + count, text.size - count)


cdef inline Span first_word(Span text) noexcept nogil:
    cdef int64_t size = 0
    while size < text.size and not is_space(text.start[size]):
        size += 1
    return Span(text.start, size)


cdef inline Span later_words(Span text) noexcept nogil:
    text = after(text, first_word(text).size)
    while text.size and is_space(text.start[0]):
        text = after(text, 1)
    return text


cdef inline int split(Span text, uint8_t separator, Span* fields, int most) noexcept nogil:
    """Returns the count of fields. The last takes whatever is left."""
    cdef int count = 0
    cdef const uint8_t* field_end
    while count < most - 1:
        field_end = <const uint8_t*>memchr(text.start, separator, text.size)
        if not field_end:
            break
        fields[count] = Span(text.start, field_end - text.start)
        text = after(text, fields[count].size + 1)
        count += 1
    fields[count] = text
    return count + 1


cdef inline bint is_integer(Span text, bint may_be_negative) noexcept nogil:
    cdef int64_t at
    if may_be_negative and begins(text, b"-"):
        text = after(text, 1)
    for at in range(text.size):
        if not is_digit(text.start[at]):
            return False
    return text.size > 0


cdef inline void put(Name* name, Span text) noexcept nogil:
    memcpy(name.id + name.size, text.start, text.size)
    name.size += text.size


cdef inline void put_byte(Name* name, uint8_t byte) noexcept nogil:
    name.id[name.size] = byte
    name.size += 1


cdef inline void put_integer(Name* name, Span text) noexcept nogil:
    cdef bint negative = begins(text, b"-")
    text = after(text, negative)
    while text.size > 1 and begins(text, b"0"):
        text = after(text, 1)
    if negative and not begins(text, b"0"):
        put_byte(name, b"-")
    put(name, text)


cdef inline bint put_place(Name* name, Span* run, Span flowcell, Span* place, bint traditional) noexcept nogil:
    """An id up to its index, from (machine, run) and (lane, tile, x, y). False if a number is not one."""
    cdef int at
    if not is_integer(run[1], False):
        return False
    name.size = 0
    put(name, run[0])
    put_byte(name, c"_" if traditional else c":")
    put_integer(name, run[1])
    if not traditional:
        put_byte(name, b":")
        put(name, flowcell)
    for at in range(4):
        if not is_integer(place[at], at >= 2):
            return False
        put_byte(name, b":")
        put_integer(name, place[at])
    put_byte(name, b"#")
    return True


cdef inline bint casava_comment(Name* name, Span text, Span* index) noexcept nogil:
    """Takes read:flag:control:index."""
    cdef Span[4] fields
    if split(text, b":", fields, 4) < 4 or fields[0].size != 1 or fields[1].size != 1:
        return False
    if text.start[0] not in b"123" or text.start[2] not in b"YN" or not is_integer(fields[2], False):
        return False
    name.number, name.failed, index[0] = text.start[0] - 48, text.start[2] == b"Y", fields[3]
    return True


cdef inline int final_number(Span text, uint8_t mark) noexcept nogil:
    """The digit after a mark at the end of a text that has more before it, or 0."""
    if text.size > 2 and text.start[text.size - 2] == mark and is_digit(text.start[text.size - 1]):
        return text.start[text.size - 1] - 48
    return 0


cdef inline bint seal_name(Name* name, Span header, bint traditional) noexcept nogil:
    """False for a header of neither form."""
    cdef Span[7] fields
    cdef Span index, comment
    if split(header, b":", fields, 7) == 7 and fields[0].size:
        comment, fields[6] = later_words(fields[6]), first_word(fields[6])
        if casava_comment(name, comment, &index) and put_place(name, fields, fields[2], fields + 3, traditional):
            put(name, index)
            return True
    name.size, name.number, name.failed = 0, final_number(header, b"/"), False
    if name.number:
        put(name, Span(header.start, header.size - 2))
    return name.number > 0


cdef inline int archive_number(Span word) noexcept nogil:
    """The last number of SRR123.45.1, as `fastq-dump --readids` writes it, or 0."""
    cdef Span[3] fields
    if word.size < 8 or word.start[0] not in b"SED" or memcmp(word.start + 1, b"RR", 2):
        return 0
    if split(after(word, 3), b".", fields, 3) < 3 or fields[2].size != 1:
        return 0
    return final_number(word, b".") if is_integer(fields[0], False) and is_integer(fields[1], False) else 0


cdef inline void any_name(Name* name, Span header) noexcept nogil:
    """The first word less its read number, as aligners name a read."""
    cdef Span word = first_word(header), comment = later_words(header), index
    cdef int number_in_word = final_number(word, b"/") or archive_number(word)
    name.size, name.failed = 0, False
    # An archive puts a name of its own before the machine's header.
    if not casava_comment(name, comment, &index) and not casava_comment(name, later_words(comment), &index):
        name.number = final_number(first_word(comment), b"/")
    if number_in_word:
        name.number = number_in_word
        word.size -= 2
    put(name, word)
