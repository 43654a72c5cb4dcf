"""What the read tools change in a SAM header: its sort order, and its chain of programs."""

import re
from itertools import count

from mutstore.reads.bam.header import SamHeader, header_lines


def order_of(header: SamHeader) -> str:
    """The SO of the @HD line, or ""."""
    return next((line.get("SO", "") for line in header_lines(header.text, "@HD")), "")


def with_order(header: SamHeader, order: str) -> SamHeader:
    lines = _lines(header)
    first = lines.pop(0) if lines and lines[0].startswith("@HD") else "@HD\tVN:1.6"
    first = re.sub(r"\t(SO|SS|GO):[^\t]*", "", first) + f"\tSO:{order}"
    return header._replace(text="\n".join([first, *lines, ""]))


def with_program(header: SamHeader, command: str) -> SamHeader:
    """Adds a @PG line that follows the last one."""
    from importlib.metadata import version  # slow to import, and counting does without

    ids = [line["ID"] for line in header_lines(header.text, "@PG") if "ID" in line]
    candidates = (f"mutstore.{number}" if number else "mutstore" for number in count())
    fields = ["@PG", f"ID:{next(name for name in candidates if name not in ids)}", "PN:mutstore"]
    if ids:
        fields.append(f"PP:{ids[-1]}")
    fields += [f"VN:{version('mutstore')}", "CL:" + re.sub(r"[\0-\x1f\x7f]", " ", command)]
    return header._replace(text="\n".join([*_lines(header), "\t".join(fields), ""]))


def _lines(header: SamHeader) -> list[str]:
    """Not `splitlines`, which also cuts at characters that a comment may hold."""
    return re.findall(r"[^\r\n]+", header.text)
