"""Terms about metadata. Each is decided once for each distinct value, and says what it could not decide."""

import difflib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError, some_of
from mutstore.query import selection
from mutstore.query.field_types import FieldType, query_span
from mutstore.query.language.fields import MetadataField, field_of
from mutstore.query.language.lineage_tree import LineageTree
from mutstore.query.language.syntax_tree import OPERATORS, FieldComparison, FieldTerm, IsNull, Regex, quoted
from mutstore.query.sources.indexed_samples import IndexedSamples

MOST_NOTES = 20

_LARGEST_REGEX = 20_000  # RE2's instructions; its time for each character grows with them
_VALUES_SEARCHED = 5_000  # for a near one
_LONGEST_SHOWN = 60

Mask = NDArray[np.bool_]

# Whether all of the span from `low` to `high` stands so to the span from `first` to `last`.
_WHOLLY: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "=": lambda low, high, first, last: (low >= first) & (high <= last),
    "!=": lambda low, high, first, last: (high < first) | (low > last),
    "<": lambda low, high, first, last: high < first,
    "<=": lambda low, high, first, last: high <= last,
    ">": lambda low, high, first, last: low > last,
    ">=": lambda low, high, first, last: low >= first,
}
_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_EXAMPLES = {FieldType.NUMBER: "18 or 0.5", FieldType.DATE: "2021-03-15, 2021-03 or 2021", FieldType.BOOLEAN: "true"}


class FieldTest:
    """One term on some samples. A mask here has an element for each of the field's values."""

    def __init__(
        self,
        samples: IndexedSamples,
        term: FieldTerm,
        notes: list[str],
        descent: Callable[[MetadataField], LineageTree],
    ) -> None:
        self._field = field_of(samples, term.field)
        self._codes, self._term, self._notes, self._descent = self._field.codes(samples), term, notes, descent
        self._name = quoted(self._field.name)

    def holds(self) -> Mask:
        """For each sample."""
        term = self._term
        if isinstance(term, IsNull):
            chosen = self._field.nulls
            self._tell(self._field.placeholders & ~chosen, "is false for {} with a word for a value ({})")
        else:
            chosen = self._matching(term) if isinstance(term, Regex) else self._compared(term)
        return chosen.take(self._codes)

    def _matching(self, term: Regex) -> Mask:
        pattern, values = _compiled(term.pattern), self._field.values
        chosen = np.zeros(len(values), bool)
        present = np.flatnonzero(np.bincount(self._codes, minlength=1)[1:]) + 1
        chosen[present] = [pattern.search(values[code].encode()) is not None for code in present.tolist()]
        if len(self._codes) and not chosen.any():
            self._notes.append(f"{self._written} matches none of these samples. (?i) in front ignores letter case.")
        return chosen

    def _compared(self, term: FieldComparison) -> Mask:
        field, operator = self._field, term.operator
        if operator not in OPERATORS:
            raise UsageError(f"{operator} is not an operator. There are {' '.join(OPERATORS)}")
        if not term.value.strip():
            raise UsageError(f"the value is empty. For samples with none, write IsNull({self._name})")
        if operator != "=":
            self._tell(field.nulls, "is false for {} with no value")
        if operator not in ("=", "!="):
            return self._ordered(term)
        if term.value.endswith("*") and field.name != "date" and not (term.quoted and term.value in field.values):
            equal = self._in_lineage(term.value.removesuffix("*").removesuffix("."))
        elif field.type is not FieldType.TEXT and (span := query_span(term.value, field.type)):
            return self._typed(term, field.type, span)
        elif field.name == "date":
            raise self._misfit(term)
        else:
            equal = self._same_text(term.value)
        return equal if operator == "=" else ~equal & ~field.nulls

    def _ordered(self, term: FieldComparison) -> Mask:
        """Where the field's own type does not fit the value, the value decides."""
        field = self._field
        for kind in dict.fromkeys([field.type, FieldType.NUMBER, FieldType.DATE]):
            span = query_span(term.value, kind) if kind in (FieldType.NUMBER, FieldType.DATE) else None
            if span and (kind is field.type or (field.name != "date" and not np.isnan(field.spans(kind)).all())):
                return self._typed(term, kind, span)
        if field.type is not FieldType.TEXT:
            raise self._misfit(term)
        self._notes.append(f"{self._written} compares text: in the order of the alphabet, with day 2 before day 10.")
        signs = field.signs_against(term.value)
        return np.asarray(_WHOLLY[term.operator](signs, signs, 0, 0) & ~field.nulls)

    def _typed(self, term: FieldComparison, kind: FieldType, span: tuple[float, float]) -> Mask:
        field, spans = self._field, self._field.spans(kind)
        fits = ~np.isnan(spans[0])
        operators = term.operator, _OPPOSITE[term.operator]
        true, false = (_WHOLLY[operator](spans[0], spans[1], *span) for operator in operators)
        chosen, refused = (some.any(axis=0) & (some == fits).all(axis=0) for some in (true, false))
        two_ways = true.any(axis=0) & ~chosen
        if kind is FieldType.NUMBER and field.point_is_decimal:
            self._tell(two_ways, "takes the point for a decimal one in {} ({})")
            chosen = np.where(fits[0], true[0], chosen)
        else:
            hint = "Write them like " + ("1500 or 1.5" if kind is FieldType.NUMBER else "2021-03-15")
            self._tell(two_ways, "is false for {} with a value that can be read in two ways ({}). " + hint)
        self._tell(fits.any(axis=0) & ~(chosen | refused | two_ways), "is false for {} not dated precisely enough ({})")
        self._tell(~fits.any(axis=0) & ~field.nulls, f"is false for {{}} with a value that is not a {kind} ({{}})")
        if term.operator in ("=", "!=") and kind is FieldType.NUMBER:
            equal = chosen if term.operator == "=" else refused
            if not (equal | two_ways).any():
                self._notes.append(f"No sample has {self._name}={_shown(term.value)}.")
            elif equal.sum() > 1:
                self._tell(equal, "takes several spellings for one number in {} ({})")
        return np.asarray(chosen)

    def _same_text(self, value: str) -> Mask:
        field = self._field
        equal, alike = np.zeros((2, len(field.values)), bool)
        codes = field.spelled_like(value)
        for code in codes:
            (equal if field.values[code] == value else alike)[code] = True
        if not equal.any():
            self._notes.append(f"No sample has {self._name}={_shown(value)}.{self._near(value)}")
        elif len(codes) > 1:
            self._tell(alike, "does not take {} in another letter case ({})")
        return equal

    def _in_lineage(self, lineage: str) -> Mask:
        descent = self._descent(self._field)
        inside, recombinant = descent.under(lineage)
        if not inside.any():
            hint = self._near(lineage) + f" For the start of a text, write {self._name}.regex='^...'."
            self._notes.append(f"No sample's {self._name} is {_shown(lineage)} or descends from it.{hint}")
        self._tell(recombinant, "does not follow recombinants, as in {} ({})")
        self._tell(descent.unplaced & ~inside, "goes by dotted names alone for {} that the lineage file lacks ({})")
        self._notes += descent.notes
        return inside

    def _near(self, value: str) -> str:
        values = self._field.values
        near = sorted(values[code] for code in self._field.spelled_like(value) if code)
        if not near and len(self._notes) < MOST_NOTES and len(value) <= _LONGEST_SHOWN:
            folded = {other.casefold(): other for other in values[1:_VALUES_SEARCHED]}
            near = [folded[key] for key in difflib.get_close_matches(value.casefold(), folded, n=3)]
        if near:
            return f" Did you mean {some_of(list(map(_shown, near)))}?"
        return f" There are {some_of(sorted(map(_shown, values[1:])), 10)}." if 1 < len(values) <= 100 else ""

    def _tell(self, values: Mask, words: str) -> None:
        """Notes how many of the samples have these values, and which, if any has."""
        if values.any() and len(codes := self._codes[values.take(self._codes)]):
            distinct = np.flatnonzero(np.bincount(codes))
            shown = [_shown(self._field.values[code]) for code in distinct[:3].tolist()]
            examples = ", ".join(shown + ["..."] * (len(distinct) > 3))
            self._notes.append(f"{self._written} {words.format(selection.n_samples(len(codes)), examples)}.")

    def _misfit(self, term: FieldComparison) -> UsageError:
        kind = self._field.type
        if kind is FieldType.BOOLEAN:
            return UsageError(f"{self._name} is true or false, and has no order. Write {self._name}=true")
        return UsageError(
            f"{self._name} holds {kind}s, and {_shown(term.value)} is not clearly one. Write it like {_EXAMPLES[kind]}"
        )

    @property
    def _written(self) -> str:
        term = self._term
        if isinstance(term, IsNull):
            return f"IsNull({self._name})"
        if isinstance(term, Regex):
            return f"{self._name}.regex={_shown(term.pattern)}"
        return f"{self._name}{term.operator}{_shown(term.value)}"


def _compiled(pattern: str) -> Any:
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


def _shown(value: str) -> str:
    return quoted(value if len(value) <= _LONGEST_SHOWN else value[:_LONGEST_SHOWN] + "...")
