"""Reads one sample's unaligned BAM, CRAM or SAM files: spells them as FASTQ, and loads that."""

import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from mutstore.errors import InputError
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput
from mutstore.loaders.fastq import loader as raw_reads
from mutstore.loaders.fastq.grouping import USE_A_SHEET, Lane, RawSample, check_for_copies
from mutstore.loaders.unaligned_bam.read_groups import Owner, Owners, check_indexes, check_one, indexes_in
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.fastq.alignment import AlignerGenome
from mutstore.reads.tools import _fastq
from mutstore.reads.tools.stage import unchanged

_ROLES = ("read 1", "read 2", "single reads")


@dataclass
class _Spelling:
    job: LoaderJob
    sources: dict[Path, Path] = field(default_factory=dict)  # of each FASTQ file
    reads: int = 0
    without_qualities: int = 0
    duplex_parents: int = 0

    def lanes(self, lane: Lane) -> Iterator[Lane]:
        firsts, seconds, singles = (
            tuple(filter(None, role)) for role in zip(*map(self._files, lane.paths()), strict=True)
        )
        if firsts and seconds:
            yield Lane(firsts, seconds)
        elif firsts or seconds:
            yield Lane(others=firsts or seconds)
        if singles:
            yield Lane(others=singles)

    def _files(self, path: Path) -> list[Path | None]:
        """One for each role that has reads."""
        folder = Path(tempfile.mkdtemp(dir=self.job.scratch))
        targets = [folder / role for role in _ROLES]
        self.sources |= dict.fromkeys(targets, path)
        file = AlignmentFile.at(path, folder).prepared(self.job.reference)
        seen: set[Owner] = set()
        indexes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        with ExitStack() as stack:
            engine = stack.enter_context(self.job.engine.on_this_machine())
            outputs = [stack.enter_context(target.open("wb")) for target in targets]
            reads = stack.enter_context(file.open(engine))
            owners = Owners(reads.header)
            _refuse_subreads(path, owners)
            for batch in reads.map(unchanged, engine):
                labels = _fastq.labels(batch.data, batch.records)
                seen.update(map(owners.owner_of, labels))
                check_one(path, seen)
                for group, index, count in indexes_in(labels):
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

    def about_sources(self, error: InputError) -> InputError:
        """The user has never seen the FASTQ files."""
        if Path(error.path) not in self.sources:
            return error
        cause = error.cause.removesuffix(f". {USE_A_SHEET}")
        for target, source in self.sources.items():
            cause = re.sub(rf"{re.escape(str(target))}(, line \d+)?", str(source).replace("\\", r"\\"), cause)
        if "have no mate" in cause:
            cause = f"its reads are flagged as paired, but {cause.partition(', but ')[2]}"
        return InputError(self.sources[Path(error.path)], cause)


def read(job: LoaderJob, sample: RawSample, genome: AlignerGenome, bam: Path | None) -> Iterator[LoaderOutput]:
    spelling = _Spelling(job)
    lanes = [spelled for lane in sample.lanes for spelled in spelling.lanes(lane)]
    if not lanes:
        (empty := job.scratch / "empty.fastq").touch()
        lanes = [Lane(others=(empty,))]
    options = replace(job.options, quality_encoding="sanger")
    try:
        check_for_copies(spelled := RawSample(sample.name, lanes))
        yield from raw_reads.read(replace(job, options=options), spelled, genome, bam)
    except InputError as error:
        raise spelling.about_sources(error) from None
    if spelling.without_qualities:
        yield FileNote(f"reads without qualities, all of whose bases count: {spelling.without_qualities:,}")
    if spelling.duplex_parents:
        yield FileNote(f"simplex reads left out since their duplex read counts: {spelling.duplex_parents:,}")


def _refuse_subreads(path: Path, owners: Owners) -> None:
    if any(re.search("READTYPE=(SUBREAD|SCRAP)", group.get("DS", "")) for group in owners.groups.values()):
        cause = "these are PacBio's subreads, in which one molecule would count many times"
        raise InputError(path, f"{cause}. Make HiFi reads of them with ccs, and load those")
