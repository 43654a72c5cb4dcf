"""Recognises files of raw reads, and cuts their text between records."""

import codecs
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mutstore.engine.progress import Progress
from mutstore.errors import InputError
from mutstore.formats.files import OpenFile, open_bytes
from mutstore.raw._parsing import whole_records

LARGEST_RECORD = 64 << 20
_PEEK = 1 << 16
_BEGINNINGS = {
    "fastq": rb"@(?![A-Z]{2}\t)[^\n]*\n([A-Za-z.]+\r?(\n|\Z)|[^\n]*\n\+)",  # SAM's header also begins with @
    "qseq": rb"[^\t\n]*(\t-?\d+){5}\t[^\t\n]*\t\d+\t[A-Za-z.]*\t[!-~]*\t",
    "prq": rb"[^\t\n]+\t[ACGTNacgtn]{20,}(\Z|\t[!-~]*\Z|\t[!-~]{20,}\t[ACGTNacgtn]*\t[!-~]*\r?(\n|\Z))",
}
_NAMED = re.compile(r"(?:\.(fastq|fq|qseq|prq)|_(qseq)\.txt)(?:\.(?:gz|bgz|bz2|xz|zst))?$")


class RawFile(NamedTuple):
    path: Path
    form: str  # fastq, qseq or prq
    role: int | None = None  # 1 or 2 if it holds only that read of each pair


class Chunk(NamedTuple):
    file: RawFile
    file_number: int
    text: bytes  # whole records, unless the file ends inside one
    records: int
    lines_before: int
    records_before: int


def raw_format(path: Path) -> str | None:
    """By how the text begins, or else by the name, so that an empty or damaged file gets its format's message."""
    with open_bytes(path) as file:
        start = file.stream.read(_PEEK).removeprefix(codecs.BOM_UTF8).lstrip(b"\r\n")
    for form, pattern in _BEGINNINGS.items():
        if re.match(pattern, start):
            return form
    named = _NAMED.search(path.name.lower())
    return (named[1] or named[2]).replace("fq", "fastq") if named else None


def chunks(files: Sequence[RawFile], size: int, progress: Progress) -> Iterator[Chunk]:
    """A compressed stream cannot be entered midway, so one reader cuts it for all workers."""
    with progress.task("Reading") as report:
        for number, file in enumerate(files):
            with open_bytes(file.path) as opened:
                for chunk in _cut(file, number, opened, size):
                    if file.path.is_file():
                        report((number + opened.share_read()) / len(files))
                    yield chunk


def _cut(file: RawFile, number: int, opened: OpenFile, size: int) -> Iterator[Chunk]:
    rest = opened.stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    lines_in_record = 4 if file.form == "fastq" else 1
    lines = records = 0
    while more := opened.stream.read(max(size, len(rest))):
        text = rest + more
        end, new_lines, new_records = whole_records(text, lines_in_record)
        if new_records:
            yield Chunk(file, number, text[:end], new_records, lines, records)
        rest, lines, records = text[end:], lines + new_lines, records + new_records
        if len(rest) > LARGEST_RECORD:
            raise InputError(file.path, f"record {records + 1} is longer than {LARGEST_RECORD >> 20} MB", lines + 1)
    if rest:
        text = rest if rest.endswith(b"\n") else rest + b"\n"
        yield Chunk(file, number, text, text.count(b"\n"), lines, records)
