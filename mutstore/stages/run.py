"""What all the stages of one job share."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import UsageError
from mutstore.reads.slices import SLICE_SIZE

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
def new_run(workers: int | None = None, split_size: int = SLICE_SIZE, progress: Progress = SILENT) -> Iterator[Run]:
    if not 0 < split_size <= LARGEST_SPLIT:
        raise UsageError(f"--split-size must be from 1 to {LARGEST_SPLIT:,} bytes")
    with tempfile.TemporaryDirectory(prefix="mutstore-") as scratch, ExitStack() as stack, Engine(workers) as engine:
        yield Run(engine, Path(scratch), stack, progress, split_size)
