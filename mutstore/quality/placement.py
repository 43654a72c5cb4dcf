"""Places samples on a data set's tree, and decides which of the nearest node's labels they may have."""

from typing import NamedTuple

from mutstore.quality._consensus import Consensus
from mutstore.quality._placing import Placer
from mutstore.quality.rules import Rules
from mutstore.quality.tree import Tree

_LEAST_SHARE_KNOWN = 0.01
# In a genome this whole and this pure, a tie is the tree's own, and the prior settles it.
_WHOLE_SHARE_KNOWN = 0.9
_MIXTURE_SITES = 10


class Placement(NamedTuple):
    node: int
    share_known: float  # of the tree's substitutions, those at sites where the sample's base is known
    support: list[float]  # for each label, the share of the equally near nodes that agree
    reversions: int
    labelled: int
    other_substitutions: int
    deletions: int  # stretches
    clusters: int

    @property
    def private_mutations(self) -> int:
        return self.reversions + self.labelled + self.other_substitutions + self.deletions


class TreePlacer:
    def __init__(self, tree: Tree, reference: str, rules: Rules | None) -> None:
        window, most = rules.clusters[:2] if rules and rules.clusters else (0, 0)
        self._placer = Placer(tree, reference, rules.labelled if rules else [], window, most)
        self._labels = [label.by_node() for label in tree.labels.values()]

    def place(self, sample: Consensus) -> Placement:
        return Placement(*self._placer.place(sample))

    def labels(self, sample: Consensus, placement: Placement) -> list[str]:
        """The value of each of the tree's labels, or "" where too little was read to tell."""
        node, share_known, support = placement[:3]
        if share_known >= _WHOLE_SHARE_KNOWN and sample.mixed < _MIXTURE_SITES:
            return [by_node[node] for by_node in self._labels]
        return [
            by_node[node] if share_known >= _LEAST_SHARE_KNOWN and agreeing > 0.5 else ""
            for by_node, agreeing in zip(self._labels, support, strict=True)
        ]
