"""Drafts a sample's consensus: the reference, changed wherever most of some aligned reads differ from it.

A draft only guides the aligner, and no call comes from it. Reads vote on each base. Indels are proposed by the gaps in
their alignments, and by clipped tails that match the draft again a little further on. Offsets count from 0.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import complement

LARGEST_REFERENCE = 500_000  # in a larger reference, short words are too common to seed on

_FEWEST_READS = 3
_LEAST_SHARE = 0.1  # of the depth, for an indel to be worth a closer look
_FLANK = 12  # a read that goes less far past an indel may have been aligned without it
_SCATTERED = 6  # from this size on, errors move an indel about and change its size
_LONGEST_DELETION = 100  # a longer one would leave a minority's reads of those bases nowhere to align
# A clipped tail rejoins the draft at an exact seed within reach, if enough of the bases compared from there match.
_SEED, _COMPARED, _LEAST_MATCHES = 12, 30, 24
_REACH = 300

# A sample is far from the reference if it has any of these:
_FAR_SHARE, _FAR_CHANGES = 0.01, 10  # this share of its positions changed, and at least so many
_WINDOW, _FAR_IN_WINDOW = 150, 12  # a window with so many substitutions
_FAR_INDEL = 20  # an indel of this size

_LETTERS = np.frombuffer(b"ACGT", np.uint8)
_NUMBERS = np.full(256, 4)
_NUMBERS[_LETTERS] = range(4)
_MATCH, _INSERTION = 0, 1  # CIGAR operations


class PlacedRead(NamedTuple):
    """A read's best alignment."""

    read: bytes  # on the contig's strand
    contig: str
    start: int
    stop: int
    clipped: int  # bases before the start
    cigar: list[list[int]]


class _Edit(NamedTuple):
    """An indel: from `start`, so many bases are deleted and these are inserted."""

    start: int
    deleted: int
    inserted: bytes

    @property
    def growth(self) -> int:
        return len(self.inserted) - self.deleted

    @property
    def size(self) -> int:
        return max(len(self.inserted), self.deleted)


class DraftConsensus(NamedTuple):
    """The draft of one contig."""

    bases: bytes
    origins: NDArray[np.int64]  # each base's offset in the reference, or -1 if it was inserted

    @classmethod
    def of(cls, reference: bytes) -> Self:
        return cls(reference, np.arange(len(reference)))

    def anchors(self) -> list[tuple[int, int, int]]:
        """For each run of bases between indels: its offsets in the reference and in the draft, and its length."""
        kept = np.flatnonzero(self.origins >= 0)
        breaks = np.flatnonzero((np.diff(kept) != 1) | (np.diff(self.origins[kept]) != 1)) + 1
        return [(int(self.origins[run[0]]), int(run[0]), len(run)) for run in np.split(kept, breaks)]


def place_reads(aligner: Any, reads: Iterable[bytes]) -> Iterator[PlacedRead]:
    """The best alignment of each read that has one."""
    for read in reads:
        for hit in aligner.map(read):
            if hit.strand > 0:
                yield PlacedRead(read, hit.ctg, hit.r_st, hit.r_en, hit.q_st, hit.cigar)
            else:
                yield PlacedRead(complement(read)[::-1], hit.ctg, hit.r_st, hit.r_en, len(read) - hit.q_en, hit.cigar)
            break


def differs_overall(changes: int, positions_read: int) -> bool:
    return changes >= max(_FAR_SHARE * positions_read, _FAR_CHANGES)


class ConsensusVotes:
    """What the reads that are aligned to a draft would change in it."""

    def __init__(self, draft: DraftConsensus, reads: list[PlacedRead]) -> None:
        self._draft = draft
        self._starts, self._stops = np.array([(read.start, read.stop) for read in reads], np.int64).reshape(-1, 2).T
        self._gaps: Counter[_Edit] = Counter()
        self._tails: defaultdict[int, list[bytes]] = defaultdict(list)  # clipped bases, by where they begin
        counts = self._count_bases(reads)
        self._depth = counts.sum(axis=1)
        self._best = _LETTERS[counts.argmax(axis=1)]
        most = counts.max(axis=1)
        is_other = self._best != np.frombuffer(draft.bases, np.uint8)
        self._substituted = np.flatnonzero(is_other & (most >= _FEWEST_READS) & (2 * most > self._depth))
        self._edits = self._chosen_edits()

    @property
    def changes(self) -> int:
        return len(self._substituted) + len(self._edits)

    @property
    def is_far(self) -> bool:
        """Whether the sample differs so much, overall or in one place, that an aligner's defaults would lose reads."""
        crowded = self._substituted[_FAR_IN_WINDOW - 1 :] - self._substituted[: 1 - _FAR_IN_WINDOW] < _WINDOW
        overall = differs_overall(self.changes, int(np.count_nonzero(self._depth >= _FEWEST_READS)))
        return bool(overall or crowded.any() or any(edit.size >= _FAR_INDEL for edit in self._edits))

    def applied(self) -> DraftConsensus:
        """The next draft."""
        letters = np.frombuffer(self._draft.bases, np.uint8).copy()
        letters[self._substituted] = self._best[self._substituted]
        bases, origins = [], []
        done = 0
        for start, deleted, inserted in sorted(self._edits):
            bases += [letters[done:start].tobytes(), inserted]
            origins += [self._draft.origins[done:start], np.full(len(inserted), -1)]
            done = start + deleted
        return DraftConsensus(
            b"".join([*bases, letters[done:].tobytes()]), np.concatenate([*origins, self._draft.origins[done:]])
        )

    def _count_bases(self, reads: list[PlacedRead]) -> NDArray[np.int64]:
        """The reads of each base at each offset. Their gaps and clipped tails are noted on the way."""
        starts, matched = [], []
        for read, _, start, _, at, cigar in reads:
            for size, kind in cigar:
                if kind == _MATCH:
                    starts.append(start)
                    matched.append(read[at : at + size])
                    start, at = start + size, at + size
                elif kind == _INSERTION:
                    self._gaps[_Edit(start, 0, read[at : at + size])] += 1
                    at += size
                else:
                    self._gaps[_Edit(start, size, b"")] += 1
                    start += size
            if len(read) - at >= _FLANK:
                self._tails[start].append(read[at : at + _REACH])
        sizes = np.array(list(map(len, matched)), np.int64)
        offsets = np.repeat(np.array(starts, np.int64) - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        cells = 5 * offsets + _NUMBERS[np.frombuffer(b"".join(matched), np.uint8)]
        return np.bincount(cells, minlength=5 * len(self._draft.bases)).reshape(-1, 5)[:, :4]

    def _chosen_edits(self) -> list[_Edit]:
        """Of edits that lie close together only the best, since they may be one indel written in two ways."""
        chosen: list[_Edit] = []
        for _, edit in sorted(self._supported_edits(), reverse=True):
            if all(abs(edit.start - other.start) > edit.size + other.size for other in chosen):
                chosen.append(edit)
        return chosen

    def _supported_edits(self) -> Iterator[tuple[tuple[int, int], _Edit]]:
        """The edits that more reads have than run across their place without them, each after its support."""
        gaps = np.array([(gap.start, gap.growth, count) for gap, count in self._gaps.items()], np.int64).reshape(-1, 3)
        starts, growths, counts = gaps.T
        proposed = [
            (gap, 0, gap.start, gap.start + gap.size)
            for gap, count in self._gaps.items()
            if gap.size >= _SCATTERED or count >= max(_LEAST_SHARE * self._depth[gap.start - 1], 2)
        ]
        for edit, clipped, first, last in [*proposed, *self._rejoined_tails()]:
            if first < _FLANK or last + _FLANK > len(self._depth):  # no read could speak against it
                continue
            slack = edit.size if edit.size >= _SCATTERED else 0
            alike = (abs(starts - edit.start) <= slack) & (abs(growths - edit.growth) <= slack // 4)
            gapped = int(counts[alike].sum())
            across = np.count_nonzero((self._starts <= first - _FLANK) & (self._stops >= last + _FLANK))
            # A long indel is seen by more reads than its lack is.
            lacking = int(across - gapped) * (2 if edit.size >= _FAR_INDEL else 1)
            # Where reads end together, as in amplicons, few may run across.
            others = max(lacking, _LEAST_SHARE * self._depth[edit.start - 1], _FEWEST_READS - 1)
            if gapped + clipped > others and edit.growth >= -_LONGEST_DELETION:
                yield (gapped + clipped, self._gaps[edit]), edit

    def _rejoined_tails(self) -> Iterator[tuple[_Edit, int, int, int]]:
        """Where reads are clipped together and go on nearby: the edit, their number, and the offsets that it spans."""
        for start, tails in self._tails.items():
            if len(tails) < 2:
                continue
            tail = bytes(Counter(filter(None, column)).most_common(1)[0][0] for column in zip_longest(*tails))
            if rejoined := _find_rejoin(self._draft.bases, start, tail):
                skipped, resumes = rejoined
                edit = _Edit(start, max(resumes - start, 0), tail[:skipped] + self._draft.bases[resumes:start])
                yield edit, len(tails), min(start, resumes), max(start, resumes)


def _find_rejoin(bases: bytes, start: int, tail: bytes) -> tuple[int, int] | None:
    """The first offset in a tail, clipped at `start`, from which it matches the bases again; and where it does."""
    for at in range(len(tail) - _COMPARED + 1):
        seed = tail[at : at + _SEED]
        places = bases.find(seed, start, start + _REACH), bases.rfind(seed, max(start - _REACH, 0), start + _SEED - 1)
        for place in sorted((place for place in places if place >= 0), key=lambda place: abs(place - start - at)):
            pairs = zip(tail[at : at + _COMPARED], bases[place : place + _COMPARED], strict=False)
            if sum(one == other for one, other in pairs) >= _LEAST_MATCHES:
                return at, place
    return None
