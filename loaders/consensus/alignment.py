"""Turns the anchors of a consensus into a whole alignment, by aligning what lies between and beyond them.

Offsets count from 0. Anchors are only trusted away from their edges, so it matters little who found them.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

from mutstore.genome._align import Change, Score, align, differences

GaplessBlock = tuple[int, int, int]  # reference offset, query offset and length of a stretch without gaps

LONG_INDEL = 200
_MARGIN = 24  # bases on each side of a doubtful stretch that are aligned again with it
_SLACK = 48
_END_SLACK = _SLACK + LONG_INDEL  # an indel near an end may have no firm anchor beyond it
_MOST_CELLS = 1 << 26  # an alignment takes a byte for each
_LONGEST_END = 100_000
# An end is kept unless it scores worse than this, so that a mutation in the last few bases is not clipped.
_END_BONUS = -4 * Score.MISMATCH + 1
_GAP_ODDS = 1e5  # against a gap at any one base, about as in HIV-1 pol genomes from GenBank
_FARTHEST = 0.25  # a record counts as no more divergent than this


def complete_alignment(reference: bytes, query: bytes, anchors: list[GaplessBlock]) -> list[list[GaplessBlock]]:
    """The aligned stretches, in order. There are several where what lies between two anchors cannot be aligned."""
    anchors = list(_advancing(anchors))
    firm = list(_firm_parts(anchors)) or [_middle(max(anchors, key=lambda block: block[2]))]
    firm = [_start(reference, query, firm[0]), *firm, _end(reference, query, firm[-1])]
    stretches = [[firm[0]]]
    for left, right in pairwise(firm):
        ref_from, query_from = left[0] + left[2], left[1] + left[2]
        between = _bridge(reference[ref_from : right[0]], query[query_from : right[1]])
        for number, blocks in enumerate(between):
            if number:
                stretches.append([])
            stretches[-1] += [(ref_from + ref_at, query_from + at, length) for ref_at, at, length in blocks]
        stretches[-1].append(right)
    return [_without_chance_frameshifts(reference, query, blocks) for blocks in stretches]


def _advancing(anchors: list[GaplessBlock]) -> Iterator[GaplessBlock]:
    """Cuts from each anchor what an earlier one has taken, as happens where a stretch is duplicated."""
    ref_done = done = 0
    for ref_at, at, length in anchors:
        taken = max(ref_done - ref_at, done - at, 0)
        if taken < length:
            yield ref_at + taken, at + taken, length - taken
            ref_done, done = ref_at + length, at + length


def _firm_parts(anchors: list[GaplessBlock]) -> Iterator[GaplessBlock]:
    """What is left of the anchors without a margin round each break. In a repeat an anchor may be on the wrong copy,
    so the margin grows with the indel.
    """
    margins = []
    for left, right in pairwise(anchors):
        shift = abs(right[0] - right[1] - left[0] + left[1])
        margins.append(_MARGIN + (shift if shift <= LONG_INDEL else 0))
    starts, stops = [at for _, at, _ in anchors], [at + length for _, at, length in anchors]
    firm_from, firm_to = starts[:1], stops[-1:]
    for start, margin in zip(starts[1:], margins, strict=True):
        firm_from.append(max(firm_from[-1], start + margin))
    for stop, margin in zip(stops[-2::-1], margins[::-1], strict=True):
        firm_to.append(min(firm_to[-1], stop - margin))
    for (ref_at, at, _), start, stop in zip(anchors, firm_from, reversed(firm_to), strict=True):
        if start < stop:
            yield ref_at + start - at, start, stop - start


def _middle(block: GaplessBlock) -> GaplessBlock:
    return block[0] + block[2] // 2, block[1] + block[2] // 2, 1


def _start(reference: bytes, query: bytes, first: GaplessBlock) -> GaplessBlock:
    """An empty block where the alignment starts."""
    ref_at, at, _ = first
    before = query[max(at - _LONGEST_END, 0) : at]
    ref_reach, reach = _reach(reference[max(ref_at - len(before) - _END_SLACK, 0) : ref_at][::-1], before[::-1])
    return ref_at - ref_reach, at - reach, 0


def _end(reference: bytes, query: bytes, last: GaplessBlock) -> GaplessBlock:
    ref_at, at = last[0] + last[2], last[1] + last[2]
    after = query[at : at + _LONGEST_END]
    ref_reach, reach = _reach(reference[ref_at : ref_at + len(after) + _END_SLACK], after)
    return ref_at + ref_reach, at + reach, 0


def _reach(reference: bytes, query: bytes) -> tuple[int, int]:
    blocks = align(reference, query, _END_SLACK, _END_BONUS) if query else []
    ref_at, at, length = blocks[-1] if blocks else (0, 0, 0)
    return ref_at + length, at + length


def _bridge(reference: bytes, query: bytes) -> list[list[GaplessBlock]]:
    """The alignment of two stretches from end to end, or only of its two ends where the middle is in doubt."""
    if not reference or not query:
        return [[]]
    shift = abs(len(reference) - len(query))
    if len(query) * min(shift + 2 * _SLACK, len(reference)) > _MOST_CELLS:
        return [[], []]
    blocks = align(reference, query, _SLACK)
    if shift <= LONG_INDEL or all(_beyond_chance(reference, query, block) for block in blocks[1:-1]):
        return [blocks]
    # A few foreign bases at a long indel always find chance matches in it, and would cut it into several.
    opening = [block for block in blocks if block[:2] == (0, 0)]
    closing = [block for block in blocks if (block[0] + block[2], block[1] + block[2]) == (len(reference), len(query))]
    return [opening, closing]


def _beyond_chance(reference: bytes, query: bytes, block: GaplessBlock) -> bool:
    return block[2] - 2 * len(differences(reference, query, [block])) >= _MARGIN


def _joined(blocks: list[GaplessBlock]) -> list[GaplessBlock]:
    """With a gap between every two blocks."""
    joined = blocks[:1]
    for ref_at, at, length in blocks[1:]:
        ref_from, query_from, before = joined[-1]
        if ref_at - ref_from == before == at - query_from:
            joined[-1] = ref_from, query_from, before + length
        else:
            joined.append((ref_at, at, length))
    return joined


def _without_chance_frameshifts(reference: bytes, query: bytes, blocks: list[GaplessBlock]) -> list[GaplessBlock]:
    """Among many substitutions, a few bases often fit better in another frame by chance. So where frameshifts lie
    close together they are aligned again, at what a gap costs in a record this far from the reference.
    """
    joined = _joined(blocks)
    crowds = list(_crowded_frameshifts(joined))
    if not crowds or not (surcharge := _gap_surcharge(reference, query, joined)):
        return blocks
    for first, last in reversed(crowds):
        joined[first : last + 1] = _realigned(reference, query, joined[first : last + 1], surcharge)
    return joined


def _crowded_frameshifts(blocks: list[GaplessBlock]) -> Iterator[tuple[int, int]]:
    """The first and last block of each run of nearby gaps of which several shift the frame."""
    first = frameshifts = 0
    for last, (left, right) in enumerate(pairwise(blocks), 1):
        deleted, inserted = right[0] - left[0] - left[2], right[1] - left[1] - left[2]
        is_long = deleted + inserted > LONG_INDEL
        if not is_long:
            frameshifts += bool(deleted % 3) + bool(inserted % 3)
        if is_long or right[2] > 2 * _MARGIN or last == len(blocks) - 1:
            if frameshifts > 1:
                yield first, last - is_long
            first, frameshifts = last, 0


def _gap_surcharge(reference: bytes, query: bytes, blocks: list[GaplessBlock]) -> int:
    """The commoner substitutions are, the more of them it takes to be as unlikely as one gap."""
    facing, substituted = sum(length for _, _, length in blocks), 0
    for change, start, end, _ in differences(reference, query, blocks):
        substituted += change is Change.SUBSTITUTED
        facing -= (end - start) * (change is Change.UNKNOWN)
    if not substituted:
        return 0
    divergence = min(substituted / facing, _FARTHEST)
    substitution_odds = 3 * (1 - divergence) / divergence
    substitutions = math.log(_GAP_ODDS, substitution_odds)
    return max(round(substitutions * (Score.MATCH - Score.MISMATCH)) + Score.GAP_OPEN + Score.GAP_EXTEND, 0)


def _realigned(reference: bytes, query: bytes, blocks: list[GaplessBlock], surcharge: int) -> list[GaplessBlock]:
    """The two outer blocks stay as they are, but for a margin."""
    (ref_start, start, opening), (ref_at, at, closing) = blocks[0], blocks[-1]
    head, margin = max(opening - _MARGIN, 0), min(closing, _MARGIN)
    ref_from, query_from, ref_to, query_to = ref_start + head, start + head, ref_at + margin, at + margin
    shifts = [block[0] - block[1] for block in blocks]
    slack = max(shifts) - min(shifts) + _MARGIN
    if (query_to - query_from) * 3 * slack > _MOST_CELLS:
        return blocks
    between = align(reference[ref_from:ref_to], query[query_from:query_to], slack, surcharge=surcharge)
    moved = [(ref_from + ref_at, query_from + at, length) for ref_at, at, length in between]
    return _joined([(ref_start, start, head), *moved, (ref_to, query_to, closing - margin)])
