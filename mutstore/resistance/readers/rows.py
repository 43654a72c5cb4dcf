"""The rows of a list, each for one drug, with their cells tidied but the mutations not yet parsed."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from unicodedata import normalize

from mutstore.errors import InputError
from mutstore.formats.sheets.sheet import column_key
from mutstore.resistance.catalog import Meaning
from mutstore.resistance.readers.checks import MOST_MUTATIONS, TOO_MANY, naming_line
from mutstore.resistance.readers.columns import MUTATION_HEADINGS, Columns
from mutstore.resistance.readers.grades import UNGRADED, Grade, require_grade
from mutstore.resistance.readers.tables import ListTable

LONGEST_CELL = 2000  # characters

_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-") | {"\u200b": None})
_HEADINGS = {*map(column_key, MUTATION_HEADINGS)}
_WEAKEST_FIRST = (Meaning.NO_RESISTANCE, Meaning.UNCERTAIN, Meaning.RESISTANCE)


class Row(NamedTuple):
    line: int
    drug: str
    cells: dict[str, str]  # by role
    grades: tuple[tuple[str, str], ...]  # each with its column's name
    is_class: bool = False

    def grade(self) -> tuple[Grade, str]:
        """With the cell's own words. Of several grades the weakest holds, so a row counts only if all say so."""
        graded = [(require_grade(text, column, self.drug), text) for column, text in self.grades]
        return min(graded, key=lambda pair: _WEAKEST_FIRST.index(pair[0].meaning), default=(UNGRADED, ""))


def read_rows(table: ListTable, columns: Columns) -> list[Row]:
    rows: list[Row] = []
    spellings: dict[str, str] = {}  # each drug as it was first written
    for line, cells in table.rows:
        with naming_line(table.path, line):
            for row in _rows_of(table, columns, line, cells):
                drug = spellings.setdefault(row.drug.casefold().rstrip("."), row.drug)
                rows.append(row if drug == row.drug else row._replace(drug=drug))
            if len(rows) > MOST_MUTATIONS:
                raise ValueError(TOO_MANY)
    if not rows:
        raise InputError(table.path, "the sheet has no rows below its header")
    return rows


def cells_by_role(columns: Columns, cells: list[str]) -> dict[str, str]:
    by_role = {role: _tidied(cells[index]) for role, index in columns.roles.items()}
    if columns.gene and not by_role.get("gene"):
        by_role["gene"] = columns.gene
    return by_role


def _rows_of(table: ListTable, columns: Columns, line: int, cells: list[str]) -> Iterator[Row]:
    by_role = cells_by_role(columns, cells)
    of_drugs = {index: text for index in columns.drugs if (text := _tidied(cells[index]))}
    is_empty = not of_drugs if columns.drugs else not any(by_role.values())
    if is_empty or (columns.drugs and column_key(by_role.get("mutation", "")) in _HEADINGS):
        return  # a table copied from a document has spacers, and its own heading as a row
    for index, text in of_drugs.items():
        yield Row(line, columns.drugs[index], by_role, ((table.columns[index], text),))
    if columns.drugs:
        return
    grades = tuple((table.columns[index], _tidied(cells[index])) for index in columns.grades)
    drugs = [(name.strip(), role) for role in ("drug", "class") for name in re.split("[,;]", by_role.get(role, ""))]
    if not any(name for name, _ in drugs):
        raise ValueError("the row names no drug or class. Fill it in on every row, also below merged cells")
    yield from (Row(line, name, by_role, grades, role == "class") for name, role in drugs if name)


def _tidied(cell: str) -> str:
    if len(cell) > LONGEST_CELL:
        raise ValueError(f"a cell has over {LONGEST_CELL:,} characters")
    return " ".join((cell if cell.isascii() else normalize("NFKC", cell).translate(_DASHES)).split())
