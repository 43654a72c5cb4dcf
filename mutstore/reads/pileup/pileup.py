"""Counts one batch of records: the pure function that runs on every slice."""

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
from mutstore.reads.pileup import _fragments
from mutstore.reads.pileup._codons import CodonCounter
from mutstore.reads.pileup._events import spanning, summed
from mutstore.reads.pileup._fragments import (
    DISPUTED,
    NO_LETTER,
    ON_FORWARD,
    ON_REVERSE,
    STRAND_BITS,
    UNSPANNED,
    inserted_bases,
)
from mutstore.reads.pileup.allele_counts import AlleleCounts, DepthSteps, Events, concatenate_events, dense_changes
from mutstore.reads.pileup.codon_counts import CodonCounts, CodonPileup, CodonTable, CodonTables, RegionCodons
from mutstore.reads.pileup.error_model import BASE_NUMBERS, NO_BASE
from mutstore.reads.pileup.primers import Primers, trimmed_bounds

# JOINED: Holds the reads whose mates are in other slices, until those have come or can no longer overlap them.


_HELD_IN_MEMORY = 32 << 20


class UnmatchedMates(NamedTuple):
    records: bytes
    start: int  # both are places, as `Batch.places` gives them
    stop: int

    @staticmethod
    def of(batch: ReadBatch) -> "UnmatchedMates":
        return UnmatchedMates(batch.to_bytes(), int(batch.places().min()), int(batch.places("stop").max()))


class WaitingMates:
    """Over a very deep amplicon whole slices hold only first mates, so what exceeds a limit waits on disk."""

    def __init__(self, contigs: int, scratch: Path) -> None:
        self._contigs, self._scratch = contigs, scratch
        self._held = SpooledTemporaryFile(_HELD_IN_MEMORY, dir=str(scratch))  # noqa: SIM115 (see `close`)
        self._sizes: list[int] = []
        self.start = NO_PLACE  # of the leftmost read held
        self.due = NO_PLACE  # once a sorted file is read up to here, the oldest reads need wait no longer

    def add(self, reads: UnmatchedMates) -> None:
        self._held.write(reads.records)
        self._sizes.append(len(reads.records))
        self.start = min(self.start, reads.start)
        if self.due == NO_PLACE:
            self.due = reads.stop

    def take(self) -> Iterator[ReadBatch]:
        """All the reads held, in batches that never part two of one name. Reads may be added meanwhile."""
        sizes, self._sizes, self.start, self.due = self._sizes, [], NO_PLACE, NO_PLACE
        self._held.seek(0)
        if sum(sizes) <= _HELD_IN_MEMORY:
            records = self._held.read()
            self._empty()
            yield ReadBatch.of(records, self._contigs)
            return
        with TemporaryDirectory(dir=self._scratch) as folder:
            shares = sum(sizes) // _HELD_IN_MEMORY + 1
            for size in sizes:
                batch = ReadBatch.of(self._held.read(size), self._contigs)
                chosen = _records.name_hashes(batch.data, batch.records) % shares
                for share in np.unique(chosen).tolist():
                    with Path(folder, str(share)).open("ab") as file:
                        file.write(batch.where(chosen == share).to_bytes())
            self._empty()
            for path in sorted(Path(folder).iterdir()):
                yield ReadBatch.of(path.read_bytes(), self._contigs)

    def _empty(self) -> None:
        self._held.seek(0)
        self._held.truncate()

    def close(self) -> None:
        self._held.close()


NO_SAMPLE = -1

_LEFT_OUT = Flag.SECONDARY | Flag.FAILED | Flag.DUPLICATE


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
    """Whose fragments, and the region in which they begin."""

    sample: int
    contig: int
    region: int


class BatchCounts(NamedTuple):
    counts: list[tuple[SampleRegion, AlleleCounts, CodonCounts | None]]
    unmatched: UnmatchedMates | None  # not yet counted, because their mates may be in other batches
    contigs: list[int]  # that have a mapped record
    places: tuple[int, int] | None  # of the first and the last mapped record
    is_sorted: bool
    without_bases: int
    without_sample: int


def count_batch(rules: PileupRules, batch: ReadBatch, past: int = -1) -> BatchCounts:
    """Counts the records, in whatever order they are. No mate is still to come for a read that ends by `past`."""
    batch = batch.where(~batch.has(Flag.UNMAPPED) & (batch.records["contig"] >= 0) & (batch.records["start"] >= 0))
    places, records = batch.places(), batch.records
    contigs = np.flatnonzero(np.bincount(records["contig"])).tolist()
    passing = ~batch.has(_LEFT_OUT) & (records["mapping_quality"] >= rules.min_mapping_quality)
    passing &= records["stop"] > records["start"]
    if not all(rules.contigs[contig] for contig in contigs):
        passing[:] = False  # the caller refuses the file
    has_bases = records["bases"] > 0
    batch = batch.where(passing & has_bases)
    groups, samples = _groups_and_samples(rules, batch)
    owned = samples != NO_SAMPLE
    batch, groups, samples = batch.where(owned), groups[owned], samples[owned]

    mates = _mates(batch, groups)
    waiting = (mates == _records.MATE_ELSEWHERE) & (batch.places("stop") > past)
    firsts = np.flatnonzero(~waiting & (mates < np.arange(len(mates))))
    return BatchCounts(
        list(_count(rules, batch, np.column_stack([firsts, mates[firsts]]), samples[firsts])),
        UnmatchedMates.of(batch.where(waiting)) if waiting.any() else None,
        contigs,
        (int(places[0]), int(places[-1])) if len(places) else None,
        bool((places[1:] >= places[:-1]).all()),
        without_bases=int(np.count_nonzero(passing & ~has_bases)),
        without_sample=int(np.count_nonzero(~owned)),
    )


def _groups_and_samples(rules: PileupRules, batch: ReadBatch) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    ids = sorted(rules.samples, key=str.encode)
    if len(ids) > 1:
        groups = _records.read_groups(batch.data, batch.records, [group.encode() for group in ids])
    else:
        groups = np.full(len(batch.records), -1, np.int32)
    return groups, np.array([*(rules.samples[group] for group in ids), rules.default_sample])[groups]


def _mates(batch: ReadBatch, groups: NDArray[np.int32]) -> NDArray[np.int64]:
    """`overlapping_mates`, where a read that can have no mate on its contig is MATE_APART."""
    mate_contigs = batch.records["mate_contig"]
    paired = batch.has(Flag.PAIRED) & ~batch.has(Flag.MATE_UNMAPPED | Flag.SUPPLEMENTARY)
    paired &= (mate_contigs == batch.records["contig"]) | (mate_contigs < 0)
    rows = np.flatnonzero(paired)
    found = _records.overlapping_mates(batch.data, batch.where(paired).records, groups[rows])
    mates = np.full(len(paired), _records.MATE_APART, np.int64)
    mates[rows] = np.where(found < 0, found, rows[np.maximum(found, 0)])
    return mates


def _count(
    rules: PileupRules, batch: ReadBatch, fragments: NDArray[np.int64], samples: NDArray[np.int64]
) -> Iterator[tuple[SampleRegion, AlleleCounts, CodonCounts | None]]:
    if not len(fragments):
        return
    records, bounds = batch.records, trimmed_bounds(batch, rules.primers)
    ones, others = fragments[:, 0], np.where(fragments[:, 1] < 0, fragments[:, 0], fragments[:, 1])
    starts = np.minimum(records["start"][ones], records["start"][others])
    stops = np.maximum(records["stop"][ones], records["stop"][others])
    addresses = np.stack([samples, records["contig"][ones], starts // REGION_SIZE])
    order = np.lexsort(addresses)
    for own in np.split(order, np.flatnonzero(np.diff(addresses.take(order, axis=1)).any(axis=0)) + 1):
        address, margin = (
            SampleRegion(*addresses[:, own[0]].tolist()),
            _fragments.SHORTEST_CLIP,
        )  # clips are compared too
        origin = max(int(starts[own].min()) - margin, 0)
        bases = rules.reference.fetch(str(rules.contigs[address.contig]), origin + 1, int(stops[own].max()) + margin)
        if bases:  # or else these reads begin past the contig's end
            quality = min(max(rules.min_base_quality, 0), 255)
            letters, counter = bases.encode(), None
            if table := rules.codon_table(address.contig):
                near = table.beginning(origin, origin + len(letters))
                counter = CodonCounter(table.positions[near], letters, origin)
            changes, poor, substitutions, indels, spans, ends, long_insertions = _fragments.count_fragments(
                batch.data, records, bounds, fragments.take(own, axis=0), letters, origin, quality, counter
            )
            codons = CodonCounts.of(near.start, *counter.counted()) if counter else None
            along = [DepthSteps.of(changes, origin)], [DepthSteps.of(poor, origin)]
            yield (
                address,
                AlleleCounts(*along, summed(substitutions), summed(indels), spans, summed(ends), long_insertions),
                codons,
            )


# JOINED: Adds up the counts of one sample on one contig from left to right, into what its reads show in each region.


_WORTH_COMPACTING = 1 << 20
_PACKED_BASES = BASE_NUMBERS[list(b"ACTG")]

# An allele at its commonest placement. `position` is its first deleted base, or the one before its insertion, and
# counts from the region's first; `left` and `right` bound its site on the contig. `base` is -1 for a deletion, and for
# an insertion the one base that it repeats, if any. `depth` is the fragments that span its site. The rest is
# for `insertions_of`.
INDEL = np.dtype(
    [(name, "i8") for name in ("position", "left", "right", "size", "base", "count", "depth", "shift")]
    + [("strands", "i4", 2), ("allele", "u8"), ("long", "O")]
)


class Pileup(NamedTuple):
    """One region. Its indels are those whose sites begin in it."""

    region: int
    depth: NDArray[np.uint32]
    poor: NDArray[np.uint64]
    substitutions: Events
    deleted: Events  # the fragments that lack a position
    indels: NDArray[Any]
    unspanned: Events
    ends: Events
    codons: RegionCodons | None  # None on a contig without genes


class PileupBuilder:
    """Positions are 0-based."""

    def __init__(self, length: int, codons: CodonTable | None) -> None:
        self._length = length
        self._codons = CodonPileup(codons) if codons else None
        self._counts: defaultdict[int, list[AlleleCounts]] = defaultdict(list)  # by the first region that they bear on
        self._size, self._size_allowed = 0, _WORTH_COMPACTING
        self._done = 0
        self._depth_before = 0
        self._stretches: list[Pileup] = []  # of the region now begun

    def add(self, region: int, counts: AlleleCounts, codons: CodonCounts | None) -> None:
        if self._codons and codons:
            self._codons.add(codons)
        self._counts[region].append(counts)
        self._size += counts.size
        if self._size > self._size_allowed:
            for several in self._counts.values():
                several[:] = [AlleleCounts.joined(several).compacted()]
            self._size = sum(several[0].size for several in self._counts.values())
            self._size_allowed = 2 * self._size + _WORTH_COMPACTING

    def advance(self, position: int) -> Iterator[Pileup]:
        """Told that no fragment to come begins before a position, yields the regions that this completes."""
        while self._counts:
            region = min(self._counts)
            start, end = max(self._done, region * REGION_SIZE), min((region + 1) * REGION_SIZE, self._length)
            stop = min(position, end)
            if stop <= start:
                break
            now, later = AlleleCounts.joined(self._counts.pop(region)).split(stop)
            self._stretches.append(self._stretch(now, region, start, stop))
            self._size = later.size
            if stop < end:
                self._counts[region].append(later)
                break
            if later.size and end < self._length:
                self._counts[region + 1].append(later)
            codons = self._codons.take(region) if self._codons else None
            _, depths, poor, substitutions, deleted, indels, unspanned, ends, _ = zip(*self._stretches, strict=True)
            self._stretches = []
            yield Pileup(
                region,
                np.concatenate(depths),
                np.concatenate(poor),
                concatenate_events(substitutions),
                concatenate_events(deleted),
                np.concatenate(indels),
                concatenate_events(unspanned),
                concatenate_events(ends),
                codons,
            )

    def _stretch(self, counts: AlleleCounts, region: int, start: int, stop: int) -> Pileup:
        changes = dense_changes(counts.steps, start, stop)
        changes[0] += self._depth_before
        depth = np.cumsum(changes, out=changes).view(np.uint32)
        self._done, self._depth_before = stop, int(depth[-1])
        indels = summed(counts.indels)
        is_unspanned, is_deleted = indels["shift"] == UNSPANNED, counts.substitutions["allele"] == NO_LETTER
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


def strands_of(events: Events) -> list[NDArray[np.int32]]:
    """The reads behind each event, on the forward and the reverse strand."""
    return [events["count"] * (events["shift"] & strand > 0) for strand in (ON_FORWARD, ON_REVERSE)]


def insertions_of(indels: NDArray[Any]) -> Iterator[str]:
    """The bases of each, as they read at its placement."""
    for allele, long, shift in indels[["allele", "long", "shift"]].tolist():
        bases = inserted_bases(allele) or long
        yield bases[shift % len(bases) :] + bases[: shift % len(bases)]


def _indel_alleles(events: Events, counts: AlleleCounts, origin: int) -> NDArray[Any]:
    if not len(events):
        return np.empty(0, INDEL)
    events = events.take(np.lexsort((events["shift"], events["allele"], events["left"])))
    is_agreed, shifts = events["shift"] != DISPUTED, events["shift"] >> STRAND_BITS
    agreed = events["count"] * is_agreed
    new_allele = np.append(True, (np.diff(events["left"]) != 0) | (np.diff(events["allele"]) != 0))
    firsts, placed = np.flatnonzero(new_allele), np.flatnonzero(new_allele | np.append(True, np.diff(shifts) != 0))
    commonest = np.lexsort((-np.add.reduceat(agreed, placed), np.cumsum(new_allele)[placed]))
    sites, shift = events.take(firsts), np.maximum(shifts[placed[commonest[placed.searchsorted(firsts)]]], 0)

    indels = np.zeros(len(sites), INDEL)
    indels["left"], indels["right"], indels["count"] = sites["left"], sites["right"], np.add.reduceat(agreed, firsts)
    indels["depth"] = spanning(counts.spans, sites) - np.add.reduceat(events["count"] - agreed, firsts)
    indels["strands"] = np.column_stack([np.add.reduceat(reads * is_agreed, firsts) for reads in strands_of(events)])
    indels["size"], indels["base"], indels["allele"] = sites["allele"], -1, sites["allele"]
    packed = np.flatnonzero(sites["allele"] >> np.uint64(62) == 1)
    bases = sites["allele"][packed].astype(np.int64) ^ 1 << 62  # two bits each, behind a leading 1
    sizes = (np.frexp(bases)[1].astype(np.int64) - 1) // 2
    is_run = bases - (1 << 2 * sizes) == (bases & 3) * ((1 << 2 * sizes) // 3)
    indels["size"][packed], indels["base"][packed] = sizes, np.where(is_run, _PACKED_BASES[bases & 3], NO_BASE)
    for row in np.flatnonzero(sites["allele"] >> np.uint64(63)).tolist():
        indels["long"][row] = inserted = counts.long_insertions[int(sites["left"][row]), int(sites["allele"][row])]
        indels["size"][row], indels["base"][row] = len(inserted), NO_BASE
    indels["shift"] = shift
    indels["position"] = indels["left"] + shift + (indels["base"] < 0) - origin
    return indels[indels["count"] > 0]
