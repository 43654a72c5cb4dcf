"""The CQL prompt."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from mutstore.cli.base import open_store, output_options, store_options
from mutstore.errors import MutstoreError, UsageError


@click.command()
@click.option("-e", "--execute", "script", metavar="STATEMENT", help="Run this and exit.")
@output_options()
@store_options
def cql(script: str | None, form: str | None, output: Path | None) -> None:
    """Run CQL in the store's keyspace: from -e, from standard input, or at a prompt.

    \b
    Example:
      mutstore cql -e "SELECT year, precision FROM periods WHERE scope = 'all'"
    """
    from mutstore.cli.terminal import emit, tell

    store = open_store()
    store.cql("SELECT release_version FROM system.local")  # an embedded store is refused before any prompt
    from mutstore.store.cassandra_shell import split_statements

    prompting = script is None and sys.stdin.isatty()
    statements = _typed() if prompting else split_statements(f"{sys.stdin.read() if script is None else script}\n;")[0]
    if not statements or (output and (not isinstance(statements, list) or len(statements) > 1)):
        raise UsageError("-o takes the rows of one statement" if statements else "no complete statement was given")
    for statement in statements:
        try:
            if (table := store.cql(statement)).columns:
                emit(table, form, output)
        except MutstoreError as error:
            if not prompting:
                raise
            tell([str(error)])


def _typed() -> Iterator[str]:
    import readline  # noqa: F401  (gives `input` its history and editing keys)

    from mutstore.store.cassandra_shell import split_statements

    click.echo("End a statement with a semicolon. Leave with exit or Ctrl-D.", err=True)
    pending = ""
    while True:
        try:
            line = input("...> " if pending else "cql> ")
        except EOFError:
            return
        except KeyboardInterrupt:
            click.echo(err=True)
            pending = ""
            continue
        if not pending and line.strip(" ;").lower() in ("exit", "quit"):
            return
        finished, pending = split_statements(f"{pending}{line}\n")
        yield from finished
