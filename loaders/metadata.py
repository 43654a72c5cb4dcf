"""Finds each sample's row in a metadata sheet, and reads its date and metadata from it.

A row's id may be the sample's name, the first word of that, or one field of a FASTA header such as its accession.
"""

import marshal
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from unicodedata import normalize

from mutstore.errors import InputError, some_of
from mutstore.formats.control_marks import kinds_by_name, kinds_by_sheet, telling_cells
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
    """The rows that were found for some samples, and what was left over on either side."""

    rejected: dict[str, str] = field(default_factory=dict)  # by sample, what is wrong with its row
    unmatched_names: list[str] = field(default_factory=list)  # samples without a row
    unmatched_ids: list[str] = field(default_factory=list)  # rows without a sample, up to MOST_UNMATCHED_IDS_LISTED
    unmatched_id_count: int = 0
    notes: list[str] = field(default_factory=list)
    has_dates: bool = False
    columns: list[str] = field(default_factory=list)  # those kept as metadata
    # By sample, the row's line number, date and cells. Marshalled into bytes, they take a fifth of the memory.
    packed_rows: dict[str, bytes] = field(default_factory=dict, repr=False)

    def get(self, name: str) -> tuple[SampleDate, dict[str, str]] | None:
        """A sample's date and metadata; None if it is unmatched or rejected."""
        if (packed := self.packed_rows.get(name)) is None:
            return None
        _, date, *cells = marshal.loads(packed)
        return SampleDate.from_iso(date), {key: cell for key, cell in zip(self.columns, cells, strict=True) if cell}

    def add_unmatched_id(self, sample_id: str) -> None:
        self.unmatched_id_count += 1
        if self.unmatched_id_count <= MOST_UNMATCHED_IDS_LISTED:
            self.unmatched_ids.append(sample_id)


def match_sheet(
    options: LoadOptions,
    names: Collection[str],
    left_out: Collection[str] = (),
    *,
    any_case: bool = False,
    labels: Mapping[str, Sequence[str]] = {},
) -> SheetMatch:
    """Read the rows of these samples from the sheet `options.metadata`, without the columns `left_out`.

    With `any_case`, a name without a row takes the only id that differs from it in letter case alone. `labels` gives
    the whole headers that each name was taken from.
    """
    assert options.metadata
    spellings = id_spellings(names)  # from each cell that would match, to the id that it stands for
    header_fields = cache(lambda: ids_in_fields(names, labels))
    sought = header_fields() | spellings if is_workbook(options.metadata) else spellings
    sheet = sheet_of_samples(options.metadata, sought)
    dates = SheetDates(sheet, options.date_column, options.date_format)
    named_column = sheet.require(options.id_column) if options.id_column else None

    def column_of_header_fields() -> tuple[int, dict[str, str]] | None:
        """A column that holds one field of the samples' headers, with the id that each of its cells stands for."""
        if not header_fields():
            return None
        return find_field_column(sheet, header_fields(), spellings, named_column, _NAME_A_COLUMN)

    def match(ids: dict[str, str]) -> tuple[SheetMatch, _MatchedRows, list[str]]:
        """One pass over the sheet."""
        kept = [
            index
            for index, column in enumerate(sheet.columns)
            if index != id_column and index not in dates.columns and column not in left_out
        ]
        matched = SheetMatch(has_dates=bool(dates.columns), columns=[sheet.columns[index] for index in kept])
        rows = _MatchedRows(sheet, dates, kept, id_column, labels)
        for row in sheet.rows(keep_overlong=True):
            cell = row.cells[id_column]
            if sample_id := ids.get(cell):
                rows.add(sample_id, row)
            elif cell:
                matched.add_unmatched_id(cell)
        return matched, rows, _assign_rows(rows, names, matched)

    # First by whole names and their first words. Where that leaves samples out, by a field of their headers.
    field_column = None
    try:
        id_column = _find_id_column(sheet, names, spellings, any_case) if named_column is None else named_column
    except InputError:
        field_column = column_of_header_fields()
        if not field_column:
            raise
    else:
        matched, rows, shared_ids = match(spellings)
        if any(name in labels or has_fields(name) for name in matched.unmatched_names):
            field_column = column_of_header_fields()
    if field_column:
        id_column, field_spellings = field_column
        spellings |= field_spellings
        matched, rows, shared_ids = match(spellings)

    # Last by ids that differ only in letter case.
    other_case: dict[str, str] = {}
    if any_case and matched.unmatched_names and matched.unmatched_id_count:
        other_case = ids_in_other_case(sheet, matched.unmatched_names, spellings, id_column)
    if other_case:
        matched, rows, shared_ids = match(spellings | other_case)
    if names and len(matched.unmatched_names) == len(names):
        raise no_match_error(sheet, names, id_column)

    matched.notes = [f"ids are from the column {sheet.columns[id_column]}", dates.note(), *sheet.notes]
    if other_case:
        pairs = [f"{cell} for {name}" for cell, name in other_case.items()]
        matched.notes.append(f"ids that differ from a name only in letter case were taken for it: {some_of(pairs)}")
    repeated = [sample_id for sample_id in rows.repeated if sample_id not in rows.faults]
    if repeated and not left_out:  # a sheet that lists FASTQ files has a row for each lane, so repeats are expected
        matched.notes.append(f"ids on several rows with equal values were used once: {some_of(repeated)}")
    if shared_ids:
        cause = "ids that begin several names, each of which counts as a sample of its own"
        matched.notes.append(f"{cause}: {some_of(shared_ids)}. If they are one specimen, give them one name")
    if rows.short_count:
        cause = f"{rows.short_count:,} matched rows have fewer cells than the header"
        matched.notes.append(
            f"{cause} (the first is line {rows.first_short_line}); their last columns were taken as empty"
        )
    return matched


def controls_among(names: Collection[str], others: int, options: LoadOptions) -> set[str]:
    """The controls among the samples that have nothing to load, in a load with so many others."""
    cells = {}
    if options.metadata:
        with suppress(InputError):  # it has none of these, or a fault that the load reports later
            matched = match_sheet(options, names, any_case=True)
            cells = {name: telling_cells(row[1]) for name in names if (row := matched.get(name))}
    stated = kinds_by_sheet(cells, len(names) + others)
    named, _ = kinds_by_name(names, len(names) + others)
    return {name for name, kind in (named | stated).items() if kind}


def _find_id_column(sheet: Sheet, names: Collection[str], spellings: dict[str, str], any_case: bool) -> int:
    try:
        return find_id_column(sheet, names, spellings, _NAME_A_COLUMN)
    except InputError:
        if not any_case:
            raise
        return find_id_column(
            sheet, names, spellings | ids_in_other_case(sheet, names, spellings, None), _NAME_A_COLUMN
        )


class _MatchedRows:
    """Collects the rows whose ids match a sample, and checks each against earlier rows of the same id."""

    def __init__(
        self, sheet: Sheet, dates: SheetDates, kept: list[int], id_column: int, labels: Mapping[str, Sequence[str]]
    ) -> None:
        self._sheet = sheet
        self._dates = dates
        self._kept = kept
        self._labels = labels
        # A sheet from an archive has a row for each segment. These columns tell a sample's segments apart.
        self._segment_columns = [id_column]
        self._segment_columns += [
            index for index, key in enumerate(sheet.keys) if key == "segment" or "accession" in key
        ]
        self._first_segment: dict[str, list[str]] = {}
        self.packed: dict[str, bytes] = {}  # by id, as in `SheetMatch.packed_rows`
        self.faults: dict[str, str] = {}  # by id, why its rows cannot be used
        self.repeated: dict[str, None] = {}  # the ids that have several rows, in order
        self.short_count = 0
        self.first_short_line = 0

    def add(self, sample_id: str, row: SheetRow) -> None:
        if sample_id in self.faults:
            return
        if fault := self._sheet.overlong(row) or self._keep(sample_id, row):
            self.faults[sample_id] = f"{self._sheet.path.name}, line {row.line}: {fault}"
            self.packed.pop(sample_id, None)
        elif row.written_cells < len(row.cells):
            self.short_count += 1
            self.first_short_line = self.first_short_line or row.line

    def _keep(self, sample_id: str, row: SheetRow) -> str:
        """Store the row, or return what is wrong with it. Of the rows of several segments, only equal values stay."""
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
        segment = [row.cells[index] for index in self._segment_columns]
        return self._first_segment.setdefault(sample_id, segment) != segment


def _assign_rows(rows: _MatchedRows, names: Collection[str], matched: SheetMatch) -> list[str]:
    """Give each sample its row, by its whole name or else its first word. Returns the ids that serve several."""
    uses: defaultdict[str, int] = defaultdict(int)  # of the ids that are the first word of a name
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
    for sample_id in chain(rows.packed, rows.faults):
        is_whole_name = sample_id in matched.packed_rows or sample_id in matched.rejected
        if is_whole_name and sample_id in uses:
            uses[sample_id] += 1
        elif not is_whole_name and sample_id not in uses:
            matched.add_unmatched_id(sample_id)
    return [sample_id for sample_id, count in uses.items() if count > 1]
