"""One drug's verdicts as the cells of a table with a row for each sample."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.resistance.catalog import CatalogKind
from mutstore.resistance.holders import Members, MutationHolders, joined
from mutstore.resistance.judging import CatalogVerdicts
from mutstore.resistance.verdicts import DrugVerdicts, ResistanceStatus

# Also a column, since a file travels without the notes.
CAUTION = "research summary, not a clinical interpretation"

# Sierra's counts of signature residues for a warning and for a severe one.
POSSIBLY_HYPERMUTATED, HYPERMUTATED = 2, 4

OF_SAMPLE = {
    "status": str, "mutations": str, "in_mixtures": str, "sites_read": int, "sites": int, "note": str,
    "score": float, "level": int, "lowest_level": int, "highest_level": int, "interpretation": str, "uncertain": str,
    "apobec": int, "hypermutation": str,
}  # fmt: skip
_STATUSES = np.array(list(map(str, ResistanceStatus)), object)
_HYPERMUTATION = np.array([None, "possible", "severe"], object)


class SampleColumns:
    def __init__(self, of_catalog: CatalogVerdicts, verdicts: DrugVerdicts) -> None:
        self._catalog, self._apobec, self._verdicts = of_catalog.catalog, of_catalog.apobec, verdicts
        size, found = len(verdicts.status), verdicts.found
        self._mutations = _listed([each.among(each.carried) for each in found], size)
        self._in_mixtures = _listed([each.among(~each.carried) for each in found], size)
        self._uncertain = _listed(verdicts.uncertain, size)
        self._cancelled, self._cancelling = _listed(verdicts.cancelled, size), _listed(verdicts.cancelling, size)
        self._names = {level.number: level.name for level in self._catalog.levels}
        self._in_words = cache(self._levels_in_words)
        self.shows_any = np.zeros(size, bool)
        self.shows_any[joined(each.members for each in (*found, *verdicts.cancelled, *verdicts.uncertain))] = True

    def rows(self, catalog_name: str, members: Members) -> Iterator[tuple[Any, ...]]:
        """The catalogue, the drug and the columns of `OF_SAMPLE`."""
        verdicts, nothing = self._verdicts, [None] * len(members)
        sites_read = verdicts.sites - verdicts.unread_sites[members]
        is_judged = np.zeros(len(members), bool) if verdicts.has_level is None else verdicts.has_level[members]
        scores = nothing if verdicts.scores is None else _or_none(verdicts.scores[members], is_judged)
        level: Any = nothing
        lowest = highest = interpretations = level
        if verdicts.levels is not None:
            level = _or_none(verdicts.levels[0][members], is_judged)
            lowest, highest = verdicts.levels[1:, members].tolist()
            interpretations = list(map(self._in_words, level, lowest, highest))
            for row in np.flatnonzero(self._cancelled[members]).tolist():
                cancelled = f"{self._cancelled[members[row]]} is cancelled by {self._cancelling[members[row]]}"
                interpretations[row] = "; ".join(filter(None, [interpretations[row], cancelled]))
        apobec: Any = nothing
        hypermutation = apobec
        if self._apobec is not None:
            apobec = self._apobec[members].tolist()
            hypermutation = _HYPERMUTATION[np.digitize(apobec, [POSSIBLY_HYPERMUTATED, HYPERMUTATED])]
        return zip(
            repeat(catalog_name), repeat(verdicts.drug), _STATUSES[verdicts.status[members]], self._mutations[members],
            self._in_mixtures[members], sites_read.tolist(), repeat(verdicts.sites), repeat(CAUTION), scores, level,
            lowest, highest, interpretations, self._uncertain[members], apobec, hypermutation, strict=False,
        )  # fmt: skip

    def _levels_in_words(self, level: int | None, lowest: int, highest: int) -> str | None:
        """An algorithm's level never stands alone where unread sites could change it."""
        if level is None:
            return None
        if self._catalog.kind is not CatalogKind.ALGORITHM:
            return (self._names[level] or None) if level > self._catalog.levels[0].number else None
        if lowest == highest:
            return self._names[level]
        others = " to ".join(self._names[other] for other in (lowest, highest) if other != level)
        return f"{self._names[level]}, but unread sites allow {others}"


def _listed(mutations: Sequence[MutationHolders], size: int) -> NDArray[np.object_]:
    """Each sample's mutations as text, with any fraction under 1."""
    names: defaultdict[int, list[str]] = defaultdict(list)
    for name, members, fractions, *_ in mutations:
        for member, fraction in zip(members.tolist(), fractions.tolist(), strict=True):
            share = "" if fraction >= 1 else f" ({100 * fraction:.3g}%)" if fraction else " (ambiguous)"
            names[member].append(name + share)
    texts = np.full(size, None, object)
    texts[list(names)] = list(map(", ".join, names.values()))
    return texts


def _or_none(numbers: NDArray[Any], is_known: NDArray[np.bool_]) -> NDArray[np.object_]:
    cells = numbers.astype(object)
    cells[~is_known] = None
    return cells
