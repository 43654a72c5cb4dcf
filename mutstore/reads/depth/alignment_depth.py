"""From a sorted file's batches of reads to runs of depth.

`batch_depth` is the pure function that workers run on each batch. The rest needs the batches in the file's order:
`InputChecks` refuses an unsorted file, `OverlapCorrector` takes out what two mates both counted, and `depth_runs`
joins the batches into runs.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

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

# samtools remembers for ever a read that ended unpaired. That matters only if its name comes twice more, so here such a
# read is forgotten once this many later ones have been seen.
READS_REMEMBERED = 1 << 18

_LAST_POSITION = np.iinfo(np.int32).max
_NO_STEPS = DepthSteps(np.empty(0, np.int64), np.empty(0, np.int32))
_MOST_PENDING = 64  # lists of steps, before they are summed into one

_Fault = Literal["unsorted", "long fragment"]
_LabelledBlocks = NDArray[np.int64]  # three rows: the number of each block's read or pair, its start and its stop


class AlignedBlocks(NamedTuple):
    """The unbroken pieces of reference that reads cover. Read i has those from firsts[i] up to firsts[i + 1]."""

    firsts: NDArray[np.int64]
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]


class MateCandidates(NamedTuple):
    """The reads that may overlap their mates. A mate may be in another batch, so workers cannot pair them."""

    name_hashes: NDArray[np.uint64]
    roles: NDArray[np.uint8]  # whether each looks for an earlier mate, waits for a later one, or both
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]
    blocks: AlignedBlocks


class ContigDepth(NamedTuple):
    """What one batch adds to one contig."""

    contig: int
    steps: DepthSteps
    spans: Intervals  # the positions that lie within a counted read, gaps included
    frontier: int  # no block of a later read begins before this
    mates: MateCandidates | None


class BatchDepth(NamedTuple):
    parts: list[ContigDepth]
    contigs: list[int]  # that have any record, counted or not
    places: tuple[int, int] | None  # of the first and the last placed record; if unsorted, of two that are out of order
    fault: _Fault | None


# One batch


def batch_depth(rules: DepthRules, batch: ReadBatch) -> BatchDepth:
    """A fault is returned and not raised, since the batch may be a wrong guess of the records."""
    batch = batch.where((batch.records["contig"] >= 0) & (batch.records["start"] >= 0))
    places = batch.places()
    if not len(places):
        return BatchDepth([], [], None, None)
    goes_back = places[1:] < places[:-1]
    if goes_back.any():
        at = int(goes_back.argmax())
        return BatchDepth([], [], (int(places[at]), int(places[at + 1])), "unsorted")

    if places[0] >> 32 == places[-1] >> 32:
        contig_starts = np.zeros(1, int)
    else:
        contig_starts = np.flatnonzero(np.diff(places >> 32, prepend=-1))
    is_counted = _passes_filters(rules, batch)
    parts = []
    for first, last in pairwise([*contig_starts.tolist(), len(places)]):
        on_contig = batch._replace(records=batch.records[first:last]).where(is_counted[first:last])
        if len(on_contig.records):
            parts.append(_contig_depth(rules, on_contig))

    fault: _Fault | None = None
    if rules.extent is ReadExtent.FRAGMENT:
        is_too_long = batch.records["start"] - batch.records["mate_start"] > FRAGMENT_REACH
        if (is_counted & is_too_long).any():
            fault = "long fragment"
    return BatchDepth(parts, (places[contig_starts] >> 32).tolist(), (int(places[0]), int(places[-1])), fault)


def _passes_filters(rules: DepthRules, batch: ReadBatch) -> NDArray[np.bool_]:
    records = batch.records
    passes: NDArray[np.bool_] = records["flag"] & np.uint16(rules.all_flags) == rules.all_flags
    passes &= ~batch.has(rules.without_flags)
    if rules.any_flags:
        passes &= batch.has(rules.any_flags)
    if rules.min_mapping_quality:
        passes &= records["mapping_quality"].astype(np.int64) >= rules.min_mapping_quality
    if rules.min_length:
        passes &= _blocks.aligned_lengths(batch.data, records) >= rules.min_length
    if rules.fragment_lengths:
        shortest, longest = rules.fragment_lengths
        lengths = np.abs(records["template_length"].astype(np.int64))
        passes &= (lengths >= shortest) & (lengths <= longest)
    if rules.read_groups:
        passes &= _records.read_groups(batch.data, records, sorted(map(str.encode, rules.read_groups))) >= 0
    if rules.extent is ReadExtent.FRAGMENT:  # read 1 stands for the whole fragment
        passes &= batch.has(Flag.PROPER_PAIR) & ~batch.has(Flag.SECOND | Flag.SUPPLEMENTARY)
        passes &= (records["mate_start"] >= 0) & (records["mate_contig"] == records["contig"])
    if rules.region:
        contig, start, stop = rules.region
        passes &= records["contig"] == contig
        passes &= (records["start"] < np.int64(stop)) & (_read_ends(batch) > np.int64(start))
    return passes


def _read_ends(batch: ReadBatch) -> NDArray[np.int32]:
    """As htslib has them: a read that is unmapped, or aligns no base, takes up one position."""
    starts, stops = batch.records["start"], batch.records["stop"]
    return np.where((stops == starts) | batch.has(Flag.UNMAPPED), np.minimum(starts, _LAST_POSITION - 1) + 1, stops)


def _contig_depth(rules: DepthRules, batch: ReadBatch) -> ContigDepth:
    records = batch.records
    starts = np.ascontiguousarray(records["start"])
    ends = _read_ends(batch)
    frontier = int(starts[-1])
    if rules.extent is ReadExtent.SPAN:
        steps = steps_of(starts, ends)
    elif rules.extent is ReadExtent.FRAGMENT:
        left = np.minimum(starts, records["mate_start"])
        right = np.minimum(left + np.abs(records["template_length"].astype(np.int64)), _LAST_POSITION)
        steps = steps_of(left, right.astype(np.int32))
        frontier -= FRAGMENT_REACH
    else:
        blocks = _aligned_blocks(rules, batch)
        steps = steps_of(blocks.starts, blocks.stops)
    reach = np.maximum.accumulate(ends)
    gaps = np.flatnonzero(starts[1:] > reach[:-1])
    spans = np.column_stack([starts[np.append(0, gaps + 1)].astype(np.int64) + 1, reach[np.append(gaps, -1)]])
    mates = None if rules.overlaps is MateOverlap.TWICE else _mate_candidates(rules, batch, ends)
    return ContigDepth(int(records["contig"][0]), steps, spans, frontier, mates)


def steps_of(starts: NDArray[Any], stops: NDArray[Any]) -> DepthSteps:
    """The depth of some blocks, given in any order."""
    return DepthSteps(*_blocks.steps_between(np.sort(starts), np.sort(stops)))


def sum_steps(several: list[DepthSteps]) -> DepthSteps:
    by_size = sorted((steps for steps in several if len(steps.positions)), key=lambda steps: len(steps.positions))
    return reduce(lambda total, steps: DepthSteps(*_blocks.added_steps(*total, *steps)), by_size or [_NO_STEPS])


def _aligned_blocks(rules: DepthRules, batch: ReadBatch) -> AlignedBlocks:
    deletions = rules.extent is ReadExtent.WITH_DELETIONS
    return AlignedBlocks(*_blocks.blocks_of(batch.data, batch.records, min(rules.min_base_quality, 256), deletions))


def _mate_candidates(rules: DepthRules, batch: ReadBatch, ends: NDArray[np.int32]) -> MateCandidates:
    records = batch.records
    starts, mate_starts = records["start"], records["mate_start"]
    on_same_contig = records["mate_contig"] == records["contig"]
    if rules.overlaps is MateOverlap.CLIPPED:  # samtools' rule
        is_candidate = batch.has(Flag.PAIRED) & ~batch.has(Flag.MATE_UNMAPPED)
        may_wait = (mate_starts == -1) | (on_same_contig & (mate_starts <= ends))
        roles = np.where(may_wait, Role.TAKES_OR_WAITS, Role.TAKES)
    else:  # mosdepth's rule
        is_candidate = batch.has(Flag.PROPER_PAIR) & ~batch.has(Flag.SUPPLEMENTARY)
        mate_starts_inside = on_same_contig & (ends > mate_starts) & (starts <= mate_starts)
        waiting_role = np.where(starts < mate_starts, Role.WAITS, Role.TAKES_OR_WAITS)
        roles = np.where(mate_starts_inside, waiting_role, Role.TAKES)
    batch = batch.where(is_candidate)
    return MateCandidates(
        _records.name_hashes(batch.data, batch.records),
        roles[is_candidate].astype(np.uint8),
        starts[is_candidate],
        ends[is_candidate],
        _aligned_blocks(rules, batch),
    )


# The batches of one input, in order


@dataclass
class InputChecks:
    """Refuses an input whose depth would come out wrong."""

    name: Path
    contigs: Contigs
    refusals: Mapping[str, str]  # why a contig cannot be read, by its name
    with_records: set[int] = field(default_factory=set)  # is given the contigs that have any record, counted or not
    last_place: int = 0  # of the last record seen

    def checked_parts(self, batches: Iterable[BatchDepth]) -> Iterator[ContigDepth]:
        for parts, contigs, places, fault in batches:
            if places:
                if fault == "unsorted":
                    self._check_order(*places)
                self._check_order(self.last_place, places[0])
                self.last_place = places[1]
            if fault == "long fragment":
                cause = f"a proper pair spans more than {FRAGMENT_REACH:,} bases, the limit of --fragment-mode"
                raise InputError(self.name, f"{cause}. Leave such pairs out with --max-frag-len")
            self.with_records.update(contigs)
            for part in parts:
                if refusal := self.refusals.get(self.contigs[part.contig][0]):
                    raise InputError(self.name, refusal)
                yield part

    def _check_order(self, earlier: int, later: int) -> None:
        if later < earlier:
            cause = f"{self._locus(later)} follows {self._locus(earlier)}"
            raise InputError(self.name, f"it is not sorted by position: {cause}. Run samtools sort")

    def _locus(self, place: int) -> str:
        contig, position = contig_and_position(place)
        return f"{self.contigs[contig][0]}:{position + 1}"


class OverlapCorrector:
    """Pairs mates by name across batches, and subtracts the positions that both counted."""

    def __init__(self, rule: MateOverlap) -> None:
        self._rule = rule
        self._names = WaitingNames(READS_REMEMBERED)
        self._contig = -1
        self._waiting_blocks: list[_LabelledBlocks] = []  # of the reads that wait for a mate, by the reads' numbers

    def corrected(self, part: ContigDepth) -> ContigDepth:
        if not part.mates:
            return part
        correction = self._correction(part.contig, part.mates, part.frontier)
        return part._replace(steps=sum_steps([part.steps, correction]), mates=None)

    def waiting_state(self, contig: int, position: int) -> bytes:
        """The reads that could still pair with one at this place or after, in a form that can be compared."""
        return self._names.waiting(contig, position).tobytes()

    def _correction(self, contig: int, mates: MateCandidates, frontier: int) -> DepthSteps:
        first_number = self._names.seen + 1
        partners, partner_stops = self._names.pair(contig, mates.name_hashes, mates.roles, mates.starts, mates.stops)
        overlapping = np.flatnonzero(partner_stops > mates.starts)  # the later read of each pair that overlaps
        later_blocks = _blocks_of(mates, overlapping)
        if self._rule is MateOverlap.CLIPPED:
            pairs, starts, stops = later_blocks
            stops = np.minimum(stops, partner_stops[overlapping][pairs])
        else:
            if contig != self._contig:
                self._waiting_blocks = []
                self._contig = contig
            waiting = np.flatnonzero((mates.roles != Role.TAKES) & (partners == 0))
            new_blocks = _blocks_of(mates, waiting)
            new_blocks[0] = waiting[new_blocks[0]] + first_number
            self._waiting_blocks.append(new_blocks)
            starts, stops = _covered_by_both(later_blocks, self._blocks_of_waiting(partners[overlapping]))
            self._waiting_blocks = [blocks for blocks in self._waiting_blocks if (blocks[2] > frontier).any()]
        has_bases = starts < stops
        positions, changes = steps_of(starts[has_bases].astype(np.int32), stops[has_bases].astype(np.int32))
        return DepthSteps(positions, -changes)

    def _blocks_of_waiting(self, read_numbers: Positions) -> _LabelledBlocks:
        """Each block is labelled with the index of its read in `read_numbers`."""
        labelled = []
        for blocks in self._waiting_blocks:
            firsts, lasts = blocks[0].searchsorted(read_numbers), blocks[0].searchsorted(read_numbers, "right")
            labels, index = expand_ranges(firsts, lasts)
            labelled.append(np.vstack([labels, blocks[1:, index]]))
        return np.hstack(labelled)


def reads_to_settle(rule: MateOverlap) -> float:
    """After about so many reads, an `OverlapCorrector` has the same reads waiting wherever in the file it began.

    Under `CLIPPED`, a read whose mate came before the beginning waits in its place, and must be forgotten in turn.
    """
    return READS_REMEMBERED * (2.25 if rule is MateOverlap.CLIPPED else 1.25)


def _blocks_of(mates: MateCandidates, reads: Positions) -> _LabelledBlocks:
    """Each block is labelled with the index of its read in `reads`."""
    firsts, starts, stops = mates.blocks
    labels, index = expand_ranges(firsts[reads], firsts[reads + 1])
    return np.stack([labels, starts[index], stops[index]])


def _covered_by_both(later: _LabelledBlocks, earlier: _LabelledBlocks) -> tuple[Positions, Positions]:
    """The starts and stops of what both reads of a pair cover. A label in the high bits keeps pairs apart."""
    pairs, starts, stops = np.hstack([later, earlier])
    starts, stops = np.sort(pairs << 32 | starts), np.sort(pairs << 32 | stops)
    # No read overlaps itself, so depth is 2 exactly where a block starts before the previous one stops.
    twice = starts[1:] < stops[:-1]
    return starts[1:][twice] & 0xFFFFFFFF, stops[:-1][twice] & 0xFFFFFFFF


def depth_runs(parts: Iterable[ContigDepth], rule: MateOverlap) -> Iterator[DepthRuns]:
    """Joins the parts of one input. What reaches past the frontier of one part is added to the next."""
    corrector = OverlapCorrector(rule)
    for contig, contig_parts in groupby(parts, key=lambda part: part.contig):
        builder = _RunBuilder(contig)
        for part in map(corrector.corrected, contig_parts):
            builder.add(part)
            yield from builder.runs_before(part.frontier)
        yield from builder.runs_before(END)


class _RunBuilder:
    """Holds a contig's steps beyond the start of the run that is still open."""

    def __init__(self, contig: int) -> None:
        self._contig = contig
        self._open_start = 0
        self._open_depth = 0
        self._pending: list[DepthSteps] = []
        self._spans = intervals.NONE

    def add(self, part: ContigDepth) -> None:
        self._pending.append(part.steps)
        self._spans = intervals.joined([self._spans, part.spans])

    def runs_before(self, frontier: int) -> Iterator[DepthRuns]:
        """The runs that end before the frontier. The one that reaches it stays open, so no run is ever cut in two."""
        halves = [steps.split(frontier) for steps in self._pending]
        positions, changes = sum_steps([before for before, _ in halves])
        self._pending = [after for _, after in halves if len(after.positions)]
        if len(self._pending) > _MOST_PENDING:
            self._pending = [sum_steps(self._pending)]
        last_edge = np.array([END] if frontier == END else [], np.int64)
        edges = np.concatenate([[self._open_start], positions, last_edge])
        depths = np.cumsum(np.concatenate([np.array([self._open_depth], np.int32), changes]), dtype=np.int32)
        self._open_start = int(edges[-1])
        self._open_depth = int(depths[-1])
        first = int(len(edges) > 1 and edges[0] == edges[1])  # a read at position 0 leaves no run before it
        if len(edges) > first + 1:
            spans = intervals.clipped(self._spans, 1, self._open_start)
            self._spans = intervals.clipped(self._spans, self._open_start + 1, END)
            yield DepthRuns(self._contig, edges[first:], depths[None, first : len(edges) - 1], spans)
