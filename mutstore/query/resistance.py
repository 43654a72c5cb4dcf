"""Resistance by drug, period and group, and by sample."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError, some_of
from mutstore.formats.sheet import column_key
from mutstore.formats.table import Row, Table
from mutstore.genome.catalog import changes_by_drug
from mutstore.genome.dates import UNDATED
from mutstore.genome.protein_notation import AminoAcid
from mutstore.query.cohort import Cohort
from mutstore.query.resistance_calls import Findings, Status, Verdicts
from mutstore.query.selection import PERIODS, Selection, samples
from mutstore.query.statistics import proportion
from mutstore.store.catalogs import find_catalogs, read_entries
from mutstore.store.snapshot import Snapshot

# Also a column, since a file travels without the notes.
CAUTION = "research summary, not a clinical interpretation"

WIDEST_INDEL_WINDOW = 30

_SUMMARY = {
    "resistant": int, "mixed": int, "wild_type": int, "unread": int, "total": int, "count": int, "covered": int,
    "frequency": float, "ci_low": float, "ci_high": float, "mutations": str, "in_mixtures": str, "note": str,
}  # fmt: skip
_OF_SAMPLE = {"status": str, "mutations": str, "in_mixtures": str, "sites_read": int, "sites": int, "note": str}


class ResistanceQuestion(NamedTuple):
    catalogs: Sequence[str]  # none for all
    selection: Selection
    by: str | None
    group_by: str | None
    indel_window: int


class ResistanceAnswer:
    """Every sample's verdict for every drug, and the tables made of them."""

    def __init__(self, snapshot: Snapshot, question: ResistanceQuestion) -> None:
        if question.by is not None and question.by not in PERIODS:
            raise UsageError(f"--by must be one of {', '.join(PERIODS)}")
        if not 0 <= question.indel_window <= WIDEST_INDEL_WINDOW:
            raise UsageError(f"--indel-window must lie between 0 and {WIDEST_INDEL_WINDOW} codons")
        self.question, self.version = question, snapshot.version
        self.catalogs = find_catalogs(snapshot.store, question.catalogs)
        if not self.catalogs:
            raise UsageError("the store has no catalogue. Add one with: mutstore catalog add SHEET")
        self.notes = [f"This is a {CAUTION}."]
        drugs: dict[tuple[str, str], list[AminoAcid]] = {}
        for catalog in self.catalogs:
            try:
                own, notes = changes_by_drug(snapshot.annotation, read_entries(snapshot.store, catalog))
            except UsageError as error:
                raise UsageError(f"the catalogue {catalog.name} no longer fits the annotation: {error}") from error
            drugs |= {(catalog.name, drug): changes for drug, changes in own.items()}
            self.notes += [f"{catalog.name}: {note}" for note in notes]
        self._cohort = cohort = Cohort(snapshot, question.selection, question.by)
        self._groups = None if question.group_by is None else _field_values(cohort, question.group_by)
        findings = Findings(cohort, (change for own in drugs.values() for change in own), question.indel_window)
        self._verdicts = [findings.verdicts(name, drug, changes) for (name, drug), changes in drugs.items()]
        self._names, self._dates = findings.names, findings.dates
        self.notes += cohort.notes + findings.notes

    def summary(self, *, overall: bool = False) -> Table:
        """A row for each drug in each period and group that has samples, or `overall` for each drug."""
        grouped = self._groups is not None and not overall
        if overall or not len(self._cohort):
            cells = [("all", "")] * (overall or not (grouped or self.question.by))
            cell_of = np.zeros(len(self._cohort), np.intp)
        else:
            groups, group_of = np.unique(np.array(self._groups or [""], object), return_inverse=True)
            used, cell_of = np.unique(self._cohort.period_numbers * len(groups) + group_of, return_inverse=True)
            cells = [(self._cohort.periods[n // len(groups)], groups[n % len(groups)]) for n in used.tolist()]
        rows = [
            (verdicts.catalog, verdicts.drug, period, *[group or None] * grouped, *numbers)
            for verdicts in self._verdicts
            for (period, group), numbers in zip(cells, _summed(verdicts, cell_of, len(cells)), strict=True)
        ]
        columns = {"catalog": str, "drug": str, "period": str} | ({"group": str} if grouped else {}) | _SUMMARY
        return Table(columns, rows, self.notes + self._partly_read(), self.version)

    def per_sample(self) -> Table:
        """A row for each sample and drug, in order of date and name."""
        groups = self._groups
        dates, names = self._dates, self._names
        order = sorted(range(len(names)), key=lambda n: (dates[n] == UNDATED, dates[n].first, names[n]))

        def rows() -> Iterator[Row]:
            held = [_held_by_member(verdicts) for verdicts in self._verdicts]
            for member in order:
                who = names[member], str(dates[member]) or None, *([groups[member] or None] if groups else [])
                for (catalog, drug, status, unread, sites, _), own in zip(self._verdicts, held, strict=True):
                    mutations = (", ".join(own.get((member, carried), ())) or None for carried in (True, False))
                    read = sites - int(unread[member])
                    yield *who, catalog, drug, str(Status(status[member])), *mutations, read, sites, CAUTION

        columns = {"sample": str, "date": str} | ({} if groups is None else {"group": str})
        return Table(columns | {"catalog": str, "drug": str} | _OF_SAMPLE, rows, self.notes, self.version)

    def _partly_read(self) -> list[str]:
        partly = np.zeros(len(self._cohort), bool)
        for verdicts in self._verdicts:
            partly |= (verdicts.status == Status.RESISTANT) & (verdicts.unread_sites > 0)
        note = (
            "A frequency is count / covered, among the samples read at all of a drug's sites. "
            f"That leaves out {samples(int(partly.sum()))} found resistant to a drug but only partly read."
        )
        return [note] if partly.any() else []


def _field_values(cohort: Cohort, field: str) -> list[str]:
    """Each member's value of a metadata field, named in any letter case; empty where it has none."""
    values, keys = [], dict[str, str]()
    for record in cohort.records():
        keys |= {name: column_key(name) for name in record.metadata if name not in keys}
        alike = (value for name, value in record.metadata.items() if keys[name] == column_key(field))
        values.append(record.metadata.get(field) or next(alike, ""))
    if values and column_key(field) not in keys.values():
        known = some_of(sorted(keys), 20) or "none"
        raise UsageError(f"--group-by: none of these samples has the field '{field}'. They have {known}")
    return values


def _summed(verdicts: Verdicts, cell_of: NDArray[np.intp], cells: int) -> Iterator[Row]:
    def tally(chosen: NDArray[np.bool_]) -> list[int]:
        counts: list[int] = np.bincount(cell_of[chosen], minlength=cells).tolist()
        return counts

    behind: defaultdict[tuple[int, bool], list[tuple[str, int]]] = defaultdict(list)
    for name, members, _, carried in verdicts.found:
        for wanted in (True, False):
            for cell, count in zip(*np.unique(cell_of[members[carried == wanted]], return_counts=True), strict=True):
                behind[cell, wanted].append((name, count))
    # A partly read sample can be found resistant but never wild type, so counting it would raise the frequency.
    whole = verdicts.unread_sites == 0
    columns = [tally(verdicts.status == status) for status in Status]
    columns += [tally(whole & (verdicts.status == Status.RESISTANT)), tally(whole)]
    for cell, (*statuses, count, covered) in enumerate(zip(*columns, strict=True)):
        ranked = (sorted(behind[cell, carried], key=lambda pair: -pair[1]) for carried in (True, False))
        mutations = (", ".join(f"{name} ({carriers})" for name, carriers in pairs) or None for pairs in ranked)
        yield *statuses, sum(statuses), count, covered, *proportion(count, covered), *mutations, CAUTION


def _held_by_member(verdicts: Verdicts) -> dict[tuple[int, bool], list[str]]:
    held = defaultdict(list)
    for name, *arrays in verdicts.found:
        for member, fraction, carried in zip(*(array.tolist() for array in arrays), strict=True):
            share = f" ({100 * fraction:.3g}%)" if fraction else " (ambiguous)"
            held[member, carried].append(name + share * (fraction < 1))
    return held
