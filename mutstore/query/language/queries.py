"""The query language's entry points: parse a query, and filter samples by it.

A plain mutation never loads the parser, whose library is slow to import.
"""

import numpy as np
from numpy.typing import NDArray

from mutstore.query.language.evaluation import Evaluation
from mutstore.query.language.syntax_tree import (
    MutationTerm,
    Node,
    pointing_into,
    terms_of,
)
from mutstore.query.sources.indexed_samples import IndexedSamples


def parse(text: str, lenient: bool = False) -> Node:
    """The syntax tree of a query. If `lenient`, a wrong reference letter in a mutation will be ignored."""
    from mutstore.query.language import parser

    return parser.parse(text, lenient)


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
