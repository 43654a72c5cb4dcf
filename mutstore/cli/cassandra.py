"""The commands that run a local Cassandra node, or several."""

import shlex
from contextlib import closing
from pathlib import Path

import click

from mutstore.cli.common_options import FILE, chosen_store, debug_option, stacked, store_options
from mutstore.cli.terminal import TerminalProgress
from mutstore.errors import StoreError, UsageError

_node_options = stacked(
    click.option("--dir", "folder", type=FILE, help="The nodes' data and logs.  [default: in your user data folder]"),
    click.option("--port", type=click.IntRange(1, 65535), help="The CQL port.  [default: the last one used, or 9042]"),
    debug_option,
)


@click.group()
def cassandra() -> None:
    """Run a real Apache Cassandra node or cluster on this machine.

    It needs Java 11 or 17, and listens on loopback addresses only. It demands a password, which your own mutstore
    commands find by themselves.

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
    from mutstore.admin.node.cluster import LocalCluster

    cluster = LocalCluster(folder)
    running = cluster.start(nodes, port, heap, progress=TerminalProgress())
    processes = f"process{'es' if len(running) > 1 else ''} {', '.join(str(node.pid) for node in running)}"
    hosts = ",".join(f"{node.host}:{node.port}" for node in running)
    click.echo(f"running ({processes}). Use it with: --store cassandra://{hosts}/KEYSPACE")
    credentials = shlex.quote(str(cluster.keys.credentials_file))
    click.echo(f"Your mutstore commands find its password. For cqlsh: cqlsh --credentials {credentials} ", nl=False)
    click.echo(f"{running[0].host} {running[0].port}")


@cassandra.command()
@_node_options
def stop(folder: Path | None, port: int | None) -> None:
    """Stop all the nodes. Their data stays.

    \b
    Example:
      mutstore cassandra stop
    """
    from mutstore.admin.node.cluster import LocalCluster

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
    from mutstore.admin.node.cluster import LocalCluster

    all_answer = True
    for node in LocalCluster(folder).nodes:
        running = node.running(port)
        if running and node.answers():
            click.echo(f"running on {node.host}:{running.port} (process {running.pid}) in {node.folder}")
            if node.is_open_to_all():
                click.echo("It demands no password. `mutstore cassandra start` restarts it with one.")
            continue
        all_answer = False
        click.echo(f"starting (process {running.pid}); see {node.log}" if running else f"not running in {node.folder}")
    if not all_answer:
        raise click.exceptions.Exit(1)


@cassandra.command()
@store_options
def scrub() -> None:
    """Clear a store's purged samples out of its nodes' files.

    `purge` does this itself on local nodes and in Compose. Run it if a node was down then, or for samples that an
    earlier release purged.

    \b
    Example:
      mutstore cassandra scrub --store cassandra://127.0.0.1/flu
    """
    from mutstore.store.cassandra.store import CassandraStore

    if isinstance(address := chosen_store(), Path):
        raise UsageError(
            f"{address} is an embedded store, which `purge` leaves clean. Name one on Cassandra with --store"
        )
    with closing(CassandraStore(address)) as store:
        store.scrub()
        if store.why_not_scrubbed:
            raise StoreError(store.why_not_scrubbed)
    click.echo("The nodes' files hold no deleted row of this store.")
