"""Turns a LAPIS request's filters into the samples that they select.

Each filter becomes nodes of the query language directly. No value is pasted into a query's text and parsed again.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mutstore.errors import UsageError, some_of
from mutstore.query.cohort import Cohort
from mutstore.query.language.syntax_tree import And, FieldComparison, IsNull, Node, Not, Or, Regex
from mutstore.query.selection import Selection
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.web.connection import database
from mutstore.web.lapis.notation import advanced_query, sequence_filter, variant_query
from mutstore.web.lapis.parameters import RequestParameters, shortened, text_of
from mutstore.web.lapis.typed_fields import VIEWS, TypedColumn, type_name, typed_column

# For each parameter, whether it names amino acids, and whether it names insertions.
_SEQUENCE_FILTERS = {
    "nucleotideMutations": (False, False),
    "aminoAcidMutations": (True, False),
    "nucleotideInsertions": (False, True),
    "aminoAcidInsertions": (True, True),
}
_SUFFIXES = ("from", "to", ".regex", ".isnull")
_FIELDS_SHOWN = 200


class StoreView:
    """The store's newest version, as one request sees it."""

    def __init__(self) -> None:
        self.snapshot, self._unfiltered = database().snapshot_and_selection()

    @cached_property
    def everyone(self) -> IndexedSamples:
        return Cohort(self.snapshot, self._unfiltered)

    def cohort(self, filters: RequestParameters) -> Cohort:
        """The samples that pass every parameter that is still unread."""
        selection, among = self.selection(filters)
        return Cohort(self.snapshot, selection, among=among)

    def selection(self, filters: RequestParameters) -> tuple[Selection, list[str] | None]:
        """The selection that the filters make, and the names that it is further limited to, or None.

        Only `.isNull` on a field of dates gives names. LAPIS shows a partial date as null, which no query can say.
        """
        terms = self._sequence_terms(filters)
        kept = np.ones(len(self.everyone), bool)
        for key in list(filters.unread):
            field, suffix = self._filter_named(key)
            if not suffix:
                is_null = filters.unread[key] is None
                values = [text_of(key, item) for item in filters.items(key)]
                if is_null:
                    values.append("")
                terms.append(Or(tuple(FieldComparison(field, "=", v) if v.strip() else IsNull(field) for v in values)))
            elif suffix != ".isnull":
                if value := filters.text(key):
                    operator = ">=" if suffix == "from" else "<="
                    terms.append(Regex(field, value) if suffix == ".regex" else FieldComparison(field, operator, value))
            elif null_choice := filters.choice(key, ("true", "false")):
                if type_name(self.everyone, field) == "date":
                    codes, dates = typed_column(self.everyone, field)
                    kept &= (codes == dates.index(None)) == (null_choice == "true")
                else:
                    terms.append(IsNull(field) if null_choice == "true" else Not(IsNull(field)))
        among = None if kept.all() else self.everyone.narrowed(kept).names()
        return replace(self._unfiltered, where=And(tuple(terms)) if terms else None), among

    def field_named(self, name: str) -> str:
        if field := self._fields.get(name.casefold()):
            return field
        raise UsageError(f"no field is named '{shortened(name)}'. There are {self._field_list}")

    def column(self, samples: IndexedSamples, name: str) -> tuple[str, TypedColumn]:
        """The proper name and the values of a field, or of a view of one such as date.isoWeek."""
        stem, _, suffix = name.rpartition(".")
        view = next((view for view in VIEWS if view.casefold() == suffix.casefold()), "")
        if view and name.casefold() not in self._fields:
            field = self.field_named(stem)
            return f"{field}.{view}", typed_column(samples, field, view)
        field = self.field_named(name)
        return field, typed_column(samples, field)

    def _sequence_terms(self, filters: RequestParameters) -> list[Node]:
        terms = [
            sequence_filter(self.snapshot, text, *kind)
            for key, kind in _SEQUENCE_FILTERS.items()
            for text in filters.names(key)
        ]
        text = filters.text("advancedQuery")
        if text.strip():
            terms.append(advanced_query(self.snapshot, text))
        text = filters.text("variantQuery")
        if not text.strip():
            return terms
        if terms:
            raise UsageError("variantQuery cannot be mixed with other sequence filters. Put them all in advancedQuery")
        return [variant_query(self.everyone, text)]

    def _filter_named(self, key: str) -> tuple[str, str]:
        """The field that a key such as dateFrom filters by, and its suffix in lower case."""
        for suffix in ("", *_SUFFIXES):
            if key.casefold().endswith(suffix) and (field := self._fields.get(key.casefold().removesuffix(suffix))):
                return field, suffix
        raise UsageError(
            f"'{shortened(key)}' is not a valid key. Valid filters are {', '.join(_SEQUENCE_FILTERS)}, advancedQuery, "
            f"variantQuery, and these fields, alone or followed by From, To, .regex or .isNull: {self._field_list}"
        )

    @cached_property
    def _fields(self) -> dict[str, str]:
        return {field.casefold(): field for field in self.everyone.fields}

    @property
    def _field_list(self) -> str:
        return some_of(self.everyone.fields, _FIELDS_SHOWN)
