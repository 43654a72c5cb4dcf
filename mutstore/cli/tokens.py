"""The commands that let people into the explorer."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mutstore.cli.base import chosen_store, output_options, store_options

if TYPE_CHECKING:
    from mutstore.store.protocol import Store


@click.group()
def token() -> None:
    """Let people and scripts into the explorer.

    \b
    Example:
      mutstore token add dashboard
    """


@token.command()
@click.argument("name")
@click.option("--submit", is_flag=True, help="It may also submit jobs.  [default: read-only]")
@store_options
def add(name: str, submit: bool) -> None:
    """Make a token and print it, this once.

    \b
    Example:
      mutstore token add sequencing-desk --submit
    """
    from mutstore.cli.terminal import tell
    from mutstore.store.tokens import add_token

    click.echo(add_token(_store(), name, submit))
    tell(["Keep it now: the store holds only its hash."])


@token.command("list")
@output_options()
@store_options
def list_tokens(form: str | None, output: Path | None) -> None:
    """List the tokens in force.

    \b
    Example:
      mutstore token list
    """
    from mutstore.cli.terminal import emit
    from mutstore.formats.table import Table
    from mutstore.store.tokens import read_tokens

    emit(Table({"name": str, "may_submit": bool, "added": str}, sorted(read_tokens(_store()).values())), form, output)


@token.command()
@click.argument("name")
@store_options
def revoke(name: str) -> None:
    """End a token at once, and the browser sessions that signed in with it.

    \b
    Example:
      mutstore token revoke dashboard
    """
    from mutstore.cli.terminal import tell
    from mutstore.store.tokens import revoke_token

    revoke_token(_store(), name)
    tell([f"Revoked {name}."])


def _store() -> "Store":
    from mutstore.store.connect import connect
    from mutstore.store.settings import read_settings

    store = click.get_current_context().with_resource(closing(connect(chosen_store())))
    read_settings(store)  # refuses one that is unfinished, or of another format
    return store
