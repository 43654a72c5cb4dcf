"""Who descends from whom: by dotted names, wherever a file does not say otherwise."""

from collections.abc import Iterable
from typing import NamedTuple


class Lineages(NamedTuple):
    parents: dict[str, list[str]]  # none for a root, and several for a recombinant
    aliases: dict[str, str]  # another name for one lineage
    prefixes: dict[str, str]  # Pango's kind of alias: BA.1 is B.1.1.529.1

    def names(self) -> set[str]:
        """All that the file speaks of."""
        parents = (self.full_name(parent) for own in self.parents.values() for parent in own)
        return {*self.parents, *parents, *(full.partition(".")[0] for full in self.prefixes.values())}

    def full_name(self, name: str) -> str:
        head, dot, rest = self.aliases.get(name, name).partition(".")
        return self.prefixes.get(head, head) + dot + rest

    def ancestry(self, full_names: Iterable[str]) -> dict[str, list[str]]:
        """The parents of these lineages and of all their ancestors."""
        found: dict[str, list[str]] = {}
        waiting = list(full_names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found[name] = [self.full_name(p) for p in self.parents.get(name, [name.rpartition(".")[0]]) if p]
                waiting += found[name]
        return found

    def definition(self, more_names: Iterable[str] = ()) -> dict[str, dict[str, list[str]]]:
        """Each lineage under its usual name, with its parents and aliases."""
        spellings = {name: self.full_name(name) for name in (*self.parents, *self.aliases, *self.prefixes, *more_names)}
        ancestry = self.ancestry(spellings.values())
        short_of = {full: prefix for prefix, full in self.prefixes.items()}
        usual = {name: _shortest(name, short_of) for name in ancestry}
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


def _shortest(name: str, short_of: dict[str, str]) -> str:
    head = name
    while short_of and (head := head.rpartition(".")[0]):
        if head in short_of:
            return short_of[head] + name[len(head) :]
    return name
