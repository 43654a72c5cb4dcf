"""Which lineage descends from which.

By default a dotted name tells: B.1.1 descends from B.1. A lineage file can add aliases and state other parents.
"""

from collections.abc import Iterable
from typing import NamedTuple


class Lineages(NamedTuple):
    """What a lineage file says. With three empty dictionaries, only the dotted names count."""

    parents: dict[str, list[str]]  # none for a root, and several for a recombinant
    aliases: dict[str, str]  # another name for one lineage
    prefixes: dict[str, str]  # Pango's kind of alias: BA.1 is B.1.1.529.1

    def names(self) -> set[str]:
        """Every lineage that the file mentions."""
        parents = (self.full_name(parent) for listed in self.parents.values() for parent in listed)
        return {*self.parents, *parents, *(full.partition(".")[0] for full in self.prefixes.values())}

    def full_name(self, name: str) -> str:
        """The name with its alias and prefix resolved."""
        head, dot, rest = self.aliases.get(name, name).partition(".")
        return self.prefixes.get(head, head) + dot + rest

    def ancestry(self, full_names: Iterable[str]) -> dict[str, list[str]]:
        """The parents of these lineages and of all their ancestors."""
        parents_of: dict[str, list[str]] = {}
        waiting = list(full_names)
        while waiting:
            name = waiting.pop()
            if name not in parents_of:
                parents = self.parents.get(name, [name.rpartition(".")[0]])
                parents_of[name] = [self.full_name(parent) for parent in parents if parent]
                waiting += parents_of[name]
        return parents_of

    def usual_names(self, full_names: Iterable[str]) -> dict[str, str]:
        prefix_of = {full: prefix for prefix, full in self.prefixes.items()}
        return {name: _shortest(name, prefix_of) for name in full_names}

    def definition(self, more_names: Iterable[str] = ()) -> dict[str, dict[str, list[str]]]:
        """Each lineage under its usual name, with its parents and aliases."""
        spellings = {name: self.full_name(name) for name in (*self.parents, *self.aliases, *self.prefixes, *more_names)}
        ancestry = self.ancestry(spellings.values())
        usual = self.usual_names(ancestry)
        aliases: dict[str, set[str]] = {name: {name} for name in ancestry}
        for spelling, name in spellings.items():
            aliases[name].add(spelling)
        return {
            usual[name]: {
                "parents": list(dict.fromkeys(usual[parent] for parent in ancestry[name])),
                "aliases": sorted(aliases[name] - {usual[name]}),
            }
            for name in sorted(ancestry, key=usual.__getitem__)
        }


def _shortest(name: str, prefix_of: dict[str, str]) -> str:
    """A full name under the prefix that shortens it most: B.1.1.529.1 as BA.1."""
    head = name
    while prefix_of and (head := head.rpartition(".")[0]):
        if head in prefix_of:
            return prefix_of[head] + name[len(head) :]
    return name
