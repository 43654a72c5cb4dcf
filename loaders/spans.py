"""Cuts a plain text file into spans of bytes, so that a cluster's executors can each read their own."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO

from mutstore.formats.input_files import ByteRange, open_bytes
from mutstore.loaders.contract import Job

_LONGEST_SPAN = 64 << 20  # a span is held whole
_PEEK = 1 << 14


def spans_of(job: Job, size: int, opening: bytes = b"") -> list[ByteRange]:
    """Spans of about this size, each from the start of a line that opens so. Empty unless the file is worth cutting.

    On one machine it is not: the spans must first be counted, which costs more than to hand their text on.
    """
    end = job.path.stat().st_size
    if not job.engine.is_cluster or end <= size or not _is_plain(job.path):
        return []
    cuts = [0]
    with job.path.open("rb") as file:
        while cuts[-1] < end:
            cut = _next_line(file, cuts[-1] + size, opening, end)
            if cut - cuts[-1] > _LONGEST_SPAN:
                return []
            cuts.append(cut)
    return [ByteRange(start, stop) for start, stop in pairwise(cuts)] if len(cuts) > 2 else []


def numbered(spans: Sequence[ByteRange], counts: Sequence[int]) -> list[ByteRange]:
    """Each with the count of the lines or records before it, so that its own get the numbers they have in the file."""
    return [span._replace(before=before) for span, before in zip(spans, accumulate([0, *counts]), strict=False)]


def counted(job: Job, count: Callable[[Path, ByteRange], int], spans: Sequence[ByteRange]) -> list[int]:
    path = job.path
    return list(job.engine.map(lambda span: count(path, span), spans))


def text_of(path: Path, span: ByteRange) -> bytes:
    with open_bytes(path, span) as file:
        return file.stream.read()


def _is_plain(path: Path) -> bool:
    with open_bytes(path) as file, path.open("rb") as raw:
        return file.stream.read(64) == raw.read(64)


def _next_line(file: BinaryIO, start: int, opening: bytes, end: int) -> int:
    for at in range(start, min(start + _LONGEST_SPAN, end), _PEEK):
        file.seek(at)
        if (found := file.read(_PEEK + len(opening)).find(b"\n" + opening)) >= 0:
            return at + found + 1
    return end
