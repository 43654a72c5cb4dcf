"""Runs the same functions as the local pool on Spark. Executors see the driver's files under the same paths."""

import math
import os
import pickle
import sys
import tempfile
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException

from mutstore.engine import spark_tasks
from mutstore.engine.pool import Engine, call_numbered
from mutstore.engine.progress import Progress
from mutstore.engine.shuffle import Bucket, SentParcels, ShuffleBuckets
from mutstore.engine.spark_tasks import TO_DRIVER, DriverFunction, ItemRange, TaskFailure, TaskResults, pickled
from mutstore.errors import MutstoreError, UsageError
from mutstore.scratch import working_folder

# JOINED: Reaches a Spark cluster, and makes sure that its executors can do mutstore's work.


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


Item = TypeVar("Item")
Result = TypeVar("Result")

_TASK_SECONDS = 2.0  # long enough to hide what Spark spends on a task, short enough to end together
_TASK_BYTES, _WAVE_BYTES = 16 << 20, 128 << 20  # of items or of results, which pass through the driver
_WAVES_IN_FLIGHT = 3
_SENDERS_IN_TASK, _BUCKETS_IN_TASK = 16, 8
_PATIENCE = 30  # seconds, before a wait is explained


class SparkEngine(Engine):
    sending_is_costly = True
    shares_environment = False

    def __init__(self, workers: int | None, master: str, progress: Progress) -> None:
        super().__init__(workers)
        self._cores, self._progress = workers, progress
        self._running: dict[Future[Any], str] = {}  # each with its job group
        with ExitStack() as stack, progress.task("Starting Spark"):
            self._context = stack.enter_context(spark_context(master, workers))
            self._jobs = stack.enter_context(ThreadPoolExecutor(8 * _WAVES_IN_FLIGHT))  # maps may feed one another
            stack.callback(self.stop)
            self._result(self._submit(partial(check_executors, self._context)))
            self._stack = stack.pop_all()
        self._count_cores()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], *, releases_gil: bool = False
    ) -> Iterator[Result]:
        """Items go in waves of one task for each core. A task takes as many as the last wave showed to be quick."""
        task, waiting = partial(spark_tasks.run_map_task, DriverFunction.of(function)), map(pickled, items)
        waves: deque[Future[list[TaskResults]]] = deque()
        in_task = 1
        try:
            while True:
                while len(waves) < _WAVES_IN_FLIGHT and (shares := self._draw(waiting, in_task)):
                    waves.append(self._submit(partial(self._wave, task, shares)))
                if not waves:
                    return
                done = self._result(waves[0])
                waves.popleft()
                in_task = self._next_size(done)
                for share in done:
                    yield from (_unless_failed(pickle.loads(outcome)) for outcome in share.outcomes)
        finally:
            self._cancel(waves)

    def shuffle(
        self,
        send: Callable[[int, Item], SentParcels[Result]],
        items: Iterable[Item],
        buckets: int | None,
        scratch: Path,
        *,
        releases_gil: bool = False,
    ) -> ShuffleBuckets[Result]:
        """Spark moves the parcels, and executors write the buckets to scratch, where they outlive a lost worker."""
        shuffled: ShuffleBuckets[Result] = ShuffleBuckets(scratch)
        folder = shuffled.folder
        if buckets is None:
            kept = list(self.map(partial(spark_tasks.send_to_own_bucket, send, folder), enumerate(items)))
            files = {number: file for number, (_, file) in enumerate(kept) if file}
            return shuffled.filled([summary for summary, _ in kept], files, len(kept))
        plan, failures = folder / "plan", folder / "failures"
        failures.mkdir()
        stretches = self._planned(enumerate(items), plan)
        task = partial(spark_tasks.run_send_task, DriverFunction.of(partial(call_numbered, send)), plan, failures)
        files = self._result(self._submit(partial(self._exchange, task, stretches, buckets, folder)))
        for failure in sorted(failures.iterdir(), key=lambda path: int(path.name))[:1]:
            _unless_failed(pickle.loads(failure.read_bytes()))
        plan.unlink()
        summaries = list(map(pickle.loads, Bucket(TO_DRIVER, files.pop(TO_DRIVER, None), []).parcels()))
        if len(summaries) != sum(stretch.length for stretch in stretches):  # a shared disk may show new files late
            raise MutstoreError("a task of the Spark job failed, and its report did not arrive. Run it again")
        return shuffled.filled(summaries, files, buckets)

    def stop(self) -> None:
        self._cancel(list(self._running))

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _count_cores(self) -> int:
        """Executors come and go."""
        self.workers = self._cores or self._context.defaultParallelism
        return self.workers

    def _draw(self, waiting: Iterator[bytes], in_task: int) -> list[list[bytes]]:
        cores, drawn, size = self._count_cores(), [], 0
        for item in waiting:
            drawn.append(item)
            size += len(item)
            if len(drawn) == in_task * cores or size >= min(_TASK_BYTES * cores, _WAVE_BYTES):
                break
        return [drawn[start:stop] for start, stop in _even(len(drawn), cores)]

    def _wave(self, task: Callable[[list[bytes]], TaskResults], shares: list[list[bytes]]) -> list[TaskResults]:
        done: list[TaskResults] = self._context.parallelize(shares, len(shares)).map(task).collect()
        return done

    def _next_size(self, done: list[TaskResults]) -> int:
        count = sum(len(share.outcomes) for share in done)
        by_time = _TASK_SECONDS / max(sum(share.seconds for share in done), 1e-6)
        by_size = min(_TASK_BYTES, _WAVE_BYTES / self.workers) / sum(sum(map(len, share.outcomes)) for share in done)
        return max(int(count * min(by_time, by_size, 16 / len(done))), 1)

    def _planned(self, items: Iterable[Any], plan: Path) -> list[ItemRange]:
        """Spark must be able to run any sender again, so the items wait on disk."""
        offsets = []
        with plan.open("wb") as file:
            for item in items:
                offsets.append(file.tell())
                pickle.dump(pickled(item), file)
        tasks = self._whole_waves(len(offsets) / _SENDERS_IN_TASK)
        return [ItemRange(start, offsets[start], stop - start) for start, stop in _even(len(offsets), tasks)]

    def _exchange(self, task: Any, stretches: list[ItemRange], buckets: int, folder: Path) -> dict[int, Path]:
        sent = self._context.parallelize(stretches, len(stretches) or 1).flatMap(task)
        moved = sent.partitionBy(min(self._whole_waves(buckets / _BUCKETS_IN_TASK), buckets + 1))
        return dict(moved.mapPartitions(partial(spark_tasks.run_receive_task, folder)).collect())

    def _whole_waves(self, tasks: float) -> int:
        return max(math.ceil(tasks / self._count_cores()), 1) * self.workers

    def _submit(self, job: Callable[[], Result]) -> Future[Result]:
        group = f"mutstore-{uuid.uuid4()}"

        def run() -> Result:
            self._context.setJobGroup(group, "mutstore", interruptOnCancel=True)
            return job()

        future = self._jobs.submit(run)
        self._running[future] = group
        return future

    def _result(self, future: Future[Result]) -> Result:
        explained = False
        while wait([future], _PATIENCE).not_done:
            if not explained and (explained := not self._has_tasks()):
                self._progress.say(f"Waiting for {self._context.master} to give this job an executor.")
        del self._running[future]
        try:
            return future.result()
        except Py4JError as error:
            raise MutstoreError(f"the Spark job failed: {cause_of(error)}") from error

    def _has_tasks(self) -> bool:
        tracker = self._context.statusTracker()
        return any(stage and stage.numActiveTasks for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()))

    def _cancel(self, futures: Iterable[Future[Any]]) -> None:
        for future in futures:
            group = self._running.pop(future, None)
            while group and not future.cancel() and not future.done():  # a job can be cancelled only once it has begun
                with suppress(Py4JError):
                    self._context.cancelJobGroup(group)
                wait([future], 0.2)


def _even(count: int, parts: int) -> Iterator[tuple[int, int]]:
    return pairwise(sorted({count * part // parts for part in range(parts + 1)}))


def _unless_failed(outcome: Any) -> Any:
    if isinstance(outcome, TaskFailure):
        raise outcome.error from RuntimeError(outcome.trace)
    return outcome
