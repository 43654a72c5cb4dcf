"""What the terms of a catalogue's rules mean under one version's reference and genes.

A term is any one mutation of the query language, such as RT:K103N, RT:69-, rpoB:p.Ser450Leu, inhA:c.-777C>T or
katG:LoF. Three things differ from a query:
- A name that is both a gene's and a contig's means the gene.
- ins_RT:69 is any insertion after that codon.
- A gene that the annotation lacks is no error, since one catalogue serves references of different extent.
"""

import re

from mutstore.genome.mutation import MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.language.mutation_terms import InsertionPattern, ResolvedTerm, resolve_term
from mutstore.query.language.syntax_tree import MutationTerm
from mutstore.store.snapshot import Snapshot

_GENE = re.compile(r"(?:aa:(?=.+:))?(?:ins_)?(?P<gene>[^:]+):")
_ANY_INSERTION = re.compile(r"(?:aa:)?ins_[^:]+:[0-9]+")


def gene_named(term: str) -> str:
    """The name before the colon, or "" for a change that is given by its position on the reference."""
    match = _GENE.match(term)
    return match["gene"] if match and not term.startswith("nt:") else ""


def resolve_listed(snapshot: Snapshot, term: str) -> ResolvedTerm | None:
    """None if the reference lacks the gene. Any insertion after a codon is one with no residues."""
    gene, annotation = gene_named(term), snapshot.annotation
    is_contig = bool(gene and snapshot.reference.resolve(gene))
    if gene and not annotation.has_gene(gene):
        return resolve_term(snapshot, MutationTerm(term)) if is_contig else None
    text = f"aa:{term}" if is_contig and not term.startswith("aa:") else term
    if not _ANY_INSERTION.fullmatch(text):
        return resolve_term(snapshot, MutationTerm(text))
    pattern = resolve_term(snapshot, MutationTerm(f"{text}:?"))
    assert isinstance(pattern, InsertionPattern)
    site = pattern.site
    return site._replace(kind=MutationKind.INS) if isinstance(site, AminoAcidChange) else pattern
