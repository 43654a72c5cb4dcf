"""Aligns a divergent sample's reads again, to the sample's own consensus. See docs/inputs-fastq.md.

An aligner loses reads where a sample is far from the reference, and those sites could then pass for wild type. So:

1. A survey finds what was done to the reads after they were aligned: trimming, duplicate marking, filtering.
2. The records are turned back into fragments, as the machine read them, and aligned as FASTQ would be.
3. If the unmapped reads were removed from the file, they are gone for good. The sites that they probably came from are
   marked unread.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket, SentParcels
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference
from mutstore.loaders.bam.allele_counts import (
    DivergentSample,
    RealignedReads,
    count_alleles,
    count_with_retries,
    majority_changes,
    primers_of,
)
from mutstore.loaders.bam.read_tools import alignment_task_size
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput
from mutstore.loaders.fastq.divergence import target_for
from mutstore.reads.bam import _records
from mutstore.reads.bam._columns import Text, texts
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.bam.header import SamHeader, header_lines
from mutstore.reads.fastq.alignment import (
    LONG_READS,
    LONGEST_SHORT_READ,
    SHORT_READS,
    AlignedGroup,
    AlignerGenome,
    align,
    stage_of,
)
from mutstore.reads.fastq.pairing import PairedReads, PairingCounts
from mutstore.reads.pileup._fragments import SHORTEST_CLIP
from mutstore.reads.pileup.primers import Primers
from mutstore.reads.pileup.read_ends import PRIMER_LENGTH
from mutstore.reads.pileup.sample_calls import RegionDraft
from mutstore.reads.pileup.variant_calling import RegionCalls
from mutstore.reads.tools import _fastq
from mutstore.reads.tools.duplicates.marking import mark_duplicates
from mutstore.reads.tools.sort import sort_by_position
from mutstore.reads.tools.stage import ReadStage, pack_records, unpack_records

_NANOPORE = re.compile(r"^@(RG|PG)\t.*(PL:(ONT|NANOPORE)|map-ont|lr:hq|ont2d|PN:dorado)", re.IGNORECASE | re.MULTILINE)
_BWA = re.compile(r"^@PG\t.*CL:\S*bwa(-mem2\S*)? mem ", re.MULTILINE)  # it clips far reads, and seldom loses one

# For the survey
_SOFT_CLIPS = re.compile(rb"(?:\d+H)?(?:(\d+)S)?.*?(?:(\d+)S)?(?:\d+H)?")
_MISMATCH_PENALTY = 4  # with a match scoring 1, for the strictest aligners
# Clips mark a primer's edge if there are this many at one position, and far more than at the positions around it.
_FEWEST_CLIPS, _SURROUNDING_BASES, _TIMES_SURROUNDING = 5, 50, 5

_NO_MATE = b"\t"  # in prq, empty bases and qualities

# A site is unsafe if the lost mates that would cover it reach both this share of its depth and this number.
_SHARE_LOST, _FEWEST_LOST = 0.02, 1
_MANY_LOST = 0.1  # of the total depth; with this many mates lost, many pairs are gone whole
_WINDOW = 150  # bases, about a read
# With this many changes in a window, an aligner loses single reads, or whole pairs so that no mate shows the loss.
_CHANGES_LOSING_READS, _CHANGES_LOSING_PAIRS = 6, 12
_LENGTH_QUANTILES = 20  # this many fragment lengths stand for the whole distribution


class _Library(NamedTuple):
    """The read groups of one library of the sample. Each library is aligned apart, and has its own duplicates."""

    ids: list[bytes]  # of all the file's read groups, sorted
    is_member: NDArray[np.bool_]  # for each of those groups, and last for reads without a group

    def groups(self, batch: ReadBatch) -> NDArray[np.int32]:
        """The number of each record's read group."""
        return _records.read_groups(batch.data, batch.records, self.ids)

    def reads(self, batch: ReadBatch) -> ReadBatch:
        """One record for each read of this library, mapped or not."""
        batch = batch.where(~batch.has(Flag.SECONDARY | Flag.SUPPLEMENTARY | Flag.FAILED))
        return batch.where(self.is_member[self.groups(batch)] & (batch.records["bases"] > 0))


@dataclass
class _Survey:
    """What a library's records show of the steps that they went through."""

    size: int = 0  # bytes of records
    longest: int = 0  # bases in the longest read
    unmapped: int = 0
    duplicates: int = 0
    unfit: int = 0  # batches that cannot be aligned again: they have spliced reads, or = in place of bases
    # Soft clips that no aligner would make, by contig, side (-1 for left, 1 for right) and position.
    trimmer_clips: Counter[tuple[str, int, int]] = field(default_factory=Counter)
    # Mapped reads whose mate is unmapped, by contig, direction to the mate (-1 or 1) and outer end.
    with_lost_mate: Counter[tuple[str, int, int]] = field(default_factory=Counter)
    fragment_lengths: Counter[int] = field(default_factory=Counter)

    @staticmethod
    def total(surveys: Iterable["_Survey"]) -> "_Survey":
        total = _Survey()
        for survey in surveys:
            total.size += survey.size
            total.longest = max(total.longest, survey.longest)
            total.unmapped += survey.unmapped
            total.duplicates += survey.duplicates
            total.unfit += survey.unfit
            total.trimmer_clips.update(survey.trimmer_clips)
            total.with_lost_mate.update(survey.with_lost_mate)
            total.fragment_lengths.update(survey.fragment_lengths)
        return total


def realign_sample(job: LoaderJob, stage: ReadStage, sample: DivergentSample) -> tuple[bool, Iterator[LoaderOutput]]:
    """Returns whether the sample could be aligned again, and the output: the sample, or else only a warning."""
    libraries = list(_libraries(stage.header, sample.name))
    surveys = [_survey(stage, job.reference, library) for library in libraries]
    if any(survey.unfit for survey in surveys):
        cause = "but is spliced or has = for bases, so it was counted as it is aligned"
        return False, iter([FileNote(f"{sample.name} lies far from the reference, {cause}, and may have lost reads")])
    return True, _align_and_count(job, stage, sample, libraries, surveys)


def _libraries(header: SamHeader, sample: str) -> Iterator[_Library]:
    groups = [line for line in header_lines(header.text, "@RG") if "ID" in line]
    groups.sort(key=lambda group: group["ID"].encode())
    ids = [group["ID"].encode() for group in groups]
    is_only_sample = len(set(header.samples().values()) - {""}) < 2
    # None marks a group of another sample. The empty group at the end stands for reads without one.
    names = [group.get("LB", "") if is_only_sample or group.get("SM") == sample else None for group in [*groups, {}]]
    for name in dict.fromkeys(names):
        if name is not None:
            yield _Library(ids, np.array([name == other for other in names]))


def _align_and_count(
    job: LoaderJob, stage: ReadStage, sample: DivergentSample, libraries: list[_Library], surveys: list[_Survey]
) -> Iterator[LoaderOutput]:
    total = _Survey.total(surveys)
    # Unmapped reads were never tested for being duplicates, so a marked file is marked again. Not so for amplicons,
    # whose duplicate flags can only have come from UMIs.
    marks_duplicates = job.options.mark_duplicates or (total.duplicates > 0 and not sample.has_amplicons)
    has_long_reads = total.longest > LONGEST_SHORT_READ or bool(_NANOPORE.search(stage.header.text))
    preset = LONG_READS if has_long_reads else SHORT_READS
    run = stage.run
    genome = AlignerGenome.written(job.reference, run.folder() / "reference.fa")
    groups: list[AlignedGroup] = []
    for library, survey in zip(libraries, surveys, strict=True):
        if survey.size:
            reads = _fragments_of(stage, library, survey.size, with_duplicates=marks_duplicates)
            groups.append(align(run, target_for(run, job.reference, genome, reads, preset), reads, len(groups) + 1))
            reads.ranges.close()
    aligned = stage_of(run, genome, sample.name, groups, are_libraries=True)
    if marks_duplicates:
        aligned = mark_duplicates(sort_by_position(aligned))

    job = replace(job, options=replace(job.options, sample=sample.name))
    mask = None if total.unmapped or has_long_reads else _mask_for_removed_reads(job, stage.header, sample, total)
    realigned = RealignedReads(_trimmed_primers(total), mask)

    def counting_pass(
        _: bool, in_order: bool, primers: Mapping[str, Primers]
    ) -> Iterator[LoaderOutput | DivergentSample]:
        return count_alleles(job, aligned.header, aligned.scan, {}, primers, in_order, realigned)

    yield FileNote(
        f"{sample.name} differs from the reference at {sample.divergence:.0%} of its bases. Aligners lose such reads, "
        "so they were aligned again, to the sample's own consensus"
    )
    if mask:
        yield FileNote(
            f"{sample.name} has no unmapped reads, so they may have been removed. Sites whose reads are easily lost "
            "are unread. Load the raw reads, or a file that keeps the unmapped ones"
        )
    yield from count_with_retries(job, counting_pass, primers_of(job))


# 1. The survey


def _survey(stage: ReadStage, reference: Reference, library: _Library) -> _Survey:
    contigs = [reference.resolve(name) for name, _ in stage.header.contigs]
    return _Survey.total(stage.map(partial(_survey_batch, reference, contigs, library), releases_gil=False))


def _survey_batch(reference: Reference, contigs: list[str | None], library: _Library, batch: ReadBatch) -> _Survey:
    batch = library.reads(batch)
    records = batch.records
    is_unfit = _records.spliced(batch.data, records).any() or ord("=") in texts(batch.data, records, Text.BASES)[1]
    mapped = batch.where(~batch.has(Flag.UNMAPPED) & (records["contig"] >= 0) & (records["start"] >= 0))
    lengths = mapped.records["template_length"][mapped.has(Flag.PROPER_PAIR)]
    return _Survey(
        int(records["size"].sum()),
        int(records["bases"].max(initial=0)),
        len(records) - len(mapped.records),
        int(batch.has(Flag.DUPLICATE).sum()),
        int(is_unfit),
        Counter(_trimmer_clips(reference, contigs, mapped)),
        Counter(_reads_with_lost_mate(contigs, mapped)),
        Counter(lengths[lengths > 0].tolist()),
    )


def _reads_with_lost_mate(contigs: list[str | None], batch: ReadBatch) -> Iterator[tuple[str, int, int]]:
    """The contig, direction to the mate and outer end of each read whose mate is unmapped."""
    batch = batch.where(batch.has(Flag.PAIRED) & batch.has(Flag.MATE_UNMAPPED) & ~batch.has(Flag.DUPLICATE))
    for number, start, stop, flag in batch.records[["contig", "start", "stop", "flag"]].tolist():
        if contig := contigs[number]:
            yield (contig, -1, stop) if flag & Flag.REVERSE else (contig, 1, start)


def _trimmer_clips(reference: Reference, contigs: list[str | None], batch: ReadBatch) -> Iterator[tuple[str, int, int]]:
    """The contig, side and position of each soft clip that a trimmer made, rather than the aligner."""
    sequences = {name: reference.fetch(name).encode() for name in reference.lengths}
    places = batch.records[["contig", "start", "stop"]].tolist()
    for (number, start, stop), cigar, bases in zip(
        places, _column_texts(batch, Text.CIGAR), _column_texts(batch, Text.BASES), strict=True
    ):
        if b"S" in cigar and (contig := contigs[number]) and (clips := _SOFT_CLIPS.fullmatch(cigar)):
            before, after, sequence = int(clips[1] or 0), int(clips[2] or 0), sequences[contig]
            if _would_align(bases[:before][::-1], sequence[max(start - PRIMER_LENGTH, 0) : start][::-1]):
                yield contig, -1, start
            if _would_align(bases[len(bases) - after :], sequence[stop : stop + PRIMER_LENGTH]):
                yield contig, 1, stop


def _would_align(clipped: bytes, beyond: bytes) -> bool:
    """Whether clipped bases fit the reference beyond the alignment.

    An aligner stops at its best score, so it would not have clipped bases that raise the score.
    """
    scores = accumulate(
        1 if base == expected else -_MISMATCH_PENALTY for base, expected in zip(clipped, beyond, strict=False)
    )
    return len(clipped) >= SHORTEST_CLIP and any(score > 0 for score in scores)


def _column_texts(batch: ReadBatch, kind: Text) -> Iterator[bytes]:
    """One text column, such as the CIGAR, of each record."""
    edges, letters = texts(batch.data, batch.records, kind)
    text = letters.tobytes()
    return (text[start:stop] for start, stop in pairwise(edges.tolist()))


def _trimmed_primers(survey: _Survey) -> Mapping[str, Primers]:
    """The primers that were trimmed: their clips pile up at one position, while clips of poor bases are scattered."""
    clips = survey.trimmer_clips
    sides: dict[str, dict[int, list[tuple[int, int]]]] = {}
    for (contig, side, edge), count in sorted(clips.items()):
        if count >= _FEWEST_CLIPS:
            around = (
                sum(
                    clips[contig, side, near]
                    for near in range(edge - _SURROUNDING_BASES, edge + _SURROUNDING_BASES + 1)
                )
                - count
            )
            if count >= _TIMES_SURROUNDING * around / _SURROUNDING_BASES:
                primer = (edge, edge + PRIMER_LENGTH) if side > 0 else (edge - PRIMER_LENGTH, edge)
                sides.setdefault(contig, {-1: [], 1: []})[side].append(primer)
    return {contig: Primers.of(primers[-1], primers[1]) for contig, primers in sides.items()}


# 2. From records back to fragments


def _fragments_of(stage: ReadStage, library: _Library, size: int, with_duplicates: bool) -> PairedReads:
    """The library's reads with mates side by side, ready for the aligner. `size` is the bytes of its records."""
    bucket_count = size // alignment_task_size(stage.run, size) + 1
    shuffled = stage.shuffle(partial(_bucket_by_name, library, bucket_count), bucket_count)
    lines = partial(_prq_lines, library, len(stage.header.contigs), with_duplicates)
    return PairedReads(shuffled, lines, size, bucket_count, [])


def _name_hashes(batch: ReadBatch) -> NDArray[np.uint64]:
    return _records.name_hashes(batch.data, batch.records) & np.uint64(0xFFFFFFFF)


def _bucket_by_name(library: _Library, bucket_count: int, _: int, batch: ReadBatch) -> SentParcels[None]:
    """Each bucket takes a range of name hashes, so the fragments come in one order whatever the number of buckets."""
    batch = library.reads(batch)
    buckets = _name_hashes(batch) * np.uint64(bucket_count) >> 32
    parcels = {
        bucket: pack_records(batch.where(buckets == bucket).to_bytes()) for bucket in np.unique(buckets).tolist()
    }
    return SentParcels(None, parcels)


def _prq_lines(
    library: _Library, contig_count: int, with_duplicates: bool, bucket: Bucket
) -> tuple[bytes, PairingCounts]:
    """A bucket's fragments as prq, one to a line. Unlike in FASTQ, a name may occur any number of times."""
    batch = unpack_records(contig_count, bucket)
    batch = batch._replace(records=batch.records[np.argsort(_name_hashes(batch), kind="stable")])
    fastq = _fastq.fastq(batch.data, batch.records, 0)[0].tobytes().split(b"\n")
    flags = batch.records["flag"].tolist()
    rows = zip(fastq[::4], fastq[1::4], fastq[3::4], flags, library.groups(batch), strict=False)
    by_name: defaultdict[bytes, tuple[list[bytes], ...]] = defaultdict(lambda: ([], [], []))  # read 1, read 2, single
    duplicates = set()
    for title, bases, qualities, flag, group in rows:
        name = b"%s/%d" % (title[1:].partition(b" ")[0], group)
        role = bool(flag & Flag.SECOND) if flag & Flag.PAIRED else 2
        by_name[name][role].append(b"%s\t%s" % (bases, qualities))
        if flag & Flag.DUPLICATE and not with_duplicates:
            duplicates.add(name)  # by name, since an unmapped mate may lack the flag
    lines = []
    for name, (firsts, seconds, singles) in by_name.items():
        if name not in duplicates:
            fragments = [*zip_longest(firsts, seconds, fillvalue=_NO_MATE), *((read, _NO_MATE) for read in singles)]
            lines += [b"%s/%d\t%s\t%s\n" % (name, number, *reads) for number, reads in enumerate(fragments)]
    return b"".join(lines), PairingCounts()


# 3. Sites whose reads were removed from the file


def _mask_for_removed_reads(
    job: LoaderJob, header: SamHeader, sample: DivergentSample, survey: _Survey
) -> Callable[[RegionDraft], RegionDraft] | None:
    """The function that marks unsafe sites unread, for a file without unmapped reads. None if no site is unsafe."""
    loses_pairs = not _BWA.search(header.text)
    # An amplicon's mates overlap, and are lost together.
    if survey.with_lost_mate and survey.fragment_lengths and not sample.has_amplicons:
        return partial(_mask_unsafe_sites, _depth_of_lost_mates(job.reference, survey), loses_pairs)
    return partial(_mask_unsafe_sites, None, loses_pairs) if loses_pairs else None


def _depth_of_lost_mates(reference: Reference, survey: _Survey) -> dict[str, NDArray[np.float64]]:
    """By contig, the depth that the removed mates would have given, judged by the lengths of the other fragments."""
    depths = {contig: np.zeros(length + 1) for contig, length in reference.lengths.items()}
    for length in _length_quantiles(survey.fragment_lengths):
        size = min(survey.longest, length)
        for (contig, direction, end), count in survey.with_lost_mate.items():
            first = end + length - size if direction > 0 else end - length
            # A mate that lies mostly past a contig's end says nothing of the sample.
            if first + size // 4 >= 0 and first + size - size // 4 <= reference.lengths[contig]:
                depths[contig][max(first, 0)] += count / _LENGTH_QUANTILES
                depths[contig][min(first + size, reference.lengths[contig])] -= count / _LENGTH_QUANTILES
    return {contig: np.cumsum(steps)[:-1] for contig, steps in depths.items()}


def _mask_unsafe_sites(
    lost_depth: Mapping[str, NDArray[np.float64]] | None, loses_pairs: bool, draft: RegionDraft
) -> RegionDraft:
    """Mark the sites at which reads are probably missing.

    `lost_depth` tells where mates were lost. If the file does not show that, the density of the sample's changes
    decides alone. `loses_pairs` says that the file's aligner may have lost both reads of a pair.
    """
    called = draft.called
    if lost_depth is None:
        unsafe = _crowded_windows(called, _CHANGES_LOSING_READS)
    else:
        is_lost = lost_depth[draft.contig] >= np.maximum(_SHARE_LOST * called.depth, _FEWEST_LOST)
        changes = (
            _CHANGES_LOSING_READS
            if lost_depth[draft.contig].sum() >= _MANY_LOST * called.depth.sum()
            else _CHANGES_LOSING_PAIRS
        )
        crowded = _crowded_windows(called, changes) if loses_pairs else intervals.NONE
        unsafe = intervals.joined([intervals.from_mask(is_lost, 1), crowded])
    return draft._replace(called=called._replace(unsure=intervals.joined([called.unsure, unsafe])))


def _crowded_windows(called: RegionCalls, changes: int) -> Intervals:
    """The stretches in which this many majority changes lie within one read's length."""
    changed = majority_changes(called)
    firsts, lasts = changed[: 1 - changes], changed[changes - 1 :]
    return intervals.merged(np.column_stack([firsts, lasts])[lasts - firsts < _WINDOW])


def _length_quantiles(counts: Counter[int]) -> list[int]:
    lengths, fragments = np.array(sorted(counts.items())).T
    ranks = (np.arange(_LENGTH_QUANTILES) + 0.5) / _LENGTH_QUANTILES * fragments.sum()
    return [int(length) for length in lengths[np.cumsum(fragments).searchsorted(ranks)]]
