"""A shuffle regroups data: each item of work sends parcels of bytes to numbered buckets.

The buckets stay in memory up to a limit, and spill to files past it.
"""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Generic, NamedTuple, Self, TypeVar

from mutstore.errors import MutstoreError

Summary = TypeVar("Summary")
Item = TypeVar("Item")

HELD_IN_MEMORY = 64 << 20  # bytes, for each shuffle


class SentParcels(NamedTuple, Generic[Summary]):
    """What one item of work sends."""

    summary: Summary  # for the caller; keep it small, since the caller holds those of all items at once
    parcels: Mapping[int, bytes]  # by the number of their bucket


class Bucket(NamedTuple):
    """The parcels sent to one number. A bucket can be pickled, and read any number of times."""

    number: int
    file: Path | None  # the parcels that were spilled
    in_memory: list[bytes]

    def parcels(self) -> Iterator[bytes]:
        """In the order of the items that sent them."""
        if self.file:
            with self.file.open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)
        yield from self.in_memory


def write_bucket_file(folder: Path, parcels: Iterable[bytes]) -> Path:
    """A worker may run twice, so each attempt writes under a new name. The caller learns of only one of them."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        _append(Path(file.name), parcels)
    return Path(file.name)


def _append(path: Path, parcels: Iterable[bytes]) -> None:
    try:
        with path.open("ab") as file:
            for parcel in parcels:
                pickle.dump(parcel, file, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        advice = "Set TMPDIR to a folder with more room"
        raise MutstoreError(f"cannot write scratch files: {error.strerror}. {advice}") from error


class ShuffleBuckets(Generic[Summary]):
    """The result of a shuffle. Iterating gives every bucket in order, the empty ones too."""

    def __init__(self, scratch: Path) -> None:
        self.summaries: list[Summary] = []
        self._folder = tempfile.TemporaryDirectory(prefix="shuffle-", dir=scratch, ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)
        self._in_memory: dict[int, list[bytes]] = {}
        self._files: dict[int, Path] = {}
        self._bucket_count = 0

    def fill_from_parcels(self, sent: Iterable[SentParcels[Summary]], bucket_count: int | None) -> Self:
        """With no count of buckets, there is one for each sender."""
        size_in_memory = 0
        for summary, parcels in sent:
            self.summaries.append(summary)
            for number, parcel in parcels.items():
                self._in_memory.setdefault(number, []).append(parcel)
                size_in_memory += len(parcel)
            if size_in_memory > HELD_IN_MEMORY:
                self._spill()
                size_in_memory = 0
        if self._files:
            self._spill()
        if bucket_count is None:
            bucket_count = len(self.summaries)
        return self.fill_from_files(self.summaries, self._files, bucket_count)

    def fill_from_files(self, summaries: list[Summary], files: dict[int, Path], bucket_count: int) -> Self:
        """Takes the files that workers have written into `folder`, by the number of their bucket."""
        self.summaries = summaries
        self._files = files
        self._bucket_count = bucket_count
        assert all(0 <= number < bucket_count for number in (*self._in_memory, *files))
        return self

    def _spill(self) -> None:
        while self._in_memory:
            number, parcels = self._in_memory.popitem()
            _append(self._files.setdefault(number, self.folder / str(number)), parcels)

    def __iter__(self) -> Iterator[Bucket]:
        for number in range(self._bucket_count):
            yield Bucket(number, self._files.get(number), self._in_memory.get(number, []))

    def beside(self, items: Iterable[Item]) -> Iterable[tuple[Item, Bucket]]:
        """Pairs the first item with bucket 0, the second with bucket 1, and so on."""
        return zip(items, self, strict=True)

    def close(self) -> None:
        """Frees the space early. Otherwise it is freed when the scratch folder is removed."""
        self._in_memory.clear()
        self._folder.cleanup()
