"""The commands that run a local Cassandra node, or several."""

from pathlib import Path

import click

from mutstore.cli.base import FILE, debug_option, options

_node_options = options(
    click.option("--dir", "folder", type=FILE, help="The nodes' data and logs.  [default: in your user data folder]"),
    click.option("--port", type=click.IntRange(1, 65535), help="The CQL port.  [default: the last one used, or 9042]"),
    debug_option,
)


@click.group()
def cassandra() -> None:
    """Run a real Apache Cassandra node or cluster on this machine.

    It needs Java 11 or 17, listens on loopback addresses only, and asks for no password.

    \b
    Example:
      mutstore cassandra start
      mutstore --store cassandra://127.0.0.1/flu init --reference flu.fasta
    """


@cassandra.command()
@click.option("--nodes", type=click.IntRange(1, 9), help="On 127.0.0.1, .2 and so on.  [default: as before, or 1]")
@click.option("--heap", default="2G", show_default=True, help="The most memory for each node's heap.")
@_node_options
def start(folder: Path | None, port: int | None, nodes: int | None, heap: str) -> None:
    """Start the nodes that are down, and wait until all answer.

    \b
    Example:
      mutstore cassandra start
      mutstore cassandra start --nodes 3 --dir ~/cluster --port 9142
    """
    from mutstore.cli.terminal import TerminalProgress
    from mutstore.store.node.cluster import LocalCluster

    running = LocalCluster(folder).start(nodes, port, heap, progress=TerminalProgress())
    processes = f"process{'es' if len(running) > 1 else ''} {', '.join(str(node.pid) for node in running)}"
    hosts = ",".join(f"{node.host}:{node.port}" for node in running)
    click.echo(f"running ({processes}). Use it with: --store cassandra://{hosts}/KEYSPACE")


@cassandra.command()
@_node_options
def stop(folder: Path | None, port: int | None) -> None:
    """Stop all the nodes. Their data stays.

    \b
    Example:
      mutstore cassandra stop
    """
    from mutstore.store.node.cluster import LocalCluster

    cluster = LocalCluster(folder)
    click.echo("stopped" if cluster.stop(port) else f"not running in {cluster.folder}")


@cassandra.command()
@_node_options
def status(folder: Path | None, port: int | None) -> None:
    """Say whether each node answers. The exit status is 1 if any does not.

    \b
    Example:
      mutstore cassandra status
    """
    from mutstore.store.node.cluster import LocalCluster

    all_answer = True
    for node in LocalCluster(folder).nodes:
        running = node.running(port)
        if running and node.answers():
            click.echo(f"running on {node.host}:{running.port} (process {running.pid}) in {node.folder}")
            continue
        all_answer = False
        click.echo(f"starting (process {running.pid}); see {node.log}" if running else f"not running in {node.folder}")
    if not all_answer:
        raise click.exceptions.Exit(1)
