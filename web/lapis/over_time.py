"""The /component/ routes: a count and a coverage for each mutation or query in each date range."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from flask import Response
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.query.language.nodes import And, check_length, terms_of
from mutstore.web.lapis.date_ranges import RangeCohort
from mutstore.web.lapis.filters import Data
from mutstore.web.lapis.notation import advanced_query, labelled
from mutstore.web.lapis.parameters import Parameters, shown
from mutstore.web.lapis.replies import JSON, Delivery, as_json, enveloped

MOST_CELLS = 500_000


class _Asked:
    def __init__(self, parameters: Parameters, name: str, own_key: str, rows: int) -> None:
        self._delivery = Delivery(parameters, JSON, name)
        self._ranges = [_range(item) for item in parameters.items("dateRanges")]
        field, filters = parameters.text("dateField") or "date", parameters.left.pop("filters", None)
        parameters.check_all_read(
            f"filters, {own_key}, dateRanges, dateField, downloadAsFile, downloadFileBasename and compression"
        )
        if rows * len(self._ranges) > MOST_CELLS:
            raise UsageError(f"{own_key} times dateRanges may be at most {MOST_CELLS:,}. Ask for them in parts")
        data = Data()
        self.snapshot = data.snapshot
        days = [(_day(own["dateFrom"], date.min), _day(own["dateTo"], date.max)) for own in self._ranges]
        chosen = data.chosen(Parameters({} if filters is None else filters, "filters"))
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


def mutations_over_time(parameters: Parameters, name: str, of_codons: bool) -> Response:
    texts = parameters.names("includeMutations")
    asked = _Asked(parameters, name, "includeMutations", len(texts))
    named = [labelled(asked.snapshot, text, of_codons) for text in texts]
    counts, covered = asked.cohort.counted([change for change, _ in named])
    return asked.reply("mutations", [label for _, label in named], zip(counts, covered, strict=True))


def queries_over_time(parameters: Parameters, name: str) -> Response:
    labels, texts = [], []
    for item in parameters.items("queries"):
        query = Parameters(item, "each of queries")
        texts += [query.text("countQuery"), query.text("coverageQuery")]
        labels.append(query.text("displayLabel") or texts[-2])
        query.check_all_read("displayLabel, countQuery and coverageQuery")
    if not all(map(str.strip, texts)):
        raise UsageError("each of queries needs a countQuery and a coverageQuery")
    check_length("".join(texts))  # together they have the limits of one query
    asked = _Asked(parameters, name, "queries", len(labels))
    queries = [advanced_query(asked.snapshot, text) for text in texts]
    terms_of(And(tuple(queries)))
    numbers = list(map(asked.cohort.matching, queries))
    return asked.reply("queries", labels, zip(numbers[::2], numbers[1::2], strict=True))


def _range(item: Any) -> dict[str, str | None]:
    ends = Parameters(item, "each of dateRanges")
    own = {key: ends.text(key) or None for key in ("dateFrom", "dateTo")}
    ends.check_all_read("dateFrom and dateTo")
    return own


def _day(text: str | None, open_end: date) -> date:
    if text is None:
        return open_end
    with suppress(ValueError):
        if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            return date.fromisoformat(text)
    raise UsageError(f"'{shown(text)}' in dateRanges is not a day. Write it like 2021-03-15")
