"""Each sample's status and level for one drug, from the drug's rules and what the samples show of their terms."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.codons import MAJORITY
from mutstore.genome.mutation import MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.language.connectives import Truth
from mutstore.query.language.gene_effects import GeneEffect
from mutstore.resistance.catalog import Catalog, CatalogKind, Drug, ResistanceClass, terms_in
from mutstore.resistance.findings import WHOLE_GENE, Site
from mutstore.resistance.holders import NOBODY, Members, MutationHolders, joined, merged
from mutstore.resistance.levels import Levels, Outcome, Rules, TermTruths, directions
from mutstore.resistance.pools import Pool, Pools, alternatives, pooled_rules


class ResistanceStatus(IntEnum):
    RESISTANT = 0
    MIXED = 1
    WILD_TYPE = 2
    UNREAD = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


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
            drug = drug._replace(rules=tuple(pooled_rules(drug, terms_of)))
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
        any_losses = self._losses(self._in_pools())
        # A loss that is only half of a combination says nothing of the codons that it hides.
        counted_losses = self._losses(self._reasons(lambda pool: NOBODY)) if any_losses else {}
        unknown = {}
        for site in self.sites:
            members = joined([self._findings.unread(site), *unsure[site]])
            if len(deleted := self._findings.deleted(site)):
                members = joined([members, deleted[~self._carries_deletion[deleted]]])
            losses = counted_losses if 0 < site.codon < WHOLE_GENE else any_losses
            if site.gene in losses:
                members = members[losses[site.gene][members] > site.codon]
            unknown[site] = members
        return unknown

    def _losses(self, mutations: Iterable[MutationHolders]) -> dict[str, NDArray[np.float64]]:
        """By gene, the codon from which each sample's protein is lost by one of these mutations.

        What lies behind it cannot be read. If that left such samples out of a frequency, it would be too low.
        """
        losses: defaultdict[str, NDArray[np.float64]] = defaultdict(lambda: np.full(self._size, np.inf))
        for allele, members in _in_majority(mutations):
            if isinstance(allele, GeneEffect):
                losses[allele.protein.gene.name][members] = 0
            elif isinstance(allele, AminoAcidChange) and allele.kind is MutationKind.FS:
                np.minimum.at(losses[allele.protein.name], members, allele.codon)
        return dict(losses)

    @cached_property
    def _carries_deletion(self) -> NDArray[np.bool_]:
        """Whether the sample has a deletion that the drug's rules name, which then accounts for its deleted sites."""
        return self._mask(members for allele, members in _in_majority(self._in_pools()) if _deletes(allele))

    def _in_pools(self) -> Iterator[MutationHolders]:
        return (holders for pool in self.pools.values() for holders in pool.mutations.values())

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
        alone = {key for condition in self._conditions for key in alternatives(condition)}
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
                found[allele] = merged(found[allele], counted) if allele in found else counted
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
        found[holders.name] = merged(found[holders.name], in_class) if holders.name in found else in_class
    unread_sites = np.array([each.unread_sites for each in members]).sum(axis=0, dtype=np.int32)
    return DrugVerdicts(of_class.name, status, unread_sites, sum(each.sites for each in members), list(found.values()))


def _in_majority(mutations: Iterable[MutationHolders]) -> Iterator[tuple[object, Members]]:
    """Each that is no plain change of a residue, with those who have it in most of their molecules."""
    for _, members, fractions, _, allele in mutations:
        if not isinstance(allele, AminoAcidChange) or allele.kind is not MutationKind.MUT:
            yield allele, members[fractions >= MAJORITY]


def _deletes(allele: object) -> bool:
    parts = getattr(allele, "parts", [allele])
    return any(getattr(part, "kind", None) is MutationKind.DEL for part in parts)


def _position(allele: object) -> tuple[str, int]:
    return (allele.protein.name, allele.codon) if isinstance(allele, AminoAcidChange) else ("", 0)
