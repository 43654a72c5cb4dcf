"""Builds, rewrites and prints the conditions of rules."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from mutstore.errors import UsageError
from mutstore.query.language.parser import parse
from mutstore.query.language.syntax_tree import And, MutationTerm, Node, NOf, Not, Or, as_term
from mutstore.resistance.catalog import terms_in


def any_of(parts: Iterable[Node]) -> Node:
    flat = tuple(inner for part in parts for inner in (part.parts if isinstance(part, Or) else [part]))
    return flat[0] if len(flat) == 1 else Or(flat)


def all_of(parts: Iterable[Node]) -> Node:
    flat = tuple(inner for part in parts for inner in (part.parts if isinstance(part, And) else [part]))
    return flat[0] if len(flat) == 1 else And(flat)


def with_terms(condition: Node, replaced: Callable[[str], Node]) -> Node:
    """The same tree with each term replaced, from left to right."""
    match condition:
        case MutationTerm(text):
            return replaced(text)
        case Not(part):
            return Not(with_terms(part, replaced))
        case And(parts):
            return all_of(with_terms(part, replaced) for part in parts)
        case Or(parts):
            return any_of(with_terms(part, replaced) for part in parts)
        case NOf(count, parts, exactly):
            return NOf(count, tuple(with_terms(part, replaced) for part in parts), exactly)
    raise UsageError("a catalogue's query may hold only mutations, without fields or maybe()")


def written(condition: Node) -> str:
    """A lone term as it is, and anything else as a query."""
    return condition.text if isinstance(condition, MutationTerm) else _query(condition)


def terms_listed(text: str) -> list[str]:
    """The terms in what `written` gave. A row that does not count may hold any text, which is then one term."""
    if " " in text or text.startswith("!"):
        with suppress(UsageError):
            return list(terms_in(parse(text, False)))
    return [text]


def _query(node: Node, in_brackets: bool = False) -> str:
    match node:
        case MutationTerm(text):
            return as_term(text)
        case Not(part):
            return f"!{_query(part, True)}"
        case And((part,)) | Or((part,)):
            return _query(part, in_brackets)
        case And(parts) | Or(parts):
            text = (" & " if isinstance(node, And) else " | ").join(_query(part, True) for part in parts)
            return f"({text})" if in_brackets else text
        case NOf(count, parts, exactly):
            return f"[{'exactly-' * exactly}{count}-of: {', '.join(map(_query, parts))}]"
    raise TypeError(f"a catalogue's rule cannot hold {node}")
