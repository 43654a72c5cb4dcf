"""Finds the worksheet and the column that name the samples, by looking for the samples' names in its cells.

A cell matches a sample if it is the name or its first word: `spellings` maps each such cell to that id. Failing that, a
cell may match a field of the sample's FASTA header, such as the accession between two | signs.
"""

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
    """Maps each cell that would match a sample to its id: the name, or the name's first word.

    Accented letters are listed both composed and decomposed, since macOS writes file names in the second way.
    """
    ids = {spelling: spelling for name in names for spelling in (name, first_word(name)) if spelling}
    for sample_id in [sample_id for sample_id in ids if not sample_id.isascii()]:
        ids.setdefault(normalize("NFC", sample_id), sample_id)
        ids.setdefault(normalize("NFD", sample_id), sample_id)
    return ids


def sheet_of_samples(path: Path, spellings: dict[str, str]) -> Sheet:
    """The first worksheet that names one of the samples."""

    def names_a_sample(sheet: Sheet) -> bool:
        return any(not spellings.keys().isdisjoint(row.cells) for row in sheet.rows(keep_overlong=True))

    return first_sheet(path, names_a_sample)


def ids_in_other_case(
    sheet: Sheet, names: Collection[str], spellings: dict[str, str], column: int | None
) -> dict[str, str]:
    """Maps cells to the ids of these names from which they differ only in letter case.

    A pair counts only if no other cell or id is alike too. Without a `column`, every column is searched.
    """
    fitting: dict[str, set[str]] = {sample_id.casefold(): set() for sample_id in id_spellings(names)}
    for row in sheet.rows(keep_overlong=True):
        for cell in row.cells if column is None else [row.cells[column]]:
            if (cells := fitting.get(cell.casefold())) is not None:
                cells.add(cell)
    owners: defaultdict[str, set[str]] = defaultdict(set)
    for spelling, sample_id in spellings.items():
        key = spelling.casefold()
        if fitting.get(key):
            owners[key].add(sample_id)
    return {min(fitting[key]): min(ids) for key, ids in owners.items() if len(ids) == len(fitting[key]) == 1}


def first_word(name: str) -> str:
    return next(iter(name.split(maxsplit=1)), name)


def find_id_column(sheet: Sheet, names: Collection[str], spellings: dict[str, str], remedy: str) -> int:
    """The column that matches most names. Of equals, the one that matches most of them whole.

    `remedy` ends the message if that still leaves a tie.
    """
    lines: defaultdict[int, dict[str, int]] = defaultdict(dict)  # by column, the first line of each id
    for row in sheet.rows(keep_overlong=True):
        if not spellings.keys().isdisjoint(row.cells):
            for column, cell in enumerate(row.cells):
                if cell in spellings:
                    lines[column].setdefault(spellings[cell], row.line)
    if not lines:
        if names:
            raise no_match_error(sheet, names, None)
        return 0
    scores = {
        column: (sum(name in ids or first_word(name) in ids for name in names), sum(name in ids for name in names))
        for column, ids in sorted(lines.items())
    }
    return _break_tie(
        sheet, [column for column, score in scores.items() if score == max(scores.values())], lines, remedy
    )


def _break_tie(sheet: Sheet, best: list[int], lines: Mapping[int, dict[str, int]], remedy: str) -> int:
    """Settles a tie in favour of a column that is named like an id.

    Raises if the choice would change a sample's row.
    """
    best = [column for column in best if is_named_as_id(sheet, column)] or best
    if any(lines[column] != lines[best[0]] for column in best):
        columns = " and ".join(sheet.columns[column] for column in best)
        cause = f"the columns {columns} match equally many samples, but on different rows. {remedy}"
        raise InputError(sheet.path, cause, sheet.header_line)
    return best[0]


def has_fields(name: str) -> bool:
    """Whether a sheet may know the sample by an id that is neither its name nor its first word."""
    return "|" in name or "(" in name or bool(ACCESSION.fullmatch(first_word(name)))


def ids_in_fields(names: Collection[str], labels: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Maps each field of a sample's name, or of its FASTA headers in `labels`, to the sample.

    A field that several samples share, such as a country, is no id and is left out.
    """
    owners: dict[str, str] = {}
    for name in names:
        if name not in labels and not has_fields(name):
            continue
        for header in (name, *labels.get(name, ())):
            for field in ids_in_header(header):
                for key in _field_keys(field):
                    owners[key] = name if owners.get(key, name) == name else ""
    for name in names:
        if owners.get(name, name) != name:
            del owners[name]
    return {field: name for field, name in owners.items() if name}


def _field_keys(field: str) -> tuple[str, ...]:
    """The keys under which a field is found. An accession may have its version in the sheet only, or in the name only.

    A key that ends in a dot stands for any version.
    """
    accession = ACCESSION.fullmatch(field)
    if not accession:
        return (field,)
    return field, (f"{field}." if accession["bare"] == field else accession["bare"])


def find_field_column(
    sheet: Sheet, fields: dict[str, str], spellings: dict[str, str], column: int | None, remedy: str
) -> tuple[int, dict[str, str]] | None:
    """The column that matches most samples, whole or by one of their `fields`. None if no cell is a field.

    With it come those of its cells that are fields, each mapped to its sample.
    """
    columns = range(len(sheet.columns)) if column is None else [column]
    # In other columns only a strain name or an EPI_ISL id counts. Any other match there
    # may be a lineage or a place that only one sample of the load has.
    id_like_columns = {index for index in columns if is_named_as_id(sheet, index)} or {columns[0]}
    cells: defaultdict[int, dict[str, str]] = defaultdict(dict)
    whole: defaultdict[int, set[str]] = defaultdict(set)
    lines: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for row in sheet.rows(keep_overlong=True):
        for index in columns:
            cell = row.cells[index]
            if name := spellings.get(cell):
                lines[index].setdefault(fields.get(name, name), row.line)
                whole[index].add(name)
                continue
            name = fields.get(cell) or ("." in cell and fields.get(f"{without_version(cell)}.")) or ""
            if name and (index in id_like_columns or cell.count("/") > 2 or ISOLATE_ID.fullmatch(cell)):
                cells[index][cell] = name
                lines[index].setdefault(name, row.line)
    if not cells:
        return None
    most = max(map(len, lines.values()))
    best = _break_tie(sheet, [index for index in sorted(lines) if len(lines[index]) == most], lines, remedy)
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
