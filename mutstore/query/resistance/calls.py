"""Whether each sample of a cohort is resistant to a drug. docs/resistance.md states the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.calls import reaches
from mutstore.genome.mutation import MutationKind
from mutstore.genome.notation import SiteState
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.genome.resistance_catalog import is_reference
from mutstore.query.evidence import evidence_of, stored_as
from mutstore.query.indexed import Samples

_INDELS = (MutationKind.DEL, MutationKind.INS)

Site = tuple[str, int]  # a gene, and a codon in its own numbering


class Status(IntEnum):
    RESISTANT = 0
    MIXED = 1
    WILD_TYPE = 2
    UNREAD = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Found(NamedTuple):
    """The samples that hold one mutation."""

    name: str
    members: NDArray[np.intp]
    fractions: NDArray[np.float64]  # 0 where an IUPAC code allows it
    carried: NDArray[np.bool_]  # else it is only in a mixture


class Verdicts(NamedTuple):
    """One drug."""

    catalog: str
    drug: str
    status: NDArray[np.uint8]
    unread_sites: NDArray[np.int32]
    sites: int
    found: list[Found]


class Findings:
    """What a cohort shows at the sites of some catalogued changes. Every key is in its gene's own numbering."""

    def __init__(self, cohort: Samples, changes: Iterable[AminoAcidChange], indel_window: int) -> None:
        self._cohort, self._annotation, self._window = cohort, cohort.snapshot.annotation, indel_window
        self._held: dict[AminoAcidChange, tuple[NDArray[np.intp], NDArray[np.float64]]] = {}
        self._unsure: dict[AminoAcidChange, NDArray[np.intp]] = {}  # who has too shallow a call of it, or a doubt
        self._unread: dict[Site, NDArray[np.intp]] = {}
        self._indels: defaultdict[Site, list[AminoAcidChange]] = defaultdict(list)  # wherever they can be written
        self._leftmost: dict[AminoAcidChange, Site] = {}
        self._allowed: defaultdict[Site, dict[str, NDArray[np.intp]]] = defaultdict(dict)  # by IUPAC codes
        wanted = list(dict.fromkeys(map(self._in_gene, changes)))
        for contig in dict.fromkeys(change.protein.gene.contig for change in wanted):
            self._look_up(contig, [change for change in wanted if change.protein.gene.contig == contig])

    def verdicts(self, catalog: str, drug: str, changes: Sequence[AminoAcidChange]) -> Verdicts:
        size, selection = len(self._cohort), self._cohort.selection
        # What one molecule can have only one of: a codon's residues and deletion, or the insertions after it.
        rivals: defaultdict[tuple[Site, MutationKind | SiteState], dict[AminoAcidChange, str]] = defaultdict(dict)
        unsure: defaultdict[Site, list[NDArray[np.intp]]] = defaultdict(list)
        for change in changes:
            for match in self._matches(self._in_gene(change)):
                if match in self._unsure:
                    unsure[_site(self._in_gene(change))].append(self._unsure[match])
                name = (match.in_protein(change.protein) or match).name(self._annotation)
                site = self._leftmost.get(match, _site(match))
                rivals[site, MutationKind.MUT if match.kind is MutationKind.DEL else match.kind].setdefault(match, name)
        resistant, mixed = np.zeros((2, size), bool)
        found = []
        for (site, kind), names in sorted(rivals.items(), key=lambda item: item[0][0]):
            members, fractions = map(np.concatenate, zip(*(self._held[match] for match in names), strict=True))
            carries = reaches(np.bincount(members, fractions, size), selection.min_fraction)
            if selection.include_mixed:
                carries[members] = True
            elif kind is MutationKind.MUT:
                carries[self._surely_among(site, {match.residues for match in names})] = True
            resistant |= carries
            mixed[members] = True
            found += [Found(name, *self._held[match], carries[self._held[match][0]]) for match, name in names.items()]
        sites = {_site(codon) for change in changes for codon in _codons(self._in_gene(change))}
        unread = np.zeros(size, np.int32)
        for site in sites:
            unread[_joined([self._unread[site], *unsure[site]])] += 1  # a member that is listed twice gains one
        status = np.select([resistant, mixed, unread == 0], list(Status)[:3], Status.UNREAD).astype(np.uint8)
        return Verdicts(catalog, drug, status, unread, len(sites), [each for each in found if len(each.members)])

    def _in_gene(self, change: AminoAcidChange) -> AminoAcidChange:
        whole = self._annotation.require(change.protein.gene.name)
        return change._replace(protein=whole, codon=change.protein.offset + change.codon)

    def _near(self, change: AminoAcidChange) -> Iterator[Site]:
        gene, codon = _site(change)
        return ((gene, other) for other in range(codon - self._window, codon + self._window + 1))

    def _matches(self, change: AminoAcidChange) -> list[AminoAcidChange]:
        if change.kind not in _INDELS:
            return [change]
        near = (indel for site in self._near(change) for indel in self._indels.get(site, ()))
        return [i for i in near if i.kind is change.kind and len(change.residues) in (0, len(i.residues))]

    def _surely_among(self, site: Site, residues: set[str]) -> NDArray[np.intp]:
        """The members whose ambiguous codon can only be one of these."""
        allowed = self._allowed[site]
        return np.setdiff1d(
            _joined(members for residue, members in allowed.items() if residue in residues),
            _joined(members for residue, members in allowed.items() if residue not in residues),
        )

    def _look_up(self, contig: str, wanted: list[AminoAcidChange]) -> None:
        """The index lists what no key can name beforehand: indels near a site, and an ambiguous codon's residues."""
        cohort, place = self._cohort, self._annotation.place
        places = {_site(codon): place(codon.protein, codon.codon) for change in wanted for codon in _codons(change)}
        centres = {place(change.protein, change.codon) for change in wanted if change.kind in _INDELS}
        near = {centre + step for centre in centres for step in range(-self._window, self._window + 1)}
        alleles, _ = cohort.shards([cohort.space_at(contig, 0, True)])[0].every
        kinds, positions = alleles.table["kind"], alleles.table["position"]
        relevant = np.where(np.isin(kinds, _INDELS), bool(near), np.isin(positions, [*places.values()]))
        self._held |= dict.fromkeys(wanted, (np.empty(0, np.intp), np.empty(0)))
        for allele, *_ in alleles.where(relevant).on(contig):
            placed = stored_as(cohort.snapshot, allele, True)
            if allele.kind in _INDELS and near.isdisjoint(each.position for each in placed):
                continue
            change = AminoAcidChange.at(self._annotation, allele)
            members, fractions = cohort.calls([allele], True)
            self._unsure[change] = members[fractions < 0]
            members, fractions = self._held[change] = members[fractions >= 0], fractions[fractions >= 0]
            if change.kind in _INDELS:
                sites = [_site(AminoAcidChange.at(self._annotation, each)) for each in placed]
                self._leftmost[change] = sites[0]
                for site in sites:
                    self._indels[site].append(change)
            elif change.kind is MutationKind.MUT:
                self._allowed[_site(change)][change.residues] = members[fractions == 0]
        for change in wanted:
            if is_reference(self._annotation, change):
                fraction, allowed, _ = evidence_of(cohort, change._replace(kind=SiteState.REFERENCE))
                members = np.flatnonzero((fraction > 0) | allowed)
                self._held[change] = members, fraction[members]
        for site, at in places.items():
            ambiguous = _joined(self._allowed[site].values())
            self._unread[site] = np.setdiff1d(cohort.unread_at(contig, at, at, True), ambiguous)


def _joined(members: Iterable[NDArray[np.intp]]) -> NDArray[np.intp]:
    return np.concatenate([np.empty(0, np.intp), *members])


def _site(change: AminoAcidChange) -> Site:
    return change.protein.name, change.codon


def _codons(change: AminoAcidChange) -> list[AminoAcidChange]:
    """Those that must be read to rule the change out."""
    last = min(change.codon + (change.kind is MutationKind.INS), change.protein.length)
    return [AminoAcidChange(change.protein, codon, SiteState.CHANGED) for codon in range(change.codon, last + 1)]
