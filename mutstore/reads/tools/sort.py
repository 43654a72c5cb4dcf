"""Sorts reads by position, as `samtools sort` does. Reads at one position keep their order.

A first pass samples the positions of each split. From the samples come bounds that cut the genome into buckets of
about a split's size. A second pass sends each read to its bucket, and each bucket is sorted when it is read.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket, SentParcels
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.tools.headers import with_order
from mutstore.reads.tools.stage import ReadStage, pack_records, unchanged, unpack_records

SAMPLES_IN_SPLIT = 16
SMALLEST_BUCKET = 1 << 12  # bytes of records

_UNPLACED = 1 << 62  # the key of a read on no contig, which sorts last


class _SplitSample(NamedTuple):
    keys: NDArray[np.int64]  # of evenly spaced rows, the first and the last included
    size: int  # bytes of all the split's records
    is_sorted: bool


def sort_by_position(stage: ReadStage) -> ReadStage:
    """If the first pass finds the reads in order already, only the header changes."""
    stage = stage.kept()
    header = with_order(stage.header, "coordinate")
    samples = list(stage.map(_sample_split))
    keys = np.concatenate([np.empty(0, np.int64), *(sample.keys for sample in samples)])
    if all(sample.is_sorted for sample in samples) and (np.diff(keys) >= 0).all():
        return stage.then(unchanged, header)

    # A bound is a key and a split's number, so that a pile of reads at one position is cut up too.
    counts = [len(sample.keys) for sample in samples]
    splits = np.repeat(np.arange(len(samples)), counts)
    weights = np.repeat([sample.size / max(len(sample.keys), 1) for sample in samples], counts)
    order = np.lexsort((splits, keys))
    buckets = np.cumsum(weights[order]) // max(stage.run.split_size, SMALLEST_BUCKET)
    bounds = order[np.flatnonzero(np.diff(buckets)) + 1]
    shuffled = stage.shuffle(partial(_send_by_position, keys[bounds], splits[bounds]), len(bounds) + 1)
    batch = partial(_sorted_bucket, len(header.contigs))
    return ReadStage(stage.run, header, lambda: shuffled, batch, int(weights.sum()))


def _sort_keys(batch: ReadBatch) -> NDArray[np.int64]:
    return np.where(batch.records["contig"] < 0, _UNPLACED, batch.places() + 1)


def _sample_split(batch: ReadBatch) -> _SplitSample:
    """It samples by row and not by rank. In a shuffled file, the same ranks of all splits lie close together."""
    keys = _sort_keys(batch)
    rows = np.linspace(0, len(keys) - 1, min(len(keys), SAMPLES_IN_SPLIT)).astype(np.int64)
    return _SplitSample(keys[rows], int(batch.records["size"].sum()), bool((np.diff(keys) >= 0).all()))


def _send_by_position(
    bound_keys: NDArray[np.int64], bound_splits: NDArray[np.int64], split: int, batch: ReadBatch
) -> SentParcels[None]:
    keys = _sort_keys(batch)
    order = np.argsort(keys, kind="stable")
    # Reads with exactly a bound's key stay below it if their split precedes the bound's.
    cuts = np.searchsorted(keys[order], bound_keys + (split < bound_splits))
    parcels = {
        bucket: pack_records(ReadBatch(batch.data, records).to_bytes())
        for bucket, records in enumerate(np.split(batch.records[order], cuts))
        if len(records)
    }
    return SentParcels(None, parcels)


def _sorted_bucket(contigs: int, bucket: Bucket) -> ReadBatch:
    batch = unpack_records(contigs, bucket)
    return batch._replace(records=batch.records[np.argsort(_sort_keys(batch), kind="stable")])
