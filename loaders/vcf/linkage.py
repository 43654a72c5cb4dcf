"""Which of a sample's changes in one codon share a molecule. docs/inputs-vcf.md states the rules."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from mutstore.genome.calls import ROUNDING
from mutstore.genome.codons import FIXED

Change = tuple[int, str]  # a position and its new base

_NOISE = 1 - FIXED + ROUNDING  # how far fractions measured on the same molecules may differ


class Held(NamedTuple):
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


_Molecule = list[tuple[Held, float]]  # its alleles, each with the share of the sample that it gives the molecule


def linked(held: Sequence[Held], stored: Mapping[Change, float]) -> dict[frozenset[Change], float]:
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


def _alleles(molecules: list[_Molecule]) -> set[Held]:
    return {allele for molecule in molecules for allele, _ in molecule}


def _accounts(held: Sequence[Held]) -> Iterator[list[_Molecule]]:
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


def _leaves_doubt(pair: tuple[Held, Held]) -> bool:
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
