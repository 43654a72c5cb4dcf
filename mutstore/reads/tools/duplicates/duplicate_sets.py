"""Decides within each *set*, the candidates that share a key: which one is kept, and which are optical duplicates.

marking.py explains the steps and their words.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket, SentParcels
from mutstore.reads.tools.duplicates import _sets
from mutstore.reads.tools.duplicates.metrics import SetSizes, set_sizes
from mutstore.reads.tools.duplicates.parcels import (
    KEPT,
    OPTICAL,
    RecordArray,
    concatenate_rows,
    read_bucket,
    select_rows,
    verdict_parcels,
)

LARGEST_OPTICAL_SET = 300_000  # pairs on one side of a set; as in Picard, a larger one gets no optical duplicates
ROWS_AT_ONCE = 500_000
_NO_TILE = -1


class _DuplicateSets(NamedTuple):
    """Candidates grouped into sets. The arrays have an element for each row, except `side_sizes`."""

    rows: RecordArray
    sets: _sets.Sets
    is_best: NDArray[np.bool_]
    is_pair: NDArray[np.bool_]
    sides: NDArray[np.int64]  # each row's side: a number for its set and the strand of its read 1
    side_sizes: NDArray[np.int64]  # how many candidates each side has

    @staticmethod
    def of(rows: RecordArray) -> "_DuplicateSets":
        sets = _sets.Sets(rows)
        sides = sets.best.astype(np.int64) * 2 + rows["side"]
        sizes = np.bincount(sides, rows["weight"], 2 * len(rows)).astype(np.int64)
        is_best = sets.best == np.arange(len(rows))
        return _DuplicateSets(rows, sets, is_best, rows["other_end"] != _sets.NO_END, sides, sizes)

    def may_be_optical(self) -> NDArray[np.bool_]:
        is_small = self.side_sizes[self.sides] <= LARGEST_OPTICAL_SET
        return np.asarray(self.is_pair & is_small & (self.rows["tile"] != _NO_TILE))


def choose_among_duplicates(distance: int, _: int, buckets: tuple[Bucket, Bucket]) -> SentParcels[SetSizes]:
    """Sends verdicts only for kept and optical candidates. Any other is a duplicate, so a huge set sends few."""
    candidates, paired_ends = buckets
    grouped = _DuplicateSets.of(_read_candidates(candidates))
    rows, best = grouped.rows, grouped.sets.best
    is_kept = grouped.is_best.copy()
    if not grouped.is_pair.all():  # no fragment is kept where a paired read has the same end
        for ends in read_bucket(paired_ends, _sets.PAIRED_END, ROWS_AT_ONCE):
            is_kept[grouped.sets.fragments_at(ends)] = False
    is_optical = _find_optical(grouped, distance)
    pair_sets = grouped.is_best & grouped.is_pair
    sizes = (grouped.side_sizes[::2] + grouped.side_sizes[1::2])[pair_sets]
    summary = set_sizes(sizes, np.bincount(best[is_optical], minlength=len(rows))[pair_sets])
    summary.optical_by_library.update(rows["library"][is_optical].tolist())
    is_spared = is_kept | is_optical
    verdicts = np.where(is_kept, KEPT, OPTICAL)
    return SentParcels(summary, verdict_parcels(rows["part"][is_spared], rows["row"][is_spared], verdicts[is_spared]))


def _read_candidates(bucket: Bucket) -> RecordArray:
    """A deep amplicon puts any number of candidates under one key, so they are thinned as they arrive."""
    tables: list[RecordArray] = []
    limit = 2 * ROWS_AT_ONCE
    for table in read_bucket(bucket, _sets.CANDIDATE, ROWS_AT_ONCE):
        tables.append(table)
        if sum(map(len, tables)) > limit:
            tables = [concatenate_rows(tables)]  # frees the pieces before the next step
            tables = [_thinned(_DuplicateSets.of(tables[0]))]
            limit = max(limit, len(tables[0]) * 3 // 2)
    return concatenate_rows(tables)


def _thinned(grouped: _DuplicateSets) -> RecordArray:
    """Merges the rows that can only be plain duplicates into one for each side, whose weight counts them all."""
    rows = grouped.rows
    stays = grouped.is_best | grouped.may_be_optical()
    plain = np.flatnonzero(~stays)
    sides = grouped.sides[plain]
    stand_ins = np.empty(len(grouped.side_sizes), np.int64)
    stand_ins[sides] = plain
    weights = np.bincount(sides, rows["weight"][plain])
    used = np.flatnonzero(weights)
    rows["weight"][stand_ins[used]] = weights[used]
    stays[stand_ins[used]] = True
    return select_rows(rows, stays)


def _find_optical(grouped: _DuplicateSets, distance: int) -> NDArray[np.bool_]:
    """Which rows are optical duplicates: of one side, read group and tile, and within `distance` pixels in a chain."""
    order = np.flatnonzero(grouped.may_be_optical() & (grouped.side_sizes[grouped.sides] > 1))
    rows = grouped.rows
    area = (rows["tile"], rows["group"], grouped.sides)
    order = order[np.lexsort([column[order] for column in (rows["index"], rows["y"], rows["x"], *area)])]
    begins_area = np.zeros(len(order), np.bool_)
    for column in area:
        begins_area[1:] |= np.diff(column[order]) != 0
    firsts = _sets.clusters(np.cumsum(begins_area, dtype=np.int32), rows["x"][order], rows["y"][order], distance)
    # One row of each cluster is not optical: the set's kept candidate if it is there, and otherwise the first.
    exempt = np.arange(len(order))
    kept = np.flatnonzero(grouped.is_best[order])
    exempt[firsts[kept]] = kept
    is_optical = np.zeros(len(rows), np.bool_)
    is_optical[order] = exempt[firsts] != np.arange(len(order))
    return is_optical
