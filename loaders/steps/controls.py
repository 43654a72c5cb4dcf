"""Finds the controls of a load, and gives each run's a name of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import some_of
from mutstore.formats.control_marks import (
    kind_by_name,
    kinds_by_name,
    kinds_by_sheet,
    notes_on_doubts,
    run_in,
    telling_cells,
)
from mutstore.genome.pieces import Layer
from mutstore.loaders.contract import LoadOptions, ParsedSample
from mutstore.loaders.file_selection.plan import PlannedInput
from mutstore.loaders.report import LoadReport
from mutstore.loaders.sample_names.labels import sample_name_in
from mutstore.loaders.steps.spool import Spool, write_part
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

_NAMES_AT_ONCE = 100
_FELLOWS_COMPARED = 500


class ControlMark(NamedTuple):
    kind: str  # empty if the sheet says that a sample with a control's name is none
    is_stated: bool  # by the sheet, and not only by the name
    is_new: bool = False  # it must not replace a sample that another load has stored meanwhile


def keep_empty_controls(
    spool: Spool, inputs: Sequence[PlannedInput], newest: Snapshot, options: LoadOptions, report: LoadReport
) -> None:
    """A record with nothing to place is rejected. For a control that is its result, so it loads as unread."""
    if not report.empty:
        return
    from mutstore.loaders.metadata import controls_among

    numbers = {str(planned.path): number for number, planned in enumerate(inputs)}
    names = {
        record: inputs[numbers[record.file]].sample_name
        or sample_name_in(record.sample, newest.reference, options.name_pattern)
        or record.sample
        for record in report.empty
    }
    controls = controls_among(set(names.values()), spool.sample_count(), options)
    kept = {record for record, name in names.items() if name in controls}
    for record in sorted(kept):
        (entry,) = write_part(spool.folder, [ParsedSample(record.sample, record.place, [])])
        spool.add(numbers[record.file], entry)
    report.rejected = [record for record in report.rejected if record not in kept]


def settle_controls(
    spool: Spool, inputs: Sequence[PlannedInput], newest: Snapshot, report: LoadReport
) -> dict[str, ControlMark]:
    """By final name, the samples that are controls, or that the sheet says are not."""
    cells, total = spool.telling_cells(), spool.sample_count()
    named, _ = kinds_by_name([name for name in spool.names() if kind_by_name(name)], total)
    stated = kinds_by_sheet(cells, total)
    report.notes += notes_on_doubts(spool.names(), cells, named | stated)
    marks = {name: ControlMark(kind, False) for name, kind in named.items()}
    marks |= {name: ControlMark(kind, True) for name, kind in stated.items() if kind or name in named}
    for name in [name for name, mark in marks.items() if mark.kind]:
        if apart := _set_apart_by_folder(spool, inputs, name):
            marks |= dict.fromkeys(apart, marks.pop(name))
            cells |= dict.fromkeys(apart, cells.get(name, {}))
    controls = sorted(name for name, mark in marks.items() if mark.kind)
    if controls and newest.version:
        runs = _EarlierRuns(spool, newest, set(controls))
        renamed = []
        for name in controls:
            final, is_new = runs.name_for(name, run_in(cells.get(name, {})))
            marks[final] = marks.pop(name)._replace(is_new=is_new)
            if final != name:
                spool.rename_sample(name, final, spool.places(name))
                renamed.append(f"{name} is {final}")
        if renamed:
            report.notes.append(f"Controls whose names an earlier run has taken: {some_of(renamed)}.")
    return marks


def _set_apart_by_folder(spool: Spool, inputs: Sequence[PlannedInput], name: str) -> list[str]:
    """In a load of several runs, run1/NTC.bam and run2/NTC.bam become NTC~run1 and NTC~run2."""
    places: defaultdict[Path, list[tuple[int, str]]] = defaultdict(list)
    for file, place in spool.places(name):
        places[inputs[file].path.absolute()].append((file, place))
    paths = list(places)
    kinds = {inputs[at[0][0]].kind for at in places.values()}
    contigs = Counter(piece.contig for piece in spool.pieces(name) if piece.layer is Layer.CALLS and not piece.region)
    are_segments = len(contigs) > 1 and max(contigs.values()) == 1
    if len(paths) < 2 or len(kinds) > 1 or are_segments:
        return []
    # The first part of their paths that tells them all apart.
    labels = next(
        (parts for parts in zip(*(p.parts for p in paths), strict=False) if len(set(parts)) == len(paths)), ()
    )
    names = [f"{name}~{label}" for label in labels]
    for path, new in zip(paths, names, strict=False):
        spool.rename_sample(name, new, places[path])
    return names


class _EarlierRuns:
    """Tells whether a stored sample of a control's name is that very control, loaded again."""

    def __init__(self, spool: Spool, newest: Snapshot, controls: set[str]) -> None:
        self._spool, self._newest = spool, newest
        self._taken = set(controls)
        fellows = [name for name in spool.names() if name not in controls]
        self._fellow_count, self._control_count = len(fellows), len(controls)
        compared = fellows[:: max(len(fellows) // _FELLOWS_COMPARED, 1)]
        tickets = Counter(record.ticket for record in newest.history(compared))
        # By ticket, about how many of this load's samples that write stored.
        self._shared = {ticket: found * len(fellows) / len(compared) for ticket, found in tickets.items()}

    def name_for(self, name: str, run: str) -> tuple[str, bool]:
        """The first of NTC, NTC~2, NTC~3 ... that is this run's, or else the next free one, and if it is free."""
        last = 0
        for number, revisions in self._namesakes(name):
            stored = revisions[0].name
            if (stored == name or stored not in self._taken) and self._is_same(name, run, revisions):
                self._taken.add(stored)
                return stored, False
            last = number
        if not last:
            return name, True
        free = next(new for number in count(last + 1) if (new := _numbered(name, number)) not in self._taken)
        self._taken.add(free)
        return free, True

    def _namesakes(self, name: str) -> Iterator[tuple[int, list[SampleRecord]]]:
        for first in count(1, _NAMES_AT_ONCE):
            numbers = {_numbered(name, number): number for number in range(first, first + _NAMES_AT_ONCE)}
            revisions: defaultdict[int, list[SampleRecord]] = defaultdict(list)
            for record in self._newest.history(list(numbers)):
                if not record.withdrawn:
                    revisions[numbers[record.name]].append(record)
            if not revisions:
                return
            yield from sorted(revisions.items())

    def _is_same(self, name: str, run: str, revisions: list[SampleRecord]) -> bool:
        if run and (runs := {run_in(telling_cells(record.metadata)) for record in revisions} - {""}):
            return run in runs
        loads = [v for v in map(self._newest.version_of, revisions) if v.summary.startswith("load ")]
        # One repeated sample does not make two runs one, so most of both loads must be shared.
        for version in loads:
            if 2 * self._shared.get(version.ticket, 0) > max(self._fellow_count, version.size - self._control_count):
                return True
        calls = {piece[:4] for piece in self._spool.pieces(name) if piece.layer is Layer.CALLS}
        if calls != {piece[:4] for piece in revisions[-1].pieces if piece.layer is Layer.CALLS}:
            return False
        if not self._fellow_count:
            return self._spool.date_of(name) in ("", *(str(record.date) for record in revisions))
        # Every clean negative control is alike, so equal content alone proves nothing.
        return any(
            2 * self._shared.get(v.ticket, 0) > min(self._fellow_count, v.size - self._control_count) for v in loads
        )


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}~{number}"


def notes_on_controls(controls: Mapping[str, str]) -> Iterator[str]:
    if controls:
        listed = some_of([f"{name} ({kind})" for name, kind in sorted(controls.items())], 12)
        yield f"Taken for controls, which are checked but never counted: {listed}."
