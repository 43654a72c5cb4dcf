"""What runs on Spark's executors. It does not import Spark."""

import io
import os
import pickle
import socket
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from mutstore.engine.shuffle import SentParcels, write_bucket_file
from mutstore.errors import MutstoreError, UsageError

TO_DRIVER = -1  # the bucket of the summaries


class TaskFailure(NamedTuple):
    """An error travels as a result. Spark would try the task again in vain, and then report only text."""

    error: BaseException
    trace: str

    @staticmethod
    def of(error: Exception) -> "TaskFailure":
        trace = f"On {socket.gethostname()}:\n{''.join(traceback.format_exception(error))}"
        try:
            return TaskFailure(pickle.loads(cloudpickle.dumps(error)), trace)
        except Exception:
            return TaskFailure(MutstoreError(f"{type(error).__name__}: {error}"), trace)


class _DriverPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Path) and str(value).startswith(("/dev/stdin", "/dev/fd/", "/proc/self/")):
            raise UsageError(f"Spark's executors cannot reach {value}. Name a file that all machines share")
        return super().reducer_override(value)


def pickled(value: object) -> bytes:
    """Pickles what the driver sends. Under the name of a pipe, an executor would open one of its own."""
    _DriverPickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


class DriverFunction(NamedTuple):
    """A function of the driver's, with the folders that its relative paths and its imports start from."""

    function: bytes
    folder: str
    modules: list[str]

    @staticmethod
    def of(function: Callable[..., Any]) -> "DriverFunction":
        return DriverFunction(pickled(function), os.getcwd(), sys.path)

    def outcomes(self, items: Iterable[bytes]) -> Iterator[Any]:
        """The result for each pickled item, up to the first that is a `TaskFailure`."""
        sys.path += [folder for folder in self.modules if folder not in sys.path]  # the executor's own come first
        with chdir(self.folder) if os.path.isdir(self.folder) else nullcontext():
            try:
                function = pickle.loads(self.function)
                for item in items:
                    yield function(pickle.loads(item))
            except Exception as error:
                yield TaskFailure.of(error)


class TaskResults(NamedTuple):
    outcomes: list[bytes]
    seconds: float


def run_map_task(work: DriverFunction, items: Sequence[bytes]) -> TaskResults:
    began = time.monotonic()
    return TaskResults([cloudpickle.dumps(outcome) for outcome in work.outcomes(items)], time.monotonic() - began)


def send_to_own_bucket(
    send: Callable[[int, Any], SentParcels[Any]], folder: Path, numbered: tuple[int, Any]
) -> tuple[Any, Path | None]:
    """For a shuffle in which each item sends only to its own bucket, so that nothing has to move."""
    summary, parcels = send(*numbered)
    assert parcels.keys() <= {numbered[0]}
    return summary, write_bucket_file(folder, parcels.values()) if parcels else None


class ItemRange(NamedTuple):
    """Consecutive items in the file that the driver planned."""

    first: int
    offset: int
    length: int


def run_send_task(
    work: DriverFunction, plan: Path, failures: Path, stretch: ItemRange
) -> Iterator[tuple[int, tuple[int, bytes]]]:
    """The map side of a shuffle: each bucket's number, with the sender's and the parcel."""

    def items() -> Iterator[bytes]:
        with plan.open("rb") as file:
            file.seek(stretch.offset)
            for number in range(stretch.first, stretch.first + stretch.length):
                if any(int(failed.name) < number for failed in failures.iterdir()):
                    return  # the job is lost, and only the earliest error is reported
                yield pickle.load(file)

    for number, outcome in enumerate(work.outcomes(items()), stretch.first):
        if isinstance(outcome, TaskFailure):
            (failures / str(number)).write_bytes(cloudpickle.dumps(outcome))
            return
        yield TO_DRIVER, (number, cloudpickle.dumps(outcome.summary))
        yield from ((bucket, (number, bytes(parcel))) for bucket, parcel in outcome.parcels.items())


def run_receive_task(folder: Path, arrivals: Iterable[tuple[int, tuple[int, bytes]]]) -> Iterator[tuple[int, Path]]:
    """The reduce side: writes each bucket in the order of its senders, whatever order they arrive in."""
    places: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    with tempfile.TemporaryFile() as heap:
        for bucket, (sender, parcel) in arrivals:
            places[bucket].append((sender, heap.tell(), heap.write(parcel)))
        heap.flush()
        for bucket, own in places.items():
            yield bucket, write_bucket_file(folder, (os.pread(heap.fileno(), size, at) for _, at, size in sorted(own)))
