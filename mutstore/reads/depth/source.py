"""The depth of some alignment files, or of what read tools make, as one stream of runs with a track for each."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from mutstore.engine.output_parts import PartSaver
from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import InputError, UsageError
from mutstore.reads.bam.alignment_file import AlignmentFile, CramField, reporting_damage
from mutstore.reads.bam.batch import contig_and_position
from mutstore.reads.bam.cram_reference import fasta_reference
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.depth.alignment_depth import BatchDepth, InputChecks, batch_depth, depth_runs
from mutstore.reads.depth.cluster import (
    ClusterInput,
    DepthJob,
    RangeRenderer,
    RenderedRange,
    Result,
    SeekableBam,
    SeekableCram,
    SeekableDepth,
    SpilledDepth,
    render_genome,
    slice_size_per_input,
    spill,
)
from mutstore.reads.depth.rules import DepthRules, MateOverlap
from mutstore.reads.depth.runs import ContigRange, DepthRuns, IntervalsByContig, side_by_side
from mutstore.reads.tools.stage import ReadStage, ToolRun, new_run

MOST_FILES, MOST_DECODERS = 500, 50  # each CRAM and SAM has a process of its own
DEPTH_SLICE_SIZE = 8 << 20  # bytes of uncompressed records

_Advance = Callable[[float], None]
_Work = TypeVar("_Work", covariant=True)


class DepthOutput(Protocol[_Work, Result]):
    """What is made of the runs: by `work` on one machine, and by the other three on a cluster."""

    def work(self, stream: Iterator[DepthRuns], section: ContigRange, with_records: set[int]) -> Iterator[_Work]:
        """`with_records` gets the contigs that have any record, counted or not, as the stream meets them."""

    def cut(self, contig: int, position: int) -> int:
        """The last position up to this one where no row or region is split."""

    def render(self, keep: PartSaver) -> RangeRenderer[Result]:
        """What each task runs."""

    def joined(self, sections: Iterable[RenderedRange[Result]]) -> Iterator[_Work]: ...


@dataclass(frozen=True)
class ToolChain:
    """Reads that read tools make, in the place of a file."""

    name: Path
    stage: Callable[[ToolRun], ReadStage]

    def __str__(self) -> str:
        return str(self.name)


class _Staged(NamedTuple):
    name: Path
    header: SamHeader
    stage: ReadStage


class DepthSource:
    """Made by `open_source`. Its inputs have the same contigs in the same order."""

    def __init__(self, inputs: list[AlignmentFile | _Staged], reference: Path | None, run: ToolRun) -> None:
        self._inputs, self._reference, self._run = inputs, reference, run
        self._engine, self.notes = run.engine, run.notes
        self.headers = [own.header for own in inputs]
        self.contigs = self.headers[0].contigs
        for own in inputs[1:]:
            if own.header.contigs != self.contigs:
                cause = f"its contigs differ from those of {inputs[0].name}, in name, length or order"
                raise InputError(own.name, f"{cause}. Run such files one by one")

    def work(
        self,
        output: DepthOutput[_Work, Result],
        rules: DepthRules,
        regions: IntervalsByContig,
        slice_size: int,
        advance: _Advance,
    ) -> tuple[Iterator[_Work], Engine]:
        """And the engine of this machine that is to finish it. Depths outside the regions may be too low."""
        if not self._engine.sending_is_costly:
            stream = self._runs(rules, regions, slice_size, advance, with_records := set[int]())
            return output.work(stream, ContigRange(range(len(self.contigs))), with_records), self._engine
        render = output.render(self._engine.part_saver(self._run.folder()))
        inputs = [
            ClusterInput(own.name, refusals, self._seekable(own, rules, slice_size))
            for own, refusals in self._prepared(regions)
        ]
        job = DepthJob(inputs, self.contigs, rules, slice_size, render)
        return output.joined(render_genome(job, output.cut, self._engine, advance)), Engine(1)

    def _runs(
        self, rules: DepthRules, regions: IntervalsByContig, slice_size: int, advance: _Advance, with_records: set[int]
    ) -> Iterator[DepthRuns]:
        """Of the contigs that have a counted read."""
        streams = []
        for own, refusals in self._prepared(regions):
            if isinstance(own, AlignmentFile):
                partials = self._of_file(own, rules, slice_size, advance)
            else:
                partials = self._of_stage(own.stage, rules, advance)
            checks = InputChecks(own.name, self.contigs, refusals, with_records)
            streams.append(depth_runs(checks.parts(self._run.stack.enter_context(closing(partials))), rules.overlaps))
            advance = _ignore  # the inputs are read in step, so the first one speaks for all
        return side_by_side(streams)

    def _prepared(self, regions: IntervalsByContig) -> Iterator[tuple[AlignmentFile | _Staged, Mapping[str, str]]]:
        """Each input, and why any of its contigs cannot be read."""
        any_cram, stack = any(isinstance(own, AlignmentFile) and own.is_cram for own in self._inputs), self._run.stack
        reference = stack.enter_context(fasta_reference(self._reference if any_cram else None, self._run.folder()))
        for own in self._inputs:
            if isinstance(own, AlignmentFile):
                ready = own.prepared(reference, regions, use_index=True)
                self.notes += ready.doubts
                # Given no reference, a CRAM that decodes all the same holds its own bases.
                yield ready, ready.undecodable if self._reference else {}
            else:
                yield own, {}

    def _seekable(self, given: AlignmentFile | _Staged, rules: DepthRules, slice_size: int) -> SeekableDepth:
        if isinstance(given, AlignmentFile) and (given.sliced_in_place or given.is_cram):
            with reporting_damage(given.name):
                return SeekableCram(given, rules, _unneeded(rules)) if given.is_cram else SeekableBam(given, rules)
        scratch = self._run.folder()
        if isinstance(given, _Staged):
            return SpilledDepth(given.stage.scan(partial(spill, rules, scratch)), scratch)
        with given.open(slice_size=slice_size) as alignments:
            return SpilledDepth(alignments.map(partial(spill, rules, scratch), self._engine), scratch)

    def _of_file(
        self, file: AlignmentFile, rules: DepthRules, slice_size: int, advance: _Advance
    ) -> Generator[BatchDepth, None, None]:
        slice_size = slice_size_per_input(slice_size, len(self._inputs))
        with file.open(self._engine, slice_size=slice_size, skipping=_unneeded(rules)) as alignments:
            for found in alignments.map(partial(batch_depth, rules), self._engine):
                yield found
                advance(alignments.share_read())

    def _of_stage(self, stage: ReadStage, rules: DepthRules, advance: _Advance) -> Generator[BatchDepth, None, None]:
        offsets = [0, *accumulate(length for _, length in self.contigs)]
        for found in stage.scan(partial(batch_depth, rules)):
            yield found
            if found.places:
                contig, position = contig_and_position(found.places[1])
                advance((offsets[contig] + position) / max(offsets[-1], 1))


def _unneeded(rules: DepthRules) -> CramField:
    skipping = CramField.NAME if rules.overlaps is MateOverlap.TWICE else CramField.NONE
    skipping |= 0 if rules.min_base_quality else CramField.BASES | CramField.QUALITIES
    return skipping | (0 if rules.read_groups else CramField.TAGS)


def _ignore(share: float) -> None:
    pass


@contextmanager
def open_depth_source(
    inputs: Sequence[Path | ToolChain],
    reference: Path | None,
    workers: int | None = None,
    progress: Progress = SILENT,
    mark_duplicates: bool = False,
    engine: str | None = None,
) -> Iterator[DepthSource]:
    if not 0 < len(inputs) <= MOST_FILES:
        raise UsageError(f"name from 1 to {MOST_FILES} BAM, CRAM or SAM files")
    with new_run(workers, progress=progress, engine=engine) as run:
        opened = [_opened(run, own, reference, mark_duplicates) for own in inputs]
        if sum(isinstance(own, AlignmentFile) and not own.sliced_in_place for own in opened) > MOST_DECODERS:
            raise UsageError(f"one run takes at most {MOST_DECODERS} CRAM or SAM files. Split the list, or use BAM")
        run.progress = SILENT  # the caller's own bar takes over
        yield DepthSource(opened, reference, run)


def _opened(run: ToolRun, given: Path | ToolChain, reference: Path | None, marks: bool) -> AlignmentFile | _Staged:
    if isinstance(given, Path) and not marks and not given.is_dir():
        if str(given) == "-" or (given.exists() and not given.is_file()):
            raise InputError(given, "this is a pipe. Name a BAM, CRAM or SAM file")
        return AlignmentFile.at(given, run.folder())
    from mutstore.reads.tools.duplicates.marking import mark_duplicates
    from mutstore.reads.tools.headers import order_of
    from mutstore.reads.tools.inputs import open_stage
    from mutstore.reads.tools.sort import sort_by_position

    stage = given.stage(run) if isinstance(given, ToolChain) else open_stage(run, [given], reference)
    stage = mark_duplicates(stage) if marks else stage
    stage = stage if order_of(stage.header) == "coordinate" else sort_by_position(stage)
    return _Staged(Path(str(given)), stage.header, stage)
