"""Tells from the top of a sheet what its separator is, where its header is, and whether R gave it row names."""

import re

from mutstore.formats.delimited import Record, records

_MOST_ROWS_ABOVE_HEADER = 50

_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")
_QUOTED_NAMES = re.compile(r'"[^"]*"([\t,;| ])"[^"]+"(?:\1"[^"]*")*\s*')  # as R writes them, by default with spaces
_ID_HEADING = re.compile(r"#[\W_]*sample[\W_]*id[\W_]*", re.IGNORECASE)


def is_id_heading(cell: str) -> bool:
    """`#Sample_ID` opens the header of a DivBase or QIIME table, though it looks like a comment."""
    return bool(_ID_HEADING.fullmatch(cell))


def row_names(head: list[Record]) -> list[str]:
    """The first cells below this header if they may be R's row names, for which the header has no cell."""
    (_, header), *below = head
    rows = [cells for _, cells in below if cells != header]
    names = [cells[0] for cells in rows]
    if any(len(cells) != len(header) + 1 for cells in rows) or len(set(names) - {""}) < len(names):
        return []
    # Rows that all end in a separator have only that too many, unless they are also numbered as R does it.
    return names if any(cells[-1] for cells in rows) or (len(names) > 1 and are_row_numbers(names)) else []


def are_row_numbers(names: list[str]) -> bool:
    return all(name == str(number) for number, name in enumerate(names, 1))


def are_quoted(lines: list[str], head: list[Record]) -> bool:
    """Whether the header and the first cells are in quotes. Then text is, and no separator can have strayed."""
    header, *rows = (lines[line - 1] for line, _ in head)
    return bool(_QUOTED_NAMES.fullmatch(header)) and all(row.startswith('"') for row in rows)


def separator_of(lines: list[str]) -> str:
    """The one that best makes a table of the lines. A file of one column counts as tab-separated."""
    if lines and (quoted := _QUOTED_NAMES.fullmatch(lines[0])):
        return quoted[1]
    best, best_fit = "\t", (False, 0.0, 0, 0)
    for separator in "\t,;|":
        head = list(records(lines, separator))
        if not head:  # nothing but separators
            return separator
        (line, header), *below = head[header_index(head) :]
        if len(header) < 2:
            continue
        is_first = line == head[0][0]
        if separator == "\t" and is_first:
            return separator  # tabs are hardly ever text, so even a ragged TSV is a TSV
        even = sum(len(cells) == len(header) for _, cells in below) / len(below) if below else float(len(header) > 2)
        splits_most = 2 * sum(len(cells) > 1 for _, cells in below) > len(below)
        if not (splits_most or even > 0.5 or (is_first and (even or not below))):
            continue
        fit = (_could_be_names(header), 1.0 if separator == "\t" else even, -line, len(header))
        if fit > best_fit:
            best, best_fit = separator, fit
    return best


def header_index(head: list[Record]) -> int:
    """The first row that is not a title, a comment, a detail of the export or a row of group names."""
    for index, (_, cells) in enumerate(head[:_MOST_ROWS_ABOVE_HEADER]):
        if is_id_heading(cells[0]):
            return index
    filled = [sum(map(bool, cells)) for _, cells in head]
    names = [_could_be_names(cells) for _, cells in head]
    for index, (line, cells) in enumerate(head[: min(len(head) - 1, _MOST_ROWS_ABOVE_HEADER)]):
        below = range(index + 1, len(head))
        next_line, next_cells = head[index + 1]
        is_set_apart = next_line > line + 1
        fullest_names = max((filled[later] for later in below[:_MOST_ROWS_ABOVE_HEADER] if names[later]), default=0)
        is_title = filled[index] == 1 and 2 * sum(filled[later] > 1 for later in below) >= len(below)
        is_comment = cells[0].startswith("#") and (next_cells[0].startswith("#") or len(next_cells) != len(cells))
        if names[index]:
            is_outdone = fullest_names >= (filled[index] + 1 if is_set_apart else 2 * filled[index])
        else:
            is_outdone = fullest_names >= filled[index] + (not is_set_apart)
        if not (is_title or is_outdone or (is_comment and fullest_names > 1)):
            return index
    return len(head) - 1 if len(head) <= _MOST_ROWS_ABOVE_HEADER else 0


def _could_be_names(cells: list[str]) -> bool:
    return not any(cell.endswith(":") or _NUMBER_OR_DATE.fullmatch(cell) for cell in cells)
