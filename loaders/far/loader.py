"""Aligns the reads of far samples again, as raw reads are. docs/inputs-fastq.md states the rules."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mutstore.loaders.alignments import Revision, findings, in_any_order, primers_of
from mutstore.loaders.contract import Finding, Job, Note
from mutstore.loaders.far.fragments import Library, fragments_of
from mutstore.loaders.far.removed import lost_mates, without_unsafe_sites
from mutstore.loaders.far.survey import Survey, surveyed, total, trimmed_primers
from mutstore.loaders.far.telling import Far
from mutstore.loaders.raw.divergence import target_for
from mutstore.reads.bam.header import Header, lines_of
from mutstore.reads.fastq.aligning import LONG_READS, LONGEST_SHORT_READ, SHORT_READS, Aligned, Genome, align, stage_of
from mutstore.reads.pileup.calling import Draft
from mutstore.reads.pileup.primers import Primers
from mutstore.reads.tools.duplicates.marking import mark_duplicates
from mutstore.reads.tools.sorting import by_position
from mutstore.reads.tools.stage import Stage

_NANOPORE = re.compile(r"^@(RG|PG)\t.*(PL:(ONT|NANOPORE)|map-ont|lr:hq|ont2d|PN:dorado)", re.IGNORECASE | re.MULTILINE)
_BWA = re.compile(r"^@PG\t.*CL:\S*bwa(-mem2\S*)? mem ", re.MULTILINE)  # it clips far reads, and seldom loses one


def read_again(job: Job, stage: Stage, far: Far) -> tuple[bool, Iterator[Finding]]:
    """Whether the findings replace what the sample's alignments gave, and those findings."""
    libraries = list(_libraries(stage.header, far.sample))
    surveys = [surveyed(stage, job.reference, library) for library in libraries]
    if any(survey.unfit for survey in surveys):
        cause = "but is spliced or has = for bases, so it was counted as it is aligned"
        return False, iter([Note(f"{far.sample} lies far from the reference, {cause}, and may have lost reads")])
    return True, _findings(job, stage, far, libraries, surveys)


def _libraries(header: Header, sample: str) -> Iterator[Library]:
    groups = sorted(
        (line for line in lines_of(header.text, "@RG") if "ID" in line), key=lambda line: line["ID"].encode()
    )
    is_alone = len(set(header.samples().values()) - {""}) < 2
    names = [group.get("LB", "") if is_alone or group.get("SM") == sample else None for group in [*groups, {}]]
    for name in dict.fromkeys(name for name in names if name is not None):
        yield Library([group["ID"].encode() for group in groups], np.array([name == other for other in names]))


def _findings(job: Job, stage: Stage, far: Far, libraries: list[Library], surveys: list[Survey]) -> Iterator[Finding]:
    whole = total(surveys)
    # Reads that were unmapped were never tested for being duplicates. But amplicons' flags must come from UMIs.
    marks = job.options.mark_duplicates or (whole.duplicates > 0 and not far.are_amplicons)
    run, genome = stage.run, Genome.written(job.reference, stage.run.folder() / "reference.fa")
    groups: list[Aligned] = []
    preset = LONG_READS if whole.longest > LONGEST_SHORT_READ or _NANOPORE.search(stage.header.text) else SHORT_READS
    for library, survey in zip(libraries, surveys, strict=True):
        if survey.size:
            reads = fragments_of(stage, library, survey.size, with_duplicates=marks)
            groups.append(align(run, target_for(run, job.reference, genome, reads, preset), reads, len(groups) + 1))
            reads.ranges.close()
    aligned = stage_of(run, genome, far.sample, groups, are_libraries=True)
    aligned = mark_duplicates(by_position(aligned)) if marks else aligned

    job = replace(job, options=replace(job.options, sample=far.sample))
    revised = None if whole.unmapped or preset == LONG_READS else _for_removed_reads(job, stage.header, far, whole)
    revision = Revision(trimmed_primers(whole), revised)

    def attempt(_: bool, in_order: bool, primers: Mapping[str, Primers]) -> Iterator[Finding | Far]:
        return findings(job, aligned.header, aligned.scan, {}, primers, in_order, revision)

    yield Note(
        f"{far.sample} differs from the reference at {far.share:.0%} of its bases. Aligners lose such reads, "
        "so they were aligned again, to the sample's own consensus"
    )
    if revised:
        yield Note(
            f"{far.sample} has no unmapped reads, so they may have been removed. Sites whose reads are easily lost "
            "are unread. Load the raw reads, or a file that keeps the unmapped ones"
        )
    yield from in_any_order(job, attempt, primers_of(job))


def _for_removed_reads(job: Job, header: Header, far: Far, survey: Survey) -> Callable[[Draft], Draft] | None:
    loses_pairs = not _BWA.search(header.text)
    # An amplicon's mates overlap, and are lost together.
    if survey.widowed and survey.fragment_lengths and not far.are_amplicons:
        return partial(without_unsafe_sites, lost_mates(job.reference, survey), loses_pairs)
    return partial(without_unsafe_sites, None, loses_pairs) if loses_pairs else None
