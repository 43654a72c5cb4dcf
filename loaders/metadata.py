"""Finds the row of each sample of a load in a metadata sheet."""

import marshal
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from unicodedata import normalize

from mutstore.errors import InputError, some_of
from mutstore.formats.sheets.date_column import SheetDates
from mutstore.formats.sheets.id_column import (
    find_field_column,
    find_id_column,
    first_word,
    has_fields,
    id_spellings,
    ids_in_fields,
    ids_in_other_case,
    no_match_error,
    sheet_of_samples,
)
from mutstore.formats.sheets.sheet import Sheet, SheetRow
from mutstore.formats.sheets.workbook import is_workbook
from mutstore.genome.dates import SampleDate
from mutstore.loaders.contract import LoadOptions

MOST_UNMATCHED_IDS_LISTED = 10_000

_NAME_A_COLUMN = "Name one with `id_column=`"


@dataclass
class SheetMatch:
    rejected: dict[str, str] = field(default_factory=dict)  # the reason, by name
    unmatched_names: list[str] = field(default_factory=list)
    unmatched_ids: list[str] = field(default_factory=list)  # the first MOST_UNMATCHED_IDS_LISTED
    unmatched_id_count: int = 0
    notes: list[str] = field(default_factory=list)
    has_dates: bool = False
    columns: list[str] = field(default_factory=list)  # those kept as metadata
    # By name, the line, the date and the cells. As one bytes object they take a fifth of the memory.
    packed_rows: dict[str, bytes] = field(default_factory=dict, repr=False)

    def get(self, name: str) -> tuple[SampleDate, dict[str, str]] | None:
        """A sample's date and metadata; None if it is unmatched or rejected."""
        if (packed := self.packed_rows.get(name)) is None:
            return None
        _, date, *cells = marshal.loads(packed)
        return SampleDate.from_iso(date), {key: cell for key, cell in zip(self.columns, cells, strict=True) if cell}


def match_sheet(
    options: LoadOptions,
    names: Collection[str],
    left_out: Collection[str] = (),
    *,
    any_case: bool = False,
    labels: Mapping[str, Sequence[str]] = {},
) -> SheetMatch:
    """Reads `options.metadata`, keeping only the rows of these names, and not the columns `left_out`.

    With `any_case`, a name without a row takes the only one that differs from it in letter case alone. `labels` are the
    headers that each name was found in.
    """
    assert options.metadata
    wanted = id_spellings(names)
    fields = cache(lambda: ids_in_fields(names, labels))
    sheet = sheet_of_samples(options.metadata, fields() | wanted if is_workbook(options.metadata) else wanted)
    dates = SheetDates(sheet, options.date_column, options.date_format)
    named_column = sheet.require(options.id_column) if options.id_column else None

    def by_fields() -> tuple[int, dict[str, str]] | None:
        return find_field_column(sheet, fields(), wanted, named_column, _NAME_A_COLUMN) if fields() else None

    in_fields = None
    try:
        id_column = _id_column(sheet, names, wanted, any_case) if named_column is None else named_column
    except InputError:
        if not (in_fields := by_fields()):
            raise
        id_column = in_fields[0]

    def match(ids: dict[str, str]) -> tuple[SheetMatch, _Rows, list[str]]:
        kept = [index for index in range(len(sheet.columns)) if index != id_column and index not in dates.columns]
        kept = [index for index in kept if sheet.columns[index] not in left_out]
        matched = SheetMatch(has_dates=bool(dates.columns), columns=[sheet.columns[index] for index in kept])
        rows = _Rows(sheet, dates, kept, id_column, labels)
        for row in sheet.rows(keep_overlong=True):
            cell = row.cells[id_column]
            if sample_id := ids.get(cell):
                rows.add(sample_id, row)
            elif cell:
                _count_unmatched(matched, cell)
        return matched, rows, _hand_out(rows, names, matched)

    if not in_fields:
        matched, rows, shared = match(wanted)
        if any(name in labels or has_fields(name) for name in matched.unmatched_names):
            in_fields = by_fields()
    if in_fields:
        id_column, cells = in_fields
        wanted |= cells
        matched, rows, shared = match(wanted)
    may_differ = any_case and matched.unmatched_names and matched.unmatched_id_count
    if recased := ids_in_other_case(sheet, matched.unmatched_names, wanted, id_column) if may_differ else {}:
        matched, rows, shared = match(wanted | recased)
    if names and len(matched.unmatched_names) == len(names):
        raise no_match_error(sheet, names, id_column)

    matched.notes = [f"ids are from the column {sheet.columns[id_column]}", dates.note(), *sheet.notes]
    if recased:
        pairs = [f"{cell} for {own}" for cell, own in recased.items()]
        matched.notes.append(f"ids that differ from a name only in letter case were taken for it: {some_of(pairs)}")
    if not left_out and (repeated := [sample_id for sample_id in rows.repeated if sample_id not in rows.faults]):
        matched.notes.append(f"ids on several rows with equal values were used once: {some_of(repeated)}")
    if shared:
        cause = "ids that begin several names, each of which counts as a sample of its own"
        matched.notes.append(f"{cause}: {some_of(shared)}. If they are one specimen, give them one name")
    if rows.short:
        cause = f"{rows.short:,} matched rows have fewer cells than the header (the first is line {rows.first_short})"
        matched.notes.append(f"{cause}; their last columns were taken as empty")
    return matched


def _id_column(sheet: Sheet, names: Collection[str], wanted: dict[str, str], any_case: bool) -> int:
    try:
        return find_id_column(sheet, names, wanted, _NAME_A_COLUMN)
    except InputError:
        if not any_case:
            raise
        return find_id_column(sheet, names, wanted | ids_in_other_case(sheet, names, wanted, None), _NAME_A_COLUMN)


class _Rows:
    """The rows of the wanted ids."""

    def __init__(
        self, sheet: Sheet, dates: SheetDates, kept: list[int], id_column: int, labels: Mapping[str, Sequence[str]]
    ) -> None:
        self._labels = labels
        # An archive's sheet has a row for each segment, which one of these tells from the sample's others.
        telling = (index for index, key in enumerate(sheet.keys) if key == "segment" or "accession" in key)
        self._of_segment = [id_column, *telling]
        self._first_segment: dict[str, list[str]] = {}
        self._sheet, self._dates, self._kept = sheet, dates, kept
        self.packed: dict[str, bytes] = {}
        self.faults: dict[str, str] = {}
        self.repeated: dict[str, None] = {}
        self.short = self.first_short = 0

    def add(self, sample_id: str, row: SheetRow) -> None:
        if sample_id in self.faults:
            return
        if fault := self._sheet.overlong(row) or self._keep(sample_id, row):
            self.faults[sample_id] = f"{self._sheet.path.name}, line {row.line}: {fault}"
            self.packed.pop(sample_id, None)
        elif row.written_cells < len(row.cells):
            self.short, self.first_short = self.short + 1, self.first_short or row.line

    def _keep(self, sample_id: str, row: SheetRow) -> str:
        """Returns what is wrong with the row, if anything is."""
        try:
            # One form for each accented letter, or a country could make two groups that look the same.
            values = [str(self._dates.of(row)), *[normalize("NFC", row.cells[index]) for index in self._kept]]
        except ValueError as error:
            return str(error)
        is_other_segment = self._is_other_segment(sample_id, row)
        if sample_id not in self.packed:
            self.packed[sample_id] = marshal.dumps([row.line, *values])
            return ""
        line, *earlier = marshal.loads(self.packed[sample_id])
        if is_other_segment and earlier[0] == values[0]:
            shared = [old if old == new else "" for old, new in zip(earlier, values, strict=True)]
            self.packed[sample_id] = marshal.dumps([line, *shared])
            return ""
        self.repeated[sample_id] = None
        columns = ["date", *[self._sheet.columns[index] for index in self._kept]]
        differing = [column for column, old, new in zip(columns, earlier, values, strict=True) if old != new]
        if differing:
            return f"the id {sample_id} is on line {line} too, with another {some_of(differing)}. Keep one of the rows"
        return ""

    def _is_other_segment(self, sample_id: str, row: SheetRow) -> bool:
        if len(self._labels.get(sample_id, ())) < 2:
            return False
        segment = [row.cells[index] for index in self._of_segment]
        return self._first_segment.setdefault(sample_id, segment) != segment


def _hand_out(rows: _Rows, names: Collection[str], matched: SheetMatch) -> list[str]:
    """Gives each name its row. Returns the ids that serve more than one name."""
    uses: defaultdict[str, int] = defaultdict(int)
    for name in names:
        sample_id = name if name in rows.packed or name in rows.faults else first_word(name)
        if sample_id in rows.packed:
            matched.packed_rows[name] = rows.packed[sample_id]
        elif sample_id in rows.faults:
            matched.rejected[name] = rows.faults[sample_id]
        else:
            matched.unmatched_names.append(name)
            continue
        if sample_id != name:
            uses[sample_id] += 1
    for ids in (rows.packed, rows.faults):
        for sample_id in ids:
            if sample_id in matched.packed_rows or sample_id in matched.rejected:
                if sample_id in uses:
                    uses[sample_id] += 1
            elif sample_id not in uses:
                _count_unmatched(matched, sample_id)
    return [sample_id for sample_id, count in uses.items() if count > 1]


def _count_unmatched(matched: SheetMatch, sample_id: str) -> None:
    matched.unmatched_id_count += 1
    if matched.unmatched_id_count <= MOST_UNMATCHED_IDS_LISTED:
        matched.unmatched_ids.append(sample_id)
