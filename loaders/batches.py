"""Work is dealt out in batches, so that a task is worth sending and still small enough to hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, TypeVar

from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.formats.input_files import ByteRange, open_bytes
from mutstore.loaders.contract import LoaderJob

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_batches(
    items: Iterable[Item], size_of: Callable[[Item], int], most_items: int, full_size: int
) -> Iterator[list[Item]]:
    """A batch ends with the item that takes it to either bound."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) >= most_items or size >= full_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def with_progress(items: Iterable[Item], count: int, advance: Callable[[float], None]) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        advance(done / count)


@contextmanager
def staged_by_workers(
    stage: Callable[[Item], Result], batches: Sequence[Item], engine: Engine, progress: Progress, task: str
) -> Iterator[Iterator[Result]]:
    """The result of each batch. The workers end with the block: none may still write when the lease passes on."""
    try:
        with progress.task(task) as advance:
            yield with_progress(engine.map(stage, batches), len(batches), advance)
    finally:
        engine.stop()


# JOINED: Cuts a plain text file into spans of bytes, so that a cluster's executors can each read their own.


_LONGEST_SPAN = 64 << 20  # a span is held whole
_PEEK = 1 << 14


def spans_of(job: LoaderJob, size: int, opening: bytes = b"") -> list[ByteRange]:
    """Spans of about this size, each from the start of a line that opens so. Empty unless the file is worth cutting.

    On one machine it is not: the spans must first be counted, which costs more than to hand their text on.
    """
    end = job.path.stat().st_size
    if not job.engine.sending_is_costly or end <= size or not _is_plain(job.path):
        return []
    cuts = [0]
    with job.path.open("rb") as file:
        while cuts[-1] < end:
            cut = _next_line(file, cuts[-1] + size, opening, end)
            if cut - cuts[-1] > _LONGEST_SPAN:
                return []
            cuts.append(cut)
    return [ByteRange(start, stop) for start, stop in pairwise(cuts)] if len(cuts) > 2 else []


def numbered_spans(spans: Sequence[ByteRange], counts: Sequence[int]) -> list[ByteRange]:
    """Each with the count of the lines or records before it, so that its own get the numbers they have in the file."""
    return [span._replace(before=before) for span, before in zip(spans, accumulate([0, *counts]), strict=False)]


def count_in_spans(job: LoaderJob, count: Callable[[Path, ByteRange], int], spans: Sequence[ByteRange]) -> list[int]:
    path = job.path
    return list(job.engine.map(lambda span: count(path, span), spans))


def read_span(path: Path, span: ByteRange) -> bytes:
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
