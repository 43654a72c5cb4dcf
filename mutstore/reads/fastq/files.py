"""Recognises files of raw reads, and cuts their text into chunks of whole records."""

import codecs
import re
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple, cast

from mutstore.engine.progress import Progress
from mutstore.errors import InputError
from mutstore.formats.input_files import OpenFile, open_bytes
from mutstore.reads.fastq._parsing import whole_records

LARGEST_RECORD = 64 << 20
_PEEK = 1 << 18  # bytes in which to recognise a format
_FIRST_READ = 1 << 17  # so that a small file does not cost a large buffer
_BEGINNINGS = {
    "fastq": rb"@(?![A-Z]{2}\t)[^\n]*\n([A-Za-z.]+\r?(\n|\Z)|[^\n]*\n\+)",  # SAM's header also begins with @
    "qseq": rb"[^\t\n]*(\t-?\d+){5}\t[^\t\n]*\t\d+\t[A-Za-z.]*\t[!-~]*\t",
    # Short fields might be a table of alleles, so the line must hold a read of some length.
    "prq": rb"(?=[^\n]*\t[ACGTN]{20})[^\t\n]+(\t[ACGTNacgtn]*\t[!-~]*){2}\r?(\n|\Z)",
}
_FILE_NAMES = {"fastq": r"\.(fastq|fq)", "qseq": r"\.qseq|_qseq\.txt", "prq": r"\.prq|^part-r-\d{5}"}


class RawFile(NamedTuple):
    path: Path
    form: str  # fastq, qseq or prq
    role: int | None = None  # 1 or 2 if the file holds only that read of each pair


class TextChunk(NamedTuple):
    file: RawFile
    file_number: int
    text: bytearray  # whole records, unless the file ends inside one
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
    for form, ending in _FILE_NAMES.items():
        if re.search(rf"({ending})(\.(gz|bgz|bz2|xz|zst))?$", path.name.lower()) and not start.startswith(b">"):
            return form
    return None


def read_chunks(files: Sequence[RawFile], size: int, progress: Progress, first: int = 0) -> Iterator[TextChunk]:
    """Compressed text cannot be entered midway, so one reader cuts it for all workers. Files count from `first`."""
    with progress.task("Reading") as report:
        for number, file in enumerate(files):
            with open_bytes(file.path) as opened:
                for chunk in _chunks_of(file, first + number, opened, size):
                    if file.path.is_file():
                        report((number + opened.share_read()) / len(files))
                    yield chunk


def _chunks_of(file: RawFile, number: int, opened: OpenFile, size: int) -> Iterator[TextChunk]:
    """`rest` is the beginning of a record that the last read cut off."""
    rest = opened.stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    lines_in_record = 4 if file.form == "fastq" else 1
    lines = records = 0
    to_read = min(size, _FIRST_READ)
    while True:
        room = min(len(rest) + max(to_read, len(rest)), LARGEST_RECORD + 1)
        text = bytearray(room)  # filled and cut in place: copies cost more than parsing
        text[: len(rest)] = rest
        count = cast(BufferedIOBase, opened.stream).readinto(memoryview(text)[len(rest) :])
        if not count:
            break
        to_read = min(size, 32 * to_read if count >= to_read else _FIRST_READ)
        del text[len(rest) + count :]
        end, new_lines, new_records = whole_records(text, lines_in_record)
        rest = bytes(text[end:])
        del text[end:]
        if new_records:
            yield TextChunk(file, number, text, new_records, lines, records)
        lines += new_lines
        records += new_records
        if len(rest) > LARGEST_RECORD:
            raise InputError(file.path, f"record {records + 1} is longer than {LARGEST_RECORD >> 20} MB", lines + 1)
    if rest:
        text = bytearray(rest.removesuffix(b"\n") + b"\n")
        yield TextChunk(file, number, text, text.count(b"\n"), lines, records)
