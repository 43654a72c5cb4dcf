"""Completes the alignment of a consensus from its anchors, by aligning what lies between and beyond them.

An anchor is a gapless block that `placement.py` found. Only its middle is trusted, and the edges are aligned again
here, so the result hardly depends on how the anchors were found. Offsets count from 0.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

from mutstore.genome._align import Change, Score, align, differences

GaplessBlock = tuple[int, int, int]  # its offset in the reference, its offset in the query, and its length

LONG_INDEL = 200
_MARGIN = 24  # bases of an anchor, beside each break, that are aligned again
_SLACK = 48  # how far an alignment may stray from the diagonal
_END_SLACK = _SLACK + LONG_INDEL  # an indel near an end may have no firm anchor beyond it
_MOST_CELLS = 1 << 26  # in the matrix of one alignment, at a byte each
_LONGEST_END = 100_000  # bases beyond the outermost anchor that are aligned
# An end is kept unless it scores worse than this, so that a mutation in the last few bases is not clipped.
_END_BONUS = -4 * Score.MISMATCH + 1
_GAP_ODDS = 1e5  # against a gap at any one base, about as in HIV-1 pol genomes from GenBank
_HIGHEST_DIVERGENCE = 0.25  # for the cost of a gap, a record counts as no more divergent than this


def complete_alignment(reference: bytes, query: bytes, anchors: list[GaplessBlock]) -> list[list[GaplessBlock]]:
    """Return the alignment as a list of blocks, or as several lists if it breaks between two anchors."""
    anchors = list(_without_overlaps(anchors))
    firm = list(_firm_parts(anchors)) or [_middle(max(anchors, key=lambda block: block[2]))]
    firm = [_alignment_start(reference, query, firm[0]), *firm, _alignment_end(reference, query, firm[-1])]
    alignments = [[firm[0]]]
    for left, right in pairwise(firm):
        ref_from, query_from = left[0] + left[2], left[1] + left[2]
        between = _align_between(reference[ref_from : right[0]], query[query_from : right[1]])
        for number, blocks in enumerate(between):
            if number:
                alignments.append([])
            alignments[-1] += [
                (ref_from + ref_at, query_from + query_at, length) for ref_at, query_at, length in blocks
            ]
        alignments[-1].append(right)
    return [_without_chance_frameshifts(reference, query, blocks) for blocks in alignments]


def _without_overlaps(anchors: list[GaplessBlock]) -> Iterator[GaplessBlock]:
    """Cut from each anchor what an earlier one covers, as happens where a stretch is duplicated."""
    ref_done = query_done = 0
    for ref_at, query_at, length in anchors:
        overlap = max(ref_done - ref_at, query_done - query_at, 0)
        if overlap < length:
            yield ref_at + overlap, query_at + overlap, length - overlap
            ref_done, query_done = ref_at + length, query_at + length


def _firm_parts(anchors: list[GaplessBlock]) -> Iterator[GaplessBlock]:
    """What is left of the anchors without a margin on both sides of each break.

    In a repeat an anchor may lie on the wrong copy, so the margin grows with the size of the indel.
    """
    margins = []
    for left, right in pairwise(anchors):
        shift = abs(right[0] - right[1] - left[0] + left[1])
        margins.append(_MARGIN + (shift if shift <= LONG_INDEL else 0))
    starts, stops = [query_at for _, query_at, _ in anchors], [query_at + length for _, query_at, length in anchors]
    firm_from, firm_to = starts[:1], stops[-1:]
    for start, margin in zip(starts[1:], margins, strict=True):
        firm_from.append(max(firm_from[-1], start + margin))
    for stop, margin in zip(stops[-2::-1], margins[::-1], strict=True):
        firm_to.append(min(firm_to[-1], stop - margin))
    for (ref_at, query_at, _), start, stop in zip(anchors, firm_from, reversed(firm_to), strict=True):
        if start < stop:
            yield ref_at + start - query_at, start, stop - start


def _middle(block: GaplessBlock) -> GaplessBlock:
    return block[0] + block[2] // 2, block[1] + block[2] // 2, 1


def _alignment_start(reference: bytes, query: bytes, first: GaplessBlock) -> GaplessBlock:
    """An empty block where the alignment starts, found by extending backwards from the first anchor."""
    ref_at, query_at, _ = first
    before = query[max(query_at - _LONGEST_END, 0) : query_at]
    ref_reach, reach = _extend(reference[max(ref_at - len(before) - _END_SLACK, 0) : ref_at][::-1], before[::-1])
    return ref_at - ref_reach, query_at - reach, 0


def _alignment_end(reference: bytes, query: bytes, last: GaplessBlock) -> GaplessBlock:
    """An empty block where the alignment ends, found by extending from the last anchor."""
    ref_at, query_at = last[0] + last[2], last[1] + last[2]
    after = query[query_at : query_at + _LONGEST_END]
    ref_reach, reach = _extend(reference[ref_at : ref_at + len(after) + _END_SLACK], after)
    return ref_at + ref_reach, query_at + reach, 0


def _extend(reference: bytes, query: bytes) -> tuple[int, int]:
    """How many bases of the reference and of the query align, from the start of both."""
    blocks = align(reference, query, _END_SLACK, _END_BONUS) if query else []
    ref_at, query_at, length = blocks[-1] if blocks else (0, 0, 0)
    return ref_at + length, query_at + length


def _align_between(reference: bytes, query: bytes) -> list[list[GaplessBlock]]:
    """Align the bases between two anchors from end to end.

    If the middle is in doubt, the alignment breaks there, and the result has two lists: the blocks before and after.
    """
    if not reference or not query:
        return [[]]
    shift = abs(len(reference) - len(query))
    if len(query) * min(shift + 2 * _SLACK, len(reference)) > _MOST_CELLS:
        return [[], []]
    blocks = align(reference, query, _SLACK)
    if shift <= LONG_INDEL or all(_is_beyond_chance(reference, query, block) for block in blocks[1:-1]):
        return [blocks]
    # A few foreign bases at a long indel always find chance matches in it, and would cut it into several.
    opening = [block for block in blocks if block[:2] == (0, 0)]
    closing = [block for block in blocks if (block[0] + block[2], block[1] + block[2]) == (len(reference), len(query))]
    return [opening, closing]


def _is_beyond_chance(reference: bytes, query: bytes, block: GaplessBlock) -> bool:
    return block[2] - 2 * len(differences(reference, query, [block])) >= _MARGIN


def _merge_touching(blocks: list[GaplessBlock]) -> list[GaplessBlock]:
    """Merge the blocks that have no gap between them."""
    joined = blocks[:1]
    for ref_at, query_at, length in blocks[1:]:
        ref_from, query_from, before = joined[-1]
        if ref_at - ref_from == before == query_at - query_from:
            joined[-1] = ref_from, query_from, before + length
        else:
            joined.append((ref_at, query_at, length))
    return joined


def _without_chance_frameshifts(reference: bytes, query: bytes, blocks: list[GaplessBlock]) -> list[GaplessBlock]:
    """Align clusters of frameshifts again, at what a gap should cost in a record this far from the reference.

    Among many substitutions, a few bases often fit better in another frame by chance.
    """
    merged = _merge_touching(blocks)
    clusters = list(_frameshift_clusters(merged))
    if not clusters or not (surcharge := _gap_surcharge(reference, query, merged)):
        return blocks
    for first, last in reversed(clusters):
        merged[first : last + 1] = _realigned(reference, query, merged[first : last + 1], surcharge)
    return merged


def _frameshift_clusters(blocks: list[GaplessBlock]) -> Iterator[tuple[int, int]]:
    """The numbers of the first and last block of each run of nearby gaps in which several shift the frame."""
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
    """The extra cost of a gap. The commoner substitutions are, the more of them are as unlikely as one gap."""
    compared, substituted = sum(length for _, _, length in blocks), 0
    for change, start, end, _ in differences(reference, query, blocks):
        substituted += change is Change.SUBSTITUTED
        compared -= (end - start) * (change is Change.UNKNOWN)
    if not substituted:
        return 0
    divergence = min(substituted / compared, _HIGHEST_DIVERGENCE)
    substitution_odds = 3 * (1 - divergence) / divergence
    substitutions = math.log(_GAP_ODDS, substitution_odds)
    return max(round(substitutions * (Score.MATCH - Score.MISMATCH)) + Score.GAP_OPEN + Score.GAP_EXTEND, 0)


def _realigned(reference: bytes, query: bytes, blocks: list[GaplessBlock], surcharge: int) -> list[GaplessBlock]:
    """Align a run of blocks again. Of the first and the last, only a margin can change."""
    first_ref, first_query, first_length = blocks[0]
    last_ref, last_query, last_length = blocks[-1]
    kept_head = max(first_length - _MARGIN, 0)
    margin = min(last_length, _MARGIN)
    ref_from, query_from = first_ref + kept_head, first_query + kept_head
    ref_to, query_to = last_ref + margin, last_query + margin
    diagonals = [ref_at - query_at for ref_at, query_at, _ in blocks]
    slack = max(diagonals) - min(diagonals) + _MARGIN
    if (query_to - query_from) * 3 * slack > _MOST_CELLS:
        return blocks
    between = align(reference[ref_from:ref_to], query[query_from:query_to], slack, surcharge=surcharge)
    moved = [(ref_from + ref_at, query_from + query_at, length) for ref_at, query_at, length in between]
    return _merge_touching([(first_ref, first_query, kept_head), *moved, (ref_to, query_to, last_length - margin)])
