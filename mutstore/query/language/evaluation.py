"""Decides a query for each sample."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.query.classify import CarrierStatus, classify
from mutstore.query.language.lineage_tree import LineageTree
from mutstore.query.language.metadata_terms import MOST_NOTES, FieldTest
from mutstore.query.language.mutation_terms import (
    AmbiguityCode,
    ResolvedTerm,
    evidence_for,
    has_iupac_code,
    notes_on,
    resolve_term,
    shows_ambiguity_code,
)
from mutstore.query.language.syntax_tree import And, Maybe, MutationTerm, Node, NOf, Not, Or, blaming, quoted, terms_of
from mutstore.query.sources.indexed_samples import IndexedSamples

# Its axes are bound, threshold and sample, and either of the first two may be 1 long to stand for all.
# Inside maybe() there are two bounds, what surely holds and what may; a negation swaps them.
Truth = NDArray[np.bool_]


class Evaluation:
    """Holds one array for each level of nesting, however many terms there are."""

    def __init__(self, samples: IndexedSamples, query: Node) -> None:
        self._samples, self._query = samples, query
        self._selections = [samples.rule]
        self._covered: NDArray[np.bool_] | None = None  # by threshold and sample
        self._notes: list[str] = []
        self._descent = cache(partial(LineageTree, samples.snapshot))
        self._meanings: dict[MutationTerm, ResolvedTerm] = {}
        for term in terms_of(query):  # a mistake is found before any work
            with blaming(term):
                if not isinstance(term, MutationTerm):
                    samples.field_named(term.field)
                elif term not in self._meanings:
                    self._meanings[term] = self._meaning(term)
                    self._notes += notes_on(samples.snapshot, term, self._meanings[term])

    def matches(self) -> NDArray[np.bool_]:
        return np.asarray(self._truth(self._query, self._samples, False)[0, 0])

    def carrier_status(self) -> CarrierStatus:
        """Mixed are those that count with `--include-mixed` and not without."""
        selection = self._samples.rule
        self._selections = [replace(selection, include_mixed=included) for included in (False, True)]
        self._covered = covered = np.ones((2, len(self._samples)), bool)
        counted = self._truth(self._query, self._samples, False)[0] & covered
        own = int(selection.include_mixed)
        return CarrierStatus(counted[own], covered[own], counted[1] & ~counted[0])

    @property
    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(self._notes))
        more = len(notes) - MOST_NOTES
        return notes if more <= 1 else [*notes[:MOST_NOTES], f"The query has {more:,} more notes like these."]

    def _truth(self, node: Node, samples: IndexedSamples, bounded: bool) -> Truth:
        match node:
            case MutationTerm():
                return self._of_change(self._meanings[node], samples, bounded)
            case Not(part):
                return ~self._truth(part, samples, bounded)[::-1]
            case Maybe(part):
                return self._truth(part, samples, True)[-1:]
            case And(parts):
                return self._all(parts, samples, bounded)
            case Or(parts):
                truth = np.zeros((1, 1, len(samples)), bool)
                for part in parts:
                    truth = truth | self._truth(part, samples, bounded)
                return truth
            case NOf(count, parts, exactly):
                held: NDArray[np.int16] = np.zeros((1, 1, len(samples)), np.int16)
                for part in parts:
                    held = held + self._truth(part, samples, bounded)
                return (held >= count) & (held[::-1] <= count) if exactly else held >= count
        with blaming(node):
            return FieldTest(samples, node, self._notes, self._descent).holds()[None, None]

    def _all(self, parts: Sequence[Node], samples: IndexedSamples, bounded: bool) -> Truth:
        """In a filter, metadata narrows the samples first: a mutation refuses a threshold that any of them lacks."""
        chosen, later = np.ones(len(samples), bool), []
        for part in parts:
            if self._covered is not None or any(isinstance(term, MutationTerm) for term in terms_of(part)):
                later.append(part)
            elif not (kept := self._truth(part, samples, bounded)[0, 0]).all():
                chosen[np.flatnonzero(chosen)[~kept]] = False
                samples = samples.narrowed(kept)
        truth = np.ones((1, 1, len(samples)), bool)
        for part in later:
            truth = truth & self._truth(part, samples, bounded)
        if len(samples) == len(chosen):
            return truth
        whole = np.zeros((*truth.shape[:2], len(chosen)), bool)
        whole[..., np.flatnonzero(chosen)] = truth
        return whole

    def _of_change(self, meaning: ResolvedTerm, samples: IndexedSamples, bounded: bool) -> Truth:
        if isinstance(meaning, AmbiguityCode):  # it asks who was unread, so it needs no coverage
            return np.array(shows_ambiguity_code(samples, meaning)[: 1 + bounded])[:, None]
        evidence = evidence_for(samples, meaning)
        carries, covered, mixed = np.array([classify(evidence, own) for own in self._selections]).swapaxes(0, 1)
        if self._covered is not None:
            self._covered &= covered
        if not bounded:
            return np.asarray(carries[None])
        return np.array([carries, carries | mixed | (~covered & ~has_iupac_code(samples, meaning))])

    def _meaning(self, change: MutationTerm) -> ResolvedTerm:
        try:
            return resolve_term(self._samples.snapshot, change)
        except UsageError:
            name, *value = re.split("[:~]", change.text[:200], maxsplit=1)
            fields = {field.casefold(): field for field in self._samples.fields}
            near = difflib.get_close_matches(name.casefold(), fields, n=1, cutoff=0.8)
            if near and not self._samples.snapshot.annotation.find(name):
                example = f"{quoted(fields[near[0]])}={quoted(value[0]) if value else 'VALUE'}"
                raise UsageError(f"{change.text[:200]} is not a mutation. Did you mean {example}?") from None
            if re.fullmatch(r"[A-Za-z]+(\.[0-9]+)+\*?", change.text[:200]):
                raise UsageError(f"a lineage needs its field in front, as in lineage={change.text[:200]}") from None
            raise
