"""Sorts and groups reads by a user's key function. Reads with equal keys keep their order.

It works as sort.py does, but the key is a user's Python. So it is called once for each read, and its value travels
with the record through the shuffle.
"""

import pickle
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
import zstandard

from mutstore.engine.shuffle import Bucket, SentParcels, ShuffleBuckets
from mutstore.errors import UsageError
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.tools.headers import with_order
from mutstore.reads.tools.read import Read, contig_names, reads_of, records_of
from mutstore.reads.tools.sort import SAMPLES_IN_SPLIT, SMALLEST_BUCKET
from mutstore.reads.tools.stage import ReadStage
from mutstore.reads.tools.user_functions import apply_to_reads

Key = Callable[[Read], Any]
Rank = tuple[Any, ...]
Group = tuple[Any, list[Read]]
_Row = tuple[Rank, Any, bytes]  # a key's rank, the key, and the record


def _rank(key: Any) -> Rank:
    """The key in a form that compares with any other. Numbers come first, then text, bytes, tuples and None."""
    if isinstance(key, str):
        return 1, key
    if isinstance(key, int | Real | np.bool_) and key == key:  # not NaN
        return 0, key
    if isinstance(key, bytes):
        return 2, key
    if isinstance(key, tuple):
        return 3, tuple(map(_rank, key))
    if key is None:
        return (4,)
    raise UsageError(f"a key must be a number, text, bytes, None or a tuple of these, not {key!r:.60}")


def sorted_by(stage: ReadStage, key: Key, order: str = "unsorted") -> ReadStage:
    shuffled = _shuffle_by_key(stage, key, whole_groups=False)
    header = with_order(stage.header, order)
    batch = partial(_batch_of_bucket, len(header.contigs))
    return ReadStage(stage.run, header, lambda: shuffled, batch, stage.size, releases_gil=False)


def groups(stage: ReadStage, key: Key) -> Iterator[Group]:
    for bucket in _shuffle_by_key(stage, key, whole_groups=True):
        yield from _groups_in(contig_names(stage.header), bucket)


def mapped_groups(stage: ReadStage, key: Key, function: Callable[[Any, list[Read]], Any]) -> ReadStage:
    """The reads that `function(key, reads)` returns for each group."""
    shuffled = _shuffle_by_key(stage, key, whole_groups=True)
    header = with_order(stage.header, "unsorted")
    batch = partial(_map_groups_in, function, contig_names(header))
    return ReadStage(stage.run, header, lambda: shuffled, batch, stage.size, releases_gil=False, is_costly=True)


def counts_by(stage: ReadStage, key: Key) -> dict[Any, int]:
    total: Counter[Any] = Counter()
    for counts in stage.map(partial(_count_split, key, contig_names(stage.header)), releases_gil=False):
        total.update(counts)
    return {value: total[value] for value in sorted(total, key=_rank)}


def _count_split(key: Key, contigs: tuple[str, ...], batch: ReadBatch) -> Counter[Any]:
    return Counter(value for _, value, _ in apply_to_reads(partial(_row, key), contigs, batch))


def _shuffle_by_key(stage: ReadStage, key: Key, whole_groups: bool) -> ShuffleBuckets[None]:
    """Buckets of rising keys, each of about a split's size. Unless groups stay whole, a common key fills several."""
    run = stage.run
    keyed = stage.shuffle(partial(_key_split, key, contig_names(stage.header)), None, releases_gil=False)
    samples = []
    for split, of_split in enumerate(keyed.summaries):
        samples += [(rank, 0 if whole_groups else split, size) for rank, size in of_split]
    bounds = []
    filled = 0.0
    for rank, split, size in sorted(samples):
        if filled >= max(run.split_size, SMALLEST_BUCKET):
            bounds.append((rank, split))
            filled = 0
        filled += size
    shuffled = run.engine.shuffle(partial(_send_by_key, bounds, whole_groups), keyed, len(bounds) + 1, run.scratch)
    keyed.close()
    return shuffled


def _row(key: Key, read: Read) -> _Row:
    value = key(read)
    return _rank(value), value, read._record


def _key_split(
    key: Key, contigs: tuple[str, ...], number: int, batch: ReadBatch
) -> SentParcels[list[tuple[Rank, float]]]:
    """Stores the split's rows for the next step. Its summary is a sample of keys, with the bytes each stands for."""
    rows = sorted(apply_to_reads(partial(_row, key), contigs, batch), key=itemgetter(0))
    samples = rows[:: len(rows) // SAMPLES_IN_SPLIT + 1]
    size = int(batch.records["size"].sum())
    return SentParcels([(rank, size / len(samples)) for rank, _, _ in samples], {number: _pack_rows(rows)})


def _send_by_key(bounds: list[tuple[Rank, int]], whole_groups: bool, number: int, bucket: Bucket) -> SentParcels[None]:
    parts: defaultdict[int, list[_Row]] = defaultdict(list)
    for row in _sorted_rows(bucket):
        parts[bisect_right(bounds, (row[0], 0 if whole_groups else number))].append(row)
    return SentParcels(None, {target: _pack_rows(rows) for target, rows in parts.items()})


def _pack_rows(rows: list[_Row]) -> bytes:
    return zstandard.compress(pickle.dumps(rows), 1)


def _sorted_rows(bucket: Bucket) -> list[_Row]:
    rows = (row for parcel in bucket.parcels() for row in pickle.loads(zstandard.decompress(parcel)))
    return sorted(rows, key=itemgetter(0))


def _batch_of_bucket(contigs: int, bucket: Bucket) -> ReadBatch:
    return ReadBatch.of(b"".join(record for _, _, record in _sorted_rows(bucket)), contigs)


def _groups_in(contigs: tuple[str, ...], bucket: Bucket) -> Iterator[Group]:
    rows = _sorted_rows(bucket)
    reads = reads_of(contigs, ReadBatch.of(b"".join(record for _, _, record in rows), len(contigs)))
    for key, members in groupby(zip(rows, reads, strict=True), key=lambda both: both[0][1]):
        yield key, [read for _, read in members]


def _map_groups_in(function: Callable[[Any, list[Read]], Any], contigs: tuple[str, ...], bucket: Bucket) -> ReadBatch:
    results = (function(key, reads) for key, reads in _groups_in(contigs, bucket))
    return ReadBatch.of(b"".join(record for result in results for record in records_of(contigs, result)), len(contigs))
