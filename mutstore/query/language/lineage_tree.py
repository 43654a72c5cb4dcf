"""Which values of a metadata field descend from a lineage, for a term such as lineage=JN.1*."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.lineages import Lineages
from mutstore.query.language.fields import MetadataField, field_of
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.query.tree_lineages import lineages_of
from mutstore.store.lineages import lineage_file_for
from mutstore.store.snapshot import Snapshot

_NO_LINEAGE_FILE = Lineages({}, {}, {})


class LineageTree:
    """The tree of a field's values. A recombinant does not descend from its parents, but starts a tree of its own."""

    def __init__(self, snapshot: Snapshot, field: MetadataField) -> None:
        stored = lineages_of(snapshot, field.name, field.values, field.assessed_name)
        self._lineages = stored or _NO_LINEAGE_FILE
        self._values = field.values
        self._codes = defaultdict(list)  # of the field's values, by the full name of their lineage
        for code, value in enumerate(field.values[1:], 1):
            self._codes[self._lineages.full_name(value)].append(code)

        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._recombinants: defaultdict[str, list[str]] = defaultdict(list)
        self._ancestry = ancestry = self._lineages.ancestry(self._codes)
        for name, parents in ancestry.items():
            offspring = self._recombinants if len(parents) > 1 else self._children
            for parent in parents:
                offspring[parent].append(name)
        roots = {name for name, parents in ancestry.items() if not parents}
        unlisted_roots = roots - stored.names() if stored else ()
        self.unplaced = self._mask(self._below(unlisted_roots))  # the values that the lineage file knows nothing of

        self.notes = []
        if not stored and not snapshot.is_newest and lineage_file_for(snapshot.at(len(snapshot.log)), field.name):
            self.notes.append(
                f"Descendants in {field.name} go by dotted names alone, "
                f"since version {snapshot.version} had no lineage file for it."
            )
        elif not stored and len(roots) > 1 and any("." in value for value in field.values):
            self.notes.append(
                f"Descendants in {field.name} go by dotted names alone. If some are renamed, as Pango's are, "
                "add their aliases or parents with: mutstore lineages add FILE"
            )

    def under(self, lineage: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Two masks of the field's values: those in the lineage, and those in recombinants with a parent in it."""
        names = self._below([self._lineages.full_name(lineage)])
        recombinants = [child for name in names for child in self._recombinants.get(name, ())]
        return self._mask(names), self._mask(self._below(recombinants))

    def full_name(self, lineage: str) -> str:
        return self._lineages.full_name(lineage)

    def line_of(self, value: str) -> list[str]:
        """The full names from the root of a value's tree down to the value."""
        line = [self.full_name(value)]
        while len(parents := self._ancestry[line[-1]]) == 1 and parents[0] not in line:
            line.append(parents[0])
        return line[::-1]

    def usual_name(self, full_name: str) -> str:
        """The shortest that the field has for one of its lineages or their ancestors, or else the lineage file's."""
        spellings = sorted(self._values[code] for code in self._codes.get(full_name, ()))
        return min(spellings, key=len) if spellings else self._usual_names[full_name]

    @cached_property
    def _usual_names(self) -> dict[str, str]:
        return self._lineages.usual_names(self._ancestry)

    def _below(self, tops: Iterable[str]) -> list[str]:
        """These lineages and all their descendants."""
        names = list(set(tops))
        for name in names:  # the list grows as it is walked
            names += self._children.get(name, ())
        return names

    def _mask(self, names: list[str]) -> NDArray[np.bool_]:
        mask = np.zeros(len(self._values), bool)
        mask[[code for name in names for code in self._codes.get(name, ())]] = True
        return mask


def lineage_definition(samples: IndexedSamples, field: str) -> dict[str, dict[str, list[str]]]:
    """The parents and aliases of the field's values, of their ancestors, and of all that its lineage file lists."""
    column = field_of(samples, field)
    lineages = lineages_of(samples.snapshot, column.name, column.values, column.assessed_name) or _NO_LINEAGE_FILE
    return lineages.definition(column.values[1:])
