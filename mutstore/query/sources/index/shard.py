"""All the blocks of one space."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.calls import ROUNDING, Call, Calls
from mutstore.genome.mutation import Mutation
from mutstore.query.selection import Selection
from mutstore.query.sources.index._tally import Sites, tally_calls
from mutstore.query.sources.index.block import Block, alleles_of
from mutstore.query.sources.index.tiles import Tile


class Cells(NamedTuple):
    """Where each entry is counted."""

    of_entry: NDArray[np.int32]  # -1 for nowhere
    totals: NDArray[np.int32]


class Shard:
    def __init__(self, tiles: Sequence[Tile]) -> None:
        self.tiles = tiles
        self._blocks = [Block(tile) for tile in tiles]

    @cached_property
    def every(self) -> tuple[Calls, NDArray[np.int64]]:
        """Each allele that any entry has a call of, in order of position, and how many have."""
        calls = Calls.joined([block.alleles() for block in self._blocks]).renumbered()
        codes, groups = np.unique(calls.codes(), return_inverse=True)
        holders = np.concatenate([np.empty(0), *(block.holders() for block in self._blocks)])
        return alleles_of(codes, calls.insertions), np.bincount(groups, holders, len(codes)).astype(np.int64)

    def has_any(self, alleles: Sequence[Mutation]) -> bool:
        calls = Calls.of(map(Call, alleles))
        codes = calls.codes()
        return any((block.rows_of(codes, calls.insertions) >= 0).any() for block in self._blocks if alleles)

    def calls(self, alleles: Sequence[Mutation]) -> list[tuple[NDArray[np.intp], NDArray[np.float64]]]:
        """Entries and their fractions, in parts."""
        calls = Calls.of(map(Call, alleles))
        codes = calls.codes()
        rows = ((block, row) for block in self._blocks for row in block.rows_of(codes, calls.insertions).tolist())
        return [block.calls_in(row) for block, row in rows if row >= 0]

    def unread_at(self, start: int, stop: int) -> list[NDArray[np.intp]]:
        return [block.unread_at(start, stop) for block in self._blocks]

    def read_counts(self, starts: NDArray[np.int64], stops: NDArray[np.int64], cells: Cells) -> NDArray[np.int32]:
        """For each span, in order of start, how many of each cell were read over all of it."""
        steps = np.zeros((len(starts) + 1, len(cells.totals)), np.int32)
        if steps[1:].size:
            sites = Sites(starts, stops)
            for block in self._blocks:
                sites.tally_unread(block.arrays, cells.of_entry[block.first : block.stop], steps)
        return cells.totals - np.cumsum(steps[:-1], axis=0, dtype=np.int32)

    def counts(self, alleles: Calls, read: NDArray[np.int32], cells: Cells, selection: Selection) -> NDArray[np.int32]:
        """Count, covered and mixed, each by allele and cell. `read` is the `read_counts` of their sites."""
        out = np.zeros((3, *read.shape), np.int32)
        out[1] = read
        codes, least = alleles.codes(), selection.min_fraction - ROUNDING
        for block in self._blocks if out.size else ():
            rows, own = block.rows_of(codes, alleles.insertions), cells.of_entry[block.first : block.stop]
            tally_calls(block.arrays, rows, own, least, selection.include_mixed, out)
        return out
