"""Reads a list with one item on each line: ids of samples, or names of files."""

from collections.abc import Iterator
from pathlib import Path

from mutstore.errors import InputError
from mutstore.formats.input_files import lines_of, open_text
from mutstore.formats.sheets.delimited import is_code_fence, unquoted
from mutstore.formats.sheets.workbook import Worksheet, is_workbook

LONGEST_LIST = 100_000_000  # characters


def read_list(path: Path) -> dict[int, str]:
    """The items by their line, trimmed and unquoted. Blank lines and those that start with # are passed over."""
    items = {}
    size = 0
    for number, line in numbered_lines(path):
        size += len(line)
        if size > LONGEST_LIST:
            raise InputError(path, f"a list may have at most {LONGEST_LIST:,} characters")
        item = unquoted(line)
        if item and not item.startswith("#"):
            items[number] = item
    return items


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of text without code fences, or a workbook's rows with tabs between their cells."""
    if path.is_file() and is_workbook(path):  # a look into a pipe would use it up
        sheet = Worksheet(path, 0)
        if sheet.count > 1:
            raise InputError(path, f"the workbook has {sheet.count} worksheets. Save the one to read by itself")
        yield from ((number, "\t".join(cells)) for number, cells in sheet.records())
        return
    with open_text(path) as text:
        for number, line in enumerate(lines_of(path, text), 1):
            if not is_code_fence(line):
                yield number, line
