"""Whether each sample of a cohort is resistant to a drug. docs/resistance.md states the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.catalog import is_reference
from mutstore.genome.dates import SampleDate
from mutstore.genome.mutation import Kind
from mutstore.genome.notation import State
from mutstore.genome.protein_notation import AminoAcid
from mutstore.query.cohort import Cohort
from mutstore.query.evidence import evidence_of
from mutstore.query.min_depth import has_call_depths_only, min_depth_notes
from mutstore.query.proteins import SampleProteins
from mutstore.query.selection import ROUNDING

_INDELS = (Kind.DEL, Kind.INS)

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

    def __init__(self, cohort: Cohort, changes: Iterable[AminoAcid], indel_window: int) -> None:
        self._cohort, self._annotation, self._window = cohort, cohort.snapshot.annotation, indel_window
        self._held: dict[AminoAcid, tuple[NDArray[np.intp], NDArray[np.float64]]] = {}
        self._unread: dict[Site, NDArray[np.bool_]] = {}
        self._indels: defaultdict[Site, list[AminoAcid]] = defaultdict(list)
        self._ambiguous: defaultdict[Site, dict[int, set[str]]] = defaultdict(dict)  # each member's possible residues
        self.names: list[str] = []
        self.dates: list[SampleDate] = []
        self.notes: list[str] = []
        wanted = list(dict.fromkeys(map(self._in_gene, changes)))
        self._ask(wanted)
        self._read_samples(wanted)

    def verdicts(self, catalog: str, drug: str, changes: Sequence[AminoAcid]) -> Verdicts:
        size, selection = len(self._cohort), self._cohort.selection
        # What one molecule can have only one of: a codon's residues and deletion, or the insertions after it.
        rivals: defaultdict[tuple[Site, Kind | State], dict[AminoAcid, str]] = defaultdict(dict)
        for change in changes:
            for match in self._matches(self._in_gene(change)):
                name = (match.in_protein(change.protein) or match).name(self._annotation)
                rivals[_site(match), Kind.MUT if match.kind is Kind.DEL else match.kind].setdefault(match, name)
        resistant, mixed = np.zeros((2, size), bool)
        found = []
        for (site, kind), names in sorted(rivals.items(), key=lambda item: item[0][0]):
            members, fractions = map(np.concatenate, zip(*(self._held[match] for match in names), strict=True))
            share = np.bincount(members, fractions, size)
            carries = (share > 0) & (share >= selection.min_fraction - ROUNDING)
            if selection.include_mixed:
                carries[members] = True
            elif kind is Kind.MUT:
                listed = {match.residues for match in names}
                carries[[member for member, possible in self._ambiguous[site].items() if possible <= listed]] = True
            resistant |= carries
            mixed[members] = True
            found += [Found(name, *self._held[match], carries[self._held[match][0]]) for match, name in names.items()]
        sites = {_site(codon) for change in changes for codon in _codons(self._in_gene(change))}
        unread = np.zeros(size, np.int32)
        for site in sites:
            unread += self._unread[site]
        status = np.select([resistant, mixed, unread == 0], list(Status)[:3], Status.UNREAD).astype(np.uint8)
        return Verdicts(catalog, drug, status, unread, len(sites), [each for each in found if len(each.members)])

    def _in_gene(self, change: AminoAcid) -> AminoAcid:
        whole = self._annotation.require(change.protein.gene.name)
        return change._replace(protein=whole, codon=change.protein.offset + change.codon)

    def _near(self, change: AminoAcid) -> Iterator[Site]:
        gene, codon = _site(change)
        return ((gene, other) for other in range(codon - self._window, codon + self._window + 1))

    def _matches(self, change: AminoAcid) -> list[AminoAcid]:
        if change.kind not in _INDELS:
            return [change]
        near = (indel for site in self._near(change) for indel in self._indels.get(site, ()))
        return [i for i in near if i.kind is change.kind and len(change.residues) in (0, len(i.residues))]

    def _ask(self, wanted: list[AminoAcid]) -> None:
        exact = [change for change in wanted if change.kind not in _INDELS]
        known = set(map(_site, exact))
        codons = {_site(codon): codon for change in wanted for codon in _codons(change)}
        changes = exact + [codon for site, codon in codons.items() if site not in known]
        asked = [c._replace(kind=State.REFERENCE) if is_reference(self._annotation, c) else c for c in changes]
        for change, (fraction, allowed, read) in zip(
            changes, (evidence_of(self._cohort, c) for c in asked), strict=True
        ):
            members = np.flatnonzero((fraction > 0) | allowed)
            self._held[change] = members, fraction[members]
            self._unread[_site(change)] = ~read

    def _read_samples(self, wanted: list[AminoAcid]) -> None:
        """For what no key can name beforehand: the indels near a site, and all that an ambiguous codon may be."""
        snapshot, min_depth = self._cohort.snapshot, self._cohort.selection.min_depth
        near = {site for change in wanted if change.kind in _INDELS for site in self._near(change)}
        contigs = {change.protein.gene.contig for change in wanted}
        indels: defaultdict[AminoAcid, dict[int, float]] = defaultdict(dict)
        call_depths_only = 0
        for member, record in enumerate(self._cohort.records()):
            self.names.append(record.name)
            self.dates.append(record.date)
            call_depths_only += has_call_depths_only(record)
            sample = SampleProteins(snapshot, record, min_depth)
            for contig in contigs:
                calls = sample.part(contig).calls
                unusual = (calls.table["kind"] != Kind.MUT) | (calls.table["fraction"] == 0)
                for mutation, fraction, _ in calls.where(unusual).on(contig):
                    site = _site(change := AminoAcid.at(self._annotation, mutation))
                    if change.kind in _INDELS and site in near:
                        indels[change][member] = fraction
                    elif change.kind is Kind.MUT and site in self._unread:
                        self._ambiguous[site].setdefault(member, set()).add(change.residues)
                        self._unread[site][member] = False
        for change in sorted(indels, key=lambda indel: indel.residues):
            self._held[change] = np.array(list(indels[change]), np.intp), np.array(list(indels[change].values()))
            self._indels[_site(change)].append(change)
        self.notes = min_depth_notes(min_depth, call_depths_only)


def _site(change: AminoAcid) -> Site:
    return change.protein.name, change.codon


def _codons(change: AminoAcid) -> list[AminoAcid]:
    """Those that must be read to rule the change out, each as its deletion: any change tells if its codon was read."""
    last = min(change.codon + (change.kind is Kind.INS), change.protein.length)
    return [AminoAcid(change.protein, codon, Kind.DEL) for codon in range(change.codon, last + 1)]
