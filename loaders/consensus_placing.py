"""Finds where on the reference an unaligned consensus lies: its contig, its strand and its anchors."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from mutstore.genome._align import SeedIndex
from mutstore.loaders.consensus_blocks import LONG_INDEL, Block
from mutstore.loaders.consensus_reading import Unusable

_MOST_UNANCHORED = 200  # a longer stretch may lie elsewhere or on the other strand, which minimap2 will see
_LONGEST_LOOSE_END = 60
_SMALL_REFERENCE = 500_000  # up to here short words are rare enough to seed on, and they find distant strains
_COMPLEMENT = bytes.maketrans(b"ACGTRYKMBDHV", b"TGCAYRMKVHDB")
_CIGAR_MATCH, _CIGAR_INSERTION, _CIGAR_DELETION = range(3)


class Chain(NamedTuple):
    """A part of the record, turned to the reference's strand, whose anchors follow the reference's order."""

    bases: bytes
    anchors: list[Block]


class Placement(NamedTuple):
    contig: int
    chains: list[Chain]  # several where the record is rearranged, or starts elsewhere on a circular genome


class Placer:
    def __init__(self, contigs: list[bytes], numbered_fasta: Path) -> None:
        """The file holds the same contigs, named by their numbers."""
        self._fasta = numbered_fasta
        self._offsets = [0, *accumulate(len(contig) + 1 for contig in contigs)]
        self._seeds = SeedIndex(b"-".join(contigs))

    def place(self, bases: bytes) -> Placement:
        return self._by_seeds(bases) or self._by_seeds(_reverse_complement(bases)) or self._by_minimap2(bases)

    def _by_seeds(self, bases: bytes) -> Placement | None:
        """Settles a record that is close to one contig from end to end."""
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
        return Placement(contig, [Chain(bases, [(ref_at - start, at, length) for ref_at, at, length in anchors])])

    @cached_property
    def _minimap2(self) -> Any:
        import mappy

        word, window = (11, 4) if self._offsets[-1] <= _SMALL_REFERENCE else (17, 10)
        # With a wider band minimap2 chains across a long indel, then drops the flank if that is the shorter of the two.
        chaining = {"bw": LONG_INDEL, "bw_long": LONG_INDEL, "min_cnt": 2, "min_chain_score": 20}
        return mappy.Aligner(str(self._fasta), k=word, w=window, scoring=(2, 3, 8, 2, 24, 1), n_threads=1, **chaining)

    def _by_minimap2(self, bases: bytes) -> Placement:
        hits = list(self._minimap2.map(bases.decode()))
        if hits and hits[0].strand < 0:  # mapped again, so that a record and its reverse complement break ties alike
            bases = _reverse_complement(bases)
            hits = list(self._minimap2.map(bases.decode()))
        if not hits:
            raise Unusable("it does not align to the reference. Is it from another organism or segment?")
        primary = sorted((hit for hit in hits if hit.is_primary), key=lambda hit: hit.q_st)
        if len(primary) == 1 and any(_as_good_elsewhere(hit, primary[0]) for hit in hits):
            raise Unusable("it fits several places in the reference equally well")
        matched: dict[str, int] = {}
        for hit in primary:
            matched[hit.ctg] = matched.get(hit.ctg, 0) + hit.mlen
        contig = max(matched, key=matched.__getitem__)
        return Placement(int(contig), list(_chains(bases, primary, contig)))


def _as_good_elsewhere(hit: Any, best: Any) -> bool:
    elsewhere = hit.ctg != best.ctg or hit.r_en <= best.r_st or best.r_en <= hit.r_st
    return bool(elsewhere and (hit.mlen, hit.blen) == (best.mlen, best.blen))


def _chains(bases: bytes, hits: list[Any], contig: str) -> Iterator[Chain]:
    """Joins the hits that a long deletion, insertion or run of N has split."""
    groups = [hits[:1]]
    for left, right in pairwise(hits):
        lower, upper = (left, right)[:: left.strand]
        in_order = lower.r_st < upper.r_st and lower.r_en < upper.r_en and left.q_en < right.q_en
        if (left.ctg, left.strand) == (right.ctg, right.strand) and in_order:
            groups[-1].append(right)
        else:
            groups.append([right])
    for number, group in enumerate(groups):
        if group[0].ctg != contig:
            continue
        # Only the record's own ends are extended: where two chains meet, the next base belongs elsewhere.
        start = group[0].q_st if number else 0
        stop = group[-1].q_en if number + 1 < len(groups) else len(bases)
        if group[0].strand > 0:
            yield Chain(bases[start:stop], [block for hit in group for block in _blocks(hit, hit.q_st - start)])
        else:
            anchors = [block for hit in reversed(group) for block in _blocks(hit, stop - hit.q_en)]
            yield Chain(_reverse_complement(bases[start:stop]), anchors)


def _blocks(hit: Any, at: int) -> Iterator[Block]:
    ref_at = hit.r_st
    for length, operation in hit.cigar:
        if operation == _CIGAR_MATCH:
            yield ref_at, at, length
        ref_at += length * (operation != _CIGAR_INSERTION)
        at += length * (operation != _CIGAR_DELETION)


def _reverse_complement(bases: bytes) -> bytes:
    return bases.translate(_COMPLEMENT)[::-1]
