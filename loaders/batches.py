"""Cuts work into batches for the workers: lists of items, or spans of a text file.

A batch must be large enough to be worth sending, and small enough to hold in memory.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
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

_LONGEST_SPAN = 64 << 20  # bytes; a worker holds its span whole
_SEARCH_BYTES = 1 << 14  # read at a time to find the start of a line


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items with equal keys, in the order in which each key first occurs."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def in_batches(
    items: Iterable[Item], size_of: Callable[[Item], int], most_items: int, full_size: int
) -> Iterator[list[Item]]:
    """A batch ends with the item that brings it to `most_items`, or its total size to `full_size`."""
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
    """Yield `count` items, and after each call `advance` with the share that is done."""
    for done, item in enumerate(items, 1):
        yield item
        advance(done / count)


@contextmanager
def staged_by_workers(
    stage: Callable[[Item], Result], batches: Sequence[Item], engine: Engine, progress: Progress, task: str
) -> Iterator[Iterator[Result]]:
    """Run `stage` on each batch of a write, and give the results.

    The workers are stopped when the block ends, since none may still be writing when the store's lease passes on.
    """
    try:
        with progress.task(task) as advance:
            yield with_progress(engine.map(stage, batches), len(batches), advance)
    finally:
        engine.stop()


def spans_of(job: LoaderJob, size: int, opening: bytes = b"") -> list[ByteRange]:
    """Cut the job's file into spans of about `size` bytes, so that a cluster's executors can each read their own.

    Each span starts at a line that begins with `opening`. The list is empty if the file is not worth cutting. On one
    machine it never is: the lines of each span must first be counted, which costs more than sending the text to a
    worker.
    """
    end = job.path.stat().st_size
    if not job.engine.sending_is_costly or end <= size or not _is_uncompressed(job.path):
        return []
    cuts = [0]
    with job.path.open("rb") as file:
        while cuts[-1] < end:
            cut = _next_line_start(file, cuts[-1] + size, opening, end)
            if cut - cuts[-1] > _LONGEST_SPAN:
                return []
            cuts.append(cut)
    return [ByteRange(start, stop) for start, stop in pairwise(cuts)] if len(cuts) > 2 else []


def count_in_spans(job: LoaderJob, count: Callable[[Path, ByteRange], int], spans: Sequence[ByteRange]) -> list[int]:
    """Have the workers count the lines or records of each span."""
    path = job.path
    return list(job.engine.map(lambda span: count(path, span), spans))


def numbered_spans(spans: Sequence[ByteRange], counts: Sequence[int]) -> list[ByteRange]:
    """Tell each span how many lines or records precede it, so that messages give their true numbers."""
    return [span._replace(before=before) for span, before in zip(spans, accumulate([0, *counts]), strict=False)]


def read_span(path: Path, span: ByteRange) -> bytes:
    with open_bytes(path, span) as file:
        return file.stream.read()


def _is_uncompressed(path: Path) -> bool:
    with open_bytes(path) as file, path.open("rb") as raw:
        return file.stream.read(64) == raw.read(64)


def _next_line_start(file: BinaryIO, start: int, opening: bytes, end: int) -> int:
    """The offset of the first line after `start` that begins with `opening`; else `end`."""
    for offset in range(start, min(start + _LONGEST_SPAN, end), _SEARCH_BYTES):
        file.seek(offset)
        if (index := file.read(_SEARCH_BYTES + len(opening)).find(b"\n" + opening)) >= 0:
            return offset + index + 1
    return end
