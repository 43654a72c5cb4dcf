"""Counts reads at the end of a chain of read tools."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from mutstore.engine.progress import Progress
from mutstore.errors import InputError, some_of
from mutstore.loaders.alignments import Again, doubts_of, findings, in_any_order
from mutstore.loaders.contract import Finding, Job, Note
from mutstore.loaders.far.telling import Far
from mutstore.reads.bam.files import AlignmentFile
from mutstore.reads.bam.header import lines_of
from mutstore.reads.depth.source import Chain
from mutstore.reads.pileup.primers import Primers
from mutstore.reads.tools.opening import open_stage
from mutstore.reads.tools.run import Run
from mutstore.reads.tools.sorting import by_position
from mutstore.reads.tools.splits import file_stage
from mutstore.reads.tools.stage import Stage


class _Passes(Progress):
    """One bar for an unknown number of passes: each takes half of what is left."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance, self._left = advance, 1.0

    @contextmanager
    def task(self, description: str) -> Iterator[Callable[[float], None]]:
        left, self._left = self._left, self._left / 2
        yield lambda share: self._advance(1 - left + share * left / 2)


@contextmanager
def run_of(job: Job, split_size: int) -> Iterator[Run]:
    with ExitStack() as stack:
        yield Run(job.engine, job.scratch, stack, _Passes(job.progress), split_size)


def read_through_tools(
    job: Job, chain: Chain | None, primers: Mapping[str, Primers], split_size: int
) -> Iterator[Finding]:
    with run_of(job, split_size) as run:
        undecodable: Mapping[str, str] = {}
        if chain or job.path.is_dir():
            stage = chain.stage(run) if chain else open_stage(run, [job.path])
        else:
            file = AlignmentFile.at(job.path, run.folder()).prepared(job.reference)
            stage, undecodable = file_stage(run, file), file.undecodable
            yield from doubts_of(file)
        stage = stage.kept()

        def again(far: Far) -> tuple[bool, Iterator[Finding]]:
            from mutstore.loaders.far.loader import read_again

            return read_again(job, stage, far)

        yield from counted(job, marked(job, stage), primers, undecodable, again)


def marked(job: Job, stage: Stage) -> Stage:
    if not job.options.mark_duplicates:
        return stage
    from mutstore.reads.tools.duplicates.marking import mark_duplicates

    samples: defaultdict[str, list[str]] = defaultdict(list)
    for group in lines_of(stage.header.text, "@RG"):
        samples[group.get("LB", "")] += [group["SM"]] if group.get("SM") else []
    if shared := next((names for names in samples.values() if len(set(names)) > 1), None):
        cause = f"the samples {some_of(sorted(set(shared)))} are in one library, so each would lose reads to the others"
        raise InputError(job.path, f"{cause} as duplicates. Give their read groups different LB fields")
    return mark_duplicates(stage)


def counted(
    job: Job, stage: Stage, primers: Mapping[str, Primers], undecodable: Mapping[str, str], again: Again | None = None
) -> Iterator[Finding]:
    def attempt(sort: bool, in_order: bool, primers: Mapping[str, Primers]) -> Iterator[Finding | Far]:
        ready = by_position(stage) if sort else stage
        return findings(job, stage.header, ready.scan, undecodable, primers, in_order)

    yield from in_any_order(job, attempt, primers, again)
    yield from map(Note, stage.run.notes)
    if job.options.mark_duplicates and primers:
        yield Note("an amplicon's reads share their ends, so `mark_duplicates=True` leaves few of them")
