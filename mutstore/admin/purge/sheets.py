"""Takes samples' rows out of a stored table, and leaves every other line as it is."""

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
    ids: set[str]  # those of the purged samples that have a row
    starts: dict[int, bool]  # the lines at which rows begin to go, or to stay


def find_rows(path: Path, mentions: SampleMentions, others: Collection[str]) -> SheetRows | None:
    """None unless this is text with a row for each sample. `others` are the ids of the samples that stay."""
    with suppress(InputError):
        if is_workbook(path):
            return None
        sheet = Sheet(path)
        column = _id_column(sheet, mentions, others)
        if column is None or any(
            name in mentions.ids - mentions.numbers for n, name in enumerate(sheet.columns) if n != column
        ):
            return None
        rows, goes = SheetRows(set(), {}), False
        # A plain list has no header.
        for row in chain([SheetRow(sheet.header_line, sheet.columns, 0)], sheet.rows(keep_overlong=True)):
            if goes != (goes := row.cells[column] in mentions.ids):
                rows.starts[row.line] = goes
            if goes:
                rows.ids.add(row.cells[column])
        return rows
    return None


def copy_without_rows(source: Path, target: Path, rows: SheetRows, mentions: SampleMentions) -> None:
    """The target's name sets its compression."""
    goes = False
    with open_text(source) as lines, xopen(target, "wb", threads=0) as out:
        for number, line in enumerate(lines, 1):
            if not (goes := rows.starts.get(number, goes)):
                out.write(mentions.blanked(line, "purged").encode())  # a cell that opens with [ would be a list


def _id_column(sheet: Sheet, mentions: SampleMentions, others: Collection[str]) -> int | None:
    """The one that is named so, or else has the most samples. A column of chromosomes or bases may look like one."""
    if "sampleid" in sheet.keys:
        return sheet.keys.index("sampleid")
    found: list[set[str]] = [set() for _ in sheet.columns]
    count = 0
    for row in sheet.rows(keep_overlong=True):
        count += 1
        for known, cell in zip(found, row.cells, strict=False):
            if cell in mentions.ids or cell in others:
                known.add(cell)
    clear = mentions.unmistakable().ids
    likely = [
        (key in _ID_KEYS, len(known), -column)
        for column, (key, known) in enumerate(zip(sheet.keys, found, strict=True))
        if known and (key in _ID_KEYS or known & clear or (len(known) == count and not known & mentions.numbers))
    ]
    return -max(likely)[2] if likely else None
