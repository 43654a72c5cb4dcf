"""Counts over many samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Tally:
    """Counts numbers in memory that grows with how many are distinct."""

    def __init__(self) -> None:
        self._values, self._counts = np.empty(0, np.uint64), np.empty(0, np.int64)
        self._waiting: list[NDArray[Any]] = []
        self._weight = 0

    def add(self, values: NDArray[Any]) -> None:
        self._waiting.append(values.astype(np.uint64))
        self._weight += len(values) + 20
        if self._weight > max(2_000_000, len(self._values)):
            self.counted()

    def counted(self) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        if self._waiting:
            values, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
            self._values, places = np.unique(np.concatenate([self._values, values]), return_inverse=True)
            self._counts = np.bincount(places, np.concatenate([self._counts, counts])).astype(np.int64)
            self._waiting, self._weight = [], 0
        return self._values, self._counts

    def below(self, limits: NDArray[Any]) -> NDArray[np.int64]:
        values, counts = self.counted()
        return np.asarray(np.append(0, np.cumsum(counts))[values.searchsorted(limits.astype(np.uint64))])
