"""What a store has that begins with, or holds, a few typed letters."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mutstore.errors import UsageError
from mutstore.query.cohort import Cohort
from mutstore.query.counting import AlleleScope, carried_alleles
from mutstore.query.language.queries import Combination, variant_or_combination
from mutstore.query.language.syntax_tree import as_term
from mutstore.query.selection import Selection
from mutstore.query.sources.index.index import QueryIndex, index_of
from mutstore.query.sources.indexed_samples import BUILT_IN_FIELDS, IndexedSamples
from mutstore.query.variants import variant_name
from mutstore.store.snapshot import Snapshot
from mutstore.web.queries.behind_point import equality_term
from mutstore.web.queries.typed_names import LONGEST_LISTED_GENOME, every_sample, unambiguous_name

KINDS = ("mutation", "gene", "value", "sample")
MOST_VALUES = 100_000  # of one field

_START = "\0"  # of each spelling
_PLAIN = re.compile(r"(.*:)?([A-Z*])([0-9]+[^0-9:]*)")


class Completion(NamedTuple):
    kind: str
    label: str
    value: str
    field: str | None = None
    samples: int | None = None  # that have it, where known
    query: str | None = None  # that chooses those


class _SearchList:
    """Entries in order of merit, with all their spellings in one text, which `str.find` searches at memory's speed."""

    def __init__(self, kind: str, entries: Sequence[tuple[str, str | None, int | None]]) -> None:
        self._kind, self._entries = kind, entries
        lines = [_START + _START.join(_spellings(kind, value, field)).casefold() for value, field, _ in entries]
        self._text, self._ends = "".join(lines), np.cumsum(np.fromiter(map(len, lines), np.int64))

    def matches(self, typed: str, most: int) -> list[Completion]:
        """Those that are just it, then those that begin with it, then names and values that hold it."""
        needles = [_START + typed + _START] * (self._kind != "mutation") + [_START + typed]
        needles += [typed] * (self._kind in ("sample", "value"))
        found: dict[int, None] = {}
        for needle in needles:
            if len(found) < most:
                found |= dict.fromkeys(islice(self._holding(needle), most))
        return [_completion(self._kind, *self._entries[number]) for number in islice(found, most)]

    def _holding(self, needle: str) -> Iterator[int]:
        at = 0
        while at < len(self._text) and (at := self._text.find(needle, at)) >= 0:
            number = int(self._ends.searchsorted(at, "right"))
            yield number
            at = int(self._ends[number])


def _spellings(kind: str, value: str, field: str | None) -> Iterable[str]:
    """S:N501Y is also found as S:501Y, N501Y and 501Y."""
    if kind == "mutation" and (parts := _PLAIN.fullmatch(value)):
        place, own, change = parts.groups("")
        places = {"", place, re.sub("^(aa|nt):(?=.)", "", place)}
        return {start + letter + change for start in places for letter in ("", own)}
    return [value, f"{field}={value}"] if field else [value]


def _completion(kind: str, value: str, field: str | None = None, count: int | None = None) -> Completion:
    name = "sample" if kind == "sample" else field
    query = equality_term(name, value) if name else as_term(value) if kind == "mutation" else None
    return Completion(kind, f"{field} = {value}" if field else value, value, field, count, query)


_kept: WeakKeyDictionary[QueryIndex, dict[str, tuple[int, _SearchList]]] = WeakKeyDictionary()
_listing = {kind: threading.Lock() for kind in KINDS}


def completions(snapshot: Snapshot, typed: str, kinds: Sequence[str], most: int) -> list[Completion]:
    """Kind by kind, each with an even share of the places, and the commonest first."""
    typed = typed.strip()
    found = {kind: _search_list(snapshot, kind).matches(typed.casefold(), most) for kind in KINDS if kind in kinds}
    if "mutation" in found and (whole := _whole_name(snapshot, typed)):
        same = [match for match in found["mutation"] if match.value == whole] or [_completion("mutation", whole)]
        others = [match for match in found["mutation"] if match.value != whole]
        # A position alone is more often the start of a name, and what no sample has is seldom what is meant.
        is_unlikely = typed[-1].isdigit() or not same[0].samples
        found["mutation"] = [*others[: most - 1], *same] if is_unlikely else [*same, *others]
    if "mutation" in found:
        found["mutation"] = [m._replace(query=as_term(unambiguous_name(snapshot, m.value))) for m in found["mutation"]]
    in_turn = (match for row in zip_longest(*found.values()) for match in row if match)
    return sorted(islice(in_turn, most), key=lambda match: KINDS.index(match.kind))


def commonest_values(everyone: IndexedSamples, field: str, most: int) -> tuple[list[tuple[str, int]], int]:
    """With the samples that have each, and the number of distinct values."""
    codes, values = everyone.column(field)
    counts = np.bincount(codes, minlength=1)
    counts[0] = 0
    distinct = int(np.count_nonzero(counts))
    order = np.argsort(-counts, kind="stable")[: min(most, distinct)].tolist()
    return sorted(((values[c], int(counts[c])) for c in order), key=lambda pair: (-pair[1], pair[0])), distinct


def _whole_name(snapshot: Snapshot, typed: str) -> str | None:
    with suppress(UsageError):
        if typed and snapshot.reference.lengths:
            subject = variant_or_combination(snapshot, typed)
            return None if isinstance(subject, Combination) else variant_name(snapshot, subject)
    return None


def _search_list(snapshot: Snapshot, kind: str) -> _SearchList:
    """Only the last version that was searched is kept."""
    with _listing[kind]:
        kept = _kept.setdefault(index_of(snapshot), {})
        if kind not in kept or kept[kind][0] != snapshot.version:
            kept[kind] = snapshot.version, _SearchList(kind, _ENTRIES[kind](Cohort(snapshot, Selection())))
        return kept[kind][1]


_Entries = list[tuple[str, str | None, int | None]]


def _mutations(everyone: Cohort) -> _Entries:
    snapshot = everyone.snapshot
    if not len(everyone) or snapshot.reference.total_length > LONGEST_LISTED_GENOME:
        return []
    cohort = every_sample(snapshot)
    rows = [row for residues in (True, False) for row in carried_alleles(cohort, AlleleScope(residues))]
    rows.sort(key=lambda row: -row.carriers)
    return [(variant_name(snapshot, allele), None, carriers) for allele, carriers, _ in rows]


def _values(everyone: Cohort) -> _Entries:
    fields = [field for field in everyone.fields if field not in BUILT_IN_FIELDS]
    rows = [(value, f, count) for f in fields for value, count in commonest_values(everyone, f, MOST_VALUES)[0]]
    return [*sorted(rows, key=lambda row: -row[2])]


_ENTRIES: dict[str, Callable[[Cohort], _Entries]] = {
    "mutation": _mutations,
    "gene": lambda everyone: [(protein.name, None, None) for protein in everyone.snapshot.annotation.proteins],
    "value": _values,
    "sample": lambda everyone: [(name, None, None) for name in sorted(everyone.names())],
}
