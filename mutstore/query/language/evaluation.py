"""Decides a query's syntax tree for all samples at once, as boolean arrays."""

import difflib
import re
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.query.classify import CarrierRule, CarrierStatus, classify
from mutstore.query.language.connectives import Truth, connected
from mutstore.query.language.lineage_tree import LineageTree
from mutstore.query.language.metadata_terms import MOST_NOTES, FieldTermEvaluator
from mutstore.query.language.mutation_terms import (
    AmbiguityCode,
    ResolvedTerm,
    evidence_for,
    has_iupac_code,
    notes_on,
    resolve_term,
    shows_ambiguity_code,
)
from mutstore.query.language.syntax_tree import (
    And,
    FieldTerm,
    Maybe,
    MutationTerm,
    Node,
    NOf,
    Not,
    Or,
    blaming,
    quoted,
    terms_of,
)
from mutstore.query.notes import n_samples
from mutstore.query.sources.indexed_samples import IndexedSamples


class Evaluation:
    """One query on some samples. Its memory grows with the depth of nesting, and not with the number of terms.

    A `Truth` has two bounds only inside maybe(). Here it has a middle axis too, for whether mixed calls count: a
    frequency needs both answers, without and with them, and a filter only one.
    """

    def __init__(self, samples: IndexedSamples, query: Node) -> None:
        self._samples, self._query = samples, query
        self._rules = [samples.selection.carrier_rule]
        self._covered: NDArray[np.bool_] | None = None  # by Truth's last two axes; None in a filter
        self._without_value: dict[str, NDArray[np.bool_]] = {}  # by field, in a frequency
        self._notes: list[str] = []
        self._lineage_tree_of = cache(partial(LineageTree, samples.snapshot))
        self._resolved: dict[MutationTerm, ResolvedTerm] = {}
        for term in terms_of(query):  # report any mistake before doing the work
            with blaming(term):
                if not isinstance(term, MutationTerm):
                    samples.field_named(term.field)
                elif term not in self._resolved:
                    self._resolved[term] = self._resolve(term)
                    self._notes += notes_on(samples.snapshot, term, self._resolved[term])

    def matches(self) -> NDArray[np.bool_]:
        """The query as a filter."""
        return np.asarray(self._truth(self._query, self._samples, False)[0, 0])

    def carrier_status(self) -> CarrierStatus:
        """The query as a frequency. A sample is mixed if it counts with `include_mixed=True` and not without."""
        selection = self._samples.selection
        self._rules = [CarrierRule(selection.min_fraction, included) for included in (False, True)]
        self._covered = covered = np.ones((2, len(self._samples)), bool)
        holds = self._truth(self._query, self._samples, False)[0]
        for field, without_value in self._without_value.items():
            covered &= ~without_value
            if count := int(np.count_nonzero(without_value)):
                self._notes.append(
                    f"A query on {quoted(field)} does not cover the {n_samples(count)} with no value there."
                )
        counted = holds & covered
        as_asked = int(selection.include_mixed)
        return CarrierStatus(counted[as_asked], covered[as_asked], counted[1] & ~counted[0])

    @property
    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(self._notes))
        more = len(notes) - MOST_NOTES
        return notes if more <= 1 else [*notes[:MOST_NOTES], f"The query has {more:,} more notes like these."]

    def _truth(self, node: Node, samples: IndexedSamples, in_maybe: bool) -> Truth:
        match node:
            case MutationTerm():
                return self._truth_of_mutation(self._resolved[node], samples, in_maybe)
            case Maybe(part):
                return self._truth(part, samples, True)[-1:]
            case And(parts):
                return self._truth_of_all(parts, samples, in_maybe)
            case Not() | Or() | NOf():
                return connected(node, lambda part: self._truth(part, samples, in_maybe), (1, 1, len(samples)))
        with blaming(node):
            return self._truth_of_field(node, samples)

    def _truth_of_field(self, term: FieldTerm, samples: IndexedSamples) -> Truth:
        """In a frequency a sample with no value is like one that is unread, unless some term asks for just that."""
        evaluator = FieldTermEvaluator(samples, term, self._notes, self._lineage_tree_of, self._covered is not None)
        holds = evaluator.holds()
        if self._covered is not None:
            gaps = evaluator.gaps()
            self._covered &= ~gaps.undecided
            self._without_value[gaps.field] = self._without_value.get(gaps.field, gaps.unknown) & ~gaps.asked_for
        return holds[None, None]

    def _truth_of_all(self, parts: Sequence[Node], samples: IndexedSamples, in_maybe: bool) -> Truth:
        """In a filter, the terms about metadata go first and narrow the samples.

        That matters because a mutation's term refuses a threshold that any of its samples was not stored for.
        """
        chosen = np.ones(len(samples), bool)
        deferred = []
        for part in parts:
            if self._covered is not None or any(isinstance(term, MutationTerm) for term in terms_of(part)):
                deferred.append(part)
                continue
            kept = self._truth(part, samples, in_maybe)[0, 0]
            if not kept.all():
                chosen[np.flatnonzero(chosen)[~kept]] = False
                samples = samples.narrowed(kept)
        truth = np.ones((1, 1, len(samples)), bool)
        for part in deferred:
            truth = truth & self._truth(part, samples, in_maybe)
        if len(samples) == len(chosen):
            return truth
        of_all_samples = np.zeros((*truth.shape[:2], len(chosen)), bool)
        of_all_samples[..., np.flatnonzero(chosen)] = truth
        return of_all_samples

    def _truth_of_mutation(self, term: ResolvedTerm, samples: IndexedSamples, in_maybe: bool) -> Truth:
        if isinstance(term, AmbiguityCode):  # it asks who was unread, so it needs no coverage
            surely, possibly = shows_ambiguity_code(samples, term)
            return np.array([surely, possibly] if in_maybe else [surely])[:, None]
        evidence = evidence_for(samples, term)
        carries, covered, mixed = np.stack([classify(evidence, rule) for rule in self._rules], axis=1)
        if self._covered is not None:
            self._covered &= covered
        if not in_maybe:
            return np.asarray(carries[None])
        may_carry = carries | mixed | (~covered & ~has_iupac_code(samples, term))
        return np.array([carries, may_carry])

    def _resolve(self, term: MutationTerm) -> ResolvedTerm:
        """As `resolve_term`, with a hint if the term looks like a field or a lineage."""
        try:
            return resolve_term(self._samples.snapshot, term)
        except UsageError:
            name, *value = re.split("[:~]", term.text[:200], maxsplit=1)
            fields = {field.casefold(): field for field in self._samples.fields}
            near = difflib.get_close_matches(name.casefold(), fields, n=1, cutoff=0.8)
            if near and not self._samples.snapshot.annotation.has_gene(name):
                example = f"{quoted(fields[near[0]])}={quoted(value[0]) if value else 'VALUE'}"
                raise UsageError(f"{term.text[:200]} is not a mutation. Did you mean {example}?") from None
            if re.fullmatch(r"[A-Za-z]+(\.[0-9]+)+\*?", term.text[:200]):
                raise UsageError(f"a lineage needs its field in front, as in lineage={term.text[:200]}") from None
            raise
