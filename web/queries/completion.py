"""Suggests the mutations, genes, metadata values and samples that match a few typed letters."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from mutstore.errors import UsageError
from mutstore.genome.compound_changes import CompoundChange
from mutstore.query.cohort import Cohort
from mutstore.query.counting import AlleleScope, carried_alleles
from mutstore.query.language.combinations import Combination, variant_or_combination
from mutstore.query.language.gene_effects import GeneEffect, change_or_effect, effect_name
from mutstore.query.language.syntax_tree import as_term
from mutstore.query.selection import Selection
from mutstore.query.sources.index.index import index_of
from mutstore.query.sources.indexed_samples import BUILT_IN_FIELDS, IndexedSamples
from mutstore.query.variants import variant_name
from mutstore.store.snapshot import Snapshot
from mutstore.web.queries.behind_point import equality_term
from mutstore.web.queries.typed_names import LONGEST_LISTED_GENOME, every_sample, unambiguous_name

KINDS = ("mutation", "gene", "value", "sample")
MOST_VALUES = 100_000  # of one field

_START = "\0"  # marks the start of each spelling in the joined text
_PLAIN = re.compile(r"(.*:)?([A-Z*])([0-9]+[^0-9:]*)")  # the gene or contig, the reference's letter, and the rest


# Each has a name or value, the metadata field that it is a value of, and how many samples have it.
_Entries = list[tuple[str, str | None, int | None]]


class Completion(NamedTuple):
    kind: str
    label: str
    value: str
    field: str | None = None
    samples: int | None = None  # how many have it, where known
    query: str | None = None  # the term of `where` that selects them


class _SearchList:
    """The names of one kind, best first.

    All their spellings are joined into one text, since `str.find` searches that far faster than a loop could.
    """

    def __init__(self, kind: str, entries: _Entries) -> None:
        self._kind = kind
        self._entries = entries
        lines = [_START + _START.join(_spellings(kind, value, field)).casefold() for value, field, _ in entries]
        self._text = "".join(lines)
        self._ends = np.cumsum(np.fromiter(map(len, lines), np.int64))

    def matches(self, typed: str, most: int) -> list[Completion]:
        """Exact matches, then those that begin with the text, then sample names and values that contain it."""
        needles = [_START + typed]
        if self._kind != "mutation":
            needles.insert(0, _START + typed + _START)
        if self._kind in ("sample", "value"):
            needles.append(typed)
        numbers: dict[int, None] = {}
        for needle in needles:
            if len(numbers) < most:
                numbers |= dict.fromkeys(islice(self._entries_with(needle), most))
        return [_completion(self._kind, *self._entries[number]) for number in islice(numbers, most)]

    def _entries_with(self, needle: str) -> Iterator[int]:
        """The number of each entry that has the needle in one of its spellings."""
        at = 0
        while at < len(self._text) and (at := self._text.find(needle, at)) >= 0:
            number = int(self._ends.searchsorted(at, "right"))
            yield number
            at = int(self._ends[number])


def _spellings(kind: str, value: str, field: str | None) -> Iterable[str]:
    """S:N501Y is also found as S:501Y, N501Y and 501Y."""
    if kind == "mutation" and (parts := _PLAIN.fullmatch(value)):
        place, reference_letter, change = parts.groups("")
        places = {"", place, re.sub("^(aa|nt):(?=.)", "", place)}
        return {start + letter + change for start in places for letter in ("", reference_letter)}
    return [value, f"{field}={value}"] if field else [value]


def _completion(kind: str, value: str, field: str | None = None, count: int | None = None) -> Completion:
    name = "sample" if kind == "sample" else field
    query = None
    if name:
        query = equality_term(name, value)
    elif kind == "mutation":
        query = as_term(value)
    return Completion(kind, f"{field} = {value}" if field else value, value, field, count, query)


# So that visitors who type at once do not each make the same list.
_listing = {kind: threading.Lock() for kind in KINDS}


def completions(snapshot: Snapshot, typed: str, kinds: Sequence[str], most: int) -> list[Completion]:
    """Up to `most` suggestions, grouped by kind. Each kind has an even share of the places, the commonest first."""
    typed = typed.strip()
    by_kind = {kind: _search_list(snapshot, kind).matches(typed.casefold(), most) for kind in KINDS if kind in kinds}
    if "mutation" in by_kind:
        by_kind["mutation"] = [
            match._replace(query=as_term(unambiguous_name(snapshot, match.value)))
            for match in _with_typed_mutation(snapshot, typed, by_kind["mutation"], most)
        ]
    in_turn = (match for row in zip_longest(*by_kind.values()) for match in row if match)
    return sorted(islice(in_turn, most), key=lambda match: KINDS.index(match.kind))


def _with_typed_mutation(snapshot: Snapshot, typed: str, matches: list[Completion], most: int) -> list[Completion]:
    """If the text is a whole mutation, that is offered too, even where no sample has it."""
    name = _whole_name(snapshot, typed)
    if not name:
        return matches
    exact = [match for match in matches if match.value == name] or [_completion("mutation", name)]
    others = [match for match in matches if match.value != name]
    # A position alone is more often the start of a name, and what no sample has is seldom what is meant.
    if typed[-1].isdigit() or not exact[0].samples:
        return [*others[: most - 1], *exact]
    return [*exact, *others]


def commonest_values(everyone: IndexedSamples, field: str, most: int) -> tuple[list[tuple[str, int]], int]:
    """A field's commonest values, each with its number of samples, and how many distinct values the field has."""
    codes, values = everyone.column(field)
    counts = np.bincount(codes, minlength=1)
    counts[0] = 0  # the samples with no value
    distinct = int(np.count_nonzero(counts))
    order = np.argsort(-counts, kind="stable")[: min(most, distinct)].tolist()
    commonest = [(values[code], int(counts[code])) for code in order]
    return sorted(commonest, key=lambda pair: (-pair[1], pair[0])), distinct


def _whole_name(snapshot: Snapshot, typed: str) -> str | None:
    """The exact name, if what was typed is already a whole mutation."""
    with suppress(UsageError):
        if typed and snapshot.reference.lengths:
            variant = variant_or_combination(snapshot, typed)
            if not isinstance(variant, Combination):
                return variant_name(snapshot, variant)
            change = change_or_effect(snapshot, typed)  # one name for several alleles; a query raises
            if isinstance(change, GeneEffect):
                return effect_name(snapshot.annotation, change)
            return change.name if isinstance(change, CompoundChange) else None
    return None


def _search_list(snapshot: Snapshot, kind: str) -> _SearchList:
    """The list of one kind, made on first use. Only that of the version last searched is kept."""
    with _listing[kind]:
        kept: dict[str, tuple[int, _SearchList]] = index_of(snapshot).memo.setdefault("search lists", {})
        if kind not in kept or kept[kind][0] != snapshot.version:
            kept[kind] = snapshot.version, _SearchList(kind, _ENTRIES[kind](Cohort(snapshot, Selection())))
        return kept[kind][1]


def _mutations(everyone: Cohort) -> _Entries:
    snapshot = everyone.snapshot
    if not len(everyone) or snapshot.reference.total_length > LONGEST_LISTED_GENOME:
        return []
    cohort = every_sample(snapshot)
    rows = [row for residues in (True, False) for row in carried_alleles(cohort, AlleleScope(residues))]
    rows.sort(key=lambda row: -row.carriers)
    return [(variant_name(snapshot, allele), None, carriers) for allele, carriers, _ in rows]


def _values(everyone: Cohort) -> _Entries:
    labels = {name for name, own in everyone.assessed_names.items() if everyone.assessed_kinds[own] is str}
    left_out = {*BUILT_IN_FIELDS, *everyone.assessed_names} - labels  # nobody searches for a score
    fields = [field for field in everyone.quick_fields() if field not in left_out]
    rows = [
        (value, field, count) for field in fields for value, count in commonest_values(everyone, field, MOST_VALUES)[0]
    ]
    return [*sorted(rows, key=lambda row: -row[2])]


_ENTRIES: dict[str, Callable[[Cohort], _Entries]] = {
    "mutation": _mutations,
    "gene": lambda everyone: [(protein.name, None, None) for protein in everyone.snapshot.annotation.proteins],
    "value": _values,
    "sample": lambda everyone: [(name, None, None) for name in sorted(everyone.names())],
}
