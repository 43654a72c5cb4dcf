"""The depth that one batch of reads adds: the pure function that runs on every slice."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import Flag, ReadBatch, contig_and_position
from mutstore.reads.depth import _blocks
from mutstore.reads.depth._names import Role, WaitingNames
from mutstore.reads.depth.regions import Contigs
from mutstore.reads.depth.rules import FRAGMENT_REACH, DepthRules, MateOverlap, ReadExtent
from mutstore.reads.depth.runs import END, DepthRuns, Positions, expand_ranges
from mutstore.reads.pileup.allele_counts import DepthSteps

_LAST_POSITION = np.iinfo(np.int32).max
_NO_STEPS = DepthSteps(np.empty(0, np.int64), np.empty(0, np.int32))


class AlignedBlocks(NamedTuple):
    """Those of read i are the ones from firsts[i] up to firsts[i + 1]."""

    firsts: NDArray[np.int64]
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]


class MateCandidates(NamedTuple):
    """The reads that may overlap their mates, which can only be settled in the order of the file."""

    names: NDArray[np.uint64]
    roles: NDArray[np.uint8]
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]
    blocks: AlignedBlocks


class ContigDepth(NamedTuple):
    contig: int
    steps: DepthSteps
    spans: Intervals
    frontier: int  # no block of a later read begins before this
    mates: MateCandidates | None


class BatchDepth(NamedTuple):
    parts: list[ContigDepth]
    contigs: list[int]  # that have any record, counted or not
    places: tuple[int, int] | None  # of the first and the last record that has one
    fault: str | None


def batch_depth(rules: DepthRules, batch: ReadBatch) -> BatchDepth:
    batch = batch.where((batch.records["contig"] >= 0) & (batch.records["start"] >= 0))
    places = batch.places()
    if not len(places):
        return BatchDepth([], [], None, None)
    if (backwards := places[1:] < places[:-1]).any():
        at = int(backwards.argmax())
        return BatchDepth([], [], (int(places[at]), int(places[at + 1])), "order")
    contigs = (
        np.flatnonzero(np.diff(places >> 32, prepend=-1)) if places[0] >> 32 != places[-1] >> 32 else np.zeros(1, int)
    )
    parts, counted = [], _counted(rules, batch)
    for first, last in pairwise([*contigs.tolist(), len(places)]):
        own = batch._replace(records=batch.records[first:last]).where(counted[first:last])
        if len(own.records):
            parts.append(_part(rules, own))
    reaches_back = batch.records["start"] - batch.records["mate_start"] > FRAGMENT_REACH
    fault = "fragment" if rules.extent is ReadExtent.FRAGMENT and (counted & reaches_back).any() else None
    return BatchDepth(parts, (places[contigs] >> 32).tolist(), (int(places[0]), int(places[-1])), fault)


def _counted(rules: DepthRules, batch: ReadBatch) -> NDArray[np.bool_]:
    records = batch.records
    without, required = rules.without_flags, rules.all_flags
    counted: NDArray[np.bool_] = (records["flag"] & np.uint16(required) == required) & ~batch.has(without)
    if rules.any_flags:
        counted &= batch.has(rules.any_flags)
    if rules.min_mapping_quality:
        counted &= records["mapping_quality"].astype(np.int64) >= rules.min_mapping_quality
    if rules.min_length:
        counted &= _blocks.aligned_lengths(batch.data, records) >= rules.min_length
    if rules.fragment_lengths:
        lengths = np.abs(records["template_length"].astype(np.int64))
        counted &= (lengths >= rules.fragment_lengths[0]) & (lengths <= rules.fragment_lengths[1])
    if rules.read_groups:
        counted &= _records.read_groups(batch.data, records, sorted(map(str.encode, rules.read_groups))) >= 0
    if rules.extent is ReadExtent.FRAGMENT:
        counted &= batch.has(Flag.PROPER_PAIR) & ~batch.has(Flag.SECOND | Flag.SUPPLEMENTARY)
        counted &= (records["mate_start"] >= 0) & (records["mate_contig"] == records["contig"])
    if rules.region:
        contig, start, stop = rules.region
        counted &= (
            (records["contig"] == contig) & (records["start"] < np.int64(stop)) & (_ends(batch) > np.int64(start))
        )
    return counted


def _ends(batch: ReadBatch) -> NDArray[np.int32]:
    """As htslib has them: a read that is unmapped, or aligns no base, takes up one position."""
    starts, stops = batch.records["start"], batch.records["stop"]
    return np.where((stops == starts) | batch.has(Flag.UNMAPPED), np.minimum(starts, _LAST_POSITION - 1) + 1, stops)


def _part(rules: DepthRules, batch: ReadBatch) -> ContigDepth:
    records, ends = batch.records, _ends(batch)
    starts = np.ascontiguousarray(records["start"])
    frontier = int(starts[-1])
    if rules.extent is ReadExtent.SPAN:
        blocks = starts, ends
    elif rules.extent is ReadExtent.FRAGMENT:
        left = np.minimum(starts, records["mate_start"])
        right = np.minimum(left + np.abs(records["template_length"].astype(np.int64)), _LAST_POSITION)
        blocks, frontier = (left, right.astype(np.int32)), frontier - FRAGMENT_REACH
    else:
        blocks = _aligned_blocks(rules, batch)[1:]
    reach = np.maximum.accumulate(ends)
    breaks = np.flatnonzero(starts[1:] > reach[:-1])
    spans = np.column_stack([starts[np.append(0, breaks + 1)].astype(np.int64) + 1, reach[np.append(breaks, -1)]])
    mates = None if rules.overlaps is MateOverlap.TWICE else _mates(rules, batch, ends)
    return ContigDepth(int(records["contig"][0]), steps_of(*blocks), spans, frontier, mates)


def steps_of(starts: NDArray[Any], stops: NDArray[Any]) -> DepthSteps:
    return DepthSteps(*_blocks.steps_between(np.sort(starts), np.sort(stops)))


def sum_steps(several: list[DepthSteps]) -> DepthSteps:
    by_size = sorted((steps for steps in several if len(steps.positions)), key=lambda steps: len(steps.positions))
    return reduce(lambda these, those: DepthSteps(*_blocks.added_steps(*these, *those)), by_size or [_NO_STEPS])


def _aligned_blocks(rules: DepthRules, batch: ReadBatch) -> AlignedBlocks:
    deletions = rules.extent is ReadExtent.WITH_DELETIONS
    return AlignedBlocks(*_blocks.blocks_of(batch.data, batch.records, min(rules.min_base_quality, 256), deletions))


def _mates(rules: DepthRules, batch: ReadBatch, ends: NDArray[np.int32]) -> MateCandidates:
    records = batch.records
    starts, mate_starts, near = records["start"], records["mate_start"], records["mate_contig"] == records["contig"]
    if rules.overlaps is MateOverlap.CLIPPED:
        chosen = batch.has(Flag.PAIRED) & ~batch.has(Flag.MATE_UNMAPPED)
        roles = np.where((mate_starts == -1) | (near & (mate_starts <= ends)), Role.TAKES_OR_WAITS, Role.TAKES)
    else:
        ahead = near & (ends > mate_starts) & (starts <= mate_starts)
        chosen = batch.has(Flag.PROPER_PAIR) & ~batch.has(Flag.SUPPLEMENTARY)
        roles = np.where(ahead, np.where(starts < mate_starts, Role.WAITS, Role.TAKES_OR_WAITS), Role.TAKES)
    batch = batch.where(chosen)
    names = _records.name_hashes(batch.data, batch.records)
    return MateCandidates(
        names, roles[chosen].astype(np.uint8), starts[chosen], ends[chosen], _aligned_blocks(rules, batch)
    )


# JOINED: Finds the positions that two mates both counted, across slices.


# samtools remembers for ever a read that ended unpaired. That matters only if its name comes twice more, so such a
# read is forgotten once this many later ones have been seen.
READS_REMEMBERED = 1 << 18

_Owned = NDArray[np.int64]  # three rows: whose each block is, its start and its stop


def reads_to_settle(rule: MateOverlap) -> float:
    """After about so many reads, the same ones wait wherever the reading began.

    Under `CLIPPED`, a read whose mate came before the beginning waits in its place, and must be forgotten in turn.
    """
    return READS_REMEMBERED * (2.25 if rule is MateOverlap.CLIPPED else 1.25)


class OverlapCorrector:
    def __init__(self, rule: MateOverlap) -> None:
        self._rule = rule
        self._names = WaitingNames(READS_REMEMBERED)
        self._contig = -1
        self._open: list[_Owned] = []  # blocks of earlier slices' waiting reads, by their numbers

    def settled(self, part: ContigDepth) -> ContigDepth:
        """The part less what its reads' mates have counted already."""
        if not part.mates:
            return part
        correction = self._correction(part.contig, part.mates, part.frontier)
        return part._replace(steps=sum_steps([part.steps, correction]), mates=None)

    def waiting(self, contig: int, position: int) -> bytes:
        """Tells which reads still wait for one at this place or after."""
        return self._names.waiting(contig, position).tobytes()

    def _correction(self, contig: int, mates: MateCandidates, frontier: int) -> DepthSteps:
        """What to add to the depth of these reads, given all that came before."""
        first_number = self._names.seen + 1
        partners, partner_stops = self._names.pair(contig, mates.names, mates.roles, mates.starts, mates.stops)
        seconds = np.flatnonzero(partner_stops > mates.starts)
        pairs, starts, stops = _blocks_of(mates, seconds)
        if self._rule is MateOverlap.CLIPPED:
            stops = np.minimum(stops, partner_stops[seconds][pairs])
        else:
            self._open = self._open if contig == self._contig else []
            self._contig = contig
            waiting = np.flatnonzero((mates.roles != Role.TAKES) & (partners == 0))
            own = _blocks_of(mates, waiting)
            own[0] = waiting[own[0]] + first_number
            self._open.append(own)
            starts, stops = _common(np.stack([pairs, starts, stops]), self._blocks_numbered(partners[seconds]))
            self._open = [blocks for blocks in self._open if (blocks[2] > frontier).any()]
        positions, changes = steps_of(*(edges[starts < stops].astype(np.int32) for edges in (starts, stops)))
        return DepthSteps(positions, -changes)

    def _blocks_numbered(self, numbers: Positions) -> _Owned:
        found = []
        for blocks in self._open:
            pairs, index = expand_ranges(blocks[0].searchsorted(numbers), blocks[0].searchsorted(numbers, "right"))
            found.append(np.vstack([pairs, blocks[1:, index]]))
        return np.hstack(found)


def _blocks_of(mates: MateCandidates, reads: Positions) -> _Owned:
    firsts, starts, stops = mates.blocks
    owners, index = expand_ranges(firsts[reads], firsts[reads + 1])
    return np.stack([owners, starts[index], stops[index]])


def _common(these: _Owned, those: _Owned) -> tuple[Positions, Positions]:
    """The stretches that both reads of a pair cover. Each pair is given a stretch of the number line of its own."""
    owners, starts, stops = np.hstack([these, those])
    starts, stops = np.sort(owners << 32 | starts), np.sort(owners << 32 | stops)
    # No read overlaps itself, so depth is 2 exactly where a block starts before the previous one stops.
    twice = starts[1:] < stops[:-1]
    return starts[1:][twice] & 0xFFFFFFFF, stops[:-1][twice] & 0xFFFFFFFF


# JOINED: Refuses an input whose depth would come out wrong.


@dataclass
class InputChecks:
    """Of one input, whose partial depths it is shown in order."""

    name: Path
    contigs: Contigs
    refusals: Mapping[str, str]  # by contig
    with_records: set[int] = field(default_factory=set)  # gets the contigs that have any record, counted or not
    last: int = 0  # the place of the last record

    def parts(self, partials: Iterable[BatchDepth]) -> Iterator[ContigDepth]:
        for parts, contigs, places, fault in partials:
            if places:
                self._check(fault, *(places if fault == "order" else (self.last, places[0])))
                self.last = places[1]
            self.with_records.update(contigs)
            for part in parts:
                if refusal := self.refusals.get(self.contigs[part.contig][0]):
                    raise InputError(self.name, refusal)
                yield part

    def _check(self, fault: str | None, before: int, after: int) -> None:
        if after < before:
            earlier, later = (f"{self.contigs[c][0]}:{p + 1}" for c, p in map(contig_and_position, (before, after)))
            raise InputError(self.name, f"it is not sorted by position: {later} follows {earlier}. Run samtools sort")
        if fault:
            cause = f"a proper pair spans more than {FRAGMENT_REACH:,} bases, the limit of --fragment-mode"
            raise InputError(self.name, f"{cause}. Leave such pairs out with --max-frag-len")


# JOINED: Joins the partial depths of a file's slices: what reaches past one slice is added to the head of the next.


_MOST_TAILS = 64


def depth_runs(parts: Iterable[ContigDepth], rule: MateOverlap) -> Iterator[DepthRuns]:
    overlaps = OverlapCorrector(rule)
    for contig, own in groupby(parts, key=lambda part: part.contig):
        tails = _RunBuilder(contig)
        for part in map(overlaps.settled, own):
            tails.steps.append(part.steps)
            tails.spans = intervals.joined([tails.spans, part.spans])
            yield from tails.settled(part.frontier)
        yield from tails.settled(END)


class _RunBuilder:
    """What is known of a contig beyond the start of the run that is still open."""

    def __init__(self, contig: int) -> None:
        self._contig, self._start, self._depth = contig, 0, 0
        self.steps: list[DepthSteps] = []
        self.spans = intervals.NONE

    def settled(self, frontier: int) -> Iterator[DepthRuns]:
        """The runs that end before the frontier. A stretch thus ends only where the depth changes."""
        halves = [steps.split(frontier) for steps in self.steps]
        positions, changes = sum_steps([before for before, _ in halves])
        self.steps = [after for _, after in halves if len(after.positions)]
        if len(self.steps) > _MOST_TAILS:
            self.steps = [sum_steps(self.steps)]
        edges = np.concatenate([[self._start], positions, np.array([END] * (frontier == END), np.int64)])
        depths = np.cumsum(np.concatenate([np.array([self._depth], np.int32), changes]), dtype=np.int32)
        self._start, self._depth = int(edges[-1]), int(depths[-1])
        first = int(len(edges) > 1 and edges[0] == edges[1])  # a read at position 0 leaves no run before it
        if len(edges) > first + 1:
            spans = intervals.clipped(self.spans, 1, self._start)
            self.spans = intervals.clipped(self.spans, self._start + 1, END)
            yield DepthRuns(self._contig, edges[first:], depths[None, first : len(edges) - 1], spans)


class Overhang:
    """What reads that begin before a place add from there on."""

    def __init__(self, place: int) -> None:
        self.place = place
        self._contig, self._position = contig_and_position(place)
        self._steps, self._reach = sum_steps([]), self._position  # the steps are those after the place

    def add(self, part: ContigDepth) -> None:
        if part.contig == self._contig:
            self._steps = sum_steps([self._steps, part.steps.split(self._position + 1)[1]])
            self._reach = max(self._reach, int(part.spans[-1, 1]))

    def to_bytes(self) -> bytes:
        return np.concatenate([[self._reach], *self._steps]).tobytes()

    def as_parts(self) -> list[ContigDepth]:
        """It stands for those reads, from the place on."""
        positions, changes = self._steps
        rise = DepthSteps.of(np.array([-changes.sum()], np.int32), self._position)
        spans = intervals.merged([(self._position + 1, self._reach)])
        return [ContigDepth(self._contig, sum_steps([rise, self._steps]), spans, 0, None)] * bool(
            len(spans) or len(positions)
        )
