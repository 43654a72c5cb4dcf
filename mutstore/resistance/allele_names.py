"""Names what samples have as their catalogue would: by HGVS under WHO's, and as mutstore does under any other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import groupby

import numpy as np

from mutstore.genome.annotation import Protein
from mutstore.genome.hgvs_names import nucleotide_hgvs, protein_hgvs, residues_hgvs
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant, printed_name
from mutstore.query.language.gene_effects import GeneEffect, effect_name
from mutstore.query.language.hgvs_terms import frameshift_indels
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.query.variants import stored_form
from mutstore.resistance.catalog import CatalogKind
from mutstore.resistance.holders import MutationHolders, merged
from mutstore.resistance.terms import FittedCatalog


class AlleleNames:
    def __init__(self, samples: IndexedSamples, rules: FittedCatalog) -> None:
        self._samples, self._annotation = samples, samples.snapshot.annotation
        self._is_hgvs = rules.catalog.kind is CatalogKind.WHO
        genes = filter(self._annotation.has_gene, {gene.name for drug in rules.drugs for gene in drug.candidate_genes})
        self._spelled_as = {self._annotation.extent(gene).name: gene for gene in genes}
        self._frameshift_indels = cache(partial(frameshift_indels, samples))

    def of(self, allele: QueriedVariant | GeneEffect, gene: str) -> str:
        """Its name in this gene or peptide."""
        annotation = self._annotation
        if isinstance(allele, AminoAcidChange):
            allele = allele.in_protein(annotation.find(gene) or allele.protein) or allele
        is_hgvs = self._is_hgvs and annotation.has_gene(gene)
        if isinstance(allele, GeneEffect):
            return self._in(gene, allele.effect) if is_hgvs else effect_name(annotation, allele)
        if is_hgvs and isinstance(allele, AminoAcidChange):
            return self._in(gene, protein_hgvs(annotation, allele))
        if is_hgvs and isinstance(allele, Mutation):
            return self._in(gene, nucleotide_hgvs(annotation, allele, gene))
        return printed_name(annotation, allele)

    def as_reported(self, mutations: Iterable[MutationHolders]) -> list[MutationHolders]:
        """HGVS cuts up what a sample has in another way than the store does."""
        if not self._is_hgvs:
            return list(mutations)
        named: dict[str, MutationHolders] = {}
        for holders in self.with_deletions_joined(part for each in mutations for part in self._by_indel(each)):
            if len(holders.members):
                named[holders.name] = merged(named[holders.name], holders) if holders.name in named else holders
        return list(named.values())

    def with_deletions_joined(self, mutations: Iterable[MutationHolders]) -> Iterator[MutationHolders]:
        """Deleted residues are stored one by one, and a reader wants one name for a run of them."""
        deleted: defaultdict[tuple[Protein, int, float, bool], list[int]] = defaultdict(list)  # by who lacks them
        for holders in mutations:
            allele = holders.allele
            if not (isinstance(allele, AminoAcidChange) and allele.kind is MutationKind.DEL):
                yield holders
                continue
            columns = holders.members.tolist(), holders.fractions.tolist(), holders.carried.tolist()
            for member, fraction, carried in zip(*columns, strict=True):
                deleted[allele.protein, member, fraction, carried].append(allele.codon)
        runs: defaultdict[tuple[AminoAcidChange, ...], list[tuple[int, float, bool]]] = defaultdict(list)
        for (protein, member, fraction, carried), codons in deleted.items():
            for _, in_run in groupby(enumerate(sorted(codons)), lambda pair: pair[1] - pair[0]):
                run = tuple(AminoAcidChange(protein, codon, MutationKind.DEL) for _, codon in in_run)
                runs[run].append((member, fraction, carried))
        for run, rows in runs.items():
            gene = run[0].protein.name
            name = self._in(gene, residues_hgvs(self._annotation, run)) if run[1:] else self.of(run[0], gene)
            members, fractions, counted = map(np.array, zip(*rows, strict=True))
            yield MutationHolders(name, members, fractions, counted, run)

    def _by_indel(self, holders: MutationHolders) -> Iterator[MutationHolders]:
        """A frameshift is named for the first residue that changes, which depends on its bases."""
        allele = holders.allele
        if isinstance(allele, AminoAcidChange) and allele.kind is MutationKind.FS:
            stored = stored_form(self._annotation, allele)
            assert isinstance(stored, Mutation)
            for indel, hgvs in self._frameshift_indels(allele.protein).get(stored, ()):
                has_indel = np.isin(holders.members, self._samples.calls([indel], False).members)
                yield holders.among(has_indel)._replace(name=self._in(allele.protein.name, hgvs))
                holders = holders.among(~has_indel)
        yield holders

    def _in(self, gene: str, change: str) -> str:
        return f"{self._spelled_as.get(self._annotation.extent(gene).name, gene)}:{change}"
