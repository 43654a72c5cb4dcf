"""The filter bar's state, all of which is in the URL."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlencode

from flask import request
from marshmallow.fields import Boolean

from mutstore.errors import UsageError
from mutstore.options import SELECTION, Option
from mutstore.query.language.syntax_tree import GENE_AND_COLON, quoted
from mutstore.web.queries.behind_point import equality_term

FILTERS = {option.name or keyword: option for keyword, option in SELECTION.items() if option.is_served}

_TOKEN = re.compile(rf"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?:{GENE_AND_COLON}|[^\s'"&|()\[\]])+|.""", re.DOTALL)
_WORDS = {"&": "AND", "|": "OR"}


class Chip(NamedTuple):
    label: str
    without: str  # the address of this page less the filter


def filters() -> dict[str, str]:
    """Those that are set, read as the API reads them."""
    given = {name: values[0] for name in FILTERS if (values := _values(name))}
    return {name: value for name, value in given.items() if not (FILTERS[name].kind is bool and value in Boolean.falsy)}


def refuse_repeats() -> None:
    """The bar holds one value of each, so a second would be dropped unseen."""
    for name in FILTERS:
        if len(values := set(_values(name))) > 1:
            raise UsageError(f"{name} takes one value, and this address has {len(values)}")


def _values(name: str) -> list[str]:
    return [value for value in request.args.getlist(name) if value.strip()]


def link(path: str, **parameters: Any) -> str:
    """Another page under the same filters."""
    return _address(path, filters() | parameters)


def here(**changes: Any) -> str:
    """This page with some parameters changed, or with None left out. Its tables start again from their first rows."""
    return _address(request.path, _kept() | changes)


def _kept() -> dict[str, list[str]]:
    return {name: values for name, values in request.args.lists() if not name.endswith(".page") and name != "seen"}


def _address(path: str, parameters: dict[str, Any]) -> str:
    pairs = [
        (name, value)
        for name, values in parameters.items()
        for value in (values if isinstance(values, list) else [values])
        if value not in (None, "")
    ]
    return f"{request.script_root}{path}{'?' * bool(pairs)}{urlencode(pairs)}"


def chips() -> list[Chip]:
    found = []
    for name, value in filters().items():
        parts = split_query(value) if name == "where" else [value]
        for index, part in enumerate(parts):
            rest = " & ".join(parts[:index] + parts[index + 1 :])
            found.append(Chip(_chip_label(FILTERS[name], part), here(**{name: rest})))
    return found


def _chip_label(option: Option, value: str) -> str:
    if option.chip:
        return option.chip.format(value)
    return option.label if option.kind is bool else f"{option.label} {value}"


def split_query(query: str, joiner: str = "&") -> list[str]:
    """The parts of a query that `joiner` joins. An OR binds more loosely than &, so it leaves the query whole."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(query):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if not depth and joiner == "&" and token.upper() in ("|", "OR"):
            return [f"({query.strip()})"]
        if not depth and token.upper() in (joiner, _WORDS[joiner]):
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def with_field_value(query: str, field: str, value: str) -> str:
    """The query narrowed to a value. A second value of the same field widens the choice instead."""
    parts, start = split_query(query), f"{quoted(field)}="
    term = equality_term(field, value)
    for index, part in enumerate(parts):
        choices = split_query(part[1:-1], "|") if part[0] + part[-1] == "()" else [part]
        if choices and all(choice.startswith(start) and len(split_query(choice)) == 1 for choice in choices):
            parts[index] = part if term in choices else f"({' | '.join([*choices, term])})"
            return " & ".join(parts)
    return " & ".join([*parts, term])
