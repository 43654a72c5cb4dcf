"""What the read tools change in a header."""

import re
from itertools import count

from mutstore.reads.bam.header import SamHeader, header_lines


def order_of(header: SamHeader) -> str:
    return next((line.get("SO", "") for line in header_lines(header.text, "@HD")), "")


def with_order(header: SamHeader, order: str) -> SamHeader:
    lines = _lines(header)
    first = lines.pop(0) if lines and lines[0].startswith("@HD") else "@HD\tVN:1.6"
    first = re.sub(r"\t(SO|SS|GO):[^\t]*", "", first) + f"\tSO:{order}"
    return header._replace(text="\n".join([first, *lines, ""]))


def with_program(header: SamHeader, command: str) -> SamHeader:
    """Adds a @PG line after the last one."""
    from importlib.metadata import version  # slow to import, and counting does without

    ids = [line["ID"] for line in header_lines(header.text, "@PG") if "ID" in line]
    own = next(name for n in count() if (name := f"mutstore.{n}" if n else "mutstore") not in ids)
    fields = [f"ID:{own}", "PN:mutstore", *(f"PP:{last}" for last in ids[-1:]), f"VN:{version('mutstore')}"]
    line = "\t".join(["@PG", *fields, "CL:" + re.sub(r"[\0-\x1f\x7f]", " ", command)])
    return header._replace(text="\n".join([*_lines(header), line, ""]))


def _lines(header: SamHeader) -> list[str]:
    """Not `splitlines`, which also cuts at characters that a comment may hold."""
    return re.findall(r"[^\r\n]+", header.text)
