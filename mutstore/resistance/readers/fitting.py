"""Fits a list's mutations to the reference: its numbering, and residues in which it differs from the list's strain."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.genome.annotation import Annotation, Protein
from mutstore.query.language.syntax_tree import MutationTerm, Node
from mutstore.resistance.catalog import terms_in
from mutstore.resistance.readers.conditions import with_terms
from mutstore.resistance.readers.gene_names import spellings_of
from mutstore.resistance.readers.n2_numbering import N2Numbering
from mutstore.resistance.readers.notation import CodonTerm, gene_effect
from mutstore.resistance.terms import gene_named

N2, REFERENCE = "N2", "reference"
NUMBERINGS = (N2, REFERENCE)


class Written(NamedTuple):
    """A mutation or combination in the list's own numbering."""

    condition: Node
    numbering: str = ""  # if the row says which
    n2_cell: str = ""  # the positions of its mutations in N2 numbering, if a column has them

    def n2_position(self, codon: int) -> int | None:
        if not self.n2_cell:
            return codon
        terms = filter(None, map(CodonTerm.of, terms_in(self.condition)))
        codons = list(dict.fromkeys(term.codon for term in terms))
        spans = re.findall(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", self.n2_cell)
        positions = [each for first, last in spans for each in range(int(first), int(last or first) + 1)]
        return positions[codons.index(codon)] if len(positions) == len(codons) else None


class Fit(NamedTuple):
    """Of the sites whose wild type a list states, how many the reference agrees with. A greater one is better."""

    wild_type: int
    possible: int  # it has the wild type or the mutant
    sites: int


class Fitter:
    def __init__(self, annotation: Annotation) -> None:
        self._annotation = annotation
        self._n2_of = cache(self._find_n2_numbering)
        self._renumbered: dict[str, str] = {}
        self._already_there: dict[str, str] = {}

    def fit(self, mutations: Sequence[Written], numbering: str) -> Fit:
        sites, possible, wild_type = set(), set(), set()
        for protein, term, written in self._with_wild_type(mutations):
            actual = self._residue(protein, self._codon(protein, term, written, numbering))
            sites.add(site := (protein.name, term.codon, term.old))
            if actual in (term.old, term.new):
                possible.add(site)
            if actual == term.old:
                wild_type.add(site)
        return Fit(len(wild_type), len(possible), len(sites))

    def choose_numbering(self, mutations: Sequence[Written]) -> str:
        """N2 if the stated residues fit it better.

        Wild types weigh first: N1 has Y at 274, so H274Y would pass there for a mutation that the reference has.
        """
        own, n2 = self.fit(mutations, REFERENCE), self.fit(mutations, N2)
        if own.wild_type == own.sites:
            return REFERENCE
        moves = any(self._codon(*each, REFERENCE) != self._codon(*each, N2) for each in self._with_wild_type(mutations))
        if own == n2 and own.possible == own.sites and moves:
            raise UsageError(
                "the residues fit both the reference's numbering and N2's. Say which with `numbering=`: N2 or reference"
            )
        return N2 if n2 > own else REFERENCE

    def has_neuraminidase(self, mutations: Sequence[Written]) -> bool:
        genes = {gene_named(term) for written in mutations for term in terms_in(written.condition)}
        return any(self._n2_of(protein) for protein in filter(None, map(self._annotation.find, genes)))

    def fitted(self, written: Written, numbering: str, counts: bool) -> Node:
        """The condition in the reference's numbering. Only what `counts` is remarked on."""
        return with_terms(written.condition, lambda term: MutationTerm(self._term(term, written, numbering, counts)))

    def notes(self) -> list[str]:
        notes = []
        if moved := [f"{theirs} is {ours}" for theirs, ours in self._renumbered.items()]:
            notes.append(f"Positions were placed by their N2 numbering: the list's {some_of(moved, 3)}.")
        if taken := [f"{theirs} is taken as {ours}" for theirs, ours in self._already_there.items()]:
            notes.append(f"Where the reference already has the mutant residue, {some_of(taken)}.")
        return notes

    def _term(self, text: str, written: Written, numbering: str, counts: bool) -> str:
        term, gene = CodonTerm.of(text), gene_named(text)
        protein = self._annotation.find(gene)
        if protein is None:
            return self._outside_proteins(text, gene)
        in_n2 = (written.numbering or numbering) == N2
        if in_n2 and column_key(gene) in spellings_of("NA") and not self._n2_of(protein):
            raise ValueError(
                f"{text} cannot be placed: the reference's {gene} lacks a neuraminidase's conserved residues"
            )
        if term is None:
            if (
                in_n2
                and self._n2_of(protein)
                and not (gene_effect(name := text.rpartition(":")[2]) or name.startswith("c."))
            ):
                raise ValueError(f"{text} cannot be placed by N2 numbering. Write it codon by codon, like NA:H274Y")
            return text
        codon = self._codon(protein, term, written, numbering)
        if codon is None:
            raise ValueError(
                f"{text}: its N2 position has no sure counterpart in the reference's {protein.name}. Write it in the "
                "reference's numbering, with N2 or reference for each row in a column numbering"
            )
        placed, actual = term._replace(codon=codon), self._residue(protein, codon)
        if term.old and actual == term.new:
            placed = placed._replace(old="")
        elif term.old and actual not in ("", term.old):
            where = f"{codon}" if codon == term.codon else f"{codon} (by N2 numbering)"
            raise ValueError(
                f"{text}: {protein.name} has {actual} at {where}, not {term.old}. "
                f"Is it another numbering? If the list only follows another strain, leave out the {term.old}"
            )
        if counts and codon != term.codon:
            self._renumbered[text] = placed.text
        if counts and placed.old != term.old:
            self._already_there[text] = placed.text
        return placed.text

    def _outside_proteins(self, text: str, gene: str) -> str:
        """A gene that is not translated has only bases: rrs:A1401G is rrs:n.1401A>G."""
        name = text.removeprefix(f"{gene}:")
        if gene and self._annotation.has_gene(gene):
            return f"{gene}:" + re.sub(r"^c\.", "n.", re.sub(r"^([ACGT])([0-9]+)([ACGT])$", r"n.\2\1>\3", name))
        return text

    def _codon(self, protein: Protein, term: CodonTerm, written: Written, numbering: str) -> int | None:
        n2 = self._n2_of(protein) if (written.numbering or numbering) == N2 else None
        if n2 is None:
            return term.codon
        position = written.n2_position(term.codon)
        return None if position is None else n2.codon(position, term.old)

    def _with_wild_type(self, mutations: Sequence[Written]) -> Iterator[tuple[Protein, CodonTerm, Written]]:
        for written in mutations:
            for term in filter(None, map(CodonTerm.of, terms_in(written.condition))):
                if term.old and (protein := self._annotation.find(term.gene)):
                    yield protein, term, written

    def _residue(self, protein: Protein, codon: int | None) -> str:
        return self._annotation.residue(protein, codon) if codon and codon <= protein.length else ""

    def _find_n2_numbering(self, protein: Protein) -> N2Numbering | None:
        numbering = N2Numbering("".join(self._residue(protein, codon) for codon in range(1, protein.length + 1)))
        return numbering if numbering.is_neuraminidase else None
