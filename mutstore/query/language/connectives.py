"""Decides AND, OR, NOT and n-of for many samples at once. Queries and catalogues' rules both use it."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from mutstore.query.language.syntax_tree import And, Node, NOf, Not, Or

# Whether a part of a query holds. The first axis is the bound: what surely holds, and what may hold. It has length 1
# where the two are the same. The last axis is the sample.
Truth = NDArray[np.bool_]


def connected(node: Not | And | Or | NOf, truth_of: Callable[[Node], Truth], shape: tuple[int, ...]) -> Truth:
    """The node's truth from that of its parts. `shape` is that of a truth with one bound."""
    match node:
        case Not(part):
            return ~truth_of(part)[::-1]  # what may hold is not surely false, so the bounds swap
        case And(parts):
            return reduce(np.logical_and, map(truth_of, parts)) if parts else np.ones(shape, bool)
        case Or(parts):
            return reduce(np.logical_or, map(truth_of, parts)) if parts else np.zeros(shape, bool)
        case NOf(count, parts, exactly):
            true_parts: NDArray[np.int16] = np.zeros(shape, np.int16)
            for part in parts:
                true_parts = true_parts + truth_of(part)
            if exactly:  # "at most" is a negation, so it takes the other bound
                return (true_parts >= count) & (true_parts[::-1] <= count)
            return true_parts >= count
