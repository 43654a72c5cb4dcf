"""Checks the terms of a catalogue's rules against the store, so that a mistake is named while the line is known."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mutstore.errors import InputError, UsageError
from mutstore.query.language.mutation_terms import AmbiguityCode, ResolvedTerm
from mutstore.query.language.syntax_tree import Node
from mutstore.resistance.catalog import terms_in
from mutstore.resistance.terms import resolve_listed
from mutstore.store.snapshot import Snapshot

MOST_MUTATIONS = 100_000
TOO_MANY = f"a catalogue may have at most {MOST_MUTATIONS:,} mutations. Split it"
# HGVS means a silent change by these, but they would match every sample that has the reference.
_UNCHANGED = re.compile(r"[:_ ](?:[cnp]\.\S*=\)?|[cn]\.[-+*0-9_]+([A-Za-z]+)>\1)$")


@contextmanager
def naming_line(path: Path, line: int | None) -> Iterator[None]:
    try:
        yield
    except (ValueError, UsageError) as error:
        raise InputError(path, str(error), line) from error


def check_terms(path: Path, snapshot: Snapshot, conditions: Iterable[tuple[int, Node]]) -> bool:
    """Takes each condition with its line. Returns whether the reference has any of their genes."""
    resolved: dict[str, ResolvedTerm | None] = {}
    for line, condition in conditions:
        for term in terms_in(condition):
            if term not in resolved:
                with naming_line(path, line):
                    resolved[term] = resolve_listed(snapshot, term)
                    if isinstance(resolved[term], AmbiguityCode):
                        raise UsageError(f"{term} names an uncertain base or residue, and not a mutation")
                    if _UNCHANGED.search(term):
                        raise UsageError(f"{term} names no change. Write a silent change in bases, like fabG1:c.609G>A")
    return any(meaning is not None for meaning in resolved.values())
