"""Who carries each term of a rule. The alternatives of a list are pooled, so that their fractions add up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.codons import FIXED
from mutstore.genome.mutation import MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.classify import CarrierRule
from mutstore.query.language.gene_effects import Effect, GeneEffect
from mutstore.query.language.syntax_tree import And, MutationTerm, Node, NOf, Not, Or
from mutstore.resistance.catalog import CatalogKind, Drug, LevelRule
from mutstore.resistance.findings import Findings, Holders, Site
from mutstore.resistance.holders import NOBODY, Members, MutationHolders, joined

# An algorithm scores every residue of a mixture. Its rules come from Sanger sequences, which show those from here up.
SANGER_FRACTION = 0.2


class Pool(NamedTuple):
    """Terms that a rule takes as alternatives, and who has any of them. A member may be listed twice."""

    mutations: dict[object, MutationHolders]  # by allele
    sites: list[Site]
    unsure: Members
    present: Members  # at any fraction
    carried: Members
    crowded_out: Members  # too few molecules lack it for them to count
    fixed: Members  # next to none lacks it


class Pools:
    """The `Pool` of any terms of one catalogue."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self._rule = findings, findings.samples.selection.carrier_rule
        self._is_algorithm = findings.kind is CatalogKind.ALGORITHM
        if self._is_algorithm:
            self._rule = CarrierRule(min(self._rule.min_fraction, SANGER_FRACTION), self._rule.include_mixed)
        self.of = cache(self._pool)

    def _pool(self, terms: tuple[str, ...], skipped: frozenset[object] = frozenset()) -> Pool:
        """The `skipped` alleles do not count as any change in a range of codons."""
        findings = [self.findings.of(term) for term in terms]
        rivals: defaultdict[tuple[Site, MutationKind | None], dict[object, Holders]] = defaultdict(dict)
        # An allele that a term names goes by that name, and not as one cause of an effect.
        meanings = zip(map(self.findings.meanings.get, terms), findings, strict=True)
        for meaning, finding in sorted(meanings, key=lambda pair: isinstance(pair[0], GeneEffect)):
            is_range = isinstance(meaning, GeneEffect) and meaning.effect is Effect.CHANGE
            for holders in finding.holders:
                if len(holders.members) and not (is_range and holders.allele in skipped):
                    rivals[holders.rivals].setdefault(holders.allele, holders)
        mutations: dict[object, MutationHolders] = {}
        parts = [(NOBODY, np.empty(0), np.empty(0, bool))]
        for (site, kind), alleles in sorted(rivals.items(), key=lambda item: item[0][0][:2]):
            shares, carried = self._shares(site, kind, list(alleles.values()))
            ends = np.cumsum([len(holders.members) for holders in alleles.values()])
            for (allele, name, members, fractions, _), end in zip(alleles.values(), ends.tolist(), strict=True):
                within = slice(end - len(members), end)
                mutations[allele] = MutationHolders(name, members, fractions, carried[within], allele)
                parts.append((members, shares[within], carried[within]))
        members, shares, carried = map(np.concatenate, zip(*parts, strict=True))
        sites = list(dict.fromkeys(site for finding in findings for site in finding.sites))
        unsure, carriers = joined(finding.unsure for finding in findings), members[carried]
        if self._is_algorithm:
            return Pool(mutations, sites, unsure, members, carriers, carriers, carriers)
        fixed = members[shares >= FIXED]
        crowded_out = fixed if self._rule.include_mixed else members[carried & ~self._rule.is_reached_by(1 - shares)]
        return Pool(mutations, sites, unsure, members, carriers, crowded_out, fixed)

    def _shares(
        self, site: Site, kind: MutationKind | None, rivals: list[Holders]
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """For each holder of each of these alleles in turn: its fraction of them all, and whether that counts."""
        members, shares = joined(each.members for each in rivals), np.concatenate([each.fractions for each in rivals])
        if len(rivals) > 1:
            shares = np.bincount(members, shares)[members]
        if self._is_algorithm:
            return shares, self._rule.counts(shares) | (shares == 0)
        if kind is MutationKind.MUT and not shares.all():
            residues = {each.allele.residues for each in rivals if isinstance(each.allele, AminoAcidChange)}
            shares = np.where(np.isin(members, self.findings.surely_among(site, residues)), 1, shares)
        return shares, self._rule.counts(shares)


def pooled_rules(drug: Drug, terms_of: dict[str, tuple[str, ...]]) -> Iterator[LevelRule]:
    """A list's rules, with the alternatives of each OR as one term, which is entered in `terms_of`.

    Each level also takes the conditions of those above it, so that residues of one codon add up across grades.
    """

    def as_one(terms: Iterable[str]) -> Node:
        distinct = tuple(dict.fromkeys(terms))
        terms_of[key := "\n".join(distinct)] = distinct
        return MutationTerm(key)

    def pooled(node: Node) -> Node:
        match node:
            case MutationTerm(text):
                return as_one([text])
            case Not(part):
                return Not(pooled(part))
            case Or():
                others = [pooled(part) for part in _or_parts(node) if not isinstance(part, MutationTerm)]
                terms = alternatives(node)
                return Or((as_one(terms), *others) if terms else tuple(others))
        assert isinstance(node, And | NOf)
        return replace(node, parts=tuple(map(pooled, node.parts)))

    rules = [rule for rule in drug.rules if isinstance(rule, LevelRule)]
    for level in sorted({rule.level for rule in rules}):
        yield LevelRule(pooled(Or(tuple(rule.condition for rule in rules if rule.level >= level))), level)


def _or_parts(node: Node) -> list[Node]:
    return [inner for part in node.parts for inner in _or_parts(part)] if isinstance(node, Or) else [node]


def alternatives(node: Node) -> list[str]:
    """The terms of which each makes the node true by itself."""
    return [part.text for part in _or_parts(node) if isinstance(part, MutationTerm)]
