"""Finds the worksheet and the column that name the samples."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import chain, islice
from pathlib import Path

from mutstore.errors import InputError
from mutstore.formats.sheet import Sheet

_USUAL_ID = re.compile(r"(sample|specimen|seq|sequence|isolate|virus|strain)?(id|name)?|.*accession.*")


def wanted_ids(names: Collection[str]) -> dict[str, str]:
    """Each id that would match some name. It is its own value, so that a row need not keep a copy."""
    return {spelling: spelling for name in names for spelling in (name, first_word(name)) if spelling}


def sheet_of_samples(path: Path, wanted: dict[str, str]) -> Sheet:
    """Of several worksheets, the first that names a sample: a workbook often opens with instructions."""
    first = Sheet(path)
    if first.worksheet_count > 1:
        for sheet in chain([first], (Sheet(path, number) for number in range(1, first.worksheet_count))):
            if any(not wanted.keys().isdisjoint(row.cells) for row in sheet.rows(keep_overlong=True)):
                return sheet
    return first


def first_word(name: str) -> str:
    return next(iter(name.split(maxsplit=1)), name)


def find_id_column(sheet: Sheet, names: Collection[str], wanted: dict[str, str], remedy: str) -> int:
    """The column that matches most names; of equals, the one that matches most of them whole."""
    lines: defaultdict[int, dict[str, int]] = defaultdict(dict)  # by column, where each wanted id first is
    for row in sheet.rows(keep_overlong=True):
        if not wanted.keys().isdisjoint(row.cells):
            for column, cell in enumerate(row.cells):
                if cell in wanted:
                    lines[column].setdefault(wanted[cell], row.line)
    if not lines:
        if names:
            raise no_match(sheet, names, None)
        return 0
    scores = {
        column: (sum(name in ids or first_word(name) in ids for name in names), sum(name in ids for name in names))
        for column, ids in sorted(lines.items())
    }
    best = [column for column, score in scores.items() if score == max(scores.values())]
    best = [column for column in best if _is_named_as_id(sheet, column)] or best
    if any(lines[column] != lines[best[0]] for column in best):
        columns = " and ".join(sheet.columns[column] for column in best)
        cause = f"the columns {columns} match equally many samples, but on different rows. {remedy}"
        raise InputError(sheet.path, cause, sheet.header_line)
    return best[0]


def _is_named_as_id(sheet: Sheet, column: int) -> bool:
    return bool(sheet.keys[column] and _USUAL_ID.fullmatch(sheet.keys[column]))


def no_match(sheet: Sheet, names: Collection[str], column: int | None) -> InputError:
    where = "no column" if column is None else f"no row of column {sheet.columns[column]}"
    if column is None:
        column = next((index for index in range(len(sheet.columns)) if _is_named_as_id(sheet, index)), 0)
    ids = ", ".join(repr(row.cells[column][:80]) for row in islice(sheet.rows(keep_overlong=True), 3))
    if not ids:
        return InputError(sheet.path, "the sheet has no rows below its header", sheet.header_line)
    cause = (
        f"{where} holds a sample's name. The samples are named like {', '.join(map(repr, islice(names, 3)))}, "
        f"and column {sheet.columns[column]} has {ids}. An id must equal a whole name or its first word"
    )
    return InputError(sheet.path, cause)
