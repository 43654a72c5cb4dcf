"""The CQL command, and the prompt that it shares with SQL."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mutstore.cli.base import open_store, output_options, store_options
from mutstore.errors import MutstoreError, UsageError

if TYPE_CHECKING:
    from mutstore.formats.table import Table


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
    store = open_store()
    store.cql("SELECT release_version FROM system.local")  # an embedded store is refused before any prompt
    from mutstore.store.cassandra.shell import split_statements

    prompting = script is None and sys.stdin.isatty()
    listed = [] if prompting else split_statements(f"{sys.stdin.read() if script is None else script}\n;")[0]
    if not prompting and not listed:
        raise UsageError("no complete statement was given")
    if output and len(listed) != 1:
        raise UsageError("-o takes the rows of one statement")
    run_statements(listed or typed_statements("cql", split_statements), store.cql, form, output, prompting)


def run_statements(
    statements: Iterable[str],
    run: Callable[[str], "Table"],
    form: str | None,
    output: Path | None,
    prompting: bool = False,
) -> None:
    """An error ends a script, and at a prompt only its statement."""
    from mutstore.cli.terminal import emit, tell

    for statement in statements:
        try:
            if (table := run(statement)).columns:
                emit(table, form, output)
            else:
                tell(table.notes)
        except (MutstoreError, KeyboardInterrupt) as error:
            if not prompting:
                raise
            tell([str(error) or "Interrupted."])


def typed_statements(language: str, split_statements: Callable[[str], tuple[list[str], str]]) -> Iterator[str]:
    import readline  # noqa: F401  (gives `input` its history and editing keys)

    click.echo("End a statement with a semicolon. Leave with exit or Ctrl-D.", err=True)
    pending = ""
    while True:
        try:
            line = input("...> " if pending else f"{language}> ")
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
