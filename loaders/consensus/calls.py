"""Turns the alignment of a consensus into calls and unread intervals.

An aligner must write something everywhere, even where the record shows nothing reliable. Such places are hidden first,
and end up unread. A difference spans reference offsets from 0, without its end. Calls and unread intervals count from
1, and include their ends.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from mutstore.genome import intervals
from mutstore.genome._align import Change, Score
from mutstore.genome.calls import Call, Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import IUPAC, Mutation

# The kind of change, its start and end, and the record's letters for a substitution, mixture or insertion.
Difference = tuple[Change, int, int, bytes]

SUBSTITUTED, MIXED, UNKNOWN, DELETED, INSERTED = Change  # in this order, so `change >= DELETED` means an indel

LOWEST_IDENTITY = 0.6  # unrelated sequences reach about half once gaps are allowed
_LONG_UNKNOWN = 10  # a run of N this long stands for a stretch that was not sequenced, and its length is a guess
_FOOTHOLD = 12  # bases that must lie between an indel and such a run, or an end, for the indel to be believed
_DEEPEST_FALL = -20 * Score.MISMATCH  # in score; between related sequences an alignment falls no further
_DEAREST_GAP = 2 * Score.GAP_OPEN  # the most that one gap adds to such a fall, however long it is
_MOST_ALLELES = 16  # that an insertion with IUPAC codes is spelled out into


class AlignedSpan(NamedTuple):
    """A span of the reference that a record is aligned to without a break."""

    start: int
    end: int
    differences: list[Difference]

    def agreement(self) -> tuple[int, int]:
        """How many of the record's A, C, G and T equal the reference's base, and how many are aligned to one."""
        compared, substituted = self.end - self.start, 0
        for change, start, end, _ in self.differences:
            if change is SUBSTITUTED:
                substituted += 1
            else:
                compared -= end - start
        return compared - substituted, compared

    def bases_placed(self) -> int:
        """How many of the record's letters the span accounts for, apart from runs of N."""
        return self.end - self.start + sum(len(letters) + start - end for _, start, end, letters in self.differences)

    def hiding(self, ranges: list[tuple[int, int]]) -> "AlignedSpan":
        """The same span with these ranges unknown. An indel that touches one of them becomes unknown too."""
        if not ranges:
            return self
        hidden = intervals.merged([(start + 1, max(end, start + 1)) for start, end in ranges])
        # An indel reaches one base further on each side than its own positions.
        firsts = [start if change >= DELETED else start + 1 for change, start, _, _ in self.differences]
        lasts = [end + 1 if change >= DELETED else end for change, _, end, _ in self.differences]
        touching = intervals.overlaps(hidden, firsts, lasts).tolist()
        kept = []
        unknown = [*map(tuple, hidden.tolist())]
        for difference, touches in zip(self.differences, touching, strict=True):
            if touches:
                unknown.append((difference[1] + 1, difference[2]))
            else:
                kept.append(difference)
        kept += [(UNKNOWN, first - 1, last, b"") for first, last in intervals.merged(unknown).tolist()]
        return self._replace(differences=in_reference_order(kept))


def in_reference_order(differences: Iterable[Difference]) -> list[Difference]:
    return sorted(differences, key=lambda difference: difference[1:3])


def hide_doubtful(span: AlignedSpan, reference: bytes) -> AlignedSpan:
    """Hide what the aligner had to write down but the record does not show."""
    return span.hiding([*_unrelated_ranges(span, reference), *_ranges_of_doubtful_indels(span)])


def _unrelated_ranges(span: AlignedSpan, reference: bytes) -> Iterator[tuple[int, int]]:
    """The ranges over which the alignment's score falls further than it does between related sequences."""
    match, mismatch = int(Score.MATCH), int(Score.MISMATCH)
    fall = deepest = 0
    peak = bottom = done = span.start
    for change, start, end, letters in span.differences:
        fall -= (start - done) * match
        if fall <= 0:
            if deepest > _DEEPEST_FALL:
                yield peak, bottom
            fall, deepest, peak = 0, 0, start
        if change is SUBSTITUTED:
            fall -= mismatch * (reference[start] in b"ACGT")
        elif change >= DELETED:
            fall -= max(Score.GAP_OPEN + Score.GAP_EXTEND * (end - start + len(letters)), _DEAREST_GAP)
        if fall > deepest:
            deepest, bottom = fall, end
        done = end
    if deepest > _DEEPEST_FALL:
        yield peak, bottom


def _ranges_of_doubtful_indels(span: AlignedSpan) -> Iterator[tuple[int, int]]:
    """The ranges in which an indel may only be the wrong length of a run of N.

    That is so if the indel touches an N, or lies near a long run of N or an end of the alignment.
    """
    indels_and_unknowns = [difference for difference in span.differences if difference[0] >= UNKNOWN]
    first = last = span.start
    previous, has_indel, in_doubt = UNKNOWN, False, True
    for change, start, end, letters in indels_and_unknowns:
        if start - last >= _FOOTHOLD:
            if has_indel and in_doubt:
                yield first, last
            first, has_indel, in_doubt = start, False, False
        elif start == last and UNKNOWN in (previous, change):
            in_doubt = True
        in_doubt |= (end - start if change is UNKNOWN else letters.count(b"N")) >= _LONG_UNKNOWN
        has_indel |= change is not UNKNOWN
        previous, last = change, end
    if has_indel and span.end - last < _FOOTHOLD:
        yield first, span.end
    elif has_indel and in_doubt:
        yield first, last


def merge_spans(spans: list[AlignedSpan]) -> AlignedSpan:
    """One span for a record that aligns in several. It is unknown between them, and wherever two disagree."""
    if len(spans) == 1:
        return spans[0]
    covered = intervals.merged([(span.start + 1, span.end) for span in spans])
    start, end = int(covered[0, 0]) - 1, int(covered[-1, 1])
    hidden = [(first - 1, last) for first, last in intervals.complement(covered, start + 1, end).tolist()]
    spans = sorted(spans)
    for number, span in enumerate(spans):
        for later in spans[number + 1 :]:
            if later.start >= span.end:
                break
            overlap_end = min(span.end, later.end)
            for _, change_start, change_end, _ in {*span.differences} ^ {*later.differences}:
                if later.start < change_end and change_start < overlap_end:
                    hidden.append((change_start, change_end))
    differences = {difference for span in spans for difference in span.differences}
    return AlignedSpan(start, end, in_reference_order(differences)).hiding(hidden)


def calls_of(span: AlignedSpan, contig: str, contig_length: int) -> tuple[Calls, Intervals]:
    """The calls, not yet left-aligned, and the unread intervals of the whole contig."""
    unread = [(1, span.start), (span.end + 1, contig_length)]
    positions, bases, mixtures, indels, unsure_insertions = [], [], [], [], []
    for change, start, end, letters in span.differences:
        if change is SUBSTITUTED:
            positions.append(end)
            bases.append(letters[0])
        elif change is DELETED:
            indels.append(Call(Mutation.deletion(contig, start + 1, end)))
        elif change is not INSERTED:
            unread.append((start + 1, end))
            if change is MIXED:
                mixtures.append((end, letters.decode()))
        elif letters.strip(b"ACGT"):
            unsure_insertions.append(start)
            indels += [
                Call(Mutation.insertion(contig, start, allele), 0.0) for allele in _insertion_alleles(letters.decode())
            ]
        else:
            indels.append(Call(Mutation.insertion(contig, start, letters.decode())))
    if unsure_insertions:
        # An unread neighbour is what takes a sample out of an insertion's denominator.
        substituted = set(positions)
        unread += [(after + 1,) * 2 if after in substituted else (after, after) for after in unsure_insertions]
    calls = [Calls.substitutions(positions, bases), Calls.mixtures(mixtures), Calls.of(indels)]
    return Calls.joined(calls), intervals.merged(unread)


def _insertion_alleles(letters: str) -> list[str]:
    """The sequences that an insertion with N or IUPAC codes may be. With too many choices it stays as written."""
    if "N" * _LONG_UNKNOWN in letters or not letters.strip("N"):
        return []
    choices = [IUPAC.get(letter, letter) for letter in letters]
    if "N" in letters or math.prod(map(len, choices)) > _MOST_ALLELES:
        return [letters]
    return ["".join(allele) for allele in product(*choices)]
