"""Splits lines of text into cells, and undoes what a spreadsheet does to a cell.

The `csv` module is not used, since it lets one stray quote swallow the rows below, and sheets typed by hand do have
stray quotes.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

MOST_LINES_IN_A_CELL = 100

NumberedCells = tuple[int, list[str]]  # the line on which it begins, and its cells

_IN_QUOTES = r'(?:[^"]++|"")*+'
_FORMULA_GUARD = re.compile(r"^'\s*(?=[=+@-])")  # as `table_output.spreadsheet_cell` writes it
_FENCE = re.compile(r"\s*(```+|~~~+) ?\w*[\s,;|]*")

_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,. '\u2019\xa0\u2009\u202f])[0-9]{3}(?:\1[0-9]{3}){0,3}")


def split_records(lines: Iterable[str], separator: str, first: int = 1) -> Iterator[NumberedCells]:
    """Each record that has anything in it, with its cells trimmed and unquoted. `first` numbers the first line."""
    splitter = _Splitter(separator)
    numbered = enumerate(lines, first)
    ahead: deque[tuple[int, str]] = deque()  # lines that were read in search of a closing quote
    width = 0  # of the last record, which tells how long a whole one is
    while item := ahead.popleft() if ahead else next(numbered, None):
        number, line = item
        if '"' not in line:
            cells = list(map(str.strip, line.split(separator)))
        else:
            cells, is_open = splitter.split(line, width)
            if is_open:
                ahead.extend(islice(numbered, MOST_LINES_IN_A_CELL - len(ahead)))
                # Most programs write TSV without quoting, so there two whole rows are not one cell.
                are_rows = ahead and line.count("\t") == ahead[0][1].count("\t") == width - 1 > 0
                may_go_on = not (separator == "\t" and are_rows)
                if may_go_on and (joined := splitter.joined(line, [text for _, text in ahead])):
                    cells, used = joined
                    for _ in range(used):
                        ahead.popleft()
        if separator == "," and "'" in line:
            cells = [_FORMULA_GUARD.sub("", cell) for cell in cells]
        if any(cells) and not is_code_fence(line):
            width = len(cells)
            yield number, cells


class _Splitter:
    """Splits lines that have quotes. A quote counts only if it opens a cell and its partner closes that cell."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        mark = re.escape(separator)
        pad = "" if separator == " " else " *+"
        self._cell = re.compile(rf'{mark}{pad}(?:"({_IN_QUOTES})"{pad}(?={mark}|\Z)|([^{mark}]*+))')
        self._left_open = re.compile(rf'(?:\A|{mark}) *+"{_IN_QUOTES}\Z')

    def split(self, text: str, width: int = 0) -> tuple[list[str], bool]:
        """The cells, and whether one of them opens a quote that is never closed."""
        text = text.rstrip("\r\n")
        if self._separator == "\t" and text.count("\t") + 1 == width > 1:
            # Every tab is needed to fill the row, so none of them is inside quotes.
            matches = [self._cell.findall("\t" + cell)[0] for cell in text.split("\t")]
        else:
            matches = self._cell.findall(self._separator + text)
        cells = [(bare or quoted.replace('""', '"')).strip() for quoted, bare in matches]
        return cells, any(bare.startswith('"') for _, bare in matches) and bool(self._left_open.search(text))

    def joined(self, first: str, following: list[str]) -> tuple[list[str], int] | None:
        """The record that has line breaks inside quotes, and how many more lines it takes."""
        for used, line in enumerate(following, 1):
            if '"' in line:
                text = "\n".join(part.rstrip("\r\n") for part in chain([first], following[:used]))
                cells, is_open = self.split(text)
                if not is_open:
                    breaks_a_bare_cell = any("\n" in bare for _, bare in self._cell.findall(self._separator + text))
                    return None if breaks_a_bare_cell else (cells, used)
        return None


def is_code_fence(line: str) -> bool:
    """Whether the line opens or closes a Markdown code block, and so came along with pasted text."""
    return bool(_FENCE.fullmatch(line))


def unquoted(cell: str) -> str:
    """The cell trimmed, and without the quotes that a spreadsheet puts around it."""
    cell = cell.strip()
    return cell[1:-1].replace('""', '"').strip() if cell[:1] == '"' == cell[-1:] else cell


def without_thousands_marks(cell: str) -> str:
    """For a cell that must be a whole number: 1,234 becomes 1234. Any other text is left as it is."""
    match = _GROUPED.fullmatch(cell)
    if not match:
        return cell
    first, *rest = cell.split(match[1])
    if match[1] in ",." and rest == ["000"]:
        raise ValueError(f"'{cell}' may be {first} with decimals or {first}000. Save it without thousands marks")
    return first + "".join(rest)
