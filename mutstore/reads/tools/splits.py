"""A BAM, CRAM or SAM file as a stage."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mutstore.reads.bam.batch import Batch
from mutstore.reads.bam.files import AlignmentFile, naming
from mutstore.reads.bam.slices import Cut
from mutstore.reads.tools.run import Run
from mutstore.reads.tools.stage import Stage

_BAM_SHRINKS, _CRAM_SHRINKS = 4, 10


def file_stage(run: Run, file: AlignmentFile) -> Stage:
    """The file must be `prepared`."""
    opened = partial(file.open, workers=run.engine.workers, slice_size=run.split_size, apart=run.engine.is_cluster)
    known: list[Cut] = []  # a pipe's cuts hold their records, so those are not remembered

    def cuts() -> Iterator[Cut]:
        found = []
        with opened(with_md=True) as alignments, run.progress.task(f"Reading {file.name.name}") as advance:
            for cut in alignments.cuts(run.engine):
                found += [cut] * (file.sliced_in_place or (file.is_cram and run.engine.is_cluster))
                yield cut
                advance(alignments.share_read())
        known[:] = found

    def again() -> Iterator[Cut]:
        with run.progress.task(f"Reading {file.name.name} again") as advance:
            for done, cut in enumerate(known, 1):
                yield cut
                advance(done / len(known))

    def items() -> Iterator[Cut]:
        found = again() if known else cuts()
        run.stack.callback(found.close)  # type: ignore[attr-defined]
        return found

    def scan(function: Callable[[Batch], Any]) -> Iterator[Any]:
        with opened() as alignments, run.progress.task(f"Reading {file.name.name}") as advance:
            for result in alignments.map(function, run.engine):
                yield result
                advance(alignments.share_read())

    shrinks = _CRAM_SHRINKS if file.is_cram else _BAM_SHRINKS if file.sliced_in_place else 1
    size = file.path.stat().st_size * shrinks
    return Stage(run, file.header, items, partial(_batch, file.name), size, quick_scan=scan)


def _batch(name: Path, cut: Cut) -> Batch:
    with naming(name):
        return cut.batch()
