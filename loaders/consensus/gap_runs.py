"""Tells what the runs of dashes and dots in an unaligned record stand for.

iVar writes dashes where no read lay, and IRMA dots. Aligners and other callers write dashes for a deletion, and
aligners also pad a row where another has an insertion.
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
_MARKED_UNREAD = b"N" * 10
_SLIDE = 50  # bases by which an aligner may place a deletion away from its dashes


class GapRun(NamedTuple):
    start: int
    end: int
    bases_before: int  # counted from the record's first that is not N
    is_dotted: bool

    @property
    def length(self) -> int:
        return self.end - self.start


def gaps_in(letters: bytes, given: bytes) -> list[GapRun]:
    """Those between the first base and the last. `letters` has a dash for each gap character of `given`."""
    if b"-" not in letters:
        return []
    gaps, skipped = [], len(letters) - len(letters.lstrip(b"N-"))
    for run in _RUN.finditer(letters, skipped, len(letters.rstrip(b"N-"))):
        start, end = run.span()
        gaps.append(GapRun(start, end, start - skipped, b"." in given[start:end]))
        skipped += end - start
    return gaps


def padding(gaps: list[GapRun], bases: bytes, aligned: Iterable[tuple[bytes, list[GaplessBlock]]]) -> set[GapRun]:
    """The gaps around which the bases skip nothing of the reference. `aligned` are parts of them, on either strand."""
    places, padded = [gap.bases_before for gap in gaps], set[GapRun]()
    for part, blocks in aligned:
        is_reversed = part not in bases
        offset = bases.find(complement(part)[::-1] if is_reversed else part)
        for start, end in _unbroken(blocks):
            if is_reversed:
                start, end = len(part) - end, len(part) - start
            padded.update(
                gaps[bisect_left(places, offset + start + _SLIDE) : bisect_left(places, offset + end - _SLIDE)]
            )
    return padded


def _unbroken(blocks: list[GaplessBlock]) -> Iterator[tuple[int, int]]:
    """The spans of the record between deletions."""
    start = blocks[0][1]
    for (ref_at, at, length), right in pairwise(blocks):
        if right[0] > ref_at + length:
            yield start, at + length
            start = right[1]
    yield start, blocks[-1][1] + blocks[-1][2]


def doubtful(gaps: list[GapRun], letters: bytes) -> list[GapRun]:
    """Those that may be bases that were not read. The others are deletions."""
    dashed = [gap for gap in gaps if not gap.is_dotted]
    short = [gap for gap in dashed if gap.length <= LONGEST_DASHED_DELETION]
    in_frame = [gap for gap in short if gap.length % 3 == 0]
    if _MARKED_UNREAD in letters or len(dashed) < len(gaps):  # its writer has another sign for what was not read
        deletions = set(short)
    else:  # dropouts come in all lengths, and two in three are not whole codons
        deletions = set(in_frame) if len(short) == len(dashed) and 2 * len(in_frame) > len(dashed) else set()
    return [gap for gap in gaps if gap not in deletions]


def with_unread(letters: bytes, gaps: list[GapRun]) -> bytes:
    masked = bytearray(letters)
    for gap in gaps:
        masked[gap.start : gap.end] = b"N" * gap.length
    return bytes(masked)
