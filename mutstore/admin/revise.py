"""Changes the dates and metadata of stored samples, as a new version."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from mutstore.admin.selection import select_samples
from mutstore.engine.pool import Engine
from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.genome.dates import UNDATED, SampleDate
from mutstore.genome.sample import Sample
from mutstore.loaders.batches import staged_by_workers
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.metadata import match_sheet
from mutstore.loaders.steps.assemble import size_limit_problem
from mutstore.query.notes import n_samples
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import in_record_batches
from mutstore.store.writing import SampleRevision, StoreWrite, WriteHandle

_LISTED_ONLY = ("source", "assumed_read")  # `mutstore samples` prints them, and they are no metadata
_RENAMED = {f"metadata_{name}" for name in ("sample", "date", *_LISTED_ONLY)}


class SampleEdit(NamedTuple):
    date: SampleDate | None  # None leaves it
    values: Mapping[str, str]  # an empty one removes the field
    blank: Sequence[str] = ()  # fields whose cell in a sheet is empty; the date's is ""


def parse_edit(values: Mapping[str, object], unset: Sequence[str], options: LoadOptions) -> SampleEdit | None:
    """What the options ask for; None if a sheet says it instead."""
    pairs = [(field, "" if value is None else str(value)) for field, value in values.items()]
    pairs += [(field, "") for field in unset] + [("date", options.date or "-")] * (options.date is not None)
    if bool(pairs) == bool(options.metadata):
        raise UsageError("say what to change, either with `set=`, `unset=` and `date=`, or with `metadata=SHEET`")
    options.check_files()
    options.check_columns()
    if options.metadata:
        return None
    keys = Counter(_key(field) for field, _ in pairs)
    if "sample" in keys or not all(field.strip() for field, _ in pairs):
        raise UsageError("a field needs a name other than sample. To rename a sample, withdraw it and load it again")
    if twice := [field for field, _ in pairs if keys[_key(field)] > 1]:
        raise UsageError(f"the field {twice[0]} is given more than once")
    dates = [value.strip() for field, value in pairs if _key(field) == "date"]
    date = LoadOptions(date=dates[0] or None, date_format=options.date_format).parsed_date() if dates else None
    return SampleEdit(date, {_stored_name(f.strip()): value.strip() for f, value in pairs if _key(f) != "date"})


def revise(
    write: StoreWrite,
    names: Sequence[str],
    where: str | None,
    edit: SampleEdit | None,
    sheet: LoadOptions,
    reason: str,
    engine: Engine,
) -> list[str]:
    """Returns the notes."""
    base = write.handle.base
    dates, notes = select_samples(base, names, where, withdrawn_is_error=True)
    edits = dict.fromkeys(dates, edit) if edit else _from_sheet(sheet, list(dates), notes)
    # By date, so that a batch touches few partitions.
    ordered = sorted(edits.items(), key=lambda item: item[1].date or dates[item[0]])
    revised, changed, kept = 0, Counter[str](), Counter[str]()
    batches = list(in_record_batches(ordered))
    with staged_by_workers(_Revising(write.handle), batches, engine, base.progress, "Revising") as outcomes:
        for outcome in outcomes:
            revised += outcome.revised
            changed += outcome.changed
            kept += outcome.kept
    if kept:
        notes.append(f"Empty cells left stored values as they were: {_tally(kept)}. `unset=` removes a value.")
    if not revised:
        return [*notes, f"Nothing changes in {n_samples(len(edits))}; the store stays at version {base.version}."]
    summary = f"revise {some_of(sorted(changed))}" + (f" from {sheet.metadata.name}" if sheet.metadata else "")
    version = write.commit(summary, replaced=revised, reason=reason)
    counts = f"{n_samples(revised)} ({_tally(changed)}), {len(edits) - revised:,} unchanged"
    return [*notes, f"Revised as version {version}: {counts}."]


def _from_sheet(options: LoadOptions, names: list[str], notes: list[str]) -> dict[str, SampleEdit]:
    assert options.metadata
    if not names:
        return {}
    matched = match_sheet(options, names)
    if matched.rejected:
        faults = some_of([f"{name} ({fault})" for name, fault in matched.rejected.items()], 3)
        raise InputError(options.metadata, f"nothing was revised, since rows cannot be used: {faults}")
    notes += matched.notes
    if count := matched.unmatched_id_count:
        shown = some_of(matched.unmatched_ids, count=count)
        notes.append(f"Ids in the sheet that match no chosen sample: {count:,} ({shown}).")
    is_listing = set(_LISTED_ONLY) <= set(matched.columns)
    columns = [column for column in matched.columns if not (is_listing and column in _LISTED_ONLY)]
    edits = {}
    for name in names:
        if row := matched.get(name):
            date, cells = row
            blank = [_stored_name(column) for column in columns if column not in cells]
            values = {_stored_name(column): cells[column] for column in columns if column in cells}
            is_blank = date == UNDATED
            edits[name] = SampleEdit(
                None if is_blank else date, values, blank + [""] * (is_blank and matched.has_dates)
            )
    return edits


class _Outcome(NamedTuple):
    revised: int
    changed: Counter[str]  # samples, by field
    kept: Counter[str]  # values that met an empty cell


@dataclass(frozen=True)
class _Revising:
    handle: WriteHandle

    def __call__(self, edits: Sequence[tuple[str, SampleEdit]]) -> _Outcome:
        revisions, changed, kept = [], Counter[str](), Counter[str]()
        for record, (_, edit) in zip(self.handle.base.records([name for name, _ in edits]), edits, strict=True):
            sample = Sample(record.name, edit.date or record.date, _edited(record, edit), record.sources, ())
            fields = {field for field, _ in sample.metadata.items() ^ record.metadata.items()}
            changed.update([*fields, *["date"] * (sample.date != record.date)])
            blank = set(map(_key, edit.blank))
            kept.update(field for field in record.metadata if _key(field) in blank)
            kept.update(["date"] * ("" in edit.blank and record.date != UNDATED))
            if problem := size_limit_problem(sample):
                raise UsageError(f"{sample.name}: {problem}")
            if fields or sample.date != record.date:
                revisions.append(SampleRevision(sample, record, record.pieces))
        if revisions:
            self.handle.stage(revisions)
        return _Outcome(len(revisions), changed, kept)


def _edited(record: SampleRecord, edit: SampleEdit) -> dict[str, str]:
    """Queries take fields that differ only in letter case or punctuation for one, so the stored spelling stays."""
    metadata = dict(record.metadata)
    for field, value in edit.values.items():
        alike = [
            own for own in record.metadata if own == field or (own not in edit.values and _key(own) == _key(field))
        ]
        for own in alike or [field]:
            metadata[own] = value
            if not value:
                del metadata[own]
    return metadata


@lru_cache(1024)
def _key(field: str) -> str:
    return column_key(field) or field


def _stored_name(field: str) -> str:
    return field.removeprefix("metadata_") if field in _RENAMED else field


def _tally(counts: Counter[str]) -> str:
    return some_of([f"{field} in {count:,}" for field, count in sorted(counts.items())], 10)
