"""What has been done to a library's reads since they were aligned."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import accumulate, pairwise

from mutstore.genome.reference import Reference
from mutstore.loaders.far.fragments import Library
from mutstore.reads.bam import _records
from mutstore.reads.bam._columns import Text, texts
from mutstore.reads.bam.batch import Batch, Flag
from mutstore.reads.pileup._fragments import SHORTEST_CLIP
from mutstore.reads.pileup.primers import Primers
from mutstore.reads.pileup.read_ends import PRIMER_LENGTH
from mutstore.reads.tools.stage import Stage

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


def surveyed(stage: Stage, reference: Reference, library: Library) -> Survey:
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


def _surveyed(reference: Reference, contigs: list[str | None], library: Library, batch: Batch) -> Survey:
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


def _widowed(contigs: list[str | None], batch: Batch) -> Iterator[tuple[str, int, int]]:
    """The reads whose mates are unmapped."""
    batch = batch.where(batch.has(Flag.PAIRED) & batch.has(Flag.MATE_UNMAPPED) & ~batch.has(Flag.DUPLICATE))
    for number, start, stop, flag in batch.records[["contig", "start", "stop", "flag"]].tolist():
        if contig := contigs[number]:
            yield (contig, -1, stop) if flag & Flag.REVERSE else (contig, 1, start)


def _trimmed(reference: Reference, contigs: list[str | None], batch: Batch) -> Iterator[tuple[str, int, int]]:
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


def _texts(batch: Batch, kind: Text) -> Iterator[bytes]:
    edges, letters = texts(batch.data, batch.records, kind)
    text = letters.tobytes()
    return (text[start:stop] for start, stop in pairwise(edges.tolist()))
