"""What an alignment says of a consensus: its calls, and the stretches that it leaves unread.

A difference spans reference offsets from 0, its end excluded. Calls and unread stretches count from 1, inclusive.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from mutstore.genome import intervals
from mutstore.genome._align import Change, Score
from mutstore.genome.calls import Call, Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import IUPAC, Mutation

Difference = tuple[Change, int, int, bytes]  # with the record's letters, for a substitution, mixture or insertion

SUBSTITUTED, MIXED, UNKNOWN, DELETED, INSERTED = Change

LOWEST_IDENTITY = 0.6  # unrelated sequences reach about half once gaps are allowed
_LONG_UNKNOWN = 10  # a run of N this long stands for a stretch that was not sequenced, and its length is a guess
_FOOTHOLD = 12  # bases needed between such a run, or an end, and an indel
_DEEPEST_FALL = -20 * Score.MISMATCH
_DEAREST_GAP = 2 * Score.GAP_OPEN
_MOST_ALLELES = 16


class AlignedSpan(NamedTuple):
    """A span of the reference that a record is aligned to without a break."""

    start: int
    end: int
    differences: list[Difference]

    def agreement(self) -> tuple[int, int]:
        """How many definite bases equal the reference's, and how many face one."""
        facing, substituted = self.end - self.start, 0
        for change, start, end, _ in self.differences:
            if change is SUBSTITUTED:
                substituted += 1
            else:
                facing -= end - start
        return facing - substituted, facing

    def bases_placed(self) -> int:
        """How many of the record's letters it accounts for, leaving aside runs of N."""
        return self.end - self.start + sum(len(letters) + start - end for _, start, end, letters in self.differences)

    def without(self, spans: list[tuple[int, int]]) -> "AlignedSpan":
        """The same stretch with these spans unknown, and with no indel that touches one."""
        if not spans:
            return self
        hidden = intervals.merged([(start + 1, max(end, start + 1)) for start, end in spans])
        reach = [(start + (change < DELETED), end + (change >= DELETED)) for change, start, end, _ in self.differences]
        touching = intervals.overlaps(hidden, [first for first, _ in reach], [last for _, last in reach]).tolist()
        kept, unknown = [], [*map(tuple, hidden.tolist())]
        for difference, touches in zip(self.differences, touching, strict=True):
            if touches:
                unknown.append((difference[1] + 1, difference[2]))
            else:
                kept.append(difference)
        kept += [(UNKNOWN, first - 1, last, b"") for first, last in intervals.merged(unknown).tolist()]
        return self._replace(differences=sorted(kept, key=lambda difference: difference[1:3]))


def trusted(stretch: AlignedSpan, reference: bytes) -> AlignedSpan:
    """Hides what an aligner had to write down but the record does not show."""
    return stretch.without([*_unrelated(stretch, reference), *_unplaced(stretch)])


def _unrelated(stretch: AlignedSpan, reference: bytes) -> Iterator[tuple[int, int]]:
    """The spans over which the alignment's score falls further than related sequences allow."""
    match, mismatch = int(Score.MATCH), int(Score.MISMATCH)
    fall = deepest = 0
    peak = bottom = done = stretch.start
    for change, start, end, letters in stretch.differences:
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


def _unplaced(stretch: AlignedSpan) -> Iterator[tuple[int, int]]:
    """The spans where an indel touches N, or is too near a long run of N or an end to be told from its wrong length."""
    marks = [difference for difference in stretch.differences if difference[0] >= UNKNOWN]
    first = last = stretch.start
    previous, has_indel, in_doubt = UNKNOWN, False, True
    for change, start, end, letters in marks:
        if start - last >= _FOOTHOLD:
            if has_indel and in_doubt:
                yield first, last
            first, has_indel, in_doubt = start, False, False
        elif start == last and UNKNOWN in (previous, change):
            in_doubt = True
        in_doubt |= (end - start if change is UNKNOWN else letters.count(b"N")) >= _LONG_UNKNOWN
        has_indel |= change is not UNKNOWN
        previous, last = change, end
    if has_indel and stretch.end - last < _FOOTHOLD:
        yield first, stretch.end
    elif has_indel and in_doubt:
        yield first, last


def reconciled(stretches: list[AlignedSpan]) -> AlignedSpan:
    """One stretch for all. It is unknown between them, and wherever two cover one place and disagree."""
    if len(stretches) == 1:
        return stretches[0]
    spans = intervals.merged([(stretch.start + 1, stretch.end) for stretch in stretches])
    start, end = int(spans[0, 0]) - 1, int(spans[-1, 1])
    hidden = [(first - 1, last) for first, last in intervals.complement(spans, start + 1, end).tolist()]
    stretches = sorted(stretches)
    for number, one in enumerate(stretches):
        for other in stretches[number + 1 :]:
            if other.start >= one.end:
                break
            disputed = {*one.differences} ^ {*other.differences}
            hidden += [(at, to) for _, at, to, _ in disputed if other.start < to and at < min(one.end, other.end)]
    everything = {difference for stretch in stretches for difference in stretch.differences}
    return AlignedSpan(start, end, sorted(everything, key=lambda difference: difference[1:3])).without(hidden)


def calls_of(stretch: AlignedSpan, contig: str, contig_length: int) -> tuple[Calls, Intervals]:
    """The calls, not yet normalised, and the unread stretches of the whole contig."""
    unread = [(1, stretch.start), (stretch.end + 1, contig_length)]
    positions, bases, codes, indels, unsure = [], [], [], [], []
    for change, start, end, letters in stretch.differences:
        if change is SUBSTITUTED:
            positions.append(end)
            bases.append(letters[0])
        elif change is DELETED:
            indels.append(Call(Mutation.deletion(contig, start + 1, end)))
        elif change is not INSERTED:
            unread.append((start + 1, end))
            if change is MIXED:
                codes.append((end, letters.decode()))
        elif letters.strip(b"ACGT"):
            unsure.append(start)
            indels += [Call(Mutation.insertion(contig, start, allele), 0.0) for allele in _alleles(letters.decode())]
        else:
            indels.append(Call(Mutation.insertion(contig, start, letters.decode())))
    if unsure:
        # An unread neighbour is what takes a sample out of an insertion's denominator.
        substituted = set(positions)
        unread += [(after + 1,) * 2 if after in substituted else (after, after) for after in unsure]
    several = [Calls.substitutions(positions, bases), Calls.mixtures(codes), Calls.of(indels)]
    return Calls.joined(several), intervals.merged(unread)


def _alleles(letters: str) -> list[str]:
    """What an insertion with N or IUPAC codes may be. Where the choices are many it stays as it was written."""
    if "N" * _LONG_UNKNOWN in letters or not letters.strip("N"):
        return []
    choices = [IUPAC.get(letter, letter) for letter in letters]
    if "N" in letters or math.prod(map(len, choices)) > _MOST_ALLELES:
        return [letters]
    return ["".join(allele) for allele in product(*choices)]
