"""Finds where on the reference an unaligned consensus lies: its contig, its strand and its anchors.

Most records are close to the reference, and exact seeds place them quickly. minimap2 places the rest.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from mutstore.genome import intervals
from mutstore.genome._align import SeedIndex
from mutstore.genome.annotation import complement
from mutstore.loaders.consensus.alignment import LONG_INDEL, GaplessBlock
from mutstore.loaders.contract import EmptyRecord, UnusableRecord

_MOST_UNANCHORED = 200  # bases; a longer stretch may lie elsewhere or on the other strand, which minimap2 will see
_LONGEST_LOOSE_END = 60  # bases other than N before the first seed or after the last
_SMALL_REFERENCE = 500_000  # up to here short words are rare enough to seed on, and they find distant strains
_CIGAR_MATCH, _CIGAR_INSERTION, _CIGAR_DELETION = range(3)


class AnchorChain(NamedTuple):
    """A part of the record, turned to the reference's strand, whose anchors are in the reference's order."""

    bases: bytes
    anchors: list[GaplessBlock]


class Placement(NamedTuple):
    contig: int
    chains: list[AnchorChain]  # several where the record is rearranged, or starts elsewhere on a circular genome


class _Hit(NamedTuple):
    """One of minimap2's alignments. `start` and `stop` are offsets in the record."""

    start: int
    stop: int
    contig: int
    ref_start: int
    ref_stop: int
    strand: int
    matches: int
    cigar: list[list[int]]
    has_rival: bool  # another place fits as well


class Placer:
    """Holds the indexes of the reference, and places one record at a time."""

    def __init__(self, contigs: list[bytes], numbered_fasta: Path) -> None:
        """`numbered_fasta` holds the same contigs for minimap2, each named by its number."""
        self._fasta = numbered_fasta
        self._offsets = [0, *accumulate(len(contig) + 1 for contig in contigs)]
        self._seeds = SeedIndex(b"-".join(contigs))

    def place(self, bases: bytes) -> Placement:
        """Raises UnusableRecord if the record fits nowhere, or in several places."""
        return self._by_seeds(bases) or self._by_seeds(_reverse_complement(bases)) or self._by_minimap2(bases)

    def _by_seeds(self, bases: bytes) -> Placement | None:
        """Place a record that is close to one contig from end to end. None for any other record."""
        anchors = self._seeds.anchors(bases, _MOST_UNANCHORED)
        if not anchors:
            return None
        loose_ends = bases[: anchors[0][1]], bases[anchors[-1][1] + anchors[-1][2] :]
        if any(len(end) - end.count(b"N") > _LONGEST_LOOSE_END for end in loose_ends):
            return None
        contig = bisect_right(self._offsets, anchors[0][0]) - 1
        start, end = self._offsets[contig], self._offsets[contig + 1]
        if any(not start <= ref_at < end - length for ref_at, _, length in anchors):
            return None
        if any(right[0] < left[0] + left[2] - LONG_INDEL or right[0] < left[0] for left, right in pairwise(anchors)):
            return None
        return Placement(
            contig, [AnchorChain(bases, [(ref_at - start, query_at, length) for ref_at, query_at, length in anchors])]
        )

    @cached_property
    def _minimap2(self) -> Any:
        import mappy

        word, window = (11, 4) if self._offsets[-1] <= _SMALL_REFERENCE else (17, 10)
        return mappy.Aligner(
            str(self._fasta), k=word, w=window, min_cnt=2, min_chain_score=20, scoring=(2, 3, 8, 2, 24, 1), n_threads=1
        )

    def _by_minimap2(self, bases: bytes) -> Placement:
        hits = self._hits(bases, 0, len(bases))
        if hits and hits[0].strand < 0:  # mapped again, so that a record and its reverse complement break ties alike
            bases = _reverse_complement(bases)
            hits = self._hits(bases, 0, len(bases))
        if not hits:
            raise EmptyRecord("it does not align to the reference. Is it from another organism or segment?")
        if not (hits := [hit for hit in hits if not hit.has_rival]):
            raise UnusableRecord("it fits several places in the reference equally well")
        hits = sorted([*hits, *self._overlooked(bases, hits)])
        matches_by_contig: Counter[int] = Counter()
        for hit in hits:
            matches_by_contig[hit.contig] += hit.matches
        ((contig, _),) = matches_by_contig.most_common(1)
        return Placement(contig, list(_chains(bases, hits, contig)))

    def _overlooked(self, bases: bytes, hits: list[_Hit]) -> Iterator[_Hit]:
        """Map again what the hits leave out, since minimap2 can drop a whole flank of a long deletion."""
        waiting = [(0, len(bases), hits)]
        while waiting:
            start, stop, hits = waiting.pop()
            covered = intervals.merged([(hit.start, hit.stop - 1) for hit in hits])
            for first, last in intervals.complement(covered, start, stop - 1).tolist():
                if new_hits := [hit for hit in self._hits(bases, first, last + 1) if not hit.has_rival]:
                    yield from new_hits
                    waiting.append((first, last + 1, new_hits))

    def _hits(self, bases: bytes, start: int, stop: int) -> list[_Hit]:
        """The primary hits of a stretch of the record, best first."""
        hits = list(self._minimap2.map(bases[start:stop].decode()))
        rivals = [hit for hit in hits if not hit.is_primary]
        return [
            _Hit(
                start + hit.q_st,
                start + hit.q_en,
                int(hit.ctg),
                hit.r_st,
                hit.r_en,
                hit.strand,
                hit.mlen,
                hit.cigar,
                any(_as_good_elsewhere(rival, hit) for rival in rivals),
            )
            for hit in hits
            if hit.is_primary
        ]


def _as_good_elsewhere(rival: Any, hit: Any) -> bool:
    """Whether a secondary hit of mappy's is as good as the primary one, and lies at another place."""
    elsewhere = rival.ctg != hit.ctg or rival.r_en <= hit.r_st or hit.r_en <= rival.r_st
    return bool(elsewhere and (rival.mlen, rival.blen) == (hit.mlen, hit.blen))


def _chains(bases: bytes, hits: list[_Hit], contig: int) -> Iterator[AnchorChain]:
    """Join the hits that a long deletion, an insertion or a run of N has split. Other contigs' hits are dropped."""
    groups = [hits[:1]]
    for left, right in pairwise(hits):
        lower, upper = (left, right)[:: left.strand]
        in_order = lower.ref_start < upper.ref_start and lower.ref_stop < upper.ref_stop and left.stop < right.stop
        if (left.contig, left.strand) == (right.contig, right.strand) and in_order:
            groups[-1].append(right)
        else:
            groups.append([right])
    for number, group in enumerate(groups):
        if group[0].contig != contig:
            continue
        # Only the record's own ends are extended: where two chains meet, the next base belongs elsewhere.
        start = group[0].start if number else 0
        stop = group[-1].stop if number + 1 < len(groups) else len(bases)
        if group[0].strand > 0:
            yield AnchorChain(
                bases[start:stop], [block for hit in group for block in _blocks_of_hit(hit, hit.start - start)]
            )
        else:
            anchors = [block for hit in reversed(group) for block in _blocks_of_hit(hit, stop - hit.stop)]
            yield AnchorChain(_reverse_complement(bases[start:stop]), anchors)


def _blocks_of_hit(hit: _Hit, query_at: int) -> Iterator[GaplessBlock]:
    ref_at = hit.ref_start
    for length, operation in hit.cigar:
        if operation == _CIGAR_MATCH:
            yield ref_at, query_at, length
        if operation != _CIGAR_INSERTION:
            ref_at += length
        if operation != _CIGAR_DELETION:
            query_at += length


def _reverse_complement(bases: bytes) -> bytes:
    return complement(bases)[::-1]
