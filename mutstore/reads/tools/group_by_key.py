"""Sorts and groups reads by a user's key. Each key is made once, and reads of one key keep their order."""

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
from mutstore.reads.tools.stage import ReadStage
from mutstore.reads.tools.user_functions import apply_to_reads

Key = Callable[[Read], Any]
Rank = tuple[Any, ...]
Group = tuple[Any, list[Read]]
_Row = tuple[Rank, Any, bytes]  # a key's rank, the key, and the record

_MARKS_IN_SPLIT = 16


def _rank(key: Any) -> Rank:
    """Any two of these compare: numbers come first, then text, bytes, tuples and None."""
    if isinstance(key, str):
        return 1, key
    if isinstance(key, int | Real | np.bool_) and key == key:
        return 0, key
    if isinstance(key, bytes):
        return 2, key
    if isinstance(key, tuple):
        return 3, tuple(map(_rank, key))
    if key is None:
        return (4,)
    raise UsageError(f"a key must be a number, text, bytes, None or a tuple of these, not {key!r:.60}")


def sorted_by(stage: ReadStage, key: Key, order: str = "unsorted") -> ReadStage:
    shuffled, header = _by_range(stage, key, whole_groups=False), with_order(stage.header, order)
    batch = partial(_batch, len(header.contigs))
    return ReadStage(stage.run, header, lambda: shuffled, batch, stage.size, releases_gil=False)


def groups(stage: ReadStage, key: Key) -> Iterator[Group]:
    for bucket in _by_range(stage, key, whole_groups=True):
        yield from _groups(contig_names(stage.header), bucket)


def mapped_groups(stage: ReadStage, key: Key, function: Callable[[Any, list[Read]], Any]) -> ReadStage:
    shuffled, header = _by_range(stage, key, whole_groups=True), with_order(stage.header, "unsorted")
    batch = partial(_mapped, function, contig_names(header))
    return ReadStage(stage.run, header, lambda: shuffled, batch, stage.size, releases_gil=False, is_costly=True)


def counts_by(stage: ReadStage, key: Key) -> dict[Any, int]:
    total: Counter[Any] = Counter()
    for counts in stage.map(partial(_counts, key, contig_names(stage.header)), releases_gil=False):
        total.update(counts)
    return {own: total[own] for own in sorted(total, key=_rank)}


def _counts(key: Key, contigs: tuple[str, ...], batch: ReadBatch) -> Counter[Any]:
    return Counter(own for _, own, _ in apply_to_reads(partial(_row, key), contigs, batch))


def _by_range(stage: ReadStage, key: Key, whole_groups: bool) -> ShuffleBuckets[None]:
    """Buckets of rising keys, each of about a split's size. Unless groups stay whole, a common key fills several."""
    run = stage.run
    keyed = stage.shuffle(partial(_keyed, key, contig_names(stage.header)), None, releases_gil=False)
    marks = [(rank, 0 if whole_groups else n, size) for n, own in enumerate(keyed.summaries) for rank, size in own]
    bounds, filled = [], 0.0
    for rank, split, size in sorted(marks):
        if filled >= max(run.split_size, 1 << 12):
            bounds.append((rank, split))
            filled = 0
        filled += size
    shuffled = run.engine.shuffle(partial(_sent, bounds, whole_groups), keyed, len(bounds) + 1, run.scratch)
    keyed.close()
    return shuffled


def _row(key: Key, read: Read) -> _Row:
    own = key(read)
    return _rank(own), own, read._record


def _keyed(key: Key, contigs: tuple[str, ...], number: int, batch: ReadBatch) -> SentParcels[list[tuple[Rank, float]]]:
    """The split's rows, kept for the next step, and evenly ranked keys with the bytes that each stands for."""
    rows = sorted(apply_to_reads(partial(_row, key), contigs, batch), key=itemgetter(0))
    marks, size = rows[:: len(rows) // _MARKS_IN_SPLIT + 1], int(batch.records["size"].sum())
    return SentParcels([(rank, size / len(marks)) for rank, _, _ in marks], {number: _packed(rows)})


def _sent(bounds: list[tuple[Rank, int]], whole_groups: bool, number: int, bucket: Bucket) -> SentParcels[None]:
    parts: defaultdict[int, list[_Row]] = defaultdict(list)
    for row in _rows(bucket):
        parts[bisect_right(bounds, (row[0], 0 if whole_groups else number))].append(row)
    return SentParcels(None, {target: _packed(rows) for target, rows in parts.items()})


def _packed(rows: list[_Row]) -> bytes:
    return zstandard.compress(pickle.dumps(rows), 1)


def _rows(bucket: Bucket) -> list[_Row]:
    rows = (row for parcel in bucket.parcels() for row in pickle.loads(zstandard.decompress(parcel)))
    return sorted(rows, key=itemgetter(0))


def _batch(contigs: int, bucket: Bucket) -> ReadBatch:
    return ReadBatch.of(b"".join(record for _, _, record in _rows(bucket)), contigs)


def _groups(contigs: tuple[str, ...], bucket: Bucket) -> Iterator[Group]:
    rows = _rows(bucket)
    reads = reads_of(contigs, ReadBatch.of(b"".join(record for _, _, record in rows), len(contigs)))
    for key, members in groupby(zip(rows, reads, strict=True), key=lambda both: both[0][1]):
        yield key, [read for _, read in members]


def _mapped(function: Callable[[Any, list[Read]], Any], contigs: tuple[str, ...], bucket: Bucket) -> ReadBatch:
    made = (function(key, reads) for key, reads in _groups(contigs, bucket))
    return ReadBatch.of(b"".join(record for own in made for record in records_of(contigs, own)), len(contigs))
