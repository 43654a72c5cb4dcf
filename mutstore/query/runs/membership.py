"""Which samples a review is about, and which were sequenced together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mutstore.errors import UsageError
from mutstore.formats.control_marks import run_in, telling_cells
from mutstore.query.chosen_samples import select_among
from mutstore.query.selection import Selection
from mutstore.store.protocol import Version
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

LARGEST_RUN = 1536  # four plates of 384. A larger load is a collection, whose samples never met


class RunKey(NamedTuple):
    name: str  # from the sheet
    load: int  # its version, if the sheet names no run


def is_load(version: Version) -> bool:
    return version.summary.partition(" ")[0] == "load" and bool(version.added or version.replaced)


def names_in_load(snapshot: Snapshot, version: Version) -> list[str]:
    """Those that are still stored, and that no later load has replaced."""
    names = {change.name for change in snapshot.changes(version)}
    for later in snapshot.versions[version.number :]:
        if later.withdrawn or (later.replaced and is_load(later)):
            names -= {change.name for change in snapshot.changes(later)}
    return sorted(names)


def load_to_review(snapshot: Snapshot, selection: Selection, names: Sequence[str], load: int | None) -> Version | None:
    """The load that was asked for; else the latest, unless names or a selection say what to review."""
    loads = {version.number: version for version in snapshot.versions if is_load(version)}
    if load is None:
        return loads[max(loads)] if loads and not names and selection.takes_every_sample else None
    if load not in loads:
        raise UsageError(f"`load={load}` is no version that loaded samples. List them with: mutstore versions")
    return loads[load]


def chosen_for_review(
    snapshot: Snapshot, selection: Selection, names: Sequence[str], load: Version | None
) -> tuple[list[str], list[str]]:
    """The samples and controls, and notes on the choice."""
    in_load = names_in_load(snapshot, load) if load else None
    if in_load is not None and not names and selection.takes_every_sample:
        return in_load, []
    chosen = select_among(snapshot, replace(selection, controls=None), names)
    notes = chosen.notes()[:1] if any(chosen.left_out) else []
    kept = chosen.names if in_load is None else sorted(set(chosen.names).intersection(in_load))
    return kept, [*notes, *chosen.selection_notes]


def loads_of(snapshot: Snapshot, records: Sequence[SampleRecord]) -> list[int]:
    """The version that last loaded each."""
    loads = {record.name: snapshot.version_of(record) for record in records}
    for record in snapshot.history([name for name, version in loads.items() if not is_load(version)]):
        if is_load(version := snapshot.version_of(record)):
            loads[record.name] = version
    return [loads[record.name].number for record in records]


def run_key(record: SampleRecord, load: int) -> RunKey:
    name = run_in(telling_cells(record.metadata))
    return RunKey(name, 0 if name else load)


class RunMembers:
    """The samples of each run: those under review, and the others of their loads."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._names: defaultdict[RunKey, set[str]] = defaultdict(set)
        self._loads: defaultdict[RunKey, set[int]] = defaultdict(set)

    def add(self, name: str, key: RunKey, load: int) -> None:
        self._names[key].add(name)
        self._loads[key].add(load)

    def records(self, key: RunKey) -> list[SampleRecord] | None:
        """None if they are too many to be a run. A sample that was loaded alone is held against all under review."""
        snapshot, names = self._snapshot, set(self._names[key])
        for version in (snapshot.log[number - 1] for number in self._loads[key]):
            if version.size <= LARGEST_RUN:
                names.update(names_in_load(snapshot, version))
            elif not key.name:
                return None
        if len(names) > LARGEST_RUN:
            return None
        records = [r for r in snapshot.records(sorted(names)) if run_key(r, 0).name == key.name]
        if not key.name and sum(not record.control for record in records) <= 1:
            everyone = names.union(*self._names.values()) if len(self._names) <= LARGEST_RUN else names
            return list(snapshot.records(sorted(everyone))) if len(everyone) <= LARGEST_RUN else records
        return records
