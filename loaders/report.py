"""The report of a load: what it stored, and why it left out each record that it did."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mutstore.errors import MutstoreError, some_of
from mutstore.formats.table import Table
from mutstore.wording import for_reader

_NAMES_SHOWN = 5


class Rejection(NamedTuple):
    """A record that was not loaded. `place` is where in the file it is, such as "line 3"."""

    file: str
    place: str
    sample: str
    reason: str

    def __str__(self) -> str:
        where = ", ".join(filter(None, [self.file, self.place]))
        return f"{self.sample} ({where}): {self.reason}" if self.sample else f"{where}: {self.reason}"


@dataclass
class FirstFew:
    """Counts names for a note, and keeps only the few that the note will show."""

    shown: list[str] = field(default_factory=list)
    count: int = 0

    def extend(self, names: Sequence[str]) -> None:
        self.shown += names[: _NAMES_SHOWN - len(self.shown)]
        self.count += len(names)

    def __str__(self) -> str:
        return some_of(self.shown, _NAMES_SHOWN, self.count)


@dataclass
class LoadReport:
    """What a load did. `added`, `replaced` and `unchanged` count samples."""

    version: int = 0  # of the store afterwards
    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    without_metadata: list[str] = field(default_factory=list)  # samples that the sheet does not list
    without_sample: list[str] = field(default_factory=list)  # ids in the sheet that match no sample
    brought_back: list[str] = field(default_factory=list)  # withdrawn samples, which count as added
    controls: dict[str, str] = field(default_factory=dict)  # by name, the kind of each; they count as samples above
    need_a_look: list[str] = field(default_factory=list)  # samples and controls whose quality is not good
    empty: list[Rejection] = field(default_factory=list, repr=False)  # the records with nothing of the organism
    notes: list[str] = field(default_factory=list)
    plan: Table | None = None  # of a dry run: a row for each sample

    def to_table(self) -> Table:
        """A row for each record that was rejected, and each name that was not matched, brought back or a control."""
        rows: list[tuple[str | None, ...]] = [
            (sample, "rejected", for_reader(reason), file, place) for file, place, sample, reason in self.rejected
        ]
        rows += [(name, "no metadata", "no id in the sheet matches it", None, None) for name in self.without_metadata]
        rows += [
            (name, "no sample", "this id of the sheet matches no sample", None, None) for name in self.without_sample
        ]
        rows += [(name, "brought back", "it had been withdrawn", None, None) for name in self.brought_back]
        rows += [(name, "control", kind, None, None) for name, kind in self.controls.items()]
        return Table(
            dict.fromkeys(["sample", "status", "reason", "file", "place"], str), rows, self.notes, self.version
        )


class LoadError(MutstoreError):
    """A load that committed nothing because of what it rejected. `report` gives each reason."""

    def __init__(self, message: str, report: LoadReport) -> None:
        super().__init__(message)
        self.report = report
