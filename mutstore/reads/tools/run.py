"""What all the stages of one job share."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mutstore.engine.choice import open_engine
from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import UsageError
from mutstore.reads.bam.slices import SLICE_SIZE
from mutstore.scratch import working_folder

LARGEST_SPLIT = 1 << 30


@dataclass
class Run:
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
) -> Iterator[Run]:
    if not 0 < split_size <= LARGEST_SPLIT:
        raise UsageError(f"`split_size=` must be from 1 to {LARGEST_SPLIT:,} bytes")
    with (
        working_folder() as scratch,
        ExitStack() as stack,
        open_engine(workers, engine, progress) as opened,
    ):
        yield Run(opened, scratch, stack, progress, split_size)
