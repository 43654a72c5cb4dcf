"""What a store keeps of a Nextclade data set: its tree, its QC rules, and where its genes lie."""

from dataclasses import dataclass, replace
from typing import Any

from mutstore.genome.annotation import Gene
from mutstore.genome.lineages import Lineages
from mutstore.quality.descent import lineages_of
from mutstore.quality.rules import Rules
from mutstore.quality.tree import Tree


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    tag: str  # its release, or empty
    contig: str
    length: int  # of its reference
    tree: Tree | None
    rules: Rules | None
    genes: list[Gene]  # those that its rules are about, which the store may name or cut otherwise

    def on(self, contig: str) -> "Dataset":
        """A copy for the store's contig of this name, which must have the bases of the data set's reference."""
        return replace(self, contig=contig, genes=[gene._replace(contig=contig) for gene in self.genes])

    def lineages(self) -> dict[str, Lineages]:
        """By label, which of its values descends from which. `assessing.label_fields` gives the labels' fields."""
        return lineages_of(self.tree) if self.tree else {}

    def encoded(self) -> dict[str, Any]:
        """As JSON. `decoded` reads it back."""
        return vars(self) | {
            "tree": self.tree and self.tree.encoded(),
            "rules": self.rules and self.rules.encoded(),
            "genes": [(gene.name, gene.reverse, gene.segments) for gene in self.genes],
        }

    @staticmethod
    def decoded(document: dict[str, Any]) -> "Dataset":
        contig, tree, rules = document["contig"], document["tree"], document["rules"]
        return Dataset(
            document["name"],
            document["tag"],
            contig,
            document["length"],
            tree and Tree.decoded(tree),
            rules and Rules.decoded(rules),
            [Gene(name, contig, reverse, tuple(map(tuple, parts))) for name, reverse, parts in document["genes"]],
        )
