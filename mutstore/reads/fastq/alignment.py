"""Aligns raw reads with minimap2's library, and offers the records to the read tools as a `ReadStage`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import mappy

from mutstore.engine.shuffle import Bucket, SentParcels, ShuffleBuckets
from mutstore.errors import MutstoreError
from mutstore.formats.input_files import open_bytes
from mutstore.genome.reference import Reference
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.fastq import _aligning
from mutstore.reads.fastq._lifting import Lift
from mutstore.reads.fastq.files import RawFile
from mutstore.reads.fastq.pairing import PairedReads, PairingCounts, PrqLines
from mutstore.reads.tools.stage import ReadStage, ToolRun, pack_records, unpack_records

SHORT_READS, LONG_READS = "sr", "map-ont"
PRESETS = (SHORT_READS, LONG_READS, "lr:hq", "map-hifi", "map-pb")

# Shorter seeds, and for short reads a cheaper mismatch, so that a changed codon at a read's end is not clipped.
_SENSITIVE: dict[str, dict[str, Any]] = {
    SHORT_READS: {"k": 13, "w": 6, "scoring": (2, 4, 12, 2, 24, 1)},
    LONG_READS: {"k": 13, "w": 6},
}

LONGEST_SHORT_READ = 500
_PEEK = 1 << 20  # bytes from which to choose a preset
_NANOPORE_HEADER = re.compile(rb"@[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|.* runid=")


@dataclass
class AlignerGenome:
    """The reference as a FASTA file, and its index for each preset, built when first needed and then shared."""

    fasta: Path
    lengths: dict[str, int]
    _indexes: dict[tuple[str, bool], Any] = field(default_factory=dict)

    @classmethod
    def written(cls, reference: Reference, fasta: Path) -> Self:
        with fasta.open("w", encoding="utf-8") as file:
            for contig in reference.lengths:
                file.write(f">{contig}\n")
                for region in reference.regions(contig):
                    file.write(reference.fetch(contig, *reference.bounds(contig, region)) + "\n")
        return cls(fasta, reference.lengths)

    def index(self, preset: str, is_sensitive: bool, threads: int) -> Any:
        key = (preset, is_sensitive)
        if key not in self._indexes:
            settings = _SENSITIVE[preset] if is_sensitive else {}
            self._indexes[key] = mappy.Aligner(str(self.fasta), preset=preset, n_threads=threads, **settings)
        if not self._indexes[key]:
            raise MutstoreError("the reference could not be indexed for alignment")
        return self._indexes[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return _genome_in_worker, (self.fasta, tuple(self.lengths.items()))


@lru_cache(maxsize=1)
def _genome_in_worker(fasta: Path, lengths: tuple[tuple[str, int], ...]) -> AlignerGenome:
    """A worker builds the index once, however many tasks it is sent."""
    return AlignerGenome(fasta, dict(lengths))


class AlignmentTarget(NamedTuple):
    """What reads are aligned to, and how. With `lifts` it is a consensus, and they lead back to the reference."""

    genome: AlignerGenome
    preset: str
    is_sensitive: bool = False
    lifts: list[Lift] | None = None  # one for each contig

    def aligner(self, threads: int = 1) -> Any:
        return self.genome.index(self.preset, self.is_sensitive, threads)


class AlignedGroup(NamedTuple):
    """One read group: reads whose names are unique among them, such as those of a lane."""

    records: ShuffleBuckets[Any]
    size: int  # of the records, uncompressed
    pairing: PairingCounts
    reads: int  # that passed the filters
    mapped: int


def preset_for(file: RawFile) -> str:
    """The minimap2 preset, chosen by the file's first reads, so that it does not depend on how the file is cut."""
    if file.role or file.form == "qseq":
        return SHORT_READS
    with open_bytes(file.path) as opened:
        lines = [line for line in opened.stream.read(_PEEK).splitlines() if line]
    longest = max((len(part) for line in lines for part in line.split()), default=0)
    is_nanopore = any(map(_NANOPORE_HEADER.match, lines[:1]))
    return LONG_READS if longest > LONGEST_SHORT_READ or is_nanopore else SHORT_READS


def align(run: ToolRun, target: AlignmentTarget, reads: PairedReads, group: int) -> AlignedGroup:
    """Aligns all the reads now, and keeps the records for any number of passes. Read groups are numbered from 1."""
    run.engine.preload(partial(target.aligner, run.engine.workers))

    def items() -> Iterator[Bucket]:
        with run.progress.task("Aligning") as advance:
            for done, item in enumerate(reads.items()):
                yield item
                advance(done / reads.item_count)

    send = partial(_align_bucket, target, group, reads.lines)
    buckets = run.engine.shuffle(send, items(), None, run.scratch, releases_gil=True)
    sizes, counts, passed, mapped = zip(*buckets.summaries, strict=True)
    return AlignedGroup(buckets, sum(sizes), PairingCounts.total(counts), sum(passed), sum(mapped))


def stage_of(
    run: ToolRun, genome: AlignerGenome, sample: str, groups: Sequence[AlignedGroup], are_libraries: bool = False
) -> ReadStage:
    """The groups are lanes of one library, unless `are_libraries`."""
    header = _header(genome, sample, range(1, len(groups) + 1), are_libraries)
    batch = partial(unpack_records, len(genome.lengths))
    size = sum(group.size for group in groups)
    return ReadStage(run, header, lambda: chain.from_iterable(group.records for group in groups), batch, size)


def _align_bucket(
    target: AlignmentTarget, group: int, lines: PrqLines, number: int, item: Bucket
) -> SentParcels[tuple[int, PairingCounts, int, int]]:
    """The summary is the records' size, the counts of pairing, and how many reads there were and were mapped."""
    text, counts = lines(item)
    contigs = {name: index for index, name in enumerate(target.genome.lengths)}
    records, pairs, singles, mapped = _aligning.aligned(
        target.aligner(), text, contigs, b"%d" % group, target.preset == SHORT_READS, target.lifts
    )
    return SentParcels((len(records), counts, 2 * pairs + singles, mapped), {number: pack_records(records)})


def _header(genome: AlignerGenome, sample: str, groups: Sequence[int], are_libraries: bool) -> SamHeader:
    name = " ".join(sample.split())
    lines = ["@HD\tVN:1.6\tSO:unsorted\tGO:query"]
    lines += [f"@SQ\tSN:{contig}\tLN:{length}" for contig, length in genome.lengths.items()]
    lines += [f"@RG\tID:{group}\tSM:{name}\tLB:{group if are_libraries else name}" for group in groups]
    lines += [f"@PG\tID:mappy\tPN:mappy\tVN:{mappy.__version__}", ""]
    return SamHeader(tuple(genome.lengths.items()), "\n".join(lines))
