"""Runs a user's own CQL, for `mutstore cql`, and gives the result as a table."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain
from typing import Any

from cassandra.policies import FallthroughRetryPolicy
from cassandra.query import SimpleStatement

from mutstore.errors import MutstoreError
from mutstore.formats.table import Row, Table
from mutstore.store.cassandra.client import CassandraClient
from mutstore.store.cassandra.errors import DRIVER_ERRORS, server_message

_COLUMN_TYPES: dict[str, type] = {"float": float, "double": float, "boolean": bool}
_COLUMN_TYPES |= dict.fromkeys(["tinyint", "smallint", "int", "bigint", "counter"], int)

# Quoted text and comments are matched whole, also when unfinished, so that a semicolon inside them ends nothing.
_TOKEN = re.compile(
    r"""'[^']*'?|"[^"]*"?|\$\$.*?(?:\$\$|\Z)|(?P<comment>(?:--|//)[^\n]*|/\*.*?\*/)|/\*.*|.""", re.DOTALL
)


def split_statements(text: str) -> tuple[list[str], str]:
    """The statements that a semicolon ends, and what follows the last of them."""
    statements: list[list[str]] = [[]]
    for token in _TOKEN.finditer(text):
        if token[0] == ";":
            statements.append([])
        else:
            statements[-1].append(" " if token["comment"] else token[0])
    *finished, rest = ("".join(tokens) for tokens in statements)
    return [statement.strip() for statement in finished if statement.strip()], rest if rest.strip() else ""


def run_cql(client: CassandraClient, statement: str) -> Table:
    """Sends the statement once and never retries it, since a user's statement need not be safe to repeat."""
    once = SimpleStatement(statement, retry_policy=FallthroughRetryPolicy())  # the driver would try the next node
    result = _with_plain_errors(lambda: client.session.execute(once))
    kinds = [_COLUMN_TYPES.get(kind.typename, str) for kind in result.column_types or ()]
    first_page, paging_state = result.current_rows, result.paging_state

    def later_rows() -> Iterator[Row]:
        state = paging_state
        while state:
            page = _with_plain_errors(lambda: client.session.execute(once, paging_state=state))  # noqa: B023
            yield from page.current_rows
            state = page.paging_state

    def rows() -> Iterator[Row]:
        for row in chain(first_page, later_rows()):
            yield tuple(
                _as_text(value) if kind is str and value is not None else value
                for kind, value in zip(kinds, row, strict=True)
            )

    names = result.column_names or []
    # A query may select a column twice, and a table's names must differ.
    unique = [name if name not in names[:index] else f"{name}_{index + 1}" for index, name in enumerate(names)]
    return Table(dict(zip(unique, kinds, strict=True)), rows)


def _with_plain_errors(request: Any) -> Any:
    try:
        return request()
    except DRIVER_ERRORS as error:
        raise MutstoreError(f"Cassandra says: {server_message(error)}") from error


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return f"0x{value.hex()}"
    if isinstance(value, datetime):
        return f"{value.isoformat()}Z"
    if isinstance(value, Mapping):
        return json.dumps({_as_text(key): item for key, item in value.items()}, default=_as_text, ensure_ascii=False)
    return str(value)
