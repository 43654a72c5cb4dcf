"""Tables of fixed-width rows on their way through a shuffle."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket

RecordArray = NDArray[Any]

KEPT, DUPLICATE, OPTICAL = 0, 1, 2  # as in _sets.pxd
_VERDICT = np.dtype([("row", "u4"), ("verdict", "u1")])


def parcels(table: RecordArray, buckets: NDArray[Any]) -> dict[int, bytes]:
    """The rows for each bucket, in their order."""
    if not len(table):
        return {}
    buckets = buckets.astype(np.min_scalar_type(int(buckets.max())))  # numpy sorts 16 bits or fewer by radix
    order = np.argsort(buckets, kind="stable")
    counts = np.bincount(buckets)
    used = np.flatnonzero(counts)
    stops = np.cumsum(counts[used] * table.itemsize).tolist()
    data = table.take(order).view(np.uint8).data
    return {n: bytes(data[start:stop]) for n, start, stop in zip(used.tolist(), [0, *stops], stops, strict=False)}


def read_bucket(bucket: Bucket, kind: np.dtype[Any], rows: int) -> Iterator[RecordArray]:
    """What a bucket holds, about so many rows at a time. There is at least one table."""
    held = bytearray()
    for parcel in bucket.parcels():
        held += parcel
        if len(held) >= rows * kind.itemsize:
            yield np.frombuffer(held, kind)
            held = bytearray()
    yield np.frombuffer(held, kind)


def concatenate_rows(parts: list[RecordArray]) -> RecordArray:
    """As np.concatenate, which is slow since it copies field by field."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def select_rows(table: RecordArray, wanted: NDArray[np.bool_]) -> RecordArray:
    return table.take(np.flatnonzero(wanted))


def verdict_parcels(buckets: NDArray[Any], rows: NDArray[Any], verdicts: NDArray[Any]) -> dict[int, bytes]:
    table = np.empty(len(rows), _VERDICT)
    table["row"], table["verdict"] = rows, verdicts
    return parcels(table, buckets)


def deliver_verdicts(bucket: Bucket, verdicts: NDArray[np.uint8]) -> None:
    """Overwrites those of the rows that the bucket names."""
    table = np.frombuffer(b"".join(bucket.parcels()), _VERDICT)
    verdicts[table["row"]] = table["verdict"]
