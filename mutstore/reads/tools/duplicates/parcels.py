"""Packs arrays of fixed-width rows, such as signatures and verdicts, into parcels for a shuffle, and unpacks them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket

RecordArray = NDArray[Any]

KEPT, DUPLICATE, OPTICAL = 0, 1, 2  # as in _sets.pxd
_VERDICT = np.dtype([("row", "u4"), ("verdict", "u1")])


def parcels(table: RecordArray, buckets: NDArray[Any]) -> dict[int, bytes]:
    """The bytes of the rows for each bucket, in their order. `buckets` gives each row's."""
    if not len(table):
        return {}
    buckets = buckets.astype(np.min_scalar_type(int(buckets.max())))  # numpy sorts 16 bits or fewer by radix
    order = np.argsort(buckets, kind="stable")
    counts = np.bincount(buckets)
    used = np.flatnonzero(counts)
    stops = np.cumsum(counts[used] * table.itemsize).tolist()
    data = table.take(order).view(np.uint8).data
    return {
        bucket: bytes(data[start:stop]) for bucket, start, stop in zip(used.tolist(), [0, *stops], stops, strict=False)
    }


def read_bucket(bucket: Bucket, kind: np.dtype[Any], rows: int) -> Iterator[RecordArray]:
    """A bucket's rows, about `rows` at a time. It yields at least one array, which may be empty."""
    data = bytearray()
    for parcel in bucket.parcels():
        data += parcel
        if len(data) >= rows * kind.itemsize:
            yield np.frombuffer(data, kind)
            data = bytearray()
    yield np.frombuffer(data, kind)


def concatenate_rows(parts: list[RecordArray]) -> RecordArray:
    """As np.concatenate, which is slow since it copies field by field."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def select_rows(table: RecordArray, mask: NDArray[np.bool_]) -> RecordArray:
    """As `table[mask]`, which is slow for the same reason."""
    return table.take(np.flatnonzero(mask))


def verdict_parcels(buckets: NDArray[Any], rows: NDArray[Any], verdicts: NDArray[Any]) -> dict[int, bytes]:
    """Each verdict is addressed to a bucket, and to a row of the records there."""
    table = np.empty(len(rows), _VERDICT)
    table["row"], table["verdict"] = rows, verdicts
    return parcels(table, buckets)


def deliver_verdicts(bucket: Bucket, verdicts: NDArray[np.uint8]) -> None:
    """Writes the bucket's verdicts into `verdicts`. Rows that it does not mention are left as they are."""
    table = np.frombuffer(b"".join(bucket.parcels()), _VERDICT)
    verdicts[table["row"]] = table["verdict"]
