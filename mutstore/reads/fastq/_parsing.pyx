# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Checks, normalises and judges the reads of FASTQ, Qseq and prq text, without the GIL."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from mutstore.reads.fastq._names cimport (
    Name, Span, after, any_name, begins, is_integer, put, put_byte, put_place, seal_name, split
)
from mutstore.reads.fastq._stored cimport FAILED_FILTER, GOOD, NOT_ENOUGH_BASES, Head, id_of, size_of

import numpy as np

from mutstore.errors import InputError

cdef enum:
    LONGEST_ID = 10000
    HIGHEST_BYTE = 126


cdef inline bint take_line(Span* text, Span* line) noexcept nogil:
    """False if no whole line is left."""
    cdef const uint8_t* end = <const uint8_t*>memchr(text.start, 10, text.size)
    if not end:
        return False
    line[0] = Span(text.start, end - text.start)
    text[0] = after(text[0], line.size + 1)
    if line.size and line.start[line.size - 1] == 13:
        line.size -= 1
    return True


def whole_records(const uint8_t[::1] data, int lines_in_record):
    """The bytes, lines and records up to the end of the last whole record, or of empty lines after it."""
    cdef Span text = Span(&data[0], data.shape[0]), line
    cdef int64_t size = 0, lines = 0, records = 0
    cdef int begun = 0
    with nogil:
        while take_line(&text, &line):
            if begun == 0 and line.size == 0:
                lines += 1
            elif begun + 1 == lines_in_record:
                lines, records, begun = lines + lines_in_record, records + 1, 0
            else:
                begun += 1
                continue
            size = data.shape[0] - text.size
    return size, lines, records


cdef str shown(Span text):
    return repr(text.start[:min(text.size, 80)].decode(errors="replace"))


@cython.final
cdef class Parser:
    cdef object path
    cdef Span text
    cdef Name name
    cdef Head* read  # the next to be written
    cdef int64_t line, record, first_line, file, min_bases
    cdef uint8_t role, zero, lowest, highest
    cdef bint drop_failed, traditional, for_alignment

    cdef int refuse(self, str cause) except -1:
        raise InputError(self.path, f"record {self.record}: {cause}", self.line)

    cdef int next_line(self, Span* line) except -1 nogil:
        if not take_line(&self.text, line):
            with gil:
                self.refuse("the file ends inside it. Copy or download the file again")
        self.line += 1
        return 0

    cdef int fastq(self, Span header) except -1 nogil:
        cdef Span bases, plus, qualities
        if not begins(header, b"@"):
            with gil:
                self.refuse(f"a FASTQ record has four lines and begins with @, not with {shown(header)}")
        if self.for_alignment:
            any_name(&self.name, after(header, 1))
        elif not seal_name(&self.name, after(header, 1), self.traditional):
            with gil:
                self.refuse(f"the header {shown(header)} is not of Casava 1.8, nor does it end in /1, /2 or the like")
        self.take_name()
        self.next_line(&bases)
        self.take_bases(bases)
        self.next_line(&plus)
        if not begins(plus, b"+"):
            with gil:
                self.refuse(f"the third of a FASTQ record's four lines begins with +, not with {shown(plus)}")
        self.next_line(&qualities)
        return self.take_qualities(qualities)

    cdef int qseq(self, Span line) except -1 nogil:
        cdef Span[12] fields
        cdef int count = split(line, 9, fields, 12)
        cdef int64_t at
        if count < 11:
            with gil:
                advice = ". For FASTQ, give --input-format fastq" if begins(line, b"@") else ""
                self.refuse(f"Qseq has 11 columns with tabs between them, and this line has {count}{advice}")
        if not put_place(&self.name, fields, Span(line.start, 0), fields + 2, self.traditional):
            with gil:
                self.refuse("run, lane, tile, x and y (columns 2 to 6) must be integers, and only x and y negative")
        for at in range(1 if begins(fields[6], b"0") else fields[6].size):
            put_byte(&self.name, c"N" if fields[6].start[at] == b"." else fields[6].start[at])
        self.name.number, self.name.failed = 0, begins(fields[10], b"0")
        if is_integer(fields[7], False) and fields[7].size < 10:
            for at in range(fields[7].size):
                self.name.number = 10 * self.name.number + fields[7].start[at] - 48
        if not self.name.number:
            with gil:
                self.refuse(f"the read number (column 8) must be from 1 to 999,999,999, not {shown(fields[7])}")
        self.take_name()
        self.take_bases(fields[8])
        return self.take_qualities(fields[9])

    cdef int prq(self, Span line) except -1 nogil:
        cdef Span[6] fields
        cdef int number
        if split(line, 9, fields, 6) != 5:
            with gil:
                self.refuse("prq has 5 columns with tabs between them")
        for number in range(1, 3 if fields[3].size or fields[4].size else 2):
            self.name.size, self.name.number, self.name.failed = 0, number, False
            put(&self.name, fields[0])
            self.take_name()
            self.take_bases(fields[2 * number - 1])
            self.take_qualities(fields[2 * number])
        return 0

    cdef int take_name(self) except -1 nogil:
        if not 0 < self.name.size <= LONGEST_ID or memchr(self.name.id, 9, self.name.size):
            with gil:
                self.refuse(f"an id must have from 1 to {<int>LONGEST_ID:,} characters, and no tab")
        self.read[0] = Head(
            line=self.first_line, file=self.file, length=0, number=self.name.number or self.role,
            id_length=self.name.size, is_numbered=self.name.number > 0, role=self.role, verdict=GOOD,
        )
        return 0

    cdef int take_bases(self, Span bases) except -1 nogil:
        cdef uint8_t* out = id_of(self.read) + self.read.id_length
        cdef uint8_t byte, unprintable = 0, no_letter = 0
        cdef int at, known = 0
        for at in range(<int>bases.size):  # without branches, so that the compiler makes it a vector loop
            byte = bases.start[at]
            byte = c"N" if byte == b"." else byte
            out[at] = byte
            known += byte != b"N"
            unprintable |= <uint8_t>(byte - 33) > 93
            no_letter |= <uint8_t>((byte | 32) - 97) > 25
        if unprintable or (no_letter and self.for_alignment):
            with gil:
                self.refuse(f"the bases hold a character that is not a base: {shown(bases)}")
        self.read.length = bases.size
        if self.drop_failed and self.name.failed:
            self.read.verdict = FAILED_FILTER
        elif known < self.min_bases:
            self.read.verdict = NOT_ENOUGH_BASES
        return 0

    cdef int take_qualities(self, Span qualities) except -1 nogil:
        """Ends the read."""
        cdef uint8_t* out = id_of(self.read) + self.read.id_length + self.read.length
        cdef uint8_t byte, lowest = self.lowest, highest = self.highest, shift = self.zero - 33
        cdef int at
        if qualities.size != self.read.length:
            with gil:
                self.refuse(f"it has {self.read.length} bases but {qualities.size} qualities")
        for at in range(<int>qualities.size):
            byte = qualities.start[at]
            out[at] = byte - shift
            lowest, highest = min(lowest, byte), max(highest, byte)
        if lowest < self.zero or highest > HIGHEST_BYTE:
            with gil:
                score = <int>(lowest if lowest < self.zero else highest) - self.zero
                used, other = ("illumina", "sanger") if shift else ("sanger", "illumina")
                self.refuse(
                    f"the quality score {score} is outside 0 to {HIGHEST_BYTE - self.zero}, the range of the {used} "
                    f"encoding. If the file is in the {other} encoding, give `quality_encoding=\"{other}\"`"
                )
        self.lowest, self.highest = lowest, highest
        self.read = <Head*>(<uint8_t*>self.read + size_of(self.read))
        self.name.id = id_of(self.read)
        return 0


def parse(chunk, rules):
    """The stored reads, and the lowest and highest byte of their qualities."""
    cdef const uint8_t[::1] data = chunk.text
    cdef bint is_fastq = chunk.file.form == "fastq", is_qseq = chunk.file.form == "qseq"
    # A prq line gives two reads, each with the id. A damaged last record is not in the count.
    room = data.shape[0] * (1 if is_fastq or is_qseq else 2) + 2 * (chunk.records + 2) * sizeof(Head)
    cdef uint8_t[::1] out = np.empty(room, np.uint8)
    cdef Parser parser = Parser()
    cdef Span line
    parser.path, parser.role, parser.file = chunk.file.path, chunk.file.role or 0, chunk.file_number
    parser.line, parser.record = chunk.lines_before, chunk.records_before
    parser.zero, parser.lowest = 64 if rules.encoding_of(chunk.file.form) == "illumina" else 33, 255
    parser.min_bases, parser.drop_failed = min(rules.min_bases, 1 << 62), rules.drop_failed_filter
    parser.traditional, parser.for_alignment = rules.traditional_ids, rules.for_alignment
    parser.text, parser.read = Span(&data[0], data.shape[0]), <Head*>&out[0]
    parser.name.id = id_of(parser.read)
    with nogil:
        while take_line(&parser.text, &line):
            parser.line += 1
            if not line.size:
                continue
            parser.record, parser.first_line = parser.record + 1, parser.line
            if is_fastq:
                parser.fastq(line)
            elif is_qseq:
                parser.qseq(line)
            else:
                parser.prq(line)
    return (&out[0])[:<uint8_t*>parser.read - &out[0]], parser.lowest, parser.highest
