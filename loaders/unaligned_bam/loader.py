"""Loads one sample's unaligned BAM, CRAM or SAM files: converts them to FASTQ, and loads that."""

import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from mutstore.errors import InputError
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput
from mutstore.loaders.fastq import loader as fastq_loader
from mutstore.loaders.fastq.grouping import USE_A_SHEET, Lane, RawSample, check_for_copies
from mutstore.loaders.unaligned_bam.read_groups import ReadGroups, ReadOwner, check_indexes, check_one_owner, indexes_in
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.fastq.alignment import AlignerGenome
from mutstore.reads.tools import _fastq
from mutstore.reads.tools.stage import unchanged

_ROLES = ("read 1", "read 2", "single reads")


def read(job: LoaderJob, sample: RawSample, genome: AlignerGenome, bam: Path | None) -> Iterator[LoaderOutput]:
    converter = _FastqConverter(job)
    lanes = [converted for lane in sample.lanes for converted in converter.convert(lane)]
    if not lanes:
        empty = job.scratch / "empty.fastq"
        empty.touch()
        lanes = [Lane(others=(empty,))]
    as_fastq = RawSample(sample.name, lanes)
    job = replace(job, options=replace(job.options, quality_encoding="sanger"))
    try:
        check_for_copies(as_fastq)
        yield from fastq_loader.read(job, as_fastq, genome, bam)
    except InputError as error:
        raise converter.in_terms_of_sources(error) from None
    if converter.without_qualities:
        yield FileNote(f"reads without qualities, all of whose bases count: {converter.without_qualities:,}")
    if converter.duplex_parents:
        yield FileNote(f"simplex reads left out since their duplex read counts: {converter.duplex_parents:,}")


@dataclass
class _FastqConverter:
    """Writes FASTQ files in the job's scratch folder, and checks on the way that each BAM holds one sample."""

    job: LoaderJob
    source_of: dict[Path, Path] = field(default_factory=dict)  # the BAM that each FASTQ file came from
    reads: int = 0
    without_qualities: int = 0
    duplex_parents: int = 0

    def convert(self, lane: Lane) -> Iterator[Lane]:
        """A lane of BAMs becomes a lane of paired reads, a lane of single reads, or both."""
        by_role = zip(*map(self._convert_file, lane.paths()), strict=True)
        firsts, seconds, singles = (tuple(filter(None, paths)) for paths in by_role)
        if firsts and seconds:
            yield Lane(firsts, seconds)
        elif firsts or seconds:
            yield Lane(others=firsts or seconds)
        if singles:
            yield Lane(others=singles)

    def _convert_file(self, path: Path) -> list[Path | None]:
        """A FASTQ file for each of `_ROLES`, or None for a role without reads."""
        folder = Path(tempfile.mkdtemp(dir=self.job.scratch))
        targets = [folder / role for role in _ROLES]
        self.source_of |= dict.fromkeys(targets, path)
        file = AlignmentFile.at(path, folder).prepared(self.job.reference)
        owners: set[ReadOwner] = set()
        indexes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        with ExitStack() as stack:
            engine = stack.enter_context(self.job.engine.on_this_machine())
            outputs = [stack.enter_context(target.open("wb")) for target in targets]
            reads = stack.enter_context(file.open(engine))
            read_groups = ReadGroups(reads.header)
            _refuse_subreads(path, read_groups)
            for batch in reads.map(unchanged, engine):
                tag_counts = _fastq.labels(batch.data, batch.records)
                owners.update(map(read_groups.owner_of, tag_counts))
                check_one_owner(path, owners)
                for group, index, count in indexes_in(tag_counts):
                    indexes[group][index] += count
                for output, part in zip(outputs, self._by_role(batch), strict=True):
                    text, without_qualities = _fastq.fastq(part.data, part.records, self.reads)
                    output.write(text.data)
                    self.reads += len(part.records)
                    self.without_qualities += without_qualities
        for counts in indexes.values():
            check_indexes(path, counts)
        return [target if target.stat().st_size else None for target in targets]

    def _by_role(self, batch: ReadBatch) -> list[ReadBatch]:
        batch = batch.where(~batch.has(Flag.SECONDARY | Flag.SUPPLEMENTARY))
        are_parents = _fastq.duplex_parents(batch.data, batch.records)
        self.duplex_parents += int(are_parents.sum())
        batch = batch.where(~are_parents)
        paired, second = batch.has(Flag.PAIRED), batch.has(Flag.SECOND)
        return [batch.where(paired & ~second), batch.where(paired & second), batch.where(~paired)]

    def in_terms_of_sources(self, error: InputError) -> InputError:
        """Reword an error about the FASTQ files, which the user has never seen, so that it names their BAMs."""
        if Path(error.path) not in self.source_of:
            return error
        cause = error.cause.removesuffix(f". {USE_A_SHEET}")
        for target, source in self.source_of.items():
            cause = re.sub(rf"{re.escape(str(target))}(, line \d+)?", str(source).replace("\\", r"\\"), cause)
        if "have no mate" in cause:
            cause = f"its reads are flagged as paired, but {cause.partition(', but ')[2]}"
        return InputError(self.source_of[Path(error.path)], cause)


def _refuse_subreads(path: Path, read_groups: ReadGroups) -> None:
    if any(re.search("READTYPE=(SUBREAD|SCRAP)", group.get("DS", "")) for group in read_groups.groups.values()):
        cause = "these are PacBio's subreads, in which one molecule would count many times"
        raise InputError(path, f"{cause}. Make HiFi reads of them with ccs, and load those")
