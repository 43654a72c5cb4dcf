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
_PASSING = (
    cassandra.Timeout,
    cassandra.Unavailable,
    cassandra.OperationTimedOut,
    NoHostAvailable,
    ConnectionException,
    OverloadedErrorMessage,
    IsBootstrappingErrorMessage,
)

logging.getLogger("cassandra").addHandler(logging.NullHandler())  # faults are reported by the errors below


class TooManyTombstonesError(StoreError):
    pass


def is_transient(error: Exception) -> bool:
    if isinstance(error, cassandra.CoordinationFailure):  # a replica failed, as one does that dies with the request
        return "TOO_MANY_TOMBSTONES" not in str(error)
    # A node that has just started may give a statement another id than its peers did. It then knows it by both.
    return isinstance(error, _PASSING) or "ID mismatch while trying to reprepare" in str(error)


def refusal_error(store: str, error: Exception) -> StoreError:
    if isinstance(error, cassandra.Unauthorized):
        return StoreError(
            f"{store} does not allow this: {server_message(error)}. "
            "Set MUTSTORE_CASSANDRA_USERNAME and MUTSTORE_CASSANDRA_PASSWORD to a role that may do it"
        )
    kind = TooManyTombstonesError if "TOO_MANY_TOMBSTONES" in str(error) else StoreError
    return kind(f"{store} refused a request: {server_message(error)}")


def outage_error(store: str, error: Exception, tries: int, down: list[str]) -> StoreError:
    causes = causes_of(error)
    nodes = f"Down: {', '.join(down)}. " if down else ""
    if short := next((cause for cause in causes if isinstance(cause, cassandra.Unavailable)), None):
        return StoreError(
            f"{store} has no quorum: {short.required_replicas} replicas must be up, and it has {short.alive_replicas}. "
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
    said = re.search(r'message="(.*)"', str(error), re.DOTALL)
    return said[1] if said else str(error)


def why_unreachable(error: Any, uses_tls: bool) -> str:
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
