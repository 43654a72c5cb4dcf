"""The terms of a query that are about metadata: comparisons, regular expressions and IsNull().

A term is decided once for each distinct value of its field, and the result is then looked up for each sample. Where a
value cannot be decided, such as 90+ against a number, the term is false and a note says so. A frequency leaves such a
sample out of `covered`, as it does one with no value.
"""

import difflib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError, some_of
from mutstore.query.field_types import FieldType, query_span
from mutstore.query.language.fields import MetadataField, field_of
from mutstore.query.language.lineage_tree import LineageTree
from mutstore.query.language.syntax_tree import OPERATORS, FieldComparison, FieldTerm, IsNull, Regex, quoted
from mutstore.query.notes import n_samples
from mutstore.query.sources.indexed_samples import IndexedSamples

MOST_NOTES = 20

_LARGEST_REGEX = 20_000  # RE2's instructions; its time for each character grows with them
_VALUES_SEARCHED_FOR_HINT = 5_000
_LONGEST_SHOWN = 60

Mask = NDArray[np.bool_]

# A sample's value spans `low` to `high`, and the query's `first` to `last`. Only dates span more than one point.
# A comparison holds if it does for all of the sample's span, so for a vague date both it and its opposite can be false.
_HOLDS_FOR_WHOLE_SPAN: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "=": lambda low, high, first, last: (low >= first) & (high <= last),
    "!=": lambda low, high, first, last: (high < first) | (low > last),
    "<": lambda low, high, first, last: high < first,
    "<=": lambda low, high, first, last: high <= last,
    ">": lambda low, high, first, last: low > last,
    ">=": lambda low, high, first, last: low >= first,
}
_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_EXAMPLES = {FieldType.NUMBER: "18 or 0.5", FieldType.DATE: "2021-03-15, 2021-03 or 2021", FieldType.BOOLEAN: "true"}


class FieldGaps(NamedTuple):
    """The samples of which one term can say nothing. Each mask has an element for each sample."""

    field: str
    undecided: Mask  # they have a value, which may or may not meet the term
    unknown: Mask  # they have none
    asked_for: Mask  # the term names their value, as in lineage=Unassigned, or is IsNull()


class FieldTermEvaluator:
    """Decides one term, and adds to `notes`. A `Mask` here has an element for each of the field's distinct values."""

    def __init__(
        self,
        samples: IndexedSamples,
        term: FieldTerm,
        notes: list[str],
        lineage_tree_of: Callable[[MetadataField], LineageTree],
        in_frequency: bool = False,
    ) -> None:
        self._term = term
        self._notes = notes
        self._lineage_tree_of = lineage_tree_of
        self._field = field_of(samples, term.field)
        self._codes = self._field.codes(samples)
        self._name = quoted(self._field.name)
        self._in_frequency = in_frequency
        self._undecided, self._asked_for = np.zeros((2, len(self._field.values)), bool)

    def holds(self) -> Mask:
        """Whether the term holds, for each sample."""
        term = self._term
        if isinstance(term, IsNull):
            chosen = self._field.nulls
            words = self._field.placeholders | self._field.unknowns
            self._note_values(words & ~chosen, "is false for {} with a word for a value ({})")
            self._asked_for[:] = True
        elif isinstance(term, Regex):
            chosen = self._asked_for = self._match_regex(term)
        else:
            chosen = self._compare(term)
        return chosen.take(self._codes)

    def gaps(self) -> "FieldGaps":
        """What a frequency needs to know, once `holds` has run."""
        unknown = self._field.unknowns
        masks = self._undecided & ~unknown, unknown, self._asked_for
        return FieldGaps(self._field.name, *(mask.take(self._codes) for mask in masks))

    def _match_regex(self, term: Regex) -> Mask:
        pattern, values = _compiled(term.pattern), self._field.values
        chosen = np.zeros(len(values), bool)
        present = np.flatnonzero(np.bincount(self._codes, minlength=1)[1:]) + 1
        chosen[present] = [pattern.search(values[code].encode()) is not None for code in present.tolist()]
        if len(self._codes) and not chosen.any():
            self._notes.append(f"{self._term_text} matches none of these samples. (?i) in front ignores letter case.")
        return chosen

    def _compare(self, term: FieldComparison) -> Mask:
        field, operator = self._field, term.operator
        if operator not in OPERATORS:
            raise UsageError(f"{operator} is not an operator. There are {' '.join(OPERATORS)}")
        if not term.value.strip():
            raise UsageError(f"the value is empty. For samples with none, write IsNull({self._name})")
        if operator != "=" and not self._in_frequency:
            self._note_values(field.nulls, "is false for {} with no value")
        if operator not in ("=", "!="):
            return self._compare_order(term)
        if term.value.endswith("*") and field.name != "date" and not (term.quoted and term.value in field.values):
            equal = self._in_lineage(term.value.removesuffix("*").removesuffix("."))
        elif field.type is not FieldType.TEXT and (span := query_span(term.value, field.type)):
            return self._compare_typed(term, field.type, span)
        elif field.name == "date":
            raise self._wrong_type_error(term)
        else:
            equal = self._equal_text(term.value)
        self._asked_for = equal
        return equal if operator == "=" else ~equal & ~field.nulls

    def _compare_order(self, term: FieldComparison) -> Mask:
        """Compares by the field's type, or else by the type of the query's value, or else as text."""
        field = self._field
        for kind in dict.fromkeys([field.type, FieldType.NUMBER, FieldType.DATE]):
            span = query_span(term.value, kind) if kind in (FieldType.NUMBER, FieldType.DATE) else None
            if span and (kind is field.type or (field.name != "date" and not np.isnan(field.spans(kind)).all())):
                return self._compare_typed(term, kind, span)
        if field.type is not FieldType.TEXT:
            raise self._wrong_type_error(term)
        self._notes.append(f"{self._term_text} compares text: in the order of the alphabet, with day 2 before day 10.")
        signs = field.signs_against(term.value)
        return np.asarray(_HOLDS_FOR_WHOLE_SPAN[term.operator](signs, signs, 0, 0) & ~field.nulls)

    def _compare_typed(self, term: FieldComparison, kind: FieldType, span: tuple[float, float]) -> Mask:
        """The term holds for a value if it does under every convention that can read the value."""
        field = self._field
        # These five have a row for each convention, such as the decimal point and the decimal comma.
        lows, highs = field.spans(kind)
        readable = ~np.isnan(lows)
        holds = _HOLDS_FOR_WHOLE_SPAN[term.operator](lows, highs, *span)
        fails = _HOLDS_FOR_WHOLE_SPAN[_OPPOSITE[term.operator]](lows, highs, *span)

        is_true = holds.any(axis=0) & (holds == readable).all(axis=0)
        is_false = fails.any(axis=0) & (fails == readable).all(axis=0)
        is_ambiguous = holds.any(axis=0) & ~is_true
        if kind is FieldType.NUMBER and field.point_is_decimal:
            self._note_values(is_ambiguous, "takes the point for a decimal one in {} ({})")
            is_true = np.where(readable[0], holds[0], is_true)
        else:
            hint = "Write them like " + ("1500 or 1.5" if kind is FieldType.NUMBER else "2021-03-15")
            self._cannot_decide(is_ambiguous, "with a value that can be read in two ways ({}). " + hint)

        has_type = readable.any(axis=0)
        is_vague = has_type & ~(is_true | is_false | is_ambiguous)
        self._cannot_decide(is_vague, "not dated precisely enough ({})")
        self._cannot_decide(~has_type & ~field.nulls, f"with a value that is not a {kind} ({{}})")
        if term.operator in ("=", "!=") and kind is FieldType.NUMBER:
            equal = is_true if term.operator == "=" else is_false
            if not (equal | is_ambiguous).any():
                self._notes.append(f"No sample has {self._name}={_shortened(term.value)}.")
            elif equal.sum() > 1:
                self._note_values(equal, "takes several spellings for one number in {} ({})")
        return np.asarray(is_true)

    def _equal_text(self, value: str) -> Mask:
        field = self._field
        equal, in_other_case = np.zeros((2, len(field.values)), bool)
        codes = field.spelled_like(value)
        for code in codes:
            (equal if field.values[code] == value else in_other_case)[code] = True
        if not equal.any():
            self._notes.append(f"No sample has {self._name}={_shortened(value)}.{self._suggestion(value)}")
        elif len(codes) > 1:
            self._note_values(in_other_case, "does not take {} in another letter case ({})")
        return equal

    def _in_lineage(self, lineage: str) -> Mask:
        tree = self._lineage_tree_of(self._field)
        inside, recombinant = tree.under(lineage)
        if not inside.any():
            hint = self._suggestion(lineage) + f" For the start of a text, write {self._name}.regex='^...'."
            self._notes.append(f"No sample's {self._name} is {_shortened(lineage)} or descends from it.{hint}")
        self._note_values(recombinant, "does not follow recombinants, as in {} ({})")
        unplaced = tree.unplaced & ~inside & ~self._field.unknowns
        self._note_values(unplaced, "goes by dotted names alone for {} that the lineage file lacks ({})")
        self._notes += tree.notes
        return inside

    def _suggestion(self, value: str) -> str:
        """For a value that no sample has: similar ones, or else the field's values if they are few."""
        values = self._field.values
        near = sorted(values[code] for code in self._field.spelled_like(value) if code)
        if not near and len(self._notes) < MOST_NOTES and len(value) <= _LONGEST_SHOWN:
            folded = {other.casefold(): other for other in values[1:_VALUES_SEARCHED_FOR_HINT]}
            near = [folded[key] for key in difflib.get_close_matches(value.casefold(), folded, n=3)]
        if near:
            return f" Did you mean {some_of(list(map(_shortened, near)))}?"
        return f" There are {some_of(sorted(map(_shortened, values[1:])), 10)}." if 1 < len(values) <= 100 else ""

    def _cannot_decide(self, values: Mask, why: str) -> None:
        self._undecided |= values
        self._note_values(values, ("does not cover {} " if self._in_frequency else "is false for {} ") + why)

    def _note_values(self, values: Mask, template: str) -> None:
        """Adds a note if any sample has one of these values. The template takes the count of samples, and examples."""
        if not values.any():
            return
        codes = self._codes[values.take(self._codes)]
        if not len(codes):
            return
        distinct = np.flatnonzero(np.bincount(codes))
        examples = [_shortened(self._field.values[code]) for code in distinct[:3].tolist()]
        if len(distinct) > 3:
            examples.append("...")
        self._notes.append(f"{self._term_text} {template.format(n_samples(len(codes)), ', '.join(examples))}.")

    def _wrong_type_error(self, term: FieldComparison) -> UsageError:
        kind = self._field.type
        if kind is FieldType.BOOLEAN:
            return UsageError(f"{self._name} is true or false, and has no order. Write {self._name}=true")
        value = _shortened(term.value)
        return UsageError(
            f"{self._name} holds {kind}s, and {value} is not clearly one. Write it like {_EXAMPLES[kind]}"
        )

    @property
    def _term_text(self) -> str:
        term = self._term
        if isinstance(term, IsNull):
            return f"IsNull({self._name})"
        if isinstance(term, Regex):
            return f"{self._name}.regex={_shortened(term.pattern)}"
        return f"{self._name}{term.operator}{_shortened(term.value)}"


def _compiled(pattern: str) -> Any:
    """RE2 matches in linear time, so no pattern from a user can stall a server."""
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        compiled = re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")[:200]
        raise UsageError(
            f"cannot read the regular expression ({cause}). It is RE2's kind, with no look-around"
        ) from None
    if compiled.programsize > _LARGEST_REGEX:
        raise UsageError(f"the regular expression is too large: over {_LARGEST_REGEX:,} steps. Use fewer repeats")
    return compiled


def _shortened(value: str) -> str:
    return quoted(value if len(value) <= _LONGEST_SHOWN else value[:_LONGEST_SHOWN] + "...")
