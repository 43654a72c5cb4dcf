"""Finds a sample's frameshifts and premature stops, and which of them a data set does not know.

The store's genes may be named or cut otherwise than the data set's, as ORF1ab is against ORF1a and ORF1b. So the two
are matched by the positions of their codons.
"""

from typing import NamedTuple

from mutstore.genome.annotation import Annotation, Gene
from mutstore.genome.calls import Calls, reaches
from mutstore.genome.codons import MAJORITY
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import placements
from mutstore.quality._consensus import frameshifts_and_stops
from mutstore.quality.dataset import Dataset


class Breaks(NamedTuple):
    frameshifts: int = 0
    stops: int = 0
    # Those in the data set's genes that it does not list, such as S:143.
    new_frameshifts: tuple[str, ...] = ()
    new_stops: tuple[str, ...] = ()


NO_BREAKS = Breaks()


class _Codon(NamedTuple):
    """A codon of the store's, and the same one in the data set's genes."""

    name: str
    first_base: tuple[int, bool]  # its position and strand, which genes that share the codon agree on
    in_dataset: list[tuple[Gene, int]]  # counted from 0


class BreakFinder:
    """For one contig that has genes."""

    def __init__(self, annotation: Annotation, contig: str, dataset: Dataset | None) -> None:
        self._annotation, self._contig = annotation, contig
        rules = dataset.rules if dataset else None
        self._genes = dataset.genes if dataset and rules else []
        self._known_stops = set(rules.known_stops if rules else ())
        self._known_frameshifts = set(rules.known_frameshifts if rules else ())
        self._genes_with_known_frameshifts = {name for name, _, _ in self._known_frameshifts}
        self._codons: dict[int, _Codon] = {}
        self._spans: dict[tuple[str, Mutation], list[tuple[int, int]]] = {}

    def find(self, residues: Calls, bases: Calls) -> Breaks:
        shifted, stopped = frameshifts_and_stops(residues.table.tobytes())
        if not shifted and not stopped:
            return NO_BREAKS
        frameshifts, stops = self._distinct(shifted), self._distinct(stopped)
        new_frameshifts = [
            codon.name
            for codon in frameshifts
            if any(not self._is_known_frameshift(gene, number, bases) for gene, number in codon.in_dataset)
        ]
        new_stops = [
            codon.name
            for codon in stops
            for gene, number in codon.in_dataset
            if (gene.name, number) not in self._known_stops and number + 1 < gene.length
        ]
        return Breaks(len(frameshifts), len(stops), tuple(new_frameshifts), tuple(new_stops))

    def _distinct(self, places: list[int]) -> list[_Codon]:
        return list({codon.first_base: codon for codon in map(self._codon, places)}.values())

    def _codon(self, place: int) -> _Codon:
        if place not in self._codons:
            proteome = self._annotation.proteome(self._contig)
            gene, number = proteome.gene_and_codon(place)
            position = int(proteome.positions[place, 0])
            in_dataset = [
                (other, offset // 3)
                for other in self._genes
                if other.reverse == gene.reverse
                for offset in _offsets(other, position)
                if offset % 3 == 0
            ]
            self._codons[place] = _Codon(f"{gene.name}:{number}", (position, gene.reverse), in_dataset)
        return self._codons[place]

    def _is_known_frameshift(self, gene: Gene, codon: int, bases: Calls) -> bool:
        """An indel in a repeat can be written at several codons, and any of them may be the one that is listed."""
        if gene.name not in self._genes_with_known_frameshifts:
            return False
        table = bases.table
        indels = bases.where((table["kind"] != MutationKind.MUT) & reaches(table["fraction"], MAJORITY))
        shifting = []
        for mutation, _, _ in indels.on(self._contig):
            shift = (len(mutation.bases) - mutation.deleted) % 3
            if shift and (spans := self._spans_of(gene, mutation)) and spans[-1][1] >= 3 * codon:
                shifting.append((spans, shift))
        if not shifting:
            return False
        shifting.sort()
        begins = {_next_codon(end) for _, end in shifting[0][0]}
        ends, total_shift = {gene.length}, 0
        for spans, shift in shifting:
            total_shift += shift
            if not total_shift % 3:
                ends = {_next_codon(first) for first, _ in spans}
                break
        return any((gene.name, begin, end) in self._known_frameshifts for begin in begins for end in ends)

    def _spans_of(self, gene: Gene, indel: Mutation) -> list[tuple[int, int]]:
        """For each way to write an indel in a gene: how many of the gene's bases precede it, and precede the rest."""
        if (gene.name, indel) not in self._spans:
            spans = []
            for other in placements(self._annotation.reference, indel):
                offsets = _offsets(gene, other.position)[:1] + _offsets(gene, other.stop)[:1]
                if len(offsets) == 2:
                    low, high = sorted(offsets)
                    spans.append((low, high + 1) if other.deleted else (high, high))
            self._spans[gene.name, indel] = sorted(spans)
        return self._spans[gene.name, indel]


def _next_codon(offset: int) -> int:
    return -(-offset // 3)


def _offsets(gene: Gene, position: int) -> list[int]:
    """How many of a gene's bases precede a position, for each time that the gene reads it."""
    offsets, passed = [], 0
    for start, stop in gene.segments:
        if start <= position <= stop:
            offsets.append(passed + (stop - position if gene.reverse else position - start))
        passed += stop - start + 1
    return offsets
