"""Reads the cells of a spreadsheet workbook as text."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, time
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.formats.sheets.delimited import NumberedCells, is_code_fence

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

LARGEST_WORKBOOK = 100_000_000  # bytes; a workbook cannot be streamed

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods are zip files; xls is an OLE file
_Merges = list[tuple[tuple[int, int], tuple[int, int]]]  # the first and last cell of each, as row and column


def is_workbook(path: Path) -> bool:
    with open_bytes(path) as file:
        return file.stream.read(4) in _SIGNATURES


class Worksheet:
    """One of a workbook's worksheets. They are numbered from 0, counting only the visible ones that are not empty."""

    def __init__(self, path: Path, number: int) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        with open_bytes(path) as file:
            content = file.stream.read(LARGEST_WORKBOOK + 1)
        if len(content) > LARGEST_WORKBOOK:
            raise InputError(path, f"a workbook may have at most {LARGEST_WORKBOOK // 10**6} MB. Save it as CSV")
        try:
            book = CalamineWorkbook.from_filelike(BytesIO(content))
            shown = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
            filled = [(cells, merges) for cells, merges in (_read(book, name) for name in shown) if cells.height]
        except CalamineError as error:
            raise InputError(path, f"this is not a readable workbook ({error}). Save it as xlsx or CSV") from error
        if not filled:
            raise InputError(path, "the workbook is empty")
        self._cells, self._merges = filled[number]
        self.name = self._cells.name
        self.count = len(filled)
        self.last_row = self._cells.total_height + 1

    def records(self) -> Iterator[NumberedCells]:
        """The rows that are not empty. A cell merged downwards gives its value to each of its rows."""
        first_column = self._cells.start[1] if self._cells.start else 0
        merges_from = defaultdict(list)
        for (top, left), (bottom, _) in self._merges:
            if 0 <= left - first_column < self._cells.width:
                merges_from[top].append((left - first_column, bottom))
        merged: dict[int, tuple[str, int]] = {}  # by column, the latest merged value and its last row
        for row, values in enumerate(self._cells.iter_rows()):
            cells = list(map(_text, values))
            merged |= {column: (cells[column], bottom) for column, bottom in merges_from.get(row, ())}
            if any(cells) and not is_code_fence("\t".join(cells)):
                for column, (value, bottom) in merged.items():
                    if row <= bottom:
                        cells[column] = value
                yield row + 1, cells


def _read(book: "CalamineWorkbook", name: str) -> tuple["CalamineSheet", _Merges]:
    from python_calamine import MergedCellsNotSupported

    try:
        cells = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in ods
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return cells, cells.merged_cell_ranges


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        # A spreadsheet shows 15 digits; those beyond are the rounding of its arithmetic.
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    return value.isoformat() if isinstance(value, date | time) else str(value).strip()
