"""Aligns the reads of far samples again, as raw reads are. docs/inputs-fastq.md states the rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket, SentParcels
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference
from mutstore.loaders.bam.allele_counts import DivergentSample, majority_changes
from mutstore.loaders.bam.loader import Revision, findings, in_any_order, primers_of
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

# JOINED: Turns aligned records back into the fragments that the machine read.


_LEAST_TASK, _TASKS_FOR_WORKER = 1 << 18, 4
_NO_READ = b"\t"


class Library(NamedTuple):
    ids: list[bytes]  # of all the file's read groups, sorted
    is_member: NDArray[np.bool_]  # for each of those, and last for the reads of none

    def groups(self, batch: ReadBatch) -> NDArray[np.int32]:
        return _records.read_groups(batch.data, batch.records, self.ids)

    def reads(self, batch: ReadBatch) -> ReadBatch:
        """One record for each of its reads, mapped or not."""
        batch = batch.where(~batch.has(Flag.SECONDARY | Flag.SUPPLEMENTARY | Flag.FAILED))
        return batch.where(self.is_member[self.groups(batch)] & (batch.records["bases"] > 0))


def fragments_of(stage: ReadStage, library: Library, size: int, with_duplicates: bool) -> PairedReads:
    """`size` is that of the library's records."""
    run = stage.run
    task_size = min(max(size // (_TASKS_FOR_WORKER * run.engine.workers), _LEAST_TASK), run.split_size)
    count = size // task_size + 1
    shuffled = stage.shuffle(partial(_by_name, library, count), count)
    lines = partial(_lines, library, len(stage.header.contigs), with_duplicates)
    return PairedReads(shuffled, lines, size, count, [])


def _by_name(library: Library, count: int, _: int, batch: ReadBatch) -> SentParcels[None]:
    """Into ranges of hashes, so that the fragments come in one order whatever the number of buckets."""
    batch = library.reads(batch)
    buckets = (_records.name_hashes(batch.data, batch.records) & np.uint64(0xFFFFFFFF)) * np.uint64(count) >> 32
    return SentParcels(
        None, {n: pack_records(batch.where(buckets == n).to_bytes()) for n in np.unique(buckets).tolist()}
    )


def _lines(library: Library, contigs: int, with_duplicates: bool, bucket: Bucket) -> tuple[bytes, PairingCounts]:
    """As prq. Unlike in raw reads, a name may come any number of times."""
    batch = unpack_records(contigs, bucket)
    hashes = _records.name_hashes(batch.data, batch.records) & np.uint64(0xFFFFFFFF)
    batch = batch._replace(records=batch.records[np.argsort(hashes, kind="stable")])
    text = _fastq.fastq(batch.data, batch.records, 0)[0].tobytes().split(b"\n")
    rows = zip(text[::4], text[1::4], text[3::4], batch.records["flag"].tolist(), library.groups(batch), strict=False)
    by_name: defaultdict[bytes, tuple[list[bytes], ...]] = defaultdict(lambda: ([], [], []))
    duplicates = set()
    for title, bases, qualities, flag, group in rows:
        name = b"%s/%d" % (title[1:].partition(b" ")[0], group)
        by_name[name][bool(flag & Flag.SECOND) if flag & Flag.PAIRED else 2].append(b"%s\t%s" % (bases, qualities))
        if flag & Flag.DUPLICATE and not with_duplicates:
            duplicates.add(name)  # an unmapped mate may lack the flag
    lines = []
    for name, (firsts, seconds, singles) in by_name.items():
        if name not in duplicates:
            fragments = [*zip_longest(firsts, seconds, fillvalue=_NO_READ), *((read, _NO_READ) for read in singles)]
            lines += [b"%s/%d\t%s\t%s\n" % (name, number, *reads) for number, reads in enumerate(fragments)]
    return b"".join(lines), PairingCounts()


# JOINED: What has been done to a library's reads since they were aligned.


_CLIPS = re.compile(rb"(?:\d+H)?(?:(\d+)S)?.*?(?:(\d+)S)?(?:\d+H)?")
_MISMATCH = 4  # in matches, for the strictest aligners
_LEAST_PILE, _AROUND, _TIMES_AROUND = 5, 50, 5


@dataclass
class Survey:
    size: int = 0  # of the records
    longest: int = 0
    unmapped: int = 0
    duplicates: int = 0
    unfit: int = 0  # batches with spliced reads, or with = for bases
    trimmed: Counter[tuple[str, int, int]] = field(default_factory=Counter)  # by contig, side (-1 or 1) and edge
    widowed: Counter[tuple[str, int, int]] = field(default_factory=Counter)  # by contig, way to the mate and outer end
    fragment_lengths: Counter[int] = field(default_factory=Counter)

    def add(self, other: "Survey") -> "Survey":
        self.size += other.size
        self.longest = max(self.longest, other.longest)
        self.unmapped += other.unmapped
        self.duplicates += other.duplicates
        self.unfit += other.unfit
        self.trimmed.update(other.trimmed)
        self.widowed.update(other.widowed)
        self.fragment_lengths.update(other.fragment_lengths)
        return self


def surveyed(stage: ReadStage, reference: Reference, library: Library) -> Survey:
    contigs = [reference.resolve(name) for name, _ in stage.header.contigs]
    return total(stage.map(partial(_surveyed, reference, contigs, library), releases_gil=False))


def total(surveys: Iterable[Survey]) -> Survey:
    return reduce(Survey.add, surveys, Survey())


def trimmed_primers(survey: Survey) -> Mapping[str, Primers]:
    """Where a trimmer's clips pile up. Those of poor bases are scattered."""
    clips = survey.trimmed
    sides: dict[str, dict[int, list[tuple[int, int]]]] = {}
    for (contig, side, edge), count in sorted(clips.items()):
        if count >= _LEAST_PILE:
            around = sum(clips[contig, side, near] for near in range(edge - _AROUND, edge + _AROUND + 1)) - count
            if count >= _TIMES_AROUND * around / _AROUND:
                primer = (edge, edge + PRIMER_LENGTH) if side > 0 else (edge - PRIMER_LENGTH, edge)
                sides.setdefault(contig, {-1: [], 1: []})[side].append(primer)
    return {contig: Primers.of(primers[-1], primers[1]) for contig, primers in sides.items()}


def _surveyed(reference: Reference, contigs: list[str | None], library: Library, batch: ReadBatch) -> Survey:
    batch = library.reads(batch)
    records = batch.records
    is_unfit = _records.spliced(batch.data, records).any() or ord("=") in texts(batch.data, records, Text.BASES)[1]
    mapped = batch.where(~batch.has(Flag.UNMAPPED) & (records["contig"] >= 0) & (records["start"] >= 0))
    lengths = mapped.records["template_length"][mapped.has(Flag.PROPER_PAIR)]
    return Survey(
        int(records["size"].sum()),
        int(records["bases"].max(initial=0)),
        len(records) - len(mapped.records),
        int(batch.has(Flag.DUPLICATE).sum()),
        int(is_unfit),
        Counter(_trimmed(reference, contigs, mapped)),
        Counter(_widowed(contigs, mapped)),
        Counter(lengths[lengths > 0].tolist()),
    )


def _widowed(contigs: list[str | None], batch: ReadBatch) -> Iterator[tuple[str, int, int]]:
    """The reads whose mates are unmapped."""
    batch = batch.where(batch.has(Flag.PAIRED) & batch.has(Flag.MATE_UNMAPPED) & ~batch.has(Flag.DUPLICATE))
    for number, start, stop, flag in batch.records[["contig", "start", "stop", "flag"]].tolist():
        if contig := contigs[number]:
            yield (contig, -1, stop) if flag & Flag.REVERSE else (contig, 1, start)


def _trimmed(reference: Reference, contigs: list[str | None], batch: ReadBatch) -> Iterator[tuple[str, int, int]]:
    sequences = {name: reference.fetch(name).encode() for name in reference.lengths}
    places = batch.records[["contig", "start", "stop"]].tolist()
    for (number, start, stop), cigar, bases in zip(
        places, _texts(batch, Text.CIGAR), _texts(batch, Text.BASES), strict=True
    ):
        if b"S" in cigar and (contig := contigs[number]) and (clips := _CLIPS.fullmatch(cigar)):
            before, after, sequence = int(clips[1] or 0), int(clips[2] or 0), sequences[contig]
            if _would_align(bases[:before][::-1], sequence[max(start - PRIMER_LENGTH, 0) : start][::-1]):
                yield contig, -1, start
            if _would_align(bases[len(bases) - after :], sequence[stop : stop + PRIMER_LENGTH]):
                yield contig, 1, stop


def _would_align(clipped: bytes, beyond: bytes) -> bool:
    """An aligner stops at its best score, so it has not clipped bases that would raise it."""
    scores = accumulate(1 if one == other else -_MISMATCH for one, other in zip(clipped, beyond, strict=False))
    return len(clipped) >= SHORTEST_CLIP and any(score > 0 for score in scores)


def _texts(batch: ReadBatch, kind: Text) -> Iterator[bytes]:
    edges, letters = texts(batch.data, batch.records, kind)
    text = letters.tobytes()
    return (text[start:stop] for start, stop in pairwise(edges.tolist()))


# JOINED: Where a far sample's reads may be gone for good, since the unmapped ones were removed from its file.


_SHARE_LOST, _FEWEST_LOST = 0.02, 1
_MANY_LOST = 0.1  # of all depth; then many pairs are gone whole
_WINDOW = 150
_SOME_LOST, _PAIRS_LOST = 6, 12  # changes in it; where both mates are lost, neither shows the other
_LENGTHS = 20  # of fragments, which stand for all


def lost_mates(reference: Reference, survey: Survey) -> dict[str, NDArray[np.float64]]:
    """The depth that the unmapped mates of mapped reads would have given, by the lengths of the other fragments."""
    depths = {contig: np.zeros(length + 1) for contig, length in reference.lengths.items()}
    for length in _quantiles(survey.fragment_lengths):
        size = min(survey.longest, length)
        for (contig, way, end), count in survey.widowed.items():
            first = end + length - size if way > 0 else end - length
            # A mate that lies mostly past a contig's end says nothing of the sample.
            if first + size // 4 >= 0 and first + size - size // 4 <= reference.lengths[contig]:
                depths[contig][max(first, 0)] += count / _LENGTHS
                depths[contig][min(first + size, reference.lengths[contig])] -= count / _LENGTHS
    return {contig: np.cumsum(steps)[:-1] for contig, steps in depths.items()}


def without_unsafe_sites(
    lost: Mapping[str, NDArray[np.float64]] | None, loses_pairs: bool, draft: RegionDraft
) -> RegionDraft:
    """By the `lost` mates, or if the file does not show those, by how far the sample is."""
    called = draft.called
    if lost is None:
        unsafe = _crowded(called, _SOME_LOST)
    else:
        is_lost = lost[draft.contig] >= np.maximum(_SHARE_LOST * called.depth, _FEWEST_LOST)
        changes = _SOME_LOST if lost[draft.contig].sum() >= _MANY_LOST * called.depth.sum() else _PAIRS_LOST
        crowded = _crowded(called, changes) if loses_pairs else intervals.NONE
        unsafe = intervals.joined([intervals.from_mask(is_lost, 1), crowded])
    return draft._replace(called=called._replace(unsure=intervals.joined([called.unsure, unsafe])))


def _crowded(called: RegionCalls, changes: int) -> Intervals:
    changed = majority_changes(called)
    firsts, lasts = changed[: 1 - changes], changed[changes - 1 :]
    return intervals.merged(np.column_stack([firsts, lasts])[lasts - firsts < _WINDOW])


def _quantiles(counts: Counter[int]) -> list[int]:
    values, times = np.array(sorted(counts.items())).T
    ranks = (np.arange(_LENGTHS) + 0.5) / _LENGTHS * times.sum()
    return [int(value) for value in values[np.cumsum(times).searchsorted(ranks)]]


_NANOPORE = re.compile(r"^@(RG|PG)\t.*(PL:(ONT|NANOPORE)|map-ont|lr:hq|ont2d|PN:dorado)", re.IGNORECASE | re.MULTILINE)
_BWA = re.compile(r"^@PG\t.*CL:\S*bwa(-mem2\S*)? mem ", re.MULTILINE)  # it clips far reads, and seldom loses one


def read_again(job: LoaderJob, stage: ReadStage, far: DivergentSample) -> tuple[bool, Iterator[LoaderOutput]]:
    """Whether the findings replace what the sample's alignments gave, and those findings."""
    libraries = list(_libraries(stage.header, far.sample))
    surveys = [surveyed(stage, job.reference, library) for library in libraries]
    if any(survey.unfit for survey in surveys):
        cause = "but is spliced or has = for bases, so it was counted as it is aligned"
        return False, iter([FileNote(f"{far.sample} lies far from the reference, {cause}, and may have lost reads")])
    return True, _findings(job, stage, far, libraries, surveys)


def _libraries(header: SamHeader, sample: str) -> Iterator[Library]:
    groups = sorted(
        (line for line in header_lines(header.text, "@RG") if "ID" in line), key=lambda line: line["ID"].encode()
    )
    is_alone = len(set(header.samples().values()) - {""}) < 2
    names = [group.get("LB", "") if is_alone or group.get("SM") == sample else None for group in [*groups, {}]]
    for name in dict.fromkeys(name for name in names if name is not None):
        yield Library([group["ID"].encode() for group in groups], np.array([name == other for other in names]))


def _findings(
    job: LoaderJob, stage: ReadStage, far: DivergentSample, libraries: list[Library], surveys: list[Survey]
) -> Iterator[LoaderOutput]:
    whole = total(surveys)
    # Reads that were unmapped were never tested for being duplicates. But amplicons' flags must come from UMIs.
    marks = job.options.mark_duplicates or (whole.duplicates > 0 and not far.are_amplicons)
    run, genome = stage.run, AlignerGenome.written(job.reference, stage.run.folder() / "reference.fa")
    groups: list[AlignedGroup] = []
    preset = LONG_READS if whole.longest > LONGEST_SHORT_READ or _NANOPORE.search(stage.header.text) else SHORT_READS
    for library, survey in zip(libraries, surveys, strict=True):
        if survey.size:
            reads = fragments_of(stage, library, survey.size, with_duplicates=marks)
            groups.append(align(run, target_for(run, job.reference, genome, reads, preset), reads, len(groups) + 1))
            reads.ranges.close()
    aligned = stage_of(run, genome, far.sample, groups, are_libraries=True)
    aligned = mark_duplicates(sort_by_position(aligned)) if marks else aligned

    job = replace(job, options=replace(job.options, sample=far.sample))
    revised = None if whole.unmapped or preset == LONG_READS else _for_removed_reads(job, stage.header, far, whole)
    revision = Revision(trimmed_primers(whole), revised)

    def attempt(_: bool, in_order: bool, primers: Mapping[str, Primers]) -> Iterator[LoaderOutput | DivergentSample]:
        return findings(job, aligned.header, aligned.scan, {}, primers, in_order, revision)

    yield FileNote(
        f"{far.sample} differs from the reference at {far.share:.0%} of its bases. Aligners lose such reads, "
        "so they were aligned again, to the sample's own consensus"
    )
    if revised:
        yield FileNote(
            f"{far.sample} has no unmapped reads, so they may have been removed. Sites whose reads are easily lost "
            "are unread. Load the raw reads, or a file that keeps the unmapped ones"
        )
    yield from in_any_order(job, attempt, primers_of(job))


def _for_removed_reads(
    job: LoaderJob, header: SamHeader, far: DivergentSample, survey: Survey
) -> Callable[[RegionDraft], RegionDraft] | None:
    loses_pairs = not _BWA.search(header.text)
    # An amplicon's mates overlap, and are lost together.
    if survey.widowed and survey.fragment_lengths and not far.are_amplicons:
        return partial(without_unsafe_sites, lost_mates(job.reference, survey), loses_pairs)
    return partial(without_unsafe_sites, None, loses_pairs) if loses_pairs else None
