"""Loads VCF, BCF and gVCF. docs/inputs-vcf.md has the rules.

A first pass turns blocks of records into evidence and files it in a spool. A second reads the spool back a region at a
time. So the file need be neither sorted nor indexed, and memory does not depend on its size.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.genome import intervals
from mutstore.genome.pieces import PackedPiece
from mutstore.genome.reference import REGION_SIZE
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput, ParsedSample, RejectedRecord, SpoolWriter
from mutstore.loaders.coverage.unread import (
    ONLY_VARIANTS,
    UnreadByContig,
    assumed_read,
    require_assume_covered,
    unread_by_sample,
)
from mutstore.loaders.vcf.blocks import BlockInFile, TextBlock, VcfTraits, open_blocks
from mutstore.loaders.vcf.codons import codons_by_region
from mutstore.loaders.vcf.first_pass import BlockParser, BlockSummary
from mutstore.loaders.vcf.genotypes import CallingRules
from mutstore.loaders.vcf.ploidy_check import contradiction
from mutstore.loaders.vcf.sample_names import column_sample_names
from mutstore.loaders.vcf.second_pass import RegionAssembler, RegionTask

SAMPLES_PER_TASK = 1024  # a multiple of 8
SPOOL_WORTH_WORKERS = 1 << 18  # bytes; with less, starting the workers takes longer than the work

BETWEEN_RECORDS = (
    "the samples are taken to be called jointly, and read between the first and last record of each contig. "
    "Give `coverage=` to say where each was read, or `assume_covered=True` for whole contigs"
)

_FIRST_PASS = 0.6  # its share of the progress bar


_Row = tuple[int, int, int, int, int]  # as in `Task.filed`


@dataclass
class _Survey:
    """What the first pass learned of the whole file."""

    measured: NDArray[np.bool_]
    index: defaultdict[str, list[_Row]] = field(default_factory=lambda: defaultdict(list))
    tally: Counter[str] = field(default_factory=Counter)
    extents: dict[str, tuple[int, int]] = field(default_factory=dict)  # from each contig's first record to its last
    genotyped: dict[str, NDArray[np.bool_]] = field(default_factory=dict)  # by contig, the samples called on it
    contigs: set[str] = field(default_factory=set)  # that the headers declare
    signs: Counter[str] = field(default_factory=Counter)  # of the ploidy
    size: int = 0  # of all the evidence


class _Column(NamedTuple):
    name: str
    place: str
    min_fraction: float
    assumed_read: bool
    label: str

    def found(self, pieces: list[PackedPiece]) -> ParsedSample:
        return ParsedSample(self.name, self.place, pieces, self.min_fraction, self.assumed_read, label=self.label)


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    with open_blocks(job) as (header, blocks):
        names = _names(job, header)
        covered = yield from unread_by_sample(job, names)
        survey = _Survey(np.zeros(len(names), bool))
        yield from _surveyed(job, header, blocks, survey)
    for path in job.extra_vcfs:
        further = replace(job, path=path, progress=lambda share: None)
        with open_blocks(further) as (further_header, blocks):
            if max(len(header.samples), len(further_header.samples)) > 1 and further_header.samples != header.samples:
                raise InputError(path, f"its samples are not those of {job.path.name}, so it cannot complete that file")
            for record in _surveyed(further, further_header, blocks, survey):
                yield record._replace(place=f"{record.place} of {path.name}")
    _check_ploidy(job, survey, is_cohort=len(names) > 1)

    lists_reference = _lists_reference(header, survey.tally)
    lacking = [name for name in names if name not in covered]
    otherwise: UnreadByContig = {}
    if lacking and not lists_reference:
        otherwise, assumption = _assumed(job, header, survey, lacking)
        yield FileNote(assumption)
    yield from _notes(survey.tally, has_doubtful_gaps=bool(lacking) and lists_reference)
    defaults = [otherwise] * len(names) if job.options.assume_covered else _where_genotyped(otherwise, survey)
    unlisted = list(map(covered.get, names, defaults))
    assumed = [name not in covered and not lists_reference for name in names]

    places = [f"column {number}" for number in range(10, 10 + len(names))] if len(names) > 1 else [""]
    floors = np.where(survey.measured, job.options.fraction_in_calls, 0.0).tolist()
    spoken_of = set(survey.index).union(otherwise, *covered.values())
    contigs = [contig for contig in job.reference.lengths if contig in spoken_of]
    steps, done = len(names) * sum(len(job.reference.regions(contig)) for contig in contigs), 0
    tasks = (task for contig in contigs for task in _tasks(job, contig, survey, unlisted))
    labels = header.samples if len(names) > 1 else [""]  # a sheet may list the columns as they are written
    columns = list(map(_Column, names, places, floors, assumed, labels))
    assembler = RegionAssembler(job.reference, job.scratch, job.options.fraction_in_calls)
    work = ((task, columns[task.samples.start : task.samples.stop]) for task in tasks)
    run = job.engine.map if survey.size >= SPOOL_WORTH_WORKERS else map
    unseen = set(range(len(names)))
    for samples, seen, findings in run(partial(_assembled, assembler, job.write_to_spool), work):
        unseen.difference_update(seen)
        yield from findings
        done += len(samples)
        job.progress(_FIRST_PASS + (1 - _FIRST_PASS) * done / steps)
    yield from (columns[sample].found([]) for sample in sorted(unseen))


def _names(job: LoaderJob, header: VcfTraits) -> list[str]:
    if len(header.samples) <= 1:
        return [job.lone_name(*header.samples)]
    if job.options.sample:
        cause = f"`sample=` names a file's only sample, but this file has {len(header.samples):,}"
        raise InputError(job.path, f"{cause}. Leave the option out, or cut one sample out with bcftools view -s")
    return column_sample_names(header.samples, job.reference, job.options.name_pattern)


def _check_ploidy(job: LoaderJob, survey: _Survey, is_cohort: bool) -> None:
    lengths = job.reference.lengths
    is_genome_wide = sum(lengths[contig] for contig in survey.index) > job.reference.total_length / 2
    if question := contradiction(survey.signs, job.ploidy, is_cohort, is_genome_wide):
        raise InputError(job.path, question)


def _lists_reference(header: VcfTraits, tally: Counter[str]) -> bool:
    """Clockwork adds a few unchanged sites to a list of variants, which does not make it a list of all sites."""
    if not tally["records"]:
        return header.declares_blocks
    return bool(tally["blocks"]) or tally["reference"] >= tally["records"] / 10


def _assumed(job: LoaderJob, header: VcfTraits, survey: _Survey, names: list[str]) -> tuple[UnreadByContig, str]:
    """What is unread in those samples of a list of variants that have no coverage, and a note to say so."""
    if len(header.samples) <= 1:
        require_assume_covered(job, ONLY_VARIANTS, names)
    elif header.was_called_apart:
        require_assume_covered(
            job, "the file was merged from samples that were called apart, and lists only variants", names
        )
    if job.options.assume_covered:
        return assumed_read(job, survey.contigs, survey.index)
    lengths, extents = job.reference.lengths, survey.extents.items()
    return {
        c: intervals.merged([(1, first - 1), (last + 1, lengths[c])]) for c, (first, last) in extents
    }, BETWEEN_RECORDS


def _where_genotyped(between_records: UnreadByContig, survey: _Survey) -> list[UnreadByContig]:
    """For each sample. One with no genotype on a contig, such as a negative control, is unread on all of it."""
    contigs = list(between_records)
    flags = np.array([survey.genotyped[contig] for contig in contigs], bool).reshape(-1, len(survey.measured))
    alike: dict[bytes, UnreadByContig] = {}
    for column in flags.T:
        if column.tobytes() not in alike:
            alike[column.tobytes()] = {contig: between_records[contig] for contig in compress(contigs, column)}
    return [alike[column.tobytes()] for column in flags.T]


def _filed(
    reader: BlockParser, folder: Path, block: TextBlock | BlockInFile
) -> tuple[BlockSummary, list[tuple[str, _Row]]]:
    """Leaves the evidence in a file that no other attempt has, and tells where each contig's lies."""
    digest, number = reader.digest(block.read() if isinstance(block, BlockInFile) else block), secrets.randbits(63)
    with (folder / str(number)).open("wb") as file:
        rows = [(own.contig, (own.first, own.last, number, file.tell(), file.write(own.data))) for own in digest.filed]
    return replace(digest, filed=[]), rows


def _surveyed(
    job: LoaderJob, header: VcfTraits, blocks: Iterable[TextBlock | BlockInFile], survey: _Survey
) -> Iterator[RejectedRecord]:
    """Adds one file to the survey."""
    reader = BlockParser(header, job.reference, CallingRules(job.min_depth, job.options.fraction_in_calls, job.ploidy))
    survey.measured |= not header.samples
    survey.contigs.update(header.contigs)
    for digest, rows in job.engine.map(partial(_filed, reader, job.scratch), blocks):
        for contig, row in rows:
            survey.index[contig].append(row)
            survey.size += row[-1]
        for contig, first, last in digest.extents:
            earlier = survey.extents.get(contig, (first, last))
            survey.extents[contig] = min(first, earlier[0]), max(last, earlier[1])
        for contig, samples in digest.genotyped:
            survey.genotyped[contig] = samples | survey.genotyped.get(contig, False)
        survey.measured |= digest.measured
        survey.tally.update(digest.tally)
        survey.signs.update(digest.signs)
        yield from digest.rejected
        job.progress(_FIRST_PASS * digest.share_read)


def _assembled(
    assembler: RegionAssembler, park: SpoolWriter, work: tuple[RegionTask, list[_Column]]
) -> tuple[range, list[int], Iterable[LoaderOutput]]:
    """The task's samples, those of them of which anything was read, and what that is."""
    task, columns = work
    samples, by_sample = assembler.pieces(task)
    seen = [sample for sample, pieces in zip(samples, by_sample, strict=True) if pieces]
    found = (own.found(pieces) for own, pieces in zip(columns, by_sample, strict=True) if pieces)
    return samples, seen, park(found) if seen else []


def _tasks(job: LoaderJob, contig: str, survey: _Survey, unlisted: list[UnreadByContig]) -> Iterator[RegionTask]:
    index = np.array(survey.index.get(contig, ()), np.int64).reshape(-1, 5)
    whole = intervals.merged([(1, job.reference.lengths[contig])])
    codons = codons_by_region(job.annotation, contig) if len(index) else {}
    for region in job.reference.regions(contig):
        start, stop = job.reference.bounds(contig, region)
        for first in range(0, len(unlisted), SAMPLES_PER_TASK):
            samples = range(first, min(first + SAMPLES_PER_TASK, len(unlisted)))
            distinct = {id(unlisted[sample]): unlisted[sample].get(contig, whole) for sample in samples}
            nearby = [intervals.clipped(gaps, start - REGION_SIZE, stop + REGION_SIZE) for gaps in distinct.values()]
            numbers = {key: number for number, key in enumerate(distinct)}
            coverages = [numbers[id(unlisted[sample])] for sample in samples]
            yield RegionTask(contig, region, samples, index, nearby, coverages, codons.get(region))


def _notes(tally: Counter[str], has_doubtful_gaps: bool) -> Iterator[FileNote]:
    if 0 < tally["reference"] < tally["records"] / 2 and has_doubtful_gaps:
        yield FileNote(
            "some records are of unchanged sites, so the file is taken to list every site that was read, and the "
            "rest count as unread. If it does not, give `coverage=`"
        )
    if tally["filtered"]:
        yield FileNote("some records failed a filter: their alleles are not stored, and their sites count as unread")
    if tally["mixed"]:
        yield FileNote(
            "some genotypes are heterozygous and give no counts of reads. In a haploid store that is a mixture of "
            "unknown fractions. If the organism is diploid, run `mutstore.init(ploidy=2)` and load with `replace=True`"
        )
    if tally["untold"]:
        yield FileNote("some records give a sample neither a genotype nor a fraction: their sites count as unread")
