import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

from mutstore.errors import StoreError
from mutstore.store.node import PERIODIC_SYNC, LocalNode, free_port
from mutstore.store.node_java import find_java
from tests.needs import missing

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_keyspaces = (f"test_{os.getpid()}_{number}" for number in itertools.count())


def pytest_terminal_summary(terminalreporter):
    reasons = [report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])]
    for reason in dict.fromkeys(reasons):
        terminalreporter.write_line(f"Skipped {reasons.count(reason)} tests: {reason}", yellow=True)


@pytest.fixture(autouse=True, scope="session")
def _apart_from_the_users_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("MUTSTORE_") and "TEST" not in name]:
            patch.delenv(name)
        patch.setenv("MUTSTORE_CONFIG", str(tmp_path_factory.mktemp("config") / "config.toml"))
        patch.setenv("MUTSTORE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def java():
    try:
        return find_java()
    except StoreError:
        missing("Java 11 or 17 is not installed, so Cassandra cannot run")


@pytest.fixture(scope="session")
def cassandra(java, tmp_path_factory):
    """host:port of a real node. MUTSTORE_TEST_CASSANDRA names one that is already running."""
    if running := os.environ.get("MUTSTORE_TEST_CASSANDRA"):
        yield running
        return
    node = LocalNode(tmp_path_factory.mktemp("cassandra"))
    try:
        yield f"127.0.0.1:{node.start(free_port(), settings=PERIODIC_SYNC).port}"
    finally:
        node.stop()


@pytest.fixture(scope="session")
def new_keyspace(cassandra):
    return lambda: f"cassandra://{cassandra}/{next(_keyspaces)}"


@pytest.fixture(scope="session", params=["embedded", "cassandra"])
def new_address(request, tmp_path_factory):
    """Makes addresses for new stores. A test that uses it runs on both back ends."""
    if request.param == "cassandra":
        return request.getfixturevalue("new_keyspace")
    return lambda: str(tmp_path_factory.mktemp("store") / "mutstore.db")
