"""A data set's tree as a few arrays, which are small to store and quick to read back."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CLADE = "clade"

# A change on the branch that leads to a node. The letters are ASCII, with - for a deleted base.
BRANCH_MUTATION = np.dtype([("node", "<i4"), ("position", "<i4"), ("before", "u1"), ("after", "u1")])


class Label(NamedTuple):
    """One way to name the nodes, such as by clade or by Pango lineage."""

    values: list[str]  # the first is "", for a node that has none
    codes: NDArray[np.int32]  # by node

    def by_node(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered depth first, so each follows its parent. The root's branch leads from the reference."""

    parents: NDArray[np.int32]  # -1 for the root
    mutations: NDArray[Any]  # of BRANCH_MUTATION, by node and position
    priors: NDArray[np.float64]  # log10 of how likely a sample is to belong at each node
    labels: dict[str, Label]
    masked: list[tuple[int, int]]  # stretches that placement ignores

    def encoded(self) -> dict[str, Any]:
        return {
            "parents": _text(self.parents, "<i4"),
            # A column at a time, since like values pack better side by side.
            "mutations": {name: _text(self.mutations[name], kind) for name, kind in _COLUMNS.items()},
            "priors": _text(self.priors, "<f8"),
            "labels": [(name, values, _text(codes, "<i4")) for name, (values, codes) in self.labels.items()],
            "masked": self.masked,
        }

    @staticmethod
    def decoded(document: dict[str, Any]) -> "Tree":
        columns = {name: _array(document["mutations"][name], kind) for name, kind in _COLUMNS.items()}
        mutations = np.empty(len(columns["node"]), BRANCH_MUTATION)
        for name, column in columns.items():
            mutations[name] = column
        return Tree(
            _array(document["parents"], "<i4"),
            mutations,
            _array(document["priors"], "<f8"),
            {name: Label(values, _array(codes, "<i4")) for name, values, codes in document["labels"]},
            [(start, stop) for start, stop in document["masked"]],
        )


_COLUMNS = {name: BRANCH_MUTATION[name].str for name in BRANCH_MUTATION.names or ()}


def _text(array: NDArray[Any], kind: str) -> str:
    return b64encode(array.astype(kind).tobytes()).decode()


def _array(text: str, kind: str) -> NDArray[Any]:
    return np.frombuffer(b64decode(text), kind)
