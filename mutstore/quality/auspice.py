"""Makes a `Tree` of Auspice JSON, as Nextclade's data sets have it, and checks it against the reference."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mutstore.quality.json_values import number_at, object_at, objects_at, text_at
from mutstore.quality.tree import BRANCH_MUTATION, CLADE, Label, Tree

_MUTATION = re.compile(r"([A-Z-])([0-9]{1,10})([A-Z-])")
_NO_PRIOR = -10.0  # Nextclade's
_OTHER_REFERENCE = "Is the tree of this reference?"

_Changes = dict[int, tuple[int, int]]  # the letter before and after, by position


def tree_of(document: dict[str, Any], reference: str) -> Tree:
    """A fault in the document is a ValueError."""
    root = document.get("tree")
    if isinstance(root, list) and len(root) == 1:
        (root,) = root
    if not isinstance(root, dict):
        raise ValueError('it must be Auspice JSON with one tree under "tree"')
    settings = object_at(document, "meta", "extensions", "nextclade")
    names = [text_at(label, "name") for label in objects_at(settings, "clade_node_attrs")]
    keys = {CLADE: "clade_membership"} | {name: name for name in names if name not in ("", CLADE, "clade_membership")}

    parents, priors = [], []
    mutations: list[tuple[int, int, int, int]] = []
    values: dict[str, list[str]] = {name: [] for name in keys}
    root_bases = text_at(object_at(document, "root_sequence"), "nuc").upper()
    for number, (node, parent, changes) in enumerate(_walk(root, reference, root_bases)):
        attributes = object_at(node, "node_attrs")
        parents.append(parent)
        priors.append(number_at(object_at(attributes, "placement_prior"), "value", _NO_PRIOR, -math.inf))
        mutations += [(number, position, *changes[position]) for position in sorted(changes)]
        for name, key in keys.items():
            value = attributes.get(key)
            values[name].append(text_at(value, "value") if isinstance(value, dict) else text_at(attributes, key))
    masked = [
        (int(number_at(stretch, "begin")) + 1, int(number_at(stretch, "end")))
        for stretch in objects_at(settings, "placement_mask_ranges")
    ]
    labels = {name: _label(by_node) for name, by_node in values.items() if any(by_node)}
    return Tree(
        np.array(parents, np.int32), np.array(mutations, BRANCH_MUTATION), np.array(priors, float), labels, masked
    )


def _walk(root: dict[str, Any], reference: str, root_bases: str) -> Iterator[tuple[dict[str, Any], int, _Changes]]:
    """Each node, depth first, with its parent's number and the changes on its branch."""
    bases = bytearray(reference.encode())
    waiting = [(root, -1)]
    path: list[tuple[int, _Changes]] = []
    number = 0
    while waiting:
        node, parent = waiting.pop()
        while path and path[-1][0] != parent:
            for position, (before, _) in path.pop()[1].items():
                bases[position - 1] = before
        changes = _apply(node, bases, {}) if path else _apply(node, bases, _root_letters(root_bases, reference))
        yield node, parent, changes
        path.append((number, changes))
        waiting += [(child, number) for child in reversed(objects_at(node, "children"))]
        number += 1


def _root_letters(root_bases: str, reference: str) -> dict[int, int]:
    """Where the tree's own root sequence differs from the reference."""
    if not root_bases or root_bases == reference:
        return {}
    if len(root_bases) != len(reference) or not root_bases.isascii():
        raise ValueError(f"its root has {len(root_bases):,} bases, not {len(reference):,}. {_OTHER_REFERENCE}")
    pairs = enumerate(zip(root_bases, reference, strict=True), 1)
    return {position: ord(letter) for position, (letter, base) in pairs if letter != base and letter in "ACGT-"}


def _apply(node: dict[str, Any], bases: bytearray, letters: dict[int, int]) -> _Changes:
    """Changes the parent's bases into the node's: first to `letters`, then by the mutations of its branch."""
    listed = object_at(node, "branch_attrs", "mutations").get("nuc") or []
    where = f"node {text_at(node, 'name')[:60]}"
    if not isinstance(listed, list):
        raise ValueError(f"the mutations of {where} must be a list")
    for text in listed:
        if not (found := _MUTATION.fullmatch(str(text).upper())):
            raise ValueError(f"{where} has the mutation {str(text)[:30]}, which is not written like C241T")
        before, position, after = ord(found[1]), int(found[2]), ord(found[3])
        if not 1 <= position <= len(bases):
            raise ValueError(f"{where} has {text}, outside the reference's {len(bases):,} bases. {_OTHER_REFERENCE}")
        if before not in (bases[position - 1], letters.get(position)):
            raise ValueError(
                f"{where} has {text}, but the base there is {chr(bases[position - 1])}. {_OTHER_REFERENCE}"
            )
        letters[position] = after
    changes = {at: (bases[at - 1], letter) for at, letter in letters.items() if letter != bases[at - 1]}
    for position, letter in letters.items():
        bases[position - 1] = letter
    return changes


def _label(by_node: list[str]) -> Label:
    codes = {value: code for code, value in enumerate(dict.fromkeys(["", *by_node]))}
    return Label(list(codes), np.array([codes[value] for value in by_node], np.int32))
