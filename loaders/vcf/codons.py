"""Resolves the codons in which a sample has several minority changes. docs/inputs-vcf.md has the rules.

Two changes in one codon give one amino acid if they are on the same molecule, and two if they are not. Their fractions
alone seldom tell which, but phased genotypes do, and so does a record that spans both. `CodonSpeller` finds such codons
in each sample, and `linked_changes` works out which changes go together.
"""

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

Change = tuple[int, str]  # a position and its new base

_NOISE = 1 - FIXED + ROUNDING  # how far fractions measured on the same molecules may differ


class CodonAllele(NamedTuple):
    """One of a sample's alleles, cut down to what it does to one codon."""

    changes: frozenset[Change]
    breaks_codon: bool  # it has an indel inside the codon
    position: int  # of its record
    ref_length: int
    fraction: float
    phase_set: int  # this and the rest are as in `phase.PHASE`
    ploidy: int
    copies: int
    uncalled: int


# One haplotype of the sample: its alleles, each with its estimate of the haplotype's share of the sample.
_Molecule = list[tuple[CodonAllele, float]]


class CodonPositions(NamedTuple):
    """The codons whose lowest position is in one region."""

    positions: NDArray[np.uint32]  # three for each codon, in reading order
    reverse: NDArray[np.bool_]  # the codon is on the minus strand
    coding: Intervals  # the coding sequence of the whole contig

    def beyond(self, stop: int) -> list[tuple[int, int]]:
        """The positions of these codons that lie past `stop`, in later regions."""
        return [(position, position) for position in self.positions[self.positions > stop].tolist()]


def codons_by_region(annotation: Annotation, contig: str) -> dict[int, CodonPositions]:
    reference = annotation.reference
    if contig not in annotation.contigs:
        return {}
    proteome = annotation.proteome(contig)
    coding = intervals.merged([segment for gene in proteome.genes for segment in gene.segments])
    lowest = np.where(proteome.unknown, 0, proteome.positions.min(axis=1))
    by_region = {}
    for region in reference.regions(contig):
        start, stop = reference.bounds(contig, region)
        places = np.flatnonzero((lowest >= start) & (lowest <= stop))
        positions, reverse = proteome.positions[places], proteome.reverse[proteome.gene_numbers[places]]
        if len(places):
            by_region[region] = CodonPositions(positions.astype(np.uint32), reverse, coding)
    return by_region


class CodonSpeller:
    """Works out whole codons for the samples of one region task.

    `allele_calls` are rows of `ALLELE_CALL`, at most one for each sample and allele.
    """

    def __init__(
        self,
        reference: Reference,
        contig: str,
        codons: CodonPositions,
        alleles: Sequence[CalledAllele],
        allele_calls: NDArray[Any],
    ) -> None:
        self._reference, self._contig, self._codons, self._alleles = reference, contig, codons, alleles
        self._indels = [
            next((m for m in allele.mutations if m.kind is not MutationKind.MUT), None) for allele in alleles
        ]
        self._spellings: dict[tuple[Any, ...], list[tuple[int, float]]] = {}  # samples share their haplotypes
        self._crowded = _crowded_codons(codons, alleles, allele_calls)

    def counted(self, sample: int, calls: Calls) -> NDArray[Any] | None:
        """The sample's resolved codons, as rows of `COUNTED_CODON`. `calls` are its normalised calls."""
        rows = []
        for codon, allele_calls, depth in self._crowded.get(sample, ()):
            positions = self._codons.positions[codon].tolist()
            breaking = tuple(self._breaks(number, positions, calls) for number, *_ in allele_calls)
            key = codon, allele_calls, breaking
            if key not in self._spellings:
                self._spellings[key] = self._spelled(*key, calls)
            rows += [(positions, triplet, fraction, depth) for triplet, fraction in self._spellings[key]]
        return np.array(rows, COUNTED_CODON) if rows else None

    def _spelled(
        self, codon: int, allele_calls: tuple[tuple[Any, ...], ...], breaking: tuple[bool, ...], calls: Calls
    ) -> list[tuple[int, float]]:
        """Each triplet that a sample has at one codon, with its fraction."""
        positions, in_codon = self._codons.positions[codon].tolist(), []
        for (number, *rest), breaks in zip(allele_calls, breaking, strict=True):
            allele = self._alleles[number]
            substitutions = (
                (m.position, m.bases)
                for m in allele.mutations
                if m.kind is MutationKind.MUT and m.position in positions
            )
            in_codon.append(CodonAllele(frozenset(substitutions), breaks, allele.position, allele.ref_length, *rest))
        stored = {
            (position, chr(base)): fraction
            for position, kind, base, fraction, _ in _between(calls, min(positions), max(positions)).table.tolist()
            if kind == MutationKind.MUT and position in positions
        }
        unchanged = {position: self._reference.fetch(self._contig, position, position) for position in positions}
        spellings = []
        for changes, fraction in linked_changes(in_codon, stored).items():
            bases = unchanged | dict(changes)
            first, second, third = (BASES.index(bases[position]) for position in positions)
            # Two bits a base, in the order ACGT, so that 63 - triplet is the complement.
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
    codons: CodonPositions, alleles: Sequence[CalledAllele], allele_calls: NDArray[Any]
) -> dict[int, list[tuple[int, tuple[tuple[Any, ...], ...], int]]]:
    """By sample, the codons in which it has a minority substitution and at least one other minority change.

    Each is given as the codon's number, the sample's allele calls in it, and the lowest depth of the substitutions.
    """
    spans = [
        (number, m.position - (m.kind is not MutationKind.MUT) * allele.shift, m.stop, m.kind is MutationKind.MUT)
        for number, allele in enumerate(alleles)
        for m in allele.mutations
    ]
    allele, starts, stops, substitutes = np.array(spans, np.int64).reshape(-1, 4).T
    slots = np.argsort(codons.positions, axis=None, kind="stable")
    in_order = codons.positions.ravel()[slots].astype(np.int64)
    span, slot = _ranges(in_order.searchsorted(starts), in_order.searchsorted(stops, "right"))
    # Pair each codon with the mutations that touch it. Keep the codons with several, one of them a substitution.
    codon, span = np.divmod(np.unique(slots[slot] // 3 * len(spans) + span), max(len(spans), 1))
    possible = (np.bincount(codon) > 1) & (np.bincount(codon, substitutes[span]) > 0)
    codon, span = codon[possible[codon]], span[possible[codon]]

    # Join those pairs to the samples' calls. A cell is one codon in one sample.
    allele_calls = allele_calls.compress(np.isin(allele_calls["allele"], allele[span]) & (allele_calls["fraction"] > 0))
    by_allele = np.argsort(allele_calls["allele"], kind="stable")
    pair, row = _ranges(
        *(allele_calls["allele"][by_allele].searchsorted(allele[span], side) for side in ("left", "right"))
    )
    row, is_substitution = by_allele[row], substitutes[span[pair]] > 0
    cells, cell = np.unique(allele_calls["sample"][row].astype(np.int64) << 32 | codon[pair], return_inverse=True)
    is_minor = allele_calls["fraction"][row] < 1
    crowded = (np.bincount(cell, is_minor) > 1) & (np.bincount(cell, is_minor & is_substitution) > 0)
    depths = np.full(len(cells), np.iinfo(np.int32).max, np.int32)
    np.minimum.at(depths, cell[is_substitution], allele_calls["depth"][row[is_substitution]])

    # List the calls of each crowded cell.
    cell, row = np.divmod(np.unique((cell * len(allele_calls) + row)[crowded[cell]]), max(len(allele_calls), 1))
    rows = allele_calls.take(row)[["allele", *CodonAllele._fields[4:]]].tolist()
    cuts = [*cell.searchsorted(np.flatnonzero(crowded)).tolist(), len(rows)]
    by_sample = defaultdict(list)
    for key, depth, (first, end) in zip(cells[crowded].tolist(), depths[crowded].tolist(), pairwise(cuts), strict=True):
        by_sample[key >> 32].append((key & 0xFFFFFFFF, tuple(rows[first:end]), depth))
    return by_sample


def _ranges(starts: NDArray[np.intp], ends: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Expands half-open ranges into their numbers. Returns the index of each number's range, and the numbers."""
    sizes = ends - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (ends - np.cumsum(sizes))[owners]


# Which changes of one codon share a molecule


def linked_changes(alleles: Sequence[CodonAllele], stored: Mapping[Change, float]) -> dict[frozenset[Change], float]:
    """For each combination of changes in one codon, the share of the sample that has it.

    `stored` gives the fraction of each change by itself. The result is empty if the VCF does not link the changes, or
    if fewer than two vary, so that there is nothing to link.
    """
    # Errors keep a change that every molecule has from being measured at 1, so a second try lets FIXED stand for all.
    for fixed_at in (1.0, FIXED):
        fixed = {change: share for change, share in stored.items() if share >= fixed_at}
        fixed_positions = {position for position, _ in fixed}
        varying = {change: share for change, share in stored.items() if change[0] not in fixed_positions}
        if len({position for position, _ in varying}) + any(allele.breaks_codon for allele in alleles) < 2:
            break
        relevant = [allele for allele in alleles if allele.breaks_codon or not allele.changes.isdisjoint(varying)]
        for molecules in sorted(_possible_molecules(relevant), key=lambda molecules: -len(_alleles(molecules))):
            if (shares := _haplotype_shares(molecules, varying)) is not None:
                most = min(fixed.values(), default=1.0)
                # A rarer set could lie wholly on the molecules that lack a nearly fixed change.
                lacking = sum(1 - share for share in fixed.values()) + ROUNDING
                return {changes.union(fixed): min(share, most) for changes, share in shares.items() if share > lacking}
    return {}


def _alleles(molecules: list[_Molecule]) -> set[CodonAllele]:
    return {allele for molecule in molecules for allele, _ in molecule}


def _possible_molecules(alleles: Sequence[CodonAllele]) -> Iterator[list[_Molecule]]:
    """The ways to sort the alleles onto molecules: by the haplotypes of a phase set, or by the ALTs of a record."""
    phase_sets, records, same_base = defaultdict(list), defaultdict(list), defaultdict(list)
    for allele in alleles:
        if allele.copies:
            phase_sets[allele.phase_set, allele.ploidy].append(allele)
        records[allele.position, allele.ref_length].append(allele)
        if any(position == allele.position for position, _ in allele.changes):
            same_base[allele.position].append(allele)  # split from one record, and then trimmed
    for (_, ploidy), group in phase_sets.items():
        if not any(map(_has_unknown_phase, combinations(group, 2))):
            copies = (
                [(allele, allele.fraction / allele.copies.bit_count()) for allele in group if allele.copies >> n & 1]
                for n in range(ploidy)
            )
            yield [molecule for molecule in copies if molecule]
    for group in (*records.values(), *same_base.values()):
        yield [[(allele, allele.fraction)] for allele in group]


def _has_unknown_phase(pair: tuple[CodonAllele, CodonAllele]) -> bool:
    """Whether a haplotype has the ALT at one of the two sites, and is missing (a dot) at the other."""
    one, other = pair
    return one.position != other.position and bool(one.copies & other.uncalled or other.copies & one.uncalled)


def _haplotype_shares(
    molecules: list[_Molecule], varying: Mapping[Change, float]
) -> dict[frozenset[Change], float] | None:
    """The share of the sample with each combination of changes, if these are its molecules.

    None if they contradict each other, or do not add up to the fraction of every change.
    """
    shares: dict[frozenset[Change], float] = {}
    unexplained, rest = dict(varying), 1.0
    for molecule in molecules:
        carried: dict[Change, float] = {}
        for allele, share in molecule:
            for change in allele.changes.intersection(varying):
                carried[change] = max(carried.get(change, 0), share)
        measures = [share for _, share in molecule]
        if len(dict(carried.keys())) < len(carried) or max(measures) - min(measures) > _NOISE:
            return None
        for change, share in carried.items():
            unexplained[change] -= share
        rest -= max(measures)
        if not any(allele.breaks_codon for allele, _ in molecule):
            shares[frozenset(carried)] = shares.get(frozenset(carried), 0) + min(measures)
    if max(unexplained.values()) > ROUNDING or rest < -_NOISE:
        return None
    if rest > ROUNDING:
        shares[frozenset()] = rest
    return {changes: min(round(share, 12), 1.0) for changes, share in shares.items()}
