"""The LAPIS routes that answer with rows: details, aggregated, and those of mutations and of insertions."""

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
    """What these routes share. It takes every unread parameter for a filter, so a route reads its own first."""

    def __init__(self, parameters: RequestParameters, name: str) -> None:
        self.fields = list(dict.fromkeys(parameters.names("fields")))
        self._ordering = Ordering(parameters)
        self._delivery = Delivery(parameters, _FORMATS, name)
        self.view = StoreView()
        self.cohort = self.view.cohort(parameters)

    def metadata(self, names: Iterable[str]) -> dict[str, TypedColumn]:
        return dict(self.view.column(self.cohort, name) for name in names)

    def details(self) -> Response:
        columns = self.metadata(self.fields or self.cohort.fields)
        rows = self._ordering.page(self.cohort.in_order(), lambda name: self.view.column(self.cohort, name)[1])
        return self._reply({name: column.at(rows) for name, column in columns.items()})

    def table(self, columns: Mapping[str, TypedColumn], only: Sequence[str] = ()) -> Response:
        """Replies with these columns, or with only those named in `only`."""
        names = {name.casefold(): name for name in columns}

        def named(name: str) -> str:
            if name.casefold() not in names:
                raise UsageError(f"'{shortened(name)}' is not among this reply's fields: {', '.join(columns)}")
            return names[name.casefold()]

        rows = self._ordering.page(np.arange(len(columns["count"].codes)), lambda name: columns[named(name)])
        return self._reply({name: columns[name].at(rows) for name in map(named, only or columns)})

    def _reply(self, columns: Mapping[str, TypedColumn]) -> Response:
        snapshot = self.view.snapshot
        form = self._delivery.format
        if form != "json":
            return self._delivery.reply(snapshot, _lines(columns, form))
        objects = ([dict(zip(columns, row, strict=True)) for row in rows] for rows in _batches(columns))
        return self._delivery.reply(snapshot, enveloped(snapshot, json_array(objects)))


def details(parameters: RequestParameters, name: str) -> Response:
    return _TableRequest(parameters, name).details()


def aggregated(parameters: RequestParameters, name: str) -> Response:
    request = _TableRequest(parameters, name)
    columns = request.metadata(request.fields)
    groups, counts = distinct_rows(list(columns.values()), len(request.cohort))
    return request.table(
        dict(zip(group_columns(list(columns), ["count"]), groups, strict=True), count=TypedColumn.of(counts))
    )


def mutations(parameters: RequestParameters, name: str, of_codons: bool) -> Response:
    min_proportion = parameters.proportion("minProportion", 0.05)
    request = _TableRequest(parameters, name)
    changes = (changed_residues if of_codons else changed_bases)(request.cohort, min_proportion)
    sequences = _sequence_names(request, changes, of_codons)
    columns: dict[str, Iterable[TypedValue]] = {
        "mutation": (f"{prefix(sequences[row.sequence])}{row.old}{row.position}{row.new}" for row in changes),
        "count": (row.carriers for row in changes),
        "coverage": (row.covered for row in changes),
        "proportion": (row.carriers / row.covered for row in changes),
        "sequenceName": (sequences[row.sequence] for row in changes),
        "mutationFrom": (row.old for row in changes),
        "mutationTo": (row.new for row in changes),
        "position": (row.position for row in changes),
    }
    return request.table({key: TypedColumn.of(values) for key, values in columns.items()}, request.fields)


def insertions(parameters: RequestParameters, name: str, of_codons: bool) -> Response:
    request = _TableRequest(parameters, name)
    changes = counted_insertions(request.cohort, of_codons)
    sequences = _sequence_names(request, changes, of_codons)
    columns: dict[str, Iterable[TypedValue]] = {
        "insertion": (f"ins_{prefix(sequences[row.sequence])}{row.position}:{row.new}" for row in changes),
        "count": (row.carriers for row in changes),
        "insertedSymbols": (row.new for row in changes),
        "position": (row.position for row in changes),
        "sequenceName": (sequences[row.sequence] for row in changes),
    }
    return request.table({key: TypedColumn.of(values) for key, values in columns.items()}, request.fields)


def _sequence_names(request: _TableRequest, changes: Sequence[ChangeCount], of_codons: bool) -> dict[str, str | None]:
    return {name: sequence_name(request.view.snapshot, name, of_codons) for name in {row.sequence for row in changes}}


def _batches(columns: Mapping[str, TypedColumn]) -> Iterator[Iterable[Sequence[TypedValue]]]:
    """The rows, a few thousand at a time."""
    for start in range(0, len(next(iter(columns.values())).codes), _ROWS_AT_ONCE):
        batch = (
            TypedColumn(codes[start : start + _ROWS_AT_ONCE], values).listed() for codes, values in columns.values()
        )
        yield zip(*batch, strict=True)


def _lines(columns: Mapping[str, TypedColumn], form: str) -> Iterator[str]:
    """The table as CSV or TSV."""
    separator = "," if form.startswith("csv") else "\t"

    @lru_cache(maxsize=_CELLS_KEPT, typed=True)
    def cell(value: TypedValue) -> str:
        text = "" if value is None else str(spreadsheet_cell(value))
        if form == "tsv-escaped":  # a spreadsheet would take off a leading quote, and run what follows
            guard = "'" if text.startswith('"') else ""
            return guard + text.translate(_ESCAPES)
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES[separator].search(text) else text

    header: list[Iterable[Sequence[TypedValue]]] = [] if form == "csv-without-headers" else [[list(columns)]]
    for rows in chain(header, _batches(columns)):
        yield "".join(separator.join(map(cell, row)) + "\n" for row in rows)
