"""`ReadStage`, the lazy collection of reads that every read tool works on, and `ToolRun`, what one job's stages share.

A stage is cut into *splits* of a few megabytes, which workers handle independently. Nothing is read until a function
is mapped over the splits. A tool that must bring distant reads together, such as a sort, does a *shuffle*: each split
sends parcels to numbered buckets, and each bucket becomes a split of the next stage.
"""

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

LARGEST_SPLIT = 1 << 30


@dataclass
class ToolRun:
    """One job's engine, scratch folder and notes. It cannot be pickled, so no function for a worker may hold it."""

    engine: Engine
    scratch: Path
    stack: ExitStack  # closed when the job ends, however it ends
    progress: Progress = SILENT
    split_size: int = SLICE_SIZE  # bytes of uncompressed records
    notes: list[str] = field(default_factory=list)

    def folder(self) -> Path:
        """A new, empty folder that is removed when the job ends."""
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
    """Reads in splits. Every pass gives the same splits in the same order.

    `items` runs in the caller, and describes each split, for instance as a range of a file. `batch` runs in a worker,
    and turns such an item into records. So the items, `batch` and every function given to a method here must pickle.
    """

    run: ToolRun
    header: SamHeader
    items: Callable[[], Iterable[Any]]
    batch: Callable[[Any], ReadBatch]
    size: int  # a rough count of the bytes of all records, uncompressed
    releases_gil: bool = True  # `batch` spends its time in compiled code, so threads can run it
    is_costly: bool = False  # `batch` runs a user's code, so a tool that makes two passes should call `kept`
    quick_scan: Scan | None = None  # a faster way to `scan`, if the input has one

    def then(
        self, step: Callable[[ReadBatch], ReadBatch], header: SamHeader | None = None, *, is_users: bool = False
    ) -> "ReadStage":
        """The stage with a step applied to each split. Set `is_users` if the step runs a user's Python on each read."""
        scan = self.quick_scan
        return replace(
            self,
            header=header or self.header,
            batch=partial(_compose, self.batch, step),
            releases_gil=self.releases_gil and not is_users,
            is_costly=self.is_costly or is_users,
            quick_scan=(lambda function: scan(partial(_compose, step, function))) if scan and not is_users else None,
        )

    def map(self, function: Callable[[ReadBatch], Result], *, releases_gil: bool = True) -> Iterator[Result]:
        """A result for each split, in order. A batch may be empty."""
        work = partial(_compose, self.batch, function)
        return self.run.engine.map(work, self.items(), releases_gil=self.releases_gil and releases_gil)

    def batches(self) -> Iterator[ReadBatch]:
        """The splits themselves, for a caller that must see every read."""
        return self.map(unchanged)

    def scan(self, function: Callable[[ReadBatch], Result]) -> Iterator[Result]:
        """As `map`, but the input may be cut anywhere, which is faster on a file.

        The function must have no side effects, be compiled, and not need the MD and NM tags that a CRAM leaves out.
        """
        return self.quick_scan(function) if self.quick_scan else self.map(function)

    def shuffle(
        self, send: Callable[[int, ReadBatch], SentParcels[Result]], buckets: int | None, *, releases_gil: bool = True
    ) -> ShuffleBuckets[Result]:
        """`send` gets each split's number and records. If `buckets` is None, each split has a bucket of its own."""
        work = partial(_send_split, self.batch, send)
        on_threads = self.releases_gil and releases_gil
        return self.run.engine.shuffle(work, self.items(), buckets, self.run.scratch, releases_gil=on_threads)

    def kept(self) -> "ReadStage":
        """The same reads, cheap to read again. If they are costly to make, they are made now and stored in scratch."""
        if not self.is_costly:
            return self
        shuffled = self.shuffle(_spill_split, None)
        unpack = partial(unpack_records, len(self.header.contigs))
        return ReadStage(self.run, self.header, lambda: shuffled, unpack, sum(shuffled.summaries))


def empty_stage(run: ToolRun, header: SamHeader) -> ReadStage:
    return ReadStage(run, header, lambda: [b""], partial(ReadBatch.of, contig_count=len(header.contigs)), 0)


def unchanged(batch: ReadBatch) -> ReadBatch:
    return batch


def pack_records(records: bytes | bytearray) -> bytes:
    """Compresses whole records into a parcel for a shuffle. `unpack_records` takes them out of the bucket."""
    return zstandard.compress(records, 1)


def unpack_records(contig_count: int, bucket: Bucket) -> ReadBatch:
    return ReadBatch.of(b"".join(map(zstandard.decompress, bucket.parcels())), contig_count)


def _compose(first: Callable[[Any], ReadBatch], second: Callable[[ReadBatch], Result], item: Any) -> Result:
    return second(first(item))


def _send_split(
    batch: Callable[[Any], ReadBatch], send: Callable[[int, ReadBatch], Result], number: int, item: Any
) -> Result:
    return send(number, batch(item))


def _spill_split(number: int, batch: ReadBatch) -> SentParcels[int]:
    records = batch.to_bytes()
    return SentParcels(len(records), {number: pack_records(records)})
