# cython: boundscheck=False, wraparound=False, cdivision=True
"""Aligns prq lines with mappy, and writes the BAM records that `minimap2 -a --secondary=no` would.

mappy lets go of the GIL while it aligns, which is nearly all of the time.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from mutstore.reads.bam._flags cimport (
    FIRST, MATE_REVERSE, MATE_UNMAPPED, PAIRED, PROPER_PAIR, REVERSE, SECOND, SUPPLEMENTARY, UNMAPPED
)
from mutstore.reads.bam._records cimport HARD_CLIP, SKIP, SOFT_CLIP

from hashlib import blake2b

import mappy

cdef enum:
    MOST_OPERATIONS = 65535
    LONGEST_NAME = 254
    # Of minimap2's preset "sr". mappy does not tell which hits it paired, so its rule is applied again.
    LONGEST_FRAGMENT = 800
    LEAST_GAP = 100
    PAIR_BONUS = 33

_LETTERS = b"=ACMGRSVTWYHKDBN"
cdef bytes CODES = bytes(max(_LETTERS.find(bytes([c]).upper().replace(b"U", b"T"), 1), 0) or 15 for c in range(256))
cdef bytes COMPLEMENTS = bytes(int(f"{code:04b}"[::-1], 2) for code in CODES)
cdef bytes FORWARDS = bytes(_LETTERS[code] for code in CODES)
cdef bytes BACKWARDS = bytes(_LETTERS[code] for code in COMPLEMENTS)
cdef bytes NAME_LETTERS = bytes(c if 32 < c < 127 and c != 64 else 95 for c in range(256))


@cython.final
@cython.no_gc
cdef class Hit:
    cdef object mapping
    cdef list cigar
    cdef int32_t contig, start, stop, edits
    cdef int32_t before, after  # the bases clipped, in the reference's direction
    cdef bint is_reverse, is_proper


cdef Hit hit_of(mapping, dict contigs, int32_t length, bint was_turned):
    cdef Hit hit = Hit.__new__(Hit)
    hit.mapping, hit.contig, hit.start, hit.stop = mapping, contigs[mapping.ctg], mapping.r_st, mapping.r_en
    hit.is_reverse, hit.cigar, hit.edits = mapping.strand < 0, mapping.cigar, mapping.NM
    hit.before, hit.after = mapping.q_st, length - <int32_t>mapping.q_en
    # mappy aligns a second mate's reverse complement, and turns back the strand but not the place on the read.
    if hit.is_reverse != was_turned:
        hit.before, hit.after = hit.after, hit.before
    if hit.before < 0 or hit.after < 0 or hit.before + hit.after > length:
        raise RuntimeError("mappy placed an alignment outside its read")
    return hit


cdef int64_t score(Hit hit):
    cdef int64_t total = 10 * hit.mapping.mlen
    for size, kind in hit.cigar:
        total -= min(12 + 2 * size, 24 + size) if kind else 8 * size
    return total


cdef bint face_each_other(Hit one, Hit other, int32_t gap):
    if one.is_reverse:
        one, other = other, one
    if one.contig != other.contig or one.is_reverse or not other.is_reverse:
        return False
    return one.start <= other.start and other.start - one.stop <= gap


cdef pair_up(list ones, list others, int32_t bases):
    """Marks the best proper pair, and moves its hits to the front, where the primary ones stand."""
    cdef int32_t gap = max(LONGEST_FRAGMENT - bases, LEAST_GAP)
    cdef Hit one, other
    cdef int64_t best
    if len(ones) == 1 and len(others) == 1:
        one, other = ones[0], others[0]
        one.is_proper = other.is_proper = face_each_other(one, other, gap)
    elif ones and others:
        best = max([score(one) for one in ones]) + max([score(other) for other in others]) - PAIR_BONUS - 1
        chosen = ()
        for one in ones:
            for other in others:
                if face_each_other(one, other, gap) and score(one) + score(other) > best:
                    best, chosen = score(one) + score(other), ((one, ones), (other, others))
        for one, hits in chosen:
            one.is_proper = True
            hits.remove(one)
            hits.insert(0, one)


cdef inline uint32_t bin_of(int32_t start, int32_t stop) noexcept:
    cdef int shift = 14, first = 4681
    while first:
        if start >> shift == (stop - 1) >> shift:
            return (first + (start >> shift)) & 0xFFFF
        shift, first = shift + 3, first >> 3
    return 0


cdef inline uint8_t* put(uint8_t* at, uint32_t value) noexcept:
    memcpy(at, &value, 4)
    return at + 4


cdef inline uint8_t* put_bytes(uint8_t* at, bytes text) noexcept:
    memcpy(at, <const char*>text, len(text))
    return at + len(text)


cdef uint8_t* put_cigar(uint8_t* at, Hit hit, list cigar, uint32_t clip) except NULL:
    cdef list operation
    if hit.before:
        at = put(at, hit.before << 4 | clip)
    for operation in cigar:
        at = put(at, <uint32_t>operation[0] << 4 | <uint32_t>operation[1])
    return put(at, hit.after << 4 | clip) if hit.after else at


cdef uint8_t* put_read(
    uint8_t* at, const uint8_t* bases, const uint8_t* qualities, int64_t first, int64_t step, int64_t count
) noexcept:
    cdef const uint8_t* codes = CODES if step > 0 else COMPLEMENTS
    cdef uint8_t* scores = at + (count + 1) // 2
    cdef int64_t index
    for index in range(count):
        if index & 1:
            at[index >> 1] |= codes[bases[first + step * index]]
        else:
            at[index >> 1] = codes[bases[first + step * index]] << 4
        scores[index] = qualities[first + step * index] - 33
    return scores + count


cdef write_record(bytearray out, bytes name, bytes bases, bytes qualities, int flag, Hit hit, Hit mate, bytes tags):
    cdef Hit place = mate if hit is None else hit
    cdef Hit mate_place = (hit if mate is None else mate) if flag & PAIRED else None
    cdef list cigar = [] if hit is None else hit.cigar
    cdef int64_t count = len(bases), skipped = 0, operations = 0, span = 0
    cdef uint32_t clip = HARD_CLIP if flag & SUPPLEMENTARY else SOFT_CLIP, quality = 0
    if hit is None:
        flag |= UNMAPPED
    else:
        flag |= REVERSE * hit.is_reverse | PROPER_PAIR * hit.is_proper
        operations, quality = len(cigar) + (hit.before > 0) + (hit.after > 0), hit.mapping.mapq
        if clip == HARD_CLIP:
            skipped, count = hit.before, count - hit.before - hit.after
        if mate is not None and mate.contig == hit.contig:
            span = (mate.stop - 1 if mate.is_reverse else mate.start) - (hit.stop - 1 if hit.is_reverse else hit.start)
    if flag & PAIRED:
        flag |= MATE_UNMAPPED if mate is None else MATE_REVERSE * mate.is_reverse
    cdef bint in_tag = operations > MOST_OPERATIONS
    cdef int64_t size = 37 + len(name) + 4 * operations + (count + 1) // 2 + count + len(tags)
    size += 7 * (hit is not None) + 16 * in_tag
    PyByteArray_Resize(out, len(out) + size)
    cdef uint8_t* at = put(<uint8_t*>PyByteArray_AS_STRING(out) + len(out) - size, size - 4)
    cdef int32_t start = -1 if place is None else place.start
    at = put(put(at, -1 if place is None else place.contig), start)
    at = put(at, bin_of(start, start + 1 if hit is None else hit.stop) << 16 | quality << 8 | (len(name) + 1))
    at = put(put(at, flag << 16 | (2 if in_tag else operations)), count)
    at = put(put(at, -1), -1) if mate_place is None else put(put(at, mate_place.contig), mate_place.start)
    at = put_bytes(put_bytes(put(at, span + (span > 0) - (span < 0)), name), b"\0")
    if in_tag:
        at = put(put(at, count << 4 | SOFT_CLIP), (hit.stop - hit.start) << 4 | SKIP)
    elif hit is not None:
        at = put_cigar(at, hit, cigar, clip)
    if flag & REVERSE:
        at = put_read(at, bases, qualities, len(bases) - 1 - skipped, -1, count)
    else:
        at = put_read(at, bases, qualities, skipped, 1, count)
    at = put_bytes(at, tags)
    if hit is not None:
        at = put(put_bytes(at, b"NMi"), hit.edits)
    if in_tag:
        put_cigar(put(put_bytes(at, b"CGBI"), operations), hit, cigar, clip)


cdef bytes other_parts(list hits, Hit this_part, int32_t length):
    """The SA tag, with minimap2's abridged CIGARs."""
    cdef Hit hit
    parts = []
    for hit in hits:
        if hit is not this_part:
            on_read, on_contig = length - hit.before - hit.after, hit.stop - hit.start
            sizes = hit.before, min(on_read, on_contig), on_read - on_contig, on_contig - on_read, hit.after
            cigar = "".join([f"{size}{kind}" for size, kind in zip(sizes, "SMIDS") if size > 0])
            strand = "-" if hit.is_reverse else "+"
            parts.append(f"{hit.mapping.ctg},{hit.start + 1},{strand},{cigar},{hit.mapping.mapq},{hit.edits};")
    return b"SAZ" + "".join(parts).encode() + b"\0"


cdef write_read(bytearray out, bytes name, bytes bases, bytes qualities, int flag, list hits, list mates, bytes tags):
    cdef Hit mate = mates[0] if mates else None
    if len(bases) != len(qualities):
        raise ValueError("a read's bases and qualities differ in length")
    if len(hits) < 2:
        return write_record(out, name, bases, qualities, flag, hits[0] if hits else None, mate, tags)
    for hit in hits:
        write_record(out, name, bases, qualities, flag, hit, mate, tags + other_parts(hits, hit, len(bases)))
        flag |= SUPPLEMENTARY


cdef bytes bam_name(bytes name):
    cdef bytes legal = name.translate(NAME_LETTERS)
    if legal == name and 0 < len(name) <= LONGEST_NAME:
        return name
    return legal[: LONGEST_NAME - 17] + b"~" + blake2b(name, digest_size=8).hexdigest().encode()


cdef list alone(aligner, buffer, dict contigs, bytes name, bytes bases):
    candidates = aligner.map(bases, None, name, buffer)
    return [hit_of(each, contigs, len(bases), False) for each in candidates if each.is_primary]


cdef list lifted(list hits, bytes bases, list lifts):
    """Without those that lie wholly in an insertion."""
    cdef Hit hit
    cdef list kept = []
    for hit in hits:
        read = bases.translate(BACKWARDS)[::-1] if hit.is_reverse else bases.translate(FORWARDS)
        place = lifts[hit.contig].lifted(read, hit.before, hit.start, hit.cigar)
        if place:
            hit.start, hit.stop, hit.before, hit.after, hit.cigar, hit.edits = place
            kept.append(hit)
    return kept


cdef unpair_if_parted(list ones, list others):
    cdef Hit hit
    if not (ones and others and (<Hit>ones[0]).is_proper and (<Hit>others[0]).is_proper):
        for hit in ones + others:
            hit.is_proper = False


def aligned(aligner, bytes lines, dict contigs, bytes group, bint joins_mates, list lifts=None):
    """The records, and the numbers of pairs, of single reads and of reads that aligned.

    With `lifts`, one for each contig, the aligner holds a consensus, and the records are still the reference's.
    """
    cdef bytearray out = bytearray()
    cdef bytes line, name, first, first_qualities, second, second_qualities, tags = b"RGZ" + group + b"\0"
    cdef list ones, others
    cdef int64_t pairs = 0, singles = 0, placed = 0
    buffer = mappy.ThreadBuffer()
    for line in lines.splitlines():
        name, first, first_qualities, second, second_qualities = line.split(b"\t")
        name, others = bam_name(name), []
        if not first:
            first, first_qualities, second = second, second_qualities, first
        if not second:
            ones = alone(aligner, buffer, contigs, name, first)
            if lifts:
                ones = lifted(ones, first, lifts)
            write_read(out, name, first, first_qualities, 0, ones, others, tags)
            singles += 1
        else:
            if joins_mates:
                ones = []
                for mapping in aligner.map(first, second, name, buffer):
                    if mapping.is_primary and mapping.read_num == 1:
                        ones.append(hit_of(mapping, contigs, len(first), False))
                    elif mapping.is_primary:
                        others.append(hit_of(mapping, contigs, len(second), True))
                pair_up(ones, others, len(first) + len(second))
            else:
                ones = alone(aligner, buffer, contigs, name, first)
                others = alone(aligner, buffer, contigs, name, second)
            if lifts:
                ones, others = lifted(ones, first, lifts), lifted(others, second, lifts)
                unpair_if_parted(ones, others)
            write_read(out, name, first, first_qualities, PAIRED | FIRST, ones, others, tags)
            write_read(out, name, second, second_qualities, PAIRED | SECOND, others, ones, tags)
            pairs += 1
        placed += (len(ones) > 0) + (len(others) > 0)
    return out, pairs, singles, placed
