"""What a back end must do. Versions, leases and clean-up are built once on top of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.dates import Precision, SampleDate
from mutstore.store.address import Address
from mutstore.store.records import ChunkKey, SampleId, SampleRecord

ERASED = "[purged]"  # what a purge leaves in place of a name or a reason


class LogHead(NamedTuple):
    """Who may write. It changes only by `Store.swap_head`."""

    turn: int = 0
    holder: str = ""
    last_ticket: int = 0
    pending_ticket: int = 0  # a write whose unfinished or superseded rows may still be in the tables

    @property
    def in_switchover(self) -> bool:
        """A copy has added versions from number `-pending_ticket` on, and has yet to delete what they took out."""
        return self.pending_ticket < 0


class Version(NamedTuple):
    number: int
    ticket: int
    committed: datetime
    summary: str
    added: int
    replaced: int
    annotation: str = ""  # its digest
    mark: str = ""  # random, so it names this history up to here, also among copies of the store
    withdrawn: int = 0
    purged: int = 0
    reason: str = ""

    @property
    def size(self) -> int:
        """How many samples it lists in `changes`."""
        return self.added + self.replaced + self.withdrawn

    @property
    def retires_rows(self) -> bool:
        return bool(self.replaced or self.withdrawn or self.purged)


class SampleChange(NamedTuple):
    name: str
    date: SampleDate
    id: SampleId
    previous_ticket: int | None = None
    previous_id: SampleId | None = None
    withdrawn: bool = False

    @property
    def retired_id(self) -> SampleId | None:
        """The id whose sliced rows go, once this is committed."""
        return self.previous_id if self.withdrawn or self.previous_id != self.id else None


class YearPartition(NamedTuple):
    """The samples of one year and precision. Every sliced partition lies on one year_partition."""

    year: int
    precision: Precision

    @staticmethod
    def of(date: SampleDate) -> "YearPartition":
        return YearPartition(0 if date.precision is Precision.NONE else date.first.year, date.precision)


class SlicedTable(NamedTuple):
    """A table clustered by sample id. Its rows travel as arrays whose first fields are the id's `day` and `tag`."""

    name: str
    key_columns: tuple[str, ...]  # of the partition, before year and precision
    row: np.dtype[Any]
    clustering: tuple[str, ...] = ()  # after sample_id


_ID = [("day", "<i4"), ("tag", "<u8")]
SAMPLES_BY_DATE = SlicedTable("samples_by_date", (), np.dtype([*_ID, ("min_fraction", "<f8"), ("assumed_read", "?")]))
MUTATIONS = SlicedTable("mutations", ("contig", "mutation"), np.dtype([*_ID, ("fraction", "<f8"), ("depth", "<i4")]))
UNREAD = SlicedTable("unread", ("contig", "bin"), np.dtype([*_ID, ("start", "<i8"), ("stop", "<i8")]), ("start",))

AA_MUTATIONS = MUTATIONS._replace(name="aa_mutations", key_columns=("gene", "mutation"))
AA_UNREAD = UNREAD._replace(name="aa_unread", key_columns=("gene",))

SLICED_TABLES = (SAMPLES_BY_DATE, MUTATIONS, UNREAD, AA_MUTATIONS, AA_UNREAD)

PartitionKey = tuple[str | int, ...]


class RowGroup(NamedTuple):
    """Rows of one partition, in order of day."""

    key: PartitionKey
    year_partition: YearPartition
    rows: NDArray[Any]
    names: Sequence[str] = ()  # each row's sample, where the table shows it to analysts


class DateSlice(NamedTuple):
    """The rows of one partition from one day to another, both included."""

    key: PartitionKey
    year_partition: YearPartition
    first_day: int
    last_day: int


class ListedMutation(NamedTuple):
    """A row of mutations_by_region."""

    contig: str
    bin: int
    position: int
    key: str
    stop: int
    bases: str


class EntrySwap(NamedTuple):
    """None is no entry."""

    old: str | None
    new: str | None


class Store(Protocol):
    """Every write can be repeated, and one under an earlier ticket never undoes one under a later.

    A store pickles as its address, and can be used from several threads.
    """

    address: Address

    @property
    def scanner(self) -> "TableScanner": ...

    def close(self) -> None: ...

    def upgrade(self) -> None:
        """Brings a store of an earlier format to today's, all at once. Earlier ones can be read without that."""

    def read_settings(self, section: str) -> dict[str, str]: ...

    def write_settings(self, section: str, values: Mapping[str, str]) -> None: ...

    def read_log(self, first: int = 1) -> tuple[LogHead, list[Version]]:
        """The head and the versions from `first` on, oldest first, as they stood at one moment."""

    def swap_head(self, old: LogHead, new: LogHead, *versions: Version) -> bool:
        """If the head is still `old`, replaces it and writes the versions, all at once. Says whether it did.

        The last of them is the newest. Any whose number exists takes the place of that one.
        """

    def write_changes(self, ticket: int, changes: Sequence[SampleChange], of: int | None = None) -> None:
        """`of` is the ticket that they belong to, if another write made them first."""

    def read_changes(self, ticket: int) -> Iterator[SampleChange]: ...

    def write_records(self, ticket: int, records: Sequence[SampleRecord]) -> None: ...

    def read_records(self, names: Sequence[str]) -> Iterator[SampleRecord]:
        """Every revision of these samples, committed or not."""

    def write_chunks(self, ticket: int | None, chunks: Iterable[tuple[ChunkKey, bytes]]) -> None:
        """With no ticket, they need no lease: their keys must then be ones that are never used again."""

    def read_chunks(self, keys: Sequence[ChunkKey]) -> list[bytes | None]: ...

    def delete_chunks(self, keys: Sequence[ChunkKey]) -> None:
        """For those written with no ticket."""

    def read_entries(self, register: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        """All of a register's entries, or those with these keys."""

    def swap_entries(self, register: str, swaps: Mapping[str, EntrySwap]) -> bool:
        """If every entry is still as `old`, changes them all at once. Says whether they now are as `new`.

        A writer can tell its own success from another's only if its new values are its own.
        """

    def discard(self, ticket: int, unfinished: int, names: Sequence[str], chunks: Sequence[ChunkKey]) -> None:
        """Deletes the chunks, then the records, then the changes that an unfinished write made for these samples."""

    def erase(self, ticket: int, records: Sequence[SampleRecord]) -> None:
        """Given all revisions of some samples, deletes their chunks, their changes, and each one's records at once."""

    def scrub(self) -> None:
        """Removes the bytes of deleted rows from the store's files, as far as a client can."""

    def write_year_partitions(self, ticket: int, year_partitions: Iterable[YearPartition]) -> None: ...

    def read_year_partitions(self) -> list[YearPartition]: ...

    def write_rows(self, ticket: int, table: SlicedTable, groups: Sequence[RowGroup], of: int | None = None) -> None:
        """`of` is as for `write_changes`."""

    def delete_rows(self, ticket: int, table: SlicedTable, groups: Sequence[RowGroup]) -> None:
        """Deletes all that these samples have in these partitions."""

    def read_rows(
        self, table: SlicedTable, slices: Sequence[DateSlice], touching: tuple[int, int] | None = None
    ) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        """For each slice, its rows and their tickets. `touching` keeps the rows whose start..stop meets that span."""

    def write_listing(self, ticket: int, listed: Sequence[ListedMutation]) -> None: ...

    def delete_listing(self, ticket: int, listed: Sequence[ListedMutation]) -> None: ...

    def read_listing(self, contig: str, bin: int, start: int, stop: int) -> list[ListedMutation]:
        """The keys of one bin that touch start..stop."""


# JOINED: Whole tables, read as they are, damage included. Only `verify` and `copy` scan.


Value = TypeVar("Value")

# What decoding raises for bytes or text that were changed behind the store's back.
UNDECODABLE = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError)


class ScannedRows(NamedTuple):
    """Rows of a sliced table, from any number of partitions."""

    partitions: Sequence[str]  # as `partition_text` writes them
    sizes: Sequence[int]  # how many of the rows each has
    rows: NDArray[Any]
    tickets: NDArray[np.int64]
    ticks: NDArray[np.int64]  # how far past midnight each id lies: 0 in all that mutstore writes
    names: Sequence[str] = ()


class SampleRowsKey(NamedTuple):
    """All that one id has in one partition."""

    partition: str
    day: int
    tag: int
    ticks: int


class TableScanner(Protocol):
    """Memory is bounded, and a row may come twice. A change or record that cannot be decoded comes as None."""

    shows_names: bool  # in samples_by_date
    has_timestamps: bool  # so that a write made by hand can outrank a later one of mutstore's

    def newest_version(self) -> int:
        """As noted apart from the log."""

    def file_faults(self) -> list[str]:
        """What the back end finds wrong with its own files, if a client can ask."""

    def sections(self) -> list[str]: ...

    def changes(self) -> Iterator[tuple[int, str, SampleChange | None]]: ...

    def records(self) -> Iterator[tuple[int, str, SampleRecord | None]]:
        """One sample's revisions come together."""

    def chunk_keys(self) -> Iterator[ChunkKey]: ...

    def listing(self) -> Iterator[ListedMutation]: ...

    def year_partitions(self) -> list[tuple[int, str]]: ...

    def rows(self, table: SlicedTable) -> Iterator[ScannedRows]: ...

    def drop_changes(self, ticket: int, of: int, names: Sequence[str]) -> None: ...

    def drop_year_partitions(self, ticket: int, year_partitions: Iterable[tuple[int, str]]) -> None: ...

    def drop_rows(self, ticket: int, table: SlicedTable, keys: Sequence[SampleRowsKey]) -> None: ...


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


def row_group_of(table: SlicedTable, partition: str, rows: NDArray[Any], names: Sequence[str]) -> RowGroup:
    *key, year, precision = partition_values(table, partition)
    return RowGroup(tuple(key), YearPartition(year, Precision(precision)), rows, names)
