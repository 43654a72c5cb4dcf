"""Counts the alleles in aligned reads, and yields each sample with its calls and depths.

The pileup itself is in `mutstore.reads.pileup`. This module runs it over a whole file, and starts again when the file
turns out to be unsorted or to hold amplicons whose primers were not trimmed.
"""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError, some_of
from mutstore.genome.pieces import PackedPiece
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput, ParsedSample, RejectedRecord
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.fastq.consensus import LARGEST_REFERENCE, differs_overall
from mutstore.reads.pileup.codon_counts import CodonTables
from mutstore.reads.pileup.pileup import NO_SAMPLE, BatchCounts, PileupRules, count_batch
from mutstore.reads.pileup.primers import Primers, merge_primers, read_primers
from mutstore.reads.pileup.read_ends import PRIMER_LENGTH, EndPiles, inferred_primers
from mutstore.reads.pileup.sample_calls import NotSorted, RegionDraft, pieces_of, region_drafts
from mutstore.reads.pileup.variant_calling import CallingThresholds, RegionCalls

_PRIMERS_INFERRED = (
    f"the reads' ends pile up as those of amplicons do, so up to {PRIMER_LENGTH} bases at each were taken for a primer "
    "and not counted. Give `primers=` to leave out just the primers"
)


class DivergentSample(NamedTuple):
    """A sample so far from the reference that its aligner has probably lost reads."""

    name: str
    divergence: float  # the share of covered positions at which most reads differ from the reference
    has_amplicons: bool


class RealignedReads(NamedTuple):
    """What counting must still know of reads that were aligned a second time."""

    trimmed_primers: Mapping[str, Primers]  # by contig, the primers that were clipped after the first alignment
    mask_lost_sites: Callable[[RegionDraft], RegionDraft] | None  # None if the file lost no reads


# Applies a counting function to every batch of reads.
BatchScan = Callable[[Callable[[ReadBatch], BatchCounts]], Iterator[BatchCounts]]
# Counts all the reads once. It is told whether to sort them first, whether to expect them in order, and the primers.
CountingPass = Callable[[bool, bool, Mapping[str, Primers]], Iterator[LoaderOutput | DivergentSample]]
# Aligns a divergent sample again. Returns whether the new output replaces the first count, and that output.
Realigner = Callable[[DivergentSample], tuple[bool, Iterator[LoaderOutput]]]


class _UntrimmedAmplicons(Exception):
    """The pass counted primer bases as the sample's. Its argument is the primers that the read ends reveal."""


def primers_of(job: LoaderJob) -> Mapping[str, Primers]:
    """The primer scheme of `primers=`, by contig. Empty if the load has none."""
    return read_primers(job.options.primers, job.reference) if job.options.primers else {}


def count_with_retries(
    job: LoaderJob, counting_pass: CountingPass, primers: Mapping[str, Primers], realign: Realigner | None = None
) -> Iterator[LoaderOutput]:
    """Repeat a counting pass until it succeeds, and yield its output.

    Only the end of a file shows that it was sorted, whatever its header says, and whether its reads are amplicons.
    So the output of a pass waits on disk until the pass is over.
    """
    sort, in_order = False, True
    notes = []
    with TemporaryFile(dir=job.scratch) as waiting:
        while True:
            waiting.seek(0)
            try:
                output_count, divergent_samples = _write_output(counting_pass(sort, in_order, primers), waiting)
                break
            except NotSorted:
                if sort:
                    raise
                # The counts of a small genome all fit in memory, so its reads need no sorting.
                sort = in_order = job.reference.total_length > REGION_SIZE
            except _UntrimmedAmplicons as untrimmed:
                (primers,) = untrimmed.args
                notes.append(FileNote(_PRIMERS_INFERRED))
        yield from notes

        realigned = set()
        if realign:
            for sample in divergent_samples:
                replaces_first_count, new_output = realign(sample)
                if replaces_first_count:
                    realigned.add(sample.name)
                yield from (output for output in new_output if output not in notes)

        waiting.seek(0)
        for _ in range(output_count):
            output = pickle.load(waiting)
            if not (isinstance(output, ParsedSample) and output.name in realigned):
                yield output


def _write_output(
    outputs: Iterator[LoaderOutput | DivergentSample], file: BinaryIO
) -> tuple[int, list[DivergentSample]]:
    """Pickle a pass's output. Returns how many objects were written, and the divergent samples, which are not."""
    count, divergent_samples = 0, []
    for output in outputs:
        if isinstance(output, DivergentSample):
            divergent_samples.append(output)
        else:
            pickle.dump(output, file)
            count += 1
    return count, divergent_samples


def count_alleles(
    job: LoaderJob,
    header: SamHeader,
    scan: BatchScan,
    undecodable: Mapping[str, str],
    primers: Mapping[str, Primers],
    in_order: bool,
    realigned: RealignedReads | None = None,
) -> Iterator[LoaderOutput | DivergentSample]:
    """Make one pass over the reads, and yield each sample a region at a time.

    `undecodable` gives, for each contig whose reads cannot be decoded, the reason.
    """
    contigs = _resolve_contigs(job, header)
    names, sample_of_group, default_sample = _samples_of_header(job, header)
    rules = PileupRules(
        job.reference,
        contigs,
        sample_of_group,
        default_sample,
        {number: primers[contig] for number, contig in enumerate(contigs) if contig and contig in primers},
        job.options.min_base_quality,
        job.options.min_mapping_quality,
        CodonTables(job.annotation),
    )
    thresholds = CallingThresholds(job.min_depth, job.options.fraction_in_reads, not job.options.raw_counts)
    checker = _BatchChecker(job, header, undecodable)
    batch_counts = map(checker.check, scan(partial(count_batch, rules)))
    regions = region_drafts(batch_counts, rules, thresholds, job.scratch, in_order=in_order)
    if realigned and realigned.mask_lost_sites:
        regions = map(realigned.mask_lost_sites, regions)

    without_reads = dict.fromkeys(names)
    end_piles = []
    divergent = {}
    # A region's depths and codon table take longer to send to another machine than to finish here.
    with job.engine.on_this_machine() as engine:
        finish = partial(_finish_region, job.reference, thresholds)
        for sample, contig, piles, divergence, pieces in engine.map(finish, regions, releases_gil=True):
            if piles:
                end_piles.append((sample, contig, piles))
            if divergence:
                has_amplicons = bool(primers or (piles and piles.are_amplicons))
                divergent[sample] = DivergentSample(names[sample], divergence, has_amplicons)
            if pieces:
                without_reads.pop(names[sample], None)
                yield ParsedSample(names[sample], "", pieces, thresholds.min_fraction)

    if not primers:
        # Reads that were unmapped when the file was trimmed still have their primers once they are realigned.
        trimmed = realigned.trimmed_primers if realigned else {}
        if inferred := merge_primers(inferred_primers(end_piles, are_amplicons=bool(trimmed)), trimmed):
            raise _UntrimmedAmplicons(inferred)
    yield from divergent.values()
    job.progress(1.0)
    yield from (ParsedSample(name, "", [], thresholds.min_fraction) for name in without_reads)
    if without_reads:
        yield FileNote(f"no mapped read of {some_of(list(without_reads))} passes the filters, so every site is unread")
    if checker.without_bases:
        yield FileNote(
            f"mapped reads left out because their bases are not stored (SEQ is *): {checker.without_bases:,}"
        )
    if checker.without_sample:
        reason = "the file holds several samples, and these reads are in no read group that names one (SM)"
        yield RejectedRecord(job.path.name, f"{checker.without_sample:,} of its reads", reason)


def _resolve_contigs(job: LoaderJob, header: SamHeader) -> tuple[str | None, ...]:
    """The reference's name for each contig of the header, or None. A contig of another length is refused."""
    contigs = tuple(job.reference.resolve(name) for name, _ in header.contigs)
    for (name, length), contig in zip(header.contigs, contigs, strict=True):
        if contig and length != job.reference.lengths[contig]:
            cause = f"contig {name} has {length:,} bases here, but {job.reference.lengths[contig]:,} in the reference"
            raise InputError(job.path, f"{cause}. Were the reads aligned to another one?")
    return contigs


def _samples_of_header(job: LoaderJob, header: SamHeader) -> tuple[list[str], dict[str, int], int]:
    """The samples' names, the number of each read group's sample, and the number for reads that name no sample."""
    groups = header.samples()
    names = [name for name in dict.fromkeys(groups.values()) if name]
    if len(names) <= 1:
        return [job.lone_name(*names)], dict.fromkeys(groups, 0), 0
    if job.options.sample:
        raise InputError(job.path, f"`sample=` names one sample, but this file holds {some_of(names)}. Leave it out")
    numbers = {name: number for number, name in enumerate(names)}
    return names, {group: numbers.get(name, NO_SAMPLE) for group, name in groups.items()}, NO_SAMPLE


@dataclass
class _BatchChecker:
    """Refuses reads on contigs that cannot be used, and adds up the reads that the pileup left out."""

    job: LoaderJob
    header: SamHeader
    undecodable: Mapping[str, str]
    name_in_file: dict[str, str] = field(default_factory=dict)  # by contig of the reference
    without_bases: int = 0
    without_sample: int = 0

    def check(self, counts: BatchCounts) -> BatchCounts:
        for number in counts.contigs:
            name, length = self.header.contigs[number]
            contig = self.job.reference.resolve(name)
            if contig is None or name in self.undecodable:
                cause = self.undecodable.get(name) or self.job.reference.unknown_contig(name, length)
                raise InputError(self.job.path, cause)
            first_name = self.name_in_file.setdefault(contig, name)
            if first_name != name:
                cause = f"has reads on both {first_name} and {name}, which are one contig of the reference"
                raise InputError(self.job.path, cause)
        self.without_bases += counts.without_bases
        self.without_sample += counts.without_sample
        return counts


def _finish_region(
    reference: Reference, thresholds: CallingThresholds, draft: RegionDraft
) -> tuple[int, str, EndPiles | None, float, list[PackedPiece]]:
    """A region's sample number, contig, piles of read ends, divergence and packed pieces."""
    can_be_realigned = thresholds.tells_errors and reference.total_length <= LARGEST_REFERENCE
    divergence = _divergence(draft.called, thresholds.min_depth) if can_be_realigned else 0
    return draft.sample, draft.contig, draft.called.piles, divergence, pieces_of(reference, thresholds, draft)


def majority_changes(called: RegionCalls) -> NDArray[np.int64]:
    """The positions at which most reads differ from the reference, in order."""
    table = called.calls.table
    return np.sort(table["position"][table["fraction"] >= 0.5]).astype(np.int64)


def _divergence(called: RegionCalls, min_depth: int) -> float:
    """The share of covered positions at which most reads differ. 0 if that is too few for reads to be lost."""
    changed = len(majority_changes(called))
    covered = int(np.count_nonzero(called.depth >= max(min_depth, 1)))
    return changed / max(covered, 1) if differs_overall(changed, covered) else 0
