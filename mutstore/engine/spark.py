"""The engine on Spark: the driver's side. Executors must see the driver's files under the same paths.

spark_tasks.py has the executors' side.
"""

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

Item = TypeVar("Item")
Result = TypeVar("Result")

# A wave is one Spark job, with a task for each core.
_WAVES_IN_FLIGHT = 3
_TASK_SECONDS = 2.0  # long enough to hide what Spark spends on a task, short enough for a wave's tasks to end together
_TASK_BYTES = 16 << 20  # of items or of results, which pass through the driver
_WAVE_BYTES = 128 << 20
_MOST_GROWTH = 16  # of a task's items, from one wave to the next
_SENDERS_IN_TASK = 16
_BUCKETS_IN_TASK = 8
_PATIENCE = 30  # seconds, before a wait is explained


class SparkEngine(Engine):
    sending_is_costly = True
    shares_environment = False

    def __init__(self, workers: int | None, master: str, progress: Progress) -> None:
        super().__init__(workers)
        self._cores_asked_for = workers
        self._progress = progress
        self._job_groups: dict[Future[Any], str] = {}  # of the running jobs
        with ExitStack() as stack, progress.task("Starting Spark"):
            self._context = stack.enter_context(_spark_context(master, workers))
            # One map may feed another, so there are threads for the waves of several.
            self._job_threads = stack.enter_context(ThreadPoolExecutor(8 * _WAVES_IN_FLIGHT))
            stack.callback(self.stop)
            self._result(self._submit(partial(_check_executors, self._context)))
            self._stack = stack.pop_all()
        self._count_cores()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], *, releases_gil: bool = False
    ) -> Iterator[Result]:
        """A task has one item at first. Later ones have as many as the last wave showed to fit in time and size."""
        task = partial(spark_tasks.run_map_task, DriverFunction.of(function))
        waiting = map(pickled, items)
        waves: deque[Future[list[TaskResults]]] = deque()
        items_in_task = 1
        try:
            while True:
                while len(waves) < _WAVES_IN_FLIGHT and (wave := self._draw_wave(waiting, items_in_task)):
                    waves.append(self._submit(partial(self._run_wave, task, wave)))
                if not waves:
                    return
                finished = self._result(waves[0])
                waves.popleft()
                items_in_task = self._next_task_size(finished)
                for results in finished:
                    for outcome in results.outcomes:
                        yield _raise_if_failed(pickle.loads(outcome))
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
            written = list(self.map(partial(spark_tasks.send_to_own_bucket, send, folder), enumerate(items)))
            files = {number: file for number, (_, file) in enumerate(written) if file}
            return shuffled.fill_from_files([summary for summary, _ in written], files, len(written))

        item_file = folder / "items"
        failures = folder / "failures"
        failures.mkdir()
        item_ranges = self._write_items(enumerate(items), item_file)
        task = partial(spark_tasks.run_send_task, DriverFunction.of(partial(call_numbered, send)), item_file, failures)
        files = self._result(self._submit(partial(self._exchange, task, item_ranges, buckets, folder)))
        if earliest := min(failures.iterdir(), key=lambda path: int(path.name), default=None):
            _raise_if_failed(pickle.loads(earliest.read_bytes()))
        item_file.unlink()
        summaries = list(map(pickle.loads, Bucket(TO_DRIVER, files.pop(TO_DRIVER, None), []).parcels()))
        # A shared disk may show a new file late, so a failure's report can be missed.
        if len(summaries) != sum(item_range.length for item_range in item_ranges):
            raise MutstoreError("a task of the Spark job failed, and its report did not arrive. Run it again")
        return shuffled.fill_from_files(summaries, files, buckets)

    def stop(self) -> None:
        self._cancel(list(self._job_groups))

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _count_cores(self) -> int:
        """Updates `workers`, since executors come and go."""
        self.workers = self._cores_asked_for or self._context.defaultParallelism
        return self.workers

    def _draw_wave(self, waiting: Iterator[bytes], items_in_task: int) -> list[list[bytes]]:
        """The pickled items of each task of the next wave."""
        cores = self._count_cores()
        drawn = []
        size = 0
        for item in waiting:
            drawn.append(item)
            size += len(item)
            if len(drawn) == items_in_task * cores or size >= min(_TASK_BYTES * cores, _WAVE_BYTES):
                break
        return [drawn[start:stop] for start, stop in _even_ranges(len(drawn), cores)]

    def _run_wave(self, task: Callable[[list[bytes]], TaskResults], wave: list[list[bytes]]) -> list[TaskResults]:
        finished: list[TaskResults] = self._context.parallelize(wave, len(wave)).map(task).collect()
        return finished

    def _next_task_size(self, finished: list[TaskResults]) -> int:
        outcomes = [outcome for results in finished for outcome in results.outcomes]
        # Each limit is a share of the items of the whole wave.
        by_time = _TASK_SECONDS / max(sum(results.seconds for results in finished), 1e-6)
        by_size = min(_TASK_BYTES, _WAVE_BYTES / self.workers) / sum(map(len, outcomes))
        by_growth = _MOST_GROWTH / len(finished)
        return max(int(len(outcomes) * min(by_time, by_size, by_growth)), 1)

    def _write_items(self, items: Iterable[Any], path: Path) -> list[ItemRange]:
        """Spark must be able to run any sender again, so the items wait on disk. Returns each task's share."""
        offsets = []
        with path.open("wb") as file:
            for item in items:
                offsets.append(file.tell())
                pickle.dump(pickled(item), file)
        tasks = self._round_up_to_waves(len(offsets) / _SENDERS_IN_TASK)
        return [ItemRange(start, offsets[start], stop - start) for start, stop in _even_ranges(len(offsets), tasks)]

    def _exchange(self, send_task: Any, item_ranges: list[ItemRange], buckets: int, folder: Path) -> dict[int, Path]:
        """Runs Spark's own shuffle, and returns each bucket's file."""
        sent = self._context.parallelize(item_ranges, len(item_ranges) or 1).flatMap(send_task)
        moved = sent.partitionBy(min(self._round_up_to_waves(buckets / _BUCKETS_IN_TASK), buckets + 1))
        return dict(moved.mapPartitions(partial(spark_tasks.run_receive_task, folder)).collect())

    def _round_up_to_waves(self, tasks: float) -> int:
        cores = self._count_cores()
        return max(math.ceil(tasks / cores), 1) * cores

    def _submit(self, job: Callable[[], Result]) -> Future[Result]:
        """Runs a Spark job on a thread, in a job group by which it can be cancelled."""
        group = f"mutstore-{uuid.uuid4()}"

        def run() -> Result:
            self._context.setJobGroup(group, "mutstore", interruptOnCancel=True)
            return job()

        future = self._job_threads.submit(run)
        self._job_groups[future] = group
        return future

    def _result(self, future: Future[Result]) -> Result:
        has_explained = False
        while wait([future], _PATIENCE).not_done:
            if not has_explained and not self._has_running_tasks():
                self._progress.say(f"Waiting for {self._context.master} to give this job an executor.")
                has_explained = True
        del self._job_groups[future]
        try:
            return future.result()
        except Py4JError as error:
            raise MutstoreError(f"the Spark job failed: {cause_of(error)}") from error

    def _has_running_tasks(self) -> bool:
        tracker = self._context.statusTracker()
        return any(stage and stage.numActiveTasks for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()))

    def _cancel(self, futures: Iterable[Future[Any]]) -> None:
        for future in futures:
            group = self._job_groups.pop(future, None)
            while group and not future.cancel() and not future.done():  # a job can be cancelled only once it has begun
                with suppress(Py4JError):
                    self._context.cancelJobGroup(group)
                wait([future], 0.2)


def _even_ranges(count: int, parts: int) -> Iterator[tuple[int, int]]:
    """Divides `range(count)` into at most so many ranges of nearly equal length, none of them empty."""
    return pairwise(sorted({count * part // parts for part in range(parts + 1)}))


def _raise_if_failed(outcome: Any) -> Any:
    if isinstance(outcome, TaskFailure):
        raise outcome.error from RuntimeError(outcome.trace)
    return outcome


@contextmanager
def _spark_context(master: str, cores: int | None) -> Iterator[SparkContext]:
    """If the caller already has a context, that one is used and left running."""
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


def _check_executors(context: SparkContext) -> None:
    """Waits for an executor, and checks that those that answer have this mutstore and share the scratch folder."""

    # It is nested so that it is pickled whole, and runs even where mutstore is not installed.
    def describe_executor(folder: str) -> tuple[str, str | None, bool]:
        import importlib.metadata
        import socket

        installed = next(iter(importlib.metadata.distributions(name="mutstore")), None)
        return socket.gethostname(), installed.version if installed else None, os.access(folder, os.W_OK)

    release = version("mutstore")
    tasks = context.defaultParallelism
    with working_folder() as folder:
        executors: list[Any] = context.parallelize([str(folder)] * tasks, tasks).map(describe_executor).collect()
    for host, executor_release, can_write in executors:
        if executor_release != release:
            has = f"has mutstore {executor_release}" if executor_release else "lacks mutstore"
            raise MutstoreError(f"the executor on {host} {has}. Set PYSPARK_PYTHON to a Python with mutstore {release}")
        if not can_write:
            cause = f"the executor on {host} cannot write to this user's folders in {tempfile.gettempdir()}"
            raise MutstoreError(f"{cause}. Set TMPDIR to a folder that all machines share, and run as one user")


def cause_of(error: Exception) -> str:
    """The line of Spark's long report that says what happened."""
    lines = str(error).splitlines()
    java_causes = [line.strip(": ") for line in lines if line.startswith(": ")]
    return (java_causes or lines or [type(error).__name__])[0][:600].rstrip(".")
