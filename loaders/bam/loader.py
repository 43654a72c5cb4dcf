"""Reads BAM, CRAM, SAM and ADAM files, and what read tools make. docs/inputs-reads.md states the rules."""

import itertools
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.genome.pieces import PackedPiece
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.loaders.bam.allele_counts import DivergentSample, far_share
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput, ParsedSample, RejectedRecord
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.bam.splitting import SLICE_SIZE
from mutstore.reads.fastq.consensus import LARGEST_REFERENCE
from mutstore.reads.pileup.codon_counts import CodonTables
from mutstore.reads.pileup.pileup import NO_SAMPLE, BatchCounts, PileupRules, count_batch
from mutstore.reads.pileup.primers import Primers, merge_primers, read_primers
from mutstore.reads.pileup.read_ends import PRIMER_LENGTH, EndPiles, inferred_primers
from mutstore.reads.pileup.sample_calls import NotSorted, RegionDraft, pieces_of, region_drafts
from mutstore.reads.pileup.variant_calling import CallingThresholds

if TYPE_CHECKING:
    from mutstore.reads.depth.source import ToolChain

# Maps a function over all the batches of some reads.
Scan = Callable[[Callable[[ReadBatch], BatchCounts]], Iterator[BatchCounts]]
# Is told whether to sort the reads, whether to take them to be in order, and their primers.
Attempt = Callable[[bool, bool, Mapping[str, Primers]], Iterator[LoaderOutput | DivergentSample]]
# Gives the findings of a far sample's reads once they are aligned again, and whether those replace its first.
Again = Callable[[DivergentSample], tuple[bool, Iterator[LoaderOutput]]]

_AMPLICONS = (
    f"the reads' ends pile up as those of amplicons do, so up to {PRIMER_LENGTH} bases at each were taken for a primer "
    "and not counted. Give `primers=` to leave out just the primers"
)


def read(job: LoaderJob, slice_size: int = SLICE_SIZE, chain: "ToolChain | None" = None) -> Iterator[LoaderOutput]:
    primers = primers_of(job)
    if chain or job.options.mark_duplicates or job.path.is_dir():
        from mutstore.loaders.bam.read_tools import read_through_tools

        return read_through_tools(job, chain, primers, slice_size)
    file = AlignmentFile.at(job.path, job.scratch).prepared(job.reference)

    def attempt(sort: bool, in_order: bool, primers: Mapping[str, Primers]) -> Iterator[LoaderOutput | DivergentSample]:
        with file.open(job.engine, sort=sort, slice_size=slice_size) as alignments:

            def scan(count: Callable[[ReadBatch], BatchCounts]) -> Iterator[BatchCounts]:
                for tally in alignments.map(count, job.engine):
                    job.progress(alignments.share_read())
                    yield tally

            yield from findings(job, alignments.header, scan, file.undecodable, primers, in_order)

    def counted() -> Iterator[LoaderOutput]:
        with ExitStack() as stack:

            def again(far: DivergentSample) -> tuple[bool, Iterator[LoaderOutput]]:
                from mutstore.loaders.bam.read_tools import run_of
                from mutstore.loaders.bam.realignment import read_again
                from mutstore.reads.tools.inputs import file_stage

                return read_again(job, file_stage(stack.enter_context(run_of(job, slice_size)), file), far)

            yield from in_any_order(job, attempt, primers, again)

    return itertools.chain(doubts_of(file), counted())


def doubts_of(file: AlignmentFile) -> list[FileNote]:
    """The report names the file itself."""
    return [FileNote(doubt.removeprefix(f"{file.name}: ")) for doubt in file.doubts]


def primers_of(job: LoaderJob) -> Mapping[str, Primers]:
    return read_primers(job.options.primers, job.reference) if job.options.primers else {}


class _UntrimmedAmplicons(Exception):
    """Its argument is their primers. What has been yielded counts those as the sample."""


class Revision(NamedTuple):
    """What reads that were aligned again keep of their past."""

    trimmed: Mapping[str, Primers]  # the primers that had been clipped from them
    revised: Callable[[RegionDraft], RegionDraft] | None


def in_any_order(
    job: LoaderJob, attempt: Attempt, primers: Mapping[str, Primers], again: Again | None = None
) -> Iterator[LoaderOutput]:
    # Only its last record shows that a file is sorted, whatever its header says, or where its reads pile up.
    # Until then findings wait on disk.
    sort, in_order, spooled, notes = False, True, None, []
    with TemporaryFile(dir=job.scratch) as spool:
        while spooled is None:
            spool.seek(0)
            try:
                spooled = _spooled(attempt(sort, in_order, primers), spool)
            except NotSorted:
                if sort:
                    raise
                # The counts of a small genome can all be held at once, so its reads need no sorting.
                sort = in_order = job.reference.total_length > REGION_SIZE
            except _UntrimmedAmplicons as found:
                (primers,) = found.args
                notes.append(FileNote(_AMPLICONS))
        spool.seek(0)
        yield from notes
        count, far_samples = spooled
        replaced = set()
        for far in far_samples:
            replaces, anew = again(far) if again else (False, iter(()))
            replaced |= {far.sample} if replaces else set()
            yield from (finding for finding in anew if finding not in notes)
        for _ in range(count):
            finding = pickle.load(spool)
            if not (isinstance(finding, ParsedSample) and finding.name in replaced):
                yield finding


def _spooled(found: Iterator[LoaderOutput | DivergentSample], spool: BinaryIO) -> tuple[int, list[DivergentSample]]:
    count, far_samples = 0, []
    for finding in found:
        if isinstance(finding, DivergentSample):
            far_samples.append(finding)
        else:
            pickle.dump(finding, spool)
            count += 1
    return count, far_samples


@dataclass
class _Inspector:
    """Looks at each tally on its way: refuses contigs that cannot be used, and counts the reads left out."""

    job: LoaderJob
    header: SamHeader
    undecodable: Mapping[str, str]
    used: dict[str, str] = field(default_factory=dict)  # the file's name for each contig of the reference
    left_out: Counter[str] = field(default_factory=Counter)

    def passed(self, tally: BatchCounts) -> BatchCounts:
        for name, length in (self.header.contigs[number] for number in tally.contigs):
            contig = self.job.reference.resolve(name)
            if contig is None or name in self.undecodable:
                cause = self.undecodable.get(name) or self.job.reference.unknown_contig(name, length)
                raise InputError(self.job.path, cause)
            if self.used.setdefault(contig, name) != name:
                cause = f"has reads on both {self.used[contig]} and {name}, which are one contig of the reference"
                raise InputError(self.job.path, cause)
        self.left_out.update(without_bases=tally.without_bases, without_sample=tally.without_sample)
        return tally


def findings(
    job: LoaderJob,
    header: SamHeader,
    scan: Scan,
    undecodable: Mapping[str, str],
    primers: Mapping[str, Primers],
    in_order: bool,
    revision: Revision | None = None,
) -> Iterator[LoaderOutput | DivergentSample]:
    names, rules = _samples_and_rules(job, header, primers)
    inspector = _Inspector(job, header, undecodable)
    thresholds = CallingThresholds(job.min_depth, job.options.fraction_in_reads, not job.options.raw_counts)
    tallies = map(inspector.passed, scan(partial(count_batch, rules)))
    regions = region_drafts(tallies, rules, thresholds, job.scratch, in_order=in_order)
    unseen, piles, far = dict.fromkeys(names), [], {}
    if revision and revision.revised:
        regions = map(revision.revised, regions)
    # A region's depths and codon table take longer to send to another machine than to finish here.
    with job.engine.on_this_machine() as engine:
        work = partial(_pieces, job.reference, thresholds)
        for sample, contig, piled, share, pieces in engine.map(work, regions, releases_gil=True):
            piles += [(sample, contig, piled)] if piled else []
            if share:
                are_amplicons = bool(primers or (piled and piled.are_amplicons))
                far[sample] = DivergentSample(names[sample], share, are_amplicons)
            if pieces:
                unseen.pop(names[sample], None)
                yield ParsedSample(names[sample], "", pieces, thresholds.min_fraction)
    trimmed = revision.trimmed if revision else {}  # its trimmer never saw the primers of unmapped reads
    if not primers and (inferred := merge_primers(inferred_primers(piles, are_amplicons=bool(trimmed)), trimmed)):
        raise _UntrimmedAmplicons(inferred)
    yield from far.values()
    job.progress(1.0)
    yield from (ParsedSample(name, "", [], thresholds.min_fraction) for name in unseen)
    if unseen:
        yield FileNote(f"no mapped read of {some_of(list(unseen))} passes the filters, so every site is unread")
    if count := inspector.left_out["without_bases"]:
        yield FileNote(f"mapped reads left out because their bases are not stored (SEQ is *): {count:,}")
    if count := inspector.left_out["without_sample"]:
        reason = "the file holds several samples, and these reads are in no read group that names one (SM)"
        yield RejectedRecord(job.path.name, f"{count:,} of its reads", reason)


def _pieces(
    reference: Reference, thresholds: CallingThresholds, draft: RegionDraft
) -> tuple[int, str, EndPiles | None, float, list[PackedPiece]]:
    can_be_far = thresholds.tells_errors and reference.total_length <= LARGEST_REFERENCE
    share = far_share(draft.called, thresholds.min_depth) if can_be_far else 0
    return draft.sample, draft.contig, draft.called.piles, share, pieces_of(reference, thresholds, draft)


def _samples_and_rules(
    job: LoaderJob, header: SamHeader, primers: Mapping[str, Primers]
) -> tuple[list[str], PileupRules]:
    contigs = tuple(job.reference.resolve(name) for name, _ in header.contigs)
    for (name, length), contig in zip(header.contigs, contigs, strict=True):
        if contig and length != job.reference.lengths[contig]:
            cause = f"contig {name} has {length:,} bases here, but {job.reference.lengths[contig]:,} in the reference"
            raise InputError(job.path, f"{cause}. Were the reads aligned to another one?")
    groups = header.samples()
    names = [name for name in dict.fromkeys(groups.values()) if name]
    if len(names) > 1 and job.options.sample:
        raise InputError(job.path, f"`sample=` names one sample, but this file holds {some_of(names)}. Leave it out")
    numbers = {name: number for number, name in enumerate(names)}
    default = NO_SAMPLE if len(names) > 1 else 0
    return names if len(names) > 1 else [job.lone_name(*names)], PileupRules(
        job.reference,
        contigs,
        {group: numbers.get(name, default) for group, name in groups.items()},
        default,
        {number: primers[contig] for number, contig in enumerate(contigs) if contig and contig in primers},
        job.options.min_base_quality,
        job.options.min_mapping_quality,
        CodonTables(job.annotation),
    )
