"""Reads positions and counts as a spreadsheet shows them."""

import re

_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,. '\u2019\xa0\u2009\u202f])[0-9]{3}(?:\1[0-9]{3}){0,3}")


def ungrouped(cell: str) -> str:
    """Without thousands marks, for a cell that must be a whole number. Any other text is left as it is."""
    if not (match := _GROUPED.fullmatch(cell)):
        return cell
    first, *rest = cell.split(match[1])
    if match[1] in ",." and rest == ["000"]:
        raise ValueError(f"'{cell}' may be {first} with decimals or {first}000. Save it without thousands marks")
    return first + "".join(rest)
