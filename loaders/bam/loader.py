"""Loads BAM, CRAM, SAM and ADAM files, and the output of a chain of read tools. See docs/inputs-reads.md."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from mutstore.loaders.bam.allele_counts import DivergentSample, count_alleles, count_with_retries, primers_of
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.bam.splitting import SLICE_SIZE
from mutstore.reads.pileup.pileup import BatchCounts
from mutstore.reads.pileup.primers import Primers

if TYPE_CHECKING:
    from mutstore.reads.depth.source import ToolChain


def read(job: LoaderJob, slice_size: int = SLICE_SIZE, chain: "ToolChain | None" = None) -> Iterator[LoaderOutput]:
    """Yield the samples of the job's file or, if `chain` is given, of the reads that it puts out."""
    primers = primers_of(job)
    if chain or job.options.mark_duplicates or job.path.is_dir():
        return _read_through_tools(job, chain, primers, slice_size)
    return _read_file(job, primers, slice_size)


def _read_file(job: LoaderJob, primers: Mapping[str, Primers], slice_size: int) -> Iterator[LoaderOutput]:
    """The usual case: workers count slices of the file as it is."""
    file = AlignmentFile.at(job.path, job.scratch).prepared(job.reference)
    yield from _warnings_about(file)

    def counting_pass(
        sort: bool, in_order: bool, primers: Mapping[str, Primers]
    ) -> Iterator[LoaderOutput | DivergentSample]:
        with file.open(job.engine, sort=sort, slice_size=slice_size) as alignments:

            def scan(count: Callable[[ReadBatch], BatchCounts]) -> Iterator[BatchCounts]:
                for counts in alignments.map(count, job.engine):
                    job.progress(alignments.share_read())
                    yield counts

            yield from count_alleles(job, alignments.header, scan, file.undecodable, primers, in_order)

    with ExitStack() as stack:

        def realign(sample: DivergentSample) -> tuple[bool, Iterator[LoaderOutput]]:
            from mutstore.loaders.bam.read_tools import tool_run
            from mutstore.loaders.bam.realignment import realign_sample
            from mutstore.reads.tools.inputs import file_stage

            run = stack.enter_context(tool_run(job, slice_size))
            return realign_sample(job, file_stage(run, file), sample)

        yield from count_with_retries(job, counting_pass, primers, realign)


def _read_through_tools(
    job: LoaderJob, chain: "ToolChain | None", primers: Mapping[str, Primers], split_size: int
) -> Iterator[LoaderOutput]:
    """For reads that a tool must produce first: a chain, an ADAM data set, or a file with duplicates to mark."""
    from mutstore.loaders.bam.read_tools import count_stage, tool_run, with_duplicates_marked
    from mutstore.reads.tools.inputs import file_stage, open_stage

    with tool_run(job, split_size) as run:
        undecodable: Mapping[str, str] = {}
        if chain:
            stage = chain.stage(run)
        elif job.path.is_dir():
            stage = open_stage(run, [job.path])
        else:
            file = AlignmentFile.at(job.path, run.folder()).prepared(job.reference)
            stage = file_stage(run, file)
            undecodable = file.undecodable
            yield from _warnings_about(file)
        stage = stage.kept()

        def realign(sample: DivergentSample) -> tuple[bool, Iterator[LoaderOutput]]:
            from mutstore.loaders.bam.realignment import realign_sample

            return realign_sample(job, stage, sample)

        yield from count_stage(job, with_duplicates_marked(job, stage), primers, undecodable, realign)


def _warnings_about(file: AlignmentFile) -> list[FileNote]:
    """The file's warnings without its name, which the load's report adds itself."""
    return [FileNote(doubt.removeprefix(f"{file.name}: ")) for doubt in file.doubts]
