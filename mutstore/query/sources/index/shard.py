"""The index's calls: who holds each allele, and who was unread where.

A *block* has that for up to 65,536 entries along one stretch of sequence, and a *shard* is all the blocks of a stretch.
Most calls are *plain*: of fraction 1, at a site that was read. For them a block keeps only the entry, in two bytes.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.calls import CALL, ROUNDING, Call, Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.query.classify import CarrierRule
from mutstore.query.sources.index._tally import Sites, tally_calls
from mutstore.query.sources.index.tiles import Tile, packed, unpacked

SHALLOW = -1.0  # stands for the fraction of a call that is too shallow for the question, or could be an error

_ALLELE = np.uint64((1 << 31) - 1)


class BlockRows(NamedTuple):
    """Calls and unread stretches, each with its entry counted from the block's first, in order of entry."""

    calls: Calls
    call_owners: NDArray[Any]
    unread: Intervals
    unread_owners: NDArray[Any]


def block_tile(first: int, stop: int, rows: BlockRows) -> Tile:
    calls, unread = rows.calls.renumbered(), rows.unread
    # Samples laid end to end, so that one search finds each call among its own sample's stretches.
    offsets, unread_offsets = (o.astype(np.int64) << 32 for o in (rows.call_owners, rows.unread_owners))
    begun = (unread_offsets + unread[:, 0]).searchsorted(offsets + calls.stops(), "right")
    read = begun == (unread_offsets + unread[:, 1]).searchsorted(offsets + calls.table["position"])
    codes = calls.codes()
    order = np.argsort(codes, kind="stable")
    codes, owners = codes[order], rows.call_owners.astype(np.uint16)[order]
    fractions, read = calls.table["fraction"][order], read[order]
    distinct, plain = codes[np.diff(codes, prepend=~codes[:1]) != 0], (fractions == 1) & read
    arrays = {
        "codes": distinct,
        "insertions": packed(calls.insertions),
        "plain_offsets": _offsets(codes[plain], distinct),
        "plain_owners": owners[plain],
        "other_offsets": _offsets(codes[~plain], distinct),
        "other_owners": owners[~plain],
        "other_fractions": fractions[~plain],
        "other_read": read[~plain].view(np.uint8),
        "unread_owners": rows.unread_owners.astype(np.uint16),
        "unread_starts": unread[:, 0].astype(np.uint32),
        "unread_stops": unread[:, 1].astype(np.uint32),
    }
    return Tile(first, stop, arrays)


def merge_blocks(left: Tile, right: Tile) -> Tile:
    ours, theirs = CallBlock(left).rows_by_entry(), CallBlock(right).rows_by_entry()
    shift = right.first - left.first
    return block_tile(
        left.first,
        right.stop,
        BlockRows(
            Calls.joined([ours.calls, theirs.calls]),
            np.concatenate([ours.call_owners, theirs.call_owners + shift]),
            np.concatenate([ours.unread, theirs.unread]),
            np.concatenate([ours.unread_owners, theirs.unread_owners + shift]),
        ),
    )


def _offsets(codes: NDArray[np.uint64], distinct: NDArray[np.uint64]) -> NDArray[np.uint32]:
    return np.append(codes.searchsorted(distinct), len(codes)).astype(np.uint32)


def alleles_of(codes: NDArray[np.uint64], insertions: Sequence[str]) -> Calls:
    """The inverse of `Calls.codes`."""
    table = np.zeros(len(codes), CALL)
    table["position"], table["kind"], table["allele"] = codes >> 33, codes >> 31 & 3, codes & _ALLELE
    return Calls(table, tuple(insertions))


class CallBlock:
    def __init__(self, tile: Tile) -> None:
        self.first, self.stop, self.arrays = tile

    @cached_property
    def insertions(self) -> list[str]:
        insertions: list[str] = unpacked(self.arrays["insertions"])
        return insertions

    def alleles(self) -> Calls:
        return alleles_of(self.arrays["codes"], self.insertions)

    def holders(self) -> NDArray[np.uint32]:
        """How many entries have a call of each allele."""
        return np.asarray(np.diff(self.arrays["plain_offsets"]) + np.diff(self.arrays["other_offsets"]))

    def rows_of(self, codes: NDArray[np.uint64], insertions: Sequence[str]) -> NDArray[np.intp]:
        """Where this block has each allele, or -1. Each numbers its inserted sequences in its own way."""
        stored = self.arrays["codes"]
        if not len(stored):
            return np.full(len(codes), -1)
        if insertions:
            inserted = np.flatnonzero(codes >> 31 & 3 == MutationKind.INS)
            numbers = [self._number_of(insertions[number]) for number in (codes[inserted] & _ALLELE).tolist()]
            codes = codes.copy()
            codes[inserted] = codes[inserted] & ~_ALLELE | np.array(numbers, np.uint64)
        rows = stored.searchsorted(codes)
        return np.where(stored.take(rows, mode="clip") == codes, rows, -1)

    def calls_in(self, row: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The entries that have one allele, and their fractions."""
        arrays = self.arrays
        plain, other = (slice(*arrays[name][row : row + 2].tolist()) for name in ("plain_offsets", "other_offsets"))
        owners = np.concatenate([arrays["plain_owners"][plain], arrays["other_owners"][other]], dtype=np.intp)
        fractions = np.concatenate([np.ones(plain.stop - plain.start), arrays["other_fractions"][other]])
        return owners + self.first, fractions

    def unread_at(self, start: int, stop: int) -> NDArray[np.intp]:
        return np.asarray(self.arrays["unread_owners"][self._touching(start, stop)].astype(np.intp) + self.first)

    def unread_stretches(self, start: int, stop: int) -> NDArray[np.intp]:
        """Three rows: the entry, start and stop of each stretch that touches these positions."""
        touching = np.flatnonzero(self._touching(start, stop))
        rows = np.array([self.arrays[f"unread_{name}"][touching] for name in ("owners", "starts", "stops")], np.intp)
        rows[0] += self.first
        return rows

    def rows_by_entry(self) -> BlockRows:
        arrays, numbers = self.arrays, np.arange(len(self.arrays["codes"]))
        rows = [np.repeat(numbers, np.diff(arrays[name])) for name in ("plain_offsets", "other_offsets")]
        owners = np.concatenate([arrays["plain_owners"], arrays["other_owners"]])
        calls = self.alleles().where(np.concatenate(rows))
        calls.table["fraction"] = np.concatenate([np.ones(len(rows[0])), arrays["other_fractions"]])
        unread = np.column_stack([arrays["unread_starts"], arrays["unread_stops"]]).astype(np.int64)
        order = np.argsort(owners, kind="stable")
        return BlockRows(calls.where(order), owners[order], unread, arrays["unread_owners"])

    def _touching(self, start: int, stop: int) -> NDArray[np.bool_]:
        return np.asarray((self.arrays["unread_starts"] <= stop) & (self.arrays["unread_stops"] >= start))

    def _number_of(self, bases: str) -> int:
        number = bisect_left(self.insertions, bases)
        return number if self.insertions[number : number + 1] == [bases] else len(self.insertions)


class EntryCells(NamedTuple):
    """Where each entry is counted."""

    of_entry: NDArray[np.int32]  # -1 for nowhere
    totals: NDArray[np.int32]


class Shard:
    def __init__(self, tiles: Sequence[Tile]) -> None:
        self.tiles = tiles
        self._blocks = [CallBlock(tile) for tile in tiles]
        self.memo: dict[str, Any] = {}  # what callers derive from the blocks, which then leaves memory with them

    @cached_property
    def allele_list(self) -> tuple[Calls, NDArray[np.int64]]:
        """Each allele that any entry has a call of, in order of position, and how many have."""
        calls = Calls.joined([block.alleles() for block in self._blocks]).renumbered()
        codes, groups = np.unique(calls.codes(), return_inverse=True)
        holders = np.concatenate([np.empty(0), *(block.holders() for block in self._blocks)])
        return alleles_of(codes, calls.insertions), np.bincount(groups, holders, len(codes)).astype(np.int64)

    @cached_property
    def positions(self) -> NDArray[np.int64]:
        """Of each allele in `allele_list`."""
        return np.asarray(self.allele_list[0].table["position"], np.int64)

    @cached_property
    def _deletions(self) -> tuple[Calls, NDArray[np.int64]]:
        alleles = self.allele_list[0]
        deletions = alleles.where(alleles.table["kind"] == MutationKind.DEL)
        return deletions, deletions.stops()

    def deletions_over(self, contig: str, start: int, stop: int) -> list[Mutation]:
        deletions, stops = self._deletions
        touching = deletions.where((deletions.table["position"] <= stop) & (stops >= start))
        return [call.mutation for call in touching.on(contig)]

    def has_any(self, alleles: Sequence[Mutation]) -> bool:
        calls = Calls.of(map(Call, alleles))
        codes = calls.codes()
        return any((block.rows_of(codes, calls.insertions) >= 0).any() for block in self._blocks if alleles)

    def calls(self, alleles: Sequence[Mutation]) -> list[tuple[NDArray[np.intp], NDArray[np.float64]]]:
        """Entries and their fractions, in parts."""
        return [part for parts in self.calls_of_each(alleles) for part in parts]

    def calls_of_each(self, alleles: Sequence[Mutation]) -> list[list[tuple[NDArray[np.intp], NDArray[np.float64]]]]:
        calls = Calls.of(map(Call, alleles))
        codes = calls.codes()
        rows = [(block, block.rows_of(codes, calls.insertions).tolist()) for block in self._blocks]
        return [[block.calls_in(own[n]) for block, own in rows if own[n] >= 0] for n in range(len(alleles))]

    def unread_at(self, start: int, stop: int) -> list[NDArray[np.intp]]:
        return [block.unread_at(start, stop) for block in self._blocks]

    def unread_stretches(self, start: int, stop: int) -> list[NDArray[np.intp]]:
        return [block.unread_stretches(start, stop) for block in self._blocks]

    def read_counts(self, starts: NDArray[np.int64], stops: NDArray[np.int64], cells: EntryCells) -> NDArray[np.int32]:
        """For each span, in order of start, how many of each cell were read over all of it."""
        steps = np.zeros((len(starts) + 1, len(cells.totals)), np.int32)
        if steps[1:].size:
            sites = Sites(starts, stops)
            for block in self._blocks:
                sites.tally_unread(block.arrays, cells.of_entry[block.first : block.stop], steps)
        return cells.totals - np.cumsum(steps[:-1], axis=0, dtype=np.int32)

    def counts(
        self, alleles: Calls, read: NDArray[np.int32], cells: EntryCells, rule: CarrierRule
    ) -> NDArray[np.int32]:
        """Count, covered and mixed, each by allele and cell. `read` is the `read_counts` of their sites."""
        out = np.zeros((3, *read.shape), np.int32)
        out[1] = read
        codes, least = alleles.codes(), rule.min_fraction - ROUNDING
        for block in self._blocks if out.size else ():
            rows, block_cells = block.rows_of(codes, alleles.insertions), cells.of_entry[block.first : block.stop]
            tally_calls(block.arrays, rows, block_cells, least, rule.include_mixed, out)
        return out
