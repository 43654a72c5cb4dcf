"""Holds the reads whose mates are in other slices, until those have come or can no longer overlap them."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import NamedTuple

import numpy as np

from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import Batch

_HELD_IN_MEMORY = 32 << 20
NO_PLACE = 1 << 62  # beyond every record's


class Unmatched(NamedTuple):
    records: bytes
    start: int  # both are places, as `Batch.places` gives them
    stop: int

    @staticmethod
    def of(batch: Batch) -> "Unmatched":
        return Unmatched(batch.to_bytes(), int(batch.places().min()), int(batch.places("stop").max()))


class WaitingMates:
    """Over a very deep amplicon whole slices hold only first mates, so what exceeds a limit waits on disk."""

    def __init__(self, contigs: int, scratch: Path) -> None:
        self._contigs, self._scratch = contigs, scratch
        self._held = SpooledTemporaryFile(_HELD_IN_MEMORY, dir=str(scratch))  # noqa: SIM115 (see `close`)
        self._sizes: list[int] = []
        self.start = NO_PLACE  # of the leftmost read held
        self.due = NO_PLACE  # once a sorted file is read up to here, the oldest reads need wait no longer

    def add(self, reads: Unmatched) -> None:
        self._held.write(reads.records)
        self._sizes.append(len(reads.records))
        self.start = min(self.start, reads.start)
        if self.due == NO_PLACE:
            self.due = reads.stop

    def take(self) -> Iterator[Batch]:
        """All the reads held, in batches that never part two of one name. Reads may be added meanwhile."""
        sizes, self._sizes, self.start, self.due = self._sizes, [], NO_PLACE, NO_PLACE
        self._held.seek(0)
        if sum(sizes) <= _HELD_IN_MEMORY:
            records = self._held.read()
            self._empty()
            yield Batch.of(records, self._contigs)
            return
        with TemporaryDirectory(dir=self._scratch) as folder:
            shares = sum(sizes) // _HELD_IN_MEMORY + 1
            for size in sizes:
                batch = Batch.of(self._held.read(size), self._contigs)
                chosen = _records.name_hashes(batch.data, batch.records) % shares
                for share in np.unique(chosen).tolist():
                    with Path(folder, str(share)).open("ab") as file:
                        file.write(batch.where(chosen == share).to_bytes())
            self._empty()
            for path in sorted(Path(folder).iterdir()):
                yield Batch.of(path.read_bytes(), self._contigs)

    def _empty(self) -> None:
        self._held.seek(0)
        self._held.truncate()

    def close(self) -> None:
        self._held.close()
