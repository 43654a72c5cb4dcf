"""Loads VCF, BCF and gVCF. docs/inputs-vcf.md has the rules.

A first pass turns blocks of records into evidence and files it in a spool. A second reads the spool back a region at a
time. So the file need be neither sorted nor indexed, and memory does not depend on its size.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.pieces import Piece
from mutstore.genome.reference import REGION_SIZE
from mutstore.loaders.contract import Finding, Found, Job, Note, Parker, Rejected
from mutstore.loaders.coverage_bed import ASSUMED_READ, unread_by_contig
from mutstore.loaders.vcf.codons import codons_by_region
from mutstore.loaders.vcf.evidence import Digest, Reader
from mutstore.loaders.vcf.regions import Assembler, Task
from mutstore.loaders.vcf.text import Block, BlockInFile, Header, open_vcf

SAMPLES_PER_TASK = 1024  # a multiple of 8
SPOOL_WORTH_WORKERS = 1 << 18  # bytes; with less, starting the workers takes longer than the work

_FIRST_PASS = 0.6  # its share of the progress bar


_Row = tuple[int, int, int, int, int]  # as in `Task.filed`


@dataclass
class _Survey:
    """What the first pass learned of the whole file."""

    measured: NDArray[np.bool_]
    index: defaultdict[str, list[_Row]] = field(default_factory=lambda: defaultdict(list))
    tally: Counter[str] = field(default_factory=Counter)
    size: int = 0  # of all the evidence


class _Column(NamedTuple):
    name: str
    place: str
    min_fraction: float

    def found(self, pieces: list[Piece], assumed_read: bool) -> Found:
        return Found(self.name, self.place, pieces, self.min_fraction, assumed_read)


def read(job: Job) -> Iterator[Finding]:
    with open_vcf(job) as (header, blocks):
        names = _names(job, header)
        unlisted = unread_by_contig(job)
        reader = Reader(header, job.reference, job.min_depth, job.options.fraction_in_calls)
        survey = yield from _surveyed(job, header, job.engine.map(partial(_filed, reader, job.scratch), blocks))

    lists_reference = bool(survey.tally["reference"]) or (header.declares_blocks and not survey.tally["records"])
    assumed_read = unlisted is None and not lists_reference
    yield from _notes(survey.tally, assumed_read, has_coverage=unlisted is not None)
    if unlisted is None:
        unlisted = job.assumed_read(survey.index) if assumed_read else {}

    places = [f"column {number}" for number in range(10, 10 + len(names))] if len(names) > 1 else [""]
    floors = np.where(survey.measured, job.options.fraction_in_calls, 0.0).tolist()
    contigs = [contig for contig in job.reference.lengths if contig in unlisted or contig in survey.index]
    steps, done = len(names) * sum(len(job.reference.regions(contig)) for contig in contigs), 0
    tasks = (task for contig in contigs for task in _tasks(job, contig, len(names), survey, unlisted))
    columns = list(map(_Column, names, places, floors))
    assembler = Assembler(job.reference, job.scratch, job.options.fraction_in_calls)
    work = ((task, columns[task.samples.start : task.samples.stop]) for task in tasks)
    run = job.engine.map if survey.size >= SPOOL_WORTH_WORKERS else map
    unseen = set(range(len(names)))
    for samples, seen, findings in run(partial(_assembled, assembler, job.park, assumed_read), work):
        unseen.difference_update(seen)
        yield from findings
        done += len(samples)
        job.progress(_FIRST_PASS + (1 - _FIRST_PASS) * done / steps)
    yield from (columns[sample].found([], assumed_read) for sample in sorted(unseen))


def _names(job: Job, header: Header) -> list[str]:
    if len(header.samples) <= 1:
        return [job.lone_name(*header.samples)]
    if job.options.sample:
        cause = f"--sample names a file's only sample, but this file has {len(header.samples):,}"
        raise InputError(job.path, f"{cause}. Leave the option out, or cut one sample out with bcftools view -s")
    return header.samples


def _filed(reader: Reader, folder: Path, block: Block | BlockInFile) -> tuple[Digest, list[tuple[str, _Row]]]:
    """Leaves the evidence in a file that no other attempt has, and tells where each contig's lies."""
    digest, number = reader.digest(block.read() if isinstance(block, BlockInFile) else block), secrets.randbits(63)
    with (folder / str(number)).open("wb") as file:
        rows = [(own.contig, (own.first, own.last, number, file.tell(), file.write(own.data))) for own in digest.filed]
    return replace(digest, filed=[]), rows


def _surveyed(
    job: Job, header: Header, digests: Iterable[tuple[Digest, list[tuple[str, _Row]]]]
) -> Generator[Rejected, None, _Survey]:
    survey = _Survey(np.full(max(len(header.samples), 1), not header.samples))
    for digest, rows in digests:
        for contig, row in rows:
            survey.index[contig].append(row)
            survey.size += row[-1]
        survey.measured |= digest.measured
        survey.tally.update(digest.tally)
        yield from digest.rejected
        job.progress(_FIRST_PASS * digest.share_read)
    return survey


def _assembled(
    assembler: Assembler, park: Parker, assumed_read: bool, work: tuple[Task, list[_Column]]
) -> tuple[range, list[int], Iterable[Finding]]:
    """The task's samples, those of them of which anything was read, and what that is."""
    task, columns = work
    samples, by_sample = assembler.pieces(task)
    seen = [sample for sample, pieces in zip(samples, by_sample, strict=True) if pieces]
    found = (own.found(pieces, assumed_read) for own, pieces in zip(columns, by_sample, strict=True) if pieces)
    return samples, seen, park(found) if seen else []


def _tasks(job: Job, contig: str, sample_count: int, survey: _Survey, unlisted: dict[str, Intervals]) -> Iterator[Task]:
    index = np.array(survey.index.get(contig, ()), np.int64).reshape(-1, 5)
    unread = unlisted.get(contig, intervals.merged([(1, job.reference.lengths[contig])]))
    codons = codons_by_region(job.annotation, contig) if len(index) else {}
    for region in job.reference.regions(contig):
        start, stop = job.reference.bounds(contig, region)
        nearby = intervals.clipped(unread, start - REGION_SIZE, stop + REGION_SIZE)
        for first in range(0, sample_count, SAMPLES_PER_TASK):
            samples = range(first, min(first + SAMPLES_PER_TASK, sample_count))
            yield Task(contig, region, samples, index, nearby, codons.get(region))


def _notes(tally: Counter[str], assumed_read: bool, has_coverage: bool) -> Iterator[Note]:
    if assumed_read:
        yield Note(ASSUMED_READ)
    if 0 < tally["reference"] < tally["records"] / 2 and not has_coverage:
        yield Note(
            "some records are of unchanged sites, so the file is taken to list every site that was read, and the "
            "rest count as unread. If it does not, give --coverage BED"
        )
    if tally["filtered"]:
        yield Note("some records failed a filter: their alleles are not stored, and their sites count as unread")
    if tally["untold"]:
        yield Note("some records give a sample neither a genotype nor a fraction: their sites count as unread")
