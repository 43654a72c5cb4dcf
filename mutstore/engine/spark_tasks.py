"""The engine on Spark: what runs on the executors. This module does not import Spark."""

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

TO_DRIVER = -1  # the number of the bucket in which a shuffle's summaries travel


class TaskFailure(NamedTuple):
    """An error, sent as a result. If it were raised, Spark would retry the task in vain and then report only text."""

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
    """Pickles what the driver sends. A path such as /dev/stdin is refused: on an executor it names another pipe."""
    buffer = io.BytesIO()
    _DriverPickler(buffer).dump(value)
    return buffer.getvalue()


class DriverFunction(NamedTuple):
    """A function of the driver's, with the folders that its relative paths and its imports start from."""

    function: bytes
    working_folder: str
    import_folders: list[str]

    @staticmethod
    def of(function: Callable[..., Any]) -> "DriverFunction":
        return DriverFunction(pickled(function), os.getcwd(), sys.path)

    def outcomes(self, items: Iterable[bytes]) -> Iterator[Any]:
        """The result for each pickled item, up to the first that is a `TaskFailure`."""
        sys.path += [folder for folder in self.import_folders if folder not in sys.path]
        with chdir(self.working_folder) if os.path.isdir(self.working_folder) else nullcontext():
            try:
                function = pickle.loads(self.function)
                for item in items:
                    yield function(pickle.loads(item))
            except Exception as error:
                yield TaskFailure.of(error)


class TaskResults(NamedTuple):
    outcomes: list[bytes]  # each a pickled result or `TaskFailure`
    seconds: float


def run_map_task(function: DriverFunction, items: Sequence[bytes]) -> TaskResults:
    began = time.monotonic()
    outcomes = [cloudpickle.dumps(outcome) for outcome in function.outcomes(items)]
    return TaskResults(outcomes, time.monotonic() - began)


def send_to_own_bucket(
    send: Callable[[int, Any], SentParcels[Any]], folder: Path, numbered: tuple[int, Any]
) -> tuple[Any, Path | None]:
    """For a shuffle in which each item sends only to its own bucket, so that nothing has to move."""
    number, item = numbered
    summary, parcels = send(number, item)
    assert parcels.keys() <= {number}
    return summary, write_bucket_file(folder, parcels.values()) if parcels else None


class ItemRange(NamedTuple):
    """Consecutive items in the file where the driver left the items of a shuffle."""

    first: int  # the number of the first item
    offset: int  # its place in the file
    length: int


def run_send_task(
    function: DriverFunction, item_file: Path, failures: Path, item_range: ItemRange
) -> Iterator[tuple[int, tuple[int, bytes]]]:
    """The map side of a shuffle. It yields (bucket, (sender, parcel)), and reports an error in a file in `failures`."""

    def items() -> Iterator[bytes]:
        with item_file.open("rb") as file:
            file.seek(item_range.offset)
            for number in range(item_range.first, item_range.first + item_range.length):
                if any(int(failed.name) < number for failed in failures.iterdir()):
                    return  # the job is lost, and only the earliest error is reported
                yield pickle.load(file)

    for number, outcome in enumerate(function.outcomes(items()), item_range.first):
        if isinstance(outcome, TaskFailure):
            (failures / str(number)).write_bytes(cloudpickle.dumps(outcome))
            return
        yield TO_DRIVER, (number, cloudpickle.dumps(outcome.summary))
        yield from ((bucket, (number, bytes(parcel))) for bucket, parcel in outcome.parcels.items())


def run_receive_task(folder: Path, arrivals: Iterable[tuple[int, tuple[int, bytes]]]) -> Iterator[tuple[int, Path]]:
    """The reduce side: writes each bucket in the order of its senders, whatever order they arrive in."""
    places: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)  # each parcel's sender, offset and size
    with tempfile.TemporaryFile() as spool:
        for bucket, (sender, parcel) in arrivals:
            places[bucket].append((sender, spool.tell(), spool.write(parcel)))
        spool.flush()
        for bucket, parcel_places in places.items():
            parcels = (os.pread(spool.fileno(), size, offset) for _, offset, size in sorted(parcel_places))
            yield bucket, write_bucket_file(folder, parcels)
