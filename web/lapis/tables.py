"""The routes that answer with rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from flask import Response

from mutstore.errors import UsageError
from mutstore.formats.table_output import spreadsheet_cell
from mutstore.query.analyses.cell_tables import group_columns
from mutstore.web.lapis.change_counts import ChangeCount, changed_bases, changed_residues, counted_insertions
from mutstore.web.lapis.filters import StoreView
from mutstore.web.lapis.notation import prefix, sequence_name
from mutstore.web.lapis.parameters import Ordering, RequestParameters, shortened
from mutstore.web.lapis.replies import JSON, Delivery, enveloped, json_array
from mutstore.web.lapis.typed_fields import TypedColumn, TypedValue, distinct_rows

_FORMATS = JSON | {
    "csv": "text/csv",
    "csv-without-headers": "text/csv;headers=false",
    "tsv": "text/tab-separated-values",
    "tsv-escaped": "text/tab-separated-values;escaped=true",
}
_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})
_NEEDS_QUOTES = {separator: re.compile(f'["\r\n{separator}]') for separator in ",\t"}
_ROWS_AT_ONCE = 2_000
_CELLS_KEPT = 10_000


class _TableRequest:
    """What these routes share. A route's own parameters are read before this."""

    def __init__(self, parameters: RequestParameters, name: str) -> None:
        self.fields = list(dict.fromkeys(parameters.names("fields")))
        self._ordering, self._delivery = Ordering(parameters), Delivery(parameters, _FORMATS, name)
        self.data = StoreView()
        self.cohort = self.data.cohort(parameters)

    def metadata(self, names: Iterable[str]) -> dict[str, TypedColumn]:
        return dict(self.data.column(self.cohort, name) for name in names)

    def details(self) -> Response:
        columns = self.metadata(self.fields or self.cohort.fields)
        rows = self._ordering.page(self.cohort.in_order(), lambda name: self.data.column(self.cohort, name)[1])
        return self._reply({name: column.at(rows) for name, column in columns.items()})

    def table(self, columns: Mapping[str, TypedColumn], wanted: Sequence[str] = ()) -> Response:
        """All of the columns, or those `wanted`."""
        names = {name.casefold(): name for name in columns}

        def named(name: str) -> str:
            if name.casefold() not in names:
                raise UsageError(f"'{shortened(name)}' is not among this reply's fields: {', '.join(columns)}")
            return names[name.casefold()]

        rows = self._ordering.page(np.arange(len(columns["count"].codes)), lambda name: columns[named(name)])
        return self._reply({name: columns[name].at(rows) for name in map(named, wanted or columns)})

    def _reply(self, columns: Mapping[str, TypedColumn]) -> Response:
        snapshot, form = self.data.snapshot, self._delivery.format
        if form != "json":
            return self._delivery.reply(snapshot, _lines(columns, form))
        objects = ([dict(zip(columns, row, strict=True)) for row in rows] for rows in _batches(columns))
        return self._delivery.reply(snapshot, enveloped(snapshot, json_array(objects)))


def details(parameters: RequestParameters, name: str) -> Response:
    return _TableRequest(parameters, name).details()


def aggregated(parameters: RequestParameters, name: str) -> Response:
    asked = _TableRequest(parameters, name)
    columns = asked.metadata(asked.fields)
    groups, counts = distinct_rows(list(columns.values()), len(asked.cohort))
    return asked.table(
        dict(zip(group_columns(list(columns), ["count"]), groups, strict=True), count=TypedColumn.of(counts))
    )


def mutations(parameters: RequestParameters, name: str, of_codons: bool) -> Response:
    least = parameters.proportion("minProportion", 0.05)
    asked = _TableRequest(parameters, name)
    found = (changed_residues if of_codons else changed_bases)(asked.cohort, least)
    sequences = _sequence_names(asked, found, of_codons)
    columns: dict[str, Iterable[TypedValue]] = {
        "mutation": (f"{prefix(sequences[row.sequence])}{row.old}{row.position}{row.new}" for row in found),
        "count": (row.carriers for row in found),
        "coverage": (row.covered for row in found),
        "proportion": (row.carriers / row.covered for row in found),
        "sequenceName": (sequences[row.sequence] for row in found),
        "mutationFrom": (row.old for row in found),
        "mutationTo": (row.new for row in found),
        "position": (row.position for row in found),
    }
    return asked.table({key: TypedColumn.of(values) for key, values in columns.items()}, asked.fields)


def insertions(parameters: RequestParameters, name: str, of_codons: bool) -> Response:
    asked = _TableRequest(parameters, name)
    found = counted_insertions(asked.cohort, of_codons)
    sequences = _sequence_names(asked, found, of_codons)
    columns: dict[str, Iterable[TypedValue]] = {
        "insertion": (f"ins_{prefix(sequences[row.sequence])}{row.position}:{row.new}" for row in found),
        "count": (row.carriers for row in found),
        "insertedSymbols": (row.new for row in found),
        "position": (row.position for row in found),
        "sequenceName": (sequences[row.sequence] for row in found),
    }
    return asked.table({key: TypedColumn.of(values) for key, values in columns.items()}, asked.fields)


def _sequence_names(asked: _TableRequest, found: Sequence[ChangeCount], of_codons: bool) -> dict[str, str | None]:
    return {name: sequence_name(asked.data.snapshot, name, of_codons) for name in {row.sequence for row in found}}


def _batches(columns: Mapping[str, TypedColumn]) -> Iterator[Iterable[Sequence[TypedValue]]]:
    for start in range(0, len(next(iter(columns.values())).codes), _ROWS_AT_ONCE):
        some = (
            TypedColumn(codes[start : start + _ROWS_AT_ONCE], values).listed() for codes, values in columns.values()
        )
        yield zip(*some, strict=True)


def _lines(columns: Mapping[str, TypedColumn], form: str) -> Iterator[str]:
    separator = "," if form.startswith("csv") else "\t"

    @lru_cache(maxsize=_CELLS_KEPT, typed=True)
    def cell(value: TypedValue) -> str:
        text = "" if value is None else str(spreadsheet_cell(value))
        if form == "tsv-escaped":  # a spreadsheet would take off a leading quote, and run what follows
            return "'" * text.startswith('"') + text.translate(_ESCAPES)
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES[separator].search(text) else text

    header: list[Iterable[Sequence[TypedValue]]] = [] if form == "csv-without-headers" else [[list(columns)]]
    for rows in chain(header, _batches(columns)):
        yield "".join(separator.join(map(cell, row)) + "\n" for row in rows)
