"""Each sample's status and level for one drug, from the drug's rules and what the samples show of their terms."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.codons import FIXED, MAJORITY
from mutstore.genome.mutation import MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.classify import CarrierRule
from mutstore.query.language.connectives import Truth
from mutstore.query.language.gene_effects import Effect, GeneEffect
from mutstore.query.language.syntax_tree import And, MutationTerm, Node, NOf, Not, Or
from mutstore.resistance.catalog import Catalog, CatalogKind, Drug, LevelRule, ResistanceClass, terms_in
from mutstore.resistance.findings import NOBODY, Findings, Holders, Members, Site, joined
from mutstore.resistance.levels import Levels, Outcome, Rules, TermTruths, directions

# An algorithm scores every residue of a mixture. Its rules come from Sanger sequences, which show those from here up.
SANGER_FRACTION = 0.2


class ResistanceStatus(IntEnum):
    RESISTANT = 0
    MIXED = 1
    WILD_TYPE = 2
    UNREAD = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class MutationHolders(NamedTuple):
    """The samples that hold one mutation."""

    name: str
    members: Members
    fractions: NDArray[np.float64]  # 0 where an IUPAC code allows it
    carried: NDArray[np.bool_]  # else it is only in a mixture
    allele: object

    def among(self, chosen: NDArray[np.bool_]) -> "MutationHolders":
        """`chosen` has an element for each holder."""
        return self._replace(
            members=self.members[chosen], fractions=self.fractions[chosen], carried=self.carried[chosen]
        )


class DrugVerdicts(NamedTuple):
    """One drug, or one class such as MDR. Each array has an element for each sample."""

    drug: str
    status: NDArray[np.uint8]
    unread_sites: NDArray[np.int32]
    sites: int
    found: Sequence[MutationHolders] = ()  # the mutations behind the level
    levels: Levels | None = None  # three rows: with unread sites taken to be wild type, the lowest, and the highest
    has_level: NDArray[np.bool_] | None = None  # else only the lowest and the highest mean anything
    scores: NDArray[np.float64] | None = None
    cancelled: Sequence[MutationHolders] = ()  # those that would count, but for one of the next
    cancelling: Sequence[MutationHolders] = ()
    uncertain: Sequence[MutationHolders] = ()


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


class DrugJudge:
    """Applies one drug's rules. Each step looks only at the samples that it can change."""

    def __init__(self, pools: Pools, catalog: Catalog, drug: Drug, skipped: frozenset[object]) -> None:
        self._findings, self._size, self._name = pools.findings, len(pools.findings.samples), drug.name
        self._is_algorithm = catalog.kind is CatalogKind.ALGORITHM
        self._is_resistant = np.zeros(catalog.levels[-1].number + 1, bool)
        self._is_resistant[[level.number for level in catalog.levels if level.resistant]] = True
        terms_of: dict[str, tuple[str, ...]] = {}
        if self._is_algorithm:
            terms_of = {term: (term,) for term in drug.terms()}
        else:
            drug = drug._replace(rules=tuple(_pooled_rules(drug, terms_of)))
        self._conditions, self._rules = list(drug.conditions()), Rules(drug.rules, catalog.levels[0].number)
        self._terms = list(terms_of.values())
        self.pools = {key: pools.of(terms, skipped) for key, terms in terms_of.items()}
        self.sites = list(dict.fromkeys(site for pool in self.pools.values() for site in pool.sites))

    def verdicts(self) -> DrugVerdicts:
        unread_sites = np.zeros(self._size, np.int32)
        for unknown in self._unknown.values():
            unread_sites[unknown] += 1  # a member that is listed twice gains one
        levels, scores = self._as_carried()
        partly_read = np.flatnonzero(unread_sites)
        bounds = np.array([levels, levels])
        bounds[:, partly_read] = self._open_levels(partly_read, unread_sites)
        lowest, highest = np.minimum(bounds[0], levels), np.maximum(bounds[1], levels)

        found = self._reasons(lambda pool: pool.fixed)
        has_reason = self._mask(each.members[each.carried] for each in found)
        # A rule that asks for no mutation, such as !RT:184M, must not hold just because its site was not read.
        resistant = self._is_resistant[levels] & (has_reason | self._is_resistant[lowest])
        has_minority = self._mask(
            each.members[~each.carried] for pool in self.pools.values() for each in pool.mutations.values()
        ) | self._mask(pool.present for pool in self._negated)
        mixed, may_resist = np.zeros(self._size, bool), self._is_resistant[highest]
        chosen = np.flatnonzero(has_minority & ~resistant)
        mixed[chosen] = self._may_resist(chosen, with_unread=False) & self._mask(each.members for each in found)[chosen]
        chosen = chosen[unread_sites[chosen] > 0]
        may_resist[chosen] |= self._may_resist(chosen, with_unread=True)
        may_resist |= self._mask(self._findings.deleted(site) for site in self.sites)
        is_shifted = self._mask(self._findings.shifted.get(gene, NOBODY) for gene in {site.gene for site in self.sites})
        is_unseen = unread_sites == max(len(self.sites), 1)
        may_resist |= is_unseen | (is_shifted & (unread_sites > 0))
        # With no site read, "susceptible" would be made up.
        has_level = resistant | ~is_unseen | (is_shifted & self._is_algorithm)
        status = np.select([resistant, mixed, ~may_resist], list(ResistanceStatus)[:3], ResistanceStatus.UNREAD)
        verdicts = DrugVerdicts(self._name, status.astype(np.uint8), unread_sites, len(self.sites), found)
        return self._with_epistasis(
            verdicts._replace(levels=np.array([levels, lowest, highest]), has_level=has_level, scores=scores)
        )

    @cached_property
    def _unknown(self) -> dict[Site, Members]:
        """Who may have a term at each site unseen. A deleted site is no wild type, so it counts too."""
        unsure: defaultdict[Site, list[Members]] = defaultdict(list)
        for terms in self._terms:
            for finding in map(self._findings.of, terms):
                if len(finding.unsure):
                    unsure[finding.sites[0]].append(finding.unsure)
        losses = self._losses()
        unknown = {}
        for site in self.sites:
            members = joined([self._findings.unread(site), *unsure[site]])
            if len(deleted := self._findings.deleted(site)):
                members = joined([members, deleted[~self._carries_deletion[deleted]]])
            if site.gene in losses:
                members = members[losses[site.gene][members] > site.codon]
            unknown[site] = members
        return unknown

    def _losses(self) -> dict[str, NDArray[np.float64]]:
        """By gene, the codon from which each sample's protein is lost by a mutation that counts for the drug.

        What lies behind it cannot be read. If that left such samples out of a frequency, it would be too low.
        """
        losses: defaultdict[str, NDArray[np.float64]] = defaultdict(lambda: np.full(self._size, np.inf))
        for allele, members in self._counted_in_majority():
            if isinstance(allele, GeneEffect):
                losses[allele.protein.gene.name][members] = 0
            elif isinstance(allele, AminoAcidChange) and allele.kind is MutationKind.FS:
                np.minimum.at(losses[allele.protein.name], members, allele.codon)
        return dict(losses)

    @cached_property
    def _carries_deletion(self) -> NDArray[np.bool_]:
        """Whether the sample has a deletion that the drug's rules name, which then accounts for its deleted sites."""
        return self._mask(members for allele, members in self._counted_in_majority() if _deletes(allele))

    def _counted_in_majority(self) -> Iterator[tuple[object, Members]]:
        for pool in self.pools.values():
            for allele, (_, members, fractions, *_) in pool.mutations.items():
                if not isinstance(allele, AminoAcidChange) or allele.kind is not MutationKind.MUT:
                    yield allele, members[fractions >= MAJORITY]

    def _as_carried(self) -> tuple[Levels, NDArray[np.float64] | None]:
        """With what is not seen taken to be absent. One row stands for all the samples that carry nothing."""
        carries = self._mask(pool.carried for pool in self.pools.values())
        chosen = np.append(np.flatnonzero(carries), np.flatnonzero(~carries)[:1])
        rows = np.where(carries, np.cumsum(carries) - 1, len(chosen) - 1)
        if self._is_algorithm or not self._negated:
            levels, scores = self._outcome(chosen, lambda pool: [pool.carried])
        else:
            levels, scores = self._outcome(chosen, lambda pool: [pool.crowded_out, pool.carried])
        return levels[-1][rows], None if scores is None else scores[-1][rows]

    def _open_levels(self, partly_read: Members, unread_sites: NDArray[np.int32]) -> Levels:
        """One row stands for all the samples that show nothing and were read nowhere, as when a gene is missing."""
        shows_any = self._mask(pool.carried for pool in self.pools.values())[partly_read]
        is_distinct = shows_any | (unread_sites[partly_read] < len(self.sites))
        chosen = np.append(partly_read[is_distinct], partly_read[~is_distinct][:1])
        mask = self._masks_of(chosen)
        unknown_at = cache(lambda site: mask(self._unknown[site]))
        states = {}
        for key, pool in self.pools.items():
            states[key] = state = np.repeat(mask(pool.carried)[None], 2, axis=0)
            for site in pool.sites:
                state[1] |= unknown_at(site)
        rows = np.where(is_distinct, np.cumsum(is_distinct) - 1, len(chosen) - 1)
        return self._rules.open_levels(states, len(chosen))[:, rows]

    def _may_resist(self, chosen: Members, with_unread: bool) -> NDArray[np.bool_]:
        """Whether any mixture makes these samples resistant."""

        def bounds(pool: Pool) -> list[Members]:
            return [pool.fixed, joined([pool.present, *(self._unknown[site] for site in pool.sites if with_unread)])]

        return self._is_resistant[self._outcome(chosen, bounds).levels[-1]] if len(chosen) else np.empty(0, bool)

    def _reasons(self, blocked: Callable[[Pool], Members]) -> list[MutationHolders]:
        """The mutations in conditions that hold, if a negated term fails only in the samples that are `blocked`."""
        alone = {key for condition in self._conditions for key in _alternatives(condition)}
        in_company = {key for key, is_up in self._directions if is_up and len(self.pools[key].present)} - alone
        shown: dict[str, NDArray[np.bool_]] = {}
        if in_company:
            chosen = np.flatnonzero(self._mask(self.pools[key].present for key in in_company))
            truths = self._truths(chosen, lambda pool: [blocked(pool), pool.present])
            shown = {key: np.zeros(self._size, bool) for key in in_company}
            for condition in self._conditions:
                if not in_company.isdisjoint(terms_in(condition)):
                    for key, holds in truths.reasons(condition):
                        if key in shown:
                            shown[key][chosen[holds]] = True
        found: dict[object, MutationHolders] = {}
        for key, pool in self.pools.items():
            for allele, holders in pool.mutations.items() if key in alone or key in shown else ():
                counted = holders if key in alone else holders.among(shown[key][holders.members])
                found[allele] = _merged(found[allele], counted) if allele in found else counted
        return [found[allele] for allele in sorted(found, key=_position) if len(found[allele].members)]

    def _with_epistasis(self, verdicts: DrugVerdicts) -> DrugVerdicts:
        if self._is_algorithm or not any(len(pool.fixed) for pool in self._negated):
            return verdicts
        counted = {each.name: each.members for each in verdicts.found}
        would_count = self._reasons(lambda pool: NOBODY)
        cancelled = [each.among(~np.isin(each.members, counted.get(each.name, NOBODY))) for each in would_count]
        is_cancelled = self._mask(each.members for each in cancelled)
        blockers = {each.name: each for pool in self._negated for each in pool.mutations.values()}
        cancelling = [each.among(is_cancelled[each.members]) for each in blockers.values()]
        return verdicts._replace(cancelled=cancelled, cancelling=cancelling)

    @cached_property
    def _directions(self) -> set[tuple[str, bool]]:
        return {pair for condition in self._conditions for pair in directions(condition, True)}

    @cached_property
    def _negated(self) -> list[Pool]:
        """The pools whose absence a list's rule asks for. There the molecules that lack a term count."""
        return (
            [] if self._is_algorithm else [pool for key, pool in self.pools.items() if (key, False) in self._directions]
        )

    def _outcome(self, chosen: Members, bounds: Callable[[Pool], list[Members]]) -> Outcome:
        count = len(bounds(next(iter(self.pools.values()))))
        return self._rules.outcome(self._truths(chosen, bounds), count)

    def _truths(self, chosen: Members, bounds: Callable[[Pool], list[Members]]) -> TermTruths:
        mask = self._masks_of(chosen)

        def truth(key: str) -> Truth:
            rows = list(map(mask, bounds(self.pools[key])))
            return rows[0][None] if len(rows) == 1 else np.array(rows)

        return TermTruths(truth, len(chosen))

    def _masks_of(self, chosen: Members) -> Callable[[Members], NDArray[np.bool_]]:
        """A function that tells which of the chosen are among some members."""
        row_of = np.full(self._size, len(chosen))
        row_of[chosen] = np.arange(len(chosen))

        def mask(members: Members) -> NDArray[np.bool_]:
            is_member = np.zeros(len(chosen) + 1, bool)
            is_member[row_of[members]] = True
            return is_member[:-1]

        return mask

    def _mask(self, members: Iterable[Members]) -> NDArray[np.bool_]:
        is_member = np.zeros(self._size, bool)
        is_member[joined(members)] = True
        return is_member


def class_verdicts(of_class: ResistanceClass, drugs: dict[str, DrugVerdicts]) -> DrugVerdicts | None:
    """None if the reference lets no drug of one of its groups be judged. Its sites are those of all its drugs."""
    groups = [[drugs[name] for name in group if name in drugs] for group in of_class.groups]
    if not all(groups):
        return None

    def in_every_group(*statuses: ResistanceStatus) -> NDArray[np.bool_]:
        return np.asarray(
            np.all([np.any([np.isin(each.status, statuses) for each in group], 0) for group in groups], 0)
        )

    resistant, mixed, wild_type, unread = ResistanceStatus
    cases = [in_every_group(resistant), in_every_group(resistant, mixed), in_every_group(resistant, mixed, unread)]
    status = np.select(cases, [resistant, mixed, unread], wild_type).astype(np.uint8)
    members = [each for group in groups for each in group]
    found: dict[str, MutationHolders] = {}
    for holders in (holders for each in members for holders in each.found):
        in_class = holders.among(status[holders.members] <= mixed)
        found[holders.name] = _merged(found[holders.name], in_class) if holders.name in found else in_class
    unread_sites = np.array([each.unread_sites for each in members]).sum(axis=0, dtype=np.int32)
    return DrugVerdicts(of_class.name, status, unread_sites, sum(each.sites for each in members), list(found.values()))


def _pooled_rules(drug: Drug, terms_of: dict[str, tuple[str, ...]]) -> Iterator[LevelRule]:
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
                terms = _alternatives(node)
                return Or((as_one(terms), *others) if terms else tuple(others))
        assert isinstance(node, And | NOf)
        return replace(node, parts=tuple(map(pooled, node.parts)))

    rules = [rule for rule in drug.rules if isinstance(rule, LevelRule)]
    for level in sorted({rule.level for rule in rules}):
        yield LevelRule(pooled(Or(tuple(rule.condition for rule in rules if rule.level >= level))), level)


def _or_parts(node: Node) -> list[Node]:
    return [inner for part in node.parts for inner in _or_parts(part)] if isinstance(node, Or) else [node]


def _alternatives(node: Node) -> list[str]:
    """The terms of which each makes the node true by itself."""
    return [part.text for part in _or_parts(node) if isinstance(part, MutationTerm)]


def _merged(first: MutationHolders, second: MutationHolders) -> MutationHolders:
    """The holders in either, each once, and carried if either says so."""
    members, fractions, carried = (np.concatenate(pair) for pair in zip(first[1:4], second[1:4], strict=True))
    order = np.argsort(~carried, kind="stable")
    kept = order[np.unique(members[order], return_index=True)[1]]
    return MutationHolders(first.name, members[kept], fractions[kept], carried[kept], first.allele)


def _deletes(allele: object) -> bool:
    parts = getattr(allele, "parts", [allele])
    return any(getattr(part, "kind", None) is MutationKind.DEL for part in parts)


def _position(allele: object) -> tuple[str, int]:
    return (allele.protein.name, allele.codon) if isinstance(allele, AminoAcidChange) else ("", 0)
