"""`mutstore serve`, which runs the web explorer, and `mutstore token`, which lets people into it."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mutstore.cli.common_options import chosen_store, output_options, store_options
from mutstore.cli.terminal import TerminalProgress, print_notes, print_table

if TYPE_CHECKING:
    from mutstore.store.address import Address
if TYPE_CHECKING:
    from mutstore.store.protocol import Store


port_option = click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="The explorer's; 0 takes a free one."
)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token or --public.")
@port_option
@click.option("--public", is_flag=True, help="Let anyone read, with no token.")
@click.option("--require-token", is_flag=True, help="Ask even you for a token.")
@click.option("--allow-host", "names", multiple=True, metavar="NAME", help="A further name that the server goes by.")
@click.option("--cors", multiple=True, metavar="ORIGIN", help="A site whose pages may call /api/ and /lapis/.")
@click.option("--no-worker", is_flag=True, help="Run no jobs here: leave them to `mutstore worker`.")
@store_options
def serve(port: int, no_worker: bool, **access: Any) -> None:
    """Run the web explorer, its JSON API and the LAPIS routes, with a worker for jobs.

    By default it answers you with no token, and asks other users of this machine for one.

    \b
    Example:
      mutstore serve --port 8080
    """
    run_explorer(chosen_store(), port, not no_worker, **access)


def run_explorer(address: "Address", port: int, with_worker: bool = True, **access: Any) -> None:
    from mutstore.web import server
    from mutstore.web.access.guard import Access

    server.serve(address, port, Access(**access), TerminalProgress(), with_worker)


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
    from mutstore.store.tokens import add_token

    click.echo(add_token(_store(), name, submit))
    print_notes(["Keep it now: the store holds only its hash."])


@token.command("list")
@output_options()
@store_options
def list_tokens(form: str | None, output: Path | None) -> None:
    """List the tokens in force.

    \b
    Example:
      mutstore token list
    """
    from mutstore.formats.table import Table
    from mutstore.store.tokens import read_tokens

    print_table(
        Table({"name": str, "may_submit": bool, "added": str}, sorted(read_tokens(_store()).values())), form, output
    )


@token.command()
@click.argument("name")
@store_options
def revoke(name: str) -> None:
    """End a token at once, and the browser sessions that signed in with it.

    \b
    Example:
      mutstore token revoke dashboard
    """
    from mutstore.store.tokens import revoke_token

    revoke_token(_store(), name)
    print_notes([f"Revoked {name}."])


def _store() -> "Store":
    from mutstore.store.connect import connect
    from mutstore.store.settings import read_settings

    store = click.get_current_context().with_resource(closing(connect(chosen_store())))
    read_settings(store)  # refuses one that is unfinished, or of another format
    return store
