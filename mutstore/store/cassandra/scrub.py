"""After a purge, removes the deleted rows from the files of the nodes that mutstore set up.

Cassandra only marks a deleted row, and keeps its bytes on disk for days. mutstore's nodes carry an addition,
admin/node/Scrub.java, that rewrites their files on request. This module leads all the nodes through its steps.
"""

from typing import Any

from cassandra import ConsistencyLevel
from cassandra.query import SimpleStatement

from mutstore.errors import StoreError
from mutstore.store.cassandra.errors import DRIVER_ERRORS, causes_of, server_message
from mutstore.store.registers import FILES_REGISTER, OWNERS, PURGING, TASKS_REGISTER

_PAYLOAD = "mutstore scrub"
_MOST_ROUNDS = 10


def forget_last_swaps(session: Any, keyspace: str) -> None:
    """Makes a harmless conditional write to each register.

    `system.paxos` keeps each partition's last conditional write for ten days, and that write may hold a sample's name.
    """
    listed = {row[0] for row in session.execute(f'SELECT DISTINCT register FROM "{keyspace}".registers')}
    for register in sorted(
        listed | {PURGING, OWNERS, FILES_REGISTER, TASKS_REGISTER}
    ):  # an empty register is not listed
        session.execute(
            f"DELETE FROM \"{keyspace}\".registers WHERE register = %s AND name = '' IF value = null", [register]
        )


def scrub_nodes(session: Any, keyspace: str) -> None:
    """Raises StoreError, with the reason, if the nodes' files may still hold deleted rows."""
    try:
        _scrub(session, keyspace)
    except DRIVER_ERRORS as error:
        causes = causes_of(error)
        raise StoreError(
            f"the nodes could not clear their files ({server_message(causes[0] if causes else error)}). "
            "Once all are up, run: mutstore cassandra scrub"
        ) from error


def _scrub(session: Any, keyspace: str) -> None:
    query = f"SELECT last_ticket FROM \"{keyspace}\".versions WHERE log = 'main' LIMIT 1"
    ticket = session.execute(SimpleStatement(query, consistency_level=ConsistencyLevel.SERIAL)).one()[0]
    nodes = sorted(session.cluster.metadata.all_hosts())

    def run_step(step: str, node: Any) -> bytes | None:
        """Sends the step as a custom payload on a harmless query. A node without the addition answers None."""
        payload = {_PAYLOAD: f"{step} {keyspace} {ticket}".encode()}
        reply = session.execute("SELECT key FROM system.local", custom_payload=payload, host=node, timeout=None)
        outcome: bytes | None = (reply.response_future.custom_payload or {}).get(_PAYLOAD)
        return outcome

    if not run_step("begin", None):
        raise StoreError(
            "only the nodes' administrator can clear their files. docs/cassandra.md lists the commands under Purges"
        )
    if down := [node.address for node in nodes if node.is_up is False]:
        raise StoreError(
            f"the nodes cannot clear their files while any is down ({', '.join(down)}). "
            "`mutstore cassandra start` finishes this for local nodes, and `mutstore cassandra scrub` for Compose"
        )
    for step in ("begin", "agree") if len(nodes) > 1 else ():
        for node in nodes:
            run_step(step, node)
    # A read can copy a tombstone from one node to another that has dropped it, so the last round must meet none.
    if all(b"again" in [run_step("compact", node) for node in nodes] for _ in range(_MOST_ROUNDS)):
        raise StoreError("the nodes keep finding deleted rows. Once nothing writes, run: mutstore cassandra scrub")
    for node in nodes:
        run_step("finish", node)
