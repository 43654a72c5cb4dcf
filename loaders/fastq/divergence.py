"""Finds out whether reads lie far from the reference, and if so gives the aligner the sample's consensus instead."""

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

_PROBE_DEPTH, _SAMPLED_DEPTH, _DRAFT_DEPTH = 10, 60, 30
_MOST_PROBED = 0.1  # of all reads, when most are the host's
_MOST_ROUNDS = 6
_BYTES_FOR_BASE = 2  # with its quality

_Fragment = tuple[list[bytes], list[PlacedRead]]  # its reads, and the alignments of at least one


def target_for(
    run: ToolRun, reference: Reference, genome: AlignerGenome, reads: PairedReads, preset: str
) -> AlignmentTarget:
    """The same whatever the workers and splits, since reads are sampled by their names."""
    plain = AlignmentTarget(genome, preset)
    if reference.total_length > LARGEST_REFERENCE:
        return plain
    sample = _Sample(run, AlignmentTarget(genome, preset, is_sensitive=True), reads)
    contigs = {name: reference.fetch(name).encode().translate(PLAIN_LETTERS) for name in reference.lengths}
    drafts = {name: DraftConsensus.of(bases) for name, bases in contigs.items()}
    sample.grow(_PROBE_DEPTH * reference.total_length, _MOST_PROBED)
    if not any(votes.is_far for votes in _votes(drafts, sample.placed()).values()):
        return plain

    sample.grow(_SAMPLED_DEPTH * reference.total_length, 1)
    sample.thin(reference.lengths)
    votes = _votes(drafts, sample.placed())
    for _ in range(_MOST_ROUNDS):
        drafts |= {name: contig_votes.applied() for name, contig_votes in votes.items()}
        target = AlignmentTarget(_written(drafts, run.scratch), preset, is_sensitive=True)
        votes = _votes(drafts, list(place_reads(target.aligner(), sample.reads())))
        if not any(contig_votes.changes for contig_votes in votes.values()):
            break
    return target._replace(lifts=[_lift(bases, drafts[name]) for name, bases in contigs.items()])


def _lift(reference: bytes, draft: DraftConsensus) -> Lift:
    """A draft is aligned as any consensus is, so that an indel has one name from both."""
    stretches = complete_alignment(reference, draft.bases, draft.anchors())
    return Lift(reference, [_without_detours(reference, draft.bases, blocks) for blocks in stretches])


def _without_detours(reference: bytes, bases: bytes, blocks: list[GaplessBlock]) -> list[GaplessBlock]:
    """Gaps that leave the frame and restore it within a few codons become one gap, or none."""
    blocks, index = list(blocks), 0
    while index < len(blocks):
        ref_at, at, _ = blocks[index]
        between = 0
        for later in range(index + 1, len(blocks)):
            if not (blocks[later][0] - blocks[later][1] - ref_at + at) % 3:
                if later > index + 1:
                    blocks[index : later + 1] = _joined(reference, bases, blocks[index], blocks[later])
                    index -= 1
                break
            if (between := between + blocks[later][2]) > COMPENSATING_INDEL_WINDOW:
                break
        index += 1
    return blocks


def _joined(reference: bytes, bases: bytes, left: GaplessBlock, right: GaplessBlock) -> list[GaplessBlock]:
    """With the gap at the leftmost place that leaves the fewest mismatches."""
    ref_end, end = right[0] + right[2], right[1] + right[2]
    one, other = np.frombuffer(reference[left[0] : ref_end], np.uint8), np.frombuffer(bases[left[1] : end], np.uint8)
    length = min(len(one), len(other))
    if len(one) == len(other):
        return [(left[0], left[1], length)]
    gained = (one[:length] != other[:length]).astype(int) - (one[len(one) - length :] != other[len(other) - length :])
    before = int(np.cumsum(np.append(0, gained)).argmin())
    return [(left[0], left[1], before), (ref_end - length + before, end - length + before, length - before)]


class _Sample:
    """The fragments that align, of those whose names hash to under some share of the range."""

    def __init__(self, run: ToolRun, target: AlignmentTarget, reads: PairedReads) -> None:
        self._run, self._target, self._reads = run, target, reads
        self._share = 0.0
        self._fragments: list[_Fragment] = []

    def grow(self, bases: int, most_share: float) -> None:
        """Until about so many bases align. Only the first try may go past `most_share`."""
        if not self._share:
            self._extend(_BYTES_FOR_BASE * bases / max(self._reads.size, 1))
        aligned = sum(read.stop - read.start for read in self.placed())
        if 2 * aligned < bases:
            self._extend(min(self._share * bases / max(aligned, 1), most_share))

    def thin(self, lengths: dict[str, int]) -> None:
        """Drops the fragments that only add to places that are deep enough."""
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
        send = partial(_sampled, self._target, self._reads.lines, self._share, share)
        sampled = run.engine.shuffle(send, self._reads.items(), None, run.scratch, releases_gil=True)
        self._fragments += [fragment for fragments in sampled.summaries for fragment in fragments]
        self._share = share
        sampled.close()


def _sampled(
    target: AlignmentTarget, lines: PrqLines, low: float, high: float, _: int, item: Bucket
) -> SentParcels[list[_Fragment]]:
    aligner = target.aligner()
    fragments, low, high = [], low * 2**32, high * 2**32
    for line in lines(item)[0].splitlines():
        if low <= crc32(line[: line.find(b"\t")]) < high:
            reads = [read.translate(PLAIN_LETTERS) for read in line.split(b"\t")[1::2] if read]
            if alignments := list(place_reads(aligner, reads)):
                fragments.append((reads, alignments))
    return SentParcels(fragments, {})


def _votes(drafts: dict[str, DraftConsensus], reads: list[PlacedRead]) -> dict[str, ConsensusVotes]:
    by_contig = defaultdict(list)
    for read in reads:
        by_contig[read.contig].append(read)
    return {name: ConsensusVotes(drafts[name], on_contig) for name, on_contig in by_contig.items()}


def _written(drafts: dict[str, DraftConsensus], folder: Path) -> AlignerGenome:
    """Named by its content, since workers remember an index by its file's name."""
    digest = blake2b(b" ".join(draft.bases for draft in drafts.values()), digest_size=16).hexdigest()
    sequences = Reference.from_sequences({name: draft.bases.decode() for name, draft in drafts.items()})
    return AlignerGenome.written(sequences, folder / f"consensus-{digest}.fa")
