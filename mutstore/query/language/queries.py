"""The ways into the query language. A plain mutation never loads the parser."""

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
    """A query as the subject of a frequency."""

    name: str
    query: Node

    def carrier_status(self, samples: IndexedSamples) -> CarrierStatus:
        """Only those read at every site named are covered. The samples also gain the query's notes."""
        with pointing_into(self.name):
            evaluation = Evaluation(samples, self.query)
            carriage = evaluation.carrier_status()
        samples.selection_notes += [note for note in evaluation.notes if note not in samples.selection_notes]
        return carriage


def parse(text: str, lenient: bool = False) -> Node:
    """If `lenient`, a wrong reference letter will be ignored."""
    from mutstore.query.language import parser

    return parser.parse(text, lenient)


def variant_or_combination(snapshot: Snapshot, text: str, lenient: bool = False) -> QueriedVariant | Combination:
    check_length(text)
    change = MutationTerm(text := text.strip(), lenient)
    try:
        meaning = resolve_term(snapshot, change)  # first, since a contig's name may hold any character
    except UsageError:
        if not _SYNTAX.search(text):
            raise
    else:
        return meaning if isinstance(meaning, QueriedVariant) else Combination(text, change)
    return Combination(text, parse(text, lenient))


def names_mutation(query: str | Node) -> bool:
    return any(isinstance(term, MutationTerm) for term in terms_of(parse(query) if isinstance(query, str) else query))


def matches(samples: IndexedSamples, query: str | Node, notes: list[str] | None = None) -> NDArray[np.bool_]:
    """Which members a filter takes. What the user should know about that is added to `notes`."""
    with pointing_into(query):
        evaluation = Evaluation(samples, parse(query) if isinstance(query, str) else query)
        chosen = evaluation.matches()
    if notes is not None:
        notes += evaluation.notes
    return chosen
