"""Which samples a question is about, and what counts as carrying an allele."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

from mutstore.engine.progress import Progress
from mutstore.errors import UsageError, some_of
from mutstore.formats.dates import parse_date
from mutstore.genome.dates import FIRST_YEAR, LAST_YEAR, UNDATED, Precision, SampleDate
from mutstore.options import SELECTION, QueryOptions
from mutstore.query.notes import selection_notes
from mutstore.query.periods import period_name
from mutstore.query.sample_lookup import find_sample
from mutstore.query.threshold import InputCounts, threshold_notes, threshold_of
from mutstore.store.protocol import SampleChange
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

if TYPE_CHECKING:
    from mutstore.query.language.syntax_tree import Node


@dataclass(frozen=True)
class Selection:
    first: date | None = None
    last: date | None = None
    min_fraction: float = SELECTION["min_fraction"].default
    include_mixed: bool = False
    min_depth: int | None = None  # as it was given; without it the fraction decides
    where: "str | Node | None" = None
    one_per: str | None = None
    index: bool = True  # else range slices answer, or an index made for the one question
    as_of: int | None = None

    @classmethod
    def from_options(cls, options: QueryOptions) -> "Selection":
        """Each option but the two dates becomes the field of its name."""
        if unknown := options.keys() - SELECTION.keys():
            raise TypeError(f"no question takes the keyword '{min(unknown)}'")
        fields: dict[str, Any] = dict(options)
        date_from, date_to = fields.pop("date_from", None), fields.pop("date_to", None)
        first = None if date_from is None else date_span("date_from", date_from).first
        last = None if date_to is None else date_span("date_to", date_to).last
        if isinstance(where := fields.get("where"), str) and not where.strip():
            raise UsageError("`where=` is empty. Leave it out to take every sample")
        return cls(first, last, **fields)

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise UsageError(f'`date_from="{self.first}"` is after `date_to="{self.last}"`')
        if not 0 < self.min_fraction <= 1:
            raise UsageError("`min_fraction=` must be above 0 and at most 1, such as 0.05 for 5%")

    def period_of(self, collected: SampleDate, by: str | None = None) -> str | None:
        """The period that wholly holds the date, if the window does too."""
        if collected.precision is Precision.NONE:
            return None if self.first or self.last or by else "all"
        if (self.first and collected.first < self.first) or (self.last and collected.last > self.last):
            return None
        period = period_name(collected.first, by)
        return period if period == period_name(collected.last, by) else None

    def may_hold(self, collected: SampleDate) -> bool:
        """Whether the sample could have been collected in the window."""
        if collected.precision is Precision.NONE:
            return True
        return (not self.first or collected.last >= self.first) and (not self.last or collected.first <= self.last)

    def check_stored_fraction(self, lowest_stored: float) -> None:
        if self.min_fraction < lowest_stored:
            raise UsageError(
                f"`min_fraction={self.min_fraction:g}` is below {lowest_stored:g}, the lowest that was stored for some "
                "of these samples. Raise it, or load them again with `replace=True` and a lower `min_fraction=`"
            )


def date_span(keyword: str, day: str | date) -> SampleDate:
    with suppress(ValueError):
        if (span := parse_date(str(day))) != UNDATED:
            return span
    raise UsageError(
        f"`{keyword}='{day}'` is not clearly a date. Write it like 2021-03-15, 2021-03 or 2021, "
        f"in a year from {FIRST_YEAR} to {LAST_YEAR}"
    )


def select_among(
    snapshot: Snapshot, selection: Selection, names: Sequence[str], by: str | None = None
) -> SelectedNames:
    """Of the named samples, or with no names of all. Its notes say why any that was named is left out."""
    among = [find_sample(snapshot, name) for name in names] or None
    chosen = matching = select_names(snapshot, selection, by, among)
    if among is None:
        return chosen
    if selection.one_per is not None:
        matching = select_names(snapshot, replace(selection, one_per=None), by, among)
    dated = {record.name for record in among if selection.period_of(record.date, by)}
    lost = {
        "not placed in the dates or periods asked for": {record.name for record in among} - dated,
        "left out by `where=`": dated - set(matching.names),
        "left out by `one_per=`": set(matching.names) - set(chosen.names),
    }
    notes = [f"Named, but {why}: {some_of(sorted(own))}." for why, own in lost.items() if own]
    return chosen._replace(selection_notes=[*chosen.selection_notes, *notes])


def selected_records(
    snapshot: Snapshot,
    chosen: SelectedNames,
    selection: Selection,
    notes: list[str],
    progress: Progress,
    task: str,
    *,
    any_fraction: bool = False,
) -> Iterator[SampleRecord]:
    """Refuses a fraction below what was stored, unless any will do. Adds to `notes` after the last record."""
    assumed, inputs = 0, InputCounts()
    with progress.task(task) as advance:
        for number, record in enumerate(snapshot.records(chosen.names), 1):
            if not any_fraction:
                selection.check_stored_fraction(record.min_fraction)
            assumed, inputs = assumed + record.assumed_read, inputs.adding(record)
            yield record
            advance(number / len(chosen.names))
    notes += chosen.notes(assumed, threshold_notes(threshold_of(snapshot, selection), inputs))


class SelectedNames(NamedTuple):
    """Samples in order of date and name, the undated last."""

    names: list[str]
    periods: list[str]  # of each
    version: int
    undated: int
    vague: int
    selection_notes: Sequence[str] = ()
    where_notes: Sequence[str] = ()  # on the threshold under which the query judged them

    def notes(self, assumed_read: int = 0, of_threshold: Sequence[str] = ()) -> list[str]:
        notes = selection_notes(self.version, len(self.names), self.undated, self.vague, assumed_read)
        return [*notes, *self.selection_notes, *(of_threshold or self.where_notes)]


def select_names(
    snapshot: Snapshot, selection: Selection, by: str | None = None, among: Iterable[SampleRecord] | None = None
) -> SelectedNames:
    """A choice by dates alone needs no index."""
    if selection.where or selection.one_per is not None:
        from mutstore.query.cohort import Cohort

        cohort = Cohort(snapshot, selection, by, among=None if among is None else [r.name for r in among])
        order, names = cohort.in_order().tolist(), cohort.names()
        periods = [cohort.periods[number] for number in cohort.period_numbers[order].tolist()]
        left_out = cohort._undated, cohort._vague, cohort.selection_notes, cohort._where_notes
        return SelectedNames([names[member] for member in order], periods, snapshot.version, *left_out)
    chosen, undated, vague = [], 0, 0
    candidates: Iterable[SampleChange | SampleRecord] = snapshot.latest_changes().values() if among is None else among
    for name, collected in {sample.name: sample.date for sample in candidates}.items():
        if period := selection.period_of(collected, by):
            chosen.append((collected == UNDATED, collected.first, name, period))
        elif collected == UNDATED:
            undated += 1
        elif selection.may_hold(collected):
            vague += 1
    chosen.sort()
    return SelectedNames([row[2] for row in chosen], [row[3] for row in chosen], snapshot.version, undated, vague)
