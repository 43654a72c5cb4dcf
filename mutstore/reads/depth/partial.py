"""The depth that one batch of reads adds: the pure function that runs on every slice."""

from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.intervals import Intervals
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import Batch, Flag
from mutstore.reads.depth import _blocks
from mutstore.reads.depth._names import Role
from mutstore.reads.depth.rules import FRAGMENT_REACH, DepthRules, Extent, Overlaps
from mutstore.reads.pileup.counts import Steps

_LAST_POSITION = np.iinfo(np.int32).max
_NO_STEPS = Steps(np.empty(0, np.int64), np.empty(0, np.int32))


class Blocks(NamedTuple):
    """Those of read i are the ones from firsts[i] up to firsts[i + 1]."""

    firsts: NDArray[np.int64]
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]


class Mates(NamedTuple):
    """The reads that may overlap their mates, which can only be settled in the order of the file."""

    names: NDArray[np.uint64]
    roles: NDArray[np.uint8]
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]
    blocks: Blocks


class ContigPart(NamedTuple):
    contig: int
    steps: Steps
    spans: Intervals
    frontier: int  # no block of a later read begins before this
    mates: Mates | None


class Partial(NamedTuple):
    parts: list[ContigPart]
    contigs: list[int]  # that have any record, counted or not
    places: tuple[int, int] | None  # of the first and the last record that has one
    fault: str | None


def partial_depth(rules: DepthRules, batch: Batch) -> Partial:
    batch = batch.where((batch.records["contig"] >= 0) & (batch.records["start"] >= 0))
    places = batch.places()
    if not len(places):
        return Partial([], [], None, None)
    if (backwards := places[1:] < places[:-1]).any():
        at = int(backwards.argmax())
        return Partial([], [], (int(places[at]), int(places[at + 1])), "order")
    contigs = (
        np.flatnonzero(np.diff(places >> 32, prepend=-1)) if places[0] >> 32 != places[-1] >> 32 else np.zeros(1, int)
    )
    parts, counted = [], _counted(rules, batch)
    for first, last in pairwise([*contigs.tolist(), len(places)]):
        own = batch._replace(records=batch.records[first:last]).where(counted[first:last])
        if len(own.records):
            parts.append(_part(rules, own))
    reaches_back = batch.records["start"] - batch.records["mate_start"] > FRAGMENT_REACH
    fault = "fragment" if rules.extent is Extent.FRAGMENT and (counted & reaches_back).any() else None
    return Partial(parts, (places[contigs] >> 32).tolist(), (int(places[0]), int(places[-1])), fault)


def _counted(rules: DepthRules, batch: Batch) -> NDArray[np.bool_]:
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
    if rules.extent is Extent.FRAGMENT:
        counted &= batch.has(Flag.PROPER_PAIR) & ~batch.has(Flag.SECOND | Flag.SUPPLEMENTARY)
        counted &= (records["mate_start"] >= 0) & (records["mate_contig"] == records["contig"])
    if rules.region:
        contig, start, stop = rules.region
        counted &= (
            (records["contig"] == contig) & (records["start"] < np.int64(stop)) & (_ends(batch) > np.int64(start))
        )
    return counted


def _ends(batch: Batch) -> NDArray[np.int32]:
    """As htslib has them: a read that is unmapped, or aligns no base, takes up one position."""
    starts, stops = batch.records["start"], batch.records["stop"]
    return np.where((stops == starts) | batch.has(Flag.UNMAPPED), np.minimum(starts, _LAST_POSITION - 1) + 1, stops)


def _part(rules: DepthRules, batch: Batch) -> ContigPart:
    records, ends = batch.records, _ends(batch)
    starts = np.ascontiguousarray(records["start"])
    frontier = int(starts[-1])
    if rules.extent is Extent.SPAN:
        blocks = starts, ends
    elif rules.extent is Extent.FRAGMENT:
        left = np.minimum(starts, records["mate_start"])
        right = np.minimum(left + np.abs(records["template_length"].astype(np.int64)), _LAST_POSITION)
        blocks, frontier = (left, right.astype(np.int32)), frontier - FRAGMENT_REACH
    else:
        blocks = _blocks_of(rules, batch)[1:]
    reach = np.maximum.accumulate(ends)
    breaks = np.flatnonzero(starts[1:] > reach[:-1])
    spans = np.column_stack([starts[np.append(0, breaks + 1)].astype(np.int64) + 1, reach[np.append(breaks, -1)]])
    mates = None if rules.overlaps is Overlaps.TWICE else _mates(rules, batch, ends)
    return ContigPart(int(records["contig"][0]), steps_of(*blocks), spans, frontier, mates)


def steps_of(starts: NDArray[Any], stops: NDArray[Any]) -> Steps:
    return Steps(*_blocks.steps_between(np.sort(starts), np.sort(stops)))


def added(several: list[Steps]) -> Steps:
    by_size = sorted((steps for steps in several if len(steps.positions)), key=lambda steps: len(steps.positions))
    return reduce(lambda these, those: Steps(*_blocks.added_steps(*these, *those)), by_size or [_NO_STEPS])


def _blocks_of(rules: DepthRules, batch: Batch) -> Blocks:
    deletions = rules.extent is Extent.WITH_DELETIONS
    return Blocks(*_blocks.blocks_of(batch.data, batch.records, min(rules.min_base_quality, 256), deletions))


def _mates(rules: DepthRules, batch: Batch, ends: NDArray[np.int32]) -> Mates:
    records = batch.records
    starts, mate_starts, near = records["start"], records["mate_start"], records["mate_contig"] == records["contig"]
    if rules.overlaps is Overlaps.CLIPPED:
        chosen = batch.has(Flag.PAIRED) & ~batch.has(Flag.MATE_UNMAPPED)
        roles = np.where((mate_starts == -1) | (near & (mate_starts <= ends)), Role.TAKES_OR_WAITS, Role.TAKES)
    else:
        ahead = near & (ends > mate_starts) & (starts <= mate_starts)
        chosen = batch.has(Flag.PROPER_PAIR) & ~batch.has(Flag.SUPPLEMENTARY)
        roles = np.where(ahead, np.where(starts < mate_starts, Role.WAITS, Role.TAKES_OR_WAITS), Role.TAKES)
    batch = batch.where(chosen)
    names = _records.name_hashes(batch.data, batch.records)
    return Mates(names, roles[chosen].astype(np.uint8), starts[chosen], ends[chosen], _blocks_of(rules, batch))
