"""A query as a tree, which `parse` makes from text and other code may build directly. Nothing here knows a store."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mutstore.errors import UsageError
from mutstore.genome.annotation import GENE_NAME

LONGEST_QUERY = 100_000  # characters
DEEPEST_NESTING = 50
MOST_TERMS = 2_000
MOST_REGEXES = 20  # each may have to read a million names

OPERATORS = ("=", "!=", "<", "<=", ">", ">=")

# A gene and its colon. The brackets and primes of aac(6')-Ib: are no syntax, unlike those of not'S:501Y'.
GENE_AND_COLON = rf"(?<![\w./-])(?!(?i:and|or|not|maybe|isnull)['(]){GENE_NAME}:"

TOO_DEEP = f"a query may nest at most {DEEPEST_NESTING} levels deep"
TOO_MANY = f"a query may have at most {MOST_TERMS:,} terms. For a long list, add a metadata field"

_SHOWN_AROUND_CARET = 50


@dataclass(frozen=True)
class _Placed:
    at: int | None = field(default=None, compare=False, kw_only=True)  # where it starts in the query's text


@dataclass(frozen=True)
class MutationTerm(_Placed):
    """One mutation in any notation. If `lenient`, its reference letter is not checked."""

    text: str
    lenient: bool = False


@dataclass(frozen=True)
class FieldComparison(_Placed):
    """A final * takes a lineage with its descendants, unless the value is `quoted` and some sample has it just so."""

    field: str
    operator: str
    value: str
    quoted: bool = True


@dataclass(frozen=True)
class Regex(_Placed):
    field: str
    pattern: str


@dataclass(frozen=True)
class IsNull(_Placed):
    field: str


@dataclass(frozen=True)
class Not:
    part: "Node"


@dataclass(frozen=True)
class Maybe:
    part: "Node"


@dataclass(frozen=True)
class And:
    """With no parts it holds for every sample."""

    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Or:
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class NOf:
    count: int
    parts: tuple["Node", ...]
    exactly: bool = False


FieldTerm = FieldComparison | Regex | IsNull
Term = MutationTerm | FieldTerm
Node = Term | Not | Maybe | And | Or | NOf


class QueryError(UsageError):
    """A fault at one place in a query."""

    def __init__(self, cause: str, at: int | None = None) -> None:
        super().__init__(cause)
        self.at = at


def terms_of(query: Node) -> list[Term]:
    """From left to right. Refuses a tree that passes a limit."""
    terms: list[Term] = []
    waiting = [(query, 0, False)]
    while waiting:
        node, depth, in_maybe = waiting.pop()
        if depth > DEEPEST_NESTING:
            raise UsageError(TOO_DEEP)
        if not isinstance(node, Term):
            parts = (node.part,) if isinstance(node, Not | Maybe) else node.parts
            waiting += [(part, depth + 1, in_maybe or isinstance(node, Maybe)) for part in reversed(parts)]
        elif in_maybe and not isinstance(node, MutationTerm):
            raise QueryError(f"maybe() is for mutations only. Put the term on {node.field} outside it", node.at)
        elif len(terms) == MOST_TERMS:
            raise UsageError(TOO_MANY)
        else:
            terms.append(node)
    if sum(isinstance(term, Regex) for term in terms) > MOST_REGEXES:
        raise UsageError(f"a query may have at most {MOST_REGEXES} regular expressions. Join some with |")
    return terms


def check_length(text: str) -> None:
    if len(text) > LONGEST_QUERY:
        raise UsageError(f"a query may have at most {LONGEST_QUERY:,} characters, and this has {len(text):,}")


def quoted(text: str) -> str:
    """As a name or value is written in a query."""
    if text and all(letter.isalnum() or letter in "._-/:*+" for letter in text):
        return text
    text = re.sub(r"\\+(?=('|\Z)?)", lambda run: run[0] * (1 if run[1] is None else 2), text)
    return "'" + text.replace("'", "''") + "'"


def as_term(mutation: str) -> str:
    """As a mutation is written in a query."""
    return mutation if re.fullmatch(rf"(?:{GENE_AND_COLON})+[\w.*-]+", mutation) else quoted(mutation)


@contextmanager
def blaming(term: Term) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise QueryError(str(error), term.at) from error


@contextmanager
def pointing_into(query: str | Node) -> Iterator[None]:
    """Adds the query, with a caret under the place, to the message of a `QueryError`."""
    try:
        yield
    except QueryError as mistake:
        if mistake.at is None or not isinstance(query, str):
            raise
        start, stop = max(mistake.at - _SHOWN_AROUND_CARET, 0), mistake.at + _SHOWN_AROUND_CARET
        before = "..." * (start > 0) + query[start : mistake.at]
        line = before + query[mistake.at : stop] + "..." * (stop < len(query))
        line = "".join(" " if letter.isspace() else letter for letter in line)
        raise UsageError(f"{mistake}\n  {line}\n  {' ' * len(before)}^") from mistake
