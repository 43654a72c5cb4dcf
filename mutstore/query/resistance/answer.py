"""Resistance by drug, period and group, and by sample."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError, some_of
from mutstore.formats.table import Row, Table
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.genome.resistance_catalog import changes_by_drug
from mutstore.options import RESISTANCE
from mutstore.query.cohort import Cohort
from mutstore.query.grouping import group_columns
from mutstore.query.indexed import OWN_FIELDS, Samples
from mutstore.query.resistance.calls import Findings, Status, Verdicts
from mutstore.query.selection import Selection, check_period, samples
from mutstore.query.statistics import proportions
from mutstore.query.threshold import depth_needed
from mutstore.store.catalogs import find_catalogs, read_catalog_entries
from mutstore.store.snapshot import Snapshot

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
_WORDS = list(map(str, Status))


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
        self.catalogs = find_catalogs(snapshot.store, question.catalogs)
        if not self.catalogs:
            raise UsageError("the store has no catalogue. Add one with: mutstore catalog add SHEET")
        self.notes = [f"This is a {CAUTION}."]
        drugs: dict[tuple[str, str], list[AminoAcidChange]] = {}
        for catalog in self.catalogs:
            try:
                own, notes = changes_by_drug(snapshot.annotation, read_catalog_entries(snapshot.store, catalog))
            except UsageError as error:
                raise UsageError(f"the catalogue {catalog.name} no longer fits the annotation: {error}") from error
            drugs |= {(catalog.name, drug): changes for drug, changes in own.items()}
            self.notes += [f"{catalog.name}: {note}" for note in notes]
        self._cohort = cohort = Cohort(snapshot, question.selection, question.by, question.group_by)
        self.fields = cohort.group_fields
        self.group_columns = group_columns(self.fields, {"catalog", "drug", "period", *_SUMMARY, *_OF_SAMPLE})
        self.min_depth = depth_needed(snapshot, question.selection)

        def verdicts_of(members: Samples) -> list[Verdicts]:
            findings = Findings(members, (change for own in drugs.values() for change in own), question.indel_window)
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
        groups = {name: at for at, name in enumerate(self.group_columns, 1) if name not in OWN_FIELDS}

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

        labels = [*OWN_FIELDS, *groups, "catalog", "drug"]
        return Table(dict.fromkeys(labels, str) | _OF_SAMPLE, rows, self.notes, self.version)

    def names_counted(self, drug: str, column: str) -> list[str]:
        """The samples behind one of a drug's `COUNTS` in the summary."""
        matching = [verdicts for verdicts in self._verdicts if verdicts.drug == drug]
        if len(matching) != 1:
            listed = ", ".join(f"{verdicts.drug} ({verdicts.catalog})" for verdicts in self._verdicts)
            raise UsageError(f"choose one drug of one catalogue, not '{drug}'. These are listed: {listed}")
        return list(compress(self._cohort.names(), _counted(matching[0])[column]))

    def _set_aside(self, as_stored: list[Verdicts]) -> list[str]:
        """Names the findings that the raised depth took away, and keeps their samples from counting as wild type."""
        lost: defaultdict[int, dict[str, None]] = defaultdict(dict)
        for judged, stored in zip(self._verdicts, as_stored, strict=True):
            weaker = (stored.status <= Status.MIXED) & (judged.status > stored.status)
            cleared = weaker & (judged.status == Status.WILD_TYPE)
            judged.status[cleared], judged.unread_sites[cleared] = Status.UNREAD, 1
            kept = {found.name: found.members for found in judged.found}
            for name, members, *_ in stored.found:
                for member in np.setdiff1d(members[weaker[members]], kept.get(name, [])).tolist():
                    lost[member][name] = None
        if not lost:
            return []
        names = self._cohort.names()
        listed = some_of(sorted(f"{names[member]} ({', '.join(own)})" for member, own in lost.items()), 10)
        return [
            f"Not counted: listed mutations at a depth under {self.min_depth:,}, in {samples(len(lost))}: {listed}. "
            f"To count them, give `min_depth={self._cohort.snapshot.settings.min_depth}`."
        ]

    def _partly_read(self) -> list[str]:
        partly = np.zeros(len(self._cohort), bool)
        for verdicts in self._verdicts:
            partly |= (verdicts.status == Status.RESISTANT) & (verdicts.unread_sites > 0)
        note = (
            "A frequency is count / covered, among the samples read at all of a drug's sites. "
            f"That leaves out {samples(int(partly.sum()))} found resistant to a drug but only partly read."
        )
        return [note] if partly.any() else []


def _counted(verdicts: Verdicts) -> dict[str, NDArray[np.bool_]]:
    # A partly read sample can be found resistant but never wild type, so counting it would raise the frequency.
    whole, statuses = verdicts.unread_sites == 0, [verdicts.status == status for status in Status]
    return dict(zip(COUNTS, [*statuses, np.ones_like(whole), whole & statuses[Status.RESISTANT], whole], strict=True))


def _summed(verdicts: Verdicts, cell_of: NDArray[np.intp], cells: int) -> Iterator[Row]:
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


def _held_by_member(verdicts: Verdicts) -> dict[tuple[int, bool], list[str]]:
    held = defaultdict(list)
    for name, *arrays in verdicts.found:
        for member, fraction, carried in zip(*(array.tolist() for array in arrays), strict=True):
            share = f" ({100 * fraction:.3g}%)" if fraction else " (ambiguous)"
            held[member, carried].append(name + share * (fraction < 1))
    return held
