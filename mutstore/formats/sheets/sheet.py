"""Reads a table with named columns, as people save one: delimited text or a workbook. Every cell is text.

`Sheet` works out the layout from the top of the file, with the functions below it: the separator, which row is the
header, and whether R put a row name in front of each row.
"""

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.input_files import ByteRange, as_utf8_text, lines_of, open_bytes
from mutstore.formats.sheets.delimited import NumberedCells, split_records
from mutstore.formats.sheets.workbook import Worksheet, is_workbook

_MOST_ROWS_ABOVE_HEADER = 50

_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")
_QUOTED_NAMES = re.compile(r'"[^"]*"([\t,;| ])"[^"]+"(?:\1"[^"]*")*\s*')  # as R writes them, by default with spaces
_ID_HEADING = re.compile(r"#[\W_]*sample[\W_]*id[\W_]*", re.IGNORECASE)

# The header and the separator are worked out from this much of the top of the file.
_HEAD_LINES = 200
_HEAD_CHARACTERS = 1 << 20

_UNNAMED_COLUMN = (
    "each row has one cell more than the header: a row name, as R's write.table puts first, or a stray separator. "
    "Write the table with row.names=FALSE, or name every column and put quotes around a value that holds the separator"
)


class SheetRow(NamedTuple):
    line: int
    cells: list[str]  # one for each column; those that the line lacks are empty
    written_cells: int  # how many the line has. With more than there are columns, they may be out of place


class Sheet:
    """A table's `columns` and `rows`, with `notes` for the user. It holds no file open: `rows` reads from the top."""

    def __init__(self, path: Path, worksheet: int = 0) -> None:
        if path.exists() and not path.is_file():
            raise InputError(path, "a sheet must be a file, not a folder or a pipe")
        self.path = path
        self.notes: list[str] = []
        self.share_read: Callable[[], float] = lambda: 0.0  # the progress of `rows`, from 0 to 1
        self._worksheet = Worksheet(path, worksheet) if is_workbook(path) else None
        self.worksheet_count = self._worksheet.count if self._worksheet else 1
        lines = [] if self._worksheet else self._head_lines()
        if self._worksheet:
            head = list(islice(self._worksheet.records(), _HEAD_LINES))
            if self.worksheet_count > 1:
                self.notes.append(f"only the worksheet '{self._worksheet.name}' was read")
        else:
            self._separator = _separator_of(lines)
            head = list(split_records(lines, self._separator))
        if not head:
            raise InputError(path, "the file is empty")
        head = head[_header_index(head) :]
        self.header_line, self.header = head[0]
        self._written_header = self.header
        self._row_names = _possible_row_names(head)
        self._may_be_shifted = bool(self._row_names) and not _are_quoted(lines, head)
        if not (self._may_be_shifted or _are_row_numbers(self._row_names)):
            self.header = ["row name", *self.header]
        self._name_columns()

    def find(self, *names: str) -> int | None:
        """The index of the column with the first of these names that the sheet has, in any case and punctuation."""
        for name in names:
            alike = [index for index, key in enumerate(self.keys) if key == column_key(name)]
            if len(alike) == 1:
                return alike[0]
            exact = [index for index, column in enumerate(self.columns) if column == name]
            if exact and (not alike or self.header.count(name) == 1):
                return exact[0]
            if alike:
                places = " and ".join(str(index + 1) for index in alike)
                raise InputError(self.path, f"columns {places} are both named {name}. Rename one", self.header_line)
        return None

    def require(self, name: str) -> int:
        index = self.find(name)
        if index is None:
            cause = f"no column is named {name}. The columns are {some_of(self.columns, 20)}"
            raise InputError(self.path, cause, self.header_line)
        return index

    def rows(self, *, keep_overlong: bool = False, span: ByteRange | None = None) -> Iterator[SheetRow]:
        """The rows below the header, without empty ones and repeats of the header.

        A row with more cells than the header is an error, unless the caller keeps it and asks `overlong` of each row.
        """
        width = len(self.columns)
        header = self.header
        header_line = self.header_line
        if self._may_be_shifted:
            raise InputError(self.path, _UNNAMED_COLUMN, header_line)
        for line, cells in self.records(span):
            if line <= header_line or cells == self._written_header:
                continue
            if self._row_names:
                if len(cells) != len(self._written_header) + 1:
                    raise InputError(self.path, "the row has another number of cells than those above it", line)
                cells = cells[-len(header) :]  # R's own numbering says nothing
            cell_count = len(cells)
            if cell_count > width:
                cell_count = cell_count if cell_count > len(header) and any(cells[width:]) else width
                del cells[width:]
                if not any(cells):
                    continue
            elif cell_count < width:
                cells += [""] * (width - cell_count)
            row = SheetRow(line, cells, cell_count)
            if cell_count > width and not keep_overlong:
                raise InputError(self.path, self.overlong(row), line)
            yield row

    def overlong(self, row: SheetRow) -> str:
        """What is wrong with a row that has too many cells; empty for any other row."""
        if row.written_cells <= len(self.columns):
            return ""
        counts = f"the row has {row.written_cells} cells and the header has {len(self.header)}"
        return f"{counts}. Name every column, and put quotes around a value that holds the separator"

    def padded_lines(self) -> list[int]:
        """The lines of text, from the header on, that have a cell with spaces around it."""
        if self._worksheet:
            return []
        lines = islice(enumerate(self._lines(), 1), self.header_line - 1, None)
        rows = ((number, line.rstrip("\r\n").split(self._separator)) for number, line in lines if line.strip())
        return [number for number, cells in rows if any(map(_is_padded, _outside_quotes(cells)))]

    def _name_columns(self) -> None:
        """Gives every column a distinct name. A column with none is numbered."""
        names = list(self.header)
        while not names[-1]:
            names.pop()
        names[0] = names[0].lstrip("# ") or names[0]
        names = [name or f"column {number}" for number, name in enumerate(names, 1)]
        self.keys = [column_key(name) for name in names]
        self.columns: list[str] = []
        taken = set(names)
        copies = Counter[str]()
        for name in names:
            copies[name] += 1
            unique = name
            while copies[name] > 1 and unique in taken:
                unique = f"{name} ({copies[name]})"
                if unique in taken:
                    copies[name] += 1
            if unique != name:
                self.notes.append(f"more than one column is named {name}; a later one is kept as '{unique}'")
            taken.add(unique)
            self.columns.append(unique)

    def records(self, span: ByteRange | None = None) -> Iterator[NumberedCells]:
        """Every row that has anything in it, as wide as it was written."""
        if (worksheet := self._worksheet) is None:
            yield from split_records(self._lines(span), self._separator, span.before + 1 if span else 1)
            return
        line = 0
        self.share_read = lambda: line / worksheet.last_row
        for line, cells in worksheet.records():
            yield line, cells

    def _lines(self, span: ByteRange | None = None) -> Generator[str, None, None]:
        with open_bytes(self.path, span) as file, as_utf8_text(self.path, file) as text:
            outer = self.share_read
            self.share_read = file.share_read
            try:
                yield from lines_of(self.path, text)
            finally:
                self.share_read = outer

    def _head_lines(self) -> list[str]:
        head = []
        size = 0
        with closing(self._lines()) as lines:
            for line in lines:
                head.append(line)
                size += len(line)
                if len(head) >= _HEAD_LINES or size >= _HEAD_CHARACTERS:
                    break
        return head


def first_sheet(path: Path, fits: Callable[[Sheet], object]) -> Sheet:
    """The first worksheet that `fits`, or else the very first. A workbook often opens with instructions."""
    first = Sheet(path)
    if first.worksheet_count == 1 or fits(first):
        return first
    return next(filter(fits, (Sheet(path, number) for number in range(1, first.worksheet_count))), first)


def sheet_columns(path: Path) -> list[str]:
    """The names of the columns. Of a text file only the top is read."""
    return Sheet(path).columns


def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_id_heading(cell: str) -> bool:
    """`#Sample_ID` opens the header of a DivBase or QIIME table, though it looks like a comment."""
    return bool(_ID_HEADING.fullmatch(cell))


def _separator_of(lines: list[str]) -> str:
    """The separator that best makes a table of the lines. A file of one column counts as tab-separated."""
    if lines and (quoted := _QUOTED_NAMES.fullmatch(lines[0])):
        return quoted[1]
    best = "\t"
    best_fit = (False, 0.0, 0, 0)
    for separator in "\t,;|":
        head = list(split_records(lines, separator))
        if not head:  # nothing but separators
            return separator
        (line, header), *below = head[_header_index(head) :]
        if len(header) < 2:
            continue
        is_first = line == head[0][0]
        if separator == "\t" and is_first:
            return separator  # tabs are hardly ever text, so even a ragged TSV is a TSV
        share_as_wide = (
            sum(len(cells) == len(header) for _, cells in below) / len(below) if below else float(len(header) > 2)
        )
        splits_most = 2 * sum(len(cells) > 1 for _, cells in below) > len(below)
        if not (splits_most or share_as_wide > 0.5 or (is_first and (share_as_wide or not below))):
            continue
        # Compared in order: a header of names, rows as wide as it, an early header, many columns.
        fit = (_could_be_names(header), 1.0 if separator == "\t" else share_as_wide, -line, len(header))
        if fit > best_fit:
            best = separator
            best_fit = fit
    return best


def _header_index(head: list[NumberedCells]) -> int:
    """The first row that is not a title, a comment, a detail of the export or a row of group names."""
    for index, (_, cells) in enumerate(head[:_MOST_ROWS_ABOVE_HEADER]):
        if is_id_heading(cells[0]):
            return index
    filled = [sum(map(bool, cells)) for _, cells in head]
    could_be_names = [_could_be_names(cells) for _, cells in head]
    for index, (line, cells) in enumerate(head[: min(len(head) - 1, _MOST_ROWS_ABOVE_HEADER)]):
        below = range(index + 1, len(head))
        next_line, next_cells = head[index + 1]
        is_set_apart = next_line > line + 1
        fullest_names = max(
            (filled[later] for later in below[:_MOST_ROWS_ABOVE_HEADER] if could_be_names[later]), default=0
        )
        is_title = filled[index] == 1 and 2 * sum(filled[later] > 1 for later in below) >= len(below)
        is_comment = cells[0].startswith("#") and (next_cells[0].startswith("#") or len(next_cells) != len(cells))
        # A later row outdoes this one as the header if it names more columns. After a blank line, fewer suffice.
        if could_be_names[index]:
            is_outdone = fullest_names >= (filled[index] + 1 if is_set_apart else 2 * filled[index])
        else:
            is_outdone = fullest_names >= filled[index] + (not is_set_apart)
        if not (is_title or is_outdone or (is_comment and fullest_names > 1)):
            return index
    return len(head) - 1 if len(head) <= _MOST_ROWS_ABOVE_HEADER else 0


def _could_be_names(cells: list[str]) -> bool:
    return not any(cell.endswith(":") or _NUMBER_OR_DATE.fullmatch(cell) for cell in cells)


def _possible_row_names(head: list[NumberedCells]) -> list[str]:
    """The first cell of each row below the header, if those may be R's row names, for which the header has no cell."""
    (_, header), *below = head
    rows = [cells for _, cells in below if cells != header]
    names = [cells[0] for cells in rows]
    if any(len(cells) != len(header) + 1 for cells in rows) or len(set(names) - {""}) < len(names):
        return []
    # Rows that all end in a separator have only that too many, unless they are also numbered as R does it.
    return names if any(cells[-1] for cells in rows) or (len(names) > 1 and _are_row_numbers(names)) else []


def _are_row_numbers(names: list[str]) -> bool:
    return all(name == str(number) for number, name in enumerate(names, 1))


def _are_quoted(lines: list[str], head: list[NumberedCells]) -> bool:
    """Whether the header and the first cells are in quotes. All text then is, so no separator can be a stray one."""
    header, *rows = (lines[line - 1] for line, _ in head)
    return bool(_QUOTED_NAMES.fullmatch(header)) and all(row.startswith('"') for row in rows)


def _is_padded(cell: str) -> bool:
    return cell != cell.strip()


def _outside_quotes(pieces: list[str]) -> Iterator[str]:
    """Of a line that was split at every separator, the pieces that do not begin inside quotes."""
    is_inside = False
    for piece in pieces:
        if not is_inside:
            yield piece
        is_inside ^= piece.count('"') % 2 == 1
