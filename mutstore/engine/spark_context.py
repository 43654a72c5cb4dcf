"""Reaches a Spark cluster, and makes sure that its executors can do mutstore's work."""

import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException

from mutstore.errors import MutstoreError, UsageError
from mutstore.scratch import working_folder


@contextmanager
def spark_context(master: str, cores: int | None) -> Iterator[SparkContext]:
    """A context that the caller already has is used, and left running."""
    if active := SparkContext._active_spark_context:
        if master not in ("spark", active.master):
            raise UsageError(f"this process is already attached to {active.master}. Use it with engine='spark'")
        yield active
        return
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = SparkConf().setAppName("mutstore").set("spark.log.level", "ERROR")
    settings.set("spark.ui.showConsoleProgress", "false")
    if master != "spark":
        settings.setMaster(master)
    if cores:
        settings.set("spark.cores.max", str(cores))
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of pandas, which plays no part here
            context = SparkContext(conf=settings)
    except (Py4JError, PySparkException) as error:
        advice = "Check that Java 17 or later is installed, and that the master runs the same version of Spark"
        raise MutstoreError(f"cannot start Spark on {master}: {cause_of(error)}. {advice}") from error
    with context:
        yield context


def check_executors(context: SparkContext) -> None:
    """Waits for the first executor. Others are taken to be like those that answer."""

    def look(token: str) -> tuple[str, str | None, bool]:  # nested, so that it travels whole and needs no mutstore
        import importlib.metadata
        import socket

        found = next(iter(importlib.metadata.distributions(name="mutstore")), None)
        return socket.gethostname(), found.version if found else None, os.access(token, os.W_OK)

    release, tasks = version("mutstore"), context.defaultParallelism
    with working_folder() as token:
        seen: list[Any] = context.parallelize([str(token)] * tasks, tasks).map(look).collect()
    for host, theirs, shares in seen:
        if theirs != release:
            has = f"has mutstore {theirs}" if theirs else "lacks mutstore"
            raise MutstoreError(f"the executor on {host} {has}. Set PYSPARK_PYTHON to a Python with mutstore {release}")
        if not shares:
            cause = f"the executor on {host} cannot write to this user's folders in {tempfile.gettempdir()}"
            raise MutstoreError(f"{cause}. Set TMPDIR to a folder that all machines share, and run as one user")


def cause_of(error: Exception) -> str:
    """The line of Spark's long report that says what happened."""
    lines = [line.strip(": ") for line in str(error).splitlines() if line.startswith(": ")]
    return (lines or str(error).splitlines() or [type(error).__name__])[0][:600].rstrip(".")
