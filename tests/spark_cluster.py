"""A real standalone Spark master with worker processes, on loopback."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from mutstore.admin.node.local import free_port

_SETTINGS = "spark.ui.enabled false\nspark.executor.memory 512m\nspark.driver.host 127.0.0.1\n"
LOOPBACK = "127.0.0.1"
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto"


def settings_in(folder, more=""):
    """The environment of a driver that listens only on loopback."""
    folder.mkdir(parents=True, exist_ok=True)
    java = "".join(f"spark.{role}.extraJavaOptions {QUICK_START}\n" for role in ("driver", "executor"))
    (folder / "spark-defaults.conf").write_text(_SETTINGS + java + more)
    return {"SPARK_CONF_DIR": str(folder), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


class Cluster:
    def __init__(self, folder, port=None):
        import pyspark

        self.folder, self.port, self.home = folder, port or free_port(), Path(pyspark.__file__).parent
        self.url, self.master, self.workers = f"spark://127.0.0.1:{self.port}", None, []
        self.environment = settings_in(folder / "conf")

    def start_master(self):
        self.master = self._daemon("master.Master", "master", LOOPBACK, "--port", self.port)
        self._await("master", "ALIVE")

    def add_workers(self, *hosts):
        names = [f"worker{len(self.workers) + number}" for number in range(len(hosts))]
        for name, host in zip(names, hosts, strict=True):
            room = ["--cores", 1, "--memory", "1g", "--work-dir", self.folder / name]
            self.workers.append(self._daemon("worker.Worker", name, host, *room, self.url))
        for name in names:
            self._await(name, "Successfully registered")

    def kill(self, process):
        """With its executors and their Pythons, as when a machine is lost."""
        with suppress(psutil.NoSuchProcess):
            for own in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    own.kill()
        process.wait()

    def _daemon(self, kind, name, host, *arguments):
        command = [self.home / "bin/spark-class", f"org.apache.spark.deploy.{kind}", "--host", host]
        own = {"SPARK_HOME": str(self.home), "SPARK_DAEMON_MEMORY": "256m", "SPARK_DAEMON_JAVA_OPTS": QUICK_START}
        own["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
        own["SPARK_LOCAL_DIRS"] = str(self.folder / f"{name}-local")
        with (self.folder / f"{name}.log").open("w") as log:
            return psutil.Popen(
                list(map(str, [*command, "--webui-port", 0, *arguments])),
                env=os.environ | self.environment | own,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def _await(self, name, words):
        log, deadline = self.folder / f"{name}.log", time.monotonic() + 300
        while words not in log.read_text():
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)


@contextmanager
def standalone(folder, port=None, hosts=(LOOPBACK, LOOPBACK)):
    cluster = Cluster(folder, port)
    try:
        cluster.start_master()
        cluster.add_workers(*hosts)
        yield cluster
    finally:
        for process in filter(None, [*cluster.workers, cluster.master]):
            cluster.kill(process)


@pytest.fixture(scope="session")
def spark_settings(java, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings_in(tmp_path_factory.mktemp("spark-settings")).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def spark_master(spark_settings, tmp_path_factory):
    """Its address. MUTSTORE_TEST_SPARK names one that is already running."""
    if running := os.environ.get("MUTSTORE_TEST_SPARK"):
        yield running
        return
    with standalone(tmp_path_factory.mktemp("spark")) as cluster:
        yield cluster.url
