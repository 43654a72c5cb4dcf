"""What the terms of a catalogue's rules mean under one version's reference and genes.

A term is any one mutation of the query language, such as RT:K103N, RT:69-, rpoB:p.Ser450Leu, inhA:c.-777C>T or
katG:LoF. Three things differ from a query:
- A name that is both a gene's and a contig's means the gene.
- ins_RT:69 is any insertion after that codon.
- A gene that the annotation lacks is no error, since one catalogue serves references of different extent.
"""

import re
from collections import defaultdict
from itertools import chain
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.genome.annotation import Annotation, Protein
from mutstore.genome.mutation import MutationKind
from mutstore.genome.notation import SiteState
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.language.gene_effects import Effect, GeneEffect, parse_gene_effect
from mutstore.query.language.mutation_terms import InsertionPattern, ResolvedTerm, resolve_term
from mutstore.query.language.syntax_tree import MutationTerm
from mutstore.resistance.catalog import Catalog, CatalogKind, Drug
from mutstore.store.snapshot import Snapshot

_GENE = re.compile(r"(?:aa:(?=.+:))?(?:ins_)?(?P<gene>[^:]+):")
_ANY_INSERTION = re.compile(r"(?:aa:)?ins_[^:]+:[0-9]+")


def gene_named(term: str) -> str:
    """The name before the colon, or "" for a change that is given by its position on the reference."""
    match = _GENE.match(term)
    return match["gene"] if match and not term.startswith("nt:") else ""


def resolve_listed(snapshot: Snapshot, term: str) -> ResolvedTerm | None:
    """None if the reference lacks the gene.

    Any insertion after a codon is one with no residues. A listed residue is a substitution, even the reference's.
    """
    gene, annotation = gene_named(term), snapshot.annotation
    is_contig = bool(gene and snapshot.reference.resolve(gene))
    if gene and not annotation.has_gene(gene):
        return resolve_term(snapshot, MutationTerm(term)) if is_contig else None
    text = f"aa:{term}" if is_contig and not term.startswith("aa:") else term
    if not _ANY_INSERTION.fullmatch(text):
        meaning = resolve_term(snapshot, MutationTerm(text))
        if isinstance(meaning, AminoAcidChange) and meaning.kind is SiteState.REFERENCE:
            return meaning._replace(kind=MutationKind.MUT, residues=annotation.residue(meaning.protein, meaning.codon))
        return meaning
    pattern = resolve_term(snapshot, MutationTerm(f"{text}:?"))
    assert isinstance(pattern, InsertionPattern)
    site = pattern.site
    return site._replace(kind=MutationKind.INS) if isinstance(site, AminoAcidChange) else pattern


class FittedCatalog(NamedTuple):
    """A catalogue under one version's reference and genes."""

    catalog: Catalog
    drugs: list[Drug]  # those with a term in the reference's genes
    meanings: dict[str, ResolvedTerm]  # of each term in those genes
    notes: list[str]


def fitted(snapshot: Snapshot, catalog: Catalog) -> FittedCatalog:
    """It refuses a catalogue with a term that contradicts the reference, or with none in its genes."""
    annotation = snapshot.annotation
    terms_of = {drug.name: drug.terms() for drug in catalog.drugs}
    terms = dict.fromkeys(chain(*terms_of.values(), catalog.apobec))
    meanings = {term: meaning for term in terms if (meaning := resolve_listed(snapshot, term)) is not None}
    drugs = [drug for drug in catalog.drugs if any(term in meanings for term in terms_of[drug.name])]
    absent = {name: [term for term in listed if term not in meanings] for name, listed in terms_of.items()}
    absent_genes = some_of(list(dict.fromkeys(map(gene_named, chain(*absent.values())))))
    genes = some_of([protein.name for protein in annotation.proteins], 15) if absent_genes else ""
    if not drugs:
        raise UsageError(f"the reference has none of its genes ({absent_genes}). It has {genes}")
    notes = []
    if absent_genes:
        lost = [
            f"{'all ' * (len(listed) == len(terms_of[name]))}{len(listed):,} of {name}"
            for name, listed in absent.items()
            if listed
        ]
        notes.append(
            f"The reference lacks {absent_genes} (it has {genes}), so mutations are left out: {some_of(lost, 15)}."
        )
    in_reference = [
        meaning.name(annotation)
        for meaning in meanings.values()
        if isinstance(meaning, AminoAcidChange) and is_reference(annotation, meaning)
    ]
    if in_reference and catalog.kind is not CatalogKind.ALGORITHM:  # whose rules are about residues, not changes
        names = some_of(list(dict.fromkeys(in_reference)))
        notes.append(f"The reference itself has {names}; samples that share it count as resistant.")
    return FittedCatalog(catalog, drugs, meanings, notes)


def within_codons(annotation: Annotation, rules: FittedCatalog, ranges: list[str]) -> FittedCatalog:
    """Without the terms that lie in the gene of a range such as RT:1-240, but in none of its ranges."""
    kept: defaultdict[str, list[range]] = defaultdict(list)  # in each gene's own numbering
    kept_in: defaultdict[str, list[range]] = defaultdict(list)  # the genes or peptides that the ranges are of
    for text in ranges:
        asked = parse_gene_effect(annotation, "aa:" + text.strip().removeprefix("aa:"))
        if asked is None or asked.effect is not Effect.CHANGE:
            raise UsageError(f"`codons=` takes a gene and a range, such as RT:1-240, and not '{text}'")
        offset = asked.protein.offset
        kept[asked.protein.gene.name].append(range(offset + asked.first, offset + asked.last + 1))
        kept_in[asked.protein.gene.name].append(range(offset + 1, offset + asked.protein.length + 1))
    if not kept:
        return rules

    def is_judged(protein: Protein, codon: int) -> bool:
        gene, codon = protein.gene.name, protein.offset + codon
        return any(codon in each for each in kept[gene]) or not any(codon in each for each in kept_in[gene])

    meanings: dict[str, ResolvedTerm] = {}
    for term, meaning in rules.meanings.items():
        if isinstance(meaning, GeneEffect):
            if judged := [
                codon for codon in range(meaning.first, meaning.last + 1) if is_judged(meaning.protein, codon)
            ]:
                meanings[term] = meaning._replace(first=judged[0], last=judged[-1])
            continue
        changes = [part for part in getattr(meaning, "parts", [meaning]) if isinstance(part, AminoAcidChange)]
        if all(is_judged(change.protein, change.codon) for change in changes):
            meanings[term] = meaning
    drugs = [drug for drug in rules.drugs if any(term in meanings for term in drug.terms())]
    if not drugs:
        raise UsageError(f"no mutation of the catalogue lies within {some_of(ranges)}")
    left_out = len(rules.meanings) - len(meanings)
    note = f"Only {some_of(ranges)} is judged, which leaves out {left_out:,} of its mutations, whoever has them."
    return FittedCatalog(rules.catalog, drugs, meanings, [*rules.notes, note] if left_out else rules.notes)


def is_reference(annotation: Annotation, change: AminoAcidChange) -> bool:
    """Whether the listed residue is the one that the reference has."""
    return change.kind is MutationKind.MUT and change.residues == annotation.residue(change.protein, change.codon)
