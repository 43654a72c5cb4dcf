"""Changes that a drug's rules do not count, but that a reader of its verdict should see."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from mutstore.errors import UsageError
from mutstore.genome.compound_changes import CompoundChange
from mutstore.genome.hgvs_names import nucleotide_hgvs
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.language.gene_effects import Cause, Effect, GeneEffect, loss_of_function
from mutstore.query.language.hgvs_terms import alleles_behind, compound_evidence
from mutstore.query.language.mutation_terms import ResolvedTerm
from mutstore.query.variants import stored_placements
from mutstore.resistance.catalog import CandidateGene, Catalog, Drug, Meaning
from mutstore.resistance.findings import Findings, Holders, Members, Site, joined
from mutstore.resistance.terms import resolve_listed
from mutstore.resistance.verdicts import MutationHolders

_CODING_BASE = re.compile(r":c\.[0-9]+[ACGT]>[ACGT]$")
_NUMBER = re.compile(r":\D*([0-9]{1,9})")


class UncertainChanges:
    """Of one catalogue in some samples."""

    def __init__(self, findings: Findings, catalog: Catalog) -> None:
        self._findings, self._snapshot = findings, findings.samples.snapshot
        self._annotation = self._snapshot.annotation
        self._not_counting: defaultdict[tuple[str, Meaning], list[str]] = defaultdict(list)
        for drug, mutation, _, meaning in catalog.listed:
            if meaning is not Meaning.RESISTANCE:
                self._not_counting[drug, meaning].append(mutation)
        self._meaning = cache(self._resolved)
        self._everyone = np.arange(len(findings.samples))
        self._holders_of = cache(self._holders)
        self._parts = cache(self._stored_parts)
        self._losses = cache(self._losses_in)
        self._changes = cache(self._changes_in)

    def graded_otherwise(self, drug: Drug) -> frozenset[object]:
        """The alleles that a rule for a range of codons must skip, since they have a grade of their own."""
        meanings = map(self._findings.meanings.get, drug.terms())
        ranges = [each for each in meanings if isinstance(each, GeneEffect) and each.effect is Effect.CHANGE]
        codons = {str(codon) for each in ranges for codon in range(each.first, each.last + 1)}
        rows = [text for meaning in Meaning for text in self._not_counting[drug.name, meaning]] if ranges else []
        within = (text for text in rows if (number := _NUMBER.search(text)) and number[1] in codons)
        return frozenset(part for text in within if not _is_silent(text) for part in self._parts(self._meaning(text)))

    def of(self, drug: Drug, sites: Sequence[Site], found: Sequence[MutationHolders]) -> list[MutationHolders]:
        """Losses that take the drug's sites away, and any change in its candidate genes that may matter."""
        candidates = [holders for gene in drug.candidate_genes for holders in self._changes(gene)]
        for gene in dict.fromkeys(site.gene for site in sites):
            candidates += self._losses(gene)
        deletions = (cause for site in sites for cause in self._findings.deletions.get(site, ()))
        distinct: dict[object, Holders] = {}
        for holders in [*candidates, *map(self._findings.holders_of, deletions)]:
            distinct.setdefault(holders.allele, holders)
        candidates = list(distinct.values())
        if not candidates:
            return []
        known: defaultdict[object, list[Members]] = defaultdict(list)  # by allele, where it has some name already
        harmless = [text for text in self._not_counting[drug.name, Meaning.NO_RESISTANCE] if not _is_silent(text)]
        for allele, members in [*((each.allele, each.members) for each in found), *map(self._holders_of, harmless)]:
            for part in self._parts(allele):
                known[part].append(members)
        for holders in candidates:
            if isinstance(holders.allele, GeneEffect):  # a deleted gene, whose codons need not each be named
                known[holders.allele.protein.gene.name].append(holders.members)
        uncertain = []
        for allele, name, members, fractions, _ in candidates:
            excused = known.get(allele, [])
            if isinstance(allele, AminoAcidChange) and allele.kind is MutationKind.DEL:
                excused = [*excused, *known.get(allele.protein.name, [])]
            if not any(each is self._everyone for each in excused):
                shown = MutationHolders(name, members, fractions, np.ones(len(members), bool), allele)
                uncertain.append(shown.among(~np.isin(members, joined(excused))) if excused else shown)
        return [holders for holders in uncertain if len(holders.members)]

    def _holders(self, text: str) -> tuple[object, Members]:
        """What a row names, and the samples in which its alleles go by that name."""
        meaning = self._meaning(text)
        if isinstance(meaning, CompoundChange):
            return meaning, np.flatnonzero(compound_evidence(self._findings.samples, meaning).fraction)
        return meaning, self._everyone

    def _stored_parts(self, named: object) -> list[object]:
        """The stored alleles behind one name."""
        if isinstance(named, CompoundChange):
            return [part for each in alleles_behind(self._findings.samples, named) for part in self._parts(each)]
        if isinstance(named, Mutation):
            return [*stored_placements(self._snapshot, named, False)]
        if isinstance(named, AminoAcidChange) and isinstance(named.kind, MutationKind):
            return [*self._findings.spellings(self._findings.in_gene(named))]
        if isinstance(named, GeneEffect) and named.effect is not Effect.DELETION:
            return [part for cause in self._findings.causes(named) for part in self._parts(cause.allele)]
        return [named]

    def _resolved(self, text: str) -> ResolvedTerm | None:
        with suppress(UsageError):  # a row that does not count need not fit the reference
            return resolve_listed(self._snapshot, text)
        return None

    def _losses_in(self, gene: str) -> list[Holders]:
        protein = self._annotation.find(gene)
        causes = self._findings.causes(loss_of_function(self._annotation, protein)) if protein else []
        return [self._findings.holders_of(cause) for cause in causes if cause.calls.fractions.any()]

    def _changes_in(self, gene: CandidateGene) -> list[Holders]:
        """Changes of its residues, and of the bases that make none: those upstream, or all of a non-coding gene."""
        if not self._annotation.has_gene(gene.name):
            return []
        samples, extent = self._findings.samples, self._annotation.extent(gene.name)
        first, last = extent.start, extent.stop
        if extent.coding:
            first, last = (last + 1, last) if extent.reverse else (first, first - 1)
        first, last = (first, last + gene.upstream) if extent.reverse else (max(first - gene.upstream, 1), last)
        bases = []
        if first <= last:
            begun_before = samples.deletions_over(extent.contig, first, first)
            bases = list(dict.fromkeys([*begun_before, *samples.alleles_in(extent.contig, first, last, False)]))
        bases = [
            each
            for each in bases
            if each.bases != self._snapshot.reference.fetch(*each[:2], each.position)
            or each.kind is not MutationKind.MUT
        ]
        holders = [
            self._findings.holders_of(
                Cause(allele, calls), f"{gene.name}:{nucleotide_hgvs(self._annotation, allele, gene.name)}"
            )
            for allele, calls in zip(bases, samples.calls_of_each(bases, False), strict=True)
            if len(calls.members)
        ]
        if protein := self._annotation.find(gene.name):
            any_change = GeneEffect(protein, Effect.CHANGE, 1, protein.length)
            holders += map(self._findings.holders_of, self._findings.causes(any_change))
            holders += self._losses(protein.gene.name)
        return holders


def _is_silent(text: str) -> bool:
    """True of most rows of WHO's catalogue. Such a change that is not silent is listed under its residue too."""
    return bool(_CODING_BASE.search(text))
