"""Chooses what raw reads are aligned to: the reference or, for a divergent sample, the sample's own consensus.

An aligner loses reads where a sample differs much from the reference. So a few reads are aligned first, as a probe. If
they are divergent, more of them build a consensus over several rounds. All reads are then aligned to that consensus,
and their alignments are lifted back to the reference's coordinates.
"""

from collections import defaultdict
from functools import partial
from hashlib import blake2b
from pathlib import Path
from zlib import crc32

import numpy as np

from mutstore.engine.shuffle import Bucket, SentParcels
from mutstore.genome.coding_indels import COMPENSATING_INDEL_WINDOW
from mutstore.genome.reference import Reference
from mutstore.loaders.consensus.alignment import GaplessBlock, complete_alignment
from mutstore.loaders.consensus.record import PLAIN_LETTERS
from mutstore.reads.fastq._lifting import Lift
from mutstore.reads.fastq.alignment import AlignerGenome, AlignmentTarget
from mutstore.reads.fastq.consensus import LARGEST_REFERENCE, ConsensusVotes, DraftConsensus, PlacedRead, place_reads
from mutstore.reads.fastq.pairing import PairedReads, PrqLines
from mutstore.reads.tools.stage import ToolRun

_PROBE_DEPTH = 10  # the mean depth of the probe
_SAMPLED_DEPTH = 60  # the mean depth of the reads that are sampled for the consensus
_DRAFT_DEPTH = 30  # where sampled reads lie deeper than this, they are thinned out
_MOST_PROBED = 0.1  # the share of all reads that the probe may grow to, when most reads are the host's
_MOST_ROUNDS = 6
_BYTES_PER_BASE = 2  # in FASTQ, with its quality

_Fragment = tuple[list[bytes], list[PlacedRead]]  # its reads, and the alignments of at least one


def target_for(
    run: ToolRun, reference: Reference, genome: AlignerGenome, reads: PairedReads, preset: str
) -> AlignmentTarget:
    """What to align these reads to. Reads are sampled by their names, so it does not depend on the workers."""
    to_reference = AlignmentTarget(genome, preset)
    if reference.total_length > LARGEST_REFERENCE:
        return to_reference
    subsample = _ReadSubsample(run, AlignmentTarget(genome, preset, is_sensitive=True), reads)
    contigs = {name: reference.fetch(name).encode().translate(PLAIN_LETTERS) for name in reference.lengths}
    drafts = {name: DraftConsensus.of(bases) for name, bases in contigs.items()}
    subsample.grow(_PROBE_DEPTH * reference.total_length, _MOST_PROBED)
    if not any(votes.is_far for votes in _votes(drafts, subsample.placed()).values()):
        return to_reference

    subsample.grow(_SAMPLED_DEPTH * reference.total_length, 1)
    subsample.thin(reference.lengths)
    votes = _votes(drafts, subsample.placed())
    for _ in range(_MOST_ROUNDS):
        drafts |= {name: contig_votes.applied() for name, contig_votes in votes.items()}
        target = AlignmentTarget(_write_genome(drafts, run.scratch), preset, is_sensitive=True)
        votes = _votes(drafts, list(place_reads(target.aligner(), subsample.reads())))
        if not any(contig_votes.changes for contig_votes in votes.values()):
            break
    return target._replace(lifts=[_lift(bases, drafts[name]) for name, bases in contigs.items()])


def _lift(reference: bytes, draft: DraftConsensus) -> Lift:
    """The map from the draft's coordinates to the reference's.

    The draft is aligned as any consensus is, so that an indel gets the same name from reads as from a consensus.
    """
    alignments = complete_alignment(reference, draft.bases, draft.anchors())
    return Lift(reference, [_without_detours(reference, draft.bases, blocks) for blocks in alignments])


def _without_detours(reference: bytes, bases: bytes, blocks: list[GaplessBlock]) -> list[GaplessBlock]:
    """Gaps that leave the reading frame and restore it within a few codons become one gap, or none."""
    blocks, index = list(blocks), 0
    while index < len(blocks):
        ref_at, query_at, _ = blocks[index]
        between = 0
        for later in range(index + 1, len(blocks)):
            if not (blocks[later][0] - blocks[later][1] - ref_at + query_at) % 3:
                if later > index + 1:
                    blocks[index : later + 1] = _with_one_gap(reference, bases, blocks[index], blocks[later])
                    index -= 1
                break
            if (between := between + blocks[later][2]) > COMPENSATING_INDEL_WINDOW:
                break
        index += 1
    return blocks


def _with_one_gap(reference: bytes, bases: bytes, left: GaplessBlock, right: GaplessBlock) -> list[GaplessBlock]:
    """Align from the start of `left` to the end of `right`, with the gap where it leaves the fewest mismatches."""
    ref_end, end = right[0] + right[2], right[1] + right[2]
    ref_bases, query_bases = (
        np.frombuffer(reference[left[0] : ref_end], np.uint8),
        np.frombuffer(bases[left[1] : end], np.uint8),
    )
    length = min(len(ref_bases), len(query_bases))
    if len(ref_bases) == len(query_bases):
        return [(left[0], left[1], length)]
    gained = (ref_bases[:length] != query_bases[:length]).astype(int) - (
        ref_bases[len(ref_bases) - length :] != query_bases[len(query_bases) - length :]
    )
    before = int(np.cumsum(np.append(0, gained)).argmin())
    return [(left[0], left[1], before), (ref_end - length + before, end - length + before, length - before)]


class _ReadSubsample:
    """The fragments that align, out of those whose names hash into the lowest share of the hash's range."""

    def __init__(self, run: ToolRun, target: AlignmentTarget, reads: PairedReads) -> None:
        self._run = run
        self._target = target
        self._reads = reads
        self._share = 0.0
        self._fragments: list[_Fragment] = []

    def grow(self, bases: int, most_share: float) -> None:
        """Add fragments until about this many bases align. Only the first estimate may exceed `most_share`."""
        if not self._share:
            self._extend(_BYTES_PER_BASE * bases / max(self._reads.size, 1))
        aligned = sum(read.stop - read.start for read in self.placed())
        if 2 * aligned < bases:
            self._extend(min(self._share * bases / max(aligned, 1), most_share))

    def thin(self, lengths: dict[str, int]) -> None:
        """Drop the fragments that only add to places that are already deep enough."""
        depths = {name: np.zeros(length, np.int32) for name, length in lengths.items()}
        kept = []
        for fragment in self._fragments:
            spans = [depths[read.contig][read.start : read.stop] for read in fragment[1]]
            if any(span.min() < _DRAFT_DEPTH for span in spans):
                kept.append(fragment)
                for span in spans:
                    span += 1
        self._fragments = kept

    def reads(self) -> list[bytes]:
        return [read for reads, _ in self._fragments for read in reads]

    def placed(self) -> list[PlacedRead]:
        return [read for _, reads in self._fragments for read in reads]

    def _extend(self, share: float) -> None:
        if (share := min(share, 1)) <= self._share:
            return
        run = self._run
        run.engine.preload(self._target.aligner)
        send = partial(_sample_bucket, self._target, self._reads.lines, self._share, share)
        sampled = run.engine.shuffle(send, self._reads.items(), None, run.scratch, releases_gil=True)
        self._fragments += [fragment for fragments in sampled.summaries for fragment in fragments]
        self._share = share
        sampled.close()


def _sample_bucket(
    target: AlignmentTarget, lines: PrqLines, low: float, high: float, _: int, item: Bucket
) -> SentParcels[list[_Fragment]]:
    """Align the fragments of one bucket whose names hash to between the shares `low` and `high` of the range."""
    aligner = target.aligner()
    fragments, low, high = [], low * 2**32, high * 2**32
    for line in lines(item)[0].splitlines():
        if low <= crc32(line[: line.find(b"\t")]) < high:
            reads = [read.translate(PLAIN_LETTERS) for read in line.split(b"\t")[1::2] if read]
            if alignments := list(place_reads(aligner, reads)):
                fragments.append((reads, alignments))
    return SentParcels(fragments, {})


def _votes(drafts: dict[str, DraftConsensus], reads: list[PlacedRead]) -> dict[str, ConsensusVotes]:
    """By contig, what the aligned reads would change in its draft."""
    by_contig = defaultdict(list)
    for read in reads:
        by_contig[read.contig].append(read)
    return {name: ConsensusVotes(drafts[name], on_contig) for name, on_contig in by_contig.items()}


def _write_genome(drafts: dict[str, DraftConsensus], folder: Path) -> AlignerGenome:
    """Write the drafts as FASTA. The file is named by its content, since workers remember an index by that name."""
    digest = blake2b(b" ".join(draft.bases for draft in drafts.values()), digest_size=16).hexdigest()
    sequences = Reference.from_sequences({name: draft.bases.decode() for name, draft in drafts.items()})
    return AlignerGenome.written(sequences, folder / f"consensus-{digest}.fa")
