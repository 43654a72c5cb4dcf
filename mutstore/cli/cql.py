"""The CQL command, and the prompt that it shares with SQL."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mutstore.cli.common_options import FILE, open_store, output_options, stacked, store_options
from mutstore.cli.terminal import print_notes, print_table
from mutstore.errors import MutstoreError, UsageError

if TYPE_CHECKING:
    from mutstore.formats.table import Table


statement_options = stacked(
    click.argument("statement", required=False),
    click.option("-e", "--execute", "script", metavar="STATEMENT", help="The same as the argument."),
    click.option("-f", "--file", type=FILE, help="Run the statements in this file."),
)


@click.command()
@statement_options
@output_options()
@store_options
def cql(statement: str | None, script: str | None, file: Path | None, form: str | None, output: Path | None) -> None:
    """Run CQL in the store's keyspace: from the argument, a file, standard input or a prompt.

    \b
    Example:
      mutstore cql "SELECT year, precision FROM periods WHERE scope = 'all'"
    """
    script = script_of("CQL", statement, script, file)
    store = open_store()
    store.cql("SELECT release_version FROM system.local")  # an embedded store is refused before any prompt
    from mutstore.store.cassandra.user_cql import split_statements

    prompting = script is None and sys.stdin.isatty()
    statements: list[str] = []
    if not prompting:
        text = sys.stdin.read() if script is None else script
        statements, _ = split_statements(f"{text}\n;")  # the last statement needs no semicolon
        if not statements:
            raise UsageError("no complete statement was given")
    if output and len(statements) != 1:
        raise UsageError("-o takes the rows of one statement")
    run_statements(statements or typed_statements("cql", split_statements), store.cql, form, output, prompting)


def script_of(language: str, statement: str | None, script: str | None, file: Path | None) -> str | None:
    """The statements from the argument, -e or --file. None if there are none of those."""
    from mutstore.formats.input_files import open_text

    texts = [text for text in (statement, script) if text is not None]
    if file:
        with open_text(file) as lines:
            texts.append("".join(lines))
    if len(texts) > 1:
        raise UsageError(f"give the {language} in one way: as the argument, after -e or in --file")
    return texts[0] if texts else None


def run_statements(
    statements: Iterable[str],
    run: Callable[[str], "Table"],
    form: str | None,
    output: Path | None,
    prompting: bool = False,
) -> None:
    """An error ends a script, and at a prompt only its statement."""
    for statement in statements:
        try:
            if (table := run(statement)).columns:
                print_table(table, form, output)
            else:
                print_notes(table.notes)
        except (MutstoreError, KeyboardInterrupt) as error:
            if not prompting:
                raise
            print_notes([str(error) or "Interrupted."])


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
