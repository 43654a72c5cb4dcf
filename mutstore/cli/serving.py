"""The command that runs the explorer."""

from typing import TYPE_CHECKING, Any

import click

from mutstore.cli.base import chosen_store, store_options

if TYPE_CHECKING:
    from mutstore.store.address import Address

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
    from mutstore.cli.terminal import TerminalProgress
    from mutstore.web import server
    from mutstore.web.safety import Access

    server.serve(address, port, Access(**access), TerminalProgress(), with_worker)
