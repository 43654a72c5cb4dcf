# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Counts what fragments say of a stretch of the reference. docs/inputs-reads.md states the rules.

Each read is first laid along the reference, one letter to a position. Mates then settle the positions that they
share, and what remains is tallied. The loops over letters have no branches, so that the compiler vectorises them.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from mutstore.reads.pileup._buffers cimport DELETED, SILENT, Buffer, emit, extend
from mutstore.reads.pileup._codons cimport CodonCounter
from mutstore.reads.pileup._events cimport Event
from mutstore.reads.bam._flags cimport PAIRED, REVERSE, SUPPLEMENTARY
from mutstore.reads.bam._records cimport (
    CACHE_LINE, DELETION, HARD_CLIP, INSERTION, LINES_IN_RECORD, RECORDS_AHEAD, SKIP, SOFT_CLIP, Record, is_aligned,
    moves_on_read, prefetch, word
)

import numpy as np

from mutstore.reads.pileup._events import EVENT

NO_LETTER = DELETED  # the `allele` of a position that a fragment lacks

cpdef enum:
    # The low bits of the `shift` of a substitution or an indel say which strands showed it.
    ON_FORWARD = 1
    ON_REVERSE = 2
    STRAND_BITS = 2
    # In place of an indel's `shift`.
    DISPUTED = -1
    UNSPANNED = -2
    # The `allele` of an end.
    LEFT_END = 0
    RIGHT_END = 1
    LEFT_CLIP = 2
    RIGHT_CLIP = 3
    TRIMMED = 4
    SHORTEST_CLIP = 10  # shorter ones are what any aligner does with a mismatch at a read's end
    CLASS_BITS = 21  # of each count of poor bases

cdef enum:
    AS_REFERENCE = 2
    LONGEST_PACKED = 30
    SHORTEST_AMPLICON = 80
    UNCOUNTED = 255
    TALLIES = 4  # the bases under each class of quality, and last all that count
    LANES = 16
    FRAGMENTS_IN_TALLY = 255
    CONFIRMED = 254  # in place of the quality of a base that both mates have

# The lowest base quality of each class but the first. Bases of the last class are good, and all others poor.
QUALITY_CLASSES = (18, 25, 32)
cdef uint8_t[256] CLASS_OF
for quality in range(256):
    CLASS_OF[quality] = sum([quality >= lowest for lowest in QUALITY_CLASSES])
cdef uint8_t[TALLIES] TALLIED_BELOW = [*QUALITY_CLASSES, UNCOUNTED]

# A deletion's allele is its length. An insertion's is its bases, two bits each behind a leading 1, or their hash.
cdef uint64_t PACKED = 1ULL << 62, HASHED = 1ULL << 63

cdef uint8_t[256][2] LETTER_PAIRS
for pair in range(256):
    for half, code in enumerate(divmod(pair, 16)):
        LETTER_PAIRS[pair][half] = {0: AS_REFERENCE, 1: ord("A"), 2: ord("C"), 4: ord("G"), 8: ord("T")}.get(code, 0)


def inserted_bases(uint64_t allele):
    """The bases packed in an allele; empty for a deletion, and None if the allele is only their hash."""
    if allele & HASHED:
        return None
    length = int(allele ^ PACKED).bit_length() // 2 if allele & PACKED else 0
    return "".join(["ACTG"[allele >> 2 * index & 3] for index in reversed(range(length))])


cdef struct Exon:  # a read's stretch between skips; most reads have one
    int64_t start, stop
    int64_t first, last  # its outermost counted bases
    size_t letters_at


cdef struct Gap:  # an indel where the CIGAR has it
    int64_t position, length
    int64_t on_read  # -1 for a deletion


cdef struct Layout:
    Buffer letters, qualities, exons, indels
    Buffer insertions  # the position after each, as aligned
    int32_t strand


cdef object as_events(Buffer* buffer):
    return np.frombuffer(buffer.data[:buffer.size] if buffer.size else b"", EVENT)


cdef inline Event* find_indel(const Layout* read, const Event* indel) noexcept nogil:
    cdef Event* other = <Event*>(read.indels.data + read.indels.size)
    while other != <Event*>read.indels.data:
        other -= 1
        if other.left + other.shift < indel.left:
            break
        if other.left == indel.left and other.allele == indel.allele:
            return other
    return NULL


cdef inline bint spans(const Layout* read, const Event* indel) noexcept nogil:
    cdef const Exon* exons = <Exon*>read.exons.data
    cdef size_t index
    for index in range(read.exons.size // sizeof(Exon)):
        if exons[index].first <= indel.left and indel.right <= exons[index].last:
            return True
    return False


cdef inline void settle(
    uint8_t* ones, uint8_t* one_qualities, uint8_t* others, const uint8_t* other_qualities, int64_t length
) noexcept nogil:
    """Leaves a letter to at most one of two mates at each position."""
    cdef int64_t index
    cdef uint8_t one, other, better, worse, same
    for index in range(length):
        one, other = ones[index], others[index]
        better, worse = one_qualities[index] > other_qualities[index], one_qualities[index] < other_qualities[index]
        better = (other == SILENT) | (one == other) | (one == DELETED) | ((other != DELETED) & better)
        worse = (one == SILENT) | ((one != other) & (one != DELETED) & ((other == DELETED) | worse))
        ones[index], others[index] = one & -better, other & -worse
        same = one == other
        one_qualities[index] = CONFIRMED if same else one_qualities[index]


cdef inline void tally_below(uint8_t* tally, const uint8_t* qualities, int64_t blocks, uint8_t limit) noexcept nogil:
    cdef int64_t index
    for index in range(blocks * LANES):
        tally[index] += qualities[index] < limit


@cython.final
cdef class _Counter:
    cdef const uint8_t* data
    cdef const uint8_t* reference  # this, `steps` and `poor` begin at `origin`
    cdef int32_t* steps
    cdef uint64_t* poor
    # Counted in bytes, which is several times faster, and moved to `steps` and `poor` before they can overflow.
    cdef uint8_t* tallies[TALLIES]
    cdef Buffer tallied  # the start and stop of each stretch that they hold
    cdef int64_t origin, end
    cdef uint8_t min_quality
    cdef Layout[2] reads
    cdef CodonCounter codons
    cdef Buffer bases, gaps, differences, substitutions, indels, stretches, ends, hashed, hashed_bases

    def __dealloc__(self):
        cdef int index
        for index in range(2):
            free(self.reads[index].letters.data)
            free(self.reads[index].qualities.data)
            free(self.reads[index].exons.data)
            free(self.reads[index].indels.data)
            free(self.reads[index].insertions.data)
        free(self.bases.data)
        free(self.gaps.data)
        free(self.differences.data)
        free(self.substitutions.data)
        free(self.indels.data)
        free(self.stretches.data)
        free(self.ends.data)
        free(self.tallied.data)
        free(self.hashed.data)
        free(self.hashed_bases.data)

    cdef int lay_out(self, Layout* read, const Record* row, const int64_t* bounds) except -1 nogil:
        """Lays the part of a read that counts along the reference."""
        cdef const uint8_t* packed = self.data + row.offset + row.bases_at
        cdef const uint8_t* qualities = packed + (row.bases + 1) // 2
        cdef int64_t position = row.start, on_read = 0, exon_start = row.start, index, length, start, stop
        cdef uint32_t operation, kind
        read.letters.size = read.qualities.size = read.exons.size = read.indels.size = read.insertions.size = 0
        self.bases.size = self.gaps.size = 0
        if not row.bases:
            return 0
        cdef int64_t low = max(bounds[0], self.origin), high = min(bounds[1], self.end)
        read.strand = ON_REVERSE if row.flag & REVERSE else ON_FORWARD
        cdef uint8_t* bases = extend(&self.bases, row.bases + 1)
        for index in range((row.bases + 1) // 2):
            memcpy(bases + 2 * index, LETTER_PAIRS[packed[index]], 2)
        self.note_ends(row, bounds)
        for index in range(row.operations):
            operation = word(self.data + row.offset + row.cigar_at + 4 * index)
            kind, length = operation & 15, operation >> 4
            start, stop = max(position, low), min(position + length, high)
            if length == 0:
                continue
            if is_aligned(kind):
                if start < stop:
                    self.lay_bases(read, start, stop - start, on_read + start - position, qualities)
                position += length
            elif kind == DELETION:
                if start < stop:
                    memset(extend(&read.qualities, stop - start), 0, stop - start)
                    memset(
                        extend(&read.letters, stop - start),
                        DELETED if on_read == row.bases or qualities[on_read] >= self.min_quality else SILENT,
                        stop - start,
                    )
                self.note_gap(Gap(position, length, -1))
                position += length
            elif kind == INSERTION:
                self.note_gap(Gap(position, length, on_read))
            elif kind == SKIP:
                self.close_exon(read, max(exon_start, low), min(position, high))
                exon_start = position = position + length
            if moves_on_read(kind):
                on_read += length
        return self.close_exon(read, max(exon_start, low), min(position, high))

    cdef int note_ends(self, const Record* row, const int64_t* bounds) except -1 nogil:
        """Those that no primer has masked. `shift` is 1 where a lone read stops, since its fragment may go on."""
        cdef bint is_lone = not row.flag & PAIRED, is_reverse = (row.flag & REVERSE) != 0
        cdef bint is_long = bounds[3] - bounds[2] >= SHORTEST_AMPLICON and not row.flag & SUPPLEMENTARY
        if not row.operations or row.start < self.origin or row.stop > self.end or row.start >= row.stop:
            return 0
        if bounds[0] == row.start:
            if is_long and bounds[2] == row.start:
                emit(&self.ends, Event(row.start, 0, LEFT_END, is_lone and is_reverse, 1))
            self.note_clip(row, False)
        if bounds[1] == row.stop:
            if is_long and bounds[3] == row.stop:
                emit(&self.ends, Event(row.stop - 1, 0, RIGHT_END, is_lone and not is_reverse, 1))
            self.note_clip(row, True)
        return 0

    cdef inline int note_clip(self, const Record* row, bint at_right) except -1 nogil:
        """No aligner clips bases that match, so such a clip is a primer trimmer's."""
        cdef int64_t index = row.operations - 1 if at_right else 0, hard = 0, soft = 0, matches = 0
        cdef uint32_t operation
        while 0 <= index < row.operations:
            operation = word(self.data + row.offset + row.cigar_at + 4 * index)
            if operation & 15 == HARD_CLIP:
                hard += operation >> 4
            elif operation & 15 == SOFT_CLIP:
                soft += operation >> 4
            else:
                break
            index += -1 if at_right else 1
        if hard + soft < SHORTEST_CLIP:
            return 0
        cdef int64_t on_read = row.bases - soft if at_right else soft - SHORTEST_CLIP
        cdef int64_t position = row.stop if at_right else row.start - SHORTEST_CLIP
        if soft >= SHORTEST_CLIP and self.origin <= position <= self.end - SHORTEST_CLIP:
            for index in range(SHORTEST_CLIP):
                matches += self.bases.data[on_read + index] == self.reference[position + index - self.origin]
        cdef uint64_t kind = RIGHT_CLIP if at_right else LEFT_CLIP
        if matches >= SHORTEST_CLIP - 1 or (hard and not row.flag & SUPPLEMENTARY):
            kind = TRIMMED
        return emit(&self.ends, Event(row.stop - 1 if at_right else row.start, 0, kind, 0, 1))

    cdef inline int lay_bases(
        self, Layout* read, int64_t start, int64_t length, int64_t on_read, const uint8_t* qualities
    ) except -1 nogil:
        cdef uint8_t* letters = extend(&read.letters, length)
        cdef const uint8_t* bases = self.bases.data + on_read
        cdef const uint8_t* reference = self.reference + (start - self.origin)
        cdef uint8_t base, expected, passes, lowest = self.min_quality
        cdef int64_t index
        qualities += on_read
        memcpy(extend(&read.qualities, length), qualities, length)
        for index in range(length):
            base, expected, passes = bases[index], reference[index], qualities[index] >= lowest
            letters[index] = (expected if base == AS_REFERENCE else base) & -passes
        return 0

    cdef inline int note_gap(self, Gap gap) except -1 nogil:
        cdef Gap* last = <Gap*>(self.gaps.data + self.gaps.size) - 1 if self.gaps.size else NULL
        if last and gap.on_read < 0 and last.on_read < 0 and last.position + last.length == gap.position:
            last.length += gap.length
        elif last and last.on_read >= 0 and last.position == gap.position and last.on_read + last.length == gap.on_read:
            last.length += gap.length
        else:
            (<Gap*>extend(&self.gaps, sizeof(Gap)))[0] = gap
        return 0

    cdef int close_exon(self, Layout* read, int64_t start, int64_t stop) except -1 nogil:
        cdef Exon exon
        cdef const Gap* gap
        cdef size_t index
        if start < stop:
            exon = Exon(start, stop, start, stop - 1, read.letters.size - (stop - start))
            while exon.first < stop and read.letters.data[exon.letters_at + exon.first - start] <= DELETED:
                exon.first += 1
            while exon.last > exon.first and read.letters.data[exon.letters_at + exon.last - start] <= DELETED:
                exon.last -= 1
            (<Exon*>extend(&read.exons, sizeof(Exon)))[0] = exon
            for index in range(self.gaps.size // sizeof(Gap)):
                gap = <Gap*>self.gaps.data + index
                self.place_gap(read, &exon, gap)
                if gap.on_read >= 0 and start < gap.position < stop:
                    (<int64_t*>extend(&read.insertions, sizeof(int64_t)))[0] = gap.position
        self.gaps.size = 0
        return 0

    cdef int place_gap(self, Layout* read, const Exon* exon, const Gap* gap) except -1 nogil:
        """Finds the bases on either side of every equivalent placement. The read must reach both."""
        cdef int64_t length = gap.length, left = gap.position - 1, shift = 0, index
        cdef int64_t right = gap.position + (length if gap.on_read < 0 else 0)
        cdef const uint8_t* moving  # the bases that the indel takes away or brings
        if left < exon.first or right > exon.last:
            return self.note_unspanned(exon, gap)
        moving = self.reference + (gap.position - self.origin) if gap.on_read < 0 else self.bases.data + gap.on_read
        while left >= exon.first and self.reference[left - self.origin] == moving[length - 1 - shift % length]:
            left, shift = left - 1, shift + 1
        index = 0
        while right <= exon.last and self.reference[right - self.origin] == moving[index % length]:
            right, index = right + 1, index + 1
        if left < exon.first or right > exon.last:
            return self.note_unspanned(exon, gap)
        cdef Event indel = Event(left, right, length, shift, 1)
        if gap.on_read >= 0 and not self.name_insertion(&indel, moving, length):
            return 0
        return 0 if find_indel(read, &indel) else emit(&read.indels, indel)

    cdef int note_unspanned(self, const Exon* exon, const Gap* gap) except -1 nogil:
        """An indel that the read has, but whose site it does not span, as beside a primer."""
        cdef bint deletes = gap.on_read < 0
        cdef int64_t first = max(gap.position - (not deletes), exon.start)
        cdef int64_t last = min(gap.position + (gap.length - 1 if deletes else 0), exon.stop - 1)
        if first > last:
            return 0
        return emit(&self.indels, Event(first, last, gap.length | (0 if deletes else HASHED), UNSPANNED, 1))

    cdef int name_insertion(self, Event* indel, const uint8_t* bases, int64_t length) except -1 nogil:
        """Sets the allele from the bases as they read at the leftmost placement, if all are A, C, G or T."""
        cdef int64_t index, turn = length - indel.shift % length
        cdef uint64_t allele = 1
        cdef uint8_t base
        for index in range(length):
            base = bases[(index + turn) % length]
            if base <= AS_REFERENCE:
                return False
            allele = allele << 2 | (base >> 1 & 3) if length <= LONGEST_PACKED else (allele ^ base) * 0x100000001B3ULL
        indel.allele = allele | (PACKED if length <= LONGEST_PACKED else HASHED)
        if length > LONGEST_PACKED:
            emit(&self.hashed, Event(indel.left, indel.right, indel.allele, 0, length))
            memcpy(extend(&self.hashed_bases, length - turn), bases + turn, length - turn)
            memcpy(extend(&self.hashed_bases, turn), bases, turn)
        return True

    cdef int settle_mates(self) except -1 nogil:
        cdef Layout* one = &self.reads[0]
        cdef Layout* other = &self.reads[1]
        cdef const Exon* a = <Exon*>one.exons.data
        cdef const Exon* b = <Exon*>other.exons.data
        cdef int64_t start, stop, in_a, in_b
        while a != <Exon*>(one.exons.data + one.exons.size) and b != <Exon*>(other.exons.data + other.exons.size):
            start, stop = max(a.start, b.start), min(a.stop, b.stop)
            if start < stop:
                in_a, in_b = a.letters_at + start - a.start, b.letters_at + start - b.start
                settle(
                    one.letters.data + in_a, one.qualities.data + in_a,
                    other.letters.data + in_b, other.qualities.data + in_b,
                    stop - start,
                )
            if max(a.first, b.first) < min(a.last, b.last):  # a site that both span is spanned once
                emit(&self.stretches, Event(max(a.first, b.first), min(a.last, b.last), 0, 0, -1))
            if a.stop < b.stop:
                a += 1
            else:
                b += 1
        self.settle_indels(one, other)
        return self.settle_indels(other, one)

    cdef int settle_indels(self, Layout* read, Layout* mate) except -1 nogil:
        cdef Event indel
        cdef Event* twin
        cdef size_t index
        for index in range(read.indels.size // sizeof(Event)):
            indel = (<Event*>read.indels.data)[index]
            if not mate or not spans(mate, &indel):
                indel.shift = indel.shift << STRAND_BITS | read.strand
            else:
                twin = find_indel(mate, &indel)
                if not twin:
                    indel.shift = DISPUTED
                elif twin.shift < indel.shift or (twin.shift == indel.shift and mate < read):
                    continue
                else:
                    indel.shift = indel.shift << STRAND_BITS | read.strand | mate.strand
            emit(&self.indels, indel)
        return 0

    cdef int tally(self, const Layout* read, int32_t both_strands) except -1 nogil:
        cdef const Exon* exon
        cdef size_t index
        for index in range(read.exons.size // sizeof(Exon)):
            exon = <Exon*>read.exons.data + index
            self.tally_letters(read, exon, both_strands)
            if exon.first < exon.last:
                emit(&self.stretches, Event(exon.first, exon.last, 0, 0, 1))
        return 0

    cdef inline int tally_letters(self, const Layout* read, const Exon* exon, int32_t both_strands) except -1 nogil:
        cdef int64_t start = exon.start, length = exon.stop - exon.start
        cdef const uint8_t* letters = read.letters.data + exon.letters_at
        cdef const uint8_t* qualities = read.qualities.data + exon.letters_at
        cdef const uint8_t* reference = self.reference + (start - self.origin)
        cdef int64_t index, block, blocks = (length - 1) // LANES + 1
        cdef int32_t shift
        cdef uint64_t eight = 0
        cdef uint8_t letter, quality
        self.differences.size = 0
        cdef uint8_t* differs = extend(&self.differences, length + LANES)
        memset(differs + length, UNCOUNTED, LANES)
        for index in range(length):
            letter, quality = letters[index], min(qualities[index], <uint8_t>CONFIRMED)
            differs[index] = (CONFIRMED if letter == DELETED else quality) | -(letter == SILENT)
        for index in range(TALLIES):
            tally_below(self.tallies[index] + (start - self.origin), differs, blocks, TALLIED_BELOW[index])
        cdef int64_t* stretch = <int64_t*>extend(&self.tallied, 2 * sizeof(int64_t))
        stretch[0], stretch[1] = start - self.origin, exon.stop - self.origin

        memset(differs + length, 0, 8)
        for index in range(length):
            differs[index] = (letters[index] != SILENT) & (letters[index] != reference[index])
        for block in range(0, length, 8):
            memcpy(&eight, differs + block, 8)
            if eight:
                for index in range(block, block + 8):
                    if differs[index]:
                        shift = CLASS_OF[qualities[index]] << STRAND_BITS
                        shift |= both_strands if qualities[index] == CONFIRMED else read.strand
                        emit(&self.substitutions, Event(start + index, start + index, letters[index], shift, 1))
        return 0

    cdef void empty_tallies(self) noexcept nogil:
        """In one sweep if the reads lie together, as in a sorted file."""
        cdef const int64_t* edges = <int64_t*>self.tallied.data
        cdef int64_t index, count = self.tallied.size // sizeof(int64_t), first = self.end, last = 0, bases = 0
        for index in range(0, count, 2):
            first, last = min(first, edges[index]), max(last, edges[index + 1])
            bases += edges[index + 1] - edges[index]
        if last - first <= bases:
            self.empty_stretch(first, last)
        else:
            for index in range(0, count, 2):
                self.empty_stretch(edges[index], edges[index + 1])
        self.tallied.size = 0

    cdef void empty_stretch(self, int64_t start, int64_t stop) noexcept nogil:
        cdef int64_t index
        cdef uint64_t lowest, low, fair
        cdef int32_t before = 0, depth
        if start >= stop:
            return
        for index in range(start, stop):
            lowest, low, fair = self.tallies[0][index], self.tallies[1][index], self.tallies[2][index]
            self.poor[index] += lowest | (low - lowest) << CLASS_BITS | (fair - low) << 2 * CLASS_BITS
            depth = self.tallies[3][index]
            self.steps[index] += depth - before
            before = depth
        self.steps[stop] -= before
        for index in range(TALLIES):
            memset(self.tallies[index] + start, 0, stop - start)

    cdef int tally_codons(self, int reads) except -1 nogil:
        cdef const Layout* read
        cdef const Exon* exon
        cdef size_t index
        cdef int number
        for number in range(reads):
            read = &self.reads[number]
            for index in range(read.exons.size // sizeof(Exon)):
                exon = <Exon*>read.exons.data + index
                self.codons.draw(read.letters.data + exon.letters_at, exon.start, exon.stop)
            for index in range(read.insertions.size // sizeof(int64_t)):
                self.codons.draw_insertion((<int64_t*>read.insertions.data)[index])
        for number in range(reads):
            read = &self.reads[number]
            for index in range(read.exons.size // sizeof(Exon)):
                exon = <Exon*>read.exons.data + index
                self.codons.count(read.letters.data + exon.letters_at, exon.start, exon.stop)
        for number in range(reads):
            read = &self.reads[number]
            for index in range(read.exons.size // sizeof(Exon)):
                exon = <Exon*>read.exons.data + index
                self.codons.wipe(exon.start, exon.stop)
        return 0


def count_fragments(
    const uint8_t[::1] data,
    const Record[::1] rows,
    const int64_t[:, ::1] bounds,
    const int64_t[:, ::1] fragments,
    const uint8_t[::1] reference,
    int64_t origin,
    uint8_t min_quality,
    CodonCounter codons=None,
):
    """Counts fragments, each given as its read's row and its overlapping mate's (or a negative number).

    A read counts only from the first of its `bounds` up to the second, and only where `reference`, which begins at
    `origin`, reaches. The other two are its fragment's ends. Returns depth steps, the poor bases at each position,
    substitutions, indels, spans, ends and the bases of hashed insertions.
    `codons`, made for the same stretch, is shown each fragment too.
    """
    if bounds.shape[0] != rows.shape[0] or bounds.shape[1] != 4 or fragments.shape[1] != 2 or origin < 0:
        raise ValueError("each record needs four bounds, and each fragment two rows")
    cdef bint with_codons = codons is not None
    if with_codons and (codons.origin != origin or codons.reference.shape[0] != reference.shape[0]):
        raise ValueError("the codons are those of another stretch")
    steps = np.zeros(reference.shape[0] + 1, np.int32)
    cdef int32_t[::1] step_view = steps
    poor = np.zeros(reference.shape[0] + 1, np.uint64)
    cdef uint64_t[::1] poor_view = poor
    cdef _Counter counter = _Counter()
    counter.data, counter.reference, counter.steps = &data[0], &reference[0], &step_view[0]
    counter.origin, counter.end, counter.min_quality = origin, origin + reference.shape[0], min_quality
    counter.codons, counter.poor = codons, &poor_view[0]
    cdef Layout* reads = counter.reads
    cdef int64_t index, one, other, line
    cdef uint8_t[:, ::1] tallies = np.zeros((TALLIES, reference.shape[0] + LANES), np.uint8)
    for index in range(TALLIES):
        counter.tallies[index] = &tallies[index, 0]
    with nogil:
        for index in range(fragments.shape[0]):
            one, other = fragments[index, 0], fragments[index, 1]
            if not 0 <= one < rows.shape[0] or other >= rows.shape[0]:
                with gil:
                    raise IndexError(index)
            if one + RECORDS_AHEAD < rows.shape[0]:
                for line in range(LINES_IN_RECORD):
                    prefetch(&data[0] + min(rows[one + RECORDS_AHEAD].offset + line * CACHE_LINE, data.shape[0]))
            counter.lay_out(&reads[0], &rows[one], &bounds[one, 0])
            if other >= 0:
                counter.lay_out(&reads[1], &rows[other], &bounds[other, 0])
                counter.settle_mates()
                counter.tally(&reads[1], reads[1].strand)
                counter.tally(&reads[0], reads[0].strand | reads[1].strand)
            else:
                counter.settle_indels(&reads[0], NULL)
                counter.tally(&reads[0], reads[0].strand)
            if with_codons:
                counter.tally_codons(1 + (other >= 0))
            if index % FRAGMENTS_IN_TALLY == 0:
                counter.empty_tallies()
        counter.empty_tallies()
    long_insertions, index = {}, 0
    for left, _, allele, _, length in as_events(&counter.hashed).tolist():
        long_insertions[left, allele] = counter.hashed_bases.data[index : index + length].decode("ascii")
        index += length
    events = as_events(&counter.substitutions), as_events(&counter.indels), as_events(&counter.stretches)
    return steps, poor, *events, as_events(&counter.ends), long_insertions
