"""The /component/ routes: a count and a coverage for each mutation or query in each date range."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
from flask import Response
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.genome.protein_notation import QueriedVariant
from mutstore.query.classify import carrier_status
from mutstore.query.cohort import Cohort
from mutstore.query.counting import counts_of
from mutstore.query.language.fields import field_of
from mutstore.query.language.mutation_terms import resolve_term
from mutstore.query.language.queries import matches
from mutstore.query.language.syntax_tree import And, MutationTerm, Node, check_length, terms_of
from mutstore.query.selection import Selection
from mutstore.store.snapshot import Snapshot
from mutstore.web.lapis.filters import StoreView
from mutstore.web.lapis.notation import advanced_query, labelled_mutation
from mutstore.web.lapis.parameters import RequestParameters, shortened
from mutstore.web.lapis.replies import JSON, Delivery, as_json, enveloped
from mutstore.web.lapis.typed_fields import day_spans

# JOINED: Counts in date ranges that the asker chooses, on any field of dates.


class RangeCohort(Cohort):
    """A sample is in the first range that holds all of its date. A last cell, never reported, takes the rest."""

    def __init__(
        self,
        snapshot: Snapshot,
        selection: Selection,
        among: Iterable[str] | None,
        field: str,
        ranges: Sequence[tuple[date, date]],
    ) -> None:
        super().__init__(snapshot, selection, among=among)
        dates = field_of(self, field)
        firsts, lasts = day_spans(dates)
        numbers = np.full(len(firsts), len(ranges))
        for number, (first, last) in reversed(list(enumerate(ranges))):
            numbers[(firsts >= first.toordinal()) & (lasts <= last.toordinal())] = number
        self.cell_numbers = numbers[dates.codes(self)]
        self.cells = [(str(number),) for number in range(len(ranges) + 1)]

    def range_totals(self) -> NDArray[np.int32]:
        return self.totals[:-1]

    def matching(self, query: Node) -> NDArray[np.intp]:
        return self._in_ranges(matches(self, query))

    def counted(self, changes: Sequence[MutationTerm]) -> NDArray[np.int32]:
        """Count and covered, each by change and range. For a term such as 3N, covered is that of its site."""
        meanings = [resolve_term(self.snapshot, change) for change in changes]
        plain = {row: meaning for row, meaning in enumerate(meanings) if isinstance(meaning, QueriedVariant)}
        out = np.zeros((2, len(changes), len(self.cells) - 1), np.int32)
        out[:, list(plain)] = np.array(counts_of(self, list(plain.values()))[:2])[:, :, :-1]
        for row, meaning in enumerate(meanings):
            if not isinstance(meaning, QueriedVariant):
                out[:, row] = self.matching(changes[row]), self._in_ranges(carrier_status(self, meaning.site).covered)
        return out

    def _in_ranges(self, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(self.cell_numbers[chosen], minlength=len(self.cells))[:-1]


MOST_CELLS = 500_000


class _OverTimeRequest:
    def __init__(self, parameters: RequestParameters, name: str, own_key: str, rows: int) -> None:
        self._delivery = Delivery(parameters, JSON, name)
        self._ranges = [_range(item) for item in parameters.items("dateRanges")]
        field, filters = parameters.text("dateField") or "date", parameters.left.pop("filters", None)
        parameters.check_all_read(
            f"filters, {own_key}, dateRanges, dateField, downloadAsFile, downloadFileBasename and compression"
        )
        if rows * len(self._ranges) > MOST_CELLS:
            raise UsageError(f"{own_key} times dateRanges may be at most {MOST_CELLS:,}. Ask for them in parts")
        data = StoreView()
        self.snapshot = data.snapshot
        days = [(_day(own["dateFrom"], date.min), _day(own["dateTo"], date.max)) for own in self._ranges]
        chosen = data.chosen(RequestParameters({} if filters is None else filters, "filters"))
        self.cohort = RangeCohort(data.snapshot, *chosen, data.field_named(field), days)

    def reply(self, key: str, labels: Sequence[str], numbers: Iterable[Sequence[NDArray[Any]]]) -> Response:
        """`numbers` has the counts and the coverages of each label."""
        cells = [
            [{"count": count, "coverage": among} for count, among in zip(a.tolist(), b.tolist(), strict=True)]
            for a, b in numbers
        ]
        asked = bool(labels and self._ranges)
        content = {
            key: labels,
            "dateRanges": self._ranges,
            "data": cells if asked else [],
            "totalCountsByDateRange": self.cohort.range_totals().tolist() if asked else [],
        }
        return self._delivery.reply(self.snapshot, enveloped(self.snapshot, [as_json(content)]))


def mutations_over_time(parameters: RequestParameters, name: str, of_codons: bool) -> Response:
    texts = parameters.names("includeMutations")
    asked = _OverTimeRequest(parameters, name, "includeMutations", len(texts))
    named = [labelled_mutation(asked.snapshot, text, of_codons) for text in texts]
    counts, covered = asked.cohort.counted([change for change, _ in named])
    return asked.reply("mutations", [label for _, label in named], zip(counts, covered, strict=True))


def queries_over_time(parameters: RequestParameters, name: str) -> Response:
    labels, texts = [], []
    for item in parameters.items("queries"):
        query = RequestParameters(item, "each of queries")
        texts += [query.text("countQuery"), query.text("coverageQuery")]
        labels.append(query.text("displayLabel") or texts[-2])
        query.check_all_read("displayLabel, countQuery and coverageQuery")
    if not all(map(str.strip, texts)):
        raise UsageError("each of queries needs a countQuery and a coverageQuery")
    check_length("".join(texts))  # together they have the limits of one query
    asked = _OverTimeRequest(parameters, name, "queries", len(labels))
    queries = [advanced_query(asked.snapshot, text) for text in texts]
    terms_of(And(tuple(queries)))
    numbers = list(map(asked.cohort.matching, queries))
    return asked.reply("queries", labels, zip(numbers[::2], numbers[1::2], strict=True))


def _range(item: Any) -> dict[str, str | None]:
    ends = RequestParameters(item, "each of dateRanges")
    own = {key: ends.text(key) or None for key in ("dateFrom", "dateTo")}
    ends.check_all_read("dateFrom and dateTo")
    return own


def _day(text: str | None, open_end: date) -> date:
    if text is None:
        return open_end
    with suppress(ValueError):
        if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            return date.fromisoformat(text)
    raise UsageError(f"'{shortened(text)}' in dateRanges is not a day. Write it like 2021-03-15")
