"""From batches of aligned reads to a pileup for each region. Positions are 0-based.

`count_batch` is the pure function that workers run on each batch. A read whose mate may be in another batch is handed
back uncounted, and waits in `WaitingMates`. `PileupBuilder` adds up the counts of one sample on one contig.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import NO_PLACE, Flag, ReadBatch
from mutstore.reads.pileup._codons import CodonCounter
from mutstore.reads.pileup._events import spanning, summed
from mutstore.reads.pileup._fragments import (
    DISPUTED,
    NO_LETTER,
    ON_FORWARD,
    ON_REVERSE,
    SHORTEST_CLIP,
    STRAND_BITS,
    UNSPANNED,
    count_fragments,
    inserted_bases,
)
from mutstore.reads.pileup.allele_counts import AlleleCounts, DepthSteps, Events, concatenate_events, dense_changes
from mutstore.reads.pileup.codon_counts import CodonCounts, CodonPileup, CodonTable, CodonTables, RegionCodons
from mutstore.reads.pileup.error_model import BASE_NUMBERS, NO_BASE
from mutstore.reads.pileup.primers import Primers, trimmed_bounds

NO_SAMPLE = -1

_LEFT_OUT = Flag.SECONDARY | Flag.FAILED | Flag.DUPLICATE
_HELD_IN_MEMORY = 32 << 20  # bytes of waiting mates
_WORTH_COMPACTING = 1 << 20  # events and steps
_PACKED_BASES = BASE_NUMBERS[list(b"ACTG")]  # the kernel's two-bit codes for inserted bases

# One indel allele, at the placement that most of its reads have.
INDEL = np.dtype(
    [
        ("position", "i8"),  # the first deleted base, or the one before an insertion, counted from the region's first
        ("left", "i8"),  # the bases on either side of all its equivalent placements, on the contig
        ("right", "i8"),
        ("size", "i8"),
        ("base", "i8"),  # -1 for a deletion; for an insertion the one base that it repeats, or else NO_BASE
        ("count", "i8"),  # the fragments that have it
        ("depth", "i8"),  # the fragments that span from `left` to `right`
        ("shift", "i8"),  # how far to the right of its leftmost placement it lies
        ("strands", "i4", 2),
        ("allele", "u8"),  # the kernel's code for it
        ("long", "O"),  # the bases of an insertion that is too long for that code
    ]
)


# Counting one batch


@dataclass(frozen=True)
class PileupRules:
    """How to count the records of one file. Contigs and samples go by their numbers."""

    reference: Reference
    contigs: tuple[str | None, ...]  # the reference's name for each contig of the header, if it has one
    samples: Mapping[str, int] = field(default_factory=dict)  # by read group
    default_sample: int = 0  # of the records in no known read group
    primers: Mapping[int, Primers] = field(default_factory=dict)
    min_base_quality: int = 0
    min_mapping_quality: int = 0
    codons: CodonTables | None = None

    def codon_table(self, contig: int) -> CodonTable | None:
        return self.codons.get(str(self.contigs[contig])) if self.codons else None


class SampleRegion(NamedTuple):
    """Whose fragments some counts are, and the region in which those fragments begin."""

    sample: int
    contig: int
    region: int


class UnmatchedMates(NamedTuple):
    records: bytes
    start: int  # both are places, as `ReadBatch.places` gives them
    stop: int

    @staticmethod
    def of(batch: ReadBatch) -> "UnmatchedMates":
        return UnmatchedMates(batch.to_bytes(), int(batch.places().min()), int(batch.places("stop").max()))


class BatchCounts(NamedTuple):
    counts: list[tuple[SampleRegion, AlleleCounts, CodonCounts | None]]
    unmatched: UnmatchedMates | None  # not yet counted, because their mates may be in other batches
    contigs: list[int]  # that have a mapped record
    places: tuple[int, int] | None  # of the first and the last mapped record
    is_sorted: bool
    without_bases: int  # reads that were left out for this reason
    without_sample: int


def count_batch(rules: PileupRules, batch: ReadBatch, past: int = -1) -> BatchCounts:
    """Counts the records, in whatever order they are. A read that ends by the place `past` waits for no mate."""
    batch = batch.where(~batch.has(Flag.UNMAPPED) & (batch.records["contig"] >= 0) & (batch.records["start"] >= 0))
    places = batch.places()
    records = batch.records
    contigs = np.flatnonzero(np.bincount(records["contig"])).tolist()
    passes = ~batch.has(_LEFT_OUT) & (records["mapping_quality"] >= rules.min_mapping_quality)
    passes &= records["stop"] > records["start"]
    if not all(rules.contigs[contig] for contig in contigs):
        passes[:] = False  # a contig is not in the reference, and the caller refuses the file
    has_bases = records["bases"] > 0
    batch = batch.where(passes & has_bases)
    groups, samples = _groups_and_samples(rules, batch)
    has_sample = samples != NO_SAMPLE
    batch, groups, samples = batch.where(has_sample), groups[has_sample], samples[has_sample]

    mates = _overlapping_mates(batch, groups)
    waits = (mates == _records.MATE_ELSEWHERE) & (batch.places("stop") > past)
    rows = np.flatnonzero(~waits & (mates < np.arange(len(mates))))  # one for each fragment
    return BatchCounts(
        list(_count_by_region(rules, batch, np.column_stack([rows, mates[rows]]), samples[rows])),
        UnmatchedMates.of(batch.where(waits)) if waits.any() else None,
        contigs,
        (int(places[0]), int(places[-1])) if len(places) else None,
        bool((places[1:] >= places[:-1]).all()),
        without_bases=int(np.count_nonzero(passes & ~has_bases)),
        without_sample=int(np.count_nonzero(~has_sample)),
    )


def _groups_and_samples(rules: PileupRules, batch: ReadBatch) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The number of each record's read group, or -1, and of its sample."""
    ids = sorted(rules.samples, key=str.encode)
    if len(ids) > 1:
        groups = _records.read_groups(batch.data, batch.records, [group.encode() for group in ids])
    else:
        groups = np.full(len(batch.records), -1, np.int32)
    sample_of_group = np.array([*(rules.samples[group] for group in ids), rules.default_sample])
    return groups, sample_of_group[groups]


def _overlapping_mates(batch: ReadBatch, groups: NDArray[np.int32]) -> NDArray[np.int64]:
    """The row of each read's overlapping mate. Or MATE_ELSEWHERE if it may be in another batch, or else MATE_APART."""
    mate_contigs = batch.records["mate_contig"]
    paired = batch.has(Flag.PAIRED) & ~batch.has(Flag.MATE_UNMAPPED | Flag.SUPPLEMENTARY)
    paired &= (mate_contigs == batch.records["contig"]) | (mate_contigs < 0)
    rows = np.flatnonzero(paired)
    among_paired = _records.overlapping_mates(batch.data, batch.where(paired).records, groups[rows])
    mates = np.full(len(paired), _records.MATE_APART, np.int64)
    mates[rows] = np.where(among_paired < 0, among_paired, rows[np.maximum(among_paired, 0)])
    return mates


def _count_by_region(
    rules: PileupRules, batch: ReadBatch, fragments: NDArray[np.int64], samples: NDArray[np.int64]
) -> Iterator[tuple[SampleRegion, AlleleCounts, CodonCounts | None]]:
    """Each fragment is its read's row and its mate's, which is negative if it has none."""
    if not len(fragments):
        return
    records = batch.records
    bounds = trimmed_bounds(batch, rules.primers)
    min_quality = min(max(rules.min_base_quality, 0), 255)
    reads = fragments[:, 0]
    mates = np.where(fragments[:, 1] < 0, reads, fragments[:, 1])
    starts = np.minimum(records["start"][reads], records["start"][mates])
    stops = np.maximum(records["stop"][reads], records["stop"][mates])
    keys = np.stack([samples, records["contig"][reads], starts // REGION_SIZE])
    order = np.lexsort(keys)
    for group in np.split(order, np.flatnonzero(np.diff(keys.take(order, axis=1)).any(axis=0)) + 1):
        key = SampleRegion(*keys[:, group[0]].tolist())
        # Clipped bases are compared with the reference too.
        origin = max(int(starts[group].min()) - SHORTEST_CLIP, 0)
        end = int(stops[group].max()) + SHORTEST_CLIP
        bases = rules.reference.fetch(str(rules.contigs[key.contig]), origin + 1, end).encode()
        if not bases:  # these reads begin past the contig's end
            continue
        codon_counter = None
        if table := rules.codon_table(key.contig):
            codon_numbers = table.beginning_in(origin, origin + len(bases))
            codon_counter = CodonCounter(table.positions[codon_numbers], bases, origin)
        changes, poor, substitutions, indels, spans, ends, long_insertions = count_fragments(
            batch.data, records, bounds, fragments.take(group, axis=0), bases, origin, min_quality, codon_counter
        )
        counts = AlleleCounts(
            [DepthSteps.of(changes, origin)],
            [DepthSteps.of(poor, origin)],
            summed(substitutions),
            summed(indels),
            spans,
            summed(ends),
            long_insertions,
        )
        codons = CodonCounts.of(codon_numbers.start, *codon_counter.counted()) if codon_counter else None
        yield key, counts, codons


class WaitingMates:
    """Holds the reads whose mates are in other batches, until those have come or can no longer overlap them.

    Over a very deep amplicon, whole batches hold only first mates. So what exceeds a limit waits on disk.
    """

    def __init__(self, contig_count: int, scratch: Path) -> None:
        self._contig_count = contig_count
        self._scratch = scratch
        self._spool = SpooledTemporaryFile(_HELD_IN_MEMORY, dir=str(scratch))  # noqa: SIM115 (see `close`)
        self._sizes: list[int] = []
        self.start = NO_PLACE  # of the leftmost read that waits
        self.due = NO_PLACE  # once a sorted file is read up to here, the oldest reads need wait no longer

    def add(self, reads: UnmatchedMates) -> None:
        self._spool.write(reads.records)
        self._sizes.append(len(reads.records))
        self.start = min(self.start, reads.start)
        if self.due == NO_PLACE:
            self.due = reads.stop

    def take(self) -> Iterator[ReadBatch]:
        """All the waiting reads, with those of one name in the same batch. Reads may be added meanwhile."""
        sizes = self._sizes
        self._sizes = []
        self.start = self.due = NO_PLACE
        self._spool.seek(0)
        if sum(sizes) <= _HELD_IN_MEMORY:
            records = self._spool.read()
            self._empty_spool()
            yield ReadBatch.of(records, self._contig_count)
            return
        with TemporaryDirectory(dir=self._scratch) as folder:
            file_count = sum(sizes) // _HELD_IN_MEMORY + 1
            for size in sizes:
                batch = ReadBatch.of(self._spool.read(size), self._contig_count)
                file_numbers = _records.name_hashes(batch.data, batch.records) % file_count
                for number in np.unique(file_numbers).tolist():
                    with Path(folder, str(number)).open("ab") as file:
                        file.write(batch.where(file_numbers == number).to_bytes())
            self._empty_spool()
            for path in sorted(Path(folder).iterdir()):
                yield ReadBatch.of(path.read_bytes(), self._contig_count)

    def _empty_spool(self) -> None:
        self._spool.seek(0)
        self._spool.truncate()

    def close(self) -> None:
        self._spool.close()


# Adding up the batches


class Pileup(NamedTuple):
    """What one sample's reads show in one region. `AlleleCounts` describes the events."""

    region: int
    depth: NDArray[np.uint32]
    poor: NDArray[np.uint64]  # each position's bases in the lower classes of quality, packed
    substitutions: Events
    deleted: Events  # the fragments that lack a position
    indels: NDArray[Any]  # rows of INDEL, for those whose sites begin in the region
    unspanned: Events  # indels in reads that end too soon to count for them
    ends: Events
    codons: RegionCodons | None  # None on a contig without genes


class PileupBuilder:
    """Adds up the counts of one sample on one contig, from left to right."""

    def __init__(self, length: int, codons: CodonTable | None) -> None:
        self._length = length
        self._codons = CodonPileup(codons) if codons else None
        self._counts: defaultdict[int, list[AlleleCounts]] = defaultdict(list)  # by the first region that they touch
        self._size = 0
        self._size_allowed = _WORTH_COMPACTING
        self._done_up_to = 0
        self._depth_before = 0  # at the last position that is done
        self._pieces: list[Pileup] = []  # the finished pieces of the region that is under way

    def add(self, region: int, counts: AlleleCounts, codons: CodonCounts | None) -> None:
        if self._codons and codons:
            self._codons.add(codons)
        self._counts[region].append(counts)
        self._size += counts.size
        if self._size > self._size_allowed:
            for region_counts in self._counts.values():
                region_counts[:] = [AlleleCounts.joined(region_counts).compacted()]
            self._size = sum(region_counts[0].size for region_counts in self._counts.values())
            self._size_allowed = 2 * self._size + _WORTH_COMPACTING

    def advance(self, position: int) -> Iterator[Pileup]:
        """Call it once no fragment to come can begin before the position. It yields the regions that are complete."""
        while self._counts:
            region = min(self._counts)
            start = max(self._done_up_to, region * REGION_SIZE)
            region_end = min((region + 1) * REGION_SIZE, self._length)
            stop = min(position, region_end)
            if stop <= start:
                break
            now, later = AlleleCounts.joined(self._counts.pop(region)).split(stop)
            self._pieces.append(self._piece(now, region, start, stop))
            self._size = later.size
            if stop < region_end:
                self._counts[region].append(later)
                break
            if later.size and region_end < self._length:
                self._counts[region + 1].append(later)
            yield self._take_region(region)

    def _piece(self, counts: AlleleCounts, region: int, start: int, stop: int) -> Pileup:
        changes = dense_changes(counts.steps, start, stop)
        changes[0] += self._depth_before
        depth = np.cumsum(changes, out=changes).view(np.uint32)
        self._done_up_to = stop
        self._depth_before = int(depth[-1])
        indels = summed(counts.indels)
        is_unspanned = indels["shift"] == UNSPANNED
        is_deleted = counts.substitutions["allele"] == NO_LETTER
        return Pileup(
            region,
            depth,
            dense_changes(counts.poor, start, stop, np.uint64),
            counts.substitutions.compress(~is_deleted),
            counts.substitutions.compress(is_deleted),
            _indel_alleles(indels.compress(~is_unspanned), counts, region * REGION_SIZE),
            indels.compress(is_unspanned),
            counts.ends,
            None,
        )

    def _take_region(self, region: int) -> Pileup:
        pieces = self._pieces
        self._pieces = []
        return Pileup(
            region,
            np.concatenate([piece.depth for piece in pieces]),
            np.concatenate([piece.poor for piece in pieces]),
            concatenate_events([piece.substitutions for piece in pieces]),
            concatenate_events([piece.deleted for piece in pieces]),
            np.concatenate([piece.indels for piece in pieces]),
            concatenate_events([piece.unspanned for piece in pieces]),
            concatenate_events([piece.ends for piece in pieces]),
            self._codons.take(region) if self._codons else None,
        )


def strands_of(events: Events) -> list[NDArray[np.int32]]:
    """The reads behind each event, on the forward and on the reverse strand."""
    return [events["count"] * (events["shift"] & strand > 0) for strand in (ON_FORWARD, ON_REVERSE)]


def insertions_of(indels: NDArray[Any]) -> Iterator[str]:
    """The bases of each insertion. Moving one to the right in a repeat rotates its bases."""
    for allele, long, shift in indels[["allele", "long", "shift"]].tolist():
        bases = inserted_bases(allele) or long
        yield bases[shift % len(bases) :] + bases[: shift % len(bases)]


def _indel_alleles(events: Events, counts: AlleleCounts, origin: int) -> NDArray[Any]:
    """Rows of INDEL. The events of one allele differ in their placement and strands."""
    if not len(events):
        return np.empty(0, INDEL)
    events = events.take(np.lexsort((events["shift"], events["allele"], events["left"])))
    is_agreed = events["shift"] != DISPUTED
    agreed = events["count"] * is_agreed
    shifts = events["shift"] >> STRAND_BITS
    begins_allele = np.append(True, (np.diff(events["left"]) != 0) | (np.diff(events["allele"]) != 0))
    firsts = np.flatnonzero(begins_allele)
    placements = np.flatnonzero(begins_allele | np.append(True, np.diff(shifts) != 0))
    commonest_first = np.lexsort((-np.add.reduceat(agreed, placements), np.cumsum(begins_allele)[placements]))
    commonest = placements[commonest_first[placements.searchsorted(firsts)]]
    sites = events.take(firsts)

    indels = np.zeros(len(sites), INDEL)
    for name in ("left", "right", "allele"):
        indels[name] = sites[name]
    indels["shift"] = np.maximum(shifts[commonest], 0)
    indels["count"] = np.add.reduceat(agreed, firsts)
    # A fragment whose two reads disagree counts neither for the allele nor against it.
    indels["depth"] = spanning(counts.spans, sites) - np.add.reduceat(events["count"] - agreed, firsts)
    indels["strands"] = np.column_stack([np.add.reduceat(reads * is_agreed, firsts) for reads in strands_of(events)])
    _decode_alleles(indels, sites, counts.long_insertions)
    indels["position"] = indels["left"] + indels["shift"] + (indels["base"] < 0) - origin
    return indels[indels["count"] > 0]


def _decode_alleles(indels: NDArray[Any], sites: Events, long_insertions: Mapping[tuple[int, int], str]) -> None:
    """Fills in `size`, `base` and `long` from the kernel's codes.

    A deletion's code is its size. A short insertion's has bit 62 set, and holds its bases in two bits each behind a
    leading 1. A long insertion's has bit 63 set, and is a key of `long_insertions`.
    """
    codes = sites["allele"]
    indels["size"] = codes
    indels["base"] = -1
    short = np.flatnonzero(codes >> np.uint64(62) == 1)
    bases = codes[short].astype(np.int64) ^ 1 << 62
    sizes = (np.frexp(bases)[1].astype(np.int64) - 1) // 2
    is_one_base = bases - (1 << 2 * sizes) == (bases & 3) * ((1 << 2 * sizes) // 3)
    indels["size"][short] = sizes
    indels["base"][short] = np.where(is_one_base, _PACKED_BASES[bases & 3], NO_BASE)
    for row in np.flatnonzero(codes >> np.uint64(63)).tolist():
        inserted = long_insertions[int(sites["left"][row]), int(codes[row])]
        indels["long"][row] = inserted
        indels["size"][row] = len(inserted)
        indels["base"][row] = NO_BASE
