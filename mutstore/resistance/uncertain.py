"""Changes that a drug's rules do not count, but that a reader of its verdict should see."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from mutstore.errors import UsageError
from mutstore.genome.compound_changes import CompoundChange
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.language.gene_effects import Cause, Effect, GeneEffect, loss_of_function
from mutstore.query.language.hgvs_terms import alleles_behind, compound_evidence
from mutstore.query.language.mutation_terms import ResolvedTerm
from mutstore.query.variants import stored_placements
from mutstore.resistance.catalog import CandidateGene, Catalog, Drug, Meaning
from mutstore.resistance.findings import Findings, Holders, Site
from mutstore.resistance.holders import Members, MutationHolders, joined
from mutstore.resistance.terms import resolve_listed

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
        self._taken_by = cache(self._residues_taken_by)
        self._losses = cache(self._losses_in)
        self._changes = cache(self._changes_in)
        self._untranslated = cache(self._untranslated_in)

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
        candidates = self._candidates(drug, sites)
        if not candidates:
            return []
        known: defaultdict[object, list[Members]] = defaultdict(list)  # by allele, where it has some name already
        harmless = [text for text in self._not_counting[drug.name, Meaning.NO_RESISTANCE] if not _is_silent(text)]
        for allele, members in [*((each.allele, each.members) for each in found), *map(self._holders_of, harmless)]:
            for part in self._parts(allele):
                known[part].append(members)
        for holders in candidates:
            if isinstance(holders.allele, GeneEffect | Mutation):  # what a deletion takes need not each be named
                for part in self._taken_by(holders.allele):
                    known[part].append(holders.members)
        uncertain = []
        for allele, name, members, fractions, _ in candidates:
            excused = known.get(allele, [])
            if not any(each is self._everyone for each in excused):
                shown = MutationHolders(name, members, fractions, np.ones(len(members), bool), allele)
                uncertain.append(shown.among(~np.isin(members, joined(excused))) if excused else shown)
        return list(self._findings.names.with_deletions_joined(each for each in uncertain if len(each.members)))

    def _candidates(self, drug: Drug, sites: Sequence[Site]) -> list[Holders]:
        genes = [gene for gene in drug.candidate_genes if self._annotation.has_gene(gene.name)]
        coding = [extent for gene in genes if (extent := self._annotation.extent(gene.name)).coding]

        def is_named_by_its_residue(allele: object) -> bool:
            """What lies upstream of one candidate gene may lie within another."""
            return isinstance(allele, Mutation) and any(
                each.contig == allele.contig and each.start <= allele.position and allele.stop <= each.stop
                for each in coding
            )

        candidates = [
            each for gene in genes for each in self._changes(gene) if not is_named_by_its_residue(each.allele)
        ]
        candidates += [each for gene in genes for each in self._untranslated(gene.name)]
        for gene in dict.fromkeys(site.gene for site in sites):
            candidates += self._losses(gene)
        for site in sites:
            deletions = self._findings.deletions.get(site, ())
            candidates += [self._findings.holders_of(cause, site.gene) for cause in deletions]
        distinct: dict[object, Holders] = {}
        for holders in candidates:
            if len(holders.members):
                distinct.setdefault(holders.allele, holders)
        return list(distinct.values())

    def _residues_taken_by(self, loss: GeneEffect | Mutation) -> list[AminoAcidChange]:
        """The deleted residues that a deleted gene, or a deletion of bases, stands for."""
        if isinstance(loss, GeneEffect):
            whole = self._annotation.require(loss.protein.gene.name)
            return [AminoAcidChange(whole, codon, MutationKind.DEL) for codon in range(1, whole.length + 1)]
        if not loss.deleted or loss.contig not in self._annotation.contigs:
            return []
        places = self._annotation.proteome(loss.contig).places_of(loss.position, loss.stop)
        return [AminoAcidChange.at(self._annotation, Mutation.deletion(loss.contig, place, place)) for place in places]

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
        return [self._findings.holders_of(cause, gene) for cause in causes if cause.calls.fractions.any()]

    def _changes_in(self, gene: CandidateGene) -> list[Holders]:
        """Changes of its residues, and of the bases that make none: those upstream, or all of a non-coding gene."""
        samples, extent = self._findings.samples, self._annotation.extent(gene.name)
        first, last = extent.start, extent.stop
        if extent.coding:
            first, last = (last + 1, last) if extent.reverse else (first, first - 1)
        first, last = (first, last + gene.upstream) if extent.reverse else (max(first - gene.upstream, 1), last)
        causes: list[Cause] = []
        if first <= last:
            begun_before = samples.deletions_over(extent.contig, first, first)
            stored = dict.fromkeys([*begun_before, *samples.alleles_in(extent.contig, first, last, False)])
            bases = [allele for allele in stored if not self._is_references_base(allele)]
            causes += map(Cause, bases, samples.calls_of_each(bases, False))
        if protein := self._annotation.find(gene.name):
            causes += self._findings.causes(GeneEffect(protein, Effect.CHANGE, 1, protein.length))
        holders = [self._findings.holders_of(cause, gene.name) for cause in causes if len(cause.calls.members)]
        return holders + self._losses(extent.name)

    def _untranslated_in(self, gene: str) -> list[Holders]:
        """Changes of bases in unread codons, such as two unphased minorities, which no residue stands for."""
        samples, protein = self._findings.samples, self._annotation.find(gene)
        if protein is None:
            return []
        stretches = self._findings.stretches(protein.gene.name)
        # A loss of function is shown by itself, without all that lies behind it.
        lost = joined(each.members for each in self._losses(protein.name))
        if not len(np.setdiff1d(stretches.members, lost)):
            return []
        contig = protein.gene.contig
        bases = [allele for span in protein.spans() for allele in samples.alleles_in(contig, *span, False)]
        before = self._annotation.place(protein, 0)
        codons = range(before + 1, before + loss_of_function(self._annotation, protein).last + 1)
        holders = []
        for allele, calls in zip(bases, samples.calls_of_each(bases, False), strict=True):
            places = self._annotation.proteome(contig).places_of(allele.position, allele.stop)
            unread = joined(stretches.at(place, place) for place in places if place in codons)
            if len(unread):
                shown = np.isin(calls.members, np.setdiff1d(unread, lost)) & (calls.fractions > 0)
                chosen = calls._replace(members=calls.members[shown], fractions=calls.fractions[shown])
                holders.append(self._findings.holders_of(Cause(allele, chosen), gene))
        return holders

    def _is_references_base(self, allele: Mutation) -> bool:
        """An IUPAC code is stored as every base that it allows."""
        contig, position, kind, base, _ = allele
        return kind is MutationKind.MUT and base == self._snapshot.reference.fetch(contig, position, position)


def _is_silent(text: str) -> bool:
    """True of most rows of WHO's catalogue. Such a change that is not silent is listed under its residue too."""
    return bool(_CODING_BASE.search(text))
