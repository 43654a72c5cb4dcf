"""The filter that selects rows of a sample table, such as `Area:North,South;Ct:18-30,!25`.

Clauses are separated by semicolons, and a row must pass them all. A clause names a column and lists terms. A row passes
if its cell matches one of the plain terms, if there are any, and none of those marked with `!`.
"""

import operator
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.subset.sample_table import SampleTable
from mutstore.subset.sample_table_cells import CellValue, SampleTableColumn

LONGEST_FILTER = 1_000_000  # characters
MOST_CLAUSES = 100
MOST_COMPARISONS = 100  # in one clause

_COLUMN = re.compile(r"([^:;]*+)(:|;|\Z)")
# A quote counts only if it opens a term and its partner closes that term.
_TERM = re.compile(r'\s*+(!?+)\s*+(?:"((?:[^"]|"")*+)"\s*+|([^,;]*+))(,|;|\Z)')
_NUMBER = r"-?[0-9]++(?:\.[0-9]*+)?"
# The groups are a comparison's sign and bound, and a range's two ends.
_NUMERIC_TERM = re.compile(rf"([<>]=?)\s*({_NUMBER})|({_NUMBER})(?:\s*-\s*({_NUMBER}))?")
_COMPARE = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class _Term(NamedTuple):
    text: str
    excludes: bool
    is_quoted: bool


class _Clause(NamedTuple):
    text: str
    column: str
    terms: list[_Term]

    def refusal(self, cause: str) -> UsageError:
        return UsageError(f"in the filter clause '{self.text[:200]}': {cause}")

    def warning(self, cause: str) -> str:
        return f"The filter clause '{self.text[:200]}' {cause}."


def filter_table(table: SampleTable, text: str) -> tuple[list[str], list[str]]:
    """The samples whose row passes, and the warnings."""
    if len(text) > LONGEST_FILTER or len(clauses := list(_parse_clauses(text))) > MOST_CLAUSES:
        raise UsageError(f"a filter may have at most {MOST_CLAUSES} clauses and {LONGEST_FILTER:,} characters")
    rows = set(range(len(table.names)))
    warnings: list[str] = []
    for clause in clauses:
        column = table.columns.get(clause.column) or table.columns.get(clause.column.removeprefix("#"))
        if column is None:
            raise clause.refusal(f"there is no column '{clause.column}'. The columns are {', '.join(table.columns)}")
        # An empty value is likely an unset shell variable, and `Site:!` would then select everyone.
        if not clause.terms or any(not (term.text or term.is_quoted) for term in clause.terms):
            raise clause.refusal("a value is missing. Write it like Area:North,!South")
        column = _as_compared(clause, column, warnings)
        passing = _passing_rows(clause, column)
        if not column.is_numeric:
            warnings += _text_warnings(clause, column, bool(passing))
        if not passing:
            warnings.append(clause.warning("passes no row"))
        rows &= passing
    return [name for row in sorted(rows) for name in table.names[row]], warnings


def _parse_clauses(text: str) -> Iterator[_Clause]:
    position = 0
    while position < len(text) and (head := _COLUMN.match(text, position)):
        position = head.end()
        column = head[1].strip()
        terms = []
        if head[2] != ":":
            if column:
                raise _Clause(column, "", []).refusal("there is no ':'. Write it like Area:North,South;Ct:18-30")
            continue
        while term := _TERM.match(text, position):
            excludes, quoted, bare, end = term.groups()
            if quoted is not None:
                terms.append(_Term(quoted.replace('""', '"').strip(), bool(excludes), is_quoted=True))
            elif bare or excludes:
                terms.append(_Term(bare.strip(), bool(excludes), is_quoted=False))
            position = term.end()
            if end != ",":
                break
        yield _Clause(text[head.start() : position].removesuffix(";").strip(), column, terms)


def _as_compared(clause: _Clause, column: SampleTableColumn, warnings: list[str]) -> SampleTableColumn:
    """The column as this clause compares it. Adds to `warnings`.

    A cell such as 21,5 is text, unless the clause asks only for numbers and the column has nothing else.
    """
    asks_for_numbers = all(not term.is_quoted and _NUMERIC_TERM.fullmatch(term.text) for term in clause.terms)
    if not (asks_for_numbers and column.has_only_numerals):
        return column
    try:
        numeric = column.as_numbers()
    except ValueError as error:
        raise clause.refusal(f"in column {clause.column}, {error}") from error
    example = next(value for value in numeric.values if value.text == column.first_text)
    warnings.append(clause.warning(f"reads the column as numbers, with '{example.text}' as {example.number}"))
    return numeric


def _passing_rows(clause: _Clause, column: SampleTableColumn) -> set[int]:
    plain = [term for term in clause.terms if not term.excludes]
    included = _matching_values(clause, plain, column)
    excluded = _matching_values(clause, [term for term in clause.terms if term.excludes], column)
    rows = {row for row, cell in enumerate(column.cells) if excluded.isdisjoint(cell)}
    if plain:
        rows = {row for row in rows if not included.isdisjoint(column.cells[row])}
    return rows


def _matching_values(clause: _Clause, terms: list[_Term], column: SampleTableColumn) -> set[CellValue]:
    """The column's values that satisfy any of the terms."""
    if not column.is_numeric:
        texts = {term.text for term in terms}
        return {value for value in column.values if value.text in texts}
    numbers = {value: value.number for value in column.values if value.number is not None}
    parsed = [_parse_numeric(clause, term) for term in terms]
    if sum(bool(sign or high) for sign, _, _, high in parsed) > MOST_COMPARISONS:
        raise clause.refusal(f"a clause may have at most {MOST_COMPARISONS} ranges and comparisons")
    exact = {Decimal(low) for sign, _, low, high in parsed if not sign and not high}
    matching = {value for value, number in numbers.items() if number in exact}
    for sign, bound, low, high in parsed:
        if sign:
            limit = Decimal(bound)
            matching.update(value for value, number in numbers.items() if _COMPARE[sign](number, limit))
        elif high:
            least, most = Decimal(low), Decimal(high)
            if least > most:
                raise clause.refusal(f"the range {low}-{high} runs backwards. Write {high}-{low}")
            matching.update(value for value, number in numbers.items() if least <= number <= most)
    return matching


def _parse_numeric(clause: _Clause, term: _Term) -> tuple[str, ...]:
    """A comparison's sign and bound, or a range's ends. A lone number has only the first end."""
    if term.text.startswith(("=<", "=>")):
        raise clause.refusal(f"write {term.text[1]}= for {term.text[:2]}")
    if term.is_quoted or not (match := _NUMERIC_TERM.fullmatch(term.text)):
        shown = f'"{term.text}"' if term.is_quoted else f"'{term.text}'"
        raise clause.refusal(f"column {clause.column} is numeric, and {shown} is not like 25, 18-30, >=18 or !25")
    return match.groups("")


def _text_warnings(clause: _Clause, column: SampleTableColumn, passes: bool) -> Iterator[str]:
    if column.is_mixed:
        yield clause.warning(f"is on a column that mixes numbers and text ('{column.first_text}'): it compares as text")
    elif comparisons := [term.text for term in clause.terms if term.text.startswith(("<", ">")) and not term.is_quoted]:
        yield clause.warning(
            f"is on a string column, so {some_of(comparisons)} is no comparison but text to match exactly"
        )
    texts = {value.text for value in column.values}
    spellings = {text.casefold(): text for text in sorted(texts)}
    unmatched = [term.text for term in clause.terms if term.text not in texts]
    if near_misses := [spellings[key] for key in map(str.casefold, unmatched) if key in spellings]:
        yield clause.warning(f"does not match {some_of(near_misses)}, since letter case counts")
    if passes and (absent := [text for text in unmatched if text.casefold() not in spellings]):
        yield clause.warning(f"names {some_of(absent)}, which no row has")
