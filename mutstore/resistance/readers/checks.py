"""Checks the terms of a catalogue's rules against the store, so that a mistake is named while the line is known."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, UsageError, some_of
from mutstore.genome.mutation import MutationKind
from mutstore.genome.notation import SiteState
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.language.mutation_terms import AmbiguityCode, ResolvedTerm
from mutstore.query.language.syntax_tree import MutationTerm, Node
from mutstore.resistance.catalog import terms_in
from mutstore.resistance.terms import gene_named, resolve_listed
from mutstore.store.snapshot import Snapshot

MOST_MUTATIONS = 100_000
TOO_MANY = f"a catalogue may have at most {MOST_MUTATIONS:,} mutations. Split it"


class Counted(NamedTuple):
    """A condition that bears on a drug's level, with its line in the file."""

    line: int
    drug: str
    condition: Node


@contextmanager
def naming_line(path: Path, line: int | None) -> Iterator[None]:
    try:
        yield
    except (ValueError, UsageError) as error:
        raise InputError(path, str(error), line) from error


def check_terms(path: Path, snapshot: Snapshot, counted: Iterable[Counted], *, scored: bool = False) -> list[str]:
    """Returns notes for the user. In a `scored` catalogue, a residue of the reference is nothing to remark on."""
    annotation = snapshot.annotation
    resolved: dict[str, ResolvedTerm | None] = {}
    of_drugs: dict[tuple[str, str], None] = {}
    in_reference: dict[str, None] = {}
    for line, drug, condition in counted:
        for term in terms_in(condition):
            of_drugs[drug, term] = None
            if term not in resolved:
                with naming_line(path, line):
                    resolved[term] = resolve_listed(snapshot, term)
                    if isinstance(resolved[term], AmbiguityCode):
                        raise UsageError(f"{term} names an uncertain base or residue, and not a mutation")
        change = resolved[condition.text] if isinstance(condition, MutationTerm) and not scored else None
        if isinstance(change, AminoAcidChange) and change.kind is SiteState.REFERENCE:
            residue = annotation.residue(change.protein, change.codon)
            in_reference[change._replace(kind=MutationKind.MUT, residues=residue).name(annotation)] = None

    genes = some_of([protein.name for protein in annotation.proteins], 15)
    absent = some_of(list(dict.fromkeys(gene_named(term) for term, meaning in resolved.items() if meaning is None)))
    kept = {drug for drug, term in of_drugs if resolved[term] is not None}
    if not kept:
        raise InputError(path, f"the reference has none of its genes ({absent}). It has {genes}")
    notes = []
    if losses := Counter(drug for drug, term in of_drugs if resolved[term] is None):
        lost = [f"{'' if drug in kept else 'all '}{count:,} of {drug}" for drug, count in losses.items()]
        notes.append(f"The reference lacks {absent} (it has {genes}), so mutations are left out: {some_of(lost, 15)}.")
    if in_reference:
        names = some_of(list(in_reference))
        notes.append(f"The reference itself has {names}; samples that share it count as resistant.")
    return notes
