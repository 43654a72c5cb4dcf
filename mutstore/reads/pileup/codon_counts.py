"""Adds up the codons that fragments read whole, and chooses those to store. Positions are 0-based until they leave."""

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
# Takes each event's codon, positions, self and depth. Tells those that are more than sequencing errors, and the doubts.
TripletTest = Callable[[NDArray[np.int64], NDArray[np.uint32], Events, NDArray[np.int32]], tuple[Mask, Mask]]
_building = threading.Lock()


class CodonTable(NamedTuple):
    """A contig's codons, numbered in the order of their lowest positions. Genes that share one each have their own."""

    proteome: Proteome
    places: NDArray[np.int64]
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

    def beginning(self, start: int, stop: int) -> slice:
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
    """What some fragments say of the codons that they read whole, by the numbers of a table."""

    codons: NDArray[np.int64]  # ascending
    depths: NDArray[np.int32]
    unusual: Events  # `allele` is the codon `left` as the forward strand has its bases, or WITH_INDEL

    @staticmethod
    def of(first: int, depths: NDArray[np.int32], unusual: Events) -> "CodonCounts":
        """From a kernel's counts, which number the codons from `first`."""
        codons = np.flatnonzero(depths != 0)
        unusual["left"] += first
        return CodonCounts(codons + first, depths.take(codons), unusual)


class RegionCodons(NamedTuple):
    """All that one sample's fragments say of the codons that begin in a region. Events are not yet summed."""

    table: CodonTable
    first: int
    depths: NDArray[np.int32]  # of each codon from the first
    unusual: Events


class CodonPileup:
    def __init__(self, table: CodonTable) -> None:
        self._table = table
        self._depths = np.zeros(len(table.places), np.int32)
        self._unusual: list[Events] = []
        self._size, self._size_allowed = 0, _WORTH_COMPACTING

    def add(self, counts: CodonCounts) -> None:
        np.add.at(self._depths, counts.codons, counts.depths)
        self._unusual.append(counts.unusual)
        self._size += len(counts.unusual)
        if self._size > self._size_allowed:
            self._keep(summed(concatenate_events(self._unusual)))

    def take(self, region: int) -> RegionCodons:
        """Once no fragment to come begins in the region. Regions are taken in order."""
        own = self._table.beginning(region * REGION_SIZE, (region + 1) * REGION_SIZE)
        unusual = concatenate_events(self._unusual)
        later = unusual["left"] >= own.stop
        self._keep(unusual.compress(later))
        return RegionCodons(self._table, own.start, self._depths[own], unusual.compress(~later))

    def _keep(self, unusual: Events) -> None:
        self._unusual, self._size = [unusual], len(unusual)
        self._size_allowed = 2 * self._size + _WORTH_COMPACTING


def counted_codons(
    counts: RegionCodons, region: int, calls: Calls, min_depth: int, min_fraction: float, judge: TripletTest | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows of COUNTED_CODON for those codons of a region that its calls alone might spell otherwise, and the rows
    of doubted triplets."""
    table, first, depths, unusual = counts
    unusual = summed(unusual)
    own, proteome = slice(first, first + len(depths)), table.proteome
    events_at = unusual["left"].astype(np.int64) - first
    called = _beside_a_call(table.positions[own], region, calls)
    usual = depths - np.bincount(events_at, unusual["count"], len(depths)).astype(np.int64)
    chosen = np.flatnonzero((called | (usual < depths)) & (usual > 0))
    is_real, is_doubt = np.ones(len(unusual), bool), np.zeros(len(unusual), bool)
    if judge:
        is_real, is_doubt = judge(events_at, table.positions[own].take(events_at, axis=0), unusual, depths[events_at])
    spelled = is_real & (unusual["allele"] != WITH_INDEL)
    # A misread fragment may have come from any molecule, so it must not pass for the reference's.
    sound = np.maximum(depths - np.bincount(events_at, unusual["count"] * ~is_real, len(depths)), 1)

    def triplets_of(events: Mask) -> NDArray[np.int64]:
        forward, genes = (
            unusual["allele"][events].astype(np.int64),
            proteome.gene_numbers[table.places[own][events_at[events]]],
        )
        return np.where(proteome.reverse[genes], 63 - forward, forward)

    def rows_of(codons: NDArray[np.int64], triplets: NDArray[np.int64], fractions: NDArray[Any]) -> NDArray[Any]:
        rows = np.empty(len(codons), COUNTED_CODON)
        rows["positions"], rows["triplet"] = table.positions[own].take(codons, axis=0) + 1, triplets
        rows["fraction"], rows["depth"] = fractions, depths[codons]
        return rows

    # A row for each triplet: the reference's first.
    codons = np.concatenate([chosen, events_at[spelled]])
    fragments = np.concatenate([usual[chosen], unusual["count"][spelled]])
    places = table.places[own][codons]
    genes = proteome.gene_numbers[places]
    unchanged = proteome.numbers.take(places[: len(chosen)], axis=0) @ np.array([16, 4, 1])
    triplets = np.concatenate([unchanged, triplets_of(spelled)])
    residues = proteome.codes[genes, triplets]
    _, groups = np.unique(codons << 8 | residues, return_inverse=True)
    of_residue = np.bincount(groups, fragments)[groups].astype(np.int64)
    passing = of_residue / sound[codons] >= min_fraction
    called[codons[passing & (residues != proteome.residues[places])]] = True
    # Were no residue listed, the codon would pass for one that was never seen whole.
    most = np.zeros(len(depths), np.int64)
    np.maximum.at(most, codons, of_residue)
    kept = np.flatnonzero((passing | (of_residue == most[codons])) & called[codons] & (depths[codons] >= min_depth))
    doubted, in_doubt = events_at[is_doubt], unusual["count"][is_doubt]
    return (
        rows_of(codons[kept], triplets[kept], fragments[kept] / sound[codons[kept]]),
        rows_of(doubted, triplets_of(is_doubt), in_doubt / (sound[doubted] + in_doubt)),
    )


def _beside_a_call(positions: NDArray[np.uint32], region: int, calls: Calls) -> NDArray[np.bool_]:
    """Which codons have a substitution, or may have: one that reaches into a later region, which is not yet called."""
    origin = region * REGION_SIZE
    marked = np.zeros(REGION_SIZE + 1, np.bool_)
    marked[calls.table["position"][calls.table["kind"] == MutationKind.MUT] - (origin + 1)] = marked[-1] = True
    first, second, third = marked.take(positions - np.uint32(origin), mode="clip").T
    return np.asarray(first | second | third, np.bool_)
