"""What the read tools change in a header."""

import re
from itertools import count

from mutstore.reads.bam.header import Header, lines_of


def order_of(header: Header) -> str:
    return next((line.get("SO", "") for line in lines_of(header.text, "@HD")), "")


def with_order(header: Header, order: str) -> Header:
    lines = _lines(header)
    first = lines.pop(0) if lines and lines[0].startswith("@HD") else "@HD\tVN:1.6"
    first = re.sub(r"\t(SO|SS|GO):[^\t]*", "", first) + f"\tSO:{order}"
    return header._replace(text="\n".join([first, *lines, ""]))


def with_program(header: Header, command: str) -> Header:
    """Adds a @PG line after the last one."""
    from importlib.metadata import version  # slow to import, and counting does without

    ids = [line["ID"] for line in lines_of(header.text, "@PG") if "ID" in line]
    own = next(name for n in count() if (name := f"mutstore.{n}" if n else "mutstore") not in ids)
    fields = [f"ID:{own}", "PN:mutstore", *(f"PP:{last}" for last in ids[-1:]), f"VN:{version('mutstore')}"]
    line = "\t".join(["@PG", *fields, "CL:" + re.sub(r"[\0-\x1f\x7f]", " ", command)])
    return header._replace(text="\n".join([*_lines(header), line, ""]))


def _lines(header: Header) -> list[str]:
    """Not `splitlines`, which also cuts at characters that a comment may hold."""
    return re.findall(r"[^\r\n]+", header.text)
