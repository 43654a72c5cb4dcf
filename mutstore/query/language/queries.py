"""The query language's entry points: filter samples by a query, or count a query as one would count a mutation.

A plain mutation never loads the parser, whose library is slow to import.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.genome.protein_notation import QueriedVariant
from mutstore.query.classify import CarrierStatus
from mutstore.query.language.evaluation import Evaluation
from mutstore.query.language.mutation_terms import resolve_term
from mutstore.query.language.syntax_tree import (
    MutationTerm,
    Node,
    check_length,
    pointing_into,
    terms_of,
)
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.store.snapshot import Snapshot

_SYNTAX = re.compile(r"""[\s&|!()\[\],=<>'"]""")


class Combination(NamedTuple):
    """A query whose frequency is asked for, such as S:N501Y & !S:69-. Its name is its text."""

    name: str
    query: Node

    def carrier_status(self, samples: IndexedSamples) -> CarrierStatus:
        """A sample is covered only if it was read at every site named. The query's notes are added to the samples'."""
        with pointing_into(self.name):
            evaluation = Evaluation(samples, self.query)
            status = evaluation.carrier_status()
        samples.selection_notes += [note for note in evaluation.notes if note not in samples.selection_notes]
        return status


def parse(text: str, lenient: bool = False) -> Node:
    """The syntax tree of a query. If `lenient`, a wrong reference letter in a mutation will be ignored."""
    from mutstore.query.language import parser

    return parser.parse(text, lenient)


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


def names_mutation(query: str | Node) -> bool:
    """Whether the query has a term about a mutation, and not only terms about metadata."""
    return any(isinstance(term, MutationTerm) for term in terms_of(parse(query) if isinstance(query, str) else query))


def matches(samples: IndexedSamples, query: str | Node, notes: list[str] | None = None) -> NDArray[np.bool_]:
    """For each sample, whether the query holds. Anything that the user should know is added to `notes`."""
    with pointing_into(query):
        evaluation = Evaluation(samples, parse(query) if isinstance(query, str) else query)
        chosen = evaluation.matches()
    if notes is not None:
        notes += evaluation.notes
    return chosen
