"""Which codons a sample has at one place of a proteome, and in what fractions.

Calls alone do not say whether two substitutions in a codon are on the same molecules. So where a load had reads or
phased haplotypes, it also counted whole codons, and those counts are used. Elsewhere the codons are inferred from the
fractions of the bases, as far as these prove them.
"""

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
FIXED = 0.9  # an allele at this fraction is treated as if every molecule had it

# One codon seen whole. It is identified by its positions in reading order, so it survives a new annotation.
# `triplet` is 16 * first + 4 * second + third base as read, with A, C, G and T as 0 to 3.
COUNTED_CODON = np.dtype([("positions", "<u4", 3), ("triplet", "u1"), ("fraction", "<f8"), ("depth", "<i4")])
NO_CODONS: NDArray[Any] = np.empty(0, COUNTED_CODON)

TRIPLETS = ["".join(bases) for bases in product(BASES, repeat=3)]


def pack_codons(contig: str, region: int, counted: NDArray[Any], layer: Layer = Layer.CODONS) -> list[PackedPiece]:
    """The piece for a region's counted codons, or none if there are none.

    A codon belongs to the region of its lowest position. Every triplet seen there is listed, the reference's too.
    """
    if not len(counted):
        return []
    # Sort, and drop repeated rows. np.unique on a record array would take many times as long.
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
    """The codons that were counted whole, sorted by place."""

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
        self.call_bytes = calls.table.tobytes()
        self.unread_bytes = unread.astype(np.int64, copy=False).tobytes()
        self.counted_bytes = counted.tobytes()

    @cached_property
    def counted(self) -> CountedCodons:
        """The counted codons whose three positions are a codon of this proteome, each at all of its places."""
        if not len(self._counted):
            return _NOTHING_COUNTED
        proteome = self.proteome
        positions = self._counted["positions"].astype(np.int64)
        # Pair each row with every slot that reads its first position...
        firsts = proteome.slot_positions.searchsorted(positions[:, 0], "left")
        ends = proteome.slot_positions.searchsorted(positions[:, 0], "right")
        rows = np.repeat(np.arange(len(positions)), ends - firsts)
        slots = proteome.slots[np.arange(len(rows)) + (ends - np.cumsum(ends - firsts))[rows]]
        # ...and keep the pairs where that slot begins a codon with the same other two positions.
        places, indexes = np.divmod(slots, 3)
        alike = proteome.positions.take(places, axis=0) == positions.take(rows, axis=0)
        fitting = np.flatnonzero((indexes == 0) & alike[:, 1] & alike[:, 2])
        fitting = fitting[np.argsort(places[fitting], kind="stable")]
        return CountedCodons(places[fitting], self._counted.take(rows[fitting]))

    def spelled(self, place: int) -> CodonFractions:
        """The codons of the molecules that have no indel here."""
        sites = [self.site(3 * place + index) for index in range(3)]
        if not all(alleles for alleles, _ in sites):  # a base is unread
            return CodonFractions({})
        if not all(any(alleles.values()) for alleles, _ in sites):  # a base is an IUPAC code
            return CodonFractions(dict.fromkeys(map("".join, product(*(alleles for alleles, _ in sites))), 0.0))
        if counted := self.counted.at(place):
            return counted
        reference_codon = "".join(BASES[number] for number in self.proteome.numbers[place].tolist())
        depths = (
            depth for (alleles, depth), base in zip(sites, reference_codon, strict=True) if alleles.keys() != {base}
        )
        codons = _from_fractions([alleles for alleles, _ in sites], reference_codon)
        return CodonFractions(codons, min(depths, default=NO_DEPTH) if codons else NO_DEPTH)

    def beside_indel(self, place: int, indexes: range, fraction: float) -> tuple[tuple[str, ...], bool]:
        """The bases that the molecules with an indel of this fraction may have at these indexes of a codon.

        Also says whether the codon of the other molecules is in doubt. It is if a substitution there is so rare that
        it could be on the indel's molecules alone.
        """
        if reference_codon := self.proteome.layout.untouched_codon(place, self.call_bytes, self.unread_bytes):
            return (reference_codon[indexes.start : indexes.stop],), False
        counted = self.counted.at(place)
        whole_codons = counted.fractions if counted else {}
        options = []
        in_doubt = False
        for index in indexes:
            alleles = {base: share for base, share in self.site(3 * place + index)[0].items() if share}
            unchanged = f"{BASES}N"[self.proteome.numbers[place, index]]
            in_doubt |= any(share <= fraction + ROUNDING and base != unchanged for base, share in alleles.items())
            proven = []  # bases that most of the indel's molecules must have
            for base, share in alleles.items():
                with_other_base = sum(part for codon, part in whole_codons.items() if codon[index] != base)
                room_without_indel = max(1 - fraction - with_other_base, 0)
                if share - room_without_indel > MAJORITY * fraction + ROUNDING:
                    proven.append(base)
            options.append(proven or list(alleles) or ["N"])
        return tuple(map("".join, product(*options))), in_doubt and not whole_codons and fraction < FIXED

    def site(self, slot: int) -> tuple[dict[str, float], int]:
        """The fraction of each base at a slot, on the gene's strand, and the depth. An unread slot has no bases."""
        place, index = divmod(slot, 3)
        position = int(self.proteome.positions[place, index])
        reference_base = int(self.proteome.numbers[place, index])
        first, last = bisect_left(self._positions, position), bisect_right(self._positions, position)
        substitutions = []  # (base, fraction, depth)
        if first < last:
            substitutions = [row[2:] for row in self.calls.table[first:last].tolist() if row[1] == MutationKind.MUT]
        reverse = self.proteome.reverse[self.proteome.gene_numbers[place]]
        alleles = {complement(chr(base)) if reverse else chr(base): fraction for base, fraction, _ in substitutions}
        if any(alleles.values()) or not bisect_right(self._unread_edges, position) % 2:  # it was read
            alleles = {base: fraction for base, fraction in alleles.items() if fraction}
            rest = 1 - sum(alleles.values())
            if reference_base >= 0 and rest > ROUNDING:
                alleles[BASES[reference_base]] = rest
        return alleles, min((depth for _, _, depth in substitutions), default=NO_DEPTH)

    @cached_property
    def _positions(self) -> list[int]:
        positions: list[int] = self.calls.table["position"].tolist()
        return positions

    @cached_property
    def _unread_edges(self) -> list[int]:
        """A position is unread if an odd number of these edges lie at or before it."""
        return [edge for start, stop in self.unread.tolist() for edge in (start, stop + 1)]


def _from_fractions(sites: list[dict[str, float]], reference_codon: str) -> dict[str, float]:
    """The codons that the fractions of the three bases prove, or none if they leave too much open."""
    # A codon is at most as common as its rarest base. It is least common if no molecule lacks two of its bases.
    most, least = {}, {}
    for bases in product(*map(dict.items, sites)):
        codon = "".join(base for base, _ in bases)
        shares = [share for _, share in bases]
        most[codon] = min(shares)
        lower_bound = round(1 - sum(1 - share for share in shares), 12)
        if lower_bound > ROUNDING:
            least[codon] = lower_bound
    if sum(len(alleles) > 1 for alleles in sites) <= 1:
        return most  # only one base varies, so the bounds meet
    changed = [share for codon, share in least.items() if codon != reference_codon]
    # The substitutions that no proven codon accounts for.
    unplaced = sum(
        share
        for index, alleles in enumerate(sites)
        for base, share in alleles.items()
        if base != reference_codon[index] and all(codon[index] != base for codon in least)
    )
    if unplaced >= 1 - FIXED - ROUNDING or (max(changed, default=0) <= MAJORITY and sum(changed) < FIXED - ROUNDING):
        return {}
    # The commonest changed codon gets its upper bound, and the others their lower one.
    return {codon: most[codon] if share == max(changed) else share for codon, share in least.items()}
