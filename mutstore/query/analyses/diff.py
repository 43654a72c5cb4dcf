"""What differs between two versions: in the samples, or in a figure and the samples that moved it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mutstore.errors import UsageError
from mutstore.formats.table import Row, Table
from mutstore.query.analyses.cell_tables import group_columns
from mutstore.query.analyses.history import Difference, differences
from mutstore.query.chosen_samples import select_names
from mutstore.query.cohort import Cohort
from mutstore.query.counting import count_in_cells
from mutstore.query.evidence import carrier_status
from mutstore.query.language.combinations import Combination, variant_or_combination
from mutstore.query.notes import n_samples
from mutstore.query.selection import Selection
from mutstore.query.variants import variant_name
from mutstore.store.editions import EditionChange
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot, in_record_batches

MOST_MUTATIONS = 100

# By carries * 4 + covered * 2 + mixed. A carrier is always covered.
_STATES = {0: "unread", 1: "mixed, unread", 2: "non-carrier", 3: "mixed", 6: "carrier", 7: "mixed carrier"}
_ABSENT = "absent"
_FIGURES = {"count": int, "covered": int, "total": int, "mixed": int, "frequency": float}

# `sample_diff` has these columns, and so does each other part of a diff.
COLUMNS = dict.fromkeys(["sample", "change", "what", "before", "after"], str) | {"version": int, "reason": str}
REINTERPRETED = "reinterpreted"  # the change of a sample that a new catalogue or lineage file moves

_Cell = tuple[str, ...]


class _WrittenSample(NamedTuple):
    """A sample that some version between the two wrote."""

    old: SampleRecord | None
    new: SampleRecord | None
    latest: SampleRecord

    @property
    def change(self) -> str:
        return "revised" if self.old and self.new else "added" if self.new else "withdrawn"


def sample_diff(before: Snapshot, after: Snapshot, selection: Selection) -> Table:
    """A row for each sample that came or went, and for each thing that was revised in one."""
    names = {change.name for change in after.changes(*after.versions[before.version :])}
    if not selection.takes_every_sample:
        selection = replace(selection, controls=None)
        names &= {name for snapshot in (before, after) for name in select_names(snapshot, selection).names}
    rows: list[Row] = []
    counts = dict.fromkeys(["added", "withdrawn", "revised"], 0)
    for sample in _written_between(before, after, sorted(names)):
        changes = list(differences(after, sample.old, sample.new)) if sample.old and sample.new else [Difference("")]
        counts[sample.change] += bool(changes)
        version = after.version_of(sample.latest)
        rows += [
            (sample.latest.name, sample.change, what or None, old, new, version.number, version.reason or None)
            for what, old, new in changes
        ]
    summary = ", ".join(f"{count:,} {change}" for change, count in counts.items())
    notes = [f"From version {before.version} to {after.version}: {summary}.", *_purge_notes(before)]
    return Table(COLUMNS, rows, notes, after.version)


def with_editions(of_samples: Table, of_editions: Sequence[Table]) -> Table:
    """Puts the rows about catalogues and lineage files before those about samples. They may append columns."""
    parts = [*of_editions, of_samples]
    columns = max((part.columns for part in parts), key=len)
    rows = [(*row, *[None] * (len(columns) - len(row))) for part in parts for row in part.rows()]
    notes = dict.fromkeys(note for part in (of_samples, *of_editions) for note in part.notes)
    return Table(columns, rows, list(notes), of_samples.version)


def edition_row(kind: str, change: EditionChange) -> Row:
    files = (edition and edition.file for edition in (change.old, change.new))
    return None, f"{kind} {change.verb}", change.name, *files, change.version, None


def figure_diff(
    before: Snapshot,
    after: Snapshot,
    texts: Sequence[str],
    selection: Selection,
    by: str | None,
    group_by: Sequence[str],
) -> Table:
    """A row for each sample that counts differently in a period and group, with both versions' figures there."""
    if len(texts) > MOST_MUTATIONS:
        raise UsageError(f"diff takes up to {MOST_MUTATIONS} mutations")
    cohorts = Cohort(before, selection, by, group_by), Cohort(after, selection, by, group_by)
    movers: dict[str, list[tuple[_Cell, str, Row]]] = {}
    notes = []
    for text in texts:
        old, new = (_Figure(cohort, text) for cohort in cohorts)
        if new.name in movers:
            continue
        movers[new.name] = [
            (cell, name, (old.state(name, cell), new.state(name, cell), *old.of(cell), *new.of(cell)))
            for cell, name in sorted({(cell, name) for name, (cell, _) in old.members.items() ^ new.members.items()})
        ]
        moved_it = n_samples(len({name for _, name, _ in movers[new.name]}))
        notes.append(f"{new.name}: {old.overall} and {new.overall}; {moved_it} counted differently.")
    names = sorted({name for samples in movers.values() for _, name, _ in samples})
    changes = {m.latest.name: m.change for m in _written_between(before, after, names) if m.old != m.new}
    rows = [
        (mutation, *(value or None for value in cell), name, changes.get(name, "unchanged"), *rest)
        for mutation, samples in movers.items()
        for cell, name, rest in samples
    ]
    of_sample = dict.fromkeys(["sample", "change", "before", "after"], str)
    figures = {f"{name}_{side}": kind for side in ("before", "after") for name, kind in _FIGURES.items()}
    groups = group_columns(cohorts[1].group_fields, {"mutation", "period", *of_sample, *figures})
    notes += [*dict.fromkeys(cohorts[0].notes + cohorts[1].notes), *_purge_notes(before)]
    return Table(dict.fromkeys(["mutation", "period", *groups], str) | of_sample | figures, rows, notes, after.version)


class _Figure:
    """One mutation's counts in one version, and how each sample counts."""

    def __init__(self, cohort: Cohort, text: str) -> None:
        variant = variant_or_combination(cohort.snapshot, text)
        if isinstance(variant, Combination):
            self.name, status = variant.name, variant.carrier_status(cohort)
        else:
            self.name, status = variant_name(cohort.snapshot, variant), carrier_status(cohort, variant)
        states = np.array([4, 2, 1]) @ np.array(status, int).reshape(3, -1)
        cells = map(cohort.cells.__getitem__, cohort.cell_numbers.tolist())
        self.members = dict(zip(cohort.names(), zip(cells, states.tolist(), strict=True), strict=True))
        count, covered, mixed = count_in_cells(status, cohort.cell_numbers, len(cohort.cells))
        self._counts = dict(zip(cohort.cells, np.array([count, covered, cohort.totals, mixed]).T.tolist(), strict=True))
        self.overall = f"{count.sum():,} of {covered.sum():,} covered in version {cohort.snapshot.version}"

    def state(self, name: str, cell: _Cell) -> str:
        its_cell, state = self.members.get(name, (None, 0))
        return _STATES[state] if its_cell == cell else _ABSENT

    def of(self, cell: _Cell) -> Row:
        count, covered, total, mixed = self._counts.get(cell, (0, 0, 0, 0))
        return count, covered, total, mixed, count / covered if covered else None


def _written_between(before: Snapshot, after: Snapshot, names: Sequence[str]) -> Iterator[_WrittenSample]:
    for batch in in_record_batches(names):
        old, latest = before.find(batch), after.find(batch, with_withdrawn=True)
        after.check_not_purged()
        for name in batch:
            if name in old or not latest[name].withdrawn:
                yield _WrittenSample(old.get(name), None if latest[name].withdrawn else latest[name], latest[name])


def _purge_notes(before: Snapshot) -> list[str]:
    purged = sum(version.purged for version in before.log[before.version :])
    if not purged:
        return []
    return [f"Answers given at the time may have counted {n_samples(purged)} that no version has since a purge."]
