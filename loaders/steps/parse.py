"""The first half of a load: runs each file's loader, and puts the samples in the spool.

Many small files go to the workers whole, one each. A large file is read alone, and its loader has all the workers.
"""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING

from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.errors import InputError, some_of
from mutstore.genome.annotation import Annotation
from mutstore.genome.reference import REGION_SIZE, Ploidy, Reference
from mutstore.loaders.contract import (
    FileNote,
    LoaderJob,
    LoaderOutput,
    LoadOptions,
    RejectedRecord,
    SpoolEntry,
    SpoolWriter,
)
from mutstore.loaders.file_selection.plan import PlannedInput
from mutstore.loaders.report import LoadReport, Rejection
from mutstore.loaders.steps.spool import Spool, SpoolPart, write_part

if TYPE_CHECKING:
    from mutstore.reads.fastq.alignment import AlignerGenome

_SMALL_FILE_BYTES = 4 << 20
_FILES_WORTH_A_POOL = 4  # fewer small files are read sooner than workers start
# On a cluster a larger file also goes to one executor, unless it is over this many times an even share of the load.
_MOST_OF_A_CORES_SHARE = 1.25

_Remark = tuple[int, RejectedRecord | FileNote]  # with the number of its input


@dataclass(frozen=True)
class FileParser:
    """Runs loaders. It holds what is the same for every file of a load, and can be sent to a worker."""

    reference: Reference
    min_depth: int
    options: LoadOptions
    scratch: Path
    spool: Path
    annotation: Annotation
    genome: "AlignerGenome | None"  # to align raw reads to, if the load has any
    ploidy: Ploidy

    def parse_with_workers(
        self, planned: PlannedInput, bam: Path | None, engine: Engine, advance: Callable[[float], None]
    ) -> SpoolPart:
        """Read one file with all the workers."""
        return write_part(self.spool, self._run_loader(planned, bam, engine, advance, partial(write_part, self.spool)))

    def parse_in_worker(self, task: tuple[PlannedInput, bool]) -> tuple[SpoolPart, Path | None]:
        """Read one file whole. The task also says whether to save its alignments, whose path is then returned."""
        planned, saves_bam = task
        bam = self.scratch / f"{token_hex(8)}.bam" if saves_bam else None  # random, since a task may run twice
        return write_part(self.spool, self._run_loader(planned, bam, Engine(1), lambda share: None, list)), bam

    def _run_loader(
        self,
        planned: PlannedInput,
        bam: Path | None,
        engine: Engine,
        advance: Callable[[float], None],
        write_to_spool: SpoolWriter,
    ) -> Iterator[LoaderOutput]:
        # A late attempt of a task may add a file while the folder is being removed, and that must not fail the load.
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as scratch:
            job = LoaderJob(
                path=planned.path,
                reference=self.reference,
                min_depth=self.min_depth,
                options=self.options,
                engine=engine,
                scratch=Path(scratch),
                progress=advance,
                annotation=self.annotation,
                write_to_spool=write_to_spool,
                planned_name=planned.sample_name,
                coverage=planned.coverage,
                extra_vcfs=planned.extra_vcfs,
                ploidy=self.ploidy,
            )
            read = planned.kind.reader()
            if planned.raw_sample:
                yield from read(job, planned.raw_sample, self.genome, bam)
            elif planned.chain:
                yield from read(job, chain=planned.chain)
            else:
                yield from read(job)


def parse_inputs(
    inputs: list[PlannedInput],
    bams: Mapping[str, Path],
    parser: FileParser,
    spool: Spool,
    engine: Engine,
    progress: Progress,
) -> LoadReport:
    """Read all inputs into the spool. `bams` says, by sample, where to save the alignments of raw reads."""
    remarks: list[_Remark] = []
    bam_targets = [bams.get(planned.raw_sample.name) if planned.raw_sample else None for planned in inputs]
    sizes = [planned.size() for planned in inputs]
    whole = _inputs_for_one_worker(inputs, sizes, parser.reference, engine)
    total = sum(sizes)
    done = 0
    with progress.task("Reading") as advance:
        tasks = ((inputs[number], bool(bam_targets[number])) for number in whole)
        for number, (part, bam) in zip(whole, engine.map(parser.parse_in_worker, tasks), strict=True):
            remarks += _add_to_index(spool, number, inputs[number].path, part)
            if bam and (bam_target := bam_targets[number]):
                # Not shutil.copyfile, which refuses a named pipe.
                with bam.open("rb") as source, bam_target.open("wb") as target:
                    shutil.copyfileobj(source, target)
                bam.unlink()
            done += sizes[number]
            advance(done / total)
        for number in sorted(set(range(len(inputs))).difference(whole)):
            advance_in_file = partial(_advance_within, advance, done / total, sizes[number] / total)
            part = parser.parse_with_workers(inputs[number], bam_targets[number], engine, advance_in_file)
            remarks += _add_to_index(spool, number, inputs[number].path, part)
            done += sizes[number]
    return _report(inputs, remarks)


def _inputs_for_one_worker(
    inputs: list[PlannedInput], sizes: list[int], reference: Reference, engine: Engine
) -> list[int]:
    """The numbers of the inputs that each go whole to one worker."""
    # The size of a data set is not known.
    candidates = [number for number, planned in enumerate(inputs) if not planned.chain and not planned.path.is_dir()]
    if engine.sending_is_costly:
        largest = max(_MOST_OF_A_CORES_SHARE * sum(sizes) / engine.workers, _SMALL_FILE_BYTES)
        return [number for number in candidates if sizes[number] <= largest]
    if reference.total_length > REGION_SIZE:  # threads share one index for aligning, and processes do not
        candidates = [number for number in candidates if not inputs[number].raw_sample]
    small = [number for number in candidates if sizes[number] <= _SMALL_FILE_BYTES]
    return small if len(small) >= _FILES_WORTH_A_POOL else []


def _add_to_index(spool: Spool, number: int, path: Path, outputs: Iterable[LoaderOutput]) -> list[_Remark]:
    """Enter one input's samples in the spool's index. Returns its rejected records and notes."""
    remarks: list[_Remark] = []
    has_records = False
    for output in outputs:
        if isinstance(output, SpoolEntry):
            spool.add(number, output)
        elif isinstance(output, RejectedRecord | FileNote):
            remarks.append((number, output))
        has_records = has_records or not isinstance(output, FileNote)
    if not has_records:
        raise InputError(path, "the file holds no sample")
    for _, remark in remarks:
        if isinstance(remark, RejectedRecord):
            spool.drop(remark.name, number, remark.place)
    return remarks


def _report(inputs: list[PlannedInput], remarks: list[_Remark]) -> LoadReport:
    """List the remarks in the order of the inputs, whichever was read first. Equal notes are merged."""
    report = LoadReport()
    inputs_by_note: defaultdict[str, list[str]] = defaultdict(list)
    for number, remark in sorted(remarks, key=itemgetter(0)):
        if isinstance(remark, RejectedRecord):
            report.rejected.append(Rejection(str(inputs[number].path), remark.place, remark.name, remark.reason))
            if remark.is_empty:
                report.empty.append(report.rejected[-1])
        else:
            inputs_by_note[remark.text].append(inputs[number].label)
    report.notes += [f"{some_of(labels, 3)}: {text}" for text, labels in inputs_by_note.items()]
    return report


def _advance_within(advance: Callable[[float], None], before: float, weight: float, share: float) -> None:
    """Turn the share of one file that is done into the share of the load."""
    advance(before + weight * share)
