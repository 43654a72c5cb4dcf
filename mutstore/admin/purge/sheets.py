"""Takes purged samples' rows out of a stored sample sheet (CSV or TSV), and keeps every other row."""

from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

from mutstore.admin.purge.redaction import SampleMentions
from mutstore.errors import InputError
from mutstore.formats.input_files import open_text
from mutstore.formats.sheets.sheet import Sheet, SheetRow
from mutstore.formats.sheets.workbook import is_workbook

_ID_KEYS = ("sampleid", "sample", "samplename", "seqname", "strain")


class SheetRows(NamedTuple):
    """Where the purged samples are in a sheet."""

    ids: set[str]  # the purged samples that have a row
    starts: dict[int, bool]  # each line that begins a run of rows to delete (True) or to keep (False)


def find_rows(path: Path, mentions: SampleMentions, others: Collection[str]) -> SheetRows | None:
    """None unless the file is a text table with a column of sample ids. `others` are the samples that stay."""
    with suppress(InputError):
        if is_workbook(path):
            return None
        sheet = Sheet(path)
        column = _id_column(sheet, mentions, others)
        if column is None:
            return None
        names = mentions.ids - mentions.numbers
        if any(heading in names for index, heading in enumerate(sheet.columns) if index != column):
            return None  # a sample has a column here, so deleting rows would not remove it
        rows = SheetRows(set(), {})
        was_purged = False
        # The header counts as a row, since a plain list of names has none.
        for row in chain([SheetRow(sheet.header_line, sheet.columns, 0)], sheet.rows(keep_overlong=True)):
            is_purged = row.cells[column] in mentions.ids
            if is_purged != was_purged:
                rows.starts[row.line] = is_purged
            was_purged = is_purged
            if is_purged:
                rows.ids.add(row.cells[column])
        return rows
    return None


def copy_without_rows(source: Path, target: Path, rows: SheetRows, mentions: SampleMentions) -> None:
    """Also blanks mentions in the rows that stay. The target's name sets its compression."""
    is_purged = False
    with open_text(source) as lines, xopen(target, "wb", threads=0) as out:
        for number, line in enumerate(lines, 1):
            is_purged = rows.starts.get(number, is_purged)
            if not is_purged:
                out.write(mentions.blanked(line, "purged").encode())  # not "[purged]", which would be read as a list


def _id_column(sheet: Sheet, mentions: SampleMentions, others: Collection[str]) -> int | None:
    """The column of sample ids: the one that is named so, or else the one with the most known samples.

    A column of chromosomes or bases can hold a name such as 7 or A by chance. So a column without such a heading needs
    a distinctive name in it, or a different sample in every row.
    """
    if "sampleid" in sheet.keys:
        return sheet.keys.index("sampleid")
    ids_by_column: list[set[str]] = [set() for _ in sheet.columns]
    row_count = 0
    for row in sheet.rows(keep_overlong=True):
        row_count += 1
        for ids, cell in zip(ids_by_column, row.cells, strict=False):
            if cell in mentions.ids or cell in others:
                ids.add(cell)
    distinctive = mentions.unmistakable().ids
    candidates = [
        (key in _ID_KEYS, len(ids), -column)
        for column, (key, ids) in enumerate(zip(sheet.keys, ids_by_column, strict=True))
        if ids and (key in _ID_KEYS or ids & distinctive or (len(ids) == row_count and not ids & mentions.numbers))
    ]
    return -max(candidates)[2] if candidates else None
