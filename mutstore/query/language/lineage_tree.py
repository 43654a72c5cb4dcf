"""The lineages among one field's values."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.lineages import Lineages
from mutstore.query.language.fields import MetadataField, field_of
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.store.lineages import lineages_for
from mutstore.store.snapshot import Snapshot


class LineageTree:
    """A recombinant starts a tree of its own."""

    def __init__(self, snapshot: Snapshot, field: MetadataField) -> None:
        stored = lineages_for(snapshot.store, field.name)
        self._lineages = lineages = stored or Lineages({}, {}, {})
        self._size = len(field.values)
        self._codes = defaultdict(list)
        for code, value in enumerate(field.values[1:], 1):
            self._codes[lineages.full_name(value)].append(code)
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._recombinants: defaultdict[str, list[str]] = defaultdict(list)
        ancestry = lineages.ancestry(self._codes)
        for name, parents in ancestry.items():
            for parent in parents:
                (self._recombinants if len(parents) > 1 else self._children)[parent].append(name)
        roots = {name for name, parents in ancestry.items() if not parents}
        self.unplaced = self._mask(self._below(roots - lineages.names() if stored else ()))
        self.notes = []
        if not stored and len(roots) > 1 and any("." in value for value in field.values):
            self.notes.append(
                f"Descendants in {field.name} go by dotted names alone. If some are renamed, as Pango's are, "
                "add their aliases or parents with: mutstore lineages add FILE"
            )
        if stored and not snapshot.is_newest:
            self.notes.append(f"Descendants in {field.name} go by today's lineage file, which has no versions.")

    def under(self, lineage: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The values in a lineage, and those in recombinants that have a parent there."""
        names = self._below([self._lineages.full_name(lineage)])
        recombinants = [child for name in names for child in self._recombinants.get(name, ())]
        return self._mask(names), self._mask(self._below(recombinants))

    def _below(self, tops: Iterable[str]) -> list[str]:
        names = list(set(tops))
        for name in names:
            names += self._children.get(name, ())
        return names

    def _mask(self, names: list[str]) -> NDArray[np.bool_]:
        mask = np.zeros(self._size, bool)
        mask[[code for name in names for code in self._codes.get(name, ())]] = True
        return mask


def lineage_definition(samples: IndexedSamples, field: str) -> dict[str, dict[str, list[str]]]:
    """The parents and aliases of the field's values, of their ancestors, and of all that its lineage file lists."""
    own = field_of(samples, field)
    return (lineages_for(samples.snapshot.store, own.name) or Lineages({}, {}, {})).definition(own.values[1:])
