"""Finds the codons of a region in which a sample has several minority changes, and spells those that a VCF decides."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.annotation import BASES, Annotation
from mutstore.genome.calls import ROUNDING, Calls
from mutstore.genome.codons import COUNTED_CODON, FIXED
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import placements
from mutstore.genome.reference import Reference
from mutstore.loaders.vcf.first_pass import CalledAllele

# JOINED: Which of a sample's changes in one codon share a molecule. docs/inputs-vcf.md states the rules.


Change = tuple[int, str]  # a position and its new base

_NOISE = 1 - FIXED + ROUNDING  # how far fractions measured on the same molecules may differ


class CodonAllele(NamedTuple):
    """An allele of the sample, as far as it concerns the codon."""

    changes: frozenset[Change]
    breaks_codon: bool  # with an indel
    position: int  # of its record
    ref_length: int
    fraction: float
    phase_set: int
    ploidy: int
    copies: int
    uncalled: int


_Molecule = list[tuple[CodonAllele, float]]  # its alleles, each with the share of the sample that it gives the molecule


def linked_changes(held: Sequence[CodonAllele], stored: Mapping[Change, float]) -> dict[frozenset[Change], float]:
    """The share of the sample with each set of changes. Empty if that is unknown, or plain from the calls alone."""
    # Errors keep a change that every molecule has from being measured at 1, so a second try lets FIXED stand for all.
    for least in (1.0, FIXED):
        fixed = {change: share for change, share in stored.items() if share >= least}
        settled = {position for position, _ in fixed}
        varying = {change: share for change, share in stored.items() if change[0] not in settled}
        if len({position for position, _ in varying}) + any(allele.breaks_codon for allele in held) < 2:
            break
        relevant = [allele for allele in held if allele.breaks_codon or not allele.changes.isdisjoint(varying)]
        for molecules in sorted(_accounts(relevant), key=lambda molecules: -len(_alleles(molecules))):
            if (shares := _shares(molecules, varying)) is not None:
                most = min(fixed.values(), default=1.0)
                # A rarer set could lie wholly on the molecules that lack a nearly fixed change.
                lacking = sum(1 - share for share in fixed.values()) + ROUNDING
                return {own.union(fixed): min(share, most) for own, share in shares.items() if share > lacking}
    return {}


def _alleles(molecules: list[_Molecule]) -> set[CodonAllele]:
    return {allele for molecule in molecules for allele, _ in molecule}


def _accounts(held: Sequence[CodonAllele]) -> Iterator[list[_Molecule]]:
    """Each phase set, and each record, as the different molecules that it tells of."""
    phase_sets, records, same_base = defaultdict(list), defaultdict(list), defaultdict(list)
    for allele in held:
        if allele.copies:
            phase_sets[allele.phase_set, allele.ploidy].append(allele)
        records[allele.position, allele.ref_length].append(allele)
        if any(position == allele.position for position, _ in allele.changes):
            same_base[allele.position].append(allele)  # split from one record, and then trimmed
    for (_, ploidy), alleles in phase_sets.items():
        if not any(map(_leaves_doubt, combinations(alleles, 2))):
            copies = (
                [(allele, allele.fraction / allele.copies.bit_count()) for allele in alleles if allele.copies >> n & 1]
                for n in range(ploidy)
            )
            yield [molecule for molecule in copies if molecule]
    for alleles in (*records.values(), *same_base.values()):
        yield [[(allele, allele.fraction)] for allele in alleles]


def _leaves_doubt(pair: tuple[CodonAllele, CodonAllele]) -> bool:
    """A haplotype is changed at one site and uncalled at the other."""
    one, other = pair
    return one.position != other.position and bool(one.copies & other.uncalled or other.copies & one.uncalled)


def _shares(molecules: list[_Molecule], varying: Mapping[Change, float]) -> dict[frozenset[Change], float] | None:
    """None unless the molecules are possible, and account for all of each change."""
    shares: dict[frozenset[Change], float] = {}
    unexplained, rest = dict(varying), 1.0
    for molecule in molecules:
        own: dict[Change, float] = {}
        for allele, share in molecule:
            for change in allele.changes.intersection(varying):
                own[change] = max(own.get(change, 0), share)
        measures = [share for _, share in molecule]
        if len(dict(own.keys())) < len(own) or max(measures) - min(measures) > _NOISE:
            return None
        for change, share in own.items():
            unexplained[change] -= share
        rest -= max(measures)
        if not any(allele.breaks_codon for allele, _ in molecule):
            shares[frozenset(own)] = shares.get(frozenset(own), 0) + min(measures)
    if max(unexplained.values()) > ROUNDING or rest < -_NOISE:
        return None
    if rest > ROUNDING:
        shares[frozenset()] = rest
    return {changes: min(round(share, 12), 1.0) for changes, share in shares.items()}


class RegionCodons(NamedTuple):
    """Those whose lowest position is in one region."""

    positions: NDArray[np.uint32]  # a row for each, in reading order
    reverse: NDArray[np.bool_]
    coding: Intervals  # of the whole contig

    def beyond(self, stop: int) -> list[tuple[int, int]]:
        """The bases that they read in later regions."""
        return [(position, position) for position in self.positions[self.positions > stop].tolist()]


def codons_by_region(annotation: Annotation, contig: str) -> dict[int, RegionCodons]:
    reference = annotation.reference
    if contig not in annotation.contigs:
        return {}
    proteome = annotation.proteome(contig)
    coding = intervals.merged([segment for gene in proteome.genes for segment in gene.segments])
    lowest = np.where(proteome.unknown, 0, proteome.positions.min(axis=1))
    found = {}
    for region in reference.regions(contig):
        start, stop = reference.bounds(contig, region)
        places = np.flatnonzero((lowest >= start) & (lowest <= stop))
        positions, reverse = proteome.positions[places], proteome.reverse[proteome.gene_numbers[places]]
        if len(places):
            found[region] = RegionCodons(positions.astype(np.uint32), reverse, coding)
    return found


class CodonSpeller:
    """For the samples of one task. Each holds an allele in at most one row of `holdings`."""

    def __init__(
        self,
        reference: Reference,
        contig: str,
        codons: RegionCodons,
        alleles: Sequence[CalledAllele],
        holdings: NDArray[Any],
    ) -> None:
        self._reference, self._contig, self._codons, self._alleles = reference, contig, codons, alleles
        self._indels = [
            next((m for m in allele.mutations if m.kind is not MutationKind.MUT), None) for allele in alleles
        ]
        self._spellings: dict[tuple[Any, ...], list[tuple[int, float]]] = {}  # samples share their haplotypes
        self._crowded = _crowded_codons(codons, alleles, holdings)

    def counted(self, sample: int, calls: Calls) -> NDArray[Any] | None:
        """`calls` are the sample's, normalised."""
        rows = []
        for codon, holdings, depth in self._crowded.get(sample, ()):
            positions = self._codons.positions[codon].tolist()
            breaking = tuple(self._breaks(number, positions, calls) for number, *_ in holdings)
            key = codon, holdings, breaking
            if key not in self._spellings:
                self._spellings[key] = self._spelled(*key, calls)
            rows += [(positions, triplet, fraction, depth) for triplet, fraction in self._spellings[key]]
        return np.array(rows, COUNTED_CODON) if rows else None

    def _spelled(
        self, codon: int, holdings: tuple[tuple[Any, ...], ...], breaking: tuple[bool, ...], calls: Calls
    ) -> list[tuple[int, float]]:
        positions, held = self._codons.positions[codon].tolist(), []
        for (number, *rest), breaks in zip(holdings, breaking, strict=True):
            allele = self._alleles[number]
            own = (
                (m.position, m.bases)
                for m in allele.mutations
                if m.kind is MutationKind.MUT and m.position in positions
            )
            held.append(CodonAllele(frozenset(own), breaks, allele.position, allele.ref_length, *rest))
        stored = {
            (position, chr(base)): fraction
            for position, kind, base, fraction, _ in _between(calls, min(positions), max(positions)).table.tolist()
            if kind == MutationKind.MUT and position in positions
        }
        unchanged = {position: self._reference.fetch(self._contig, position, position) for position in positions}
        spellings = []
        for changes, fraction in linked_changes(held, stored).items():
            bases = unchanged | dict(changes)
            first, second, third = (BASES.index(bases[position]) for position in positions)
            triplet = 16 * first + 4 * second + third
            spellings.append((63 - triplet if self._codons.reverse[codon] else triplet, fraction))
        return spellings

    def _breaks(self, number: int, positions: list[int], calls: Calls) -> bool:
        """Whether an allele has an indel that is stored within the codon."""
        if not (written := self._indels[number]):
            return False
        nearby = _between(calls, written.position - self._alleles[number].shift, written.position)
        inside = {call.mutation for call in nearby.on(self._contig) if _lies_within(call.mutation, positions)}
        if not inside:
            return False
        every = list(placements(self._reference, written))
        ends = np.array([(indel.position, indel.stop) for indel in (every[0], every[-1])])
        # One that could as well lie outside the gene leaves it alone.
        return not inside.isdisjoint(every) and bool(intervals.overlaps(self._codons.coding, *ends.T).all())


def _between(calls: Calls, start: int, stop: int) -> Calls:
    return calls.where(slice(*calls.table["position"].searchsorted(np.array([start, stop + 1], np.uint32))))


def _lies_within(mutation: Mutation, positions: list[int]) -> bool:
    if mutation.kind is MutationKind.INS:
        return mutation.position in positions and mutation.stop in positions
    return mutation.kind is MutationKind.DEL and any(
        mutation.position <= position <= mutation.stop for position in positions
    )


def _crowded_codons(
    codons: RegionCodons, alleles: Sequence[CalledAllele], holdings: NDArray[Any]
) -> dict[int, list[tuple[int, tuple[tuple[Any, ...], ...], int]]]:
    """By sample, each codon where it has a minority substitution and another minority change, with its holdings there
    and their least depth."""
    spans = [
        (number, m.position - (m.kind is not MutationKind.MUT) * allele.shift, m.stop, m.kind is MutationKind.MUT)
        for number, allele in enumerate(alleles)
        for m in allele.mutations
    ]
    allele, starts, stops, substitutes = np.array(spans, np.int64).reshape(-1, 4).T
    slots = np.argsort(codons.positions, axis=None, kind="stable")
    in_order = codons.positions.ravel()[slots].astype(np.int64)
    span, slot = _ranges(in_order.searchsorted(starts), in_order.searchsorted(stops, "right"))
    # A row for each codon and mutation; then only for codons that could be crowded in some sample.
    codon, span = np.divmod(np.unique(slots[slot] // 3 * len(spans) + span), max(len(spans), 1))
    possible = (np.bincount(codon) > 1) & (np.bincount(codon, substitutes[span]) > 0)
    codon, span = codon[possible[codon]], span[possible[codon]]

    holdings = holdings.compress(np.isin(holdings["allele"], allele[span]) & (holdings["fraction"] > 0))
    by_allele = np.argsort(holdings["allele"], kind="stable")
    pair, row = _ranges(*(holdings["allele"][by_allele].searchsorted(allele[span], side) for side in ("left", "right")))
    row, is_substitution = by_allele[row], substitutes[span[pair]] > 0
    cells, cell = np.unique(holdings["sample"][row].astype(np.int64) << 32 | codon[pair], return_inverse=True)
    is_minor = holdings["fraction"][row] < 1
    crowded = (np.bincount(cell, is_minor) > 1) & (np.bincount(cell, is_minor & is_substitution) > 0)
    depths = np.full(len(cells), np.iinfo(np.int32).max, np.int32)
    np.minimum.at(depths, cell[is_substitution], holdings["depth"][row[is_substitution]])

    cell, row = np.divmod(np.unique((cell * len(holdings) + row)[crowded[cell]]), max(len(holdings), 1))
    rows = holdings.take(row)[["allele", *CodonAllele._fields[4:]]].tolist()
    cuts = [*cell.searchsorted(np.flatnonzero(crowded)).tolist(), len(rows)]
    found = defaultdict(list)
    for key, depth, (first, end) in zip(cells[crowded].tolist(), depths[crowded].tolist(), pairwise(cuts), strict=True):
        found[key >> 32].append((key & 0xFFFFFFFF, tuple(rows[first:end]), depth))
    return found


def _ranges(starts: NDArray[np.intp], ends: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every number of every range, after the index of its range."""
    sizes = ends - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (ends - np.cumsum(sizes))[owners]
