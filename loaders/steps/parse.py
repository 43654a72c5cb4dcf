"""The first half of a load: reads every file into the spool."""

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
from mutstore.loaders.steps.spool import Spool, SpoolPart, park

if TYPE_CHECKING:
    from mutstore.reads.fastq.alignment import AlignerGenome

# Files up to this size go to the workers whole when there are several; a larger one has all the workers to itself.
_SMALL_FILE_BYTES = 4 << 20
_FILES_WORTH_A_POOL = 4
_MOST_OF_A_CORES_SHARE = 1.25  # on a cluster a larger file goes whole too, unless the others would wait long for it


@dataclass(frozen=True)
class Reading:
    """What is the same for every file of a load."""

    reference: Reference
    min_depth: int
    options: LoadOptions
    scratch: Path
    spool: Path
    annotation: Annotation
    genome: "AlignerGenome | None"  # to align raw reads to, if there are any
    ploidy: Ploidy

    def shared_out(
        self, given: PlannedInput, bam: Path | None, engine: Engine, advance: Callable[[float], None]
    ) -> SpoolPart:
        """Reads one file with all the workers."""
        return park(self.spool, self._findings(given, bam, engine, advance, partial(park, self.spool)))

    def whole(self, task: tuple[PlannedInput, bool]) -> tuple[SpoolPart, Path | None]:
        """Reads one file in a worker. An alignment that is to be saved gets a name that no other attempt has."""
        given, saves = task
        bam = self.scratch / f"{token_hex(8)}.bam" if saves else None
        return park(self.spool, self._findings(given, bam, Engine(1), lambda share: None, list)), bam

    def _findings(
        self,
        given: PlannedInput,
        bam: Path | None,
        engine: Engine,
        advance: Callable[[float], None],
        parker: SpoolWriter,
    ) -> Iterator[LoaderOutput]:
        # A straggler may add a file while the folder is being removed, and that must not fail the load.
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as own:
            job = LoaderJob(
                given.path, self.reference, self.min_depth, self.options, engine, Path(own), advance, self.annotation,
                parker, given.name, given.coverage, given.more, self.ploidy,
            )  # fmt: skip
            read = given.kind.reader()
            if given.raw:
                yield from read(job, given.raw, self.genome, bam)
            else:
                yield from read(job, chain=given.chain) if given.chain else read(job)


def gather(
    files: list[PlannedInput],
    bams: Mapping[str, Path],
    reading: Reading,
    spool: Spool,
    engine: Engine,
    progress: Progress,
) -> LoadReport:
    """`bams` says where the alignments of raw reads are to be saved, by sample."""
    remarks: list[tuple[int, RejectedRecord | FileNote]] = []
    drafts = [bams.get(given.raw.name) if given.raw else None for given in files]
    sizes = [given.size() for given in files]
    whole = _to_read_whole(files, sizes, reading.reference, engine)
    total, done = sum(sizes), 0
    with progress.task("Reading") as advance:
        tasks = ((files[number], bool(drafts[number])) for number in whole)
        for number, (part, bam) in zip(whole, engine.map(reading.whole, tasks), strict=True):
            remarks += _indexed(spool, number, files[number].path, part)
            if bam and (draft := drafts[number]):
                with bam.open("rb") as source, draft.open("wb") as target:
                    shutil.copyfileobj(source, target)
                bam.unlink()
            done += sizes[number]
            advance(done / total)
        for number in sorted(set(range(len(files))).difference(whole)):
            within = partial(_advance_within, advance, done / total, sizes[number] / total)
            part = reading.shared_out(files[number], drafts[number], engine, within)
            remarks += _indexed(spool, number, files[number].path, part)
            done += sizes[number]
    return _report(files, remarks)


def _to_read_whole(files: list[PlannedInput], sizes: list[int], reference: Reference, engine: Engine) -> list[int]:
    # The size of a data set is not known.
    plain = [number for number, given in enumerate(files) if not given.chain and not given.path.is_dir()]
    if engine.sending_is_costly:
        largest = max(_MOST_OF_A_CORES_SHARE * sum(sizes) / engine.workers, _SMALL_FILE_BYTES)
        return [number for number in plain if sizes[number] <= largest]
    if reference.total_length > REGION_SIZE:  # threads share one index for aligning, and processes do not
        plain = [number for number in plain if not files[number].raw]
    small = [number for number in plain if sizes[number] <= _SMALL_FILE_BYTES]
    return small if len(small) >= _FILES_WORTH_A_POOL else []


def _indexed(
    spool: Spool, number: int, path: Path, findings: Iterable[LoaderOutput]
) -> list[tuple[int, RejectedRecord | FileNote]]:
    """Returns what was found besides samples."""
    remarks: list[tuple[int, RejectedRecord | FileNote]] = []
    is_empty = True
    for finding in findings:
        if isinstance(finding, SpoolEntry):
            spool.add(number, finding)
        elif isinstance(finding, RejectedRecord | FileNote):
            remarks.append((number, finding))
        is_empty &= isinstance(finding, FileNote)
    if is_empty:
        raise InputError(path, "the file holds no sample")
    for _, remark in remarks:
        if isinstance(remark, RejectedRecord):
            spool.drop(remark.name, number, remark.place)
    return remarks


def _report(files: list[PlannedInput], remarks: list[tuple[int, RejectedRecord | FileNote]]) -> LoadReport:
    """In the order of the files, whichever were read first."""
    report = LoadReport()
    noted: defaultdict[str, list[str]] = defaultdict(list)
    for number, remark in sorted(remarks, key=itemgetter(0)):
        if isinstance(remark, RejectedRecord):
            report.rejected.append(Rejection(str(files[number].path), remark.place, remark.name, remark.reason))
        else:
            noted[remark.text].append(files[number].label)
    report.notes += [f"{some_of(names, 3)}: {text}" for text, names in noted.items()]
    return report


def _advance_within(advance: Callable[[float], None], before: float, weight: float, share: float) -> None:
    advance(before + weight * share)
