"""Parses a query's text into a syntax tree, with a Lark grammar.

Much of this module is about mistakes: it finds where one lies, and guesses what the user meant.
"""

import difflib
import re
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from mutstore.query.language.syntax_tree import (
    DEEPEST_NESTING,
    GENE_AND_COLON,
    MOST_TERMS,
    OPERATORS,
    TOO_DEEP,
    TOO_MANY,
    And,
    FieldComparison,
    IsNull,
    Maybe,
    MutationTerm,
    Node,
    NOf,
    Not,
    Or,
    QueryError,
    Regex,
    check_length,
    pointing_into,
    terms_of,
)

_WORD_CHARACTER = r"""[^\s&|!()\[\],=<>'"]"""
_QUOTED = r"""'(?:[^'\\]|\\[\s\S]|'')*'|"(?:[^"\\]|\\[\s\S]|"")*["]"""
_ESCAPED_SLASH = r"\/"
_WORD = rf"(?:{GENE_AND_COLON}|{_WORD_CHARACTER})+".replace("/", _ESCAPED_SLASH)
# An HGVS name may have a space, brackets, > and =. It ends its term, which tells it from a comparison like a_p.b1=2.
_HGVS = (
    rf"(?:(?i:aa|nt):)?{GENE_AND_COLON.removesuffix(':')}(?::|_| +)"
    r"(?:[cn]\.[-*]?[0-9][-+*\w]*(?:(?<=[ACGTUacgtu0-9])>[A-Za-z]+|=)?|p\.(?:\([\w*?=]+\)|[A-Za-z*]{1,3}[0-9][\w*?]*=?))"
    r"(?=\s*(?:$|[&|),\]])|\s+(?i:and|or)\b)"
)

# The lexer tries only what may come next, so that a keyword is an ordinary value after an operator: state=OR.
_GRAMMAR = rf"""
?any: all (_OR all)*
?all: one (_AND one)*
?one: _NOT one -> negation
    | "(" any ")"
    | _MAYBE any ")" -> maybe
    | N_OF any ("," any)* "]" -> n_of
    | _IS_NULL name ")" -> is_null
    | name [REGEX] OPERATOR (VALUE | QUOTED) -> comparison
    | name -> change
    | HGVS -> change
?name: WORD | QUOTED

HGVS.3: /{_HGVS.replace("/", _ESCAPED_SLASH)}/
_OR.2: /\||or(?!{_WORD_CHARACTER})/i
_AND.2: /&|and(?!{_WORD_CHARACTER})/i
_NOT.2: /!(?!=)|not(?!{_WORD_CHARACTER})/i
_MAYBE.2: /maybe\s*\(/i
_IS_NULL.2: /isnull\s*\(/i
N_OF: /\[\s*(exactly\s*-\s*)?[0-9]{{1,9}}\s*-\s*of\s*:/i
REGEX.2: ".regex"i
OPERATOR.2: /[=<>]+|![=<>]+/
QUOTED: /{_QUOTED}/
WORD: /{_WORD}/
VALUE: /{_WORD_CHARACTER}+/
%ignore /\s+/
"""
_KEYWORDS = ("and", "or", "not")
_MEANT_OPERATOR = {"==": "=", "===": "=", "<>": "!=", "!==": "!=", "=>": ">=", "=<": "<="}


@lru_cache(maxsize=64)
def parse(text: str, lenient: bool) -> Node:
    check_length(text)
    with pointing_into(text):
        _check_outline(text)
        try:
            node: Any = _parser(lenient).parse(text)
        except UnexpectedInput as error:
            ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
            at = len(text.rstrip()) if ended else error.pos_in_stream or 0
            raise QueryError(_explain_mistake(text[:at].rstrip(), text[at:].strip()), at) from None
        terms_of(node)  # checks the limits
    return node  # type: ignore[no-any-return]


@cache
def _parser(lenient: bool) -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr", transformer=_TreeBuilder(lenient))


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, Node]):
    """Lark calls the method that is named like each rule of the grammar. Nested ANDs or ORs are flattened."""

    def __init__(self, lenient: bool) -> None:
        super().__init__()
        self._lenient = lenient

    def any(self, *parts: Node) -> Node:
        return Or(tuple(inner for part in parts for inner in (part.parts if isinstance(part, Or) else [part])))

    def all(self, *parts: Node) -> Node:
        return And(tuple(inner for part in parts for inner in (part.parts if isinstance(part, And) else [part])))

    def negation(self, part: Node) -> Node:
        return Not(part)

    def maybe(self, part: Node) -> Node:
        return Maybe(part)

    def n_of(self, head: Token, *parts: Node) -> Node:
        count = int(re.sub("[^0-9]", "", head))
        if count > len(parts):
            raise QueryError(
                f"this asks for {count} of only {len(parts)}. Put commas between the terms", head.start_pos
            )
        return NOf(count, parts, "exactly" in head.lower())

    def is_null(self, name: Token) -> Node:
        return IsNull(_unquoted(name), at=name.start_pos)

    def change(self, name: Token) -> Node:
        return MutationTerm(_unquoted(name), self._lenient, at=name.start_pos)

    def comparison(self, name: Token, suffix: Token | None, operator: Token, value: Token) -> Node:
        written = name + operator + value
        if re.search(r"[0-9][ACGT]>[ACGT]$", written):  # HGVS, such as 23403A>G: as a mutation, it gets a hint
            return MutationTerm(written, at=name.start_pos)
        field, is_regex = _unquoted(name), suffix is not None
        if name.type == "WORD" and field.lower().endswith(".regex"):
            field, is_regex = field[: -len(".regex")], True
        if operator not in OPERATORS:
            meant = _MEANT_OPERATOR.get(operator)
            hint = f"Did you mean {meant}?" if meant else f"There are {' '.join(OPERATORS)}"
            raise QueryError(f"{operator[:10]} is not an operator. {hint}", operator.start_pos)
        if not is_regex:
            return FieldComparison(field, str(operator), _unquoted(value), value.type == "QUOTED", at=name.start_pos)
        if operator != "=":
            raise QueryError("a regular expression follows =. For the opposite, put ! in front", operator.start_pos)
        return Regex(field, _unquoted(value, is_regex=True), at=name.start_pos)


def _unquoted(token: Token, is_regex: bool = False) -> str:
    """A token's text without its quotes.

    A doubled quote is one. Backslashes are kept, except before a quote: there one escapes the quote, and outside a
    regular expression two stand for one.
    """
    if token.type != "QUOTED":
        return str(token)
    quote = token[0]

    def unescaped(escape: re.Match[str]) -> str:
        if escape["pairs"]:
            return escape[0] if is_regex or escape["quote"] is None else escape[0][::2]
        return quote if escape[0][1] == quote else escape[0]

    return re.sub(rf"(?P<pairs>(?:\\\\)+)(?=(?P<quote>\\?{quote}|\Z)?)|\\.|{quote}{quote}", unescaped, token[1:-1])


def _check_outline(text: str) -> None:
    """Checks that brackets and quotes are paired, and refuses most oversized queries before they are parsed."""
    opened: list[re.Match[str]] = []
    terms = 1
    for mark in re.finditer(rf"""{_HGVS}|{GENE_AND_COLON}|{_QUOTED}|[()\[\]'"&|,]|(![\s!]*)""", text):
        if mark[0] in ("&", "|", ","):
            terms += 1
        if terms > MOST_TERMS:
            raise QueryError(TOO_MANY, mark.start())
        if mark[1] and mark[1].count("!") > DEEPEST_NESTING:
            raise QueryError(TOO_DEEP, mark.start())
        if mark[0] in ("'", '"'):
            escaped = "\\" + mark[0] in text[mark.end() :]
            hint = "Double a backslash at its end" if escaped else "A value with an apostrophe goes in double quotes"
            raise QueryError(f"this quote is never closed. {hint}", mark.start())
        if mark[0] in ("(", "["):
            opened.append(mark)
            if len(opened) > DEEPEST_NESTING:
                raise QueryError(TOO_DEEP, mark.start())
        elif mark[0] in (")", "]") and (not opened or opened.pop()[0] + mark[0] not in ("()", "[]")):
            raise QueryError(f"this {mark[0]} has no {'(' if mark[0] == ')' else '['} to close", mark.start())
    if opened:
        raise QueryError(f"this {opened[-1][0]} is never closed", opened[-1].start())


def _explain_mistake(before: str, rest: str) -> str:
    """The likely cause when the parser read `before`, and could not go on into `rest`."""
    before = before[-200:]
    word = re.split(r"[\s(]", rest)[0][:40]
    last_word = re.findall(rf"{_WORD_CHARACTER}*$", before)[0]
    follows_value = bool(re.search(rf"[=<>]\s*{_WORD_CHARACTER}+$", before))
    if before.endswith(("=", "<", ">")):
        return "a value must follow the operator. For samples with none, write IsNull(FIELD)"
    if rest[:1] in ("&", "|") and before.endswith(rest[0]):
        return f"write {rest[0]} once"
    if rest.startswith("["):
        return "write a choice like [2-of: a, b, c] or [exactly-2-of: a, b, c], with & or | between it and other terms"
    if re.search(r"isnull\s*\([^)]*$", before, re.IGNORECASE):
        return "IsNull() takes the name of one field. Put quotes around a name with spaces"
    if not before or before.endswith(tuple("&|!([,:")) or (last_word.lower() in _KEYWORDS and not follows_value):
        return "a term is missing here, such as S:N501Y or country=Kenya"
    if follows_value and rest.startswith((",", "(", "=", "<", ">")):
        return f"put quotes around a value that has {rest[0]} in it. For several values, write a=x | a=y"
    if rest.startswith("(") and last_word:
        near = {"maybe": "maybe()", "isnull": "IsNull()", "not": "NOT"}
        meant = difflib.get_close_matches(last_word.lower(), near, n=1)
        hint = f"Did you mean {near[meant[0]]}?" if meant else "There are maybe() and IsNull()"
        return f"{last_word} is not a function. {hint}"
    if rest.startswith(("=", "<", ">", "!=")):
        return "a field's name must stand before the operator"
    if meant := difflib.get_close_matches(word.lower(), ("and", "or"), n=1):
        return f"{word} is not an operator. Did you mean {meant[0].upper()}?"
    if word in ("+", ","):
        return "expected & for all of the terms, or | for any"
    if follows_value:
        return "expected & or | here. Put quotes around a value with spaces, as in country='United Kingdom'"
    return "expected &, | or a comparison here. Put quotes around a name with spaces"
