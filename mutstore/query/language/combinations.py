"""A query that is counted as one would count a mutation, such as S:N501Y & !S:69-."""

import re
from typing import NamedTuple

from mutstore.errors import UsageError
from mutstore.genome.protein_notation import QueriedVariant
from mutstore.query.classify import CarrierStatus
from mutstore.query.cohort import Cohort
from mutstore.query.language.evaluation import Evaluation
from mutstore.query.language.mutation_terms import resolve_term
from mutstore.query.language.queries import parse
from mutstore.query.language.syntax_tree import (
    MutationTerm,
    Node,
    check_length,
    pointing_into,
)
from mutstore.store.snapshot import Snapshot

_SYNTAX = re.compile(r"""[\s&|!()\[\],=<>'"]""")


class Combination(NamedTuple):
    """A query whose frequency is asked for. Its name is its text."""

    name: str
    query: Node

    def carrier_status(self, cohort: Cohort) -> CarrierStatus:
        """A covered sample was read at every site named, and has every field compared. The cohort gets the notes."""
        with pointing_into(self.name):
            evaluation = Evaluation(cohort, self.query)
            status = evaluation.carrier_status()
        cohort.selection_notes += [note for note in evaluation.notes if note not in cohort.selection_notes]
        return status


def variant_or_combination(snapshot: Snapshot, text: str, lenient: bool = False) -> QueriedVariant | Combination:
    """Reads what a user asks the frequency of: a plain mutation if it is one, or else a query."""
    check_length(text)
    text = text.strip()
    term = MutationTerm(text, lenient)
    try:
        resolved = resolve_term(snapshot, term)  # tried first, since a contig's name may hold any character
    except UsageError:
        if not _SYNTAX.search(text):
            raise
        resolved = None
    if resolved is None:
        return Combination(text, parse(text, lenient))
    return resolved if isinstance(resolved, QueriedVariant) else Combination(text, term)
