"""Finds the column of collection dates in a sheet, and reads it.

A date such as 03/04/2021 is read in the one order of day and month that fits the whole column.
"""

import re
from functools import lru_cache

from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.dates import AmbiguousDateError, UnorderedDate, date_parser, is_missing
from mutstore.formats.sheets.sheet import Sheet, SheetRow, column_key
from mutstore.genome.dates import UNDATED, SampleDate

_REMEMBERED_SPELLINGS = 1 << 14
_LONGEST_DATE = 100  # characters

_COLLECTION = "(covv|sample|specimen|isolate|swab)?(collection|collected|collect|sampling|sampled|isolation|isolated)"
# As in "date (YYYY-MM-DD)".
_SPELLING_HINT = re.compile(r"\s*[(\[]([ymd\W]+|iso\W*(8601)?|utc)[)\]]$", re.IGNORECASE)


def _names_for(unit: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Two patterns of column keys: those that say that they are of the collection, and the bare `unit`."""
    outright = (
        f"{_COLLECTION}{unit}|{unit}(of)?{_COLLECTION}|(sample|specimen|swab){unit}|{unit}(of)?(sample|specimen|swab)"
    )
    return re.compile(outright), re.compile(unit)


_DATE_NAMES = (*_names_for("date(time)?"), re.compile("(sample)?(collected|sampled)(on|at)?|datum|fecha"))
_PART_NAMES = [_names_for(unit) for unit in ("year", "month", "day")]


class SheetDates:
    """Reads each row's date. `columns` has the date's column, or those of year, month and day, or none."""

    def __init__(self, sheet: Sheet, column: str | None = None, date_format: str | None = None) -> None:
        self._sheet = sheet
        self.columns = _named_columns(sheet, column) if column else _usual_columns(sheet)
        try:
            self._parse = lru_cache(_REMEMBERED_SPELLINGS)(date_parser(date_format))
        except ValueError as error:
            raise UsageError(str(error)) from error
        self._caveat = ""
        if (date_format or "").lower() == "decimal-year":
            self._caveat = "; a decimal year's day is only as exact as its digits (0.01 is nearly 4 days)"
        self._orders: dict[tuple[str, str], frozenset[str]] = {}

    def note(self) -> str:
        """Tells the user which column was taken."""
        names = [self._sheet.columns[index] for index in self.columns]
        if names:
            noun = "columns" if len(names) > 1 else "column"
            return f"dates are from the {noun} {', '.join(names)}{self._caveat}"
        others = [name for name in self._sheet.columns if "date" in name.lower()]
        passed_over = f" (not taken for one: {some_of(others)})" if others else ""
        return f"no column of collection dates was found{passed_over}. If there is one, name it with `date_column=`"

    def of(self, row: SheetRow) -> SampleDate:
        """The row's date. Raises ValueError if it is impossible, and InputError if it could be read in two ways."""
        if not self.columns:
            return UNDATED
        try:
            parsed = self._read(row)
            if isinstance(parsed, UnorderedDate):
                self._orders = self._orders or self._orders_that_fit()
                return parsed.the_only_reading(self._orders[parsed.shape])
        except AmbiguousDateError as error:
            raise self._refusal(str(error), row) from error
        return parsed

    def _read(self, row: SheetRow) -> SampleDate | UnorderedDate:
        text = row.cells[self.columns[0]]
        if len(self.columns) > 1:
            parts = [row.cells[index].removesuffix(".0") for index in self.columns]
            known = next((count for count, part in enumerate(parts) if is_missing(part)), len(parts))
            text = "-".join(parts[:known])
            if known and not re.fullmatch(r"\d{4}", parts[0]):
                raise ValueError(f"'{parts[0]}' is not a year of four digits")
        if len(text) > _LONGEST_DATE:
            raise ValueError(f"'{text[:20]}...' is not a date")
        return self._parse(text)

    def _orders_that_fit(self) -> dict[tuple[str, str], frozenset[str]]:
        """For each shape of date, the orders of day, month and year in which all its rows can be read."""
        orders: dict[tuple[str, str], frozenset[str]] = {}
        witnesses: dict[tuple[str, str], str] = {}  # the row that last ruled an order out, for the message
        for row in self._sheet.rows(keep_overlong=True):
            try:
                parsed = None if self._sheet.overlong(row) else self._read(row)
            except ValueError:
                continue  # it says nothing of the order, and is reported if its sample is loaded
            if not isinstance(parsed, UnorderedDate):
                continue
            before = orders.get(parsed.shape)
            fitting = frozenset(parsed.readings) if before is None else before.intersection(parsed.readings)
            if before and not fitting:
                clash = f"'{parsed.text}' has its day and month in another order than {witnesses[parsed.shape]}"
                raise self._refusal(f"{clash}. {parsed.hint(sorted({*before, *parsed.readings}))}", row)
            if fitting != before:
                orders[parsed.shape] = fitting
                witnesses[parsed.shape] = f"'{parsed.text}' on line {row.line}"
        return orders

    def _refusal(self, cause: str, row: SheetRow) -> InputError:
        return InputError(self._sheet.path, f"in column {self._sheet.columns[self.columns[0]]}, {cause}", row.line)


def _named_columns(sheet: Sheet, column: str) -> list[int]:
    """The columns that the user named: one, or those of year, month and day with commas between."""
    names = column.split(",")
    if len(names) <= len(_PART_NAMES) and sheet.find(column) is None:
        return [sheet.require(name.strip()) for name in names]
    return [sheet.require(column)]


def _usual_columns(sheet: Sheet) -> list[int]:
    whole = _likeliest_column(sheet, _DATE_NAMES)
    if whole is not None:
        return [whole]
    columns = []
    for names in _PART_NAMES:
        part = _likeliest_column(sheet, names)
        if part is None:
            break
        columns.append(part)
    return columns


def _likeliest_column(sheet: Sheet, names: tuple[re.Pattern[str], ...]) -> int | None:
    """The column that matches the first of these patterns that any matches. A tie is refused."""
    keys = [
        column_key(_SPELLING_HINT.sub("", column)) if _SPELLING_HINT.search(column) else key
        for column, key in zip(sheet.columns, sheet.keys, strict=True)
    ]
    for name in names:
        alike = [index for index, key in enumerate(keys) if name.fullmatch(key)]
        if len(alike) > 1:
            columns = " and ".join(sheet.columns[index] for index in alike)
            cause = f"the collection date could be in any of the columns {columns}. Name one with `date_column=`"
            raise InputError(sheet.path, cause, sheet.header_line)
        if alike:
            return alike[0]
    return None
