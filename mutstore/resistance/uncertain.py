"""Changes that a drug's rules do not count, but that a reader of its verdict should see."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from mutstore.errors import UsageError
from mutstore.genome.mutation import MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.language.gene_effects import Effect, GeneEffect, loss_of_function
from mutstore.query.language.mutation_terms import ResolvedTerm
from mutstore.resistance.catalog import CandidateGene, Catalog, Drug, Meaning
from mutstore.resistance.findings import Findings, Holders, Members, Site, joined
from mutstore.resistance.terms import resolve_listed
from mutstore.resistance.verdicts import MutationHolders

# Most rows of WHO's catalogue. One that is not silent is listed under its residue too.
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
        self._losses = cache(self._losses_in)
        self._changes = cache(self._changes_in)

    def graded_otherwise(self, drug: Drug) -> frozenset[object]:
        """The alleles that a rule for a range of codons must skip, since they have a grade of their own."""
        meanings = map(self._findings.meanings.get, drug.terms())
        ranges = [each for each in meanings if isinstance(each, GeneEffect) and each.effect is Effect.CHANGE]
        codons = {str(codon) for each in ranges for codon in range(each.first, each.last + 1)}
        rows = [text for meaning in Meaning for text in self._not_counting[drug.name, meaning]] if ranges else []
        within = (text for text in rows if (number := _NUMBER.search(text)) and number[1] in codons)
        return frozenset(self._alleles(text) for text in within if not _CODING_BASE.search(text))

    def of(self, drug: Drug, sites: Sequence[Site], found: Sequence[MutationHolders]) -> list[MutationHolders]:
        """Losses that take the drug's sites away, and any change in its candidate genes that may matter."""
        candidates = [holders for gene in drug.candidate_genes for holders in self._changes(gene)]
        for gene in dict.fromkeys(site.gene for site in sites):
            candidates += self._losses(gene)
        candidates += self._findings.deletions_at(sites)
        candidates = list({holders.allele: holders for holders in candidates}.values())
        if not candidates:
            return []
        known = self._accounted_for(drug, found)
        for holders in candidates:
            if isinstance(holders.allele, GeneEffect):  # a deleted gene, whose codons need not each be named
                known[holders.allele.protein.gene.name].append(holders.members)
        harmless = self._not_counting[drug.name, Meaning.NO_RESISTANCE]
        harmless_alleles = {self._alleles(text) for text in harmless if not _CODING_BASE.search(text)}
        uncertain = []
        for allele, name, members, fractions, _ in candidates:
            excused = known.get(allele, [])
            if isinstance(allele, AminoAcidChange) and allele.kind is MutationKind.DEL:
                excused = [*excused, *known.get(allele.protein.name, [])]
            if allele not in harmless_alleles:
                shown = MutationHolders(name, members, fractions, np.ones(len(members), bool), allele)
                uncertain.append(shown.among(~np.isin(members, joined(excused))) if excused else shown)
        return [holders for holders in uncertain if len(holders.members)]

    def _accounted_for(self, drug: Drug, found: Sequence[MutationHolders]) -> defaultdict[object, list[Members]]:
        """By allele, the samples in which it is reported under some name already."""
        known: defaultdict[object, list[Members]] = defaultdict(list)
        for holders in found:
            known[holders.allele].append(holders.members)
        return known

    def _alleles(self, text: str) -> object:
        meaning = self._meaning(text)
        return self._findings.in_gene(meaning) if isinstance(meaning, AminoAcidChange) else meaning

    def _resolved(self, text: str) -> ResolvedTerm | None:
        with suppress(UsageError):  # a row that does not count need not fit the reference
            return resolve_listed(self._snapshot, text)
        return None

    def _losses_in(self, gene: str) -> list[Holders]:
        protein = self._annotation.find(gene)
        causes = self._findings.causes(loss_of_function(self._annotation, protein)) if protein else []
        return [self._findings.holders_of(cause) for cause in causes if cause.calls.fractions.any()]

    def _changes_in(self, gene: CandidateGene) -> list[Holders]:
        return []
