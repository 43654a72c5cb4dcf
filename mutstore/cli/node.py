"""The commands that run a local Cassandra node."""

from pathlib import Path

import click

from mutstore.cli.base import FILE, debug_option, options

_node_options = options(
    click.option("--dir", "folder", type=FILE, help="The node's data and log.  [default: in your user data folder]"),
    click.option("--port", type=click.IntRange(1, 65535), help="The CQL port.  [default: the node's last, or 9042]"),
    debug_option,
)


@click.group()
def cassandra() -> None:
    """Run a real Apache Cassandra node on this machine.

    It needs Java 11 or 17, listens on 127.0.0.1 only, and asks for no password.

    \b
    Example:
      mutstore cassandra start
      mutstore --store cassandra://127.0.0.1/flu init --reference flu.fasta
    """


@cassandra.command()
@click.option("--heap", default="2G", show_default=True, help="The most memory for Java's heap.")
@_node_options
def start(folder: Path | None, port: int | None, heap: str) -> None:
    """Start the node and wait until CQL answers.

    \b
    Example:
      mutstore cassandra start --dir ~/cassandra --port 9142
    """
    from mutstore.cli.terminal import TerminalProgress
    from mutstore.store.node import HOST, LocalNode

    node = LocalNode(folder).start(port, heap, progress=TerminalProgress())
    click.echo(f"running (process {node.pid}). Use it with: --store cassandra://{HOST}:{node.port}/KEYSPACE")


@cassandra.command()
@_node_options
def stop(folder: Path | None, port: int | None) -> None:
    """Stop the node. Its data stays.

    \b
    Example:
      mutstore cassandra stop
    """
    from mutstore.store.node import LocalNode

    node = LocalNode(folder)
    click.echo("stopped" if node.stop(port) else f"not running in {node.folder}")


@cassandra.command()
@_node_options
def status(folder: Path | None, port: int | None) -> None:
    """Say whether the node answers. The exit status is 1 if it does not.

    \b
    Example:
      mutstore cassandra status
    """
    from mutstore.store.node import HOST, LocalNode

    node = LocalNode(folder)
    running = node.running(port)
    if running and node.answers():
        click.echo(f"running on {HOST}:{running.port} (process {running.pid}) in {node.folder}")
        return
    click.echo(f"starting (process {running.pid}); see {node.log}" if running else f"not running in {node.folder}")
    raise click.exceptions.Exit(1)
