"""What differs between two versions' data sets, and which samples that gives another label or status."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.formats.table import Row, Table
from mutstore.query.analyses.diff import COLUMNS, REINTERPRETED, edition_row
from mutstore.query.cohort import Cohort
from mutstore.query.notes import n_samples
from mutstore.query.selection import Selection
from mutstore.query.sources.assessment import assessor_of, tree_labels
from mutstore.query.sources.index.assessed_fields import assessed_fields
from mutstore.query.sources.index.index import QueryIndex, index_of
from mutstore.store.editions import DATASET, changed_editions, under_editions_of
from mutstore.store.snapshot import Snapshot

_STATUS = "qc_status"


class _Values(NamedTuple):
    """One field of the same samples, under the earlier data sets and under the later."""

    field: str
    before: NDArray[np.object_]
    after: NDArray[np.object_]

    @property
    def moved(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.before != self.after)


def dataset_diffs(before: Snapshot, after: Snapshot, selection: Selection) -> list[Table]:
    """Both sides have the later version's samples, so that each row is the doing of the data sets alone."""
    if not (changes := changed_editions(before, after, DATASET)):
        return []
    version, index = max(change.version for change in changes), index_of(after, selection.index)
    sides = under_editions_of(before, after), after
    entries = index.ledger.held_at(after.version)
    if not selection.takes_every_sample:
        entries = np.union1d(*(Cohort(side, selection).entries for side in sides))
    names = index.ledger.names[entries]
    fields = list(dict.fromkeys([*tree_labels(after), *tree_labels(sides[0]), _STATUS]))
    rows: list[Row] = []
    counts = []
    for field in fields:
        values = _Values(field, *(_texts(side, index, field, entries) for side in sides))
        rows += _rows(names, values, version)
        counts.append(f"{field} of {n_samples(len(values.moved))}")
    rows.sort(key=lambda row: row[0])
    notes = [f"The data set {change.name} was {change.verb}." for change in changes]
    notes.append(f"That changes the {', the '.join(counts)}.")
    return [Table(COLUMNS, [*(edition_row(DATASET, change) for change in changes), *rows], notes)]


def relabelling_note(before: Snapshot, after: Snapshot) -> str | None:
    """Assesses every sample under the data sets that `after` added, and says what that changed."""
    index = index_of(after)
    if not len(entries := index.ledger.held_at(after.version)):
        return None
    statuses = _texts(after, index, _STATUS, entries)
    note = f"Assessed {n_samples(len(entries))}: "
    note += ", ".join(f"{(statuses == status).sum():,} {status}" for status in ("good", "mediocre", "bad")) + "."
    for label in tree_labels(after)[:1]:
        values = _Values(label, *(_texts(side, index, label, entries) for side in (before, after)))
        note += f" {len(values.moved):,} changed {label}"
        if unplaced := (values.after == "").sum():
            note += f", and {unplaced:,} {'has' if unplaced == 1 else 'have'} none"
        note += "."
        if before.version and len(values.moved):
            note += f" List them with: mutstore diff {before.version} {after.version}"
    return note


def _texts(snapshot: Snapshot, index: QueryIndex, field: str, entries: NDArray[np.intp]) -> NDArray[np.object_]:
    if field not in assessor_of(snapshot).fields or (field != _STATUS and field not in tree_labels(snapshot)):
        return np.full(len(entries), "", object)
    codes, values = assessed_fields(snapshot, index).column(snapshot, field, entries)
    return np.array(values, object)[codes]


def _rows(names: NDArray[np.object_], values: _Values, version: int) -> Iterator[Row]:
    for row in values.moved.tolist():
        before, after = values.before[row] or None, values.after[row] or None
        yield names[row], REINTERPRETED, values.field, before, after, version, None
