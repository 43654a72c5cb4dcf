"""What mutstore does to the text of SQL before DuckDB parses it, using DuckDB's own tokenizer.

It splits a script into statements, lets `end` and 0x400 be written plainly, and recognises the statements that
mutstore must handle or check itself: declaring or dropping a table of reads, and COPY ... TO.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import duckdb

from mutstore.errors import UsageError

_BEFORE_AN_OPERAND = {"case", "when", "then", "else", "and", "or", "not", "between", "from", "distinct"}
_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""
_NAME = rf"(?P<name>\w+|{_QUOTED})"
_DECLARATION = re.compile(
    rf"create (?P<replace>or replace )?(?:temp(?:orary)? )?table (?P<if_absent>if not exists )?"
    rf"{_NAME} using (?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_USING_CLAUSE = re.compile(
    r"(?:[\w .]* \. )?(?:bam|cram|sam|reads)(?:datasource)? options \( (.*) \)", re.I | re.DOTALL
)
_OPTION = rf"(path|reference|refpath) (?:= )?({_QUOTED})"
_HEX_OR_BINARY = re.compile(r"x[0-9a-f]+|b[01]+")
_DROP = re.compile(rf"drop table (?:if exists )?{_NAME}", re.IGNORECASE)


class _Token(NamedTuple):
    text: str  # with the space that follows it
    kind: str

    @property
    def word(self) -> str:
        return self.text.strip().lower()


@dataclass(frozen=True)
class ReadsDeclaration:
    """CREATE TABLE name USING BAM OPTIONS(path '...', reference '...')"""

    name: str
    path: str
    reference: str | None
    replace: bool
    if_absent: bool


@dataclass(frozen=True)
class CopyTarget:
    """The file of a COPY ... TO, and whether the statement says which format to write."""

    path: str
    has_format: bool


def split_statements(text: str) -> tuple[list[str], str]:
    """The statements that a semicolon ends, and what follows the last of them."""
    statements: list[list[_Token]] = [[]]
    for token in _tokens(text):
        if token.word == ";":
            statements.append([])
            continue
        # A comment before a statement is dropped, unless it is still open and more lines may follow.
        is_open_comment = token.word.startswith("/*") and not token.word.endswith("*/")
        if token.kind != "comment" or statements[-1] or is_open_comment:
            statements[-1].append(token)
    *finished, rest = ("".join(token.text for token in tokens) for tokens in statements)
    return [statement.strip() for statement in finished if statement], rest


def with_end_quoted(statement: str) -> str:
    """`end` is a reserved word. Wherever it cannot close a CASE or a transaction, it is taken for the column."""
    texts = []
    opened: list[str] = []  # the brackets and CASEs that enclose this token
    previous = None
    for token in _tokens(statement):
        text, word = token.text, token.word
        if word in ("(", "[", "{") or (word == "case" and not (previous and previous.word in (".", "as"))):
            opened.append(word)
        elif word in (")", "]", "}"):
            opened = opened[:-1]
        elif word == "end" and previous:
            after_operator = previous.kind == "operator" and previous.word not in (")", "]", "}")
            if opened[-1:] == ["case"] and not after_operator and previous.word not in _BEFORE_AN_OPERAND:
                opened.pop()
            else:
                text = f'"end"{text[3:]}'
        texts.append(text)
        if token.kind != "comment":
            previous = token
    return "".join(texts)


def with_decimal_numbers(statement: str) -> str:
    """Flags are often written in hexadecimal, and DuckDB would read `flags & 0x400` as `flags & 0 AS x400`."""
    texts: list[str] = []
    for token in _tokens(statement):
        if texts[-1:] == ["0"] and _HEX_OR_BINARY.fullmatch(token.word):
            texts[-1] = f"{int(f'0{token.word}', 0)}{token.text[len(token.word) :]}"
        else:
            texts.append(token.text)
    return "".join(texts)


def export_in(statement: str) -> CopyTarget | None:
    """Where COPY ... TO writes, if the statement is one and names the file outright."""
    tokens = [token for token in _tokens(statement) if token.kind != "comment"]
    words = [token.word for token in tokens]
    if words[:1] != ["copy"]:
        return None
    depth = 0  # of brackets
    for number, word in enumerate(words[:-1]):
        depth += (word == "(") - (word == ")")
        target = tokens[number + 1].text.strip()
        if word == "to" and not depth and re.fullmatch(_QUOTED, target):
            has_format = not {"format", "csv", "delimiter", "delim", "sep"}.isdisjoint(words[number:])
            return CopyTarget(_unquoted(target), has_format)
    return None


def declaration_in(statement: str) -> ReadsDeclaration | None:
    """The table of reads that the statement declares, if it is a CREATE TABLE ... USING."""
    if not (declared := _DECLARATION.fullmatch(_normalised(statement))):
        return None
    source = _USING_CLAUSE.fullmatch(declared["rest"])
    listed = source[1] if source and re.fullmatch(rf"{_OPTION}(?: , {_OPTION})?", source[1], re.IGNORECASE) else ""
    options = {name.lower(): _unquoted(value) for name, value in re.findall(_OPTION, listed, re.IGNORECASE)}
    if "path" not in options:
        raise UsageError(
            "declare reads like this: CREATE TABLE reads USING BAM OPTIONS(path '*.bam', reference 'r.fa')"
        )
    reference = options.get("reference") or options.get("refpath")
    name = _unquoted(declared["name"])
    return ReadsDeclaration(name, options["path"], reference, bool(declared["replace"]), bool(declared["if_absent"]))


def dropped_in(statement: str) -> str | None:
    """The table's name, if the statement is a DROP TABLE."""
    dropped = _DROP.fullmatch(_normalised(statement))
    return _unquoted(dropped["name"]) if dropped else None


def _tokens(text: str) -> list[_Token]:
    try:
        data = text.encode()
    except UnicodeError as error:
        raise UsageError("the SQL is not UTF-8 text") from error
    starts = [*duckdb.tokenize(text), (len(data), None)]  # in bytes
    return [
        _Token(data[start:stop].decode(), kind.name)
        for (start, kind), (stop, _) in pairwise(starts)
        if kind is not None
    ]


def _normalised(statement: str) -> str:
    """The statement without comments and with one space between tokens, which is what the patterns above expect."""
    return " ".join(token.text.strip() for token in _tokens(statement) if token.kind != "comment")


def _unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "'\"" else text
