"""One or several local nodes in one folder, started and stopped together."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from mutstore.admin.node.keys import make_private
from mutstore.admin.node.local import LocalNode, NodeProcess, Ring, free_port
from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import StoreError, UsageError
from mutstore.formats.output_files import atomic_file

_MEETING_SECONDS = 120


class LocalCluster:
    """A single node has the folder to itself. Several nodes have a folder each inside it."""

    def __init__(self, folder: Path | None = None) -> None:
        self._single_node = LocalNode(folder)
        self.folder = self._single_node.folder
        self.keys = self._single_node.keys
        self._ring_file = self.folder / "cluster.json"

    @property
    def nodes(self) -> list[LocalNode]:
        if not self._ring_file.exists():
            return [self._single_node]
        ring = Ring(**json.loads(self._ring_file.read_text()))
        return [LocalNode(self.folder / f"node{number}", host, ring) for number, host in enumerate(ring.hosts, 1)]

    def start(
        self,
        count: int | None = None,
        port: int | None = None,
        heap: str = "2G",
        settings: Mapping[str, Any] | None = None,
        progress: Progress = SILENT,
    ) -> list[NodeProcess]:
        """Starts the nodes that are down. Returns once each answers, and can reach all the others."""
        make_private(self.folder)
        with FileLock(self.folder / "cluster.lock", mode=0o600):
            self._set_node_count(count)
            nodes = self.nodes
            if any(node.is_open_to_all() for node in nodes):
                progress.say("Stopping Cassandra, which was started with no password")
                self.stop(port)
            up = [running for node in nodes if (running := node.running(port))]
            port = up[0].port if up else port or nodes[0].last_port()
            for node in nodes:  # before any is launched, so that a refusal leaves no half of a cluster running
                if not node.running():
                    node.check_free(port)
            started = [node.launch(port, heap, settings or {}, progress) for node in nodes]
        for node in nodes:
            node.wait(port)
        if len(nodes) > 1:
            self._wait_until_met(started)
        if owed := {keyspace for node in nodes for keyspace in node.owed_scrubs()}:
            _finish_scrubs(started, owed, progress)
        return started

    def stop(self, port: int | None = None) -> bool:
        """Returns whether any node was running."""
        with ThreadPoolExecutor(len(self.nodes)) as threads:
            return any(list(threads.map(lambda node: node.stop(port), self.nodes)))

    def _set_node_count(self, count: int | None) -> None:
        """The number of nodes can be chosen only before any of them has started."""
        if count is None or count == len(self.nodes):
            return
        if any(node.has_started_before() for node in self.nodes):
            current = f"{len(self.nodes)} nodes" if len(self.nodes) > 1 else "one node"
            raise UsageError(f"{self.folder} holds {current}, and the number cannot change. Choose another with --dir")
        self._ring_file.unlink(missing_ok=True)
        if count > 1:
            # Nodes refuse to talk to a cluster of another name, such as one that later gets the same port.
            ring = Ring(f"mutstore {secrets.token_hex(4)}", count, free_port())
            with atomic_file(self._ring_file) as draft:
                draft.touch(mode=0o600)
                draft.write_text(json.dumps(ring._asdict()))

    def _wait_until_met(self, nodes: list[NodeProcess]) -> None:
        """A node answers before it has heard of the others, and `init` would then count too few."""
        deadline = time.monotonic() + _MEETING_SECONDS
        for node in nodes:
            while not _reaches_all(node, len(nodes)):
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"the node on {node.host} has not reached the others after {_MEETING_SECONDS} s. "
                        f"The logs are in {self.folder}"
                    )
                time.sleep(0.5)


@contextmanager
def _session(nodes: list[NodeProcess]) -> Iterator[Any]:
    """A session with these nodes. A CassandraClient would bring along the user's TLS and datacenter settings."""
    from cassandra import ConsistencyLevel
    from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
    from cassandra.policies import WhiteListRoundRobinPolicy

    from mutstore.store.cassandra.local_login import LoginConnection

    hosts = [node.host for node in nodes]
    profile = ExecutionProfile(WhiteListRoundRobinPolicy(hosts), consistency_level=ConsistencyLevel.ALL)
    with Cluster(
        hosts,
        nodes[0].port,
        protocol_version=4,
        connection_class=LoginConnection,
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
    ) as cluster:
        yield cluster.connect(wait_for_all_pools=True)


def _reaches_all(node: NodeProcess, count: int) -> bool:
    """Whether the node knows all `count` nodes, and gets an answer from each."""
    from mutstore.store.cassandra.errors import DRIVER_ERRORS

    try:
        with _session([node]) as session:
            # The table is empty, so reading it asks every replica of every range.
            session.execute("SELECT * FROM system_distributed.view_build_status LIMIT 1")
            return len(session.cluster.metadata.all_hosts()) == count
    except DRIVER_ERRORS:
        return False


def _finish_scrubs(nodes: list[NodeProcess], keyspaces: set[str], progress: Progress) -> None:
    """Removes purged rows from the nodes' files, where a purge could not because a node was down."""
    from mutstore.store.cassandra.errors import DRIVER_ERRORS, refusal_error
    from mutstore.store.cassandra.scrub import scrub_nodes

    try:
        with _session(nodes) as session:
            for keyspace in sorted(keyspaces & session.cluster.metadata.keyspaces.keys()):
                progress.say(f"Clearing the samples that were purged from {keyspace} out of the nodes' files")
                scrub_nodes(session, keyspace)
    except DRIVER_ERRORS as error:
        raise refusal_error("Cassandra has started, but", error) from error
