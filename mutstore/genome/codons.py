"""Which codons a sample has at one place: as counted on its reads or haplotypes, else as its calls decide."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import zstandard
from numpy.typing import NDArray

from mutstore.genome.annotation import BASES, Proteome, complement
from mutstore.genome.calls import NO_DEPTH, ROUNDING, Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import MutationKind
from mutstore.genome.pieces import Layer, PackedPiece, content_of, digest_of

MAJORITY = 0.5
FIXED = 0.9  # a share of the molecules that may stand for all of them

# One codon seen whole. It is named by its positions in reading order, so it outlasts a change of annotation.
# `triplet` is 16 * first + 4 * second + third base as read, with A, C, G and T as 0 to 3.
COUNTED_CODON = np.dtype([("positions", "<u4", 3), ("triplet", "u1"), ("fraction", "<f8"), ("depth", "<i4")])
NO_CODONS: NDArray[Any] = np.empty(0, COUNTED_CODON)

TRIPLETS = ["".join(bases) for bases in product(BASES, repeat=3)]


def pack_codons(contig: str, region: int, counted: NDArray[Any], layer: Layer = Layer.CODONS) -> list[PackedPiece]:
    """A codon belongs to the region of its lowest position. All of its triplets are listed, the reference's too."""
    if not len(counted):
        return []
    # Sorting and comparing the rows as records would take many times as long.
    rows = counted.take(np.lexsort((counted["triplet"], *counted["positions"].T[::-1])))
    packed = rows.view(f"V{rows.itemsize}")
    content = rows.compress(np.append(True, packed[1:] != packed[:-1])).tobytes()
    return [PackedPiece(layer, contig, region, digest_of(content), zstandard.compress(content, 1))]


def unpack_codons(pieces: Iterable[PackedPiece]) -> NDArray[Any]:
    return np.frombuffer(b"".join(map(content_of, pieces)), COUNTED_CODON)


class CodonFractions(NamedTuple):
    fractions: dict[str, float]  # by codon; empty if unread, and all 0 for those that IUPAC codes allow
    depth: int = NO_DEPTH


class CountedCodons(NamedTuple):
    """The codons seen whole, in a proteome's order."""

    places: NDArray[np.int64]
    rows: NDArray[Any]  # a COUNTED_CODON for each

    def at(self, place: int) -> CodonFractions | None:
        if not len(self.places):
            return None
        first, last = self.places.searchsorted([place, place + 1]).tolist()
        rows = self.rows[first:last].tolist()
        return CodonFractions({TRIPLETS[triplet]: share for _, triplet, share, _ in rows}, rows[0][3]) if rows else None


_NOTHING_COUNTED = CountedCodons(np.empty(0, np.int64), NO_CODONS)


class ContigSample:
    """All that is known of one sample on one contig. Its calls are in canonical order."""

    def __init__(self, proteome: Proteome, calls: Calls, unread: Intervals, counted: NDArray[Any] = NO_CODONS) -> None:
        self.proteome, self.calls, self.unread = proteome, calls, unread
        self._counted = counted
        # As the kernel reads them.
        self.call_bytes, self.unread_bytes = calls.table.tobytes(), unread.astype(np.int64, copy=False).tobytes()
        self.counted_bytes = counted.tobytes()

    @cached_property
    def counted(self) -> CountedCodons:
        if not len(self._counted):
            return _NOTHING_COUNTED
        positions, proteome = self._counted["positions"].astype(np.int64), self.proteome
        firsts, lasts = (proteome.slot_positions.searchsorted(positions[:, 0], side) for side in ("left", "right"))
        rows = np.repeat(np.arange(len(positions)), lasts - firsts)
        places, indexes = np.divmod(proteome.slots[np.arange(len(rows)) + (lasts - np.cumsum(lasts - firsts))[rows]], 3)
        alike = proteome.positions.take(places, axis=0) == positions.take(rows, axis=0)
        fitting = np.flatnonzero((indexes == 0) & alike[:, 1] & alike[:, 2])
        fitting = fitting[np.argsort(places[fitting], kind="stable")]
        return CountedCodons(places[fitting], self._counted.take(rows[fitting]))

    def spelled(self, place: int) -> CodonFractions:
        """The codons of the molecules that have no indel here."""
        sites = [self.site(3 * place + index) for index in range(3)]
        if not all(alleles for alleles, _ in sites):
            return CodonFractions({})
        if not all(any(alleles.values()) for alleles, _ in sites):
            return CodonFractions(dict.fromkeys(map("".join, product(*(alleles for alleles, _ in sites))), 0.0))
        if counted := self.counted.at(place):
            return counted
        own = "".join(BASES[number] for number in self.proteome.numbers[place].tolist())
        depths = (depth for (alleles, depth), base in zip(sites, own, strict=True) if alleles.keys() != {base})
        codons = _from_fractions([alleles for alleles, _ in sites], own)
        return CodonFractions(codons, min(depths, default=NO_DEPTH) if codons else NO_DEPTH)

    def beside_indel(self, place: int, indexes: range, fraction: float) -> tuple[tuple[str, ...], bool]:
        """What the molecules with an indel of this fraction may have at these bases of a codon; and whether a
        substitution there may be theirs alone, so that the other molecules' codon is in doubt."""
        if own := self.proteome.layout.untouched_codon(place, self.call_bytes, self.unread_bytes):
            return (own[indexes.start : indexes.stop],), False
        whole = counted.fractions if (counted := self.counted.at(place)) else {}
        options, in_doubt = [], False
        for index in indexes:
            alleles = {base: share for base, share in self.site(3 * place + index)[0].items() if share}
            unchanged = f"{BASES}N"[self.proteome.numbers[place, index]]
            in_doubt |= any(share <= fraction + ROUNDING and base != unchanged for base, share in alleles.items())
            theirs = []
            for base, share in alleles.items():
                elsewhere = 1 - fraction - sum(part for codon, part in whole.items() if codon[index] != base)
                if share - max(elsewhere, 0) > MAJORITY * fraction + ROUNDING:
                    theirs.append(base)
            options.append(theirs or list(alleles) or ["N"])
        return tuple(map("".join, product(*options))), in_doubt and not whole and fraction < FIXED

    def site(self, slot: int) -> tuple[dict[str, float], int]:
        """Each base at a slot, as the gene reads it, with its fraction; and the depth. No base if it is unread."""
        place, index = divmod(slot, 3)
        position, number = int(self.proteome.positions[place, index]), int(self.proteome.numbers[place, index])
        first, last = bisect_left(self._positions, position), bisect_right(self._positions, position)
        rows = (
            [row[2:] for row in self.calls.table[first:last].tolist() if row[1] == MutationKind.MUT]
            if first < last
            else []
        )
        reverse = self.proteome.reverse[self.proteome.gene_numbers[place]]
        alleles = {complement(chr(base)) if reverse else chr(base): fraction for base, fraction, _ in rows}
        if any(alleles.values()) or not bisect_right(self._unread_edges, position) % 2:
            alleles = {base: fraction for base, fraction in alleles.items() if fraction}
            if number >= 0 and (rest := 1 - sum(alleles.values())) > ROUNDING:
                alleles[BASES[number]] = rest
        return alleles, min((depth for _, _, depth in rows), default=NO_DEPTH)

    @cached_property
    def _positions(self) -> list[int]:
        positions: list[int] = self.calls.table["position"].tolist()
        return positions

    @cached_property
    def _unread_edges(self) -> list[int]:
        return [edge for start, stop in self.unread.tolist() for edge in (start, stop + 1)]


def _from_fractions(sites: list[dict[str, float]], own: str) -> dict[str, float]:
    """The codons that the fractions of their bases prove, or none if those leave too much open."""
    most, least = {}, {}
    for bases in product(*map(dict.items, sites)):
        codon, shares = "".join(base for base, _ in bases), [share for _, share in bases]
        most[codon] = min(shares)
        # At worst, no molecule lacks two of its bases.
        if (share := round(1 - sum(1 - share for share in shares), 12)) > ROUNDING:
            least[codon] = share
    if sum(len(alleles) > 1 for alleles in sites) <= 1:
        return most  # the bounds meet
    changed = [share for codon, share in least.items() if codon != own]
    unplaced = sum(
        share
        for index, alleles in enumerate(sites)
        for base, share in alleles.items()
        if base != own[index] and all(codon[index] != base for codon in least)
    )
    if unplaced >= 1 - FIXED - ROUNDING or (max(changed, default=0) <= MAJORITY and sum(changed) < FIXED - ROUNDING):
        return {}
    return {codon: most[codon] if share == max(changed) else share for codon, share in least.items()}
