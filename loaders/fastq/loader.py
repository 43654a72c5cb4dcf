"""Reads FASTQ, Qseq and prq: pairs, aligns and counts one sample. docs/inputs-fastq.md states the rules."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mutstore.errors import InputError, UsageError
from mutstore.genome.reference import REGION_SIZE
from mutstore.loaders.bam.loader import primers_of
from mutstore.loaders.bam.read_tools import counted, marked, run_of
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput, LoadOptions
from mutstore.loaders.fastq.divergence import target_for
from mutstore.loaders.fastq.grouping import USE_A_SHEET, Lane, RawSample
from mutstore.reads.fastq.alignment import (
    LONG_READS,
    PRESETS,
    AlignedGroup,
    AlignerGenome,
    AlignmentTarget,
    align,
    preset_for,
    stage_of,
)
from mutstore.reads.fastq.files import RawFile, raw_format
from mutstore.reads.fastq.pairing import ENCODINGS, PairingCounts, PairingRules, pair_reads
from mutstore.reads.tools.headers import with_program
from mutstore.reads.tools.sort import sort_by_position
from mutstore.reads.tools.stage import ToolRun

SPLIT_SIZE = 8 << 20
_LEAST_TASK, _TASKS_FOR_WORKER = 1 << 18, 4  # aligning is slow, so even a small lane is shared out
_AS_NANOPORE = f"long reads were aligned as Nanopore's ({LONG_READS}). For others, give `preset=`"


def check_choices(options: LoadOptions) -> None:
    if options.preset not in (None, *PRESETS):
        raise UsageError(f"`preset=` must be one of {', '.join(PRESETS)}")
    if options.quality_encoding not in (None, *ENCODINGS):
        raise UsageError(f"`quality_encoding=` must be {' or '.join(ENCODINGS)}")


def read(
    job: LoaderJob, sample: RawSample, genome: AlignerGenome, bam: Path | None, split_size: int = SPLIT_SIZE
) -> Iterator[LoaderOutput]:
    job = replace(job, options=replace(job.options, sample=sample.name))
    primers = primers_of(job)
    with run_of(job, split_size) as run:
        groups = [_aligned(run, job, genome, lane, number) for number, lane in enumerate(sample.lanes, 1)]
        stage = stage_of(run, genome, sample.name, groups)
        if bam or job.options.mark_duplicates or job.reference.total_length > REGION_SIZE:
            stage = marked(job, sort_by_position(stage))
        if bam:
            from mutstore.reads.tools.convert import write_reads

            write_reads(replace(stage, header=with_program(stage.header, "mutstore load")), bam, "bam")
        yield from counted(job, stage, primers, {})
    yield from map(FileNote, _losses(sample, groups, job.options))


def _aligned(run: ToolRun, job: LoaderJob, genome: AlignerGenome, lane: Lane, number: int) -> AlignedGroup:
    options = job.options
    roles = zip(lane, (1, 2, None), strict=True)
    files = [RawFile(path, raw_format(path) or "fastq", role) for paths, role in roles for path in paths]
    rules = PairingRules(options.min_bases_per_read, encoding=options.quality_encoding, for_alignment=True)
    task_size = sum(path.stat().st_size for path in lane.paths()) // (_TASKS_FOR_WORKER * run.engine.workers)
    reads = pair_reads(run, files, rules, min(max(task_size, _LEAST_TASK), run.split_size))
    # Read wrongly, every base would pass --min-base-quality.
    if reads.encoding_doubts:
        raise UsageError(f'{reads.encoding_doubts[0]}; if not, `quality_encoding="sanger"`')
    largest = max(files, key=lambda file: file.path.stat().st_size)
    preset = options.preset or preset_for(largest)
    if not options.preset and preset == LONG_READS and _AS_NANOPORE not in run.notes:
        run.notes.append(_AS_NANOPORE)
    target = (
        AlignmentTarget(genome, preset) if options.preset else target_for(run, job.reference, genome, reads, preset)
    )
    aligned = align(run, target, reads, number)
    reads.ranges.close()
    if lane.seconds and 2 * aligned.pairing.unpaired > aligned.pairing.reads:
        counts = f"{aligned.pairing.unpaired:,} of their {aligned.pairing.reads:,} reads have no mate"
        cause = f"it was taken with {lane.seconds[0].name} for the two reads of one sample, but {counts}"
        raise InputError(lane.firsts[0], f"{cause}. {USE_A_SHEET}")
    return aligned


def _losses(sample: RawSample, groups: list[AlignedGroup], options: LoadOptions) -> Iterator[str]:
    pairing = PairingCounts.total(group.pairing for group in groups)
    if pairing.dropped:
        why = f"failed the machine's filter or have under {options.min_bases_per_read} known bases"
        yield f"{pairing.dropped:,} of {pairing.reads:,} reads were left out, since they {why}"
    if orphans := sum(own.pairing.unpaired for lane, own in zip(sample.lanes, groups, strict=True) if lane.seconds):
        yield f"{orphans:,} of {pairing.reads:,} reads have no mate in the other file, and count as single reads"
    reads, mapped = sum(group.reads for group in groups), sum(group.mapped for group in groups)
    if 2 * mapped < reads:
        yield f"only {mapped:,} of {reads:,} reads align to the reference"
