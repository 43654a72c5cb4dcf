"""Finds the worksheet and the column that name the samples."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from mutstore.errors import InputError
from mutstore.formats.fasta import ACCESSION, ISOLATE_ID, ids_in_header, without_version
from mutstore.formats.sheets.sheet import Sheet, first_sheet

_USUAL_ID = re.compile(r"(sample|specimen|seq|sequence|isolate|virus|strain)?(id|name)?|.*accession.*")


def id_spellings(names: Collection[str]) -> dict[str, str]:
    """Each cell that would match some name, and the id as the name spells it. macOS writes accents apart."""
    ids = {spelling: spelling for name in names for spelling in (name, first_word(name)) if spelling}
    for own in [own for own in ids if not own.isascii()]:
        ids.setdefault(normalize("NFC", own), own)
        ids.setdefault(normalize("NFD", own), own)
    return ids


def sheet_of_samples(path: Path, wanted: dict[str, str]) -> Sheet:
    def names_a_sample(sheet: Sheet) -> bool:
        return any(not wanted.keys().isdisjoint(row.cells) for row in sheet.rows(keep_overlong=True))

    return first_sheet(path, names_a_sample)


def ids_in_other_case(
    sheet: Sheet, names: Collection[str], wanted: dict[str, str], column: int | None
) -> dict[str, str]:
    """Cells that differ only in letter case from an id of these names, where no other cell or id does.

    Without a column, those of every column.
    """
    fitting: dict[str, set[str]] = {own.casefold(): set() for own in id_spellings(names)}
    for row in sheet.rows(keep_overlong=True):
        for cell in row.cells if column is None else [row.cells[column]]:
            if (cells := fitting.get(cell.casefold())) is not None:
                cells.add(cell)
    owners: defaultdict[str, set[str]] = defaultdict(set)
    for spelling, own in wanted.items():
        if fitting.get(key := spelling.casefold()):
            owners[key].add(own)
    return {min(fitting[key]): min(ids) for key, ids in owners.items() if len(ids) == len(fitting[key]) == 1}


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
            raise no_match_error(sheet, names, None)
        return 0
    scores = {
        column: (sum(name in ids or first_word(name) in ids for name in names), sum(name in ids for name in names))
        for column, ids in sorted(lines.items())
    }
    return _one_of(sheet, [column for column, score in scores.items() if score == max(scores.values())], lines, remedy)


def _one_of(sheet: Sheet, best: list[int], lines: Mapping[int, dict[str, int]], remedy: str) -> int:
    best = [column for column in best if is_named_as_id(sheet, column)] or best
    if any(lines[column] != lines[best[0]] for column in best):
        columns = " and ".join(sheet.columns[column] for column in best)
        cause = f"the columns {columns} match equally many samples, but on different rows. {remedy}"
        raise InputError(sheet.path, cause, sheet.header_line)
    return best[0]


def has_fields(name: str) -> bool:
    """Whether a sheet may have an id for it that is neither the name nor its first word."""
    return "|" in name or "(" in name or bool(ACCESSION.fullmatch(first_word(name)))


def ids_in_fields(names: Collection[str], labels: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each field of a name or of its headers, with that name. One that several share, such as a country, is no id."""
    owners: dict[str, str] = {}
    for name in names:
        for header in (name, *labels.get(name, ())) if name in labels or has_fields(name) else ():
            for field in ids_in_header(header):
                for key in _spellings(field):
                    owners[key] = name if owners.get(key, name) == name else ""
    for name in names:
        if owners.get(name, name) != name:
            del owners[name]
    return {field: name for field, name in owners.items() if name}


def _spellings(field: str) -> tuple[str, ...]:
    """An accession may have its version on one side only. A dot at the end stands for any."""
    if not (accession := ACCESSION.fullmatch(field)):
        return (field,)
    return field, (f"{field}." if accession["bare"] == field else accession["bare"])


def find_field_column(
    sheet: Sheet, fields: dict[str, str], wanted: dict[str, str], column: int | None, remedy: str
) -> tuple[int, dict[str, str]] | None:
    """The column that matches most samples, whole or by a field, and its cells that are fields, with their samples."""
    columns = range(len(sheet.columns)) if column is None else [column]
    # Elsewhere a field may be a lineage or a place that only one sample of the load has.
    of_ids = {index for index in columns if is_named_as_id(sheet, index)} or {columns[0]}
    cells: defaultdict[int, dict[str, str]] = defaultdict(dict)
    whole: defaultdict[int, set[str]] = defaultdict(set)
    lines: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for row in sheet.rows(keep_overlong=True):
        for index in columns:
            if name := wanted.get(cell := row.cells[index]):
                lines[index].setdefault(fields.get(name, name), row.line)
                whole[index].add(name)
                continue
            name = fields.get(cell) or ("." in cell and fields.get(f"{without_version(cell)}.")) or ""
            if name and (index in of_ids or cell.count("/") > 2 or ISOLATE_ID.fullmatch(cell)):
                cells[index][cell] = name
                lines[index].setdefault(name, row.line)
    if not cells:
        return None
    most = max(map(len, lines.values()))
    best = _one_of(sheet, [index for index in sorted(lines) if len(lines[index]) == most], lines, remedy)
    return best, {cell: name for cell, name in cells[best].items() if name not in whole[best]}


def is_named_as_id(sheet: Sheet, column: int) -> bool:
    return bool(sheet.keys[column] and _USUAL_ID.fullmatch(sheet.keys[column]))


def no_match_error(sheet: Sheet, names: Collection[str], column: int | None) -> InputError:
    where = "no column" if column is None else f"no row of column {sheet.columns[column]}"
    if column is None:
        column = next((index for index in range(len(sheet.columns)) if is_named_as_id(sheet, index)), 0)
    ids = ", ".join(repr(row.cells[column][:80]) for row in islice(sheet.rows(keep_overlong=True), 3))
    if not ids:
        return InputError(sheet.path, "the sheet has no rows below its header", sheet.header_line)
    cause = (
        f"{where} holds a sample's name. The samples are named like {', '.join(map(repr, islice(names, 3)))}, "
        f"and column {sheet.columns[column]} has {ids}. An id must equal a name, its first word or a field"
    )
    return InputError(sheet.path, cause)
