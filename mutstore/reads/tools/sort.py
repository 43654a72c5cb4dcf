"""Puts reads in the order of the reference. Those at one position keep their order."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket, SentParcels
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.tools.headers import with_order
from mutstore.reads.tools.stage import ReadStage, pack_records, unchanged, unpack_records

_MARKS_IN_SPLIT = 16
_UNPLACED = 1 << 62


def sort_by_position(stage: ReadStage) -> ReadStage:
    """One pass learns where the reads lie, and another, unless they are in order already, sends each to its split."""
    stage, header = stage.kept(), with_order(stage.header, "coordinate")
    marks = list(stage.map(_marks))
    edges = [edge for _, _, own in marks for edge in own]
    if edges == sorted(edges):
        return stage.then(unchanged, header)
    # A bound is a place and a split, so that a pile of reads at one place is cut up too.
    places = np.concatenate([own for own, _, _ in marks])
    splits = np.concatenate([np.full(len(own), number) for number, (own, _, _) in enumerate(marks)])
    weights = np.concatenate([np.full(len(own), size / max(len(own), 1)) for own, size, _ in marks])
    order = np.lexsort((splits, places))
    chosen = order[np.flatnonzero(np.diff(np.cumsum(weights[order]) // max(stage.run.split_size, 1 << 12))) + 1]
    shuffled = stage.shuffle(partial(_sent, places[chosen], splits[chosen]), len(chosen) + 1)
    return ReadStage(stage.run, header, lambda: shuffled, partial(_sorted, len(header.contigs)), int(weights.sum()))


def _places(batch: ReadBatch) -> NDArray[np.int64]:
    return np.where(batch.records["contig"] < 0, _UNPLACED, batch.places() + 1)


def _marks(batch: ReadBatch) -> tuple[NDArray[np.int64], int, list[int]]:
    """A sample of the places, the bytes that it stands for, and places that rise if the batch is sorted.

    The sample is by row: the same ranks of shuffled splits would all lie at the same few places.
    """
    places = _places(batch)
    rows = np.linspace(0, len(places) - 1, min(len(places), _MARKS_IN_SPLIT)).astype(np.int64)
    edges = places[rows].tolist() if (np.diff(places) >= 0).all() else [1, 0]
    return places[rows], int(batch.records["size"].sum()), edges


def _sent(bounds: NDArray[np.int64], splits: NDArray[np.int64], number: int, batch: ReadBatch) -> SentParcels[None]:
    places = _places(batch)
    order = np.argsort(places, kind="stable")
    cuts = np.searchsorted(places[order], bounds + (number < splits))
    parts = enumerate(np.split(batch.records[order], cuts))
    return SentParcels(None, {n: pack_records(ReadBatch(batch.data, own).to_bytes()) for n, own in parts if len(own)})


def _sorted(contigs: int, bucket: Bucket) -> ReadBatch:
    batch = unpack_records(contigs, bucket)
    return batch._replace(records=batch.records[np.argsort(_places(batch), kind="stable")])
