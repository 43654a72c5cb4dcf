"""Loads one sample's FASTQ, Qseq or prq files: pairs the reads, aligns them and counts the alleles.

docs/inputs-fastq.md states the rules.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mutstore.errors import InputError, UsageError
from mutstore.genome.reference import REGION_SIZE
from mutstore.loaders.bam.allele_counts import primers_of
from mutstore.loaders.bam.read_tools import alignment_task_size, count_stage, tool_run, with_duplicates_marked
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
_AS_NANOPORE = f"long reads were aligned as Nanopore's ({LONG_READS}). For others, give `preset=`"


def check_choices(options: LoadOptions) -> None:
    """Refuse an unknown preset or quality encoding before any file is read."""
    if options.preset not in (None, *PRESETS):
        raise UsageError(f"`preset=` must be one of {', '.join(PRESETS)}")
    if options.quality_encoding not in (None, *ENCODINGS):
        raise UsageError(f"`quality_encoding=` must be {' or '.join(ENCODINGS)}")


def read(
    job: LoaderJob, sample: RawSample, genome: AlignerGenome, bam: Path | None, split_size: int = SPLIT_SIZE
) -> Iterator[LoaderOutput]:
    """Yield the sample. If `bam` is given, its sorted alignments are also written there."""
    job = replace(job, options=replace(job.options, sample=sample.name))
    primers = primers_of(job)
    with tool_run(job, split_size) as run:
        groups = [_align_lane(run, job, genome, lane, number) for number, lane in enumerate(sample.lanes, 1)]
        stage = stage_of(run, genome, sample.name, groups)
        if bam or job.options.mark_duplicates or job.reference.total_length > REGION_SIZE:
            stage = with_duplicates_marked(job, sort_by_position(stage))
        if bam:
            from mutstore.reads.tools.convert import write_reads

            write_reads(replace(stage, header=with_program(stage.header, "mutstore load")), bam, "bam")
        yield from count_stage(job, stage, primers, {})
    yield from map(FileNote, _notes_on_lost_reads(sample, groups, job.options))


def _align_lane(run: ToolRun, job: LoaderJob, genome: AlignerGenome, lane: Lane, number: int) -> AlignedGroup:
    options = job.options
    files = [
        RawFile(path, raw_format(path) or "fastq", mate)
        for paths, mate in ((lane.firsts, 1), (lane.seconds, 2), (lane.others, None))
        for path in paths
    ]
    rules = PairingRules(options.min_bases_per_read, encoding=options.quality_encoding, for_alignment=True)
    lane_bytes = sum(path.stat().st_size for path in lane.paths())
    reads = pair_reads(run, files, rules, alignment_task_size(run, lane_bytes))
    # With the wrong encoding, every base would pass the minimum quality.
    if reads.encoding_doubts:
        raise UsageError(f'{reads.encoding_doubts[0]}; if not, `quality_encoding="sanger"`')

    if options.preset:
        target = AlignmentTarget(genome, options.preset)
    else:
        preset = preset_for(max(files, key=lambda file: file.path.stat().st_size))
        if preset == LONG_READS and _AS_NANOPORE not in run.notes:
            run.notes.append(_AS_NANOPORE)
        target = target_for(run, job.reference, genome, reads, preset)
    aligned = align(run, target, reads, number)
    reads.ranges.close()
    if lane.seconds and 2 * aligned.pairing.unpaired > aligned.pairing.reads:
        counts = f"{aligned.pairing.unpaired:,} of their {aligned.pairing.reads:,} reads have no mate"
        cause = f"it was taken with {lane.seconds[0].name} for the two reads of one sample, but {counts}"
        raise InputError(lane.firsts[0], f"{cause}. {USE_A_SHEET}")
    return aligned


def _notes_on_lost_reads(sample: RawSample, groups: list[AlignedGroup], options: LoadOptions) -> Iterator[str]:
    pairing = PairingCounts.total(group.pairing for group in groups)
    if pairing.dropped:
        why = f"failed the machine's filter or have under {options.min_bases_per_read} known bases"
        yield f"{pairing.dropped:,} of {pairing.reads:,} reads were left out, since they {why}"
    orphans = sum(group.pairing.unpaired for lane, group in zip(sample.lanes, groups, strict=True) if lane.seconds)
    if orphans:
        yield f"{orphans:,} of {pairing.reads:,} reads have no mate in the other file, and count as single reads"
    reads = sum(group.reads for group in groups)
    mapped = sum(group.mapped for group in groups)
    if 2 * mapped < reads:
        yield f"only {mapped:,} of {reads:,} reads align to the reference"
