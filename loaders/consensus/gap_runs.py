"""Decides what the runs of dashes and dots in an unaligned record stand for.

A run may be any of three things:

- Bases that were not read. iVar writes dashes where no read lay, and IRMA dots.
- A deletion, as aligners and other callers write it.
- Padding, where the record comes from a multiple alignment in which another row has an insertion.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from mutstore.genome.annotation import complement
from mutstore.loaders.consensus.alignment import GaplessBlock

LONGEST_DASHED_DELETION = 50

_RUN = re.compile(rb"-+")
_MARKED_UNREAD = b"N" * 10  # a record that has this was written by a tool that marks dropouts with N
_SLIDE = 50  # bases by which an aligner may place a deletion away from its dashes


class GapRun(NamedTuple):
    start: int  # an offset in the record
    end: int
    bases_before: int  # counted from the record's first base that is not N
    is_dotted: bool

    @property
    def length(self) -> int:
        return self.end - self.start


def gaps_in(letters: bytes, as_written: bytes) -> list[GapRun]:
    """The runs between the first base and the last. `letters` is `as_written` with a dash for every gap character."""
    if b"-" not in letters:
        return []
    gaps, skipped = [], len(letters) - len(letters.lstrip(b"N-"))
    for run in _RUN.finditer(letters, skipped, len(letters.rstrip(b"N-"))):
        start, end = run.span()
        gaps.append(GapRun(start, end, start - skipped, b"." in as_written[start:end]))
        skipped += end - start
    return gaps


def padding_runs(gaps: list[GapRun], bases: bytes, aligned: Iterable[tuple[bytes, list[GaplessBlock]]]) -> set[GapRun]:
    """The runs that are padding: without them, the record aligns there with no deletion.

    `aligned` has each aligned part of `bases`, which may be its reverse complement, with its blocks.
    """
    places, padded = [gap.bases_before for gap in gaps], set[GapRun]()
    for part, blocks in aligned:
        is_reversed = part not in bases
        offset = bases.find(complement(part)[::-1] if is_reversed else part)
        for start, end in _spans_between_deletions(blocks):
            if is_reversed:
                start, end = len(part) - end, len(part) - start
            padded.update(
                gaps[bisect_left(places, offset + start + _SLIDE) : bisect_left(places, offset + end - _SLIDE)]
            )
    return padded


def _spans_between_deletions(blocks: list[GaplessBlock]) -> Iterator[tuple[int, int]]:
    """The spans of the record between deletions."""
    start = blocks[0][1]
    for (ref_at, query_at, length), right in pairwise(blocks):
        if right[0] > ref_at + length:
            yield start, query_at + length
            start = right[1]
    yield start, blocks[-1][1] + blocks[-1][2]


def unread_runs(gaps: list[GapRun], letters: bytes) -> list[GapRun]:
    """The runs that may be bases that were not read. The others are taken for deletions."""
    dashed = [gap for gap in gaps if not gap.is_dotted]
    short = [gap for gap in dashed if gap.length <= LONGEST_DASHED_DELETION]
    in_frame = [gap for gap in short if gap.length % 3 == 0]
    if _MARKED_UNREAD in letters or len(dashed) < len(gaps):  # its writer has another sign for what was not read
        deletions = set(short)
    else:  # dropouts come in all lengths, and two in three are not whole codons
        deletions = set(in_frame) if len(short) == len(dashed) and 2 * len(in_frame) > len(dashed) else set()
    return [gap for gap in gaps if gap not in deletions]


def mask_runs(letters: bytes, gaps: list[GapRun]) -> bytes:
    """Replace the runs with N."""
    masked = bytearray(letters)
    for gap in gaps:
        masked[gap.start : gap.end] = b"N" * gap.length
    return bytes(masked)
