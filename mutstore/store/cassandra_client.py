"""A connection to Cassandra: credentials, TLS, consistency, bounded concurrency and bounded retries."""

import logging
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import cassandra
from cassandra import ConsistencyLevel
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable
from cassandra.connection import ConnectionException
from cassandra.policies import DCAwareRoundRobinPolicy, ExponentialReconnectionPolicy, TokenAwarePolicy
from cassandra.protocol import ErrorMessage, IsBootstrappingErrorMessage, OverloadedErrorMessage
from cassandra.query import tuple_factory

from mutstore.errors import StoreError
from mutstore.store.address import CassandraAddress
from mutstore.store.config import cassandra_option

Result = TypeVar("Result")

RETRY_PAUSES = (0.2, 1.0, 3.0, 6.0)
_REQUEST_SECONDS = 30
_BRIEF_PAUSES, _BRIEF_SECONDS = (0.2,), 7  # still longer than a node takes to time a read out
_IN_FLIGHT = 32

_PASSING_FAULTS = (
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


class Client:
    def __init__(self, address: CassandraAddress) -> None:
        self._address = address
        self._prepared: dict[str, Any] = {}
        self._pauses: tuple[float, ...] | None = None
        username = cassandra_option("username")
        profile = ExecutionProfile(
            load_balancing_policy=TokenAwarePolicy(DCAwareRoundRobinPolicy(cassandra_option("datacenter"))),
            consistency_level=ConsistencyLevel.LOCAL_QUORUM,
            serial_consistency_level=ConsistencyLevel.SERIAL,
            request_timeout=_REQUEST_SECONDS,
            row_factory=tuple_factory,
        )
        try:
            self.cluster = Cluster(
                list(address.hosts),
                port=address.hosts[0][1],
                protocol_version=4,  # version 5 adds checksums that the driver computes in Python
                auth_provider=PlainTextAuthProvider(username, cassandra_option("password")) if username else None,
                ssl_context=_tls_context(),
                execution_profiles={EXEC_PROFILE_DEFAULT: profile},
                reconnection_policy=ExponentialReconnectionPolicy(0.5, 4, max_attempts=None),
                connect_timeout=15,
                control_connection_timeout=15,
            )
            self.session = self.cluster.connect()
        except cassandra.UnresolvableContactPoints as error:
            raise StoreError(f"cannot reach {address}: no such host is known") from error
        except NoHostAvailable as error:
            raise StoreError(f"cannot reach {address}: {_why_unreachable(error)}") from error

    def close(self) -> None:
        self.cluster.shutdown()

    def give_up_early(self) -> None:
        """For a server, whose visitors would rather hear of an outage than wait for its end."""
        self._pauses = _BRIEF_PAUSES
        self.session.get_execution_profile(EXEC_PROFILE_DEFAULT).request_timeout = _BRIEF_SECONDS

    def prepared(self, query: str) -> Any:
        if query not in self._prepared:
            self._prepared[query] = self.retrying(lambda: self.session.prepare(query))
        return self._prepared[query]

    def rows(self, query: str, *values: object) -> list[Any]:
        return self.run(self.prepared(query).bind(values))

    def run(self, statement: Any) -> list[Any]:
        return self.retrying(lambda: list(self.session.execute(statement)))

    def each(self, query: str, values: Iterable[Iterable[object]]) -> Iterator[list[Any]]:
        return self.run_many(map(self.prepared(query).bind, values))

    def run_many(self, statements: Iterable[Any]) -> Iterator[list[Any]]:
        """Each statement's rows, in order. Statements are drawn in this thread, and only as answers come back."""
        in_flight: deque[tuple[Any, Any]] = deque()
        for statement in statements:
            in_flight.append((statement, self.session.execute_async(statement)))
            if len(in_flight) >= _IN_FLIGHT:
                yield self._outcome(*in_flight.popleft())
        while in_flight:
            yield self._outcome(*in_flight.popleft())

    def write(self, statements: Iterable[Any]) -> None:
        deque(self.run_many(statements), maxlen=0)

    def retrying(self, request: Callable[[], Result]) -> Result:
        """Every request of mutstore's own can be repeated, so a passing fault is met by trying again."""
        allowed = self._pauses or RETRY_PAUSES
        pauses = iter(allowed)
        while True:
            try:
                return request()
            except _PASSING_FAULTS as error:
                if (pause := next(pauses, None)) is None:
                    raise StoreError(
                        f"{self._address} did not answer in {len(allowed) + 1} tries ({error}). "
                        "Check its nodes, then run the same command again"
                    ) from error
                time.sleep(pause)
            except (cassandra.DriverException, ErrorMessage) as error:
                kind = TooManyTombstonesError if "TOO_MANY_TOMBSTONES" in str(error) else StoreError
                raise kind(f"{self._address} refused a request: {error}") from error

    def _outcome(self, statement: Any, future: Any) -> list[Any]:
        first_try = [future]
        return self.retrying(lambda: list(first_try.pop().result() if first_try else self.session.execute(statement)))


def _tls_context() -> ssl.SSLContext | None:
    ca_file, certificate = cassandra_option("ca_file"), cassandra_option("cert_file")
    if not (ca_file or certificate or _switch("tls", default=False)):
        return None
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
        if certificate:
            context.load_cert_chain(certificate, cassandra_option("key_file") or None)
    except OSError as error:
        raise StoreError(f"cannot read Cassandra's ca_file, cert_file or key_file: {error}") from error
    context.check_hostname = _switch("check_hostname", default=True)
    return context


def _switch(name: str, default: bool) -> bool:
    value = cassandra_option(name).lower()
    if value not in ("", "true", "yes", "1", "false", "no", "0"):
        raise StoreError(f"the Cassandra option {name} must be true or false")
    return value in ("true", "yes", "1") if value else default


def _why_unreachable(error: Any) -> str:
    causes = list(error.errors.values())
    if any(isinstance(cause, cassandra.AuthenticationFailed) for cause in causes):
        return "it refused the login. Check MUTSTORE_CASSANDRA_USERNAME and MUTSTORE_CASSANDRA_PASSWORD"
    if any("SSL" in str(cause) for cause in causes):
        return f"TLS failed ({causes[0]}). Check MUTSTORE_CASSANDRA_CA_FILE"
    if all(isinstance(cause, ConnectionRefusedError) for cause in causes):
        return "nothing listens there. For a local node, run: mutstore cassandra start"
    return f"{causes[0]}. If it demands TLS, set MUTSTORE_CASSANDRA_CA_FILE"
