"""Decides among the pairs and fragments that share a key: which is kept, and which are optical duplicates."""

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

LARGEST_OPTICAL_SET = 300_000  # pairs with read 1 on one strand
ROWS_AT_ONCE = 500_000
_NOWHERE = -1


class _DuplicateSets(NamedTuple):
    rows: RecordArray
    sets: _sets.Sets
    is_best: NDArray[np.bool_]
    is_pair: NDArray[np.bool_]
    sides: NDArray[np.int64]  # a number for each row's set and strand of read 1
    side_sizes: NDArray[np.int64]  # by that number

    @staticmethod
    def of(rows: RecordArray) -> "_DuplicateSets":
        sets = _sets.Sets(rows)
        sides = sets.best.astype(np.int64) * 2 + rows["side"]
        sizes = np.bincount(sides, rows["weight"], 2 * len(rows)).astype(np.int64)
        is_best = sets.best == np.arange(len(rows))
        return _DuplicateSets(rows, sets, is_best, rows["other_end"] != _sets.NO_END, sides, sizes)

    def may_be_optical(self) -> NDArray[np.bool_]:
        is_small = self.side_sizes[self.sides] <= LARGEST_OPTICAL_SET
        return np.asarray(self.is_pair & is_small & (self.rows["tile"] != _NOWHERE))


def choose_among_duplicates(distance: int, _: int, buckets: tuple[Bucket, Bucket]) -> SentParcels[SetSizes]:
    """Names the kept and the optical candidates. The others go unnamed, so a set of any size has few verdicts."""
    candidates, paired_ends = buckets
    grouped = _DuplicateSets.of(_gathered(candidates))
    rows, best = grouped.rows, grouped.sets.best
    is_kept = grouped.is_best.copy()
    if not grouped.is_pair.all():
        for ends in read_bucket(paired_ends, _sets.PAIRED_END, ROWS_AT_ONCE):
            is_kept[grouped.sets.fragments_at(ends)] = False
    is_optical = _optical(grouped, distance)
    pair_sets = grouped.is_best & grouped.is_pair
    sizes = (grouped.side_sizes[::2] + grouped.side_sizes[1::2])[pair_sets]
    summary = set_sizes(sizes, np.bincount(best[is_optical], minlength=len(rows))[pair_sets])
    summary.optical_by_library.update(rows["library"][is_optical].tolist())
    named = is_kept | is_optical
    return SentParcels(
        summary, verdict_parcels(rows["part"][named], rows["row"][named], np.where(is_kept, KEPT, OPTICAL)[named])
    )


def _gathered(bucket: Bucket) -> RecordArray:
    """A deep amplicon puts any number of candidates under one key, so they are thinned as they arrive."""
    held: list[RecordArray] = []
    limit = 2 * ROWS_AT_ONCE
    for table in read_bucket(bucket, _sets.CANDIDATE, ROWS_AT_ONCE):
        held.append(table)
        if sum(map(len, held)) > limit:
            held = [concatenate_rows(held)]
            held = [_thinned(_DuplicateSets.of(held[0]))]
            limit = max(limit, len(held[0]) * 3 // 2)
    return concatenate_rows(held)


def _thinned(grouped: _DuplicateSets) -> RecordArray:
    """Of the rows that can only be plain duplicates, one for each side of a set stays, with the weight of them all."""
    rows, stays = grouped.rows, grouped.is_best | grouped.may_be_optical()
    plain = np.flatnonzero(~stays)
    sides = grouped.sides[plain]
    heirs = np.empty(len(grouped.side_sizes), np.int64)
    heirs[sides] = plain
    weights = np.bincount(sides, rows["weight"][plain])
    used = np.flatnonzero(weights)
    rows["weight"][heirs[used]], stays[heirs[used]] = weights[used], True
    return select_rows(rows, stays)


def _optical(grouped: _DuplicateSets, distance: int) -> NDArray[np.bool_]:
    at = np.flatnonzero(grouped.may_be_optical() & (grouped.side_sizes[grouped.sides] > 1))
    rows = grouped.rows
    area = (rows["tile"], rows["group"], grouped.sides)
    at = at[np.lexsort([column[at] for column in (rows["index"], rows["y"], rows["x"], *area)])]
    begins_area = np.zeros(len(at), np.bool_)
    for column in area:
        begins_area[1:] |= np.diff(column[at]) != 0
    firsts = _sets.clusters(np.cumsum(begins_area, dtype=np.int32), rows["x"][at], rows["y"][at], distance)
    exempt, kept = np.arange(len(at)), np.flatnonzero(grouped.is_best[at])
    exempt[firsts[kept]] = kept
    is_optical = np.zeros(len(rows), np.bool_)
    is_optical[at] = exempt[firsts] != np.arange(len(at))
    return is_optical
