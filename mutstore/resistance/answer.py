"""Resistance by drug, period and group, and by sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError, some_of
from mutstore.formats.table import Row, Table
from mutstore.options import RESISTANCE
from mutstore.query.analyses.cell_tables import group_columns
from mutstore.query.analyses.statistics import proportions
from mutstore.query.cohort import Cohort
from mutstore.query.notes import n_samples
from mutstore.query.periods import check_period
from mutstore.query.selection import Selection
from mutstore.query.sources.indexed_samples import BUILT_IN_FIELDS
from mutstore.query.threshold import depth_needed
from mutstore.resistance.catalog import Catalog, CatalogKind
from mutstore.resistance.holders import MutationHolders, joined
from mutstore.resistance.judging import CatalogVerdicts, judged
from mutstore.resistance.sample_rows import CAUTION, OF_SAMPLE, POSSIBLY_HYPERMUTATED, SampleColumns
from mutstore.resistance.terms import FittedCatalog, fitted, within_codons
from mutstore.resistance.verdicts import DrugVerdicts, ResistanceStatus
from mutstore.store.catalogs import StoredCatalog, find_catalogs, read_catalog_document
from mutstore.store.snapshot import Snapshot

USUAL_INDEL_WINDOW = RESISTANCE["indel_window"].default
WIDEST_INDEL_WINDOW = 30
_SAMPLES_AT_ONCE = 4096

_SUMMARY = {
    "resistant": int, "mixed": int, "wild_type": int, "unread": int, "total": int, "count": int, "covered": int,
    "frequency": float, "ci_low": float, "ci_high": float, "mutations": str, "in_mixtures": str, "note": str,
    "uncertain": int, "levels": str,
}  # fmt: skip
COUNTS = [name for name, kind in _SUMMARY.items() if kind is int]


class ResistanceQuestion(NamedTuple):
    catalogs: Sequence[str]  # none for all
    selection: Selection
    by: str | None
    group_by: Sequence[str]
    indel_window: int
    codons: Sequence[str] = ()  # ranges such as RT:1-240. Other codons of their genes are not judged
    rules_from: Snapshot | None = None  # the version whose catalogues apply, if not that of the samples
    among: Sequence[str] | None = None  # only the samples of these names


class ResistanceAnswer:
    """Every sample's verdict for every drug, and the tables made of them."""

    def __init__(self, snapshot: Snapshot, question: ResistanceQuestion) -> None:
        check_period(question.by)
        if not 0 <= question.indel_window <= WIDEST_INDEL_WINDOW:
            raise UsageError(f"`indel_window=` must lie between 0 and {WIDEST_INDEL_WINDOW} codons")
        self.question, self.version = question, snapshot.version
        rules_from = question.rules_from or snapshot
        self.catalogs = find_catalogs(rules_from, question.catalogs)
        if not self.catalogs and not rules_from.is_newest:
            raise UsageError(
                f"version {rules_from.version} has no catalogue. To apply those of a later one, give `rules_as_of=`"
            )
        if not self.catalogs:
            raise UsageError("the store has no catalogue. Add one with: mutstore catalog add SHEET")
        self.notes = [f"This is a {CAUTION}."]
        if rules_from.version != snapshot.version:
            self.notes.append(f"The catalogues are those of version {rules_from.version}.")
        rules = {stored.name: self._rules_of(snapshot, stored) for stored in self.catalogs}
        self._cohort = cohort = Cohort(snapshot, question.selection, question.by, question.group_by, question.among)
        self.fields = cohort.group_fields
        self.group_columns = group_columns(self.fields, {"catalog", "drug", "period", *_SUMMARY, *OF_SAMPLE})
        self.min_depth = depth_needed(snapshot, question.selection)

        as_stored = cohort.as_stored() if cohort.threshold and cohort.threshold.depth else None
        self.judged = {name: judged(cohort, each, question.indel_window, as_stored) for name, each in rules.items()}
        self.notes += cohort.notes + self._set_aside() + self._hypermutated()
        if question.selection.include_mixed and cohort.loaded("has_reads").any():
            self.notes.append(
                "`include_mixed=True` counts every minority that was called, but a site is read from depth "
                f"{self.min_depth:,}, where a rare one may be missed. A lower `min_fraction=` raises that depth."
            )

    def summary(self, *, overall: bool = False) -> Table:
        """A row for each drug in each period and group that has samples, or `overall` for each drug."""
        cohort = self._cohort
        cells = [("all",)] if overall else cohort.cells
        cell_of = np.zeros(len(cohort), np.intp) if overall else cohort.cell_numbers
        rows = [
            (name, verdicts.drug, *(value or None for value in cell), *numbers)
            for name, of_catalog, verdicts in self._each_drug()
            for cell, numbers in zip(cells, _summed(of_catalog.catalog, verdicts, cell_of, len(cells)), strict=True)
        ]
        labels = ["catalog", "drug", "period", *(() if overall else self.group_columns)]
        return Table(dict.fromkeys(labels, str) | _SUMMARY, rows, self.notes + self._partly_read(), self.version)

    def per_sample(self, *, found_in: str | None = None) -> Table:
        """A row for each sample and drug, in order of date and name; or only where a catalogue's mutation is found."""
        cohort = self._cohort
        groups = {name: at for at, name in enumerate(self.group_columns, 1) if name not in BUILT_IN_FIELDS}

        def rows() -> Iterator[Row]:
            drugs = [
                (name, SampleColumns(of_catalog, verdicts))
                for name, of_catalog, verdicts in self._each_drug()
                if found_in in (None, name)
            ]
            names, dates, order = cohort.names(), cohort.dates(), cohort.in_order()
            if found_in is not None:
                order = order[np.any([columns.shows_any for _, columns in drugs], axis=0)[order]]
            for start in range(0, len(order), _SAMPLES_AT_ONCE):
                members = order[start : start + _SAMPLES_AT_ONCE]
                of_drugs = [columns.rows(name, members) for name, columns in drugs]
                for member, *of_member in zip(members.tolist(), *of_drugs, strict=True):
                    cell = cohort.cells[cohort.cell_numbers[member]]
                    who = names[member], str(dates[member]) or None, *(cell[at] or None for at in groups.values())
                    for (_, columns), row in zip(drugs, of_member, strict=True):
                        if found_in is None or columns.shows_any[member]:
                            yield who + row

        labels = [*BUILT_IN_FIELDS, *groups, "catalog", "drug"]
        return Table(dict.fromkeys(labels, str) | OF_SAMPLE, rows, self.notes, self.version)

    def names_counted(self, drug: str, column: str) -> list[str]:
        """The samples behind one of a drug's `COUNTS` in the summary."""
        matching = [verdicts for _, _, verdicts in self._each_drug() if verdicts.drug == drug]
        if len(matching) != 1:
            listed = ", ".join(f"{verdicts.drug} ({name})" for name, _, verdicts in self._each_drug())
            raise UsageError(f"choose one drug of one catalogue, not '{drug}'. These are listed: {listed}")
        return list(compress(self._cohort.names(), _counted(matching[0])[column]))

    def _each_drug(self) -> Iterator[tuple[str, CatalogVerdicts, DrugVerdicts]]:
        return ((name, each, verdicts) for name, each in self.judged.items() for verdicts in each.drugs)

    def _rules_of(self, snapshot: Snapshot, stored: StoredCatalog) -> FittedCatalog:
        catalog = Catalog.decoded(read_catalog_document(snapshot.store, stored))
        try:
            rules = fitted(snapshot, catalog)
        except UsageError as error:
            raise UsageError(f"the catalogue {stored.name} no longer fits the annotation: {error}") from error
        rules = within_codons(snapshot.annotation, rules, list(self.question.codons))
        self.notes += [f"{stored.name}: {note}" for note in rules.notes]
        return rules

    def _set_aside(self) -> list[str]:
        """Names the findings that a raised depth took away."""
        lost: defaultdict[int, dict[str, None]] = defaultdict(dict)
        for of_catalog in self.judged.values():
            for member, name in of_catalog.too_shallow:
                lost[member][name] = None
        if not lost:
            return []
        names = self._cohort.names()
        listed = some_of(sorted(f"{names[member]} ({', '.join(found)})" for member, found in lost.items()), 10)
        return [
            f"Not counted: listed mutations at a depth under {self.min_depth:,}, in {n_samples(len(lost))}: {listed}. "
            f"To count them, give `min_depth={self._cohort.snapshot.settings.min_depth}`."
        ]

    def _hypermutated(self) -> list[str]:
        notes = []
        for name, of_catalog in self.judged.items():
            if of_catalog.apobec is not None and (flagged := of_catalog.apobec >= POSSIBLY_HYPERMUTATED).any():
                who = some_of(sorted(compress(self._cohort.names(), flagged)))
                notes.append(
                    f"{name}: Signs of APOBEC hypermutation in {n_samples(int(flagged.sum()))}: {who}. "
                    "They are counted, but their mutations may be of defective viruses."
                )
        return notes

    def _partly_read(self) -> list[str]:
        size, notes = len(self._cohort), []
        partly = np.zeros(size, bool)
        for _, _, verdicts in self._each_drug():
            partly |= (verdicts.status == ResistanceStatus.RESISTANT) & (verdicts.unread_sites > 0)
        if partly.any():
            notes.append(
                "A frequency is count / covered, among the samples read at all of a drug's sites. "
                f"That leaves out {n_samples(int(partly.sum()))} found resistant to a drug but only partly read."
            )
        if codons := list(dict.fromkeys(codon for each in self.judged.values() for codon in each.seldom_read)):
            notes.append(
                f"Most samples that were read in the gene were not read at {some_of(codons)}. "
                "If your assay stops short of these, give the codons that it reads as `codons=`."
            )
        return notes


def _counted(verdicts: DrugVerdicts) -> dict[str, NDArray[np.bool_]]:
    # A partly read sample is more easily found resistant than wild type, so counting it would raise the frequency.
    whole, statuses = verdicts.unread_sites == 0, [verdicts.status == status for status in ResistanceStatus]
    resistant, uncertain = statuses[ResistanceStatus.RESISTANT], np.zeros_like(whole)
    uncertain[joined(each.members for each in verdicts.uncertain)] = True
    columns = [*statuses, np.ones_like(whole), whole & resistant, whole, uncertain & ~resistant]
    return dict(zip(COUNTS, columns, strict=True))


def _summed(catalog: Catalog, verdicts: DrugVerdicts, cell_of: NDArray[np.intp], cells: int) -> Iterator[Row]:
    def tally(chosen: NDArray[np.bool_]) -> list[int]:
        if cells == 1:
            return [int(np.count_nonzero(chosen))]
        counts: list[int] = np.bincount(cell_of[chosen], minlength=cells).tolist()
        return counts

    by_level = {}
    if verdicts.levels is not None and (len(catalog.levels) > 2 or catalog.kind is CatalogKind.ALGORITHM):
        is_resistant = verdicts.status == ResistanceStatus.RESISTANT
        resistant_levels = (level for level in catalog.levels if level.resistant)
        by_level = {name: tally(is_resistant & (verdicts.levels[0] == number)) for number, name, _ in resistant_levels}
    behind = _mutations_by_cell(verdicts.found, cell_of)
    *columns, uncertain = map(tally, _counted(verdicts).values())
    shares = np.transpose(proportions(*columns[-2:])).tolist()
    for cell, (*others, covered) in enumerate(zip(*columns, strict=True)):
        ranked = (sorted(behind[cell, carried], key=lambda pair: -pair[1]) for carried in (True, False))
        mutations = map(_with_counts, ranked)
        levels = _with_counts((name, counts[cell]) for name, counts in by_level.items())
        yield *others, covered, *(shares[cell] if covered else [None] * 3), *mutations, CAUTION, uncertain[cell], levels


def _mutations_by_cell(
    found: Sequence[MutationHolders], cell_of: NDArray[np.intp]
) -> defaultdict[tuple[int, bool], list[tuple[str, int]]]:
    """By cell and whether it is carried, each mutation with its number of samples."""
    behind: defaultdict[tuple[int, bool], list[tuple[str, int]]] = defaultdict(list)
    for holders in found:
        counts = np.bincount(2 * cell_of[holders.members] + holders.carried)
        for key in np.flatnonzero(counts).tolist():
            behind[key // 2, bool(key % 2)].append((holders.name, int(counts[key])))
    return behind


def _with_counts(pairs: Iterable[tuple[str, int]]) -> str | None:
    return ", ".join(f"{name} ({count})" for name, count in pairs if count) or None
