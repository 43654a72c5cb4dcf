"""Tells the driver's errors apart, and says in plain words what each means."""

import logging
import re
from typing import Any

import cassandra
from cassandra.cluster import NoHostAvailable
from cassandra.connection import ConnectionException
from cassandra.protocol import ErrorMessage, IsBootstrappingErrorMessage, OverloadedErrorMessage

from mutstore.errors import StoreError

DRIVER_ERRORS = (cassandra.DriverException, ErrorMessage, NoHostAvailable, ConnectionException)
_TRANSIENT = (
    cassandra.Timeout,
    cassandra.Unavailable,
    cassandra.OperationTimedOut,
    NoHostAvailable,
    ConnectionException,
    OverloadedErrorMessage,
    IsBootstrappingErrorMessage,
)

logging.getLogger("cassandra").addHandler(logging.NullHandler())  # the errors below say what went wrong


class TooManyTombstonesError(StoreError):
    """Cassandra refused a read that met too many deleted rows. Reading a smaller range may succeed."""


def is_transient(error: Exception) -> bool:
    """Whether the same request may succeed if it is sent again."""
    if isinstance(error, cassandra.CoordinationFailure):  # a replica failed, perhaps by dying mid-request
        return "TOO_MANY_TOMBSTONES" not in str(error)
    # A node that has just started may give a prepared statement another id than its peers did. The next try works.
    return isinstance(error, _TRANSIENT) or "ID mismatch while trying to reprepare" in str(error)


def refusal_error(store: str, error: Exception) -> StoreError:
    """The error for a request that would fail again."""
    if isinstance(error, cassandra.Unauthorized):
        return StoreError(
            f"{store} does not allow this: {server_message(error)}. "
            "Set MUTSTORE_CASSANDRA_USERNAME and MUTSTORE_CASSANDRA_PASSWORD to a role that may do it"
        )
    kind = TooManyTombstonesError if "TOO_MANY_TOMBSTONES" in str(error) else StoreError
    return kind(f"{store} refused a request: {server_message(error)}")


def outage_error(store: str, error: Exception, tries: int, down: list[str]) -> StoreError:
    """The error for a request that failed on every try. `down` are the nodes known to be down."""
    causes = causes_of(error)
    nodes = f"Down: {', '.join(down)}. " if down else ""
    if unavailable := next((cause for cause in causes if isinstance(cause, cassandra.Unavailable)), None):
        return StoreError(
            f"{store} has no quorum: {unavailable.required_replicas} replicas must be up, "
            f"and it has {unavailable.alive_replicas}. "
            f"{nodes}Bring its nodes back, then run the same command again"
        )
    cause = server_message(causes[-1]) if causes else "no node is up"
    return StoreError(
        f"{store} did not answer in {tries} tries ({cause}). {nodes}Check its nodes, then run the same command again"
    )


def causes_of(error: Exception) -> list[Any]:
    """What went wrong with each node. Where none could even be tried, the driver lists their names instead."""
    if not isinstance(error, NoHostAvailable):
        return [error]
    return list(error.errors.values()) if isinstance(error.errors, dict) else []


def server_message(error: object) -> str:
    """The node's own words, without the driver's wrapping."""
    match = re.search(r'message="(.*)"', str(error), re.DOTALL)
    return match[1] if match else str(error)


def why_unreachable(error: Any, uses_tls: bool) -> str:
    """Why a first connection failed, and what to check."""
    # A node that is down says nothing of what the others found wrong.
    causes = [cause for cause in causes_of(error) if not isinstance(cause, ConnectionRefusedError)]
    if not causes:
        return "nothing listens there. For a local node, run: mutstore cassandra start"
    if any(isinstance(cause, cassandra.AuthenticationFailed) for cause in causes):
        return (
            "it refused the login. Check MUTSTORE_CASSANDRA_USERNAME and MUTSTORE_CASSANDRA_PASSWORD. "
            "A local node needs neither from the user who started it, on the same machine"
        )
    if not uses_tls:
        return f"{causes[0]}. If it demands TLS, set MUTSTORE_CASSANDRA_CA_FILE"
    if "CERTIFICATE_VERIFY_FAILED" in str(causes[0]):
        return f"TLS failed ({causes[0]}). Check MUTSTORE_CASSANDRA_CA_FILE, and that the certificate names the node"
    return (
        f"TLS failed ({causes[0]}). Check that the node uses TLS, "
        "and if it demands a client certificate, MUTSTORE_CASSANDRA_CERT_FILE and MUTSTORE_CASSANDRA_KEY_FILE"
    )
