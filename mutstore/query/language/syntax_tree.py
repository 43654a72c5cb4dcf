"""The nodes of a query's syntax tree, the limits on its size, and the errors that point into its text.

The parser makes the tree from text, and LAPIS builds one directly. Nothing here knows about a store.
"""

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

# A gene's name with its colon. In aac(6')-Ib: the brackets and the prime belong to the name. After a keyword, as in
# not'S:501Y', they are syntax.
GENE_AND_COLON = rf"(?<![\w./-])(?!(?i:and|or|not|maybe|isnull)['(]){GENE_NAME}:"

TOO_DEEP = f"a query may nest at most {DEEPEST_NESTING} levels deep"
TOO_MANY = f"a query may have at most {MOST_TERMS:,} terms. For a long list, add a metadata field"

_SHOWN_AROUND_CARET = 50


@dataclass(frozen=True)
class _Located:
    at: int | None = field(default=None, compare=False, kw_only=True)  # where it starts in the query's text


@dataclass(frozen=True)
class MutationTerm(_Located):
    """One mutation in any notation. If `lenient`, its reference letter is not checked."""

    text: str
    lenient: bool = False


@dataclass(frozen=True)
class FieldComparison(_Located):
    """A term such as age>=18 or lineage=JN.1*.

    A final * takes a lineage with its descendants, unless the value was `quoted` and some sample has exactly that
    value.
    """

    field: str
    operator: str
    value: str
    quoted: bool = True


@dataclass(frozen=True)
class Regex(_Located):
    field: str
    pattern: str


@dataclass(frozen=True)
class IsNull(_Located):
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
    """At least `count` of the parts hold, or `exactly` that many."""

    count: int
    parts: tuple["Node", ...]
    exactly: bool = False


FieldTerm = FieldComparison | Regex | IsNull
Term = MutationTerm | FieldTerm
Node = Term | Not | Maybe | And | Or | NOf


class QueryError(UsageError):
    """A mistake in a query. `at` is its offset in the text, if known."""

    def __init__(self, cause: str, at: int | None = None) -> None:
        super().__init__(cause)
        self.at = at


def terms_of(query: Node) -> list[Term]:
    """The leaves of the tree, from left to right. It refuses a tree that exceeds a limit."""
    terms: list[Term] = []
    waiting = [(query, 0, False)]  # a stack, since recursion would overflow before a deep tree was refused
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
    """A field's name or a value as it is written in a query, with quotes only if it needs them."""
    if text and all(letter.isalnum() or letter in "._-/:*+" for letter in text):
        return text
    # Backslashes are doubled where they would otherwise escape a quote.
    text = re.sub(r"\\+(?=('|\Z)?)", lambda run: run[0] * (1 if run[1] is None else 2), text)
    return "'" + text.replace("'", "''") + "'"


def as_term(mutation: str) -> str:
    """A mutation's name as it is written in a query."""
    return mutation if re.fullmatch(rf"(?:{GENE_AND_COLON})+[\w.*-]+", mutation) else quoted(mutation)


@contextmanager
def blaming(term: Term) -> Iterator[None]:
    """Gives any `UsageError` inside the block the position of this term."""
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
        before = ("..." if start > 0 else "") + query[start : mistake.at]
        line = before + query[mistake.at : stop] + ("..." if stop < len(query) else "")
        line = "".join(" " if letter.isspace() else letter for letter in line)
        raise UsageError(f"{mistake}\n  {line}\n  {' ' * len(before)}^") from mistake
