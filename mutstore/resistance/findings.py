"""What some samples show of each term of a catalogue: the alleles behind it, and who was not read at its sites."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import Protein
from mutstore.genome.codons import MAJORITY
from mutstore.genome.compound_changes import CompoundChange
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.classify import AlleleEvidence
from mutstore.query.evidence import AlleleCalls, evidence_of
from mutstore.query.language.gene_effects import Cause, Effect, GeneEffect, causes_of
from mutstore.query.language.mutation_terms import AmbiguityCode, ResolvedTerm, evidence_for, shows_ambiguity_code
from mutstore.query.language.syntax_tree import And, MutationTerm, Node, NOf, Or
from mutstore.query.sources.indexed_samples import IndexedSamples, UnreadStretches
from mutstore.query.variants import stored_form, stored_placements
from mutstore.resistance.allele_names import AlleleNames
from mutstore.resistance.catalog import CatalogKind
from mutstore.resistance.holders import NOBODY, Members, joined
from mutstore.resistance.shifted_codons import residues_in_frame
from mutstore.resistance.terms import FittedCatalog, gene_named, is_reference

_INDELS = (MutationKind.DEL, MutationKind.INS)
_HGVS = re.compile(r"[:_][cnp]\.")
WHOLE_GENE = 1 << 40  # sorts after every codon


class Site(NamedTuple):
    """What must be read to rule a term out: a codon, a whole gene, or some bases."""

    gene: str
    codon: int  # in the gene's own numbering; 0 for bases
    key: Hashable = None  # tells bases, and anything else that is no one codon, apart


class Holders(NamedTuple):
    """The samples that hold one allele."""

    allele: Hashable
    name: str
    members: Members
    fractions: NDArray[np.float64]  # 0 where an IUPAC code allows it
    # Equal for alleles of which one molecule can have only one, such as a codon's residues. Their fractions add up.
    rivals: tuple[Site, MutationKind | None]


class Finding(NamedTuple):
    """One term."""

    holders: list[Holders]
    sites: list[Site]
    unsure: Members = NOBODY  # who has too shallow a call of it, or a doubtful one


class Findings:
    """One catalogue's terms in some samples. A listed indel matches those up to `indel_window` codons away."""

    def __init__(self, samples: IndexedSamples, fitted: FittedCatalog, indel_window: int) -> None:
        self.samples, self.kind, self._annotation = samples, fitted.catalog.kind, samples.snapshot.annotation
        self._window = 0 if self.kind is CatalogKind.WHO else indel_window
        self.meanings = fitted.meanings
        self.names = AlleleNames(samples, fitted)
        # Within the window, one deleted codon would pass for all of a longer deletion.
        self._deleted_together = {
            term for drug in fitted.drugs for node in drug.conditions() for term in self._deletions_in_company(node)
        }
        self._unread: dict[Site, Members] = {}
        self.deletions: dict[Site, list[Cause]] = {}  # that take each site away
        self.shifted: dict[str, Members] = {}  # by gene, those with a frameshift in most of their molecules
        self._calls: dict[AminoAcidChange, AlleleCalls] = {}  # in each gene's own numbering, as is all below
        self._allowed: defaultdict[Site, dict[str, Members]] = defaultdict(dict)  # the residues that IUPAC codes allow
        self._indels: defaultdict[Site, list[AminoAcidChange]] = defaultdict(list)  # wherever they can be written
        self._placements: dict[AminoAcidChange, list[Site]] = {}
        self._listed_indels: defaultdict[tuple[str, MutationKind | SiteState], set[int]] = defaultdict(set)
        self.stretches = cache(self._unread_in_gene)
        self.causes = cache(lambda effect: list(causes_of(samples, effect)))
        self.of = cache(self._finding)
        self._look_up_codons()

    def unread(self, site: Site) -> Members:
        """One may be listed twice."""
        return self._unread[site]

    def deleted(self, site: Site) -> Members:
        """Those who lack the site in most of their molecules."""
        return joined(calls.members[calls.fractions >= MAJORITY] for _, calls in self.deletions.get(site, ()))

    def surely_among(self, site: Site, residues: set[str]) -> Members:
        """The members whose ambiguous codon can only be one of these."""
        allowed = self._allowed[site]
        return np.setdiff1d(
            joined(members for residue, members in allowed.items() if residue in residues),
            joined(members for residue, members in allowed.items() if residue not in residues),
        )

    def holders_of(self, cause: Cause, gene: str, name: str = "") -> Holders:
        """Without a `name`, it is named in the gene or peptide that the catalogue calls `gene`."""
        allele, (members, fractions, _) = cause
        name = name or self.names.of(allele, gene)
        if not isinstance(allele, AminoAcidChange):
            place = allele.protein.gene.name if isinstance(allele, GeneEffect) else allele.contig
            return Holders(allele, name, members, fractions, (Site(place, 0, allele), None))
        allele = self.in_gene(allele)
        assert isinstance(allele.kind, MutationKind)
        kind = MutationKind.MUT if allele.kind is MutationKind.DEL else allele.kind
        return Holders(allele, name, members, fractions, (self._placements.get(allele, [_site(allele)])[0], kind))

    def _deletions_in_company(self, node: Node) -> Iterator[str]:
        if isinstance(node, And | Or | NOf):
            terms = [part.text for part in node.parts if isinstance(part, MutationTerm)]
            deletions = [term for term in terms if getattr(self.meanings.get(term), "kind", None) is MutationKind.DEL]
            if len(deletions) > 1 and not isinstance(node, Or):
                yield from deletions
            for part in node.parts:
                yield from self._deletions_in_company(part)

    def _finding(self, term: str) -> Finding:
        meaning = self.meanings.get(term)
        if meaning is None:
            return self._of_absent_gene(term)
        if isinstance(meaning, GeneEffect):
            return self._of_effect(meaning)
        if _is_one_change(meaning):
            assert isinstance(meaning, AminoAcidChange)
            return self._of_change(term, meaning)
        return self._of_any_other(term, meaning)

    def _of_absent_gene(self, term: str) -> Finding:
        """A user's own list is taken to be cut to the reference. Others' rules need genes that nobody has read."""
        gene = gene_named(term)
        if self.kind is CatalogKind.LIST or self._annotation.has_gene(gene):
            return Finding([], [])
        site = Site(gene, WHOLE_GENE, "absent")
        self._unread[site] = np.arange(len(self.samples))
        return Finding([], [site])

    def _of_change(self, term: str, listed: AminoAcidChange) -> Finding:
        change = self.in_gene(listed)
        candidates = [change] if term in self._deleted_together else self._matches(change)
        matches = [match for match in candidates if match in self._calls]
        name = term if _HGVS.search(term) else ""
        holders = [
            self.holders_of(Cause(match, self._calls[match]), listed.protein.name, name if match == change else "")
            for match in matches
        ]
        return Finding(holders, _sites(change), joined(self._calls[match].unsure for match in matches))

    def _of_effect(self, effect: GeneEffect) -> Finding:
        protein, causes = effect.protein, self.causes(effect)
        first, last = protein.offset + effect.first, protein.offset + effect.last
        if effect.effect is Effect.CHANGE:
            sites = [Site(protein.gene.name, codon) for codon in range(first, last + 1)]
        else:
            sites = [Site(protein.gene.name, WHOLE_GENE, (first, last))]
            self._unread[sites[0]] = self._partly_unread(protein, effect.first, effect.last)
        holders = [self.holders_of(cause, protein.name) for cause in causes]
        return Finding(holders, sites, joined(cause.calls.unsure for cause in causes))

    def _partly_unread(self, protein: Protein, first: int, last: int) -> Members:
        """Those with an unread codon among these. One whose IUPAC codes leave a few known residues is read."""
        start, stop = self._annotation.place(protein, first), self._annotation.place(protein, last)
        members, starts, stops = self.stretches(protein.gene.name)
        lengths = np.maximum(np.minimum(stops, stop) - np.maximum(starts, start) + 1, 0)
        if not lengths.any():
            return NOBODY
        unread = np.bincount(members, lengths, minlength=len(self.samples))
        stored = self.samples.alleles_in(protein.gene.contig, start, stop, True)
        residues = [allele for allele in stored if allele.kind is MutationKind.MUT]
        ambiguous: defaultdict[int, list[Members]] = defaultdict(list)
        for residue, calls in zip(residues, self.samples.calls_of_each(residues, True), strict=True):
            if not calls.fractions.all():
                ambiguous[residue.position].append(calls.members[calls.fractions == 0])
        for place, holders in ambiguous.items():
            unread[np.intersect1d(joined(holders), self.stretches(protein.gene.name).at(place, place))] -= 1
        return np.flatnonzero(unread > 0)

    def _of_any_other(self, term: str, meaning: ResolvedTerm) -> Finding:
        """A change of bases, or a name for several alleles. It is its own site."""
        samples, gene = self.samples, gene_named(term)
        if isinstance(meaning, AmbiguityCode):
            has_code = shows_ambiguity_code(samples, meaning)[0]
            evidence = AlleleEvidence(has_code.astype(np.float64), np.zeros_like(has_code), np.ones_like(has_code))
        else:
            evidence = evidence_for(samples, meaning)
        protein = self._annotation.find(gene)
        is_base = isinstance(meaning, Mutation) and meaning.kind is MutationKind.MUT
        parts = meaning.parts if isinstance(meaning, CompoundChange) else ()
        codon = max((self.in_gene(part).codon for part in parts if isinstance(part, AminoAcidChange)), default=0)
        site = Site(protein.gene.name if protein else gene, codon, meaning[:2] if is_base else meaning)
        unread = np.flatnonzero(~evidence.read & (evidence.fraction == 0))
        self._unread[site] = np.union1d(self._unread.get(site, NOBODY), unread)
        if isinstance(meaning, Mutation | NucleotideSite):
            stop = meaning.stop if isinstance(meaning, Mutation) else meaning.position
            deletions = samples.deletions_over(meaning.contig, meaning.position, stop)
            self.deletions[site] = list(map(Cause, deletions, samples.calls_of_each(deletions, False)))
        members = np.flatnonzero((evidence.fraction > 0) | evidence.allowed)
        return Finding([Holders(meaning, term, members, evidence.fraction[members], (site, None))], [site])

    def _matches(self, change: AminoAcidChange) -> list[AminoAcidChange]:
        if change.kind not in _INDELS:
            return [change]
        gene, codon, _ = _site(change)
        sites = (Site(gene, other) for other in range(codon - self._window, codon + self._window + 1))
        near = dict.fromkeys(indel for site in sites for indel in self._indels.get(site, ()))
        matches = [indel for indel in near if indel.kind is change.kind]
        # An algorithm gives neighbouring deletions different scores, but has one name for the insertions of a loop.
        if self.kind is CatalogKind.WHO or (self.kind is CatalogKind.ALGORITHM and change.kind is MutationKind.DEL):
            return [indel for indel in matches if change in self.spellings(indel)]
        if self.kind is CatalogKind.ALGORITHM:  # or one indel would be scored at several codons
            return [indel for indel in matches if self._nearest_listed(indel) == codon]
        return [indel for indel in matches if len(change.residues) in (0, len(indel.residues))]

    def _nearest_listed(self, indel: AminoAcidChange) -> int:
        def distance(codon: int) -> int:
            return min(abs(site.codon - codon) for site in self._placements[indel])

        return min(sorted(self._listed_indels[indel.protein.name, indel.kind]), key=distance)

    def spellings(self, indel: AminoAcidChange) -> list[AminoAcidChange]:
        """Every way to write an insertion in a repeat. Any other change has one."""
        if indel.kind is not MutationKind.INS or not indel.residues:
            return [indel]
        stored = stored_form(self._annotation, indel)
        assert isinstance(stored, Mutation)
        placed = stored_placements(self.samples.snapshot, stored, True)
        return [AminoAcidChange.at(self._annotation, each) for each in placed]

    def in_gene(self, change: AminoAcidChange) -> AminoAcidChange:
        if change.protein.name == change.protein.gene.name:
            return change
        whole = self._annotation.require(change.protein.gene.name)
        return change._replace(protein=whole, codon=change.protein.offset + change.codon)

    def _unread_in_gene(self, gene: str) -> UnreadStretches:
        protein = self._annotation.require(gene)
        before = self._annotation.place(protein, 0)
        return self.samples.unread_stretches(protein.gene.contig, before, before + protein.length, True)

    def _look_up_codons(self) -> None:
        changes: defaultdict[str, list[AminoAcidChange]] = defaultdict(list)
        codons: defaultdict[str, set[int]] = defaultdict(set)
        for meaning in self.meanings.values():
            if isinstance(meaning, GeneEffect) and meaning.effect is Effect.CHANGE:
                offset = meaning.protein.offset
                codons[meaning.protein.gene.name].update(range(offset + meaning.first, offset + meaning.last + 1))
            elif isinstance(meaning, AminoAcidChange) and _is_one_change(meaning):
                change = self.in_gene(meaning)
                changes[change.protein.name].append(change)
                codons[change.protein.name].update(site.codon for site in _sites(change))
                if change.kind in _INDELS:
                    self._listed_indels[change.protein.name, change.kind].add(change.codon)
        for gene, in_gene in codons.items():
            self._look_up(self._annotation.require(gene), changes[gene], in_gene)

    def _look_up(self, protein: Protein, changes: list[AminoAcidChange], codons: set[int]) -> None:
        """The index lists what no key can name beforehand: indels near a site, and an ambiguous codon's residues."""
        samples, before = self.samples, self._annotation.place(protein, 0)
        has_indels = any(change.kind in _INDELS for change in changes)
        alleles = [
            allele
            for allele in samples.alleles_in(protein.gene.contig, before, before + protein.length, True)
            if allele.position - before in codons
            or allele.kind is MutationKind.FS
            or (has_indels and allele.kind in _INDELS)
        ]
        shifted = []
        for allele, calls in zip(alleles, samples.calls_of_each(alleles, True), strict=True):
            change = AminoAcidChange(protein, allele.position - before, allele.kind, allele.bases)
            self._calls[change] = calls
            if change.kind is MutationKind.FS:
                shifted.append(calls.members[calls.fractions >= MAJORITY])
            if change.kind in _INDELS:
                self._placements[change] = list(map(_site, self.spellings(change)))
                for site in self._placements[change]:
                    self._indels[site].append(change)
            if change.kind is MutationKind.DEL:
                self.deletions[_site(change)] = [Cause(change, calls)]
            elif change.kind is MutationKind.MUT and not calls.fractions.all():
                self._allowed[_site(change)][change.residues] = calls.members[calls.fractions == 0]
        self.shifted[protein.name] = joined(shifted)
        if self.kind is CatalogKind.ALGORITHM and len(self.shifted[protein.name]):
            self._add_calls(residues_in_frame(samples, protein, codons, self.shifted[protein.name]))
        for change in changes:
            if is_reference(self._annotation, change):
                fraction, allowed, _ = evidence_of(samples, change._replace(kind=SiteState.REFERENCE))
                members = np.flatnonzero((fraction > 0) | allowed)
                self._calls[change] = AlleleCalls(members, fraction[members], self._calls.get(change, _NO_CALLS).unsure)
        is_ambiguous = np.zeros(len(samples), bool)
        for codon in codons:
            site, unread = Site(protein.name, codon), self.stretches(protein.name).at(before + codon, before + codon)
            ambiguous = joined(self._allowed[site].values())
            is_ambiguous[ambiguous] = True
            self._unread[site] = unread[~is_ambiguous[unread]] if len(ambiguous) else unread
            is_ambiguous[ambiguous] = False

    def _add_calls(self, fractions: dict[AminoAcidChange, dict[int, float]]) -> None:
        for change, of_member in fractions.items():
            stored = self._calls.get(change, _NO_CALLS)
            members, shares = np.array(list(of_member)), np.array(list(of_member.values()), float)
            is_new = ~np.isin(members, stored.members)
            self._calls[change] = AlleleCalls(
                joined([stored.members, members[is_new]]), np.append(stored.fractions, shares[is_new]), stored.unsure
            )


_NO_CALLS = AlleleCalls(NOBODY, np.empty(0), NOBODY)


def _is_one_change(meaning: ResolvedTerm) -> bool:
    return isinstance(meaning, AminoAcidChange) and isinstance(meaning.kind, MutationKind)


def _site(change: AminoAcidChange) -> Site:
    return Site(change.protein.name, change.codon)


def _sites(change: AminoAcidChange) -> list[Site]:
    """An insertion needs the codons on both sides."""
    last = min(change.codon + (change.kind is MutationKind.INS), change.protein.length)
    return [Site(change.protein.name, codon) for codon in range(max(change.codon, 1), last + 1)]
