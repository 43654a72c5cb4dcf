"""Regroups what slices of work send into buckets, in memory up to a limit and on disk past it."""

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
    summary: Summary  # small, since the caller gets those of all slices at once
    parcels: Mapping[int, bytes]  # by the number of their bucket


class Bucket(NamedTuple):
    """It pickles, and can be read any number of times."""

    number: int
    spilled: Path | None
    held: list[bytes]

    def parcels(self) -> Iterator[bytes]:
        """In the order of the slices that sent them."""
        if self.spilled:
            with self.spilled.open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)
        yield from self.held


def write_bucket_file(folder: Path, parcels: Iterable[bytes]) -> Path:
    """For a worker that may run twice: each attempt has a name of its own, and the caller learns of only one."""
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
    """Every bucket in order, the empty ones too. It, or its `beside`, serves as the items of further work."""

    def __init__(self, scratch: Path) -> None:
        self.summaries: list[Summary] = []
        self._folder = tempfile.TemporaryDirectory(prefix="shuffle-", dir=scratch, ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)
        self._held: dict[int, list[bytes]] = {}
        self._spilled: dict[int, Path] = {}
        self._count = 0

    def gathered(self, sent: Iterable[SentParcels[Summary]], buckets: int | None) -> Self:
        """Takes the parcels themselves."""
        size = 0
        for summary, parcels in sent:
            self.summaries.append(summary)
            for number, parcel in parcels.items():
                self._held.setdefault(number, []).append(parcel)
                size += len(parcel)
            if size > HELD_IN_MEMORY:
                self._spill()
                size = 0
        if self._spilled:
            self._spill()
        return self.filled(self.summaries, self._spilled, len(self.summaries) if buckets is None else buckets)

    def filled(self, summaries: list[Summary], files: dict[int, Path], buckets: int) -> Self:
        """Takes buckets that have been spilled into its folder."""
        self.summaries, self._spilled, self._count = summaries, files, buckets
        assert all(0 <= number < buckets for number in (*self._held, *files))
        return self

    def _spill(self) -> None:
        while self._held:
            number, parcels = self._held.popitem()
            _append(self._spilled.setdefault(number, self.folder / str(number)), parcels)

    def __iter__(self) -> Iterator[Bucket]:
        return (Bucket(number, self._spilled.get(number), self._held.get(number, [])) for number in range(self._count))

    def beside(self, items: Iterable[Item]) -> Iterable[tuple[Item, Bucket]]:
        """Each item with the bucket of its number."""
        return zip(items, self, strict=True)

    def close(self) -> None:
        """Frees the space early. It goes with the scratch folder in any case."""
        self._held.clear()
        self._folder.cleanup()
