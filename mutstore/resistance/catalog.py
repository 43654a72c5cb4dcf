"""A catalogue: rules that give each drug a level of resistance, whatever kind of file they came from.

A rule's condition is a tree of the query language's nodes: `And`, `Or`, `Not`, `NOf` and `MutationTerm`. Its terms are
text that names genes, and not places, so a catalogue survives a new annotation. terms.py says what the text may be.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from mutstore.query.language.syntax_tree import And, MutationTerm, Node, NOf, Not, Or


class CatalogKind(StrEnum):
    LIST = "list"  # a sheet of mutations. An amino-acid indel also matches one nearby
    WHO = "WHO"  # WHO's graded names for tuberculosis. An indel matches only itself
    ALGORITHM = "algorithm"  # ASI XML. Any residue of a mixture matches, and the levels are reported


class Level(NamedTuple):
    number: int  # a higher one is more resistant
    name: str
    resistant: bool


class LevelRule(NamedTuple):
    """Gives a level where its condition holds."""

    condition: Node
    level: int


class ScoreItem(NamedTuple):
    condition: Node
    points: float


class ScoreRange(NamedTuple):
    low: float  # both ends are included, and either may be infinite
    high: float
    level: int


class ScoreRule(NamedTuple):
    """Adds up its groups. A group is worth the most points among its items that hold, or 0 if none does."""

    groups: tuple[tuple[ScoreItem, ...], ...]
    ranges: tuple[ScoreRange, ...]


class CandidateGene(NamedTuple):
    """A gene in which a change is worth showing even if the catalogue does not list it."""

    name: str
    upstream: int  # how many bases before the gene belong to it


class Drug(NamedTuple):
    """Its level is the highest that any rule gives, or else the catalogue's lowest."""

    name: str
    rules: tuple[LevelRule | ScoreRule, ...]
    candidate_genes: tuple[CandidateGene, ...] = ()

    def conditions(self) -> Iterator[Node]:
        for rule in self.rules:
            if isinstance(rule, LevelRule):
                yield rule.condition
            else:
                yield from (item.condition for group in rule.groups for item in group)

    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for condition in self.conditions() for term in terms_in(condition)))


class Meaning(StrEnum):
    """What a grade says of a mutation."""

    RESISTANCE = "resistance"
    UNCERTAIN = "uncertain"
    NO_RESISTANCE = "no resistance"


class Listed(NamedTuple):
    """A mutation or combination as the catalogue lists it for one drug. Only the drug's rules decide a level."""

    drug: str
    mutation: str  # a term or a query
    grade: str = ""  # in the file's own words
    meaning: Meaning = Meaning.RESISTANCE


class ResistanceClass(NamedTuple):
    """A class such as MDR: resistance to at least one drug of each group."""

    name: str
    groups: tuple[tuple[str, ...], ...]


TWO_LEVELS = (Level(1, "", False), Level(2, "", True))  # of a list without grades


class Catalog(NamedTuple):
    kind: CatalogKind
    drugs: tuple[Drug, ...]
    listed: tuple[Listed, ...]
    levels: tuple[Level, ...] = TWO_LEVELS  # in rising order
    classes: tuple[ResistanceClass, ...] = ()
    apobec: tuple[str, ...] = ()  # terms for the residues that are a sign of hypermutation
    edition: str = ""  # as the file states it, such as HIVDB 10.2

    def encoded(self) -> dict[str, Any]:
        """As JSON. `decoded` reads it back."""
        drugs = [(drug.name, list(map(_encoded_rule, drug.rules)), drug.candidate_genes) for drug in self.drugs]
        return self._asdict() | {"drugs": drugs}

    @staticmethod
    def decoded(document: Any) -> "Catalog":
        if isinstance(document, list):
            return _of_format_1(document)
        meanings = {meaning.value: meaning for meaning in Meaning}
        return Catalog(
            CatalogKind(document["kind"]),
            tuple(
                Drug(name, tuple(map(_decoded_rule, rules)), tuple(CandidateGene(*gene) for gene in genes))
                for name, rules, genes in document["drugs"]
            ),
            tuple(Listed(drug, text, grade, meanings[meaning]) for drug, text, grade, meaning in document["listed"]),
            tuple(Level(*level) for level in document["levels"]),
            tuple(ResistanceClass(name, tuple(map(tuple, groups))) for name, groups in document["classes"]),
            tuple(document["apobec"]),
            document["edition"],
        )


def terms_in(condition: Node) -> Iterator[str]:
    """The text of each term, from left to right. Unlike a query, a condition may have any number."""
    match condition:
        case MutationTerm(text):
            yield text
        case Not(part):
            yield from terms_in(part)
        case And(parts) | Or(parts) | NOf(_, parts):
            for part in parts:
                yield from terms_in(part)


def _encoded_rule(rule: LevelRule | ScoreRule) -> dict[str, Any]:
    if isinstance(rule, LevelRule):
        return {"if": _encoded_node(rule.condition), "level": rule.level}
    groups = [[(_encoded_node(condition), points) for condition, points in group] for group in rule.groups]
    return {"groups": groups, "ranges": rule.ranges}


def _decoded_rule(rule: dict[str, Any]) -> LevelRule | ScoreRule:
    if "if" in rule:
        return LevelRule(_decoded_node(rule["if"]), rule["level"])
    groups = tuple(tuple(ScoreItem(_decoded_node(node), points) for node, points in group) for group in rule["groups"])
    return ScoreRule(groups, tuple(ScoreRange(*each) for each in rule["ranges"]))


def _encoded_node(node: Node) -> Any:
    match node:
        case MutationTerm(text):
            return text
        case Not(part):
            return {"not": _encoded_node(part)}
        case And(parts):
            return {"and": list(map(_encoded_node, parts))}
        case Or(parts):
            return {"or": list(map(_encoded_node, parts))}
        case NOf(count, parts, exactly):
            return {"count": count, "of": list(map(_encoded_node, parts)), "exactly": exactly}
    raise TypeError(f"a catalogue's rule cannot hold {node}")


def _decoded_node(node: Any) -> Node:
    if isinstance(node, str):
        return MutationTerm(node)
    if "not" in node:
        return Not(_decoded_node(node["not"]))
    if "of" in node:
        return NOf(node["count"], tuple(map(_decoded_node, node["of"])), node["exactly"])
    return And(tuple(map(_decoded_node, node["and"]))) if "and" in node else Or(tuple(map(_decoded_node, node["or"])))


def _of_format_1(entries: list[list[Any]]) -> Catalog:
    """Format 1 kept a row for each amino-acid change of each drug. An allele that starts with _ is an insertion."""
    listed = tuple(
        Listed(drug, f"ins_{gene}:{codon}:{new[1:]}".rstrip(":") if new[0] == "_" else f"{gene}:{old}{codon}{new}")
        for drug, gene, codon, new, old, *_ in entries
    )
    terms: dict[str, list[Node]] = {}
    for row in listed:
        terms.setdefault(row.drug, []).append(MutationTerm(row.mutation))
    drugs = tuple(Drug(name, (LevelRule(Or(tuple(parts)), 2),)) for name, parts in terms.items())
    return Catalog(CatalogKind.LIST, drugs, listed)
