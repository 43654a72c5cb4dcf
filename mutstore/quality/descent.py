"""Works out from a tree which values of each label descend from which, so that BA.2* takes in JN.1."""

import re
from itertools import permutations

from mutstore.genome.lineages import Lineages
from mutstore.quality.tree import Tree

_DOTTED = re.compile(r"[\w-]+(\.[\w-]+)+")
_PANGO_RECOMBINANT = re.compile(r"X[A-Z]+")


def lineages_of(tree: Tree) -> dict[str, Lineages]:
    parents = tree.parents.tolist()
    labels = {name: label.by_node() for name, label in tree.labels.items()}
    recombinants = _recombinant_founders(parents, labels)
    above = {name: _values_above(parents, by_node, recombinants) for name, by_node in labels.items()}
    lineages = {}
    for short, long in permutations(labels, 2):
        if prefixes := _prefixes(labels[short], labels[long]):
            lineages[short] = lineages[long] = _by_aliases(prefixes, above[long])
    return {name: lineages.get(name) or _by_tree(above[name]) for name in labels}


def _recombinant_founders(parents: list[int], labels: dict[str, list[str]]) -> set[int]:
    """A tree has to hang a recombinant somewhere, usually at its root, but that is not its descent."""
    founders = set()
    for by_node in labels.values():
        is_dotted = any("." in value for value in by_node)
        for node, parent in enumerate(parents[1:], 1):
            value = by_node[node]
            is_recombinant = value.casefold() == "recombinant" or (is_dotted and _PANGO_RECOMBINANT.fullmatch(value))
            if is_recombinant and value != by_node[parent]:
                founders.add(node)
    return founders


def _values_above(parents: list[int], by_node: list[str], recombinants: set[int]) -> dict[str, str]:
    """For each value, the one that its node nearest the root branches from, or "". Those near the root come first."""
    depths, inherited = [0] * len(parents), [""] * len(parents)
    tops: dict[str, tuple[int, str]] = {}
    for node, (parent, value) in enumerate(zip(parents, by_node, strict=True)):
        depths[node] = depths[parent] + 1
        above = "" if parent < 0 or node in recombinants else inherited[parent]
        inherited[node] = value or above
        if value and (value not in tops or depths[node] < tops[value][0]):
            tops[value] = depths[node], above
    return {value: tops[value][1] for value in sorted(tops, key=lambda value: tops[value][0])}


def _prefixes(short_names: list[str], long_names: list[str]) -> dict[str, str]:
    """JN for BA.2.86.1, if the second label spells out the first as BA.2.86.1.1 does JN.1. Otherwise nothing."""
    prefixes: dict[str, str] = {}
    for short, long in dict.fromkeys(zip(short_names, long_names, strict=True)):
        if short and long and short != long:
            head, dot, tail = short.partition(".")
            full = long.removesuffix(dot + tail)
            if not dot or full == long or "." not in full or prefixes.setdefault(head, full) != full:
                return {}
    return prefixes


def _by_aliases(prefixes: dict[str, str], above: dict[str, str]) -> Lineages:
    """Pango's names tell all their descent, once the aliases are known."""
    prefixes = dict(prefixes)
    for value, parent in above.items():
        # An alias that the long names keep, as they do BA, stands for the lineage that the tree has above it.
        head = value.partition(".")[0]
        if head not in above and parent and not _PANGO_RECOMBINANT.fullmatch(head):
            prefixes.setdefault(head, parent)
    spelled_out = {}
    for prefix in prefixes:
        full, seen = prefix, set()
        while (head := full.partition(".")[0]) in prefixes and head not in seen:
            seen.add(head)
            full = prefixes[head] + full[len(head) :]
        if head not in seen:
            spelled_out[prefix] = full
    roots = dict.fromkeys(value.partition(".")[0] for value in above)
    return Lineages({root: [] for root in roots if root not in spelled_out}, {}, spelled_out)


def _by_tree(above: dict[str, str]) -> Lineages:
    """A dotted name keeps the ancestors that it spells. The tree adds those between them, and those above."""
    lineages = Lineages({}, {}, {})

    def descends(name: str, ancestor: str) -> bool:
        return ancestor in lineages.ancestry([name])

    for value, parent in above.items():
        top = value
        if _DOTTED.fullmatch(value) and not descends(parent, value.rpartition(".")[0]):
            top = value.partition(".")[0]
            if top in above or top in lineages.parents:
                continue
        if not parent or descends(parent, top):
            if top == value and _DOTTED.fullmatch(value):
                continue
            lineages.parents[top] = []
        else:
            lineages.parents[top] = [parent]
    return lineages
