"""Reads a list with one item on each line: ids of samples, or names of files."""

from pathlib import Path

from mutstore.errors import InputError
from mutstore.formats.delimited import unquoted
from mutstore.formats.files import lines_of, open_text

LONGEST_LIST = 100_000_000  # characters


def read_list(path: Path) -> dict[int, str]:
    """The items by their line, trimmed and unquoted. Blank lines and those that start with # are passed over."""
    items, size = {}, 0
    with open_text(path) as text:
        for number, line in enumerate(lines_of(path, text), 1):
            if (size := size + len(line)) > LONGEST_LIST:
                raise InputError(path, f"a list may have at most {LONGEST_LIST:,} characters")
            if (item := unquoted(line)) and not item.startswith("#"):
                items[number] = item
    return items
