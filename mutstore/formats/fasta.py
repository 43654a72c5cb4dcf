"""Reads FASTA files a block at a time, and finds the ids that sequence archives put into their headers."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.input_files import ByteRange, open_bytes

BLOCK_BYTES = 1 << 20
# Joined files have a byte-order mark before each first header.
_BLANKS = (b"\n", b" ", b"\t", b"\v", b"\f", "\N{NO-BREAK SPACE}".encode(), codecs.BOM_UTF8)
_LINE_OF_BASES = re.compile(rb"^[ \t]*[ACGTUNRYSWKMBDHV-]{10,}[ \t]*$", re.IGNORECASE | re.MULTILINE)

# The accessions of GenBank, ENA, DDBJ, RefSeq, Pathoplexus and GISAID's EpiFlu. Each segment has its own.
ACCESSION = re.compile(r"(?P<bare>[A-Z]\d{5}|[A-Z]{2}_?\d{6,9}|[A-Z]{4,6}\d{8,11}|PP_[0-9A-Z]{7,}|EPI\d+)(?:\.\d+)?")
ISOLATE_ID = re.compile(r"EPI_ISL_\d+")  # GISAID's, which an isolate's segments share
STRAIN = re.compile(r"(?<![A-Za-z0-9/])[ABCD]/(?:[^/|]+/){1,4}\d{2,4}(?!\d)")  # of influenza

_INFLUENZA_TITLE = re.compile(
    r"Influenza[ _][ABCD][ _]virus[ _]+(?:\(|strain[ _]|isolate[ _])*"
    r"(?P<isolate>[ABCD]/[^|]+?)(?:[ _]?\((?:H\d+|N\d+|H[\dx]+N[\dx]+|mixed)\))?"
    r"(?:\)(?![^ _|]*/)|[ _]segment[ _]|(?<=/\d{4}) | *[|\]]|$)"
)
_SEGMENT_TITLE = re.compile(r" (?:isolate|strain) (?P<isolate>(?!\d+ )(?:(?! isolate | strain )[^|,])+?) segment \w")
_FIELD_NAME = re.compile(r"^(?:gb|Strain Name):")
_NO_ID = re.compile(r".?|NA|\d{1,4}|\d{4}-[\dX]{2}(?:-[\dX]{2})?")  # segments, lengths and dates


class FastaRecord(NamedTuple):
    header: str  # the whole line after '>'
    letters: bytes  # as given, without white space
    line_width: int  # letters on the first line


def read_fasta(
    path: Path, progress: Callable[[float], None] = lambda share: None, span: ByteRange | None = None
) -> Iterator[FastaRecord]:
    """The records in order. An empty file has none; a title or comments above the first are passed over."""
    title = b""
    for number, text in enumerate(_between_headers(_blocks(path, progress, span))):
        if number == 1 and title.endswith(b'"'):
            raise InputError(path, "the first header is in quotes, as a spreadsheet saves it. Remove the quotes")
        if number:
            yield _record(path, number + (span.before if span else 0), text)
            continue
        title = b"".join(text)
        if _LINE_OF_BASES.search(title):
            raise InputError(path, "there are bases before the first '>' header. Is this a FASTA file?")
    if not number and not span and title.replace(codecs.BOM_UTF8, b"").strip():
        raise InputError(path, "no line starts with '>'. Is this a FASTA file?")


def count_records(path: Path, span: ByteRange) -> int:
    return sum(1 for _ in _between_headers(_blocks(path, lambda share: None, span))) - 1


def _blocks(path: Path, progress: Callable[[float], None], span: ByteRange | None) -> Iterator[bytes]:
    with open_bytes(path, span) as file:
        while block := file.stream.read(BLOCK_BYTES):
            if b"\0" in block:
                raise InputError(path, "the file is damaged or is not UTF-8 text. Save it again as plain FASTA")
            progress(file.share_read())
            yield block.replace(b"\r", b"\n")  # CRLF leaves a blank line, which means nothing


def _between_headers(blocks: Iterator[bytes]) -> Iterator[list[bytes]]:
    """The text before the first '>', then each record's text. Each comes in pieces, one from each block.

    Outside a header, any '>' starts a record, since `cat` joins files in mid-line if one lacks its last line end.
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


def isolate_in_title(header: str) -> str:
    """The isolate that GenBank's title of a segment names, wherever in the header the title is. Empty if none."""
    title = _INFLUENZA_TITLE.search(header) or _SEGMENT_TITLE.search(header)
    return title["isolate"] if title else ""


def without_version(accession: str) -> str:
    """An accession without its version. Any other text stays as it is, since a sample P7.1 is not P7."""
    match = ACCESSION.fullmatch(accession)
    return match["bare"] if match else accession


def ids_in_header(header: str) -> set[str]:
    """What a sheet may call the record: the header, its first word, a field between | signs, or its isolate."""
    fields = [_FIELD_NAME.sub("", field.strip(" _]")) for field in header.split("|")]
    ids = {header, *header.split()[:1], isolate_in_title(header), *fields}
    ids.update(word for field in fields for word in field.split()[:1] if ACCESSION.fullmatch(word))
    return {text for text in ids if text == header or not _NO_ID.fullmatch(text)}
