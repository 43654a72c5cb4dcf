"""Whole tables, read as they are, damage included. Only `verify` and `copy` scan."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.dates import Precision
from mutstore.store.protocol import Change, Listed, RowGroup, Shelf, SlicedTable, Store
from mutstore.store.records import ChunkKey, SampleRecord

Value = TypeVar("Value")

# What decoding raises for bytes or text that were changed behind the store's back.
UNDECODABLE = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError)


class Scanned(NamedTuple):
    """Rows of a sliced table, from any number of partitions."""

    partitions: Sequence[str]  # as `partition_text` writes them
    sizes: Sequence[int]  # how many of the rows each has
    rows: NDArray[Any]
    tickets: NDArray[np.int64]
    ticks: NDArray[np.int64]  # how far past midnight each id lies: 0 in all that mutstore writes
    names: Sequence[str] = ()


class RowKey(NamedTuple):
    """All that one id has in one partition."""

    partition: str
    day: int
    tag: int
    ticks: int


class Scans(Protocol):
    """Memory is bounded, and a row may come twice. A change or record that cannot be decoded comes as None."""

    shows_names: bool  # in samples_by_date
    has_timestamps: bool  # so that a write made by hand can outrank a later one of mutstore's

    def newest_version(self) -> int:
        """As noted apart from the log."""

    def file_faults(self) -> list[str]:
        """What the back end finds wrong with its own files, if a client can ask."""

    def sections(self) -> list[str]: ...

    def changes(self) -> Iterator[tuple[int, str, Change | None]]: ...

    def records(self) -> Iterator[tuple[int, str, SampleRecord | None]]:
        """One sample's revisions come together."""

    def chunk_keys(self) -> Iterator[ChunkKey]: ...

    def listing(self) -> Iterator[Listed]: ...

    def shelves(self) -> list[tuple[int, str]]: ...

    def rows(self, table: SlicedTable) -> Iterator[Scanned]: ...

    def drop_changes(self, ticket: int, of: int, names: Sequence[str]) -> None: ...

    def drop_shelves(self, ticket: int, shelves: Iterable[tuple[int, str]]) -> None: ...

    def drop_rows(self, ticket: int, table: SlicedTable, keys: Sequence[RowKey]) -> None: ...


def scans_of(store: Store) -> Scans:
    if isinstance(store.address, Path):
        from mutstore.store.embedded.scans import EmbeddedScans
        from mutstore.store.embedded.store import EmbeddedStore

        assert isinstance(store, EmbeddedStore)
        return EmbeddedScans(store.file)
    from mutstore.store.cassandra.scans import CassandraScans
    from mutstore.store.cassandra.store import CassandraStore

    assert isinstance(store, CassandraStore)
    return CassandraScans(store)


def decoded_or_none(decode: Callable[..., Value], *columns: object) -> Value | None:
    try:
        return decode(*columns)
    except UNDECODABLE:
        return None


def partition_text(values: Iterable[object]) -> str:
    """Of the key columns, the year and the precision."""
    return "\t".join(map(str, values))


def partition_values(table: SlicedTable, text: str) -> list[Any]:
    columns = [*table.key_columns, "year", "precision"]
    values = zip(columns, text.rsplit("\t", len(columns) - 1), strict=True)
    return [int(value) if column in ("bin", "year") else value for column, value in values]


def group_of(table: SlicedTable, partition: str, rows: NDArray[Any], names: Sequence[str]) -> RowGroup:
    *key, year, precision = partition_values(table, partition)
    return RowGroup(tuple(key), Shelf(year, Precision(precision)), rows, names)
