"""Counts codons as whole triplets, and chooses the ones to store.

Two substitutions in one codon may be on the same molecules or on different ones, and the calls alone do not say which.
So each fragment that reads all three bases of a codon is counted for the triplet that it shows. A triplet is a number
from 0 to 63. Positions are 0-based, except in the stored rows.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import Annotation, Proteome
from mutstore.genome.calls import Calls
from mutstore.genome.codons import COUNTED_CODON
from mutstore.genome.mutation import MutationKind
from mutstore.genome.reference import REGION_SIZE
from mutstore.reads.pileup._codons import WITH_INDEL
from mutstore.reads.pileup._events import summed
from mutstore.reads.pileup.allele_counts import Events, concatenate_events

_WORTH_COMPACTING = 1 << 18
Mask = NDArray[np.bool_]
# Given some triplets' codon numbers, positions, events and depths, it tells which are real and which are doubts.
TripletTest = Callable[[NDArray[np.int64], NDArray[np.uint32], Events, NDArray[np.int32]], tuple[Mask, Mask]]
_building = threading.Lock()  # so that threads make a table once


class CodonTable(NamedTuple):
    """A contig's codons, numbered in the order of their lowest positions. Genes that share one each have their own."""

    proteome: Proteome
    places: NDArray[np.int64]  # each codon's index in the proteome
    positions: NDArray[np.uint32]  # in reading order
    lowest: NDArray[np.uint32]

    @staticmethod
    def of(proteome: Proteome) -> "CodonTable":
        first, second, third = proteome.positions.T
        lowest = np.minimum(np.minimum(first, second), third) - 1
        places = np.flatnonzero((lowest >= 0) & ~proteome.unknown)
        places = places[np.argsort(lowest[places], kind="stable")]
        positions = proteome.positions.take(places, axis=0).astype(np.uint32) - np.uint32(1)
        return CodonTable(proteome, places, positions, lowest[places].astype(np.uint32))

    def beginning_in(self, start: int, stop: int) -> slice:
        """The codons whose lowest position is from start up to stop."""
        return slice(*self.lowest.searchsorted(np.array([start, stop], np.uint32)).tolist())


class CodonTables:
    """Makes a contig's table when its first read comes."""

    def __init__(self, annotation: Annotation) -> None:
        self._annotation = annotation
        self._tables: dict[str, CodonTable | None] = dict.fromkeys(annotation.contigs)

    def get(self, contig: str) -> CodonTable | None:
        with _building:
            if contig in self._tables and self._tables[contig] is None:
                self._tables[contig] = CodonTable.of(self._annotation.proteome(contig))
            return self._tables.get(contig)

    def __reduce__(self) -> tuple[Any, ...]:
        return CodonTables, (self._annotation,)


class CodonCounts(NamedTuple):
    """The codons that some fragments read whole, by their numbers in a `CodonTable`."""

    codons: NDArray[np.int64]  # ascending
    depths: NDArray[np.int32]
    # The triplets that are not the reference's. `left` is the codon; `allele` is the triplet on the forward strand, or
    # WITH_INDEL.
    unusual: Events

    @staticmethod
    def of(first: int, depths: NDArray[np.int32], unusual: Events) -> "CodonCounts":
        """From a kernel's counts, which number the codons from `first`."""
        codons = np.flatnonzero(depths != 0)
        unusual["left"] += first
        return CodonCounts(codons + first, depths.take(codons), unusual)


class RegionCodons(NamedTuple):
    """One sample's counts for the codons that begin in a region. The events are not yet summed."""

    table: CodonTable
    first: int
    depths: NDArray[np.int32]  # of each codon from the first
    unusual: Events


class CodonPileup:
    """Adds up the codon counts of one sample on one contig."""

    def __init__(self, table: CodonTable) -> None:
        self._table = table
        self._depths = np.zeros(len(table.places), np.int32)
        self._unusual: list[Events] = []
        self._size = 0
        self._size_allowed = _WORTH_COMPACTING

    def add(self, counts: CodonCounts) -> None:
        np.add.at(self._depths, counts.codons, counts.depths)
        self._unusual.append(counts.unusual)
        self._size += len(counts.unusual)
        if self._size > self._size_allowed:
            self._keep(summed(concatenate_events(self._unusual)))

    def take(self, region: int) -> RegionCodons:
        """Call it for each region in order, once no fragment to come can begin in the region."""
        codons = self._table.beginning_in(region * REGION_SIZE, (region + 1) * REGION_SIZE)
        unusual = concatenate_events(self._unusual)
        later = unusual["left"] >= codons.stop
        self._keep(unusual.compress(later))
        return RegionCodons(self._table, codons.start, self._depths[codons], unusual.compress(~later))

    def _keep(self, unusual: Events) -> None:
        self._unusual = [unusual]
        self._size = len(unusual)
        self._size_allowed = 2 * self._size + _WORTH_COMPACTING


def counted_codons(
    counts: RegionCodons, region: int, calls: Calls, min_depth: int, min_fraction: float, test: TripletTest | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two tables of COUNTED_CODON: the triplets to store, and the doubted ones.

    A codon is stored if it has a called substitution, or if another residue than the reference's reaches the fraction.
    """
    table, first, depths, unusual = counts
    proteome = table.proteome
    # From here on, codons are numbered from the region's first.
    positions = table.positions[first : first + len(depths)]
    codon_places = table.places[first : first + len(depths)]
    unusual = summed(unusual)
    event_codons = unusual["left"].astype(np.int64) - first

    is_real = np.ones(len(unusual), bool)
    is_doubt = np.zeros(len(unusual), bool)
    if test:
        is_real, is_doubt = test(event_codons, positions.take(event_codons, axis=0), unusual, depths[event_codons])
    is_triplet = is_real & (unusual["allele"] != WITH_INDEL)
    # A misread fragment may have come from any molecule, so it is left out of the depth.
    sound_depths = np.maximum(depths - np.bincount(event_codons, unusual["count"] * ~is_real, len(depths)), 1)

    def triplets_of(events: Mask) -> NDArray[np.int64]:
        """On the gene's strand. The positions are in reading order already, so a reverse gene's are complemented."""
        forward = unusual["allele"][events].astype(np.int64)
        genes = proteome.gene_numbers[codon_places[event_codons[events]]]
        return np.where(proteome.reverse[genes], 63 - forward, forward)

    def rows_of(codons: NDArray[np.int64], triplets: NDArray[np.int64], fractions: NDArray[Any]) -> NDArray[Any]:
        rows = np.empty(len(codons), COUNTED_CODON)
        rows["positions"] = positions.take(codons, axis=0) + 1
        rows["triplet"] = triplets
        rows["fraction"] = fractions
        rows["depth"] = depths[codons]
        return rows

    # A candidate row for each triplet: first the reference's, in codons that may be stored, and then the others.
    is_stored = _has_substitution(positions, region, calls)
    as_reference = depths - np.bincount(event_codons, unusual["count"], len(depths)).astype(np.int64)
    with_reference = np.flatnonzero((is_stored | (as_reference < depths)) & (as_reference > 0))
    codons = np.concatenate([with_reference, event_codons[is_triplet]])
    fragments = np.concatenate([as_reference[with_reference], unusual["count"][is_triplet]])
    places = codon_places[codons]
    reference_triplets = proteome.numbers.take(places[: len(with_reference)], axis=0) @ np.array([16, 4, 1])
    triplets = np.concatenate([reference_triplets, triplets_of(is_triplet)])

    # The fraction applies to a residue, which several triplets may spell.
    residues = proteome.codes[proteome.code_numbers[places], triplets]
    _, groups = np.unique(codons << 8 | residues, return_inverse=True)
    residue_counts = np.bincount(groups, fragments)[groups].astype(np.int64)
    passes = residue_counts / sound_depths[codons] >= min_fraction
    is_stored[codons[passes & (residues != proteome.residues[places])]] = True
    # The commonest residue is always kept. A codon with no row would seem never to have been read whole.
    highest = np.zeros(len(depths), np.int64)
    np.maximum.at(highest, codons, residue_counts)
    passes |= residue_counts == highest[codons]
    kept = np.flatnonzero(passes & is_stored[codons] & (depths[codons] >= min_depth))

    doubted = event_codons[is_doubt]
    doubted_counts = unusual["count"][is_doubt]
    return (
        rows_of(codons[kept], triplets[kept], fragments[kept] / sound_depths[codons[kept]]),
        rows_of(doubted, triplets_of(is_doubt), doubted_counts / (sound_depths[doubted] + doubted_counts)),
    )


def _has_substitution(positions: NDArray[np.uint32], region: int, calls: Calls) -> Mask:
    """Which codons have a called substitution. One that reaches into a later region, not yet called, may have."""
    origin = region * REGION_SIZE
    is_substituted = np.zeros(REGION_SIZE + 1, np.bool_)
    is_substituted[calls.table["position"][calls.table["kind"] == MutationKind.MUT] - (origin + 1)] = True
    is_substituted[-1] = True  # stands for every position past the region
    first, second, third = is_substituted.take(positions - np.uint32(origin), mode="clip").T
    return np.asarray(first | second | third, np.bool_)
