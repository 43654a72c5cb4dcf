"""A lazy collection of reads in splits. Nothing is read until a function is mapped over it."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import zstandard

from mutstore.engine.choice import open_engine
from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT, Progress
from mutstore.engine.shuffle import Bucket, SentParcels, ShuffleBuckets
from mutstore.errors import UsageError
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.bam.splitting import SLICE_SIZE
from mutstore.scratch import working_folder

# JOINED: What all the stages of one job share.


LARGEST_SPLIT = 1 << 30


@dataclass
class ToolRun:
    """It stays with the caller: no function that a worker runs may hold it."""

    engine: Engine
    scratch: Path
    stack: ExitStack  # closed when the job ends, however it ends
    progress: Progress = SILENT
    split_size: int = SLICE_SIZE  # bytes of uncompressed records
    notes: list[str] = field(default_factory=list)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


@contextmanager
def new_run(
    workers: int | None = None, split_size: int = SLICE_SIZE, progress: Progress = SILENT, engine: str | None = None
) -> Iterator[ToolRun]:
    if not 0 < split_size <= LARGEST_SPLIT:
        raise UsageError(f"`split_size=` must be from 1 to {LARGEST_SPLIT:,} bytes")
    with (
        working_folder() as scratch,
        ExitStack() as stack,
        open_engine(workers, engine, progress) as opened,
    ):
        yield ToolRun(opened, scratch, stack, progress, split_size)


Result = TypeVar("Result")
Scan = Callable[[Callable[[ReadBatch], Any]], Iterator[Any]]


@dataclass(frozen=True)
class ReadStage:
    """Every pass gives the same splits in the same order. Items, `batch` and each function given here must pickle."""

    run: ToolRun
    header: SamHeader
    items: Callable[[], Iterable[Any]]  # one for each split
    batch: Callable[[Any], ReadBatch]  # the records of an item
    size: int  # a rough count of the bytes of all records, uncompressed
    releases_gil: bool = True  # `batch` spends its time in compiled code
    is_costly: bool = False  # so a tool that needs two passes should have it `kept`
    quick_scan: Scan | None = None

    def then(
        self, step: Callable[[ReadBatch], ReadBatch], header: SamHeader | None = None, *, is_users: bool = False
    ) -> "ReadStage":
        """A step of our own is pure and compiled. A user's runs in processes, and once for each read."""
        scan = self.quick_scan
        return replace(
            self,
            header=header or self.header,
            batch=partial(_after, self.batch, step),
            releases_gil=self.releases_gil and not is_users,
            is_costly=self.is_costly or is_users,
            quick_scan=(lambda function: scan(partial(_after, step, function))) if scan and not is_users else None,
        )

    def map(self, function: Callable[[ReadBatch], Result], *, releases_gil: bool = True) -> Iterator[Result]:
        """A result for each split, in order. A batch may be empty."""
        work = partial(_after, self.batch, function)
        return self.run.engine.map(work, self.items(), releases_gil=self.releases_gil and releases_gil)

    def batches(self) -> Iterator[ReadBatch]:
        """The splits themselves, for a caller that must see every read."""
        return self.map(unchanged)

    def scan(self, function: Callable[[ReadBatch], Result]) -> Iterator[Result]:
        """As `map`, but cut anywhere, and so faster on a file.

        The function must be pure and compiled, and do without the MD and NM tags that a CRAM leaves out.
        """
        return self.quick_scan(function) if self.quick_scan else self.map(function)

    def shuffle(
        self, send: Callable[[int, ReadBatch], SentParcels[Result]], buckets: int | None, *, releases_gil: bool = True
    ) -> ShuffleBuckets[Result]:
        """`send` is given each split with its number. With no count of buckets, each sends only to its own."""
        work, on_threads = partial(_sent, self.batch, send), self.releases_gil and releases_gil
        return self.run.engine.shuffle(work, self.items(), buckets, self.run.scratch, releases_gil=on_threads)

    def kept(self) -> "ReadStage":
        """The same reads. If they are costly they are made now, once, and spilled."""
        if not self.is_costly:
            return self
        shuffled = self.shuffle(_packed, None)
        unpack = partial(unpack_records, len(self.header.contigs))
        return ReadStage(self.run, self.header, lambda: shuffled, unpack, sum(shuffled.summaries))


def empty_stage(run: ToolRun, header: SamHeader) -> ReadStage:
    return ReadStage(run, header, lambda: [b""], partial(ReadBatch.of, contigs=len(header.contigs)), 0)


def unchanged(batch: ReadBatch) -> ReadBatch:
    return batch


def pack_records(records: bytes | bytearray) -> bytes:
    """Whole records as they go through a shuffle. `batch_in` takes them out again."""
    return zstandard.compress(records, 1)


def unpack_records(contigs: int, bucket: Bucket) -> ReadBatch:
    return ReadBatch.of(b"".join(map(zstandard.decompress, bucket.parcels())), contigs)


def _after(first: Callable[[Any], ReadBatch], second: Callable[[ReadBatch], Result], item: Any) -> Result:
    return second(first(item))


def _sent(
    batch: Callable[[Any], ReadBatch], send: Callable[[int, ReadBatch], Result], number: int, item: Any
) -> Result:
    return send(number, batch(item))


def _packed(number: int, batch: ReadBatch) -> SentParcels[int]:
    records = batch.to_bytes()
    return SentParcels(len(records), {number: pack_records(records)})
