"""Reads FASTA files a block at a time, keeping each header whole."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.files import Span, open_bytes

_BLOCK = 1 << 20
# Joined files have a byte-order mark before each first header.
_BLANKS = (b"\n", b" ", b"\t", b"\v", b"\f", "\N{NO-BREAK SPACE}".encode(), codecs.BOM_UTF8)
_LINE_OF_BASES = re.compile(rb"^[ \t]*[ACGTUNRYSWKMBDHV-]{10,}[ \t]*$", re.IGNORECASE | re.MULTILINE)


class FastaRecord(NamedTuple):
    header: str  # the whole line after '>'
    letters: bytes  # as given, without white space
    line_width: int  # letters on the first line


def read_fasta(
    path: Path, progress: Callable[[float], None] = lambda share: None, span: Span | None = None
) -> Iterator[FastaRecord]:
    """The records in order. An empty file has none; a title or comments above the first are passed over."""
    title = b""
    for number, text in enumerate(_between_headers(_blocks(path, progress, span))):
        if number == 1 and title.endswith(b'"'):
            raise InputError(path, "the first header is in quotes, as a spreadsheet saves it. Remove the quotes")
        if number:
            yield _record(path, number + (span.before if span else 0), text)
        elif _LINE_OF_BASES.search(title := b"".join(text)):
            raise InputError(path, "there are bases before the first '>' header. Is this a FASTA file?")
    if not number and not span and title.replace(codecs.BOM_UTF8, b"").strip():
        raise InputError(path, "no line starts with '>'. Is this a FASTA file?")


def count_records(path: Path, span: Span) -> int:
    return sum(1 for _ in _between_headers(_blocks(path, lambda share: None, span))) - 1


def _blocks(path: Path, progress: Callable[[float], None], span: Span | None) -> Iterator[bytes]:
    with open_bytes(path, span) as file:
        while block := file.stream.read(_BLOCK):
            if b"\0" in block:
                raise InputError(path, "the file is damaged or is not UTF-8 text. Save it again as plain FASTA")
            progress(file.share_read())
            yield block.replace(b"\r", b"\n")  # CRLF leaves a blank line, which means nothing


def _between_headers(blocks: Iterator[bytes]) -> Iterator[list[bytes]]:
    """What precedes the first '>', then each record's text, as the stretches that the blocks held.

    Outside a header any '>' starts a record: `cat` joins files that lack a last line end in mid-line.
    """
    text: list[bytes] = []
    in_header = False
    for block in blocks:
        start = searched = 0
        while True:
            if in_header:
                if (searched := block.find(b"\n", searched)) < 0:
                    break
                in_header = False
            if (mark := block.find(b">", searched)) < 0:
                break
            text.append(block[start:mark])
            yield text
            text, in_header = [], True
            start = searched = mark + 1
        text.append(block[start:])
    yield text


def _record(path: Path, number: int, text: list[bytes]) -> FastaRecord:
    lines = b"".join(text)
    text.clear()  # a chromosome should not be held more often than it must
    header, _, lines = lines.partition(b"\n")
    lines = lines.lstrip()
    first_end = lines.find(b"\n")
    line_width = len(_without_blanks(lines if first_end < 0 else lines[:first_end]))
    try:
        return FastaRecord(header.decode().strip(), _without_blanks(lines), line_width)
    except UnicodeDecodeError as error:
        raise InputError(path, f"the header of record {number} is not UTF-8. Save the file again as UTF-8") from error


def _without_blanks(lines: bytes) -> bytes:
    # Searching for one byte is many times faster than `translate`, and most of these never occur.
    for blank in _BLANKS:
        if blank[0] in lines:
            lines = lines.replace(blank, b"")
    return lines
