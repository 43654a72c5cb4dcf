"""Opens the inputs of a coverage run, and feeds their depth to an output: on this machine, or through cluster.py."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from mutstore.reads.depth.alignment_depth import InputChecks, batch_depth, depth_runs
from mutstore.reads.depth.cluster import (
    BatchDepths,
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

MOST_FILES = 500
MOST_DECODERS = 50  # each CRAM and SAM has a samtools process
DEPTH_SLICE_SIZE = 8 << 20  # bytes of uncompressed records

_Advance = Callable[[float], None]  # takes the share of the work that is done
_Work = TypeVar("_Work", covariant=True)


class DepthOutput(Protocol[_Work, Result]):
    """Turns runs into rows to write. One machine calls `from_runs`, and a cluster the other three."""

    def from_runs(self, stream: Iterator[DepthRuns], genome: ContigRange, with_records: set[int]) -> Iterator[_Work]:
        """`with_records` is given the contigs that have any record, counted or not, as the stream meets them."""

    def safe_border(self, contig: int, position: int) -> int:
        """The last position up to this one at which two tasks can meet without cutting a window or region."""

    def renderer(self, save_part: PartSaver) -> RangeRenderer[Result]:
        """The function that each task runs on its runs."""

    def from_rendered(self, ranges: Iterable[RenderedRange[Result]]) -> Iterator[_Work]:
        """Joins the results of the tasks, which come in order."""


@dataclass(frozen=True)
class ToolChain:
    """An input that is not a file, but the reads that come out of a chain of read tools."""

    name: Path
    stage: Callable[[ToolRun], ReadStage]

    def __str__(self) -> str:
        return str(self.name)


class _StageInput(NamedTuple):
    """An input that has passed through the read tools, and is sorted."""

    name: Path
    header: SamHeader
    stage: ReadStage


_DepthInput = AlignmentFile | _StageInput


class DepthSource:
    """Made by `open_depth_source`. Each input is one track, and all have the same contigs in the same order."""

    def __init__(self, inputs: list[_DepthInput], reference: Path | None, run: ToolRun) -> None:
        self._inputs = inputs
        self._reference = reference
        self._run = run
        self._engine = run.engine
        self.notes = run.notes
        self.headers = [source.header for source in inputs]
        self.contigs = self.headers[0].contigs
        for source in inputs[1:]:
            if source.header.contigs != self.contigs:
                cause = f"its contigs differ from those of {inputs[0].name}, in name, length or order"
                raise InputError(source.name, f"{cause}. Run such files one by one")

    def work(
        self,
        output: DepthOutput[_Work, Result],
        rules: DepthRules,
        regions: IntervalsByContig,
        slice_size: int,
        advance: _Advance,
    ) -> tuple[Iterator[_Work], Engine]:
        """The output's rows, and a local engine with which to write them. Depths outside the regions may be too low."""
        if not self._engine.sending_is_costly:
            with_records: set[int] = set()
            stream = self._runs(rules, regions, slice_size, advance, with_records)
            return output.from_runs(stream, ContigRange(range(len(self.contigs))), with_records), self._engine
        # Runs are too large to send, so each task takes a range of the genome all the way to encoded rows.
        render = output.renderer(self._engine.part_saver(self._run.folder()))
        inputs = [
            ClusterInput(source.name, refusals, self._seekable(source, rules, slice_size))
            for source, refusals in self._prepared(regions)
        ]
        job = DepthJob(inputs, self.contigs, rules, slice_size, render)
        return output.from_rendered(render_genome(job, output.safe_border, self._engine, advance)), Engine(1)

    def _runs(
        self, rules: DepthRules, regions: IntervalsByContig, slice_size: int, advance: _Advance, with_records: set[int]
    ) -> Iterator[DepthRuns]:
        """The runs of the contigs that have a counted read."""
        streams = []
        for source, refusals in self._prepared(regions):
            if isinstance(source, AlignmentFile):
                depths = self._file_depths(source, rules, slice_size, advance)
            else:
                depths = self._stage_depths(source.stage, rules, advance)
            self._run.stack.enter_context(closing(depths))
            checks = InputChecks(source.name, self.contigs, refusals, with_records)
            streams.append(depth_runs(checks.checked_parts(depths), rules.overlaps))
            advance = _ignore_progress  # the inputs are read in step, so the first one speaks for all
        return side_by_side(streams)

    def _prepared(self, regions: IntervalsByContig) -> Iterator[tuple[_DepthInput, Mapping[str, str]]]:
        """Each input, and why any of its contigs cannot be read."""
        has_cram = any(isinstance(source, AlignmentFile) and source.is_cram for source in self._inputs)
        fasta = self._reference if has_cram else None
        reference = self._run.stack.enter_context(fasta_reference(fasta, self._run.folder()))
        for source in self._inputs:
            if isinstance(source, AlignmentFile):
                file = source.prepared(reference, regions, use_index=True)
                self.notes += file.doubts
                # Given no reference, a CRAM that decodes all the same holds its own bases.
                yield file, file.undecodable if self._reference else {}
            else:
                yield source, {}

    def _seekable(self, source: _DepthInput, rules: DepthRules, slice_size: int) -> SeekableDepth:
        if isinstance(source, AlignmentFile) and (source.sliced_in_place or source.is_cram):
            with reporting_damage(source.name):
                if source.is_cram:
                    return SeekableCram(source, rules, _unused_fields(rules))
                return SeekableBam(source, rules)
        scratch = self._run.folder()
        if isinstance(source, _StageInput):
            return SpilledDepth(source.stage.scan(partial(spill, rules, scratch)), scratch)
        with source.open(slice_size=slice_size) as reader:
            return SpilledDepth(reader.map(partial(spill, rules, scratch), self._engine), scratch)

    def _file_depths(self, file: AlignmentFile, rules: DepthRules, slice_size: int, advance: _Advance) -> BatchDepths:
        slice_size = slice_size_per_input(slice_size, len(self._inputs))
        with file.open(self._engine, slice_size=slice_size, skipping=_unused_fields(rules)) as reader:
            for depth in reader.map(partial(batch_depth, rules), self._engine):
                yield depth
                advance(reader.share_read())

    def _stage_depths(self, stage: ReadStage, rules: DepthRules, advance: _Advance) -> BatchDepths:
        bases_before = [0, *accumulate(length for _, length in self.contigs)]
        for depth in stage.scan(partial(batch_depth, rules)):
            yield depth
            if depth.places:
                contig, position = contig_and_position(depth.places[1])
                advance((bases_before[contig] + position) / max(bases_before[-1], 1))


def _unused_fields(rules: DepthRules) -> CramField:
    """What a CRAM need not decode under these rules."""
    unused = CramField.NONE
    if rules.overlaps is MateOverlap.TWICE:
        unused |= CramField.NAME
    if not rules.min_base_quality:
        unused |= CramField.BASES | CramField.QUALITIES
    if not rules.read_groups:
        unused |= CramField.TAGS
    return unused


def _ignore_progress(share: float) -> None:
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
        opened = [_open_input(run, source, reference, mark_duplicates) for source in inputs]
        if sum(isinstance(source, AlignmentFile) and not source.sliced_in_place for source in opened) > MOST_DECODERS:
            raise UsageError(f"one run takes at most {MOST_DECODERS} CRAM or SAM files. Split the list, or use BAM")
        run.progress = SILENT  # the caller's own bar takes over
        yield DepthSource(opened, reference, run)


def _open_input(run: ToolRun, source: Path | ToolChain, reference: Path | None, marks_duplicates: bool) -> _DepthInput:
    """A plain file is read directly. A chain, an ADAM folder or a file to mark goes through the read tools."""
    if isinstance(source, Path) and not marks_duplicates and not source.is_dir():
        if str(source) == "-" or (source.exists() and not source.is_file()):
            raise InputError(source, "this is a pipe. Name a BAM, CRAM or SAM file")
        return AlignmentFile.at(source, run.folder())
    from mutstore.reads.tools.duplicates.marking import mark_duplicates
    from mutstore.reads.tools.headers import order_of
    from mutstore.reads.tools.inputs import open_stage
    from mutstore.reads.tools.sort import sort_by_position

    stage = source.stage(run) if isinstance(source, ToolChain) else open_stage(run, [source], reference)
    if marks_duplicates:
        stage = mark_duplicates(stage)
    if order_of(stage.header) != "coordinate":
        stage = sort_by_position(stage)
    return _StageInput(Path(str(source)), stage.header, stage)
