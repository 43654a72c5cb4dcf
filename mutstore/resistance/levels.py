"""A drug's score and level from its rules, for many samples at once, and the levels that unread sites leave open."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.query.language.connectives import Truth, connected
from mutstore.query.language.syntax_tree import And, MutationTerm, Node, NOf, Not, Or
from mutstore.resistance.catalog import LevelRule, ScoreItem, ScoreRange, ScoreRule, terms_in

# The search for exact bounds stops at this many open cases, and gives the wider bounds that it has then.
_MOST_CASES = 200_000

Levels = NDArray[np.int16]


class Outcome(NamedTuple):
    """The first axis of each is the bound, as in a `Truth`."""

    levels: Levels
    scores: NDArray[np.float64] | None  # of the drug's first scoring rule


class TermTruths:
    """Decides conditions for some samples, given what holds of each term."""

    def __init__(self, of_term: Callable[[str], Truth], size: int) -> None:
        self._of_term, self.size = of_term, size
        self._known: dict[str, Truth] = {}

    def __call__(self, node: Node) -> Truth:
        if isinstance(node, MutationTerm):
            if node.text not in self._known:
                self._known[node.text] = self._of_term(node.text)
            return self._known[node.text]
        assert isinstance(node, Not | And | Or | NOf)
        return connected(node, self, (1, self.size))

    def reasons(self, node: Node, among: NDArray[np.bool_] | bool = True) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Each term that helps to make the node true, with the samples in which it does."""
        holds = self(node)[-1] & among
        if isinstance(node, MutationTerm):
            yield node.text, holds
        elif isinstance(node, And | Or | NOf) and holds.any():
            for part in node.parts:
                yield from self.reasons(part, holds)


class Rules:
    """The rules of one drug."""

    def __init__(self, rules: Sequence[LevelRule | ScoreRule], lowest_level: int) -> None:
        self._rules, self._lowest_level = rules, lowest_level

    def outcome(self, truths: TermTruths, bounds: int) -> Outcome:
        """With two bounds, every sample lies between them, though none need reach them."""
        levels, first_scores = np.full((bounds, truths.size), self._lowest_level, np.int16), None
        for rule in self._rules:
            if isinstance(rule, LevelRule):
                np.maximum(levels, rule.level, out=levels, where=truths(rule.condition))
                continue
            scores = np.zeros((bounds, truths.size))
            for group in rule.groups:
                _add_group(scores, group, truths)
            scores = scores.round(6)  # so that fractional points reach the end of a range
            np.maximum(levels, _levels_of(scores, rule.ranges), out=levels)
            first_scores = scores if first_scores is None else first_scores
        return Outcome(levels, first_scores)

    def open_levels(self, states: dict[str, Truth], size: int) -> Levels:
        """The lowest and highest level that each sample can have. `states` has both bounds of every term.

        The bounds of `outcome` are exact if each unknown term can only raise the level, or only lower it. Any other
        term is tried both ways, for as long as that may widen what has been reached.
        """
        outer = self.outcome(TermTruths(states.__getitem__, size), 2).levels
        two_way = self._two_way_terms()
        is_open = np.zeros(size, bool)
        for term in two_way:
            is_open |= states[term][0] != states[term][-1]
        samples = np.flatnonzero(is_open & (outer[0] < outer[1]))
        if len(samples):
            stacked = np.array([np.broadcast_to(truth[:, samples], (2, len(samples))) for truth in states.values()])
            packed = np.ascontiguousarray(np.packbits(stacked.reshape(-1, len(samples)), axis=0).T)
            _, first, kinds = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_inverse=True)
            outer[:, samples] = self._searched(list(states), stacked[..., first], two_way)[:, kinds.ravel()]
        return outer

    def _searched(self, terms: list[str], cases: NDArray[np.bool_], two_way: set[str]) -> Levels:
        """Branch and bound. `cases` is by term, bound and case, and begins with one case for each sample."""

        def levels(states: NDArray[np.bool_]) -> Levels:
            of_term = dict(zip(terms, states, strict=True))
            return self.outcome(TermTruths(of_term.__getitem__, states.shape[-1]), 2).levels

        def reach(found: Levels) -> None:
            np.minimum.at(reached[0], owners, found[0])
            np.maximum.at(reached[1], owners, found[1])

        rows = np.array([row for row, term in enumerate(terms) if term in two_way])
        owners = np.arange(cases.shape[-1])
        reached = np.repeat(np.array([[np.iinfo(np.int16).max], [self._lowest_level]], np.int16), len(owners), axis=1)
        while len(owners):
            for bound in (0, 1):  # with every two-way term absent, and then with all present
                settled = cases.copy()
                settled[rows] = cases[rows, bound, None]
                reach(levels(settled))
            outer = levels(cases)
            if len(owners) > _MOST_CASES:
                reach(outer)
                break
            promising = (outer[0] < reached[0, owners]) | (outer[1] > reached[1, owners])
            cases, owners = cases[..., promising], owners[promising]
            unknown = rows[(cases[rows, 0] != cases[rows, 1]).argmax(axis=0)]
            present, each = cases.copy(), np.arange(len(owners))
            present[unknown, 0, each], cases[unknown, 1, each] = True, False
            cases, owners = np.concatenate([cases, present], axis=-1), np.tile(owners, 2)
        return reached

    def _two_way_terms(self) -> set[str]:
        """Those that raise the level in some samples and lower it in others."""
        pushes: set[tuple[str, bool]] = set()
        for rule in self._rules:
            if isinstance(rule, LevelRule):
                pushes.update(directions(rule.condition, True))
                continue
            for group in rule.groups:
                least = min(item.points for item in group)
                for condition, points in group:
                    if points < 0:
                        pushes.update(directions(condition, False))
                    if points > min(least, 0):  # it may also replace a lower item of its group
                        pushes.update(directions(condition, True))
        return {term for term, is_up in pushes if is_up and (term, False) in pushes}


def directions(node: Node, is_up: bool) -> Iterator[tuple[str, bool]]:
    """Each term, with `is_up` if having it helps the node to hold, and with the opposite if that hinders."""
    match node:
        case Not(part):
            yield from directions(part, not is_up)
        case NOf(exactly=True):
            yield from ((term, either) for term in terms_in(node) for either in (True, False))
        case And(parts) | Or(parts) | NOf(_, parts):
            for part in parts:
                yield from directions(part, is_up)
        case MutationTerm(text):
            yield text, is_up


def _add_group(scores: NDArray[np.float64], group: Sequence[ScoreItem], truths: TermTruths) -> None:
    items = [(points, truth) for condition, points in group if (truth := truths(condition))[-1].any()]
    if not items:
        return
    touched = np.flatnonzero(reduce(np.logical_or, (truth[-1] for _, truth in items)))
    points = np.array([points for points, _ in items])[:, None]
    may_hold = np.array([truth[-1].take(touched) for _, truth in items])
    most = np.where(may_hold, points, -np.inf).max(axis=0)
    if len(scores) == 1:
        scores[0][touched] += most
        return
    sure = np.where([truth[0].take(touched) for _, truth in items], points, -np.inf).max(axis=0)
    may_be_empty = sure == -np.inf
    scores[0][touched] += np.where(may_be_empty, np.where(may_hold, points, 0).min(axis=0, initial=0), sure)
    scores[1][touched] += np.where(may_be_empty, np.maximum(most, 0), most)


def _levels_of(scores: NDArray[np.float64], ranges: Sequence[ScoreRange]) -> Levels:
    """The first range that holds each score, or else the nearest below it."""
    rising = sorted(ranges)
    levels = np.full(scores.shape, rising[0].level, np.int16)
    for low, _, level in rising[1:]:
        levels[scores >= low] = level
    if any(below.high >= above.low for below, above in pairwise(rising)):
        for low, high, level in reversed(ranges):
            levels[(scores >= low) & (scores <= high)] = level
    if len(scores) == 2 and any(below.level > above.level for below, above in pairwise(rising)):
        levels.sort(axis=0)
        for low, high, level in rising:
            between = (scores[0] <= high) & (scores[1] >= low)
            levels[:, between] = np.minimum(levels[0, between], level), np.maximum(levels[1, between], level)
    return levels
