"""Work is dealt out in batches, so that a task is worth sending and still small enough to hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress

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


def tracked(items: Iterable[Item], count: int, advance: Callable[[float], None]) -> Iterator[Item]:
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
            yield tracked(engine.map(stage, batches), len(batches), advance)
    finally:
        engine.stop()
