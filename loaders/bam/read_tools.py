"""Runs read tools (sorting, duplicate marking, a user's chain) inside a load, and counts the reads they put out.

A plain BAM needs none of this, so its loader imports this module only when it must.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from mutstore.engine.progress import Progress
from mutstore.errors import InputError, some_of
from mutstore.loaders.bam.allele_counts import DivergentSample, Realigner, count_alleles, count_with_retries
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput
from mutstore.reads.bam.header import header_lines
from mutstore.reads.pileup.primers import Primers
from mutstore.reads.tools.sort import sort_by_position
from mutstore.reads.tools.stage import ReadStage, ToolRun

_SMALLEST_ALIGNMENT_TASK = 1 << 18  # bytes
_ALIGNMENT_TASKS_PER_WORKER = 4


class _HalvingProgress(Progress):
    """One progress bar for an unknown number of passes: each pass takes half of what is left."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance
        self._left = 1.0

    @contextmanager
    def task(self, description: str) -> Iterator[Callable[[float], None]]:
        left = self._left
        self._left /= 2
        yield lambda share: self._advance(1 - left + share * left / 2)


@contextmanager
def tool_run(job: LoaderJob, split_size: int) -> Iterator[ToolRun]:
    """A run of read tools with the job's workers, scratch folder and progress bar."""
    with ExitStack() as stack:
        yield ToolRun(job.engine, job.scratch, stack, _HalvingProgress(job.progress), split_size)


def alignment_task_size(run: ToolRun, total_bytes: int) -> int:
    """The bytes of reads for one task. Aligning is slow, so even a small input is shared among the workers."""
    even_share = total_bytes // (_ALIGNMENT_TASKS_PER_WORKER * run.engine.workers)
    return min(max(even_share, _SMALLEST_ALIGNMENT_TASK), run.split_size)


def with_duplicates_marked(job: LoaderJob, stage: ReadStage) -> ReadStage:
    """Add duplicate marking to the stage, if the load asks for it."""
    if not job.options.mark_duplicates:
        return stage
    from mutstore.reads.tools.duplicates.marking import mark_duplicates

    samples_by_library: defaultdict[str, set[str]] = defaultdict(set)
    for group in header_lines(stage.header.text, "@RG"):
        samples = samples_by_library[group.get("LB", "")]
        if group.get("SM"):
            samples.add(group["SM"])
    for samples in samples_by_library.values():
        if len(samples) > 1:
            cause = f"the samples {some_of(sorted(samples))} are in one library, so each would lose reads to the others"
            raise InputError(job.path, f"{cause} as duplicates. Give their read groups different LB fields")
    return mark_duplicates(stage)


def count_stage(
    job: LoaderJob,
    stage: ReadStage,
    primers: Mapping[str, Primers],
    undecodable: Mapping[str, str],
    realign: Realigner | None = None,
) -> Iterator[LoaderOutput]:
    """Count the alleles in the reads that a stage puts out."""

    def counting_pass(
        sort: bool, in_order: bool, primers: Mapping[str, Primers]
    ) -> Iterator[LoaderOutput | DivergentSample]:
        reads = sort_by_position(stage) if sort else stage
        return count_alleles(job, stage.header, reads.scan, undecodable, primers, in_order)

    yield from count_with_retries(job, counting_pass, primers, realign)
    yield from map(FileNote, stage.run.notes)
    if job.options.mark_duplicates and primers:
        yield FileNote("an amplicon's reads share their ends, so `mark_duplicates=True` leaves few of them")
