"""Gives one page of a table, or all of it, sorted by any column."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from mutstore.errors import UsageError
from mutstore.formats.table import Row, Table
from mutstore.query.ordering import natural_key

MOST_ROWS = 1_000_000
MOST_RECORDS = 10_000  # of samples, that may be read for one page or chart


class NoSuchColumnError(UsageError):
    pass


class SortOrder(NamedTuple):
    column: str
    descending: bool


class PagedTable(Table, ABC):
    """A table that can give some of its rows without making the others."""

    total: int

    def can_sort_by(self, column: str) -> bool:
        return column in self.columns

    @abstractmethod
    def between(self, order: SortOrder | None, start: int, stop: int) -> Iterable[Row]:
        """The rows from `start` up to `stop` in that order."""


def page_of(table: Table, sort: str | None, offset: int, limit: int) -> tuple[list[Row], int]:
    """The page's rows, and how many the whole table has. Equal rows keep their order, so pages never overlap."""
    order = _order(table, sort)
    stop = offset + limit
    if isinstance(table, PagedTable):
        return list(table.between(order, offset, stop)), table.total
    rows = _CountedRows(table)
    page = first_sorted_rows(table, rows, order, stop)[offset:] if order else list(islice(rows, offset, stop))
    for _ in rows:  # counts the rest
        pass
    return page, rows.count


def every_row(table: Table, sort: str | None) -> Iterable[Row]:
    """All the rows, for a download."""
    order = _order(table, sort)
    if isinstance(table, PagedTable):
        _check_row_count(table.total)
        return table.between(order, 0, table.total)
    return first_sorted_rows(table, _CountedRows(table), order, MOST_ROWS) if order else _CountedRows(table)


def first_sorted_rows(table: Table, rows: Iterable[Row], order: SortOrder, most: int) -> list[Row]:
    """The first `most` rows in that order. Empty cells come last in either direction, and in text 2 precedes 10."""
    column = list(table.columns).index(order.column)
    sort_key: Callable[[Any], Any] = lru_cache(4096)(natural_key) if table.columns[order.column] is str else float

    def key(row: Row) -> tuple[bool, Any]:
        empty = row[column] is None or row[column] != row[column]  # NaN
        return empty != order.descending, 0 if empty else sort_key(row[column])

    return (heapq.nlargest if order.descending else heapq.nsmallest)(most, rows, key)


def _order(table: Table, sort: str | None) -> SortOrder | None:
    """Reads the parameter `sort`: a column's name, with - in front for descending order."""
    if sort is None:
        return None
    column = sort if sort in table.columns else sort.removeprefix("-")
    if not (table.can_sort_by(column) if isinstance(table, PagedTable) else column in table.columns):
        raise NoSuchColumnError(f"there is no column '{column}' to sort by. There are: {', '.join(table.columns)}")
    return SortOrder(column, column != sort)


class _CountedRows(Iterator[Row]):
    """Counts a table's rows as they are read, and refuses too many."""

    def __init__(self, table: Table) -> None:
        self._rows = table.rows()
        self.count = 0

    def __next__(self) -> Row:
        row = next(self._rows)
        self.count += 1
        _check_row_count(self.count)
        return row


def _check_row_count(rows: int) -> None:
    if rows > MOST_ROWS:
        raise UsageError(f"the answer has over {MOST_ROWS:,} rows. Narrow the question, or ask it on the command line")
