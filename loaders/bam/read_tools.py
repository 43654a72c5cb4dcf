"""Counts reads at the end of a chain of read tools."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from mutstore.engine.progress import Progress
from mutstore.errors import InputError, some_of
from mutstore.loaders.bam.allele_counts import DivergentSample
from mutstore.loaders.bam.loader import Again, doubts_of, findings, in_any_order
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.bam.header import header_lines
from mutstore.reads.depth.source import ToolChain
from mutstore.reads.pileup.primers import Primers
from mutstore.reads.tools.inputs import file_stage, open_stage
from mutstore.reads.tools.sort import sort_by_position
from mutstore.reads.tools.stage import ReadStage, ToolRun


class _Passes(Progress):
    """One bar for an unknown number of passes: each takes half of what is left."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance, self._left = advance, 1.0

    @contextmanager
    def task(self, description: str) -> Iterator[Callable[[float], None]]:
        left, self._left = self._left, self._left / 2
        yield lambda share: self._advance(1 - left + share * left / 2)


@contextmanager
def run_of(job: LoaderJob, split_size: int) -> Iterator[ToolRun]:
    with ExitStack() as stack:
        yield ToolRun(job.engine, job.scratch, stack, _Passes(job.progress), split_size)


def read_through_tools(
    job: LoaderJob, chain: ToolChain | None, primers: Mapping[str, Primers], split_size: int
) -> Iterator[LoaderOutput]:
    with run_of(job, split_size) as run:
        undecodable: Mapping[str, str] = {}
        if chain or job.path.is_dir():
            stage = chain.stage(run) if chain else open_stage(run, [job.path])
        else:
            file = AlignmentFile.at(job.path, run.folder()).prepared(job.reference)
            stage, undecodable = file_stage(run, file), file.undecodable
            yield from doubts_of(file)
        stage = stage.kept()

        def again(far: DivergentSample) -> tuple[bool, Iterator[LoaderOutput]]:
            from mutstore.loaders.bam.realignment import read_again

            return read_again(job, stage, far)

        yield from counted(job, marked(job, stage), primers, undecodable, again)


def marked(job: LoaderJob, stage: ReadStage) -> ReadStage:
    if not job.options.mark_duplicates:
        return stage
    from mutstore.reads.tools.duplicates.marking import mark_duplicates

    samples: defaultdict[str, list[str]] = defaultdict(list)
    for group in header_lines(stage.header.text, "@RG"):
        samples[group.get("LB", "")] += [group["SM"]] if group.get("SM") else []
    if shared := next((names for names in samples.values() if len(set(names)) > 1), None):
        cause = f"the samples {some_of(sorted(set(shared)))} are in one library, so each would lose reads to the others"
        raise InputError(job.path, f"{cause} as duplicates. Give their read groups different LB fields")
    return mark_duplicates(stage)


def counted(
    job: LoaderJob,
    stage: ReadStage,
    primers: Mapping[str, Primers],
    undecodable: Mapping[str, str],
    again: Again | None = None,
) -> Iterator[LoaderOutput]:
    def attempt(sort: bool, in_order: bool, primers: Mapping[str, Primers]) -> Iterator[LoaderOutput | DivergentSample]:
        ready = sort_by_position(stage) if sort else stage
        return findings(job, stage.header, ready.scan, undecodable, primers, in_order)

    yield from in_any_order(job, attempt, primers, again)
    yield from map(FileNote, stage.run.notes)
    if job.options.mark_duplicates and primers:
        yield FileNote("an amplicon's reads share their ends, so `mark_duplicates=True` leaves few of them")
