"""Resistance by drug, period and group, and by sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError, some_of
from mutstore.formats.table import Row, Table
from mutstore.genome.mutation import MutationKind
from mutstore.genome.notation import SiteState
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.genome.resistance_catalog import CatalogEntry, changes_by_drug, is_reference
from mutstore.options import RESISTANCE
from mutstore.query.analyses.cell_tables import group_columns
from mutstore.query.analyses.statistics import proportions
from mutstore.query.classify import classify
from mutstore.query.cohort import Cohort
from mutstore.query.evidence import AlleleCalls, evidence_of, summed_evidence
from mutstore.query.notes import n_samples
from mutstore.query.periods import check_period
from mutstore.query.selection import Selection
from mutstore.query.sources.indexed_samples import BUILT_IN_FIELDS, IndexedSamples
from mutstore.query.threshold import depth_needed
from mutstore.query.variants import stored_placements
from mutstore.store.catalogs import find_catalogs, read_catalog_document
from mutstore.store.snapshot import Snapshot

_INDELS = (MutationKind.DEL, MutationKind.INS)

GeneCodon = tuple[str, int]  # a gene, and a codon in its own numbering


class ResistanceStatus(IntEnum):
    RESISTANT = 0
    MIXED = 1
    WILD_TYPE = 2
    UNREAD = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class MutationHolders(NamedTuple):
    """The samples that hold one mutation."""

    name: str
    members: NDArray[np.intp]
    fractions: NDArray[np.float64]  # 0 where an IUPAC code allows it
    carried: NDArray[np.bool_]  # else it is only in a mixture


class DrugVerdicts(NamedTuple):
    """One drug."""

    catalog: str
    drug: str
    status: NDArray[np.uint8]
    unread_sites: NDArray[np.int32]
    sites: int
    found: list[MutationHolders]


class CatalogCalls:
    """What a cohort shows at the sites of some catalogued changes. Every key is in its gene's own numbering."""

    def __init__(self, cohort: IndexedSamples, changes: Iterable[AminoAcidChange], indel_window: int) -> None:
        self._cohort, self._annotation, self._window = cohort, cohort.snapshot.annotation, indel_window
        self._held: dict[AminoAcidChange, tuple[NDArray[np.intp], NDArray[np.float64]]] = {}
        self._unsure: dict[AminoAcidChange, NDArray[np.intp]] = {}  # who has too shallow a call of it, or a doubt
        self._unread: dict[GeneCodon, NDArray[np.intp]] = {}
        self._indels: defaultdict[GeneCodon, list[AminoAcidChange]] = defaultdict(list)  # wherever they can be written
        self._leftmost: dict[AminoAcidChange, GeneCodon] = {}
        self._allowed: defaultdict[GeneCodon, dict[str, NDArray[np.intp]]] = defaultdict(dict)  # by IUPAC codes
        wanted = list(dict.fromkeys(map(self._in_gene, changes)))
        for contig in dict.fromkeys(change.protein.gene.contig for change in wanted):
            self._look_up(contig, [change for change in wanted if change.protein.gene.contig == contig])

    def verdicts(self, catalog: str, drug: str, changes: Sequence[AminoAcidChange]) -> DrugVerdicts:
        size, selection = len(self._cohort), self._cohort.selection
        # What one molecule can have only one of: a codon's residues and deletion, or the insertions after it.
        rivals: defaultdict[tuple[GeneCodon, MutationKind | SiteState], dict[AminoAcidChange, str]] = defaultdict(dict)
        unsure: defaultdict[GeneCodon, list[NDArray[np.intp]]] = defaultdict(list)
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
            evidence = summed_evidence(AlleleCalls(members, fractions, _joined([])), read=np.ones(size, bool))
            carries = classify(evidence, selection.carrier_rule).carries
            if kind is MutationKind.MUT:
                carries[self._surely_among(site, {match.residues for match in names})] = True
            resistant |= carries
            mixed[members] = True
            found += [
                MutationHolders(name, *self._held[match], carries[self._held[match][0]])
                for match, name in names.items()
            ]
        sites = {_site(codon) for change in changes for codon in _codons(self._in_gene(change))}
        unread = np.zeros(size, np.int32)
        for site in sites:
            unread[_joined([self._unread[site], *unsure[site]])] += 1  # a member that is listed twice gains one
        status = np.select([resistant, mixed, unread == 0], list(ResistanceStatus)[:3], ResistanceStatus.UNREAD).astype(
            np.uint8
        )
        return DrugVerdicts(catalog, drug, status, unread, len(sites), [each for each in found if len(each.members)])

    def _in_gene(self, change: AminoAcidChange) -> AminoAcidChange:
        whole = self._annotation.require(change.protein.gene.name)
        return change._replace(protein=whole, codon=change.protein.offset + change.codon)

    def _near(self, change: AminoAcidChange) -> Iterator[GeneCodon]:
        gene, codon = _site(change)
        return ((gene, other) for other in range(codon - self._window, codon + self._window + 1))

    def _matches(self, change: AminoAcidChange) -> list[AminoAcidChange]:
        if change.kind not in _INDELS:
            return [change]
        near = (indel for site in self._near(change) for indel in self._indels.get(site, ()))
        return [i for i in near if i.kind is change.kind and len(change.residues) in (0, len(i.residues))]

    def _surely_among(self, site: GeneCodon, residues: set[str]) -> NDArray[np.intp]:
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
        alleles, _ = cohort.shards([cohort.shard_key_at(contig, 0, True)])[0].allele_list
        kinds, positions = alleles.table["kind"], alleles.table["position"]
        relevant = np.where(np.isin(kinds, _INDELS), bool(near), np.isin(positions, [*places.values()]))
        self._held |= dict.fromkeys(wanted, (np.empty(0, np.intp), np.empty(0)))
        for allele, *_ in alleles.where(relevant).on(contig):
            placed = stored_placements(cohort.snapshot, allele, True)
            if allele.kind in _INDELS and near.isdisjoint(each.position for each in placed):
                continue
            change = AminoAcidChange.at(self._annotation, allele)
            members, fractions, self._unsure[change] = cohort.calls([allele], True)
            self._held[change] = members, fractions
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


def _site(change: AminoAcidChange) -> GeneCodon:
    return change.protein.name, change.codon


def _codons(change: AminoAcidChange) -> list[AminoAcidChange]:
    """Those that must be read to rule the change out."""
    last = min(change.codon + (change.kind is MutationKind.INS), change.protein.length)
    return [AminoAcidChange(change.protein, codon, SiteState.CHANGED) for codon in range(change.codon, last + 1)]


# Also a column, since a file travels without the notes.
CAUTION = "research summary, not a clinical interpretation"

USUAL_INDEL_WINDOW = RESISTANCE["indel_window"].default
WIDEST_INDEL_WINDOW = 30

_SUMMARY = {
    "resistant": int, "mixed": int, "wild_type": int, "unread": int, "total": int, "count": int, "covered": int,
    "frequency": float, "ci_low": float, "ci_high": float, "mutations": str, "in_mixtures": str, "note": str,
}  # fmt: skip
COUNTS = [name for name, kind in _SUMMARY.items() if kind is int]
_OF_SAMPLE = {"status": str, "mutations": str, "in_mixtures": str, "sites_read": int, "sites": int, "note": str}
_WORDS = list(map(str, ResistanceStatus))


class ResistanceQuestion(NamedTuple):
    catalogs: Sequence[str]  # none for all
    selection: Selection
    by: str | None
    group_by: Sequence[str]
    indel_window: int


class ResistanceAnswer:
    """Every sample's verdict for every drug, and the tables made of them."""

    def __init__(self, snapshot: Snapshot, question: ResistanceQuestion) -> None:
        check_period(question.by)
        if not 0 <= question.indel_window <= WIDEST_INDEL_WINDOW:
            raise UsageError(f"`indel_window=` must lie between 0 and {WIDEST_INDEL_WINDOW} codons")
        self.question, self.version = question, snapshot.version
        self.catalogs = find_catalogs(snapshot, question.catalogs)
        if not self.catalogs:
            raise UsageError("the store has no catalogue. Add one with: mutstore catalog add SHEET")
        self.notes = [f"This is a {CAUTION}."]
        drugs: dict[tuple[str, str], list[AminoAcidChange]] = {}
        for catalog in self.catalogs:
            try:
                entries = [CatalogEntry(*fields) for fields in read_catalog_document(snapshot.store, catalog)]
                own, notes = changes_by_drug(snapshot.annotation, entries)
            except UsageError as error:
                raise UsageError(f"the catalogue {catalog.name} no longer fits the annotation: {error}") from error
            drugs |= {(catalog.name, drug): changes for drug, changes in own.items()}
            self.notes += [f"{catalog.name}: {note}" for note in notes]
        self._cohort = cohort = Cohort(snapshot, question.selection, question.by, question.group_by)
        self.fields = cohort.group_fields
        self.group_columns = group_columns(self.fields, {"catalog", "drug", "period", *_SUMMARY, *_OF_SAMPLE})
        self.min_depth = depth_needed(snapshot, question.selection)

        def verdicts_of(members: IndexedSamples) -> list[DrugVerdicts]:
            findings = CatalogCalls(
                members, (change for own in drugs.values() for change in own), question.indel_window
            )
            return [findings.verdicts(name, drug, changes) for (name, drug), changes in drugs.items()]

        self._verdicts = verdicts_of(cohort)
        self.notes += cohort.notes
        if cohort.threshold and cohort.threshold.depth:
            self.notes += self._set_aside(verdicts_of(cohort.as_stored()))
        if question.selection.include_mixed and cohort.loaded("has_reads").any():
            self.notes.append(
                "`include_mixed=True` counts every minority that was called, but a site is read from depth "
                f"{self.min_depth:,}, where a rare one may be missed. A lower `min_fraction=` raises that depth."
            )
        if not snapshot.is_newest:
            self.notes.append("The catalogues are today's: they are no part of a version.")

    def summary(self, *, overall: bool = False) -> Table:
        """A row for each drug in each period and group that has samples, or `overall` for each drug."""
        cohort = self._cohort
        cells = [("all",)] if overall else cohort.cells
        cell_of = np.zeros(len(cohort), np.intp) if overall else cohort.cell_numbers
        rows = [
            (verdicts.catalog, verdicts.drug, *(value or None for value in cell), *numbers)
            for verdicts in self._verdicts
            for cell, numbers in zip(cells, _summed(verdicts, cell_of, len(cells)), strict=True)
        ]
        labels = ["catalog", "drug", "period", *(() if overall else self.group_columns)]
        return Table(dict.fromkeys(labels, str) | _SUMMARY, rows, self.notes + self._partly_read(), self.version)

    def per_sample(self, *, found_in: str | None = None) -> Table:
        """A row for each sample and drug, in order of date and name; or only where a catalogue's mutation is found."""
        cohort = self._cohort
        chosen = [verdicts for verdicts in self._verdicts if found_in in (None, verdicts.catalog)]
        groups = {name: at for at, name in enumerate(self.group_columns, 1) if name not in BUILT_IN_FIELDS}

        def rows() -> Iterator[Row]:
            held, order = [_held_by_member(verdicts) for verdicts in chosen], cohort.in_order()
            if found_in is not None:
                order = order[np.isin(order, [member for own in held for member, _ in own])]
            names, dates = cohort.names(), cohort.dates()
            for member in order.tolist():
                cell = cohort.cells[cohort.cell_numbers[member]]
                who = names[member], str(dates[member]) or None, *(cell[at] or None for at in groups.values())
                for (catalog, drug, status, unread, sites, _), own in zip(chosen, held, strict=True):
                    mutations = [", ".join(own.get((member, carried), ())) or None for carried in (True, False)]
                    if found_in is None or any(mutations):
                        read = sites - int(unread[member])
                        yield *who, catalog, drug, _WORDS[status[member]], *mutations, read, sites, CAUTION

        labels = [*BUILT_IN_FIELDS, *groups, "catalog", "drug"]
        return Table(dict.fromkeys(labels, str) | _OF_SAMPLE, rows, self.notes, self.version)

    def names_counted(self, drug: str, column: str) -> list[str]:
        """The samples behind one of a drug's `COUNTS` in the summary."""
        matching = [verdicts for verdicts in self._verdicts if verdicts.drug == drug]
        if len(matching) != 1:
            listed = ", ".join(f"{verdicts.drug} ({verdicts.catalog})" for verdicts in self._verdicts)
            raise UsageError(f"choose one drug of one catalogue, not '{drug}'. These are listed: {listed}")
        return list(compress(self._cohort.names(), _counted(matching[0])[column]))

    def _set_aside(self, as_stored: list[DrugVerdicts]) -> list[str]:
        """Names the findings that the raised depth took away, and keeps their samples from counting as wild type."""
        lost: defaultdict[int, dict[str, None]] = defaultdict(dict)
        for judged, stored in zip(self._verdicts, as_stored, strict=True):
            weaker = (stored.status <= ResistanceStatus.MIXED) & (judged.status > stored.status)
            cleared = weaker & (judged.status == ResistanceStatus.WILD_TYPE)
            judged.status[cleared], judged.unread_sites[cleared] = ResistanceStatus.UNREAD, 1
            kept = {found.name: found.members for found in judged.found}
            for name, members, *_ in stored.found:
                for member in np.setdiff1d(members[weaker[members]], kept.get(name, [])).tolist():
                    lost[member][name] = None
        if not lost:
            return []
        names = self._cohort.names()
        listed = some_of(sorted(f"{names[member]} ({', '.join(own)})" for member, own in lost.items()), 10)
        return [
            f"Not counted: listed mutations at a depth under {self.min_depth:,}, in {n_samples(len(lost))}: {listed}. "
            f"To count them, give `min_depth={self._cohort.snapshot.settings.min_depth}`."
        ]

    def _partly_read(self) -> list[str]:
        partly = np.zeros(len(self._cohort), bool)
        for verdicts in self._verdicts:
            partly |= (verdicts.status == ResistanceStatus.RESISTANT) & (verdicts.unread_sites > 0)
        note = (
            "A frequency is count / covered, among the samples read at all of a drug's sites. "
            f"That leaves out {n_samples(int(partly.sum()))} found resistant to a drug but only partly read."
        )
        return [note] if partly.any() else []


def _counted(verdicts: DrugVerdicts) -> dict[str, NDArray[np.bool_]]:
    # A partly read sample can be found resistant but never wild type, so counting it would raise the frequency.
    whole, statuses = verdicts.unread_sites == 0, [verdicts.status == status for status in ResistanceStatus]
    return dict(
        zip(COUNTS, [*statuses, np.ones_like(whole), whole & statuses[ResistanceStatus.RESISTANT], whole], strict=True)
    )


def _summed(verdicts: DrugVerdicts, cell_of: NDArray[np.intp], cells: int) -> Iterator[Row]:
    def tally(chosen: NDArray[np.bool_]) -> list[int]:
        counts: list[int] = np.bincount(cell_of[chosen], minlength=cells).tolist()
        return counts

    behind: defaultdict[tuple[int, bool], list[tuple[str, int]]] = defaultdict(list)
    for name, members, _, carried in verdicts.found:
        for wanted in (True, False):
            counts = np.bincount(cell_of[members[carried == wanted]])
            for cell in np.flatnonzero(counts).tolist():
                behind[cell, wanted].append((name, int(counts[cell])))
    columns = [tally(chosen) for chosen in _counted(verdicts).values()]
    shares = np.transpose(proportions(*columns[-2:])).tolist()
    for cell, (*others, covered) in enumerate(zip(*columns, strict=True)):
        ranked = (sorted(behind[cell, carried], key=lambda pair: -pair[1]) for carried in (True, False))
        mutations = (", ".join(f"{name} ({carriers})" for name, carriers in pairs) or None for pairs in ranked)
        yield *others, covered, *(shares[cell] if covered else [None] * 3), *mutations, CAUTION


def _held_by_member(verdicts: DrugVerdicts) -> dict[tuple[int, bool], list[str]]:
    held = defaultdict(list)
    for name, *arrays in verdicts.found:
        for member, fraction, carried in zip(*(array.tolist() for array in arrays), strict=True):
            share = f" ({100 * fraction:.3g}%)" if fraction else " (ambiguous)"
            held[member, carried].append(name + share * (fraction < 1))
    return held
